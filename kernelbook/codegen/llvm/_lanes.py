"""The values of a body, each held as cheaply as its stride allows, and the mask of active lanes."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.codegen.llvm._writer import Register, Writer, constant, filled, type_of
from kernelbook.ir._divergence import Divergence
from kernelbook.ir._nodes import Const, Get, Let, Set, Slot, Statement, Value, walk

_MOSTLY_KEEP_THE_STRIDE = (
    "add", "sub", "add_exact", "sub_exact", "min", "max", "select", "rem", "and",
    "cast", "widen_index",
)  # fmt: skip


class Lanes:
    """A value with a stride is a scalar, that of lane 0. Only the others are vectors.

    Code never runs under an empty mask, so a scalar access is one that some thread makes.
    """

    def __init__(self, w: Writer, body: Sequence[Statement], divergence: Divergence) -> None:
        self.w = w
        self.divergence = divergence
        self.stride = divergence.stride
        self.registers: dict[Value, Register] = {}
        self.used = {value for statement in walk(body) for value in statement.operands}
        self.often_consecutive = self._often_consecutive(body)
        self._cells: dict[Slot, Register] = {}
        self._active = self.mask_variable()

    def _often_consecutive(self, body: Sequence[Statement]) -> set[Value | Slot]:
        """Indices like `min(i + 1, n - 1)`, which are consecutive away from the edges."""
        found: set[Value | Slot] = set()
        for statement in walk(body):
            if isinstance(statement, Get):
                sources: Sequence[Value | Slot] = [statement.slot]
            elif isinstance(statement, Set) or (
                isinstance(statement, Let) and statement.op in _MOSTLY_KEEP_THE_STRIDE
            ):
                sources = statement.operands
            else:
                continue
            if any(source in found or self.stride(source) == 1 for source in sources):
                found.add(statement.slot if isinstance(statement, Set) else statement.results[0])
        return found

    def held(self, value: Value) -> Register:
        return (
            constant(value.type, value.value) if isinstance(value, Const) else self.registers[value]
        )

    def vector(self, value: Value) -> Register:
        register, stride = self.held(value), self.stride(value)
        if register.is_vector:
            return register
        spread = self.w.splat(register)
        return (
            self.w.binary("add", spread, self.w.steps(register.type, stride)) if stride else spread
        )

    def any_form(self, value: Value) -> Register:
        """A scalar if all lanes agree, else a vector."""
        return self.held(value) if self.stride(value) == 0 else self.vector(value)

    def cell(self, slot: Slot) -> Register:
        if slot not in self._cells:
            element = type_of(slot.type)
            type_ = element if self.stride(slot) is not None else self.w.vector(element)
            self._cells[slot] = self.w.variable(type_, zeroed=True)
        return self._cells[slot]

    def mask_variable(self) -> Register:
        # Without mask registers, LLVM packs and unpacks an i1 vector on every trip of a loop.
        return self.w.variable(self.w.vector("i1" if self.w.machine.mask_registers else "i32"))

    def get_mask(self, cell: Register) -> Register:
        held = self.w.get(cell)
        return held if held.element == "i1" else self.w.compare("icmp slt", held, 0)

    def set_mask(self, cell: Register, mask: Register) -> None:
        self.w.set(cell, self.w.cast("sext", mask, cell.element))

    def uniform_mask(self, on: bool) -> Register:
        return filled(self.w.vector("i1"), str(on).lower())

    @property
    def active(self) -> Register:
        return self.get_mask(self._active)

    @active.setter
    def active(self, mask: Register) -> None:
        self.set_mask(self._active, mask)

    def without(self, mask: Register, other: Register) -> Register:
        return self.w.binary("and", mask, self.w.binary("xor", other, self.uniform_mask(True)))
