"""Which type numbers take when they meet, and how one becomes another."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._terms import (
    Data,
    Either,
    Literal,
    Row,
    Static,
    Term,
    Text,
    Tuple,
    Untyped,
    data,
    describe,
)
from kernelbook.frontends.python._unsupported import F_STRING
from kernelbook.ir._nodes import Value
from kernelbook.ir._types import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
    Matrix,
    Scalar,
    Type,
    Vector,
    matrix,
)

Numeric = Untyped | Data


def numeric(ctx: Context, term: Term, user: str) -> Numeric:
    if isinstance(term, Untyped) or (
        isinstance(term, Data) and isinstance(term.type, Scalar | Vector | Matrix)
    ):
        return term
    if isinstance(term, Tuple):
        fix = "Unpack it, as in `i, j = index()`, or make a vector of it, as in `vec2(…)`."
    elif isinstance(term, Data):
        fix = "Use one of its fields."
    elif isinstance(term, Text) or (isinstance(term, Static) and isinstance(term.value, str)):
        fix = F_STRING
    elif isinstance(term, Static) and isinstance(term.value, complex):
        fix = "Keep a complex number in a `vec2`."
    elif isinstance(term, Row):
        fix = "Give an index for each axis, or make a vector of the row, as in `vec3(a[i, j])`."
    else:
        fix = "Index an array, as in `a[i]`, or call a function, to get a number from it."
    ctx.fail(f"{user} needs a number, not {describe(term)}", fix)


def fits(term: Untyped, scalar: Scalar) -> bool:
    return scalar.is_float or all(
        isinstance(value, int) and scalar.min <= value <= scalar.max for value in term.values
    )


def default_type(ctx: Context, term: Untyped) -> Scalar:
    if any(isinstance(value, float) for value in term.values):
        return F32
    for scalar in (I32, U32, I64, U64):
        if fits(term, scalar):
            return scalar
    ctx.fail(f"{describe(term)} needs more than 64 bits", "Write it as a float.")


def as_value(ctx: Context, term: Untyped, scalar: Scalar) -> Value:
    if isinstance(term, Either):
        arms = as_value(ctx, term.then, scalar), as_value(ctx, term.otherwise, scalar)
        return ctx.build.select(term.condition, *arms)
    constant = ctx.build.const(scalar, term.value)
    overflows = scalar.is_float and math.isinf(constant.value) and abs(term.value) != math.inf
    if overflows or not fits(term, scalar):
        wider = F64 if scalar.is_float else default_type(ctx, term)
        ctx.doubts.append(
            ctx.error(
                f"{describe(term)} does not fit {scalar}, the type that it meets",
                f"Convert what it meets first, as in `{wider}(a[i])`.",
            )
        )
    return constant


def typed(ctx: Context, term: Term) -> Term:
    """The term, with literals given their default types."""
    if isinstance(term, Untyped):
        return data(as_value(ctx, term, default_type(ctx, term)))
    return term.of(typed(ctx, item) for item in term.items) if isinstance(term, Tuple) else term


def wider(a: Scalar, b: Scalar) -> Scalar | None:
    """The type in which two meet; None for signed with unsigned, unless the signed is wider."""
    if a is BOOL or b is BOOL:
        return b if a is BOOL else a
    if a.is_float != b.is_float:
        return a if a.is_float else b
    widest = a if a.bits >= b.bits else b
    if a.is_signed != b.is_signed and (a.bits == b.bits or not widest.is_signed):
        return None
    return widest


def common_scalar(ctx: Context, terms: Sequence[Numeric], *, compares: bool = False) -> Scalar:
    result = BOOL
    for term in terms:
        if isinstance(term, Data):
            result = wider(result, term.scalar) or _unsigned_with_doubt(ctx, result, term.scalar)
    loose = [term for term in terms if isinstance(term, Untyped)]
    for term in sorted(loose, key=lambda term: fits(term, I32)):
        if result.is_float:
            break
        own = default_type(ctx, term)
        if own.is_float or result is BOOL:
            result = own
        elif compares and not fits(term, result):
            result = wider(result, own) or (I64 if U64 not in (result, own) else result)
    return result


def _unsigned_with_doubt(ctx: Context, a: Scalar, b: Scalar) -> Scalar:
    signed, unsigned = (a, b) if a.is_signed else (b, a)
    fix = f"Cast one of them: `{signed}(…)` or `{unsigned}(…)`."
    ctx.doubts.append(ctx.error(f"{a} meets {b}: signed and unsigned do not mix", fix))
    return unsigned


def with_scalar(shape: Type, scalar: Scalar) -> Type:
    if isinstance(shape, Vector):
        return Vector(scalar, shape.length)
    return matrix(shape.length, scalar) if isinstance(shape, Matrix) else scalar


def common_shape(ctx: Context, terms: Sequence[Numeric], user: str) -> Type:
    """The vector or matrix type among the terms, to which scalars are broadcast."""
    shapes = [t.type for t in terms if isinstance(t, Data) and not isinstance(t.type, Scalar)]
    for other in shapes[1:]:
        if other.dtype.shape != shapes[0].dtype.shape:
            is_product = any(isinstance(shape, Matrix) for shape in shapes)
            ctx.fail(
                f"{user} cannot combine {shapes[0]} with {other}",
                "Use `@` for a matrix product."
                if is_product
                else "Give them one length, by swizzle (`v.xy`) or constructor (`vec4(v, 1)`).",
            )
    return shapes[0] if shapes else BOOL


def leaves_as(ctx: Context, term: Numeric, scalar: Scalar, count: int) -> list[Value]:
    if isinstance(term, Untyped):
        return [as_value(ctx, term, scalar)] * count
    leaves = [ctx.build.cast(leaf, scalar) for leaf in term.leaves]
    return leaves * count if len(leaves) == 1 else leaves


def convert(ctx: Context, term: Term, to: Type, target: str) -> Data:
    """The conversion that a store or an annotated parameter makes without being asked."""
    if isinstance(term, Data) and term.type == to:
        return term
    if isinstance(term, Tuple) and isinstance(to, Vector) and len(term.items) == to.length:
        return Data(to, tuple(convert(ctx, item, to.item, target).value for item in term.items))
    scalar = to.leaves[0].type
    source = term.type if isinstance(term, Data) else None
    if isinstance(term, Untyped) and isinstance(to, Scalar | Vector):
        is_float = any(isinstance(value, float) for value in term.values)
        is_bool = fits(term, BOOL)
    elif (
        isinstance(term, Data)
        and source is not None
        and isinstance(to, Scalar | Vector | Matrix)
        and (
            (with_scalar(source, scalar) == to and isinstance(source, Scalar | Vector | Matrix))
            or (isinstance(source, Scalar) and isinstance(to, Vector))
        )
    ):
        is_float, is_bool = term.scalar.is_float, term.scalar is BOOL
    else:
        fix = f"Build one, as in `{to}(…)`." if not isinstance(to, Scalar) else "Pick one number."
        ctx.fail(f"{target} is {to}, and cannot take {describe(term)}", fix)
    if (is_float and not scalar.is_float) or (scalar is BOOL and not is_bool):
        ctx.fail(
            f"{target} is {to}, and cannot take {describe(term)} without a cast",
            f"Write `{to}(…)` to convert the value, divide with `//`, or give {target} a type "
            "that holds it.",
        )
    return Data(to, tuple(leaves_as(ctx, term, scalar, len(to.leaves))))


def cast(ctx: Context, term: Numeric, scalar: Scalar) -> list[Value]:
    """An explicit cast of each component: integers wrap and floats saturate."""
    build = ctx.build
    if isinstance(term, Either):
        arms = (cast(ctx, arm, scalar)[0] for arm in (term.then, term.otherwise))
        return [build.select(term.condition, *arms)]
    if isinstance(term, Literal):
        if isinstance(term.value, float):
            return [build.cast(build.const(F64, term.value), scalar)]
        return [build.const(scalar, term.value)]
    return [build.cast(leaf, scalar) for leaf in term.leaves]


def truth(ctx: Context, term: Term) -> Value:
    number = numeric(ctx, term, "a condition")
    if isinstance(number, Data) and not isinstance(number.type, Scalar):
        ctx.fail(f"a condition needs one value, not {number.type}", "Use `any(…)` or `all(…)`.")
    return cast(ctx, number, BOOL)[0]


def integer(ctx: Context, term: Term, user: str) -> Value:
    """A whole number of 32 bits or more."""
    number = typed(ctx, numeric(ctx, term, user))
    if not (isinstance(number, Data) and isinstance(number.type, Scalar)) or number.type.is_float:
        ctx.fail(
            f"{user} needs an integer, not {describe(term)}",
            "Convert a float with `int(…)`, and divide integers with `//`.",
        )
    return ctx.build.cast(number.value, I32) if number.type.bits < 32 else number.value
