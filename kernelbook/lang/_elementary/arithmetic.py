"""Polynomials, error-free sums and products, and powers of two."""

from typing import Any

from kernelbook.lang._builtins import bitcast, fma
from kernelbook.lang._types import f32, f64, u32, u64

# Adding one of these rounds to an integer and leaves it in the low bits of the sum. That is much
# cheaper than a saturating cast, and AVX2 has no vector conversion between f64 and i64 at all.
ROUNDER_F32 = 1.5 * 2.0**23
ROUNDER_F64 = 1.5 * 2.0**52

BIASED_F32 = ROUNDER_F32 + 127
_BIASED_F64 = ROUNDER_F64 + 1023
_TWICE_BIASED_F32 = ROUNDER_F32 + 2 * 127
_TWICE_BIASED_F64 = ROUNDER_F64 + 2 * 1023


def horner(x: Any, coefficients: Any) -> Any:
    """The polynomial with these coefficients, highest power first."""
    total = fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        total = fma(total, x, coefficient)
    return total


def odd_tail(x: Any, coefficients: Any) -> Any:
    """x^3 P(x^2): what an odd function adds to x."""
    square = x * x
    return x * square * horner(square, coefficients)


def odd_series(x: Any, coefficients: Any) -> Any:
    """x + x^3 P(x^2). It may lose the sign of a zero."""
    square = x * x
    return fma(x * square, horner(square, coefficients), x)


def exact_sum(large: Any, small: Any) -> tuple[Any, Any]:
    """The sum and its rounding error. `large` is zero or has the larger exponent."""
    total = large + small
    return total, (large - total) + small


def exact_product(a: Any, b: Any) -> tuple[Any, Any]:
    """The product and its rounding error."""
    product = a * b
    return product, fma(a, b, -product)


def clamp(x: Any, low: Any, high: Any) -> Any:
    """Unlike min and max, this keeps a NaN, and each line is one x86 instruction."""
    above = low if x < low else x
    return high if above > high else above


def at_most(x: Any, high: Any) -> Any:
    """The upper half of `clamp`."""
    return high if x > high else x


def two_to_f32(k: f32) -> f32:
    """2^k for a whole k in -126..127. One step further gives zero or infinity."""
    return bitcast(bitcast(k + BIASED_F32, u32) << 23, f32)


def two_to_f64(k: f64) -> f64:
    """2^k for a whole k in -1022..1023. One step further gives zero or infinity."""
    return bitcast(bitcast(k + _BIASED_F64, u64) << 52, f64)


def scale_f32(x: f32, k: f32) -> f32:
    """x 2^k, in two steps so that it overflows and underflows as it should."""
    both = bitcast(k + _TWICE_BIASED_F32, u32)
    half = both >> 1
    return x * bitcast(half << 23, f32) * bitcast((both - half) << 23, f32)


def scale_f64(x: f64, k: f64) -> f64:
    both = bitcast(k + _TWICE_BIASED_F64, u64)
    half = both >> 1
    return x * bitcast(half << 52, f64) * bitcast((both - half) << 52, f64)
