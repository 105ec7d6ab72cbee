"""The built-ins about threads: indices, groups, shared and local memory, atomics, subgroups."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal as Choice

from kernelbook import lang
from kernelbook._errors import Unsupported
from kernelbook.frontends.python._construction import type_named, zero
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._memory import subscript
from kernelbook.frontends.python._numbers import (
    convert,
    integer,
    numeric,
    truth,
    typed,
    with_scalar,
)
from kernelbook.frontends.python._terms import (
    Array,
    Data,
    Element,
    Row,
    Static,
    Term,
    Tuple,
    constant_of,
    data,
    describe,
)
from kernelbook.ir._nodes import (
    Address,
    Atomic,
    Barrier,
    Buffer,
    Loop,
    Slot,
    Store,
    Subgroup,
    Value,
)
from kernelbook.ir._types import BOOL, F32, I32, Scalar, Vector

_MOST_UNROLLED_ZEROS = 32
ATOMICS: set[int] = set()
"""The identities of the built-ins whose second argument is an index."""


def _per_axis(values: Sequence[Value]) -> Term:
    return data(values[0]) if len(values) == 1 else Tuple(tuple(map(data, values)))


def _group(ctx: Context, user: str) -> tuple[int, ...]:
    if ctx.group is None:
        size = {1: "256", 2: "(16, 16)"}.get(len(ctx.inputs.grid), "(4, 8, 8)")
        ctx.fail(f"{user} needs to know the group", f"Write `@kb.kernel(group={size})`.")
    ctx.group_builtin = ctx.group_builtin or ctx.build.span
    return ctx.group


intrinsic(lang.index)(lambda ctx: _per_axis(ctx.inputs.thread))
intrinsic(lang.grid_shape)(lambda ctx: _per_axis(ctx.inputs.grid))


@intrinsic(lang.local_index)
def _local_index(ctx: Context) -> Term:
    _group(ctx, "local_index()")
    return _per_axis(ctx.inputs.local)


@intrinsic(lang.group_index)
def _group_index(ctx: Context) -> Term:
    _group(ctx, "group_index()")
    return _per_axis(ctx.inputs.group)


@intrinsic(lang.group_shape)
def _group_shape(ctx: Context) -> Term:
    return _per_axis([ctx.build.const(I32, size) for size in _group(ctx, "group_shape()")])


@intrinsic(lang.barrier)
def _barrier(ctx: Context) -> Term:
    _group(ctx, "barrier()")
    ctx.build.add(Barrier())
    return Static(None)


def allocate(ctx: Context, space: Choice["shared", "local"], element: Term, shape: Term) -> Array:
    type_ = type_named(ctx, element, f"{space}(type, shape)")
    extents = tuple(map(constant_of, shape.items if isinstance(shape, Tuple) else (shape,)))
    if not extents or not all(type(extent) is int and extent > 0 for extent in extents):
        ctx.fail(
            f"the shape of a {space} array must be positive integers known at compile time",
            "Use literals, global numbers or `Const[i32]` parameters.",
        )
    buffer = Buffer(space, space, type_, extents, ctx.build.span)
    if buffer.nbytes > I32.max:
        raise Unsupported(
            f"kernel `{ctx.kernel}`: no device has {buffer.nbytes:,} bytes of {space} memory\n"
            f"{buffer.span and buffer.span.excerpt()}\nMake it smaller, or pass an array."
        )
    return Array(space, buffer, type_, tuple(ctx.build.const(I32, extent) for extent in extents))


@intrinsic(lang.shared)
def _shared(ctx: Context, element: Term, shape: Term) -> Term:
    _group(ctx, "shared()")
    return allocate(ctx, "shared", element, shape)


@intrinsic(lang.local)
def _local(ctx: Context, element: Term, shape: Term) -> Term:
    build = ctx.build
    array = allocate(ctx, "local", element, shape)
    count = math.prod(array.buffer.shape)
    offsets = tuple(leaf.offset for leaf in array.element.leaves)

    def clear(index: Value) -> None:
        at = Address(array.buffer, index, array.element.size, offsets)
        build.add(Store(at, zero(ctx, array.element).leaves))

    if count <= _MOST_UNROLLED_ZEROS:
        for number in range(count):
            clear(build.const(I32, number))
        return array
    counter = Slot(I32, "cleared")
    build.set(counter, 0)
    with build.region(Loop) as label:
        index = build.get(counter)
        build.exit_if(build.op("le", count, index), label)
        clear(index)
        build.set(counter, build.op("add", index, 1))
    return array


def _atomic(op: str, ctx: Context, array: Term, index: Term, *operands: Term) -> Term:
    user = f"atomic_{op}()"
    usage = f"Write `atomic_{op}(a, i, {'expected, ' * (op == 'cas')}v)`; `i` may be a tuple. "
    usage += "A struct's field needs an array of its own."
    if len(operands) != 1 + (op == "cas") or not isinstance(array, Array | Row):
        ctx.fail(f"{user} needs an array, an index and a value", usage)
    place = subscript(ctx, array, [index], "the array")
    if not (isinstance(place, Element) and isinstance(place.type, Scalar | Vector)):
        ctx.fail(f"{user} works on numbers and vectors, not {describe(place)}", usage)
    scalar = place.type.leaves[0].type
    if scalar.bits < 32 or (scalar.is_float and op in ("and", "or", "xor")):
        ctx.fail(f"{user} does not work on {scalar}", "Use an array of i32 or u32.")
    if place.at.buffer.space == "local":
        ctx.fail(f"{user} is for arrays that threads share", "Update a local array plainly.")
    values = [convert(ctx, term, place.type, f"the array of {user}").leaves for term in operands]
    results = []
    for offset, args in zip(place.at.offsets, zip(*values, strict=True), strict=True):
        at = replace(place.at, offsets=(offset,))
        results.append(Value(scalar, "old"))
        if op == "sub":
            ctx.build.add(Atomic(at, results[-1], "add", (ctx.build.op("neg", args[0]),)))
        else:
            ctx.build.add(Atomic(at, results[-1], op, args))
    return Data(place.type, tuple(results))


for _op in ("add", "sub", "min", "max", "and", "or", "xor", "exchange", "cas"):
    _function = getattr(lang, f"atomic_{_op}")
    intrinsic(_function)(partial(_atomic, _op))
    ATOMICS.add(id(_function))


def _subgroup(ctx: Context, op: str, scalar: Scalar, *args: Value) -> Value:
    result = Value(scalar)
    ctx.build.add(Subgroup(result, op, args))
    return result


def _across_lanes(op: str, ctx: Context, value: Term, *extra: Value) -> Term:
    build = ctx.build
    term = typed(ctx, numeric(ctx, value, f"subgroup_{op}()"))
    assert isinstance(term, Data)
    scalar = term.scalar
    if scalar.bits == 64:
        ctx.fail(f"subgroup_{op}() does not work on {scalar}", "Use a type of 32 bits.")
    wide = F32 if scalar.is_float else I32 if scalar.bits < 32 else scalar
    kept = wide if scalar is BOOL and op != "shuffle" else scalar
    leaves = [_subgroup(ctx, op, wide, build.cast(leaf, wide), *extra) for leaf in term.leaves]
    return Data(with_scalar(term.type, kept), tuple(build.cast(leaf, kept) for leaf in leaves))


for _op in ("add", "min", "max", "scan"):
    intrinsic(getattr(lang, f"subgroup_{_op}"))(
        lambda ctx, value, /, *, _op=_op: _across_lanes(_op, ctx, value)
    )
for _op in ("any", "all"):
    intrinsic(getattr(lang, f"subgroup_{_op}"))(
        lambda ctx, test, /, *, _op=_op: data(_subgroup(ctx, _op, BOOL, truth(ctx, test)))
    )
intrinsic(lang.subgroup_size)(lambda ctx: data(_subgroup(ctx, "size", I32)))
intrinsic(lang.subgroup_lane)(lambda ctx: data(_subgroup(ctx, "lane", I32)))


@intrinsic(lang.subgroup_shuffle)
def _shuffle(ctx: Context, value: Term, lane: Term) -> Term:
    build = ctx.build
    source = build.cast(integer(ctx, lane, "the lane"), I32)
    wrapped = build.op("and", source, build.op("sub", _subgroup(ctx, "size", I32), 1))
    return _across_lanes("shuffle", ctx, value, wrapped)
