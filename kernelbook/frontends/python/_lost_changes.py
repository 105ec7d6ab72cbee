"""`f(a[i])` passes a copy, where Python passes the object. This refuses a change that is lost."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kernelbook.frontends.python._context import Context, Origin, Watch
from kernelbook.frontends.python._terms import Data, Row, Term, Tuple, Variable
from kernelbook.frontends.python._variables import rebound
from kernelbook.ir._nodes import (
    Exit,
    Get,
    If,
    Label,
    Let,
    Loop,
    Region,
    Set,
    Slot,
    Statement,
    Value,
    walk,
)
from kernelbook.ir._types import Scalar, Struct

_Live = set[Slot | Value]


@dataclass(frozen=True, eq=False)
class Copy(Data):
    """A vector, matrix or struct whose original lives on."""

    origin: Origin


def as_copy(ctx: Context, term: Term, origin: Origin) -> Term:
    if not isinstance(term, Data) or isinstance(term.type, Scalar):
        return term
    is_users = bool(ctx.frames) and not ctx.frame.is_library
    return Copy(term.type, term.leaves, origin) if is_users else term


def plain(term: Term) -> Term:
    return Data(term.type, term.leaves) if isinstance(term, Copy) else term


def roots(node: ast.expr) -> list[str]:
    """The names that Python would reach this expression's object through. A new one has none."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(whole) | ast.Subscript(whole):
            return roots(whole)
        case ast.IfExp(_, then, otherwise):
            return roots(then) + roots(otherwise)
        case (
            ast.Tuple(parts)
            | ast.List(parts)
            | ast.Call(ast.Name("enumerate" | "zip" | "reversed"), parts)
        ):
            return [name for part in parts for name in roots(part)]
    return []


def _parts(term: Term | None) -> Iterator[Slot | Value]:
    if isinstance(term, Tuple | Row):
        for item in term.items if isinstance(term, Tuple) else term.indices:
            yield from _parts(item)
    elif isinstance(term, Variable | Data):
        yield from term.slots if isinstance(term, Variable) else term.leaves


def watch(ctx: Context, name: str, origin: Origin) -> None:
    """From here on, notes the changes to the copy that this name holds."""
    frame = ctx.frame
    assert frame.flow is not None
    held = frame.flow[name]
    is_struct = isinstance(held, Variable) and isinstance(held.type, Struct)
    frame.watched[name] = Watch(origin, set(_parts(held)), is_struct)
    frame.flow.pop(rebound(name), None)


def note_change(ctx: Context, body: Sequence[Statement]) -> None:
    """`body` is one assignment in place, such as `v.x = 1` or `v += w`."""
    for frame in ctx.frames:
        for name, copy in frame.watched.items():
            sets = [s for s in walk(body) if isinstance(s, Set) and s.slot in copy.slots]
            if sets and rebound(name) not in (frame.flow or ()):
                copy.changes.append(sets)
                copy.has_drawn |= ctx.frame.is_library


def refuse_lost_changes(
    ctx: Context,
    names: Iterable[str],
    body: Sequence[Statement],
    result: Term | None = None,
    *,
    is_statement: bool = False,
) -> None:
    """Ends the watch on these names. `is_statement`: a call that is made only for its effects."""
    for name in names:
        copy = ctx.frame.watched.pop(name)
        is_checked = copy.changes and not copy.origin.allows_no_change
        used = _used_changes(ctx, copy, body, result) if is_checked else set()
        lost = [change for change in copy.changes if used.isdisjoint(change)]
        # Shaders use a vector as scratch space, and often end on a change that nothing reads.
        is_scratch = len(lost) < len(copy.changes) and not (copy.is_struct or is_statement)
        if lost and not is_scratch:
            ctx.build.span = lost[0][0].span
            ctx.fail(*_complaint(ctx.frame.function.__name__, name, copy.origin))


def _complaint(function: str, name: str, origin: Origin) -> tuple[str, str]:
    written = origin.written
    text = written if isinstance(written, str) else ast.unparse(written)
    what = text if isinstance(written, str) else f"`{text}`"
    problem = f"`{function}` changes `{name}`, which is a copy of {what}, so the change is lost"
    return problem, origin.fix.format(function=function, name=name, original=text)


def _used_changes(
    ctx: Context, copy: Watch, body: Sequence[Statement], result: Term | None
) -> set[Statement]:
    """The assignments to the copy that reach something beyond it.

    A generator reads back the state that it means to keep, so only its use as a whole counts.
    """
    in_place = {each for change in copy.changes for each in change}
    used: set[Statement] = set()
    after: dict[Label, _Live] = {}
    heads: dict[Label, _Live] = {}

    def before(body: Sequence[Statement], live: _Live) -> _Live:
        live = set(live)
        for statement in reversed(body):
            match statement:
                case Exit(label):
                    live = set(after.get(label, ()))
                case If(condition, then, otherwise):
                    live = before(then, live) | before(otherwise, live) | {condition}
                case Loop(label, inner):
                    after[label], head = live, heads.setdefault(label, set())
                    while not (live := before(inner, head)) <= head:
                        head |= live
                case Region(label, inner):
                    after[label] = live
                    live = before(inner, live)
                case Set(slot, value) if slot in copy.slots:
                    if slot in live:
                        used.add(statement)
                        live.add(value)
                    if statement not in in_place:
                        live.discard(slot)
                case Get(value, slot):
                    if value in live and (value in ctx.read_whole or not copy.has_drawn):
                        live.add(slot)
                case Let(value) if value not in live:
                    pass
                case _:
                    live.update(statement.operands)
            live.difference_update(statement.results)
        return live

    before(body, set(_parts(result)))
    return used
