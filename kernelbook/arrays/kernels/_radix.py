"""A stable radix sort of each row of a flat array, eight bits a pass.

A pass is three launches, so that no group waits for another: `count_digits` counts in tiles,
`add_up_runs` sums the counts, and `scatter` moves each tile's keys. A tile
has `depth` keys for each thread of a group.
"""

from __future__ import annotations

from typing import Any

from kernelbook.arrays.kernels._ordering import is_wide, ordinal, within
from kernelbook.lang import (
    atomic_add,
    barrier,
    group_index,
    i32,
    ivec2,
    local,
    local_index,
    shared,
    u32,
    uvec2,
)
from kernelbook.lang._private import count_ones
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.lang._types import Const
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True

DIGITS = 256
"""And the threads of a group, which then has one for each digit."""
TEAM = 16
"""The threads that rank their keys together. A group has as many teams."""
_STRIDE = DIGITS + 1  # Keeps the teams' counts of one digit in different banks.


def _digit(key: Any, order: Any, shift: Any) -> Any:
    high, low = ordinal(key, order)
    return i32((high if is_wide(order) and shift >= 32 else low) >> (shift & 31) & 255)


def _load(held: Any, a: Any, start: Any, first: Any, step: Any, size: Any) -> None:
    """Past the row's end, which is `size` from the tile's start, it repeats the last."""
    if size >= len(held) * DIGITS:
        for k in range(len(held)):
            held[k] = a[start + first + k * step]
    else:
        for k in range(len(held)):
            held[k] = a[start + min(first + k * step, size - 1)]


def _store(a: Any, targets: Any, held: Any, size: Any) -> None:
    if size >= len(held) * DIGITS:  # Without a branch for each, the stores overlap.
        for k in range(len(held)):
            a[targets[k]] = held[k]
    else:
        for k in range(len(held)):
            if k * DIGITS + local_index() < size:
                a[targets[k]] = held[k]


@kernel(group=DIGITS)
def count_digits(
    keys: Array, before: Array[i32], totals: Array[i32],
    length: i32, run: i32, runs: i32, shift: i32, order, depth: Const,
) -> None:  # fmt: skip
    """A group counts a run of tiles, and notes for each what came before it in that run."""
    counts, t = shared(i32, DIGITS + 1), local_index()
    tiles = (length - 1) // (depth * DIGITS) + 1
    row, first = group_index() // runs, group_index() % runs * run
    held, count = local(uvec2 if is_wide(order) else u32, depth), 0
    counts[t] = counts[DIGITS] = 0  # The last takes what lies past the row's end.
    for tile in range(first, min(first + run, tiles)):
        before[(row * tiles + tile) * DIGITS + t] = count
        start, size = row * length + tile * depth * DIGITS, length - tile * depth * DIGITS
        _load(held, keys, start, t, DIGITS, size)
        barrier()
        for k in range(depth):
            digit = _digit(held[k], order, shift)
            atomic_add(counts, digit if k * DIGITS + t < size else DIGITS, 1)
        barrier()
        count = counts[t]
    totals[group_index() * DIGITS + t] = count


@kernel(group=DIGITS)
def add_up_runs(totals: Array[i32], runs: i32) -> None:
    """Makes each digit's counts inclusive sums along its row's runs. A group takes 8 digits."""
    sums, t = shared(i32, DIGITS), local_index()
    base = group_index() // 32 * runs * DIGITS + group_index() % 32 * 8 + t % 8
    each = (runs + 31) // 32
    first, end = t // 8 * each, min(t // 8 * each + each, runs)
    total = 0
    for run in range(first, end):
        total += totals[base + run * DIGITS]
    sums[t] = total
    barrier()
    total = 0
    for other in range(t % 8, t - t % 8, 8):
        total += sums[other]
    for run in range(first, end):
        total += totals[base + run * DIGITS]
        totals[base + run * DIGITS] = total


def _sum_before(value: Any) -> Any:
    """Of the group's earlier threads. It is two sums at once."""
    sums, t = shared(ivec2, (TEAM + 1, TEAM + 1)), local_index()
    sums[t // TEAM, t % TEAM] = value
    barrier()
    if t < TEAM:
        total = ivec2(0)
        for member in range(TEAM):
            sums[t, member], total = total, total + sums[t, member]
        sums[TEAM, t] = total
    barrier()
    total = sums[t // TEAM, t % TEAM]
    for team in range(t // TEAM):
        total += sums[TEAM, team]
    return total


def _exchange(held: Any, places: Any, table: Any, word: Any = None) -> None:
    """Sends each to its place in the tile, and takes every `DIGITS`th of the result."""
    barrier()
    for k in range(len(held)):
        table[places[k]] = held[k] if word is None else held[k][word]
    barrier()
    for k in range(len(held)):
        if word is None:
            held[k] = table[k * DIGITS + local_index()]
        else:
            held[k][word] = table[k * DIGITS + local_index()]


@kernel(group=DIGITS)
def scatter(
    keys: Array, keys_out: Array, indices, indices_out, before: Array[i32], totals: Array[i32],
    length: i32, run: i32, runs: i32, is_added_up: i32, shift: i32, keeps_keys: i32,
    order, depth: Const,
) -> None:  # fmt: skip
    """A group sorts a tile by one digit, and writes each digit's keys where they belong.

    `indices` travel with the keys, unless they are None. The first pass makes them up. It
    adds up the runs itself if `add_up_runs` has not.
    """
    table, offsets = shared(u32, max(depth * DIGITS, TEAM * _STRIDE)), shared(i32, DIGITS)
    t, tiles = local_index(), (length - 1) // (depth * DIGITS) + 1
    row, tile = group_index() // tiles, group_index() % tiles
    start, size = row * length + tile * depth * DIGITS, length - tile * depth * DIGITS
    first = t // TEAM * TEAM * depth + t % TEAM
    held = local(uvec2 if is_wide(order) else u32, depth)
    _load(held, keys, start, first, TEAM, size)
    offset = before[group_index() * DIGITS + t]
    of_row, own_run, in_row = row * runs * DIGITS + t, tile // run, 0
    if is_added_up != 0:
        offset += totals[of_row + (own_run - 1) * DIGITS] if own_run > 0 else 0
        in_row = totals[of_row + (runs - 1) * DIGITS]
    else:
        for other in range(runs):
            count = totals[of_row + other * DIGITS]
            offset, in_row = offset + count * i32(other < own_run), in_row + count
    for team in range(TEAM):
        table[team * _STRIDE + t] = 0
    barrier()

    # Each key adds 1 to the low half of its team's word for its digit, and its thread's bit to the
    # high half. The change in that half then tells which members have the digit this time.
    places, bit = local(i32, depth), u32(0x10000) << t % TEAM
    for k in range(depth):
        digit = _digit(held[k], order, shift)
        slot = t // TEAM * _STRIDE + (digit if first + k * TEAM < size else DIGITS - 1)
        word = table[slot]
        barrier()
        atomic_add(table, slot, bit + 1)
        barrier()
        rank = (word & 0xFFFF) + count_ones((table[slot] - word) & (bit - 0x10000))
        places[k] = (slot << 16) + i32(rank)  # As one number, they take one register.
    barrier()

    in_tile = 0
    for team in range(TEAM):
        in_tile += i32(table[team * _STRIDE + t] & 0xFFFF)
    earlier_in_tile, earlier_in_row = _sum_before(ivec2(in_tile, in_row))
    total = u32(earlier_in_tile)
    for team in range(TEAM):
        table[team * _STRIDE + t], total = total, total + table[team * _STRIDE + t]
    offsets[t] = row * length + earlier_in_row + offset - earlier_in_tile
    barrier()
    for k in range(depth):
        places[k] = within((places[k] + i32(table[places[k] >> 16])) & 0xFFFF, len(table))

    if indices is not None:
        carried = local(u32, depth)
        if shift == 0:
            for k in range(depth):
                carried[k] = u32(length - size + first + k * TEAM)
        else:
            _load(carried, indices, start, first, TEAM, size)
    for word in (0, 1) if is_wide(order) else (None,):
        _exchange(held, places, table, word)
    targets = local(i32, depth)
    for k in range(depth):
        targets[k] = within(offsets[_digit(held[k], order, shift)] + k * DIGITS + t, len(keys))
    if indices is None or keeps_keys != 0:
        _store(keys_out, targets, held, size)
    if indices is not None:
        _exchange(carried, places, table)
        _store(indices_out, targets, carried, size)
