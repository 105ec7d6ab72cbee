"""Gathers what ranks recorded, job by job, and joins it to what the notebook's process did."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter

from kernelbook.profiler._data import (
    NOTEBOOK,
    DeviceFacts,
    Event,
    KernelFacts,
    LineCounts,
    MemorySample,
    ProfileData,
    RankFacts,
)
from kernelbook.profiler._finding import time_text
from kernelbook.profiler._labels import label as ranks_label

_LEAST_MEMORY_SAMPLES = 1000


@dataclass(frozen=True)
class Part:
    """One rank's recording of one job."""

    data: ProfileData
    machine: str
    began: float
    """By the notebook's `perf_counter`."""
    rate: float = 1.0
    """The notebook's seconds in one of the rank's."""
    error: float = 0.0
    """The seconds by which it may be out, against the rank by which the clocks were set."""


@dataclass(frozen=True)
class Job:
    parts: Mapping[int, Part]
    lost: Iterable[int] = ()
    """The ranks that sent nothing."""
    error: float = 0.0
    """The seconds by which all parts together may be out, against the notebook's clock."""
    notes: Iterable[str] = ()


class Merger:
    def __init__(self, began: float, limit: int, wants_lines: bool) -> None:
        self._began, self._limit, self._wants_lines = began, limit, wants_lines
        self._data = ProfileData()
        self._ranks: dict[int, RankFacts] = {}
        self._kernels: dict[tuple[int, KernelFacts], int] = {}
        """Ranks share no entry, so that counts of lines stay with the launches they are of."""
        self._lines: dict[tuple[int, str, int], LineCounts] = {}
        self._notes: dict[str, set[int]] = {}
        self._error = 0.0

    def __len__(self) -> int:
        return len(self._data.events) + len(self._data.overheads)

    def add(self, job: Job, room: int) -> None:
        """Each rank has an equal share of the room for events."""
        for rank, part in sorted(job.parts.items()):
            self._add_part(rank, part, room // len(job.parts))
        for rank in job.lost:
            self._ranks.setdefault(rank, RankFacts(rank, ""))
            self._notes.setdefault("the events of a job that failed are missing.", set()).add(rank)
        for note in job.notes:
            self._notes.setdefault(note, set())
        self._error = max(self._error, job.error)

    def _add_part(self, rank: int, part: Part, room: int) -> None:
        data, given, rate = self._data, part.data, part.rate
        shift_us = (part.began - self._began) * 1e6
        labels = _add_devices(data.devices, given.devices, rank)
        numbers = [self._number(rank, _relabelled(facts, labels)) for facts in given.kernels]

        def moment(time_us: float) -> float:
            return round(shift_us + time_us * rate, 3)

        def placed(event: Event) -> Event:
            return event._replace(
                rank=rank,
                device=labels.get(event.device, event.device),
                start_us=moment(event.start_us),
                duration_us=round(event.duration_us * rate, 3),
                kernel=numbers[event.kernel] if event.kernel >= 0 else -1,
            )

        events = given.events[:room]
        data.events += map(placed, events)
        data.overheads += map(placed, given.overheads[: room - len(events)])
        data.dropped += given.dropped + len(given.events) - len(events)
        data.duration_us = max(data.duration_us, moment(given.duration_us))
        data.sources = given.sources | data.sources
        for counts in given.lines or () if self._wants_lines else ():
            self._count(replace(counts, kernel=numbers[counts.kernel]))
        for note in given.notes:
            self._notes.setdefault(note, set()).add(rank)

        before = self._ranks.get(rank, RankFacts(rank, ""))
        samples = (MemorySample(moment(at), labels[device], n) for at, device, n in given.memory)
        memory = [*before.memory, *samples]
        self._ranks[rank] = RankFacts(
            rank,
            part.machine,
            round(before.duration_us + given.duration_us * rate, 3),
            max(before.clock_error_us, round(part.error * 1e6, 3)),
            before.jobs + 1,
            _thinned(memory, max(self._limit // len(self._ranks or [0]), _LEAST_MEMORY_SAMPLES)),
        )

    def _number(self, rank: int, facts: KernelFacts) -> int:
        return self._kernels.setdefault((rank, facts), len(self._kernels))

    def _count(self, counts: LineCounts) -> None:
        key = counts.kernel, counts.cell, counts.line
        if before := self._lines.get(key):
            counts = LineCounts(
                *key,
                before.executions + counts.executions,
                before.bytes + counts.bytes,
                before.flops + counts.flops,
                before.lane_slots + counts.lane_slots,
                before.launches + counts.launches,
            )
        self._lines[key] = counts

    def joined(self, own: ProfileData) -> ProfileData:
        """`own` is what the notebook's process recorded."""
        if not self._ranks:
            return replace(own, notes=own.notes + self._sentences())
        data, devices, skipped = self._data, dict(self._data.devices), len(self._kernels)
        labels = _add_devices(devices, own.devices, NOTEBOOK)

        def together(theirs: list[Event], ours: list[Event]) -> list[Event]:
            marked = (
                event._replace(
                    rank=NOTEBOOK,
                    device=labels.get(event.device, event.device),
                    kernel=event.kernel + skipped if event.kernel >= 0 else -1,
                )
                for event in ours
            )
            return sorted([*theirs, *marked], key=lambda e: (e.start_us, -e.duration_us))

        lines = [replace(counts, kernel=counts.kernel + skipped) for counts in own.lines or ()]
        kernels = [facts for _, facts in self._kernels]
        return ProfileData(
            duration_us=max(own.duration_us, data.duration_us),
            events=together(data.events, own.events),
            overheads=together(data.overheads, own.overheads),
            kernels=kernels + [_relabelled(facts, labels) for facts in own.kernels],
            lines=None if own.lines is None else [*self._lines.values(), *lines],
            memory=[each._replace(device=labels[each.device]) for each in own.memory],
            devices=devices,
            sources=data.sources | own.sources,
            dropped=data.dropped + own.dropped,
            notes=own.notes + self._sentences(),
            ranks=sorted(self._ranks.values(), key=attrgetter("rank")),
        )

    def _sentences(self) -> list[str]:
        notes = [
            f"On {ranks_label(ranks)}: {note}" if ranks else note
            for note, ranks in self._notes.items()
        ]
        if error_us := max((each.clock_error_us for each in self._ranks.values()), default=0):
            notes.append(f"The ranks have several clocks, each aligned to ±{time_text(error_us)}.")
        if self._error:
            notes.append(
                "No rank has the notebook's clock, so all of them together may be out by "
                f"{time_text(self._error * 1e6)} against its lanes."
            )
        return notes


def _add_devices(
    known: dict[str, DeviceFacts], given: dict[str, DeviceFacts], rank: int
) -> dict[str, str]:
    """Their new labels. A label that is taken by another model gets this process's name."""
    labels = {}
    for label, facts in given.items():
        twins = (each for each in known if (each.partition("@")[0], known[each]) == (label, facts))
        if (new := next(twins, None)) is None:
            new = label
            while new in known:
                new += "@notebook" if rank == NOTEBOOK else f"@rank{rank}"
            known[new] = facts
        labels[label] = new
    return labels


def _relabelled(facts: KernelFacts, labels: dict[str, str]) -> KernelFacts:
    return replace(facts, device=labels[facts.device])


def _thinned(samples: list[MemorySample], most: int) -> list[MemorySample]:
    """Of each two neighbours the higher, so that no peak is lost, and each device's last."""
    if len(samples) <= most:
        return samples
    kept: list[MemorySample] = []
    for device in {sample.device for sample in samples}:
        *earlier, last = (sample for sample in samples if sample.device == device)
        pairs = (earlier[first : first + 2] for first in range(0, len(earlier), 2))
        kept += [*(max(pair, key=attrgetter("bytes")) for pair in pairs), last]
    return sorted(kept, key=attrgetter("time_us"))
