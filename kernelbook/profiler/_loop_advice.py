"""Advice on what the host does again and again: uploads, waits, launches and compiles."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterator

from kernelbook.profiler._data import COMM, Event
from kernelbook.profiler._evidence import (
    Covered,
    Evidence,
    end_of,
    grouped,
    place_of,
    time_of,
)
from kernelbook.profiler._finding import Advice, size_text, time_text

_MANY_UPLOADS = 4
_MANY_WAITS = 8
_MANY_LAUNCHES = 100
_MANY_COMPILES = 4
_INSTANT_US = 10
_BRIEF_US = 100
_FEW_THREADS = 4096
_LONGEST_START_US = 50
"""A longer pause between two launches is the program's own work."""


def _repeated_uploads(evidence: Evidence) -> list[list[Event]]:
    known = (event for event in evidence.of("upload") if event.detail)
    arrays = grouped(known, lambda event: (event.device, event.detail, event.bytes))
    return [uploads for uploads in arrays.values() if len(uploads) >= _MANY_UPLOADS]


def uploads(evidence: Evidence) -> Iterator[Advice]:
    downloads = grouped(evidence.of("download"), lambda event: (event.device, event.detail))
    by_place = grouped(
        _repeated_uploads(evidence), lambda each: Counter(map(place_of, each)).most_common(1)[0][0]
    )
    for place, arrays in by_place.items():
        arrays.sort(key=time_of, reverse=True)
        returns = [downloads.get((each[0].device, each[0].detail), []) for each in arrays]
        needless = [event for each in arrays + returns for event in each[1:]]
        first, others = arrays[0], len(arrays) - 1
        finding = (
            f"The same host array of {size_text(first[0].bytes)} was uploaded {len(first):,} times "
            f"for `{first[0].name}`"
        )
        if len(returns[0]) > 1:
            finding += f", and downloaded {len(returns[0]):,} times"
        if others:
            names = list(dict.fromkeys(f"`{each[0].name}`" for each in arrays[1:]))
            listed = ", ".join(names[:4] + ["…"] * (len(names) > 4))
            finding += f"; likewise {others:,} more, for {listed}"
        cost = time_of(needless)
        yield Advice(
            "upload",
            f"{finding}. The repeats moved {size_text(sum(event.bytes for event in needless))} "
            f"in {time_text(cost)}.",
            "Unless Python changes it in between, make a device array once, before the loop, with "
            "`kb.array(…)`, and pass that. Fetch results with `.numpy()` after the loop.",
            *place,
            cost,
        )


def waits(evidence: Evidence) -> Iterator[Advice]:
    explained = {place_of(event) for each in _repeated_uploads(evidence) for event in each}
    uploading = set(map(place_of, evidence.of("upload")))
    communicating = {place_of(event) for event in evidence.of("host") if event.device == COMM}
    stops = (
        event
        for event in evidence.of("wait") + evidence.of("download")
        if place_of(event) not in explained
        and event.name != "copy"  # One to pinned memory holds nothing up.
        and event.name != "full queue"  # The host is ahead of the device, as it should be.
        and not event.thread.startswith("view of ")  # It has to fetch each frame.
    )
    for (device, place), events in grouped(stops, lambda e: (e.device, place_of(e))).items():
        # Stops with no launch between them are one, and after the last launch they hold nothing up.
        rounds = grouped(events, lambda e: evidence.next_launch(e.device, end_of(e)))
        rounds.pop(math.inf, None)
        if len(rounds) < _MANY_WAITS:
            continue
        fetches = [event for each in rounds.values() for event in each if event.kind == "download"]
        cost = Covered(fetches).total
        finding = f"This line stopped for {device} {len(rounds):,} times between launches"
        if fetches:
            size = size_text(sum(event.bytes for event in fetches))
            finding += f", and fetched {size} in {time_text(cost)}"
        if evidence.facts(device).is_asynchronous:
            # The wait itself is no loss, as the device works through it. The median leaves out
            # the pauses between two runs of a loop.
            idle = len(rounds) * statistics.median(
                evidence.between(max(map(end_of, each)), resumed)
                for resumed, each in rounds.items()
            )
            cost += idle
            finding += f". The device then had nothing to do for {time_text(idle)} in all"
        if place in communicating:
            fix = (
                "A call of `kb.comm` waits for the launches before it. Make fewer and larger "
                "calls: pass a wider halo every few steps, or reduce only every so many."
            )
        elif place in uploading:
            fix = (
                "A launch with a host array waits for its kernel. Put all the data into one "
                "`kb.array(…)` before the loop, and pass the kernel the index of its part."
            )
        elif fetches:
            fix = (
                "Let a kernel store what you need from each step in a device array (`atomic_add` "
                "makes sums), and call `.numpy()` once after the loop, or only every so many steps."
            )
        else:
            fix = "Launches run in order without it: wait once, after the loop."
        yield Advice("wait", f"{finding}.", fix, *place, cost)


def launches(evidence: Evidence) -> Iterator[Advice]:
    for device, on_device in evidence.launches.items():
        following = [event.start_us for event in on_device[1:]] + [end_of(on_device[-1])]
        pairs = zip(on_device, following, strict=True)
        for (name, place), run in grouped(pairs, lambda p: (p[0].name, place_of(p[0]))).items():
            if len(run) < _MANY_LAUNCHES:
                continue
            typical = statistics.median(event.duration_us for event, _ in run)
            threads = statistics.median_low(math.prod(event.grid) for event, _ in run)
            if typical >= (_BRIEF_US if threads <= _FEW_THREADS else _INSTANT_US):
                continue
            pauses = sum(
                min(evidence.between(end_of(event), resumed), _LONGEST_START_US)
                for event, resumed in run
            )
            cost = pauses + typical * len(run)
            if threads > _FEW_THREADS and pauses < cost / 2:
                continue  # The device is kept busy with real work.
            yield Advice(
                "launches",
                f"`{name}` was launched {len(run):,} times on {device}, typically with {threads:,} "
                f"threads for {time_text(typical)}. With the pauses between them, that took "
                f"{time_text(cost)}.",
                "Do more in each launch: make the Python loop an axis of the grid if its steps are "
                "independent, or move it into the kernel if no thread needs another's result.",
                *place,
                cost,
            )


def compiles(evidence: Evidence) -> Iterator[Advice]:
    by_launch = grouped(evidence.of("compile"), lambda e: (e.name, e.device, place_of(e)))
    for (name, _, place), events in by_launch.items():
        if len(events) < _MANY_COMPILES:
            continue
        cost = time_of(events[1:])
        reason = Counter(event.detail for event in reversed(events[1:])).most_common(1)[0][0]
        yield Advice(
            "compile",
            f"`{name}` was compiled {len(events):,} times for this line"
            + f" ({reason})" * bool(reason)
            + f". The repeats took {time_text(cost)}.",
            "Define the kernel and its functions once, outside the loop. Pass a changing number "
            "as a plain parameter, such as `t: f32`: a global or a `Const` is compiled in.",
            *place,
            cost,
        )
