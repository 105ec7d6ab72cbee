"""Counter-based random numbers, written in the kernel language."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelbook.lang._builtins import cos, log, sqrt
from kernelbook.lang._struct import struct
from kernelbook.lang._types import f32, u32

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


def _mixed(a: Any, b: Any, rotations: Any) -> Any:
    for bits in rotations:
        a = np.add(a, b)
        b = ((b << bits) | (b >> (32 - bits))) ^ a
    return a, b


def _threefry(key0: Any, key1: Any, counter: Any) -> Any:
    """Threefry-2x32 with 13 rounds. It needs no wide product, which WGSL lacks.

    On the host, `np.add` wraps in silence where `+` would warn.
    """
    key2 = key0 ^ key1 ^ _KEY_PARITY
    a, b = _mixed(np.add(counter, key0), key1, _ROTATIONS[0])
    a, b = _mixed(np.add(a, key1), np.add(b, np.add(key2, 1)), _ROTATIONS[1])
    a, b = _mixed(np.add(a, key2), np.add(b, np.add(key0, 2)), _ROTATIONS[0])
    return _mixed(np.add(a, key0), np.add(b, np.add(key1, 3)), _ROTATIONS[1][:1])


@struct
class Rng:
    """`Rng(seed, stream)`: 2**32 draws for each pair, the same on every backend.

    Give each thread its own stream, such as its index.
    """

    seed: u32
    stream: u32
    counter: u32

    def _draw(self) -> Any:
        words = _threefry(u32(self.seed), u32(self.stream), u32(self.counter))
        self.counter = np.add(u32(self.counter), 1)
        return words

    def bits(self) -> u32:
        """32 random bits."""
        return u32(self._draw()[0])

    def uniform(self, low: Any = 0, high: Any = 1) -> Any:
        """Uniform between `low` and `high`. With the defaults it is never 1."""
        return low + (high - low) * (f32(self.bits() >> 8) * 2.0**-24)

    def normal(self, mean: Any = 0, deviation: Any = 1) -> Any:
        """Normally distributed."""
        a, b = self._draw()
        radius = sqrt(max(-2 * log((f32(a) + 0.5) * 2.0**-32), 0))
        # From -pi to pi, where every driver's cosine is accurate.
        angle = (f32(b >> 8) * 2.0**-23 - 1) * math.pi
        return mean + deviation * radius * cos(angle)
