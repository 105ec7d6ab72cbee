"""Cuts a block of samples into one share for each rank, by how fast each has been."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kernelbook.render._film import Block

_SAMPLES_WORTH_ROUNDING = 32
"""With as many for each rank, a sample is not worth the two launches of being cut into rows."""
_LEAST_SPEED = 1e-3
_HOPE = 1.5
"""A rank that got nothing counts as this much faster, until it gets a chance to show its speed."""


def rows_in(blocks: Sequence[Block]) -> int:
    """Each counts once for every sample."""
    return sum(len(rows) * len(samples) for rows, samples in blocks)


class Shares:
    def __init__(self, ranks: int) -> None:
        self._speeds = np.ones(ranks)
        """The fastest rank's is 1."""
        self._are_measured = False

    def of(self, block: Block) -> list[list[Block]]:
        """The ranks take the samples in turn, and where a share ends within one, its top rows."""
        rows, samples = block
        is_ample = len(samples) >= _SAMPLES_WORTH_ROUNDING * len(self._speeds)
        grain = len(rows) if is_ample else 1
        ends = np.cumsum(self._speeds) / self._speeds.sum() * rows_in([block])
        cuts = [0, *(round(end / grain) * grain for end in ends.tolist())]
        return [_between(block, start, stop) for start, stop in pairwise(cuts)]

    def note(self, shares: Sequence[Sequence[Block]], seconds: Sequence[float]) -> None:
        speeds = np.array([rows_in(share) for share in shares]) / np.maximum(seconds, 1e-9)
        worked = speeds > 0
        measured = speeds[worked] * self._speeds[worked].sum() / speeds.sum()
        # Halfway there, as the machine's other work makes each measurement noisy.
        blended = np.sqrt(self._speeds[worked] * measured) if self._are_measured else measured
        self._speeds[worked], self._are_measured = blended, True
        self._speeds[~worked] = np.minimum(self._speeds[~worked] * _HOPE, blended.max())
        self._speeds = np.maximum(self._speeds / self._speeds.max(), _LEAST_SPEED)


def _between(block: Block, start: int, stop: int) -> list[Block]:
    """Its rows are counted through one sample after another."""
    rows, samples = block
    (first, top), (last, bottom) = divmod(start, len(rows)), divmod(stop, len(rows))
    if first == last:
        parts = [Block(rows[top:bottom], samples[first : first + 1])]
    else:
        whole = first + (top > 0)
        parts = [
            Block(rows[top:], samples[first:whole]),
            Block(rows, samples[whole:last]),
            Block(rows[:bottom], samples[last : last + 1]),
        ]
    return [part for part in parts if part.rows and part.samples]
