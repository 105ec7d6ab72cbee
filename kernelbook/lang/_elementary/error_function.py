"""erf and erfc."""

from typing import Any

from kernelbook.lang._builtins import copysign, fma
from kernelbook.lang._elementary.arithmetic import (
    at_most,
    exact_product,
    horner,
    scale_f32,
    scale_f64,
)
from kernelbook.lang._elementary.coefficients import (
    ERF_F32,
    ERF_F64,
    ERF_TAIL_F32,
    ERFC_F32,
    ERFC_F64,
    EXP_F32,
    EXP_F64,
    LN2_F32,
    LN2_F64,
)
from kernelbook.lang._elementary.exponential import exp_sum_parts, fast_exp2_f32
from kernelbook.lang._types import f32, f64


def _erf_near_zero(x: Any, coefficients: Any) -> Any:
    return fma(x, horner(x * x, coefficients), x)


def _erfc_parts(a: Any, coefficients: Any, ln2: Any, exp: Any) -> tuple[Any, Any]:
    """m and k with erfc(a) = m 2^k, for a >= 1/2."""
    # The square's rounding error alone would cost hundreds of ulp in the far tail.
    square, square_low = exact_product(a, a)
    m, k = exp_sum_parts(-square, -square_low, ln2, exp)
    return fma(m, horner((a - 3.0) / (a + 3.0), coefficients), m) / fma(a, 2.0, 1.0), k


def _erfc_tail_f32(a: f32) -> f32:
    m, k = _erfc_parts(at_most(a, f32(10.2)), ERFC_F32, LN2_F32, EXP_F32)
    return scale_f32(m, k)


def _erfc_tail_f64(a: f64) -> f64:
    m, k = _erfc_parts(at_most(a, f64(27.3)), ERFC_F64, LN2_F64, EXP_F64)
    return scale_f64(m, k)


def erf_f32(x: f32) -> f32:
    a = at_most(abs(x), f32(4.0))
    far = 1.0 - fast_exp2_f32(horner(a - 1.0, ERF_TAIL_F32))
    return _erf_near_zero(x, ERF_F32) if a < 1.0 else copysign(far, x)


def erf_f64(x: f64) -> f64:
    if abs(x) < 1.0:
        return _erf_near_zero(x, ERF_F64)
    # From 6 on the result is 1, and stopping there avoids slow denormal arithmetic.
    return copysign(1.0 - _erfc_tail_f64(at_most(abs(x), f64(6.0))), x)


def erfc_f32(x: f32) -> f32:
    tail = _erfc_tail_f32(abs(x))
    far = 2.0 - tail if x < 0.0 else tail
    return 1.0 - _erf_near_zero(x, ERF_F32) if abs(x) < 0.5 else far


def erfc_f64(x: f64) -> f64:
    if abs(x) < 0.5:
        return 1.0 - _erf_near_zero(x, ERF_F64)
    tail = _erfc_tail_f64(abs(x))
    return 2.0 - tail if x < 0.0 else tail
