"""Makes a program count how often each of its lines runs, and on how many lanes.

Statements that always run equally often share a counter, whose lines, bytes and flops are known
beforehand. A thread counts in variables, and adds them to a buffer when it ends. There a count is
two words, since not every device has 64-bit atomics: a remainder, and a number of laps.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import (
    Address,
    Atomic,
    Block,
    Buffer,
    Label,
    Loop,
    Mark,
    Print,
    Slot,
    Statement,
    Subgroup,
    Value,
    leaves,
)
from kernelbook.ir._program import Program
from kernelbook.ir._source import Source, Span
from kernelbook.ir._types import I32, U32
from kernelbook.ir._work import bytes_of, flops_of

_LAP_BITS = 24
"""A variable stays below a lap, so that its sum over 128 lanes fits a word."""
_COPIES = 64
"""Of every count, so that threads far apart seldom wait for the same word."""
_THREADS_SHARING_BITS = 10


class CountedLine(NamedTuple):
    span: Span
    executions: int
    bytes: int
    flops: int
    lane_slots: int


@dataclass(eq=False)
class _Stretch:
    """Statements that a thread runs all of, or none."""

    body: list[Statement]
    start: int
    """Where it begins in that list."""
    in_loop: bool
    marks: Counter[int] = field(default_factory=Counter)
    bytes: Counter[int] = field(default_factory=Counter)
    flops: Counter[int] = field(default_factory=Counter)
    """These three are by place in `_Lines.spans`."""


def _file_of(source: Source) -> Hashable:
    """Functions of one cell may each have a `Source` of their own."""
    return source.label, source.line_offset, tuple(source.lines)


class _Lines:
    def __init__(self, spans: Sequence[Span]) -> None:
        files = {source: _file_of(source) for source in {span.source: None for span in spans}}
        by_file: dict[Hashable, dict[int, Span]] = defaultdict(dict)
        for span in spans:
            by_file[files[span.source]].setdefault(span.line, span)
        self.spans: list[Span] = []
        ranges = {}
        for file, found in by_file.items():
            ranges[file] = len(self.spans), len(self.spans) + len(found)
            self.spans += [found[line] for line in sorted(found)]
        self._ranges = {source: ranges[file] for source, file in files.items()}

    def place_of(self, span: Span | None) -> int:
        """That of the statement which holds `span`, and may have begun on an earlier line."""
        if span is None or span.source not in self._ranges:
            return 0
        first, end = self._ranges[span.source]
        return max(first, bisect_right(self.spans, span.line, first, end, key=lambda s: s.line) - 1)


class LineCounter:
    def __init__(self, marked: Program, *, with_lanes: bool) -> None:
        """`with_lanes`: the device has subgroup operations."""
        self._lines = _Lines(marked.lines)
        self._with_lanes = with_lanes
        self._buffer = Buffer("counts", "global", U32)
        self._stretches: list[_Stretch] = []
        self._slots: list[Slot] = []
        """For each stretch its executions and then, with lanes, its lane slots."""
        self._copy = Slot(I32, "copy")
        """Where the thread's copy of the counts begins."""
        self._build = build = Builder()
        build.span = marked.span
        body = self._counted(marked.body, in_loop=False)
        *outer_axes, last_axis = marked.inputs.thread
        copy = build.op("shr", last_axis, _THREADS_SHARING_BITS)
        for index in outer_axes:
            copy = build.op("xor", copy, index)
        copy = build.op("and", copy, _COPIES - 1)
        build.set(self._copy, build.op("mul_exact", copy, len(self._slots)))
        for slot in self._slots:
            build.set(slot, 0)
        build.add(Block(marked.label, body))
        self._hand_in()
        buffers = (*marked.buffers, self._buffer)
        self.program = replace(marked, body=build.body, label=Label(marked.name), buffers=buffers)
        """It takes one more buffer, of `nbytes` zeros, and does not print."""
        self.nbytes = max(len(self._slots), 1) * _COPIES * 8

    def read(self, contents: np.ndarray[Any, Any]) -> list[CountedLine]:
        """What the buffer's bytes say after a launch."""
        words = contents.view(np.uint32).reshape(_COPIES, -1, 2).sum(axis=0, dtype=np.uint64)
        counts = iter(remainder + (laps << _LAP_BITS) for remainder, laps in words.tolist())
        totals = [[0, 0, 0, 0] for _ in self._lines.spans]
        for stretch in self._stretches:
            runs, lane_slots = next(counts), next(counts) if self._with_lanes else 0
            columns = stretch.marks, stretch.bytes, stretch.flops, stretch.marks
            for column, amounts in enumerate(columns):
                for place, amount in amounts.items():
                    totals[place][column] += amount * (lane_slots if column == 3 else runs)
        pairs = zip(self._lines.spans, totals, strict=True)
        return [CountedLine(span, *numbers) for span, numbers in pairs]

    def _counted(
        self, statements: Sequence[Statement], in_loop: bool, outer: _Stretch | None = None
    ) -> list[Statement]:
        """The first of them carry on with `outer`, if there is one."""
        body: list[Statement] = []
        stretch = outer or _Stretch(body, 0, in_loop)
        for statement in statements:
            if statement.bodies:
                repeats = in_loop or isinstance(statement, Loop)
                carried = stretch if isinstance(statement, Block) else None
                bodies = [self._counted(nested, repeats, carried) for nested in statement.bodies]
                body.append(statement.with_bodies(bodies))
                if leaves(statement):
                    stretch = _Stretch(body, len(body), in_loop)
                continue
            self._note(statement, stretch)
            if not isinstance(statement, Mark | Print):
                body.append(statement)
        return body

    def _note(self, statement: Statement, stretch: _Stretch) -> None:
        for amounts, amount in (
            (stretch.marks, int(isinstance(statement, Mark))),
            (stretch.bytes, bytes_of(statement)),
            (stretch.flops, flops_of(statement)),
        ):
            if amount:
                if not (stretch.marks or stretch.bytes or stretch.flops):
                    self._give_counter(stretch)
                amounts[self._lines.place_of(statement.span)] += amount

    def _give_counter(self, stretch: _Stretch) -> None:
        build = self._build
        self._stretches.append(stretch)
        with build.into([]) as counting:
            amounts: list[Value] = [build.const(U32, 1)]
            if self._with_lanes:
                size = build.cast(self._across_lanes("size"), U32)
                amounts.append(build.select(self._leads(), size, 0))
            for amount in amounts:
                self._count(amount, stretch.in_loop)
        stretch.body[stretch.start : stretch.start] = counting

    def _count(self, amount: Value, in_loop: bool) -> None:
        build, number, slot = self._build, len(self._slots), Slot(U32, "count")
        self._slots.append(slot)
        if not in_loop:
            build.set(slot, amount)
            return
        total = build.op("add", build.get(slot), amount)
        build.set(slot, build.op("and", total, (1 << _LAP_BITS) - 1))
        with build.when(build.op("le", 1 << _LAP_BITS, total)):
            self._add(build.get(self._copy), number, build.const(U32, 1), to_laps=True)

    def _hand_in(self) -> None:
        build = self._build
        copy, *totals = map(build.get, (self._copy, *self._slots))
        leads: Value = build.all([])
        if self._with_lanes:
            # All before any branch, after which a GPU need not bring the same lanes together.
            leads, copy = self._leads(), self._across_lanes("min", copy)
            totals = [self._across_lanes("add", total) for total in totals]
        with build.when(leads):
            for number, total in enumerate(totals):
                with build.when(build.op("ne", total, 0)):
                    before = self._add(copy, number, total, to_laps=False)
                    with build.when(build.op("lt", build.op("add", before, total), total)):
                        self._add(copy, number, build.const(U32, 1 << 32 - _LAP_BITS), to_laps=True)

    def _add(self, copy: Value, number: int, amount: Value, *, to_laps: bool) -> Value:
        build, before = self._build, Value(U32, "before")
        index = build.op("add_exact", copy, number)
        build.add(Atomic(Address(self._buffer, index, 8, (4 * to_laps,)), before, "add", (amount,)))
        return before

    def _leads(self) -> Value:
        """True in one of the active lanes."""
        lane = self._across_lanes("lane")
        return self._build.op("eq", lane, self._across_lanes("min", lane))

    def _across_lanes(self, op: str, *args: Value) -> Value:
        result = Value(args[0].type if args else I32)
        self._build.add(Subgroup(result, op, args))
        return result
