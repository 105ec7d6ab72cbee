"""Arithmetic, comparisons and matrix products, component by component."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._numbers import (
    Numeric,
    cast,
    common_scalar,
    common_shape,
    leaves_as,
    numeric,
    with_scalar,
)
from kernelbook.frontends.python._terms import (
    Data,
    Either,
    Literal,
    Term,
    Tuple,
    Untyped,
    constant_of,
    data,
    describe,
)
from kernelbook.ir._nodes import Const, Loop, Slot, Value
from kernelbook.ir._types import BOOL, F32, F64, I32, Matrix, Scalar, Vector

BINARY: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "+": ("add", operator.add), "-": ("sub", operator.sub), "*": ("mul", operator.mul),
    "/": ("div", operator.truediv), "//": ("floordiv", operator.floordiv),
    "%": ("mod", operator.mod), "**": ("pow", operator.pow),
    "&": ("and", operator.and_), "|": ("or", operator.or_), "^": ("xor", operator.xor),
    "<<": ("shl", operator.lshift), ">>": ("shr", operator.rshift),
    "==": ("eq", operator.eq), "!=": ("ne", operator.ne), "<": ("lt", operator.lt),
    "<=": ("le", operator.le), ">": ("gt", operator.gt), ">=": ("ge", operator.ge),
}  # fmt: skip
_BITWISE = ("and", "or", "xor", "shl", "shr")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_LARGEST_LITERAL_EXPONENT = 1100
_MOST_CHOICES = 8


def elementwise(
    ctx: Context, user: str, terms: Sequence[Numeric], scalar: Scalar, rule: Callable[..., Value]
) -> Data:
    shape = common_shape(ctx, terms, user)
    columns = [leaves_as(ctx, term, scalar, len(shape.leaves)) for term in terms]
    leaves = tuple(rule(*row) for row in zip(*columns, strict=True))
    return Data(with_scalar(shape, leaves[0].type), leaves)


def arithmetic_type(ctx: Context, terms: Sequence[Numeric]) -> Scalar:
    scalar = common_scalar(ctx, terms)
    return I32 if scalar is BOOL else scalar


def float_type(ctx: Context, terms: Sequence[Numeric]) -> Scalar:
    """The type in which to compute something fractional from these."""
    scalars = [term.scalar for term in terms if isinstance(term, Data)]
    floats = [scalar for scalar in scalars if scalar.is_float]
    return max(floats, key=lambda scalar: scalar.bits, default=F32)


def binary(ctx: Context, symbol: str, left: Term, right: Term) -> Term:
    user = f"`{symbol}`"
    if symbol in ("==", "!=") and isinstance(left, Tuple) and isinstance(right, Tuple):
        return _compare_tuples(ctx, symbol, left, right)
    a, b = numeric(ctx, left, user), numeric(ctx, right, user)
    if symbol == "@":
        return matrix_product(ctx, a, b)
    op = BINARY[symbol][0]
    if isinstance(a, Literal) and isinstance(b, Literal):
        return _fold(ctx, symbol, a, b)
    if isinstance(a, Untyped):
        if isinstance(b, Untyped):
            if (
                op in ("add", "sub", "mul")
                and (_is_float(a) or _is_float(b))
                and len(a.values) * len(b.values) <= _MOST_CHOICES
            ):
                return _on_each_choice(ctx, symbol, a, b)
        elif op in ("shl", "shr", "pow") and b.scalar.is_integer and b.scalar.bits < 32:
            b = elementwise(ctx, user, (b,), I32, lambda count: count)
    if op in _COMPARISONS:
        return _compare(ctx, op, user, a, b)
    if op == "pow":
        return _power(ctx, a, b)
    if op in ("shl", "shr") and isinstance(a, Data):
        return _shift(ctx, op, user, a, b)
    build = ctx.build
    if op in _BITWISE:
        scalar = common_scalar(ctx, (a, b)) if op in _BITWISE[:3] else arithmetic_type(ctx, (a, b))
        _require_integers(ctx, user, scalar)
    elif op == "div":
        scalar = float_type(ctx, (a, b))
        if not any(_is_float(term) for term in (a, b)):
            _check_divisor(ctx, b)
            wide = any(isinstance(term, Data) and term.scalar.bits == 64 for term in (a, b))
            scalar = F64 if wide else F32
    else:
        scalar = arithmetic_type(ctx, (a, b))
        if op in ("floordiv", "mod") and scalar.is_integer:
            _check_divisor(ctx, b)
    return elementwise(ctx, user, (a, b), scalar, lambda x, y: build.op(op, x, y))


def _on_each_choice(ctx: Context, symbol: str, a: Untyped, b: Untyped) -> Untyped:
    """Keeps a choice between literals free of a type, and so of rounding."""
    if isinstance(a, Either):
        return Either(
            a.condition, *(_on_each_choice(ctx, symbol, x, b) for x in (a.then, a.otherwise))
        )
    if isinstance(b, Either):
        return Either(
            b.condition, *(_on_each_choice(ctx, symbol, a, x) for x in (b.then, b.otherwise))
        )
    return Literal(BINARY[symbol][1](a.value, b.value))


def _is_float(term: Numeric) -> bool:
    if isinstance(term, Data):
        return term.scalar.is_float
    return any(isinstance(value, float) for value in term.values)


def _require_integers(ctx: Context, user: str, scalar: Scalar) -> None:
    if scalar.is_float:
        fix = "Convert with `int(…)`. For a power write `**`; around comparisons, parentheses."
        ctx.fail(f"{user} needs integers, not {scalar}", fix)


def _fold(ctx: Context, symbol: str, a: Literal, b: Literal) -> Term:
    try:
        if symbol in ("**", "<<") and b.value > _LARGEST_LITERAL_EXPONENT and abs(a.value) >= 1:
            raise OverflowError("the result is too large")
        value = BINARY[symbol][1](a.value, b.value)
        float(value)
    except ZeroDivisionError:
        # Python fails only if the line runs, and a constant may be zero on purpose.
        if _is_float(a) or _is_float(b):
            return binary(ctx, symbol, data(ctx.build.const(F32, a.value)), b)
        _check_divisor(ctx, Literal(0))
        return Literal(0)
    except (ArithmeticError, TypeError, ValueError) as error:
        ctx.fail(f"`{a.value} {symbol} {b.value}` has no value: {error}", "Check the constants.")
    return data(ctx.build.const(BOOL, value)) if isinstance(value, bool) else Literal(value)


def _check_divisor(ctx: Context, divisor: Numeric) -> None:
    if isinstance(divisor, Data) or not all(divisor.values):
        ctx.check(ctx.build.all(cast(ctx, divisor, BOOL)), lambda _: "integer division by zero")


def _compare(ctx: Context, op: str, user: str, a: Numeric, b: Numeric) -> Data:
    if op in ("gt", "ge"):
        op, a, b = "l" + op[1], b, a
    scalar = common_scalar(ctx, (a, b), compares=True)
    scalar = I32 if scalar is BOOL else scalar
    return elementwise(ctx, user, (a, b), scalar, lambda x, y: ctx.build.op(op, x, y))


def _compare_tuples(ctx: Context, symbol: str, a: Tuple, b: Tuple) -> Data:
    build = ctx.build
    same: list[Value] = [build.const(BOOL, len(a.items) == len(b.items))]
    for x, y in zip(a.items, b.items, strict=False):
        equal = binary(ctx, "==", x, y)
        assert isinstance(equal, Data)
        same += equal.leaves
    return data(build.all(same) if symbol == "==" else build.op("not", build.all(same)))


def _shift(ctx: Context, op: str, user: str, a: Data, count: Numeric) -> Data:
    """The result has the left operand's type, whatever the count's."""
    build = ctx.build
    scalar = arithmetic_type(ctx, (a,))
    _require_integers(ctx, user, F32 if _is_float(count) else scalar)
    if isinstance(count, Literal):
        count = Literal(count.value if 0 <= count.value < scalar.bits else scalar.bits)
    elif isinstance(count, Data) and count.scalar.bits > scalar.bits:
        wide = count.scalar.unsigned
        count = elementwise(ctx, user, (count,), wide, lambda n: build.op("min", n, scalar.bits))
    return elementwise(ctx, user, (a, count), scalar, lambda x, n: build.op(op, x, n))


def _power(ctx: Context, base: Numeric, exponent: Numeric) -> Data:
    build = ctx.build
    known = constant_of(exponent)
    scalar = arithmetic_type(ctx, (base, exponent))
    if known is not None and abs(known) <= 1 << 31 and known == int(known):
        if known < 0 and not scalar.is_float:
            scalar = F32
        if isinstance(known, int) or abs(known) <= 16:
            return elementwise(ctx, "`**`", (base,), scalar, lambda x: _times(ctx, x, int(known)))
    if known == 0.5:
        return elementwise(ctx, "`**`", (base,), scalar, lambda x: build.op("sqrt", x))
    if _is_float(exponent):
        return elementwise(ctx, "`**`", (base, exponent), scalar, lambda *x: build.op("pow", *x))
    count = len(common_shape(ctx, (base, exponent), "`**`").leaves)
    powers = leaves_as(ctx, exponent, arithmetic_type(ctx, (exponent,)), count)
    bases = leaves_as(ctx, base, scalar, count)
    leaves = tuple(_times_at_run_time(ctx, x, n) for x, n in zip(bases, powers, strict=True))
    return Data(with_scalar(common_shape(ctx, (base, exponent), "`**`"), scalar), leaves)


def _times(ctx: Context, base: Value, exponent: int) -> Value:
    build = ctx.build
    if exponent < 0:
        return build.op("div", 1, _times(ctx, base, -exponent))
    if exponent <= 1:
        return base if exponent else build.const(base.type, 1)
    half = _times(ctx, base, exponent // 2)
    square = build.op("mul", half, half)
    return build.op("mul", square, base) if exponent % 2 else square


def _times_at_run_time(ctx: Context, base: Value, exponent: Value) -> Value:
    build = ctx.build
    negative = build.op("lt", exponent, 0)
    if base.type.is_integer:
        message = "an integer cannot be raised to the power {}; make the base a float"
        ctx.check(build.op("not", negative), lambda v: message.format(v[0]), (exponent,))
    result, square = Slot(base.type, "power"), Slot(base.type, "square")
    left = Slot(exponent.type.unsigned, "exponent")
    build.set(result, 1)
    build.set(square, base)
    magnitude = build.select(negative, build.op("neg", exponent), exponent)
    build.set(left, build.cast(magnitude, left.type))
    with build.region(Loop) as label:
        bits, factor, so_far = build.get(left), build.get(square), build.get(result)
        build.exit_if(build.op("eq", bits, 0), label)
        odd = build.cast(build.op("and", bits, 1), BOOL)
        build.set(result, build.select(odd, build.op("mul", so_far, factor), so_far))
        build.set(square, build.op("mul", factor, factor))
        build.set(left, build.op("shr", bits, 1))
    power = build.get(result)
    return (
        power if base.type.is_integer else build.select(negative, build.op("div", 1, power), power)
    )


def unary(ctx: Context, symbol: str, operand: Term) -> Term:
    user = f"`{symbol}`"
    term = numeric(ctx, operand, user)
    if isinstance(term, Either):
        arms: Any = [unary(ctx, symbol, arm) for arm in (term.then, term.otherwise)]
        return Either(term.condition, *arms)
    if symbol == "~":
        _require_integers(ctx, user, F32 if _is_float(term) else I32)
        if isinstance(term, Literal):
            return Literal(~int(term.value))
        return elementwise(ctx, user, (term,), term.scalar, lambda x: ctx.build.op("not", x))
    if isinstance(term, Literal):
        return Literal(-term.value) if symbol == "-" else term
    rule = (lambda x: ctx.build.op("neg", x)) if symbol == "-" else (lambda x: x)
    return elementwise(ctx, user, (term,), arithmetic_type(ctx, (term,)), rule)


def sum_of_products(ctx: Context, a: Sequence[Value], b: Sequence[Value]) -> Value:
    products = [ctx.build.op("mul", x, y) for x, y in zip(a, b, strict=True)]
    return reduce(lambda x, y: ctx.build.op("add", x, y), products)


def matrix_product(ctx: Context, a: Numeric, b: Numeric) -> Data:
    if not (
        isinstance(a, Data)
        and isinstance(b, Data)
        and isinstance(a.type, Vector | Matrix)
        and isinstance(b.type, Vector | Matrix)
        and a.type.length == b.type.length
    ):
        ctx.fail(
            f"there is no product of {describe(a)} and {describe(b)}",
            "It takes vectors or matrices of one size; use `*` to scale.",
        )
    n, scalar = a.type.length, arithmetic_type(ctx, (a, b))
    x, y = leaves_as(ctx, a, scalar, n), leaves_as(ctx, b, scalar, n)
    rows = [x[i : i + n] for i in range(0, len(x), n)]
    columns = [y[j :: len(y) // n] for j in range(len(y) // n)]
    leaves = tuple(sum_of_products(ctx, row, column) for row in rows for column in columns)
    if len(leaves) == 1:
        return data(leaves[0])
    return Data(Vector(scalar, n) if len(leaves) == n else with_scalar(a.type, scalar), leaves)


def choose(ctx: Context, condition: Value, then: Term, otherwise: Term) -> Term:
    """One of two terms that are both already evaluated."""
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    if isinstance(then, Literal | Either) and isinstance(otherwise, Literal | Either):
        return Either(condition, then, otherwise)
    if isinstance(then, Tuple) and isinstance(otherwise, Tuple):
        if len(then.items) == len(otherwise.items):
            pairs = zip(then.items, otherwise.items, strict=True)
            return then.of(choose(ctx, condition, a, b) for a, b in pairs)
    elif isinstance(then, Data) and isinstance(otherwise, Data) and then.type == otherwise.type:
        if then.type is BOOL and condition in (then.value, otherwise.value):
            op = "or" if then.value is condition else "and"
            return data(ctx.build.op(op, then.value, otherwise.value))
        leaves = zip(then.leaves, otherwise.leaves, strict=True)
        return Data(then.type, tuple(ctx.build.select(condition, a, b) for a, b in leaves))
    elif all(isinstance(arm, Literal | Either | Data) for arm in (then, otherwise)):
        arms = [numeric(ctx, arm, "a choice between two types") for arm in (then, otherwise)]
        scalar = common_scalar(ctx, arms)
        return elementwise(
            ctx, "a choice", arms, scalar, lambda *x: ctx.build.select(condition, *x)
        )
    ctx.fail(
        f"a kernel cannot choose between {describe(then)} and {describe(otherwise)} as it runs",
        "Use an `if` statement, and do the work in each branch.",
    )
