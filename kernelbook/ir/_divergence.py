"""Which values differ between threads that run side by side, and where those threads part.

A value has a stride: 0 if all lanes hold the same, `k` if each lane holds `k` more than the one
before, and None if nothing is known. A lane that leaves a region early, or skips a branch, waits
for the others at its end. An assignment has to spare waiting lanes only if they will read that
slot, so a loop's counter stays uniform even though lanes leave the loop at different times.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import dropwhile

from kernelbook.ir._liveness import Liveness
from kernelbook.ir._nodes import (
    Atomic,
    Barrier,
    Const,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Loop,
    NativeCall,
    Region,
    Set,
    Slot,
    Statement,
    Subgroup,
    Value,
)

Stride = int | None
_WIDEST_STRIDE = 64
_UNIFORM_IN_A_SUBGROUP = ("add", "mul", "min", "max", "and", "or", "xor", "any", "all", "ballot")


@dataclass
class _Wait:
    """A point where lanes may be waiting while the statements before it run."""

    label: Label | None
    live: int
    cause: If | None = None
    """The branch that sent lanes there, once one has."""


class Divergence:
    def __init__(
        self,
        body: Sequence[Statement],
        label: Label,
        inputs: Mapping[Value, Stride],
        *,
        whole_group: bool = False,
        trust_memory: bool = False,
    ) -> None:
        """`inputs` not named are uniform. `whole_group` compares a group's threads, not one
        subgroup's. `trust_memory` supposes that all threads load the same values."""
        self.liveness = Liveness(body)
        self.parted: set[Label] = set()
        """The regions that lanes leave at different times."""
        self.blended: set[Set] = set()
        self.partial_exits: set[Exit] = set()
        """Exits past lanes that are waiting inside the region that they leave."""
        self.partial_subgroups: set[Subgroup] = set()
        """Those that some lanes skip, other than by having ended."""
        self.divergent_barriers: dict[Barrier, If] = {}
        self._strides: dict[Value | Slot, Stride] = {v: s for v, s in inputs.items()}
        self._left_from: dict[Label, dict[Label, If]] = {}
        self._whole_group = whole_group
        self._trust_memory = trust_memory
        self._changed = True
        while self._changed:
            self._changed = False
            self._body(body, [_Wait(label, 0)])

    def stride(self, item: Value | Slot) -> Stride:
        return self._strides.get(item, 0)

    def _body(self, body: Sequence[Statement], waits: list[_Wait]) -> None:
        for statement in body:
            match statement:
                case Let(result):
                    self._strides[result] = self._let(statement)
                case Get(result, slot):
                    self._strides[result] = self.stride(slot)
                case Set():
                    self._set(statement, waits)
                case Load(at, values):
                    same = self.stride(at.index) == 0 and at.buffer.space != "local"
                    for value in values:
                        self._strides[value] = 0 if same or self._trust_memory else None
                case Atomic(_, result):
                    self._strides[result] = 0 if self._trust_memory else None
                case NativeCall():
                    self._strides |= dict.fromkeys(statement.results)
                case Subgroup(result, op):
                    same = op in _UNIFORM_IN_A_SUBGROUP or (
                        op == "shuffle" and self.stride(statement.args[1]) == 0
                    )
                    same = op == "size" or (same and not self._whole_group)
                    self._strides[result] = 0 if same else None
                    if any(wait.cause for wait in waits[1:]):
                        self.partial_subgroups.add(statement)
                case If(condition) if self.stride(condition) == 0:
                    self._body(statement.then, waits)
                    self._body(statement.otherwise, waits)
                case If():
                    live = self.liveness.entering_otherwise[statement]
                    self._body(statement.then, [*waits, _Wait(None, live, statement)])
                    live = self.liveness.after[statement]
                    self._body(statement.otherwise, [*waits, _Wait(None, live, statement)])
                case Region():
                    self._region(statement, waits)
                case Exit():
                    self._exit(statement, waits)
                case Barrier():
                    if causes := [wait.cause for wait in waits if wait.cause]:
                        self.divergent_barriers[statement] = causes[-1]

    def _region(self, region: Region, outer: list[_Wait]) -> None:
        waits = [*outer, _Wait(region.label, self.liveness.after[region])]
        if isinstance(region, Loop):
            # Lanes that left in one iteration wait through the whole of the next.
            left = self._left_from.setdefault(region.label, {})
            for wait in waits:
                if wait.label in left:
                    wait.cause = left[wait.label]
        self._body(region.body, waits)

    def _set(self, statement: Set, waits: list[_Wait]) -> None:
        stride = self.stride(statement.value)
        bit = self.liveness.bit(statement.slot)
        if any(wait.cause and wait.live & bit for wait in waits):
            self.blended.add(statement)
            stride = None
        if statement.slot not in self._strides:
            self._strides[statement.slot] = stride
            self._changed |= stride != 0
        elif self._strides[statement.slot] not in (stride, None):
            self._strides[statement.slot] = None
            self._changed = True

    def _exit(self, statement: Exit, waits: list[_Wait]) -> None:
        label = statement.label
        target, *passed = dropwhile(lambda wait: wait.label is not label, waits)
        cause = next((wait.cause for wait in passed if wait.cause), None)
        if cause is None:
            return
        target.cause = cause
        self.partial_exits.add(statement)
        self.parted.add(label)
        for wait in (target, *passed):
            if wait.label in self._left_from and label not in self._left_from[wait.label]:
                self._left_from[wait.label][label] = cause
                self._changed = True

    def _let(self, let: Let) -> Stride:
        strides = [self.stride(arg) for arg in let.args]
        if all(stride == 0 for stride in strides):
            return 0
        a, b = strides[0], strides[-1]
        scalar = let.result.type
        if a is None or b is None or not scalar.is_integer or scalar.bits < 32:
            return None
        x, y = let.args[0], let.args[-1]
        stride: Stride = None
        match let.op.removesuffix("_exact"):
            case "add":
                stride = a + b
            case "sub":
                stride = a - b
            case "neg":
                stride = -a
            case "mul" if isinstance(y, Const):
                stride = a * y.value
            case "mul" if isinstance(x, Const):
                stride = b * x.value
            case "shift_left" if isinstance(y, Const):
                stride = a << y.value
            case "cast" if x.type.bits == scalar.bits:
                stride = a
            case "widen_index" if a > 0:
                stride = a
        return stride if stride is not None and abs(stride) <= _WIDEST_STRIDE else None
