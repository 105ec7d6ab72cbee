"""Times launches one by one, on the host's `perf_counter`, whichever clock measured them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from time import perf_counter
from typing import Any

Timed = tuple[Any, float, float, str]
"""A launch's label, its start and its end in seconds, and `device` or `host` for the clock."""
_IDLE_SECONDS = 0.05


class Timer:
    """This one serves drivers whose launches are over when they return."""

    def __init__(self) -> None:
        self.backlog: list[Any] = []
        """An entry for each launch that has not been read."""
        self.remark = ""
        """Why it is not the device's clock that is used, if that is worth saying."""
        self.returned_at = -math.inf
        """When the latest launch did, if a timer cares. Other work or another stream resets it."""

    def launch(self, label: Any, run: Callable[..., None], values: Sequence[Any]) -> None:
        start = perf_counter()
        run(*values)
        self.backlog.append((label, start, perf_counter(), "host"))

    def read(self) -> list[Timed]:
        """The device must be idle."""
        timed, self.backlog = self.backlog, []
        return timed


def on_the_host_clock(stamps: Sequence[tuple[Any, float, float, float]]) -> list[Timed]:
    """From a label, the host's time when the device was given the launch, and the device's times.

    No launch starts before it is given, and one that finds the device idle starts at once; so the
    largest difference is the clocks' offset. It is found anew after a pause, as they drift.
    """
    ends = list(accumulate([stamp[3] for stamp in stamps], max))  # Streams overlap.
    cuts = [n for n in range(1, len(stamps)) if stamps[n][2] - ends[n - 1] > _IDLE_SECONDS]
    timed: list[Timed] = []
    for first, last in zip([0, *cuts], [*cuts, len(stamps)], strict=True):
        run = stamps[first:last]
        offset = max([given - start for _, given, start, _ in run], default=0)
        timed += [(label, start + offset, end + offset, "device") for label, _, start, end in run]
    return timed
