"""WGSL's unary and binary operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NoReturn

from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._conversions import (
    common_element,
    concretize,
    convert,
    convert_element,
    is_of,
)
from kernelbook.frontends.wgsl._formulas import Num, Nums, columns, dot, nums, outcome
from kernelbook.frontends.wgsl._terms import Data, Element, element_of, with_element
from kernelbook.frontends.wgsl._types import ABSTRACT_INT, Mat, Type, Vec
from kernelbook.ir._types import BOOL, U32, Scalar

_UNARY = {"-": ("if", "neg"), "!": ("b", "not"), "~": ("iu", "not")}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_ARITHMETIC = ("+", "-", "*", "/", "%")


def unary(ctx: Context, op: str, data: Data) -> Data:
    kinds, name = _UNARY[op]
    element = element_of(data.type) if isinstance(data.type, Element | Vec) else None
    if not is_of(element, kinds):
        fix = {"-": "Subtract it from zero.", "!": "Compare it with zero.", "~": ""}[op]
        ctx.fail(f"`{op}` does not work on {data.type}", fix if is_of(element, "iu") else "")
    return outcome(ctx, data.type, [x.op(name) for x in nums(ctx, data)], [data], f"`{op}`")


def _safe_divisor(b: Num) -> Num:
    """1 in place of 0, and of the -1 that would overflow. It depends on `b` alone, so that it is
    worked out once where all threads share that."""
    if not b.type.is_signed:
        return b.op("max", 1)
    return (b.op("eq", 0) | b.op("eq", -1)).choose(1, b)


def _quotient(a: Num, b: Num) -> Num:
    if a.type.is_float:
        return a / b
    if not a.type.is_signed:
        return a.op("floordiv", _safe_divisor(b))
    return b.op("eq", -1).choose(-a, a.op("quot", _safe_divisor(b)))


def _remainder(a: Num, b: Num) -> Num:
    if not a.type.is_float:
        return a.op("rem" if a.type.is_signed else "mod", _safe_divisor(b))
    rest = a - b * (a / b).op("trunc")
    # A division by way of a reciprocal may fall just short of a whole number.
    return (abs(rest) >= abs(b)).choose(rest - b.op("copysign", rest), rest)


_BINARY: dict[str, tuple[str, Callable[[Num, Num], Num]]] = {
    "+": ("iuf", operator.add),
    "-": ("iuf", operator.sub),
    "*": ("iuf", operator.mul),
    "/": ("iuf", _quotient),
    "%": ("iuf", _remainder),
    "&": ("biu", operator.and_),
    "|": ("biu", operator.or_),
    "^": ("iu", operator.xor),
    "&&": ("b", operator.and_),
    "||": ("b", operator.or_),
    "==": ("biuf", lambda a, b: a.op("eq", b)),
    "!=": ("biuf", lambda a, b: a.op("ne", b)),
    "<": ("iuf", operator.lt),
    "<=": ("iuf", operator.le),
    ">": ("iuf", operator.gt),
    ">=": ("iuf", operator.ge),
}


def binary(ctx: Context, op: str, a: Data, b: Data) -> Data:
    if op in ("<<", ">>"):
        return _shift(ctx, op, a, b)
    kinds, formula = _BINARY[op]
    element = common_element((a, b))
    if element is None or not is_of(element, kinds):
        _refuse(ctx, op, a, b)
    left, right = (convert_element(ctx, data, element, "an operand") for data in (a, b))
    xs, ys = nums(ctx, left), nums(ctx, right)
    if op == "*" and (product := _matrix_product(left.type, right.type, xs, ys)):
        return outcome(ctx, *product, (a, b), "`*`")
    type_ = _shape(op, left.type, right.type) or _refuse(ctx, op, a, b)
    if op in ("/", "%") and a.is_constant and b.is_constant and 0 in right.leaves:
        ctx.fail(f"a constant expression divides by zero with `{op}`", "Change the divisor.")
    count = max(len(xs), len(ys))
    leaves = [formula(xs[n % len(xs)], ys[n % len(ys)]) for n in range(count)]
    type_ = with_element(type_, BOOL) if op in _COMPARISONS else type_
    return outcome(ctx, type_, leaves, (a, b), f"`{op}`")


def _shape(op: str, a: Type, b: Type) -> Type | None:
    """Of an operation on each component."""
    if a == b:
        if isinstance(a, Mat):
            return a if op in ("+", "-") else None
        return None if isinstance(a, Vec) and op in ("&&", "||") else a
    scalar, other = (a, b) if isinstance(a, Element) else (b, a)
    spreads = op == "*" if isinstance(other, Mat) else op in _ARITHMETIC
    return other if spreads and isinstance(scalar, Element) else None


def _matrix_product(a: Type, b: Type, xs: Nums, ys: Nums) -> tuple[Type, Nums] | None:
    if isinstance(a, Vec) and isinstance(b, Mat) and a == b.item:
        return Vec(a.item, b.length), [dot(xs, column) for column in columns(ys, a.length)]
    inner = b.item if isinstance(b, Mat) else b
    if not (isinstance(a, Mat) and isinstance(inner, Vec) and inner.length == a.length):
        return None
    rows = [xs[row :: a.item.length] for row in range(a.item.length)]
    leaves = [dot(row, column) for column in columns(ys, a.length) for row in rows]
    return Mat(a.item, b.length) if isinstance(b, Mat) else a.item, leaves


def _shift(ctx: Context, op: str, a: Data, count: Data) -> Data:
    if not (isinstance(a.type, Element | Vec) and is_of(element_of(a.type), "iu")):
        _refuse(ctx, op, a, count)
    count = convert(ctx, count, with_element(a.type, U32), f"the right operand of `{op}`")
    if not count.is_constant:
        a = concretize(ctx, a)
    element = element_of(a.type)
    bits = element.bits if isinstance(element, Scalar) else 64
    if count.is_constant and max(count.leaves) >= bits and element is not ABSTRACT_INT:
        ctx.fail(
            f"`{op}` by {max(count.leaves)} is too far for {element}",
            f"Shift by less than {bits}.",
        )
    pairs = zip(nums(ctx, a), nums(ctx, count), strict=True)
    counted = [(x, n.op("min", bits) if count.is_constant else n & bits - 1) for x, n in pairs]
    leaves = [x << n if op == "<<" else x >> n for x, n in counted]
    if op == "<<" and a.is_constant and count.is_constant:
        for leaf, (x, n) in zip(leaves, counted, strict=True):
            if leaf.known != x.known << n.known:
                ctx.fail(f"{x.known} << {n.known} overflows {element}", "Mask it first.")
    return outcome(ctx, a.type, leaves, (a, count), f"`{op}`")


def _refuse(ctx: Context, op: str, a: Data, b: Data) -> NoReturn:
    fix = ""
    elements = [element_of(data.type) for data in (a, b)]
    if None not in elements and op not in ("<<", ">>"):
        if common_element((a, b)) is None:
            fix = "WGSL converts nothing by itself: convert one side, as with `f32(...)`."
        elif elements[0] is BOOL and op in ("^", "&&", "||"):
            fix = f"Use `{'!=' if op == '^' else op[0]}`."
        elif isinstance(a.type, Element) != isinstance(b.type, Element):
            fix = "Give both sides one shape, as with `vec3(...)`."
    ctx.fail(f"`{op}` does not work on {a.type} and {b.type}", fix)
