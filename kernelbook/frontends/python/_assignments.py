"""Compiles the three kinds of assignment."""

from __future__ import annotations

import ast

from kernelbook.frontends.python._construction import items_of, type_named
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._expressions import SYMBOLS, evaluate, locate
from kernelbook.frontends.python._lost_changes import note_change
from kernelbook.frontends.python._memory import load, row_elements, store
from kernelbook.frontends.python._overloading import operate, operate_in_place
from kernelbook.frontends.python._terms import (
    Array,
    Element,
    Place,
    Row,
    Static,
    Term,
    Tuple,
    describe,
)
from kernelbook.frontends.python._unsupported import refuse
from kernelbook.frontends.python._variables import assign, declare_variable
from kernelbook.ir._types import Repeated, Vector
from kernelbook.lang._types import TYPE_NAMES


def assign_to(ctx: Context, target: ast.expr, term: Term) -> None:
    with ctx.at(target):
        if isinstance(target, ast.Name):
            assign(ctx, target.id, term)
        elif isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, unpack(ctx, term, len(target.elts)), strict=True):
                assign_to(ctx, part, item)
        elif isinstance(target, ast.Starred):
            refuse(ctx, target)
        else:
            _store(ctx, target, locate(ctx, target), term)


def _store(ctx: Context, target: ast.expr, found: Term, term: Term) -> None:
    is_sequence = isinstance(term, Tuple) or isinstance(getattr(term, "type", None), Vector)
    items = items_of(ctx, term, "a row") if is_sequence and isinstance(found, Row) else []
    if items and (elements := row_elements(ctx, found, len(items))):
        for element, item in zip(elements, items, strict=True):
            _store(ctx, target, element, item)
    else:
        _change(ctx, target, found, term)


def _change(ctx: Context, target: ast.expr, found: Term, term: Term) -> None:
    start = len(ctx.build.body)
    store(ctx, _place(ctx, target, found), term, _named(target))
    note_change(ctx, ctx.build.body[start:])


def unpack(ctx: Context, term: Term, count: int) -> list[Term]:
    if elements := row_elements(ctx, term, count):
        return [load(ctx, element) for element in elements]
    items = items_of(ctx, term, f"unpacking into {count} names")
    if len(items) != count:
        ctx.fail(
            f"{describe(term)} cannot be unpacked into {count} names",
            f"Write {len(items)} names. `index()` has a number for each axis of the grid, and "
            "`a.shape` one for each axis that is not a vector's, as in `Array[vec3, 2]`.",
        )
    return items


def _named(target: ast.expr) -> str:
    text = ast.unparse(target)
    return f"`{text}`" if len(text) <= 40 else "the target"


def _place(ctx: Context, target: ast.expr, found: Term) -> Place:
    in_tuple = isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name)
    if in_tuple and isinstance((ctx.frame.flow or {}).get(target.value.id), Tuple):  # type: ignore[attr-defined]
        ctx.fail("a tuple's items cannot be assigned", "Use a vector, or `local(T, n)`.")
    if isinstance(found, Array | Row):
        ctx.fail(f"{_named(target)} is many elements", "Give an index for each axis.")
    if not isinstance(found, Place):
        ctx.fail(
            f"{_named(target)} cannot be assigned", "Copy it into a variable, and change that."
        )
    parts = found.at.offsets if isinstance(found, Element) else getattr(found, "slots", ())
    if len(set(parts)) != len(parts):
        ctx.fail(f"{_named(target)} names a component twice", "Assign each component once.")
    return found


def update(ctx: Context, node: ast.AugAssign) -> None:
    """`x += y`. Vectors and matrices change in place, and a struct if it has `__iadd__`."""
    found = locate(ctx, node.target)
    if isinstance(found, Array | Row):
        _place(ctx, node.target, found)
    symbol, old, right = SYMBOLS[type(node.op)], load(ctx, found), evaluate(ctx, node.value)
    own = operate_in_place(ctx, symbol, found, right)
    result = own or operate(ctx, symbol, old, right)
    in_place = isinstance(found, Place) and (own or isinstance(found.type, Repeated))
    if isinstance(node.target, ast.Name) and not in_place:
        assign(ctx, node.target.id, result)
    else:
        _change(ctx, node.target, found, result)


def declare(ctx: Context, node: ast.AnnAssign) -> None:
    """`s: f16 = 0`, or `s: f16` alone."""
    if not isinstance(node.target, ast.Name):
        ctx.fail("only a variable can be annotated", "Remove the annotation.")
    value = evaluate(ctx, node.value) if node.value else None
    if isinstance(value, Array | Row | Static):
        assign(ctx, node.target.id, value)
        return
    name = getattr(node.annotation, "id", None)
    annotation = Static(TYPE_NAMES[name]) if name in TYPE_NAMES else evaluate(ctx, node.annotation)
    with ctx.at(node.annotation):
        declared = type_named(ctx, annotation, "an annotation")
    variable = declare_variable(ctx, node.target.id, declared)
    if value is not None:
        assign(ctx, node.target.id, value, variable)
