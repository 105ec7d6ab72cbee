"""A GPU's streams, its events, and graphs that are captured from a stream."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

from kernelbook.backends._contract import DeviceLost, Step
from kernelbook.backends._streams import Mark, Streams
from kernelbook.backends.cudalike._api import (
    NON_BLOCKING_STREAM,
    NOT_READY,
    RELAXED_CAPTURE,
    UNTIMED_EVENT,
    Api,
)


class _Event(Mark):
    def __init__(self, streams: GpuStreams, handle: int, spares: list[int]) -> None:
        self._streams, self.handle, self._spares = streams, handle, spares

    def __del__(self) -> None:
        # A wait keeps what the event meant when it was queued, so it can be recorded anew at once.
        with suppress(AttributeError):
            self._spares.append(self.handle)

    def is_reached(self) -> bool:
        self._streams.enter()
        return self._streams.is_ready(self._streams.api.query_event, self.handle)

    def seconds_since(self, earlier: Self) -> float:
        self._streams.enter()
        api = self._streams.api
        return float(api.call(api.time_between, earlier.handle, self.handle)) / 1000


class GpuStreams(Streams):
    are_parallel = True

    def __init__(self, api: Api, enter: Callable[[], None]) -> None:
        self.api, self.enter = api, enter
        self.main, self.aside, self._capturing = (self.create() for _ in range(3))
        """`aside` is for transfers that wait for no other work."""
        self.selected = ctypes.c_void_p(self.main)
        """Native code reads it for each launch."""
        self.busy: set[int] = set()
        """The streams beside the main one that may have work."""
        self._numbered = {0: self.main}
        self._spare_events: dict[bool, list[int]] = {False: [], True: []}
        self._link = self._new_event(timed=False)

    def create(self) -> int:
        return int(self.api.call(self.api.create_stream, NON_BLOCKING_STREAM))

    def _new_event(self, *, timed: bool) -> int:
        self.enter()
        return int(self.api.call(self.api.create_event, 0 if timed else UNTIMED_EVENT))

    def select(self, number: int) -> None:
        if number not in self._numbered:
            self.enter()
            self._numbered[number] = self.create()
        if number:
            self.busy.add(self._numbered[number])
        self.selected.value = self._numbered[number]

    def mark(self, *, timed: bool = False) -> Mark:
        spares = self._spare_events[timed]
        event = _Event(self, spares.pop() if spares else self._new_event(timed=timed), spares)
        if self.api.bare_record_event(ctypes.c_void_p(event.handle), self.selected):
            self.enter()  # This thread may have no context yet, or another library's.
            self.api.call(self.api.record_event, event.handle, self.selected.value)
        return event

    def wait_for(self, mark: Mark) -> None:
        assert isinstance(mark, _Event)
        self.enter()
        self.api.call(self.api.wait_for_event, self.selected.value, mark.handle, 0)

    def _order(self, first: int, second: int) -> None:
        if first != second:
            self.api.call(self.api.record_event, self._link, first)
            self.api.call(self.api.wait_for_event, second, self._link, 0)

    def follow(self, foreign: int) -> None:
        self.enter()
        self._order(foreign, self.main)

    def precede(self, foreign: int | None) -> None:
        self.enter()
        for stream in self.busy:
            self._order(stream, self.main)
        if foreign is not None:
            self._order(self.main, foreign)

    def is_ready(self, query: Callable[[int], Any], handle: int) -> bool:
        (status,) = query(handle)
        if status == NOT_READY:
            return False
        self.api.raise_for(int(status))
        return True

    def are_idle(self) -> bool:
        query = self.api.query_stream
        if self.busy:
            if not all(self.is_ready(query, stream) for stream in self.busy):
                return False
            self.selected.value = self.main
            self.busy.clear()
        return self.is_ready(query, self.main)

    def capture(self, steps: Sequence[Step]) -> tuple[Callable[[], None], Callable[[], Any]]:
        """What launches the steps as a graph, and what destroys that."""
        api, selected = self.api, self.selected.value
        self.enter()
        try:
            # Any stricter mode would make other threads' and finalisers' calls fail meanwhile.
            api.call(api.begin_capture, self._capturing, RELAXED_CAPTURE)
            self.selected.value = self._capturing
            for work, arguments in steps:
                work(*arguments)
        finally:
            self.selected.value = selected
            status, graph = api.end_capture(self._capturing)
        api.raise_for(int(status))
        try:
            executable = api.call(api.instantiate, graph)
        finally:
            api.destroy_graph(graph)

        def launch() -> None:
            with suppress(DeviceLost):  # That is an earlier kernel's, which the next wait names.
                self.enter()
                api.call(api.launch_graph, executable, self.selected.value)

        return launch, partial(api.destroy_executable, executable)
