"""Reductions and scans of rows, whose parts are tiles: `rule.share` for each thread of a group.

`fold_tiles` and `scan_tiles` are one level each, and no group of theirs waits for another.
`fold_chained` and `scan_chained` do all levels in one launch, where groups may. Totals are then
gathered in a fixed tree, and not as they happen to arrive, so that floats round alike each time.
"""

from __future__ import annotations

from typing import Any

from kernelbook.arrays.kernels._folds import after, entered, joined, lifted
from kernelbook.lang import barrier, group_index, local_index, shared
from kernelbook.lang._private import awaited, elements_at, post, zero_of
from kernelbook.lang._types import Const

__trusted__ = True

RAKE = 16
GROUP = RAKE * RAKE
SUMS = GROUP + RAKE
"""A gap after each sixteen spreads them over the banks."""


def _workspace(rule):
    """For a tile, for each thread's total, and for each sixteen threads'."""
    return shared(rule.type, GROUP * rule.share), shared(rule.type, SUMS), shared(rule.type, RAKE)


def _place(n, span):
    parts = (n - 1) // span + 1
    row, part = divmod(group_index(), parts)
    return row, part, parts, min(span, n - part * span)


def _element(rule, arrays, start, first, size, k):
    """It needs no branch, so all of a thread's loads are in flight at once."""
    p = min(k * GROUP + local_index(), size - 1)
    return entered(rule, elements_at(arrays, start + p), first + p)


def _load_tile(rule, arrays, start, first, size, tile, sums):
    """Leaves in `sums` the total of each thread's stretch of `tile`, and gives their number."""
    t, each = local_index(), len(tile) // GROUP
    for k in range(each):
        tile[k * GROUP + t] = _element(rule, arrays, start, first, size, k)
    barrier()
    if t * each < size:
        sums[t + t // RAKE] = _fold_shared(rule, tile, t * each, size - t * each, each)
    barrier()
    return (size - 1) // each + 1


def _load_in_any_order(rule, arrays, start, first, size, each, sums):
    t, total = local_index(), _element(rule, arrays, start, first, size, 0)
    if size == each * GROUP:
        for k in range(1, each):
            p = k * GROUP + t
            total = joined(rule, total, entered(rule, elements_at(arrays, start + p), first + p))
    else:
        for k in range(1, each):
            value = _element(rule, arrays, start, first, size, k)
            total = joined(rule, total, value) if k * GROUP + t < size else total
    sums[t + t // RAKE] = total
    barrier()
    return min(size, GROUP)


def _fold_shared(rule, values, start, count, most):
    total = values[start]
    for k in range(1, most):
        if k < count:
            total = joined(rule, total, values[start + k])
    return total


def _fold_sums(rule, sums, busy, rakes):
    """The group's first thread gets the total, as from all that follow."""
    t = local_index()
    if t * RAKE < busy:
        rakes[t] = _fold_shared(rule, sums, t * (RAKE + 1), busy - t * RAKE, RAKE)
    barrier()
    if t == 0:
        return _fold_shared(rule, rakes, 0, (busy - 1) // RAKE + 1, RAKE)
    return zero_of(rule.type)


def _fold_tile(rule, arrays, start, first, size, tile, sums, rakes):
    if rule.commutes:
        busy = _load_in_any_order(rule, arrays, start, first, size, len(tile) // GROUP, sums)
    else:
        busy = _load_tile(rule, arrays, start, first, size, tile, sums)
    return _fold_sums(rule, sums, busy, rakes)


def fold_tiles(rule: Const, arrays, init: Any, out, n, span, whole):
    """Each group reduces `span` elements of a row."""
    row, part, _, count = _place(n, span)
    (tile, sums, rakes), total = _workspace(rule), zero_of(rule.type)
    for step in range(rule.most_tiles):
        if step > (count - 1) // len(tile):
            break
        first, size = part * span + step * len(tile), min(len(tile), count - step * len(tile))
        value = _fold_tile(rule, arrays, row * n + first, first, size, tile, sums, rakes)
        if local_index() == 0:
            total = joined(rule, total, value) if step > 0 else value
    if local_index() == 0:
        rule.put(out, group_index(), after(rule, init, total), whole)


def scan_tiles(rule: Const, arrays, totals, init: Any, out, n, span):
    """Each group scans a span. It adds up the `totals` of those before it, to save a launch."""
    row, part, parts, count = _place(n, span)
    (tile, sums, rakes), carry = _workspace(rule), zero_of(rule.type)
    if part > 0:
        carry = _fold_tile(rule.rest, (totals,), row * parts, 0, part, tile, sums, rakes)
    carry = _with_init(rule, init, carry, part > 0)
    for step in range(rule.most_tiles):
        if step > (count - 1) // len(tile):
            break
        first, size = part * span + step * len(tile), min(len(tile), count - step * len(tile))
        busy = _load_tile(rule, arrays, row * n + first, first, size, tile, sums)
        _scan_sums(rule, sums, busy)
        has_carry = init is not None or first > 0
        carry = _finish(rule, carry, has_carry, out, row * n + first, size, tile, sums, rakes)


def _with_init(rule, init, before, has_before):
    if init is not None and local_index() == 0:
        return after(rule, init, before) if has_before else lifted(rule, init)
    return before


def _scan_sums(rule, sums, busy):
    """Each sixteen by themselves."""
    t = local_index()
    if t * RAKE < busy:
        total = sums[t * (RAKE + 1)]
        for k in range(1, RAKE):
            if t * RAKE + k < busy:
                total = joined(rule, total, sums[t * (RAKE + 1) + k])
                sums[t * (RAKE + 1) + k] = total
    barrier()


def _carried(rule, before, has_before, sums, busy, rakes):
    """Gives `rakes` all that precedes each sixteen threads, and returns the whole."""
    total = before
    for k in range(RAKE):
        if k * RAKE < busy:
            rakes[k] = total
            value = sums[k + min(k * RAKE + RAKE, busy) - 1]
            total = joined(rule, total, value) if has_before or k > 0 else value
    return total


def _finish(rule, before, has_before, out, start, size, tile, sums, rakes):
    """Scans a tile from the first thread's `before`, and stores it."""
    t, each, total = local_index(), rule.share, before
    if t == 0:
        total = _carried(rule, before, has_before, sums, (size - 1) // each + 1, rakes)
    barrier()
    if t * each < size:
        carry = rakes[t // RAKE]
        if t % RAKE > 0:
            value = sums[t + t // RAKE - 1]
            carry = joined(rule, carry, value) if has_before or t >= RAKE else value
        for k in range(each):
            if t * each + k < size:
                value = tile[t * each + k]
                if has_before or t > 0 or k > 0:
                    value = joined(rule, carry, value)
                tile[t * each + k] = carry if rule.is_exclusive else value
                carry = value
    barrier()
    for k in range(each):
        if k * GROUP + t < size:
            rule.put(out, start + k * GROUP + t, tile[k * GROUP + t], 0)
    return total


def _gathered(rule, board, start, count, epoch, sums, rakes):
    """The first `GROUP` slots of a board are for bands of as many tiles, and the rest for tiles."""
    t = local_index()
    if t < count:
        sums[t + t // RAKE] = awaited(board, start + t, rule.type, epoch)
    barrier()
    return _fold_sums(rule, sums, count, rakes)


def fold_chained(rule: Const, arrays, init: Any, out, board, epoch):
    """The last tile of each band adds up the band, and the last of all the bands."""
    (tile, sums, rakes), n, part = _workspace(rule), len(arrays[0]), group_index()
    first, is_first, (band, seat) = part * len(tile), local_index() == 0, divmod(part, GROUP)
    size, is_last = min(len(tile), n - first), n - first <= len(tile)
    total = _fold_tile(rule, arrays, first, first, size, tile, sums, rakes)
    if seat < GROUP - 1 and not is_last:
        if is_first:
            post(board, GROUP + part, total, epoch)
        return
    if seat > 0:
        before = _gathered(rule, board, GROUP + part - seat, seat, epoch, sums, rakes)
        total = joined(rule, before, total) if is_first else total
    if is_last and band > 0:
        before = _gathered(rule, board, 0, band, epoch, sums, rakes)
        total = joined(rule, before, total) if is_first else total
    if is_first and is_last:
        rule.put(out, 0, after(rule, init, total), n)
    elif is_first:
        post(board, band, total, epoch)


def scan_chained(rule: Const, arrays, init: Any, out, board, epoch):
    """Each tile waits for the totals of those before it in its band, and of the earlier bands."""
    (tile, sums, rakes), n, part = _workspace(rule), len(arrays[0]), group_index()
    first, is_first, (band, seat) = part * len(tile), local_index() == 0, divmod(part, GROUP)
    size, others = min(len(tile), n - first), shared(rule.type, SUMS)
    busy = _load_tile(rule, arrays, first, first, size, tile, sums)
    _scan_sums(rule, sums, busy)
    total = before = zero_of(rule.type)
    if is_first:
        total = _carried(rule, total, False, sums, busy, rakes)
        post(board, GROUP + part, total, epoch)
    if seat > 0:
        before = _gathered(rule, board, GROUP + part - seat, seat, epoch, others, rakes)
    if is_first and seat == GROUP - 1:
        post(board, band, joined(rule, before, total), epoch)
    if band > 0:
        bands = _gathered(rule, board, 0, band, epoch, others, rakes)
        before = joined(rule, bands, before) if is_first and seat > 0 else bands
    before = _with_init(rule, init, before, part > 0)
    _finish(rule, before, init is not None or part > 0, out, first, size, tile, sums, rakes)
