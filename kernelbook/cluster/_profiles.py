"""Records each job on the ranks, and merges it into the notebook's profiles."""

from __future__ import annotations

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

from kernelbook.cluster._clocks import Clocks, Run, Trip, Visit, clock_name
from kernelbook.cluster.comm._world import comm
from kernelbook.profiler._data import Event, ProfileData
from kernelbook.profiler._merging import Job, Part
from kernelbook.profiler._recorder import Recorder, describe_place
from kernelbook.runtime._recording import Place, callers_place, here, taps


class Request(NamedTuple):
    lines: bool
    room: int
    """For the events of all ranks."""
    asked: float


class _Result(NamedTuple):
    data: ProfileData
    visit: Visit
    machine: str
    size: int
    outside: tuple[str, int]
    """The line that called kernelbook on the rank, which is none of the user's."""


def _listeners() -> list[Recorder]:
    return [tap for tap in tuple(taps) if isinstance(tap, Recorder) and tap.hears(here.origin)]


def request(clocks: Clocks, run: Run | None) -> Request | None:
    """What the ranks are to record. With `run`, clocks are read first, which measures drift."""
    if not taps or not (listeners := _listeners()):
        return None
    if run is not None:
        clocks.refresh(run)
    lines = any(each.counts_lines for each in listeners)
    return Request(lines, max(each.room for each in listeners), perf_counter())


class Recording:
    def __init__(self, recorder: Recorder | None = None, outside: Place | None = None) -> None:
        self._recorder, self._outside = recorder, outside

    def result(self) -> object:
        if (recorder := self._recorder) is None:
            return None
        data = recorder.data()
        visit = Visit(clock_name(), recorder.began, recorder.ended or perf_counter())
        outside = describe_place(self._outside)[:2]
        return _Result(data, visit, socket.gethostname(), comm.size, outside)


@contextmanager
def recording(request: Request | None) -> Iterator[Recording]:
    """On a rank. It must lie inside any block that sets the scope's observer."""
    if request is None:
        yield Recording()
        return
    recorder = Recorder(request.room // comm.size)
    with recorder.recording(request.lines):
        yield Recording(recorder, callers_place())


def merge(request: Request, results: Mapping[int, object], clocks: Clocks, run: Run | None) -> None:
    """`results` lacks the ranks that have died, and `run` is None if the cluster has failed."""
    answered = perf_counter()
    given = {rank: each for rank, each in results.items() if isinstance(each, _Result)}
    trip = Trip(request.asked, {rank: each.visit for rank, each in given.items()}, answered)
    notes = [] if given else ["No rank sent its events of a job that failed."]
    try:
        clocks.follow(trip, run)
    except Exception as error:  # The job itself is done, and its results must not be lost.
        reason = str(error).partition("\n")[0].rstrip(".")
        notes.append(f"The ranks' clocks could not be read after a job: {reason}.")
    placements, shared_error = clocks.place(trip)
    caller = describe_place(callers_place())
    parts = {
        rank: Part(_called_from(each, *caller), each.machine, *placements[rank])
        for rank, each in given.items()
    }
    size = max((each.size for each in given.values()), default=0)
    job = Job(parts, [rank for rank in range(size) if rank not in given], shared_error, notes)
    for listener in _listeners():
        if listener.began <= request.asked:
            listener.add_job(job)


def _called_from(result: _Result, cell: str, line: int, sources: dict[str, str]) -> ProfileData:
    """What no line of the user's did on the rank, as in a render, goes to the notebook's line."""
    data, nowhere = result.data, {("", 0), result.outside}

    def moved(events: list[Event]) -> list[Event]:
        return [
            e._replace(cell=cell, line=line) if (e.cell, e.line) in nowhere else e for e in events
        ]

    events, overheads = moved(data.events), moved(data.overheads)
    sources = data.sources | sources
    named = {event.cell for event in events + overheads} | {facts.cell for facts in data.kernels}
    named |= {counts.cell for counts in data.lines or ()}
    for unused in {result.outside[0], cell} - named:
        sources.pop(unused, None)
    return replace(data, events=events, overheads=overheads, sources=sources)
