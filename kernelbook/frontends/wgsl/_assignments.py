"""Compiles `=`, `+=` and the like."""

from __future__ import annotations

from typing import NoReturn

from kernelbook.frontends.wgsl._conversions import is_of
from kernelbook.frontends.wgsl._expressions import evaluate, term_of
from kernelbook.frontends.wgsl._memory import store
from kernelbook.frontends.wgsl._operators import binary
from kernelbook.frontends.wgsl._places import PointerTo, Reference, Term
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import Assignment, Expression, Field, Variable, root_of
from kernelbook.frontends.wgsl._terms import Data, Element
from kernelbook.frontends.wgsl._types import ABSTRACT_INT
from kernelbook.frontends.wgsl._values import as_data, loaded, needs_whole_access, storable


def assign(ctx: Scope, node: Assignment) -> None:
    if node.target is None:
        assert node.value is not None
        term_of(ctx, node.value)
        return
    target = term_of(ctx, node.target)
    if not isinstance(target, Reference):
        _refuse(ctx, node.target, target)
    if target.access == "read":
        fix = "Declare it with `var<storage, read_write>`."
        ctx.fail(f"`{target.name}` is read-only {target.space} memory", fix)
    needs_whole_access(ctx, target.type, "assigned")
    if node.op == "=":
        assert node.value is not None
        value = evaluate(ctx, node.value)
    else:
        what = f"an operand of `{node.op}`"
        old = as_data(ctx, loaded(ctx, target), what)
        if node.value is None and not (isinstance(old.type, Element) and is_of(old.type, "iu")):
            ctx.fail(f"`{node.op}` does not work on {old.type}", f"Write `{node.op[0]}= 1`.")
        operand = evaluate(ctx, node.value) if node.value else Data(ABSTRACT_INT, (1,))
        ctx.at(node)
        value = binary(ctx, node.op[:-1], old, as_data(ctx, operand, what))
    new = storable(ctx, value, target.type, "the value that is assigned")
    ctx.at(node.target)
    store(ctx, target, new)


def _refuse(ctx: Scope, node: Expression, term: Term) -> NoReturn:
    if isinstance(term, PointerTo):
        ctx.fail("a pointer cannot be assigned", "Put `*` before it, to assign what it points to.")
    root = root_of(node)
    declared = root and (root.local or ctx.module.declarations.get(root.text))
    if not isinstance(declared, Variable):
        ctx.fail("this cannot be assigned", "Assign to a variable, or a part of one.")
    name, kind = declared.name, declared.kind
    if isinstance(ctx.terms[declared], Reference | PointerTo):
        several = node.name if isinstance(node, Field) else "xy"
        fix = f"Assign `.{several[0]}` and the others one by one, or the whole vector."
        ctx.fail("several components cannot be assigned at once", fix)
    fixes = {
        "parameter": f"Copy it with `var own = {name};`, or pass a pointer.",
        "var": "Use `textureStore` to write to a texture.",
    }
    problem = f"`{name}` cannot be assigned: it is {'an' if kind == 'override' else 'a'} `{kind}`"
    ctx.fail(problem, fixes.get(kind, "Declare it with `var`."))
