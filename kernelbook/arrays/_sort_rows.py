"""Sorts the rows of a contiguous array with kernels, which any device can do."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays.kernels import _radix as radix
from kernelbook.arrays.kernels._ordering import place_by_counting
from kernelbook.ir._ops import wrap
from kernelbook.ir._types import I32, U8, U16, U32, Scalar, Type, Vector
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._layout import Layout, layout_of
from kernelbook.runtime._python_kernel import PythonKernel

Sorter = Callable[[Array], Array]
"""From flat keys to sorted keys, or to indices."""
PAIR = Vector(U32, 2)
_LONGEST_COUNTED = 512
_MOST_RUNS = 1024
_FEW_RUNS = 64
"""A brief sort takes as long as its launches, so it saves those that add up the runs."""


@lru_cache(maxsize=256)
def kept_for(kernel: Kernel, *particulars: Hashable) -> Kernel:
    """A kernel's launches are quick only while they share a specialisation."""
    assert isinstance(kernel, PythonKernel)
    return PythonKernel(kernel._function, kernel._options)


def flat(like: Layout, element: Type, count: int) -> Layout:
    return layout_of(like.connection, element, (count, *element.dtype.shape))


def key_type(scalar: Scalar) -> Type:
    """Two words stand for 64 bits, which not every device has."""
    return PAIR if scalar.size == 8 else {1: U8, 2: U16, 4: U32}[scalar.size]


def order_of(scalar: Scalar, reverse: bool) -> tuple[int, ...]:
    """What `ordinal` needs to know, as i32."""
    top = 1 << min(8 * scalar.size, 32) - 1
    sign, nan = 0, -1
    if scalar.is_float:
        infinity = int(np.array(np.inf, scalar.dtype).view(f"u{scalar.size}"))
        sign, nan = top, (infinity >> 32 or infinity) + 1
        top |= -top  # The negative of a narrow magnitude has all the bits above it too.
    flip = top if scalar.is_float or scalar.is_signed else 0
    words = (sign, nan, flip ^ -reverse, -reverse)[: 3 + (scalar.size == 8)]
    return tuple(wrap(I32, word) for word in words)


def sorter(keys: Layout, length: int, order: tuple[int, ...], gives_indices: bool) -> Sorter:
    make = _by_counting if length <= _LONGEST_COUNTED else _by_digits
    return make(keys, length, order, gives_indices)


def _by_counting(keys: Layout, length: int, order: tuple[int, ...], gives_indices: bool) -> Sorter:
    count = keys.shape[0]
    result = flat(keys, I32, count) if gives_indices else keys
    place = kept_for(place_by_counting, keys.element, gives_indices)

    def run(a: Array) -> Array:
        out = Array._new(result)
        place[count](a, out, length, order, gives_indices)
        return out

    return run


def _depth(keys: Layout, length: int, gives_indices: bool) -> int:
    """Deep tiles write longer stretches, for as long as the compiler keeps them in registers."""
    if length <= 2048 or keys.shape[0] < 1 << 17:
        return 4
    if keys.element == PAIR or not keys.connection.driver.has_many_registers:
        return 16
    return 20 if gives_indices else 24


def _by_digits(keys: Layout, length: int, order: tuple[int, ...], gives_indices: bool) -> Sorter:
    depth, group = _depth(keys, length, gives_indices), radix.DIGITS
    rows, tiles = keys.shape[0] // length, -(-length // (depth * group))
    is_brief = rows * tiles <= 4 * _FEW_RUNS
    run = min(tiles, -(-rows * tiles // (_FEW_RUNS if is_brief else _MOST_RUNS)))
    runs = -(-tiles // run)
    adds_up = int(runs > 1 and not is_brief)
    before_layout, totals_layout = (flat(keys, I32, rows * n * group) for n in (tiles, runs))
    indices_layout = flat(keys, U32, keys.shape[0])
    count = kept_for(radix.count_digits, keys.element, depth)
    scatter = kept_for(radix.scatter, keys.element, depth, gives_indices)
    new, bits = Array._new, 8 * keys.element.size

    def sort(a: Array) -> Array:
        before, totals, out, spare = new(before_layout), new(totals_layout), new(keys), new(keys)
        indices = moved = None
        if gives_indices:
            indices, moved = new(indices_layout), new(indices_layout)
        for shift in range(0, bits, 8):
            count[rows * runs * group](a, before, totals, length, run, runs, shift, order, depth)
            if adds_up:
                radix.add_up_runs[rows * 32 * group](totals, runs)
            scatter[rows * tiles * group](
                a, out, indices, moved, before, totals,
                length, run, runs, adds_up, shift, int(shift + 8 < bits), order, depth,
            )  # fmt: skip
            a, out, spare, indices, moved = out, spare, out, moved, indices
        return a if indices is None else indices

    return sort
