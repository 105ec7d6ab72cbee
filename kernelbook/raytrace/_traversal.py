"""Searches an accel for a ray's hit, in the kernel language.

A search finds the first hit after `floor`. It is `exact` if hits at the same t have to be told
apart, as they do for a filter, which gets them one by one. With `any_hit` it may stop at any, and
tells only whether there was one.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import f32, i32, vec3
from kernelbook.lang._private import scratch
from kernelbook.lang._struct import struct
from kernelbook.raytrace._hit import Found
from kernelbook.raytrace._intersection import Slabs, meet_triangle, sight_along, slabs_of
from kernelbook.raytrace._layout import (
    DONE,
    HEADER,
    INSTANCE_FACTS,
    LEAVE_INSTANCE,
    NODE_CHILDREN,
    OBJECT_FROM_WORLD,
    STACK,
    TREE_BOX,
    affine,
    corners_of,
    floats,
    four_points,
    moved,
    turned,
)
from kernelbook.raytrace._panel_search import search_panels

__trusted__ = True

_NODES_A_ROUND = 5
"""Threads that have reached a leaf wait for the others, but no longer than this."""


@struct
class Search:
    """It can be paused. A thread has one stack, and so one search at a time."""

    origin: vec3
    direction: vec3
    floor: Found
    found: Found
    any_hit: bool
    node: i32 = DONE
    instance: i32 = -1
    """The row of the one whose tree it is in."""
    stacked: i32 = 1

    @property
    def is_over(self) -> Any:
        return self.node == DONE

    def restart(self, other: Any) -> None:
        self.floor, self.found = other.floor, other.found
        self.node, self.instance, self.stacked = other.node, other.instance, other.stacked

    def push(self, node: Any) -> None:
        scratch(i32, STACK)[self.stacked] = node
        self.stacked += 1

    def pop(self) -> None:
        self.stacked -= 1
        self.node = scratch(i32, STACK)[self.stacked]


def first_hit(
    accel: Any, origin: vec3, direction: vec3, floor: Found, t_max: f32, exact: bool, any_hit: bool
) -> Any:
    search = begin_search(accel, origin, direction, floor, t_max, exact, any_hit)
    go_on(accel, search, exact, None)
    return search.found


def begin_search(
    accel: Any, origin: vec3, direction: vec3, floor: Found, t_max: f32, exact: bool, any_hit: bool
) -> Any:
    """The direction is finite, and near 1 in length."""
    nodes, found = accel.nodes, Found(t_max)
    search_panels(nodes, origin, direction, floor, found, exact, any_hit)
    search = Search(origin, direction, floor, found, any_hit)
    if (accel.has_trees or accel.search_natively is not None) and not (
        any_hit and found.instance >= 0
    ):
        low, high = floats(nodes, TREE_BOX).xyz, floats(nodes, TREE_BOX + 1).xyz
        near, far = slabs_of(origin, direction).span(low, high, floor.t, found.t)
        if near <= far:
            if accel.has_trees:
                scratch(i32, STACK)[0], search.node = DONE, nodes[HEADER].y
                if search.node < 0:
                    _enter_instance(nodes, search)
            else:
                accel.search_natively(origin, direction, floor, search.found, exact, any_hit)
    return search


def go_on(accel: Any, search: Search, exact: bool, rounds: Any) -> None:
    """Down the top tree and into its instances' trees, for so many rounds; None is all."""
    if accel.has_trees and not search.is_over:
        nodes, done = accel.nodes, 0
        origin, direction, slabs, sight = _ray_where_it_is(nodes, search)
        while not search.is_over and (rounds is None or done < rounds):
            done += 1
            for _ in range(_NODES_A_ROUND):
                if search.node < 0:
                    break
                _visit_node(nodes, search, slabs)
            if (search.node < 0) & (search.node > LEAVE_INSTANCE) & (search.instance >= 0):
                corners = corners_of(accel.geometry, ~search.node)
                t, u, v = meet_triangle(origin, direction, sight, corners)
                candidate = Found(t, search.instance, ~search.node, u, v)
                if candidate.lies_between(search.floor, search.found, exact):
                    search.found = candidate
                    if search.any_hit:
                        search.stacked = 1
                search.pop()
            elif (search.node < 0) & ~search.is_over:
                if search.instance < 0:
                    _enter_instance(nodes, search)
                else:
                    search.instance = -1
                    search.pop()
                origin, direction, slabs, sight = _ray_where_it_is(nodes, search)


def _visit_node(nodes: Any, search: Search, slabs: Slabs) -> None:
    """The nearer child is next."""
    low, high, other_low, other_high = four_points(nodes, search.node)
    first, second = nodes[search.node + NODE_CHILDREN].xy
    near, far = slabs.span(low, high, search.floor.t, search.found.t)
    other_near, other_far = slabs.span(other_low, other_high, search.floor.t, search.found.t)
    hits, other_hits = near <= far, other_near <= other_far
    if other_hits & (~hits | (other_near < near)):
        first, second = second, first
    search.node = first
    if hits & other_hits:
        search.push(second)
    if not (hits | other_hits):
        search.pop()


def _enter_instance(nodes: Any, search: Search) -> None:
    search.instance = ~search.node
    search.node = nodes[search.instance + INSTANCE_FACTS].x
    if search.stacked > 1:
        search.push(LEAVE_INSTANCE)


def _ray_where_it_is(nodes: Any, search: Search) -> Any:
    origin, direction = search.origin, search.direction
    if search.instance >= 0:
        object_from_world = affine(nodes, search.instance + OBJECT_FROM_WORLD)
        origin, direction = moved(object_from_world, origin), turned(object_from_world, direction)
    return origin, direction, slabs_of(origin, direction), sight_along(direction)
