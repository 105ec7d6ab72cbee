"""What a sampler makes of a texture, by the rules of Vulkan."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from kernelbook.frontends.wgsl._formulas import Num, Nums, fold
from kernelbook.frontends.wgsl._interface import Sampling
from kernelbook.frontends.wgsl._terms import BoundTexture
from kernelbook.frontends.wgsl._texels import extents, index_of, read
from kernelbook.ir._types import F32, I32

FACES = 6


def footprint(
    texture: BoundTexture, sampling: Sampling, point: Nums, layer: Nums, offset: Sequence[int]
) -> tuple[list[Nums], list[Num]]:
    """The texels around a point, with x changing fastest, and how far it lies between them on each
    axis. For the nearest filter that is one texel and no axis. `layer` is empty or one number."""
    sizes = extents(point[0].build, texture)
    is_cube = texture.type.dimension.startswith("cube")
    layers = sizes[2].op("floordiv", FACES if is_cube else 1)
    layer = [n.clamped(0, (layers - 1).to(n.type)).to(I32) for n in layer]
    if is_cube:
        face, *on_face = _on_cube(point)
        point = [x * 0.5 + 0.5 for x in on_face]
    lengths = [size.to(F32) for size in sizes]
    taps, weights = [], []
    for x, length, shift in zip(point, lengths, offset, strict=False):
        scaled = x * length - 0.5 if sampling.filter == "linear" else x * length
        low = scaled.op("floor")
        first = low + shift if shift else low
        taps.append([first, first + 1] if sampling.filter == "linear" else [first])
        weights += [scaled - low] if sampling.filter == "linear" else []
    if is_cube:
        first_face = layer[0] * FACES if layer else face.like(0)
        return _cube_texels(texture, first_face, face, taps), weights
    axes = [[_addressed(sampling, x, n) for x in xs] for xs, n in zip(taps, lengths, strict=False)]
    axes += [layer] if layer else []
    positions = (position[::-1] for position in product(*reversed(axes)))
    return [read(texture, index_of(texture, position)) for position in positions], weights


def blended(texels: Sequence[Nums], weights: Nums) -> Nums:
    for weight in weights:
        pairs = zip(texels[::2], texels[1::2], strict=True)
        texels = [[a + (b - a) * weight for a, b in zip(*pair, strict=True)] for pair in pairs]
    return texels[0]


def _addressed(sampling: Sampling, x: Num, length: Num) -> Num:
    """Whole numbers stay floats to the end, as dividing those is quicker."""
    if sampling.address != "clamp-to-edge":
        period = length if sampling.address == "repeat" else length * 2
        x -= period * ((x + 0.5) * (x.like(1) / period)).op("floor")
        if sampling.address == "mirror-repeat":
            x = x.op("min", period - 1 - x)
    return _clamped(x, length)


def _clamped(x: Num, length: Num) -> Num:
    return x.clamped(0, length - 1).truncated(I32)


def _on_cube(direction: Nums) -> tuple[Num, Num, Num]:
    """The face that a direction meets, and where, from -1 to 1."""
    x, y, z = direction
    on_z = (abs(z) >= abs(x)) & (abs(z) >= abs(y))
    on_y = ~on_z & (abs(y) >= abs(x))
    major = on_z.choose(z, on_y.choose(y, x))
    face = on_z.to(I32) * 4 + on_y.to(I32) * 2 + (major < 0).to(I32)
    across = on_z.choose(x / major, on_y.choose(x / abs(major), -z / major))
    return face, across, on_y.choose(z / major, -y / abs(major))


def _direction(face: Num, across: Num, down: Num, out: Num) -> Nums:
    sign = (face & 1).op("eq", 0).choose(out.like(1), -1)
    on_x, on_z = face < 2, face >= 4
    return [
        on_x.choose(sign * out, on_z.choose(sign * across, across)),
        (on_x | on_z).choose(-down, sign * out),
        on_x.choose(-sign * across, sign * on_z.choose(out, down)),
    ]


def _cube_texels(
    texture: BoundTexture, first_face: Num, face: Num, taps: Sequence[Nums]
) -> list[Nums]:
    """A texel past an edge is on the next face, and one past a corner is the others' mean."""
    length = Num(face.build, texture.width).to(F32)

    def texel(on: Num, position: Nums) -> Nums:
        whole = [*(_clamped(x, length) for x in position), first_face + on]
        return read(texture, index_of(texture, whole))

    if len(taps[0]) == 1:
        return [texel(face, [xs[0] for xs in taps])]
    texels, corners = [], []
    for y, x in product(taps[1], taps[0]):
        beyond = [(n < 0) | (n >= length) for n in (x, y)]
        centre = [(n * 2 + 1 - length).clamped(-length, length) for n in (x, y)]
        out = fold("or", beyond).choose(length - 1, length)
        on, *there = _on_cube(_direction(face, centre[0], centre[1], out))
        texels.append(texel(on, [(n * 0.5 + 0.5) * length for n in there]))
        corners.append(fold("and", beyond))
    channels = list(zip(*texels, strict=True))
    if not texture.type.scalar.is_float:
        return texels
    means = [fold("add", map(Num.choose, corners, [0] * 4, xs)) / 3 for xs in channels]
    return [
        [corner.choose(mean, x) for mean, x in zip(means, xs, strict=True)]
        for corner, xs in zip(corners, texels, strict=True)
    ]
