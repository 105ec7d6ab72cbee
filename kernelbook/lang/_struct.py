"""`@kb.struct`, and what its classes and instances do on the host."""

from __future__ import annotations

import copy
import inspect
import sys
from typing import Any, TypeVar

import numpy as np

from kernelbook.lang._annotations import (
    ArrayType,
    Bundle,
    StructDefinition,
    declared_type,
    definition_of,
    struct_type,
)
from kernelbook.lang._types import TYPE_NAMES, Composite

T = TypeVar("T", bound=type)


def struct(cls: T) -> T:
    """Makes a class with annotated fields a type of the kernel language.

    It gets a constructor that takes the fields by position or name; those left out are their
    defaults, or zero. Its methods can be called in kernels. `.dtype` is its NumPy layout.
    """
    if not isinstance(cls, type):
        raise TypeError("@kb.struct goes on a class with annotated fields")
    if "__init__" in vars(cls) or cls.__bases__ != (object,):
        raise TypeError(
            f"struct {cls.__name__} cannot have a base class or an __init__; its constructor "
            "takes the fields, and a @staticmethod can offer another"
        )
    frame = sys._getframe(1)
    users = {**frame.f_globals, **frame.f_locals}
    hidden = {id(users[name]): ours for name, ours in TYPE_NAMES.items() if name in users}
    annotations = {}
    for name, annotation in inspect.get_annotations(cls).items():
        if isinstance(annotation, str):
            annotation = eval(annotation, users | TYPE_NAMES)
        try:
            declared_type(annotation)
        except TypeError as error:
            if (annotation := hidden.get(id(annotation))) is None:
                fix = "use one such as `f32`, `vec3` or `Array[f32]`"
                raise TypeError(
                    f"field `{name}` of struct {cls.__name__}: {error}; {fix}"
                ) from None
        annotations[name] = annotation
    if not annotations:
        raise TypeError(f"struct {cls.__name__} has no fields; annotate one, such as `x: f32`")
    defaults = {name: vars(cls)[name] for name in annotations if name in vars(cls)}
    namespace = frame.f_globals if cls.__qualname__ == cls.__name__ else {}
    members = {"__init__": _initialise, "__repr__": _describe, "dtype": _Layout()}
    for name, member in members.items():
        if name not in vars(cls):
            setattr(cls, name, member)
    cls._definition = StructDefinition(annotations, defaults, namespace)  # type: ignore[attr-defined]
    return cls


class _Layout:
    def __get__(self, instance: Any, owner: type) -> np.dtype[Any]:
        declared = struct_type(owner)
        if isinstance(declared, Bundle):
            raise AttributeError(f"struct {owner.__name__} refers to arrays, so it has no dtype")
        return declared.dtype


def fields_given(owner: type, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Matches a constructor's arguments with the fields."""
    definition = definition_of(owner)
    assert definition is not None
    names = list(definition.annotations)
    given = dict(zip(names, args, strict=False))
    wrong = [name for name in kwargs if name not in names or name in given]
    if wrong or len(args) > len(names):
        problem = f"got `{wrong[0]}`" if wrong else f"got {len(args)} arguments"
        raise TypeError(f"{owner.__name__}() takes {', '.join(names)}, once each, but {problem}")
    return given | kwargs


def _initialise(self: Any, /, *args: Any, **kwargs: Any) -> None:
    definition = self._definition
    given = fields_given(type(self), args, kwargs)
    for name, annotation in definition.annotations.items():
        if name in given:
            value = given[name]
        elif name in definition.defaults:
            value = copy.deepcopy(definition.defaults[name])
        else:
            value = _zero(annotation)
        is_composite = isinstance(annotation, type) and issubclass(annotation, Composite)
        setattr(self, name, annotation(value) if is_composite else value)


def _zero(annotation: Any) -> Any:
    return None if isinstance(declared_type(annotation), ArrayType) else annotation()


def _describe(self: Any) -> str:
    fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._definition.annotations)
    return f"{type(self).__name__}({fields})"
