"""Gives the declarations outside functions their meanings, each after those that it uses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from kernelbook.frontends.wgsl._conversions import concretize
from kernelbook.frontends.wgsl._expressions import evaluate
from kernelbook.frontends.wgsl._parser import needed_by
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._syntax import (
    Alias,
    Declaration,
    Function,
    Module,
    Name,
    Structure,
    Variable,
)
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._type_names import struct_of, type_of, whole_number
from kernelbook.frontends.wgsl._variables import constant
from kernelbook.ir._nodes import Number
from kernelbook.ir._ops import wrap
from kernelbook.ir._types import Scalar

GUESSES = (4, 64, 1)
"""Values for the overrides that have none, when there is no launch to ask."""


def new_scope(module: Module, overrides: Mapping[str, Number], guess: int | None = None) -> Scope:
    return Scope(module, evaluate, overrides, guess)


def is_a(declaration: Declaration | None, kind: str) -> bool:
    return isinstance(declaration, Variable) and declaration.kind == kind


def constants_in(ctx: Scope, names: Iterable[Name], *, overridable: bool) -> list[Declaration]:
    """What these names mean, in a place where nothing runs."""
    found = []
    for name in names:
        if (used := ctx.module.declarations.get(name.text)) is None:
            continue
        kind = "fn" if isinstance(used, Function) else getattr(used, "kind", "const")
        if kind != "const" and not (kind == "override" and overridable):
            ctx.at(name)
            fix = "Use a `const`. An override can size a workgroup, or an array in its memory."
            ctx.fail(f"`{name.text}` is declared with `{kind}`, so it is not constant", fix)
        found.append(used)
    return found


def define(ctx: Scope, roots: Iterable[Declaration]) -> None:
    """The types, constants and overrides among the roots and all that they use."""
    for node in needed_by(ctx.module, roots, ctx.defined):
        if not isinstance(node, Function):
            is_fixed = is_a(node, "const") or isinstance(node, Structure)
            constants_in(ctx, node.uses, overridable=not is_fixed)
        if isinstance(node, Structure):
            ctx.types[node] = struct_of(ctx, node)
        elif isinstance(node, Alias):
            ctx.types[node] = type_of(ctx, node.type)
        elif isinstance(node, Variable) and node.kind != "var":
            ctx.terms[node] = (constant if node.kind == "const" else _override)(ctx, node)
        ctx.defined.add(node)


def _override(ctx: Scope, node: Variable) -> Data:
    name, given = node.name, ctx.overrides.get(node.name)
    default = None
    if node.value and (given is None or node.type is None):
        default = concretize(ctx, constant(ctx, node))
    type_ = default.type if default else type_of(ctx, node.type)  # type: ignore[arg-type]
    ctx.at(node)
    if not isinstance(type_, Scalar):
        ctx.fail(f"an override cannot be {type_}", "Use a scalar for each part.")
    if given is None and default:
        return default
    if given is None and (given := ctx.guess) is None:
        ctx.fail(f"the override `{name}` has no value", f"Pass `{name}=…`, or give it a default.")
    return Data(type_, (wrap(type_, given),))


def attribute_numbers(ctx: Scope, node: Variable | Function, name: str, least: int) -> list[int]:
    attribute = node.attributes[name]
    inside = [use for use in node.uses if attribute.first < use.first < attribute.last]
    define(ctx, constants_in(ctx, inside, overridable=name == "workgroup_size"))
    return [whole_number(ctx, arg, f"`@{name}`", least) for arg in attribute.args]


def workgroup_size(ctx: Scope, function: Function) -> tuple[int, int, int]:
    x, y, z, *_ = *attribute_numbers(ctx, function, "workgroup_size", 1), 1, 1
    return x, y, z
