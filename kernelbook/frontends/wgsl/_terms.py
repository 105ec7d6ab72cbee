"""What an expression evaluates to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kernelbook.frontends.wgsl._interface import Sampling
from kernelbook.frontends.wgsl._types import (
    Abstract,
    Array,
    Atomic,
    Mat,
    Sampler,
    Struct,
    Texture,
    Type,
    Vec,
)
from kernelbook.ir._nodes import Buffer, Const, Value
from kernelbook.ir._types import Scalar

Element = Scalar | Abstract


@dataclass(frozen=True, eq=False, slots=True)
class Data:
    type: Type
    leaves: tuple[Any, ...]
    """In the order of `leaves_of`: all Python numbers if it is a const-expression or depends on
    overrides alone, or else all IR values. Only the former may be abstract."""

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.leaves[0], Value)

    @property
    def values(self) -> tuple[Value, ...]:
        """Of a concrete type."""
        if not self.is_constant:
            return self.leaves
        pairs: Iterable[tuple[Any, Any]] = zip(elements_of(self.type), self.leaves, strict=True)
        return tuple(Const(scalar, value=number) for scalar, number in pairs)

    def at_run_time(self) -> Data:
        """The same concrete value, but no const-expression, as `let` and parameters hold it."""
        return Data(self.type, self.values)

    def part(self, number: int) -> Data:
        """A component, a column, an item or a member."""
        if isinstance(self.type, Struct):
            *before, type_ = (member.type for member in self.type.members[: number + 1])
            start = sum(len(elements_of(earlier)) for earlier in before)
        else:
            assert isinstance(self.type, Vec | Mat | Array)
            type_ = self.type.item
            start = number * len(elements_of(type_))
        return Data(type_, self.leaves[start : start + len(elements_of(type_))])

    def swizzled(self, components: Sequence[int]) -> Data:
        assert isinstance(self.type, Vec)
        item = self.type.item
        leaves = tuple(self.leaves[number] for number in components)
        return Data(item if len(leaves) == 1 else Vec(item, len(leaves)), leaves)


@dataclass(frozen=True, eq=False)
class BoundTexture:
    """See `Texels`. The buffer's element is the texture's scalar, and the extents are i32."""

    type: Texture
    buffer: Buffer
    channels: int
    width: Value
    height: Value
    depth: Value


@dataclass(frozen=True, eq=False)
class BoundSampler:
    sampling: Sampling
    type: Sampler = Sampler()  # noqa: RUF009


Operand = Data | BoundTexture | BoundSampler


def joined(type_: Type, parts: Sequence[Data]) -> Data:
    """The parts already have the types that `type_` gives them."""
    constant = all(part.is_constant for part in parts)
    leaves = (leaf for part in parts for leaf in (part.leaves if constant else part.values))
    return Data(type_, tuple(leaves))


@lru_cache(maxsize=1024)
def elements_of(type_: Type) -> tuple[Element, ...]:
    """The type of each leaf."""
    match type_:
        case Vec() | Mat() | Array():
            return elements_of(type_.item) * (type_.length or 0)
        case Struct():
            return tuple(leaf for member in type_.members for leaf in elements_of(member.type))
        case Atomic(item):
            return (item,)
    assert isinstance(type_, Element)
    return (type_,)


def element_of(type_: Type) -> Element | None:
    """What a scalar, a vector, a matrix or an array of those is made of."""
    while isinstance(type_, Vec | Mat | Array):
        type_ = type_.item
    return type_ if isinstance(type_, Element) else None


def with_element(type_: Type, element: Element) -> Type:
    match type_:
        case Vec(_, length):
            return Vec(element, length)
        case Mat(column, length):
            return Mat(Vec(element, column.length), length)
        case Array(item, length):
            return Array(with_element(item, element), length)
    return element
