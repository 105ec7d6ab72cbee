"""A matrix in compressed rows of uneven length times a vector. No index can be proven in range.

Bound by memory: two operations for the 8 bytes of an entry and the 4 that it gathers.
"""

import numpy as np

from benchmarks.checks import poisoned, require_close
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp
from benchmarks.targets import MEMORY_BOUND, on_cpu, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32, i32
from kernelbook.lang import index

MEAN_ROW = 16
BAND = 2048


def sparse(
    starts: Array[i32], columns: Array[i32], values: Array[f32], x: Array[f32], y: Array[f32]
):
    row = index()
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    y[row] = total


def problem(size: int, rng: np.random.Generator) -> Problem:
    # Most rows are short, and the longest have over ten times the mean.
    lengths = rng.geometric(1 / MEAN_ROW, size)
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    rows = np.repeat(np.arange(size, dtype=np.int32), lengths)
    columns = (rows + rng.integers(-BAND, BAND, len(rows), np.int32)) % size
    values, x = rng.random(len(rows), np.float32), rng.random(size, np.float32)
    expected = np.add.reduceat(values * x[columns], starts[:-1], dtype=np.float64)
    arguments = (starts, columns, values, x, poisoned(size))
    return Problem((size,), arguments, lambda y: require_close(y, expected, 1e-3))


def numba_twin(nb):
    def sparse(starts, columns, values, x, y):
        for row in nb.prange(len(y)):
            total = np.float32(0)
            # Unsigned indices spare Numba its test for negative ones.
            for k in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
                total += values[k] * x[np.uint32(columns[k])]
            y[row] = total

    return sparse


def taichi_twin(ti):
    field = ti.template()

    def sparse(starts: field, columns: field, values: field, x: field, y: field):
        for row in y:
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += values[k] * x[columns[k]]
            y[row] = total

    return sparse


def warp_twin(wp):
    integers, floats = wp.array(dtype=int), wp.array(dtype=float)

    def sparse(starts: integers, columns: integers, values: floats, x: floats, y: floats):
        row = wp.tid()
        total = wp.float32(0.0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total

    return sparse


CUDA = """
extern "C" __global__ void twin(
    const int* __restrict__ starts, const int* __restrict__ columns,
    const float* __restrict__ values, const float* __restrict__ x, float* __restrict__ y, int n)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n) return;
    float total = 0.0f;
    for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
    y[row] = total;
}
"""

WORKLOAD = Workload(
    sparse,
    problem,
    Sizes(small=1 << 13, cpu=1 << 19, gpu=1 << 21),
    [
        *on_cpu(MEMORY_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(256,))),
    ],
)
