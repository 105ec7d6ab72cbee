"""From three clip positions to what says, for any sample, whether it is covered and how deep it is.

No triangle is cut into pieces. One that leaves the guard band, or crosses the camera's plane, gets
its edges from homogeneous coordinates, and samples beyond the near and far planes are left out one
by one. An edge depends only on its two ends, so triangles that share it leave no gap.

Places are in 1/256 of a pixel from the picture's centre, with y down. Every sum of products that
gives a depth is an explicit `fma`, so that each kernel gets the same bits.
"""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import (
    clamp,
    f32,
    f64,
    fma,
    i32,
    i64,
    isfinite,
    ivec2,
    ivec3,
    rint,
    select,
    vec2,
    vec3,
)
from kernelbook.lang._struct import struct

__trusted__ = True

TILE = 16
"""The side of the square of pixels within which edge functions fit 32 bits."""
_BAND = 2.0**21
_STEEPEST = 2 * _BAND
_FAR_INSIDE = 2**30
_LEAST_W = 1e-30


@struct
class Triangle:
    """Edge `k` faces corner `k`, and has `a[k] * x + b[k] * y + c[k] >= 0` on the inside."""

    a: ivec3
    b: ivec3
    first: ivec2
    """With `last`, the pixels that it may cover."""
    last: ivec2
    anchor: ivec2
    """The origin of the planes below."""
    depth: vec3
    """Its slopes in x and y, and its value."""
    depth_range: vec2
    """Infinite where no corner is beyond that plane, lest rounding make holes."""
    weights: vec3
    """Each corner's share, over w."""
    weights_x: vec3
    weights_y: vec3
    is_front: i32

    def edges_at(self, c, pixel, size):
        """The edge functions at a pixel's top left corner, in eighths of a pixel."""
        place = i64(place_of(pixel, size))
        exact = i64(self.a) * place.x + i64(self.b) * place.y + c
        return ivec3(clamp(exact >> 5, -_FAR_INSIDE, _FAR_INSIDE))

    def touches_tile(self, edges):
        return _all_inside(edges + (max(self.a, 0) + max(self.b, 0)) * (8 * TILE - 1))

    def covers(self, edges, eighths):
        """Of a sample less than a tile to the right of and below where `edges` were taken."""
        return _all_inside(edges + self.a * eighths.x + self.b * eighths.y)

    def depth_at(self, place):
        """And whether that is between the near and far planes."""
        x, y = f32(place - self.anchor)
        z = fma(self.depth.x, x, fma(self.depth.y, y, self.depth.z))
        return clamp(z, 0.0, 1.0), (z >= self.depth_range.x) & (z <= self.depth_range.y)

    def weights_at(self, place):
        x, y = f32(place - self.anchor)
        return self.weights + self.weights_x * x + self.weights_y * y


def _all_inside(edges: Any) -> Any:
    return (edges.x | edges.y | edges.z) >= 0


def place_of(pixel: Any, size: Any) -> Any:
    return pixel * 256 - size * 128


def sample_at(sample: Any, samples: Any) -> Any:
    """In eighths of a pixel. Four are at (3, 1), (7, 3), (1, 5) and (5, 7)."""
    if samples == 1:
        return ivec2(4)
    return ivec2(0x5173 >> 4 * sample & 7, 2 * sample + 1)


def set_up(p: Any, q: Any, r: Any, size: Any, samples: Any) -> Any:
    """The triangle, its edges' `c` as i64, and whether it may cover any sample."""
    x, y = vec3(p.x, q.x, r.x), -vec3(p.y, q.y, r.y)
    z, w = vec3(p.z, q.z, r.z), vec3(p.w, q.w, r.w)
    is_outside = all(x > w) | all(x < -w) | all(y > w) | all(y < -w) | all(z > w) | all(z < 0)
    is_seen = all(isfinite(x) & isfinite(y) & isfinite(z) & isfinite(w)) & (not is_outside)
    scale = f32(size * 128)
    snapped_x, snapped_y = rint(x / w * scale.x), rint(y / w * scale.y)
    in_band = (w > _LEAST_W) & (abs(snapped_x) <= _BAND) & (abs(snapped_y) <= _BAND)
    triangle, c, area = _within_band(snapped_x, snapped_y, z / w, 1 / w, size, samples)
    if is_seen and not all(in_band):
        exact = f64(x) * scale.x, f64(y) * scale.y, f64(z), f64(w)
        triangle, c, area = _beyond_band(*exact, f64(snapped_x), f64(snapped_y), in_band)
        triangle.last = size - 1
    triangle.is_front = i32(area < 0)
    if area < 0:
        triangle.a, triangle.b, c = -triangle.a, -triangle.b, -c
    is_top_left = (triangle.a > 0) | (triangle.a == 0) & (triangle.b > 0)
    triangle.depth_range = vec2(0 if any(z < 0) else -math.inf, 1 if any(z > w) else math.inf)
    is_seen &= (area != 0) & all(triangle.first <= triangle.last)
    return triangle, c - i64(~is_top_left), is_seen


def _within_band(snapped_x: Any, snapped_y: Any, z: Any, over_w: Any, size: Any, samples: Any):
    x, y = ivec3(snapped_x), ivec3(snapped_y)
    a, b = y.yzx - y.zxy, x.zxy - x.yzx
    c = -(i64(a) * i64(x.yzx) + i64(b) * i64(y.yzx))
    area = f32(c.x + c.y + c.z)
    along_x, along_y = vec3(a) * (1 / area), vec3(b) * (1 / area)
    rise = z - z.x
    reach = 0 if samples == 1 else 96  # From a pixel's centre to its outermost samples.
    low, high = (
        ivec2(min(x.x, x.y, x.z), min(y.x, y.y, y.z)),
        ivec2(max(x.x, x.y, x.z), max(y.x, y.y, y.z)),
    )
    triangle = Triangle(
        a,
        b,
        first=max((low + size * 128 + (127 - reach)) >> 8, 0),
        last=min((high + size * 128 - (128 - reach)) >> 8, size - 1),
        anchor=ivec2(x.x, y.x),
        depth=vec3(_dot(along_x, rise), _dot(along_y, rise), z.x),
        weights=vec3(over_w.x, 0, 0),
        weights_x=along_x * over_w,
        weights_y=along_y * over_w,
    )
    return triangle, c, area


def _beyond_band(x: Any, y: Any, z: Any, w: Any, snapped_x: Any, snapped_y: Any, in_band: Any):
    """Snapping a distant corner would tilt a floor that goes on behind the camera. So the planes
    and the edges' directions are the true ones, and an edge is only moved onto its snapped end."""
    true_a, true_b, true_c = _cross(y, w), _cross(w, x), _cross(x, y)
    volume = _dot(true_c, w)
    scale = _STEEPEST / max(abs(true_a), abs(true_b), abs(true_c) * 2.0**-38)
    a, b = snapped_y.yzx - snapped_y.zxy, snapped_x.zxy - snapped_x.yzx
    # An edge within the band is as its other triangle has it, unless that turns a corner over.
    is_snapped = in_band.yzx & in_band.zxy
    is_snapped &= (a * true_b.yzx - b * true_a.yzx) * volume > 0
    is_snapped &= (b * true_a.zxy - a * true_b.zxy) * volume > 0
    a, b = select(rint(true_a * scale), a, is_snapped), select(rint(true_b * scale), b, is_snapped)
    end_x = select(snapped_x.zxy, snapped_x.yzx, in_band.yzx)
    end_y = select(snapped_y.zxy, snapped_y.yzx, in_band.yzx)
    c = select(true_c * scale, -(a * end_x + b * end_y), in_band.yzx | in_band.zxy)
    inverse = 1 / volume
    triangle = Triangle(
        ivec3(a),
        ivec3(b),
        depth=vec3(_dot(true_a, z) * inverse, _dot(true_b, z) * inverse, _dot(true_c, z) * inverse),
        weights=vec3(true_c * inverse),
        weights_x=vec3(true_a * inverse),
        weights_y=vec3(true_b * inverse),
    )
    return triangle, i64(c), f32(volume > 0) - f32(volume < 0)


def _cross(u: Any, v: Any) -> Any:
    """Rounded so that an edge taken the other way round gives exactly the opposite."""
    return (fma(u.yzx, v.zxy, -(u.zxy * v.yzx)) - fma(u.zxy, v.yzx, -(u.yzx * v.zxy))) * 0.5


def _dot(u: Any, v: Any) -> Any:
    return fma(u.x, v.x, fma(u.y, v.y, u.z * v.z))
