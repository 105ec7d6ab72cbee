"""A kernel's parameters, and the forms in which a launch's arguments reach the compiler."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from kernelbook.frontends._complaints import compile_error, suggestion
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._names import annotation_of
from kernelbook.ir._types import Type
from kernelbook.lang._annotations import Declared, declared_type
from kernelbook.lang._types import TYPE_NAMES, ArrayAnnotation, Const


@dataclass(frozen=True)
class Parameter:
    name: str
    declared: Declared | None
    """None if it takes its argument's type."""
    is_const: bool = False


@dataclass(frozen=True)
class ValueForm:
    type: Type


@dataclass(frozen=True)
class ArrayForm:
    element: Type
    ndim: int
    buffer: int
    """Arrays that overlap share a number."""
    strided: bool = False
    wide: bool = False
    step: int | None = None
    """The stride of a strided array's last axis, if it is short enough for vector loads."""


@dataclass(frozen=True)
class StaticForm:
    key: Hashable
    value: Any = field(compare=False)
    type: Type | None = None


@dataclass(frozen=True)
class TupleForm:
    items: tuple[Form, ...]
    owner: type | None = None
    names: tuple[str, ...] = ()
    is_provided: bool = False


@dataclass(frozen=True)
class ConvertedForm:
    """A value of another language, of which `convert` makes `count` numbers."""

    convert: Callable[[Any], Sequence[Any]]
    count: int


Form = ValueForm | ArrayForm | StaticForm | TupleForm | ConvertedForm
_GENERIC = (None, Any, object, Callable, np.ndarray, tuple, ArrayAnnotation)


def parameters_of(function: FunctionType, dependencies: Dependencies) -> list[Parameter]:
    definition = definition_of(function)
    arguments = definition.node.args
    if node := arguments.vararg or arguments.kwarg:
        problem, fix = "a kernel cannot take `*` or `**` parameters", "Name each parameter."
        raise compile_error(function.__name__, problem, definition.span(node), fix)
    parameters = []
    for node in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
        try:
            annotation = annotation_of(function, definition, node.arg, dependencies)
            is_const = isinstance(annotation, Const)
            declared = _declared(annotation._of if is_const else annotation, dependencies, is_const)
        except (TypeError, NameError, SyntaxError, AttributeError) as error:
            usual = "Use a type such as `f32`, `vec3` or `Array[f32, 2]`, or no annotation."
            fix = suggestion(getattr(error, "name", None) or "", TYPE_NAMES, usual)
            span = definition.span(node.annotation or node)
            problem = f"parameter `{node.arg}`: {error}"
            raise compile_error(function.__name__, problem, span, fix) from None
        parameters.append(Parameter(node.arg, declared, is_const))
    return parameters


def _declared(annotation: Any, dependencies: Dependencies, is_const: bool) -> Declared | None:
    origin = typing.get_origin(annotation) or annotation
    if any(origin is generic for generic in _GENERIC) or (is_const and origin is str):
        return None
    if inspect.isclass(origin) and issubclass(origin, ArrayAnnotation):
        return None
    return declared_type(annotation, dependencies.name)
