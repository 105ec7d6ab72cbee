"""The numeric and logical built-in functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._conversions import split_type
from kernelbook.frontends.wgsl._formulas import (
    FRACTION_BITS,
    Num,
    Nums,
    columns,
    dot,
    fold,
    nums,
    outcome,
)
from kernelbook.frontends.wgsl._overloads import (
    componentwise,
    exactly,
    function,
    on_vectors,
    refuse,
    resolve,
)
from kernelbook.frontends.wgsl._terms import Data, Operand
from kernelbook.frontends.wgsl._types import Mat, Vec
from kernelbook.ir._types import F16, F32, I32, Scalar

_SAME_NAME = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 log log2 sqrt"
_UNARY = {name: name for name in (*_SAME_NAME.split(), "floor", "ceil", "trunc")}
_MOST_MULTIPLIED = 16
"""Up to this power, multiplying is quicker than `pow` and as accurate as WGSL asks."""


def _operation(op: str, first: Num, *others: Num) -> Num:
    return first.op(op, *others)


for _name, _op in (_UNARY | {"round": "rint", "inverseSqrt": "rsqrt"}).items():
    componentwise(_name, "T", "f")(partial(_operation, _op))
componentwise("atan2", "T T", "f")(partial(_operation, "atan2"))
componentwise("fma", "T T T", "f")(partial(_operation, "fma"))
componentwise("min", "T T", "iuf")(partial(_operation, "min"))
componentwise("max", "T T", "iuf")(partial(_operation, "max"))
componentwise("abs", "T", "iuf")(abs)
componentwise("clamp", "T T T", "iuf")(Num.clamped)
componentwise("saturate", "T", "f")(lambda x: x.clamped(0, 1))
componentwise("degrees", "T", "f")(lambda x: x * (180 / math.pi))
componentwise("radians", "T", "f")(lambda x: x * (math.pi / 180))
componentwise("fract", "T", "f")(lambda x: x - x.op("floor"))
componentwise("step", "T T", "f")(lambda edge, x: (edge <= x).to(x.type))
componentwise("mix", "T T T|S", "f")(lambda a, b, t: a * (1 - t) + b * t)
componentwise("sign", "T", "iuf")(lambda x: (x < 0).choose(-1, (x > 0).to(x.type)))
componentwise("select", "T T bools", "biuf")(lambda no, yes, test: test.choose(yes, no))
on_vectors("all", "T", "b")(partial(fold, "and"))
on_vectors("any", "T", "b")(partial(fold, "or"))
on_vectors("dot", "V V", "iuf")(dot)


@componentwise("smoothstep", "T T T", "f")
def _smoothstep(low: Num, high: Num, x: Num) -> Num:
    t = ((x - low) / (high - low)).clamped(0, 1)
    return t * t * (3 - t * 2)


@componentwise("pow", "T T", "f")
def _pow(base: Num, exponent: Num) -> Num:
    power = exponent.known
    if base.known is not None or power is None:
        return base.op("pow", exponent)
    if power == 0.5:
        return base.op("sqrt")
    if not (abs(power) <= _MOST_MULTIPLIED and power == int(power)):
        return base.op("pow", exponent)
    if power == 0:
        return base.like(1)
    factor = base if power > 0 else base.like(1) / base
    result = factor
    for digit in f"{abs(int(power)):b}"[1:]:
        result = result * result * factor if digit == "1" else result * result
    return result


@on_vectors("length", "T", "f")
def _length(v: Nums) -> Num:
    return abs(v[0]) if len(v) == 1 else dot(v, v).op("sqrt")


@on_vectors("distance", "T T", "f")
def _distance(a: Nums, b: Nums) -> Num:
    return _length([x - y for x, y in zip(a, b, strict=True)])


@on_vectors("normalize", "V", "f")
def _normalize(v: Nums) -> Nums:
    scale = dot(v, v).op("rsqrt")
    return [x * scale for x in v]


@on_vectors("cross", "V3 V3", "f")
def _cross(a: Nums, b: Nums) -> Nums:
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


@on_vectors("faceForward", "V V V", "f")
def _face_forward(normal: Nums, incident: Nums, reference: Nums) -> Nums:
    facing = dot(incident, reference) < 0
    return [facing.choose(x, -x) for x in normal]


@on_vectors("reflect", "V V", "f")
def _reflect(incident: Nums, normal: Nums) -> Nums:
    twice = dot(normal, incident) * 2
    return [i - twice * n for i, n in zip(incident, normal, strict=True)]


@on_vectors("refract", "V V S", "f")
def _refract(incident: Nums, normal: Nums, ratios: Nums) -> Nums:
    cosine, ratio = dot(normal, incident), ratios[0]
    k = 1 - ratio * ratio * (1 - cosine * cosine)
    along, reflected = ratio * cosine + k.op("sqrt"), k < 0
    return [
        reflected.choose(0, ratio * i - along * n) for i, n in zip(incident, normal, strict=True)
    ]


@function("transpose")
def _transpose(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    (matrix,) = resolve(ctx, name, args, "M", "f")
    assert isinstance(matrix.type, Mat)
    rows = matrix.type.item.length
    leaves = tuple(leaf for row in range(rows) for leaf in matrix.leaves[row::rows])
    return Data(Mat(Vec(matrix.type.item.item, matrix.type.length), rows), leaves)


@function("determinant")
def _determinant(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    (matrix,) = resolve(ctx, name, args, "M", "f")
    assert isinstance(matrix.type, Mat)
    column = matrix.type.item
    if column.length != matrix.type.length:
        refuse(ctx, name, args, "It takes a square matrix.")
    result = _expanded(columns(nums(ctx, matrix), column.length))
    return outcome(ctx, column.item, [result], [matrix], "`determinant`")


def _expanded(matrix: Sequence[Nums]) -> Num:
    first, *rest = matrix
    if not rest:
        return first[0]
    minors = (_expanded([[*c[:n], *c[n + 1 :]] for c in rest]) for n in range(len(first)))
    return dot([-x if n % 2 else x for n, x in enumerate(first)], list(minors))


@function("quantizeToF16")
def _quantize(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    shape = args[0].type if args else F32
    (data,) = exactly(ctx, name, args, [Vec(F32, shape.length) if isinstance(shape, Vec) else F32])
    leaves = [x.to(F16).to(F32) for x in nums(ctx, data)]
    return outcome(ctx, data.type, leaves, [data], "`quantizeToF16`")


def _bias(scalar: Scalar) -> int:
    return (1 << scalar.bits - FRACTION_BITS[scalar] - 2) - 1


@componentwise("ldexp", "T exponents", "f")
def _ldexp(x: Num, exponent: Num) -> Num:
    scalar = F32 if x.type is F16 else x.type
    bias, scaled = _bias(scalar), x.to(scalar)
    # In two steps, as no float holds every power of two that can matter.
    exponent = exponent.clamped(2 - 2 * bias, 2 * bias)
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        scaled *= ((part + bias).to(scalar.unsigned) << FRACTION_BITS[scalar]).bits_as(scalar)
    return scaled.to(x.type)


def _frexp(x: Num) -> tuple[Num, Num]:
    scalar = F32 if x.type is F16 else x.type
    width, bias, wide = FRACTION_BITS[scalar], _bias(scalar), x.to(scalar)
    subnormal, is_zero = abs(wide) < 2.0 ** (1 - bias), x.op("eq", 0)
    bits = subnormal.choose(wide * 2.0**width, wide).bits_as(scalar.unsigned)
    field = 2 * bias + 1 << width
    exponent = ((bits & field) >> width).to(I32) - (bias - 1) - subnormal.to(I32) * width
    fraction = (bits & ~field | bias - 1 << width).bits_as(scalar).to(x.type)
    return is_zero.choose(x, fraction), is_zero.choose(0, exponent)


def _modf(x: Num) -> tuple[Num, Num]:
    whole = x.op("trunc")
    return x - whole, whole


@function("frexp", "modf")
def _split(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    (data,) = resolve(ctx, name, args, "T", "f")
    fractions, others = zip(
        *map(_frexp if name == "frexp" else _modf, nums(ctx, data)), strict=True
    )
    return outcome(ctx, split_type(name, data.type), fractions + others, [data], f"`{name}`")
