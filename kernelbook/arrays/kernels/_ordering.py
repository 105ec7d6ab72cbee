"""The order of keys, and the kernels of a sort that need no groups. All arrays are flat.

A key is an unsigned number, or a pair of words, that holds the bits of the user's number.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import i32, index, u32, uvec2
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.lang._types import Const
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True


def within(place: Any, length: Any) -> Any:
    """An interrupt may cut a launch short, and leave the next one any numbers at all."""
    return i32(min(u32(place), u32(length - 1)))


def is_wide(order: Any) -> Any:
    return len(order) == 4


def ordinal(key: Any, order: Any) -> Any:
    """The high and low words of an unsigned number that sorts as the key should.

    `order` has a float's sign bit, the magnitude that stands for every NaN, and the bits to flip
    in each word of the key, from the top.
    """
    sign, nan, flip = u32(order[0]), u32(order[1]), u32(order[2])
    if is_wide(order):
        low, high = key.x, key.y & ~sign
        if sign != 0 and (high | u32(low != 0)) >= nan:
            low, high = u32(0), nan
        elif key.y & sign != 0:
            low, high = 0 - low, ~high + u32(low == 0)
        return high ^ flip, low ^ u32(order[3])
    magnitude = min(u32(key) & ~sign, nan)
    is_negative = (u32(key) & sign != 0) & (magnitude != nan)
    return u32(0), (0 - magnitude if is_negative else magnitude) ^ flip


@kernel
def place_by_counting(keys: Array, out: Array, length: i32, order, gives_indices: Const) -> None:
    """Sorts short rows: a key's place is the number of keys that go before it."""
    own = index() % length
    start, place = index() - own, 0
    high, low = ordinal(keys[index()], order)
    for other in range(length):
        other_high, other_low = ordinal(keys[start + other], order)
        is_lower = (other_low < low) | ((other_low == low) & (other < own))
        place += i32((other_high < high) | ((other_high == high) & is_lower))
    out[start + place] = own if gives_indices else keys[index()]


@kernel
def transpose(a: Array, out: Array, rows: i32, columns: i32) -> None:
    """Of each matrix in a stack of them."""
    place = index() % (rows * columns)
    out[index()] = a[index() - place + place % rows * columns + place // rows]


@kernel
def gather(a: Array, indices: Array[i32], out: Array, length: i32, stride: i32) -> None:
    """As `np.take_along_axis`, for an axis of that length and stride."""
    steps = within(indices[index()], length) - index() // stride % length
    out[index()] = a[index() + steps * stride]


@kernel
def pair_up(keys: Array, indices, pairs: Array[uvec2], length: i32, order) -> None:
    """Makes 64-bit numbers whose order is that of one word of the keys, and then their present one.

    It is the low word, unless there are `indices` that have sorted by that already.
    """
    own = index() % length
    if indices is None:
        pairs[index()] = uvec2(u32(own), ordinal(keys[index()], order)[1])
    else:
        key = keys[index() - own + indices[index()]]
        pairs[index()] = uvec2(u32(own), ordinal(key, order)[0])


@kernel
def take_indices(pairs: Array[uvec2], indices, out: Array[i32], length: i32) -> None:
    """Of sorted pairs, which were made with these `indices`."""
    place = i32(pairs[index()].x)
    out[index()] = place if indices is None else indices[index() - index() % length + place]
