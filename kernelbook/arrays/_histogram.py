"""`kb.histogram`. NumPy places the edges, which then become exact bounds of the data's type."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import as_array
from kernelbook.arrays._folding import flat
from kernelbook.arrays._repetition import repeatable
from kernelbook.arrays._rules import number_type, refuse_if_huge
from kernelbook.arrays._summaries import summarise
from kernelbook.arrays.kernels._selection import GROUP, count_bins
from kernelbook.ir._types import BOOL, F32, I32, U8, Scalar
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._layout import layout_of
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._recording import outside_the_graph
from kernelbook.runtime._scope import own_scope, state
from kernelbook.runtime._transfers import clear

Host = np.ndarray[Any, Any]
_SHARED_COUNTERS = 512, 4096
_LEAST_SPAN, _MOST_SPAN, _GROUPS = 8 * GROUP, 256 * GROUP, 512


@repeatable("kb.histogram")
def histogram(a: Any, bins: Any = 10, range: Any = None) -> Array:
    """The counts of `np.histogram(a, bins, range)`, as a device array of i32.

    `bins` is their number or their edges. With a number and no `range`, it waits for the device.
    """
    a = as_array(a, "the array of kb.histogram")
    element = number_type(a.dtype, "kb.histogram")
    refuse_if_huge(a.size, "kb.histogram")
    if element is BOOL or a._layout.element is not element:
        element = U8 if element is BOOL else element
        a = a._regarded_as(a.shape, element)
    if isinstance(bins, str | float):
        raise TypeError(f"kb.histogram cannot choose bins by {bins!r}; give their number or edges")
    if hasattr(bins, "__len__") and np.ndim(bins):
        edges = np.asarray(bins)
        return _counter(a._layout.connection, element, (edges.dtype, *edges.tolist()))(flat(a))
    if range is None:
        ends = [summarise(name, a, None, None, False) for name in ("min", "max") if a.size]
        if not np.isfinite(ends).all():
            raise ValueError(
                f"the values run from {ends[0]} to {ends[1]}, which is no range for bins; give "
                "kb.histogram a `range`, and those outside it are left out"
            )
        range = ends or (0, 1)
    if not hasattr(range, "__len__") or len(range) != 2:
        raise TypeError(f"`range` of kb.histogram is a pair, (least, greatest), not {range!r}")
    return _counter(a._layout.connection, element, operator.index(bins), *range)(flat(a))


@lru_cache(maxsize=16, typed=True)
def _counter(
    connection: Connection, element: Scalar, bins: Any, *ends: Any
) -> Callable[[Array], Array]:
    """`bins` is a number, or a dtype followed by edges."""
    given = bins if isinstance(bins, int) else np.array(bins[1:], bins[0])
    edges = np.histogram_bin_edges(np.empty(0, element.dtype), given, ends or None)
    if len(edges) < 2 or np.isnan(edges).any():
        raise ValueError(f"kb.histogram needs at least two edges, none of them NaN, not {edges}")
    bounds = _float_bounds(edges, element) if element.is_float else _whole_bounds(edges, element)
    device, used = connection.device, len(bounds) - 1
    with outside_the_graph():
        memory = allocate(connection, bounds.nbytes, "the edges of a histogram")
        starts = Array._over(memory, layout_of(connection, element, bounds.shape))
        starts._write(bounds)
    width = float(bounds[-1]) - float(bounds[0]) if used else 0
    scale = min(used / width, float(np.finfo(F32.dtype).max)) if width > 0 else 0.0
    layout = layout_of(connection, I32, (len(edges) - 1,))
    room = next((each for each in _SHARED_COUNTERS if used <= each), 0)

    def count(values: Array) -> Array:
        counts, n = Array._new(layout), values._layout.size
        clear(connection, counts._memory)
        if n and used:
            span = min(max(n // _GROUPS // GROUP * GROUP, _LEAST_SPAN, 2 * room), _MOST_SPAN)
            launch = _kernel((element, room, values._layout.view[1:]))[-(-n // span) * GROUP]
            outer, state.scope = state.scope, own_scope(device)
            try:
                launch(room, values, starts, counts, scale, span)
            finally:
                state.scope = outer
        return counts

    return count


def _float_bounds(edges: Host, element: Scalar) -> Host:
    """The least value in each bin, and then the greatest in the last."""
    with np.errstate(over="ignore"):
        near = edges.astype(element.dtype)
        bounds = np.where(near < edges, np.nextafter(near, near.dtype.type(np.inf)), near)
        below = np.nextafter(near[-1], near.dtype.type(-np.inf))
    bounds[-1] = below if near[-1] > edges[-1] else near[-1]
    return bounds


def _whole_bounds(edges: Host, element: Scalar) -> Host:
    """Likewise, without the bins that lie above the type's range."""
    *starts, end = edges.tolist()
    if end < element.min:
        starts = []
    least = [math.ceil(max(start, element.min)) for start in starts if start <= element.max]
    return np.array([*least, math.floor(min(max(end, element.min), element.max))], element.dtype)


@lru_cache(maxsize=64)
def _kernel(_: Hashable) -> Kernel:
    return kernel(count_bins, group=GROUP)
