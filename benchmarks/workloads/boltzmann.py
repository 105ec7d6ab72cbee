"""One step of a D2Q9 lattice Boltzmann fluid on a torus with obstacles: stream, then collide.

Bound by memory: some 130 operations for the 76 bytes of a cell.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close, require_written
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp
from benchmarks.targets import MEMORY_BOUND, on_cpu, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32, i32, vec2
from kernelbook.lang import dot, index, local

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHTS = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)
OMEGA = 1.7


def equilibrium(q, density, velocity):
    along = dot(vec2(CX[q], CY[q]), velocity)
    return WEIGHTS[q] * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * dot(velocity, velocity))


def boltzmann(omega: f32, solid: Array[i32, 2], old: Array[f32, 3], new: Array[f32, 3]):
    y, x = index()
    height, width = solid.shape
    f = local(f32, 9)
    density = 0.0
    momentum = vec2(0.0, 0.0)
    for q in range(9):
        f[q] = old[q, (y - CY[q]) % height, (x - CX[q]) % width]
        density += f[q]
        momentum += f[q] * vec2(CX[q], CY[q])
    velocity = momentum / density
    for q in range(9):
        if solid[y, x]:
            new[q, y, x] = f[OPPOSITE[q]]
        else:
            new[q, y, x] = f[q] + omega * (equilibrium(q, density, velocity) - f[q])


def problem(size: int, rng: np.random.Generator) -> Problem:
    y, x = np.ogrid[:size, :size]
    solid = ((y % 100 - 50) ** 2 + (x % 100 - 50) ** 2 < 400).astype(np.int32)
    old = rng.random((9, size, size), np.float32)
    old += 1
    rows = np.append([0, size - 1], rng.integers(size, size=30))
    f = np.array([np.roll(old[q, (rows - CY[q]) % size], CX[q], 1) for q in range(9)], np.float64)
    directions = np.array([CX, CY])
    velocity = np.tensordot(directions, f, 1) / f.sum(axis=0)
    along = np.tensordot(directions.T, velocity, 1)
    rest = np.multiply.outer(WEIGHTS, f.sum(axis=0))
    settled = rest * (1 + 3 * along + 4.5 * along**2 - 1.5 * (velocity**2).sum(axis=0))
    expected = np.where(solid[rows], f[list(OPPOSITE)], f + OMEGA * (settled - f))

    def check(new: NDArray[Any]) -> None:
        require_written(new)
        require_close(new[:, rows], expected, 1e-4)

    return Problem((size, size), (OMEGA, solid, old, poisoned(9, size, size)), check)


def numba_twin(nb):
    f32 = np.float32
    cx, cy, opposite, weights = np.array(CX), np.array(CY), np.array(OPPOSITE), f32(WEIGHTS)

    @nb.njit
    def equilibrium(q, density, ux, uy):
        along = f32(cx[q]) * ux + f32(cy[q]) * uy
        series = f32(1) + f32(3) * along + f32(4.5) * along * along
        return weights[q] * density * (series - f32(1.5) * (ux * ux + uy * uy))

    def boltzmann(omega, solid, old, new):
        height, width = solid.shape
        for row in nb.prange(height):
            y = np.int64(row)
            f = np.empty(9, f32)
            for x in range(width):
                density = ux = uy = f32(0)
                for q in range(9):
                    f[q] = old[q, (y - cy[q]) % height, (x - cx[q]) % width]
                    density += f[q]
                    ux += f[q] * f32(cx[q])
                    uy += f[q] * f32(cy[q])
                ux, uy = ux / density, uy / density
                for q in range(9):
                    if solid[y, x]:
                        new[q, y, x] = f[opposite[q]]
                    else:
                        new[q, y, x] = f[q] + omega * (equilibrium(q, density, ux, uy) - f[q])

    return boltzmann


def taichi_twin(ti):
    def boltzmann(omega: ti.f32, solid: ti.template(), old: ti.template(), new: ti.template()):
        height, width = ti.static(solid.shape)
        for y, x in solid:
            f = ti.Vector.zero(ti.f32, 9)
            momentum = ti.Vector([0.0, 0.0])
            for q in ti.static(range(9)):
                f[q] = old[q, (y - CY[q]) % height, (x - CX[q]) % width]
                momentum += f[q] * ti.Vector([CX[q], CY[q]])
            density = f.sum()
            u = momentum / density
            for q in ti.static(range(9)):
                if solid[y, x]:
                    new[q, y, x] = f[OPPOSITE[q]]
                else:
                    along = u.dot(ti.Vector([CX[q], CY[q]]))
                    series = 1 + 3 * along + 4.5 * along**2 - 1.5 * u.dot(u)
                    new[q, y, x] = f[q] + omega * (WEIGHTS[q] * density * series - f[q])

    return boltzmann


def warp_twin(wp):
    integers, floats = wp.types.vector(9, wp.int32), wp.types.vector(9, wp.float32)
    cx, cy, opposite, weights = integers(CX), integers(CY), integers(OPPOSITE), floats(WEIGHTS)
    lattice = wp.array3d(dtype=float)

    def boltzmann(omega: float, solid: wp.array2d(dtype=int), old: lattice, out: lattice):
        y, x = wp.tid()
        height, width = solid.shape[0], solid.shape[1]
        f = floats()
        density = wp.float32(0.0)
        momentum = wp.vec2(0.0, 0.0)
        for q in range(9):
            f[q] = old[q, (y - cy[q] + height) % height, (x - cx[q] + width) % width]
            density += f[q]
            momentum += f[q] * wp.vec2(float(cx[q]), float(cy[q]))
        u = momentum / density
        for q in range(9):
            if solid[y, x] != 0:
                out[q, y, x] = f[opposite[q]]
            else:
                along = wp.dot(wp.vec2(float(cx[q]), float(cy[q])), u)
                series = 1.0 + 3.0 * along + 4.5 * along * along - 1.5 * wp.dot(u, u)
                out[q, y, x] = f[q] + omega * (weights[q] * density * series - f[q])

    return boltzmann


CUDA = """
extern "C" __global__ void twin(
    float omega, const int* __restrict__ solid, const float* __restrict__ old,
    float* __restrict__ out, int height, int width)
{
    const int CX[] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, CY[] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    const int OPPOSITE[] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
    const float A = 1.0f / 9, B = 1.0f / 36, WEIGHTS[] = {4 * A, A, A, A, A, B, B, B, B};
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y >= height || x >= width) return;
    float f[9], density = 0.0f, ux = 0.0f, uy = 0.0f;
    #pragma unroll
    for (int q = 0; q < 9; q++) {
        int i = (y - CY[q] + height) % height, j = (x - CX[q] + width) % width;
        f[q] = old[(q * height + i) * width + j];
        density += f[q];
        ux += f[q] * CX[q];
        uy += f[q] * CY[q];
    }
    ux /= density;
    uy /= density;
    bool wall = solid[y * width + x];
    #pragma unroll
    for (int q = 0; q < 9; q++) {
        float along = CX[q] * ux + CY[q] * uy;
        float series = 1.0f + 3.0f * along + 4.5f * along * along - 1.5f * (ux * ux + uy * uy);
        float relaxed = f[q] + omega * (WEIGHTS[q] * density * series - f[q]);
        out[(q * height + y) * width + x] = wall ? f[OPPOSITE[q]] : relaxed;
    }
}
"""

WORKLOAD = Workload(
    boltzmann,
    problem,
    Sizes(small=200, cpu=1200, gpu=3200),
    [
        *on_cpu(MEMORY_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(32, 8))),
    ],
)
