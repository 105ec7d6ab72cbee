"""Each group's sum by a tree in shared memory: a barrier for every addition."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close
from benchmarks.contenders import CudaCpp, Lavapipe
from benchmarks.targets import against_lavapipe, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32
from kernelbook.lang import barrier, group_index, index, local_index, shared

GROUP = 256
OPTIONS = {"group": GROUP}


def reduction(values: Array[f32], sums: Array[f32]):
    t = local_index()
    partial = shared(f32, GROUP)
    partial[t] = values[index()]
    barrier()
    half = GROUP // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        barrier()
        half //= 2
    if t == 0:
        sums[group_index()] = partial[0]


def problem(size: int, rng: np.random.Generator) -> Problem:
    values = rng.random(size, np.float32)
    expected = values.reshape(-1, GROUP).sum(axis=1, dtype=np.float64)

    def check(sums: NDArray[Any]) -> None:
        require_close(sums, expected, 1e-6 * GROUP)

    return Problem((size,), (values, poisoned(size // GROUP)), check)


CUDA = f"""
constexpr int GROUP = {GROUP};

extern "C" __global__ void twin(const float* __restrict__ values, float* __restrict__ sums)
{{
    __shared__ float partial[GROUP];
    int t = threadIdx.x;
    partial[t] = values[blockIdx.x * GROUP + t];
    __syncthreads();
    for (int half = GROUP / 2; half > 0; half /= 2) {{
        if (t < half) partial[t] += partial[t + half];
        __syncthreads();
    }}
    if (t == 0) sums[blockIdx.x] = partial[0];
}}
"""

WORKLOAD = Workload(
    reduction,
    problem,
    Sizes(small=1 << 16, cpu=1 << 20, gpu=1 << 28),
    [
        against_lavapipe(Lavapipe(reduction, OPTIONS)),
        on_cuda(CudaCpp(CUDA, block=(GROUP,), takes_extents=False)),
    ],
    OPTIONS,
)
