"""Compiles statements. Each function here tells whether control can get past what it compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from kernelbook.frontends.wgsl._assignments import assign
from kernelbook.frontends.wgsl._calls import call
from kernelbook.frontends.wgsl._conversions import concretize, is_of, unified
from kernelbook.frontends.wgsl._expressions import condition, evaluate
from kernelbook.frontends.wgsl._memory import store
from kernelbook.frontends.wgsl._places import Bulk
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import (
    Assertion,
    Assignment,
    Branches,
    Call,
    Compound,
    Expression,
    Jump,
    Repeat,
    Statement,
    Switch,
    Variable,
)
from kernelbook.frontends.wgsl._terms import Data, Element
from kernelbook.frontends.wgsl._values import as_data, storable
from kernelbook.frontends.wgsl._variables import assert_constant, declare_local
from kernelbook.ir._nodes import Block, Const, Exit, If, Label, Loop, Value

_LONGEST_LADDER = 4
"""More arms than these follow one another, and do not nest."""
_Arm = tuple[Callable[[], Value], Compound]


def execute(ctx: Scope, statements: Sequence[Statement]) -> bool:
    goes_on = True
    for node in statements:
        ctx.at(node)
        ctx.spend()
        ctx.mark(node)
        match node:
            case Variable():
                declare_local(ctx, node)
            case Assignment():
                assign(ctx, node)
            case Call():
                call(ctx, node)
            case Assertion():
                assert_constant(ctx, node)
            case Compound():
                goes_on &= execute(ctx, node.statements)
            case Branches():
                arms = [(partial(_test, ctx, test), body) for test, body in node.arms]
                goes_on &= _first_of(ctx, arms, node.otherwise)
            case Switch():
                goes_on &= _switch(ctx, node)
            case Repeat():
                goes_on &= _repeat(ctx, node)
            case Jump():
                _jump(ctx, node)
                goes_on = False
    return goes_on


def _test(ctx: Scope, node: Expression) -> Value:
    ctx.mark(node)
    return condition(ctx, node).values[0]


def _first_of(ctx: Scope, arms: Sequence[_Arm], otherwise: Compound | None) -> bool:
    build = ctx.build
    if not arms:
        return execute(ctx, otherwise.statements) if otherwise else True
    if len(arms) <= _LONGEST_LADDER:
        branch = If(arms[0][0](), [])
        build.add(branch)
        with build.into(branch.then):
            goes_on = execute(ctx, arms[0][1].statements)
        with build.into(branch.otherwise):
            return _first_of(ctx, arms[1:], otherwise) | goes_on
    goes_on = False
    with build.region(Block, "chosen") as label:
        for test, body in arms:
            with build.when(test()):
                goes_on |= execute(ctx, body.statements)
                build.add(Exit(label))
        return _first_of(ctx, [], otherwise) | goes_on


@contextmanager
def _innermost(labels: list[Label], label: Label) -> Iterator[None]:
    labels.append(label)
    yield
    labels.pop()


def _switch(ctx: Scope, node: Switch) -> bool:
    build = ctx.build
    selectors = [selector for case in node.cases for selector in case.selectors]
    terms = []
    for expression in (node.subject, *selectors):
        terms.append(term := as_data(ctx, evaluate(ctx, expression), "a selector"))
        if not (isinstance(term.type, Element) and is_of(term.type, "iu")):
            ctx.fail(f"`switch` works on integers, not {term.type}", "Convert it with `u32(…)`.")
        if expression is not node.subject and not term.is_constant:
            ctx.fail("a `case` has to be constant", "Use literals and `const` declarations.")
    ctx.at(node)
    subject, *rest = (concretize(ctx, x) for x in unified(ctx, terms, "a `switch` and its cases"))
    numbers = {selector: term.leaves[0] for selector, term in zip(selectors, rest, strict=True)}
    seen: dict[int, Expression] = {}
    for selector, number in numbers.items():
        if seen.setdefault(number, selector) is not selector:
            ctx.at(selector)
            ctx.fail(f"there are two cases for {number}", "Remove one.")

    def matches(listed: Sequence[Expression]) -> Value:
        tests = (build.op("eq", subject.values[0], numbers[selector]) for selector in listed)
        return reduce(partial(build.op, "or"), tests)

    arms = [(partial(matches, c.selectors), c.body) for c in node.cases if not c.is_default]
    default = next(case.body for case in node.cases if case.is_default)
    with build.region(Block, "switch") as label, _innermost(ctx.frames[-1].breaks, label):
        return _first_of(ctx, arms, default) or label in ctx.left


def _repeat(ctx: Scope, node: Repeat) -> bool:
    build, frame, body = ctx.build, ctx.frames[-1], node.body.statements
    execute(ctx, [node.start] if node.start else [])
    # What comes before any `continue` stays outside its block, for `continuing` to see.
    unskipped = len(body)
    if node.first_continue is not None:
        unskipped = sum(statement.first <= node.first_continue for statement in body) - 1
    ctx.at(node)
    with build.region(Loop) as loop, _innermost(frame.breaks, loop):
        if node.condition:
            _leave_if(ctx, build.op("not", _test(ctx, node.condition)), loop)
        execute(ctx, body[:unskipped])
        with build.region(Block, "next") as label, _innermost(frame.continues, label):
            build.depth -= 1  # The user wrote one level, not two.
            execute(ctx, body[unskipped:])
            build.depth += 1
        for skipped in body[unskipped:]:
            if isinstance(skipped, Variable):
                del ctx.terms[skipped]
        if node.condition or node.start:
            ctx.mark(node)
        execute(ctx, node.continuing)
        if node.break_if:
            _leave_if(ctx, _test(ctx, node.break_if), loop)
    return loop in ctx.left


def _leave_if(ctx: Scope, test: Value, label: Label) -> None:
    if not isinstance(test, Const) or test.value:
        ctx.left.add(label)
        ctx.build.exit_if(test, label)


def returned(ctx: Scope, node: Jump) -> Data | Bulk | None:
    name, type_ = ctx.frames[-1].function.name, ctx.frames[-1].returns
    ctx.at(node)
    if type_ is None:
        if node.value is not None:
            ctx.fail(
                f"`{name}` returns no value", "Give it a type with `-> T`, or write `return;`."
            )
        return None
    if node.value is None:
        ctx.fail(f"`{name}` has to return {type_}", "Write the value after `return`.")
    return storable(ctx, evaluate(ctx, node.value), type_, f"the result of `{name}`")


def _jump(ctx: Scope, node: Jump) -> None:
    frame = ctx.frames[-1]
    if node.kind == "discard":
        ctx.fail("only a fragment shader can `discard`", "Write `return;`.")
    if node.kind == "return":
        label, value = frame.label, returned(ctx, node)
        if value is not None:
            assert frame.result is not None
            store(ctx, frame.result, value)
    else:
        label = (frame.breaks if node.kind == "break" else frame.continues)[-1]
    ctx.left.add(label)
    ctx.build.add(Exit(label))
