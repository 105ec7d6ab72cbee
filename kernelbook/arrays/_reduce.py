"""`kb.reduce` and `kb.mapreduce`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import as_array
from kernelbook.arrays._folding import Arrays, axis_in, grid_of, to_array, to_host
from kernelbook.arrays._functions import Retyped, settled
from kernelbook.arrays._rules import Function, users_rule
from kernelbook.backends._contract import Shape
from kernelbook.ir._nodes import Number
from kernelbook.ir._types import Type
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._host_data import numbers_of


def reduce(op: Function, a: Any, init: Any = None, *, axis: int | None = None) -> Any:
    """Combines `init` and the elements of `a`, in order, with the associative `op(x, y)`.

    It gives a value on the host, or with `axis` a device array.
    """
    return _reduce("kb.reduce", None, op, (as_array(a, "the array of kb.reduce"),), init, axis)


def mapreduce(
    f: Function, op: Function, a: Any, init: Any = None, *, axis: int | None = None
) -> Any:
    """`kb.reduce` of `f(x)`, in one pass. If `a` is a tuple of arrays, `f` takes one of each."""
    arrays = _alike(a) if isinstance(a, tuple) else (as_array(a, "the array of kb.mapreduce"),)
    return _reduce("kb.mapreduce", function_for(f, "kb.mapreduce"), op, arrays, init, axis)


def function_for(given: Any, user: str) -> Function:
    if not callable(given):
        raise TypeError(
            f"{user} needs a function, such as `operator.add` or a lambda, where it got a "
            f"{type(given).__name__}; check the order of the arguments"
        )
    function: Function = settled(given)
    return function


def together(given: tuple[Any, ...], what: str) -> Arrays:
    """As device arrays, with host data beside the first that is one already."""
    device = next((each.device for each in given if isinstance(each, Array)), None)
    arrays = tuple(as_array(each, what, device) for each in given)
    for other in arrays:
        if other.device is not arrays[0].device:
            raise ValueError(
                f"{what} lives on {other.device}, but another on {arrays[0].device}\n"
                f'Move it with `.to("{arrays[0].device.backend}")`.'
            )
    return arrays


def _alike(given: tuple[Any, ...]) -> Arrays:
    if given and all(type(each) is Array and each._layout is given[0]._layout for each in given):
        return given
    if not given:
        raise ValueError("kb.mapreduce needs at least one array, not an empty tuple")
    arrays = together(given, "an array of kb.mapreduce")
    if len({grid_of(each._layout) for each in arrays}) > 1:
        shapes = " and ".join(str(each.shape) for each in arrays)
        raise ValueError(f"the arrays of kb.mapreduce need one shape, not {shapes}")
    return arrays


def _reduce(
    user: str, f: Function | None, op: Function, arrays: Arrays, init: Any, axis: Any
) -> Any:
    layouts = tuple([a._layout for a in arrays])
    elements = tuple([layout.element for layout in layouts])
    rule = users_rule(f, function_for(op, user), elements, init.__class__)
    numbers = () if init is None else numbers_of(init, rule.result, f"`init` of {user}")
    shape: Shape = ()
    if axis is not None:
        axis = axis_in(axis, len(shape := grid_of(layouts[0])))
        shape = shape[:axis] + shape[axis + 1 :]
    if not layouts[0].size:
        if init is None and all(shape):
            raise ValueError(f"{user} of no elements has no value; give it an `init`")
        value = _on_the_host(numbers, rule.result)
        return value if axis is None else filled(layouts[0].connection, shape, rule.result, value)
    try:
        if axis is None:
            return to_host(rule, layouts, init is not None)(arrays, init)
        return to_array(rule, layouts, init is not None, axis, shape, False)(arrays, init)
    except Retyped:
        users_rule.cache_clear()
    return _reduce(user, f, op, arrays, init, axis)


def _on_the_host(numbers: Sequence[Number], type_: Type) -> Any:
    value = np.zeros(1, type_.dtype)
    for leaf, number in zip(type_.leaves, numbers, strict=False):
        np.ndarray((), leaf.type.dtype, value, leaf.offset)[()] = number
    return value[0]


def filled(connection: Connection, shape: Shape, element: Type, value: Any) -> Array:
    out = Array(connection, (*shape, *element.dtype.shape), element)
    if out.size:
        out[...] = value
    return out
