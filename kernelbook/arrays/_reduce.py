"""`kb.reduce` and `kb.mapreduce`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._assignment import check_together
from kernelbook.arrays._creation import as_array
from kernelbook.arrays._elementwise import outer_shape
from kernelbook.arrays._folding import (
    Arrays,
    Layouts,
    axis_in,
    to_array,
    to_host,
    whole_axis,
)
from kernelbook.arrays._functions import Retyped, settled
from kernelbook.arrays._repetition import repeatable
from kernelbook.arrays._rules import Function, users_rule
from kernelbook.backends._contract import Shape
from kernelbook.ir._nodes import Number
from kernelbook.ir._types import Type
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._host_data import numbers_of
from kernelbook.runtime._specialisation import remember

_Run = Callable[[Arrays, Any], Any]
_ready: dict[Hashable, _Run] = {}
_layout_of = operator.attrgetter("_layout")


@repeatable("kb.reduce")
def reduce(op: Function, a: Any, init: Any = None, *, axis: int | None = None) -> Any:
    """Combines `init` and the elements of `a`, in order, with the associative `op(x, y)`.

    It gives a value on the host, or with `axis` a device array.
    """
    return _reduce("kb.reduce", None, op, (a,), init, axis)


@repeatable("kb.mapreduce")
def mapreduce(
    f: Function, op: Function, a: Any, init: Any = None, *, axis: int | None = None
) -> Any:
    """`kb.reduce` of `f(x)`, in one pass. If `a` is a tuple of arrays, `f` takes one of each."""
    return _reduce("kb.mapreduce", settled(f), op, a if type(a) is tuple else (a,), init, axis)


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
    check_together(arrays)
    return arrays


def _reduce(user: str, f: Any, op: Any, given: tuple[Any, ...], init: Any, axis: Any) -> Any:
    op, arrays = settled(op), given
    if axis is not None:
        axis = whole_axis(axis)
    try:
        run = _ready[f, op, init.__class__, axis, *map(_layout_of, given)]
    except (LookupError, AttributeError, TypeError):
        arrays = together(given, f"an array of {user}")
        run = _prepared(user, f, op, tuple(map(_layout_of, arrays)), init, axis)
    try:
        return run(arrays, init)
    except Retyped:
        users_rule.cache_clear()
        _ready.clear()
    return _reduce(user, f, op, arrays, init, axis)


def _prepared(user: str, f: Any, op: Any, layouts: Layouts, init: Any, axis: int | None) -> _Run:
    key = f, op, init.__class__, axis, *layouts
    if len(shapes := {outer_shape(layout) for layout in layouts}) != 1:
        given = " and ".join(str(layout.shape) for layout in layouts) or "an empty tuple"
        raise ValueError(f"{user} needs arrays of one shape, not {given}")
    f = f if user == "kb.reduce" else function_for(f, user)
    elements = tuple(layout.element for layout in layouts)
    rule = users_rule(f, function_for(op, user), elements, init.__class__)
    numbers = () if init is None else numbers_of(init, rule.result, f"`init` of {user}")
    shape: Shape = ()
    if axis is not None:
        axis = axis_in(axis, len(shape := shapes.pop()))
        shape = shape[:axis] + shape[axis + 1 :]
    if not layouts[0].size:
        if init is None and all(shape):
            raise ValueError(f"{user} of no elements has no value; give it an `init`")
        value, connection = _on_the_host(numbers, rule.result), layouts[0].connection
        return lambda *_: value if axis is None else filled(connection, shape, rule.result, value)
    if axis is None:
        return remember(_ready, key, to_host(rule, layouts, init is not None))
    return remember(_ready, key, to_array(rule, layouts, init is not None, axis, shape, False))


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
