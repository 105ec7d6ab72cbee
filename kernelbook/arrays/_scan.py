"""`kb.scan`, and an array's `cumsum`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import as_array
from kernelbook.arrays._elementwise import outer_shape
from kernelbook.arrays._folding import Arrays, axis_in, to_array
from kernelbook.arrays._functions import Retyped
from kernelbook.arrays._reduce import function_for
from kernelbook.arrays._repetition import repeatable
from kernelbook.arrays._rules import Function, Rule, arithmetic_rule, number_type, users_rule
from kernelbook.arrays.kernels._operators import add
from kernelbook.ir._types import Scalar, Struct
from kernelbook.runtime._host_data import numbers_of
from kernelbook.runtime._layout import Layout

_Scan = Callable[[Arrays, Any], Array]


@repeatable("kb.scan")
def scan(
    a: Any,
    op: Function | None = None,
    exclusive: bool = False,
    init: Any = None,
    *,
    axis: int | None = None,
) -> Array:
    """The running results of the associative `op(x, y)`, or running sums, after `init` if given.

    An `exclusive` scan leaves each element out of its own result, so it starts with `init`, which
    for sums is 0. Without `axis` the array is flattened.
    """
    a = as_array(a, "the array of kb.scan")
    layout = a._layout
    if exclusive and init is None:
        if op not in (None, operator.add, np.add) or isinstance(layout.element, Struct):
            raise ValueError(
                "an exclusive kb.scan with an operator of your own needs its first value; pass "
                "`init=`, such as 1 for a product"
            )
        init = np.zeros(components, int) if (components := layout.element.dtype.shape) else 0
    op = op if op is None else function_for(op, "kb.scan")
    axis = axis if axis is None else axis_in(axis, len(outer_shape(layout)))
    rule, run = _prepared(layout, op, bool(exclusive), init.__class__, axis)
    if init is not None:
        numbers_of(init, rule.result, "`init` of kb.scan")
    try:
        return run((a,), init)
    except Retyped:
        users_rule.cache_clear()
        _prepared.cache_clear()
    return scan(a, op, exclusive, init, axis=axis)


@lru_cache(maxsize=256)
def _prepared(
    layout: Layout, op: Function | None, exclusive: bool, init: type, axis: int | None
) -> tuple[Rule, _Scan]:
    element = layout.element
    if op is None and isinstance(element, Scalar):
        wider = users_rule(None, add, (element,), init).type
        is_same = wider is element or not issubclass(init, np.number | float)
        rule = arithmetic_rule("sum", element, None if is_same else number_type(wider.dtype, ""))
    else:
        rule = users_rule(None, op or add, (element,), init)
    rule = rule.but(is_exclusive=exclusive)
    return rule, _by_rule(rule, layout, init is not type(None), axis)


def _by_rule(rule: Rule, layout: Layout, has_init: bool, axis: int | None) -> _Scan:
    shape = (math.prod(outer_shape(layout)),) if axis is None else outer_shape(layout)
    if layout.size:
        return to_array(rule, (layout,), has_init, axis, shape, True)
    return lambda *_: Array(layout.connection, (*shape, *rule.result.dtype.shape), rule.result)


@repeatable("cumsum")
def cumsum(a: Array, axis: Any, dtype: Any) -> Array:
    a._live()
    layout = a._layout
    axis = axis if axis is None else axis_in(axis, len(layout.shape))
    numbers, run = _prepared_sum(layout, axis, dtype)
    return run((a if numbers is layout else Array._over(a._memory, numbers),), None)


@lru_cache(maxsize=256)
def _prepared_sum(layout: Layout, axis: int | None, dtype: Any) -> tuple[Layout, _Scan]:
    element = number_type(layout.dtype, "`cumsum`")
    numbers = layout.viewed(layout.shape, layout.offset, layout.strides, element)
    wanted = None if dtype is None else number_type(dtype, "`cumsum`")
    return numbers, _by_rule(arithmetic_rule("sum", element, wanted), numbers, False, axis)
