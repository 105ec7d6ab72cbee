"""The conversions that WGSL makes by itself: of abstract numbers, and no others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._terms import Data, Element, element_of, elements_of, with_element
from kernelbook.frontends.wgsl._types import (
    ABSTRACT_FLOAT,
    ABSTRACT_INT,
    Abstract,
    Array,
    Member,
    Struct,
    Type,
    alignment_of,
    rounded_up,
    size_of,
)
from kernelbook.ir._nodes import Number
from kernelbook.ir._ops import evaluate, wrap
from kernelbook.ir._types import BOOL, F32, F64, I32, I64, Scalar

_DEFAULTS: dict[Element | None, Scalar] = {ABSTRACT_INT: I32, ABSTRACT_FLOAT: F32}
_WIDEST: dict[Element, Scalar] = {ABSTRACT_INT: I64, ABSTRACT_FLOAT: F64}


def literal(ctx: Context, number: Number, element: Element) -> Data:
    return Data(element, (_fitted(ctx, number, element),))


def _fitted(ctx: Context, number: Number, element: Element) -> Number:
    scalar = element if isinstance(element, Scalar) else _WIDEST[element]
    if not scalar.is_float:
        if not scalar.min <= number <= scalar.max:
            shown = number if abs(number) < 1 << 128 else "this number"
            limits = f"It holds {scalar.min} to {scalar.max}."
            ctx.fail(f"{shown} does not fit in {element}", limits)
        return number
    whole = isinstance(number, int) and I64.min <= number <= I64.max
    rounded: float = evaluate("cast", scalar, I64, [number]) if whole else wrap(scalar, number)
    if not math.isfinite(rounded):
        shown = number if math.isfinite(wrap(F64, number)) else "this number"
        ctx.fail(f"{shown} does not fit in {element}", "Use a smaller number or a wider type.")
    return rounded


@cache
def split_type(function: str, fraction: Type) -> Struct:
    """What `frexp` or `modf` returns. These are the only structs that can be abstract."""
    name, other = "whole", fraction
    if function == "frexp":
        is_abstract = element_of(fraction) is ABSTRACT_FLOAT
        name, other = "exp", with_element(fraction, ABSTRACT_INT if is_abstract else I32)
    first, second = concrete_type(fraction), concrete_type(other)
    offset = rounded_up(size_of(first), alignment_of(second))
    alignment = max(alignment_of(first), alignment_of(second))
    members = Member("fract", fraction, 0), Member(name, other, offset)
    size = rounded_up(offset + size_of(second), alignment)
    return Struct(f"__{function}_result<{fraction}>", members, size, alignment)


def _element(type_: Type) -> Element | None:
    while isinstance(type_, Array):
        type_ = type_.item
    is_split = isinstance(type_, Struct) and type_.name.startswith("__")
    return element_of(type_.members[0].type if isinstance(type_, Struct) and is_split else type_)


def _retyped(type_: Type, element: Element) -> Type:
    if isinstance(type_, Array):
        return Array(_retyped(type_.item, element), type_.length)
    if isinstance(type_, Struct):
        function = "frexp" if type_.members[1].name == "exp" else "modf"
        return split_type(function, with_element(type_.members[0].type, element))
    return with_element(type_, element)


def concrete_type(type_: Type) -> Type:
    default = _DEFAULTS.get(_element(type_))
    return type_ if default is None else _retyped(type_, default)


def converts(source: Type, to: Type) -> bool:
    if source == to:
        return True
    old, new = _element(source), _element(to)
    if not isinstance(old, Abstract) or new is None or new is BOOL:
        return False
    return (old is ABSTRACT_INT or new.is_float) and _retyped(source, new) == to


def convert(ctx: Context, data: Data, type_: Type, what: str) -> Data:
    if data.type == type_:
        return data
    if not converts(data.type, type_):
        element = element_of(type_)
        castable = (
            element is not None
            and element_of(data.type) is not None
            and not isinstance(type_, Array)
            and with_element(data.type, element) == type_
        )
        fix = f"Convert it with `{type_}(...)`." if castable else ""
        ctx.fail(f"{what} has to be {type_}, but is {data.type}", fix)
    pairs = zip(data.leaves, elements_of(type_), strict=True)
    return Data(type_, tuple(_fitted(ctx, number, element) for number, element in pairs))


def convert_element(ctx: Context, data: Data, element: Element, what: str) -> Data:
    if element_of(data.type) is element:
        return data
    return convert(ctx, data, with_element(data.type, element), what)


def concretize(ctx: Context, data: Data) -> Data:
    return convert(ctx, data, concrete_type(data.type), "this") if data.is_constant else data


def common_type(types: Sequence[Type]) -> Type | None:
    """The one of `types` to which all convert."""
    best = types[0]
    for type_ in types[1:]:
        if not converts(type_, best):
            if not converts(best, type_):
                return None
            best = type_
    return best


def common_element(operands: Sequence[Data]) -> Element | None:
    """Of scalars, vectors and matrices."""
    elements = [element_of(data.type) for data in operands if not isinstance(data.type, Array)]
    found = [element for element in elements if element is not None]
    return (
        element_of(common)
        if len(found) == len(operands) and (common := common_type(found))
        else None
    )


def unified(ctx: Context, operands: Sequence[Data], what: str) -> list[Data]:
    type_ = common_type([data.type for data in operands])
    if type_ is None:
        types = ", ".join({str(data.type): None for data in operands})
        ctx.fail(f"{what} have to be of one type, but are {types}", "Convert them to one.")
    return [convert(ctx, data, type_, what) for data in operands]


def is_of(element: Element | None, kinds: str) -> bool:
    """`kinds` are NumPy's: some of `biuf`."""
    if isinstance(element, Abstract):
        return ("f" if element.is_float else "i") in kinds
    return element is not None and element.dtype.kind in kinds
