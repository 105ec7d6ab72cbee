"""Listens to the runtime's event log, and turns what it heard into plain values."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter
from types import CodeType
from typing import Any

from kernelbook.ir._source import Source, Span
from kernelbook.profiler._data import (
    COMM,
    OVERHEADS,
    DeviceFacts,
    Event,
    KernelFacts,
    LineCounts,
    MemorySample,
    ProfileData,
    Stride,
)
from kernelbook.profiler._merging import Job, Merger
from kernelbook.runtime._communication import COMMUNICATION
from kernelbook.runtime._device import Device, connections, interrupt_launches
from kernelbook.runtime._discovery import survey
from kernelbook.runtime._recording import (
    PACKAGE,
    Origin,
    Place,
    Tap,
    here,
    hooks,
    muted,
    note,
    taps,
)
from kernelbook.runtime._rehearsal import Compound, Observed
from kernelbook.runtime._scope import scoped, state
from kernelbook.runtime._session import place_of
from kernelbook.runtime._workings import Errand, Workings

_MOST_SOURCE = 200_000
_COUNTS = ("executions", "bytes", "flops", "lane_slots")


class Recorder(Tap):
    def __init__(self, limit: int, views: bool = False, ranks: bool = False) -> None:
        super().__init__(limit, views)
        self._wants_ranks = ranks
        self._merger: Merger | None = None
        self.ended: float | None = None
        self._in_use: Counter[Device] = Counter()
        """At the start of what has not been taken."""
        self._taken_at = self.began
        self._counts: dict[tuple[Workings, Source, int], list[int]] | None = None
        self._counted_launches: Counter[Workings] = Counter()
        self._held_back: dict[tuple[int, Device], int] = {}
        """By thread, what it has allocated while muted, less what it has freed."""

    def start(self) -> None:
        for connection in connections():
            self._in_use[connection.device] = sum(each.nbytes for each in connection.pool.leases())
        self.began = self._taken_at = perf_counter()
        taps.append(self)
        hooks.append(self)

    def stop(self) -> None:
        """Waits for the launches in flight, but leaves their faults to be raised."""
        try:
            self.catch_up(wait=self in taps and not self._wants_views)
        finally:
            self.ended = self.ended or perf_counter()
            if self in taps:
                taps.remove(self)
            if self in hooks:
                hooks.remove(self)

    def catch_up(self, *, wait: bool) -> None:
        for connection in connections():
            connection.report_times(wait=wait)

    @contextmanager
    def recording(self, lines: bool) -> Iterator[None]:
        """From `start` to `stop`. Lines are counted for this thread."""
        with ExitStack() as undo:
            if lines:
                self._counts = {}
                observers = [each for each in (state.scope.observer, self.observe) if each]
                undo.enter_context(scoped(observer=functools.partial(_tell, observers)))
            try:
                self.start()
                yield
                self.stop()
            except KeyboardInterrupt:
                interrupt_launches()
                raise
            finally:
                if self in hooks or self in taps:  # An interrupt may have cut either call short.
                    self.stop()

    @property
    def counts_lines(self) -> bool:
        return self._counts is not None

    @property
    def room(self) -> int:
        return super().room - len(self._merger or ())

    def hears(self, origin: Origin | None) -> bool:
        """Whether it wants the ranks' events of a job that this thread gives them."""
        return (
            self._wants_ranks and origin is not None and (self._wants_views or not origin.is_view)
        )

    def add_job(self, job: Job) -> None:
        with self.lock:
            if self._merger is None:
                self._merger = Merger(self.began, self.limit, self.counts_lines)
            self._merger.add(job, self.room)

    def observe(self, launch: Observed) -> None:
        """Counts the lines of a launch that is about to run."""
        from kernelbook.runtime._line_counts import count_lines

        assert self._counts is not None
        if isinstance(launch, Compound):
            return
        connection = launch.device._connection
        if self.room <= len(connection.timer.backlog) + 1:
            return  # There is no room for both the launch and its counting.
        with connection.held():
            workings = launch.plan(connection).workings
        began = perf_counter()
        with muted():
            counted = count_lines(launch)
        note("counting", launch.name, launch.device, began, place=launch.caller)
        is_full = len(self._counts) >= self.limit and workings not in self._counted_launches
        if is_full or not counted:
            return
        self._counted_launches[workings] += 1
        for line in counted:
            key = workings, line.span.source, line.span.line
            totals = self._counts.setdefault(key, [0] * len(_COUNTS))
            totals[:] = [n + getattr(line, name) for n, name in zip(totals, _COUNTS, strict=True)]

    def add_memory(self, device: Any, change: int) -> None:
        """Muted work, such as counting lines, shows only by what it leaves behind."""
        key = threading.get_ident(), device
        with self.lock:
            change += self._held_back.pop(key, 0)
            if change and here.origin is None:
                self._held_back[key] = self._held_back.get(key, 0) + change
            elif change:
                super().add_memory(device, change)

    def take(self) -> ProfileData:
        """What has finished since the last time. It waits for no device."""
        self.catch_up(wait=False)
        return self.data(forget=True)

    def data(self, *, forget: bool = False) -> ProfileData:
        with self.lock:
            heard = self.happenings[:], self.launches[:], self.memory[:]
            now, since, in_use = self.ended or perf_counter(), self._taken_at, self._in_use.copy()
            writer = _Writer(
                self.began, ProfileData((now - self.began) * 1e6, dropped=self.dropped)
            )
            if forget:
                self.happenings, self.launches, self.memory, self.dropped = [], [], [], 0
                self._taken_at = now
                for _, device, change in heard[2]:
                    self._in_use[device] += change
        writer.add_events(*heard[:2])
        writer.add_memory([(since, device, n) for device, n in in_use.items()] + heard[2])
        if self._counts is not None:
            writer.add_counts(dict(self._counts), dict(self._counted_launches))
        with self.lock:
            return writer.data if self._merger is None else self._merger.joined(writer.data)


def _tell(observers: list[Callable[[Any], None]], launch: Any) -> None:
    for observe in observers:
        observe(launch)


def describe_place(place: Place | None) -> tuple[str, int, dict[str, str]]:
    """The cell and line, and the source that a profile keeps for them."""
    writer = _Writer(0, ProfileData())
    cell, line = writer._place(*place) if place else ("", 0)
    return cell, line, writer.data.sources


class _Writer:
    def __init__(self, began: float, data: ProfileData) -> None:
        self._began, self.data = began, data
        self._places: dict[tuple[int, int], tuple[str, int]] = {}
        self._labels: dict[Device | None, str] = {None: ""}
        self._kernels: dict[Workings, int] = {}
        self._numbers: dict[KernelFacts, int] = {}

    def _us(self, seconds: float) -> float:
        return round(seconds * 1e6, 3)

    def _cell(self, source: Source) -> str:
        source = source.whole or source
        cell = source.label.removeprefix("Cell ")
        cell = cell[6:-1] if cell.startswith('File "') else cell
        if cell.startswith(PACKAGE):
            return ""
        if cell not in self.data.sources and 0 < sum(map(len, source.lines)) <= _MOST_SOURCE:
            lines = [
                line.removeprefix("# ") if line.startswith("# %%gpu") else line
                for line in source.lines
            ]
            self.data.sources[cell] = "\n" * source.line_offset + "".join(lines)
        return cell

    def _line(self, span: Span) -> tuple[str, int]:
        cell = self._cell(span.source)
        return cell, span.line + span.source.line_offset if cell else 0

    def _place(self, code: CodeType, instruction: int) -> tuple[str, int]:
        # By identity: code objects that differ only in their file are equal.
        if (key := (id(code), instruction)) not in self._places:
            self._places[key] = self._line(place_of(code, instruction))
        return self._places[key]

    def _label(self, device: Any) -> str:
        if device not in self._labels:
            peers = survey(device.backend)
            number = peers.index(device) if not isinstance(peers, str) and device in peers else 0
            label = self._labels[device] = device.backend + f":{number}" * bool(number)
            self.data.devices[label] = DeviceFacts(device.name, device.kind, device._driver.lanes)
        return self._labels[device]

    def _kernel(self, workings: Workings) -> int:
        if workings not in self._kernels:
            cell, first = self._line(Span(workings.source, workings.lines[0]))
            _, last = self._line(Span(workings.source, workings.lines[1]))
            cost = workings.cost
            strides = tuple(
                Stride(each.array, *self._line(each.span), each.bytes_apart, each.bytes_each)
                for each in cost.strides
            )
            facts = KernelFacts(
                workings.name, self._label(workings.device), cell, first, last, workings.grid,
                workings.unit, workings.declares_group, cost.flops, cost.flops_are_exact, strides,
                workings.language,
            )  # fmt: skip
            if facts not in self._numbers:
                self._numbers[facts] = len(self.data.kernels)
                self.data.kernels.append(facts)
            self._kernels[workings] = self._numbers[facts]
        return self._kernels[workings]

    def add_events(self, happenings: list[Any], launches: list[Any]) -> None:
        data, us, began = self.data, self._us, self._began
        for each in happenings:
            place = self._place(*each.place) if each.place else ("", 0)
            label = COMM if each.detail == COMMUNICATION else self._label(each.device)
            event = Event(
                each.name, each.kind, label, each.origin.stream, 0,
                us(each.start - began), us(each.end - each.start), "host", each.nbytes, (), *place,
                each.origin.thread, -1, each.detail,
            )  # fmt: skip
            (data.overheads if each.kind in OVERHEADS else data.events).append(event)
        without_clock: dict[Device, None] = {}
        for (subject, where, origin), start, end, clock in launches:
            device = subject.device
            if clock == "host":
                without_clock[device] = None
            kind, nbytes, grid, kernel = (
                (subject.kind, subject.nbytes, (), -1)
                if isinstance(subject, Errand)
                else ("launch", subject.cost.bytes, subject.grid, self._kernel(subject))
            )
            place = self._place(*where) if where else ("", 0)
            event = Event(
                subject.name, kind, self._label(device), origin.stream, 0, us(start - began),
                us(end - start), clock, nbytes, grid, *place, origin.thread, kernel,
            )  # fmt: skip
            data.events.append(event)
        for events in (data.events, data.overheads):
            events.sort(key=lambda event: (event.start_us, -event.duration_us))
        data.duration_us = round(
            max([data.duration_us, *(e.start_us + e.duration_us for e in data.events)]), 3
        )
        remarks = ((device, device._connection.timer.remark) for device in without_clock)
        data.notes += [f"{device} {remark}." for device, remark in remarks if remark]

    def add_memory(self, changes: list[tuple[float, Device, int]]) -> None:
        in_use: Counter[Device] = Counter()
        for time, device, change in changes:
            in_use[device] += change
            sample = self._us(time - self._began), self._label(device), max(in_use[device], 0)
            self.data.memory.append(MemorySample(*sample))

    def add_counts(
        self, counts: dict[tuple[Workings, Source, int], list[int]], launches: dict[Workings, int]
    ) -> None:
        counted: Counter[int] = Counter()
        for workings, number in launches.items():
            counted[self._kernel(workings)] += number
        totals: dict[tuple[int, str, int], list[int]] = {}
        for (workings, source, line), numbers in counts.items():
            cell, line = self._line(Span(source, line))
            before = totals.setdefault((self._kernel(workings), cell, line), [0] * len(_COUNTS))
            before[:] = map(sum, zip(before, numbers, strict=True))
        self.data.lines = [
            LineCounts(*key, *numbers, launches=counted[key[0]])  # type: ignore[misc]
            for key, numbers in sorted(totals.items())
        ]
        launched = Counter(event.kernel for event in self.data.events if event.kernel >= 0)
        if missed := (launched - counted).total():
            self.data.notes.append(
                f"The counts of lines leave out {missed:,} of {launched.total():,} launches: those "
                "of draws or other threads, or that faulted, or that there was no room to count."
            )
