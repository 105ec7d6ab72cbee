"""The kernels of `kb.histogram`, and of `kb.compact` for rows."""

from __future__ import annotations

from kernelbook.lang import (
    atomic_add,
    barrier,
    f32,
    group_index,
    i32,
    index,
    isnan,
    local_index,
    shared,
)
from kernelbook.lang._types import Const

__trusted__ = True

GROUP = 256


def take_rows(source, rows, out, width):
    row, column = divmod(index(), width)
    # After an interrupt, `rows` may hold anything.
    out[index()] = source[max(0, min(rows[row] * width + column, len(source) - 1))]


def _bin_of(x, starts, scale):
    """A guess that suits even bins, and a search where it is wrong."""
    last = len(starts) - 2
    guess = max(0, min(i32((f32(x) - f32(starts[0])) * scale), last))
    if starts[guess] <= x and (x < starts[guess + 1] or guess == last):
        return guess
    low, high = 0, last
    while low < high:
        middle = (low + high + 1) >> 1
        if starts[middle] <= x:
            low = middle
        else:
            high = middle - 1
    return low


def _count_span(values, starts, scale, span, counts):
    first, low, high = group_index() * span, starts[0], starts[len(starts) - 1]
    size = min(span, len(values) - first)
    for done in range(0, size, GROUP):
        if done + local_index() < size:
            x = values[first + done + local_index()]
            if not isnan(f32(x)) and low <= x <= high:
                atomic_add(counts, _bin_of(x, starts, scale), 1)


def count_bins(room: Const, values, starts, counts, scale, span):
    """`starts` has each bin's least value, and then the last one's greatest.

    A group counts by itself first, in `room` shared counters, unless that is 0.
    """
    if room == 0:
        _count_span(values, starts, scale, span, counts)
    else:
        own = shared(i32, room)
        for k in range(local_index(), room, GROUP):
            own[k] = 0
        barrier()
        _count_span(values, starts, scale, span, own)
        barrier()
        for k in range(local_index(), len(starts) - 1, GROUP):
            if own[k] > 0:
                atomic_add(counts, k, own[k])
