"""Numbers that Python's operators work on, so that one formula serves constants and run time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._terms import Data, Element, element_of, elements_of
from kernelbook.frontends.wgsl._types import ABSTRACT_FLOAT, ABSTRACT_INT, Type
from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Const, Value
from kernelbook.ir._ops import evaluate
from kernelbook.ir._types import F16, F32, F64, I64, Scalar

FRACTION_BITS = {F16: 10, F32: 23, F64: 52}
LARGEST = {F16: 65504.0, F32: (2 - 2.0**-23) * 2.0**127, F64: (2 - 2.0**-52) * 2.0**1023}
_MAY_OVERFLOW = ("`ldexp`", "`quantizeToF16`", "`f16(...)`")


class _Roomy(Scalar):
    """Holds an abstract integer while it is computed, so that an overflow shows."""

    def __init__(self) -> None:
        super().__init__(ABSTRACT_INT.name, "i8")
        self.bits, self.min, self.max = 256, -(1 << 255), (1 << 255) - 1


_CARRIERS: dict[Element, Scalar] = {ABSTRACT_INT: _Roomy(), ABSTRACT_FLOAT: F64}


def carrier_of(element: Element) -> Scalar:
    return element if isinstance(element, Scalar) else _CARRIERS[element]


class Num:
    """A scalar. A plain number beside it takes its type. `>>` and `<<` need a count in range."""

    __slots__ = ("build", "value")

    def __init__(self, build: Builder, value: Value) -> None:
        self.build = build
        self.value = value

    @property
    def type(self) -> Scalar:
        return self.value.type

    @property
    def known(self) -> Any:
        """Its value if it is a constant, or else None."""
        return self.value.value if isinstance(self.value, Const) else None

    def like(self, number: Num | float, scalar: Scalar | None = None) -> Num:
        if isinstance(number, Num):
            return number
        return Num(self.build, self.build.const(scalar or self.type, number))

    def op(self, op: str, *others: Num | float) -> Num:
        values = (other.value if isinstance(other, Num) else other for other in others)
        return Num(self.build, self.build.op(op, self.value, *values))

    def choose(self, then: Num | float, otherwise: Num | float) -> Num:
        """Of a bool. One of the two has to be a `Num`."""
        arms = (arm.value if isinstance(arm, Num) else arm for arm in (then, otherwise))
        return Num(self.build, self.build.select(self.value, *arms))

    def clamped(self, low: Num | float, high: Num | float) -> Num:
        """NaN gives `low`."""
        return self.op("max", low).op("min", high)

    def to(self, scalar: Scalar) -> Num:
        """A float becomes the nearest integer towards zero that both types hold."""
        if not (self.type.is_float and scalar.is_integer):
            return Num(self.build, self.build.cast(self.value, scalar))
        spare_bits = max(scalar.max.bit_length() - FRACTION_BITS[self.type] - 1, 0)
        most = min(scalar.max >> spare_bits << spare_bits, LARGEST[self.type])
        return self.clamped(max(scalar.min, -LARGEST[self.type]), most).truncated(scalar)

    def truncated(self, scalar: Scalar) -> Num:
        """Of a float that is known to fit."""
        return Num(self.build, self.build.let("convert", scalar, self.value))

    def bits_as(self, scalar: Scalar) -> Num:
        if self.known is not None:
            number = evaluate("bitcast", scalar, self.type, [self.known])
            if math.isfinite(number):
                return self.like(number, scalar)
        return Num(self.build, self.build.bitcast(self.value, scalar))

    def __add__(self, other: Num | float) -> Num:
        return self.op("add", other)

    def __sub__(self, other: Num | float) -> Num:
        return self.op("sub", other)

    def __rsub__(self, other: float) -> Num:
        return self.like(other) - self

    def __mul__(self, other: Num | float) -> Num:
        return self.op("mul", other)

    def __truediv__(self, other: Num | float) -> Num:
        return self.op("div", other)

    def __neg__(self) -> Num:
        return self.op("neg")

    def __abs__(self) -> Num:
        return self if self.type.dtype.kind == "u" else self.op("abs")

    def __invert__(self) -> Num:
        return self.op("not")

    def __and__(self, other: Num | int) -> Num:
        return self.op("and", other)

    def __or__(self, other: Num | int) -> Num:
        return self.op("or", other)

    def __xor__(self, other: Num | int) -> Num:
        return self.op("xor", other)

    def __lshift__(self, count: Num | int) -> Num:
        return self.op("shl", self.like(count).to(self.type))

    def __rshift__(self, count: Num | int) -> Num:
        return self.op("shr", self.like(count).to(self.type))

    def __lt__(self, other: Num | float) -> Num:
        return self.op("lt", other)

    def __le__(self, other: Num | float) -> Num:
        return self.op("le", other)

    def __gt__(self, other: Num | float) -> Num:
        return self.like(other) < self

    def __ge__(self, other: Num | float) -> Num:
        return self.like(other) <= self

    def __bool__(self) -> bool:
        raise TypeError("only the shader can branch on this; use `choose`")


Nums = Sequence[Num]


def fold(op: str, terms: Iterable[Num]) -> Num:
    return reduce(lambda a, b: a.op(op, b), terms)


def dot(a: Nums, b: Nums) -> Num:
    return fold("add", (x * y for x, y in zip(a, b, strict=True)))


def columns(matrix: Nums, rows: int) -> list[Nums]:
    return [matrix[start : start + rows] for start in range(0, len(matrix), rows)]


def nums(ctx: Context, data: Data) -> list[Num]:
    build = ctx.build
    if not data.is_constant:
        return [Num(build, value) for value in data.leaves]
    pairs = zip(elements_of(data.type), data.leaves, strict=True)
    return [Num(build, Const(carrier_of(element), value=number)) for element, number in pairs]


def _overflowed(type_: Type, leaves: Nums) -> bool:
    return element_of(type_) is not ABSTRACT_FLOAT and any(math.isinf(n.known) for n in leaves)


def outcome(ctx: Context, type_: Type, leaves: Nums, operands: Sequence[Data], user: str) -> Data:
    """What a formula gave. It is a const-expression if its operands are, unless it made an
    infinity or a NaN from bits, or in another way that wgpu leaves to run time."""
    if (
        not all(data.is_constant for data in operands)
        or any(leaf.known is None for leaf in leaves)
        or (user in _MAY_OVERFLOW and _overflowed(type_, leaves))
    ):
        return Data(type_, tuple(leaf.value for leaf in leaves))
    for element, leaf in zip(elements_of(type_), leaves, strict=True):
        if element is ABSTRACT_INT and not I64.min <= leaf.known <= I64.max:
            ctx.fail(f"{user} overflows the 64 bits of an abstract integer", "Use a float.")
        if not math.isfinite(leaf.known):
            ctx.fail(
                f"{user} gives {leaf.known} here, but a constant expression has to be finite",
                "Change the constants, or put one of them in a `let`.",
            )
    return Data(type_, tuple(leaf.known for leaf in leaves))
