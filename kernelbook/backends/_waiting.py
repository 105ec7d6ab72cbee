"""Waits that an interrupt can end, where a driver's or a compiler's own could not be."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")
_Job = Callable[[], None]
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


class _Workers:
    """One lasting thread, and a passing one for each job that finds it busy.

    glibc deals its heaps out to new threads in turn, and a heap stays about as large as a compiler
    once made it. With a thread for each job, they would all grow so.
    """

    def __init__(self) -> None:
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._busy, self._is_started = threading.Lock(), False
        self._jobs: SimpleQueue[tuple[_Job, _Job]] = SimpleQueue()

    def submit(self, job: _Job, then: _Job) -> None:
        if self._busy.acquire(blocking=False):
            self._jobs.put((job, then))
            if not self._is_started:
                self._is_started = True
                _start(self._serve)
        else:
            _start(partial(_serve_once, [job], then))

    def _serve(self) -> None:
        while True:
            job, then = self._jobs.get()
            job()
            del job  # It may hold arrays, which the caller expects to be free once it wakes.
            self._busy.release()
            then()


def _serve_once(jobs: list[_Job], then: _Job) -> None:
    jobs.pop()()
    then()


def _start(work: _Job) -> None:
    threading.Thread(target=work, name="kernelbook compiler", daemon=True).start()


_workers = _Workers()


def interruptibly(work: Callable[[], T]) -> T:
    """Runs native code on another thread, which an interrupt leaves to finish by itself."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    running = threading.Lock()
    running.acquire()
    _workers.submit(run, running.release)
    while not running.acquire(timeout=0.1):  # Windows cannot interrupt a wait that has no timeout.
        pass
    return future.result()
