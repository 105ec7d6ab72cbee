"""One step of heat diffusion, five points wide, with fixed edges: bound by memory."""

import numpy as np

from benchmarks.checks import poisoned, require_close
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp, Wgsl
from benchmarks.targets import MEMORY_BOUND, on_cpu, on_cuda, on_vulkan
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32
from kernelbook.lang import index


def stencil(old: Array[f32, 2], new: Array[f32, 2]):
    i, j = index()
    height, width = old.shape
    if 0 < i < height - 1 and 0 < j < width - 1:
        around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
        new[i, j] = 0.2 * (old[i, j] + around)
    else:
        new[i, j] = old[i, j]


def problem(size: int, rng: np.random.Generator) -> Problem:
    old = rng.random((size, size), np.float32)
    expected = old.copy()
    around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
    expected[1:-1, 1:-1] = 0.2 * (old[1:-1, 1:-1] + around)
    return Problem(
        (size, size), (old, poisoned(size, size)), lambda new: require_close(new, expected, 1e-6)
    )


def numba_twin(nb):
    def stencil(old, new):
        height, width = old.shape
        # The edges are kept out of the inner loop so that it vectorises.
        for j in range(width):
            new[0, j] = old[0, j]
            new[-1, j] = old[-1, j]
        for i in nb.prange(1, height - 1):
            above, row, below, out = old[i - 1], old[i], old[i + 1], new[i]
            out[0] = row[0]
            for j in range(width - 2):
                around = above[j + 1] + below[j + 1] + row[j] + row[j + 2]
                out[j + 1] = np.float32(0.2) * (row[j + 1] + around)
            out[-1] = row[-1]

    return stencil


def taichi_twin(ti):
    def stencil(old: ti.template(), new: ti.template()):
        height, width = ti.static(old.shape)
        for i, j in new:
            if 0 < i < height - 1 and 0 < j < width - 1:
                around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
                new[i, j] = 0.2 * (old[i, j] + around)
            else:
                new[i, j] = old[i, j]

    return stencil


def warp_twin(wp):
    def stencil(old: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
        i, j = wp.tid()
        if i > 0 and i < old.shape[0] - 1 and j > 0 and j < old.shape[1] - 1:
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            out[i, j] = 0.2 * (old[i, j] + around)
        else:
            out[i, j] = old[i, j]

    return stencil


CUDA = """
extern "C" __global__ void twin(
    const float* __restrict__ old, float* __restrict__ out, int height, int width)
{
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= height || j >= width) return;
    int k = i * width + j;
    if (i > 0 && i < height - 1 && j > 0 && j < width - 1) {
        float around = old[k - width] + old[k + width] + old[k - 1] + old[k + 1];
        out[k] = 0.2f * (old[k] + around);
    } else {
        out[k] = old[k];
    }
}
"""

WGSL = """
struct Uniforms { height: u32, width: u32 }
@group(0) @binding(0) var<uniform> u: Uniforms;
@group(0) @binding(1) var<storage, read> old: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(32, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.y >= u.height || id.x >= u.width) { return; }
    let k = id.y * u.width + id.x;
    if (id.y > 0u && id.y < u.height - 1u && id.x > 0u && id.x < u.width - 1u) {
        let around = old[k - u.width] + old[k + u.width] + old[k - 1u] + old[k + 1u];
        out[k] = 0.2 * (old[k] + around);
    } else {
        out[k] = old[k];
    }
}
"""

WORKLOAD = Workload(
    stencil,
    problem,
    Sizes(small=512, cpu=4096, gpu=8192),
    [
        *on_cpu(MEMORY_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(32, 8))),
        on_vulkan(Wgsl(WGSL, group=(32, 8))),
    ],
)
