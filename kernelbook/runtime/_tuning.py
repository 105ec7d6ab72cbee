"""`kernel.tune`: times a launch with several group sizes or thread counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Shape
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._rehearsal import time_launch
from kernelbook.runtime._session import shown

_GROUP_THREADS = (64, 128, 256, 512, 1024)
_TILES = ((4, 32), (8, 32), (16, 32), (16, 16), (8, 8), (32, 8), (4, 64), (2, 128), (1, 256))
_WORTH_CHANGING = 0.97
"""A smaller gain is noise."""


class Choice(NamedTuple):
    """Without either, it is the kernel's or kernelbook's own."""

    group: Shape | None = None
    threads: int | None = None

    def __str__(self) -> str:
        if self.group:
            return f"group={shown(self.group)}"
        return f"threads={self.threads}" if self.threads else "untuned"


@dataclass(frozen=True, repr=False)
class Tuning:
    """What `kernel.tune` found."""

    best: str
    seconds: dict[str, float]
    """For one launch, by choice."""
    _heading: str

    def __repr__(self) -> str:
        width, fastest = max(map(len, self.seconds)), min(self.seconds.values()) or 1
        rows = (
            f"  {name:{width}}  {seconds * 1e6:12,.1f} µs  {seconds / fastest:5.2f}×"
            + "  kept" * (name == self.best)
            for name, seconds in self.seconds.items()
        )
        return "\n".join([self._heading, *rows])


def kind_of_launch(device: Any, grid: Shape, forms: Hashable) -> Hashable:
    """What is best for a grid holds for others of about its size."""
    return device, tuple((extent - 1).bit_length() for extent in grid), forms


def _groups(grid: Shape) -> Iterator[Shape]:
    if len(grid) == 1:
        yield from ((size,) for size in _GROUP_THREADS)
    else:
        yield from ((1,) * (len(grid) - 2) + tile for tile in _TILES)
        yield from [(4, 4, 16), (4, 8, 8)] if len(grid) == 3 else []


def _choices(launch: Launch) -> tuple[list[Choice], str]:
    """And why there are none."""
    driver, specialisation = launch.device._connection.driver, launch.specialisation
    if driver.cores:
        counts = {*(1 << n for n in range(driver.cores.bit_length())), driver.cores}
        return [Choice(threads=count) for count in sorted(counts)], ""
    if driver.generator.target.interprets:
        return [], "an interpreter has nothing to tune"
    if specialisation.keeps_its_group:
        return [], "it works in groups, so another size could change its results"
    most = driver.limits.group_threads
    return [Choice(group) for group in _groups(launch.grid) if math.prod(group) <= most], ""


def tune(usual: Launch, launch_with: Callable[[Choice], Launch]) -> tuple[Tuning, Choice]:
    choices, reason = _choices(usual)
    seconds = {Choice(): time_launch(usual).median}
    for choice in choices:
        try:
            seconds[choice] = time_launch(launch_with(choice)).median
        except Unsupported:  # This kernel needs too much for so large a group.
            continue
    best = min(seconds, key=seconds.__getitem__)
    if best != Choice():
        # The first to be timed met the coldest device, and the best of many may have been lucky.
        seconds[Choice()] = min(seconds[Choice()], time_launch(usual).median)
        seconds[best] = max(seconds[best], time_launch(launch_with(best)).median)
        best = min(seconds, key=seconds.__getitem__)
    if seconds[best] > _WORTH_CHANGING * seconds[Choice()]:
        best = Choice()
    heading = f"`{usual.name}` on {usual.device}, for a grid of {shown(usual.grid)}"
    heading += f": {reason}" * bool(reason)
    return Tuning(str(best), {str(each): time for each, time in seconds.items()}, heading), best
