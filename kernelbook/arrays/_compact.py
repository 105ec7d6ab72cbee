"""`kb.compact`: a scan of the mask tells each kept element its place."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._elementwise import outer_shape
from kernelbook.arrays._folding import flat, host_view, launching, to_host
from kernelbook.arrays._levels import Extent, Steps, flat_layout, scanning
from kernelbook.arrays._reduce import together
from kernelbook.arrays._repetition import repeatable
from kernelbook.arrays._rules import refuse_if_huge, rule_of
from kernelbook.arrays.kernels import _operators as operators
from kernelbook.arrays.kernels._selection import take_rows
from kernelbook.ir._types import BOOL, I32, Type
from kernelbook.lang._annotations import type_of_dtype
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._layout import Layout
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._scope import entered, own_scope

_COUNT = rule_of(operators.add, I32)


@repeatable("kb.compact")
def compact(a: Any, mask: Any) -> Array:
    """`a[mask]`: the elements or rows of `a` where `mask` is true, in order.

    It waits for the device, to learn their number.
    """
    if not (type(a) is type(mask) is Array and a.device is mask.device):
        a, mask = together((a, mask), "an array of kb.compact")
    a._live("the array of kb.compact")
    mask._live("the mask of kb.compact")
    layout, axes = a._layout, len(mask.shape)
    if mask._layout.dtype != BOOL.dtype and mask.size:
        raise TypeError(f"a mask holds bools, not {mask.dtype}; compare it, as in `mask != 0`")
    if not axes or mask.shape != layout.shape[:axes]:
        raise IndexError(
            f"a mask of shape {mask.shape} does not match the first axes of an array of shape "
            f"{layout.shape}"
        )
    connection, row = layout.connection, layout.shape[axes:]
    element = layout.element if len(outer_shape(layout)) >= axes else type_of_dtype(layout.dtype)
    if (host := host_view(a)) is not None:
        return _by_numpy(host, mask, element)
    refuse_if_huge(layout.size, "kb.compact")
    mask = flat(mask if mask._layout.element is BOOL else mask._regarded_as(mask.shape, BOOL))
    count = int(to_host(_COUNT, (mask._layout,), False)((mask,), None)) if mask.size else 0
    out = Array(connection, (count, *row), element)
    if not out.size:
        return out
    source = flat(a if element is layout.element else a._regarded_as(layout.shape, element))
    if (width := math.prod(row) // math.prod(element.dtype.shape)) == 1:
        _placing(mask._layout, source._layout)((mask,), None, (mask, source, flat(out)))
        return out
    rows = Array._new(flat_layout(connection, I32, count))
    _placing(mask._layout, None)((mask,), None, (mask, None, rows))
    with entered(own_scope(connection.device)):
        _taker(element)[count * width](source, rows, flat(out), width)
    return out


def _by_numpy(host: np.ndarray[Any, Any], mask: Array, element: Type) -> Array:
    """Indexing by the mask itself stumbles over each change in it, and cannot write in place."""
    flags, row = host_view(mask), host.shape[mask.ndim :]
    assert flags is not None
    count = int(np.count_nonzero(flags))
    out = Array(mask._layout.connection, (count, *row), element)
    into = host_view(out)
    assert into is not None
    if 10 * count > 9 * flags.size and not row:
        into[...] = host[flags]
    else:
        np.take(host.reshape(flags.size, *row), np.flatnonzero(flags), 0, into, "clip")
    return out


@lru_cache(maxsize=64)
def _placing(mask: Layout, source: Layout | None) -> Steps:
    """Without a source, it stores where the kept elements were."""
    rule = _COUNT.but(put=operators.put_kept, result=source.element if source else I32)
    return launching(scanning(rule, (mask,), Extent(1, mask.size, 1), False), (mask,))


@lru_cache(maxsize=16)
def _taker(_: Type) -> Kernel:
    return kernel(take_rows)
