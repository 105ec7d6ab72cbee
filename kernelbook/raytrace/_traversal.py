"""Searches an accel for a ray's hit, in the kernel language.

Each search improves `found`, with hits after `floor`. It is `exact` if hits at the same t have to
be told apart, as they do for a filter, which gets them one by one. With `any_hit` it may stop at
the first, and leaves u and v out.
"""

from __future__ import annotations

from kernelbook.lang import clamp, dot, i32, vec2, vec4
from kernelbook.lang._private import scratch
from kernelbook.raytrace._hit import Found
from kernelbook.raytrace._intersection import meet_triangle, sight_along, slabs_of, surrounds
from kernelbook.raytrace._layout import (
    DONE,
    FIRST_PANEL,
    HEADER,
    INSTANCE_FACTS,
    LEAVE_INSTANCE,
    NODE_CHILDREN,
    OBJECT_FROM_WORLD,
    PANEL_CORNERS,
    PANEL_FACTS,
    PANEL_PLANE,
    PANEL_ROWS,
    PANEL_WEIGHTS,
    STACK,
    TREE_BOX,
    affine,
    corners_of,
    floats,
    four_points,
    largest,
    moved,
    turned,
)

__trusted__ = True

_GRAZING = 1e-5


def search(accel, origin, direction, floor, t_max, exact, any_hit):
    """The direction is finite, and near 1 in length."""
    found = Found(t_max)
    _search_panels(accel.nodes, origin, direction, floor, found, exact, any_hit)
    if accel.search_trees is not None and not (any_hit and found.instance >= 0):
        low, high = floats(accel.nodes, TREE_BOX).xyz, floats(accel.nodes, TREE_BOX + 1).xyz
        near, far = slabs_of(origin, direction).span(low, high, floor.t, found.t)
        if near <= far:
            accel.search_trees(origin, direction, floor, found, exact, any_hit)
    return found


def _improves(candidate, floor, found, exact):
    if exact:
        return floor.precedes(candidate) & candidate.precedes(found)
    return (floor.t < candidate.t) & (candidate.t < found.t)


def _search_panels(nodes, origin, direction, floor, found, exact, any_hit):
    """All threads try every panel in step, which for a few beats any tree."""
    sight, best = sight_along(direction), -1
    offset = -sight.project(origin, vec2(0))
    for number in range(nodes[HEADER].x):
        row = FIRST_PANEL + number * PANEL_ROWS
        plane = floats(nodes, row + PANEL_PLANE)
        slope = dot(plane.xyz, direction)
        candidate = Found((plane.w - dot(plane.xyz, origin)) / slope)
        if exact:
            candidate.instance, candidate.face = nodes[row + PANEL_FACTS].xy
        if _improves(candidate, floor, found, exact) & (slope != 0):
            a, b, c, d = four_points(nodes, row + PANEL_CORNERS)
            p, q = sight.project(a, offset), sight.project(b, offset)
            is_hit = surrounds((p, q, sight.project(c, offset), sight.project(d, offset)))
            if abs(slope) < _GRAZING:
                low, high = min(a, b, c, d), max(a, b, c, d)
                outside = (
                    abs(origin + candidate.t * direction - (low + high) / 2) - (high - low) / 2
                )
                is_hit &= largest(outside) <= _GRAZING * largest(high - low)
            if is_hit:
                found.t, best = candidate.t, row
                if exact:
                    found.instance, found.face = candidate.instance, candidate.face
    if best >= 0:
        found.instance, found.face, other_face, _ = nodes[best + PANEL_FACTS]
        if not any_hit:
            _choose_half(nodes, best, vec4(origin + found.t * direction, 1), other_face, found)


def _choose_half(nodes, row, point, other_face, found):
    u, v, inside = _weights(nodes, row + PANEL_WEIGHTS, point)
    other_u, other_v, other_inside = _weights(nodes, row + PANEL_WEIGHTS + 2, point)
    if other_inside > inside:
        found.face, u, v = other_face, other_u, other_v
    found.u = clamp(u, 0, 1)
    found.v = clamp(v, 0, 1 - found.u)


def _weights(nodes, row, point):
    u, v = dot(floats(nodes, row), point), dot(floats(nodes, row + 1), point)
    return u, v, min(u, v, 1 - u - v)


def search_trees(accel, world_origin, world_direction, floor, found, exact, any_hit):
    """Down the top tree and into its instances' trees, the nearer child first, with one stack."""
    nodes, stack, size = accel.nodes, scratch(i32, STACK), 1
    stack[0] = DONE
    origin, direction = world_origin, world_direction
    slabs, sight = slabs_of(origin, direction), sight_along(direction)
    node, instance = nodes[HEADER].y, -1
    while node != DONE:
        while node >= 0:
            low, high, other_low, other_high = four_points(nodes, node)
            first, second = nodes[node + NODE_CHILDREN].xy
            near, far = slabs.span(low, high, floor.t, found.t)
            other_near, other_far = slabs.span(other_low, other_high, floor.t, found.t)
            hits, other_hits = near <= far, other_near <= other_far
            if other_hits & (~hits | (other_near < near)):
                first, second = second, first
            node = first
            if hits & other_hits:
                stack[size] = second
                size += 1
            if not (hits | other_hits):
                size -= 1
                node = stack[size]
        if (instance >= 0) & (node > LEAVE_INSTANCE):
            t, u, v = meet_triangle(origin, direction, sight, corners_of(accel.geometry, ~node))
            if _improves(Found(t, instance, ~node), floor, found, exact):
                found.t, found.instance, found.face, found.u, found.v = t, instance, ~node, u, v
                if any_hit:
                    size = 1
            size -= 1
            node = stack[size]
        elif node == LEAVE_INSTANCE:
            instance, slabs = -1, slabs_of(world_origin, world_direction)
            size -= 1
            node = stack[size]
        elif node != DONE:
            instance = ~node
            object_from_world = affine(nodes, instance + OBJECT_FROM_WORLD)
            origin = moved(object_from_world, world_origin)
            direction = turned(object_from_world, world_direction)
            slabs, sight = slabs_of(origin, direction), sight_along(direction)
            node = nodes[instance + INSTANCE_FACTS].x
            if size > 1:
                stack[size] = LEAVE_INSTANCE
                size += 1
