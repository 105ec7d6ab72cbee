"""sin, cos, tan and their inverses."""

import math
from typing import Any

from kernelbook.lang._builtins import bitcast, copysign, fma, sqrt
from kernelbook.lang._elementary.arithmetic import (
    ROUNDER_F32,
    clamp,
    exact_sum,
    horner,
    odd_series,
    odd_tail,
)
from kernelbook.lang._elementary.coefficients import (
    ASIN_F32,
    ASIN_F64,
    ATAN_F32,
    ATAN_F64,
    COS_F32,
    COS_F64,
    HALF_PI_F32,
    HALF_PI_F64,
    SIN_F32,
    SIN_F64,
    TAN_F32,
    TAN_F64,
    WIDE_SIN_F32,
)
from kernelbook.lang._elementary.quadrants import reduce_f32, reduce_f64
from kernelbook.lang._types import f32, f64, u32, u64

_ONE_OVER_PI = 1.0 / math.pi


def _negate_f32(x: f32, sign: u32) -> f32:
    """-x where the top bit of `sign` is set, else x."""
    return bitcast(bitcast(x, u32) ^ ((sign >> 31) << 31), f32)


def _negate_f64(x: f64, sign: u64) -> f64:
    return bitcast(bitcast(x, u64) ^ ((sign >> 63) << 63), f64)


def _sin_or_cos(quadrant: Any, r: Any, sin: Any, cos: Any) -> Any:
    square = r * r
    even = fma(horner(square, cos), square, 1.0)
    return odd_series(r, sin) if (quadrant & 1) == 0 else even


def sin_f32(x: f32) -> f32:
    quadrant, r, _low = reduce_f32(abs(x))
    value = _sin_or_cos(quadrant, r, SIN_F32, COS_F32)
    return _negate_f32(value, (quadrant << 30) ^ bitcast(x, u32))


def sin_f64(x: f64) -> f64:
    quadrant, r, _low = reduce_f64(abs(x))
    value = _sin_or_cos(quadrant, r, SIN_F64, COS_F64)
    return _negate_f64(value, (quadrant << 62) ^ bitcast(x, u64))


def cos_f32(x: f32) -> f32:
    quadrant, r, _low = reduce_f32(abs(x))
    return _negate_f32(_sin_or_cos(quadrant + 1, r, SIN_F32, COS_F32), (quadrant + 1) << 30)


def cos_f64(x: f64) -> f64:
    quadrant, r, _low = reduce_f64(abs(x))
    return _negate_f64(_sin_or_cos(quadrant + 1, r, SIN_F64, COS_F64), (quadrant + 1) << 62)


def _tan(quadrant: Any, r: Any, low: Any, coefficients: Any) -> Any:
    square = r * r
    tail = fma(r * square, horner(square, coefficients), fma(low, square, low))
    tangent, error = exact_sum(r, tail)
    # The reciprocal would double the tangent's rounding error, so refine it against both parts.
    guess = -1.0 / tangent
    refined = fma(guess, fma(guess, error, fma(guess, tangent, 1.0)), guess)
    return tangent if (quadrant & 1) == 0 else refined


def tan_f32(x: f32) -> f32:
    quadrant, r, low = reduce_f32(abs(x))
    return _negate_f32(_tan(quadrant, r, low, TAN_F32), bitcast(x, u32))


def tan_f64(x: f64) -> f64:
    quadrant, r, low = reduce_f64(abs(x))
    return _negate_f64(_tan(quadrant, r, low, TAN_F64), bitcast(x, u64))


# The fast forms reduce by half turns, so one polynomial serves, and have no path for huge numbers.


def _wide_sin_f32(x: f32, quadrants: f32) -> f32:
    r = fma(-quadrants, HALF_PI_F32[1], fma(-quadrants, HALF_PI_F32[0], x))
    # A sine that rounds to just over 1 would turn sqrt(1 - s * s) into NaN.
    return clamp(odd_series(r, WIDE_SIN_F32), f32(-1.0), f32(1.0))


def fast_sin_f32(x: f32) -> f32:
    rounded = fma(x, _ONE_OVER_PI, ROUNDER_F32)
    value = _wide_sin_f32(x, 2.0 * (rounded - ROUNDER_F32))
    return _negate_f32(value, bitcast(rounded, u32) << 31)


def fast_cos_f32(x: f32) -> f32:
    rounded = fma(x, _ONE_OVER_PI, 0.5) + ROUNDER_F32
    value = _wide_sin_f32(x, fma(rounded - ROUNDER_F32, 2.0, -1.0))
    return _negate_f32(value, bitcast(rounded, u32) << 31)


def _asin_parts(a: Any, coefficients: Any) -> tuple[Any, Any]:
    """Two parts of asin(a) up to a = 1/2, and beyond of acos(a) / 2 = asin(sqrt((1 - a) / 2))."""
    square = a * a if a <= 0.5 else fma(a, -0.5, 0.5)
    head = a if a <= 0.5 else sqrt(square)
    return head, head * square * horner(square, coefficients)


def _asin(x: Any, coefficients: Any, half_pi: Any) -> Any:
    head, tail = _asin_parts(abs(x), coefficients)
    far = fma(head - 0.5 * fma(tail, -2.0, half_pi[1]), -2.0, half_pi[0])
    return copysign(head + tail if abs(x) <= 0.5 else far, x)


def _acos(x: Any, coefficients: Any, half_pi: Any) -> Any:
    head, tail = _asin_parts(abs(x), coefficients)
    near = (half_pi[0] - x) + (half_pi[1] - copysign(tail, x))
    half = head + tail if x > 0.0 else (half_pi[0] - head) + (half_pi[1] - tail)
    return near if abs(x) <= 0.5 else half + half


def _atan(x: Any, coefficients: Any, half_pi: Any) -> Any:
    a = abs(x)
    head = -1.0 / a if a > 1.0 else a
    square = head * head
    series = horner(square, coefficients)
    far = (half_pi[0] + head) + fma(head * square, series, half_pi[1])
    return copysign(far if a > 1.0 else fma(head * square, series, head), x)


def _atan2(y: Any, x: Any, coefficients: Any, half_pi: Any) -> Any:
    steep = abs(y) > abs(x)
    small = abs(x) if steep else abs(y)
    large = abs(y) if steep else abs(x)
    ratio = 1.0 if small == large else small / large  # two infinities lie on the diagonal
    ratio = small if small + large == 0.0 else ratio  # and two zeros on the axis
    side = copysign(1.0, x)
    quadrants = 1.0 if steep else 1.0 - side
    head = ratio * (-side if steep else side)
    tail = odd_tail(head, coefficients)
    return copysign(fma(quadrants, half_pi[0], head) + fma(quadrants, half_pi[1], tail), y)


def asin_f32(x: f32) -> f32:
    return _asin(x, ASIN_F32, HALF_PI_F32)


def asin_f64(x: f64) -> f64:
    return _asin(x, ASIN_F64, HALF_PI_F64)


def acos_f32(x: f32) -> f32:
    return _acos(x, ASIN_F32, HALF_PI_F32)


def acos_f64(x: f64) -> f64:
    return _acos(x, ASIN_F64, HALF_PI_F64)


def atan_f32(x: f32) -> f32:
    return _atan(x, ATAN_F32, HALF_PI_F32)


def atan_f64(x: f64) -> f64:
    return _atan(x, ATAN_F64, HALF_PI_F64)


def atan2_f32(y: f32, x: f32) -> f32:
    return _atan2(y, x, ATAN_F32, HALF_PI_F32)


def atan2_f64(y: f64, x: f64) -> f64:
    return _atan2(y, x, ATAN_F64, HALF_PI_F64)
