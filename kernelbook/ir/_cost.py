"""What a launch computes and moves, told from its code and its numbers without running it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernelbook.ir._intervals import hull
from kernelbook.ir._linear import Linear, Unknown, anything, derived, result_of
from kernelbook.ir._nodes import (
    Access,
    Atomic,
    Block,
    Const,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Loop,
    Set,
    Slot,
    Statement,
    Store,
    Value,
    assigned_slots,
)
from kernelbook.ir._program import Program
from kernelbook.ir._scoped import ScopedDict
from kernelbook.ir._source import Span
from kernelbook.ir._trips import Trips
from kernelbook.ir._work import bytes_of, flops_of

_ENDLESS = 1 << 256
"""Stands for an amount that the data decides."""
_FAR_BYTES, _FAR_ELEMENTS = 64, 8
"""Nearer than either, as a pixel's channels are, neighbours share most of what is fetched."""

_Tally = Counter[Hashable]
"""What one thread does: `"flops"`, and bytes under `(Load, buffer)` and `(Store, buffer)`."""


@dataclass(frozen=True)
class StridedAccess:
    array: str
    span: Span
    bytes_apart: int
    bytes_each: int


@dataclass(frozen=True)
class Cost:
    bytes: int
    """The least traffic: what is read of each buffer, once, and what is written."""
    flops: float | None
    flops_are_exact: bool
    strides: tuple[StridedAccess, ...]


def cost_of(
    program: Program,
    grid: Sequence[int],
    unit: Sequence[int],
    known: Mapping[Value, int],
    buffer_bytes: Sequence[int],
) -> Cost:
    """`unit` is the shape of the threads that run together. Behind a branch that the numbers do
    not decide, the dearer side counts."""
    threads = math.prod(grid)
    if not threads:
        return Cost(0, 0.0, True, ())
    walker = _Walker(program, _inputs(program, grid, unit, known))
    tally: _Tally = Counter()
    walker.body(program.body, tally)
    traffic = sum(
        min(size, threads * tally[way, buffer])
        for buffer, size in zip(program.buffers, buffer_bytes, strict=False)
        for way in (Load, Store)
    )
    flops = float(threads * tally["flops"]) if tally["flops"] < _ENDLESS else None
    exact = flops is not None and walker.is_exact
    return Cost(traffic, flops, exact, tuple(walker.strides.values()))


def _inputs(
    program: Program, grid: Sequence[int], unit: Sequence[int], known: Mapping[Value, int]
) -> dict[Value, Linear]:
    inputs = program.inputs
    values = {value: anything(value.type, 0) for value in inputs.all}
    values |= {value: Linear(int(number)) for value, number in known.items()}
    lane_axis = max((axis for axis, size in enumerate(unit) if size > 1), default=None)
    for axis, extent in enumerate(grid):
        size, stride = program.group[axis] if program.group else 1, int(axis == lane_axis)
        values[inputs.grid[axis]] = Linear(extent)
        values[inputs.thread[axis]] = Linear.of(Unknown((0, extent - 1), stride, False))
        values[inputs.local[axis]] = Linear.of(Unknown((0, size - 1), stride, False))
        values[inputs.group[axis]] = Linear.of(Unknown((0, (extent - 1) // size), 0, False))
    return values


class _Walker:
    """Visits each statement once, for all threads and all trips of its loops."""

    def __init__(self, program: Program, inputs: dict[Value, Linear]) -> None:
        self.is_exact = True
        self.strides: dict[Hashable, StridedAccess] = {}
        self._program = program
        self._values = inputs
        self._definitions = {v: s for s in program.statements for v in s.results}
        self._slots: ScopedDict[Slot, Linear] = ScopedDict()
        self._branches: list[Linear] = []
        """The undecided conditions around the present statement."""
        self._exits: dict[Label, bool] = {}
        """The regions that some threads may have left by now, and whether data decided that."""

    def _of(self, value: Value) -> Linear:
        if isinstance(value, Const):
            return anything(value.type, 0) if value.type.is_float else Linear(int(value.value))
        return self._values[value]

    def _held(self, slot: Slot) -> Linear:
        return self._slots.get(slot) or anything(slot.type)

    def _forget(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            self._slots[slot] = None

    def body(self, statements: Sequence[Statement], tally: _Tally) -> bool:
        """Whether control can reach the end."""
        for statement in statements:
            if flops := flops_of(statement):
                tally["flops"] += flops
                self.is_exact &= not (self._branches or self._exits)
            match statement:
                case Let(result, _, args):
                    self._values[result] = result_of(statement, [self._of(arg) for arg in args])
                case Get(result, slot):
                    self._values[result] = self._held(slot)
                case Set(slot, value):
                    self._slots[slot] = self._of(value)
                case Access():
                    self._access(statement, tally)
                case Exit(label):
                    by_data = any(branch.from_data for branch in self._branches)
                    self._exits[label] = by_data or any(self._exits.values())
                    return False
                case If():
                    if not self._if(statement, tally):
                        return False
                case Block():
                    self._block(statement, tally)
                case Loop():
                    self._loop(statement, tally)
                case _:
                    self._values |= {value: anything(value.type) for value in statement.results}
        return True

    def _access(self, access: Access, tally: _Tally) -> None:
        at = access.at
        stride = self._of(at.index).stride
        same = stride == 0 and isinstance(access, Load) and at.buffer.space != "local"
        self._values |= {v: anything(v.type, 0 if same else None) for v in access.results}
        if at.buffer.space != "global":
            return
        ways = (Load, Store) if isinstance(access, Atomic) else (type(access),)
        each = bytes_of(access) // len(ways)
        tally.update({(way, at.buffer): each for way in ways})
        apart = abs(stride or 0) * at.step
        if apart >= max(_FAR_BYTES, _FAR_ELEMENTS * max(each, at.buffer.element.size)):
            array = getattr(at.through, "name", at.buffer.name)
            span = access.span or self._program.span
            found = StridedAccess(array, span, apart, each)
            self.strides.setdefault((array, span.source, span.line), found)

    def _if(self, statement: If, tally: _Tally) -> bool:
        condition = self._of(statement.condition)
        if condition.constant is not None:
            return self.body(statement.bodies[not condition.constant], tally)
        dearer: _Tally = Counter()
        ends, mark = [], self._slots.mark()
        self._branches.append(condition)
        for body in statement.bodies:
            side: _Tally = Counter()
            if self.body(body, side):
                ends.append(self._slots.changes(mark))
            self._slots.rewind(mark)
            dearer |= side
        self._branches.pop()
        tally.update(dearer)
        for slot in {slot: None for end in ends for slot in end}:
            options = [
                (end[slot] or anything(slot.type)) if slot in end else self._held(slot)
                for end in ends
            ]
            either = hull(options[0].bounds, options[-1].bounds)
            self._slots[slot] = derived(either, [condition, *options]) if ends[1:] else options[0]
        return bool(ends)

    def _block(self, block: Block, tally: _Tally) -> None:
        self.body(block.body, tally)
        if self._exits.pop(block.label, None) is not None:
            self._forget(assigned_slots(block.body))

    def _loop(self, loop: Loop, tally: _Tally) -> None:
        changed = assigned_slots(loop.body)
        trips = Trips(loop, self._definitions, self._of, self._values.__contains__)
        starts = {slot: self._held(slot) for slot in changed}
        for slot, start in starts.items():
            self._slots[slot] = trips.follow(slot, start)
        outer_exits, self._exits = self._exits, {}
        outer_branches, self._branches = self._branches, []
        head: _Tally = Counter()
        rest: _Tally = Counter()
        count = None
        for statement in loop.body:
            if count is None and (count := trips.count(statement)) is not None:
                if count[1] == 0:
                    break
            elif not self.body([statement], head if count is None else rest):
                break
        fewest, most = count or (0, _ENDLESS)
        if any(self._exits.values()):
            most = _ENDLESS
        if head["flops"] or rest["flops"]:
            self.is_exact &= fewest == most and not (self._exits or outer_exits or outer_branches)
        for part, times in ((head, most + 1), (rest, most)):
            tally.update({key: min(amount * times, _ENDLESS) for key, amount in part.items()})
        self._exits.pop(loop.label, None)
        self._branches = outer_branches
        for label, by_data in outer_exits.items():
            self._exits[label] = by_data or self._exits.get(label, False)
        self._forget(changed)
