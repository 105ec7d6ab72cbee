"""Particles spread their mass over the eight nearest points of a grid.

Bound by atomics: eight of them on scattered addresses, for some 30 operations.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import require_close
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp
from benchmarks.targets import MEMORY_BOUND, on_cpu, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32, i32, ivec3, vec3
from kernelbook.lang import atomic_add, floor, index

PARTICLES_PER_CELL = 4


def weight(fraction, side):
    return fraction if side == 1 else 1.0 - fraction


def scatter(cells: i32, positions: Array[vec3], masses: Array[f32], grid: Array[f32, 3]):
    p = index()
    place = positions[p] * cells
    cell = ivec3(floor(place))
    f = place - vec3(cell)
    for i in range(2):
        for j in range(2):
            for k in range(2):
                share = weight(f.x, i) * weight(f.y, j) * weight(f.z, k)
                atomic_add(grid, (cell.x + i, cell.y + j, cell.z + k), share * masses[p])


def problem(size: int, rng: np.random.Generator) -> Problem:
    cells = round((size / PARTICLES_PER_CELL) ** (1 / 3))
    positions = rng.random((size, 3), np.float32) * np.float32(0.9999)
    masses = rng.random(size, np.float32)
    fraction, cell = np.modf(np.ascontiguousarray(positions.T) * np.float32(cells))
    expected = np.zeros((cells + 1,) * 3)
    flat = np.ravel_multi_index(tuple(cell.astype(int)), (cells,) * 3)
    weights = (1 - fraction, fraction)
    for i, j, k in itertools.product(range(2), repeat=3):
        shares = np.bincount(flat, masses * weights[i][0] * weights[j][1] * weights[k][2], cells**3)
        expected[i:, j:, k:][:cells, :cells, :cells] += shares.reshape((cells,) * 3)

    def check(grid: NDArray[Any]) -> None:
        require_close(grid, expected, 1e-4)

    return Problem((size,), (cells, positions, masses, np.zeros_like(expected, np.float32)), check)


def numba_twin(nb):
    from numba.core import cgutils
    from numba.extending import intrinsic

    # Numba has atomics only on GPUs. This is the instruction that Taichi and kernelbook have.
    @intrinsic
    def atomic_add(_, array, indices, value):
        def emit(context, builder, signature, arguments):
            data = context.make_array(array)(context, builder, arguments[0])
            at = cgutils.unpack_tuple(builder, arguments[1])
            address = cgutils.get_item_pointer(context, builder, array, data, at)
            return builder.atomic_rmw("fadd", address, arguments[2], "monotonic")

        return value(array, indices, value), emit

    @nb.njit
    def weight(fraction, side):
        return fraction if side == 1 else np.float32(1) - fraction

    def scatter(cells, positions, masses, grid):
        scale = np.float32(cells)
        for p in nb.prange(len(masses)):
            x, y, z = positions[p, 0] * scale, positions[p, 1] * scale, positions[p, 2] * scale
            cx, cy, cz = np.floor(x), np.floor(y), np.floor(z)
            for i in range(2):
                for j in range(2):
                    for k in range(2):
                        share = weight(x - cx, i) * weight(y - cy, j) * weight(z - cz, k)
                        atomic_add(grid, (int(cx) + i, int(cy) + j, int(cz) + k), share * masses[p])

    return scatter


def taichi_twin(ti):
    @ti.func
    def weight(fraction, side):
        return fraction if side == 1 else 1.0 - fraction

    def scatter(
        cells: ti.i32, positions: ti.template(), masses: ti.template(), grid: ti.template()
    ):
        for p in positions:
            place = positions[p] * cells
            cell = ti.floor(place, ti.i32)
            f = place - cell
            for i, j, k in ti.static(ti.ndrange(2, 2, 2)):
                share = weight(f.x, i) * weight(f.y, j) * weight(f.z, k)
                grid[cell.x + i, cell.y + j, cell.z + k] += share * masses[p]

    return scatter


def warp_twin(wp):
    @wp.func
    def weight(fraction: float, side: int):
        return wp.where(side == 1, fraction, 1.0 - fraction)

    def scatter(
        cells: int,
        positions: wp.array(dtype=wp.vec3),
        masses: wp.array(dtype=float),
        grid: wp.array3d(dtype=float),
    ):
        p = wp.tid()
        place = positions[p] * float(cells)
        x, y, z = int(wp.floor(place[0])), int(wp.floor(place[1])), int(wp.floor(place[2]))
        f = place - wp.vec3(float(x), float(y), float(z))
        for i in range(2):
            for j in range(2):
                for k in range(2):
                    share = weight(f[0], i) * weight(f[1], j) * weight(f[2], k)
                    wp.atomic_add(grid, x + i, y + j, z + k, share * masses[p])

    return scatter


CUDA = """
__device__ float weight(float fraction, int side) { return side == 1 ? fraction : 1.0f - fraction; }

extern "C" __global__ void twin(
    int cells, const float3* __restrict__ positions, const float* __restrict__ masses,
    float* __restrict__ grid, int n)
{
    int p = blockIdx.x * blockDim.x + threadIdx.x;
    if (p >= n) return;
    float x = positions[p].x * cells, y = positions[p].y * cells, z = positions[p].z * cells;
    int cx = floorf(x), cy = floorf(y), cz = floorf(z), side = cells + 1;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            for (int k = 0; k < 2; k++) {
                float share = weight(x - cx, i) * weight(y - cy, j) * weight(z - cz, k);
                atomicAdd(&grid[((cx + i) * side + cy + j) * side + cz + k], share * masses[p]);
            }
}
"""

WORKLOAD = Workload(
    scatter,
    problem,
    Sizes(small=1 << 14, cpu=1 << 20, gpu=1 << 22),
    [
        *on_cpu(MEMORY_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(256,))),
    ],
)
