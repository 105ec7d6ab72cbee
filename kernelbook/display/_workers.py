"""The threads of a view: some that encode, and one that renders and can be interrupted."""

from __future__ import annotations

import ctypes
import os
import queue
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kernelbook.runtime._device import abandon_sessions, stop_thread

_ENCODERS = 3 if (os.cpu_count() or 1) >= 6 else 2
_JOIN_SECONDS = 3


def _started(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=f"kernelbook {name}", daemon=True)
    thread.start()
    return thread


def _join(thread: threading.Thread) -> None:
    if thread is not threading.current_thread():
        thread.join(_JOIN_SECONDS)


class Encoders:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads = [_started("encoder", self._serve) for _ in range(_ENCODERS)]
        self.submit = self._jobs.put

    def _serve(self) -> None:
        while (job := self._jobs.get()) is not None:
            try:
                job()
            except Exception:  # A screen's fault must not cost the view its encoders.
                traceback.print_exc()
            del job  # It holds a frame.

    def close(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            _join(thread)


class _WithdrawnError(Exception):
    pass


class RenderThread:
    """It is interrupted as the main thread is by Ctrl-C, which all waits are ready for."""

    def __init__(self, serve: Callable[[RenderThread], None]) -> None:
        self._lock = threading.Lock()
        self._busy_since: float | None = None
        self._was_interrupted = False
        self._thread = _started("view", lambda: serve(self))

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._busy_since = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._busy_since = None
                if self._was_interrupted:
                    self._withdraw()

    def recover(self) -> None:
        """After an interrupt, which may have come too late to be seen."""
        self._busy_since = None
        if self._was_interrupted:
            self._was_interrupted = False
            abandon_sessions()

    def _withdraw(self) -> None:
        """Replaces an interrupt that has not arrived. Cancelling it would leave a flag set in
        CPython 3.11, with which any later debugger or profiler spins for ever."""
        with suppress(_WithdrawnError):
            self._raise(_WithdrawnError)
            while True:
                time.sleep(0)

    def _raise(self, error: type[BaseException]) -> None:
        thread = ctypes.c_ulong(self._thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(error))

    def interrupt(self, *, if_busy_for: float) -> None:
        with self._lock:
            since = self._busy_since
            is_stuck = since is not None and time.monotonic() - since >= if_busy_for
            if is_stuck and self._thread is not threading.current_thread():
                self._was_interrupted = True
                self._raise(KeyboardInterrupt)
                stop_thread(self._thread)

    def close(self, patience: float) -> None:
        """Its work must have been told to end."""
        if self._thread is not threading.current_thread():
            self._thread.join(patience)
            self.interrupt(if_busy_for=0)
            _join(self._thread)
