"""What a kernel gets for a `kb.Accel`: its arrays, with `closest` and `any`."""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import bitcast, copysign, f32, i32, index, ivec3, ivec4, u64, vec3
from kernelbook.lang._struct import struct
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.raytrace._accel import Accel
from kernelbook.raytrace._embree_search import search_embree
from kernelbook.raytrace._hit import Hit, after, hit_of
from kernelbook.raytrace._layout import largest
from kernelbook.raytrace._traversal import first_hit
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True

_FARTHEST_T = 1e30
_MAGNITUDE, _EXPONENT = 0x7FFFFFFF, 0x7F800000
_ONE, _LEAST_LENGTH, _MOST_LENGTH, _FARTHEST_ORIGIN = (
    exponent + 127 << 23 for exponent in (0, -100, 100, 60)
)
"""The bits of powers of two."""


def _standard_ray(origin: vec3, direction: vec3, t_min: f32, t_max: f32) -> Any:
    """Scaled by a power of two, which loses nothing. Bits are tested, as fast math has no NaN."""
    size = largest(bitcast(direction, ivec3) & _MAGNITUDE) & _EXPONENT
    distance = largest(bitcast(origin, ivec3) & _MAGNITUDE)
    scale = bitcast(2 * _ONE - size, f32)
    is_sound = (size >= _LEAST_LENGTH) & (size <= _MOST_LENGTH) & (distance < _FARTHEST_ORIGIN)
    is_sound &= max(bitcast(t_min, i32) & _MAGNITUDE, bitcast(t_max, i32) & _MAGNITUDE) <= _EXPONENT
    first, last = max(_stretched(t_min, size), 0), min(_stretched(t_max, size), _FARTHEST_T)
    return is_sound & (first < last), direction * scale, scale, after(first), last


def _stretched(t: f32, size: i32) -> Any:
    """Times the power of two that has the bits `size`. Never infinite, even if `t` is."""
    exponent = bitcast(t, i32) & _EXPONENT
    is_near = (exponent != _EXPONENT) & (exponent - _ONE <= _MOST_LENGTH - size)
    return t * bitcast(size, f32) if is_near else copysign(_FARTHEST_T, t)


def closest(
    accel: Any,
    origin: vec3,
    direction: vec3,
    t_max: f32 = math.inf,
    *,
    t_min: f32 = 0,
    filter: Any = None,
) -> Any:
    is_sound, along, scale, floor, last = _standard_ray(origin, direction, t_min, t_max)
    hit, start = Hit(), origin  # A copy, which the filter cannot reach.
    while is_sound:
        floor = first_hit(accel, start, along, floor, last, filter is not None, False)
        hit = hit_of(accel, floor, scale)
        if filter is None or not hit.valid or _keeps(filter, hit):
            break
    return hit


def _keeps(filter: Any, hit: Any) -> Any:
    copy = hit
    return bool(filter(copy))


def any(
    accel: Any,
    origin: vec3,
    direction: vec3,
    t_max: f32 = math.inf,
    *,
    t_min: f32 = 0,
    filter: Any = None,
) -> Any:
    if filter is not None:
        return closest(accel, origin, direction, t_max, t_min=t_min, filter=filter).valid
    is_sound, along, _, floor, last = _standard_ray(origin, direction, t_min, t_max)
    return is_sound and first_hit(accel, origin, along, floor, last, False, True).instance >= 0


@kernel
def trace_rays(
    accel: Accel,
    origins: Array[vec3],
    directions: Array[vec3],
    t_min: Array[f32],
    t_max: Array[f32],
    hits: Array[Hit],
) -> None:
    i = index()
    hits[i] = accel.closest(origins[i], directions[i], t_max[i], t_min=t_min[i])


def _argument_type(
    name: str, has_trees: Any, search_natively: Any = None, **more_fields: Any
) -> Any:
    fields = {"nodes": Array[ivec4], "geometry": Array[ivec4], **more_fields}
    members = {"closest": closest, "any": any, "_stands_for": Accel, "__annotations__": fields}
    ways = {"has_trees": has_trees, "search_natively": search_natively}
    return struct(type("Accel", (), members | ways | {"__qualname__": name}))


PanelsOnly, WithTrees = _argument_type("PanelsOnly", False), _argument_type("WithTrees", True)
WithEmbree = _argument_type(
    "WithEmbree", False, search_embree, scene=u64, intersect=u64, occluded=u64, next_hit=u64
)
