"""Relates the ranks' clocks to the notebook's. Times are seconds of somebody's `perf_counter`.

All of it rests on one fact: a message is not read before it was written. A round trip therefore
bounds the offset between two clocks from both sides, whatever the delays on its way.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

Run = Callable[..., list[Any]]
"""Calls a function on every rank, and returns the results in order."""

_DRIFT = 1e-4
"""What is allowed for where the drift was not measured. Quartz is good to about half of it."""
_MOST_DRIFT = 1e-3
"""NTP steers each of two clocks by at most half of it. More is taken for a jump."""
_FRESH = 0.2
_TRIPS = 32
_TRIPS_FROM_THE_NOTEBOOK = 3
_yield = getattr(os, "sched_yield", lambda: time.sleep(0))


class Visit(NamedTuple):
    """Two readings of a rank's clock, between a question from the notebook and its answer."""

    clock: str
    first: float
    last: float


class Offset(NamedTuple):
    """The bounds of what is added to one clock to get another."""

    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def error(self) -> float:
        return abs(self.high - self.low) / 2

    @property
    def is_possible(self) -> bool:
        return self.low <= self.high

    def after(self, seconds: float) -> Offset:
        return Offset(self.low - _DRIFT * abs(seconds), self.high + _DRIFT * abs(seconds))


class Placement(NamedTuple):
    """A visit on the notebook's clock."""

    first: float
    rate: float
    error: float


class _Reading(NamedTuple):
    time: float
    """On the rank's clock."""
    offset: Offset
    """To the anchor's."""


_SAME = Offset(0.0, 0.0)


def clock_name() -> str:
    """Equal for processes with one clock. Copies of a virtual machine may have it equal too."""
    parts = [socket.gethostname(), time.get_clock_info("perf_counter").implementation]
    for path in ("/proc/sys/kernel/random/boot_id", "/proc/self/timens_offsets"):
        with contextlib.suppress(OSError):
            parts.append(Path(path).read_text(encoding="ascii"))
    return "\n".join(parts)


def _common(offsets: Iterable[Offset]) -> Offset:
    lows, highs = zip(*offsets, strict=True)
    return Offset(max(lows), min(highs))


class Trip(NamedTuple):
    """One question from the notebook to the ranks, with their answers."""

    asked: float
    visits: Mapping[int, Visit]
    answered: float

    def offset(self, rank: int) -> Offset:
        """To the notebook's clock."""
        _, first, last = self.visits[rank]
        return Offset(self.asked - first, self.answered - last)

    def loose_offset(self, rank: int) -> Offset:
        """It holds throughout a visit during which the clocks drift apart."""
        return self.offset(rank).after(self.answered - self.asked)

    def is_local(self, rank: int, name: str) -> bool:
        low, high = self.offset(rank)
        return self.visits[rank].clock == name and low <= 0 <= high

    def leaders(self) -> dict[int, int | None]:
        """For each rank the first one with its clock, or None if that is the notebook's."""
        name = clock_name()
        leaders: dict[int, int | None] = {}
        firsts: list[int] = []
        for rank in sorted(self.visits):
            if self.is_local(rank, name):
                leaders[rank] = None
                continue
            twins = (
                other
                for other in firsts
                if self.visits[other].clock == self.visits[rank].clock
                and _common([self.loose_offset(other), self.loose_offset(rank)]).is_possible
            )
            leaders[rank] = next(twins, rank)
            if leaders[rank] == rank:
                firsts.append(rank)
        return leaders


class Clocks:
    """Those of one cluster. Each other clock is read against that of one rank, the anchor."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._leaders: dict[int, int | None] = {}
        self._readings: dict[int, deque[_Reading]] = {}
        """The last two of each leader but the anchor."""
        self._anchor = 0
        self._anchors_offset = _SAME
        self._measured_at = -math.inf

    def refresh(self, run: Run) -> None:
        """On one machine, only the first call asks the ranks anything."""
        if not self._leaders:
            self._leaders = _ask(run).leaders()
            local = (rank for rank, leader in self._leaders.items() if leader is None)
            self._anchor = next(local, 0)
        leaders = self._foreign
        if not leaders or perf_counter() - self._measured_at < _FRESH:
            return
        if self._anchor in leaders:
            trips = (_ask(run).offset(self._anchor) for _ in range(_TRIPS_FROM_THE_NOTEBOOK))
            self._anchors_offset = min(trips, key=lambda offset: offset.error)
        if others := sorted(leaders - {self._anchor}):
            for rank, reading in run(_read_clocks, self._anchor, others)[self._anchor].items():
                self._readings.setdefault(rank, deque(maxlen=2)).append(reading)
        self._measured_at = perf_counter()

    def follow(self, job: Trip, run: Run | None) -> None:
        """After a job. It starts afresh if a clock has jumped, as when a machine slept."""
        name = clock_name()
        if any(
            rank not in self._leaders or (self._leaders[rank] is None) != job.is_local(rank, name)
            for rank in job.visits
        ):
            self._forget()
        if run is not None:
            self.refresh(run)
            if not self._explain(job):
                self._forget()
                self.refresh(run)

    def place(self, job: Trip) -> tuple[dict[int, Placement], float]:
        """Also the error that they all share."""
        if not job.visits or not self._explain(job):
            return _placed_roughly(job), 0.0
        shared, placements = self._shared_offset(job), {}
        for rank, (_, first, last) in job.visits.items():
            early, late = self._to_anchor(rank, first), self._to_anchor(rank, last)
            rate = 1 + (late.middle - early.middle) / (last - first) if last > first else 1
            error = max(early.error, late.error)
            placements[rank] = Placement(first + early.middle + shared.middle, rate, error)
        return placements, shared.error

    def _explain(self, job: Trip) -> bool:
        """Whether the readings put every rank's part between the job's two ends."""
        if not self._leaders or (self._foreign and self._measured_at == -math.inf):
            return False
        low, high = self._bounds(job)
        if self._anchor not in self._foreign:
            return low <= 0 <= high
        return low <= high + _MOST_DRIFT * (job.answered - job.asked)

    @property
    def _foreign(self) -> set[int]:
        """A rank for each clock but the notebook's."""
        return {leader for leader in self._leaders.values() if leader is not None}

    def _to_anchor(self, rank: int, time: float) -> Offset:
        leader = self._leaders[rank]
        if leader is None or leader not in self._readings:
            return _SAME
        before, after = self._readings[leader][0], self._readings[leader][-1]
        if not before.time < time < after.time:
            nearest = before if time <= before.time else after
            return nearest.offset.after(time - nearest.time)
        share = (time - before.time) / (after.time - before.time)
        bounds = zip(before.offset, after.offset, strict=True)
        return Offset(*(old + share * (new - old) for old, new in bounds))

    def _bounds(self, job: Trip) -> Offset:
        """From the anchor's clock to the notebook's, by this job alone."""
        offsets = [Offset(-math.inf, math.inf)]
        for rank, (_, first, last) in job.visits.items():
            low, high = job.offset(rank)
            early, late = self._to_anchor(rank, first), self._to_anchor(rank, last)
            offsets.append(Offset(low - early.high, high - late.low))
        return _common(offsets)

    def _shared_offset(self, job: Trip) -> Offset:
        if self._anchor not in self._foreign:
            return _SAME
        age = max(abs(end - self._measured_at) for end in (job.asked, job.answered))
        bounds = self._bounds(job).after(job.answered - job.asked)
        both = _common([bounds, self._anchors_offset.after(age)])
        return both if both.is_possible else bounds


def _placed_roughly(trip: Trip) -> dict[int, Placement]:
    """Where nothing could be measured, the job itself is a round trip."""
    leaders, placements = trip.leaders(), {}
    for rank, (_, first, _) in trip.visits.items():
        if leaders[rank] is None:
            placements[rank] = Placement(first, 1.0, 0.0)
        else:
            twins = (other for other in leaders if leaders[other] == leaders[rank])
            offset = _common(map(trip.loose_offset, twins))
            placements[rank] = Placement(first + offset.middle, 1.0, offset.error)
    return placements


def _ask(run: Run) -> Trip:
    asked = perf_counter()
    return Trip(asked, dict(enumerate(run(_visit))), perf_counter())


def _visit() -> Visit:
    first = perf_counter()
    return Visit(clock_name(), first, perf_counter())


def _wait(request: Any) -> None:
    """MPI's own wait would keep the core from a rank that shares it, and ignore an interrupt."""
    while not request.Test():
        _yield()


@functools.cache
def _communicator() -> Any:
    """Not that of `kb.comm`, where the user may have left a message unread."""
    from mpi4py import MPI

    communicator, request = MPI.COMM_WORLD.Idup()
    _wait(request)
    return communicator


def _read_clocks(anchor: int, others: list[int]) -> dict[int, _Reading]:
    """Runs on every rank. The anchor makes round trips to each of the others in turn."""
    communicator = _communicator()
    message = memoryview(bytearray(8)).cast("d")
    if communicator.rank in others:
        for _ in range(_TRIPS):
            _wait(communicator.Irecv(message, anchor))
            message[0] = perf_counter()
            _wait(communicator.Isend(message, anchor))
    readings = {}
    for rank in others if communicator.rank == anchor else ():
        trips = []
        for _ in range(_TRIPS):
            sent = perf_counter()
            _wait(communicator.Isend(message, rank))
            _wait(communicator.Irecv(message, rank))
            theirs = message[0]
            trips.append(_Reading(theirs, Offset(sent - theirs, perf_counter() - theirs)))
        readings[rank] = min(trips, key=lambda trip: trip.offset.error)
    return readings
