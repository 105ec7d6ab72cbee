"""Kernels that between them use most of what an emitter has to spell."""

import kernelbook as kb
from kernelbook import Array, Image, Rng, f16, f32, f64, i32, i64, mat3, u8, u32, vec3, vec4
from kernelbook.lang import (
    atomic_add,
    atomic_max,
    barrier,
    cross,
    exp,
    group_index,
    index,
    local,
    local_index,
    normalize,
    shared,
    sin,
    subgroup_add,
)


@kb.kernel
def saxpy(a: f32, x: Array[f32], y: Array[f32]):
    i = index()
    y[i] = a * x[i] + y[i]


@kb.kernel
def collatz(steps: Array[i32]):
    n, count = index() + 1, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        count += 1
    steps[index()] = count


@kb.kernel
def waves(x: Array[f32, 2], out: Array[f32, 2]):
    i, j = index()
    out[i, j] = sin(x[i, j]) * exp(-x[i, j] / 8)


@kb.kernel
def permute(source: Array[u8], order: Array[i32], gathered: Array[u8], scattered: Array[u8]):
    i = index()
    gathered[i] = source[order[i]]
    if source[i] > 100:
        scattered[order[i]] = source[i]


@kb.kernel
def histogram(x: Array[i32], counts: Array[u32], sums: Array[f32], largest: Array[i32]):
    value = x[index()]
    atomic_add(counts, value % len(counts), 1)
    atomic_add(sums, value % len(sums), f32(value))
    atomic_max(largest, 0, value)


@kb.kernel(group=64)
def group_sums(x: Array[i32], sums: Array[i32]):
    tile, t = shared(i32, 64), local_index()
    tile[t] = x[index()]
    barrier()
    for level in range(6):
        if t < 32 >> level:
            tile[t] += tile[t + (32 >> level)]
        barrier()
    if t == 0:
        sums[group_index()] = tile[0]


@kb.kernel
def mixed_widths(halves: Array[f16], longs: Array[i64], out: Array[f64]):
    i = index()
    out[i] = f64(halves[i]) * f64(longs[i] >> 20)
    halves[i] = halves[i] * 2


@kb.kernel(group=32)
def subgroup_sums(x: Array[f32]):
    x[index()] = subgroup_add(x[index()])


@kb.struct
class Particle:
    position: vec3
    mass: f32


@kb.kernel(fast_math=True, checked=False)
def shade(image: Image, particles: Array[Particle], turn: mat3):
    row, column = index()
    rng, colour = Rng(row, column), vec3(0)
    for k in range(len(particles)):
        colour += particles[k].mass * normalize(cross(turn @ particles[k].position, vec3(0, 1, 0)))
    image[row, column] = vec4(colour * rng.uniform(), 1)


@kb.kernel
def reports(volume: Array[i32, 3]):
    i, j, k = index()
    seen = local(i32, 4)
    match volume[i, j, k]:
        case 0:
            return
        case 1 | 2:
            seen[k] = 100 // volume[i, j, 0]
        case _:
            print(f"voxel {i} is {volume[i, j, k]}")
    assert seen[j] >= 0, "negative"


@kb.kernel
def main(double: Array[f32], var: Array[f32], template: f32, threadIdx: i32, θ: f32):
    """Its names are reserved in one target or another."""
    auto, loop = index(), template * θ
    double[auto] = var[auto + threadIdx] * loop


KERNELS = {name: value for name, value in globals().items() if isinstance(value, kb.Kernel)}
