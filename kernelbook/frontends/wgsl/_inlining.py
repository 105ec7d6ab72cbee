"""Compiles a function of the shader into its caller."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.frontends.wgsl._calls import expect_arguments
from kernelbook.frontends.wgsl._memory import load
from kernelbook.frontends.wgsl._places import Loaded
from kernelbook.frontends.wgsl._scope import Frame, Scope
from kernelbook.frontends.wgsl._statements import execute, returned
from kernelbook.frontends.wgsl._syntax import Function
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._traits import is_constructible
from kernelbook.frontends.wgsl._type_names import type_of
from kernelbook.frontends.wgsl._values import bound, converted
from kernelbook.frontends.wgsl._variables import new_variable
from kernelbook.ir._nodes import Block, Label

STAGES = frozenset(("compute", "vertex", "fragment"))


def inline(ctx: Scope, function: Function, args: Sequence[Loaded]) -> Loaded | None:
    name, call = function.name, ctx.span
    if not STAGES.isdisjoint(function.attributes):
        fix = "Move what the two share into a plain function."
        ctx.fail(f"`{name}` is an entry point, which cannot be called", fix)
    names = ", ".join(parameter.name for parameter in function.parameters)
    expect_arguments(ctx, name, len(function.parameters), len(args), f"It takes ({names}).")
    for parameter, arg in zip(function.parameters, args, strict=True):
        assert parameter.type is not None
        type_ = type_of(ctx, parameter.type)
        ctx.span = call
        value = converted(ctx, arg, type_, f"parameter `{parameter.name}` of `{name}`")
        ctx.terms[parameter] = bound(ctx, parameter.name, value, is_indexed=parameter.is_indexed)
    returns = type_of(ctx, function.result) if function.result else None
    if returns is not None and not is_constructible(returns):
        ctx.fail(f"a function cannot return {returns}", "Return the value, or an index.")
    ctx.frames.append(Frame(function, call, Label(name), returns))
    result = _body(ctx, ctx.frames[-1])
    ctx.frames.pop()
    ctx.span = call
    return result.at_run_time() if isinstance(result, Data) else result


def _body(ctx: Scope, frame: Frame) -> Loaded | None:
    function, statements = frame.function, frame.function.body.statements
    returns = function.returns
    if frame.returns is not None and returns and returns == statements[-1:]:
        execute(ctx, statements[:-1])
        ctx.mark(returns[0])
        return returned(ctx, returns[0])
    if frame.returns is not None:
        frame.result = new_variable(ctx, function.name, frame.returns)
    with ctx.build.into([]) as body:
        goes_on = execute(ctx, statements)
    ctx.span = frame.called_from
    ctx.build.add(Block(frame.label, body))
    if frame.result is not None and goes_on:
        ctx.at(function)
        fix = "End each path through it with `return` and a value."
        ctx.fail(f"`{function.name}` can end without returning {frame.returns}", fix)
    return load(ctx, frame.result) if frame.result else None
