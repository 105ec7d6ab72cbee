"""`print` and the messages of `assert`: the device sends numbers, and the host words them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._numbers import typed
from kernelbook.frontends.python._terms import (
    Data,
    Either,
    Literal,
    Static,
    Term,
    Text,
    Tuple,
    describe,
)
from kernelbook.ir._mailbox import MOST_VALUE_WORDS, word_count
from kernelbook.ir._nodes import Number, Print, Site, Value
from kernelbook.ir._types import Matrix, Scalar, Struct, Type, Vector

_Piece = str | tuple[Scalar, str]
"""Plain text, or the type and format of the next number."""


def wording(
    ctx: Context, parts: Sequence[Term]
) -> tuple[Callable[[Sequence[Number]], str], list[Value]]:
    """The values to send, and a function that makes the text from them."""
    values: list[Value] = []
    pieces = [piece for part in parts for piece in _pieces(ctx, part, "", values)]
    if word_count([value.type for value in values]) > MOST_VALUE_WORDS:
        ctx.fail(f"one line can show at most {MOST_VALUE_WORDS} numbers", "Print it in parts.")

    def text(numbers: Sequence[Number]) -> str:
        stream = iter(numbers)
        return "".join(p if isinstance(p, str) else _shown(*p, next(stream)) for p in pieces)

    return text, values


def _shown(scalar: Scalar, spec: str, number: Any) -> str:
    # NumPy gives the shortest digits that identify an f32; Python would show a double's.
    return format(number, spec) if spec else str(scalar.dtype.type(number))


def _pieces(ctx: Context, term: Term, spec: str, values: list[Value]) -> Iterator[_Piece]:
    match term:
        case Text(parts):
            for part in parts:
                yield from [part] if isinstance(part, str) else _pieces(ctx, *part, values)
        case Static(value) | Literal(value):
            yield _formatted(ctx, value, spec)
        case Either():
            yield from _pieces(ctx, typed(ctx, term), spec, values)
        case Tuple(items, None):
            for number, item in enumerate(items):
                yield ", " if number else "("
                yield from _pieces(ctx, item, spec, values)
            yield {0: "()", 1: ",)"}.get(len(items), ")")
        case Data(type_, leaves):
            for leaf in leaves:
                _formatted(ctx, leaf.type.dtype.type(0).item(), spec)
            values += leaves
            yield from _layout(type_, spec)
        case _:
            ctx.fail(f"a kernel cannot print {describe(term)}", "Print its elements, as in `a[i]`.")


def _formatted(ctx: Context, value: Any, spec: str) -> str:
    try:
        if spec.endswith("c"):
            raise ValueError("kernels have no characters")
        return format(value, spec)
    except (TypeError, ValueError) as error:
        ctx.fail(f"the format `{spec}` does not suit this value: {error}", "Change the format.")


def _layout(type_: Type, spec: str) -> Iterator[_Piece]:
    if isinstance(type_, Scalar):
        yield type_, spec
        return
    yield f"{type_}(" if isinstance(type_, Vector | Matrix | Struct) else "("
    for number, (_, member) in enumerate(type_.members):
        yield ", " * (number > 0) + (
            f"{type_.fields[number][0]}=" if isinstance(type_, Struct) else ""
        )
        yield from _layout(member, spec)
    yield ")"


@intrinsic(print)
def _print(
    ctx: Context, *items: Term, sep: Term | None = None, end: Term | None = None, flush: Any = None
) -> Term:
    parts = [part for item in items for part in (sep or Static(" "), item)][1:]
    text, values = wording(ctx, [*parts, end or Static("\n")])
    site = Site("print", ctx.build.span, text, tuple(value.type for value in values))
    ctx.build.add(Print(site, tuple(values)))
    return Static(None)
