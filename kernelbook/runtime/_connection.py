"""An open device: its lock, its threads' sessions and its memory."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import perf_counter, sleep
from typing import TYPE_CHECKING, Any

from kernelbook._errors import KernelError
from kernelbook.backends._contract import Bytes, DeviceLost, DeviceTaken, Driver, Memory
from kernelbook.runtime._allocation import most_spare, new_memory
from kernelbook.runtime._pool import Lease, Pool
from kernelbook.runtime._recording import (
    Place,
    callers_place,
    here,
    note,
    refuse_in_graph,
    refuse_wait,
    taps,
    token_of,
    users_place,
)
from kernelbook.runtime._session import MOST_IN_FLIGHT, Session, Ticket, background
from kernelbook.runtime._traffic import Traffic, Uses, key_of
from kernelbook.runtime._unstoppable import explain_loss, explain_taking, still_running
from kernelbook.runtime._workings import Errand, Workings, errand_of_copy

if TYPE_CHECKING:
    from kernelbook.runtime._device import Device

PATIENCE_SECONDS = 1
_GRACE_SECONDS = 0.25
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
        self.local = threading.local()
        """Its `session` is the calling thread's."""
        self.pool = Pool(device, most_spare(device))
        self.log: deque[Any] = deque(maxlen=_LOG_LENGTH)
        self.timer = self.driver.timer()
        self.traffic = Traffic(self.driver, self.timer)
        self._reported_at, self._moves = 0.0, 0
        self.is_open = True
        self._sessions: dict[Session, threading.Thread] = {}
        self._interrupted: list[Session] = []
        self._running_on = ""
        """What to say of an interrupted launch that could not be stopped, while it may last."""

    @property
    def session(self) -> Session:
        session: Session | None = getattr(self.local, "session", None)
        if session is None:
            session = self.local.session = Session(self.driver)
            self._sessions[session] = threading.current_thread()
        return session

    @property
    def is_capturing(self) -> bool:
        """Whether this thread's launches, copies and clears go into a graph, and are not run."""
        return here.capture is not None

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
                if self.driver.loss:
                    raise KernelError(f"{self.device} was lost earlier, when {self.driver.loss}")
                try:
                    if self._running_on:
                        self._outwait()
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
        sessions = [*self._interrupted, *self._sessions]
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

    def _outwait(self) -> None:
        notice, self._running_on = self._running_on, ""
        timer = threading.Timer(PATIENCE_SECONDS, sys.stderr.write, [notice])
        timer.start()
        try:
            self.driver.finish()
        except KeyboardInterrupt:
            self._running_on = notice
            raise
        finally:
            timer.cancel()

    @contextmanager
    def separate_session(self) -> Iterator[None]:
        refuse_in_graph("timing or tuning a kernel", "Do that before the block.")
        usual, self.local.session = self.session, None
        separate = self.session
        try:
            yield
        finally:
            self._sessions.pop(separate, None)
            self.local.session = usual

    def interrupt(self) -> None:
        """Gives up this thread's mailbox to the launches that still use it, with its flag set."""
        session = vars(self.local).pop("session", None)
        if session is not None and self.is_open and not self.driver.loss:
            self._interrupted.append(session)
            self._sessions.pop(session, None)
            unstoppable = [each.name for each, _, _ in session.pending if each.note]
            if not self.driver.stop(session.mailbox):
                self._running_on = (
                    f"Waiting for an interrupted kernel on {self.device} to use up its loop "
                    "budget.\n"
                )
            elif unstoppable and not self._is_idle_soon():
                self._running_on = still_running(unstoppable, self.device)
                sys.stderr.write(self._running_on)
            elif session.prints:
                # What an endless loop printed is the best clue to why it was endless.
                with self.lock, suppress(KernelError):
                    session.collect()
                    session.deliver()

    def _is_idle_soon(self) -> bool:
        deadline = perf_counter() + _GRACE_SECONDS
        while perf_counter() < deadline:
            if self.lock.acquire(blocking=False):
                try:
                    if self.driver.is_idle():
                        return True
                except DeviceLost:
                    return True  # The next use of the device tells of that.
                finally:
                    self.lock.release()
            sleep(_GRACE_SECONDS / 50)
        return False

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
        if not self.timer.backlog or self._running_on or not self.lock.acquire(blocking=wait):
            return
        try:
            with suppress(KernelError):
                if self.is_open and (wait or self.driver.is_idle()):
                    self.driver.finish()
                    self._report_times()
        finally:
            self.lock.release()

    def transfer(self, kind: str, memory: Memory, host: Bytes, name: str, given: Any) -> None:
        """An `upload` or a `download`, for the user's array `given`. The lock must be held."""
        if here.capture is not None:
            return here.capture.add_transfer(self, kind, memory, host, given)
        if kind == "upload" and self.traffic.is_on:
            self.traffic.make_way(memory)
            began, move = perf_counter(), self.driver.poke
        else:
            began, move = self.begin_transfer(kind), getattr(self.driver, kind)
        move(memory, host)
        self.end_transfer(kind, began, len(host), name, given)

    def begin_transfer(self, kind: str) -> float:
        """A wait that the driver would make anyway is told apart from the copy."""
        if taps and (kind == "download" or self.driver.uploads_wait) and self.session.pending:
            began = perf_counter()
            self.driver.finish()
            note("wait", "wait", self.device, began)
        return perf_counter()

    def end_transfer(self, kind: str, began: float, nbytes: int, name: str, given: Any) -> None:
        if taps:
            note(kind, name, self.device, began, nbytes=nbytes, detail=token_of(given))

    def collect(self, *, is_full: bool = False) -> None:
        if not is_full:
            refuse_wait()
        with self.held():
            began = perf_counter()
            session, ended = self.session, len(self._interrupted)
            launches = session.pending[-_LOG_LENGTH:]
            session.collect()
            self.traffic.forget()
            self._moves = 0
            if taps and launches:
                note("wait", "full queue" if is_full else "wait", self.device, began)
            unread = len(self.timer.backlog)
            if unread >= _MOST_UNREAD or (unread and began - self._reported_at > _REPORT_SECONDS):
                self._report_times()
            if background.write is None:
                self.log.extend(launches)
            del self._interrupted[:ended]
            if len(self._sessions) > 1:
                self._take_over_native_threads(session)
                self.report_abandoned(lambda thread: not thread.is_alive())

    def _take_over_native_threads(self, session: Session) -> None:
        """PyTorch runs `backward` on a thread of its own, which neither waits nor ends."""
        if threading.current_thread() is threading.main_thread():
            for other, thread in list(self._sessions.items()):
                if isinstance(thread, threading._DummyThread) and not other.is_idle:
                    session.take_over(other)

    def report_abandoned(self, is_over: Callable[[threading.Thread], bool]) -> None:
        """Shows what threads that will never wait again were left to be told."""
        for session, thread in list(self._sessions.items()):
            if is_over(thread) and not self.driver.loss:
                del self._sessions[session]
                try:
                    session.collect()
                    session.deliver()
                except KernelError as fault:
                    if isinstance(fault, DeviceLost):
                        self._sessions[session] = thread
                        fault = self._lost(fault)
                    sys.stderr.write(
                        f"KernelError, for which {thread.name} never waited: {fault}\n"
                    )

    def wait(self) -> None:
        self.collect()
        self.session.deliver()

    def recent_launches(self) -> list[Ticket]:
        return [Ticket(*launch) for launch in (*self.log, *self.session.pending)]

    def allocate(
        self, nbytes: int, what: object, *, zeroed: bool = False, kind: str = "device"
    ) -> Lease:
        """`what` is an array's layout, or else words that say what the memory is for."""
        layout, shelf = None if isinstance(what, str) else what, self.pool.shelf(nbytes, kind)
        with self.held() as driver:
            lease = None
            with suppress(IndexError):
                lease = shelf.lease(layout)
            if lease is None:
                memory = new_memory(self.pool, driver, nbytes, what, zeroed, kind)
                lease = self.pool.admit(memory, layout, shelf)
                self.traffic.note_allocation(lease)
            elif zeroed:
                self._move(None, [(key_of(lease), True)], driver.clear, (lease,))
            if here.capture is not None:
                here.capture.made.add(lease)
                if zeroed:
                    self.clear(lease)  # Each replay has to start from zeros too.
            return lease

    def clear(self, memory: Memory) -> None:
        uses = [(key_of(memory), True)]
        if here.capture is not None:
            return here.capture.add_move(self, self.driver.clear, (memory,), uses, memory.nbytes)
        with self.held() as driver:
            self._move(None, uses, driver.clear, (memory,))

    def copy(
        self, to: Memory, source: Memory, nbytes: int, to_start: int = 0, source_start: int = 0
    ) -> None:
        """See `Driver.copy`."""
        uses = (key_of(source), False), (key_of(to), True)
        arguments = to, source, nbytes, to_start, source_start
        if here.capture is not None:
            return here.capture.add_move(self, self.driver.copy, arguments, uses, 2 * nbytes)
        errand = errand_of_copy(self.device, to, source, nbytes) if taps and nbytes else None
        with self.held() as driver:
            self._move(errand, uses, driver.copy, arguments)

    def _move(
        self, errand: Errand | None, uses: Uses, work: Callable[..., None], values: Sequence[Any]
    ) -> None:
        """Copies and clears fill a driver's queue as launches do. The lock must be held."""
        if self._moves >= MOST_IN_FLIGHT:
            self.collect(is_full=True)
        self._moves += 1
        self.send(errand, errand and callers_place(), uses, work, values)

    def trim(self, keep: int = 0) -> None:
        """Gives back spare memory, unless another thread is using the device."""
        if self.pool.spare_bytes > keep and self.lock.acquire(blocking=False):
            try:
                self.pool.trim(keep)
                with suppress(KernelError):
                    if self.is_open and not self.driver.loss and self.driver.is_idle():
                        self.driver.trim()
            finally:
                self.lock.release()

    def stop_all(self) -> None:
        """Needs no lock, which a thread in an endless launch would be holding."""
        for session in list(self._sessions):
            session.was_reset = True
            with suppress(AttributeError):  # Another thread's reset has released the mailbox.
                self.driver.stop(session.mailbox)

    def stop_thread(self, thread: threading.Thread) -> None:
        """Needs no lock. That thread has to call `interrupt` before it launches again."""
        for session, owner in list(self._sessions.items()):
            if owner is thread:
                with suppress(AttributeError):
                    self.driver.stop(session.mailbox)

    def close(self) -> None:
        self.is_open = False
        self.traffic.forget()
        for lease in self.pool.leases():
            lease.end("was lost when its device was reset")
        self.pool.trim()
        with suppress(KernelError):  # A broken device has nothing left to wait for.
            self.driver.finish()
            self._report_times()
        for session in list(self._sessions):
            session.mailbox.release()
        self.driver.trim()
