"""A profile's events, sorted into what the rules of advice ask about."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from kernelbook.profiler._data import DeviceFacts, Event, ProfileData

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Place = tuple[str, int]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def place_of(event: Event) -> Place:
    return event.cell, event.line


def end_of(event: Event) -> float:
    return event.start_us + event.duration_us


def time_of(events: Iterable[Event]) -> float:
    return sum(event.duration_us for event in events)


class Covered:
    """The time during which at least one of some events went on."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in sorted((event.start_us, end_of(event)) for event in events):
            if not self._ends or start > self._ends[-1]:
                self._starts.append(start)
                self._ends.append(end)
            elif end > self._ends[-1]:
                self._ends[-1] = end
        lengths = (end - start for start, end in zip(self._starts, self._ends, strict=True))
        self._sums = [0.0, *itertools.accumulate(lengths)]
        self.total = self._sums[-1]

    def until(self, time: float) -> float:
        begun = bisect.bisect(self._starts, time)
        return self._sums[begun] - max(self._ends[begun - 1] - time, 0) if begun else 0


class Evidence:
    def __init__(self, data: ProfileData) -> None:
        self.data = data
        everything = data.events + data.overheads
        self._kinds = grouped(everything, lambda event: event.kind)
        self._aside = Covered(self.of("compile") + self.of("counting"))
        self.busy_us = Covered(everything).total - self._aside.total
        """What costs are set against. A first run's compiling would hide all the rest."""
        self.launches = grouped(self.of("launch"), lambda event: event.device)
        self._starts = {d: [e.start_us for e in each] for d, each in self.launches.items()}

    def of(self, kind: str) -> list[Event]:
        return self._kinds.get(kind, [])

    def facts(self, device: str) -> DeviceFacts:
        return self.data.devices.get(device) or DeviceFacts(device, "", 1)

    def next_launch(self, device: str, time: float) -> float:
        """When the device next starts a kernel, which may be never."""
        starts = self._starts.get(device, [])
        following = bisect.bisect_left(starts, time)
        return starts[following] if following < len(starts) else math.inf

    def between(self, start: float, end: float) -> float:
        """Without the time spent on compiling and on counting lines."""
        return max(end - start - self._aside.until(end) + self._aside.until(start), 0)
