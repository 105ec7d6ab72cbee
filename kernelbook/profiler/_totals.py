"""The sums behind a profile's tables, as plain values: pages and advice need no pandas."""

from __future__ import annotations

import math
import re
import statistics
from collections import Counter, defaultdict
from typing import NamedTuple

from kernelbook.profiler._data import COMM, Event, LineCounts, ProfileData
from kernelbook.profiler._evidence import grouped
from kernelbook.profiler._ranks import by_process

FLOPS_BASES = ("counted", "exact", "at most", "unknown")
"""How well operations are known, from best to worst."""


class Total(NamedTuple):
    """All the events of one name and kind on one device. What is not known is NaN."""

    name: str
    kind: str
    device: str
    calls: int
    total_us: float
    mean_us: float
    median_us: float
    min_us: float
    max_us: float
    share: float
    """Of the wall time, in the average of its `ranks`. Events overlap and leave gaps, so shares
    need not sum to 1."""
    bytes: int
    flops: float
    gb_per_s: float
    gflop_per_s: float
    flops_basis: str
    """For launches, the worst of `FLOPS_BASES` among them; otherwise empty."""
    ranks: int = 1
    """The processes that had such events. Times are summed over them, so rates are of one."""


class LineTotal(NamedTuple):
    """One line of source, over all the launches of one kernel on one device."""

    kernel: str
    device: str
    cell: str
    line: int
    source: str
    executions: int
    bytes: int
    flops: int
    lanes_active: float
    """From 0 to 1, or NaN if the device cannot tell."""


class Change(NamedTuple):
    """One name and kind in two profiles. The side that lacks it has no calls and a time of NaN."""

    name: str
    kind: str
    device_before: str
    device_after: str
    calls_before: int
    calls_after: int
    before_us: float
    after_us: float
    speedup: float


def totals(data: ProfileData) -> list[Total]:
    """Most time first."""
    groups: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
    for event in data.events:
        groups[event.name, event.kind, event.device].append(event)
    launched = Counter(event.kernel for event in data.events if event.kind == "launch")
    counted: Counter[int] = Counter()
    for counts in data.lines or ():
        # Counts of other launches than those that were timed would give a wrong rate.
        if counts.launches in (0, launched[counts.kernel]):
            counted[counts.kernel] += counts.flops
    rows = [_total(data, events, counted) for events in groups.values()]
    return sorted(rows, key=lambda row: -row.total_us)


def _total(data: ProfileData, events: list[Event], counted: Counter[int]) -> Total:
    name, kind, device = events[0][:3]
    times = sorted(event.duration_us for event in events)
    time = math.fsum(times)
    moved = sum(event.bytes for event in events)
    flops, basis = _flops(data, events, counted) if kind == "launch" else (math.nan, "")
    ranks = len({event.rank for event in events}) if data.ranks else 1
    has_rate = kind not in ("compile", "host") or (device == COMM and moved > 0)
    return Total(
        name=name,
        kind=kind,
        device=device,
        calls=len(times),
        total_us=time,
        mean_us=time / len(times),
        median_us=statistics.median(times),
        min_us=times[0],
        max_us=times[-1],
        share=_ratio(time, data.duration_us * ranks),
        bytes=moved,
        flops=flops,
        gb_per_s=_ratio(moved, time * 1e3) if has_rate else math.nan,
        gflop_per_s=_ratio(flops, time * 1e3),
        flops_basis=basis,
        ranks=ranks,
    )


def _flops(data: ProfileData, launches: list[Event], counted: Counter[int]) -> tuple[float, str]:
    flops, bases = 0.0, set()
    for kernel, calls in Counter(event.kernel for event in launches).items():
        facts = data.kernels[kernel] if 0 <= kernel < len(data.kernels) else None
        if kernel in counted:
            flops += counted[kernel]
            bases.add("counted")
        elif facts is None or facts.flops is None:
            return math.nan, "unknown"
        else:
            flops += facts.flops * calls
            bases.add("exact" if facts.flops_are_exact else "at most")
    return flops, max(bases, key=FLOPS_BASES.index)


def line_totals(data: ProfileData) -> list[LineTotal]:
    """Kernel by kernel, in the order of their source. Empty if lines were not counted."""
    kernels: dict[tuple[str, str], dict[tuple[str, int], list[LineCounts]]] = {}
    for counts in data.lines or ():
        facts = data.kernels[counts.kernel]
        places = kernels.setdefault((facts.name, facts.device), {})
        places.setdefault((counts.cell, counts.line), []).append(counts)
    # Not `splitlines`, which also breaks at characters that Python's source does not.
    texts = {cell: re.split(r"\r\n?|\n", text) for cell, text in data.sources.items()}
    rows = []
    for (name, device), places in kernels.items():
        cells = list(dict.fromkeys(cell for cell, _ in places))
        for cell, line in sorted(places, key=lambda place: (cells.index(place[0]), place[1])):
            parts, text = places[cell, line], texts.get(cell, [])
            told = [part for part in parts if part.lane_slots]
            rows.append(
                LineTotal(
                    kernel=name,
                    device=device,
                    cell=cell,
                    line=line,
                    source=text[line - 1].rstrip() if 0 < line <= len(text) else "",
                    executions=sum(part.executions for part in parts),
                    bytes=sum(part.bytes for part in parts),
                    flops=sum(part.flops for part in parts),
                    lanes_active=_ratio(
                        sum(part.executions for part in told), sum(part.lane_slots for part in told)
                    ),
                )
            )
    return rows


def changes(before: ProfileData, after: ProfileData) -> list[Change]:
    """The wall time, and then each name and kind on whatever devices, most time first.

    Ranks work side by side, so the calls and the time are those of the slowest.
    """
    sides: dict[tuple[str, str], tuple[list[Total], list[Total]]] = defaultdict(lambda: ([], []))
    for side, data in enumerate((before, after)):
        for part in by_process(data).values():
            for key, mine in grouped(totals(part), lambda total: (total.name, total.kind)).items():
                slowest = sides[key][side]
                if not slowest or _time(mine) > _time(slowest):
                    slowest[:] = mine
    rows = []
    for (name, kind), (old, new) in sorted(sides.items(), key=lambda item: -_longer(*item[1])):
        times = _time(old) if old else math.nan, _time(new) if new else math.nan
        calls = sum(total.calls for total in old), sum(total.calls for total in new)
        rows.append(
            Change(name, kind, _devices(old), _devices(new), *calls, *times, _ratio(*times))
        )
    wall = before.duration_us, after.duration_us
    return [Change("wall time", "total", "", "", 1, 1, *wall, _ratio(*wall)), *rows]


def _time(rows: list[Total]) -> float:
    return math.fsum(row.total_us for row in rows)


def _longer(old: list[Total], new: list[Total]) -> float:
    return max(_time(old), _time(new))


def _devices(rows: list[Total]) -> str:
    return ", ".join(sorted(row.device for row in rows if row.device))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan
