"""How many pixels and samples a frame of a live scene can afford. It has no clock of its own."""

from __future__ import annotations

import math

_RESTLESS_SECONDS = 1 / 30
_RESTING_SECONDS = 1 / 12
"""Longer frames waste less, but the next drag has to wait for one."""
_SHRINKS = (1, 2, 3, 4, 6, 8, 12, 16)
_CARRIAGES_A_FRAME, _LONGEST_SECONDS = 4, 1 / 4
"""A resting frame traces for longer where its picture is slow to come from the ranks."""
_FIRST_SAMPLES, _GROWTH = 16, 3
"""They bound a frame after a change, which may have made samples far dearer."""


class Pace:
    """Work is counted in passes: one sample of each pixel at full size."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._carriages: list[float] = []

    def note(self, passes: float, seconds: float) -> None:
        self._costs = [*self._costs[-1:], max(seconds, 1e-6) / passes]

    def note_carriage(self, seconds: float) -> None:
        """What a frame of full size took besides tracing."""
        self._carriages = [*self._carriages[-1:], seconds]

    @property
    def _carriage(self) -> float:
        return min(self._carriages, default=0.0)

    @property
    def _cost(self) -> float:
        """The seconds of a pass. Of two frames the quicker counts, as one may have compiled."""
        return min(self._costs, default=math.inf)

    @property
    def shrink(self) -> int:
        """What each side is divided by in a draft."""
        seconds = self._cost + self._carriage
        quick = (each for each in _SHRINKS if seconds / each**2 <= _RESTLESS_SECONDS)
        return next(quick, _SHRINKS[-1])

    def samples(self, share: float, so_far: int, *, is_restless: bool) -> int:
        """For a film with this share of the pixels."""
        resting = max(_RESTING_SECONDS, min(_CARRIAGES_A_FRAME * self._carriage, _LONGEST_SECONDS))
        seconds = _RESTLESS_SECONDS if is_restless else resting
        affordable = int(seconds / (self._cost * share))
        return max(min(affordable, max(_FIRST_SAMPLES, _GROWTH * so_far)), 1)
