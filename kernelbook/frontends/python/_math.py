"""The mathematical built-ins, under their own, Python's, `math`'s and NumPy's names."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from kernelbook import lang
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._inlining import call_function
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._numbers import (
    Numeric,
    cast,
    common_scalar,
    numeric,
    truth,
    with_scalar,
)
from kernelbook.frontends.python._operators import (
    arithmetic_type,
    binary,
    choose,
    elementwise,
    float_type,
    matrix_product,
    unary,
)
from kernelbook.frontends.python._terms import Data, Literal, Term, Tuple, data
from kernelbook.ir._nodes import Value
from kernelbook.ir._ops import ELEMENTARY, OPS, evaluate
from kernelbook.ir._types import BOOL, F64, I32, I64, Scalar

_ROUNDINGS = ("floor", "ceil", "trunc", "rint")


def _float_function(op: str, ctx: Context, *args: Term) -> Term:
    user = f"{op}()"
    if len(args) != OPS[op].arity:
        ctx.fail(f"{user} takes {OPS[op].arity} arguments, not {len(args)}", "Check the call.")
    terms = [numeric(ctx, arg, user) for arg in args]
    if known := _literals(terms):
        value = evaluate(op, BOOL if OPS[op].compares else F64, F64, [float(n) for n in known])
        return data(ctx.build.const(BOOL, value)) if OPS[op].compares else Literal(value)
    if op in _ROUNDINGS and isinstance(terms[0], Data) and terms[0].scalar.is_integer:
        return terms[0]
    return elementwise(ctx, user, terms, float_type(ctx, terms), partial(ctx.build.op, op))


def _literals(terms: Sequence[Term]) -> list[int | float] | None:
    values = [term.value for term in terms if isinstance(term, Literal)]
    return values if len(values) == len(terms) else None


for _op in (*ELEMENTARY, *_ROUNDINGS, "sqrt", "rsqrt", "fma", "copysign", "isnan", "isinf"):
    _spellings = [getattr(module, _op) for module in (lang, math) if hasattr(module, _op)]
    intrinsic(*_spellings)(partial(_float_function, _op))

_OPERATORS: dict[str, list[Any]] = {
    "+": [np.add, operator.add], "-": [np.subtract, operator.sub],
    "*": [np.multiply, operator.mul], "/": [np.divide, operator.truediv],
    "//": [np.floor_divide, operator.floordiv], "%": [np.mod, operator.mod],
    "**": [pow, np.power, operator.pow], "@": [np.matmul, operator.matmul],
    "&": [np.bitwise_and, operator.and_], "|": [np.bitwise_or, operator.or_],
    "^": [np.bitwise_xor, operator.xor],
}  # fmt: skip
for _symbol, _spellings in _OPERATORS.items():
    intrinsic(*_spellings)(lambda ctx, a, b, /, *, _symbol=_symbol: binary(ctx, _symbol, a, b))

_SHADER_FUNCTIONS: dict[Any, list[Any]] = {
    lang.radians: [math.radians, np.radians, np.deg2rad],
    lang.degrees: [math.degrees, np.degrees, np.rad2deg],
    lang.isfinite: [math.isfinite, np.isfinite],
    lang.cross: [np.cross], lang.length: [np.linalg.norm], lang.transpose: [np.transpose],
    lang.determinant: [np.linalg.det], lang.inverse: [np.linalg.inv],
}  # fmt: skip
for _function, _spellings in _SHADER_FUNCTIONS.items():
    intrinsic(*_spellings)(lambda ctx, *args, _f=_function: call_function(ctx, _f, args, {}))

intrinsic(np.negative, operator.neg)(lambda ctx, x: unary(ctx, "-", x))
intrinsic(np.square)(lambda ctx, x: binary(ctx, "*", x, x))
intrinsic(math.pow)(lambda ctx, x, y: binary(ctx, "**", _as_float(ctx, x), y))
intrinsic(divmod)(lambda ctx, a, b: Tuple((binary(ctx, "//", a, b), binary(ctx, "%", a, b))))
intrinsic(np.round)(lambda ctx, x: _float_function("rint", ctx, x))


def _as_float(ctx: Context, x: Term) -> Term:
    term = numeric(ctx, x, "it")
    if isinstance(term, Literal):
        return Literal(float(term.value))
    return elementwise(ctx, "it", (term,), float_type(ctx, (term,)), lambda value: value)


@intrinsic(math.log)
def _log(ctx: Context, x: Term, base: Term | None = None, /) -> Term:
    natural = _float_function("log", ctx, x)
    return natural if base is None else binary(ctx, "/", natural, _float_function("log", ctx, base))


@intrinsic(math.hypot)
def _hypot(ctx: Context, first: Term, /, *more: Term) -> Term:
    return reduce(partial(_float_function, "hypot", ctx), more or (Literal(0),), first)


def _whole_number(op: str, ctx: Context, x: Term, /) -> Term:
    """Python's roundings give integers. A vector, which Python would refuse, keeps its floats."""
    rounded = _float_function(op, ctx, x)
    if isinstance(rounded, Literal) and math.isfinite(rounded.value):
        return Literal(int(rounded.value))
    if isinstance(rounded, Data) and isinstance(rounded.type, Scalar) and rounded.type.is_float:
        return data(ctx.build.cast(rounded.value, I64 if rounded.type is F64 else I32))
    return rounded


for _op in ("floor", "ceil", "trunc"):
    intrinsic(getattr(math, _op))(partial(_whole_number, _op))


@intrinsic(round)
def _round(ctx: Context, x: Term, digits: Term | None = None, /) -> Term:
    if digits is None:
        return _whole_number("rint", ctx, x)
    scale = binary(ctx, "**", Literal(10.0), digits)
    return binary(ctx, "/", _float_function("rint", ctx, binary(ctx, "*", x, scale)), scale)


@intrinsic(abs, np.abs)
def _abs(ctx: Context, x: Term, /) -> Term:
    term = numeric(ctx, x, "abs()")
    if isinstance(term, Literal):
        return Literal(abs(term.value))
    scalar = arithmetic_type(ctx, (term,))
    if scalar.dtype.kind == "u":
        return term
    return elementwise(ctx, "abs()", (term,), scalar, partial(ctx.build.op, "abs"))


intrinsic(math.fabs, np.fabs)(lambda ctx, x: _abs(ctx, _as_float(ctx, x)))


@intrinsic(lang.sign)
def _sign(ctx: Context, x: Term, /) -> Term:
    build = ctx.build
    term = numeric(ctx, x, "sign()")

    def rule(value: Value) -> Value:
        positive = build.select(build.op("lt", 0, value), 1, value)
        return build.select(build.op("lt", value, 0), -1, positive)

    return elementwise(ctx, "sign()", (term,), arithmetic_type(ctx, (term,)), rule)


def _components(ctx: Context, whole: Term, user: str) -> list[Term]:
    if isinstance(whole, Tuple) and whole.items:
        return list(whole.items)
    term = numeric(ctx, whole, user)
    return [data(leaf) for leaf in term.leaves] if isinstance(term, Data) else [term]


def _extreme(op: str, ctx: Context, first: Term, /, *more: Term) -> Term:
    user = f"{op}()"
    terms = [
        numeric(ctx, t, user) for t in ((first, *more) if more else _components(ctx, first, user))
    ]
    if known := _literals(terms):
        return Literal(reduce(OPS[op].meaning, known))
    return elementwise(
        ctx,
        user,
        terms,
        arithmetic_type(ctx, terms),
        lambda *x: reduce(partial(ctx.build.op, op), x),
    )


def _extreme_or_nan(op: str, ctx: Context, a: Term, b: Term, /) -> Term:
    result = _extreme(op, ctx, a, b)
    for operand in (a, b):
        if isinstance(operand, Data) and operand.scalar.is_float:
            result = _where(ctx, _float_function("isnan", ctx, operand), operand, result)
    return result


intrinsic(min, np.fmin)(partial(_extreme, "min"))
intrinsic(max, np.fmax)(partial(_extreme, "max"))
# `from numpy import *` puts these in the place of Python's.
intrinsic(np.min)(partial(_extreme, "min"))
intrinsic(np.max)(partial(_extreme, "max"))
intrinsic(np.minimum)(partial(_extreme_or_nan, "min"))
intrinsic(np.maximum)(partial(_extreme_or_nan, "max"))


@intrinsic(lang.clamp)
def _clamp(ctx: Context, x: Term, low: Term, high: Term) -> Term:
    return _extreme("min", ctx, _extreme("max", ctx, x, low), high)


@intrinsic(np.clip)
def _clip(ctx: Context, x: Term, low: Term, high: Term, /) -> Term:
    return _extreme_or_nan("min", ctx, _extreme_or_nan("max", ctx, x, low), high)


@intrinsic(np.where)
def _where(ctx: Context, condition: Term, if_true: Term, if_false: Term, /) -> Term:
    test = numeric(ctx, condition, "a condition")
    if not isinstance(test, Data) or isinstance(test.type, Scalar):
        return choose(ctx, truth(ctx, test), if_true, if_false)
    arms = [numeric(ctx, arm, "select()") for arm in (if_true, if_false)]
    tests = iter(cast(ctx, test, BOOL))
    scalar = common_scalar(ctx, arms)
    return elementwise(
        ctx, "select()", (test, *arms), scalar, lambda _, a, b: ctx.build.select(next(tests), a, b)
    )


@intrinsic(lang.select)
def _select(ctx: Context, if_false: Term, if_true: Term, condition: Term) -> Term:
    return _where(ctx, condition, if_true, if_false)


@intrinsic(lang.dot)
def _dot(ctx: Context, a: Term, b: Term, /) -> Term:
    terms: list[Numeric] = [numeric(ctx, term, "dot()") for term in (a, b)]
    if any(isinstance(term, Data) and not isinstance(term.type, Scalar) for term in terms):
        return matrix_product(ctx, *terms)
    return binary(ctx, "*", a, b)


@intrinsic(sum, np.sum)
def _sum(ctx: Context, items: Term, /) -> Term:
    return reduce(partial(binary, ctx, "+"), [Literal(0), *_components(ctx, items, "sum()")])


def _logical(op: str, user: str, ctx: Context, items: Term, /) -> Term:
    tests = [truth(ctx, item) for item in _components(ctx, items, user)]
    return data(reduce(partial(ctx.build.op, op), tests))


intrinsic(any, np.any)(partial(_logical, "or", "any()"))
intrinsic(all, np.all)(partial(_logical, "and", "all()"))
for _op in ("and", "or", "xor"):
    intrinsic(getattr(np, f"logical_{_op}"))(
        lambda ctx, a, b, /, *, _op=_op: _logical(_op, f"logical_{_op}()", ctx, Tuple((a, b)))
    )


def cast_to(ctx: Context, scalar: Scalar, x: Term) -> Data:
    term = numeric(ctx, x, f"{scalar}()")
    shape: Any = term.type if isinstance(term, Data) else scalar
    return Data(with_scalar(shape, scalar), tuple(cast(ctx, term, scalar)))
