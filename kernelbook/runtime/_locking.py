"""Takes a lock with a time limit, which `with` cannot."""

from __future__ import annotations

import threading
from collections.abc import Callable


def try_holding(lock: threading.RLock, work: Callable[[], object], seconds: float = 0) -> bool:
    """Whether the lock came in time, and `work` then gave something true. -1 is no limit.

    The lock is taken inside the `try`: an interrupt just before that would leave it held for good.
    """
    try:
        return lock.acquire(timeout=seconds) and bool(work())
    finally:
        try:  # noqa: SIM105 (`suppress` is Python code, so it could be interrupted too.)
            lock.release()
        except RuntimeError:  # It did not come.
            pass
