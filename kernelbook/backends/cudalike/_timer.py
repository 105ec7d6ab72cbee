"""Times launches with events, which are read long after they were recorded."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from time import perf_counter
from typing import Any

from kernelbook.backends._timing import Timed, Timer, on_the_host_clock
from kernelbook.backends.cudalike._api import Api

_BACK_TO_BACK_SECONDS = 5e-6
"""A launch that follows another so closely starts at that one's end, which saves an event."""


class EventTimer(Timer):
    def __init__(self, api: Api, stream: ctypes.c_void_p, enter: Callable[[], None]) -> None:
        """`stream` holds the handle of the one that is selected."""
        super().__init__()
        self._enter, self._stream = enter, stream
        self._api, self._record, self._elapsed = api, api.bare_record_event, api.bare_time_between
        self._events: list[Any] = []
        self._used = 0

    def _stamp(self) -> None:
        if self._used == len(self._events):
            self._enter()
            event = self._api.call(self._api.create_event, 0)
            self._events.append(ctypes.c_void_p.from_param(int(event)))
        if self._record(self._events[self._used], self._stream):
            self._enter()  # This thread may have no context yet, or another library's.
            self._api.raise_for(self._record(self._events[self._used], self._stream))
        self._used += 1

    def launch(self, label: Any, run: Callable[..., None], values: Sequence[Any]) -> None:
        given = perf_counter()
        if given - self.returned_at > _BACK_TO_BACK_SECONDS:
            self._stamp()
        else:
            given = -math.inf  # Its start was recorded before now.
        run(*values)
        self._stamp()
        self.backlog.append((label, given, self._used - 1))
        self.returned_at = perf_counter()

    def read(self) -> list[Timed]:
        backlog, events = self.backlog, self._events[: self._used]
        self.backlog, self._used, self.returned_at = [], 0, -math.inf
        self._enter()
        # From each to the next, as one f32 over a long stretch would be too coarse.
        milliseconds, elapsed, now, times = ctypes.c_float(), self._elapsed, 0.0, [0.0]
        result = ctypes.byref(milliseconds)
        for pair in pairwise(events):
            if status := elapsed(result, *pair):
                self._api.raise_for(status)
            now += milliseconds.value / 1000
            times.append(now)
        return on_the_host_clock([(label, at, times[n - 1], times[n]) for label, at, n in backlog])
