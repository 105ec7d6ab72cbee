"""Integers as sums of unknowns, in which `(i + 8) - i` is 8 whatever `i` may be."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kernelbook.ir._intervals import Interval, unwrapped, whole, within
from kernelbook.ir._nodes import Let
from kernelbook.ir._types import Scalar

_MOST_TERMS = 12
_DEEPEST_CLAMP = 3


@dataclass(eq=False, slots=True)
class Unknown:
    bounds: Interval
    stride: int | None
    """How much more it is in each lane than in the one before, if that is known."""
    from_data: bool
    """The grid and the launch's known numbers do not decide it."""
    clamp: tuple[str, Linear, Linear] | None = None
    """It is the `min` or the `max` of these two."""


@dataclass(frozen=True, eq=False, slots=True)
class Linear:
    offset: int
    terms: Mapping[Unknown, int] = field(default_factory=dict)

    @staticmethod
    def of(unknown: Unknown) -> Linear:
        low, high = unknown.bounds
        return Linear(low) if low == high else Linear(0, {unknown: 1})

    def plus(self, other: Linear, times: int = 1) -> Linear:
        terms = dict(self.terms)
        for unknown, factor in other.terms.items():
            terms[unknown] = terms.get(unknown, 0) + factor * times
        return Linear(self.offset + other.offset * times, {u: f for u, f in terms.items() if f})

    def times(self, factor: int) -> Linear:
        return Linear(0).plus(self, factor)

    def without(self, unknown: Unknown) -> Linear:
        return Linear(self.offset, {u: f for u, f in self.terms.items() if u is not unknown})

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def from_data(self) -> bool:
        return any(unknown.from_data for unknown in self.terms)

    @property
    def stride(self) -> int | None:
        total = 0
        for unknown, factor in self.terms.items():
            if unknown.stride is None:
                return None
            total += factor * unknown.stride
        return total

    @property
    def bounds(self) -> Interval:
        low = high = self.offset
        for unknown, factor in self.terms.items():
            low += factor * unknown.bounds[factor < 0]
            high += factor * unknown.bounds[factor > 0]
        return low, high

    def most(self, depth: int = _DEEPEST_CLAMP) -> int:
        """An upper bound that looks into clamps: `min(n, i + 2) - max(0, i - 1)` is at most 3."""
        high = self.bounds[1]
        for unknown, factor in self.terms.items():
            if depth and unknown.clamp and (unknown.clamp[0] == "min") == (factor > 0):
                rest = self.without(unknown)
                sides = (rest.plus(side, factor) for side in unknown.clamp[1:])
                return min(high, *(side.most(depth - 1) for side in sides))
        return high


def anything(scalar: Scalar, stride: int | None = None) -> Linear:
    return Linear.of(Unknown(whole(scalar), stride, from_data=True))


def derived(bounds: Interval, sources: Iterable[Linear]) -> Linear:
    """Some function of `sources`."""
    unknowns = [unknown for source in sources for unknown in source.terms]
    stride = 0 if all(unknown.stride == 0 for unknown in unknowns) else None
    return Linear.of(Unknown(bounds, stride, any(unknown.from_data for unknown in unknowns)))


def result_of(let: Let, args: Sequence[Linear]) -> Linear:
    """Floats are not followed: each is an unknown of its own."""
    op, scalar, result = let.op, let.args[-1].type, let.result.type
    if scalar.is_float or result.is_float:
        return anything(result, 0 if all(arg.stride == 0 for arg in args) else None)
    exact = _linear_result(op.removesuffix("_exact"), args)
    # A sum that wraps makes no index or loop that works, but a product that does makes a hash.
    may_wrap = op in ("mul", "shl", "cast")
    if (
        exact is not None
        and len(exact.terms) <= _MOST_TERMS
        and (not (may_wrap or exact.constant) or within(exact.bounds, whole(result)))
    ):
        return exact
    intervals = [arg.bounds for arg in args]
    if op in ("lt", "le", "eq", "ne"):
        intervals = [args[0].plus(args[1], -1).bounds, (0, 0)]
    bounds = unwrapped(op, scalar, intervals)
    value = derived(bounds if bounds and within(bounds, whole(result)) else whole(result), args)
    if op in ("min", "max"):
        for unknown in value.terms:
            unknown.clamp = op, args[0], args[1]
    return value


def _linear_result(op: str, args: Sequence[Linear]) -> Linear | None:
    a, b = args[0], args[-1]
    match op:
        case "add" | "sub":
            return a.plus(b, 1 if op == "add" else -1)
        case "neg":
            return a.times(-1)
        case "mul" if not (a.terms and b.terms):
            return a.times(b.offset) if a.terms else b.times(a.offset)
        case "shl" if not b.terms and 0 <= b.offset < 64:
            return a.times(1 << b.offset)
        case "mod" if not (a.terms or b.terms) and b.offset:
            return Linear(a.offset % b.offset)
        case "and" if not (a.terms or b.terms):
            return Linear(a.offset & b.offset)
        case "cast" | "widen_index":
            return a
        case "select" if not a.terms:
            return args[1] if a.offset else b
        case "min" | "max":
            low, high = a.plus(b, -1).bounds
            if high <= 0 or low >= 0:
                return a if (high <= 0) == (op == "min") else b
    return None
