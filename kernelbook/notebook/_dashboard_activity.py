"""The dashboard's running totals. However long it runs, they take a bounded amount of memory."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import NamedTuple

from kernelbook.profiler._data import DeviceFacts, Event, ProfileData

TIMELINE_US = 10e6
RATE_US = 2e6
MOST_SPANS = 4000
MOST_NAMES = 500
MOST_BUCKETS = 240
OTHERS = "(others)"
"""Takes over the totals of the names that have been quiet for longest."""
_MOST_NOTES = 8
_MARGIN_US = 0.25e6


class Key(NamedTuple):
    kind: str
    name: str
    device: str


@dataclass(slots=True)
class Tally:
    calls: float = 0
    us: float = 0.0
    bytes: float = 0
    detail: str = ""
    """The latest event's."""

    def add(self, other: Tally, factor: float = 1) -> None:
        self.calls += other.calls * factor
        self.us += other.us * factor
        self.bytes += other.bytes * factor
        self.detail = other.detail


class MemoryHistory:
    """A device's peak in each of some equal buckets of time, which widen as time goes by."""

    def __init__(self, begin_us: float, in_use: int = 0) -> None:
        self._begin_us = begin_us
        self.in_use = in_use
        self.bucket_us = 50e3
        self.peaks = [in_use]

    def note(self, time_us: float, in_use: int) -> None:
        self.reach(time_us)
        self.in_use = in_use
        self.peaks[-1] = max(self.peaks[-1], in_use)

    def reach(self, time_us: float) -> None:
        while (bucket := int((time_us - self._begin_us) / self.bucket_us)) >= MOST_BUCKETS:
            self.peaks = [max(self.peaks[n : n + 2]) for n in range(0, len(self.peaks), 2)]
            self.bucket_us *= 2
        self.peaks += [self.in_use] * (bucket + 1 - len(self.peaks))


class Activity:
    """Is given what a recorder took, piece by piece. Times are the recorder's."""

    def __init__(self) -> None:
        self.version = 0
        """Changes whenever a figure does, and so not while nothing happens."""
        self.now_us = 0.0
        self.devices: dict[str, DeviceFacts] = {}
        self.memory: dict[str, MemoryHistory] = {}
        self.notes: list[str] = []
        self.clear()

    def clear(self) -> None:
        self.version += 1
        self.begin_us = self._latest_us = self._cut_us = self.now_us
        self.totals: dict[Key, Tally] = {}
        """The latest to be active comes last."""
        self.dropped = 0
        self.memory = {d: MemoryHistory(self.now_us, h.in_use) for d, h in self.memory.items()}
        self._spans: deque[Event] = deque(maxlen=MOST_SPANS)
        self._recent: deque[tuple[float, float, dict[Key, Tally]]] = deque()

    @property
    def is_idle(self) -> bool:
        return not self._recent

    def add(self, piece: ProfileData) -> None:
        before_us, self.now_us = self.now_us, max(self.now_us, piece.duration_us)
        self.devices |= piece.devices
        notes = list(dict.fromkeys([*self.notes, *piece.notes]))[-_MOST_NOTES:]
        memory_changed = self._add_memory(piece)
        has_events = bool(piece.events or piece.overheads or piece.dropped)
        if has_events or memory_changed or self._recent or notes != self.notes:
            self.version += 1
        self.notes = notes
        self.dropped += piece.dropped
        if has_events:
            self._add_spans([*piece.events, *piece.overheads])
            self._recent.append((before_us, self.now_us, self._add_totals(piece.events)))
        while self._recent and self._recent[0][1] <= self.now_us - RATE_US:
            self._recent.popleft()

    def _add_memory(self, piece: ProfileData) -> bool:
        has_changed = False
        for time_us, device, in_use in piece.memory:
            if device not in self.memory:
                self.memory[device], has_changed = MemoryHistory(self.begin_us), True
            has_changed |= in_use != self.memory[device].in_use
            self.memory[device].note(time_us, in_use)
        for history in self.memory.values():
            history.reach(self.now_us)
        return has_changed

    def _add_spans(self, events: list[Event]) -> None:
        events.sort(key=_end_of)
        if (excess := len(self._spans) + len(events) - MOST_SPANS) > 0:
            last_lost = [*self._spans, *events][excess - 1]
            self._cut_us = max(self._cut_us, _end_of(last_lost))
        self._spans.extend(events)
        if events:
            self._latest_us = max(self._latest_us, _end_of(events[-1]))

    def _add_totals(self, events: list[Event]) -> dict[Key, Tally]:
        by_name: dict[tuple[str, ...], Tally] = defaultdict(Tally)
        for event in events:
            tally = by_name[event[:3]]
            tally.calls += 1
            tally.us += event.duration_us
            tally.bytes += event.bytes
            tally.detail = event.detail
        fresh = {Key(kind, name, device): each for (name, kind, device), each in by_name.items()}
        for key, tally in fresh.items():
            self.totals[key] = self.totals.pop(key, Tally())
            self.totals[key].add(tally)
        if (excess := len(self.totals) - MOST_NAMES) > 0:
            for key in [key for key in self.totals if key.name != OTHERS][:excess]:
                others = self.totals.setdefault(key._replace(name=OTHERS), Tally())
                others.add(self.totals.pop(key))
                others.detail = ""
        return fresh

    def rates(self) -> dict[Key, Tally]:
        """What happened in one second, on average over the last few."""
        rates: dict[Key, Tally] = defaultdict(Tally)
        if self._recent:
            since_us = max(min(self._recent[0][0], self.now_us - RATE_US), self.begin_us)
            for _, _, tallies in self._recent:
                for key, tally in tallies.items():
                    rates[key].add(tally, 1e6 / max(self.now_us - since_us, 1))
        return dict(rates)

    def timeline(self) -> tuple[ProfileData, float]:
        """The last events, and the time from which none is missing. It rests when they stop."""
        begin_us = max(self._cut_us, self._latest_us - TIMELINE_US)
        events = [event for event in self._spans if _end_of(event) >= begin_us]
        margin_us = min(_MARGIN_US, (self._latest_us - begin_us) / 50)
        return ProfileData(self._latest_us + margin_us, events), begin_us


def _end_of(event: Event) -> float:
    return event.start_us + event.duration_us
