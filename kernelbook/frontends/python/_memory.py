"""Indexing, and loading from and storing to the places that it gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._numbers import convert, integer
from kernelbook.frontends.python._operators import choose
from kernelbook.frontends.python._terms import (
    Array,
    Chosen,
    Data,
    Element,
    Literal,
    Place,
    Row,
    Term,
    Tuple,
    Variable,
    constant_of,
    data,
    describe,
)
from kernelbook.ir._nodes import Address, Load, Number, Store, Value
from kernelbook.ir._types import I32, I64, Repeated, Struct, Type, Vector, unit_of

_LONGEST_CHOICE = 256


class FromTheEnd(Literal):
    """An index written as a negative number."""


def load(ctx: Context, term: Term) -> Term:
    """The present value of a place. Other terms are values already."""
    build = ctx.build
    match term:
        case Variable(type_, slots):
            values = tuple(build.get(slot) for slot in slots)
            if isinstance(type_, Struct):
                ctx.read_whole.update(values)
            return Data(type_, values)
        case Element(type_, at):
            values = tuple(Value(leaf.type) for leaf in type_.leaves)
            build.add(Load(at, values))
            return Data(type_, values)
        case Chosen(_, index, options):
            return _pick(ctx, index, [load(ctx, option) for option in options])
        case Tuple(items):
            return term.of(load(ctx, item) for item in items)
        case Row(array, indices):
            return Row(array, tuple(load(ctx, index) for index in indices))
    return term


def _pick(ctx: Context, index: Value, options: Sequence[Term]) -> Term:
    if len(options) == 1:
        return options[0]
    half = 1 << (len(options) - 1).bit_length() - 1
    upper = ctx.build.op("ne", ctx.build.op("and", index, half), 0)
    return choose(ctx, upper, _pick(ctx, index, options[half:]), _pick(ctx, index, options[:half]))


def store(ctx: Context, place: Place, term: Term, target: str) -> None:
    build = ctx.build
    value = convert(ctx, term, place.type, target)
    if isinstance(place, Variable):
        for slot, leaf in zip(place.slots, value.leaves, strict=True):
            build.set(slot, leaf)
    elif isinstance(place, Element):
        build.add(Store(place.at, value.leaves))
    else:
        for number, option in enumerate(place.options):
            with build.when(build.op("eq", place.index, number)):
                store(ctx, option, value, target)


def part(whole: Data | Place, type_: Type, picks: Sequence[int]) -> Term:
    """The value or place made of some of another's leaves."""
    match whole:
        case Data(_, leaves):
            return Data(type_, tuple(leaves[i] for i in picks))
        case Variable(_, slots):
            return Variable(type_, tuple(slots[i] for i in picks))
        case Element(_, at):
            return Element(type_, replace(at, offsets=tuple(at.offsets[i] for i in picks)))
    options = tuple(part(option, type_, picks) for option in whole.options)
    return Chosen(type_, whole.index, options)  # type: ignore[arg-type]


def member(whole: Data | Place, number: int) -> Term:
    assert isinstance(whole.type, Repeated | Struct)
    members = whole.type.members
    first = sum(len(type_.leaves) for _, type_ in members[:number])
    type_ = members[number][1]
    return part(whole, type_, range(first, first + len(type_.leaves)))


def subscript(ctx: Context, whole: Term, indices: Sequence[Term], name: str) -> Term:
    if isinstance(whole, Array | Row):
        return _array_subscript(ctx, whole, indices)
    for index in indices:
        whole = _item(ctx, whole, index, name)
    return whole


def _array_subscript(ctx: Context, whole: Array | Row, given: Sequence[Term]) -> Term:
    array = whole if isinstance(whole, Array) else whole.array
    indices = [load(ctx, index) for index in whole.indices] if isinstance(whole, Row) else []
    for index in given:
        if isinstance(index, Data) and isinstance(index.type, Vector):
            indices += [data(leaf) for leaf in index.leaves]
        else:
            indices += index.items if isinstance(index, Tuple) else [index]
    ndim = len(array.shape)
    if len(indices) < ndim:
        for index in indices:
            integer(ctx, index, "an index")
        return Row(array, tuple(indices))
    if len(indices) > ndim + len(array.element.dtype.shape):
        ctx.fail(
            f"`{array.name}` has {ndim} {'axis' if ndim == 1 else 'axes'}, "
            f"but got {len(indices)} indices",
            f"`index()` is a tuple here, as the grid has {rank} axes. `k[n]` launches n threads in "
            "a row, and `k.groups[n]` n groups."
            if any(isinstance(index, Tuple) for index in given)
            and (rank := len(ctx.inputs.grid)) > 1
            else f"For more axes, annotate it as `Array[{array.element}, {len(indices)}]`.",
        )
    checked = _checked(ctx, indices[:ndim], array.shape, array.name)
    return subscript(ctx, element_at(ctx, array, checked), indices[ndim:], array.name)


def row_elements(ctx: Context, whole: Term, count: int) -> list[Term] | None:
    """The places in an array's last axis, such as a pixel's channels, if `whole` is that axis."""
    if not (isinstance(whole, Row) and len(whole.indices) == len(whole.array.shape) - 1):
        return None
    length, name = whole.array.shape[-1], whole.array.name
    message = f"a row of `{name}` has {{}} items, where {count} are needed"
    ctx.check(ctx.build.op("eq", length, count), lambda values: message.format(*values), [length])
    return [_array_subscript(ctx, whole, [Literal(number)]) for number in range(count)]


def element_at(ctx: Context, array: Array, indices: Sequence[Value]) -> Element:
    """The indices are i32, and in range."""
    build = ctx.build

    def widened(value: Value) -> Value:
        return build.let("widen_index", I64, value) if array.wide else value

    if array.offset is None:
        flat, step = widened(indices[0]), array.element.size
        for index, extent in zip(indices[1:], array.shape[1:], strict=True):
            rows = build.op("mul_exact", flat, widened(extent))
            flat = build.op("add_exact", rows, widened(index))
    else:
        flat, step = array.offset, unit_of(array.element)
        for index, stride in zip(indices, array.strides, strict=True):
            flat = build.op("add_exact", flat, build.op("mul_exact", widened(index), stride))
    offsets = tuple(leaf.offset for leaf in array.element.leaves)
    return Element(array.element, Address(array.buffer, flat, step, offsets, array))


def _checked(
    ctx: Context, indices: Sequence[Term], shape: Sequence[Value], name: str
) -> list[Value]:
    build = ctx.build
    written = [integer(ctx, index, "an index") for index in indices]
    meant = [
        build.op("add", value, build.cast(extent, value.type))
        if isinstance(index, FromTheEnd)
        else value
        for index, value, extent in zip(indices, written, shape, strict=True)
    ]
    ndim = len(shape)
    if ctx.frame.is_trusted:
        return [build.cast(value, I32) for value in meant]

    def describe_fault(values: Sequence[Number]) -> str:
        index = values[0] if ndim == 1 else tuple(values[:ndim])
        return f"index {index} is out of range for `{name}`, of shape {tuple(values[ndim:])}"

    # One check an axis, so that each can be proven, or shared with another access, by itself.
    for value, extent in zip(meant, shape, strict=True):
        ok = build.op("in_range", value, build.cast(extent, value.type))
        ctx.check(ok, describe_fault, [*written, *shape], of_index=True)
    return [build.cast(value, I32) for value in meant]


def _item(ctx: Context, whole: Term, index: Term, name: str) -> Term:
    if isinstance(whole, Tuple) and whole.owner is None:
        length = len(whole.items)
    elif isinstance(whole, Data | Place) and isinstance(whole.type, Repeated):
        length = whole.type.length
    else:
        ctx.fail(
            f"`{name}` is {describe(whole)}, which cannot be indexed",
            "Name a field, as in `p.mass`."
            if isinstance(getattr(whole, "type", None), Struct)
            else "If it is meant to be an array, annotate its parameter as `Array[…]`.",
        )
    known = constant_of(index)
    if isinstance(index, FromTheEnd):
        known += length
    if isinstance(known, int) and 0 <= known < length:
        return whole.items[known] if isinstance(whole, Tuple) else member(whole, known)
    if isinstance(index, Literal) and isinstance(known, int):
        ctx.fail(
            f"index {index.value} is out of range for `{name}`, which is {describe(whole)}",
            f"Its indices run from 0 to {length - 1}.",
        )
    (position,) = _checked(ctx, [index], [ctx.build.const(I32, length)], name)
    if isinstance(whole, Element):
        return _item_in_memory(ctx, whole, position)
    if not 0 < length <= _LONGEST_CHOICE:
        ctx.fail(
            f"`{name}` has {length} items; from 1 to {_LONGEST_CHOICE} can be indexed as it runs",
            "Pass it as an array.",
        )
    if isinstance(whole, Tuple):
        return _pick(ctx, position, [load(ctx, item) for item in whole.items])
    options = [member(whole, number) for number in range(length)]
    if isinstance(whole, Data):
        return _pick(ctx, position, options)
    assert isinstance(whole.type, Repeated)
    return Chosen(whole.type.item, position, tuple(options))  # type: ignore[arg-type]


def _item_in_memory(ctx: Context, whole: Element, position: Value) -> Term:
    build, at = ctx.build, whole.at
    first = member(whole, 0)
    assert isinstance(first, Element) and isinstance(whole.type, Repeated)
    size, count = first.type.size, len(first.type.leaves)
    if any(at.offsets[i * count] != at.offsets[0] + i * size for i in range(whole.type.length)):
        options = tuple(member(whole, number) for number in range(whole.type.length))
        return Chosen(first.type, position, options)  # type: ignore[arg-type]
    step = math.gcd(at.step, size)
    outer = build.op("mul_exact", at.index, at.step // step)
    inner = build.op("mul_exact", build.cast(position, at.index.type), size // step)
    index = build.op("add_exact", outer, inner)
    return Element(first.type, replace(first.at, index=index, step=step))
