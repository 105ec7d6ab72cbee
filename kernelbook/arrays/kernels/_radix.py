"""A stable radix sort of each row of a flat array, eight bits a pass.

A pass is three launches, so that no group waits for another: `count_digits` counts in tiles,
`add_up_runs` sums the counts, and `scatter` moves each tile's keys.
"""

from __future__ import annotations

from typing import Any

from kernelbook.arrays.kernels._ordering import is_wide, ordinal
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
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True

DIGITS = 256
"""And the threads of a group, which then has one for each digit."""
TEAM = 16
"""The threads that rank their keys together. A group has as many teams."""
DEPTH = 16
"""The keys that a thread holds."""
TILE = DIGITS * DEPTH
_STRIDE = DIGITS + 1  # Keeps the teams' counts of one digit in different banks.


def _digit(key: Any, order: Any, shift: Any) -> Any:
    high, low = ordinal(key, order)
    return i32((high if is_wide(order) and shift >= 32 else low) >> (shift & 31) & 255)


def _tiles_in(length: Any) -> Any:
    return (length - 1) // TILE + 1


@kernel(group=DIGITS)
def count_digits(
    keys: Array, before: Array[i32], totals: Array[i32],
    length: i32, run: i32, runs: i32, shift: i32, order,
) -> None:  # fmt: skip
    """A group counts a run of tiles, and notes for each what came before it in that run."""
    counts, t = shared(i32, DIGITS), local_index()
    row, first, tiles = group_index() // runs, group_index() % runs * run, _tiles_in(length)
    held, count = local(i32, DEPTH), 0
    counts[t] = 0
    for tile in range(first, min(first + run, tiles)):
        before[(row * tiles + tile) * DIGITS + t] = count
        start, size = row * length + tile * TILE, length - tile * TILE
        for k in range(DEPTH):
            held[k] = _digit(keys[start + min(k * DIGITS + t, size - 1)], order, shift)
        barrier()
        for k in range(DEPTH):
            if k * DIGITS + t < size:
                atomic_add(counts, held[k], 1)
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


def _exchange(words: Any, places: Any, table: Any) -> None:
    """Sends each word to its place in the tile, and takes every `DIGITS`th of the result."""
    barrier()
    for k in range(DEPTH):
        table[places[k]] = words[k]
    barrier()
    for k in range(DEPTH):
        words[k] = table[k * DIGITS + local_index()]


@kernel(group=DIGITS)
def scatter(
    keys: Array, keys_out: Array, indices, indices_out, before: Array[i32], totals: Array[i32],
    length: i32, run: i32, runs: i32, shift: i32, keeps_keys: i32, order,
) -> None:  # fmt: skip
    """A group sorts a tile by one digit, and writes each digit's keys where they belong.

    `indices` travel with the keys, unless they are None. The first pass makes them up.
    """
    table, offsets = shared(u32, max(TILE, TEAM * _STRIDE)), shared(i32, DIGITS)
    t, tiles = local_index(), _tiles_in(length)
    row, tile = group_index() // tiles, group_index() % tiles
    start, size = row * length + tile * TILE, length - tile * TILE
    first = t // TEAM * TEAM * DEPTH + t % TEAM
    lows, highs = local(u32, DEPTH), local(u32, DEPTH)
    for k in range(DEPTH):
        key = keys[start + min(first + k * TEAM, size - 1)]
        lows[k], highs[k] = key if is_wide(order) else (u32(key), u32(0))
    offset = before[group_index() * DIGITS + t]
    if tile >= run:
        offset += totals[(row * runs + tile // run - 1) * DIGITS + t]
    in_row = totals[(row * runs + runs - 1) * DIGITS + t]
    for team in range(TEAM):
        table[team * _STRIDE + t] = 0
    barrier()

    # Each key adds 1 to the low half of its team's word for its digit, and its thread's bit to the
    # high half. The change in that half then tells which members have the digit this time.
    places, bit = local(i32, DEPTH), u32(0x10000) << t % TEAM
    for k in range(DEPTH):
        digit = _digit(uvec2(lows[k], highs[k]) if is_wide(order) else lows[k], order, shift)
        slot = t // TEAM * _STRIDE + (digit if first + k * TEAM < size else DIGITS - 1)
        word = table[slot]
        barrier()
        atomic_add(table, slot, bit + 1)
        barrier()
        rank = word + count_ones((table[slot] - word) & (bit - 0x10000))
        places[k] = i32(rank << 16) | slot
    barrier()

    counts, in_tile = local(i32, TEAM), 0
    for team in range(TEAM):
        counts[team] = in_tile
        in_tile += i32(table[team * _STRIDE + t] & 0xFFFF)
    earlier_in_tile, earlier_in_row = _sum_before(ivec2(in_tile, in_row))
    for team in range(TEAM):
        table[team * _STRIDE + t] = u32(earlier_in_tile + counts[team])
    offsets[t] = row * length + earlier_in_row + offset - earlier_in_tile
    barrier()
    for k in range(DEPTH):
        places[k] = (places[k] >> 16) + i32(table[places[k] & 0xFFFF])

    _exchange(lows, places, table)
    if is_wide(order):
        _exchange(highs, places, table)
    targets = local(i32, DEPTH)
    for k in range(DEPTH):
        moved = uvec2(lows[k], highs[k]) if is_wide(order) else lows[k]
        targets[k] = offsets[_digit(moved, order, shift)] + k * DIGITS + t
        if (k * DIGITS + t < size) & (indices is None or keeps_keys != 0):
            keys_out[targets[k]] = keys_out.dtype(moved)
    if indices is not None:
        for k in range(DEPTH):
            place = min(first + k * TEAM, size - 1)
            lows[k] = u32(tile * TILE + place if shift == 0 else indices[start + place])
        _exchange(lows, places, table)
        for k in range(DEPTH):
            if k * DIGITS + t < size:
                indices_out[targets[k]] = i32(lows[k])
