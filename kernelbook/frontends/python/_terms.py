"""What an expression of the kernel language evaluates to while it is being compiled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from kernelbook.ir._nodes import Address, Buffer, Const, Slot, Value
from kernelbook.ir._types import Scalar, Type


@dataclass(frozen=True, eq=False)
class Literal:
    """A number that has no type until it meets one."""

    value: int | float

    @property
    def values(self) -> list[int | float]:
        return [self.value]


@dataclass(frozen=True, eq=False)
class Either:
    """A choice at run time between literals, which is as free of a type as they are."""

    condition: Value
    then: Literal | Either
    otherwise: Literal | Either

    @property
    def values(self) -> list[int | float]:
        return self.then.values + self.otherwise.values


@dataclass(frozen=True, eq=False)
class Data:
    """A scalar, vector, matrix or struct."""

    type: Type
    leaves: tuple[Value, ...]

    @property
    def value(self) -> Value:
        (only,) = self.leaves
        return only

    @property
    def scalar(self) -> Scalar:
        return self.leaves[0].type


def data(value: Value) -> Data:
    return Data(value.type, (value,))


@dataclass(frozen=True, eq=False)
class Tuple:
    """A tuple, or, if it has an owner, a struct with array fields."""

    items: tuple[Term, ...]
    owner: type | None = None
    names: tuple[str, ...] = ()

    def of(self, items: Any) -> Tuple:
        return replace(self, items=tuple(items))


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that exists only at compile time: a function, type, module or string."""

    value: Any


@dataclass(frozen=True, eq=False)
class Text:
    """An f-string: its plain pieces, and its values with their format specifications."""

    pieces: tuple[str | tuple[Term, str], ...]


@dataclass(eq=False)
class Array:
    name: str
    buffer: Buffer
    element: Type
    shape: tuple[Value, ...]
    offset: Value | None = None
    """With `strides`, for an array that is not all of its buffer in C order."""
    strides: tuple[Value, ...] = ()
    wide: bool = False
    """Byte offsets need 64 bits."""


@dataclass(frozen=True, eq=False)
class Row:
    """An array with some of its leading indices given."""

    array: Array
    indices: tuple[Term, ...]


@dataclass(eq=False)
class Variable:
    type: Type
    slots: tuple[Slot, ...]
    rule: str = "store"
    """What may be assigned: `store` converts as an array's element does, `strict` refuses to
    lose integer bits, and `widen` changes the type to suit."""


@dataclass(frozen=True, eq=False)
class Element:
    """A part of a buffer."""

    type: Type
    at: Address


@dataclass(frozen=True, eq=False)
class Chosen:
    """One of several places, picked at run time."""

    type: Type
    index: Value
    options: tuple[Place, ...]


Untyped = Literal | Either
Place = Variable | Element | Chosen
Term = Untyped | Data | Tuple | Static | Text | Array | Row | Place


def constant_of(term: Term) -> Any:
    """The Python number that a term is known to be at compile time, else None."""
    if isinstance(term, Literal):
        return term.value
    if isinstance(term, Data) and isinstance(term.type, Scalar) and isinstance(term.value, Const):
        return term.value.value
    return None


def describe(term: Term) -> str:
    """The term's type, for a message."""
    match term:
        case Literal(value):
            return f"the number {value!r}"
        case Either():
            return "a number"
        case Tuple(items, owner):
            return owner.__name__ if owner else f"a tuple of {len(items)}"
        case Static(None):
            return "None"
        case Static(str()) | Text():
            return "a string"
        case Static(value):
            name = getattr(value, "__name__", None)
            return f"`{name}`" if isinstance(name, str) else f"a Python {type(value).__name__}"
        case Array():
            return f"the array `{term.name}`"
        case Row(array):
            return f"a row of the array `{array.name}`"
    return str(term.type)
