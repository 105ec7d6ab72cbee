"""y = a x + y: bound by memory."""

import numpy as np

from benchmarks.checks import require_close
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp, Wgsl
from benchmarks.targets import MEMORY_BOUND, on_cpu, on_cuda, on_vulkan
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32
from kernelbook.lang import index


def saxpy(a: f32, x: Array[f32], y: Array[f32]):
    i = index()
    y[i] = a * x[i] + y[i]


def problem(size: int, rng: np.random.Generator) -> Problem:
    a = rng.uniform(1, 2)
    x, y = rng.random((2, size), np.float32)
    expected = a * x + y
    return Problem((size,), (a, x, y), lambda result: require_close(result, expected, 1e-6))


def numba_twin(nb):
    def saxpy(a, x, y):
        for i in nb.prange(len(y)):
            y[i] = a * x[i] + y[i]

    return saxpy


def taichi_twin(ti):
    def saxpy(a: ti.f32, x: ti.template(), y: ti.template()):
        for i in y:
            y[i] = a * x[i] + y[i]

    return saxpy


def warp_twin(wp):
    def saxpy(a: float, x: wp.array(dtype=float), y: wp.array(dtype=float)):
        i = wp.tid()
        y[i] = a * x[i] + y[i]

    return saxpy


CUDA = """
extern "C" __global__ void twin(
    float a, const float* __restrict__ x, float* __restrict__ y, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}
"""

WGSL = """
struct Uniforms { a: f32, n: u32 }
@group(0) @binding(0) var<uniform> u: Uniforms;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.y * groups.x * 256u + id.x;
    if (i < u.n) { y[i] = u.a * x[i] + y[i]; }
}
"""

WORKLOAD = Workload(
    saxpy,
    problem,
    Sizes(small=1 << 18, cpu=1 << 24, gpu=1 << 26),
    [
        *on_cpu(MEMORY_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(256,))),
        on_vulkan(Wgsl(WGSL, group=(256,))),
    ],
)
