"""The sessions of all threads on one device, and how their launches are stopped."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import perf_counter, sleep
from typing import TYPE_CHECKING

from kernelbook._errors import KernelError
from kernelbook.backends._contract import DeviceLost
from kernelbook.runtime._locking import try_holding
from kernelbook.runtime._recording import refuse_in_graph
from kernelbook.runtime._session import Session
from kernelbook.runtime._unstoppable import still_running

if TYPE_CHECKING:
    from kernelbook.runtime._device import Device

PATIENCE_SECONDS = 1
_GRACE_SECONDS = 0.25


class Sessions:
    def __init__(self, device: Device) -> None:
        self._device, self._lock, self._driver = device, device._lock, device._driver
        self.local = threading.local()
        """Its `session` is the calling thread's."""
        self.threads: dict[Session, threading.Thread] = {}
        self.interrupted: list[Session] = []
        """Their launches may still be using their mailboxes."""
        self.running_on = ""
        """What to say of an interrupted launch that could not be stopped, while it may last."""

    def own(self) -> Session:
        session: Session | None = getattr(self.local, "session", None)
        if session is None:
            session = self.local.session = Session(self._driver)
            self.threads[session] = threading.current_thread()
        return session

    @property
    def have_work(self) -> bool:
        return not all(session.is_idle for session in list(self.threads))

    @contextmanager
    def separate(self) -> Iterator[None]:
        refuse_in_graph("timing or tuning a kernel", "Do that before the block.")
        usual, self.local.session = self.own(), None
        separate = self.own()
        try:
            yield
        finally:
            self.threads.pop(separate, None)
            self.local.session = usual

    def take_over_native_threads(self, session: Session) -> None:
        """PyTorch runs `backward` on a thread of its own, which neither waits nor ends."""
        if threading.current_thread() is threading.main_thread():
            for other, thread in list(self.threads.items()):
                if isinstance(thread, threading._DummyThread) and not other.is_idle:
                    session.take_over(other)

    def interrupt(self, session: Session) -> None:
        """Gives up its mailbox to the launches that still use it, with its flag set."""
        self.interrupted.append(session)
        self.threads.pop(session, None)
        unstoppable = [each.name for each, _, _ in session.pending if each.note]
        if not self._driver.stop(session.mailbox):
            self.running_on = (
                f"Waiting for an interrupted kernel on {self._device} to use up its loop budget.\n"
            )
        elif unstoppable and not self._is_idle_soon():
            self.running_on = still_running(unstoppable, self._device)
            sys.stderr.write(self.running_on)
        elif session.prints:
            # What an endless loop printed is the best clue to why it was endless.
            with self._lock, suppress(KernelError):
                session.collect()
                session.deliver()

    def _is_idle_soon(self) -> bool:
        deadline = perf_counter() + _GRACE_SECONDS
        while perf_counter() < deadline:
            try:
                if try_holding(self._lock, self._driver.is_idle):
                    return True
            except DeviceLost:
                return True  # The next use of the device tells of that.
            sleep(_GRACE_SECONDS / 50)
        return False

    def outwait(self) -> None:
        """Waits for what is `running_on`. The lock must be held."""
        notice, self.running_on = self.running_on, ""
        timer = threading.Timer(PATIENCE_SECONDS, sys.stderr.write, [notice])
        timer.start()
        try:
            self._driver.finish()
        except KeyboardInterrupt:
            self.running_on = notice
            raise
        finally:
            timer.cancel()

    def stop_all(self) -> None:
        """For a reset. It needs no lock, which a thread in an endless launch would be holding."""
        for session in list(self.threads):
            session.was_reset = True
            self._stop(session)

    def stop_thread(self, thread: threading.Thread) -> None:
        """Needs no lock. That thread has to give up its session before it launches again."""
        for session, owner in list(self.threads.items()):
            if owner is thread:
                self._stop(session)

    def _stop(self, session: Session) -> None:
        with suppress(AttributeError):  # Another thread's reset has released the mailbox.
            self._driver.stop(session.mailbox)
