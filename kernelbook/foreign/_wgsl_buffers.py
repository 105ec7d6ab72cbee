"""A WGSL buffer's contents: laid out with its padding on the way in, and without on the way out."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from kernelbook.backends._contract import Shape
from kernelbook.foreign._repack import repack
from kernelbook.foreign._wgsl_fields import Field, Fields, argument_name
from kernelbook.frontends.wgsl._interface import Resource
from kernelbook.frontends.wgsl._types import Array
from kernelbook.ir._types import U8, Scalar
from kernelbook.runtime._binding import MOST_EXTENT, ArrayArgument
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import Host, copy_values, without_misfits
from kernelbook.runtime._resident import Resident, UnfitView, as_bytes
from kernelbook.runtime._scope import scoped
from kernelbook.runtime._staging import Shared, overlap


class _Steps(NamedTuple):
    """Where a field lies, in bytes."""

    offset: int
    strides: tuple[int, ...]

    def same_as(self, other: _Steps, shape: Shape) -> bool:
        pairs = zip(shape, self.strides, other.strides, strict=True)
        return self.offset == other.offset and all(n == 1 or a == b for n, a, b in pairs)


def _steps_in(whole: Host, part: Host) -> _Steps:
    return _Steps(part.ctypes.data - whole.ctypes.data, part.strides)


@dataclass(eq=False)
class Packed(Shared):
    """Its items are bytes, and its members the fields."""

    length: int | None = None
    """Of the array whose buffer decides it."""
    elements: Shape = ()
    """The shape in which that array, or an outermost one, was given."""
    shapes: dict[ArrayArgument, Shape] = field(default_factory=dict)
    whole: Host | Resident | None = None
    """An array that has this very layout."""
    afterwards: list[Callable[[], None]] = field(default_factory=list)
    is_a_copy: bool = False

    @property
    def dtype(self) -> np.dtype:
        return U8.dtype

    @property
    def is_direct(self) -> bool:
        return self.whole is not None

    def view(self, flat: Host, member: ArrayArgument) -> Host:
        offset, *strides = self.views[member]
        return np.ndarray(self.shapes[member], member.element.dtype, flat, offset, strides)

    def gather(self, *, in_place: bool, read: bool) -> Host:
        if isinstance(self.whole, Resident):
            return as_bytes(self.whole._read())[: self.items]
        if in_place and self.whole is not None:
            return as_bytes(self.whole)[: self.items]
        flat = np.zeros(self.items, np.uint8)
        for member in self.members if self.items else ():
            assert not isinstance(member.data, Resident)
            source = member.data if read else without_misfits(member.data, member.element.dtype)
            copy_values(self.view(flat, member), source, member.name)
        return flat

    def add(self, member: ArrayArgument, shape: Shape, steps: _Steps) -> None:
        self.members.append(member)
        self.shapes[member], self.views[member] = shape, (steps.offset, *steps.strides)

    def is_laid_out_as(self, other: Packed) -> bool:
        ours, theirs = ([(m.element, p.views[m]) for m in p.members] for p in (self, other))
        return self.items == other.items and ours == theirs

    def held_by(self, array: Resident) -> Packed:
        held = replace(self, members=[], views={}, shapes={}, whole=array, afterwards=[])
        for member in self.members:
            offset, *strides = self.views[member]
            moved = replace(member, given=array, data=array)
            held.add(moved, self.shapes[member], _Steps(offset, tuple(strides)))
        return held

    def uploaded(self, device: Device) -> Packed:
        """An argument that stays on the device, and needs no more conversion."""
        array = Resident(device._connection, (self.items,), U8)
        array._write(self.gather(in_place=True, read=True))
        return self.held_by(array)


def pack(resource: Resource, value: Any, kernel: str, *, written: bool, copied: bool) -> Packed:
    """With `copied`, the buffer shares no memory with `value`."""
    if isinstance(value, Packed):
        return value.held_by(value.resident.copy()) if copied and value.resident else value
    if isinstance(value, Resident):
        return _from_device(resource, value, kernel, written, copied)
    fields = Fields(resource.type, value, resource.name, kernel)
    packed = _outline(resource, fields, kernel, written)
    if (
        not copied
        and isinstance(value, np.ndarray)
        and value.flags.c_contiguous
        and value.flags.aligned
        and all(each.data.dtype == each.scalar.dtype for each in fields.all)
        and _is_laid_out(value, fields)
    ):
        packed.whole = np.asarray(value)
    if written and isinstance(value, Mapping):
        _check_apart(fields, kernel)
    return packed


def _check_apart(fields: Fields, kernel: str) -> None:
    for a, b in combinations(fields.all, 2):
        if isinstance(a.given, np.ndarray) and overlap(a.data, b.data):
            raise TypeError(
                f"{argument_name(a.path, kernel)} shares memory with `{b.path}`, so one's result "
                "would replace the other's; pass a copy for one"
            )


def _outline(resource: Resource, fields: Fields, kernel: str, written: bool) -> Packed:
    if (fields.length or 0) > MOST_EXTENT:
        name = argument_name(resource.name, kernel)
        raise ValueError(f"{name} has {fields.length:,} elements; an array can have 2**31 - 1")
    packed = Packed([], items=fields.nbytes, length=fields.length)
    for each in fields.all:
        given, data = each.given, each.data
        if written and each.home is not None and not isinstance(given, np.ndarray):
            given = data = data.astype(np.float64 if each.scalar.is_float else data.dtype)
            packed.afterwards.append(partial(_put_back, each, data))
        name = argument_name(each.path, kernel)
        member = ArrayArgument(each.path, name, given, data, each.scalar, data.ndim)
        packed.add(member, data.shape, _Steps(each.offset, each.strides))
    count = fields.length or (resource.type.length if isinstance(resource.type, Array) else 1) or 0
    shape = fields.all[-1].data.shape if fields.all else ()
    leading = (shape[:n] for n in range(1, len(shape) + 1) if math.prod(shape[:n]) == count)
    packed.elements = next(leading, (count,))
    return packed


def _put_back(original: Field, data: Host) -> None:
    """A dictionary's number cannot change in place, so it is replaced."""
    assert original.home is not None
    if not np.array_equal(original.data, data):
        record, key = original.home
        record[key] = data.reshape(np.shape(original.given)).tolist()


def _is_laid_out(whole: Host, fields: Fields) -> bool:
    return whole.nbytes >= fields.nbytes and all(
        _steps_in(whole, each.data).same_as(_Steps(each.offset, each.strides), each.data.shape)
        for each in fields.all
    )


class _Move(NamedTuple):
    scalar: Scalar
    shape: Shape
    in_array: _Steps
    in_twin: _Steps


@lru_cache(maxsize=256)
def _fit(
    resource: Resource, dtype: np.dtype, shape: Shape, kernel: str
) -> tuple[Packed, list[_Move] | None]:
    """How a device array fills a buffer, and the moves that it takes if their layouts differ."""
    stand_in = np.empty(shape, dtype)  # Its memory is never touched.
    fields = Fields(resource.type, stand_in, resource.name, kernel)
    for each in fields.all:
        if each.data.dtype != each.scalar.dtype:
            raise TypeError(
                f"{argument_name(each.path, kernel)} holds {each.scalar}, but the device array "
                f"holds {each.data.dtype}, and device arrays are not converted; create it with "
                f"`dtype={each.scalar}`"
            )
    moves = [
        _Move(f.scalar, f.data.shape, _steps_in(stand_in, f.data), _Steps(f.offset, f.strides))
        for f in fields.all
    ]
    outline = _outline(resource, fields, kernel, written=False)
    for member in outline.members:
        member.given = member.data = np.empty(0)
    return outline, None if _is_laid_out(stand_in, fields) else moves


def check_whole(array: Resident, name: str) -> None:
    """A shader may be bound to whole rows of 16 bytes, and write all of them."""
    if array._live(name).nbytes != array.nbytes or array._layout.view:
        raise UnfitView(array, name)


def _from_device(
    resource: Resource, array: Resident, kernel: str, written: bool, copied: bool
) -> Packed:
    check_whole(array, argument_name(resource.name, kernel))
    outline, moves = _fit(resource, array.dtype, array.shape, kernel)
    if moves is None:
        packed = outline.held_by(array.copy() if copied else array)
        packed.is_a_copy = copied
        return packed
    twin = Resident(array._layout.connection, (outline.items,), U8, zeroed=True)
    _run(moves, twin, array)
    packed = outline.held_by(twin)
    packed.is_a_copy = True
    if written:
        back = [move._replace(in_array=move.in_twin, in_twin=move.in_array) for move in moves]
        packed.afterwards.append(partial(_run, back, array, twin))
    return packed


def _run(moves: list[_Move], to: Resident, source: Resident) -> None:
    with scoped(observer=None, device=to.device):
        for scalar, shape, here, there in moves:
            size = scalar.size
            flat = (each._regarded_as((each.nbytes // size,), scalar) for each in (to, source))
            axes = zip(shape, there.strides, here.strides, strict=True)
            steps = tuple((extent, a // size, b // size) for extent, a, b in axes)[::-1]
            repack[math.prod(shape)](*flat, there.offset // size, here.offset // size, steps)
