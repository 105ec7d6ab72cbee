"""Value constructors, explicit conversions and `bitcast`."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.frontends.wgsl._bits import packed, unpacked
from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._conversions import (
    common_element,
    concretize,
    convert,
    convert_element,
    converts,
    is_of,
    unified,
)
from kernelbook.frontends.wgsl._formulas import carrier_of, columns, nums, outcome
from kernelbook.frontends.wgsl._terms import (
    Data,
    Element,
    element_of,
    elements_of,
    joined,
    with_element,
)
from kernelbook.frontends.wgsl._types import (
    ABSTRACT_FLOAT,
    ABSTRACT_INT,
    Array,
    Mat,
    Struct,
    Type,
    Vec,
)
from kernelbook.ir._ops import wrap
from kernelbook.ir._types import U32, Scalar


def zero(type_: Type) -> Data:
    return Data(type_, tuple(wrap(carrier_of(element), 0) for element in elements_of(type_)))


def construct(ctx: Context, named: Type | str, args: Sequence[Data]) -> Data:
    """`named` is a type, or a name such as `vec3` whose arguments decide the rest."""
    type_ = _inferred(ctx, named, args) if isinstance(named, str) else named
    if not _is_constructible(type_):
        ctx.fail(f"a value of {type_} cannot be constructed", "Declare a variable of that type.")
    if not args:
        return zero(type_)
    if isinstance(type_, Struct):
        _expect(ctx, type_, len(type_.members), len(args), "arguments")
        pairs = zip(args, type_.members, strict=True)
        return joined(type_, [convert(ctx, x, m.type, f"member `{m.name}`") for x, m in pairs])
    if isinstance(type_, Array):
        _expect(ctx, type_, type_.length or 0, len(args), "arguments")
        return joined(type_, [convert(ctx, x, type_.item, f"an item of {type_}") for x in args])
    element = element_of(type_)
    assert element is not None
    if len(args) == 1 and element_of(args[0].type) and with_element(args[0].type, element) == type_:
        return _cast(ctx, args[0], type_, element)
    if isinstance(type_, Element):
        _expect(ctx, type_, 1, len(args), "argument")
        ctx.fail(f"{args[0].type} cannot be converted to {type_}", "Convert one of its parts.")
    if isinstance(type_, Mat) and not isinstance(args[0].type, Element):
        parts = [convert(ctx, x, type_.item, f"a column of {type_}") for x in args]
    else:
        whole = [isinstance(type_, Vec) and isinstance(x.type, Vec) for x in args]
        types = (
            with_element(x.type, element) if w else element
            for x, w in zip(args, whole, strict=True)
        )
        parts = [
            convert(ctx, x, to, f"a part of {type_}") for x, to in zip(args, types, strict=True)
        ]
        if isinstance(type_, Vec) and whole == [False]:
            parts *= type_.length
    given = sum(len(part.leaves) for part in parts)
    _expect(ctx, type_, len(elements_of(type_)), given, "components")
    return joined(type_, parts)


def _expect(ctx: Context, type_: Type, needed: int, given: int, things: str) -> None:
    if needed != given:
        ctx.fail(f"{type_} takes {needed} {things}, but got {given}")


def _is_constructible(type_: Type) -> bool:
    if isinstance(type_, Array):
        return type_.length is not None and _is_constructible(type_.item)
    if isinstance(type_, Struct):
        return all(map(_is_constructible, {member.type for member in type_.members}))
    return isinstance(type_, Element | Vec | Mat)


def _inferred(ctx: Context, name: str, args: Sequence[Data]) -> Type:
    if not args and not name.startswith("vec"):
        ctx.fail(f"`{name}()` has no argument to take its type from", f"Write `{name}<...>()`.")
    if name == "array":
        return Array(unified(ctx, args, "an array's items")[0].type, len(args))
    element = common_element(args) if args else ABSTRACT_INT
    if element is None:
        types = ", ".join(str(arg.type) for arg in args)
        ctx.fail(f"`{name}` cannot be made of ({types})", "Give it numbers of one type.")
    if name.startswith("vec"):
        return Vec(element, int(name[3]))
    element = ABSTRACT_FLOAT if element is ABSTRACT_INT else element
    if not element.is_float:
        ctx.fail(f"a matrix holds floats, not {element}", "Convert them with `f32(...)`.")
    return Mat(Vec(element, int(name[5])), int(name[3]))


def _cast(ctx: Context, data: Data, type_: Type, element: Element) -> Data:
    if converts(data.type, type_):
        return convert(ctx, data, type_, "its argument")
    leaves = [x.to(carrier_of(element)) for x in nums(ctx, data)]
    return outcome(ctx, type_, leaves, [data], f"`{type_}(...)`")


def bitcast(ctx: Context, type_: Type, data: Data) -> Data:
    if element_of(data.type) is ABSTRACT_INT and min(data.leaves) >= 0:
        data = convert_element(ctx, data, U32, "the argument of `bitcast`")
    data = concretize(ctx, data)
    old, new = (_numeric_scalar(ctx, side) for side in (data.type, type_))
    old_bits, new_bits = old.bits * len(data.leaves), new.bits * len(elements_of(type_))
    if old_bits != new_bits:
        ctx.fail(
            f"`bitcast` cannot turn {data.type} into {type_}",
            f"One has {old_bits} bits and the other {new_bits}: use types of one size.",
        )
    words = [x.bits_as(old.unsigned) for x in nums(ctx, data)]
    if old.bits < new.bits:
        words = [packed(part, new.unsigned) for part in columns(words, new.bits // old.bits)]
    elif old.bits > new.bits:
        words = [part for word in words for part in unpacked(word, new.unsigned)]
    return outcome(ctx, type_, [word.bits_as(new) for word in words], [data], "`bitcast`")


def _numeric_scalar(ctx: Context, type_: Type) -> Scalar:
    scalar = type_.item if isinstance(type_, Vec) else type_
    if not (isinstance(scalar, Scalar) and is_of(scalar, "iuf")):
        ctx.fail(f"`bitcast` does not work on {type_}", "It takes numbers and vectors of them.")
    return scalar
