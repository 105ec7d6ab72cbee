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
    if newest(function) is function:
        return function
    if function not in _kept:
        parts = function.__globals__, function.__name__, function.__defaults__, function.__closure__
        kept = _kept[function] = FunctionType(function.__code__, *parts)
        kept.__kwdefaults__ = function.__kwdefaults__
        kept.__annotations__ = function.__annotations__
        kept.__qualname__ = f"<earlier>.{function.__name__}"
    return _kept[function]


def explained(error: CompileError, materials: Iterable[Any]) -> CompileError:
    """A wrong result is found only inside the path tracer, whose lines mean nothing to a user."""
    makers = (each if isinstance(each, FunctionType) else type(each) for each in materials)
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
