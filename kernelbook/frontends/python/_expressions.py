"""Compiles expressions, in Python's order of evaluation."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kernelbook.frontends.python._calls import attribute, call
from kernelbook.frontends.python._construction import items_of
from kernelbook.frontends.python._context import Context, Origin
from kernelbook.frontends.python._lost_changes import as_copy, roots
from kernelbook.frontends.python._memory import FromTheEnd, load, store, subscript
from kernelbook.frontends.python._names import from_python, look_up
from kernelbook.frontends.python._nested import nested_function
from kernelbook.frontends.python._numbers import truth, typed
from kernelbook.frontends.python._operators import binary, choose
from kernelbook.frontends.python._overloading import operate, operate_on_one, special
from kernelbook.frontends.python._terms import (
    Data,
    Literal,
    Place,
    Static,
    Term,
    Text,
    Tuple,
    Variable,
    constant_of,
    data,
)
from kernelbook.frontends.python._threads import ATOMICS
from kernelbook.frontends.python._unsupported import refuse
from kernelbook.frontends.python._variables import new_variable
from kernelbook.ir._nodes import Const, Get, If, Let, Statement, Value
from kernelbook.ir._ops import ELEMENTARY
from kernelbook.ir._types import BOOL, Scalar, Vector

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.LShift: "<<", ast.RShift: ">>", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=",
    ast.Gt: ">", ast.GtE: ">=", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~",
}  # fmt: skip
_MOST_SPECULATED = 16
_NAME_IT = "Put it in a variable first, as in `own = {original}`, which then keeps the change."
_STORE_IT_BACK = (
    "Pass a variable: `{name} = {original}`, then call `{function}` with it. To keep the change, "
    "end with `{original} = {name}`."
)

Lazy = Callable[[], Term]


def evaluate(ctx: Context, node: ast.expr) -> Term:
    with ctx.at(node):
        return load(ctx, _locate(ctx, node))


def locate(ctx: Context, node: ast.expr) -> Term:
    """Like `evaluate`, but a variable or an element stays a place."""
    with ctx.at(node):
        return _locate(ctx, node)


def condition(ctx: Context, node: ast.expr) -> Value:
    with ctx.at(node):
        if isinstance(node, ast.BoolOp):
            tests = [lambda side=side: data(condition(ctx, side)) for side in node.values]
            return truth(ctx, short_circuit(ctx, isinstance(node.op, ast.And), tests))
        return truth(ctx, load(ctx, _locate(ctx, node)))


def _locate(ctx: Context, node: ast.expr) -> Term:
    match node:
        case ast.Name(name):
            return look_up(ctx, name)
        case ast.Constant(value):
            return from_python(ctx, value, repr(value))
        case ast.BinOp():
            return _operations(ctx, node)
        case ast.UnaryOp(ast.Not(), operand):
            return data(ctx.build.op("not", condition(ctx, operand)))
        case ast.UnaryOp(op, operand):
            return operate_on_one(ctx, SYMBOLS[type(op)], evaluate(ctx, operand))
        case ast.BoolOp(op, sides):
            lazy = [partial(evaluate, ctx, side) for side in sides]
            return short_circuit(ctx, isinstance(op, ast.And), lazy)
        case ast.Compare(left, ops, rights):
            return _comparisons(ctx, evaluate(ctx, left), ops, rights)
        case ast.IfExp(test, then, otherwise):
            arms = partial(evaluate, ctx, then), partial(evaluate, ctx, otherwise)
            return _branch(ctx, condition(ctx, test), *arms)
        case ast.Tuple(items):
            return Tuple(tuple(_spread(ctx, items, evaluate)))
        case ast.Attribute(whole, name):
            return attribute(ctx, _object(ctx, whole), name)
        case ast.Subscript():
            return _subscript(ctx, node)
        case ast.Call():
            return _call(ctx, node)
        case ast.Lambda():
            return nested_function(ctx, node)
        case ast.JoinedStr(parts):
            return Text(tuple(piece for part in parts for piece in _text(ctx, part)))
    refuse(ctx, node)


def _operations(ctx: Context, node: ast.BinOp) -> Term:
    # A long sum leans left; a loop keeps it from counting as nesting.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    result = evaluate(ctx, chain[-1].left)
    for link in reversed(chain):
        right = evaluate(ctx, link.right)
        with ctx.at(link):
            result = operate(ctx, SYMBOLS[type(link.op)], result, right)
    return result


def _comparisons(
    ctx: Context, left: Term, ops: Sequence[ast.cmpop], rights: Sequence[ast.expr]
) -> Term:
    right = evaluate(ctx, rights[0])
    result = _comparison(ctx, ops[0], left, right)
    if len(ops) == 1:
        return result
    rest = partial(_comparisons, ctx, right, ops[1:], rights[1:])
    return short_circuit(ctx, True, [lambda: result, rest])


def _comparison(ctx: Context, op: ast.cmpop, left: Term, right: Term) -> Term:
    build = ctx.build
    if isinstance(op, ast.In | ast.NotIn):
        tests = [truth(ctx, binary(ctx, "!=", left, x)) for x in items_of(ctx, right, "`in`")]
        absent = build.all(tests)
        return data(absent if isinstance(op, ast.NotIn) else build.op("not", absent))
    values = [side.value for side in (left, right) if isinstance(side, Static)]
    if isinstance(op, ast.Is | ast.IsNot):
        if not values:
            ctx.fail("`is` compares only with None, a function or a type", "Use `==`.")
        same = len(values) == 2 and values[0] is values[1]
        return data(build.const(BOOL, same == isinstance(op, ast.Is)))
    if len(values) == 2 and isinstance(op, ast.Eq | ast.NotEq):
        return data(build.const(BOOL, (values[0] == values[1]) == isinstance(op, ast.Eq)))
    return operate(ctx, SYMBOLS[type(op)], left, right)


def short_circuit(ctx: Context, is_and: bool, sides: Sequence[Lazy]) -> Term:
    result = sides[0]()
    for side in sides[1:]:
        test = truth(ctx, result)
        first = partial(_identity, result)
        result = _branch(ctx, test, *((side, first) if is_and else (first, side)))
        if isinstance(result, Data) and result.type is BOOL:
            # The same value, but in a form from which a branch on it learns the first test.
            result = data(ctx.build.op("and" if is_and else "or", test, result.value))
    return result


def _identity(term: Term) -> Term:
    return term


def _branch(ctx: Context, test: Value, then: Lazy, otherwise: Lazy) -> Term:
    """The value of one of two expressions, without the side effects or faults of the other."""
    build = ctx.build
    if isinstance(test, Const):
        return then() if test.value else otherwise()
    statement = If(test, [])
    terms = []
    for body, arm in zip(statement.bodies, (then, otherwise), strict=True):
        with build.into(body):
            terms.append(arm())
    with build.into([]):
        model = choose(ctx, test, *terms)
        place = _temporary(typed(ctx, model))
    # Integers keep their branch, in which the test narrows their range.
    is_integer = isinstance(model, Data) and model.scalar.is_integer
    if not is_integer and _harmless(statement.then + statement.otherwise):
        build.body += statement.then + statement.otherwise
        return choose(ctx, test, *terms)
    for body, term in zip(statement.bodies, terms, strict=True):
        with build.into(body):
            _fill(ctx, place, term)
    build.add(statement)
    return load(ctx, place)


def _harmless(body: Sequence[Statement]) -> bool:
    return len(body) <= _MOST_SPECULATED and all(
        isinstance(s, Get) or (isinstance(s, Let) and s.op not in ELEMENTARY) for s in body
    )


def _temporary(model: Term) -> Term:
    if isinstance(model, Tuple):
        return model.of(map(_temporary, model.items))
    assert isinstance(model, Data)
    return new_variable(model.type, "choice")


def _fill(ctx: Context, place: Term, term: Term) -> None:
    if isinstance(place, Variable):
        store(ctx, place, term, "the result")
    elif isinstance(place, Tuple) and isinstance(term, Tuple):
        for item, value in zip(place.items, term.items, strict=True):
            _fill(ctx, item, value)


def _spread(
    ctx: Context, nodes: Sequence[ast.expr], read: Callable[[Context, ast.expr], Term]
) -> list[Term]:
    terms: list[Term] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items = items_of(ctx, evaluate(ctx, node.value), "`*`")
            origin = Origin(f"an item of `{ast.unparse(node.value)}`")
            terms += [as_copy(ctx, item, origin) for item in items] if roots(node.value) else items
        else:
            terms.append(read(ctx, node))
    return terms


def _subscript(ctx: Context, node: ast.Subscript) -> Term:
    whole = locate(ctx, node.value)
    if isinstance(whole, Static) and hasattr(type(whole.value), "_launch_of_groups"):
        call(ctx, whole, [], {})  # Refuses it, with advice.
    if isinstance(node.slice, ast.Slice) and isinstance(whole, Tuple):
        parts = node.slice.lower, node.slice.upper, node.slice.step
        bounds: list[Any] = [constant_of(evaluate(ctx, part)) if part else None for part in parts]
        if all(not part or type(bound) is int for part, bound in zip(parts, bounds, strict=True)):
            return Tuple(whole.items[slice(bounds[0], bounds[1], bounds[2] or None)])
    nodes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    name = getattr(node.value, "id", None) or getattr(node.value, "attr", "the value")
    indices = _spread(ctx, nodes, _index)
    key = Tuple(tuple(indices)) if isinstance(node.slice, ast.Tuple) else indices[0]
    return special(ctx, "getitem", whole, key) or subscript(ctx, whole, indices, name)


def _index(ctx: Context, node: ast.expr) -> Term:
    return _as_index(node, evaluate(ctx, node))


def _as_index(node: ast.expr, index: Term) -> Term:
    if (
        isinstance(node, ast.Tuple)
        and isinstance(index, Tuple)
        and len(node.elts) == len(index.items)
    ):
        return index.of(map(_as_index, node.elts, index.items))
    is_written_out = isinstance(node, ast.UnaryOp) and isinstance(node.operand, ast.Constant)
    if is_written_out and isinstance(index, Literal) and index.value < 0:
        return FromTheEnd(index.value)
    return index


def _call(ctx: Context, node: ast.Call) -> Term:
    if isinstance(node.func, ast.Name):
        with ctx.at(node.func):
            callee = look_up(ctx, node.func.id, called=True)
            callee = as_copy(ctx, callee, Origin(node.func, _NAME_IT))
    else:
        callee = _object(ctx, node.func)
    args = _spread(ctx, node.args, _argument)
    if (
        isinstance(callee, Static)
        and id(callee.value) in ATOMICS
        and len(args) == len(node.args) > 1
    ):
        args[1] = _as_index(node.args[1], args[1])
    kwargs = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            ctx.fail("kernels have no `**` in calls", "Name each argument.")
        kwargs[keyword.arg] = _argument(ctx, keyword.value)
    return call(ctx, callee, args, kwargs)


def _object(ctx: Context, node: ast.expr) -> Term:
    """Like `locate`, for what a function may go on to change."""
    return _noting_origin(ctx, node, locate(ctx, node))


def _noting_origin(ctx: Context, node: ast.expr, term: Term) -> Term:
    if isinstance(term, Data) and roots(node):
        return as_copy(ctx, term, Origin(node, _NAME_IT))
    return term


def _argument(ctx: Context, node: ast.expr) -> Term:
    """A vector, matrix or struct variable is passed by reference, and all else by value."""
    with ctx.at(node):
        if isinstance(node, ast.Attribute):
            whole = _object(ctx, node.value)
            term = attribute(ctx, whole, node.attr)
            is_swizzle = isinstance(getattr(whole, "type", None), Vector)
        else:
            term, is_swizzle = _locate(ctx, node), False
        if isinstance(term, Tuple) and term.owner is not None:
            return term
        if not isinstance(term, Place) or isinstance(term.type, Scalar):
            return _noting_origin(ctx, node, load(ctx, term))
        # A name for an element is already a reference: it is a method's `self`.
        if isinstance(node, ast.Name) or not (is_swizzle or _in_memory(term)):
            return term
        return as_copy(ctx, load(ctx, term), Origin(node, _STORE_IT_BACK))


def _in_memory(place: Place) -> bool:
    options = getattr(place, "options", None)
    return _in_memory(options[0]) if options else not isinstance(place, Variable)


def _text(ctx: Context, part: ast.expr) -> list[str | tuple[Term, str]]:
    if isinstance(part, ast.Constant):
        return [str(part.value)]
    assert isinstance(part, ast.FormattedValue)
    value, spec = evaluate(ctx, part.value), ""
    for piece in getattr(part.format_spec, "values", ()):
        known = (
            piece.value
            if isinstance(piece, ast.Constant)
            else constant_of(evaluate(ctx, piece.value))
        )
        if known is None:
            ctx.fail("a format must be known at compile time", "Write it out, as in `{x:.3f}`.")
        spec += str(known)
    return [(value, spec)]
