"""What a backend is asked to compile, and what its compiler tells of the kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernelbook.frontends.cuda._text import Text
from kernelbook.ir._types import U16, FixedArray, Scalar, Struct, Type, Vector, scalar_of

_OTHER, _SCALAR, _BFLOAT, _POINTER, _VOID, _ARRAY, _RECORD, _FIELD = range(8)
"""As in `probe.h`."""


@dataclass(frozen=True)
class Request:
    text: Text
    options: tuple[str, ...]
    fast_math: bool
    instance: str = ""
    """The template to instantiate, as in `scale<float, 4>`."""


@dataclass(frozen=True, repr=False)
class Record(Struct):
    """A struct as C++ lays it out, where `float4` and `alignas` move the fields."""

    offsets: tuple[int, ...] = ()
    nbytes: int = 0

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        names, formats = [name for name, _ in self.fields], [t.dtype for _, t in self.fields]
        layout = {"offsets": list(self.offsets), "itemsize": self.nbytes}
        return np.dtype({"names": names, "formats": formats, **layout})  # type: ignore[call-overload, no-any-return]

    @property
    def is_vector(self) -> bool:
        return "xyzw".startswith("".join(dict(self.fields)))

    @property
    def as_row(self) -> Type | None:
        """The same bytes as so many numbers of one type, if they are that."""
        first, count = self.fields[0][1], len(self.fields)
        is_uniform = all(each is first for _, each in self.fields)
        if not (isinstance(first, Scalar) and is_uniform and count * first.size == self.nbytes):
            return None
        return Vector(first, count) if 2 <= count <= 4 else FixedArray(first, count)


@dataclass(frozen=True)
class ParameterType:
    type: Type | None
    """Of the value, or of what it points to. None if that is `void`, or cannot be passed."""
    is_pointer: bool
    is_const: bool
    is_supported: bool
    holds_bfloat: bool
    """NumPy has no such type, so its bits are a u16."""
    alignment: int

    @property
    def size(self) -> int:
        return 8 if self.is_pointer or self.type is None else self.type.size


@dataclass(frozen=True)
class Entry:
    """A kernel as it was compiled."""

    symbol: str
    number: int
    """Its place among the text's kernels."""
    parameters: tuple[ParameterType, ...]
    axes: int
    """1 if it asks only for x, 2 if for y too, and 3 if for z."""
    reports: bool
    """It can print, or fail an assertion."""
    has_dynamic_shared: bool
    is_cooperative: bool
    unset_constants: tuple[str, ...]
    """The `__constant__` variables that it reads, and that the text gives no value."""


@dataclass(frozen=True, eq=False)
class Build:
    code: bytes
    entries: tuple[Entry, ...]
    """Of an instance: only that."""
    warnings: tuple[str, ...]


def parameter_types(numbers: Sequence[int], fields: Sequence[str]) -> tuple[ParameterType, ...]:
    """From what `probe.h` said after a kernel's number."""
    stream, found = iter(numbers), []
    for code in stream:
        is_pointer = code == _POINTER
        is_const = is_pointer and bool(next(stream))
        reader = _Reader(stream, fields)
        code = next(stream) if is_pointer else code
        type_ = reader.read(code)
        is_supported = type_ is not None or code == _VOID
        alignment = 8 if is_pointer else reader.alignment
        found.append(
            ParameterType(type_, is_pointer, is_const, is_supported, reader.met_bfloat, alignment)
        )
    return tuple(found)


class _Reader:
    def __init__(self, stream: Iterator[int], fields: Sequence[str]) -> None:
        self._stream, self._fields = stream, fields
        self.met_bfloat = False
        self.alignment = 1

    def read(self, code: int) -> Type | None:
        stream = self._stream
        if code == _RECORD:
            return self._record(next(stream), next(stream))
        if code == _ARRAY:
            length, item = next(stream), self._member()
            return item and FixedArray(item, length)
        if code not in (_SCALAR, _BFLOAT):
            return None
        self.met_bfloat |= code == _BFLOAT
        scalar = U16 if code == _BFLOAT else scalar_of(np.dtype(f"{next(stream):c}{next(stream)}"))
        assert scalar is not None
        self.alignment = max(self.alignment, scalar.size)
        return scalar

    def _member(self) -> Type | None:
        """Inside another type, `float3` and its like are vectors, as a `kb.struct` has them."""
        member = self.read(next(self._stream))
        if isinstance(member, Record) and member.is_vector:
            return member.as_row or member
        return member

    def _record(self, size: int, alignment: int) -> Record | None:
        found = []
        while next(self._stream) == _FIELD:
            name, offset = self._fields[next(self._stream)], next(self._stream)
            found.append((offset, name, self._member()))
        self.alignment = alignment  # The outermost counts, as it may be packed.
        fields, offsets, end = [], [], 0
        for offset, name, member in sorted(found, key=lambda field: field[0]):
            # An overlap is a union, and a gap wider than padding a field that could not be seen.
            if member is None or not 0 <= offset - end < alignment:
                return None
            fields.append((name, member))
            offsets.append(offset)
            end = offset + member.size
        if not fields or size - end >= alignment:
            return None
        name = f"struct {{{', '.join(dict(fields))}}}"
        return Record(name, tuple(fields), None, tuple(offsets), size)
