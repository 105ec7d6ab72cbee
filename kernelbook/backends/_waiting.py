"""Waits that an interrupt can end, where a driver's or a compiler's own could not be."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
_SPINNING_SECONDS = 0.002


def wait_until(done: Callable[[], bool], *, shares_cores: bool = False) -> None:
    """Spins at first, then sleeps for a small share of the time so far.

    `shares_cores`: the work is on this processor, so each look delays it.
    """
    start, looks = time.perf_counter(), 25 if shares_cores else 200
    while not done():
        waited = time.perf_counter() - start
        if waited > _SPINNING_SECONDS:
            time.sleep(min(waited / looks, _SPINNING_SECONDS))


def interruptibly(work: Callable[[], T]) -> T:
    """Runs native code on another thread, which an interrupt leaves to finish by itself."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, name="kernelbook compiler", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # Windows cannot interrupt a wait that has no timeout.
    return future.result()
