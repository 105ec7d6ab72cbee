"""Turns an entry point, for one setup of its resources, into a program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from kernelbook._errors import CompileError
from kernelbook.frontends._translation import Options, Translation, carrier, check_barriers
from kernelbook.frontends.wgsl._declarations import GUESSES, constants_in, define, workgroup_size
from kernelbook.frontends.wgsl._globals import (
    check_uniform_layout,
    described,
    is_resource,
    variables_among,
    written_space,
)
from kernelbook.frontends.wgsl._inlining import inline
from kernelbook.frontends.wgsl._interface import (
    AsNumbers,
    Entry,
    InBuffer,
    Passed,
    Resource,
    Sampling,
    Setup,
    Texels,
)
from kernelbook.frontends.wgsl._memory import clear
from kernelbook.frontends.wgsl._parser import needed_by
from kernelbook.frontends.wgsl._places import (
    Reference,
    Root,
    allocate,
    element_for,
    in_buffer,
    in_cells,
)
from kernelbook.frontends.wgsl._scope import Frame, Scope
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._statements import execute
from kernelbook.frontends.wgsl._syntax import Declaration, Function, Node, Variable
from kernelbook.frontends.wgsl._terms import BoundSampler, BoundTexture
from kernelbook.frontends.wgsl._thread_ids import ThreadIds
from kernelbook.frontends.wgsl._types import Opaque, Sampler, Texture, leaves_of, open_end, size_of
from kernelbook.frontends.wgsl._variables import assert_constant, declare_variable
from kernelbook.ir._builder import Builder
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._nodes import Barrier, Buffer, Label, Statement, Subgroup, Value, walk
from kernelbook.ir._program import Inputs, Program
from kernelbook.ir._types import I32, U32
from kernelbook.ir._validate import validate
from kernelbook.ir.passes._simplify import simplify

_WHOLE_ROW = 16
"""With a multiple of this along x, a workgroup's own ids are the cheapest on every target."""


@collecting_rarely()
def translate(shader: Shader, setup: Setup, rank: int, options: Options) -> Translation:
    program = _program(shader.scope(setup.overrides), shader, setup, rank, options)
    return Translation(program, (), None)


def check(shader: Shader, entry: Entry) -> None:
    """Raises what `translate` would, unless that depends on an override's value."""
    forms = {Texture: Texels(4), Sampler: Sampling()}
    passed: list[Passed] = [forms.get(type(each.type), InBuffer()) for each in entry.resources]  # type: ignore[misc]
    setup, errors = Setup(entry, tuple(passed), ()), []
    for guess in GUESSES[: 1 if all(each.has_default for each in entry.overrides) else None]:
        try:
            _program(shader.scope(guess=guess), shader, setup, 3, Options())
        except CompileError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def _program(ctx: Scope, shader: Shader, setup: Setup, rank: int, options: Options) -> Program:
    function = shader.function_of(setup.entry)
    used = needed_by(ctx.module, [function])
    ctx.checked, ctx.inline = options.checked, inline
    for assertion, names in ctx.module.assertions.items():
        define(ctx, constants_in(ctx, names, overridable=False))
        assert_constant(ctx, assertion)
    define(ctx, used)
    if options.marks_lines:
        _choose_marks(ctx, used)
    size, inputs, label = workgroup_size(ctx, function), Inputs.for_grid(rank), Label(function.name)
    ids = ThreadIds(ctx, inputs, size)
    pairs = zip(setup.entry.resources, setup.passed, strict=True)
    buffers = [_bind(ctx, each, form, each in setup.entry.written, inputs) for each, form in pairs]
    _start_variables(ctx, variables_among(used), ids, math.prod(size))
    _run(ctx, function, ids, label)
    start = Builder()
    start.span = setup.entry.span
    has_groups = size[0] % _WHOLE_ROW == 0 or _works_together(ctx.build.body)
    ids.connect(start, has_groups=has_groups)
    program = Program(
        function.name,
        setup.entry.span,
        inputs,
        tuple(buffer for buffer in buffers if buffer is not None),
        simplify([*start.body, *ctx.build.body], label),
        label,
        Buffer("mailbox", "global", U32),
        None,
        options.fast_math,
        options.checked,
        lines=tuple(ctx.lines.values()),
        language="wgsl",
    )
    if _works_together(program.body) or not program.used.isdisjoint(inputs.local + inputs.group):
        program = replace(program, group=size[:rank][::-1])
    validate(program)
    check_barriers(program, trust_memory=True)
    return program


def _works_together(body: Sequence[Statement]) -> bool:
    """Workgroup memory counts too, as a barrier follows its zeroing."""
    return any(isinstance(statement, Barrier | Subgroup) for statement in walk(body))


def _choose_marks(ctx: Scope, used: Sequence[Declaration]) -> None:
    firsts: dict[int, Node] = {}
    for step in (step for each in used if isinstance(each, Function) for step in each.steps):
        span = ctx.module.tokens.span(step.first, step.last)
        if firsts.setdefault(span.line, step) is step:
            ctx.lines[step] = span


def _bind(
    ctx: Scope, resource: Resource, form: Passed, is_written: bool, inputs: Inputs
) -> Buffer | None:
    name, node = resource.name, ctx.module.declarations[resource.name]
    assert isinstance(node, Variable)
    space, access, type_ = described(ctx, node)
    if isinstance(type_, Opaque):
        ctx.unsupported(f"a binding of {type_}")
    if space == "uniform" and "uniform_buffer_standard_layout" not in ctx.module.required:
        check_uniform_layout(ctx, type_)
    if isinstance(form, Sampling):
        ctx.terms[node] = BoundSampler(form)
        return None
    if isinstance(form, Texels):
        assert isinstance(type_, Texture)
        buffer = Buffer(name, "global", type_.scalar)
        extents = [Value(I32, f"{name}_{extent}") for extent in ("width", "height", "depth")]
        inputs.geometry.extend(extents)
        ctx.terms[node] = BoundTexture(type_, buffer, form.channels, *extents)
        return buffer
    if isinstance(form, AsNumbers):
        leaves = leaves_of(type_)
        carried = [Value(carrier(leaf.type), name) for leaf in leaves]
        inputs.scalars.extend(carried)
        values = [ctx.build.cast(x, leaf.type) for x, leaf in zip(carried, leaves, strict=True)]
        ctx.terms[node] = in_cells(name, type_, space, access, values)
        return None
    lengths = [Value(I32, f"{name}_length")] if open_end(type_) else []
    inputs.geometry.extend(lengths)
    root = Root(name, type_, Buffer(name, "global", element_for(type_)), is_written, *lengths)
    ctx.terms[node] = in_buffer(root, space, access, form.wide or size_of(type_) > I32.max)
    return root.buffer


def _start_variables(ctx: Scope, nodes: Sequence[Variable], ids: ThreadIds, threads: int) -> None:
    shared: list[Reference] = []
    for node in nodes:
        if written_space(node) == "private":
            declare_variable(ctx, node, "private")
        elif not is_resource(node):
            type_ = described(ctx, node)[2]
            if isinstance(type_, Opaque):
                ctx.unsupported(f"a variable of {type_}")
            ctx.at(node)
            ctx.terms[node] = variable = allocate(ctx, node.name, type_, "workgroup")
            clear(ctx, variable, (ctx.build.cast(ids.local_index(), I32), threads))
            shared.append(variable)
    if shared:
        ctx.build.add(Barrier())


def _run(ctx: Scope, function: Function, ids: ThreadIds, label: Label) -> None:
    ctx.frames.append(Frame(function, None, label, None))
    if function.result is not None:
        ctx.at(function.result)
        ctx.fail("a compute entry point returns nothing", "Write its results to a buffer.")
    if fixed := function.attributes.get("subgroup_size"):
        ctx.at(fixed)
        ctx.unsupported("`@subgroup_size`", "Read the size from `@builtin(subgroup_size)`.")
    for parameter in function.parameters:
        ctx.terms[parameter] = ids.argument(parameter)
    try:
        execute(ctx, function.body.statements)
    except RecursionError:
        raise ctx.too_deep() from None
