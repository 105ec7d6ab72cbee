"""Checks that a program obeys the IR's rules. A failure is a bug in a front end or a pass."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.ir._nodes import (
    Access,
    Atomic,
    Check,
    Const,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Region,
    Set,
    Statement,
    Store,
    Value,
)
from kernelbook.ir._ops import CONVERSIONS, OPS
from kernelbook.ir._program import Program
from kernelbook.ir._types import BOOL, I32, I64


class InvalidProgram(AssertionError):
    pass


def validate(program: Program) -> None:
    _body(program.body, set(program.inputs.all), [program.label])


def _body(body: Sequence[Statement], visible: set[Value], labels: list[Label]) -> None:
    defined: list[Value] = []
    for statement in body:
        if not all(isinstance(value, Const) or value in visible for value in statement.operands):
            raise InvalidProgram(f"an operand is out of scope in {statement}")
        if isinstance(statement, Exit) and statement.label not in labels:
            raise InvalidProgram(f"no region encloses {statement}")
        if not _well_typed(statement):
            raise InvalidProgram(f"wrong types in {statement}")
        inner = [*labels, statement.label] if isinstance(statement, Region) else labels
        for nested in statement.bodies:
            _body(nested, visible, inner)
        defined += statement.results
        visible.update(statement.results)
    visible.difference_update(defined)


def _well_typed(statement: Statement) -> bool:
    if isinstance(statement, Access) and statement.at.index.type not in (I32, I64):
        return False
    match statement:
        case Let(result, "select", (condition, a, b)):
            return condition.type is BOOL and a.type is b.type is result.type
        case Let(result, op, args) if op in CONVERSIONS:
            return len(args) == 1 and (op != "bitcast" or args[0].type.size == result.type.size)
        case Let(result, op, args):
            entry, scalar = OPS[op], args[0].type
            return (
                len(args) == entry.arity
                and scalar.dtype.kind in entry.kinds
                and all(arg.type is scalar for arg in args)
                and result.type is (BOOL if entry.compares else scalar)
            )
        case Get(value, slot) | Set(slot, value):
            return value.type is slot.type
        case If(condition) | Check(condition):
            return condition.type is BOOL
        case Load(at, values) | Store(at, values):
            return len(values) == len(at.offsets)
        case Atomic(_, result, _, args):
            return all(arg.type is result.type for arg in args)
    return True
