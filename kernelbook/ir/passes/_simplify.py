"""Forwards variables, folds constants, shares repeated work and drops what nothing needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from kernelbook.ir._builder import fold
from kernelbook.ir._nodes import (
    Access,
    Block,
    Check,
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
    Subgroup,
    Value,
    assigned_slots,
    walk,
)
from kernelbook.ir._scoped import ScopedDict


def simplify(body: list[Statement], label: Label) -> list[Statement]:
    return remove_dead_code(_Forwarder().body(_without_idle_exits(body, {label})))


def _without_idle_exits(body: Sequence[Statement], next_up: set[Label]) -> list[Statement]:
    """Drops exits to where control would go anyway, and the blocks that nothing then leaves."""
    result: list[Statement] = []
    for statement in body:
        ends = next_up if statement is body[-1] else set()
        if isinstance(statement, Exit):
            return result if statement.label in next_up else [*result, statement]
        if isinstance(statement, Block):
            inner = _without_idle_exits(_last_exit_as_else(statement), ends | {statement.label})
            if any(isinstance(s, Exit) and s.label is statement.label for s in walk(inner)):
                result.append(statement.with_bodies([inner]))
            else:
                result += inner
        elif statement.bodies:
            ends = set() if isinstance(statement, Loop) else ends
            bodies = [_without_idle_exits(nested, ends) for nested in statement.bodies]
            result.append(statement.with_bodies(bodies))
        else:
            result.append(statement)
    return result


def _last_exit_as_else(block: Block) -> list[Statement]:
    """`if c: return a` and then `return b` is a plain choice, which lanes make without a jump."""
    body = block.body
    for at in reversed(range(len(body))):
        match body[at]:
            case If(condition, [*_, Exit(label)] as then, []) if label is block.label:
                return [*body[:at], If(condition, then, body[at + 1 :], span=body[at].span)]
            case statement if statement.bodies:
                break
    return body


def _leaves(body: Sequence[Statement]) -> bool:
    return bool(body) and isinstance(body[-1], Exit)


def _inside_its_buffer(access: Access) -> Access:
    """No sound thread uses a constant index out of range, but WGSL refuses to compile one."""
    at = access.at
    if not isinstance(at.index, Const):
        return access
    start = at.index.value * at.step
    if start >= 0 and (at.buffer.space == "global" or start < at.buffer.nbytes):
        return access
    return replace(access, at=replace(at, index=Const(at.index.type, value=0)))


class _Forwarder:
    def __init__(self) -> None:
        self._replaced: dict[Value, Value] = {}
        self._known: ScopedDict[Hashable, Value] = ScopedDict()
        """What each slot holds, what each operation gave, and which checks have passed."""

    def body(self, statements: Sequence[Statement]) -> list[Statement]:
        mark = self._known.mark()
        result: list[Statement] = []
        self._extend(result, statements)
        self._known.rewind(mark)
        return result

    def _rename(self, value: Value) -> Value:
        return self._replaced.get(value, value)

    def _extend(self, result: list[Statement], statements: Sequence[Statement]) -> None:
        for original in statements:
            if _leaves(result):
                return
            statement = original.renamed(self._rename)
            if isinstance(statement, If) and isinstance(statement.condition, Const):
                self._extend(result, statement.bodies[not statement.condition.value])
            elif statement.bodies:
                result.append(self._nested(statement))
            elif isinstance(statement, Access):
                result.append(_inside_its_buffer(statement))
            elif not self._redundant(statement):
                result.append(statement)

    def _nested(self, statement: Statement) -> Statement:
        if isinstance(statement, Loop):
            self._forget(statement.body)
        bodies = [self.body(nested) for nested in statement.bodies]
        for nested in bodies:
            if not (isinstance(statement, If) and _leaves(nested)):
                self._forget(nested)
        return statement.with_bodies(bodies)

    def _forget(self, body: Sequence[Statement]) -> None:
        for slot in assigned_slots(body):
            self._known[slot] = None

    def _redundant(self, statement: Statement) -> bool:
        match statement:
            case Let(result, op, args):
                folded = None if op == "bitcast" else fold(op, result.type, args)
                if folded is not None:
                    self._replaced[result] = folded
                    return True
                operands = [(a.type, repr(a.value)) if isinstance(a, Const) else a for a in args]
                return self._share((op, result.type, *operands), result)
            case Get(result, slot):
                return self._share(slot, result)
            case Set(slot, value):
                value.name = value.name or slot.name
                if self._known.get(slot) is value:
                    return True
                self._known[slot] = value
            case Check(ok):
                if (isinstance(ok, Const) and ok.value) or self._known.get(ok):
                    return True
                self._known[ok] = ok
        return False

    def _share(self, key: Hashable, result: Value) -> bool:
        earlier = self._known.get(key)
        if earlier is None:
            self._known[key] = result
            return False
        self._replaced[result] = earlier
        return True


def remove_dead_code(body: list[Statement]) -> list[Statement]:
    providers: dict[Value | Slot, list[Statement]] = defaultdict(list)
    parents: dict[Statement, Statement] = {}
    pending: list[Statement] = []
    for statement in walk(body):
        for nested in statement.bodies:
            parents.update(dict.fromkeys(nested, statement))
        if isinstance(statement, Set):
            providers[statement.slot].append(statement)
        elif isinstance(statement, Let | Get | Load | Subgroup):
            for value in statement.results:
                providers[value].append(statement)
        elif not isinstance(statement, If | Block):
            pending.append(statement)

    needed: set[Statement] = set()
    while pending:
        statement = pending.pop()
        if statement in needed:
            continue
        needed.add(statement)
        if statement in parents:
            pending.append(parents[statement])
        for source in (statement.slot,) if isinstance(statement, Get) else statement.operands:
            pending += providers.pop(source, ())

    def sweep(statements: Sequence[Statement]) -> list[Statement]:
        return [s.with_bodies([sweep(b) for b in s.bodies]) for s in statements if s in needed]

    return sweep(body)
