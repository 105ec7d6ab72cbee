"""Shader mathematics, written in the kernel language. It also runs on the host."""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang._builtins import clamp, dot, floor, isinf, isnan, rsqrt, select, sqrt
from kernelbook.lang._types import mat2, mat3, mat4, vec4


def cross(a: Any, b: Any) -> Any:
    """The cross product of two vec3."""
    return a.yzx * b.zxy - a.zxy * b.yzx


def length(v: Any) -> Any:
    """A vector's Euclidean length."""
    return sqrt(dot(v, v))


def distance(a: Any, b: Any) -> Any:
    """The Euclidean distance between two points."""
    return length(a - b)


def normalize(v: Any) -> Any:
    """`v` scaled to length 1."""
    return v * rsqrt(dot(v, v))


def reflect(incident: Any, normal: Any) -> Any:
    """`incident` mirrored in the plane with this unit normal."""
    return incident - 2 * dot(normal, incident) * normal


def refract(incident: Any, normal: Any, eta: Any) -> Any:
    """Snell's law for unit vectors and the ratio of indices `eta`; zero on total reflection."""
    cosine = dot(normal, incident)
    k = 1 - eta * eta * (1 - cosine * cosine)
    if k < 0:
        return incident * 0
    return eta * incident - (eta * cosine + sqrt(k)) * normal


def faceforward(normal: Any, incident: Any, reference: Any) -> Any:
    """`normal`, reversed unless `reference` points against `incident`."""
    return normal if dot(reference, incident) < 0 else -normal


def saturate(x: Any) -> Any:
    """`x` limited to 0..1."""
    return clamp(x, 0, 1)


def mix(a: Any, b: Any, t: Any) -> Any:
    """`a` at `t = 0`, `b` at `t = 1`, and linear between."""
    return a * (1 - t) + b * t


def step(edge: Any, x: Any) -> Any:
    """0.0 below `edge`, and 1.0 from there on."""
    return select(0.0, 1.0, x >= edge)


def smoothstep(low: Any, high: Any, x: Any) -> Any:
    """A smooth rise from 0 at `low` to 1 at `high`."""
    t = saturate((x - low) / (high - low))
    return t * t * (3 - 2 * t)


def mod(x: Any, y: Any) -> Any:
    """`x % y`, which has the sign of `y`, as in GLSL."""
    return x % y


def fract(x: Any) -> Any:
    """`x - floor(x)`."""
    return x - floor(x)


def radians(angle: Any) -> Any:
    """Degrees to radians."""
    return angle * (math.pi / 180)


def degrees(angle: Any) -> Any:
    """Radians to degrees."""
    return angle * (180 / math.pi)


def isfinite(x: Any) -> Any:
    """Neither infinite nor NaN."""
    return ~(isnan(x) | isinf(x))


def determinant(m: Any) -> Any:
    """The determinant of a matrix."""
    if len(m) == 2:
        return m[0, 0] * m[1, 1] - m[0, 1] * m[1, 0]
    if len(m) == 3:
        return dot(m[0], cross(m[1], m[2]))
    s, t, u, v = _halves(m)
    return dot(s, v) + dot(t, u)


def inverse(m: Any) -> Any:
    """The inverse of a matrix; infinite or NaN if it has none."""
    if len(m) == 2:
        return mat2(m[1, 1], -m[0, 1], -m[1, 0], m[0, 0]) / determinant(m)
    if len(m) == 3:
        return mat3(cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])).T / determinant(m)
    s, t, u, v = _halves(m)
    a, b, c, d = m[0], m[1], m[2], m[3]
    columns = mat4(
        vec4(cross(b.xyz, v) + t * b.w, -dot(b.xyz, t)),
        vec4(cross(v, a.xyz) - t * a.w, dot(a.xyz, t)),
        vec4(cross(d.xyz, u) + s * d.w, -dot(d.xyz, s)),
        vec4(cross(u, c.xyz) - s * c.w, dot(c.xyz, s)),
    )
    return columns.T / (dot(s, v) + dot(t, u))


def _halves(m: Any) -> Any:
    """The 2x2 minors of a mat4's upper and lower two rows, as four vectors."""
    a, b, c, d = m[0], m[1], m[2], m[3]
    upper, lower = a.xyz * b.w - b.xyz * a.w, c.xyz * d.w - d.xyz * c.w
    return cross(a.xyz, b.xyz), cross(c.xyz, d.xyz), upper, lower


def transpose(m: Any) -> Any:
    """`m.T`."""
    return m.T


def sample(image: Any, uv: Any, wrap: bool = False) -> Any:
    """Bilinear look-up in a 2-D array. (0, 0) is its top left corner and (1, 1) its bottom right.

    Outside, the edge continues, or with `wrap=True` the image repeats.
    """
    height, width = image.shape[0], image.shape[1]
    x0, x1, tx = _neighbours(uv[0], width, wrap)
    y0, y1, ty = _neighbours(uv[1], height, wrap)
    top = mix(image[y0, x0] * 1.0, image[y0, x1] * 1.0, tx)
    bottom = mix(image[y1, x0] * 1.0, image[y1, x1] * 1.0, tx)
    return mix(top, bottom, ty)


def _neighbours(coordinate: Any, extent: Any, wrap: bool) -> Any:
    position = (fract(coordinate) if wrap else saturate(coordinate)) * extent - 0.5
    first = int(floor(position))
    second = first + 1
    if wrap:
        first = extent - 1 if first < 0 else first
        second = 0 if second >= extent else second
    return clamp(first, 0, extent - 1), clamp(second, 0, extent - 1), fract(position)
