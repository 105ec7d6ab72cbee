"""Facts about types that follow from all of their parts."""

from __future__ import annotations

from functools import lru_cache

from kernelbook.frontends.wgsl._types import (
    Abstract,
    Array,
    Atomic,
    Mat,
    Struct,
    Type,
    Vec,
    open_end,
)
from kernelbook.ir._types import Scalar

MOST_LEAVES = 64
"""A larger value that is not constant is kept in memory, and copied by a loop."""


def parts_of(type_: Type) -> list[Type]:
    if isinstance(type_, Struct):
        return [member.type for member in type_.members]
    return [type_.item] if isinstance(type_, Vec | Mat | Array | Atomic) else []


@lru_cache(maxsize=1024)
def types_in(type_: Type) -> tuple[Type, ...]:
    """Itself, and its parts however deep."""
    inner = (each for part in parts_of(type_) for each in types_in(part))
    return tuple(dict.fromkeys((type_, *inner)))


@lru_cache(maxsize=1024)
def depth_of(type_: Type) -> int:
    return 1 + max(map(depth_of, parts_of(type_)), default=0)


@lru_cache(maxsize=1024)
def leaf_count(type_: Type) -> int:
    if isinstance(type_, Vec | Mat | Array):
        return (type_.length or 0) * leaf_count(type_.item)
    return sum(map(leaf_count, parts_of(type_))) or 1


def is_plain(type_: Type) -> bool:
    """It can lie in memory."""
    return isinstance(type_, Scalar | Abstract | Vec | Mat | Array | Atomic | Struct)


@lru_cache(maxsize=1024)
def is_constructible(type_: Type) -> bool:
    """It can be loaded, stored, passed and returned."""
    has_atomics = any(isinstance(part, Atomic) for part in types_in(type_))
    return is_plain(type_) and not has_atomics and open_end(type_) is None
