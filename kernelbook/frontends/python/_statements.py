"""Compiles statements, and follows which variables are set as control flows."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from typing import NamedTuple

from kernelbook.frontends.python._assignments import assign_to, declare, update
from kernelbook.frontends.python._context import Context, Flow
from kernelbook.frontends.python._expressions import condition, evaluate, short_circuit
from kernelbook.frontends.python._loops import for_loop, while_loop
from kernelbook.frontends.python._nested import nested_function
from kernelbook.frontends.python._numbers import integer, truth
from kernelbook.frontends.python._operators import binary
from kernelbook.frontends.python._printing import wording
from kernelbook.frontends.python._terms import Static, Term, data, describe
from kernelbook.frontends.python._unsupported import refuse
from kernelbook.frontends.python._variables import RESULT, assign, merge, stored
from kernelbook.ir._nodes import Block, Const, Exit, If, Label, Slot, Value
from kernelbook.ir._types import BOOL

_MOST_NESTED_ARMS = 3
_LONGEST_RUN = 16


class _Arm(NamedTuple):
    node: ast.AST
    test: Callable[[], Value]
    body: Sequence[ast.stmt]


def execute(ctx: Context, body: Sequence[ast.stmt]) -> None:
    for node in body:
        if ctx.frame.flow is None:
            return
        ctx.mark(node)
        with ctx.at(node):
            _statement(ctx, node)


def _statement(ctx: Context, node: ast.stmt) -> None:
    frame = ctx.frame
    match node:
        case ast.Assign(targets, value):
            term = evaluate(ctx, value)
            for target in targets:
                assign_to(ctx, target, term)
        case ast.AugAssign():
            update(ctx, node)
        case ast.AnnAssign():
            declare(ctx, node)
        case ast.Expr(ast.Constant()) | ast.Pass():
            pass
        case ast.Expr(value):
            evaluate(ctx, value)
        case ast.If():
            _if(ctx, node)
        case ast.Match():
            _match(ctx, node)
        case ast.While():
            while_loop(ctx, node)
        case ast.For():
            for_loop(ctx, node)
        case ast.Break():
            _leave(ctx, frame.loops[-1].leave, frame.loops[-1].breaks)
        case ast.Continue():
            _leave(ctx, frame.loops[-1].next, frame.loops[-1].continues)
        case ast.Return(value):
            _return(ctx, evaluate(ctx, value) if value else Static(None))
        case ast.FunctionDef(name):
            assign(ctx, name, nested_function(ctx, node))
        case ast.Assert():
            _assert(ctx, node)
        case _:
            refuse(ctx, node)


def _leave(ctx: Context, label: Label, arrivals: list[Flow]) -> None:
    frame = ctx.frame
    if frame.flow is not None:
        ctx.build.add(Exit(label))
        arrivals.append(frame.flow)
        frame.flow = None


def _return(ctx: Context, term: Term) -> None:
    frame = ctx.frame
    is_nothing = isinstance(term, Static) and term.value is None
    if len(ctx.frames) == 1 and ctx.is_kernel and not is_nothing:
        fix = "Write the result into an array argument, as in `out[index()] = …`."
        ctx.fail(f"a kernel cannot return {describe(term)}", fix)
    if ctx.build.body is frame.body and not frame.returns:
        frame.result, frame.flow = term, None
        return
    frame.flow = {} if is_nothing else {RESULT: stored(ctx, (RESULT,), term)}
    _leave(ctx, frame.label, frame.returns)


def _if(ctx: Context, node: ast.If) -> None:
    links = [node]
    while len(rest := links[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        links.append(rest[0])

    def test(link: ast.If) -> Value:
        if link is not node:
            ctx.mark(link)
        return condition(ctx, link.test)

    _chain(ctx, [_Arm(link, partial(test, link), link.body) for link in links], rest)


def _chain(ctx: Context, arms: Sequence[_Arm], otherwise: Sequence[ast.stmt]) -> None:
    """Runs the first arm whose test holds. An arm ruled out at compile time is not compiled."""
    frame, build = ctx.frame, ctx.build
    if not arms:
        execute(ctx, otherwise)
    elif len(arms) > _MOST_NESTED_ARMS:
        _flat_chain(ctx, arms, otherwise)
    elif isinstance(test := arms[0].test(), Const):
        _chain(ctx, *(((), arms[0].body) if test.value else (arms[1:], otherwise)))
    else:
        statement, before = If(test, [], span=ctx.span_of(arms[0].node)), merge([frame.flow])
        build.add(statement)
        with build.into(statement.then):
            execute(ctx, arms[0].body)
        after_then, frame.flow = frame.flow, before
        with build.into(statement.otherwise):
            _chain(ctx, arms[1:], otherwise)
        frame.flow = merge([after_then, frame.flow])


def _flat_chain(ctx: Context, arms: Sequence[_Arm], otherwise: Sequence[ast.stmt]) -> None:
    """Drivers nest what follows an exit, and Mesa miscompiles 80 levels; so it goes in runs."""
    frame, build = ctx.frame, ctx.build
    ends: list[Flow] = []
    undecided = Slot(BOOL, "undecided")
    for start in range(0, len(arms), _LONGEST_RUN):
        with build.when(build.get(undecided)) if start else nullcontext():
            build.set(undecided, False)
            with build.region(Block, "chosen") as label:
                certain = _run_of_arms(ctx, arms[start : start + _LONGEST_RUN], label, ends)
                if certain or start + _LONGEST_RUN >= len(arms):
                    execute(ctx, certain or otherwise)
                    break
                build.set(undecided, True)
    frame.flow = merge([frame.flow, *ends])


def _run_of_arms(
    ctx: Context, arms: Sequence[_Arm], label: Label, ends: list[Flow]
) -> Sequence[ast.stmt] | None:
    """Stops at an arm whose test always holds, and returns its body."""
    for node, lazy_test, body in arms:
        test, before = lazy_test(), merge([ctx.frame.flow])
        if not isinstance(test, Const):
            with ctx.at(node), ctx.build.when(test):
                execute(ctx, body)
                _leave(ctx, label, ends)
            ctx.frame.flow = before
        elif test.value:
            return body
    return None


def _match(ctx: Context, node: ast.Match) -> None:
    with ctx.at(node.subject):
        subject = data(integer(ctx, evaluate(ctx, node.subject), "`match`"))

    def test(case: ast.match_case) -> Value:
        ctx.mark(case.pattern)
        sides = [lambda: data(_matches(ctx, subject, case.pattern))]
        if guard := case.guard:
            sides.append(lambda: data(condition(ctx, guard)))
        return truth(ctx, short_circuit(ctx, True, sides))

    _chain(ctx, [_Arm(c.pattern, partial(test, c), c.body) for c in node.cases], ())


def _matches(ctx: Context, subject: Term, pattern: ast.pattern) -> Value:
    build = ctx.build
    with ctx.at(pattern):
        match pattern:
            case ast.MatchValue(value):
                return truth(ctx, binary(ctx, "==", subject, evaluate(ctx, value)))
            case ast.MatchOr(options):
                return reduce(partial(build.op, "or"), [_matches(ctx, subject, p) for p in options])
            case ast.MatchAs(inner, name):
                if name:
                    assign(ctx, name, subject)
                return _matches(ctx, subject, inner) if inner else build.const(BOOL, True)
        ctx.fail("kernels match only integers", "Write `case 1:`, `case 2 | 3:` or `case _:`.")


def _assert(ctx: Context, node: ast.Assert) -> None:
    build = ctx.build
    ok = condition(ctx, node.test)
    if node.msg is None or isinstance(node.msg, ast.Constant):
        said = f": {node.msg.value!s}" if node.msg else ""
        ctx.check(ok, lambda _: f"assertion failed{said}")
    else:
        # As in Python, the message is evaluated only on failure.
        with build.when(build.op("not", ok)):
            text, values = wording(ctx, [Static("assertion failed: "), evaluate(ctx, node.msg)])
            ctx.check(ok, text, values)
