"""What a ray has found, and the `kb.Hit` that is made from it."""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import cross, f32, i32, normalize, vec3
from kernelbook.lang._struct import struct
from kernelbook.raytrace._layout import (
    INSTANCE_FACTS,
    WORLD_FROM_OBJECT,
    affine,
    corners_of,
    largest,
    moved,
    turned,
)

__trusted__ = True

LAST_ROW = 2**31 - 1


@struct
class Hit:
    """Where a ray met a triangle. A miss has `t = inf`, and -1 for `triangle` and `instance`.

    `u` and `v` weigh the triangle's vertices 1 and 2. `position` and `normal` are in world space;
    `normal` is a unit vector on the side from which the mesh's vertices go anticlockwise.
    """

    valid: bool
    t: f32 = math.inf
    u: f32
    v: f32
    triangle: i32 = -1
    instance: i32 = -1
    position: vec3
    normal: vec3


@struct
class Found:
    """The best so far. Hits are ordered by `t`, then by their rows of `instance` and `face`."""

    t: f32
    instance: i32 = -1
    face: i32 = -1
    u: f32
    v: f32

    def precedes(self, other: Any) -> Any:
        by_rows = (self.instance < other.instance) | (
            (self.instance == other.instance) & (self.face < other.face)
        )
        return (self.t < other.t) | ((self.t == other.t) & by_rows)

    def lies_between(self, floor: Found, best: Found, exact: bool) -> Any:
        if exact:
            return floor.precedes(self) & self.precedes(best)
        return (floor.t < self.t) & (self.t < best.t)


def after(t: Any) -> Any:
    """The floor above which only hits with a greater t lie."""
    return Found(t, LAST_ROW, LAST_ROW)


def placed_triangle(accel: Any, found: Found) -> Any:
    """In world space: the point, the triangle's two edges, its normal, and a bound on each of its
    coordinates, to which their rounding is in proportion."""
    x, y, z = world_from_object = affine(accel.nodes, found.instance + WORLD_FROM_OBJECT)
    a, b, c = corners_of(accel.geometry, found.face)
    position = moved(world_from_object, a + found.u * (b - a) + found.v * (c - a))
    first, second = turned(world_from_object, b - a), turned(world_from_object, c - a)
    area = cross(first, second) * f32(accel.nodes[found.instance + INSTANCE_FACTS].w)
    size = largest(abs(area))
    normal = normalize(area / size) if size > 1e-36 else vec3(0, 1, 0)
    reach = moved((abs(x), abs(y), abs(z)), max(abs(a), abs(b), abs(c)))
    return position, first, second, normal, reach


def hit_of(accel: Any, found: Found, scale: Any) -> Any:
    """`scale` is what the ray's direction was multiplied by."""
    hit = Hit()
    if found.instance >= 0:
        _, first_face, number, _ = accel.nodes[found.instance + INSTANCE_FACTS]
        position, _, _, normal, _ = placed_triangle(accel, found)
        triangle = found.face - first_face
        hit = Hit(True, found.t * scale, found.u, found.v, triangle, number, position, normal)
    return hit
