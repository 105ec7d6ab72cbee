"""Declares the constants, values and variables that a shader keeps for itself."""

from __future__ import annotations

from dataclasses import replace

from kernelbook.frontends.wgsl._conversions import concrete_type
from kernelbook.frontends.wgsl._expressions import condition, evaluate
from kernelbook.frontends.wgsl._memory import clear, store
from kernelbook.frontends.wgsl._places import Loaded, PointerTo, Reference, allocate, in_cells
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import Assertion, Variable
from kernelbook.frontends.wgsl._tables import table_of
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._traits import MOST_LEAVES, is_constructible, leaf_count, types_in
from kernelbook.frontends.wgsl._type_names import type_of, word_of
from kernelbook.frontends.wgsl._types import Array, Opaque, Space, Type, leaves_of
from kernelbook.frontends.wgsl._values import bound, converted, storable
from kernelbook.ir._nodes import Slot

_MOST_CHOSEN = 4
"""Of the numbers in an array that stays in slots although it is indexed."""


def initial_value(ctx: Scope, node: Variable) -> Loaded:
    assert node.value is not None
    type_ = type_of(ctx, node.type) if node.type else None
    value = evaluate(ctx, node.value)
    return value if type_ is None else converted(ctx, value, type_, f"the value of `{node.name}`")


def constant(ctx: Scope, node: Variable) -> Data:
    value = initial_value(ctx, node)
    if not (isinstance(value, Data) and value.is_constant):
        ctx.fail(f"the value of `{node.name}` is not constant", "Declare it with `let`.")
    return value


def assert_constant(ctx: Scope, node: Assertion) -> None:
    holds = condition(ctx, node.condition)
    if not holds.is_constant:
        ctx.fail("`const_assert` needs a constant", "Use literals and `const` declarations.")
    if not holds.leaves[0]:
        ctx.fail("this `const_assert` is false")


def new_variable(
    ctx: Scope, name: str, type_: Type, space: Space = "function", is_indexed: bool = False
) -> Reference:
    """Not yet set."""
    if isinstance(type_, Opaque):
        ctx.unsupported(f"a variable of {type_}")
    if not is_constructible(type_):
        fix = "Atomics belong in storage or workgroup memory, and arrays here need a length."
        ctx.fail(f"`{name}` cannot be {type_} in {space} memory", fix)
    arrays = (part for part in types_in(type_) if isinstance(part, Array))
    if leaf_count(type_) > MOST_LEAVES or (
        is_indexed and any(leaf_count(array) > _MOST_CHOSEN for array in arrays)
    ):
        return allocate(ctx, name, type_, space)
    slots = [Slot(leaf.type, name) for leaf in leaves_of(type_)]
    return in_cells(name, type_, space, "read_write", slots)


def declare_variable(ctx: Scope, node: Variable, space: Space) -> None:
    value = initial_value(ctx, node) if node.value else None
    if isinstance(value, PointerTo):
        ctx.fail("a `var` cannot hold a pointer", "Declare it with `let`.")
    type_ = concrete_type(value.type) if value else type_of(ctx, node.type)  # type: ignore[arg-type]
    ctx.at(node)
    if (
        isinstance(value, Data)
        and not node.is_written
        and (table := table_of(ctx, node.name, value))
    ):
        ctx.terms[node] = replace(table, space=space)
        return
    ctx.terms[node] = variable = new_variable(ctx, node.name, type_, space, node.is_indexed)
    if value is None:
        clear(ctx, variable)
    else:
        store(ctx, variable, storable(ctx, value, type_, f"the value of `{node.name}`"))


def declare_local(ctx: Scope, node: Variable) -> None:
    if node.kind == "const":
        ctx.terms[node] = constant(ctx, node)
    elif node.kind == "let":
        value = initial_value(ctx, node)
        ctx.terms[node] = bound(ctx, node.name, value, is_indexed=node.is_indexed)
    else:
        for word in node.template:
            word_of(ctx, word, ["function"], "an address space for a variable in a function")
        declare_variable(ctx, node, "function")
