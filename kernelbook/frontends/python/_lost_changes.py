"""`f(a[i])` passes a copy. This refuses a function whose change to that copy would be lost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._terms import Data, Term, Variable
from kernelbook.ir._nodes import Get, Loop, Set, Slot, Statement, walk
from kernelbook.ir._types import Struct


@dataclass(frozen=True, eq=False)
class Copy(Data):
    """An argument that was loaded from an array."""

    written: str
    result_is_unused: bool


def plain(term: Term) -> Term:
    return Data(term.type, term.leaves) if isinstance(term, Copy) else term


def refuse_lost_change(
    ctx: Context, name: str, copy: Copy, variable: Variable, body: Sequence[Statement]
) -> None:
    """A function may change its copy on the way to a result, as shaders do.

    That shows in its reading the copy after the last change: a struct whole, as by returning it.
    A vector or a matrix may also be read by a loop's next trip.
    """
    own, change, read = set(variable.slots), None, set[Slot]()
    for statement in walk(body):
        if isinstance(statement, Set) and statement.slot in own:
            change, read = statement, set()
        elif isinstance(statement, Get) and statement.slot in own:
            read.add(statement.slot)
    if isinstance(variable.type, Struct):
        is_used = read == own
    else:
        loops = ([*walk(each.body)] for each in walk(body) if isinstance(each, Loop))
        again = (statement for loop in loops if change in loop for statement in loop)
        is_used = bool(read) or any(isinstance(s, Get) and s.slot in own for s in again)
    if change and (copy.result_is_unused or not is_used):
        ctx.build.span = change.span
        function, element = ctx.frame.function.__name__, copy.written
        ctx.fail(
            f"`{function}` changes `{name}`, which is a copy of `{element}`, so the array would "
            "not change",
            f"Pass a variable: `{name} = {element}`, then call `{function}` with it, and then "
            f"`{element} = {name}` to keep the change.",
        )
