"""Compiles the built-ins of `lang._private`."""

from __future__ import annotations

from dataclasses import replace

from kernelbook.frontends.python._construction import items_of, type_named, zero
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._memory import element_at, load
from kernelbook.frontends.python._numbers import cast, integer, numeric, typed
from kernelbook.frontends.python._terms import (
    Array,
    Data,
    Element,
    Static,
    Term,
    Tuple,
    constant_of,
    data,
)
from kernelbook.frontends.python._threads import allocate
from kernelbook.ir._mailbox import to_words, word_count
from kernelbook.ir._nodes import Atomic, NativeCall, Value
from kernelbook.ir._types import BOOL, F32, I32, U32, U64, Scalar, Struct, Vector
from kernelbook.lang import _private


@intrinsic(_private.reverse_bits)
def _reverse_bits(ctx: Context, word: Term) -> Term:
    return data(ctx.build.op("reverse_bits", integer(ctx, word, "reverse_bits()")))


@intrinsic(_private.count_ones)
def _count_ones(ctx: Context, word: Term) -> Term:
    return data(ctx.build.op("count_ones", integer(ctx, word, "count_ones()")))


@intrinsic(_private.is_struct)
def _is_struct(ctx: Context, value: Term) -> Term:
    return data(ctx.build.const(BOOL, isinstance(value, Data) and isinstance(value.type, Struct)))


@intrinsic(_private.scratch)
def _scratch(ctx: Context, element: Term, shape: Term) -> Term:
    array = allocate(ctx, "local", element, shape)
    return ctx.scratch.setdefault((array.element, array.buffer.shape), array)


@intrinsic(_private.call_native)
def _call_native(ctx: Context, function: Term, context: Term, words: Term, wanted: Term) -> Term:
    addresses = [integer(ctx, term, "an address") for term in (function, context)]
    parts = [typed(ctx, word) for word in items_of(ctx, words, "call_native()")]
    leaves = [leaf for part in parts if isinstance(part, Data) for leaf in part.leaves]
    places = tuple(map(constant_of, items_of(ctx, wanted, "call_native()")))
    results = tuple(Value(I32) for _ in places)
    ctx.build.add(NativeCall((*addresses, *leaves), places, results))
    return Tuple(tuple(map(data, results)))


def _arrays(ctx: Context, arrays: Term) -> list[Array]:
    return [each for each in items_of(ctx, arrays, "it") if isinstance(each, Array)]


@intrinsic(_private.elements_at)
def _elements_at(ctx: Context, arrays: Term, position: Term) -> Term:
    at = [integer(ctx, position, "an index")]
    return load(ctx, Tuple(tuple(element_at(ctx, each, at) for each in _arrays(ctx, arrays))))


@intrinsic(_private.four_at)
def _four_at(ctx: Context, arrays: Term, position: Term) -> Term:
    first = integer(ctx, position, "an index")

    def four(array: Array) -> list[Term]:
        element, build = array.element, ctx.build
        is_dense = array.offset is None or constant_of(data(array.strides[0])) == 1
        if not (is_dense and isinstance(element, Scalar)):
            return [
                load(ctx, element_at(ctx, array, [build.op("add", first, n)])) for n in range(4)
            ]
        offsets = tuple(n * element.size for n in range(4))
        at = replace(element_at(ctx, array, [first]).at, offsets=offsets)
        return items_of(ctx, load(ctx, Element(Vector(element, 4), at)), "it")

    return Tuple(tuple(map(Tuple, zip(*map(four, _arrays(ctx, arrays)), strict=True))))


@intrinsic(_private.as_type)
def _as_type(ctx: Context, value: Term, like: Term) -> Term:
    type_ = like.element if isinstance(like, Array) else type_named(ctx, like, "as_type()")
    numbers: list[Term] = []
    for part in value.items if isinstance(value, Tuple) else (value,):
        numbers += map(data, part.leaves) if isinstance(part, Data) else [part]
    pairs = zip(numbers, type_.leaves, strict=True)
    return Data(type_, tuple(cast(ctx, numeric(ctx, n, "it"), leaf.type)[0] for n, leaf in pairs))


intrinsic(_private.zero_of)(lambda ctx, type_: zero(ctx, type_named(ctx, type_, "zero_of()")))


def _at_board(ctx: Context, op: str, board: Term, slot: Term, cells: list[Value]) -> list[Value]:
    assert isinstance(board, Array)
    build, found = ctx.build, [Value(U64) for _ in cells]
    first = build.op("mul", integer(ctx, slot, "a slot"), len(cells))
    for number, (cell, result) in enumerate(zip(cells, found, strict=True)):
        at = element_at(ctx, board, [build.op("add", first, number)]).at
        build.add(Atomic(at, result, op, (cell,)))
    return found


def _high_word(ctx: Context, word: Value) -> Value:
    return ctx.build.op("shift_left", ctx.build.cast(word, U64), ctx.build.const(U64, 32))


@intrinsic(_private.post)
def _post(ctx: Context, board: Term, slot: Term, value: Term, epoch: Term) -> Term:
    assert isinstance(value, Data)
    build, tag = ctx.build, _high_word(ctx, integer(ctx, epoch, "an epoch"))
    cells = [build.op("or", tag, build.cast(word, U64)) for word in to_words(build, value.leaves)]
    _at_board(ctx, "exchange", board, slot, cells)
    return Static(None)


@intrinsic(_private.awaited)
def _awaited(ctx: Context, board: Term, slot: Term, type_: Term, epoch: Term) -> Term:
    build, wanted = ctx.build, type_named(ctx, type_, "awaited()")
    scalars, tag = [leaf.type for leaf in wanted.leaves], integer(ctx, epoch, "an epoch")
    cells = _at_board(ctx, "await", board, slot, [build.cast(tag, U64)] * word_count(scalars))
    words = (build.cast(cell, U32) for cell in cells)

    def number(scalar: Scalar) -> Value:
        word = next(words)
        if scalar.bits == 64:
            bits = build.op("or", build.cast(word, U64), _high_word(ctx, next(words)))
            return build.bitcast(bits, scalar)
        return build.cast(build.bitcast(word, F32) if scalar.is_float else word, scalar)

    return Data(wanted, tuple(map(number, scalars)))
