"""Waits for other ranks by polling, since no interrupt can end a blocking call of MPI."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from time import perf_counter, sleep

from kernelbook.cluster.comm._launchers import running_mpi

watchers: list[Callable[[str, int], None]] = []
"""Each is called four times a second while this rank waits for a partner that has not come, with
what it waits in and the number of this wait. It may raise, which ends the wait."""
open_windows: set[object] = set()
"""While there are any, no wait naps: another rank's `get` may move only a little at each poll."""

_SPINS = range(16)
_YIELDING_SECONDS = 0.005
_LONGEST_NAP_SECONDS = 0.002
_TICK_SECONDS = 0.25
_USUAL_BYTES_A_SECOND, _LEAST_BYTES_A_SECOND = 1e8, 1e7
_GRACE_SECONDS = 3
_serials = itertools.count(1)
_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: sleep(0))


def wait_for_partner(
    is_done: Callable[[], object],
    description: str,
    each_nap: Callable[[], bool] | None = None,
    each_tick: Callable[[], None] | None = None,
) -> None:
    for _ in _SPINS:
        if is_done():
            return
    _poll(is_done, description, _YIELDING_SECONDS, _TICK_SECONDS, each_nap, each_tick)


def wait_for_transfer(is_done: Callable[[], object], description: str, nbytes: int) -> None:
    """MPI moves data only while it is polled, so this stays awake for longer.

    A transfer that is far overdue has lost its partner, and the watchers hear of it too.
    """
    if not is_done():
        awake = 10 * _YIELDING_SECONDS + nbytes / _USUAL_BYTES_A_SECOND
        _poll(is_done, description, awake, _GRACE_SECONDS + nbytes / _LEAST_BYTES_A_SECOND)


def drive_mpi() -> None:
    """For a moment, on a rank that has nothing to wait for itself."""
    end = perf_counter() + _TICK_SECONDS
    while (mpi := running_mpi()) is not None and perf_counter() < end:
        mpi.COMM_WORLD.Iprobe()
        _yield_core()


def _poll(
    is_done: Callable[[], object],
    description: str,
    awake: float,
    tick: float,
    each_nap: Callable[[], bool] | None = None,
    each_tick: Callable[[], None] | None = None,
) -> None:
    start, serial = perf_counter(), next(_serials)
    while not is_done():
        waited = perf_counter() - start
        if waited < awake:
            _yield_core()
            continue
        if each_nap is not None and each_nap():
            awake = waited  # It found work, and more is likely to follow.
        if waited >= tick:
            tick = waited + _TICK_SECONDS
            if each_tick is not None:
                each_tick()
            for watcher in tuple(watchers):
                watcher(description, serial)
        if open_windows:
            _yield_core()
        else:
            sleep(min((waited - awake) / 50, _LONGEST_NAP_SECONDS))
