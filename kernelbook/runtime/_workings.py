"""What a profile wants to know of a plan. It is worked out only if one asks."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from kernelbook.backends._contract import Shape
from kernelbook.ir._cost import Cost
from kernelbook.ir._program import Program


class Workings:
    def __init__(
        self,
        program: Program,
        lines: tuple[int, int],
        device: Any,
        grid: Shape,
        unit: Shape,
        assess: Callable[[], Cost],
    ) -> None:
        self.name, self.source, self.lines = program.name, program.span.source, lines
        self.device, self.grid, self.unit = device, grid, unit
        self.declares_group = program.group is not None
        self._assess = assess

    @cached_property
    def cost(self) -> Cost:
        cost = self._assess()
        del self._assess  # It holds the program.
        return cost
