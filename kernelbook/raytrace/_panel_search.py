"""A ray against an accel's panels, in the kernel language."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import clamp, dot, vec2, vec3, vec4
from kernelbook.raytrace._hit import Found
from kernelbook.raytrace._intersection import sight_along, surrounds
from kernelbook.raytrace._layout import (
    FIRST_PANEL,
    HEADER,
    PANEL_CORNERS,
    PANEL_DOUBT,
    PANEL_FACTS,
    PANEL_PLANE,
    PANEL_ROWS,
    PANEL_WEIGHTS,
    floats,
    four_points,
)

__trusted__ = True


def search_panels(
    nodes: Any,
    origin: vec3,
    direction: vec3,
    floor: Found,
    found: Found,
    exact: bool,
    any_hit: bool,
) -> None:
    """All threads try every panel in step, which for a few beats any tree."""
    sight, best = sight_along(direction), -1
    offset = -sight.project(origin, vec2(0))
    least_doubt, doubt_a_length = floats(nodes, PANEL_DOUBT).xy
    doubtful = least_doubt + doubt_a_length * max(abs(offset.x), abs(offset.y))
    for number in range(nodes[HEADER].x):
        row = FIRST_PANEL + number * PANEL_ROWS
        plane = floats(nodes, row + PANEL_PLANE)
        slope = dot(plane.xyz, direction)
        candidate = Found((plane.w - dot(plane.xyz, origin)) / slope)
        if exact:
            candidate.instance, candidate.face = nodes[row + PANEL_FACTS].xy
        if candidate.lies_between(floor, found, exact) & (slope != 0):
            a, b, c, d = four_points(nodes, row + PANEL_CORNERS)
            p, q = sight.project(a, offset), sight.project(b, offset)
            r, s = sight.project(c, offset), sight.project(d, offset)
            is_hit = surrounds((p, q, r, s))
            if abs(slope) < doubtful:
                # Rounding can make ties of an outline that is thin for its distance from the ray.
                is_hit &= all((min(p, q, r, s) <= 0) & (max(p, q, r, s) >= 0))
                candidate.t = _among((a, b, c, d), origin, direction, candidate.t)
                is_hit &= candidate.lies_between(floor, found, exact)
            if is_hit:
                found.t, best = candidate.t, row
                if exact:
                    found.instance, found.face = candidate.instance, candidate.face
    if best >= 0:
        found.instance, found.face, other_face, _ = nodes[best + PANEL_FACTS]
        if not any_hit:
            _choose_half(nodes, best, vec4(origin + found.t * direction, 1), other_face, found)


def _among(corners: Any, origin: vec3, direction: vec3, t: Any) -> Any:
    """A grazing ray meets the plane inexactly, and perhaps far from the panel."""
    along = direction / dot(direction, direction)
    a, b, c, d = corners
    p, q = dot(a - origin, along), dot(b - origin, along)
    r, s = dot(c - origin, along), dot(d - origin, along)
    return clamp(t, min(p, q, r, s), max(p, q, r, s))


def _choose_half(nodes: Any, row: Any, point: Any, other_face: Any, found: Found) -> None:
    u, v, inside = _weights(nodes, row + PANEL_WEIGHTS, point)
    other_u, other_v, other_inside = _weights(nodes, row + PANEL_WEIGHTS + 2, point)
    if other_inside > inside:
        found.face, u, v = other_face, other_u, other_v
    found.u = clamp(u, 0, 1)
    found.v = clamp(v, 0, 1 - found.u)


def _weights(nodes: Any, row: Any, point: Any) -> Any:
    u, v = dot(floats(nodes, row), point), dot(floats(nodes, row + 1), point)
    return u, v, min(u, v, 1 - u - v)
