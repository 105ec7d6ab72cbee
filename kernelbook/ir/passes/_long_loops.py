"""Makes long loops endable, and catches drivers that end them on their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import (
    Barrier,
    Block,
    Check,
    Label,
    Loop,
    Poll,
    Site,
    Slot,
    Statement,
    Value,
    walk,
)
from kernelbook.ir._program import Program
from kernelbook.ir._source import Span
from kernelbook.ir._types import I32
from kernelbook.ir.passes._rewrite import rewrite

POLL_INTERVAL = 1024
"""Iterations between two looks at the mailbox."""
_BRIEF_THREAD = 1 << 24
"""Statements that one thread runs in well under a second on any device."""
_BRIEF_LOOP = 1 << 13
_CANARY_TRIPS = 8
"""More than an optimiser peels off a loop."""


@dataclass(frozen=True)
class Effort:
    """The most that one thread does. A loop of unknown length counts as POLL_INTERVAL trips."""

    statements: int
    iterations: int
    bounded: bool


class LoopCosts:
    def __init__(self, program: Program) -> None:
        self._tree = self._nest(program.body)

    def _nest(self, body: Sequence[Statement]) -> _Nest:
        nest = _Nest(0, {})
        pending = list(body)
        while pending:
            statement = pending.pop()
            nest.statements += 1
            if isinstance(statement, Loop):
                nest.loops[statement.label] = self._nest(statement.body)
            else:
                pending += [inner for nested in statement.bodies for inner in nested]
        return nest

    def assess(self, trips: Mapping[Label, int], budget: int) -> tuple[Effort, frozenset[Label]]:
        """A thread's effort, and the loops that need a `Poll`."""
        long_loops = set()

        def effort(nest: _Nest) -> Effort:
            statements, iterations, bounded = nest.statements, 0, True
            for label, inner in nest.loops.items():
                once, count = effort(inner), trips.get(label, POLL_INTERVAL)
                ends = label in trips and once.bounded
                if not label.surely_ends and (not ends or count * once.statements > _BRIEF_LOOP):
                    long_loops.add(label)
                statements += count * once.statements
                iterations += count * (1 + once.iterations)
                bounded &= ends
            return Effort(statements, iterations, bounded)

        total = effort(self._tree)
        brief = total.bounded and total.statements <= _BRIEF_THREAD and total.iterations < budget
        return total, frozenset(() if brief else long_loops)


@dataclass
class _Nest:
    statements: int
    loops: dict[Label, _Nest]


def _over_budget(_: object) -> str:
    return (
        "a thread used up its loop budget, so this loop was ended. If it is not endless, raise "
        "`kb.device().loop_budget`"
    )


def insert_polls(body: list[Statement], labels: frozenset[Label]) -> list[Statement]:
    def rule(build: Builder, loop: Statement, _: Statement) -> Sequence[Value] | None:
        if not (isinstance(loop, Loop) and loop.label in labels):
            return None
        lockstep = any(isinstance(statement, Barrier) for statement in walk(loop.body))
        poll = Poll(Site("fault", loop.span, _over_budget), lockstep, span=loop.span)
        build.add(loop.with_bodies([[poll, *loop.body]]))
        return ()

    return rewrite(body, rule) if labels else body


def cut_loop_site(span: Span | None, limit: int) -> Site:
    def describe(_: object) -> str:
        return (
            f"the driver silently ends a thread's loops after {limit:,} iterations in all, and "
            "this launch needs more. Use the cpu backend or a newer Mesa, or split the work"
        )

    return Site("fault", span, describe)


def detect_cut_loops(program: Program, limit: int) -> Program:
    """Ends the program with a loop of a few trips, and checks that it made them all.

    Some software drivers give a thread `limit` iterations in all, after which every loop silently
    runs once. The trip count comes from the grid, so that no optimiser can know it.
    """
    loops = [statement for statement in program.statements if isinstance(statement, Loop)]
    span = (program.polls or loops)[0].span
    build = Builder()
    build.add(Block(program.label, program.body))
    count = Slot(I32, "trips")
    wanted = build.op("add", build.op("and", program.inputs.grid[0], 1), _CANARY_TRIPS)
    build.set(count, 0)
    with build.region(Loop) as label:
        made = build.op("add", build.get(count), 1)
        build.set(count, made)
        build.exit_if(build.op("le", wanted, made), label)
    build.add(Check(build.op("eq", build.get(count), wanted), cut_loop_site(span, limit)))
    return replace(program, body=build.body, label=Label())
