"""`kb.comm` beside bare mpi4py's blocking calls, on the same ranks and in turns.

Both allocate their result in each call, except on a broadcast's root, where neither does.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import kernelbook as kb
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort, interleave
from benchmarks.workload import AbsentError
from kernelbook.cluster._processes import NO_NETWORK, find_launcher

PEER = "mpi4py"
_LARGE, _SMALL = 16_000_000, 1024


def measure(effort: Effort) -> Iterator[Row]:
    failure, results = Row("cluster", "collectives"), []
    ranks = 4 if (os.cpu_count() or 1) >= 8 else 2
    with failure.attempt("ranks"):
        results = _launch(ranks, effort)
    if not results:
        yield failure
    for name, nbytes, samples in results:
        size = f"{nbytes:,} bytes, {ranks} ranks"
        yield Row("cluster", name, size, 1.1 if nbytes == _LARGE else None, samples)


def _launch(ranks: int, effort: Effort) -> list[Any]:
    try:
        launcher = str(find_launcher())
    except kb.BackendUnavailable:
        raise AbsentError("the `cluster` extra is not installed") from None
    script = f"from {__name__} import *; on_each_rank({effort})"
    command = [launcher, "-n", str(ranks), sys.executable, "-c", script]
    root, environment = Path(__file__).parents[2], NO_NETWORK | os.environ
    output = subprocess.check_output(command, cwd=root, env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def _calls(world: Any, nbytes: int) -> dict[str, tuple[Callable[[], Any], Callable[[], Any]]]:
    """The size is that of the whole array, of which a gather's ranks each have a part."""
    comm, rank, size, count = kb.comm, world.rank, world.size, nbytes // 4
    whole = np.random.default_rng(rank).integers(0, 99, count).astype("f4")
    part, on_device = whole[: count // size], kb.array(whole, device="cpu")
    at_root, to, source = None if rank else whole, (rank + 1) % size, (rank - 1) % size

    def bare(call: Any, data: Any, length: int, only_root: bool = False) -> Callable[[], Any]:
        def run() -> Any:
            call(data, result := None if only_root and rank else np.empty(length, "f4"))
            return result

        return run

    def broadcast() -> Any:
        world.Bcast(result := np.empty(count, "f4") if rank else whole)
        return result

    def sendrecv(data: Any, result: Any) -> None:
        world.Sendrecv(data, to, recvbuf=result, source=source)

    return {
        "allreduce": (partial(comm.allreduce, whole), bare(world.Allreduce, whole, count)),
        "allreduce, cpu array": (
            partial(comm.allreduce, on_device),
            bare(world.Allreduce, whole, count),
        ),
        "reduce": (partial(comm.reduce, whole), bare(world.Reduce, whole, count, True)),
        "scan": (partial(comm.scan, whole), bare(world.Scan, whole, count)),
        "broadcast": (partial(comm.broadcast, at_root), broadcast),
        "gather": (partial(comm.gather, part), bare(world.Gather, part, count, True)),
        "allgather": (partial(comm.allgather, part), bare(world.Allgather, part, count)),
        "scatter": (partial(comm.scatter, at_root), bare(world.Scatter, at_root, len(part))),
        "alltoall": (partial(comm.alltoall, whole), bare(world.Alltoall, whole, count)),
        "sendrecv": (partial(comm.sendrecv, whole, to, source), bare(sendrecv, whole, count)),
    }


def _sampler(world: Any, call: Callable[[], Any], effort: Effort) -> Callable[[], float]:
    """Every rank has to make the same number of calls, and the slowest one's time counts."""

    def seconds_each(count: int) -> float:
        world.Barrier()
        start = perf_counter()
        for _ in range(count):
            call()
        return max(world.allgather(perf_counter() - start)) / count

    seconds_each(3)
    return partial(seconds_each, 1 + int(effort.batch_seconds / seconds_each(3)))


def on_each_rank(effort: Effort) -> None:
    from mpi4py.MPI import COMM_WORLD as world

    results = []
    for nbytes in _LARGE // (16 if effort == QUICK else 1), _SMALL:
        for name, (ours, theirs) in _calls(world, nbytes).items():
            if nbytes != _SMALL or name in ("allreduce", "sendrecv"):
                np.testing.assert_array_equal(np.asarray(ours()), theirs())
                samplers = {OURS: _sampler(world, ours, effort)}
                samplers[PEER] = _sampler(world, theirs, effort)
                results.append((name, nbytes, interleave(samplers, 4 * effort.rounds)))
    if world.rank == 0:
        print(json.dumps(results))
