"""Interval arithmetic on integers, with booleans as 0 and 1."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from kernelbook.ir._ops import quotient
from kernelbook.ir._types import Scalar

Interval = tuple[int, int]
FALSE, TRUE, MAYBE = (0, 0), (1, 1), (0, 1)


def whole(scalar: Scalar) -> Interval:
    return scalar.min, scalar.max


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def aligned(interval: Interval, origin: int, step: int) -> Interval:
    """The bounds of the numbers in an interval that are whole steps away from `origin`."""
    low, high = interval
    return low + (origin - low) % step, high - (high - origin) % step


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    results = [function(x, y) for x in a for y in b]
    return min(results), max(results)


def _verdict(always: bool, never: bool) -> Interval:
    return TRUE if always else FALSE if never else MAYBE


def unwrapped(op: str, scalar: Scalar, args: Sequence[Interval]) -> Interval | None:
    """Bounds on an operation's result before it wraps, or None if nothing is known.

    `scalar` is the type of the operands.
    """
    a, b = args[0], args[-1]
    match op.removesuffix("_exact"):
        case "add":
            return a[0] + b[0], a[1] + b[1]
        case "sub":
            return a[0] - b[1], a[1] - b[0]
        case "mul":
            return _corners(operator.mul, a, b)
        case "neg":
            return -a[1], -a[0]
        case "abs":
            return max(0, a[0], -a[1]), max(-a[0], a[1])
        case "min":
            return min(a[0], b[0]), min(a[1], b[1])
        case "max":
            return max(a[0], b[0]), max(a[1], b[1])
        case "floordiv" if b[0] > 0:
            return _corners(operator.floordiv, a, b)
        case "mod" if b[0] > 0:
            return 0, min(b[1] - 1, a[1]) if a[0] >= 0 else b[1] - 1
        case "quot" if b[0] > 0:
            return _corners(quotient, a, b)
        case "rem" if b[0] > 0:
            return min(0, max(a[0], 1 - b[1])), max(0, min(a[1], b[1] - 1))
        case "count_ones" | "leading_zeros":
            return 0, scalar.bits
        case "shl" | "shr" if within(b, (0, scalar.bits - 1)):
            return _corners(operator.lshift if op == "shl" else operator.rshift, a, b)
        case "and" if scalar.max == 1:
            return a[0] & b[0], a[1] & b[1]
        case "or" if scalar.max == 1:
            return a[0] | b[0], a[1] | b[1]
        case "not" if scalar.max == 1:
            return 1 - a[1], 1 - a[0]
        case "and" if a[0] >= 0 or b[0] >= 0:
            return 0, min(x[1] for x in (a, b) if x[0] >= 0)
        case "or" | "xor" if a[0] >= 0 and b[0] >= 0:
            return 0, (1 << max(a[1], b[1]).bit_length()) - 1
        case "lt":
            return _verdict(a[1] < b[0], a[0] >= b[1])
        case "le":
            return _verdict(a[1] <= b[0], a[0] > b[1])
        case "eq" | "ne":
            same, apart = a[0] == a[1] == b[0] == b[1], a[1] < b[0] or b[1] < a[0]
            return _verdict(same, apart) if op == "eq" else _verdict(apart, same)
        case "in_range":
            return _verdict(a[0] >= 0 and a[1] < b[0], False)
        case "add_overflows":
            return _verdict(False, within((a[0] + b[0], a[1] + b[1]), whole(scalar)))
        case "select":
            return args[1] if a == TRUE else args[2] if a == FALSE else hull(args[1], args[2])
        case "cast" | "widen_index":
            return a
    return None


def narrowed(op: str, holds: bool, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    """What is known of two operands once a comparison of them is known to hold, or not to."""
    if op in ("lt", "le"):
        if not holds:
            b, a = narrowed("le" if op == "lt" else "lt", True, b, a)
            return a, b
        gap = op == "lt"
        return (a[0], min(a[1], b[1] - gap)), (max(b[0], a[0] + gap), b[1])
    if op == "in_range":
        return ((max(a[0], 0), min(a[1], b[1] - 1)) if holds else a), b
    if holds == (op == "eq"):
        common = max(a[0], b[0]), min(a[1], b[1])
        return common, common
    return _without(a, b), _without(b, a)


def _without(a: Interval, point: Interval) -> Interval:
    if point[0] != point[1]:
        return a
    return a[0] + (a[0] == point[0]), a[1] - (a[1] == point[0])
