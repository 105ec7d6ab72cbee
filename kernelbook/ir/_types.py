"""Types, and their layout in memory.

Statements compute on scalars alone. A composite type only says which scalars (its leaves) make
up a value and where each lies in memory, which is also how NumPy lays it out.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


class Leaf(NamedTuple):
    offset: int
    type: Scalar


class Scalar:
    """One of the twelve constants below; compare them with `is`."""

    def __init__(self, name: str, dtype: str) -> None:
        self.name = name
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.size = self.dtype.itemsize
        self.bits = 8 * self.size
        self.is_float = self.dtype.kind == "f"
        self.is_signed = self.dtype.kind == "i"
        self.is_integer = self.dtype.kind in "iu"
        self.leaves = (Leaf(0, self),)
        self.min = -(1 << self.bits - 1) if self.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1 if self.is_integer else 1

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()

    @property
    def unsigned(self) -> Scalar:
        """The unsigned integer of the same width."""
        return SCALARS[f"u{self.bits}"]


BOOL = Scalar("bool", "?")
I8, I16, I32, I64 = (Scalar(f"i{8 * size}", f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (Scalar(f"u{8 * size}", f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (Scalar(f"f{8 * size}", f"f{size}") for size in (2, 4, 8))
SCALARS = {t.name: t for t in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64)}
_BY_KIND_AND_SIZE = {(t.dtype.kind, t.size): t for t in SCALARS.values()}


def scalar_of(dtype: np.dtype[Any]) -> Scalar | None:
    return _BY_KIND_AND_SIZE.get((dtype.kind, dtype.itemsize))


class _Composite:
    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def members(self) -> tuple[tuple[int, Type], ...]:
        """The byte offset and type of each direct part."""
        raise NotImplementedError

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(
            Leaf(offset + leaf.offset, leaf.type)
            for offset, member in self.members
            for leaf in member.leaves
        )


class Repeated(_Composite):
    """`length` items of one type, side by side."""

    item: Type
    length: int

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype((self.item.dtype.base, (self.length, *self.item.dtype.shape)))

    @property
    def members(self) -> tuple[tuple[int, Type], ...]:
        return tuple((i * self.item.size, self.item) for i in range(self.length))


@dataclass(frozen=True, repr=False)
class Vector(Repeated):
    item: Scalar
    length: int

    def __repr__(self) -> str:
        prefix = {F32: "", I32: "i", U32: "u"}.get(self.item)
        return f"vec{self.length}[{self.item}]" if prefix is None else f"{prefix}vec{self.length}"


@dataclass(frozen=True, repr=False)
class Matrix(Repeated):
    """A square matrix, as rows."""

    item: Vector
    length: int

    def __repr__(self) -> str:
        return f"mat{self.length}"


@dataclass(frozen=True, repr=False)
class FixedArray(Repeated):
    item: Type
    length: int

    def __repr__(self) -> str:
        return f"{self.item}[{self.length}]"


@dataclass(frozen=True, repr=False)
class Struct(_Composite):
    name: str
    fields: tuple[tuple[str, Type], ...]
    owner: Any = field(default=None)
    """The class that holds its methods, if it came from one."""

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        fields = [(name, member.dtype) for name, member in self.fields]
        # The class rides along, so that an array of it finds its methods again.
        return np.dtype(fields, align=True, metadata={"struct": self.owner})

    @property
    def members(self) -> tuple[tuple[int, Type], ...]:
        layout = self.dtype.fields
        assert layout is not None
        return tuple((layout[name][1], member) for name, member in self.fields)


Type = Scalar | Vector | Matrix | FixedArray | Struct


def matrix(length: int, scalar: Scalar = F32) -> Matrix:
    return Matrix(Vector(scalar, length), length)


def unit_of(element: Type) -> int:
    """The bytes in which offsets and strides into an array of `element` are counted."""
    return element.size if isinstance(element, Struct) else element.dtype.base.itemsize
