"""Puts a kernel's control flow in a form that FXC, Windows' HLSL compiler, gets right."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import (
    Atomic,
    Barrier,
    Block,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Loop,
    Poll,
    Region,
    Set,
    Slot,
    Statement,
    Value,
    leaves,
    walk,
)
from kernelbook.ir._program import Program
from kernelbook.ir._types import BOOL
from kernelbook.ir.passes._exits import single_level_exits

AGREED = "agreed"
"""The operation that gives each thread the condition of its group's first."""


def body_for_fxc(program: Program) -> list[Statement]:
    """It has no `return`, as FXC loses some of those that are inside two loops or blocks."""
    label = Label()
    block = Block(label, _relabelled(program.body, program.label, label))
    body = single_level_exits([block], program.label)
    body = _with_agreed_conditions(body, program) if program.has_barriers else body
    build = Builder()
    always = build.op("lt", program.inputs.ticket, 1 << 31)
    return build.body + _with_doubtful_exits(body, always, in_loop=False)


def _with_doubtful_exits(
    body: Sequence[Statement], always: Value, *, in_loop: bool
) -> list[Statement]:
    """FXC recurses without end on some loops with a branch that it can see always leaves."""
    return [
        If(always, [statement], [])
        if in_loop and isinstance(statement, Exit)
        else statement.with_bodies(
            [
                _with_doubtful_exits(nested, always, in_loop=in_loop or isinstance(statement, Loop))
                for nested in statement.bodies
            ]
        )
        for statement in body
    ]


def _with_agreed_conditions(body: list[Statement], program: Program) -> list[Statement]:
    """Shows that a whole group reaches each barrier.

    The front ends have proved it, but FXC takes as varying whatever comes from a writable array, or
    from a loop that a look at the mailbox may end. It trusts shared memory, so such a condition
    goes through that.
    """
    deciding = _deciding(body, barrier_follows=False)
    doubted = _Doubts(program, deciding).settle(body)

    def rewritten(statements: Sequence[Statement]) -> list[Statement]:
        result: list[Statement] = []
        for old in statements:
            new = old.with_bodies([rewritten(nested) for nested in old.bodies])
            if isinstance(old, If) and old in deciding and old.condition in doubted:
                result.append(Let(agreed := Value(BOOL, AGREED), AGREED, (old.condition,)))
                new = If(agreed, *new.bodies)
            result.append(new)
        return result

    return rewritten(body)


def _relabelled(body: Sequence[Statement], old: Label, new: Label) -> list[Statement]:
    return [
        Exit(new)
        if isinstance(statement, Exit) and statement.label is old
        else statement.with_bodies([_relabelled(nested, old, new) for nested in statement.bodies])
        for statement in body
    ]


def _waits(statement: Statement) -> bool:
    return any(isinstance(inner, Barrier) for inner in walk([statement]))


def _deciding(body: Sequence[Statement], barrier_follows: bool) -> set[If]:
    """The branches that hold a barrier, or may skip one by leaving the innermost region."""
    found: set[If] = set()
    for statement in reversed(body):
        waits = _waits(statement)
        if isinstance(statement, Region) and waits:
            found |= _deciding(statement.body, barrier_follows=isinstance(statement, Loop))
        elif isinstance(statement, If) and (waits or (barrier_follows and leaves(statement))):
            found.add(statement)
            for nested in statement.bodies:
                found |= _deciding(nested, barrier_follows)
        barrier_follows |= waits
    return found


class _Doubts:
    """What may be the same in a whole group, though FXC would not believe it."""

    def __init__(self, program: Program, deciding: set[If]) -> None:
        self._written, self._deciding = program.written, deciding
        self._doubted: set[Value | Slot | Label] = set()

    def settle(self, body: Sequence[Statement]) -> set[Value | Slot | Label]:
        count = -1
        while count < (count := len(self._doubted)):
            self._visit(body, Label(), in_doubt=False)
        return self._doubted

    def _visit(self, body: Sequence[Statement], region: Label, in_doubt: bool) -> None:
        doubted = self._doubted
        for statement in body:
            inherits = not doubted.isdisjoint(statement.operands)
            match statement:
                case Region(label, nested):
                    self._visit(nested, label, in_doubt or label in doubted)
                case If():
                    parts = inherits and statement not in self._deciding
                    for nested in statement.bodies:
                        self._visit(nested, region, in_doubt or parts)
                case Poll(lockstep=False):
                    doubted.add(region)
                case Exit(label) if in_doubt:
                    doubted.add(label)
                case Set(slot) if in_doubt or inherits:
                    doubted.add(slot)
                case Get(result, slot) if slot in doubted:
                    doubted.add(result)
                case Load(at, values) if at.buffer in self._written and at.buffer.space != "shared":
                    doubted.update(values)
                case _ if inherits or isinstance(statement, Atomic):
                    doubted.update(statement.results)
