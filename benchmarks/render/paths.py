"""The time for a picture in NumPy, at equal samples and depth, and the noise at equal time."""

import itertools
import math
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kernelbook as kb
from benchmarks.checks import require_close
from benchmarks.devices import device_for
from benchmarks.machine import is_emulated
from benchmarks.render import scenes
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort, interleave
from benchmarks.workload import AbsentError

_VARIANTS = {"cuda": "cuda_ad_rgb", "cpu": "llvm_ad_rgb"}
_TARGETS = {"cuda": (1 / 5, 1 / 3), "vulkan": (1.5, 1.5), "cpu": (1 / 2, 1 / 2)}
_SIDE_AND_SAMPLES = {"cuda": (1024, 256), "vulkan": (1024, 256), "cpu": (256, 32)}
_ROUNDS = 5
Render = Callable[[int], NDArray[np.float32]]


def measure(effort: Effort) -> Iterator[Row]:
    meshes = None, scenes.knot(20_000 if effort == QUICK else 1_000_000)
    for backend, targets in _TARGETS.items():
        side, spp = (128, 32) if effort == QUICK else _SIDE_AND_SAMPLES[backend]
        for mesh, target in zip(meshes, targets, strict=True):
            name = f"{'Cornell box' if mesh is None else 'with a mesh'}, {backend}"
            row = Row("render", name, f"{side} × {side} × {spp}", target)
            with row.attempt(OURS):
                device = device_for(row, backend)
                if device and is_emulated(device.name):
                    raise AbsentError("not a GPU")
                if device:
                    _fill(row, device, mesh, side, spp, min(effort.rounds, _ROUNDS))
            yield row


def _ours(device: kb.Device, mesh: Any, side: int, spp: int) -> Render:
    scene = scenes.ours(mesh)

    def render(seed: int) -> NDArray[np.float32]:
        with kb.use(device):
            return scene.render((side, side), spp, scenes.DEPTH, seed, progress=False)

    return render


def mitsuba(variant: str) -> Any:
    import mitsuba as mi

    try:
        mi.set_variant(variant)
    except (ImportError, AttributeError) as error:
        raise AbsentError(str(error).partition("\n")[0]) from None
    return mi


def _fill(row: Row, device: kb.Device, mesh: Any, side: int, spp: int, rounds: int) -> None:
    renders = {OURS: _ours(device, mesh, side, spp)}
    if device.backend not in _VARIANTS:
        if cuda := device_for(row, "cuda"):
            renders["kernelbook on cuda"] = _ours(cuda, mesh, side, spp)
    elif row.can_run("Mitsuba", "mitsuba"):
        with row.attempt("Mitsuba"):
            mi = mitsuba(_VARIANTS[device.backend])
            scene = scenes.mitsubas(mi, mesh, side)
            renders["Mitsuba"] = lambda seed: np.array(mi.render(scene, spp=spp, seed=seed))
    pictures = {name: [render(0)] for name, render in renders.items()}
    seeds = itertools.count(1)

    def sampler(name: str) -> Callable[[], float]:
        def sample() -> float:
            start = perf_counter()
            pictures[name].append(renders[name](next(seeds)))
            return perf_counter() - start

        return sample

    row.samples = interleave({name: sampler(name) for name in renders}, rounds)
    row.notes.append(f"{side * side * spp / row.seconds[OURS] / 1e6:,.1f} M samples/s")
    if peer := row.fastest_peer:
        ours, theirs = np.mean(pictures[OURS], axis=0), np.mean(pictures[peer], axis=0)
        blocks = [each.reshape(8, side // 8, 8, -1, 3).mean(axis=(1, 3)) for each in (ours, theirs)]
        require_close(blocks[0].sum(-1) / blocks[1].sum(-1), np.ones((8, 8)), 0.03)
        scale = ((ours + theirs) / 2) ** 2 + 0.01
        noise = [(np.var(pictures[name], axis=0) / scale).mean() for name in (OURS, peer)]
        at_equal_samples = math.sqrt(noise[0] / noise[1])
        row.notes.append(
            f"relative RMS error over the peer's: {at_equal_samples:.2f} at equal samples, "
            f"{at_equal_samples * math.sqrt(row.ratio or 0):.2f} at equal time"
        )
