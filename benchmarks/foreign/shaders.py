"""Shaders as people write them, each with a problem whose result NumPy checks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close
from benchmarks.contenders import Wgsl
from benchmarks.workload import Problem, Sizes
from benchmarks.workloads import discover

_HISTOGRAM = """
@group(0) @binding(0) var<uniform> threads: u32;
@group(0) @binding(1) var<storage, read> values: array<i32>;
@group(0) @binding(2) var<storage, read_write> counts: array<atomic<i32>>;
var<workgroup> bins: array<atomic<i32>, 256>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) t: u32) {
    atomicStore(&bins[t], 0);  // wgpu-py leaves it as it was.
    workgroupBarrier();
    for (var k = id.x; k < arrayLength(&values); k += threads) {
        atomicAdd(&bins[values[k]], 1);
    }
    workgroupBarrier();
    atomicAdd(&counts[t], atomicLoad(&bins[t]));
}
"""
_REDUCTION = """
@group(0) @binding(0) var<uniform> n: u32;
@group(0) @binding(1) var<storage, read> values: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<f32>;
var<workgroup> partial: array<f32, 256>;

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) t: u32,
) {
    let group = id.y * groups.x + id.x;
    var own = 0.0;
    if (group * 256u + t < n) { own = values[group * 256u + t]; }
    partial[t] = own;
    workgroupBarrier();
    for (var half = 128u; half > 0u; half >>= 1u) {
        if (t < half) { partial[t] += partial[t + half]; }
        workgroupBarrier();
    }
    if (t == 0u && group < arrayLength(&sums)) { sums[group] = partial[0]; }
}
"""
_TILED_MATMUL = """
@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage, read> a: array<f32>;
@group(0) @binding(2) var<storage, read> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> c: array<f32>;
var<workgroup> left: array<array<f32, 16>, 16>;
var<workgroup> right: array<array<f32, 16>, 16>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) own: vec3u) {
    var sum = 0.0;
    for (var start = 0u; start < size.x; start += 16u) {
        left[own.y][own.x] = a[id.y * size.x + start + own.x];
        right[own.y][own.x] = b[(start + own.y) * size.x + id.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) { sum += left[own.y][k] * right[k][own.x]; }
        workgroupBarrier();
    }
    c[id.y * size.x + id.x] = sum;
}
"""
_LIFE = """
@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage, read> now: array<u32>;
@group(0) @binding(2) var<storage, read_write> next: array<u32>;

fn cell(x: u32, y: u32) -> u32 { return now[(y % size.y) * size.x + x % size.x]; }

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let x = id.x + size.x;
    let y = id.y + size.y;
    let around = cell(x - 1, y - 1) + cell(x, y - 1) + cell(x + 1, y - 1) + cell(x - 1, y)
        + cell(x + 1, y) + cell(x - 1, y + 1) + cell(x, y + 1) + cell(x + 1, y + 1);
    next[id.y * size.x + id.x] = u32(around == 3 || (around == 2 && cell(x, y) == 1));
}
"""
_BOIDS = """
struct Boid { position: vec2f, velocity: vec2f }
@group(0) @binding(0) var<uniform> count: u32;
@group(0) @binding(1) var<storage, read> flock: array<Boid>;
@group(0) @binding(2) var<storage, read_write> steering: array<vec2f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let own = flock[id.x];
    var pull = vec2f();
    var neighbours = 1.0;
    for (var i = 0u; i < count; i++) {
        if (i == id.x) { continue; }
        let gap = distance(flock[i].position, own.position);
        if (gap < 0.1) {
            pull += (flock[i].velocity - own.velocity) * (0.1 - gap);
            neighbours += 0.1 - gap;
        }
    }
    steering[id.x] = pull / neighbours;
}
"""


class Case(NamedTuple):
    shader: Wgsl
    problem: Callable[[int, np.random.Generator], Problem]
    sizes: Sizes


def _life(size: int, rng: np.random.Generator) -> Problem:
    now = rng.integers(2, size=(size, size), dtype=np.uint8)
    nine = sum(np.roll(now, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
    expected = ((nine == 3) | ((nine == 4) & (now == 1))).astype(np.uint32)
    arrays = now.astype(np.uint32), np.full(now.shape, 2, np.uint32)
    return Problem((size, size), arrays, lambda found: require_close(found, expected, 0))


def _boids(size: int, rng: np.random.Generator) -> Problem:
    flock, some = rng.random((size, 4), np.float32), rng.integers(size, size=32)
    offsets = flock.astype(float) - flock[some, None]
    weights = (0.1 - np.linalg.norm(offsets[..., :2], axis=-1, keepdims=True)).clip(0)
    expected = (offsets[..., 2:] * weights).sum(1) / (0.9 + weights.sum(1))

    def check(found: NDArray[Any]) -> None:
        require_close(found[some], expected, 1e-4)

    return Problem((size,), (flock, poisoned(size, 2)), check)


def cases() -> dict[str, Case]:
    workloads = discover()
    shaders = {
        name: peer
        for name, workload in workloads.items()
        for comparison in workload.comparisons
        for peer in comparison.peers
        if isinstance(peer, Wgsl) and not peer.submit_each
    }
    shaders["histogram"] = Wgsl(_HISTOGRAM, (256,))
    shaders["reduction"] = Wgsl(_REDUCTION, (256,))
    shaders["tiled_matmul"] = Wgsl(_TILED_MATMUL, (16, 16))
    found = {
        n: Case(shader, workloads[n].problem, workloads[n].sizes) for n, shader in shaders.items()
    }
    for name in ("histogram", "reduction"):  # wgpu-py's devices bind under 2 GiB.
        found[name] = found[name]._replace(sizes=found[name].sizes._replace(gpu=1 << 26))
    return found | {
        "life": Case(Wgsl(_LIFE, (8, 8)), _life, Sizes(256, 2048, 4096)),
        "boids": Case(Wgsl(_BOIDS, (64,)), _boids, Sizes(1024, 4096, 131_072)),
    }
