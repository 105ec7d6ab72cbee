"""Low-discrepancy numbers: pairs from Sobol's first two dimensions, with Owen's scrambling.

Each pair of a path has its own scrambling and its own shuffle of the pixel's samples (Burley,
2020), so any 2**n of a pixel's first samples are stratified in every pair.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import f32, u32, vec2
from kernelbook.lang._private import reverse_bits
from kernelbook.lang._struct import struct

_PASCAL_STEPS = (1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0xFFFF)


def hashed(word: Any) -> Any:
    word = (word ^ word >> 16) * 0x21F0AAAD
    word = (word ^ word >> 15) * 0xD35A2D97
    return word ^ word >> 15


def unit(word: Any) -> Any:
    """From 0 to below 1."""
    return f32(word >> 8) * 2.0**-24


def _scrambled(word: Any, seed: Any) -> Any:
    """Each bit changes by a hash of those below it; reversed, that is Owen's scrambling."""
    word ^= word * 0x3D20ADEA
    word = (word + seed) * (seed >> 16 | 1)
    word ^= word * 0x05526C56
    return word ^ word * 0x53A22864


@struct
class Sampler:
    """`state` starts as a hash of the pixel, and `reversed_number` is that of the sample."""

    state: u32
    reversed_number: u32

    def words(self) -> Any:
        self.state += 0x9E3779B9
        seed = hashed(self.state)
        first = second = reverse_bits(_scrambled(self.reversed_number, seed))
        for shift, mask in _PASCAL_STEPS:
            second ^= second >> shift & mask
        first, second = _scrambled(first, seed * 0x2C1B3C6D), _scrambled(second, seed * 0x297A2D39)
        return reverse_bits(first), reverse_bits(second)

    def pair(self) -> Any:
        first, second = self.words()
        return vec2(unit(first), unit(second))

    def single(self) -> Any:
        """Stratified by itself, and new after each pair."""
        seed = hashed(~self.state)
        shuffled = reverse_bits(_scrambled(self.reversed_number, seed))
        return unit(reverse_bits(_scrambled(shuffled, seed * 0x2C1B3C6D)))

    def noise(self, salt: Any) -> Any:
        """An unstratified word, which is new after each pair."""
        return hashed(hashed(self.state + salt) ^ self.reversed_number)
