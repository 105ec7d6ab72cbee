"""Reads and writes the texels of a texture's buffer."""

from __future__ import annotations

from kernelbook.frontends.wgsl._formulas import Num, Nums, fold
from kernelbook.frontends.wgsl._terms import BoundTexture
from kernelbook.frontends.wgsl._types import TEXEL_FORMATS, TexelFormat
from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Address, Load, Store, Value
from kernelbook.ir._types import F16, F32, I32, SCALARS, U32


def extents(build: Builder, texture: BoundTexture) -> list[Num]:
    return [Num(build, extent) for extent in (texture.width, texture.height, texture.depth)]


def is_inside(texture: BoundTexture, position: Nums) -> Num:
    pairs = zip(position, extents(position[0].build, texture), strict=False)
    return fold("and", (x.to(U32) < extent.to(U32) for x, extent in pairs))


def index_of(texture: BoundTexture, position: Nums) -> Num:
    """`position` is x, and then y and the layer as far as the texture has them."""
    sizes = extents(position[0].build, texture)
    index = position[-1].to(I32)
    for axis in reversed(range(len(position) - 1)):
        index = index * sizes[axis] + position[axis].to(I32)
    return index


def _address(texture: BoundTexture, index: Num) -> Address:
    step = 4 * texture.channels
    return Address(texture.buffer, index.value, step, tuple(range(0, step, 4)))


def read(texture: BoundTexture, index: Num) -> list[Num]:
    """The channels that it has."""
    values = tuple(Value(texture.type.scalar) for _ in range(texture.channels))
    index.build.add(Load(_address(texture, index), values))
    return _rounded(texture, [Num(index.build, value) for value in values])


def write(texture: BoundTexture, index: Num, texel: Nums) -> None:
    values = tuple(x.value for x in _rounded(texture, texel[: texture.channels]))
    index.build.add(Store(_address(texture, index), values))


def with_four_channels(texel: Nums) -> list[Num]:
    return [*texel, *(texel[0].like(missing) for missing in (0, 0, 0, 1)[len(texel) :])]


def _rounded(texture: BoundTexture, texel: Nums) -> list[Num]:
    if texture.type.format is None:
        return list(texel)
    return [_representable(TEXEL_FORMATS[texture.type.format], x) for x in texel]


def _representable(format_: TexelFormat, x: Num) -> Num:
    if format_.bits == 32:
        return x
    if format_.kind == "float":
        return x.to(F16).to(F32)
    stored = SCALARS[f"{'i' if format_.kind in ('snorm', 'sint') else 'u'}{format_.bits}"]
    if format_.kind in ("sint", "uint"):
        return x.clamped(stored.min, stored.max)
    number = x.op("isnan").choose(0, x) if stored.is_signed else x
    return (number.clamped(-stored.is_signed, 1) * stored.max).op("rint") / stored.max
