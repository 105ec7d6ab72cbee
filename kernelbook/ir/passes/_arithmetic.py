"""Spells out Python's arithmetic, and half precision, in operations that every machine has."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Const, Let, Statement, Value
from kernelbook.ir._ops import CONVERSIONS
from kernelbook.ir._types import BOOL, F16, F32, Scalar


def lower_arithmetic(
    build: Builder, let: Statement, proven: bool, saturates: bool, assumes_finite: bool = False
) -> Sequence[Value] | None:
    """`saturates`: the target's own conversion of f32 to 32-bit integers is already `cast`."""
    if not isinstance(let, Let) or let.op == "bitcast":
        return None
    if let.op == "select":
        return [let.args[1]] if proven else None
    # Computing in f32 and rounding once gives the correctly rounded f16.
    args = [build.cast(arg, F32) if arg.type is F16 else arg for arg in let.args]
    if let.op in CONVERSIONS:
        to = F32 if let.result.type is F16 else let.result.type
        if assumes_finite and let.op == "cast" and args[0].type.is_float and to.is_integer:
            args[0] = _made_finite(build, args[0])
        value = _cast(build, let.op, args[0], to, saturates)
    else:
        value = _operation(build, let.op, args, proven)
    value = build.cast(value, let.result.type)
    value.name = value.name or let.result.name
    return [value]


def _operation(build: Builder, op: str, args: Sequence[Value], proven: bool) -> Value:
    a, b = args[0], args[-1]
    scalar = a.type
    if op in ("floordiv", "mod"):
        if scalar.is_float:
            return _float_division(build, op, a, b)
        return _integer_division(build, op, a, b, proven)
    if op in ("shl", "shr"):
        return _shift(build, op, a, b, proven)
    if op == "in_range":
        if proven:
            return build.const(BOOL, True)
        return build.op("lt", build.cast(a, scalar.unsigned), build.cast(b, scalar.unsigned))
    if op == "add_overflows":
        if proven:
            return build.const(BOOL, False)
        return build.op("ne", build.op("lt", build.op("add", a, b), a), build.op("lt", b, 0))
    if proven and op in ("add", "sub", "mul"):
        return build.op(f"{op}_exact", a, b)
    return build.op(op, *args)


def _integer_division(build: Builder, op: str, a: Value, b: Value, proven: bool) -> Value:
    scalar = a.type
    if isinstance(b, Const) and b.value > 0 and b.value & (b.value - 1) == 0:
        if op == "mod":
            return build.op("and", a, b.value - 1)
        return build.op("shift_right", a, b.value.bit_length() - 1)
    if isinstance(b, Const) and b.value == 0:
        return b
    machine = "quot" if op == "floordiv" else "rem"
    if proven or not scalar.is_signed:
        unsigned = [build.cast(operand, scalar.unsigned) for operand in (a, b)]
        return build.cast(build.op(machine, *unsigned), scalar)
    # The least integer over -1 traps on processors, so that divisor never reaches one.
    minus_one = build.op("eq", b, -1)
    divisor = build.select(minus_one, 1, b)
    quotient = build.op("quot", a, divisor)
    # Not `rem`: some graphics drivers leave it undefined for negative operands.
    remainder = build.op("sub", a, build.op("mul", quotient, divisor))
    signs_differ = build.op("lt", build.op("xor", remainder, b), 0)
    rounded_up = build.op("and", build.op("ne", remainder, 0), signs_differ)
    if op == "mod":
        return build.select(rounded_up, build.op("add", remainder, b), remainder)
    floored = build.op("sub", quotient, build.cast(rounded_up, scalar))
    return build.select(minus_one, build.op("neg", a), floored)


def wrapped_once(build: Builder, a: Value, b: Value) -> Value:
    """`a % b` for `-b <= a < 2 * b`, as at the edges of a periodic grid."""
    below = build.select(build.op("lt", a, 0), build.op("add", a, b), a)
    return build.select(build.op("lt", a, b), below, build.op("sub", a, b))


def _float_division(build: Builder, op: str, a: Value, b: Value) -> Value:
    if op == "mod" and isinstance(b, Const) and b.value == 1:
        return build.op("sub", a, build.op("floor", a))
    remainder = build.op("fmod", a, b)
    inexact = build.op("ne", remainder, 0)
    signs_differ = build.op("ne", build.op("lt", remainder, 0), build.op("lt", b, 0))
    adjust = build.op("and", inexact, signs_differ)
    if op == "mod":
        adjusted = build.select(adjust, build.op("add", remainder, b), remainder)
        return build.select(inexact, adjusted, build.op("copysign", 0, b))
    whole = build.op("rint", build.op("div", build.op("sub", a, remainder), b))
    floored = build.op("sub", whole, build.cast(adjust, a.type))
    return build.select(build.op("eq", b, 0), build.op("div", a, b), floored)


def _shift(build: Builder, op: str, a: Value, count: Value, proven: bool) -> Value:
    scalar = a.type
    machine = "shift_left" if op == "shl" else "shift_right"
    if proven:
        return build.op(machine, a, count)
    fits = build.op("lt", build.cast(count, scalar.unsigned), scalar.bits)
    shifted = build.op(machine, a, build.select(fits, count, scalar.bits - 1))
    return shifted if op == "shr" and scalar.is_signed else build.select(fits, shifted, 0)


def _made_finite(build: Builder, value: Value) -> Value:
    """What a saturating cast takes for the same, found by tests of bits alone."""
    beyond = build.op("copysign", build.const(value.type, 2.0**64), value)
    bounded = build.select(build.op("isinf", value), beyond, value)
    return build.select(build.op("isnan", value), 0, bounded)


def _cast(build: Builder, op: str, value: Value, to: Scalar, saturates: bool) -> Value:
    if value.type is to:
        return value
    if op != "cast" or not (value.type.is_float and to.is_integer):
        return build.let(op, to, value)
    if saturates and value.type is F32 and to.bits == 32:
        return build.let("convert", to, value)
    too_large = build.op("le", float(to.max + 1), value)
    too_small = build.op("le", value, float(to.min))
    unfit = build.op("or", build.op("or", too_large, too_small), build.op("isnan", value))
    converted = build.let("convert", to, build.select(unfit, 0, value))
    return build.select(too_large, to.max, build.select(too_small, to.min, converted))
