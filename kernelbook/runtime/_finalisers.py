"""Sends an interrupt again if it fell in a finaliser, where Python would print and ignore it.

Every temporary array has a finaliser, so a tight loop of operators spends a tenth of its time in
them. No `try` can guard one, as the interrupt may come before its first line.
"""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from functools import cache, partial
from typing import Any


@cache
def resend_ignored_interrupts() -> None:
    sys.unraisablehook = partial(_resend_or_report, sys.unraisablehook)


def _resend_or_report(report: Any, ignored: Any) -> None:
    finaliser = getattr(ignored.object, "__qualname__", "")
    if ignored.exc_type is AttributeError and finaliser == "GPUObjectBase.__del__":
        return  # An interrupt fell in a constructor of wgpu's, and left the object half made.
    main = threading.main_thread()
    if (
        ignored.exc_type is not KeyboardInterrupt
        or _thread.get_ident() != main.ident
        or not main.is_alive()
        or not callable(signal.getsignal(signal.SIGINT))
    ):
        report(ignored)
    # From another thread, or it would be raised in this hook. A real signal also ends a sleep.
    elif sys.platform == "win32":
        _thread.start_new_thread(signal.raise_signal, (signal.SIGINT,))
    else:
        _thread.start_new_thread(signal.pthread_kill, (main.ident, signal.SIGINT))
