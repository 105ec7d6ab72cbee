"""How many pixels and samples a frame of a live scene can afford. It has no clock of its own."""

from __future__ import annotations

import math

_RESTLESS_SECONDS = 1 / 30
_RESTING_SECONDS = 1 / 12
"""Longer frames waste less, but the next drag has to wait for one."""
_SHRINKS = (1, 2, 3, 4, 6, 8, 12, 16)
_FIRST_SAMPLES, _GROWTH = 16, 3
"""They bound a frame after a change, which may have made samples far dearer."""


class Pace:
    """Work is counted in passes: one sample of each pixel at full size."""

    def __init__(self) -> None:
        self._costs: list[float] = []

    def note(self, passes: float, seconds: float) -> None:
        self._costs = [*self._costs[-1:], max(seconds, 1e-6) / passes]

    @property
    def _cost(self) -> float:
        """The seconds of a pass. Of two frames the quicker counts, as one may have compiled."""
        return min(self._costs, default=math.inf)

    @property
    def shrink(self) -> int:
        """What each side is divided by in a draft."""
        quick = (each for each in _SHRINKS if self._cost / each**2 <= _RESTLESS_SECONDS)
        return next(quick, _SHRINKS[-1])

    def samples(self, share: float, so_far: int, *, is_restless: bool) -> int:
        """For a film with this share of the pixels."""
        seconds = _RESTLESS_SECONDS if is_restless else _RESTING_SECONDS
        affordable = int(seconds / (self._cost * share))
        return max(min(affordable, max(_FIRST_SAMPLES, _GROWTH * so_far)), 1)
