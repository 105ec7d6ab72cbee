"""A profile as a Chrome trace: slices and counters to look at, and the record in `otherData`."""

from __future__ import annotations

import functools
import json
import math
import re
import reprlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TextIO

from kernelbook.profiler import _file_record as record
from kernelbook.profiler._data import COMM, NOTEBOOK, Event, MemorySample, ProfileData, process_name
from kernelbook.profiler._file_record import BadFile

KEY = "kernelbook_record"
_ON_DEVICE = ("launch", "upload", "download")

_Slice = tuple[int, int, int]
"""The start and the end in nanoseconds, and the place among the events and overheads."""


def write(data: ProfileData, file: TextIO) -> None:
    whole = record.to_json(data)
    # The events come first, since some versions of Perfetto stop at a key that they do not know.
    file.write('{"traceEvents":[')
    for index, entry in enumerate(_entries(data)):
        file.write((",\n" if index else "\n") + entry)
    file.write(f'\n],\n"displayTimeUnit":"ns",\n"otherData":{{"{KEY}":{whole}}}}}\n')


def _entries(data: ProfileData) -> Iterator[str]:
    events, has_ranks = data.events + data.overheads, data.has_ranks
    origin = _origin(data)

    def titled(device: str) -> str:
        return f"{device} ({data.devices[device].name})" if device in data.devices else device

    def process_of(rank: int, device: str) -> tuple[int, str]:
        return (rank, "") if has_ranks else (0, device)

    tracks: dict[tuple[int, str], dict[tuple[bool, str], list[_Slice]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for rank in [facts.rank for facts in data.ranks] or [0]:
        tracks[rank, ""] = defaultdict(list)
    for index, event in enumerate(events):
        start = round((event.start_us - origin) * 1000)
        end = max(start, round((event.start_us - origin + event.duration_us) * 1000))
        device = event.device if event.kind in _ON_DEVICE else ""
        name = f"stream {event.stream}" if device else event.thread or "host"
        if device and has_ranks:
            name = f"{titled(device)} {name}"
        tracks[process_of(event.rank, device)][bool(device), name].append((start, end, index))
    for rank, sample in _memory(data):
        tracks.setdefault(process_of(rank, sample.device), {})
    pids = {process: pid for pid, process in enumerate(sorted(tracks), 1)}
    machines = {facts.rank: f" ({facts.machine})" for facts in data.ranks if facts.machine}
    quoted = functools.cache(lambda text: json.dumps(record.printable(text)))
    # Perfetto takes a thread with a process's number for that process's main thread.
    tid = len(pids)
    for (rank, device), pid in pids.items():
        title = process_name(rank) + machines.get(rank, "") if has_ranks else titled(device)
        yield _metadata("process_name", pid, 0, title or "host")
        for (is_device, name), slices in sorted(tracks[rank, device].items()):
            for number, lane in enumerate(_lanes(slices, nests=not is_device), 1):
                tid += 1
                yield _metadata(
                    "thread_name", pid, tid, f"{name} ({number})" if number > 1 else name
                )
                for start, end, index in lane:
                    event = events[index]
                    yield (
                        f'{{"ph":"X","name":{quoted(event.name)},"cat":{quoted(event.kind)},'
                        f'"pid":{pid},"tid":{tid},"ts":{_us(start)},"dur":{_us(end - start)},'
                        f'"args":{{"event":{index},"clock":{quoted(event.clock)},'
                        f'"bytes":{event.bytes},"grid":"{"x".join(map(str, event.grid))}",'
                        f'"cell":{quoted(event.cell)},"line":{event.line}'
                        + (f',"why":{quoted(event.detail)}' if event.kind == "compile" else "")
                        + (',"communication":true' if event.device == COMM else "")
                        + "}}"
                    )
    for rank, sample in _memory(data):
        name = f"memory of {sample.device}" if has_ranks else "memory"
        pid = pids[process_of(rank, sample.device)]
        yield (
            f'{{"ph":"C","name":{quoted(name)},"pid":{pid},"tid":0,'
            f'"ts":{_us(round((sample.time_us - origin) * 1000))},'
            f'"args":{{"bytes":{sample.bytes}}}}}'
        )


def _memory(data: ProfileData) -> Iterator[tuple[int, MemorySample]]:
    yield from ((NOTEBOOK if data.ranks else 0, sample) for sample in data.memory)
    yield from ((facts.rank, sample) for facts in data.ranks for sample in facts.memory)


def _origin(data: ProfileData) -> float:
    """Zero, unless something came earlier: viewers drop what has a negative time."""
    starts = [event.start_us for event in data.events + data.overheads]
    return min([0.0, *starts, *(sample.time_us for _, sample in _memory(data))])


def _metadata(what: str, pid: int, tid: int, name: str) -> str:
    entry = {"ph": "M", "name": what, "pid": pid, "tid": tid}
    return json.dumps({**entry, "args": {"name": record.printable(name)}}, separators=(",", ":"))


def _us(nanoseconds: int) -> float:
    """Some viewers multiply by 1000 and truncate, which must not make neighbours overlap."""
    time = nanoseconds / 1000
    return time if time * 1000 >= nanoseconds else math.nextafter(time, math.inf)


def _lanes(slices: list[_Slice], nests: bool) -> list[list[_Slice]]:
    """Slices of one thread may only nest or follow each other, so others get a further lane."""
    lanes: list[list[_Slice]] = []
    open_ends: list[list[int]] = []
    last = 0
    for each in sorted(slices, key=lambda each: (each[0], -each[1])):
        start, end, _ = each
        # Trying every lane would take quadratic time when thousands of tasks overlap.
        tried = range(len(lanes)) if len(lanes) <= 32 else [*range(32), (last + 1) % len(lanes)]
        for number in tried:
            ends = open_ends[number]
            while ends and ends[-1] <= start:
                ends.pop()
            if not ends or (nests and end <= ends[-1]):
                break
        else:
            number = len(lanes)
            lanes.append([])
            open_ends.append([])
        last = number if number >= 31 else last
        lanes[number].append(each)
        open_ends[number].append(end)
    return lanes


def read(text: str) -> ProfileData:
    trace = record.parse_json(text)
    other = trace.get("otherData") if isinstance(trace, dict) else None
    if not isinstance(other, dict) or KEY not in other:
        raise BadFile(f"it is not a kernelbook profile: it has no otherData.{KEY}")
    try:
        data = record.from_record(other[KEY])
    except BadFile as error:
        field = re.match(r"record\.(\w+)", str(error))
        raise BadFile(str(error), _line_in_record(text, field[1] if field else "version")) from None
    entries = trace.get("traceEvents")
    if not isinstance(entries, list):
        raise BadFile("it has no list of traceEvents", 1)
    _check(entries, data, text)
    return data


def _check(entries: list[Any], data: ProfileData, text: str) -> None:
    """The slices must be the record's, so that an edit is never passed over in silence."""
    unseen = dict(enumerate(data.events + data.overheads))
    origin, printable = _origin(data), functools.cache(record.printable)
    for entry in entries:
        args = entry.get("args") if isinstance(entry, dict) else None
        index = args.get("event") if isinstance(args, dict) else None
        if not isinstance(index, int | float) or entry.get("ph") != "X":
            # Names, counters, and whatever another tool has added.
            continue
        event = unseen.pop(index, None)  # type: ignore[arg-type]
        if event is None:
            problem = "is a copy, or is from another profile"
        elif key := _difference(entry, event, printable(event.name), origin):
            problem = f"has a {key!r} that is not the one in the record"
        else:
            continue
        places = list(re.finditer(rf'"event"\s*:\s*{re.escape(str(index))}\b', text))
        raise BadFile(
            f"the slice of event {reprlib.repr(index)} {problem}. Use the file as it was saved",
            _line_at(text, places[-1].start()) if places else None,
        )
    for index, event in unseen.items():
        raise BadFile(
            f"the slice of event {index} ({reprlib.repr(event.name)}) is missing from traceEvents. "
            "Use the file as it was saved",
            _line_in_record(text, "events"),
        )


def _difference(entry: dict[str, Any], event: Event, name: str, origin: float) -> str | None:
    for key, text in (("name", name), ("cat", event.kind)):
        if entry.get(key) != text:
            return key
    for key, number in (("bytes", event.bytes), ("line", event.line)):
        if entry["args"].get(key) not in (number, float(number)):
            return key
    slack = 0.002 + 1e-14 * (abs(event.start_us - origin) + abs(event.duration_us))
    for key, time in (("ts", event.start_us - origin), ("dur", max(event.duration_us, 0))):
        seen = entry.get(key)
        if not isinstance(seen, int | float) or not time - slack <= seen <= time + slack:
            return key
    return None


def _line_in_record(text: str, field: str) -> int:
    start = max(text.rfind(f'"{KEY}"'), 0)
    return _line_at(text, max(text.find(f'"{field}"', start), start))


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
