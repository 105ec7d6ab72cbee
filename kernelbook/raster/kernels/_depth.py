"""A draw's state as bits, the depth test, and the keys that say which triangle a sample shows.

A key holds an epoch, a depth and a triangle's number, so that the greatest is the one to be seen.
An epoch comes as an f32, since each new value of an integer argument would cost a proof.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import bitcast, f32, i32, select, u32, u64

__trusted__ = True

LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
ALWAYS = LESS | EQUAL | GREATER | UNORDERED
WRITES_DEPTH, CULLS_BACK, CULLS_FRONT, ADDS, MIXES, IN_ORDER = (16 << n for n in range(6))
"""With the comparisons that pass, the bits of `mode`."""
NUMBER_BITS, _DEPTH_BITS = 20, 30
EPOCHS = 1 << 64 - NUMBER_BITS - _DEPTH_BITS
_NUMBER, _DEPTH = (1 << NUMBER_BITS) - 1, (1 << _DEPTH_BITS) - 1


def passes(mode: Any, z: Any, depths: Any, at: Any) -> Any:
    if mode & ALWAYS == ALWAYS:
        return True
    old = depths[at]
    outcome = select(select(select(UNORDERED, GREATER, z > old), EQUAL, z == old), LESS, z < old)
    return mode & outcome != 0


def goes_by_depth(mode: Any) -> Any:
    """Then only a sample's best triangle need be tested. Otherwise the last that passes is seen."""
    return (mode & WRITES_DEPTH != 0) & (mode & ALWAYS != ALWAYS)


def _stamp(mode: Any, epoch: Any) -> Any:
    """It turns over the parts of a key of which less is better."""
    nearest = _DEPTH if goes_by_depth(mode) and mode & LESS else 0
    earliest = _NUMBER if goes_by_depth(mode) and not mode & EQUAL else 0
    return (u64(epoch) << _DEPTH_BITS | u64(nearest)) << NUMBER_BITS | u64(earliest)


def key_of(number: Any, z: Any, mode: Any, epoch: Any) -> Any:
    depth = bitcast(z, i32) & (_DEPTH if goes_by_depth(mode) else 0)
    return (u64(depth) << NUMBER_BITS | u64(number)) ^ _stamp(mode, epoch)


def shown_at(visible: Any, depths: Any, at: Any, mode: Any, epoch: Any) -> Any:
    """The number of the triangle, or -1."""
    key = visible[at] ^ _stamp(mode, epoch)
    is_shown = key >> NUMBER_BITS + _DEPTH_BITS == 0
    if goes_by_depth(mode) and is_shown:
        is_shown = passes(mode, bitcast(u32(key >> NUMBER_BITS), f32), depths, at)
    return i32(key) & _NUMBER if is_shown else -1
