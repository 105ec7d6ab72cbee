"""A lock that is given in the order of asking, so that a live view cannot take every turn."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Turns:
    def __init__(self) -> None:
        self._queue: list[threading.Event] = []

    @property
    def is_taken(self) -> bool:
        return bool(self._queue)

    def take(self, work: Callable[[], T]) -> T:
        """Not a `with` block, whose ends an interrupt could fall between."""
        ticket = threading.Event()
        try:
            self._queue.append(ticket)
            while self._queue[0] is not ticket:
                ticket.wait(0.05)  # A view's thread is interrupted only between waits.
            return work()
        finally:
            if ticket in self._queue:
                self._queue.remove(ticket)
            for following in self._queue[:1]:
                following.set()
