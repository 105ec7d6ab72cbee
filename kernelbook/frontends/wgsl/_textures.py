"""The built-in functions of textures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._conversions import convert, converts
from kernelbook.frontends.wgsl._formulas import Num, Nums, nums
from kernelbook.frontends.wgsl._interface import Sampling
from kernelbook.frontends.wgsl._overloads import function, refuse
from kernelbook.frontends.wgsl._sampling import FACES, blended, footprint
from kernelbook.frontends.wgsl._terms import BoundSampler, BoundTexture, Data, Operand, with_element
from kernelbook.frontends.wgsl._texels import (
    extents,
    index_of,
    is_inside,
    read,
    with_four_channels,
    write,
)
from kernelbook.frontends.wgsl._types import Type, Vec
from kernelbook.ir._types import F32, I32, U32, Scalar

_AXES = {"1d": 1, "2d": 2, "2d_array": 2, "3d": 3, "cube": 3, "cube_array": 3}
_OFFSETS = range(-8, 8)


class _Call:
    """Hands out a call's arguments one by one, each converted."""

    def __init__(self, ctx: Context, name: str, args: Sequence[Operand], skip: int = 0) -> None:
        self._ctx, self._name, self._args = ctx, name, args
        texture = args[skip] if len(args) > skip else None
        if not isinstance(texture, BoundTexture):
            self.refuse(f"Its {'second' if skip else 'first'} argument is a texture.")
        self.texture = texture
        self.dimension = texture.type.dimension
        self.is_cube = self.dimension.startswith("cube")
        self.is_storage = texture.type.format is not None
        self._rest = [*args[:skip], *args[skip + 1 :]]

    def refuse(self, fix: str) -> NoReturn:
        refuse(self._ctx, self._name, self._args, fix)

    @property
    def has_more(self) -> bool:
        return bool(self._rest)

    def end(self) -> None:
        if self._rest:
            self.refuse(f"For this texture it takes {len(self._args) - len(self._rest)} arguments.")

    def _take(self, what: str, *types: Type) -> Data:
        arg = self._rest.pop(0) if self._rest else None
        for type_ in types:
            if isinstance(arg, Data) and converts(arg.type, type_):
                return convert(self._ctx, arg, type_, what)
        self.refuse(f"Give it {what} as {' or '.join(map(str, types))}.")

    def numbers(self, what: str, type_: Type) -> list[Num]:
        return nums(self._ctx, self._take(what, type_))

    def integers(self, what: str, shape: Type = I32) -> list[Num]:
        return nums(self._ctx, self._take(what, shape, with_element(shape, U32)))

    def constants(self, what: str, allowed: range, *types: Type) -> tuple[int, ...]:
        data = self._take(what, *types)
        if not (data.is_constant and all(number in allowed for number in data.leaves)):
            limits = f"from {allowed[0]} to {allowed[-1]}"
            self._ctx.fail(f"{what} of `{self._name}` has to be a constant {limits}")
        return data.leaves

    def coordinates(self, scalar: Scalar) -> Type:
        axes = _AXES[self.dimension]
        return scalar if axes == 1 else Vec(scalar, axes)

    def layer(self) -> list[Num]:
        return self.integers("the array index") if self.dimension.endswith("array") else []

    def position(self) -> list[Num]:
        if self.is_cube:
            self.refuse("A cube can only be sampled.")
        return self.integers("the coordinates", self.coordinates(I32)) + self.layer()

    def sampling(self) -> Sampling:
        sampler = self._rest.pop(0) if self._rest else None
        if self.is_storage or not isinstance(sampler, BoundSampler):
            self.refuse("It takes a sampled texture, such as texture_2d<f32>, and then a sampler.")
        return sampler.sampling

    def offset(self) -> tuple[int, ...]:
        if self.is_cube or not self._rest:
            return 0, 0, 0
        return self.constants("the offset", _OFFSETS, self.coordinates(I32))


def _result(leaves: Nums) -> Data:
    scalar = leaves[0].type
    type_ = scalar if len(leaves) == 1 else Vec(scalar, len(leaves))
    return Data(type_, tuple(leaf.value for leaf in leaves))


@function("textureDimensions")
def _dimensions(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    call = _Call(ctx, name, args)
    sizes = extents(ctx.build, call.texture)[: 2 if call.is_cube else _AXES[call.dimension]]
    if call.has_more and not call.is_storage:
        call.integers("the level")
    call.end()
    return _result([size.to(U32) for size in sizes])


@function("textureNumLayers")
def _layers(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    call = _Call(ctx, name, args)
    if not call.dimension.endswith("array"):
        call.refuse("It takes an arrayed texture, such as texture_2d_array<f32>.")
    call.end()
    depth = Num(ctx.build, call.texture.depth).to(U32)
    return _result([depth.op("floordiv", FACES if call.is_cube else 1)])


@function("textureNumLevels")
def _levels(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    call = _Call(ctx, name, args)
    if call.is_storage:
        call.refuse("A storage texture has no levels.")
    call.end()
    return Data(U32, (1,)).at_run_time()


@function("textureLoad")
def _load(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    call = _Call(ctx, name, args)
    texture = call.texture
    if texture.type.access == "write":
        call.refuse("Declare the texture with `read` or `read_write`.")
    position = call.position()
    inside = is_inside(texture, position)
    if not call.is_storage:
        inside &= call.integers("the level")[0].op("eq", 0)
    call.end()
    texel = read(texture, inside.choose(index_of(texture, position), 0))
    return _result(with_four_channels([inside.choose(x, 0) for x in texel]))


@function("textureStore")
def _store(ctx: Context, name: str, args: Sequence[Operand]) -> None:
    call = _Call(ctx, name, args)
    texture = call.texture
    if texture.type.access == "read":
        call.refuse("It takes a storage texture that is declared with `write` or `read_write`.")
    position = call.position()
    texel = call.numbers("the value", Vec(texture.type.scalar, 4))
    call.end()
    with ctx.build.when(is_inside(texture, position).value):
        write(texture, index_of(texture, position), texel)


@function("textureSampleLevel", "textureSampleGrad", "textureSampleBaseClampToEdge")
def _sample(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    call = _Call(ctx, name, args)
    sampling = call.sampling()
    if call.texture.type.scalar is not F32:
        call.refuse("Only a texture of f32 can be sampled; use `textureLoad`.")
    point, layer = call.numbers("the coordinates", call.coordinates(F32)), call.layer()
    # With one level, and one filter for both ways of scaling, neither of these matters.
    if name == "textureSampleLevel":
        call.numbers("the level", F32)
    elif name == "textureSampleGrad":
        call.numbers("the gradient along x", call.coordinates(F32))
        call.numbers("the gradient along y", call.coordinates(F32))
    else:
        if call.dimension != "2d":
            call.refuse("It takes a texture_2d<f32>.")
        call.end()
        sampling = replace(sampling, address="clamp-to-edge")
    offset = call.offset()
    call.end()
    texels, weights = footprint(call.texture, sampling, point, layer, offset)
    return _result(with_four_channels(blended(texels, weights)))


@function("textureGather")
def _gather(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    call = _Call(ctx, name, args, skip=1)
    if call.dimension in ("1d", "3d"):
        call.refuse("It takes a texture of two dimensions, or a cube.")
    (channel,) = call.constants("the component", range(4), I32, U32)
    sampling = replace(call.sampling(), filter="linear")
    point, layer = call.numbers("the coordinates", call.coordinates(F32)), call.layer()
    offset = call.offset()
    call.end()
    texels, _ = footprint(call.texture, sampling, point, layer, offset)
    return _result([with_four_channels(texels[corner])[channel] for corner in (2, 3, 1, 0)])
