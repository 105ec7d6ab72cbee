"""The hyperbolic functions and their inverses."""

import math
from typing import Any

from kernelbook.lang._builtins import copysign, fma, sqrt
from kernelbook.lang._elementary.arithmetic import (
    at_most,
    horner,
    odd_series,
    two_to_f32,
    two_to_f64,
)
from kernelbook.lang._elementary.coefficients import (
    COSH_F32,
    COSH_F64,
    EXP_F32,
    EXP_F64,
    LN2_F32,
    LN2_F64,
    SINH_F32,
    SINH_F64,
    TANH_F32,
    TANH_F64,
)
from kernelbook.lang._elementary.exponential import exp_parts, reduce_ln2
from kernelbook.lang._elementary.logarithm import log1p_f32, log1p_f64
from kernelbook.lang._types import f32, f64

# Beyond this asinh(x) and acosh(x) are log(x) + log(2), and up to it x^2 fits an f32.
_LARGE = 2.0**60


def _sinh_cosh(up: Any, down: Any, r: Any, correction: Any, odd: Any, even: Any) -> tuple[Any, Any]:
    """sinh and cosh of k ln(2) + r + correction by the addition formulas, with no division.

    `up` and `down` are 2^k / 4 and 2^-k / 4: a half would overflow before the result does.
    """
    whole = r + correction
    square = whole * whole
    sinh_tail = fma(whole * square, horner(square, odd), correction)
    cosh_tail = square * horner(square, even)
    minus = up - down
    plus = up + down
    sinh = fma(plus, r, minus) + fma(plus, sinh_tail, minus * cosh_tail)
    cosh = plus + fma(minus, r, fma(minus, sinh_tail, plus * cosh_tail))
    return 2.0 * sinh, 2.0 * cosh


def _sinh_cosh_f32(x: f32) -> tuple[f32, f32]:
    k, r, correction = reduce_ln2(at_most(abs(x), f32(89.5)), LN2_F32)
    down = two_to_f32(-2.0 - at_most(k, f32(32.0)))
    return _sinh_cosh(two_to_f32(k - 2.0), down, r, correction, SINH_F32, COSH_F32)


def _sinh_cosh_f64(x: f64) -> tuple[f64, f64]:
    k, r, correction = reduce_ln2(at_most(abs(x), f64(710.5)), LN2_F64)
    down = two_to_f64(-2.0 - at_most(k, f64(64.0)))
    return _sinh_cosh(two_to_f64(k - 2.0), down, r, correction, SINH_F64, COSH_F64)


def sinh_f32(x: f32) -> f32:
    sinh, _cosh = _sinh_cosh_f32(x)
    return x if abs(x) < 1e-20 else copysign(sinh, x)


def sinh_f64(x: f64) -> f64:
    sinh, _cosh = _sinh_cosh_f64(x)
    return x if abs(x) < 1e-20 else copysign(sinh, x)


def cosh_f32(x: f32) -> f32:
    _sinh, cosh = _sinh_cosh_f32(x)
    return cosh


def cosh_f64(x: f64) -> f64:
    _sinh, cosh = _sinh_cosh_f64(x)
    return cosh


def tanh_f32(x: f32) -> f32:
    a = at_most(abs(x), f32(10.0))
    m, k = exp_parts(a + a, LN2_F32, EXP_F32)
    far = 1.0 - 2.0 / fma(m, two_to_f32(k), 1.0)
    return copysign(odd_series(a, TANH_F32) if a < 0.625 else far, x)


def tanh_f64(x: f64) -> f64:
    a = at_most(abs(x), f64(20.0))
    m, k = exp_parts(a + a, LN2_F64, EXP_F64)
    far = 1.0 - 2.0 / fma(m, two_to_f64(k), 1.0)
    return copysign(odd_series(a, TANH_F64) if a < 0.625 else far, x)


def _asinh_argument(a: Any) -> Any:
    """a + sqrt(a^2 + 1) - 1, without the cancellation."""
    return a if a > _LARGE else fma(a, a / (1.0 + sqrt(fma(a, a, 1.0))), a)


def _acosh_argument(x: Any) -> Any:
    """x + sqrt(x^2 - 1) - 1."""
    t = math.nan if x < 1.0 else x - 1.0
    return x if x > _LARGE else t + sqrt(fma(t, t, t + t))


def _atanh_argument(a: Any) -> Any:
    """(1 + a) / (1 - a) - 1, arranged so that the division's error is small beside the sum."""
    return math.nan if a > 1.0 else 2.0 * fma(a, a / (1.0 - a), a)


def asinh_f32(x: f32) -> f32:
    log = log1p_f32(_asinh_argument(abs(x)))
    return copysign(log + LN2_F32[0] if abs(x) > _LARGE else log, x)


def asinh_f64(x: f64) -> f64:
    log = log1p_f64(_asinh_argument(abs(x)))
    return copysign(log + LN2_F64[0] if abs(x) > _LARGE else log, x)


def acosh_f32(x: f32) -> f32:
    log = log1p_f32(_acosh_argument(x))
    return log + LN2_F32[0] if x > _LARGE else log


def acosh_f64(x: f64) -> f64:
    log = log1p_f64(_acosh_argument(x))
    return log + LN2_F64[0] if x > _LARGE else log


def atanh_f32(x: f32) -> f32:
    return copysign(0.5 * log1p_f32(_atanh_argument(abs(x))), x)


def atanh_f64(x: f64) -> f64:
    return copysign(0.5 * log1p_f64(_atanh_argument(abs(x))), x)
