"""A ray against one box or one triangle.

No ray slips between triangles that share an edge or a vertex. Each vertex is projected along the
ray by the same operations, whichever triangle it is in, and the side of an edge is found by
comparing two products. Their difference would be fused, and so rounded differently for the edge's
two triangles. A tie counts for both.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import clamp, copysign, cross, dot, f32, fma, rsqrt, vec2, vec3
from kernelbook.lang._struct import struct
from kernelbook.raytrace._layout import PADDING, largest

__trusted__ = True

_LEAST_SLOPE = 2.0**-30


@struct
class Slabs:
    inverse: vec3
    to_low: vec3
    to_high: vec3

    def span(self, low: Any, high: Any, t_min: f32, t_max: f32) -> Any:
        """Where the ray enters and leaves a box; it misses if those are out of order."""
        a, b = fma(low, self.inverse, self.to_low), fma(high, self.inverse, self.to_high)
        near, far = min(a, b), max(a, b)
        return max(near.x, near.y, near.z, t_min), min(far.x, far.y, far.z, t_max)


def slabs_of(origin: vec3, direction: vec3) -> Any:
    # Never parallel to an axis, so that nothing is infinite.
    slope = max(abs(direction), _LEAST_SLOPE * largest(abs(direction)))
    inverse, padding = 1 / copysign(slope, direction), PADDING * largest(abs(origin))
    return Slabs(inverse, -(origin + padding) * inverse, -(origin - padding) * inverse)


@struct
class Sight:
    """Two axes across a ray. The first is level, so it needs no y."""

    side: vec2
    up: vec3

    def project(self, point: Any, offset: Any) -> Any:
        side, up = self.side, self.up
        x = fma(point.x, side.x, fma(point.z, side.y, offset.x))
        return vec2(x, fma(point.x, up.x, fma(point.y, up.y, fma(point.z, up.z, offset.y))))


def sight_along(direction: vec3) -> Any:
    along = direction / largest(abs(direction))
    level = dot(along.xz, along.xz)
    side = vec2(along.z, -along.x) * rsqrt(level) if level > 1e-30 else vec2(1, 0)
    return Sight(side, cross(along, vec3(side.x, 0, side.y)))


def surrounds(corners: Any) -> Any:
    """Whether a convex outline, in either order, has the origin inside or on it."""
    left = right = True
    for a, b in zip(corners, (*corners[1:], corners[0]), strict=True):
        forward, backward = a.x * b.y, a.y * b.x
        left, right = left & (forward >= backward), right & (forward <= backward)
    return left | right


def outline_of(corners: Any, origin: vec3, sight: Sight) -> Any:
    a, b, c = corners
    p, q = sight.project(a - origin, vec2(0)), sight.project(b - origin, vec2(0))
    return p, q, sight.project(c - origin, vec2(0))


def weights_in(outline: Any) -> Any:
    """Those of the corners at the origin, before they are divided by their sum."""
    p, q, r = outline
    return abs(vec3(q.x * r.y - q.y * r.x, r.x * p.y - r.y * p.x, p.x * q.y - p.y * q.x))


def meet_triangle(origin: vec3, direction: vec3, sight: Sight, corners: Any) -> Any:
    """t, u and v. A miss has a negative t."""
    a, b, c = corners
    p, q, r = outline = outline_of(corners, origin, sight)
    t, u, v = -1.0, 0.0, 0.0
    if surrounds(outline):
        to_a, to_b, to_c = a - origin, b - origin, c - origin
        first, second = b - a, c - a
        has_area = any(first.yzx * second.zxy != first.zxy * second.yzx)
        # Seen edge-on, rounding can make ties of a triangle that lies beside the ray.
        is_near = all((min(p, q, r) <= 0) & (max(p, q, r) >= 0))
        # The product of a sliver's two long edges would have few digits left.
        across = second - first * (dot(first, second) / max(dot(first, first), 1e-37))
        weights, normal = weights_in(outline), cross(first, across)
        total, slope = weights.x + weights.y + weights.z, dot(normal, direction)
        if has_area & is_near & (total > 0):
            u, v = weights.yz / total
            depths = vec3(dot(to_a, direction), dot(to_b, direction), dot(to_c, direction))
            depths /= dot(direction, direction)
            t = dot(normal, to_a) / slope if slope != 0 else depths.x
            t = clamp(t, min(depths.x, depths.y, depths.z), largest(depths))
    return t, u, v
