"""An array's `sum`, `prod`, `mean`, `min`, `max`, `any`, `all`, `argmin` and `argmax`."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._folding import axis_in, host_view, to_array, to_host
from kernelbook.arrays._reduce import filled
from kernelbook.arrays._repetition import repeatable
from kernelbook.arrays._rules import (
    WIDE,
    Rule,
    arithmetic_rule,
    extreme_rule,
    logical_rule,
    mean_rule,
    number_type,
    refuse_if_huge,
)
from kernelbook.backends._contract import Shape
from kernelbook.ir._types import F16, F64, I64, U64, Scalar
from kernelbook.runtime._layout import Layout, layout_of

Summary = Callable[[Array], Any]
_WORTH_SHARING = 1 << 19


@repeatable("{}")
def summarise(name: str, a: Array, axis: Any, dtype: Any, keepdims: bool) -> Any:
    """Over all axes it gives NumPy's scalar, and otherwise a device array."""
    a._live()
    layout = a._layout
    if axis is not None:
        axis = axis_in(axis, len(layout.shape))
    return _prepared(name, layout, axis, dtype, bool(keepdims))(a)


@lru_cache(maxsize=256)
def _prepared(name: str, layout: Layout, axis: int | None, dtype: Any, keepdims: bool) -> Summary:
    element = number_type(layout.dtype, f"`{name}`")
    if layout.element is not element:
        numbers = layout.viewed(layout.shape, layout.offset, layout.strides, element)
        summary = _prepared(name, numbers, axis, dtype, keepdims)
        return lambda a: summary(Array._over(a._memory, numbers))
    wanted = None if dtype is None else number_type(dtype, f"`{name}`")
    if axis is None and not keepdims:
        return _of_all(name, layout, element, wanted)
    kept = (1,) * keepdims
    shape = kept * len(layout.shape)
    if axis is not None:
        shape = layout.shape[:axis] + kept + layout.shape[axis + 1 :]
    return _of_axis(name, layout, _rule(name, layout, element, wanted), wanted, axis, shape)


def _rule(name: str, layout: Layout, element: Scalar, wanted: Scalar | None) -> Rule:
    if name in ("sum", "prod"):
        return arithmetic_rule(name, element, wanted)
    if name == "mean":
        return mean_rule(element, wanted, layout.connection.driver.features)
    return logical_rule(name) if name in ("any", "all") else extreme_rule(name, element)


def _by_numpy(name: str, host: Any, wanted: Scalar | None, **options: Any) -> Any:
    if name not in ("sum", "prod", "mean"):
        return getattr(host, name)(**options)
    if wanted is not None:
        options["dtype"] = wanted.dtype
    with np.errstate(all="ignore"):
        return getattr(host, name)(**options)


def _of_all(name: str, layout: Layout, element: Scalar, wanted: Scalar | None) -> Summary:
    if not layout.size:
        return lambda _: _by_numpy(name, np.empty(0, layout.dtype), wanted)
    kind = type(_by_numpy(name, np.zeros(1, layout.dtype), wanted))
    is_narrow = not element.is_float and element.bits < 64
    is_implied = is_narrow and wanted in ((F64,) if name == "mean" else (I64, U64))
    rule = _rule(name, layout, element, None if is_implied else wanted)
    # On the host there are always 64 bits, for a wide total and for a mean's division.
    words = np.uint64 if kind is np.uint64 else np.int64
    if name == "mean" or rule.type is WIDE:
        rule = rule.partial
    fold, count = to_host(rule, (layout,), False), layout.size

    def summary(a: Array) -> Any:
        if (host := host_view(a)) is not None:
            return _by_numpy(name, host, wanted)
        if rule.is_numbered:
            refuse_if_huge(count, f"`{name}`")
        total = fold((a,), None)
        if rule.type is WIDE:
            total = total.view(words)[0]
        return kind(float(total) / count if name == "mean" else total)

    return summary


def _of_axis(
    name: str, layout: Layout, rule: Rule, wanted: Scalar | None, axis: int | None, shape: Shape
) -> Summary:
    connection = layout.connection

    def of_nothing(_: Array) -> Array:
        values = _by_numpy(name, np.empty(layout.shape, layout.dtype), wanted, axis=axis)
        return filled(connection, shape, rule.result, values.flat[0].item() if values.size else 0)

    if not layout.size:
        return of_nothing
    fold = to_array(rule, (layout,), False, axis, shape, False)
    # NumPy is quick on long rows only, adds f16 up as f16, and copies to search across rows.
    # Across rows a kernel equals it on one core.
    is_across = axis not in (None, len(layout.shape) - 1)
    suits_numpy = rule.type is not WIDE and layout.shape[-1:] > (64,) and rule.result is not F16
    is_worth_sharing = connection.driver.cores > 1 and layout.size >= _WORTH_SHARING
    suits_numpy &= not (is_across and (rule.is_numbered or (is_worth_sharing and not layout.view)))
    result, is_kept = layout_of(connection, rule.result, shape), len(shape) == len(layout.shape)

    def summary(a: Array) -> Array:
        if not suits_numpy or (host := host_view(a)) is None:
            return fold((a,), None)
        out = Array._new(result)
        into = host_view(out)
        assert into is not None
        into[...] = _by_numpy(name, host, wanted, axis=axis, keepdims=is_kept)
        return out

    return summary
