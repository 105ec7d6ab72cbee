"""A device as users see it, and the waits that span all devices."""

from __future__ import annotations

import atexit
import dataclasses
import threading
import weakref
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from kernelbook._errors import BackendUnavailable, KernelError
from kernelbook.backends._contract import Adapter, DeviceTaken, Driver
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._exit import report_at_exit
from kernelbook.runtime._finalisers import resend_ignored_interrupts

LOOP_BUDGET = 1 << 27


class MemoryUse(NamedTuple):
    """kernelbook's live arrays on a device, and the device's own figures where it tells them."""

    bytes: int
    arrays: int
    free: int | None
    total: int | None


class Device:
    """A processor that runs kernels. Get one from `kb.device` or `kb.devices`."""

    def __init__(self, backend: str, adapter: Adapter) -> None:
        self.backend = backend
        self.name = adapter.name
        self.kind = adapter.kind
        """`discrete`, `integrated`, `software` (a GPU's driver on the processor), `cpu` or
        `interpreter`."""
        self._adapter = adapter
        self._lock = threading.RLock()
        self._loop_budget = LOOP_BUDGET
        self._open: Connection | None = None
        self._was_taken = False
        self._dependants: weakref.WeakSet[Any] = weakref.WeakSet()
        """A reset first calls their `close`."""

    def __repr__(self) -> str:
        return f"{self.backend} ({self.name})"

    @cached_property
    def _driver(self) -> Driver:
        try:
            return self._adapter.open()
        except (RuntimeError, OSError) as error:
            reason = " ".join(str(error).split())
            advice = "\nIt was lost earlier, and may work again only after Python restarts."
            raise BackendUnavailable(
                f"{self} could not be opened: {reason}{advice * self._was_taken}"
            ) from error

    @property
    def _connection(self) -> Connection:
        if self._open is None:
            with self._lock:
                self._open = self._open or Connection(self)
                opened.add(self)
                resend_ignored_interrupts()
        return self._open

    @property
    def features(self) -> frozenset[str]:
        """Those of `f16`, `f64`, `i64`, `atomics64`, `subgroups`, `pinned` and `unified` it has."""
        return self._connection.driver.features

    @property
    def limits(self) -> Mapping[str, int]:
        """The most that an array, a group or a launch may have."""
        return MappingProxyType(dataclasses.asdict(self._connection.driver.limits))

    @property
    def loop_budget(self) -> int:
        """The iterations after which a thread is ended, on devices that cannot be interrupted."""
        return self._loop_budget

    @loop_budget.setter
    def loop_budget(self, iterations: int) -> None:
        if type(iterations) is not int or not 0 < iterations < 1 << 32:
            raise ValueError(f"loop_budget must be an int from 1 to 2**32 - 1, not {iterations!r}")
        self._loop_budget = self._connection.loop_budget = iterations

    def memory(self) -> MemoryUse:
        with self._connection.held() as driver:
            figures = driver.capacity()  # First, as it lets go of what closed views held.
            sizes = [memory.nbytes for memory, _ in self._connection.pool.arrays()]
            return MemoryUse(sum(sizes), len(sizes), *(figures or (None, None)))

    def trim(self) -> None:
        """Waits, and gives back the memory that is kept for reuse, as another library may need."""
        self.synchronize()
        with self._connection.held() as driver:
            self._connection.pool.trim()
            driver.trim()

    def synchronize(self) -> None:
        """Waits for all launches. Shows what this thread's printed, and raises their fault."""
        self._connection.wait()

    def reset(self) -> None:
        """Closes its views, stops its launches and frees its memory. Its arrays then raise.

        It also brings back a device that the system has taken away.
        """
        for dependant in list(self._dependants):
            dependant.close()
        if (connection := self._open) is not None:
            connection.sessions.stop_all()
        with self._lock:
            if connection is not None and self._open is connection:
                self._open = None
                connection.close()
            if self._open is None and "_driver" in vars(self):
                try:
                    self._driver.check_presence()
                except DeviceTaken:
                    del self._driver
                    self._was_taken = True


opened: set[Device] = set()


def connections() -> list[Connection]:
    return [c for device in list(opened) if (c := device._open) is not None]


def _with_work() -> list[Connection]:
    """Where this thread has launches, lines or a fault outstanding."""
    return [c for c in connections() if hasattr(c.local, "session") and not c.session.is_idle]


def wait_for_launches() -> None:
    faults = []
    for connection in _with_work():
        try:
            connection.wait()
        except KernelError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]


def interrupt_launches() -> None:
    for connection in _with_work():
        connection.interrupt()


def stop_thread(thread: threading.Thread) -> None:
    """Asks another thread's launches to end. It must then call `abandon_sessions`."""
    for connection in connections():
        connection.sessions.stop_thread(thread)


def abandon_sessions() -> None:
    for connection in connections():
        connection.interrupt()


atexit.register(lambda: report_at_exit(connections()))
