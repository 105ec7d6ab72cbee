"""What an annotation means as a type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelbook.ir._types import (
    BOOL,
    F32,
    I32,
    FixedArray,
    Scalar,
    Struct,
    Type,
    Vector,
    matrix,
    scalar_of,
)
from kernelbook.lang._types import ArrayOf, Composite

MOST_AXES = 4
_PYTHON_TYPES: dict[Any, Scalar] = {int: I32, float: F32, bool: BOOL}


@dataclass(frozen=True)
class ArrayType:
    element: Type
    ndim: int

    def __repr__(self) -> str:
        return f"Array[{self.element}{'' if self.ndim == 1 else f', {self.ndim}'}]"


@dataclass(frozen=True)
class Bundle:
    """A struct with array fields. It refers to its arrays, so it has no layout in memory."""

    owner: type
    fields: tuple[tuple[str, Declared], ...]

    def __repr__(self) -> str:
        return self.owner.__name__


class Provided(Bundle):
    """A class whose `_kernel_argument(device)` gives the struct that a kernel gets in its place.

    That struct's class names it as `_stands_for`. The object keeps what it gave in `_ready[device]`
    for as long as that is up to date.
    """


Declared = Type | ArrayType | Bundle
Lookup = Callable[[dict[str, Any], str], Any]
"""Reads a global name. A compiler passes one that also notes what it read."""


@dataclass
class StructDefinition:
    annotations: dict[str, Any]
    defaults: dict[str, Any]
    namespace: dict[str, Any] = field(default_factory=dict)
    """Where a later definition of the same name would replace this one."""


def definition_of(candidate: Any) -> StructDefinition | None:
    return vars(candidate).get("_definition") if isinstance(candidate, type) else None


def declared_type(annotation: Any, lookup: Lookup = dict.get) -> Declared:
    """Raises TypeError if it is not a type of the kernel language."""
    if isinstance(annotation, ArrayOf):
        element = declared_type(annotation._element, lookup)
        if isinstance(element, ArrayType | Bundle):
            raise TypeError(f"an array's elements cannot hold arrays, as {element} does")
        if type(annotation._axes) is not int or not 1 <= annotation._axes <= MOST_AXES:
            raise TypeError(
                f"in {annotation!r} the second part is the number of axes, from 1 to {MOST_AXES}"
            )
        return ArrayType(element, annotation._axes)
    if isinstance(annotation, np.dtype):
        return type_of_dtype(annotation)
    if definition := definition_of(annotation):
        newer = lookup(definition.namespace, annotation.__name__)
        return struct_type(newer if definition_of(newer) else annotation, lookup)
    if isinstance(annotation, type):
        if hasattr(annotation, "_kernel_argument"):
            return Provided(annotation, ())
        if annotation in _PYTHON_TYPES:
            return _PYTHON_TYPES[annotation]
        if issubclass(annotation, Composite):
            return annotation._ir_type
        if annotation in np.sctypeDict.values() and (scalar := scalar_of(np.dtype(annotation))):
            return scalar
    name = getattr(annotation, "__name__", None) or repr(annotation)
    raise TypeError(f"`{name}` is not a type of the kernel language")


def struct_type(owner: type, lookup: Lookup = dict.get) -> Struct | Bundle:
    definition = definition_of(owner)
    assert definition is not None
    fields = tuple((name, declared_type(a, lookup)) for name, a in definition.annotations.items())
    plain = tuple((name, t) for name, t in fields if not isinstance(t, ArrayType | Bundle))
    return (
        Struct(owner.__name__, plain, owner) if len(plain) == len(fields) else Bundle(owner, fields)
    )


def owner_of(dtype: np.dtype[Any]) -> Any:
    """The struct class that a dtype came from, or None."""
    return dtype.metadata.get("struct") if dtype.metadata else None


def type_of_dtype(dtype: np.dtype[Any]) -> Type:
    """The type whose values have the fields and shape of a NumPy dtype."""
    if dtype.shape:
        item = type_of_dtype(np.dtype((dtype.base, dtype.shape[1:])))
        length = dtype.shape[0]
        if isinstance(item, Scalar) and 2 <= length <= 4:
            return Vector(item, length)
        return matrix(length) if item == Vector(F32, length) else FixedArray(item, length)
    if dtype.names:
        owner = owner_of(dtype)
        fields = tuple((name, type_of_dtype(dtype[name])) for name in dtype.names)
        return Struct(owner.__name__ if owner else "record", fields, owner)
    scalar = scalar_of(dtype)
    if scalar is None:
        raise TypeError(f"kernels have no type for {dtype}; use booleans, integers or floats")
    return scalar
