"""Sphere tracing of a distance field, with normals and soft shadows: divergent loops of helpers.

Bound by arithmetic: some 50 distances of 60 operations each for the 12 bytes of a pixel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.checks import poisoned, require_close, require_written
from benchmarks.contenders import CudaCpp, Numba, Taichi, Warp
from benchmarks.targets import COMPUTE_BOUND, on_cpu, on_cuda
from benchmarks.workload import Problem, Sizes, Workload
from kernelbook import Array, vec2, vec3
from kernelbook.lang import clamp, dot, index, length, mix, normalize

STEPS, SHADOW_STEPS = 96, 32
NEAR, FAR = 0.001, 20.0


def sphere(p, radius):
    return length(p) - radius


def box(p, half):
    q = abs(p) - half
    return length(max(q, 0.0)) + min(max(q.x, q.y, q.z), 0.0)


def torus(p, major, minor):
    return length(vec2(length(p.xz) - major, p.y)) - minor


def smooth_min(a, b, k):
    h = clamp(0.5 + 0.5 * (b - a) / k, 0.0, 1.0)
    return mix(b, a, h) - k * h * (1.0 - h)


def scene(p):
    blob = smooth_min(
        sphere(p - vec3(-0.6, 0.9, 0.0), 0.7), torus(p - vec3(0, 0.4, 0), 1, 0.2), 0.3
    )
    return min(blob, box(p - vec3(1.7, 0.5, 0.5), vec3(0.4, 0.5, 0.4)), p.y)


def normal_at(p):
    dx, dy, dz = vec3(NEAR, 0, 0), vec3(0, NEAR, 0), vec3(0, 0, NEAR)
    return normalize(
        vec3(
            scene(p + dx) - scene(p - dx),
            scene(p + dy) - scene(p - dy),
            scene(p + dz) - scene(p - dz),
        )
    )


def shadow(p, light):
    lit, t = 1.0, 0.05
    for _ in range(SHADOW_STEPS):
        d = scene(p + t * light)
        if d < NEAR:
            return 0.0
        lit = min(lit, 8.0 * d / t)
        t += d
        if t > FAR:
            break
    return lit


def raymarch(picture: Array[vec3, 2]):
    i, j = index()
    height, width = picture.shape
    eye = vec3(0.0, 1.5, -4.0)
    ray = normalize(vec3((j - width / 2) / height, (height / 2 - i) / height - 0.25, 1.0))
    colour = vec3(0.5, 0.7, 0.9)
    t = 0.0
    for _ in range(STEPS):
        p = eye + t * ray
        d = scene(p)
        if d < NEAR:
            light = normalize(vec3(1.0, 2.0, -1.0))
            diffuse = max(dot(normal_at(p), light), 0.0) * shadow(p, light)
            colour = vec3(0.9, 0.8, 0.6) * (0.1 + 0.9 * diffuse)
            break
        t += d
        if t > FAR:
            break
    picture[i, j] = colour


def _distance(p: Any) -> float:
    norm = np.linalg.norm
    a = norm(p - (-0.6, 0.9, 0)) - 0.7
    b = np.hypot(np.hypot(p[0], p[2]) - 1, p[1] - 0.4) - 0.2
    q = np.abs(p - (1.7, 0.5, 0.5)) - (0.4, 0.5, 0.4)
    blob = min(a, b) - max(0.3 - abs(a - b), 0) ** 2 / 1.2
    return min(blob, norm(np.maximum(q, 0)) + min(q.max(), 0), p[1])


def _march(origin: Any, ray: Any, t: float, steps: int) -> tuple[Any, float]:
    """The point that a ray hits, if any, and the least distance over `t` on its way."""
    narrowest = np.inf
    for _ in range(steps):
        if (d := _distance(origin + t * ray)) < NEAR:
            return origin + t * ray, 0
        narrowest = min(narrowest, d / t if t else np.inf)
        if (t := t + d) > FAR:
            break
    return None, narrowest


def _colour(u: float, v: float) -> Any:
    ray, light = np.array([u, v - 0.25, 1]), np.array([1, 2, -1]) / np.sqrt(6)
    p, _ = _march(np.array([0, 1.5, -4]), ray / np.linalg.norm(ray), 0, STEPS)
    if p is None:
        return 0.5, 0.7, 0.9
    slope = np.array([_distance(p + step) - _distance(p - step) for step in NEAR * np.eye(3)])
    lit = min(1, 8 * _march(p, light, 0.05, SHADOW_STEPS)[1])
    diffuse = max(slope @ light / np.linalg.norm(slope), 0) * lit
    return np.array([0.9, 0.8, 0.6]) * (0.1 + 0.9 * diffuse)


def problem(size: int, rng: np.random.Generator) -> Problem:
    i, j = rng.integers(size, size=(2, 200))
    expected = np.array(list(map(_colour, j / size - 0.5, 0.5 - i / size)))

    def check(picture: NDArray[Any]) -> None:
        require_written(picture)
        # Rounding decides what a ray that grazes an edge hits.
        require_close(picture[i, j], expected, 5e-3, outliers=0.02)

    return Problem((size, size), (poisoned(size, size, 3),), check)


def numba_twin(nb):
    f = np.float32
    near, far = f(NEAR), f(FAR)

    @nb.njit
    def length(x, y, z):
        return np.sqrt(x * x + y * y + z * z)

    @nb.njit
    def scene(x, y, z):
        a = length(x + f(0.6), y - f(0.9), z) - f(0.7)
        ring, up = np.sqrt(x * x + z * z) - f(1), y - f(0.4)
        b = np.sqrt(ring * ring + up * up) - f(0.2)
        h = min(max(f(0.5) + f(0.5) * (b - a) / f(0.3), f(0)), f(1))
        blob = b + (a - b) * h - f(0.3) * h * (f(1) - h)
        qx, qy, qz = abs(x - f(1.7)) - f(0.4), abs(y - f(0.5)) - f(0.5), abs(z - f(0.5)) - f(0.4)
        box = length(max(qx, f(0)), max(qy, f(0)), max(qz, f(0))) + min(max(qx, qy, qz), f(0))
        return min(blob, box, y)

    @nb.njit
    def diffuse(x, y, z):
        nx = scene(x + near, y, z) - scene(x - near, y, z)
        ny = scene(x, y + near, z) - scene(x, y - near, z)
        nz = scene(x, y, z + near) - scene(x, y, z - near)
        lx, ly, lz = f(6**-0.5), f(2 * 6**-0.5), f(-(6**-0.5))
        lit, t = f(1), f(0.05)
        for _ in range(SHADOW_STEPS):
            d = scene(x + t * lx, y + t * ly, z + t * lz)
            if d < near:
                return f(0)
            lit = min(lit, f(8) * d / t)
            t += d
            if t > far:
                break
        return max((nx * lx + ny * ly + nz * lz) / length(nx, ny, nz), f(0)) * lit

    def raymarch(picture):
        height, width, _ = picture.shape
        # By columns, because Numba gives each thread one run of the range, and the sky is cheap.
        for j in nb.prange(width):
            for i in range(height):
                u = (f(j) - f(width) / f(2)) / f(height)
                v = (f(height) / f(2) - f(i)) / f(height) - f(0.25)
                scale = f(1) / length(u, v, f(1))
                dx, dy, dz = u * scale, v * scale, scale
                r, g, b, t = f(0.5), f(0.7), f(0.9), f(0)
                for _step in range(STEPS):
                    x, y, z = t * dx, f(1.5) + t * dy, f(-4) + t * dz
                    d = scene(x, y, z)
                    if d < near:
                        shade = f(0.1) + f(0.9) * diffuse(x, y, z)
                        r, g, b = f(0.9) * shade, f(0.8) * shade, f(0.6) * shade
                        break
                    t += d
                    if t > far:
                        break
                picture[i, j, 0], picture[i, j, 1], picture[i, j, 2] = r, g, b

    return raymarch


def taichi_twin(ti):
    vec2, vec3 = ti.math.vec2, ti.math.vec3

    @ti.func
    def scene(p):
        a = (p - vec3(-0.6, 0.9, 0.0)).norm() - 0.7
        b = vec2(p.xz.norm() - 1.0, p.y - 0.4).norm() - 0.2
        h = ti.math.clamp(0.5 + 0.5 * (b - a) / 0.3, 0.0, 1.0)
        blob = ti.math.mix(b, a, h) - 0.3 * h * (1.0 - h)
        q = abs(p - vec3(1.7, 0.5, 0.5)) - vec3(0.4, 0.5, 0.4)
        return ti.min(blob, ti.max(q, 0.0).norm() + ti.min(q.max(), 0.0), p.y)

    @ti.func
    def diffuse(p):
        dx, dy, dz = vec3(NEAR, 0, 0), vec3(0, NEAR, 0), vec3(0, 0, NEAR)
        slope = vec3(
            scene(p + dx) - scene(p - dx),
            scene(p + dy) - scene(p - dy),
            scene(p + dz) - scene(p - dz),
        )
        light = vec3(1.0, 2.0, -1.0).normalized()
        lit, t = 1.0, 0.05
        for _ in range(SHADOW_STEPS):
            d = scene(p + t * light)
            if d < NEAR:
                lit = 0.0
                break
            lit = ti.min(lit, 8.0 * d / t)
            t += d
            if t > FAR:
                break
        return ti.max(slope.normalized().dot(light), 0.0) * lit

    def raymarch(picture: ti.template()):
        height, width = ti.static(picture.shape)
        for i, j in picture:
            ray = vec3((j - width / 2) / height, (height / 2 - i) / height - 0.25, 1.0).normalized()
            colour = vec3(0.5, 0.7, 0.9)
            t = 0.0
            for _ in range(STEPS):
                p = vec3(0.0, 1.5, -4.0) + t * ray
                d = scene(p)
                if d < NEAR:
                    colour = vec3(0.9, 0.8, 0.6) * (0.1 + 0.9 * diffuse(p))
                    break
                t += d
                if t > FAR:
                    break
            picture[i, j] = colour

    return raymarch


def warp_twin(wp):
    @wp.func
    def scene(p: wp.vec3):
        a = wp.length(p - wp.vec3(-0.6, 0.9, 0.0)) - 0.7
        b = wp.length(wp.vec2(wp.length(wp.vec2(p[0], p[2])) - 1.0, p[1] - 0.4)) - 0.2
        h = wp.clamp(0.5 + 0.5 * (b - a) / 0.3, 0.0, 1.0)
        blob = wp.lerp(b, a, h) - 0.3 * h * (1.0 - h)
        q = wp.abs(p - wp.vec3(1.7, 0.5, 0.5)) - wp.vec3(0.4, 0.5, 0.4)
        box = wp.length(wp.max(q, wp.vec3(0.0))) + wp.min(wp.max(q), 0.0)
        return wp.min(wp.min(blob, box), p[1])

    @wp.func
    def diffuse(p: wp.vec3):
        dx, dy, dz = wp.vec3(NEAR, 0.0, 0.0), wp.vec3(0.0, NEAR, 0.0), wp.vec3(0.0, 0.0, NEAR)
        slope = wp.vec3(
            scene(p + dx) - scene(p - dx),
            scene(p + dy) - scene(p - dy),
            scene(p + dz) - scene(p - dz),
        )
        light = wp.normalize(wp.vec3(1.0, 2.0, -1.0))
        # Warp takes a bare literal for a constant, which a loop may not change.
        lit, t = wp.float32(1.0), wp.float32(0.05)
        for _ in range(SHADOW_STEPS):
            d = scene(p + t * light)
            if d < NEAR:
                return 0.0
            lit = wp.min(lit, 8.0 * d / t)
            t += d
            if t > FAR:
                break
        return wp.max(wp.dot(wp.normalize(slope), light), 0.0) * lit

    def raymarch(picture: wp.array2d(dtype=wp.vec3)):
        i, j = wp.tid()
        height, width = float(picture.shape[0]), float(picture.shape[1])
        u, v = (float(j) - width / 2.0) / height, (height / 2.0 - float(i)) / height
        ray = wp.normalize(wp.vec3(u, v - 0.25, 1.0))
        colour = wp.vec3(0.5, 0.7, 0.9)
        t = wp.float32(0.0)
        for _ in range(STEPS):
            p = wp.vec3(0.0, 1.5, -4.0) + t * ray
            d = scene(p)
            if d < NEAR:
                colour = wp.vec3(0.9, 0.8, 0.6) * (0.1 + 0.9 * diffuse(p))
                break
            t += d
            if t > FAR:
                break
        picture[i, j] = colour

    return raymarch


CUDA = f"""
constexpr int STEPS = {STEPS}, SHADOW_STEPS = {SHADOW_STEPS};
constexpr float NEAR = {NEAR}f, FAR = {FAR}f;

__device__ float length(float x, float y, float z) {{ return sqrtf(x * x + y * y + z * z); }}

__device__ float scene(float x, float y, float z)
{{
    float a = length(x + 0.6f, y - 0.9f, z) - 0.7f;
    float ring = sqrtf(x * x + z * z) - 1.0f, up = y - 0.4f;
    float b = sqrtf(ring * ring + up * up) - 0.2f;
    float h = fminf(fmaxf(0.5f + 0.5f * (b - a) / 0.3f, 0.0f), 1.0f);
    float blob = b + (a - b) * h - 0.3f * h * (1.0f - h);
    float qx = fabsf(x - 1.7f) - 0.4f, qy = fabsf(y - 0.5f) - 0.5f, qz = fabsf(z - 0.5f) - 0.4f;
    float box = length(fmaxf(qx, 0.0f), fmaxf(qy, 0.0f), fmaxf(qz, 0.0f))
        + fminf(fmaxf(fmaxf(qx, qy), qz), 0.0f);
    return fminf(fminf(blob, box), y);
}}

__device__ float diffuse(float x, float y, float z)
{{
    float nx = scene(x + NEAR, y, z) - scene(x - NEAR, y, z);
    float ny = scene(x, y + NEAR, z) - scene(x, y - NEAR, z);
    float nz = scene(x, y, z + NEAR) - scene(x, y, z - NEAR);
    float lx = 1.0f / sqrtf(6.0f), ly = 2.0f * lx, lz = -lx;
    float lit = 1.0f, t = 0.05f;
    for (int step = 0; step < SHADOW_STEPS; step++) {{
        float d = scene(x + t * lx, y + t * ly, z + t * lz);
        if (d < NEAR) return 0.0f;
        lit = fminf(lit, 8.0f * d / t);
        t += d;
        if (t > FAR) break;
    }}
    return fmaxf((nx * lx + ny * ly + nz * lz) / length(nx, ny, nz), 0.0f) * lit;
}}

extern "C" __global__ void twin(float3* __restrict__ picture, int height, int width)
{{
    int j = blockIdx.x * blockDim.x + threadIdx.x;
    int i = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= height || j >= width) return;
    float u = (j - width / 2.0f) / height, v = (height / 2.0f - i) / height - 0.25f;
    float scale = 1.0f / length(u, v, 1.0f);
    float dx = u * scale, dy = v * scale, dz = scale, t = 0.0f;
    float3 colour = {{0.5f, 0.7f, 0.9f}};
    for (int step = 0; step < STEPS; step++) {{
        float x = t * dx, y = 1.5f + t * dy, z = -4.0f + t * dz;
        float d = scene(x, y, z);
        if (d < NEAR) {{
            float shade = 0.1f + 0.9f * diffuse(x, y, z);
            colour = {{0.9f * shade, 0.8f * shade, 0.6f * shade}};
            break;
        }}
        t += d;
        if (t > FAR) break;
    }}
    picture[i * width + j] = colour;
}}
"""

WORKLOAD = Workload(
    raymarch,
    problem,
    Sizes(small=128, cpu=384, gpu=4096),
    [
        *on_cpu(COMPUTE_BOUND, Numba(numba_twin), Taichi(taichi_twin), Warp(warp_twin)),
        on_cuda(CudaCpp(CUDA, block=(16, 16))),
    ],
)
