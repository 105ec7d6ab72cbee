"""Streams and events, as users see them."""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from time import perf_counter

from kernelbook.backends._contract import DeviceLost
from kernelbook.backends._streams import MOST_STREAMS
from kernelbook.backends._waiting import wait_until
from kernelbook.runtime._device import Device
from kernelbook.runtime._recording import here, note, refuse_in_graph, refuse_wait, update_hook
from kernelbook.runtime._scope import OUTERMOST, Scope, changed, state
from kernelbook.runtime._scope import device as find_device

_living: weakref.WeakSet[Stream] = weakref.WeakSet()
_latest: dict[Device, int] = defaultdict(int)
_lock = threading.Lock()


class _Blocks(threading.local):
    def __init__(self) -> None:
        self.outer: list[tuple[Mapping[Device, int], Scope]] = []
        """What was in force before each open block of this thread."""


_blocks = _Blocks()


def leave_blocks() -> None:
    """An interrupt just as a block of a stream, a graph or `use` starts or ends leaves it open."""
    _blocks.outer.clear()
    here.streams, here.capture, state.scope = {}, None, OUTERMOST
    update_hook()


class Stream:
    """Work that may run beside other streams'. Get one from `kb.stream`."""

    def __init__(self, device: str | Device | None) -> None:
        self.device = find_device(device)
        self._chooses_device = device is not None
        with _lock:
            # In turn, as a stream that is gone may have left work behind.
            turns = [(_latest[self.device] + n) % MOST_STREAMS + 1 for n in range(MOST_STREAMS)]
            taken = {each.number for each in _living if each.device is self.device}
            self.number: int = next((n for n in turns if n not in taken), turns[0])
            """Its track in a profile."""
            _latest[self.device] = self.number
            _living.add(self)

    def __repr__(self) -> str:
        return f"<stream {self.number} of {self.device}>"

    def __enter__(self) -> Stream:
        _blocks.outer.append((here.streams, state.scope))
        if self._chooses_device:
            state.scope = changed(device=self.device)
        others = {device: n for device, n in here.streams.items() if device is not self.device}
        here.streams = others | {self.device: self.number}
        update_hook()
        return self

    def __exit__(self, *_: object) -> None:
        if _blocks.outer:
            here.streams, state.scope = _blocks.outer.pop()
        update_hook()

    def synchronize(self) -> None:
        """Waits for its work. Shows what this thread's launches printed, and raises their fault."""
        refuse_wait()
        Event(self.device, self.number).synchronize()

    def wait(self, event: Event) -> None:
        """Its later work starts only once the event is done."""
        if not isinstance(event, Event):
            raise TypeError(f"a stream waits for a `kb.event()`, not for {event!r}")
        refuse_in_graph("a wait for an event", "What a graph records runs in order anyway.")
        connection = self.device._connection
        if event._connection is not connection:
            return event.synchronize()
        with connection.held():
            traffic = connection.traffic
            traffic.run(self.number, (), traffic.streams.wait_for, event._mark)


class Event:
    """A point in a stream's work. Get one from `kb.event`."""

    def __init__(self, device: Device, stream: int) -> None:
        self.device, self._connection = device, device._connection
        with self._connection.held():
            traffic = self._connection.traffic
            self._mark = traffic.run(stream, (), lambda: traffic.streams.mark(timed=True))

    def __repr__(self) -> str:
        return f"<event on {self.device}>"

    def done(self) -> bool:
        """Whether the work before it has ended. It does not wait."""
        try:
            return self._mark.is_reached()
        except DeviceLost:
            self.device.synchronize()  # It names the guilty launch.
            raise

    def synchronize(self) -> None:
        """Waits until it is done. Shows what this thread's launches printed; raises their fault."""
        refuse_wait()
        connection, began = self._connection, perf_counter()
        try:
            with suppress(DeviceLost):
                wait_until(self._mark.is_reached)  # Without the lock, so other threads go on.
        except KeyboardInterrupt:
            connection.interrupt()
            raise
        if not connection.is_open:
            return
        note("wait", "wait", self.device, began)
        with connection.held() as driver:
            # Later work is waited for only if there is something to tell.
            goes_on = connection.traffic.streams.are_parallel and not driver.is_idle()
            if goes_on and not connection.session.has_news():
                return
        connection.wait()

    def seconds_since(self, earlier: Event) -> float:
        """The time from that event to this one. It waits for both."""
        if not isinstance(earlier, Event):
            raise TypeError(f"time is measured since a `kb.event()`, not since {earlier!r}")
        if earlier.device is not self.device:
            raise ValueError(
                f"these events are on {earlier.device} and {self.device}, whose clocks differ; "
                "make both with `kb.event(device)`"
            )
        earlier.synchronize()
        self.synchronize()
        return self._mark.seconds_since(earlier._mark)


def stream(device: str | Device | None = None) -> Stream:
    """A new stream. In `with` it, this thread's work on its device goes there.

    A device that is named is also the block's choice, as with `kb.use`.
    """
    return Stream(device)


def event(device: str | Device | None = None) -> Event:
    """Marks the present point of this thread's stream, or of the work outside any stream."""
    refuse_in_graph("an event", "Make events before and after `replay()`.")
    innermost = [None, *here.streams][-1]
    chosen = find_device(innermost if device is None else device)
    return Event(chosen, here.streams.get(chosen, 0))
