"""How much work a device is given at once, as a system resets a GPU that is busy for too long."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from kernelbook.backends._contract import Shape

_MOST_PARTS = 4096


class Ration(NamedTuple):
    statements: int
    """In one submit, over all threads: about 20 ms of the slowest GPU of its kind."""
    fewest_threads: int | None
    """What fills the device, and so the least that a launch is cut into. None: it is not cut."""

    def groups_at_once(self, counts: Shape, threads: int, statements: int) -> Shape:
        """Along each axis of a grid of `counts` groups, of threads that run as many statements."""
        if self.fewest_threads is None:
            return counts
        fitting = max(self.statements // max(statements, 1), self.fewest_threads) // threads
        left, sizes = max(fitting, math.prod(counts) // _MOST_PARTS, 1), []
        for count in reversed(counts):
            parts = -(-count // left)
            sizes.append(max(-(-count // max(parts, 1)), 1))
            left = max(left // sizes[-1], 1)
        return tuple(reversed(sizes))


SMALL_GPU, LARGE_GPU, UNWATCHED = (
    Ration(1 << 32, 1 << 16),
    Ration(1 << 35, 1 << 19),
    Ration(1 << 35, None),
)


def ration_of(info: Mapping[str, Any]) -> Ration:
    """macOS allows under a second and Windows two. Linux gives a discrete GPU several, or any."""
    if info["adapter_type"] == "DiscreteGPU":
        return UNWATCHED if sys.platform == "linux" else LARGE_GPU
    return UNWATCHED if info["adapter_type"] == "CPU" else SMALL_GPU
