"""Gravity between all pairs of bodies, untiled: a long loop with a square root and a division."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close, require_written
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp, Wgsl
from benchmarks.targets import COMPUTE_BOUND, on_cpu, on_cuda, on_vulkan
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32, vec3, vec4
from kernelbook.lang import dot, index, sqrt

SOFTENING = 0.01


def nbody(softening: f32, bodies: Array[vec4], acceleration: Array[vec3]):
    i = index()
    here = bodies[i].xyz
    total = vec3(0.0, 0.0, 0.0)
    for j in range(len(bodies)):
        other = bodies[j]  # w is its mass
        d = other.xyz - here
        inverse = 1.0 / sqrt(dot(d, d) + softening)
        total += d * (other.w * inverse * inverse * inverse)
    acceleration[i] = total


def problem(size: int, rng: np.random.Generator) -> Problem:
    bodies = rng.random((size, 4), np.float32)
    positions, masses = bodies[:, :3].astype(np.float64), bodies[:, 3]
    sample = rng.integers(size, size=64)

    def pull_on(i: int) -> Any:
        d = positions - positions[i]
        return masses * ((d * d).sum(axis=1) + SOFTENING) ** -1.5 @ d

    expected = np.array([pull_on(i) for i in sample])

    def check(acceleration: NDArray[Any]) -> None:
        require_written(acceleration)
        require_close(acceleration[sample], expected, 2e-4 * np.abs(expected).max())

    return Problem((size,), (SOFTENING, bodies, poisoned(size, 3)), check)


def numba_twin(nb):
    def nbody(softening, bodies, acceleration):
        # A stride known at compile time lets LLVM vectorise the inner loop without gathers.
        flat = bodies.reshape(-1)
        for i in nb.prange(len(bodies)):
            x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
            ax = ay = az = np.float32(0)
            for j in range(len(bodies)):
                k = np.uint64(4 * j)
                dx = flat[k] - x
                dy = flat[k + np.uint64(1)] - y
                dz = flat[k + np.uint64(2)] - z
                inverse = np.float32(1) / np.sqrt(dx * dx + dy * dy + dz * dz + softening)
                pull = flat[k + np.uint64(3)] * inverse * inverse * inverse
                ax += dx * pull
                ay += dy * pull
                az += dz * pull
            acceleration[i, 0] = ax
            acceleration[i, 1] = ay
            acceleration[i, 2] = az

    return nbody


def taichi_twin(ti):
    def nbody(softening: ti.f32, bodies: ti.template(), acceleration: ti.template()):
        for i in bodies:
            here = bodies[i].xyz
            total = ti.Vector([0.0, 0.0, 0.0])
            for j in range(bodies.shape[0]):
                other = bodies[j]
                d = other.xyz - here
                inverse = 1.0 / ti.sqrt(d.dot(d) + softening)
                total += d * (other.w * inverse * inverse * inverse)
            acceleration[i] = total

    return nbody


def warp_twin(wp):
    def nbody(softening: float, bodies: wp.array(dtype=wp.vec4), out: wp.array(dtype=wp.vec3)):
        i = wp.tid()
        body = bodies[i]
        here = wp.vec3(body[0], body[1], body[2])
        total = wp.vec3(0.0, 0.0, 0.0)
        for j in range(bodies.shape[0]):
            other = bodies[j]
            d = wp.vec3(other[0], other[1], other[2]) - here
            inverse = 1.0 / wp.sqrt(wp.dot(d, d) + softening)
            total += d * (other[3] * inverse * inverse * inverse)
        out[i] = total

    return nbody


CUDA = """
extern "C" __global__ void twin(
    float softening, const float4* __restrict__ bodies, float3* __restrict__ acceleration, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float4 here = bodies[i];
    float3 total = {0.0f, 0.0f, 0.0f};
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float dx = other.x - here.x, dy = other.y - here.y, dz = other.z - here.z;
        float inverse = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + softening);
        float pull = other.w * inverse * inverse * inverse;
        total.x += dx * pull;
        total.y += dy * pull;
        total.z += dz * pull;
    }
    acceleration[i] = total;
}
"""

WGSL = """
struct Uniforms { softening: f32, n: u32 }
@group(0) @binding(0) var<uniform> u: Uniforms;
@group(0) @binding(1) var<storage, read> bodies: array<vec4f>;
// An array of vec3f would be padded to 16 bytes an element.
@group(0) @binding(2) var<storage, read_write> acceleration: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    let n = u.n;
    if (i >= n) { return; }
    let softening = u.softening;
    let here = bodies[i].xyz;
    var total = vec3f(0.0);
    for (var j = 0u; j < n; j++) {
        let other = bodies[j];
        let d = other.xyz - here;
        let inverse = 1.0 / sqrt(dot(d, d) + softening);
        total += d * (other.w * inverse * inverse * inverse);
    }
    acceleration[3u * i] = total.x;
    acceleration[3u * i + 1u] = total.y;
    acceleration[3u * i + 2u] = total.z;
}
"""

WORKLOAD = Workload(
    nbody,
    problem,
    Sizes(small=1024, cpu=4096, gpu=131_072),
    [
        *on_cpu(COMPUTE_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(256,))),
        on_vulkan(Wgsl(WGSL, group=(256,))),
    ],
)
