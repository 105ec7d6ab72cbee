"""Back-pressure: when a screen can take another picture, and how small that has to be.

A picture's delay, from sending to its acknowledgement, is the link's latency plus a part that
grows with its bytes. Only that part is worth trading quality for. The two are told apart by how
the delay changed at the last change of level.
"""

from __future__ import annotations

from statistics import fmean, median
from typing import NamedTuple

_IN_FLIGHT = 2
_BLIND_SECONDS = 0.2

_TOO_SLOW = 0.15
_FAST_ENOUGH = 0.1
"""Seconds of delay beyond the latency. The gap between the two keeps the level steady."""
_SMALL_ENOUGH = 4000
"""Bytes. Below this a message's envelope weighs as much as its picture."""
_RETRY_SECONDS = 10


class _Level(NamedTuple):
    quality: int
    shrink: int
    weight: float
    """Roughly its bytes, as a share of the best level's."""


_LEVELS = (
    _Level(85, 1, 1), _Level(70, 1, 0.65), _Level(50, 1, 0.45), _Level(60, 2, 0.18),
    _Level(50, 3, 0.08), _Level(40, 4, 0.04), _Level(40, 8, 0.015),
)  # fmt: skip


class _Sample(NamedTuple):
    nbytes: float
    delay: float


class Link:
    """It has no lock and no clock: its owner serialises the calls, and gives the time."""

    def __init__(self) -> None:
        self._level = 0
        self._in_flight: dict[int, float] = {}
        self._comparable: set[int] = set()
        """The frames in flight that began at this level, and whose delay is the link's alone."""
        self._sent: dict[int, tuple[int, float]] = {}
        self._samples: list[_Sample] = []
        self._before_change: _Sample | None = None
        self._changed_at = 0.0
        self._latency = 0.0

    @property
    def quality(self) -> int:
        return _LEVELS[self._level].quality

    @property
    def shrink(self) -> int:
        """Each side of a JPEG is divided by this."""
        return _LEVELS[self._level].shrink

    def wait(self, now: float, *, is_blind: bool) -> float | None:
        """The seconds until a frame may begin, or None if that takes an acknowledgement.

        `is_blind`: acknowledgements cannot arrive now, as they queue behind a running cell.
        """
        if is_blind:
            self._comparable.clear()
        if len(self._in_flight) < _IN_FLIGHT:
            return 0
        return max(0, max(self._in_flight.values()) + _BLIND_SECONDS - now) if is_blind else None

    def began(self, number: int, now: float) -> None:
        """A frame is about to be rendered. `sent` or `dropped` follows."""
        self._in_flight[number] = now
        self._comparable.add(number)
        if len(self._in_flight) > _IN_FLIGHT:  # Blind, for as long as the cell may run.
            self.dropped(min(self._in_flight))

    def sent(self, number: int, nbytes: int, now: float) -> None:
        """Its JPEG has gone to the screen."""
        if number in self._in_flight:
            self._sent[number] = nbytes, now

    def dropped(self, number: int) -> None:
        """It failed, or looks like the one before."""
        self._in_flight.pop(number, None)
        self._sent.pop(number, None)
        self._comparable.discard(number)

    def painted(self, number: int, now: float) -> None:
        """Acknowledges that picture and all before it. The number may be a PNG's, or stale."""
        if number in self._sent and number in self._comparable:
            nbytes, sent_at = self._sent[number]
            self._note(_Sample(nbytes, now - sent_at), now)
        for each in [each for each in self._in_flight if each <= number]:
            self.dropped(each)

    def forget(self) -> None:
        """A page has come into sight, and will never acknowledge what went before."""
        for each in list(self._in_flight):
            self.dropped(each)

    def _note(self, sample: _Sample, now: float) -> None:
        self._samples.append(sample)
        sizes, delays = zip(*self._samples, strict=True)
        # A median, as one stall of the browser says nothing. A very slow link cannot wait for 7.
        if len(delays) >= 7 or (len(delays) >= 3 and median(delays) > 0.5):
            self._samples.clear()
            typical = _Sample(fmean(sizes), median(delays))
            self._estimate_latency(typical)
            if (level := self._best_level(typical, now)) != self._level:
                self._level, self._before_change, self._changed_at = level, typical, now
                self._comparable.clear()

    def _estimate_latency(self, current: _Sample) -> None:
        before, self._before_change = self._before_change, None
        if before and abs(before.nbytes - current.nbytes) > 0.1 * before.nbytes:
            per_byte = (before.delay - current.delay) / (before.nbytes - current.nbytes)
            self._latency = max(0, current.delay - per_byte * current.nbytes)
        self._latency = min(self._latency, current.delay)

    def _best_level(self, current: _Sample, now: float) -> int:
        level = self._level
        per_weight = (current.delay - self._latency) / _LEVELS[level].weight

        def best_within(seconds: float) -> int:
            fitting = (n for n, each in enumerate(_LEVELS) if per_weight * each.weight <= seconds)
            return next(fitting, len(_LEVELS) - 1)

        if current.delay - self._latency > _TOO_SLOW and current.nbytes > _SMALL_ENOUGH:
            # Two at most, so that size goes only once less quality has been seen to help.
            if (lower := min(best_within(0.9 * _TOO_SLOW), level + 2)) > level:
                return lower
        elif (higher := best_within(_FAST_ENOUGH)) < level:
            return max(higher, level - 2)
        # The latency may have grown since it was estimated, and only a change shows that.
        return level - 1 if level and now > self._changed_at + _RETRY_SECONDS else level
