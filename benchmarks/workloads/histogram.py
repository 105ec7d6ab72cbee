"""Counts in shared memory, then one global atomic a bin. The bin's check cannot be proven away."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import require_close
from benchmarks.contenders import CudaCpp, Lavapipe
from benchmarks.targets import against_lavapipe, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, i32
from kernelbook.lang import atomic_add, barrier, grid_shape, index, local_index, shared

BINS = 256
VALUES_PER_THREAD = 64
OPTIONS = {"group": BINS}


def histogram(values: Array[i32], counts: Array[i32]):
    t = local_index()
    bins = shared(i32, BINS)
    bins[t] = 0
    barrier()
    for k in range(index(), len(values), grid_shape()):
        atomic_add(bins, values[k], 1)
    barrier()
    atomic_add(counts, t, bins[t])


def problem(size: int, rng: np.random.Generator) -> Problem:
    values = rng.integers(BINS, size=size, dtype=np.int32)
    # In parts, because `bincount` copies its input to 64 bits.
    expected = sum(np.bincount(part, minlength=BINS) for part in np.split(values, 64))

    def check(counts: NDArray[Any]) -> None:
        require_close(counts, np.asarray(expected), 0)

    return Problem((size // VALUES_PER_THREAD,), (values, np.zeros(BINS, np.int32)), check)


CUDA = f"""
constexpr int BINS = {BINS}, VALUES_PER_THREAD = {VALUES_PER_THREAD};

extern "C" __global__ void twin(
    const int* __restrict__ values, int* __restrict__ counts, int threads)
{{
    __shared__ int bins[BINS];
    int t = threadIdx.x, n = threads * VALUES_PER_THREAD;
    bins[t] = 0;
    __syncthreads();
    for (int k = blockIdx.x * BINS + t; k < n; k += threads) atomicAdd(&bins[values[k]], 1);
    __syncthreads();
    atomicAdd(&counts[t], bins[t]);
}}
"""

WORKLOAD = Workload(
    histogram,
    problem,
    Sizes(small=1 << 18, cpu=1 << 22, gpu=1 << 29),
    [against_lavapipe(Lavapipe(histogram, OPTIONS)), on_cuda(CudaCpp(CUDA, block=(BINS,)))],
    OPTIONS,
)
