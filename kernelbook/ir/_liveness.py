"""Which slots may still be read at each point where control flow joins."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.ir._nodes import (
    Barrier,
    Exit,
    Get,
    If,
    Label,
    Loop,
    Region,
    Set,
    Slot,
    Statement,
)


class Liveness:
    """Sets of slots are integers, one bit a slot."""

    def __init__(self, body: Sequence[Statement]) -> None:
        self.bits: dict[Slot, int] = {}
        self.after: dict[Statement, int] = {}
        """For each `If`, region and barrier."""
        self.entering_otherwise: dict[If, int] = {}
        self._after_label: dict[Label, int] = {}
        self._at_loop_head: dict[Label, int] = {}
        self._changed = True
        while self._changed:
            self._changed = False
            self._before(body, 0)

    def bit(self, slot: Slot) -> int:
        if slot not in self.bits:
            self.bits[slot] = 1 << len(self.bits)
        return self.bits[slot]

    def _before(self, body: Sequence[Statement], live: int) -> int:
        for statement in reversed(body):
            if isinstance(statement, Get):
                live |= self.bit(statement.slot)
            elif isinstance(statement, Set):
                live &= ~self.bit(statement.slot)
            elif isinstance(statement, Exit):
                live = self._after_label.get(statement.label, 0)
            elif isinstance(statement, Barrier):
                self.after[statement] = live
            elif isinstance(statement, If):
                self.after[statement] = live
                otherwise = self._before(statement.otherwise, live)
                self.entering_otherwise[statement] = otherwise
                live = self._before(statement.then, live) | otherwise
            elif isinstance(statement, Region):
                self.after[statement] = self._after_label[statement.label] = live
                if isinstance(statement, Loop):
                    head = self._at_loop_head.get(statement.label, 0)
                    live = self._at_loop_head[statement.label] = self._before(statement.body, head)
                    self._changed |= live != head
                else:
                    live = self._before(statement.body, live)
        return live
