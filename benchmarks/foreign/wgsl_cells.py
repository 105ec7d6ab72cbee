"""The same shaders translated for `cpu` and `cuda`, and given to Vulkan by plain wgpu-py."""

import math
from collections.abc import Iterator

import numpy as np

import kernelbook as kb
from benchmarks import machine
from benchmarks.compare import checked_sampler
from benchmarks.devices import device_for
from benchmarks.foreign.shaders import Case, cases
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import QUICK, Effort, interleave
from benchmarks.workload import Prepared, Problem

_TARGETS = {"cpu": 1 / 2, "cuda": 1.0}


def measure(effort: Effort) -> Iterator[Row]:
    for backend, target in _TARGETS.items():
        mean = Row("foreign", f"WGSL on {backend}, geometric mean")
        device, vulkan = device_for(mean, backend), device_for(mean, "vulkan")
        if vulkan and machine.is_emulated(vulkan.name) != (backend == "cpu"):
            mean.notes.append(f"Vulkan runs on {vulkan.name} here")
        elif device and vulkan:
            ratios = []
            for name, case in cases().items():
                row = Row("foreign", f"{name} in WGSL, {backend}", target=target)
                with row.attempt("measuring"):
                    _compare(row, case, device, effort)
                ratios.append(row.ratio or math.nan)
                yield row
            geometric = math.prod(ratios) ** (1 / len(ratios))
            mean.figure = Figure(geometric, "of Vulkan's time", at_most=target)
        yield mean


def _compare(row: Row, case: Case, device: kb.Device, effort: Effort) -> None:
    sizes = case.sizes
    size = sizes.small if effort == QUICK else sizes.cpu if device.kind == "cpu" else sizes.gpu
    problem = case.problem(size, np.random.default_rng())
    row.size = " x ".join(f"{extent:,}" for extent in problem.grid)
    contenders = {OURS: _ours(case, problem, device), "Vulkan": case.shader.prepare(problem, False)}
    samplers = {name: checked_sampler(each, problem, effort) for name, each in contenders.items()}
    row.samples = interleave(samplers, effort.rounds)


def _ours(case: Case, problem: Problem, device: kb.Device) -> Prepared:
    with kb.use(device):
        arguments, output = problem.converted(kb.array)
        launch = kb.wgsl(case.shader.source).main.groups[tuple(case.shader.groups(problem.grid))]
    arrays = [each for each in arguments if isinstance(each, kb.Array)]
    uniform = (*(each for each in arguments if not isinstance(each, kb.Array)), *problem.grid)

    def run(count: int) -> None:
        for _ in range(count):
            launch(uniform, *arrays)
        device.synchronize()

    return Prepared(run, output.numpy)
