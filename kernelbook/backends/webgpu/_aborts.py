"""Outlives a call in which wgpu aborts the process, as it does when it finds its device lost.

The call is made on a thread of its own, which the handler of SIGABRT then holds for ever. wgpu has
released its locks by then. Windows ends a process without a signal, so this cannot work there.
"""

from __future__ import annotations

import _thread
import ctypes
import signal
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

_SIGACTION_BYTES = 256
"""More than any C library's `struct sigaction` has."""
_one_at_a_time = threading.Lock()
_usual_action = ctypes.create_string_buffer(_SIGACTION_BYTES)
_this_thread = threading.local()


class _Call:
    def __init__(self, step: Callable[[], object]) -> None:
        self._step = step
        self.has_aborted = False
        self.error: Exception | None = None
        self.is_over = threading.Event()

    def run(self) -> None:
        _one_at_a_time.acquire()
        _this_thread.call = self
        _libc().sigaction(signal.SIGABRT, None, _usual_action)
        _libc().signal(signal.SIGABRT, _on_abort)
        try:
            self._step()
        except Exception as error:
            self.error = error
        self.end()

    def end(self) -> None:
        _libc().sigaction(signal.SIGABRT, _usual_action, None)
        _one_at_a_time.release()
        self.is_over.set()


@cache
def _libc() -> Any:
    return ctypes.CDLL(None)


@ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
def _on_abort(_: int) -> None:
    """If it returns, as it does on any other thread, the abort goes on."""
    if (call := getattr(_this_thread, "call", None)) is not None:
        call.has_aborted = True
        call.end()
        threading.Event().wait()


def aborts(step: Callable[[], object]) -> bool:
    """Runs a short step to its end, even through an interrupt, and says whether it aborted."""
    call = _Call(step)
    try:
        _thread.start_new_thread(call.run, ())
        call.is_over.wait()
    except KeyboardInterrupt:
        call.is_over.wait(1)
        raise
    except RuntimeError:  # Early releases of Python 3.12 start no thread once a script has ended.
        step()
    if call.error is not None:
        raise call.error
    return call.has_aborted
