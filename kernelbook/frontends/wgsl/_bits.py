"""The built-in functions that count, move, pack and unpack bits."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from kernelbook.frontends.wgsl._formulas import Num, Nums, dot, fold
from kernelbook.frontends.wgsl._overloads import componentwise, of_types
from kernelbook.frontends.wgsl._types import Vec
from kernelbook.ir._types import F16, F32, I8, I16, I32, U8, U16, U32, U64, Scalar


def packed(parts: Nums, word: Scalar) -> Num:
    """Unsigned parts side by side, the first lowest."""
    return fold("or", (part.to(word) << n * part.type.bits for n, part in enumerate(parts)))


def unpacked(word: Num, part: Scalar) -> list[Num]:
    return [(word >> start).to(part) for start in range(0, word.type.bits, part.bits)]


def _unsigned(name: str) -> Callable[[Callable[[Num], Num]], Callable[[Num], Num]]:
    """For a function of bits that takes no notice of a sign."""

    def register(formula: Callable[[Num], Num]) -> Callable[[Num], Num]:
        componentwise(name, "T", "iu")(lambda x: formula(x.to(x.type.unsigned)).to(x.type))
        return formula

    return register


@_unsigned("countOneBits")
def _ones(x: Num) -> Num:
    return fold("add", (word.op("count_ones") for word in unpacked(x, U32)))


@_unsigned("countLeadingZeros")
def _leading_zeros(x: Num) -> Num:
    low, *high = (word.op("leading_zeros") for word in unpacked(x, U32))
    return high[0] + high[0].op("eq", 32).choose(low, 0) if high else low


@_unsigned("countTrailingZeros")
def trailing_zeros(x: Num) -> Num:
    return _ones(~x & x - 1)


@_unsigned("firstTrailingBit")
def _first_trailing(x: Num) -> Num:
    return x.op("eq", 0).choose(-1, trailing_zeros(x).to(x.type))


@_unsigned("reverseBits")
def _reversed(x: Num) -> Num:
    return packed([word.op("reverse_bits") for word in reversed(unpacked(x, U32))], x.type)


@componentwise("firstLeadingBit", "T", "iu")
def first_leading(x: Num) -> Num:
    top = x.type.bits - 1
    unlike_the_sign = x ^ x >> top if x.type.is_signed else x
    return top - _leading_zeros(unlike_the_sign.to(x.type.unsigned)).to(x.type)


def _field(bits: int, offset: Num, count: Num) -> tuple[Num, Num, Num]:
    """Where a field starts and how many bits lie outside it, both fit to shift by, and whether it
    is empty."""
    offset = offset.op("min", bits)
    count = count.op("min", bits - offset)
    return offset & bits - 1, bits - count & bits - 1, count.op("eq", 0)


@componentwise("extractBits", "T u32 u32", "iu")
def _extract(x: Num, offset: Num, count: Num) -> Num:
    start, outside, empty = _field(x.type.bits, offset, count)
    return empty.choose(0, x >> start << outside >> outside)


@componentwise("insertBits", "T T u32 u32", "iu")
def _insert(x: Num, new: Num, offset: Num, count: Num) -> Num:
    start, outside, empty = _field(x.type.bits, offset, count)
    ones = x.like(U64.max, x.type.unsigned)
    mask = empty.choose(0, ones >> outside << start).to(x.type)
    return x & ~mask | new << start & mask


def _pack_normalised(part: Scalar, v: Nums) -> Num:
    scaled = (x.clamped(-part.is_signed, 1) * part.max + 0.5 for x in v)
    return packed([x.op("floor").truncated(I32).to(part.unsigned) for x in scaled], U32)


def _unpack_normalised(part: Scalar, word: Nums) -> Nums:
    scaled = [x.to(I32).to(F32) / part.max for x in unpacked(word[0], part)]
    return [x.op("max", -1) for x in scaled] if part.is_signed else scaled


def _pack_bytes(v: Nums) -> Num:
    return packed([x.to(U8) for x in v], U32)


def _pack_clamped(byte: Scalar, v: Nums) -> Num:
    return _pack_bytes([x.clamped(byte.min, byte.max) for x in v])


def _unpack_bytes(byte: Scalar, word: Nums) -> Nums:
    return [x.to(I32 if byte.is_signed else U32) for x in unpacked(word[0], byte)]


def _dot_of_bytes(byte: Scalar, a: Nums, b: Nums) -> Num:
    return dot(_unpack_bytes(byte, a), _unpack_bytes(byte, b))


for _name, _part in {"4x8snorm": I8, "4x8unorm": U8, "2x16snorm": I16, "2x16unorm": U16}.items():
    of_types(f"pack{_name}", Vec(F32, 32 // _part.bits))(partial(_pack_normalised, _part))
    of_types(f"unpack{_name}", U32)(partial(_unpack_normalised, _part))
for _name, _part, _whole in (("I8", I8, I32), ("U8", U8, U32)):
    of_types(f"pack4x{_name}", Vec(_whole, 4))(_pack_bytes)
    of_types(f"pack4x{_name}Clamp", Vec(_whole, 4))(partial(_pack_clamped, _part))
    of_types(f"unpack4x{_name}", U32)(partial(_unpack_bytes, _part))
    of_types(f"dot4{_name}Packed", U32, U32)(partial(_dot_of_bytes, _part))


@of_types("pack2x16float", Vec(F32, 2))
def _pack_halves(v: Nums) -> Num:
    return packed([x.to(F16).bits_as(U16) for x in v], U32)


@of_types("unpack2x16float", U32)
def _unpack_halves(word: Nums) -> Nums:
    return [x.bits_as(F16).to(F32) for x in unpacked(word[0], U16)]
