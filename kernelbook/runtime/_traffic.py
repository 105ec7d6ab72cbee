"""Sends work to its stream, behind whatever other streams still have to do with its memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from kernelbook.backends._contract import Driver, Memory
from kernelbook.backends._streams import Mark
from kernelbook.backends._timing import Timer
from kernelbook.backends._waiting import wait_until
from kernelbook.runtime._recording import hooks

T = TypeVar("T")
Uses = Sequence[tuple[Hashable, bool]]
"""The `key_of` each memory that some work uses, and whether it may write it."""


def key_of(memory: Memory) -> Hashable:
    """A handle outlives its array, so the pool's next tenant waits for the last one's work.

    Other libraries' memory counts as one, as any of it may overlap.
    """
    handle: Hashable = memory.handle
    return "foreign" if memory.kind == "foreign" else handle


class _Point(NamedTuple):
    mark: Mark
    passed: set[int]
    """The streams whose later work follows it."""


class Traffic:
    """It is on from a stream's first work until the next wait. All calls need the device's lock."""

    def __init__(self, driver: Driver, timer: Timer) -> None:
        self.streams, self._timer = driver.streams(), timer
        self._start: _Point | None = None
        """Follows all the work whose uses are not known."""
        self._written: dict[Hashable, _Point] = {}
        self._read: dict[Hashable, dict[int, _Point]] = {}
        self._is_sure = True
        """An interrupt may come between some work and the note of it."""
        self.is_on = False

    def run(self, stream: int, uses: Uses, work: Callable[..., T], *arguments: Any) -> T:
        streams = self.streams
        if not (self.is_on or (stream and streams.are_parallel)):
            return work(*arguments)
        earlier = self._before(uses)
        self._is_sure, self._timer.returned_at = False, -math.inf
        try:
            streams.select(stream)
            for point in earlier:
                if stream not in point.passed:
                    streams.wait_for(point.mark)
                    point.passed.add(stream)
            result = work(*arguments)
            if uses:
                self._note(uses, stream)
            self._is_sure = True
            return result
        finally:
            streams.select(0)

    def _before(self, uses: Uses) -> list[_Point]:
        if self._start is None or not self._is_sure:
            self.streams.select(0)
            self.streams.precede(None)
            self._start_here()
        assert self._start is not None
        points = [self._start]
        for key, writes in uses:
            if key in self._written:
                points.append(self._written[key])
            if writes and key in self._read:
                points += self._read[key].values()
        return points

    def _start_here(self) -> None:
        if self not in hooks:
            hooks.append(self)
        self.is_on = True
        self._start, self._is_sure = _Point(self.streams.mark(), {0}), True

    def _note(self, uses: Uses, stream: int) -> None:
        point = _Point(self.streams.mark(), {stream})
        for key, writes in uses:
            if writes:
                self._written[key] = point
                self._read.pop(key, None)
            else:
                self._read.setdefault(key, {})[stream] = point

    def note_allocation(self, memory: Memory) -> None:
        """A driver allocates in the order of the main stream."""
        if self.is_on:
            self.run(0, [(key_of(memory), True)], lambda: None)

    def make_way(self, memory: Memory) -> None:
        """Waits until the host may write it. The traffic must be on."""
        for point in self._before([(key_of(memory), True)]):
            wait_until(point.mark.is_reached)

    def follow(self, foreign: int | None = None) -> None:
        """All later work waits for what another library's stream, or the main one, has so far."""
        if foreign is not None:
            self._timer.returned_at = -math.inf
            self.streams.follow(foreign)
        if self.is_on and self._is_sure:
            self._start_here()

    def precede(self, foreign: int | None = None) -> None:
        """Another library's stream, or the main one, waits for all work so far."""
        self.streams.precede(foreign)

    def forget(self) -> None:
        """The device must be idle."""
        if self.is_on:
            self._start, self._written, self._read, self.is_on = None, {}, {}, False
            hooks.remove(self)
