"""The block of bytes in which a launch's arguments reach generated code."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from kernelbook.ir._nodes import Buffer, Value
from kernelbook.ir._program import Program
from kernelbook.ir._types import F32, F64, I32, I64, U32, U64

_FORMATS = {I32: "i", U32: "I", I64: "q", U64: "Q", F32: "f", F64: "d"}


class ArgumentBlock:
    """First comes what changes with each launch, then what a prepared launch fills in once."""

    def __init__(self, program: Program, *, with_pointers: bool) -> None:
        inputs = program.inputs
        buffers = (program.mailbox, *program.buffers) if with_pointers else ()
        self.pointers: dict[Buffer, Value] = {b: Value(U64, b.name) for b in buffers}
        self.origin = [Value(I32, f"origin{axis}") for axis in range(program.rank)]
        """The first group of a dispatch, as a grid too large for a device is run in parts."""
        self.loop_budget = Value(U32, "loop_budget")
        self.offsets: dict[Value, int] = {}
        self.size = 0
        self.changing = self._append([*self.pointers.values(), inputs.ticket, *inputs.scalars])
        self.changing_fields = [(offset, value.type) for value, offset in self.offsets.items()]
        self._fixed = self._append([*self.origin, self.loop_budget, *inputs.grid, *inputs.geometry])

    def _append(self, values: Sequence[Value]) -> struct.Struct:
        layout = "="
        for value in values:
            padding = -self.size % value.type.size
            layout += "x" * padding + _FORMATS[value.type]
            self.offsets[value] = self.size + padding
            self.size += padding + value.type.size
        return struct.Struct(layout)

    def fixed_part(
        self, origin: Sequence[int], loop_budget: int, grid: Sequence[int], geometry: Sequence[int]
    ) -> bytes:
        return self._fixed.pack(*origin, loop_budget, *grid, *geometry)
