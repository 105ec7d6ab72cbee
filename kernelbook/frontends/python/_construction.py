"""Calls of types (casts and constructors), and the built-ins that take types or sequences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kernelbook import lang
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._inlining import conform
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._math import cast_to
from kernelbook.frontends.python._memory import load, member, row_elements
from kernelbook.frontends.python._names import from_python
from kernelbook.frontends.python._numbers import cast, integer, numeric, typed, with_scalar
from kernelbook.frontends.python._terms import (
    Array,
    Data,
    Literal,
    Row,
    Static,
    Term,
    Tuple,
    data,
    describe,
)
from kernelbook.ir._nodes import Value
from kernelbook.ir._types import BOOL, U32, Matrix, Repeated, Scalar, Struct, Type, Vector
from kernelbook.lang._annotations import ArrayType, Bundle, declared_type, definition_of
from kernelbook.lang._struct import fields_given


def type_named(ctx: Context, term: Term, user: str) -> Type:
    if isinstance(term, Static) and isinstance(term.value, Type):
        return term.value
    try:
        declared = (
            declared_type(term.value, ctx.dependencies.name) if type(term) is Static else None
        )
    except TypeError:
        declared = None
    if declared is None or isinstance(declared, ArrayType | Bundle):
        ctx.fail(f"{user} needs a type, not {describe(term)}", "Name one, such as `f32` or `vec3`.")
    return declared


def zero(ctx: Context, type_: Type) -> Data:
    return Data(type_, tuple(ctx.build.const(leaf.type, 0) for leaf in type_.leaves))


def construct(
    ctx: Context, type_: Type | Bundle, args: Sequence[Term], kwargs: Mapping[str, Term]
) -> Term:
    if isinstance(type_, Struct | Bundle):
        return _struct(ctx, type_, args, kwargs)
    if kwargs or (isinstance(type_, Scalar) and len(args) > 1):
        ctx.fail(f"{type_}() takes its components by position", "Check the call.")
    if not args:
        return zero(ctx, type_)
    if isinstance(type_, Scalar):
        spelled = args[0].value if isinstance(args[0], Static) else None
        if type_.is_float and str(spelled).lower().lstrip("+-") in ("inf", "infinity", "nan"):
            return Literal(float(str(spelled)))
        return cast_to(ctx, type_, args[0])
    if len(args) == 1 and (elements := row_elements(ctx, args[0], len(type_.leaves))):
        args = [load(ctx, element) for element in elements]
    scalar, count = type_.leaves[0].type, len(type_.leaves)
    leaves = _flattened(ctx, args, scalar, f"{type_}()")
    if len(leaves) == 1 and isinstance(type_, Matrix):
        off = ctx.build.const(scalar, 0)
        leaves = [off if i % (type_.length + 1) else leaves[0] for i in range(count)]
    if len(leaves) not in (1, count):
        ctx.fail(
            f"{type_}() takes 1 or {count} components, not {len(leaves)}",
            "Add or drop some; a swizzle such as `v.xyz` picks from a vector.",
        )
    return Data(type_, tuple(leaves * (count // len(leaves))))


def _flattened(ctx: Context, parts: Sequence[Term], scalar: Scalar, user: str) -> list[Value]:
    leaves = []
    for part in parts:
        if isinstance(part, Tuple):
            leaves += _flattened(ctx, part.items, scalar, user)
        else:
            leaves += cast(ctx, numeric(ctx, part, user), scalar)
    return leaves


def _struct(
    ctx: Context, type_: Struct | Bundle, args: Sequence[Term], kwargs: Mapping[str, Term]
) -> Term:
    definition = definition_of(type_.owner)
    if definition is None:
        ctx.fail("a NumPy record has no constructor", "Declare its fields with @kb.struct.")
    try:
        given = fields_given(type_.owner, args, dict(kwargs))
    except TypeError as error:
        ctx.fail(str(error), "Check the call against the struct's fields.")
    fields: list[Term] = []
    for name, declared in type_.fields:
        if name in given:
            value = given[name]
        elif name in definition.defaults:
            value = from_python(ctx, definition.defaults[name], name)
        elif isinstance(declared, ArrayType):
            ctx.fail(f"{type_}() needs an array for `{name}`", "Pass one.")
        else:
            value = construct(ctx, declared, (), {})
        fields.append(conform(ctx, value, declared, f"field `{name}` of {type_}"))
    if isinstance(type_, Bundle):
        return Tuple(tuple(fields), type_.owner, tuple(name for name, _ in type_.fields))
    return Data(
        type_, tuple(x for field in fields if isinstance(field, Data) for x in field.leaves)
    )


@intrinsic(lang.Rng)
def _rng(ctx: Context, seed: Term, stream: Term | None = None, counter: Term | None = None) -> Term:
    """`Rng(seed, index())` works on any grid, by numbering its points in order."""
    build, grid = ctx.build, ctx.inputs.grid
    if isinstance(stream, Tuple) and len(stream.items) == len(grid):
        number: Value = build.const(U32, 0)
        for item, extent in zip(stream.items, grid, strict=True):
            index = build.cast(integer(ctx, item, "a stream"), U32)
            number = build.op("add", build.op("mul", number, build.cast(extent, U32)), index)
        stream = data(number)
    fields = [seed, stream or Literal(0), counter or Literal(0)]
    return construct(ctx, type_named(ctx, Static(lang.Rng), "Rng"), fields, {})


@intrinsic(lang.bitcast)
def _bitcast(ctx: Context, value: Term, to: Term) -> Term:
    target = type_named(ctx, to, "bitcast(value, type)")
    source = typed(ctx, numeric(ctx, value, "bitcast()"))
    assert isinstance(source, Data)
    scalar = target.leaves[0].type
    result = with_scalar(source.type, scalar)
    if (
        scalar.size != source.scalar.size
        or BOOL in (scalar, source.scalar)
        or target not in (scalar, result)
    ):
        fix = "Both need the same number of bits, such as f32 and u32."
        ctx.fail(f"bitcast() cannot turn {source.type} into {target}", fix)
    return Data(result, tuple(ctx.build.bitcast(leaf, scalar) for leaf in source.leaves))


def shape_of(term: Array | Row) -> Sequence[Value]:
    return term.shape if isinstance(term, Array) else term.array.shape[len(term.indices) :]


def items_of(ctx: Context, whole: Term, user: str) -> list[Term]:
    """The items of something whose length is known at compile time."""
    if isinstance(whole, Tuple) and whole.owner is None:
        return list(whole.items)
    if isinstance(whole, Data) and isinstance(whole.type, Repeated):
        return [member(whole, number) for number in range(whole.type.length)]
    if isinstance(whole, Data) and isinstance(whole.type, Scalar):
        fix = "`index()` gives one number on a grid of one axis, and a tuple on a grid of more."
    else:
        fix = "Loop over `range(len(a))` and index an array."
    ctx.fail(f"{user} needs a tuple or a vector, not {describe(whole)}", fix)


@intrinsic(len)
def _len(ctx: Context, whole: Term, /) -> Term:
    if isinstance(whole, Array | Row):
        return data(shape_of(whole)[0])
    return Literal(len(items_of(ctx, whole, "len()")))


@intrinsic(tuple)
def _tuple(ctx: Context, whole: Term, /) -> Term:
    return Tuple(tuple(items_of(ctx, whole, "tuple()")))


@intrinsic(reversed)
def _reversed(ctx: Context, whole: Term, /) -> Term:
    return Tuple(tuple(reversed(items_of(ctx, whole, "reversed()"))))


@intrinsic(zip)
def _zip(ctx: Context, *wholes: Term, strict: Term | None = None) -> Term:
    columns = [items_of(ctx, whole, "zip()") for whole in wholes]
    if strict is not None and len({len(column) for column in columns}) > 1:
        ctx.fail("zip() got sequences of different lengths", "Give them one length.")
    return Tuple(tuple(Tuple(row) for row in zip(*columns, strict=False)))


@intrinsic(enumerate)
def _enumerate(ctx: Context, whole: Term, /) -> Term:
    items = items_of(ctx, whole, "enumerate()")
    return Tuple(tuple(Tuple((Literal(i), item)) for i, item in enumerate(items)))


def transposed(matrix: Data) -> Data:
    assert isinstance(matrix.type, Matrix | Vector)
    n = matrix.type.length
    return Data(matrix.type, tuple(leaf for j in range(n) for leaf in matrix.leaves[j::n]))
