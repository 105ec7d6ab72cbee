"""The same CUDA C++ through `kb.cuda` and as a CuPy `RawKernel`: launch cost, and run time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import kernelbook as kb
from benchmarks.compare import checked_sampler
from benchmarks.contenders import CudaCpp
from benchmarks.devices import device_for
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort, interleave
from benchmarks.workload import Prepared, Problem, Workload
from benchmarks.workloads import launch, mandelbrot, saxpy, tiled_matmul

_WORKLOADS = {
    "launch": launch.WORKLOAD,
    "saxpy": saxpy.WORKLOAD,
    "mandelbrot": mandelbrot.WORKLOAD,
    "tiled_matmul": tiled_matmul.WORKLOAD,
}
_PEER = "CuPy RawKernel"


def measure(effort: Effort) -> Iterator[Row]:
    for name, workload in _WORKLOADS.items():
        row = Row("foreign", f"{name} in CUDA C++")
        if (device := device_for(row, "cuda")) and row.can_run(_PEER, CudaCpp.module):
            with row.attempt("measuring"):
                _compare(row, workload, device, effort)
        yield row


def _compare(row: Row, workload: Workload, device: kb.Device, effort: Effort) -> None:
    twin, row.target = next(
        (peer, comparison.target)
        for comparison in workload.comparisons
        for peer in comparison.peers
        if isinstance(peer, CudaCpp)
    )
    size = workload.sizes.small if effort == QUICK else workload.sizes.gpu
    problem = workload.problem(size, np.random.default_rng())
    row.size = " x ".join(f"{extent:,}" for extent in problem.grid)
    # A GPU's times are steady enough for shorter batches.
    effort = replace(effort, batch_seconds=effort.batch_seconds / 2)
    contenders = {OURS: _ours(twin, problem, device), _PEER: twin.prepare(problem, False)}
    samplers = {name: checked_sampler(each, problem, effort) for name, each in contenders.items()}
    row.samples = interleave(samplers, effort.rounds)


def _ours(twin: CudaCpp, problem: Problem, device: kb.Device) -> Prepared:
    with kb.use(device):
        uploaded, output = problem.converted(kb.array)
        kernel = kb.cuda(twin.source, group=twin.block).twin
    arguments = (*uploaded, *(problem.grid if twin.takes_extents else ()))
    grid = problem.grid[0] if len(problem.grid) == 1 else problem.grid[::-1]

    def run(count: int) -> None:
        for _ in range(count):
            kernel[grid](*arguments)
        device.synchronize()

    return Prepared(run, output.numpy)
