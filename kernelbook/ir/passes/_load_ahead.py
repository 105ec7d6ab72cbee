"""Lets a loop that only reads have the loads of several trips in flight at once.

A GPU's compiler does that by unrolling, but moves no load above a check or a poll. So such a loop
gets others before it, which make a batch of trips at a time. A batch changes nothing until
all of its tests have passed, and at the first that fails it leaves the rest to the original loop.
That one makes the last few trips, and reports any fault.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import (
    Check,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Loop,
    Poll,
    Set,
    Slot,
    Statement,
    Value,
    walk,
)
from kernelbook.ir._work import bytes_of
from kernelbook.ir.passes._rewrite import rewrite

_BATCHES = {4: (8, 2), 8: (4,), 16: (2,)}
"""By the most words that a trip loads, each of which takes a register: the trips of each batch."""
_LONGEST_TRIP = 64
"""A longer one has enough work of its own to hide its loads behind."""
_MOST_LOOPS = 16


def load_ahead(body: list[Statement]) -> list[Statement]:
    def rule(build: Builder, loop: Statement, _: Statement) -> Sequence[Value] | None:
        for trips in _batches_for(loop) if isinstance(loop, Loop) else ():
            if batched := _batched(loop.bodies[0], trips):
                build.add(batched)
        return None

    loops = sum(isinstance(statement, Loop) for statement in walk(body))
    return rewrite(body, rule) if 0 < loops <= _MOST_LOOPS else body


def _batches_for(loop: Loop) -> Sequence[int]:
    if len(loop.body) > _LONGEST_TRIP or not any(isinstance(s, Check | Poll) for s in loop.body):
        return ()
    words = sum(bytes_of(s) for s in loop.body if isinstance(s, Load)) / 4
    return next((batches for most, batches in _BATCHES.items() if 0 < words <= most), ())


def _batched(body: Sequence[Statement], trips: int) -> Loop | None:
    """None if the loop does more than read, or if what it reads decides when it ends."""
    batch = _Batch()
    if not all(batch.add(statement) for _ in range(trips) for statement in body):
        return None
    polls = [Poll(s.site, span=s.span) for s in body if isinstance(s, Poll)]
    stages = [statement for _, stage in sorted(batch.stages.items()) for statement in stage]
    sets = [Set(slot, value) for slot, value in batch.held.items()]
    return Loop(batch.label, [*polls, *stages, *sets])


class _Batch:
    """Sorts statements by how many loads they wait for: loads at odd stages, the rest at even.

    A load thus moves above the checks of indices that are loaded at its own stage or later. Those
    tell nothing of its index, so no proof can have relied on them. Any other test might.
    """

    def __init__(self) -> None:
        self.label = Label()
        self.stages: dict[int, list[Statement]] = defaultdict(list)
        self.held: dict[Slot, Value] = {}
        self._copies: dict[Value, Value] = {}
        self._ready: dict[Value, int] = {}

    def add(self, original: Statement) -> bool:
        statement = original.renamed(lambda value: self._copies.get(value, value))
        stage = max((self._ready.get(value, 0) for value in statement.operands), default=0)
        build = Builder()
        build.span = statement.span
        match statement:
            case Get(result, slot):
                self._copies[result] = self.held[slot] = self.held.get(slot) or build.get(slot)
            case Set(slot, value):
                self.held[slot] = value
            case Let(result, op, args):
                build.add(Let(self._copy(result, stage), op, args))
            case Load(at, values):
                build.add(Load(at, tuple(self._copy(value, stage + 2) for value in values)))
                stage += 1
            case If(leaves, [Exit()], []) if stage == 0:
                build.exit_if(leaves, self.label)
            case Check(ok, site) if stage == 0 or site.kind == "index":
                stage = self._ready.get(ok, 0)
                build.exit_if(build.op("not", ok), self.label)
            case Poll():
                pass
            case _:
                return False
        self.stages[stage] += build.body
        return True

    def _copy(self, value: Value, stage: int) -> Value:
        copy = self._copies[value] = Value(value.type, value.name)
        self._ready[copy] = stage
        return copy
