"""The event log: tells whoever listens of compiles, transfers, launches, waits and memory."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from types import CodeType, MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kernelbook._errors import GraphError
from kernelbook.backends._timing import Timed

if TYPE_CHECKING:
    from kernelbook.runtime._capture import Capture

Place = tuple[CodeType, int]
"""A function, and an instruction in it."""


class Origin(NamedTuple):
    thread: str
    is_view: bool = False
    stream: int = 0


class Happening(NamedTuple):
    """Anything but a launch. Times are those of `perf_counter`."""

    kind: str
    name: str
    device: Any
    start: float
    end: float
    nbytes: int
    place: Place | None
    origin: Origin
    detail: str


class _Here(threading.local):
    capture: Capture | None = None
    """While this thread records a graph."""
    streams: Mapping[Any, int] = MappingProxyType({})
    """By device, the number of this thread's stream. The innermost comes last."""

    def __init__(self) -> None:
        self.origin: Origin | None = Origin(threading.current_thread().name)
        """None while this thread is muted."""


here = _Here()


class Tap:
    """Keeps up to `limit` events, and as many changes of memory."""

    def __init__(self, limit: int, views: bool) -> None:
        self.began = perf_counter()
        self.limit, self._wants_views = limit, views
        self.lock = threading.RLock()  # A finaliser may free memory in the middle of anything.
        self.happenings: list[Happening] = []
        self.launches: list[Timed] = []
        """Each one's label is its `Workings` or `Errand`, its `Place` and its `Origin`."""
        self.memory: list[tuple[float, Any, int]] = []
        self.dropped = 0

    @property
    def room(self) -> int:
        return self.limit - len(self.happenings) - len(self.launches)

    def add(self, happening: Happening) -> None:
        if happening.start >= self.began and (self._wants_views or not happening.origin.is_view):
            with self.lock:
                if self.room > 0:
                    self.happenings.append(happening)
                elif happening.kind not in ("wait", "counting"):
                    self.dropped += 1

    def add_launches(self, timed: list[Timed]) -> None:
        began, views = self.began, self._wants_views
        mine = [each for each in timed if each[1] >= began and (views or not each[0][2].is_view)]
        with self.lock:
            room = self.room
            self.launches += mine[:room]
            self.dropped += max(0, len(mine) - room)

    def add_memory(self, device: Any, change: int) -> None:
        with self.lock:
            if len(self.memory) >= max(self.limit, 1000):
                self._thin_memory()
            self.memory.append((perf_counter(), device, change))

    def _thin_memory(self) -> None:
        """Merges neighbours, so that the totals stay right."""
        changes, self.memory = self.memory, []
        held: dict[Any, tuple[float, Any, int]] = {}
        for time, device, change in changes:
            if device in held:
                self.memory.append((time, device, held.pop(device)[2] + change))
            else:
                held[device] = time, device, change
        self.memory = sorted([*self.memory, *held.values()], key=lambda each: each[0])


taps: list[Tap] = []
"""While it is empty, nothing is recorded. Hot paths test it before they call anything here."""
hooks: list[object] = []
"""The taps, and whatever uses streams or graphs. While it is empty, a launch just runs."""


def update_hook() -> None:
    """A thread is among the hooks while it is in the block of a stream or a graph."""
    thread = threading.current_thread()
    if here.streams or here.capture is not None:
        if thread not in hooks:
            hooks.append(thread)
    elif thread in hooks:
        hooks.remove(thread)


def refuse_in_graph(what: str, fix: str = "Do that after `replay()`.") -> None:
    if here.capture is not None:
        raise GraphError(
            f"{what} cannot be part of a graph, whose block only records its work\n{fix}"
        )


def refuse_wait() -> None:
    refuse_in_graph("a wait for the device, as by `numpy()`, `sum()` or `synchronize()`,")


@contextmanager
def outside_the_graph() -> Iterator[None]:
    capture, here.capture = here.capture, None
    try:
        yield
    finally:
        here.capture = capture


@contextmanager
def muted() -> Iterator[None]:
    origin, here.origin = here.origin, None
    try:
        yield
    finally:
        here.origin = origin


def callers_frame(known: int = 0) -> Any:
    """The innermost that is not kernelbook's."""
    frame: Any = sys._getframe(1 + known)  # That many are known to be kernelbook's.
    while frame.f_back is not None:
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if module not in _OURS and "__plans" not in frame.f_globals:
            break
        frame = frame.f_back
    return frame


def callers_place() -> Place | None:
    frame = callers_frame()
    module = str(frame.f_globals.get("__name__")).partition(".")[0]
    return None if module in _RUNNERS else (frame.f_code, frame.f_lasti)


def users_place(place: Place) -> Place:
    """For a launch that kernelbook makes, the line that asked for it."""
    return (callers_place() or place) if place[0].co_filename.startswith(PACKAGE) else place


PACKAGE = str(Path(__file__).parents[1]) + os.sep
_OURS = ("kernelbook", "contextlib", "numpy", "cloudpickle")
_RUNNERS = ("IPython", "threading")
"""What calls kernelbook when no line of the user's does."""


def note(
    kind: str,
    name: str,
    device: Any,
    start: float,
    *,
    nbytes: int = 0,
    place: Place | None = None,
    detail: str = "",
) -> None:
    """Something that ends now."""
    end = perf_counter()
    if taps and (origin := here.origin) is not None:
        where = place or callers_place()
        if here.streams:
            origin = origin._replace(stream=here.streams.get(device, 0))
        happening = Happening(kind, name, device, start, end, nbytes, where, origin, detail)
        for tap in tuple(taps):
            tap.add(happening)


def note_memory(device: Any, change: int) -> None:
    for tap in tuple(taps):
        tap.add_memory(device, change)


_serials: dict[int, int] = {}
_counter = itertools.count(1)


def token_of(host: Any) -> str:
    """Equal for views of the same part of one array. An address alone would be used again."""
    if not isinstance(host, np.ndarray):
        return ""
    owner = host
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if id(owner) not in _serials:
        _serials[id(owner)] = next(_counter)
        weakref.finalize(owner, _serials.pop, id(owner), None)
    return f"array {_serials[id(owner)]} from {host.ctypes.data - owner.ctypes.data}"
