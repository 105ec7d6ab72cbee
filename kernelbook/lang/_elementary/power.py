"""pow, cbrt and hypot."""

import math
from typing import Any

from kernelbook.lang._builtins import copysign, fma, isinf, isnan, rint, sqrt, trunc
from kernelbook.lang._elementary.arithmetic import (
    clamp,
    exact_product,
    exact_sum,
    horner,
    scale_f64,
    two_to_f32,
    two_to_f64,
)
from kernelbook.lang._elementary.coefficients import (
    EXP2_F32,
    EXP_F64,
    INVERSE_CBRT_F32,
    LN2_F64,
    POW_EXP2_F32,
    POW_LOG2_F32,
    POW_LOG_F64,
)
from kernelbook.lang._elementary.exponential import exp_sum_parts
from kernelbook.lang._elementary.logarithm import (
    log2_fraction_f32,
    split_f32,
    split_f64,
    split_normal_f64,
)
from kernelbook.lang._types import f32, f64

_THIRD = 1.0 / 3.0
_TWO_NINTHS = 2.0 / 9.0
_TWO_THIRDS = (2.0 / 3.0, 2.0**-53 / 3.0)
_CBRT_2 = 1.2599210498948732
_CBRT_HALF = 0.7937005259840998

# The least sum of squares that underflow cannot have harmed, and factors that make any other safe.
_HYPOT_F32 = (2.0**-50, 2.0**100, 2.0**-100, 2.0**60)
_HYPOT_F64 = (2.0**-450, 2.0**600, 2.0**-600, 2.0**500)


def _pow_cases(x: Any, y: Any, magnitude: Any) -> Any:
    """C99's pow, given |x|^y for finite arguments and a base that is not zero."""
    result = magnitude
    if not (x > 0.0 and x < math.inf and abs(y) < math.inf):
        whole = trunc(y) == y
        odd = whole and 2.0 * trunc(0.5 * y) != y
        extreme = x == 0.0 or isinf(x) or isinf(y)
        grows = (abs(x) - 1.0) * y > 0.0
        result = 0.0 if extreme else result
        result = math.inf if extreme and grows else result
        result = copysign(result, x) if odd else result
        undefined = isnan(x) or isnan(y) or (x < 0.0 and not whole and not extreme)
        result = math.nan if undefined else result
        result = 1.0 if y == 0.0 or x == 1.0 or (x == -1.0 and isinf(y)) else result
    return result


def pow_f32(x: f32, y: f32) -> f32:
    # The exponential turns the logarithm's last bits into leading ones, so work in f64.
    e, f = split_normal_f64(f64(abs(x)))
    s = f / (2.0 + f)
    exponent = f64(y) * fma(s, horner(s * s, POW_LOG2_F32), e)
    bounded = clamp(exponent, f64(-160.0), f64(160.0))
    k = rint(bounded)
    r = bounded - k
    return _pow_cases(x, y, f32(fma(horner(r, POW_EXP2_F32), r, 1.0) * two_to_f64(k)))


def fast_pow_f32(x: f32, y: f32) -> f32:
    """All in f32, at a cost of about |y| / 2 ulp."""
    e, f = split_f32(abs(x))
    fraction = log2_fraction_f32(f)
    k = rint(clamp(y * (e + fraction), f32(-127.0), f32(128.0)))
    r = clamp(fma(y, fraction, fma(y, e, -k)), f32(-1.0), f32(1.0))
    return _pow_cases(x, y, fma(horner(r, EXP2_F32), r, 1.0) * two_to_f32(k))


def _long_log(a: f64) -> tuple[f64, f64]:
    """log(a) to about 64 bits, as the sum of two numbers."""
    e, f = split_f64(a)
    divisor, divisor_low = exact_sum(f64(2.0), f)
    inverse = 1.0 / divisor
    s = f * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) * inverse

    # log(1 + f) = 2s + s^3 (2/3 + s^2 P(s^2)), where only P can do without a low part.
    square, square_low = exact_product(s, s)
    square_low = fma(s + s, s_low, square_low)
    cube, cube_low = exact_product(s, square)
    cube_low = fma(s, square_low, fma(s_low, square, cube_low))
    series = horner(square, POW_LOG_F64)
    factor, factor_low = exact_sum(f64(_TWO_THIRDS[0]), square * series)
    factor_low = fma(square_low, series, factor_low + _TWO_THIRDS[1])
    tail, tail_low = exact_product(cube, factor)
    tail_low = fma(cube, factor_low, fma(cube_low, factor, tail_low))
    fraction, fraction_low = exact_sum(s + s, tail)
    fraction_low += fma(s_low, 2.0, tail_low)

    whole, whole_low = exact_product(e, f64(LN2_F64[0]))
    high, low = exact_sum(whole, fraction)
    return high, low + (fraction_low + fma(e, LN2_F64[1], whole_low))


def pow_f64(x: f64, y: f64) -> f64:
    log, log_low = _long_log(abs(x))
    high, low = exact_product(y, log)
    bounded = clamp(high, f64(-750.0), f64(750.0))
    low = fma(y, log_low, low) if bounded == high else 0.0
    m, k = exp_sum_parts(bounded, low, LN2_F64, EXP_F64)
    return _pow_cases(x, y, scale_f64(m, k))


def _cbrt_guess(e: Any, f: Any) -> tuple[Any, Any, Any]:
    """k, m and a 17-bit m^(-1/3), with 2^e (1 + f) = 8^k m."""
    k = rint(e * _THIRD)
    left = fma(k, -3.0, e)
    m = 1.0 + f
    inverse = horner(f, INVERSE_CBRT_F32)
    m = 2.0 * m if left > 0.0 else (0.5 * m if left < 0.0 else m)
    inverse = _CBRT_HALF * inverse if left > 0.0 else (_CBRT_2 * inverse if left < 0.0 else inverse)
    return k, m, inverse


def _cbrt_finish(m: Any, inverse: Any) -> Any:
    """A Newton step on an exact residual, which makes the roots of perfect cubes exact."""
    slope = inverse * inverse
    root = m * slope
    square, error = exact_product(root, root)
    return fma(fma(-error, root, fma(-square, root, m)), slope * _THIRD, root)


def _has_exponent(x: f32) -> bool:
    return not (isinf(x) | isnan(x) | (x == 0.0))


def cbrt_f32(x: f32) -> f32:
    e, f = split_f32(abs(x))
    k, m, inverse = _cbrt_guess(e, f)
    return copysign(_cbrt_finish(m, inverse) * two_to_f32(k), x) if _has_exponent(x) else x


def cbrt_f64(x: f64) -> f64:
    e, f = split_f64(abs(x))
    k, m, inverse = _cbrt_guess(e, f)
    residual = fma(-m * inverse, inverse * inverse, 1.0)
    inverse = fma(inverse * residual, fma(residual, _TWO_NINTHS, _THIRD), inverse)
    return copysign(_cbrt_finish(m, inverse) * two_to_f64(k), x) if abs(e) < math.inf else x


def _hypot(x: Any, y: Any, limits: Any) -> Any:
    result = sqrt(fma(x, x, y * y))
    larger = abs(x) if abs(x) > abs(y) else abs(y)
    if not (larger >= limits[0] and larger < limits[3]):
        tiny = larger < 1.0
        a = x * limits[1] if tiny else x * limits[2]
        b = y * limits[1] if tiny else y * limits[2]
        scaled = sqrt(fma(a, a, b * b))
        result = scaled * limits[2] if tiny else scaled * limits[1]
        result = math.inf if isinf(x) or isinf(y) else result  # even beside a NaN
    return result


def hypot_f32(x: f32, y: f32) -> f32:
    return _hypot(x, y, _HYPOT_F32)


def hypot_f64(x: f64, y: f64) -> f64:
    return _hypot(x, y, _HYPOT_F64)


def fast_hypot_f32(x: f32, y: f32) -> f32:
    return sqrt(fma(x, x, y * y))


def fast_hypot_f64(x: f64, y: f64) -> f64:
    return sqrt(fma(x, x, y * y))
