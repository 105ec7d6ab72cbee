"""`kb.sort` and `kb.argsort`: from any array and axis to rows of keys, and back."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import as_array
from kernelbook.arrays._map import map as map_elements
from kernelbook.arrays._repetition import repeatable
from kernelbook.arrays._sort_host import argsort_on_host, sort_on_host
from kernelbook.arrays._sort_rows import Sorter, flat, kept_for, key_type, order_of, sorter
from kernelbook.arrays.kernels._ordering import gather, transpose
from kernelbook.ir._types import I32, Scalar, scalar_of
from kernelbook.runtime._layout import Layout, layout_of
from kernelbook.runtime._scope import entered, own_scope, state

Key = Callable[[Any], Any]


@repeatable("kb.sort")
def sort(a: Any, axis: int | None = -1, *, key: Key | None = None, reverse: bool = False) -> Array:
    """A sorted copy, along one axis, or flattened if `axis` is None. NaN is the greatest.

    It is stable: equal elements keep their order, with `reverse` too. `key` is a function in the
    kernel language, from an element to the number that it is sorted by.
    """
    a, axis = as_array(a, "the array of kb.sort"), _checked(axis, "kb.sort")
    if key is None:
        return _plan("kb.sort", a._layout, axis, bool(reverse)).run(a)
    keys = _keys(key, a, "kb.sort")
    plan = _plan("kb.sort", keys._layout, axis, bool(reverse), gives_indices=True)
    return plan.rearranged(a, plan.run(keys))


@repeatable("kb.argsort")
def argsort(
    a: Any, axis: int | None = -1, *, key: Key | None = None, reverse: bool = False
) -> Array:
    """The indices along `axis`, as i32, of the elements in the order that `kb.sort` gives them."""
    a, axis = as_array(a, "the array of kb.argsort"), _checked(axis, "kb.argsort")
    keys = a if key is None else _keys(key, a, "kb.argsort")
    return _plan("kb.argsort", keys._layout, axis, bool(reverse), gives_indices=True).run(keys)


def _checked(axis: Any, user: str) -> int | None:
    try:
        return None if axis is None else operator.index(axis)
    except TypeError:
        hint = "; a function is given by name, as `key=…`" * callable(axis)
        raise TypeError(f"`axis` of {user} is an integer or None, not {axis!r}{hint}") from None


def _keys(key: Key, a: Array, user: str) -> Array:
    if not callable(key):
        raise TypeError(f"`key` of {user} must be a function of one element, not {key!r}")
    keys = map_elements(key, a)
    if not (isinstance(keys, Array) and isinstance(keys._layout.element, Scalar)):
        raise TypeError(
            f"`key` of {user} must return one number; to sort by several, sort by each in turn, "
            "starting with the least important"
        )
    return keys


class _Plan:
    """What the sorts of one layout have in common."""

    def __init__(
        self, user: str, keys: Layout, axis: int | None, reverse: bool, gives_indices: bool = False
    ) -> None:
        if (scalar := scalar_of(keys.dtype)) is None:
            example = f"lambda each: each.{(keys.dtype.names or 'x')[0]}"
            raise TypeError(f"{user} needs a key to order structs by, as in `key={example}`")
        if keys.size > I32.max:
            raise Unsupported(
                f"{user} takes at most {I32.max:,} elements, not {keys.size:,}; sort it in parts"
            )
        shape, axis = ((keys.size,), 0) if axis is None else (keys.shape, axis)
        if not -len(shape) <= axis < len(shape):
            raise np.exceptions.AxisError(axis, len(shape), user)
        length = self._length = shape[axis]
        self._stride, self._count = math.prod(shape[axis:][1:]), keys.size
        connection = keys.connection
        self._result = layout_of(connection, I32 if gives_indices else scalar, shape)
        self._keys = layout_of(
            connection, (kind := key_type(scalar)), (keys.size, *kind.dtype.shape), keys.place
        )
        if not keys.size:
            return
        rows = flat(keys, kind, keys.size)
        self._with_kernels = sorter(rows, length, order_of(scalar, reverse), gives_indices)
        self._at_once: Sorter = self._with_kernels
        if connection.driver.cores:
            on_host = argsort_on_host if gives_indices else sort_on_host
            self._at_once = partial(on_host, scalar=scalar, length=length, reverse=reverse)

    def run(self, a: Array) -> Array:
        a._live()
        if not self._count:
            return Array._new(self._result)
        connection = self._keys.connection
        sort_rows = self._with_kernels if connection.is_capturing else self._at_once
        outer, state.scope = state.scope, own_scope(connection.device)
        try:
            keys = Array._over(a._dense()._memory, self._keys)
            if self._stride == 1:
                out = sort_rows(keys)
            else:
                rows = sort_rows(_transposed(keys, self._length, self._stride))
                out = _transposed(rows, self._stride, self._length)
        finally:
            state.scope = outer
        return Array._over(out._memory, self._result)

    def rearranged(self, a: Array, indices: Array) -> Array:
        count, element = self._count, a._layout.element
        components = element.dtype.shape
        out = Array._new(layout_of(a._layout.connection, element, (*indices.shape, *components)))
        with entered(own_scope(a.device)):
            given, moved = (each._regarded_as((count, *components), element) for each in (a, out))
            places = indices._regarded_as((count,), I32)
            kept_for(gather, element)[count](given, places, moved, self._length, self._stride)
        return out


_plan = lru_cache(maxsize=64)(_Plan)


def _transposed(a: Array, rows: int, columns: int) -> Array:
    element, count = a._layout.element, len(a)
    out = Array._new(flat(a._layout, element, count))
    kept_for(transpose, element)[count](a, out, rows, columns)
    return out
