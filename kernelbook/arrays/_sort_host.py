"""Sorts rows in the host's memory with NumPy's vectorised sort, on several cores.

That sort is not stable, and changes the bits of zeros and NaNs. Only those can tell equal numbers
apart, so they are put back afterwards; indices come from sorting pairs, of which no two are equal.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._sort_rows import PAIR, flat, kept_for, order_of
from kernelbook.arrays.kernels._ordering import pair_up, take_indices
from kernelbook.backends._waiting import interruptibly
from kernelbook.ir._types import BOOL, I32, U64, Scalar
from kernelbook.runtime._recording import note
from kernelbook.runtime._scope import state

Rows = np.ndarray[Any, Any]
_WORTH_SHARING = 1 << 20
"""The fewest keys that get a thread."""
_BRIEF = 1 << 22
"""An interrupt can wait for the sort of so many."""
_LEAST_CORES_FOR_A_ROW = 4
"""Parting a row at its median costs a third of sorting it, so two cores gain next to nothing."""


def sort_on_host(a: Array, scalar: Scalar, length: int, reverse: bool) -> Array:
    out = Array._new(flat(a._layout, a._layout.element, len(a)))

    def work(cores: int) -> None:
        given, rows = _rows(a, scalar, length), _rows(out, scalar, length)
        rows[...] = given
        _sort_in_place(rows, cores)
        has_nan = scalar.is_float and np.isnan(rows[:, -1]).any()
        has_zero = scalar.is_float and (len(rows) > 1 or _has_zero(rows[0]))
        if reverse:
            rows[...] = rows[:, ::-1]
        if has_nan:
            rows[np.isnan(rows)] = given[np.isnan(given)]
        # As an integer, -0.0 is the least of all.
        if has_zero and given.view(f"i{scalar.size}").min() == -1 << scalar.bits - 1:
            rows[rows == 0] = given[given == 0]

    _on_host(a, work)
    return out


def _has_zero(ordered: Rows) -> bool:
    zero = ordered.dtype.type(0)
    return bool(ordered.searchsorted(zero) < ordered.searchsorted(zero, "right"))


def argsort_on_host(keys: Array, scalar: Scalar, length: int, reverse: bool) -> Array:
    if scalar.size > 2 or scalar.is_float:
        order = order_of(scalar, reverse)
        by_low_word = _argsort_by_a_word(keys, None, length, order)
        return _argsort_by_a_word(keys, by_low_word, length, order) if order[3:] else by_low_word
    out = Array._new(flat(keys._layout, I32, len(keys)))

    def work(_: int) -> None:
        given, rows = _rows(keys, scalar, length), _rows(out, I32, length)
        given = ~given if reverse else given
        if scalar is BOOL and len(rows) == 1:
            np.concatenate([np.flatnonzero(~given), np.flatnonzero(given)], out=rows[0])
        else:
            rows[...] = given.argsort(kind="stable")  # For these types it is a radix sort.

    _on_host(keys, work)
    return out


def _argsort_by_a_word(
    keys: Array, earlier: Array | None, length: int, order: tuple[int, ...]
) -> Array:
    layout, count = keys._layout, len(keys)
    pairs, out = (Array._new(flat(layout, element, count)) for element in (PAIR, I32))
    kept_for(pair_up, layout.element, earlier is None)[count](keys, earlier, pairs, length, order)
    _on_host(keys, lambda cores: _sort_in_place(_rows(pairs, U64, length), cores))
    kept_for(take_indices, earlier is None)[count](pairs, earlier, out, length)
    return out


def _on_host(keys: Array, work: Callable[[int], None]) -> None:
    """If an interrupt abandons `work`, the arrays that it refers to stay out of the pool."""
    began = perf_counter()
    with keys._layout.connection.held() as driver:
        cores = state.scope.threads or driver.cores
        if len(keys) <= _BRIEF:
            work(cores)
        else:
            interruptibly(lambda: work(cores))
    note("host", "sort", keys.device, began)


def _rows(a: Array, scalar: Scalar, length: int) -> Rows:
    memory = a._live().host
    assert memory is not None
    return memory[: a.nbytes].view(scalar.dtype).reshape(-1, length)


def _sort_in_place(rows: Rows, cores: int) -> None:
    cores = min(cores, rows.size // _WORTH_SHARING)
    if len(rows) == 1 and (cores < _LEAST_CORES_FOR_A_ROW or rows.itemsize == 1):
        cores = 1
    _share(rows, cores)


def _share(rows: Rows, cores: int) -> None:
    if cores < 2:
        rows.sort(kind="stable" if rows.itemsize == 1 else None)  # For bytes, that is quicker.
        return
    if len(rows) > 1:
        first, rest = np.split(rows, [max(1, len(rows) * (cores // 2) // cores)])
    else:
        rows.partition(middle := rows.size * (cores // 2) // cores)
        first, rest = rows[:, :middle], rows[:, middle:]
    with ThreadPoolExecutor(1, "kernelbook sort") as helper:
        helped = helper.submit(_share, first, cores // 2)
        _share(rest, cores - cores // 2)
        helped.result()
