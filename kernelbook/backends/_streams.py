"""Queues of work that can run side by side, and points in them."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Self

MOST_STREAMS = 32
"""Beside the main one, whose number is 0."""


class Mark:
    """A point in a stream's work. This one has been reached when it is made."""

    def __init__(self) -> None:
        self._time = perf_counter()

    def is_reached(self) -> bool:
        """Needs no lock."""
        return True

    def seconds_since(self, earlier: Self) -> float:
        """Both must be timed, and reached."""
        return self._time - earlier._time


class Streams:
    """This one serves drivers with a single queue. `Driver.finish` waits for all streams."""

    are_parallel = False

    def __init__(self, finish: Callable[[], None]) -> None:
        self._finish = finish

    def select(self, number: int) -> None:
        """Launches, copies, clears, replays, marks and waits go to that stream from now on."""

    def mark(self, *, timed: bool = False) -> Mark:
        self._finish()
        return Mark()

    def wait_for(self, mark: Mark) -> None:
        """Holds back the stream's later work, and not the host."""

    def follow(self, foreign: int) -> None:
        """The main stream waits for what another library's, given by its handle, has so far."""

    def precede(self, foreign: int | None) -> None:
        """The main stream, and then that one, wait for what all of these have so far."""
