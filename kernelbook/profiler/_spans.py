"""Lays a profile's events out in lanes and rows, and packs them for the timeline.

`profiler_ui/src/timeline/spans.ts` reads what this writes.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.profiler._data import Event, ProfileData, process_name, shown_kind
from kernelbook.profiler._evidence import grouped

_MOST_THREADS = 12
_MOST_ROWS = 12
"""Of one lane. Spans that are nested deeper share its last row."""
_ON_DEVICE = ("launch", "upload", "download")
# Middle tones, which carry dark text and stand out on a light page and on a dark one.
_COLOURS = {
    "compile": "#e6c54f", "upload": "#f2a25c", "download": "#e891bd", "host": "#a3b4c6",
    "wait": "#e98a82", "counting": "#bfb3a3", "communication": "#dd7bf0",
}  # fmt: skip
_KERNEL_COLOURS = ("#6cb0f0", "#62c7a5", "#a99bf0", "#5cc6dc", "#98c86c", "#8ba3f5")


class Label(NamedTuple):
    """What many spans have in common."""

    name: str
    kind: str
    clock: str
    grid: tuple[int, ...]
    cell: str
    line: int
    kernel: int
    reason: str


@dataclass(frozen=True)
class Lane:
    title: str
    rows: list[int]
    """How many spans each has."""
    group: str = ""
    """Its process, in a profile with ranks."""


@dataclass(frozen=True)
class Spans:
    """The columns run lane by lane and row by row, and within a row in order of time."""

    begin_us: float
    end_us: float
    lanes: list[Lane]
    labels: list[Label]
    start: NDArray[np.float64]
    duration: NDArray[np.float64]
    size: NDArray[np.float64]
    label: NDArray[np.uint32]

    def pack(self) -> tuple[dict[str, Any], bytes]:
        """A header for JSON, and the columns."""
        header = {
            "begin": self.begin_us,
            "end": self.end_us,
            "lanes": [{key: it for key, it in asdict(lane).items() if it} for lane in self.lanes],
            "labels": [
                (readable(name), kind, clock, grid, readable(cell), line, kernel, readable(reason),
                 colour_of(kind, name))
                for name, kind, clock, grid, cell, line, kernel, reason in self.labels
            ],
        }  # fmt: skip
        columns = self.start, self.duration, self.size, self.label
        return header, b"".join(column.tobytes() for column in columns)


def readable(text: str) -> str:
    """Without lone surrogates, which no message or file can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def colour_of(kind: str, name: str) -> str:
    """A kernel has the same one in every profile."""
    if kind == "launch":
        return _KERNEL_COLOURS[zlib.crc32(name.encode(errors="replace")) % len(_KERNEL_COLOURS)]
    return _COLOURS.get(kind, _COLOURS["host"])


def lay_out(data: ProfileData, begin_us: float = 0.0) -> Spans:
    """Leaves out what ended before `begin_us`."""
    lanes: list[Lane] = []
    events: list[Event] = []
    has_ranks = data.has_ranks
    shown = (e for e in (*data.events, *data.overheads) if e.start_us + e.duration_us >= begin_us)
    for rank, mine in sorted(grouped(shown, attrgetter("rank")).items()):
        for title, members, slack_us in _lanes(mine, is_brief=has_ranks):
            rows = _stack(members, slack_us)
            group = process_name(rank) if has_ranks else ""
            lanes.append(Lane(readable(title), [len(row) for row in rows], group))
            for row in rows:
                events += row
    numbers: dict[tuple[Any, ...], int] = {}
    keys = (
        (e.name, shown_kind(e.kind, e.device), e.clock, e.grid, e.cell, e.line, e.kernel,
         e.detail if e.kind == "compile" else "")
        for e in events
    )  # fmt: skip
    label = np.array([numbers.setdefault(key, len(numbers)) for key in keys], "<u4")
    start = np.array([event.start_us for event in events], "<f8")
    duration = np.array([event.duration_us for event in events], "<f8")
    size = np.array([event.bytes for event in events], "<f8")
    end_us = float((start + duration).max(initial=max(data.duration_us, begin_us + 1)))
    labels = [Label(*key) for key in numbers]
    return Spans(begin_us, end_us, lanes, labels, start, duration, size, label)


def _lanes(events: list[Event], is_brief: bool) -> list[tuple[str, list[Event], float]]:
    """Those of one process, each with the overlap that its clock's rounding explains."""
    threads: dict[str, list[Event]] = defaultdict(list)
    streams: dict[tuple[str, int], list[Event]] = defaultdict(list)
    for event in events:
        if event.kind in _ON_DEVICE:
            streams[event.device, event.stream].append(event)
        else:
            threads["" if event.thread == "MainThread" else event.thread].append(event)
    hosts = [
        (f"host · {thread}" if thread else "host", threads[thread], 0.002)
        for thread in sorted(threads)
    ]
    if len(hosts) > _MOST_THREADS:
        rest = hosts[_MOST_THREADS - 1 :]
        merged = [event for _, members, _ in rest for event in members]
        hosts[_MOST_THREADS - 1 :] = [(f"host · {len(rest)} more threads", merged, 0.002)]
    return hosts + [
        (device if is_brief and not stream else f"{device} · stream {stream}", members, 1.0)
        for (device, stream), members in sorted(streams.items())
    ]


def _stack(events: list[Event], slack_us: float) -> list[list[Event]]:
    """Each takes the first row that is free, which puts a nested span under its parent."""
    rows: list[list[Event]] = []
    ends: list[float] = []
    for event in sorted(events, key=lambda event: (event.start_us, -event.duration_us)):
        row, start = 0, event.start_us + slack_us
        while row < len(ends) and ends[row] > start and row < _MOST_ROWS - 1:
            row += 1
        if row == len(rows):
            rows.append([])
            ends.append(0.0)
        rows[row].append(event)
        ends[row] = event.start_us + event.duration_us
    return rows
