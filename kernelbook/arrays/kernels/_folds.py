"""Reductions and scans along the middle axis of flat arrays that stand for (outer, n, inner).

They only ever combine neighbours, left with right, so an operator needs no identity and need not
commute. No group waits for another: the axis is cut into parts, and each level is a launch.
"""

from __future__ import annotations

from typing import Any

from kernelbook.arrays._functions import unchanged
from kernelbook.lang import barrier, grid_shape, group_index, index, local_index, shared
from kernelbook.lang._private import as_type, elements_at, four_at, zero_of
from kernelbook.lang._types import Const

__trusted__ = True

RAKE = 16
GROUP = RAKE * RAKE
SUMS = GROUP + RAKE
"""A gap after each sixteen spreads them over the banks."""


def _lifted(rule, value):
    if rule.lift is None:
        return as_type(value, rule.type)
    return as_type(rule.lift(value), rule.type)


def _entered(rule, items, j):
    if rule.takes_totals:
        return items[0]
    if rule.is_numbered:
        return as_type((items[0], j), rule.type)
    if rule.f is None:
        return _lifted(rule, items[0])
    return _lifted(rule, unchanged(rule.f(*items), rule.f_type))


def _joined(rule, left, right):
    """On copies, as the user's operator may change its arguments."""
    total = rule.op(as_type(left, rule.type), as_type(right, rule.type))
    return as_type(unchanged(total, rule.op_type), rule.type)


def _after(rule, init, value):
    if init is None:
        return value
    return _joined(rule, _lifted(rule, init), value)


def _run_place():
    """The grid is (outer, parts, inner), without the last if that is 1."""
    if len(index()) == 2:
        return (*index(), 0, grid_shape()[1], 1)
    return (*index(), grid_shape()[1], grid_shape()[2])


def fold_runs(rule: Const, run: Const, arrays, init: Any, out, n, whole):
    """Each thread reduces one run. `whole` is the length of the axis at the first level."""
    o, part, i, parts, inner = _run_place()
    first = part * run
    start, count = (o * n + first) * inner + i, min(run, n - first)
    if len(index()) == 2 and count >= 4:
        total, done = _four(rule, four_at(arrays, start), first), count & ~3
        for k in range(1, run // 4):
            if 4 * k < done:
                value = _four(rule, four_at(arrays, start + 4 * k), first + 4 * k)
                total = _joined(rule, total, value)
    else:
        total, done = _entered(rule, elements_at(arrays, start), first), 1
    for k in range(done, count):
        value = _entered(rule, elements_at(arrays, start + k * inner), first + k)
        total = _joined(rule, total, value)
    rule.put(out, (o * parts + part) * inner + i, _after(rule, init, total), whole)


def fold_lanes(rule: Const, run: Const, arrays, out, n):
    """Out of order, so that a processor's lanes read side by side. The last block takes the rest."""
    (block, lane), (blocks, lanes) = index(), grid_shape()
    start = block * run * lanes
    total = _four_apart(rule, arrays, start + lane, lanes)
    for k in range(4, run, 4):
        total = _joined(rule, total, _four_apart(rule, arrays, start + k * lanes + lane, lanes))
    if block == blocks - 1:
        for p in range(start + run * lanes, n, lanes):
            if lane < n - p:
                total = _joined(rule, total, _entered(rule, elements_at(arrays, p + lane), 0))
    out[block * lanes + lane] = total


def _four_apart(rule, arrays, position, step):
    a, b = elements_at(arrays, position), elements_at(arrays, position + step)
    c, d = elements_at(arrays, position + 2 * step), elements_at(arrays, position + 3 * step)
    return _four(rule, (a, b, c, d), 0)


def _four(rule, items, j):
    a, b, c, d = items
    left = _joined(rule, _entered(rule, a, j), _entered(rule, b, j + 1))
    return _joined(rule, left, _joined(rule, _entered(rule, c, j + 2), _entered(rule, d, j + 3)))


def scan_runs(rule: Const, run: Const, arrays, before, init: Any, out, n):
    """Each thread scans one run. `before` is the inclusive scan of the runs' totals, if several."""
    o, part, i, parts, inner = _run_place()
    first = part * run
    start, count = (o * n + first) * inner + i, min(run, n - first)
    carry, has_carry = _first_carry(rule, init)
    if before is not None and part > 0:
        carry, has_carry = _after(rule, init, before[(o * parts + part - 1) * inner + i]), True
    for k in range(run):
        if k >= count:
            break
        value = _entered(rule, elements_at(arrays, start + k * inner), first + k)
        if has_carry or k > 0:
            value = _joined(rule, carry, value)
        rule.put(out, start + k * inner, carry if rule.is_exclusive else value, n)
        carry = value


def _first_carry(rule, init):
    if init is None:
        return zero_of(rule.type), False
    return _lifted(rule, init), True


def _tile_place(n, span):
    parts = (n - 1) // span + 1
    row, part = divmod(group_index(), parts)
    return row, part, parts, min(span, n - part * span)


def _load_tile(rule, arrays, start, first, size, tile, sums):
    """Reads side by side, and leaves in `sums` the total of each thread's stretch of `tile`."""
    t, each = local_index(), len(tile) // GROUP
    for k in range(each):
        # Without a branch, all of a thread's loads are in flight at once.
        p = min(k * GROUP + t, size - 1)
        tile[k * GROUP + t] = _entered(rule, elements_at(arrays, start + p), first + p)
    barrier()
    if t * each < size:
        sums[t + t // RAKE] = _fold_shared(rule, tile, t * each, size - t * each, each)
    barrier()
    return (size - 1) // each + 1


def _fold_shared(rule, values, start, count, most):
    total = values[start]
    for k in range(1, most):
        if k < count:
            total = _joined(rule, total, values[start + k])
    return total


def _fold_span(rule, arrays, start, first, count, tile, sums, rakes):
    """The group's first thread gets the total."""
    t, total = local_index(), zero_of(rule.type)
    for done in range(0, count, len(tile)):
        size = min(len(tile), count - done)
        busy = _load_tile(rule, arrays, start + done, first + done, size, tile, sums)
        if t * RAKE < busy:
            rakes[t] = _fold_shared(rule, sums, t * (RAKE + 1), busy - t * RAKE, RAKE)
        barrier()
        if t == 0:
            value = _fold_shared(rule, rakes, 0, (busy - 1) // RAKE + 1, RAKE)
            total = _joined(rule, total, value) if done > 0 else value
    return total


def _workspace(rule, each):
    return shared(rule.type, GROUP * each), shared(rule.type, SUMS), shared(rule.type, RAKE)


def fold_tiles(rule: Const, each: Const, arrays, init: Any, out, n, span, whole):
    """Each group reduces `span` elements of a row, in tiles of `each` a thread."""
    row, part, _, count = _tile_place(n, span)
    first = part * span
    total = _fold_span(rule, arrays, row * n + first, first, count, *_workspace(rule, each))
    if local_index() == 0:
        rule.put(out, group_index(), _after(rule, init, total), whole)


def scan_tiles(rule: Const, each: Const, arrays, totals, init: Any, out, n, span):
    """Each group scans a span. It adds up the `totals` of those before it, to save a launch."""
    row, part, parts, count = _tile_place(n, span)
    tile, sums, rakes = _workspace(rule, each)
    t, first, passed = local_index(), part * span, shared(rule.type, 1)
    if part > 0:
        before = _fold_span(rule.rest, (totals,), row * parts, 0, part, tile, sums, rakes)
        if t == 0:
            passed[0] = _after(rule, init, before)
    elif init is not None and t == 0:
        passed[0] = _lifted(rule, init)
    for done in range(0, count, len(tile)):
        start, size = row * n + first + done, min(len(tile), count - done)
        has_carry = init is not None or part > 0 or done > 0
        busy = _load_tile(rule, arrays, start, first + done, size, tile, sums)
        if t * RAKE < busy:
            _scan_shared(rule, sums, t * (RAKE + 1), busy - t * RAKE)
        barrier()
        if t == 0:
            _carry_through(rule, sums, busy, rakes, passed, has_carry)
        barrier()
        if t < busy:
            _scan_stretch(rule, tile, size, sums, rakes, has_carry)
        barrier()
        for k in range(each):
            if k * GROUP + t < size:
                rule.put(out, start + k * GROUP + t, tile[k * GROUP + t], n)


def _scan_shared(rule, values, start, count):
    total = values[start]
    for k in range(1, RAKE):
        if k < count:
            total = _joined(rule, total, values[start + k])
            values[start + k] = total


def _carry_through(rule, sums, busy, rakes, passed, has_carry):
    """Gives `rakes` all that precedes each sixteen threads, and `passed` the next tile's carry."""
    carry = passed[0] if has_carry else zero_of(rule.type)
    for k in range(RAKE):
        if k * RAKE < busy:
            rakes[k] = carry
            value = sums[k + min(k * RAKE + RAKE, busy) - 1]
            carry = _joined(rule, carry, value) if has_carry or k > 0 else value
    passed[0] = carry


def _scan_stretch(rule, tile, size, sums, rakes, has_carry):
    t, each = local_index(), len(tile) // GROUP
    carry = rakes[t // RAKE]
    if t % RAKE > 0:
        value = sums[t + t // RAKE - 1]
        carry = _joined(rule, carry, value) if has_carry or t >= RAKE else value
    for k in range(each):
        if t * each + k < size:
            value = tile[t * each + k]
            if has_carry or t > 0 or k > 0:
                value = _joined(rule, carry, value)
            tile[t * each + k] = carry if rule.is_exclusive else value
            carry = value
