"""An image of fading rings: one sine and one exponential a pixel, neither shared along a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close, require_written
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp, Wgsl
from benchmarks.targets import COMPUTE_BOUND, on_cpu, on_cuda, on_vulkan
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32
from kernelbook.lang import exp, index, sin


def sinexp(frequency: f32, pixel: f32, image: Array[f32, 2]):
    i, j = index()
    x = j * pixel - 1.0
    y = i * pixel - 1.0
    r2 = x * x + y * y
    image[i, j] = sin(frequency * r2) * exp(-r2)


def problem(size: int, rng: np.random.Generator) -> Problem:
    frequency, pixel = rng.uniform(19, 21), 2 / size
    i, j = rng.integers(size, size=(2, 100_000))
    r2 = (j * pixel - 1) ** 2 + (i * pixel - 1) ** 2
    expected = np.sin(frequency * r2) * np.exp(-r2)

    def check(image: NDArray[Any]) -> None:
        require_written(image)
        # Vulkan promises no more than 2^-11 for a sine.
        require_close(image[i, j], expected, 5e-4)

    return Problem((size, size), (frequency, pixel, poisoned(size, size)), check)


def numba_twin(nb):
    def sinexp(frequency, pixel, image):
        height, width = image.shape
        for i in nb.prange(height):
            y = np.float32(i) * pixel - np.float32(1)
            for j in range(width):
                x = np.float32(j) * pixel - np.float32(1)
                r2 = x * x + y * y
                image[i, j] = np.sin(frequency * r2) * np.exp(-r2)

    return sinexp


def taichi_twin(ti):
    def sinexp(frequency: ti.f32, pixel: ti.f32, image: ti.template()):
        for i, j in image:
            x = j * pixel - 1.0
            y = i * pixel - 1.0
            r2 = x * x + y * y
            image[i, j] = ti.sin(frequency * r2) * ti.exp(-r2)

    return sinexp


def warp_twin(wp):
    def sinexp(frequency: float, pixel: float, image: wp.array2d(dtype=float)):
        i, j = wp.tid()
        x = float(j) * pixel - 1.0
        y = float(i) * pixel - 1.0
        r2 = x * x + y * y
        image[i, j] = wp.sin(frequency * r2) * wp.exp(-r2)

    return sinexp


CUDA = """
extern "C" __global__ void twin(
    float frequency, float pixel, float* __restrict__ image, int height, int width)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= height || j >= width) return;
    float x = j * pixel - 1.0f, y = i * pixel - 1.0f;
    float r2 = x * x + y * y;
    image[i * width + j] = sinf(frequency * r2) * expf(-r2);
}
"""

WGSL = """
struct Uniforms { frequency: f32, pixel: f32, height: u32, width: u32 }
@group(0) @binding(0) var<uniform> u: Uniforms;
@group(0) @binding(1) var<storage, read_write> image: array<f32>;

@compute @workgroup_size(32, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.y >= u.height || id.x >= u.width) { return; }
    let x = f32(id.x) * u.pixel - 1.0;
    let y = f32(id.y) * u.pixel - 1.0;
    let r2 = x * x + y * y;
    image[id.y * u.width + id.x] = sin(u.frequency * r2) * exp(-r2);
}
"""

WORKLOAD = Workload(
    sinexp,
    problem,
    Sizes(small=256, cpu=2048, gpu=8192),
    [
        *on_cpu(COMPUTE_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(32, 8))),
        on_vulkan(Wgsl(WGSL, group=(32, 8))),
    ],
)
