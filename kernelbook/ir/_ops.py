"""The one table of pure operations: what each accepts and gives, and what it means.

The meanings work on Python numbers. They fold constants and drive the interpreter.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from kernelbook.ir._types import BOOL, F16, F32, F64, Scalar

_FLOAT_FORMATS = {F16: struct.Struct("<e"), F32: struct.Struct("<f")}


def wrap(scalar: Scalar, number: Any) -> Any:
    """The value of `scalar` that stands for an exact result: wrapped or rounded."""
    if scalar.is_integer:
        return ((number - scalar.min) & (scalar.max - scalar.min)) + scalar.min
    if scalar is BOOL:
        return bool(number)
    try:
        if scalar is F64:
            return float(number)
        codec = _FLOAT_FORMATS[scalar]
        return codec.unpack(codec.pack(float(number)))[0]
    except OverflowError:
        return math.inf if number > 0 else -math.inf


@dataclass(frozen=True)
class Op:
    arity: int
    kinds: str
    """The NumPy kinds that its operands may have. They all have one type."""
    meaning: Callable[..., Any]
    compares: bool = False
    """It gives a bool, not its operands' type."""
    typed: bool = False
    """The meaning takes the operands' type first."""


def _ieee(function: Callable[..., Any]) -> Callable[..., float]:
    def quiet(*args: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*args))

    return quiet


def _floored(exact: Callable[[Any, Any], Any], ieee: Callable[..., Any]) -> Callable[..., Any]:
    """Python's rule; by zero, IEEE's for floats and 0 for integers, which a check forbids."""
    quiet = _ieee(ieee)
    return lambda a, b: quiet(a, b) if isinstance(a, float) else exact(a, b) if b else 0


def quotient(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _ignoring_nan(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: b if a != a else a if b != b else choose(a, b)


def _fma(a: float, b: float, c: float) -> Any:
    if math.isfinite(a) and math.isfinite(b) and math.isfinite(c) and a and b:
        return Fraction(a) * Fraction(b) + Fraction(c)
    return a * b + c


def _shift_count(scalar: Scalar, count: int) -> int:
    return count if 0 <= count < scalar.bits else scalar.bits


_NUMPY_NAMES = {
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2",
    "asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh", "pow": "power",
}  # fmt: skip
_UNARY = (
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "exp exp2 expm1 log log2 log10 log1p cbrt erf erfc"
)
ELEMENTARY = dict.fromkeys(_UNARY.split(), 1) | dict.fromkeys(("atan2", "pow", "hypot", "fmod"), 2)
"""The functions, with their arities, that a target may leave to library routines."""


def _float_function(name: str, arity: int) -> Op:
    function = getattr(np, _NUMPY_NAMES.get(name, name), None) or getattr(math, name)
    return Op(arity, "f", _ieee(function))


OPS: dict[str, Op] = {
    "add": Op(2, "iuf", operator.add),
    "sub": Op(2, "iuf", operator.sub),
    "mul": Op(2, "iuf", operator.mul),
    "div": Op(2, "f", _ieee(np.divide)),
    "neg": Op(1, "iuf", operator.neg),
    "abs": Op(1, "if", abs),
    "min": Op(2, "iuf", _ignoring_nan(min)),
    "max": Op(2, "iuf", _ignoring_nan(max)),
    "and": Op(2, "biu", operator.and_),
    "or": Op(2, "biu", operator.or_),
    "xor": Op(2, "biu", operator.xor),
    "not": Op(1, "biu", lambda a: not a if isinstance(a, bool) else ~a),
    "reverse_bits": Op(1, "u", lambda t, a: int(f"{a:0{t.bits}b}"[::-1], 2), typed=True),
    "count_ones": Op(1, "u", int.bit_count),
    "leading_zeros": Op(1, "u", lambda t, a: t.bits - a.bit_length(), typed=True),
    "eq": Op(2, "biuf", operator.eq, compares=True),
    "ne": Op(2, "biuf", operator.ne, compares=True),
    "lt": Op(2, "iuf", operator.lt, compares=True),
    "le": Op(2, "iuf", operator.le, compares=True),
    "fma": Op(3, "f", _fma),
    "rsqrt": Op(1, "f", _ieee(lambda a: 1 / np.sqrt(a))),
    "isnan": Op(1, "f", math.isnan, compares=True),
    "isinf": Op(1, "f", math.isinf, compares=True),
    "copysign": _float_function("copysign", 2),
    **{name: _float_function(name, 1) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    **{name: _float_function(name, arity) for name, arity in ELEMENTARY.items()},
    # Python's rules, which the `arithmetic` pass spells out in the operations after them.
    "floordiv": Op(2, "iuf", _floored(operator.floordiv, np.floor_divide)),
    "mod": Op(2, "iuf", _floored(operator.mod, np.remainder)),
    "shl": Op(2, "iu", lambda t, a, n: a << _shift_count(t, n), typed=True),
    "shr": Op(2, "iu", lambda t, a, n: a >> _shift_count(t, n), typed=True),
    "in_range": Op(2, "iu", lambda i, n: 0 <= i < n, compares=True),
    "add_overflows": Op(2, "iu", lambda t, a, b: not t.min <= a + b <= t.max, True, True),
    # The machine's operations. Their results are unspecified where they overflow, divide by
    # zero or shift by the width or more.
    "add_exact": Op(2, "iu", operator.add),
    "sub_exact": Op(2, "iu", operator.sub),
    "mul_exact": Op(2, "iu", operator.mul),
    "quot": Op(2, "iu", quotient),
    "rem": Op(2, "iu", lambda a, b: a - b * quotient(a, b)),
    "shift_left": Op(2, "iu", lambda t, a, n: a << _shift_count(t, n), typed=True),
    "shift_right": Op(2, "iu", lambda t, a, n: a >> _shift_count(t, n), typed=True),
}

CONVERSIONS = ("cast", "convert", "bitcast", "widen_index")
"""Operations whose result has a type of its own. `cast` wraps integers and saturates floats,
NaN giving 0; `convert` is a cast of a float known to fit; `widen_index` is a cast of an index
known not to be negative. With `select(condition, a, b)` they complete the table."""


def evaluate(op: str, result: Scalar, operand: Scalar, args: Sequence[Any]) -> Any:
    """The result of an operation whose last operand has the type `operand`."""
    if op == "select":
        return args[1] if args[0] else args[2]
    if op == "bitcast":
        return np.array(args[0], operand.dtype).view(result.dtype).item()
    if op in CONVERSIONS:
        number = args[0]
        if operand.is_float and result.is_integer:
            return 0 if number != number else int(min(max(number, result.min), result.max))
        if operand.is_integer and result is F32:
            # Through a double, a 64-bit integer would be rounded twice.
            return np.array(number, operand.dtype).astype(np.float32).item()
        return wrap(result, number)
    entry = OPS[op]
    return wrap(result, entry.meaning(operand, *args) if entry.typed else entry.meaning(*args))
