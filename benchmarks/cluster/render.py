"""How much faster a picture is on several ranks than on one, each with one thread.

Beside it stands what the same ranks reach when each renders a picture of its own with its part of
the samples, and nothing is shared or summed: the most that these cores can give.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median
from time import perf_counter

import numpy as np

import kernelbook as kb
from benchmarks.checks import require_close
from benchmarks.render import scenes
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import QUICK, Effort, interleave

_LEAST_SPEED_UPS = {2: 1.8, 4: None, 8: None, 16: None}
_ONE_RANK, _APART = "one rank", "independent processes"
_ROUNDS = 5


def measure(effort: Effort) -> Iterator[Row]:
    side, spp = (64, 16) if effort == QUICK else (256, 256)
    size = f"{side} × {side} × {spp}"
    rows = {n: Row("cluster", f"render on {n} ranks", size) for n in _LEAST_SPEED_UPS}
    for ranks, row in rows.items():
        if _cores() < ranks:
            row.notes.append(f"this machine has {_cores()} cores")
    if rows[2].can_run(OURS, "ipyparallel") and _cores() > 1:
        with rows[2].attempt(OURS):
            possible = {ranks: row for ranks, row in rows.items() if ranks <= _cores()}
            _fill(possible, side, spp, min(effort.rounds, _ROUNDS))
    yield from rows.values()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _timed(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def _render_apart(side: int, spp: int) -> float:
    """On a rank, which times itself."""
    scene = scenes.ours(None)
    scene.render((side, side), 1, scenes.DEPTH, progress=False)
    kb.comm.barrier()
    return _timed(lambda: scene.render((side, side), spp, scenes.DEPTH, progress=False))


def _fill(rows: dict[int, Row], side: int, spp: int, rounds: int) -> None:
    scene = scenes.ours(None)
    with kb.use("cpu"):
        expected = scene.render((side, side), spp, scenes.DEPTH, progress=False)

    def shared(cluster: kb.Cluster) -> float:
        start = perf_counter()
        picture = scene.render((side, side), spp, scenes.DEPTH, progress=False, cluster=cluster)
        seconds = perf_counter() - start
        require_close(picture / (expected + 0.01), expected / (expected + 0.01), 1e-4)
        return seconds

    def apart(cluster: kb.Cluster) -> float:
        return max(cluster.run(_render_apart, side, spp // cluster.size))

    with ExitStack() as stack:
        samplers = {}
        for ranks in 1, *rows:
            cluster = stack.enter_context(kb.Cluster(ranks, backend="cpu", threads=1))
            scene.render((side, side), ranks, scenes.DEPTH, progress=False, cluster=cluster)
            samplers[f"{OURS} {ranks}"] = partial(shared, cluster)
            if ranks > 1:
                samplers[f"{_APART} {ranks}"] = partial(apart, cluster)
        samples = interleave(samplers, rounds)

    for ranks, row in rows.items():
        row.samples = {name: samples[f"{name} {ranks}"] for name in (OURS, _APART)}
        row.samples[_ONE_RANK] = samples[f"{OURS} 1"]
        row.figure = Figure(_speed_up(row, OURS), "× one rank", at_least=_LEAST_SPEED_UPS[ranks])
        row.notes.append(
            f"{row.seconds[OURS]:.2f} s against {row.seconds[_ONE_RANK]:.2f} s; "
            f"{_APART} reach {_speed_up(row, _APART):.2f}×"
        )


def _speed_up(row: Row, name: str) -> float:
    return median(np.divide(row.samples[_ONE_RANK], row.samples[name]).tolist())
