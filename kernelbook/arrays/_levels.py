"""Cuts a reduction or a scan into launches. What it prepares is called as `(arrays, init, out)`."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

from kernelbook.arrays._array import Array
from kernelbook.arrays._rules import Rule
from kernelbook.arrays.kernels import _folds as folds
from kernelbook.arrays.kernels._folds import GROUP, RAKE, SUMS
from kernelbook.backends._contract import Shape
from kernelbook.ir._types import Type
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._layout import Layout, layout_of
from kernelbook.runtime._python_kernel import kernel

Steps = Callable[[tuple[Array, ...], Any, Any], None]
_RUN_ON_CORES, _RUN = 32, 128
"""What a thread takes by itself. On a processor, lanes that lie close read almost in order."""
_LANES, _BLOCK = 16, 2048
_MOST_EACH, _FEW_EACH = 15, 3
"""A thread's share of a tile. Odd numbers keep neighbours in different banks."""
_MOST_SHARED_BYTES = 24 << 10
"""More would leave a multiprocessor too few groups to hide its waits."""


class Extent(NamedTuple):
    """An array as three axes, of which the middle one is reduced or scanned."""

    outer: int
    n: int
    inner: int

    @staticmethod
    def along(shape: Shape, axis: int | None) -> Extent:
        if axis is None:
            return Extent(1, math.prod(shape), 1)
        return Extent(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


class _Cut(NamedTuple):
    grid: Shape
    totals: Extent
    span: int
    each: int
    """A thread's share of a tile, or 0 if threads work alone."""


def flat_layout(connection: Connection, element: Type, count: int) -> Layout:
    return layout_of(connection, element, (count, *element.dtype.shape))


def _cut(connection: Connection, rule: Rule, extent: Extent) -> _Cut:
    (outer, n, inner), driver = extent, connection.driver
    room = min(driver.limits.shared_bytes, _MOST_SHARED_BYTES) // rule.type.size
    most = min((room - SUMS - RAKE - 1) // GROUP, _MOST_EACH)
    if driver.cores or inner > 1 or n <= _RUN or most < 1:
        run = _RUN_ON_CORES if driver.cores else _RUN
        parts = -(-n // run)
        return _Cut((outer, parts, inner)[: 2 + (inner > 1)], Extent(outer, parts, inner), run, 0)
    each = (min(most, _FEW_EACH if n <= _FEW_EACH * GROUP else most) - 1) | 1
    tile = each * GROUP
    # A row's totals fit one tile, and many rows need no more groups than themselves.
    span = tile * -(-n // (tile * -(-tile // outer)))
    parts = -(-n // span)
    return _Cut((outer * parts * GROUP,), Extent(outer, parts, 1), min(span, n), each)


@lru_cache(maxsize=256)
def _kernel(function: FunctionType, init: Type | None, is_tiled: bool, _: Hashable) -> Kernel:
    """One for each specialisation, as only a kernel's latest has the fast path."""
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__annotations__ = function.__annotations__ | {"init": Any if init is None else init.dtype}
    return kernel(twin, group=GROUP if is_tiled else None)


def _kernel_for(
    function: Any, rule: Rule, layouts: Sequence[Layout], cut: _Cut, has_init: bool
) -> Kernel:
    forms = tuple((each.element, bool(each.view), each.view[1:] == (1,)) for each in layouts)
    key = (
        rule,
        forms,
        cut.each or cut.span,
        len(cut.grid),
        function is folds.scan_runs and cut.totals.n > 1,
    )
    return _kernel(function, rule.result if has_init else None, cut.each > 0, key)


def reduction(
    rule: Rule, layouts: Sequence[Layout], extent: Extent, has_init: bool, whole: int = 0
) -> Steps:
    """`whole` is the length of the axis, if these are totals of its parts."""
    connection, whole = layouts[0].connection, whole or extent.n
    cut = _cut(connection, rule, extent)
    if cut.totals.n == 1:
        return _level(rule, layouts, extent, cut, has_init, whole)
    if connection.driver.cores and rule.commutes and math.prod(extent) == extent.n >= _BLOCK:
        cut, first = _side_by_side(rule.partial, layouts, extent.n)
    else:
        first = _level(rule.partial, layouts, extent, cut, False, whole)
    between = flat_layout(connection, rule.type, math.prod(cut.totals))
    rest = reduction(rule.rest, (between,), cut.totals, has_init, whole)

    def steps(arrays: tuple[Array, ...], init: Any, out: Array) -> None:
        totals = Array._new(between)
        first(arrays, None, totals)
        rest((totals,), init, out)

    return steps


def _level(
    rule: Rule, layouts: Sequence[Layout], extent: Extent, cut: _Cut, has_init: bool, whole: int
) -> Steps:
    grid, _, span, each = cut
    n, function = extent.n, folds.fold_tiles if each else folds.fold_runs
    fold = _kernel_for(function, rule, layouts, cut, has_init)
    if each:
        return lambda arrays, init, out: fold[grid](rule, each, arrays, init, out, n, span, whole)
    return lambda arrays, init, out: fold[grid](rule, span, arrays, init, out, n, whole)


def _side_by_side(rule: Rule, layouts: Sequence[Layout], n: int) -> tuple[_Cut, Steps]:
    grid, run = (n // _BLOCK, _LANES), _BLOCK // _LANES
    cut = _Cut(grid, Extent(1, math.prod(grid), 1), run, 0)
    fold = _kernel_for(folds.fold_lanes, rule, layouts, cut, False)
    return cut, lambda arrays, _, out: fold[grid](rule, run, arrays, out, n)


def scanning(rule: Rule, layouts: Sequence[Layout], extent: Extent, has_init: bool) -> Steps:
    connection, n = layouts[0].connection, extent.n
    cut = grid, parts, span, each = _cut(connection, rule, extent)
    scan = _kernel_for(folds.scan_tiles if each else folds.scan_runs, rule, layouts, cut, has_init)
    between = flat_layout(connection, rule.type, math.prod(parts))
    first = _level(rule.partial, layouts, extent, cut, False, n)

    def by_tiles(arrays: tuple[Array, ...], init: Any, out: Any) -> None:
        totals = Array._new(between)  # A row's first group reads none.
        if parts.n > 1:
            first(arrays, None, totals)
        scan[grid](rule, each, arrays, totals, init, out, n, span)

    if each:
        return by_tiles
    if parts.n == 1:
        return lambda arrays, init, out: scan[grid](rule, span, arrays, None, init, out, n)
    above = scanning(rule.partial.rest, (between,), parts, False)

    def by_runs(arrays: tuple[Array, ...], init: Any, out: Any) -> None:
        totals, before = Array._new(between), Array._new(between)
        first(arrays, None, totals)
        above((totals,), None, before)
        scan[grid](rule, span, arrays, before, init, out, n)

    return by_runs
