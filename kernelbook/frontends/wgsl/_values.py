"""Turns terms into the values that their users need."""

from __future__ import annotations

from kernelbook.frontends.wgsl._conversions import concretize, convert
from kernelbook.frontends.wgsl._memory import load, snapshot
from kernelbook.frontends.wgsl._places import Bulk, Loaded, PointerTo, Reference, Term, in_cells
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._tables import is_large, table_of
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._traits import MOST_LEAVES, is_constructible
from kernelbook.frontends.wgsl._types import Atomic, Pointer, Type


def needs_whole_access(ctx: Scope, type_: Type, verb: str) -> None:
    if isinstance(type_, Atomic):
        fix = "Use `atomicLoad(&a)`, `atomicStore(&a, value)`, `atomicAdd(&a, value)` and the like."
        ctx.fail(f"an atomic cannot be {verb} directly", fix)
    if not is_constructible(type_):
        ctx.fail(f"{type_} cannot be {verb} as a whole", "Take its parts one by one.")


def loaded(ctx: Scope, term: Term) -> Loaded:
    if not isinstance(term, Reference):
        return term
    needs_whole_access(ctx, term.type, "read")
    return load(ctx, term)


def as_data(ctx: Scope, term: Loaded, what: str) -> Data:
    if not isinstance(term, Data):
        fix = "Put `*` before the pointer." if isinstance(term, PointerTo) else ""
        ctx.fail(f"{what} cannot be {term.type}", fix)
    return term


def converted(ctx: Scope, term: Loaded, type_: Type, what: str) -> Loaded:
    if isinstance(term, Data) and not isinstance(type_, Pointer):
        return convert(ctx, term, type_, what)
    if term.type != type_:
        is_pointer = isinstance(term, PointerTo)
        fix = "Put `*` before the pointer." if is_pointer else "Take its address with `&`."
        differ = is_pointer != isinstance(type_, Pointer)
        ctx.fail(f"{what} has to be {type_}, but is {term.type}", fix if differ else "")
    return term


def storable(ctx: Scope, term: Loaded, type_: Type, what: str) -> Data | Bulk:
    value = converted(ctx, term, type_, what)
    assert isinstance(value, Data | Bulk)
    return value


def indexable(ctx: Scope, name: str, given: Data) -> Reference:
    """A place that holds the value, for an index that is not constant."""
    if table := table_of(ctx, name, given):
        return table
    value = concretize(ctx, given)
    if is_large(value):
        return snapshot(ctx, name, value).source
    return in_cells(name, value.type, "function", "read", value.values)


def bound(ctx: Scope, name: str, term: Loaded, *, is_indexed: bool) -> Loaded:
    """As a `let` or a parameter holds it."""
    if not isinstance(term, Data):
        return term
    value = concretize(ctx, term).at_run_time()
    if is_indexed and len(value.leaves) > MOST_LEAVES:
        return Bulk(indexable(ctx, name, value))
    for leaf in value.leaves:
        leaf.name = leaf.name or name
    return value
