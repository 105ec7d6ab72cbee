"""What the built-in reductions and scans combine with, and how they store their results.

A wide integer is a `uvec2` of its low and high words: not every device has 64 bits.
"""

from __future__ import annotations

import numpy as np

from kernelbook.arrays.kernels._overflow import require_room
from kernelbook.lang import f32, i32, isnan, u32, uvec2
from kernelbook.lang._private import as_type

__trusted__ = True


def add(a, b):
    return a + b


def multiply(a, b):
    return a * b


def either(a, b):
    return a | b


def both(a, b):
    return a & b


def least(a, b):
    return np.minimum(a, b)


def greatest(a, b):
    return np.maximum(a, b)


def truth(x):
    return isnan(f32(x)) or x != 0


def first_least(a, b):
    return b if not isnan(f32(a.value)) and (isnan(f32(b.value)) or b.value < a.value) else a


def first_greatest(a, b):
    return b if not isnan(f32(a.value)) and (isnan(f32(b.value)) or b.value > a.value) else a


def widen_signed(x):
    return uvec2(u32(x), u32(i32(x) >> 31))


def widen_unsigned(x):
    return uvec2(u32(x), 0)


def add_wide(a, b):
    low = a.x + b.x
    return uvec2(low, a.y + b.y + u32(low < a.x))


def multiply_wide(a, b):
    a0, a1, b0, b1 = a.x & 0xFFFF, a.x >> 16, b.x & 0xFFFF, b.x >> 16
    middle = a1 * b0 + (a0 * b0 >> 16)
    high = a1 * b1 + (middle >> 16) + (a0 * b1 + (middle & 0xFFFF) >> 16)
    return uvec2(a.x * b.x, high + a.x * b.y + a.y * b.x)


def put(out, at, total, n):
    out[at] = as_type(total, out)


def put_index(out, at, best, n):
    out[at] = best.index


def put_mean(out, at, total, n):
    out[at] = as_type(total / n, out)


def put_signed(out, at, total, n):
    require_room(i32(total.y) == i32(total.x) >> 31)
    out[at] = i32(total.x)


def put_unsigned(out, at, total, n):
    require_room(total.y == 0)
    out[at] = total.x


def put_wide_mean(out, at, total, n):
    """The low word counts as signed, or a small negative sum would cancel."""
    high = i32(total.y + (total.x >> 31))
    out[at] = (f32(high) * 4294967296.0 + f32(i32(total.x))) / n


def put_kept(arrays, at, count, n):
    """`count` includes this element. After an interrupt it may be anything."""
    mask, source, out = arrays
    if mask[at] and 0 < count <= len(out):
        if source is None:
            out[count - 1] = at
        else:
            out[count - 1] = source[at]
