"""log, log2, log10 and log1p: x = 2^e (1 + f), and log(1 + f) = f + tail."""

import math
from typing import Any

from kernelbook.lang._builtins import bitcast, fma
from kernelbook.lang._elementary.arithmetic import horner
from kernelbook.lang._elementary.coefficients import (
    LN2_F32,
    LN2_F64,
    LOG2_E_F32,
    LOG2_E_F64,
    LOG10_2_F32,
    LOG10_2_F64,
    LOG10_E_F32,
    LOG10_E_F64,
    LOG_F32,
    LOG_F64,
)
from kernelbook.lang._types import f32, f64, i32, i64, u32

_SQRT_HALF_BITS_F32 = 0x3F3504F3
_SQRT_HALF_BITS_F64 = 0x3FE6A09E667F3BCD
_SMALLEST_NORMAL_F64 = 2.0**-1022
_TWO_TO_64 = 2.0**64


def _split_normal_f32(x: f32) -> tuple[f32, f32]:
    bits = bitcast(x, i32)
    e = (bits - _SQRT_HALF_BITS_F32) >> 23
    return f32(e), bitcast(bits - (e << 23), f32) - 1.0


def split_normal_f64(x: f64) -> tuple[f64, f64]:
    """`split_f64` for a positive normal number."""
    bits = bitcast(x, i64)
    e = i32((bits - _SQRT_HALF_BITS_F64) >> 32) >> 20
    return f64(e), bitcast(bits - (i64(e) << 52), f64) - 1.0


def _rare_exponent(x: Any, scaled_exponent: Any) -> Any:
    """The exponent of a denormal, else the logarithm itself, which then swamps the finite rest."""
    e = scaled_exponent - 64.0 if x > 0.0 else math.nan
    e = -math.inf if x == 0.0 else e
    return x if x == math.inf else e


def split_f32(x: f32) -> tuple[f32, f32]:
    """e and f with x = 2^e (1 + f) and sqrt(1/2) <= 1 + f < sqrt(2)."""
    e, f = _split_normal_f32(x)
    if bitcast(x, u32) - 0x00800000 >= 0x7F000000:  # not a positive normal number
        e, f = _split_normal_f32(x * _TWO_TO_64)
        e = _rare_exponent(x, e)
    return e, f


def split_f64(x: f64) -> tuple[f64, f64]:
    e, f = split_normal_f64(x)
    if not (x >= _SMALLEST_NORMAL_F64 and x < math.inf):
        e, f = split_normal_f64(x * _TWO_TO_64)
        e = _rare_exponent(x, e)
    return e, f


def _tail_f32(f: f32) -> f32:
    return f * f * horner(f, LOG_F32)


def _tail_f64(f: f64) -> f64:
    # A series in s is a third as long as one in f, which pays for the division. 2s = f - s f.
    s = f / (2.0 + f)
    square = s * s
    return s * fma(square, horner(square, LOG_F64), -f)


def _log2_fraction(f: Any, tail: Any, log2_e: Any) -> Any:
    return fma(f, log2_e[0], fma(tail, log2_e[0], f * log2_e[1]))


def _log10(e: Any, f: Any, tail: Any, log10_e: Any, log10_2: Any) -> Any:
    small = fma(tail, log10_e[0], fma(f, log10_e[1], e * log10_2[1]))
    return fma(e, log10_2[0], fma(f, log10_e[0], small))


def _log1p_tail(x: Any, rounded: Any, tail: Any) -> Any:
    """Add back what rounding 1 + x took from the logarithm."""
    lost = (x - (rounded - 1.0)) / rounded
    return tail + lost if abs(lost) < 1.0 else tail  # NaN at -1 and at infinity


def log_f32(x: f32) -> f32:
    e, f = split_f32(x)
    return fma(e, LN2_F32[0], fma(f * f, horner(f, LOG_F32), f))


def log_f64(x: f64) -> f64:
    e, f = split_f64(x)
    return fma(e, LN2_F64[0], f + fma(e, LN2_F64[1], _tail_f64(f)))


def log2_fraction_f32(f: f32) -> f32:
    """log2(1 + f) for an f from `split_f32`."""
    return _log2_fraction(f, _tail_f32(f), LOG2_E_F32)


def log2_f32(x: f32) -> f32:
    e, f = split_f32(x)
    return e + log2_fraction_f32(f)


def log2_f64(x: f64) -> f64:
    e, f = split_f64(x)
    return e + _log2_fraction(f, _tail_f64(f), LOG2_E_F64)


def log10_f32(x: f32) -> f32:
    e, f = split_f32(x)
    return _log10(e, f, _tail_f32(f), LOG10_E_F32, LOG10_2_F32)


def log10_f64(x: f64) -> f64:
    e, f = split_f64(x)
    return _log10(e, f, _tail_f64(f), LOG10_E_F64, LOG10_2_F64)


def log1p_f32(x: f32) -> f32:
    rounded = 1.0 + x
    e, f = split_f32(rounded)
    # Near 0 nothing needs adding back, which Metal's fast math would take for zero in any case.
    f = x if e == 0.0 else f
    tail = _tail_f32(f)
    result = fma(e, LN2_F32[0], f + (tail if e == 0.0 else _log1p_tail(x, rounded, tail)))
    return x if x == 0.0 else result


def log1p_f64(x: f64) -> f64:
    rounded = 1.0 + x
    e, f = split_f64(rounded)
    tail = fma(e, LN2_F64[1], _log1p_tail(x, rounded, _tail_f64(f)))
    return x if x == 0.0 else fma(e, LN2_F64[0], f + tail)


# The fast forms take only positive normal numbers.


def fast_log_f32(x: f32) -> f32:
    e, f = _split_normal_f32(x)
    return fma(e, LN2_F32[0], fma(f * f, horner(f, LOG_F32), f))


def fast_log2_f32(x: f32) -> f32:
    e, f = _split_normal_f32(x)
    return fma(fma(f * f, horner(f, LOG_F32), f), LOG2_E_F32[0], e)
