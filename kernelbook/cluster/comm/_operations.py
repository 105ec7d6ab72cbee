"""The operations of reductions: their names, the types that they take, and their identities."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from kernelbook.cluster.comm._forms import NUMBER, Form, Number


def _unless_nan(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: x if x != x else y if y != y else choose(x, y)


_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "min": _unless_nan(min),
    "max": _unless_nan(max),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "sum": (operator.add, np.add, sum, np.sum),
    "prod": (operator.mul, np.multiply, math.prod, np.prod),
    "min": (min, np.minimum, np.min),
    "max": (max, np.maximum, np.max),
    "and": (operator.and_, np.bitwise_and),
    "or": (operator.or_, np.bitwise_or),
    "xor": (operator.xor, np.bitwise_xor),
}
_KINDS = {"sum": "iufc", "prod": "biufc", "min": "biuf", "max": "biuf"}
"""Of NumPy, that each takes. The bitwise ones take booleans and integers."""
_ON_BOOLEANS = {"prod": "and", "min": "and", "max": "or"}
_NUMBER_KINDS = {bool: "i", int: "i", float: "f", complex: "c"}


def operation_for(op: Any, form: Form) -> str:
    """The name of `op`, which has to suit that value."""
    name = op if type(op) is str and op in _FUNCTIONS else _name_of(op)
    if form.kind != NUMBER:
        _check_type(name, form.dtype)
    elif _NUMBER_KINDS[type(form.detail)] not in _KINDS.get(name, "biu"):
        raise TypeError(f'the op "{name}" does not take {form}')
    return name


def _name_of(op: Any) -> str:
    for name, functions in _FUNCTIONS.items():
        if any(op is function for function in functions) or (isinstance(op, str) and op == name):
            return name
    names = ", ".join(f'"{name}"' for name in _FUNCTIONS)
    hint = "; for a function of your own, `allgather` and then `kb.reduce`" * callable(op)
    raise ValueError(f"`op` is one of {names}, not {op!r}{hint}")


def _check_type(name: str, dtype: np.dtype[Any]) -> None:
    if dtype.names:
        for field in dtype.names:
            _check_type(name, dtype[field].base)
    elif dtype.kind == "b" and name == "sum":
        raise TypeError('booleans have no sum of their own type; use op="or", or `.astype(i32)`')
    elif dtype.kind not in _KINDS.get(name, "biu"):
        raise TypeError(f'the op "{name}" does not take {dtype}')


def for_type(name: str, dtype: np.dtype[Any]) -> tuple[str, np.dtype[Any]]:
    """Libraries know booleans only as bytes."""
    if dtype.kind == "b":
        return _ON_BOOLEANS.get(name, name), np.dtype(np.uint8)
    return name, dtype


def fold(name: str, numbers: list[Number], like: Number) -> Number:
    """In the order of the ranks. Of none it is the identity, of the type of `like`."""
    if numbers:
        return reduce(_ON_NUMBERS[name], numbers)
    if name in ("min", "max"):
        return math.inf if name == "min" else -math.inf
    return type(like)({"prod": 1, "and": -1}.get(name, 0))


def fill_with_identity(name: str, array: np.ndarray[Any, Any]) -> None:
    dtype = array.dtype
    if dtype.names:
        for field in dtype.names:
            fill_with_identity(name, array[field])
    elif dtype.kind == "b":
        array[...] = _ON_BOOLEANS.get(name, name) == "and"
    elif dtype.kind in "iu" and name in ("min", "max", "and"):
        limits = np.iinfo(dtype)
        array[...] = {"min": limits.max, "max": limits.min, "and": ~dtype.type(0)}[name]
    else:
        array[...] = fold(name, [], 0)
