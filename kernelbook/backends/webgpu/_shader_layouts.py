"""Keeps a user's buffers clear of the layouts that naga or a driver gets wrong."""

from __future__ import annotations

from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.frontends.wgsl._interface import Entry, Resource
from kernelbook.frontends.wgsl._types import (
    Array,
    Mat,
    Struct,
    Type,
    alignment_of,
    rounded_up,
    size_of,
    stride_of,
)

_LAVAPIPE_UNIFORMS = 3
"""Mesa 22.3 writes past a table, and crashes, when a condition depends on a later one."""
_UNIFORM_ALIGNMENT = 16


def uniforms_to_store(entry: Entry, faults: Faults, *, has_canary: bool) -> frozenset[Resource]:
    """Those to bind as read-only storage, which in WGSL has the same layout and meaning."""
    if not (faults.is_vulkan or faults.is_gl):
        return frozenset()
    uniforms = [resource for resource in entry.resources if resource.space == "uniform"]
    kept = [resource for resource in uniforms if not _has_short_columns(resource.type)]
    if faults.is_vulkan and faults.is_llvmpipe:
        del kept[_LAVAPIPE_UNIFORMS - has_canary :]
    return frozenset(uniforms).difference(kept)


def _has_short_columns(type_: Type) -> bool:
    """In a uniform, OpenGL misreads such a matrix, and naga panics on some loads for Vulkan."""
    if isinstance(type_, Struct):
        return any(_has_short_columns(member.type) for member in type_.members)
    if isinstance(type_, Array):
        return _has_short_columns(type_.item)
    return isinstance(type_, Mat) and type_.item.length == 2


def is_misplaced(entry: Entry, faults: Faults) -> bool:
    """naga leaves `@align` and `@size` out of GLSL."""
    stored = uniforms_to_store(entry, faults, has_canary=False)
    return faults.is_gl and not all(
        _in_glsl(
            each.type, _UNIFORM_ALIGNMENT if each.space == "uniform" and each not in stored else 1
        )
        for each in entry.resources
        if isinstance(each.type, Array | Struct)
    )


def _in_glsl(type_: Type, least_alignment: int) -> tuple[int, int] | None:
    """Its alignment and size, or None if a part of it lies elsewhere than in WGSL."""
    if isinstance(type_, Array):
        if not (item := _in_glsl(type_.item, least_alignment)):
            return None
        alignment = max(item[0], least_alignment)
        return (
            (alignment, size_of(type_))
            if rounded_up(item[1], alignment) == stride_of(type_)
            else None
        )
    if not isinstance(type_, Struct):
        return alignment_of(type_), size_of(type_)
    widest, end = least_alignment, 0
    for member in type_.members:
        found = _in_glsl(member.type, least_alignment)
        if not found or rounded_up(end, found[0]) != member.offset:
            return None
        widest, end = max(widest, found[0]), member.offset + found[1]
    return widest, rounded_up(end, widest)
