"""WGSL's types, and their layout in memory. Its concrete scalars are the IR's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from kernelbook.ir._types import BOOL, F32, I32, U32, Leaf, Scalar

Space = Literal["function", "private", "workgroup", "uniform", "storage", "handle"]
Access = Literal["read", "write", "read_write"]


@dataclass(frozen=True, eq=False, repr=False)
class Abstract:
    """The type of a number that has not met a concrete one yet."""

    name: str
    is_float: bool
    is_integer: bool
    is_signed: bool

    def __repr__(self) -> str:
        return self.name


ABSTRACT_INT = Abstract("AbstractInt", is_float=False, is_integer=True, is_signed=True)
ABSTRACT_FLOAT = Abstract("AbstractFloat", is_float=True, is_integer=False, is_signed=False)


@dataclass(frozen=True, repr=False)
class Vec:
    item: Scalar | Abstract
    length: int

    def __repr__(self) -> str:
        return f"vec{self.length}<{self.item}>"


@dataclass(frozen=True, repr=False)
class Mat:
    """`length` columns."""

    item: Vec
    length: int

    def __repr__(self) -> str:
        return f"mat{self.length}x{self.item.length}<{self.item.item}>"


@dataclass(frozen=True, repr=False)
class Array:
    item: Type
    length: int | None
    """None if its buffer decides."""

    def __repr__(self) -> str:
        return f"array<{self.item}{'' if self.length is None else f', {self.length}'}>"


@dataclass(frozen=True, repr=False)
class Atomic:
    item: Scalar

    def __repr__(self) -> str:
        return f"atomic<{self.item}>"


class Member(NamedTuple):
    name: str
    type: Type
    offset: int


@dataclass(frozen=True, eq=False, repr=False)
class Struct:
    name: str
    members: tuple[Member, ...]
    size: int
    """Without the items of an array whose buffer decides its length."""
    alignment: int

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Pointer:
    space: Space
    target: Type
    access: Access

    def __repr__(self) -> str:
        access = f", {self.access}" if self.space == "storage" else ""
        return f"ptr<{self.space}, {self.target}{access}>"


class TexelFormat(NamedTuple):
    channels: int
    kind: Literal["unorm", "snorm", "uint", "sint", "float"]
    bits: int

    @property
    def scalar(self) -> Scalar:
        return {"uint": U32, "sint": I32}.get(self.kind, F32)


_KINDS_BY_BITS = {
    8: ("unorm", "snorm", "uint", "sint"),
    16: ("unorm", "snorm", "uint", "sint", "float"),
    32: ("uint", "sint", "float"),
}
TEXEL_FORMATS = {
    f"{channels}{bits}{kind}": TexelFormat(len(channels), kind, bits)  # type: ignore[arg-type]
    for channels in ("r", "rg", "rgba")
    for bits, kinds in _KINDS_BY_BITS.items()
    for kind in kinds
} | {"bgra8unorm": TexelFormat(4, "unorm", 8)}


@dataclass(frozen=True, repr=False)
class Texture:
    dimension: Literal["1d", "2d", "2d_array", "3d", "cube", "cube_array"]
    scalar: Scalar
    format: str | None = None
    """Of a storage texture."""
    access: Access = "read"

    def __repr__(self) -> str:
        if self.format is None:
            return f"texture_{self.dimension}<{self.scalar}>"
        return f"texture_storage_{self.dimension}<{self.format}, {self.access}>"


@dataclass(frozen=True, repr=False)
class Sampler:
    def __repr__(self) -> str:
        return "sampler"


@dataclass(frozen=True, repr=False)
class Opaque:
    """A valid type that no argument can have, such as a depth texture."""

    name: str

    def __repr__(self) -> str:
        return self.name


Type = (
    Scalar | Abstract | Vec | Mat | Array | Atomic | Struct | Pointer | Texture | Sampler | Opaque
)


def rounded_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def alignment_of(type_: Type) -> int:
    match type_:
        case Vec(item, length):
            return size_of(item) * (2 if length == 2 else 4)
        case Mat(item) | Array(item):
            return alignment_of(item)
        case Struct():
            return type_.alignment
    return size_of(type_)


def stride_of(type_: Vec | Mat | Array) -> int:
    return rounded_up(size_of(type_.item), alignment_of(type_.item))


def size_of(type_: Type) -> int:
    match type_:
        case Vec() | Mat() | Array():
            return (type_.length or 0) * stride_of(type_)
        case Atomic(item):
            return item.size
        case Struct():
            return type_.size
    assert isinstance(type_, Scalar)
    return 4 if type_ is BOOL else type_.size


@lru_cache(maxsize=1024)
def leaves_of(type_: Type) -> tuple[Leaf, ...]:
    """The scalars of a concrete type in the order of memory, which for a matrix is by columns."""
    parts: list[tuple[int, Type]]
    match type_:
        case Vec() | Mat() | Array():
            stride = stride_of(type_)
            parts = [(number * stride, type_.item) for number in range(type_.length or 0)]
        case Struct():
            parts = [(member.offset, member.type) for member in type_.members]
        case Atomic(item):
            return item.leaves
        case _:
            assert isinstance(type_, Scalar)
            return type_.leaves
    return tuple(
        Leaf(start + offset, scalar) for start, part in parts for offset, scalar in leaves_of(part)
    )


def open_end(type_: Type) -> tuple[int, Array] | None:
    """The offset and type of the array whose buffer decides its length, if there is one."""
    offset = 0
    if isinstance(type_, Struct):
        _, type_, offset = type_.members[-1]
    return (offset, type_) if isinstance(type_, Array) and type_.length is None else None
