"""Escape counts of the Mandelbrot set: arithmetic, in a loop that neighbours leave apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import WrongResultError, require_close
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp, Wgsl
from benchmarks.targets import COMPUTE_BOUND, on_cpu, on_cuda, on_vulkan
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32, i32
from kernelbook.lang import index

STEPS = 256


def mandelbrot(left: f32, top: f32, pixel: f32, steps: i32, counts: Array[i32, 2]):
    i, j = index()
    cx = left + j * pixel
    cy = top + i * pixel
    x = 0.0
    y = 0.0
    n = 0
    while n < steps and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        n += 1
    counts[i, j] = n


def problem(size: int, rng: np.random.Generator) -> Problem:
    left, top, pixel = rng.uniform(-2.01, -2), rng.uniform(-1.51, -1.5), 3 / size
    i, j = rng.integers(size, size=(2, 20_000))
    c = (left + j * pixel) + 1j * (top + i * pixel)
    z = np.zeros_like(c)
    expected = np.zeros(len(c), np.int32)
    for _ in range(STEPS):
        inside = np.abs(z) <= 2
        z = np.where(inside, z * z + c, z)
        expected += inside

    def check(counts: NDArray[Any]) -> None:
        if counts.min() < 1 or counts.max() > STEPS:
            raise WrongResultError(f"some counts are unwritten or outside 1..{STEPS}")
        # Orbits on the set's edge are chaotic, so rounding changes a few counts by any amount.
        require_close(counts[i, j], expected, 0, outliers=0.01)

    return Problem((size, size), (left, top, pixel, STEPS, np.full((size, size), -1, "i4")), check)


def numba_twin(nb):
    def mandelbrot(left, top, pixel, steps, counts):
        height, width = counts.shape
        threads = nb.get_num_threads()
        # Rows are dealt out in turn: prange's equal slabs would give a few threads all the work.
        for thread in nb.prange(threads):
            for i in range(np.int64(thread), height, threads):
                cy = top + np.float32(i) * pixel
                for j in range(width):
                    cx = left + np.float32(j) * pixel
                    x = np.float32(0)
                    y = np.float32(0)
                    n = 0
                    while n < steps and x * x + y * y <= np.float32(4):
                        x, y = x * x - y * y + cx, np.float32(2) * x * y + cy
                        n += 1
                    counts[i, j] = n

    return mandelbrot


def taichi_twin(ti):
    def mandelbrot(left: ti.f32, top: ti.f32, pixel: ti.f32, steps: ti.i32, counts: ti.template()):
        for i, j in counts:
            cx = left + j * pixel
            cy = top + i * pixel
            x = 0.0
            y = 0.0
            n = 0
            while n < steps and x * x + y * y <= 4.0:
                x, y = x * x - y * y + cx, 2.0 * x * y + cy
                n += 1
            counts[i, j] = n

    return mandelbrot


def warp_twin(wp):
    def mandelbrot(left: float, top: float, pixel: float, steps: int, out: wp.array2d(dtype=int)):
        i, j = wp.tid()
        cx = left + float(j) * pixel
        cy = top + float(i) * pixel
        # Warp lets a loop change only variables that do not start as bare literals.
        x = wp.float32(0.0)
        y = wp.float32(0.0)
        n = wp.int32(0)
        while n < steps and x * x + y * y <= 4.0:
            next_x = x * x - y * y + cx
            y = 2.0 * x * y + cy
            x = next_x
            n += 1
        out[i, j] = n

    return mandelbrot


CUDA = """
extern "C" __global__ void twin(
    float left, float top, float pixel, int steps, int* __restrict__ counts, int height, int width)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= height || j >= width) return;
    float cx = left + j * pixel, cy = top + i * pixel;
    float x = 0.0f, y = 0.0f;
    int n = 0;
    while (n < steps && x * x + y * y <= 4.0f) {
        float next_x = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next_x;
        n++;
    }
    counts[i * width + j] = n;
}
"""

WGSL = """
struct Uniforms { left: f32, top: f32, pixel: f32, steps: i32, height: u32, width: u32 }
@group(0) @binding(0) var<uniform> u: Uniforms;
@group(0) @binding(1) var<storage, read_write> counts: array<i32>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.y >= u.height || id.x >= u.width) { return; }
    let cx = u.left + f32(id.x) * u.pixel;
    let cy = u.top + f32(id.y) * u.pixel;
    let steps = u.steps;
    var x = 0.0;
    var y = 0.0;
    var n = 0;
    while (n < steps && x * x + y * y <= 4.0) {
        let next_x = x * x - y * y + cx;
        y = 2.0 * x * y + cy;
        x = next_x;
        n++;
    }
    counts[id.y * u.width + id.x] = n;
}
"""

WORKLOAD = Workload(
    mandelbrot,
    problem,
    Sizes(small=256, cpu=1024, gpu=4096),
    [
        *on_cpu(COMPUTE_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(16, 16))),
        on_vulkan(Wgsl(WGSL, group=(16, 16))),
    ],
)
