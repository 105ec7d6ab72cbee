"""Runs a reduction or a scan of device arrays by a rule. All but the launches is done once."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._elementwise import outer_shape
from kernelbook.arrays._levels import Extent, Steps, flat_layout, reduction, scanning
from kernelbook.arrays._rules import Rule, refuse_if_huge
from kernelbook.backends._contract import Shape
from kernelbook.ir._types import Scalar
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._layout import Layout, layout_of
from kernelbook.runtime._scope import own_scope, state

Arrays = tuple[Array, ...]
Layouts = tuple[Layout, ...]
PIECE = 1 << 30
"""Of an array that is too long for a kernel's indices."""


def whole_axis(axis: Any) -> int:
    try:
        return operator.index(axis)
    except TypeError:
        raise TypeError(
            f"`axis` must be one integer or None, not {axis!r}; for several, take one at a time"
        ) from None


def axis_in(axis: Any, ndim: int) -> int:
    if not -ndim <= (number := whole_axis(axis)) < ndim:
        raise np.exceptions.AxisError(number, ndim)
    return number % ndim


def flat(a: Array) -> Array:
    """With one axis. Only a view of several is copied."""
    layout = a._layout
    if len(shape := outer_shape(layout)) == 1:
        return a
    return a._regarded_as((math.prod(shape), *layout.element.dtype.shape), layout.element)


def host_view(a: Array) -> np.ndarray[Any, Any] | None:
    """Its memory, if it is the processor's and NumPy may do the work in the place of a launch."""
    layout = a._layout
    connection, size = layout.connection, layout.dtype.itemsize
    if not connection.driver.cores or connection.is_capturing:
        return None
    if not connection.session.is_idle:
        connection.wait()
    memory, strides = a._live().host, [size * n for n in layout.strides] if layout.view else None
    return np.ndarray(layout.shape, layout.dtype, memory, size * layout.offset, strides)


def launching(steps: Steps, layouts: Layouts) -> Steps:
    """In the library's own scope, on arrays of any shape."""
    device, is_flat = layouts[0].connection.device, len(outer_shape(layouts[0])) == 1

    def run(arrays: Arrays, init: Any, out: Any) -> None:
        outer, state.scope = state.scope, own_scope(device)
        try:
            steps(arrays if is_flat else tuple(map(flat, arrays)), init, out)
        finally:
            state.scope = outer

    return run


def _flat_layouts(layouts: Layouts) -> Layouts:
    shape = outer_shape(layouts[0])
    if len(shape) == 1:
        return layouts
    return tuple(flat_layout(each.connection, each.element, math.prod(shape)) for each in layouts)


def _in_pieces(rule: Rule, layouts: Layouts, count: int, has_init: bool) -> Steps:
    starts = range(0, count, PIECE)
    between = flat_layout(layouts[0].connection, rule.type, len(starts))
    rest = reduction(rule.rest, (between,), Extent(1, len(starts), 1), has_init)

    def steps(arrays: Arrays, init: Any, out: Array) -> None:
        totals = Array._new(between)
        for number, start in enumerate(starts):
            pieces = tuple(a[start : start + PIECE] for a in arrays)
            extent, forms = Extent(1, len(pieces[0]), 1), [piece._layout for piece in pieces]
            reduction(rule.partial, forms, extent, False)(pieces, None, totals[number : number + 1])
        rest((totals,), init, out)

    return steps


@lru_cache(maxsize=256)
def to_host(rule: Rule, layouts: Layouts, has_init: bool) -> Callable[[Arrays, Any], Any]:
    """Reduces all of arrays that are not empty. Their number is not known to `rule.put`."""
    connection, count = layouts[0].connection, math.prod(outer_shape(layouts[0]))
    if count >= 2 * PIECE:
        steps = _in_pieces(rule, layouts, count, has_init)
    else:
        steps = reduction(rule, _flat_layouts(layouts), Extent(1, count, 1), has_init)
    run, home = launching(steps, layouts), flat_layout(connection, rule.result, 1)

    def by_download(arrays: Arrays, init: Any) -> Any:
        out = Array._new(home)
        run(arrays, init, out)
        value = out._read()[0]  # Before the wait, which would be a round trip of its own.
        connection.wait()
        return value

    if "pinned" not in connection.driver.features:
        return by_download
    shelf, dtype = connection.pool.shelf(home.nbytes, "pinned"), rule.result.dtype
    bytes_at, is_number = (
        (ctypes.c_char * home.nbytes).from_address,
        isinstance(rule.result, Scalar),
    )

    def in_place(arrays: Arrays, init: Any) -> Any:
        """The last kernel writes to the host's memory, which saves a copy and its wait."""
        try:
            memory = shelf.lease(home)
        except IndexError:
            memory = allocate(connection, home.nbytes, home, kind="pinned")
        run(arrays, init, Array._over(memory, home))
        # Made before the wait, while the device works.
        view = np.frombuffer(bytes_at(memory.handle), dtype)  # type: ignore[call-overload]
        connection.wait()
        return view[0] if is_number else view.copy()[0]

    return in_place


@lru_cache(maxsize=256)
def to_array(
    rule: Rule, layouts: Layouts, has_init: bool, axis: int | None, shape: Shape, scans: bool
) -> Callable[[Arrays, Any], Array]:
    """Reduces or scans arrays that are not empty, into one of `shape` elements."""
    connection, extent = layouts[0].connection, Extent.along(outer_shape(layouts[0]), axis)
    refuse_if_huge(math.prod(extent), "a scan" if scans else "a reduction along an axis")
    steps = (scanning if scans else reduction)(rule, _flat_layouts(layouts), extent, has_init)
    run, line = launching(steps, layouts), flat_layout(connection, rule.result, math.prod(shape))
    shaped = layout_of(connection, rule.result, (*shape, *rule.result.dtype.shape))

    def make(arrays: Arrays, init: Any) -> Array:
        out = Array._new(shaped)
        run(arrays, init, out if line is shaped else Array._over(out._memory, line))
        return out

    return make
