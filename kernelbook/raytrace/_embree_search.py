"""Embree in the place of kernelbook's own trees, in the kernel language."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import bitcast, i32, ivec3, ivec4, u32, u64, vec3
from kernelbook.lang._private import call_native
from kernelbook.raytrace._hit import LAST_ROW, Found
from kernelbook.raytrace._intersection import outline_of, sight_along, weights_in
from kernelbook.raytrace._layout import (
    DONE,
    HEADER,
    INSTANCE_FACTS,
    INSTANCE_ROWS,
    LONE_TREE,
    OBJECT_FROM_WORLD,
    affine,
    corners_of,
    moved,
    turned,
)

__trusted__ = True

_LEAST_NORMAL = 1 << 23
_FAR, _U, _TRIANGLE, _INSTANCE, _BEST = 8, 15, 17, 19, 30
"""The places of words in an RTCRayHit, and in what `embree.ll` has after it."""


def search_embree(
    accel: Any,
    origin: vec3,
    direction: vec3,
    floor: Found,
    found: Found,
    exact: bool,
    any_hit: bool,
) -> None:
    # Embree's range includes its ends.
    first, last = max(bitcast(floor.t, i32) + 1, _LEAST_NORMAL), bitcast(found.t, i32) - 1
    root = accel.nodes[HEADER].y
    is_lone = not exact and root != DONE
    scene, start, along = _lone_tree(accel) if is_lone else accel.scene, origin, direction
    if is_lone:  # Embree takes a tenth longer by way of an instance.
        start, along = _in_object_space(accel, ~root, origin, direction)
    ray = start, first, along, 0.0, last, -1, 0, 0
    miss = ivec4(0), ivec4(0, -1, -1, -1), ivec4(-1)
    if any_hit:
        if call_native(accel.occluded, scene, ray, (_FAR,))[0] < 0:
            found.instance = 0
        return
    if exact:
        before = _key(accel, found)
        words = *ray, *miss, -1, -1, 0, _key(accel, floor), before
        t, slot, triangle = call_native(accel.next_hit, scene, words, (_BEST, _BEST + 1, _BEST + 2))
        is_new, u, v = any(ivec3(t, slot, triangle) != before), 0, 0
    else:
        wanted = _FAR, _INSTANCE, _TRIANGLE, _U, _U + 1
        t, slot, triangle, u, v = call_native(accel.intersect, scene, (*ray, *miss), wanted)
        is_new = triangle >= 0
    if is_new:
        found.t, found.u, found.v = bitcast(ivec3(t, u, v), vec3)
        found.instance = ~root if is_lone else accel.nodes[HEADER].z + slot * INSTANCE_ROWS
        found.face = accel.nodes[found.instance + INSTANCE_FACTS].y + triangle
        if exact or found.u + found.v == 0:
            _locate(accel, origin, direction, found)


def _lone_tree(accel: Any) -> Any:
    low, high = accel.nodes[LONE_TREE].zw
    return u64(u32(high)) << 32 | u64(u32(low))


def _in_object_space(accel: Any, instance: Any, origin: vec3, direction: vec3) -> Any:
    object_from_world = affine(accel.nodes, instance + OBJECT_FROM_WORLD)
    return moved(object_from_world, origin), turned(object_from_world, direction)


def _key(accel: Any, found: Found) -> Any:
    """With the numbers that Embree knows an instance and a triangle by."""
    key = ivec3(bitcast(found.t, i32), found.instance, found.face)
    if 0 <= found.instance < LAST_ROW:
        key.y = (found.instance - accel.nodes[HEADER].z) // INSTANCE_ROWS
        key.z = found.face - accel.nodes[found.instance + INSTANCE_FACTS].y
    return key


def _locate(accel: Any, origin: vec3, direction: vec3, found: Found) -> None:
    """Embree's own u and v are 0 on a tiny triangle."""
    origin, direction = _in_object_space(accel, found.instance, origin, direction)
    sight = sight_along(direction)
    weights = weights_in(outline_of(corners_of(accel.geometry, found.face), origin, sight))
    found.u, found.v = weights.yz / max(weights.x + weights.y + weights.z, 1e-37)
