"""Reductions and scans along the middle axis of flat arrays that stand for (outer, n, inner).

They only ever combine neighbours, left with right, so an operator needs no identity and need not
commute. The axis is cut into parts, here a run of `rule.share` for each thread.
"""

from __future__ import annotations

from typing import Any

from kernelbook.arrays._functions import unchanged
from kernelbook.lang import grid_shape, index
from kernelbook.lang._private import as_type, elements_at, four_at, zero_of
from kernelbook.lang._types import Const

__trusted__ = True
LANES = 16


def lifted(rule, value):
    if rule.lift is None:
        return as_type(value, rule.type)
    return as_type(rule.lift(value), rule.type)


def entered(rule, items, j):
    if rule.takes_totals:
        return items[0]
    if rule.is_numbered:
        return as_type((items[0], j), rule.type)
    if rule.f is None:
        return lifted(rule, items[0])
    return lifted(rule, unchanged(rule.f(*items), rule.f_type))


def joined(rule, left, right):
    """On copies, as the user's operator may change its arguments."""
    total = rule.op(as_type(left, rule.type), as_type(right, rule.type))
    return as_type(unchanged(total, rule.op_type), rule.type)


def after(rule, init, value):
    if init is None:
        return value
    return joined(rule, lifted(rule, init), value)


def _run_place():
    """The grid is (outer, parts, inner), without the last if that is 1."""
    if len(index()) == 2:
        return (*index(), 0, grid_shape()[1], 1)
    return (*index(), grid_shape()[1], grid_shape()[2])


def fold_runs(rule: Const, arrays, init: Any, out, n, whole):
    """Each thread reduces one run. `whole` is the length of the axis at the first level."""
    (o, part, i, parts, inner), run = _run_place(), rule.share
    first = part * run
    start, count = (o * n + first) * inner + i, min(run, n - first)
    if len(index()) == 2 and count >= 4:
        total, done = _four(rule, four_at(arrays, start), first), count & ~3
        for k in range(1, run // 4):
            if 4 * k < done:
                value = _four(rule, four_at(arrays, start + 4 * k), first + 4 * k)
                total = joined(rule, total, value)
    elif len(index()) == 3 and count == run:
        total, done = _four_apart(rule, arrays, start, inner, first), run
        for k in range(4, run, 4):
            value = _four_apart(rule, arrays, start + k * inner, inner, first + k)
            total = joined(rule, total, value)
    else:
        total, done = entered(rule, elements_at(arrays, start), first), 1
    for k in range(max(done, 1), count):  # `max` shows the proof that this loop is short.
        value = entered(rule, elements_at(arrays, start + k * inner), first + k)
        total = joined(rule, total, value)
    rule.put(out, (o * parts + part) * inner + i, after(rule, init, total), whole)


def fold_lanes(rule: Const, arrays, out, n):
    """Out of order, so a processor's lanes read side by side. The last block takes the rest."""
    (block, lane), blocks, lanes, run = index(), grid_shape()[0], LANES, rule.share
    start = block * run * lanes
    total = _two_apart(rule, arrays, start + lane, lanes)
    for k in range(2, run, 2):  # With more loads, their prefetches would run out of registers.
        total = joined(rule, total, _two_apart(rule, arrays, start + k * lanes + lane, lanes))
    if block == blocks - 1:
        for p in range(start + run * lanes, n, lanes):
            if lane < n - p:
                total = joined(rule, total, entered(rule, elements_at(arrays, p + lane), 0))
    out[block * lanes + lane] = total


def _two_apart(rule, arrays, position, step):
    a, b = elements_at(arrays, position), elements_at(arrays, position + step)
    return joined(rule, entered(rule, a, 0), entered(rule, b, 0))


def _four_apart(rule, arrays, position, step, j):
    a, b = elements_at(arrays, position), elements_at(arrays, position + step)
    c, d = elements_at(arrays, position + 2 * step), elements_at(arrays, position + 3 * step)
    return _four(rule, (a, b, c, d), j)


def _four(rule, items, j):
    a, b, c, d = items
    left = joined(rule, entered(rule, a, j), entered(rule, b, j + 1))
    return joined(rule, left, joined(rule, entered(rule, c, j + 2), entered(rule, d, j + 3)))


def scan_runs(rule: Const, arrays, before, init: Any, out, n):
    """Each thread scans one run. `before` is the inclusive scan of the runs' totals, if several."""
    (o, part, i, parts, inner), run = _run_place(), rule.share
    first = part * run
    start, count = (o * n + first) * inner + i, min(run, n - first)
    carry, has_carry = _first_carry(rule, init)
    if before is not None and part > 0:
        carry, has_carry = after(rule, init, before[(o * parts + part - 1) * inner + i]), True
    for k in range(run):
        if k >= count:
            break
        value = entered(rule, elements_at(arrays, start + k * inner), first + k)
        if has_carry or k > 0:
            value = joined(rule, carry, value)
        rule.put(out, start + k * inner, carry if rule.is_exclusive else value, n)
        carry = value


def _first_carry(rule, init):
    if init is None:
        return zero_of(rule.type), False
    return lifted(rule, init), True
