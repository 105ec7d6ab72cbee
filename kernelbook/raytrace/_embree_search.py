"""Embree in the place of kernelbook's own trees, in the kernel language."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import bitcast, f32, i32, ivec3, ivec4, vec3
from kernelbook.lang._private import call_native
from kernelbook.raytrace._hit import LAST_ROW, Found
from kernelbook.raytrace._intersection import outline_of, sight_along, weights_in
from kernelbook.raytrace._layout import (
    HEADER,
    INSTANCE_FACTS,
    INSTANCE_ROWS,
    OBJECT_FROM_WORLD,
    affine,
    corners_of,
    moved,
    turned,
)

__trusted__ = True

_LEAST_NORMAL = 1 << 23
_FAR, _TRIANGLE, _INSTANCE, _BEST = 8, 17, 19, 30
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
    ray = origin, first, direction, 0.0, last, -1, 0, 0
    miss = ivec4(0), ivec4(0, -1, -1, -1), ivec4(-1)
    if any_hit:
        if call_native(accel.occluded, accel.scene, ray, (_FAR,))[0] < 0:
            found.instance = 0
        return
    if exact:
        before = _key(accel, found)
        words = *ray, *miss, -1, -1, 0, _key(accel, floor), before
        key = call_native(accel.next_hit, accel.scene, words, (_BEST, _BEST + 1, _BEST + 2))
        is_new = any(ivec3(key) != before)
    else:
        key = call_native(accel.intersect, accel.scene, (*ray, *miss), (_FAR, _INSTANCE, _TRIANGLE))
        is_new = key[1] >= 0
    if is_new:
        found.t, found.instance = (
            bitcast(key[0], f32),
            accel.nodes[HEADER].z + key[1] * INSTANCE_ROWS,
        )
        found.face = accel.nodes[found.instance + INSTANCE_FACTS].y + key[2]
        _locate(accel, origin, direction, found)


def _key(accel: Any, found: Found) -> Any:
    """With the numbers that Embree knows an instance and a triangle by."""
    key = ivec3(bitcast(found.t, i32), found.instance, found.face)
    if 0 <= found.instance < LAST_ROW:
        key.y = (found.instance - accel.nodes[HEADER].z) // INSTANCE_ROWS
        key.z = found.face - accel.nodes[found.instance + INSTANCE_FACTS].y
    return key


def _locate(accel: Any, origin: vec3, direction: vec3, found: Found) -> None:
    """Embree's own u and v are 0 on a tiny triangle."""
    object_from_world = affine(accel.nodes, found.instance + OBJECT_FROM_WORLD)
    origin, sight = (
        moved(object_from_world, origin),
        sight_along(turned(object_from_world, direction)),
    )
    weights = weights_in(outline_of(corners_of(accel.geometry, found.face), origin, sight))
    found.u, found.v = weights.yz / max(weights.x + weights.y + weights.z, 1e-37)
