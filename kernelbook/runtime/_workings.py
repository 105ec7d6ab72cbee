"""What a profile wants to know of a plan. It is worked out only if one asks."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

from kernelbook.backends._contract import Memory, Shape
from kernelbook.ir._cost import Cost
from kernelbook.ir._source import Source
from kernelbook.runtime._recording import PACKAGE, Origin, users_place


class Code(NamedTuple):
    name: str
    source: Source
    lines: tuple[int, int]
    """The kernel's first and last."""
    declares_group: bool
    language: str


class Workings:
    def __init__(
        self, code: Code, device: Any, grid: Shape, unit: Shape, assess: Callable[[], Cost]
    ) -> None:
        self.name, self.source, self.lines, self.declares_group, self.language = code
        self.device, self.grid, self.unit = device, grid, unit
        self._assess = assess
        self._latest: tuple[Any, ...] = None, None, None, None

    def shared_label(self, ticket: tuple[Any, CodeType, int], origin: Origin) -> Any:
        """For a timer. A loop's launches share one, or collecting garbage would cost the most."""
        _, code, instruction = ticket
        last_code, last_instruction, last_origin, label = self._latest
        if code is not last_code or instruction != last_instruction or origin is not last_origin:
            label = self, users_place((code, instruction)), origin
            if not code.co_filename.startswith(PACKAGE):  # Else the place depends on who called.
                self._latest = code, instruction, origin, label
        return label

    @cached_property
    def cost(self) -> Cost:
        cost = self._assess()
        del self._assess  # It holds the program.
        return cost


class Errand(NamedTuple):
    """What stands in a profile for a copy or a replay."""

    name: str
    kind: str
    device: Any
    nbytes: int


def errand_of_copy(device: Any, to: Memory, source: Memory, nbytes: int) -> Errand:
    if (to.kind == "pinned") == (source.kind == "pinned"):
        return Errand("copy", "launch", device, 2 * nbytes)
    return Errand("copy", "download" if to.kind == "pinned" else "upload", device, nbytes)
