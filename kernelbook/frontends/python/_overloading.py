"""Operators, which a struct may define through Python's special methods."""

from __future__ import annotations

from kernelbook.frontends.python._calls import call, method_of
from kernelbook.frontends.python._context import Context, Origin
from kernelbook.frontends.python._lost_changes import as_copy
from kernelbook.frontends.python._operators import binary, unary
from kernelbook.frontends.python._terms import Literal, Term

_ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
# The method of the left operand, and then the one of the right.
_BINARY = {symbol: (name, f"r{name}") for symbol, name in _ARITHMETIC.items()} | {
    "<": ("lt", "gt"), "<=": ("le", "ge"), ">": ("gt", "lt"), ">=": ("ge", "le"),
    "==": ("eq", "eq"), "!=": ("ne", "ne"),
}  # fmt: skip
_UNARY = {"-": "neg", "+": "pos", "~": "invert"}
_OPERAND, _SELF = Origin("an operand"), Origin("an operand", allows_no_change=True)


def special(ctx: Context, name: str, own: Term, *others: Term) -> Term | None:
    """The result of `own.__name__(*others)`, if there is such a method."""
    method = method_of(ctx, as_copy(ctx, own, _SELF), f"__{name}__")
    return method and call(ctx, method, [as_copy(ctx, each, _OPERAND) for each in others], {})


def operate(ctx: Context, symbol: str, left: Term, right: Term) -> Term:
    name, reflected = _BINARY[symbol]
    if result := special(ctx, name, left, right) or special(ctx, reflected, right, left):
        return result
    if symbol == "!=" and (equal := special(ctx, "eq", left, right)):
        return binary(ctx, "==", equal, Literal(0))
    return binary(ctx, symbol, left, right)


def operate_on_one(ctx: Context, symbol: str, operand: Term) -> Term:
    return special(ctx, _UNARY[symbol], operand) or unary(ctx, symbol, operand)


def operate_in_place(ctx: Context, symbol: str, target: Term, right: Term) -> Term | None:
    """What `target += right` assigns, if the target has a method for it."""
    return special(ctx, f"i{_ARITHMETIC[symbol]}", target, right)
