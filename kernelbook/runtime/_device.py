"""A device as users see it, and the lock, sessions and memory that go with it."""

from __future__ import annotations

import atexit
import dataclasses
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from kernelbook._errors import BackendUnavailable, KernelError, Unsupported
from kernelbook.backends._contract import Adapter, Driver, Memory
from kernelbook.backends._host import physical_memory
from kernelbook.runtime._session import Session, Ticket

LOOP_BUDGET = 1 << 27
_LARGE = 1 << 24
_PATIENCE_SECONDS = 1
_LOG_LENGTH = 200


class MemoryUse(NamedTuple):
    """kernelbook's live arrays on a device, and the device's own figures where it tells them."""

    bytes: int
    arrays: int
    free: int | None
    total: int | None


class Connection:
    """A device from its opening until its next reset."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.lock = device._lock
        self.driver = device._driver
        self.loop_budget = device._loop_budget
        self.local = threading.local()
        """Its `session` is the calling thread's."""
        self.arrays: weakref.WeakSet[Any] = weakref.WeakSet()
        self.log: deque[Any] = deque(maxlen=_LOG_LENGTH)
        self.is_open = True
        self._sessions: dict[Session, threading.Thread] = {}
        self._interrupted: list[Session] = []
        self._running_on = False
        """An interrupted launch that could not be stopped may still hold the device."""

    @property
    def session(self) -> Session:
        session: Session | None = getattr(self.local, "session", None)
        if session is None:
            session = self.local.session = Session(self.driver)
            self._sessions[session] = threading.current_thread()
        return session

    @property
    def has_work(self) -> bool:
        return not all(session.is_idle for session in list(self._sessions))

    @contextmanager
    def held(self) -> Iterator[Driver]:
        """Holds the lock. An interrupt meanwhile stops this thread's launches."""
        try:
            with self.lock:
                if not self.is_open:
                    raise RuntimeError(f"{self.device} was reset while it was in use; try again")
                if self._running_on:
                    self._running_on = False
                    self._outwait()
                yield self.driver
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def _outwait(self) -> None:
        notice = f"Waiting for an interrupted kernel on {self.device} to use up its loop budget.\n"
        timer = threading.Timer(_PATIENCE_SECONDS, sys.stderr.write, [notice])
        timer.start()
        try:
            self.driver.finish()
        except KeyboardInterrupt:
            self._running_on = True
            raise
        finally:
            timer.cancel()

    @contextmanager
    def separate_session(self) -> Iterator[None]:
        usual, self.local.session = self.session, Session(self.driver)
        try:
            yield
        finally:
            self.local.session = usual

    def interrupt(self) -> None:
        """Gives up this thread's mailbox to the launches that still use it, with its flag set."""
        session = vars(self.local).pop("session", None)
        if session is not None and self.is_open:
            self._interrupted.append(session)
            self._sessions.pop(session, None)
            if not self.driver.stop(session.mailbox):
                self._running_on = True
            elif session.prints:
                # What an endless loop printed is the best clue to why it was endless.
                with self.lock, suppress(KernelError):
                    session.collect()
                    session.deliver()

    def collect(self) -> None:
        with self.held():
            session, ended = self.session, len(self._interrupted)
            launches = session.pending[-_LOG_LENGTH:]
            session.collect()
            self.log.extend(launches)
            del self._interrupted[:ended]
            if len(self._sessions) > 1:
                self.report_abandoned(lambda thread: not thread.is_alive())

    def report_abandoned(self, is_over: Callable[[threading.Thread], bool]) -> None:
        """Shows what threads that will never wait again were left to be told."""
        for session, thread in list(self._sessions.items()):
            if is_over(thread):
                del self._sessions[session]
                try:
                    session.collect()
                    session.deliver()
                except KernelError as fault:
                    sys.stderr.write(
                        f"KernelError, for which {thread.name} never waited: {fault}\n"
                    )

    def wait(self) -> None:
        self.collect()
        self.session.deliver()

    def recent_launches(self) -> list[Ticket]:
        return [Ticket(*launch) for launch in (*self.log, *self.session.pending)]

    def allocate(self, nbytes: int, what: str, *, zeroed: bool = False) -> Memory:
        most = self.driver.limits.array_bytes
        if nbytes > most:
            raise ArrayTooLarge(
                f"{what} needs {nbytes:,} bytes, but one array on {self.device} can have at most "
                f"{most:,}\nSplit it, use a narrower type, or choose another device."
            )
        with self.held() as driver:
            try:
                on_host = nbytes >= _LARGE and self.device.kind in ("cpu", "software")
                if on_host and self.device.memory().bytes + nbytes > physical_memory():
                    raise MemoryError
                return driver.allocate(nbytes, zeroed=zeroed)
            except MemoryError:
                use = self.device.memory()
                raise MemoryError(
                    f"{self.device} has no room for the {nbytes:,} bytes of {what}; {use.arrays} "
                    f"arrays hold {use.bytes:,} bytes there. `free()` those that are not needed."
                ) from None

    def stop_all(self) -> None:
        """Needs no lock, which a thread in an endless launch would be holding."""
        for session in list(self._sessions):
            session.was_reset = True
            with suppress(AttributeError):  # Another thread's reset has released the mailbox.
                self.driver.stop(session.mailbox)

    def close(self) -> None:
        self.is_open = False
        for array in list(self.arrays):
            array._lose("was lost when its device was reset")
        with suppress(KernelError):  # A broken device has nothing left to wait for.
            self.driver.finish()
        for session in list(self._sessions):
            session.mailbox.release()
        self.driver.trim()


class ArrayTooLarge(Unsupported, MemoryError):
    pass


class Device:
    """A processor that runs kernels. Get one from `kb.device` or `kb.devices`."""

    def __init__(self, backend: str, adapter: Adapter) -> None:
        self.backend = backend
        self.name = adapter.name
        self.kind = adapter.kind
        """`discrete`, `integrated`, `software` (a GPU's driver on the processor) or `cpu`."""
        self._adapter = adapter
        self._lock = threading.RLock()
        self._loop_budget = LOOP_BUDGET
        self._open: Connection | None = None

    def __repr__(self) -> str:
        return f"{self.backend} ({self.name})"

    @cached_property
    def _driver(self) -> Driver:
        try:
            return self._adapter.open()
        except (RuntimeError, OSError) as error:
            reason = " ".join(str(error).split())
            raise BackendUnavailable(f"{self} could not be opened: {reason}") from error

    @property
    def _connection(self) -> Connection:
        if self._open is None:
            with self._lock:
                self._open = self._open or Connection(self)
                opened.add(self)
        return self._open

    @property
    def features(self) -> frozenset[str]:
        """Those of `f16`, `f64`, `i64`, `atomics64` and `subgroups` that it has."""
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
            sizes = [array.nbytes for array in list(self._connection.arrays)]
            return MemoryUse(sum(sizes), len(sizes), *(driver.capacity() or (None, None)))

    def synchronize(self) -> None:
        """Waits for all launches. Shows what this thread's printed, and raises their fault."""
        self._connection.wait()

    def reset(self) -> None:
        """Stops its launches and frees its memory. Its arrays raise from then on."""
        if (connection := self._open) is None:
            return
        connection.stop_all()
        with self._lock:
            if self._open is connection:
                self._open = None
                connection.close()


opened: set[Device] = set()


def _with_work() -> list[Connection]:
    """Where this thread has launches, lines or a fault outstanding."""
    connections = [c for device in list(opened) if (c := device._open) is not None]
    return [c for c in connections if hasattr(c.local, "session") and not c.session.is_idle]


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


@atexit.register
def _report_at_exit() -> None:
    for device in list(opened):
        connection = device._open
        if (
            connection
            and connection.has_work
            and connection.lock.acquire(timeout=_PATIENCE_SECONDS)
        ):
            connection.report_abandoned(lambda _: True)
            connection.lock.release()
