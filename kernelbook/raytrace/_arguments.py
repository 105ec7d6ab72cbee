"""What a kernel gets for a `kb.Accel`: its arrays, with `closest` and `any`."""

from __future__ import annotations

import math

from kernelbook.lang import bitcast, f32, i32, ivec3, ivec4, u64
from kernelbook.lang._private import call_native
from kernelbook.lang._struct import struct
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.lang._types import vec3
from kernelbook.raytrace._accel import Accel
from kernelbook.raytrace._hit import Found, Hit, hit_of
from kernelbook.raytrace._layout import HEADER, INSTANCE_FACTS, INSTANCE_ROWS, largest
from kernelbook.raytrace._traversal import search, search_trees

__trusted__ = True

_FARTHEST_T = 1e30
_LAST = 2**31 - 1
_ONE, _LEAST_LENGTH, _MOST_LENGTH, _FARTHEST_ORIGIN = (
    exponent + 127 << 23 for exponent in (0, -100, 100, 60)
)
"""The bits of powers of two."""


def after(t):
    """The floor above which only hits with a greater t lie."""
    return Found(t, _LAST, _LAST)


def _standard_ray(origin, direction, t_min, t_max):
    """Scaled by a power of two, which loses nothing. Bits are tested, as fast math has no NaN."""
    size = largest(bitcast(direction, ivec3) & _LAST) & 0x7F800000
    distance = largest(bitcast(origin, ivec3) & _LAST)
    stretch, scale = bitcast(size, f32), bitcast(2 * _ONE - size, f32)
    is_sound = (size >= _LEAST_LENGTH) & (size <= _MOST_LENGTH) & (distance < _FARTHEST_ORIGIN)
    is_sound &= max(bitcast(t_min, i32) & _LAST, bitcast(t_max, i32) & _LAST) <= 0x7F800000
    first, last = max(t_min, 0) * stretch, min(t_max * stretch, _FARTHEST_T)
    return is_sound & (first < last), direction * scale, scale, after(first), last


def closest(
    accel, origin: vec3, direction: vec3, t_max: f32 = math.inf, *, t_min: f32 = 0, filter=None
):
    is_sound, along, scale, floor, last = _standard_ray(origin, direction, t_min, t_max)
    hit = Hit()
    while is_sound:
        floor = search(accel, origin, along, floor, last, filter is not None, False)
        hit = hit_of(accel, floor, scale)
        if filter is None or not hit.valid or _keeps(filter, hit):
            break
    return hit


def _keeps(filter, hit):
    copy = hit
    return bool(filter(copy))


def any(
    accel, origin: vec3, direction: vec3, t_max: f32 = math.inf, *, t_min: f32 = 0, filter=None
):
    if filter is not None:
        return closest(accel, origin, direction, t_max, t_min=t_min, filter=filter).valid
    is_sound, along, _, floor, last = _standard_ray(origin, direction, t_min, t_max)
    return is_sound and search(accel, origin, along, floor, last, False, True).instance >= 0


def _search_embree(accel, origin, direction, floor, found, exact, any_hit):
    """The words are an RTCRayHit, and for `exact` what `embree.ll` wants after it."""
    # Embree's range includes its ends.
    first, last = max(bitcast(floor.t, i32) + 1, _LEAST_LENGTH), bitcast(found.t, i32) - 1
    ray = origin, first, direction, 0.0, last, -1, 0, 0
    miss = ivec4(0), ivec4(0, -1, -1, -1), ivec4(-1)
    first_instance = accel.nodes[HEADER].z
    if any_hit:
        (t,) = call_native(accel.occluded, accel.scene, ray, (8,))
        if t < 0:
            found.instance = 0
        return
    if exact:
        limits = _for_embree(accel, floor), _for_embree(accel, found)
        words = *ray, *miss, -1, -1, 0, *limits, 0, 0
        t, slot, triangle, u, v = call_native(
            accel.next_hit, accel.scene, words, (30, 31, 32, 33, 34)
        )
        is_new = (t != limits[1].x) | (slot != limits[1].y) | (triangle != limits[1].z)
    else:
        wanted = 8, 19, 17, 15, 16
        t, slot, triangle, u, v = call_native(accel.intersect, accel.scene, (*ray, *miss), wanted)
        is_new = slot >= 0
    if is_new:
        found.t, found.u, found.v = bitcast(ivec3(t, u, v), vec3)
        found.instance = first_instance + slot * INSTANCE_ROWS
        found.face = accel.nodes[found.instance + INSTANCE_FACTS].y + triangle


def _for_embree(accel, found):
    key = ivec3(bitcast(found.t, i32), found.instance, found.face)
    if 0 <= found.instance < _LAST:
        key.y = (found.instance - accel.nodes[HEADER].z) // INSTANCE_ROWS
        key.z = found.face - accel.nodes[found.instance + INSTANCE_FACTS].y
    return key


def _argument_type(search_trees, **more_fields):
    fields = {"nodes": Array[ivec4], "geometry": Array[ivec4], **more_fields}
    members = {"closest": closest, "any": any, "search_trees": search_trees, "_stands_for": Accel}
    return struct(type("Accel", (), {"__annotations__": fields, **members}))


PanelsOnly = _argument_type(None)
WithTrees = _argument_type(search_trees)
WithEmbree = _argument_type(_search_embree, scene=u64, intersect=u64, occluded=u64, next_hit=u64)
