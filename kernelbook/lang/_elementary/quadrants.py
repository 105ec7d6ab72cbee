"""Range reduction for sin, cos and tan: a = quadrant pi/2 + r + low, with |r| about pi/4 at most.

Only the low two bits of a quadrant mean anything.
"""

import math
from typing import Any

from kernelbook.lang._builtins import bitcast, fma, rint
from kernelbook.lang._elementary.arithmetic import ROUNDER_F32, ROUNDER_F64, exact_sum
from kernelbook.lang._elementary.coefficients import (
    HALF_PI_F32,
    HALF_PI_F64,
    TWO_OVER_PI_PIECES,
    TWO_OVER_PI_WORDS,
)
from kernelbook.lang._types import f32, f64, i32, i64, u32, u64

_TWO_OVER_PI = 2.0 / math.pi

# Up to here three parts of pi/2 are enough, and the rounded quotient is nearly the right one.
_HUGE_F32 = 2.0**16
_HUGE_F64 = 2.0**40

_TWO_TO_MINUS_41 = 2.0**-41
_TWO_TO_MINUS_84 = 2.0**-84
_TWO_TO_MINUS_126 = 2.0**-126


def _subtract_quadrants(a: Any, k: Any, half_pi: Any) -> tuple[Any, Any]:
    """Cody and Waite's reduction."""
    exact = fma(-k, half_pi[0], a)
    r = fma(-k, half_pi[2], fma(-k, half_pi[1], exact))
    low = fma(-k, half_pi[1], exact - r)
    # After heavy cancellation exact - r is itself rounded, and `low` would be noise.
    return r, (low if abs(r) > 0.01 else 0.0)


def reduce_f32(a: f32) -> tuple[u32, f32, f32]:
    """The quadrant, r and low of an `a` that is not negative."""
    rounded = fma(a, _TWO_OVER_PI, ROUNDER_F32)
    quadrant = bitcast(rounded, u32)
    r, low = _subtract_quadrants(a, rounded - ROUNDER_F32, HALF_PI_F32)
    if a > _HUGE_F32:
        quadrant, r, low = _reduce_huge_f32(a)
    return quadrant, r, low


def reduce_f64(a: f64) -> tuple[u64, f64, f64]:
    k = rint(a * _TWO_OVER_PI)
    quadrant = bitcast(k + ROUNDER_F64, u64)
    r, low = _subtract_quadrants(a, k, HALF_PI_F64)
    if a > _HUGE_F64:
        quadrant, r, low = _reduce_huge_f64(a)
    return quadrant, r, low


def _reduce_huge_f32(a: f32) -> tuple[u32, f32, f32]:
    """Multiply by 2/pi piece by piece in f64, setting the whole quadrants aside as they appear."""
    quadrants = f64(0.0)
    fraction = f64(0.0)
    for piece in TWO_OVER_PI_PIECES:
        product = f64(a) * piece
        fraction += fma(rint(product * 0.25), -4.0, product)
        whole = rint(fraction)
        quadrants += whole
        fraction -= whole
    wide = fraction * HALF_PI_F64[0]
    r = f32(wide)
    return bitcast(f32(quadrants) + ROUNDER_F32, u32), r, f32(wide - f64(r))


def _two_over_pi_word(wanted: i32) -> u64:
    word = u64(0)
    position = i32(0)
    for candidate in TWO_OVER_PI_WORDS:
        word = u64(candidate) if position == wanted else word
        position += 1
    return word


def _high_product(a: u64, b: u64) -> u64:
    """The upper half of the 128-bit product."""
    a_low = a & 0xFFFFFFFF
    b_low = b & 0xFFFFFFFF
    first = (a >> 32) * b_low + ((a_low * b_low) >> 32)
    second = a_low * (b >> 32) + (first & 0xFFFFFFFF)
    return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)


def _reduce_huge_f64(a: f64) -> tuple[u64, f64, f64]:
    """Payne and Hanek's reduction: multiply the significand by the 192 bits of 2/pi that matter.

    Earlier bits only add whole turns. Later ones are too small even for the f64 that is nearest
    to a multiple of pi/2, which cancels 61 bits.
    """
    bits = bitcast(a, u64)
    significand = (bits & 0x000FFFFFFFFFFFFF) | 0x0010000000000000
    start = i32(bits >> 52) - 1013  # the bit whose product with the significand's last is 2
    shift = u64(start & 63)

    first = u64(0)
    second = u64(0)
    third = u64(0)
    previous = u64(0)
    for step in range(4):
        word = _two_over_pi_word((start >> 6) + step)
        first = second
        second = third
        third = (previous << shift) | ((word >> 1) >> (63 - shift))
        previous = word

    # top and bottom hold a 2/pi modulo 4, with 126 bits after the point.
    carried = _high_product(significand, third)
    bottom = significand * second + carried
    top = significand * first + _high_product(significand, second)
    top = top + 1 if bottom < carried else top
    quadrant = (top + 0x2000000000000000) >> 62
    top -= quadrant << 62

    # Three pieces, each exact as an f64. The first carries the sign.
    upper = f64(bitcast(top, i64) >> 21) * _TWO_TO_MINUS_41
    middle = f64(((top & 0x1FFFFF) << 22) | (bottom >> 42)) * _TWO_TO_MINUS_84
    lower = f64(bottom & 0x3FFFFFFFFFF) * _TWO_TO_MINUS_126
    fraction, error = exact_sum(upper, middle)
    fraction, error = exact_sum(fraction, error + lower)

    head = fraction * HALF_PI_F64[0]
    tail = fma(fraction, HALF_PI_F64[0], -head)
    r, low = exact_sum(head, fma(error, HALF_PI_F64[0], fma(fraction, HALF_PI_F64[1], tail)))
    return quadrant, (math.nan if a == math.inf else r), low
