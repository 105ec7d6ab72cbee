"""Users' materials: which version of a function counts, and what to say when one is wrong."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from kernelbook._errors import CompileError

_kept: WeakKeyDictionary[FunctionType, FunctionType] = WeakKeyDictionary()


def is_own(make: Any) -> bool:
    """Of a material's class or function."""
    return str(make.__module__).partition(".")[0] != "kernelbook"


def maker_of(material: Any) -> Any:
    """Its class or function."""
    return material if isinstance(material, FunctionType) else type(material)


def newest(function: FunctionType) -> FunctionType:
    """A material's function, or what has since been defined under its name."""
    newer = function.__globals__.get(function.__name__)
    if not isinstance(newer, FunctionType) or not (
        newer.__qualname__ == function.__qualname__ == function.__name__
    ):
        return function
    old, new = function.__code__, newer.__code__
    # A loop's turns, or two places in one cell, make different functions that share a name.
    is_beside = old.co_filename == new.co_filename and old.co_firstlineno != new.co_firstlineno
    return function if old is new or is_beside else newer


def checked_function(function: FunctionType) -> FunctionType:
    """One that has been redefined already was asked for on purpose, so it stays as it is."""
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise TypeError(
            "a material's function takes one argument, the surface, but this one is "
            f"`{function.__name__}{inspect.signature(function)}`"
        ) from None
    return as_it_is(function)


def as_it_is(function: FunctionType) -> FunctionType:
    """Itself, or if its name stands for another function, a copy that ignores that."""
    if newest(function) is function:
        return function
    if function not in _kept:
        _kept[function] = nameless(function)
    return _kept[function]


def nameless(function: FunctionType) -> FunctionType:
    """A copy that no definition of its name replaces."""
    parts = function.__globals__, function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, *parts)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__annotations__ = function.__annotations__
    copy.__qualname__ = f"<earlier>.{function.__name__}"
    return copy


def explained(error: CompileError, makers: Iterable[Any]) -> CompileError:
    """A wrong result is found only inside the path tracer, whose lines mean nothing to a user."""
    suspects = sorted({f"`{make.__name__}`" for make in makers if is_own(make)})
    if not suspects or f'File "{Path(__file__).parents[1]}' not in str(error):
        return error
    return CompileError(
        f"the path tracer cannot use what {' or '.join(suspects)} returns\n"
        f"  {str(error).splitlines()[0]}\n"
        "A material's function returns a material, such as `kb.Diffuse(…)`, or a colour. A "
        "material's `evaluate(wo, wi)` returns `(vec3, pdf)`, its `sample(wo, u, choice)` "
        "`(wi, vec3, pdf, eta)`, and its `albedo()` a vec3."
    )
