"""Turns a Python function, for one form of its arguments, into a program or a routine."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

from kernelbook.frontends._translation import Options, Translation, carrier, check_barriers
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._inlining import inline
from kernelbook.frontends.python._names import from_python
from kernelbook.frontends.python._numbers import convert
from kernelbook.frontends.python._signature import (
    ArrayForm,
    Form,
    StaticForm,
    TupleForm,
    ValueForm,
)
from kernelbook.frontends.python._statements import execute
from kernelbook.frontends.python._terms import Array, Data, Static, Term, Tuple, data
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._nodes import Atomic, Block, Buffer, Label, Store, Value, Yield
from kernelbook.ir._ops import ELEMENTARY
from kernelbook.ir._program import Inputs, Program, Routine
from kernelbook.ir._types import I32, I64, U32, Scalar, Type
from kernelbook.ir._validate import validate
from kernelbook.ir.passes._arithmetic import lower_arithmetic
from kernelbook.ir.passes._rewrite import rewrite
from kernelbook.ir.passes._simplify import simplify

T = TypeVar("T")


@collecting_rarely()
def translate(
    function: FunctionType,
    forms: Mapping[str, Form],
    rank: int,
    options: Options,
    dependencies: Dependencies,
) -> Translation:
    definition = definition_of(function)
    span = definition.span(definition.node)

    def attempt(ctx: Context) -> dict[int, Buffer]:
        ctx.build.span = span
        ctx.lines = {} if options.marks_lines else None
        buffers: dict[int, Buffer] = {}
        arguments = {name: _argument(ctx, name, form, buffers) for name, form in forms.items()}
        declared: dict[str, Type] = {
            name: form.type for name, form in forms.items() if isinstance(form, ValueForm)
        }
        inline(ctx, function, definition, arguments, declared)
        return buffers

    ctx, buffers = _settle(function.__name__, rank, options.group, dependencies, attempt)
    body, label = ctx.build.body, Label(function.__name__)
    if body and isinstance(body[-1], Block) and body[-1].label is ctx.root:
        body, label = body[:-1] + body[-1].body, ctx.root
    program = Program(
        function.__name__,
        span,
        ctx.inputs,
        tuple(buffers[number] for number in sorted(buffers)),
        simplify(body, label),
        label,
        Buffer("mailbox", "global", U32),
        options.group,
        options.fast_math,
        options.checked,
        lines=tuple(line for lines in (ctx.lines or {}).values() for line in lines.values()),
    )
    validate(program)
    check_barriers(program, trust_memory=True)
    stored = {s.at.through for s in program.statements if isinstance(s, Store | Atomic)}
    written = tuple(number for number, array in enumerate(ctx.arrays) if array in stored)
    return Translation(program, written, ctx.group_builtin)


def inspect_result(
    name: str,
    caller: Any,
    function: Any,
    forms: Sequence[Form],
    look: Callable[[Context, Term], T],
) -> T:
    """What `look` makes of `caller(function, values)`, for values of these forms."""

    def attempt(ctx: Context) -> T:
        buffers: dict[int, Buffer] = {}
        values = tuple(_argument(ctx, "x", form, buffers) for form in forms)
        arguments: dict[str, Term] = {"function": Static(function), "values": Tuple(values)}
        return look(ctx, inline(ctx, caller, definition_of(caller), arguments, {}))

    return _settle(name, 1, None, Dependencies(), attempt, is_kernel=False)[1]


def _settle(
    name: str,
    rank: int,
    group: tuple[int, ...] | None,
    dependencies: Dependencies,
    attempt: Callable[[Context], T],
    is_kernel: bool = True,
) -> tuple[Context, T]:
    """Repeats the translation until no variable that starts from a literal widens further."""
    widened: dict[Hashable, Scalar] = {}
    while True:
        ctx = Context(name, Inputs.for_grid(rank), group, dependencies, widened, execute, is_kernel)
        try:
            try:
                result = attempt(ctx)
            except RecursionError:
                ctx.too_deep()
        except Exception:
            if ctx.stale:
                continue
            raise
        if not ctx.stale:
            if ctx.doubts:
                raise ctx.doubts[0]
            return ctx, result


def _argument(ctx: Context, name: str, form: Form, buffers: dict[int, Buffer]) -> Term:
    inputs = ctx.inputs
    match form:
        case ValueForm(type_):
            carried = [Value(carrier(leaf.type), name) for leaf in type_.leaves]
            inputs.scalars.extend(carried)
            pairs = zip(carried, type_.leaves, strict=True)
            return Data(type_, tuple(ctx.build.cast(value, leaf.type) for value, leaf in pairs))
        case StaticForm(_, value, type_):
            if type_ is None:
                return from_python(ctx, value, name)
            known = zip(type_.leaves, value, strict=True)
            return Data(type_, tuple(ctx.build.const(leaf.type, n) for leaf, n in known))
        case TupleForm(items, owner, names):
            labels = [f"{name}.{label}" for label in names or range(len(items))]
            parts = (_argument(ctx, *pair, buffers) for pair in zip(labels, items, strict=True))
            return Tuple(tuple(parts), owner, names)
    assert isinstance(form, ArrayForm)
    buffer = buffers.setdefault(form.buffer, Buffer(name, "global", form.element))
    shape = tuple(Value(I32, f"{name}_shape{axis}") for axis in range(form.ndim))
    inputs.geometry.extend(shape)
    array = Array(name, buffer, form.element, shape, wide=form.wide)
    if form.strided:
        steps = [Value(I64 if form.wide else I32, f"{name}_step") for _ in range(form.ndim + 1)]
        inputs.geometry.extend(steps)
        last = steps[-1] if form.step is None else ctx.build.const(steps[-1].type, form.step)
        array.offset, array.strides = steps[0], (*steps[1:-1], last)
    ctx.arrays.append(array)
    return array


@cache
def library_routine(op: str, scalar: Scalar, fast_math: bool) -> Routine:
    from kernelbook.lang._elementary import FAST_ROUTINES, ROUTINES

    key = op, scalar.name
    function: Any = (fast_math and FAST_ROUTINES.get(key)) or ROUTINES[key]
    parameters = tuple(Value(scalar, name) for name in "xy"[: ELEMENTARY[op]])
    names = function.__code__.co_varnames

    def attempt(ctx: Context) -> Value:
        arguments = {name: data(value) for name, value in zip(names, parameters, strict=False)}
        result = inline(ctx, function, definition_of(function), arguments, {})
        return convert(ctx, result, scalar, "the result").value

    ctx, result = _settle(op, 1, None, Dependencies(), attempt, is_kernel=False)
    ctx.build.add(Yield(result))
    body = rewrite(ctx.build.body, lambda build, s, _: lower_arithmetic(build, s, False, False))
    label = Label(op)
    return Routine(f"{op}_{scalar}", parameters, simplify(body, label), label)
