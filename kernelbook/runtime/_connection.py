"""An open device: its lock, the work that is sent to it, and the waits for that."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import TYPE_CHECKING, Any

from kernelbook._errors import KernelError
from kernelbook.backends._contract import DeviceLost, DeviceTaken, Driver, Memory
from kernelbook.backends._host import return_freed_memory
from kernelbook.runtime._allocation import most_spare
from kernelbook.runtime._locking import try_holding
from kernelbook.runtime._pool import Pool
from kernelbook.runtime._recording import Place, here, note, refuse_wait, taps, users_place
from kernelbook.runtime._session import Session, Ticket, background
from kernelbook.runtime._sessions import Sessions
from kernelbook.runtime._traffic import Traffic, Uses
from kernelbook.runtime._unstoppable import explain_loss, explain_taking
from kernelbook.runtime._workings import Errand, Workings

if TYPE_CHECKING:
    from kernelbook.runtime._device import Device

_LOG_LENGTH = 200
_MOST_UNREAD, _REPORT_SECONDS = 256, 0.1
"""Reading a device's clock may take a round trip, so not every wait does."""


class Connection:
    """A device from its opening until its next reset."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.lock = device._lock
        self.driver = device._driver
        self.loop_budget = device._loop_budget
        self.sessions = Sessions(device)
        self.local = self.sessions.local
        """For the fast path, which saves a look-up by it."""
        self.pool = Pool(device, most_spare(self.driver))
        self.log: deque[Any] = deque(maxlen=_LOG_LENGTH)
        self.timer = self.driver.timer()
        self.traffic = Traffic(self.driver, self.timer)
        self.moves = 0
        """The copies and clears since the last wait."""
        self.is_open = True
        self._reported_at = 0.0

    @property
    def session(self) -> Session:
        """The calling thread's."""
        return self.sessions.own()

    @property
    def is_capturing(self) -> bool:
        """Whether this thread's launches, copies and clears go into a graph, and are not run."""
        return here.capture is not None

    @contextmanager
    def held(self) -> Iterator[Driver]:
        """Holds the lock. An interrupt meanwhile stops this thread's launches."""
        try:
            with self.lock:
                if not self.is_open:
                    raise RuntimeError(f"{self.device} was reset while it was in use; try again")
                if self.driver.loss:
                    raise KernelError(f"{self.device} was lost earlier, when {self.driver.loss}")
                try:
                    if self.sessions.running_on:
                        self.sessions.outwait()
                    yield self.driver
                except DeviceLost as loss:
                    raise self._lost(loss) from None
                except Exception:
                    self.check_presence()
                    raise
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def check_presence(self) -> None:
        """After a failure, raises the loss of the device in its place. The lock must be held."""
        if not self.driver.loss:
            try:
                self.driver.check_presence()
            except DeviceTaken as loss:
                raise self._lost(loss) from None

    def _lost(self, loss: DeviceLost) -> KernelError:
        """The lock must be held."""
        sessions = [*self.sessions.interrupted, *self.sessions.threads]
        queues = [session.tickets() for session in sessions]
        self.driver.loss = (
            explain_taking(loss, self.device, queues)
            if isinstance(loss, DeviceTaken)
            else explain_loss(loss, self.driver.latest_note(), queues)
        )
        for session in sessions:
            session.abandon()
        self.timer.backlog.clear()
        self.traffic.forget()
        return KernelError(self.driver.loss)

    def interrupt(self) -> None:
        """Stops this thread's launches. Its next one starts a new session."""
        session = vars(self.local).pop("session", None)
        if session is not None and self.is_open and not self.driver.loss:
            self.sessions.interrupt(session)

    def run_hooked(
        self,
        plan: Any,
        ticket: Any,
        values: Sequence[Any],
        memories: Sequence[Memory],
        writes: Sequence[bool],
    ) -> None:
        """A launch while there are hooks. The lock must be held."""
        if here.capture is not None:
            raise LookupError  # That sends it to the general path, which records it.
        is_tracked = self.traffic.is_on or here.streams
        # As `send` would, but sooner. In a batch, only their labels tell launches apart.
        if taps and not (is_tracked or self.driver.submits_in_batches) and (origin := here.origin):
            try:
                label = plan.workings.shared_label(ticket, origin)
                return self.timer.launch(label, plan.run, values)
            except DeviceLost as loss:
                raise self._lost(loss) from None
        uses = plan.launched.uses(memories, writes) if is_tracked else ()
        self.send(plan.workings, users_place(ticket[1:]) if taps else None, uses, plan.run, values)

    def send(
        self,
        subject: Workings | Errand | None,
        place: Place | None,
        uses: Uses,
        work: Callable[..., None],
        values: Sequence[Any],
    ) -> None:
        """To this thread's stream, and timed if it has a subject. The lock must be held."""
        stream, origin = here.streams.get(self.device, 0), here.origin
        if taps and subject and origin:
            label = subject, place, origin._replace(stream=stream) if stream else origin
            work, values = self.timer.launch, (label, work, values)
        try:
            if stream or self.traffic.is_on:
                self.traffic.run(stream, uses, work, *values)
            else:
                work(*values)
        except DeviceLost as loss:
            raise self._lost(loss) from None

    def _report_times(self) -> None:
        """The lock must be held, and the device idle."""
        timed, self._reported_at = self.timer.read(), perf_counter()
        for subject in {label[0] for label, _, _, _ in timed}:
            if isinstance(subject, Workings):
                _ = subject.cost  # From now on it keeps no program alive.
        for tap in tuple(taps):
            tap.add_launches(timed)

    def report_times(self, *, wait: bool) -> None:
        """Without `wait`, only if the device is idle. A broken or runaway one has none."""

        def report() -> None:
            with suppress(KernelError):
                if self.is_open and (wait or self.driver.is_idle()):
                    self.driver.finish()
                    self._report_times()

        if self.timer.backlog and not self.sessions.running_on:
            try_holding(self.lock, report, -1 if wait else 0)

    def collect(self, *, is_full: bool = False) -> None:
        if not is_full:
            refuse_wait()
        with self.held():
            began = perf_counter()
            session, ended = self.session, len(self.sessions.interrupted)
            launches = session.pending[-_LOG_LENGTH:]
            session.collect()
            self.traffic.forget()
            self.moves = 0
            if taps and launches:
                note("wait", "full queue" if is_full else "wait", self.device, began)
            unread = len(self.timer.backlog)
            if unread >= _MOST_UNREAD or (unread and began - self._reported_at > _REPORT_SECONDS):
                self._report_times()
            if background.write is None:
                self.log.extend(launches)
            del self.sessions.interrupted[:ended]
            if len(self.sessions.threads) > 1:
                self.sessions.take_over_native_threads(session)
                self.report_abandoned(lambda thread: not thread.is_alive())

    def report_abandoned(self, is_over: Callable[[threading.Thread], bool]) -> bool:
        """Shows what threads that will never wait again were left to be told; True of a fault."""
        threads, has_faulted = self.sessions.threads, False
        for session, thread in list(threads.items()):
            if is_over(thread) and not self.driver.loss:
                del threads[session]
                try:
                    session.collect()
                    session.deliver()
                except KernelError as fault:
                    if isinstance(fault, DeviceLost):
                        threads[session] = thread
                        fault = self._lost(fault)
                    has_faulted = True
                    sys.stderr.write(
                        f"KernelError, for which {thread.name} never waited: {fault}\n"
                    )
        return has_faulted

    def wait(self) -> None:
        self.collect()
        self.session.deliver()

    def recent_launches(self) -> list[Ticket]:
        return [Ticket(*launch) for launch in (*self.log, *self.session.pending)]

    def trim(self, keep: int = 0) -> None:
        """Gives back spare memory, unless another thread is using the device."""

        def give_back() -> None:
            self.pool.trim(keep)
            with suppress(KernelError):
                if self.is_open and not self.driver.loss and self.driver.is_idle():
                    self.driver.trim()
            return_freed_memory()

        if self.pool.needs_trimming(keep):
            try_holding(self.lock, give_back)

    def close(self) -> None:
        self.is_open = False
        self.traffic.forget()
        for lease in self.pool.leases():
            lease.end("was lost when its device was reset")
        self.pool.trim()
        with suppress(KernelError):  # A broken device has nothing left to wait for.
            self.driver.finish()
            self._report_times()
        for session in list(self.sessions.threads):
            session.mailbox.release()
        self.driver.trim()
