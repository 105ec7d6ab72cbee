"""The built-in functions that take pointers, and the barriers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from kernelbook.frontends.wgsl._memory import address, guarded, load
from kernelbook.frontends.wgsl._places import Bytes, Loaded, PointerTo, Reference, length_of
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._types import Array, Atomic, Member, Struct
from kernelbook.frontends.wgsl._values import as_data, converted, loaded
from kernelbook.ir import _nodes as ir
from kernelbook.ir._types import BOOL, U32, Scalar

_UPDATES = {
    f"atomic{op.title()}": op for op in ["add", "sub", "min", "max", "and", "or", "xor", "exchange"]
}
_BARRIERS = ("workgroupBarrier", "storageBarrier", "textureBarrier", "subgroupBarrier")
ARITIES = {
    **dict.fromkeys(_BARRIERS, 0),
    **dict.fromkeys(("arrayLength", "workgroupUniformLoad", "atomicLoad"), 1),
    **dict.fromkeys((*_UPDATES, "atomicStore"), 2),
    "atomicCompareExchangeWeak": 3,
}


def call_on_memory(ctx: Scope, name: str, args: Sequence[Loaded]) -> Loaded | None:
    if name == "subgroupBarrier":
        ctx.unsupported("`subgroupBarrier`", "Use `workgroupBarrier()`.")
    if name in _BARRIERS:
        ctx.build.add(ir.Barrier())
        return None
    pointer = args[0]
    if not isinstance(pointer, PointerTo):
        ctx.fail(f"`{name}` takes a pointer, not {pointer.type}", "Take the address with `&`.")
    place = pointer.target
    if name == "workgroupUniformLoad":
        return _uniform_load(ctx, place)
    if name != "arrayLength":
        return _atomic(ctx, name, place, args[1:])
    if not (isinstance(place.type, Array) and place.type.length is None):
        fix = "It is for arrays whose type has no length."
        ctx.fail(f"`arrayLength` does not work on {place.type}", fix)
    return Data(U32, (ctx.build.cast(length_of(place), U32),))


def _uniform_load(ctx: Scope, place: Reference) -> Loaded:
    if place.space != "workgroup":
        fix = "Read it plainly, or declare it with `var<workgroup>`."
        ctx.fail(f"`workgroupUniformLoad` does not work on {place.space} memory", fix)
    ctx.build.add(ir.Barrier())
    is_atomic = isinstance(place.type, Atomic)
    value = loaded(ctx, replace(place, type=place.type.item) if is_atomic else place)  # type: ignore[union-attr]
    ctx.build.add(ir.Barrier())
    return value


@cache
def _exchange_result(scalar: Scalar) -> Struct:
    members = Member("old_value", scalar, 0), Member("exchanged", BOOL, scalar.size)
    return Struct(
        f"atomic_compare_exchange_result<{scalar}>", members, 2 * scalar.size, scalar.size
    )


def _atomic(ctx: Scope, name: str, place: Reference, args: Sequence[Loaded]) -> Loaded | None:
    build, where = ctx.build, place.where
    if not isinstance(place.type, Atomic):
        ctx.fail(f"`{name}` does not work on {place.type}", "Declare it as `atomic<u32>`.")
    assert isinstance(where, Bytes)
    scalar, what = place.type.item, f"the value of `{name}`"
    values = [as_data(ctx, converted(ctx, arg, scalar, what), what).values[0] for arg in args]
    op = _UPDATES.get(name, "cas" if values[1:] else "exchange")
    if scalar.is_float and op not in ("add", "sub", "exchange"):
        ctx.fail(f"`{name}` does not work on {place.type}", "Use an atomic integer.")
    if op == "sub":
        op, values = "add", [build.op("neg", values[0])]
    if name == "atomicLoad":
        if not where.root.is_written:
            return load(ctx, replace(place, type=scalar))
        # Adding -0.0 changes no float.
        op, values = "add", [build.const(scalar, -0.0 if scalar.is_float else 0)]

    def update() -> list[ir.Value]:
        old = ir.Value(scalar, "old")
        build.add(ir.Atomic(address(where), old, op, tuple(values)))
        return [old]

    (old,) = guarded(ctx, where.in_range, update)
    if op == "cas":
        return Data(_exchange_result(scalar), (old, build.op("eq", old, values[0])))
    return None if name == "atomicStore" else Data(scalar, (old,))
