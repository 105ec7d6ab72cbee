"""Evaluates expressions."""

from __future__ import annotations

from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.wgsl._calls import call, undeclared
from kernelbook.frontends.wgsl._conversions import concretize, convert, is_of
from kernelbook.frontends.wgsl._literals import number_of
from kernelbook.frontends.wgsl._memory import guarded, load
from kernelbook.frontends.wgsl._operators import binary, unary
from kernelbook.frontends.wgsl._places import (
    ALWAYS,
    Bulk,
    Loaded,
    PointerTo,
    Reference,
    Term,
    item_of,
    part_of,
)
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import (
    Call,
    Chain,
    Expression,
    Field,
    Function,
    Index,
    Literal,
    Name,
    Node,
    Unary,
    root_of,
)
from kernelbook.frontends.wgsl._terms import Data, Element
from kernelbook.frontends.wgsl._traits import MOST_LEAVES
from kernelbook.frontends.wgsl._type_names import TYPE_NAMES
from kernelbook.frontends.wgsl._types import Array, Mat, Struct, Vec
from kernelbook.frontends.wgsl._values import as_data, indexable, loaded
from kernelbook.ir._nodes import Get, Let, Value
from kernelbook.ir._types import BOOL

_MOST_EAGER = 16


def evaluate(ctx: Scope, node: Expression) -> Loaded:
    try:
        value = loaded(ctx, term_of(ctx, node))
    except RecursionError:
        raise ctx.too_deep() from None
    if isinstance(value, Data) and len(value.leaves) > MOST_LEAVES:
        ctx.spend(numbers=len(value.leaves))
    return value


def condition(ctx: Scope, node: Expression, what: str = "a condition") -> Data:
    value = evaluate(ctx, node)
    if value.type is not BOOL:
        fix = "Reduce it with `all(…)` or `any(…)`." if isinstance(value.type, Vec) else ""
        ctx.fail(f"{what} has to be bool, but is {value.type}", fix or "Compare it with something.")
    assert isinstance(value, Data)
    return value


def term_of(ctx: Scope, node: Expression) -> Term:
    """A reference stays one. Afterwards the span is the node's."""
    ctx.at(node)
    ctx.spend()
    match node:
        case Name():
            return _named(ctx, node)
        case Literal():
            return number_of(ctx, node.text)
        case Field():
            return _field(ctx, node)
        case Index():
            return _indexed(ctx, node)
        case Chain():
            return _chain(ctx, node)
        case Unary():
            return _prefixed(ctx, node)
        case Call():
            result = call(ctx, node)
    if result is None:
        ctx.fail(f"`{node.callee.text}` returns no value", "Call it as a statement of its own.")
    return result


def _named(ctx: Scope, node: Name) -> Term:
    name = node.text
    declared = node.local or ctx.module.declarations.get(name)
    if declared in ctx.terms:
        if node.template:
            fix = "To compare, put parentheses around `a < b`."
            ctx.fail(f"`{name}` takes nothing in angle brackets", fix)
        return ctx.terms[declared]
    if node.local:
        fix = "Declare it before the loop's first `continue`."
        ctx.fail(f"a `continue` skips the declaration of `{name}`", fix)
    if declared is None and name not in TYPE_NAMES:
        undeclared(ctx, node)
    kind = "function" if isinstance(declared, Function) else "type"
    ctx.fail(f"`{name}` is a {kind}, not a value", f"Call it: `{name}(…)`.")


def _prefixed(ctx: Scope, node: Unary) -> Term:
    operand = term_of(ctx, node.operand)
    ctx.at(node)
    if node.op == "&":
        if not isinstance(operand, Reference):
            ctx.fail("only a variable, or a part of one, has an address", "Declare it with `var`.")
        return PointerTo(operand)
    if node.op == "*":
        if not isinstance(operand, PointerTo):
            ctx.fail(f"`*` needs a pointer, and this is {operand.type}", "Remove the `*`.")
        return operand.target
    return unary(ctx, node.op, as_data(ctx, loaded(ctx, operand), f"the operand of `{node.op}`"))


def _chain(ctx: Scope, node: Chain) -> Data:
    left = as_data(ctx, evaluate(ctx, node.head), "an operand")
    for op, operand in node.rest:
        if op in ("&&", "||"):
            left = _short_circuit(ctx, op, left, operand)
            continue
        right = as_data(ctx, evaluate(ctx, operand), "an operand")
        ctx.span = ctx.module.tokens.span(node.first, operand.last)
        left = binary(ctx, op, left, right)
    ctx.at(node)
    return left


def _short_circuit(ctx: Scope, op: str, left: Data, right: Expression) -> Data:
    build, what = ctx.build, f"an operand of `{op}`"
    if isinstance(left.type, Vec):
        ctx.fail(f"{what} has to be bool, but is {left.type}", f"For vectors, write `{op[0]}`.")
    left = convert(ctx, left, BOOL, what)
    if left.is_constant:
        return condition(ctx, right, what) if left.leaves[0] == (op == "&&") else left
    first: Value = left.leaves[0]
    with build.into([]) as body:
        (second,) = condition(ctx, right, what).values

    def finish() -> list[Value]:
        build.body += body
        return [second]

    # With no branch, the proofs can follow both sides.
    is_harmless = len(body) <= _MOST_EAGER and all(isinstance(s, Let | Get) for s in body)
    undecided = ALWAYS if is_harmless else first if op == "&&" else build.op("not", first)
    (second,) = guarded(ctx, undecided, finish)
    return Data(BOOL, (build.op("and" if op == "&&" else "or", first, second),))


def _whole(ctx: Scope, node: Field | Index) -> tuple[Term, bool]:
    """And whether its parts are values, although they lie in memory."""
    whole = term_of(ctx, node.whole)
    if isinstance(whole, Bulk):
        return whole.source, True
    return whole.target if isinstance(whole, PointerTo) else whole, False


def _part(ctx: Scope, whole: Term, number: int, is_value: bool) -> Term:
    if isinstance(whole, Data):
        return whole.part(number)
    assert isinstance(whole, Reference)
    return load(ctx, part_of(whole, number)) if is_value else part_of(whole, number)


def _field(ctx: Scope, node: Field) -> Term:
    whole, is_value = _whole(ctx, node)
    type_, name = whole.type, node.name
    ctx.at(node)
    if isinstance(type_, Struct):
        names = [member.name for member in type_.members]
        if name in names:
            return _part(ctx, whole, names.index(name), is_value)
        fix = suggestion(name, names, f"It has {', '.join(names[:20])}.")
    elif isinstance(type_, Vec):
        letters = ("xyzw" if name[0] in "xyzw" else "rgba")[: type_.length]
        picks = [letters.find(letter) for letter in name]
        if min(picks) >= 0 and len(picks) == 1:
            return _part(ctx, whole, picks[0], is_value)
        if min(picks) >= 0 and len(picks) <= 4:
            return as_data(ctx, loaded(ctx, whole), "a vector").swizzled(picks)
        fix = f"Name up to four components, from `{letters}`."
    else:
        fix = "Index it first. `arrayLength(&a)` gives a length." * isinstance(type_, Array)
    ctx.at(Node(node.last, node.last))
    ctx.fail(f"{type_} has no member `{name}`", fix)


def _indexed(ctx: Scope, node: Index) -> Term:
    whole, is_value = _whole(ctx, node)
    type_ = whole.type
    if not isinstance(type_, Vec | Mat | Array):
        ctx.fail(f"{type_} cannot be indexed", "Name a member first." * isinstance(type_, Struct))
    index = as_data(ctx, evaluate(ctx, node.index), "an index")
    if not (isinstance(index.type, Element) and is_of(index.type, "iu")):
        ctx.fail(f"an index has to be an integer, but is {index.type}", "Convert it with `u32(…)`.")
    if index.is_constant:
        number = index.leaves[0]
        if number < 0 or number >= (type_.length or number + 1):
            last = f" to {type_.length - 1}" if type_.length else ""
            ctx.fail(
                f"index {number} is out of range for {type_}", f"Its indices run from 0{last}."
            )
        if type_.length:
            ctx.at(node)
            return _part(ctx, whole, number, is_value)
    position = concretize(ctx, index).values[0]
    ctx.at(node)
    if isinstance(whole, Data):
        root = root_of(node)
        whole, is_value = indexable(ctx, root.text if root else "table", whole), True
    assert isinstance(whole, Reference)
    item = item_of(ctx, whole, position)
    return load(ctx, item) if is_value else item
