"""A matrix product through tiles in shared memory: two barriers for every 16 multiply-adds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close, require_written
from benchmarks.contenders import CudaCpp, Lavapipe
from benchmarks.targets import against_lavapipe, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32
from kernelbook.lang import barrier, index, local_index, shared

TILE = 16
OPTIONS = {"group": (TILE, TILE)}


def tiled_matmul(a: Array[f32, 2], b: Array[f32, 2], c: Array[f32, 2]):
    i, j = index()
    row, column = local_index()
    a_tile = shared(f32, (TILE, TILE))
    b_tile = shared(f32, (TILE, TILE))
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        a_tile[row, column] = a[i, start + column]
        b_tile[row, column] = b[start + row, j]
        barrier()
        for k in range(TILE):
            total += a_tile[row, k] * b_tile[k, column]
        barrier()
    c[i, j] = total


def problem(size: int, rng: np.random.Generator) -> Problem:
    a, b = rng.standard_normal((2, size, size), np.float32)
    rows = rng.integers(size, size=32)
    expected = a[rows].astype(np.float64) @ b

    def check(c: NDArray[Any]) -> None:
        require_written(c)
        require_close(c[rows], expected, 1e-4 * np.abs(expected).max())

    return Problem((size, size), (a, b, poisoned(size, size)), check)


CUDA = f"""
constexpr int TILE = {TILE};

// The matrices are square, and the tile divides them.
extern "C" __global__ void twin(
    const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int, int n)
{{
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int row = threadIdx.y, column = threadIdx.x;
    int i = blockIdx.y * TILE + row, j = blockIdx.x * TILE + column;
    float total = 0.0f;
    for (int start = 0; start < n; start += TILE) {{
        a_tile[row][column] = a[i * n + start + column];
        b_tile[row][column] = b[(start + row) * n + j];
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += a_tile[row][k] * b_tile[k][column];
        __syncthreads();
    }}
    c[i * n + j] = total;
}}
"""

WORKLOAD = Workload(
    tiled_matmul,
    problem,
    Sizes(small=128, cpu=256, gpu=2048),
    [
        against_lavapipe(Lavapipe(tiled_matmul, OPTIONS)),
        on_cuda(CudaCpp(CUDA, block=(TILE, TILE))),
    ],
    OPTIONS,
)
