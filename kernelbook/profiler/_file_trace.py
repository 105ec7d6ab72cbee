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
from kernelbook.profiler._data import Event, ProfileData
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
    events = data.events + data.overheads
    origin = _origin(data)
    tracks: dict[tuple[int, str], dict[str, list[_Slice]]] = defaultdict(lambda: defaultdict(list))
    tracks[0, ""] = defaultdict(list)
    for index, event in enumerate(events):
        start = round((event.start_us - origin) * 1000)
        end = max(start, round((event.start_us - origin + event.duration_us) * 1000))
        if event.device and event.kind in _ON_DEVICE:
            tracks[event.rank, event.device][f"stream {event.stream}"].append((start, end, index))
        else:
            tracks[event.rank, ""][event.thread or "host"].append((start, end, index))
    for sample in data.memory:
        tracks.setdefault((0, sample.device), {})
    pids = {process: pid for pid, process in enumerate(sorted(tracks), 1)}
    has_ranks = any(rank for rank, _ in tracks)
    quoted = functools.cache(lambda text: json.dumps(record.printable(text)))
    # Perfetto takes a thread with a process's number for that process's main thread.
    tid = len(pids)
    for (rank, device), pid in pids.items():
        title = device or "host"
        if device in data.devices:
            title += f" ({data.devices[device].name})"
        yield _metadata("process_name", pid, 0, f"rank {rank}: {title}" if has_ranks else title)
        for name, slices in sorted(tracks[rank, device].items()):
            for number, lane in enumerate(_lanes(slices, nests=not device), 1):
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
                        + "}}"
                    )
    for sample in data.memory:
        yield (
            f'{{"ph":"C","name":"memory","pid":{pids[0, sample.device]},"tid":0,'
            f'"ts":{_us(round((sample.time_us - origin) * 1000))},'
            f'"args":{{"bytes":{sample.bytes}}}}}'
        )


def _origin(data: ProfileData) -> float:
    """Zero, unless something came earlier: viewers drop what has a negative time."""
    starts = [event.start_us for event in data.events + data.overheads]
    return min([0.0, *starts, *(sample.time_us for sample in data.memory)])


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
