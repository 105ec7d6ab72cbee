"""Jupyter's server drops messages beyond a thousand a second, which a loop easily reaches."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

_SECONDS = 1 / 30


class Throttle:
    """Runs `action` at once if it has not just run, and otherwise once more, shortly."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._free_at = 0.0

    def request(self) -> None:
        with self._lock:
            if self._timer is not None:
                return
            if (wait := self._free_at - time.monotonic()) > 0:
                self._timer = threading.Timer(wait, self._run)
                self._timer.daemon = True
                self._timer.start()
                return
        self._run()

    def _run(self) -> None:
        with self._lock:
            self._timer, self._free_at = None, time.monotonic() + _SECONDS
        self._action()

    def cancel(self) -> None:
        if (timer := self._timer) is not None:
            timer.cancel()
            timer.join()
