"""Users' functions as arguments of `kb.map` and the algorithms."""

from __future__ import annotations

import inspect
from collections.abc import Hashable
from types import CellType, FunctionType, ModuleType
from typing import Any

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._memory import load
from kernelbook.frontends.python._numbers import typed
from kernelbook.frontends.python._signature import ValueForm
from kernelbook.frontends.python._terms import Data, Static, Term, Tuple, Untyped, describe
from kernelbook.frontends.python._translate import inspect_result
from kernelbook.ir._types import Type
from kernelbook.runtime._binding import static_key
from kernelbook.runtime._host_data import type_of_value
from kernelbook.runtime._specialisation import remember

_settled: dict[Hashable, FunctionType] = {}
Result = Type | tuple[Type, ...]


def settled(function: Any) -> Any:
    """One object for all that a `lambda` or an inner `def` makes from the same values."""
    if type(function) is not FunctionType or "<" not in function.__qualname__:
        return function
    if not (function.__closure__ or function.__defaults__ or function.__kwdefaults__):
        identity = id(function.__code__), id(function.__globals__)
        return _settled.get(identity) or remember(_settled, identity, function, 256)
    if function.__kwdefaults__:
        return function
    code, defaults = function.__code__, function.__defaults__ or ()
    try:
        values = [cell.cell_contents for cell in function.__closure__ or ()]
        key = id(code), id(function.__globals__), *map(_key, values), *map(_key, defaults)
    except (ValueError, LookupError, RecursionError):  # It is not yet set, or may change.
        return function
    if (found := _settled.get(key)) is None:
        # With cells of its own, as the enclosing function may go on to change these.
        cells = tuple(CellType(settled(value)) for value in values)
        twin = FunctionType(code, function.__globals__, None, tuple(map(settled, defaults)), cells)
        twin.__annotations__, twin.__module__ = function.__annotations__, function.__module__
        found = remember(_settled, key, twin, 256)
    return found


def _key(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return type(value), *map(_key, value)
    if value is None or isinstance(value, ModuleType | type) or callable(value):
        return id(settled(value))
    if isinstance(value, Hashable) and type_of_value(value) is not None:
        return static_key(value)
    raise LookupError


def result_types(function: Any, *types: Type) -> Result:
    """Of a function that may return a tuple."""
    if not callable(function):
        raise TypeError(f"a function is needed first, not {function!r}")
    if isinstance(function, FunctionType):
        try:
            inspect.signature(function).bind(*types)
        except TypeError as error:
            count = f"{len(types)} argument{'s' * (len(types) != 1)}"
            raise TypeError(f"the function has to take {count} here: {error}") from None
    forms = [ValueForm(type_) for type_ in types]
    found: Result = inspect_result(name_of(function), _caller, function, forms, _types)
    return found


def result_type(function: Any, *types: Type) -> Type:
    if isinstance(found := result_types(function, *types), tuple):
        raise TypeError(f"`{name_of(function)}` returns a tuple; return a vector or a struct")
    return found


def _caller(function: Any, values: Any) -> Any:
    return function(*values)


def name_of(function: Any) -> str:
    name = str(getattr(function, "__name__", ""))
    return name if name.isidentifier() else "map"


def _types(ctx: Context, term: Term) -> Result:
    term = load(ctx, term)
    items = [load(ctx, each) for each in term.items] if isinstance(term, Tuple) else [term]
    found = []
    for item in items or [term]:
        value = typed(ctx, item) if isinstance(item, Untyped) else item
        if not isinstance(value, Data):
            raise TypeError(
                f"`{ctx.kernel}` returns {describe(item)}, which no array can hold; it has to "
                "return a number, a vector, a matrix or a struct"
            )
        found.append(value.type)
    return tuple(found) if isinstance(term, Tuple) else found[0]


class Retyped(Exception):
    """Something that a function uses was redefined, and it now returns another type."""


def unchanged(value: Any, expected: Any) -> Any:
    """In a kernel: `value`, or Retyped unless it is of the types that `expected()` gives."""
    raise NotImplementedError


@intrinsic(unchanged)
def _unchanged(ctx: Context, value: Term, expected: Term) -> Term:
    assert isinstance(expected, Static)
    if _types(ctx, value) != expected.value():
        raise Retyped
    return value
