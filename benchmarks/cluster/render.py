"""How much faster a picture is on several ranks than on one, each with one thread.

Beside it stands what the same ranks reach when each renders a picture of its own with its part of
the samples, and nothing is shared or summed: the most that these cores can give.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import median
from time import perf_counter

import numpy as np

import kernelbook as kb
from benchmarks.checks import require_close
from benchmarks.render import scenes
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import QUICK, Effort, interleave
from benchmarks.workload import AbsentError

_LEAST_SPEED_UPS = {2: 1.8, 4: None, 8: None, 16: None}
_ONE_RANK, _APART = "one rank", "independent processes"
_ROUNDS = 7


def measure(effort: Effort) -> Iterator[Row]:
    side, spp = (64, 16) if effort == QUICK else (256, 256)
    for ranks, target in _LEAST_SPEED_UPS.items():
        row = Row("cluster", f"render on {ranks} ranks", f"{side} × {side} × {spp}")
        if row.can_run(OURS, "ipyparallel"):
            with row.attempt(OURS):
                _fill(row, ranks, side, spp, min(effort.rounds, _ROUNDS), target)
        yield row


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


def _fill(row: Row, ranks: int, side: int, spp: int, rounds: int, target: float | None) -> None:
    if _cores() < ranks:
        raise AbsentError(f"this machine has {_cores()} cores")
    scene = scenes.ours(None)
    with kb.use("cpu"):
        expected = scene.render((side, side), spp, scenes.DEPTH, progress=False)

    def sampler(cluster: kb.Cluster) -> Callable[[], float]:
        def sample() -> float:
            start = perf_counter()
            picture = scene.render((side, side), spp, scenes.DEPTH, progress=False, cluster=cluster)
            seconds = perf_counter() - start
            require_close(picture / (expected + 0.01), expected / (expected + 0.01), 1e-4)
            return seconds

        scene.render((side, side), ranks, scenes.DEPTH, progress=False, cluster=cluster)
        return sample

    with ExitStack() as stack:
        clusters = (kb.Cluster(n, backend="cpu", threads=1) for n in (1, ranks))
        one, many = map(stack.enter_context, clusters)
        samplers = {
            _ONE_RANK: sampler(one),
            OURS: sampler(many),
            _APART: lambda: float(np.max(many.run(_render_apart, side, spp // ranks))),
        }
        row.samples = interleave(samplers, rounds)

    def speed_up(name: str) -> float:
        return median(np.divide(row.samples[_ONE_RANK], row.samples[name]).tolist())

    row.figure = Figure(speed_up(OURS), "× one rank", at_least=target)
    row.notes.append(
        f"{row.seconds[OURS]:.2f} s against {row.seconds[_ONE_RANK]:.2f} s; "
        f"{_APART} reach {speed_up(_APART):.2f}×"
    )
