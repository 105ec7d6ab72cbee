"""Compiles the built-ins of `lang._private`."""

from __future__ import annotations

from kernelbook.frontends.python._construction import items_of
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._numbers import integer, typed
from kernelbook.frontends.python._terms import Data, Term, Tuple, constant_of, data
from kernelbook.frontends.python._threads import allocate
from kernelbook.ir._nodes import NativeCall, Value
from kernelbook.ir._types import BOOL, I32, Struct
from kernelbook.lang import _private


@intrinsic(_private.reverse_bits)
def _reverse_bits(ctx: Context, word: Term) -> Term:
    return data(ctx.build.op("reverse_bits", integer(ctx, word, "reverse_bits()")))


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
