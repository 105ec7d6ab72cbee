"""Loads, stores and copies. Out of range, a load gives zero and a store does nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from kernelbook.frontends.wgsl._places import (
    ALWAYS,
    WIDEST_ACCESS,
    Bulk,
    Bytes,
    Cells,
    Reference,
    allocate,
    item_of,
    part_of,
    stored_as,
)
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._tables import table_of
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._traits import MOST_LEAVES, leaf_count
from kernelbook.frontends.wgsl._types import Array, Struct, leaves_of
from kernelbook.ir._nodes import Address, Const, Load, Loop, Slot, Store, Value
from kernelbook.ir._types import I32, Leaf

Share = tuple[Value, int]
"""A thread's number among those that do a job together, and how many they are."""


def address(where: Bytes, offsets: Sequence[int] = (0,)) -> Address:
    moved = tuple(where.offset + offset for offset in offsets)
    return Address(where.root.buffer, where.index, where.step, moved, where.root)


def guarded(ctx: Scope, holds: Value, action: Callable[[], Sequence[Value]]) -> list[Value]:
    """The results of `action`, which runs only if `holds`; or else zeros."""
    build = ctx.build
    if isinstance(holds, Const) and holds.value:
        return list(action())
    with build.into([]) as body:
        results = action()
        slots = [Slot(result.type) for result in results]
        for slot, result in zip(slots, results, strict=True):
            build.set(slot, result)
    for slot in slots:
        build.set(slot, 0)
    with build.when(holds):
        build.body += body
    return [build.get(slot) for slot in slots]


def _runs(leaves: Sequence[Leaf]) -> Iterator[list[Leaf]]:
    """Those that a target may move at once."""
    return (list(run) for _, run in groupby(leaves, lambda leaf: leaf.offset // WIDEST_ACCESS))


def _read(ctx: Scope, source: Reference) -> Data:
    build, where, leaves = ctx.build, source.where, leaves_of(source.type)
    if isinstance(where, Cells):
        values: list[Value] = []
        for holds, cells in where.options:
            held = (build.get(cell) if isinstance(cell, Slot) else cell for cell in cells)
            if holds is ALWAYS:
                return Data(source.type, tuple(held))
            values = values or [build.const(leaf.type, 0) for leaf in leaves]
            values = [build.select(holds, *pair) for pair in zip(held, values, strict=True)]
        return Data(source.type, tuple(values))
    fetched = leaves
    if where.padded and where.root.buffer.space == "global":
        fetched += (Leaf(3 * leaves[0].type.size, leaves[0].type),)

    def fetch() -> list[Value]:
        found: list[Value] = []
        for run in _runs(fetched):
            results = tuple(Value(stored_as(leaf.type)) for leaf in run)
            build.add(Load(address(where, [leaf.offset for leaf in run]), results))
            found += results
        return found[: len(leaves)]

    pairs = zip(guarded(ctx, where.in_range, fetch), leaves, strict=True)
    return Data(source.type, tuple(build.cast(value, leaf.type) for value, leaf in pairs))


def _write(ctx: Scope, target: Reference, values: Sequence[Value]) -> None:
    build, where = ctx.build, target.where
    if isinstance(where, Cells):
        for holds, cells in where.options:
            for slot, value in zip(cells, values, strict=True):
                assert isinstance(slot, Slot)
                new = value if holds is ALWAYS else build.select(holds, value, build.get(slot))
                build.set(slot, new)
        return

    def put() -> list[Value]:
        remaining = iter(values)
        for run in _runs(leaves_of(target.type)):
            words = tuple(build.cast(next(remaining), stored_as(leaf.type)) for leaf in run)
            build.add(Store(address(where, [leaf.offset for leaf in run]), words))
        return []

    guarded(ctx, where.in_range, put)


def _flattened(array: Reference) -> Reference:
    type_ = array.type
    while isinstance(type_, Array) and isinstance(type_.item, Array):
        type_ = Array(type_.item.item, (type_.length or 0) * (type_.item.length or 0))
    return replace(array, type=type_)


def _piecewise(
    ctx: Scope,
    wholes: Sequence[Reference],
    action: Callable[..., None],
    share: Share | None = None,
) -> None:
    """Calls `action` with matching small pieces of `wholes`, from loops over their arrays."""
    build = ctx.build
    wholes = [_flattened(whole) for whole in wholes]
    type_ = wholes[0].type
    is_large = share is not None or leaf_count(type_) > MOST_LEAVES
    if is_large and isinstance(type_, Struct):
        for number in range(len(type_.members)):
            _piecewise(ctx, [part_of(whole, number) for whole in wholes], action, share)
        return
    first, step = share or (build.const(I32, 0), 1)

    def piece(index: Value) -> None:
        _piecewise(ctx, [item_of(ctx, whole, index, guarded=False) for whole in wholes], action)

    ctx.spend()
    if not is_large:
        action(*wholes)
    elif not isinstance(type_, Array):
        with build.when(build.op("eq", first, 0)):
            action(*wholes)
    else:
        rounds, rest = divmod(type_.length or 0, step)
        if rounds == 1:
            piece(first)
        elif rounds:
            counter = Slot(I32, "piece")
            build.set(counter, 0)
            with build.region(Loop) as label:
                label.surely_ends = True
                done = build.get(counter)
                build.exit_if(build.op("le", rounds * step, done), label)
                piece(build.op("add_exact", done, first))
                build.set(counter, build.op("add", done, step))
        if rest:
            with build.when(build.op("lt", first, rest)):
                piece(build.op("add_exact", first, rounds * step))


def clear(ctx: Scope, target: Reference, share: Share | None = None) -> None:
    def zero(piece: Reference) -> None:
        _write(ctx, piece, [ctx.build.const(leaf.type, 0) for leaf in leaves_of(piece.type)])

    _piecewise(ctx, [target], zero, share)


def copy(ctx: Scope, target: Reference, source: Reference) -> None:
    _piecewise(ctx, [target, source], lambda to, at: _write(ctx, to, _read(ctx, at).leaves))


def load(ctx: Scope, source: Reference) -> Data | Bulk:
    if isinstance(source.where, Cells) or leaf_count(source.type) <= MOST_LEAVES:
        return _read(ctx, source)
    if source.access == "read":
        return Bulk(source)
    return snapshot(ctx, source.name, Bulk(source))


def store(ctx: Scope, target: Reference, value: Data | Bulk) -> None:
    if isinstance(value, Bulk):
        copy(ctx, target, value.source)
    elif value.is_constant and all(repr(leaf) in ("0", "0.0", "False") for leaf in value.leaves):
        clear(ctx, target)
    elif len(value.leaves) > MOST_LEAVES and (table := table_of(ctx, target.name, value)):
        copy(ctx, target, table)
    else:
        _write(ctx, target, value.values)


def snapshot(ctx: Scope, name: str, value: Data | Bulk) -> Bulk:
    memory = allocate(ctx, name, value.type)
    store(ctx, memory, value)
    return Bulk(replace(memory, access="read"))
