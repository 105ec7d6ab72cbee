"""References: where a variable, or a part of one, lies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._terms import BoundSampler, BoundTexture, Data
from kernelbook.frontends.wgsl._traits import leaf_count, types_in
from kernelbook.frontends.wgsl._types import (
    Access,
    Array,
    Mat,
    Pointer,
    Space,
    Struct,
    Type,
    Vec,
    open_end,
    size_of,
    stride_of,
)
from kernelbook.ir import _types as ir
from kernelbook.ir._nodes import Buffer, Const, Slot, Value
from kernelbook.ir._types import BOOL, I32, I64, U32, Scalar

ALWAYS = Const(BOOL, value=True)
WIDEST_ACCESS = 16
"""In bytes."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Slots, or values that cannot change."""

    options: Sequence[tuple[Value, Sequence[Slot | Value]]]
    """The leaves that it is under each condition. None holds if an index is out of range."""


@dataclass(frozen=True, eq=False)
class Root:
    """A variable that has a buffer."""

    name: str
    type: Type
    buffer: Buffer
    is_written: bool = True
    length: Value | None = None
    """Of its open end."""

    def spelled(self, offset: int) -> str:
        """Such as `bodies[7].velocity[0]`, for the scalar at a byte offset."""
        text, type_ = self.name, self.type
        while isinstance(type_, Struct | Array | Mat | Vec):
            if isinstance(type_, Struct):
                name, type_, start = [m for m in type_.members if m.offset <= offset][-1]
                text, offset = f"{text}.{name}", offset - start
            else:
                number, offset = divmod(offset, stride_of(type_))
                text, type_ = f"{text}[{number}]", type_.item
        return text


@dataclass(frozen=True, eq=False)
class Bytes:
    """Those from `index * step + offset`."""

    root: Root
    index: Value
    step: int = WIDEST_ACCESS
    offset: int = 0
    in_range: Value = ALWAYS
    padded: bool = False
    """It is a vec3 in an array, so a fourth component can be read."""


@dataclass(frozen=True, eq=False)
class Reference:
    name: str
    type: Type
    space: Space
    access: Access
    where: Cells | Bytes


@dataclass(frozen=True, eq=False)
class PointerTo:
    target: Reference

    @property
    def type(self) -> Pointer:
        return Pointer(self.target.space, self.target.type, self.target.access)


@dataclass(frozen=True, eq=False)
class Bulk:
    """A value that is kept in memory which nothing changes."""

    source: Reference

    @property
    def type(self) -> Type:
        return self.source.type


Loaded = Data | Bulk | PointerTo | BoundTexture | BoundSampler
Term = Loaded | Reference


def stored_as(scalar: Scalar) -> Scalar:
    return U32 if scalar is BOOL else scalar


def element_for(type_: Type) -> ir.Type:
    """Of a buffer for `type_`. Targets ask which scalars it has, and whether in whole vectors."""
    scalars = list({stored_as(part): None for part in types_in(type_) if isinstance(part, Scalar)})
    if len(scalars) > 1:
        return ir.Struct("mixed", tuple((scalar.name, scalar) for scalar in scalars))
    if isinstance(type_, Array) and isinstance(type_.item, Vec):
        return ir.Vector(scalars[0], stride_of(type_) // scalars[0].size)
    return scalars[0]


def in_buffer(root: Root, space: Space, access: Access, wide: bool = False) -> Reference:
    start = Const(I64 if wide else I32, value=0)
    return Reference(root.name, root.type, space, access, Bytes(root, start))


def allocate(ctx: Context, name: str, type_: Type, space: Space = "function") -> Reference:
    """Memory with undefined contents."""
    element, size = element_for(type_), size_of(type_)
    if size > I32.max:
        ctx.unsupported(f"a variable of {size:,} bytes", "Make it smaller, or use `var<storage>`.")
    kind = "shared" if space == "workgroup" else "local"
    buffer = Buffer(name, kind, element, (-(-size // element.size),), ctx.span)  # type: ignore[arg-type]
    return in_buffer(Root(name, type_, buffer), space, "read_write")


def in_cells(
    name: str, type_: Type, space: Space, access: Access, cells: Sequence[Slot | Value]
) -> Reference:
    return Reference(name, type_, space, access, Cells([(ALWAYS, cells)]))


def _is_padded(whole: Type) -> bool:
    return isinstance(whole, Array) and isinstance(whole.item, Vec) and whole.item.length == 3


def part_of(whole: Reference, number: int) -> Reference:
    """A member, or an item that is known to exist."""
    type_, where = whole.type, whole.where
    if isinstance(type_, Struct):
        _, inner, offset = type_.members[number]
    else:
        assert isinstance(type_, Vec | Mat | Array)
        inner, offset = type_.item, number * stride_of(type_)
    if isinstance(where, Bytes):
        where = replace(where, offset=where.offset + offset, padded=_is_padded(type_))
    else:
        count = leaf_count(inner)
        first = number * count
        if isinstance(type_, Struct):
            first = sum(leaf_count(member.type) for member in type_.members[:number])
        where = Cells([(holds, cells[first : first + count]) for holds, cells in where.options])
    return Reference(whole.name, inner, whole.space, whole.access, where)


def length_of(array: Reference) -> Value:
    assert isinstance(array.type, Vec | Mat | Array)
    if open_end(array.type) is None:
        return Const(I32, value=array.type.length)
    assert isinstance(array.where, Bytes) and array.where.root.length is not None
    return array.where.root.length


def item_of(ctx: Context, whole: Reference, index: Value, *, guarded: bool = True) -> Reference:
    build, type_, where = ctx.build, whole.type, whole.where
    assert isinstance(type_, Vec | Mat | Array)
    if isinstance(index, Const) and 0 <= index.value < (type_.length or 0):
        return part_of(whole, index.value)
    if isinstance(where, Cells):
        count = leaf_count(type_.item)
        where = Cells(
            [
                (build.op("and", holds, build.op("eq", index, n)), cells[n * count :][:count])
                for holds, cells in where.options
                for n in range(type_.length or 0)
            ]
        )
        return replace(whole, type=type_.item, where=where)
    in_range, stride = where.in_range, stride_of(type_)
    if guarded and ctx.checked:
        inside = build.op("in_range", index, build.cast(length_of(whole), index.type))
        in_range = build.op("and", in_range, inside)
    index, step = build.cast(index, I32), stride
    if where.index.type is I64:
        index = build.let("widen_index", I64, index)
    if not (isinstance(where.index, Const) and where.index.value == 0):
        step = math.gcd(where.step, stride)
        outer = build.op("mul_exact", where.index, where.step // step)
        index = build.op("add_exact", outer, build.op("mul_exact", index, stride // step))
    where = Bytes(where.root, index, step, where.offset, in_range, _is_padded(type_))
    return replace(whole, type=type_.item, where=where)
