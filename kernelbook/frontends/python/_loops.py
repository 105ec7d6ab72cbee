"""Compiles `while` and `for`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from kernelbook.frontends.python._assignments import assign_to, unpack
from kernelbook.frontends.python._construction import items_of, shape_of
from kernelbook.frontends.python._context import Context, Flow, LoopTargets, Origin
from kernelbook.frontends.python._expressions import condition, evaluate
from kernelbook.frontends.python._lost_changes import refuse_lost_changes, roots, watch
from kernelbook.frontends.python._memory import load, subscript
from kernelbook.frontends.python._names import look_up
from kernelbook.frontends.python._numbers import common_scalar, integer, leaves_as, numeric
from kernelbook.frontends.python._terms import (
    Array,
    Literal,
    Row,
    Static,
    Term,
    Tuple,
    Variable,
    data,
)
from kernelbook.frontends.python._unsupported import ONE_ARRAY
from kernelbook.frontends.python._variables import assign, merge, new_variable, stored
from kernelbook.ir._nodes import Block, Const, Label, Loop, Slot, Value
from kernelbook.ir._types import I32, Scalar


def _iteration(ctx: Context, node: ast.While | ast.For, leave: Label, breaks: list[Flow]) -> None:
    frame = ctx.frame
    copies = _watch_items(ctx, node) if isinstance(node, ast.For) else []
    with ctx.build.region(Block, "next") as label:
        targets = LoopTargets(leave, label, breaks)
        frame.loops.append(targets)
        ctx.build.depth -= 1  # The user wrote one level, not two.
        ctx.execute(ctx, node.body)
        refuse_lost_changes(ctx, copies, ctx.build.body)
        ctx.build.depth += 1
        frame.loops.pop()
    frame.flow = merge([frame.flow, *targets.continues])


def _watch_items(ctx: Context, node: ast.For) -> list[str]:
    """The loop's variables that hold copies, where in Python they would be the items."""
    frame, names = ctx.frame, []
    fix = "Loop over indices and change the original, or change a copy: `own = {name}`."
    for name in roots(node.target) if roots(node.iter) and not frame.is_library else ():
        held = (frame.flow or {}).get(name)
        if (
            isinstance(held, Variable)
            and not isinstance(held.type, Scalar)
            and name not in frame.watched
            and not _is_read_after(frame.definition.node, node, name)
        ):
            watch(ctx, name, Origin(f"an item of `{ast.unparse(node.iter)}`", fix))
            names.append(name)
    return names


def _is_read_after(function: ast.AST, loop: ast.For, name: str) -> bool:
    later = (n for n in ast.walk(function) if isinstance(n, ast.Name) and n.id == name)
    uses = [n for n in later if n.lineno > (loop.end_lineno or 0)]
    return bool(uses) and isinstance(
        min(uses, key=lambda n: (n.lineno, n.col_offset)).ctx, ast.Load
    )


def _loop(
    ctx: Context,
    node: ast.While | ast.For,
    head: Callable[[Label], bool | None],
    latch: Callable[[Label], None] = lambda _: None,
    runs: bool = False,
) -> None:
    """`head` tests whether to go on, and returns the outcome if that is always the same."""
    frame, build = ctx.frame, ctx.build
    assert frame.flow is not None
    entry, began = dict(frame.flow), ctx.visits
    breaks: list[Flow] = []
    with build.region(Block, "after") as after:
        build.depth -= 1
        with build.region(Loop) as label:
            label.surely_ends = frame.is_trusted
            always = head(label)
            if always is not False:
                _iteration(ctx, node, after if node.orelse else label, breaks)
                ctx.mark(node)
                latch(label)
        for name, binding in entry.items():
            changed = frame.flow is not None and frame.flow.get(name) is not binding
            if changed and frame.last_read.get(name, 0) > began:
                fix = f"Start `{name}` as what it becomes, such as `vec3(0)`, or use a second name."
                ctx.fail(
                    f"`{name}` is of another type, or another array, after one trip of this loop",
                    ONE_ARRAY if name in frame.arrays_named else fix,
                )
        frame.flow = None if always else merge([frame.flow, None if runs else entry])
        ctx.execute(ctx, node.orelse)
        build.depth += 1
    frame.flow = merge([frame.flow, *breaks])


def while_loop(ctx: Context, node: ast.While) -> None:
    def head(label: Label) -> bool | None:
        test = condition(ctx, node.test)
        ctx.build.exit_if(ctx.build.op("not", test), label)
        return bool(test.value) if isinstance(test, Const) else None

    _loop(ctx, node, head)


def for_loop(ctx: Context, node: ast.For) -> None:
    source, numbered = node.iter, False
    if _calls(ctx, source, enumerate) and len(source.args) == 1:  # type: ignore[attr-defined]
        source, numbered = source.args[0], True  # type: ignore[attr-defined]
    if _calls(ctx, source, range) and not numbered:
        assert isinstance(source, ast.Call)
        with ctx.at(source):
            bounds = _range(ctx, [evaluate(ctx, arg) for arg in source.args])
        _counted(ctx, node, bounds, data)
        return
    if isinstance(source, ast.List):
        source = ast.copy_location(ast.Tuple(source.elts, ast.Load()), source)
    whole = evaluate(ctx, source)
    if isinstance(whole, Array | Row):

        def item(i: Value) -> Term:
            element = load(ctx, subscript(ctx, whole, [data(i)], "the array"))
            return Tuple((data(i), element)) if numbered else element

        _counted(ctx, node, _range(ctx, [data(shape_of(whole)[0])]), item)
        return
    with ctx.at(source):
        items = items_of(ctx, whole, "`for`, without `range(…)`,")
    _unrolled(
        ctx, node, [Tuple((Literal(i), x)) for i, x in enumerate(items)] if numbered else items
    )


def _calls(ctx: Context, node: ast.expr, function: object) -> bool:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords):
        return False
    with ctx.at(node.func):
        callee = look_up(ctx, node.func.id, called=True)
    return isinstance(callee, Static) and callee.value is function


def _range(ctx: Context, args: list[Term]) -> tuple[Value, Value, Value, Value]:
    """Start, stop, the step in their type, and whether it rises."""
    build = ctx.build
    if not 1 <= len(args) <= 3:
        ctx.fail("range() takes 1 to 3 arguments", "Write `range(start, stop, step)`.")
    if len(args) == 1:
        args.insert(0, Literal(0))
    *_, step = [integer(ctx, arg, "range()") for arg in (*args, Literal(1))[:3]]
    ends = [numeric(ctx, arg, "range()") for arg in args[:2]]
    unsigned_step = [] if step.type.is_signed else [data(step)]
    scalar = common_scalar(ctx, [*ends, *unsigned_step], compares=True)
    scalar = I32 if scalar.bits < 32 else scalar
    start, stop = (leaves_as(ctx, end, scalar, 1)[0] for end in ends)
    if step.type.bits > scalar.bits:
        ctx.fail(
            f"range() has a step of {step.type} but ends of {scalar}", "Cast them to one type."
        )
    if isinstance(step, Const) and step.value == 0:
        ctx.fail("the step of range() is zero", "Give it a step that moves.")
    ctx.check(build.op("ne", step, 0), lambda _: "the step of range() is zero")
    return start, stop, build.cast(step, scalar), build.op("lt", 0, step)


def _counted(
    ctx: Context, node: ast.For, bounds: tuple[Value, ...], item: Callable[[Value], Term]
) -> None:
    build = ctx.build
    start, stop, step, rises = bounds
    counter = Slot(start.type, getattr(node.target, "id", "counter"))
    build.set(counter, start)

    def goes_on(i: Value) -> Value:
        return build.select(rises, build.op("lt", i, stop), build.op("lt", stop, i))

    def head(label: Label) -> None:
        i = build.get(counter)
        build.exit_if(build.op("not", goes_on(i)), label)
        _set_target(ctx, node.target, item(i))

    def latch(label: Label) -> None:
        i = build.get(counter)
        following = build.op("add", i, step)
        if not (isinstance(step, Const) and step.value in (1, -1)):
            if i.type.is_signed:
                wraps = build.op("add_overflows", i, step)
            else:
                wraps = build.op("ne", build.op("lt", i, following), rises)
            build.exit_if(wraps, label)
        build.set(counter, following)

    first = goes_on(start)
    _loop(ctx, node, head, latch, runs=isinstance(first, Const) and bool(first.value))


def _set_target(ctx: Context, target: ast.expr, term: Term) -> None:
    """A loop's variable owes nothing to the type that its name had in an earlier loop."""
    assert ctx.frame.flow is not None
    scalar = getattr(term, "type", None)
    if isinstance(target, ast.Name) and isinstance(scalar, Scalar):
        current = ctx.frame.flow.get(target.id)
        if not (isinstance(current, Variable) and current.type is scalar):
            assign(ctx, target.id, term, new_variable(scalar, target.id, "strict"))
            return
    assign_to(ctx, target, term)


def _unrolled(ctx: Context, node: ast.For, items: Sequence[Term]) -> None:
    frame = ctx.frame
    breaks: list[Flow] = []
    with ctx.build.region(Block, "after") as after:
        for item in items:
            if frame.flow is None:
                break
            _bind_item(ctx, node, node.target, item)
            _iteration(ctx, node, after, breaks)
            ctx.mark(node)
        ctx.execute(ctx, node.orelse)
    frame.flow = merge([frame.flow, *breaks])
    # The last item's values ended with the block.
    for name in ast.walk(node.target):
        if isinstance(name, ast.Name) and frame.flow is not None:
            frame.flow.pop(name.id, None)


def _bind_item(ctx: Context, node: ast.For, target: ast.expr, item: Term) -> None:
    """An item that the body does not change stays what it is: a literal, a function, an array."""
    assert ctx.frame.flow is not None
    if isinstance(target, ast.Tuple):
        for part, value in zip(target.elts, unpack(ctx, item, len(target.elts)), strict=True):
            _bind_item(ctx, node, part, value)
    elif isinstance(target, ast.Name):
        names = (n for statement in node.body for n in ast.walk(statement))
        changed = not isinstance(getattr(item, "type", I32), Scalar) or any(
            isinstance(n, ast.Name) and n.id == target.id and isinstance(n.ctx, ast.Store)
            for n in names
        )
        ctx.frame.flow[target.id] = stored(ctx, (target.id,), item) if changed else item
    else:
        assign_to(ctx, target, item)
