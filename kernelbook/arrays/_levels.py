"""Cuts a reduction or a scan into launches. What it prepares is called as `(arrays, init, out)`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

from kernelbook.arrays._array import Array
from kernelbook.arrays._rules import Rule
from kernelbook.arrays._unloading import unloaded_later
from kernelbook.arrays.kernels import _folds as folds
from kernelbook.arrays.kernels import _tiles as tiles
from kernelbook.arrays.kernels._tiles import GROUP, RAKE, SUMS
from kernelbook.backends._contract import Shape
from kernelbook.ir._mailbox import word_count
from kernelbook.ir._types import I32, U64, Type
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._layout import Layout, layout_of
from kernelbook.runtime._python_kernel import kernel
from kernelbook.runtime._recording import outside_the_graph
from kernelbook.runtime._transfers import clear

Steps = Callable[[tuple[Array, ...], Any, Any], None]
_RUN_ON_CORES, _RUN = 32, 128
"""What a thread takes by itself. On a processor, lanes that lie close read almost in order."""
_BLOCK = 2048
_SHARE, _SCAN_SHARE, _SHORT_SHARE = 15, 11, 5
"""A thread's share of a tile: as a rule, in a scan by levels, and in a short row.

Odd numbers keep neighbours in different banks.
"""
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
    share: int
    span: int = 0
    """The elements that a group takes; 0 if threads work alone."""

    def applied_to(self, rule: Rule) -> Rule:
        """In coarse steps, as each bound is compiled by itself."""
        most_tiles = 1
        while most_tiles * self.share * GROUP < self.span:
            most_tiles *= 8
        return rule.but(share=self.share, most_tiles=most_tiles)


def flat_layout(connection: Connection, element: Type, count: int) -> Layout:
    return layout_of(connection, element, (count, *element.dtype.shape))


def _largest_share(connection: Connection, rule: Rule, wanted: int) -> int:
    """Of a tile. It is less than 1 if elements are too large to be shared."""
    room = min(connection.driver.limits.shared_bytes, _MOST_SHARED_BYTES) // rule.type.size
    most = min((room - 2 * SUMS - RAKE) // GROUP, wanted)
    return (most - 1) | 1


def _cut(connection: Connection, rule: Rule, extent: Extent, wanted: int) -> _Cut:
    (outer, n, inner), cores = extent, connection.driver.cores
    most = _largest_share(connection, rule, wanted)
    if cores or inner > 1 or n < GROUP or most < 1:
        run = _RUN_ON_CORES if cores else _RUN
        parts = -(-n // run)
        return _Cut((outer, parts, inner)[: 2 + (inner > 1)], Extent(outer, parts, inner), run)
    share = min(most, _SHORT_SHARE) if n <= _SHORT_SHARE * GROUP else most
    tile = share * GROUP
    # A row's totals fit one tile, and many rows need no more groups than themselves.
    span = tile * -(-n // (tile * -(-tile // outer)))
    parts = -(-n // span)
    return _Cut((outer * parts * GROUP,), Extent(outer, parts, 1), share, min(span, n))


@lru_cache(maxsize=256)
def _kernel(function: FunctionType, rule: Rule, has_init: bool, _: Hashable) -> Kernel:
    """One for each specialisation, as only a kernel's latest has the fast path."""
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__annotations__ = function.__annotations__ | {
        "init": rule.result.dtype if has_init else Any
    }
    made = kernel(twin, group=GROUP if function.__module__ == tiles.__name__ else None)
    return unloaded_later(made) if rule.is_users else made


def _kernel_for(
    function: Any, rule: Rule, layouts: Sequence[Layout], has_init: bool, *more: Hashable
) -> Kernel:
    forms = tuple((each.element, bool(each.view), each.view[1:] == (1,)) for each in layouts)
    return _kernel(function, rule, has_init, (forms, more))


def reduction(
    rule: Rule, layouts: Sequence[Layout], extent: Extent, has_init: bool, whole: int = 0
) -> Steps:
    """`whole` is the length of the axis, if these are totals of its parts."""
    connection, whole = layouts[0].connection, whole or extent.n
    cut = _cut(connection, rule, extent, _SHARE)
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

    if whole != extent.n:
        return steps
    return _chained(tiles.fold_chained, rule, layouts, extent, cut, has_init, steps)


def _level(
    rule: Rule, layouts: Sequence[Layout], extent: Extent, cut: _Cut, has_init: bool, whole: int
) -> Steps:
    grid, n, span, rule = cut.grid, extent.n, cut.span, cut.applied_to(rule)
    function = tiles.fold_tiles if span else folds.fold_runs
    fold = _kernel_for(function, rule, layouts, has_init, len(grid))
    if span:
        return lambda arrays, init, out: fold[grid](rule, arrays, init, out, n, span, whole)
    return lambda arrays, init, out: fold[grid](rule, arrays, init, out, n, whole)


def _side_by_side(rule: Rule, layouts: Sequence[Layout], n: int) -> tuple[_Cut, Steps]:
    grid, rule = (n // _BLOCK, folds.LANES), rule.but(share=_BLOCK // folds.LANES)
    fold = _kernel_for(folds.fold_lanes, rule, layouts, False)
    cut = _Cut(grid, Extent(1, math.prod(grid), 1), rule.share)
    return cut, lambda arrays, _, out: fold[grid](rule, arrays, out, n)


def scanning(rule: Rule, layouts: Sequence[Layout], extent: Extent, has_init: bool) -> Steps:
    connection, n = layouts[0].connection, extent.n
    cut = grid, parts, _, span = _cut(connection, rule, extent, _SCAN_SHARE)
    rule, function = cut.applied_to(rule), tiles.scan_tiles if span else folds.scan_runs
    scan = _kernel_for(function, rule, layouts, has_init, len(grid), span > 0 or parts.n > 1)
    between = flat_layout(connection, rule.type, math.prod(parts))
    first = _level(rule.partial, layouts, extent, cut, False, n)

    def by_tiles(arrays: tuple[Array, ...], init: Any, out: Any) -> None:
        totals = Array._new(between)  # A row's first group reads none.
        if parts.n > 1:
            first(arrays, None, totals)
        scan[grid](rule, arrays, totals, init, out, n, span)

    if span:
        return _chained(tiles.scan_chained, rule, layouts, extent, cut, has_init, by_tiles)
    if parts.n == 1:
        return lambda arrays, init, out: scan[grid](rule, arrays, None, init, out, n)
    above = scanning(rule.partial.rest, (between,), parts, False)

    def by_runs(arrays: tuple[Array, ...], init: Any, out: Any) -> None:
        totals, before = Array._new(between), Array._new(between)
        first(arrays, None, totals)
        above((totals,), None, before)
        scan[grid](rule, arrays, before, init, out, n)

    return by_runs


def _chained(
    function: Any,
    rule: Rule,
    layouts: Sequence[Layout],
    extent: Extent,
    cut: _Cut,
    has_init: bool,
    by_levels: Steps,
) -> Steps:
    """One launch in the place of `by_levels`, if it can be. A graph would repeat its epoch."""
    connection = layouts[0].connection
    if not (connection.driver.orders_groups and cut.span and extent.outer == 1):
        return by_levels
    share = _largest_share(connection, rule, _SHARE)
    if cut.totals.n == 1 or (parts := -(-extent.n // (share * GROUP))) > GROUP * GROUP:
        return by_levels
    grid, rule = parts * GROUP, rule.but(share=share, most_tiles=1)
    chain = _kernel_for(function, rule, layouts, has_init)
    board, epochs = _board(connection, word_count([leaf.type for leaf in rule.type.leaves]))

    def steps(arrays: tuple[Array, ...], init: Any, out: Any) -> None:
        if connection.is_capturing:
            by_levels(arrays, init, out)
        elif epoch := next(epochs) & I32.max:
            chain[grid](rule, arrays, init, out, board, epoch)
        else:
            clear(connection, board._live())
            steps(arrays, init, out)

    return steps


@lru_cache(maxsize=16)
def _board(connection: Connection, words: int) -> tuple[Array, Iterator[int]]:
    layout = flat_layout(connection, U64, words * GROUP * (GROUP + 1))
    with outside_the_graph():
        memory = allocate(connection, layout.nbytes, "the totals of tiles", zeroed=True)
    return Array._over(memory, layout), itertools.count(1)
