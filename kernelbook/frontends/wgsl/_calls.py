"""Finds what a call means: a function of the shader, a constructor or a built-in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.wgsl._builtins import BUILTINS, call_builtin
from kernelbook.frontends.wgsl._constructors import bitcast, construct
from kernelbook.frontends.wgsl._memory import store
from kernelbook.frontends.wgsl._places import Bulk, Loaded, PointerTo, allocate, part_of
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._synchronisation import ARITIES, call_on_memory
from kernelbook.frontends.wgsl._syntax import Call, Function, Name, Variable
from kernelbook.frontends.wgsl._traits import is_constructible, leaf_count
from kernelbook.frontends.wgsl._type_names import INFERRED, TYPE_NAMES, type_of
from kernelbook.frontends.wgsl._types import Array, Opaque, Struct, Type
from kernelbook.frontends.wgsl._values import as_data, storable

LARGEST_VALUE = 1 << 16
"""In numbers."""
_FUNCTIONS = frozenset((*BUILTINS, *ARITIES, "bitcast"))
_EXPERIMENTAL = ("rayQuery", "textureAtomic", "coop", "RAY_", "getCommitted", "getCandidate")


def undeclared(ctx: Scope, node: Name) -> NoReturn:
    name = node.text
    ctx.at(node)
    if name.startswith(_EXPERIMENTAL):
        ctx.unsupported(f"`{name}`, an extension of wgpu,")
    if name in ("bufferView", "bufferArrayView", "bufferLength"):
        ctx.unsupported(f"`{name}`", "Bind the buffer with the type of its contents.")
    if name in _FUNCTIONS:
        ctx.fail(f"`{name}` is a function, not a value", f"Call it: `{name}(…)`.")
    near = [each.name for each in ctx.terms if each.name != name]
    known = [*near, *ctx.module.declarations, *_FUNCTIONS, *TYPE_NAMES]
    fix = suggestion(
        name, known, "Declare it. A local lasts from its declaration to its block's end."
    )
    ctx.fail(f"`{name}` is not declared", fix)


def expect_arguments(ctx: Scope, name: str, wanted: int, given: int, fix: str = "") -> None:
    if given != wanted:
        ctx.fail(f"`{name}` takes {wanted} argument{'s' * (wanted != 1)}, but got {given}", fix)


def call(ctx: Scope, node: Call) -> Loaded | None:
    callee, name = node.callee, node.callee.text
    declared = callee.local or ctx.module.declarations.get(name)
    ctx.at(callee)
    if isinstance(declared, Variable):
        place = ctx.module.tokens.span(declared.first, declared.last)
        ctx.fail(f"`{name}` cannot be called", f"It is the `{declared.kind}` declared at {place}.")
    if declared is None and name not in _FUNCTIONS and name not in TYPE_NAMES:
        undeclared(ctx, callee)
    named: Type | str | None = None
    if declared in ctx.types or (declared is None and name in TYPE_NAMES):
        is_bare = declared is None and name in INFERRED and not callee.template
        named = name if is_bare else type_of(ctx, callee)
    elif len(callee.template) != (declared is None and name == "bitcast"):
        if name == "bitcast":
            ctx.fail("`bitcast` takes one type", "Write `bitcast<u32>(x)`, for example.")
        ctx.fail(f"`{name}` takes nothing in angle brackets", f"Write `{name}(…)`.")
    args = [ctx.evaluate(ctx, arg) for arg in node.args]
    ctx.at(node)
    if named is not None:
        return _constructed(ctx, named, args)
    if isinstance(declared, Function):
        assert ctx.inline is not None
        return ctx.inline(ctx, declared, args)
    if name == "bitcast":
        expect_arguments(ctx, name, 1, len(args))
        type_ = type_of(ctx, callee.template[0])
        ctx.at(node)
        return bitcast(ctx, type_, as_data(ctx, args[0], "the argument of `bitcast`"))
    if name in ARITIES:
        expect_arguments(ctx, name, ARITIES[name], len(args))
        if not ctx.frames:
            ctx.fail(f"`{name}` can be called only in a function")
        return call_on_memory(ctx, name, args)
    what = f"an argument of `{name}`"
    operands = [as_data(ctx, x, what) if isinstance(x, Bulk | PointerTo) else x for x in args]
    return call_builtin(ctx, name, operands)


def _constructed(ctx: Scope, named: Type | str, args: Sequence[Loaded]) -> Loaded:
    if isinstance(named, Opaque):
        ctx.unsupported(f"a value of {named}")
    bulk = next((arg for arg in args if isinstance(arg, Bulk)), None)
    if bulk and named == "array":
        named = Array(bulk.type, len(args))
    if bulk and isinstance(named, Array | Struct) and is_constructible(named):
        count = len(named.members) if isinstance(named, Struct) else named.length or 0
        expect_arguments(ctx, str(named), count, len(args))
        memory = allocate(ctx, "value", named)
        for number, arg in enumerate(args):
            part = part_of(memory, number)
            store(ctx, part, storable(ctx, arg, part.type, f"argument {number + 1} of {named}"))
        return Bulk(replace(memory, access="read"))
    parts = [as_data(ctx, arg, f"an argument of `{named}`") for arg in args]
    given = sum(len(part.leaves) for part in parts)
    count = max(given, 0 if isinstance(named, str) else leaf_count(named))
    if count > LARGEST_VALUE:
        fix = "A `var` starts as zeros by itself. Pass large tables as arrays."
        ctx.unsupported(f"a value of more than {LARGEST_VALUE:,} numbers", fix)
    ctx.spend(numbers=count)
    return construct(ctx, named, parts)
