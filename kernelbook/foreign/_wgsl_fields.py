"""Pairs each part of a WGSL type with the part of a host value that fills it."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kernelbook.foreign._module import python_name
from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.wgsl._types import (
    Array,
    Atomic,
    Mat,
    Struct,
    Type,
    Vec,
    open_end,
    size_of,
    stride_of,
)
from kernelbook.ir._types import Scalar
from kernelbook.runtime._host_data import Host, as_host_array, check_kinds

_PADDING = re.compile(r"_|pad(ding)?(_|\d|$)", re.IGNORECASE)


def is_padding(name: str) -> bool:
    """Such a member may be left out of an argument."""
    return bool(_PADDING.match(name))


def argument_name(path: str, kernel: str) -> str:
    return f"argument `{path}` of kernel `{kernel}`"


@dataclass(frozen=True, eq=False)
class Field:
    """Scalars of one type that lie at regular steps in a buffer."""

    path: str
    given: Any
    data: Host
    """A view of `given`, if that is an array."""
    scalar: Scalar
    offset: int
    strides: tuple[int, ...]
    home: tuple[MutableMapping[str, Any], str] | None
    """The dictionary and key that it came from."""


class _Axis(NamedTuple):
    length: int | None
    stride: int


class _Place(NamedTuple):
    path: str
    type: Type
    """As declared, for messages."""
    offset: int = 0
    axes: tuple[_Axis, ...] = ()
    """Of the arrays around it. The host may give the first as several."""
    home: tuple[MutableMapping[str, Any], str] | None = None


class Fields:
    def __init__(self, type_: Type, value: Any, path: str, kernel: str) -> None:
        self._kernel = kernel
        self.all: list[Field] = []
        self.length: int | None = None
        """Of the array whose buffer decides it."""
        self._match(type_, value, _Place(path, type_))
        end = open_end(type_)
        items = 0 if end is None else end[0] + (self.length or 0) * stride_of(end[1])
        self.nbytes = max(size_of(type_), items)

    def _refuse(self, place: _Place, problem: str) -> NoReturn:
        raise TypeError(f"{argument_name(place.path, self._kernel)} is {place.type}, {problem}")

    def _match(self, type_: Type, value: Any, place: _Place) -> None:
        if isinstance(type_, Array):
            axes = (*place.axes, _Axis(type_.length, stride_of(type_)))
            self._match(type_.item, value, place._replace(axes=axes))
        elif isinstance(type_, Struct):
            parts = self._parts(type_, value, place)
            for name, member, offset in type_.members:
                if name in parts:
                    is_kept = isinstance(value, MutableMapping) and name in value
                    home = (value, name) if is_kept else None
                    path, start = f"{place.path}.{name}", place.offset + offset
                    self._match(member, parts[name], _Place(path, member, start, place.axes, home))
        else:
            self._leaf(type_, value, place)

    def _parts(self, struct: Struct, value: Any, place: _Place) -> dict[str, Any]:
        names, keys = [member.name for member in struct.members], _keys_of(value)
        wraps_records = isinstance(_innermost(struct.members[0].type), Struct)
        if len(names) == 1 and (keys is None or (wraps_records and not _key_for(names[0], keys))):
            return {names[0]: value}
        if keys is None:
            if isinstance(value, tuple | list) and len(value) == len(names) and not place.axes:
                return dict(zip(names, value, strict=True))
            return self._columns(struct, value, place)
        found = {name: key for name in names if (key := _key_for(name, keys)) is not None}
        if isinstance(value, Mapping | np.ndarray | np.void):
            for key in keys:
                if key not in found.values() and not is_padding(str(key)):
                    fix = suggestion(str(key), names, f"Its members are {', '.join(names)}.")
                    self._refuse(place, f"and {struct} has no member `{key}`. {fix}")
        for name in names:
            if name not in found and not is_padding(name):
                self._refuse(place, f"but what was passed has no `{name}`")
        return {name: _part(value, key) for name, key in found.items()}

    def _columns(self, struct: Struct, value: Any, place: _Place) -> dict[str, Any]:
        """A struct with one type of number also takes a plain row of them."""
        data, count = self._array(value, place), _count(struct)
        is_flat = data.ndim == 1 and _is_dense(struct)
        if place.axes and is_flat and not data.size % count:
            data = data.reshape(-1, count)
        is_plain = len(_scalars_in(struct)) == 1
        if is_plain and not open_end(struct) and data.shape[-1:] == _padded_shape(struct):
            return {name: _in_padded(data, member, at) for name, member, at in struct.members}
        fits = is_flat and data.size >= count if open_end(struct) else data.shape[-1:] == (count,)
        if not (is_plain and fits):
            members = ", ".join(member.name for member in struct.members)
            rows = ""
            if is_plain and not open_end(struct):
                (padded,) = _padded_shape(struct)
                rows = f", or rows of {count} numbers" + f" ({padded} with padding)" * (
                    padded > count
                )
            self._refuse(
                place,
                f"which takes a dict or a structured array with {members}{rows}; "
                f"not {_described(data)}",
            )
        parts, start = {}, 0
        for name, member, _ in struct.members:
            end = None if open_end(member) else start + _count(member)
            part = data[..., start:end]
            parts[name] = part if end is None else part.reshape(data.shape[:-1] + _shape(member))
            start = end or 0
        return parts

    def _array(self, value: Any, place: _Place) -> Host:
        if hasattr(value, "_layout"):
            self._refuse(
                place, "and a device array cannot be part of a buffer; pass all of it as one array"
            )
        return as_host_array(value, argument_name(place.path, self._kernel))

    def _leaf(self, type_: Type, value: Any, place: _Place) -> None:
        scalar, own = _scalar_and_axes(type_)
        data = whole = self._array(value, place)
        check_kinds(data.dtype, scalar.dtype, argument_name(place.path, self._kernel))
        outer, *inner = (place.axes or (_Axis(1, 0),)) + own
        shape = tuple(axis.length or 0 for axis in inner)
        count = math.prod(shape)
        is_padded = own == (_Axis(3, scalar.size),) and data.ndim > 1 and data.shape[-1] == 4
        if is_padded and place.axes and place.axes[-1].stride == 4 * scalar.size:
            data = data[..., :3]
        is_dense = outer.stride == count * scalar.size and not isinstance(type_, Mat)
        if shape and data.ndim == 1 and is_dense and not data.size % count:
            data = data.reshape(-1, *shape)
        leading = data.shape[: max(data.ndim - len(shape), 0)]
        length = math.prod(leading)
        wanted = outer.length or (length if self.length is None else self.length)
        if data.shape != leading + shape or length != wanted or (place.axes and not leading):
            first = [outer.length or self.length or "n"] if place.axes else []
            sizes = ", ".join(map(str, [*first, *shape])) + "," * (len(first) + len(shape) == 1)
            takes = f"the shape ({sizes})" if sizes else "a number"
            self._refuse(place, f"which takes {takes}, not {_described(whole)}")
        if outer.length is None:
            self.length = length
        steps = [outer.stride * math.prod(leading[axis + 1 :]) for axis in range(len(leading))]
        strides = (*steps, *(axis.stride for axis in inner))
        self.all.append(Field(place.path, value, data, scalar, place.offset, strides, place.home))


def _described(data: Host) -> str:
    return f"an array of shape {data.shape}" if data.ndim else f"the number {data.item()!r}"


def _keys_of(value: Any) -> list[Any] | None:
    """The names in a record, or in each of a list of them. None for anything else."""
    if isinstance(value, Mapping):
        return list(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.names and list(value.dtype.names)  # type: ignore[return-value]
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    if (names := getattr(value, "_fields", getattr(value, "columns", None))) is not None:
        return list(names)
    if isinstance(value, list | tuple):
        return _keys_of(value[0]) if value else None
    is_object = hasattr(value, "__dict__") and not hasattr(value, "__array__")
    return list(vars(value)) if is_object and not callable(value) else None


def _key_for(name: str, keys: list[Any]) -> str | None:
    """Either language may need a `_` after a word that it reserves."""
    return next((key for key in (name, python_name(name), name.rstrip("_")) if key in keys), None)


def _part(value: Any, key: str) -> Any:
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return [_part(item, key) if key in (_keys_of(item) or ()) else None for item in value]
    is_indexed = isinstance(value, Mapping | np.ndarray | np.void) or hasattr(value, "columns")
    return value[key] if is_indexed else getattr(value, key)


def _innermost(type_: Type) -> Type:
    return _innermost(type_.item) if isinstance(type_, Array) else type_


def _scalar_and_axes(type_: Type) -> tuple[Scalar, tuple[_Axis, ...]]:
    """A matrix has its rows first, as in NumPy, although its columns lie together."""
    if isinstance(type_, Vec | Mat | Atomic):
        scalar, axes = _scalar_and_axes(type_.item)
        own = () if isinstance(type_, Atomic) else (_Axis(type_.length, stride_of(type_)),)
        return scalar, (*axes, *own)
    assert isinstance(type_, Scalar)
    return type_, ()


def _shape(type_: Type) -> tuple[int, ...]:
    if isinstance(type_, Struct):
        return (sum(_count(member.type) for member in type_.members),)
    return (type_.length or 0, *_shape(type_.item)) if isinstance(type_, Array | Vec | Mat) else ()


def _scalar_size(type_: Type) -> int:
    return size_of(next(iter(_scalars_in(type_))))


def _padded_shape(type_: Type) -> tuple[int, ...]:
    """Of a type with one type of number, as it lies in memory."""
    if isinstance(type_, Array):
        return (type_.length or 0, stride_of(type_) // _scalar_size(type_))
    return (size_of(type_) // _scalar_size(type_),)


def _in_padded(rows: Host, type_: Type, offset: int) -> Host:
    """The part of rows that have WGSL's padding in them."""
    start, shape = offset // _scalar_size(type_), _padded_shape(type_)
    part = rows[..., start : start + math.prod(shape)].reshape(rows.shape[:-1] + shape)
    if isinstance(type_, Array):
        return _in_padded(part, type_.item, 0)
    return part if isinstance(type_, Vec | Struct) else part[..., 0]


def _count(type_: Type) -> int:
    return math.prod(_shape(type_))


def _scalars_in(type_: Type) -> set[Any]:
    """A matrix counts as two, since a row of numbers would not say in which order it has them."""
    if isinstance(type_, Struct):
        return set().union(*(_scalars_in(member.type) for member in type_.members))
    if isinstance(type_, Mat):
        return {"rows", "columns"}
    return _scalars_in(type_.item) if isinstance(type_, Array | Vec | Atomic) else {type_}


def _is_dense(type_: Type) -> bool:
    """Whether it has no padding, which a flat array might or might not include."""
    if isinstance(type_, Array):
        return stride_of(type_) == size_of(type_.item) and _is_dense(type_.item)
    if not isinstance(type_, Struct):
        return True
    size = (end := open_end(type_)) and end[0]
    filled = sum(size_of(member.type) for member in type_.members)
    return filled == (size or type_.size) and all(_is_dense(m.type) for m in type_.members)
