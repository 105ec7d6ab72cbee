"""Appends statements to a body, folding what is constant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from kernelbook.ir._nodes import (
    Const,
    Exit,
    Get,
    If,
    Label,
    Let,
    Number,
    Region,
    Set,
    Slot,
    Statement,
    Value,
)
from kernelbook.ir._ops import OPS, evaluate, wrap
from kernelbook.ir._source import Span
from kernelbook.ir._types import BOOL, Scalar

_NEUTRAL = {"add": 0, "add_exact": 0, "mul": 1, "mul_exact": 1, "or": 0, "xor": 0}
_NEUTRAL_ON_THE_RIGHT = {
    "sub": 0, "sub_exact": 0, "floordiv": 1, "shl": 0, "shr": 0, "shift_left": 0, "shift_right": 0,
}  # fmt: skip


def fold(op: str, result: Scalar, args: Sequence[Value]) -> Value | None:
    """An existing value or a constant that equals this operation, if one is plain to see."""
    known = [arg.value for arg in args if isinstance(arg, Const)]
    if len(known) == len(args):
        return Const(result, value=evaluate(op, result, args[-1].type, known))
    if op == "select":
        if isinstance(args[0], Const):
            return args[1] if args[0].value else args[2]
        return args[1] if args[1] is args[2] else None
    if len(known) != 1 or len(args) != 2 or result.is_float:
        return None
    constant, other = args if isinstance(args[0], Const) else reversed(args)
    if result is BOOL and op in ("and", "or"):
        return other if known[0] == (op == "and") else constant
    if known[0] == _NEUTRAL.get(op):
        return other
    if constant is args[1] and known[0] == _NEUTRAL_ON_THE_RIGHT.get(op):
        return other
    return None


class Builder:
    def __init__(self) -> None:
        self.body: list[Statement] = []
        self.span: Span | None = None
        self.count = 0
        self.depth = 0

    def add(self, statement: Statement) -> None:
        statement.span = statement.span or self.span
        self.count += 1
        self.body.append(statement)

    @staticmethod
    def const(scalar: Scalar, number: Number) -> Const:
        return Const(scalar, value=wrap(scalar, number))

    def let(self, op: str, result: Scalar, *args: Value) -> Value:
        folded = fold(op, result, args)
        if folded is not None:
            return folded
        value = Value(result)
        self.add(Let(value, op, args))
        return value

    def op(self, op: str, *args: Value | Number) -> Value:
        """Plain numbers take the type of the other operands."""
        scalar = next(arg.type for arg in args if isinstance(arg, Value))
        values = [arg if isinstance(arg, Value) else self.const(scalar, arg) for arg in args]
        return self.let(op, BOOL if OPS[op].compares else scalar, *values)

    def select(self, condition: Value, a: Value | Number, b: Value | Number) -> Value:
        scalar = next(arm.type for arm in (a, b) if isinstance(arm, Value))
        arms = [arm if isinstance(arm, Value) else self.const(scalar, arm) for arm in (a, b)]
        return self.let("select", scalar, condition, *arms)

    def all(self, conditions: Sequence[Value]) -> Value:
        true: Value = self.const(BOOL, True)
        return reduce(lambda a, b: self.op("and", a, b), conditions, true)

    def cast(self, value: Value, to: Scalar) -> Value:
        if value.type is to:
            return value
        if to is BOOL:
            return self.op("ne", value, 0)
        if value.type is BOOL:
            return self.select(value, self.const(to, 1), 0)
        return self.let("cast", to, value)

    def bitcast(self, value: Value, to: Scalar) -> Value:
        if value.type is to or (value.type.is_integer and to.is_integer):
            return self.cast(value, to)
        # Never folded: a Python float would not keep a NaN's payload.
        result = Value(to)
        self.add(Let(result, "bitcast", (value,)))
        return result

    def get(self, slot: Slot) -> Value:
        value = Value(slot.type, slot.name)
        self.add(Get(value, slot))
        return value

    def set(self, slot: Slot, value: Value | Number) -> None:
        self.add(Set(slot, value if isinstance(value, Value) else self.const(slot.type, value)))

    def exit_if(self, condition: Value, label: Label) -> None:
        self.add(If(condition, [Exit(label, span=self.span)]))

    @contextmanager
    def into(self, body: list[Statement]) -> Iterator[list[Statement]]:
        outer, self.body = self.body, body
        self.depth += 1
        try:
            yield body
        finally:
            self.body = outer
            self.depth -= 1

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        statement = If(condition, [])
        self.add(statement)
        with self.into(statement.then):
            yield

    @contextmanager
    def region(self, kind: type[Region], name: str = "") -> Iterator[Label]:
        statement = kind(Label(name), [])
        self.add(statement)
        with self.into(statement.body):
            yield statement.label
