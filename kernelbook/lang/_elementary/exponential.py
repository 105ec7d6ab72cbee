"""exp, exp2 and expm1: x = k ln(2) + r, a polynomial in r, and a scaling by 2^k."""

from typing import Any

from kernelbook.lang._builtins import bitcast, fma, rint
from kernelbook.lang._elementary.arithmetic import (
    BIASED_F32,
    clamp,
    horner,
    scale_f32,
    scale_f64,
    two_to_f32,
    two_to_f64,
)
from kernelbook.lang._elementary.coefficients import (
    EXP2_F32,
    EXP2_F64,
    EXP_F32,
    EXP_F64,
    LN2_F32,
    LN2_F64,
)
from kernelbook.lang._types import f32, f64, u32

_LOG2_E = 1.4426950408889634


def reduce_ln2(x: Any, ln2: Any) -> tuple[Any, Any, Any]:
    """A whole k, an exact r and a small correction with x = k ln(2) + r + correction."""
    k = rint(x * _LOG2_E)
    return k, fma(-k, ln2[0], x), -k * ln2[1]


def exp_parts(x: Any, ln2: Any, coefficients: Any) -> tuple[Any, Any]:
    """m and k with exp(x) = m 2^k."""
    k = rint(x * _LOG2_E)
    r = fma(-k, ln2[1], fma(-k, ln2[0], x))
    return fma(fma(horner(r, coefficients), r, 1.0), r, 1.0), k


def exp_sum_parts(high: Any, low: Any, ln2: Any, coefficients: Any) -> tuple[Any, Any]:
    """m and k with exp(high + low) = m 2^k, where m is almost correctly rounded."""
    k, r, correction = reduce_ln2(high, ln2)
    head = 1.0 + r
    error = (1.0 - head) + r
    return head + (error + _exp_tail(r, correction + low, coefficients)), k


def _exp_tail(r: Any, correction: Any, coefficients: Any) -> Any:
    """exp(r + correction) - 1 - r."""
    whole = r + correction
    return fma(whole * whole, horner(whole, coefficients), correction)


def exp_f32(x: f32) -> f32:
    m, k = exp_parts(clamp(x, f32(-105.0), f32(89.0)), LN2_F32, EXP_F32)
    return scale_f32(m, k)


def exp_f64(x: f64) -> f64:
    m, k = exp_parts(clamp(x, f64(-746.0), f64(710.0)), LN2_F64, EXP_F64)
    return scale_f64(m, k)


def exp2_f32(x: f32) -> f32:
    bounded = clamp(x, f32(-151.0), f32(128.0))
    k = rint(bounded)
    r = bounded - k
    return scale_f32(fma(horner(r, EXP2_F32), r, 1.0), k)


def exp2_f64(x: f64) -> f64:
    bounded = clamp(x, f64(-1076.0), f64(1024.0))
    k = rint(bounded)
    r = bounded - k
    return scale_f64(fma(horner(r, EXP2_F64), r, 1.0), k)


def _expm1(x: Any, half: Any, r: Any, tail: Any) -> Any:
    # `half` is 2^(k - 1), because 2^k overflows a little before the result does.
    result = 2.0 * fma(half, tail, fma(half, r, half - 0.5))
    return x if abs(x) < 1e-20 else result


def expm1_f32(x: f32) -> f32:
    k, r, correction = reduce_ln2(clamp(x, f32(-20.0), f32(89.0)), LN2_F32)
    return _expm1(x, two_to_f32(k - 1.0), r, _exp_tail(r, correction, EXP_F32))


def expm1_f64(x: f64) -> f64:
    k, r, correction = reduce_ln2(clamp(x, f64(-40.0), f64(710.0)), LN2_F64)
    return _expm1(x, two_to_f64(k - 1.0), r, _exp_tail(r, correction, EXP_F64))


# The fast forms scale in one step, so results below 2^-126.5 are zero and those above 2^127.5 are
# infinite. They still clamp: the far tail of a Gaussian is an everyday argument.


def fast_exp_f32(x: f32) -> f32:
    bounded = clamp(x, f32(-88.0), f32(89.0))
    biased = fma(bounded, _LOG2_E, BIASED_F32)
    k = biased - BIASED_F32
    r = fma(-k, LN2_F32[1], fma(-k, LN2_F32[0], bounded))
    m = fma(fma(horner(r, EXP_F32), r, 1.0), r, 1.0)
    return m * bitcast(bitcast(biased, u32) << 23, f32)


def fast_exp2_f32(x: f32) -> f32:
    bounded = clamp(x, f32(-127.0), f32(128.0))
    k = rint(bounded)
    r = bounded - k
    return fma(horner(r, EXP2_F32), r, 1.0) * two_to_f32(k)
