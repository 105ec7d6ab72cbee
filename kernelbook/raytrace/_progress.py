"""A progress bar that appears only once the work has proved to be long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 1.5


class Progress:
    def __init__(self, total: float | None, what: str, unit: str, shown: bool) -> None:
        self._total, self._what, self._unit, self._shown = total, what, unit, shown
        self._done: float = 0
        self._began = time.monotonic()
        self._bar: Any = None

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
            return
        has_more = self._total is None or self._done < self._total
        if self._shown and has_more and time.monotonic() - self._began >= QUIET_SECONDS:
            self._bar = self._open()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _open(self) -> Any:
        from tqdm import tqdm  # Short work never pays for this import.

        class Bar(tqdm):  # type: ignore[misc]
            monitor_interval = 0  # The monitor is a thread that outlives its bar.

        Bar.set_lock(threading.RLock())  # The default one may start a helper process.
        return Bar(
            desc=self._what,
            total=self._total,
            initial=self._done,
            unit=self._unit,
            unit_scale=self._total is None or self._total >= 10_000,
            file=sys.stdout,  # Notebooks paint standard error red.
            miniters=0,
        )


@contextmanager
def progress_bar(
    total: float | None, what: str, unit: str, shown: bool = True
) -> Iterator[Progress]:
    """`total` is None where it is not known."""
    progress = Progress(total, what, unit, shown)
    try:
        yield progress
    finally:
        progress.close()
