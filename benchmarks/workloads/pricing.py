"""Monte Carlo paths for the price of an Asian option. Every twin draws the numbers of `Rng`.

Bound by arithmetic: each of 64 steps takes a hash, a logarithm, a cosine and an exponential, and a
path writes 4 bytes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close, require_written
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp
from benchmarks.targets import COMPUTE_BOUND, on_cpu, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, f32, i32
from kernelbook.lang import Rng, exp, index, sqrt

SPOT, STRIKE, RATE, YEARS = 100.0, 95.0, 0.05, 1.0
STEPS, VOLATILITY = 64, 0.2

# Threefry-2x32: the rotation of each round, and a constant of its keys.
ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24, 13, 15, 26, 6, 17)
PARITY = 0x1BD11BDA


def moved(price, volatility, dt, noise):
    return price * exp((RATE - 0.5 * volatility**2) * dt + volatility * sqrt(dt) * noise)


def pricing(seed: i32, steps: i32, volatility: f32, payoffs: Array[f32]):
    path = index()
    rng = Rng(seed, path)
    price = SPOT
    total = 0.0
    for _ in range(steps):
        price = moved(price, volatility, YEARS / steps, rng.normal())
        total += price
    payoffs[path] = exp(-RATE * YEARS) * max(total / steps - STRIKE, 0.0)


def _normals(seed: int, paths: NDArray[np.uint32]) -> NDArray[np.float64]:
    """A row for each step."""
    keys = (np.uint32(seed), paths, paths ^ np.uint32(seed ^ PARITY))
    a, b = np.arange(STEPS, dtype=np.uint32)[:, None] + keys[0], keys[1]
    for done, bits in enumerate(ROTATIONS, 1):
        a = a + b
        b = (b << bits | b >> (32 - bits)) ^ a
        if done % 4 == 0:
            a, b = a + keys[done // 4 % 3], b + keys[(done // 4 + 1) % 3] + done // 4
    return np.sqrt(-2 * np.log((a + 0.5) / 2**32)) * np.cos(((b >> 8) / 2**23 - 1) * np.pi)


def problem(size: int, rng: np.random.Generator) -> Problem:
    seed, sample = int(rng.integers(1 << 30)), rng.integers(size, size=256, dtype=np.uint32)
    dt = YEARS / STEPS
    returns = (RATE - VOLATILITY**2 / 2) * dt + VOLATILITY * np.sqrt(dt) * _normals(seed, sample)
    mean = SPOT * np.exp(returns.cumsum(axis=0)).mean(axis=0)
    expected = np.exp(-RATE * YEARS) * np.maximum(mean - STRIKE, 0)

    def check(payoffs: NDArray[Any]) -> None:
        require_written(payoffs)
        require_close(payoffs[sample], expected, 5e-3)

    return Problem((size,), (seed, STEPS, VOLATILITY, poisoned(size)), check)


def numba_twin(nb):
    f, u = np.float32, np.uint32

    # Numba widens every integer result to 64 bits, so each is cast back.
    @nb.njit
    def mixed(a, b, bits):
        a = u(a + b)
        return a, u(u(u(b << u(bits)) | u(b >> u(32 - bits))) ^ a)

    @nb.njit
    def four(a, b, r0, r1, r2, r3):
        a, b = mixed(u(a), u(b), r0)
        a, b = mixed(a, b, r1)
        a, b = mixed(a, b, r2)
        return mixed(a, b, r3)

    @nb.njit
    def normal(key0, key1, counter):
        key2 = u(key0 ^ key1 ^ u(PARITY))
        a, b = four(counter + key0, key1, 13, 15, 26, 6)
        a, b = four(a + key1, b + key2 + u(1), 17, 29, 16, 24)
        a, b = four(a + key2, b + key0 + u(2), 13, 15, 26, 6)
        a, b = mixed(u(a + key0), u(b + key1 + u(3)), 17)
        radius = np.sqrt(max(f(-2) * np.log((f(a) + f(0.5)) * f(2.0**-32)), f(0)))
        return radius * np.cos((f(u(b >> u(8))) * f(2.0**-23) - f(1)) * f(math.pi))

    def pricing(seed, steps, volatility, payoffs):
        dt = f(YEARS) / f(steps)
        drift, spread = (f(RATE) - f(0.5) * volatility * volatility) * dt, volatility * np.sqrt(dt)
        for path in nb.prange(len(payoffs)):
            price, total = f(SPOT), f(0)
            for step in range(steps):
                price = price * np.exp(drift + spread * normal(u(seed), u(path), u(step)))
                total += price
            payoffs[path] = np.exp(f(-RATE * YEARS)) * max(total / f(steps) - f(STRIKE), f(0))

    return pricing


def taichi_twin(ti):
    @ti.func
    def normal(key0, key1, counter):
        keys = ti.Vector([key0, key1, key0 ^ key1 ^ ti.u32(PARITY)])
        a, b = counter + key0, key1
        for done in ti.static(range(1, 14)):
            a += b
            b = ((b << ROTATIONS[done - 1]) | (b >> (32 - ROTATIONS[done - 1]))) ^ a
            if ti.static(done % 4 == 0):
                a += keys[done // 4 % 3]
                b += keys[(done // 4 + 1) % 3] + ti.u32(done // 4)
        radius = ti.sqrt(ti.max(-2 * ti.log((ti.f32(a) + 0.5) * 2.0**-32), 0))
        return radius * ti.cos((ti.f32(b >> 8) * 2.0**-23 - 1) * math.pi)

    def pricing(seed: ti.i32, steps: ti.i32, volatility: ti.f32, payoffs: ti.template()):
        for path in payoffs:
            dt = YEARS / steps
            drift, spread = (RATE - 0.5 * volatility**2) * dt, volatility * ti.sqrt(dt)
            price, total = SPOT, 0.0
            for step in range(steps):
                price *= ti.exp(drift + spread * normal(ti.u32(seed), ti.u32(path), ti.u32(step)))
                total += price
            payoffs[path] = ti.exp(-RATE * YEARS) * ti.max(total / steps - STRIKE, 0.0)

    return pricing


def warp_twin(wp):
    @wp.func
    def mixed(a: wp.uint32, b: wp.uint32, bits: int):
        total = a + b
        return total, ((b << wp.uint32(bits)) | (b >> wp.uint32(32 - bits))) ^ total

    @wp.func
    def four(a0: wp.uint32, b0: wp.uint32, bits: wp.vec4i):
        a, b = mixed(a0, b0, bits[0])
        a, b = mixed(a, b, bits[1])
        a, b = mixed(a, b, bits[2])
        a, b = mixed(a, b, bits[3])
        return a, b

    @wp.func
    def normal(key0: wp.uint32, key1: wp.uint32, counter: wp.uint32):
        key2 = key0 ^ key1 ^ wp.uint32(PARITY)
        a, b = four(counter + key0, key1, wp.vec4i(13, 15, 26, 6))
        a, b = four(a + key1, b + key2 + wp.uint32(1), wp.vec4i(17, 29, 16, 24))
        a, b = four(a + key2, b + key0 + wp.uint32(2), wp.vec4i(13, 15, 26, 6))
        a, b = mixed(a + key0, b + key1 + wp.uint32(3), 17)
        radius = wp.sqrt(wp.max(-2.0 * wp.log((float(a) + 0.5) / 4294967296.0), 0.0))
        return radius * wp.cos((float(b >> wp.uint32(8)) / 8388608.0 - 1.0) * wp.pi)

    def pricing(seed: int, steps: int, volatility: float, payoffs: wp.array(dtype=float)):
        path = wp.tid()
        dt = YEARS / float(steps)
        drift, spread = (RATE - 0.5 * volatility * volatility) * dt, volatility * wp.sqrt(dt)
        price, total = wp.float32(SPOT), wp.float32(0.0)
        for step in range(steps):
            noise = normal(wp.uint32(seed), wp.uint32(path), wp.uint32(step))
            price *= wp.exp(drift + spread * noise)
            total += price
        payoffs[path] = wp.exp(-RATE * YEARS) * wp.max(total / float(steps) - STRIKE, 0.0)

    return pricing


CUDA = f"""
constexpr float SPOT = {SPOT}f, STRIKE = {STRIKE}f, RATE = {RATE}f, YEARS = {YEARS}f;

__device__ float normal(unsigned key0, unsigned key1, unsigned counter)
{{
    const int ROTATIONS[] = {{{", ".join(map(str, ROTATIONS))}}};
    unsigned keys[] = {{key0, key1, key0 ^ key1 ^ {PARITY}u}}, a = counter + key0, b = key1;
    #pragma unroll
    for (int done = 1; done <= 13; done++) {{
        a += b;
        b = __funnelshift_l(b, b, ROTATIONS[done - 1]) ^ a;
        if (done % 4 == 0) {{
            a += keys[done / 4 % 3];
            b += keys[(done / 4 + 1) % 3] + done / 4;
        }}
    }}
    float radius = sqrtf(fmaxf(-2.0f * logf((a + 0.5f) * 0x1p-32f), 0.0f));
    return radius * cosf(((b >> 8) * 0x1p-23f - 1.0f) * {math.pi}f);
}}

extern "C" __global__ void twin(
    int seed, int steps, float volatility, float* __restrict__ payoffs, int n)
{{
    int path = blockIdx.x * blockDim.x + threadIdx.x;
    if (path >= n) return;
    float dt = YEARS / steps, price = SPOT, total = 0.0f;
    float drift = (RATE - 0.5f * volatility * volatility) * dt, spread = volatility * sqrtf(dt);
    for (int step = 0; step < steps; step++) {{
        price *= expf(drift + spread * normal(seed, path, step));
        total += price;
    }}
    payoffs[path] = expf(-RATE * YEARS) * fmaxf(total / steps - STRIKE, 0.0f);
}}
"""

WORKLOAD = Workload(
    pricing,
    problem,
    Sizes(small=1 << 10, cpu=1 << 15, gpu=1 << 22),
    [
        *on_cpu(COMPUTE_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(256,))),
    ],
)
