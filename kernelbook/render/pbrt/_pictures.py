"""Textures while a file is read: constants and pictures, which can be combined into new ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.render._texture import Texture, linear_from_srgb
from kernelbook.render.pbrt._parameters import Statement
from kernelbook.render.pbrt._tokens import Numbers

MOST_BAKED = 1 << 28
_BAKED_SIDE = 1024
_FROM_SRGB = linear_from_srgb(np.arange(256) / 255).astype(np.float32)


class Layout(NamedTuple):
    """A picture's own coordinates are `scale * uv + shift`, from its bottom left."""

    scale: tuple[float, float] = (1, 1)
    shift: tuple[float, float] = (0, 0)
    wrap: str = "repeat"

    @property
    def tiles_the_unit_square(self) -> bool:
        return self.wrap == "repeat" and all(each % 1 == 0 for each in self.scale)

    @property
    def uv_transform(self) -> list[list[float]]:
        """Both the mesh's v and the picture's run the other way in kernelbook."""
        (su, sv), (du, dv) = self.scale, self.shift
        return [[su, 0, du], [0, sv, 1 - sv - dv]]


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: NDArray[Any]
    """(h, w, 1) or (h, w, 3), of uint8 in sRGB or of linear float32."""
    layout: Layout = field(default_factory=Layout)
    scale: Numbers = field(default_factory=lambda: np.ones(1))

    def linear(self) -> NDArray[np.float32]:
        pixels = _FROM_SRGB[self.pixels] if self.pixels.dtype == np.uint8 else self.pixels
        return np.asarray(pixels * self.scale.astype(np.float32))

    def scaled(self, factor: Any) -> Picture:
        return replace(self, scale=self.scale * factor)


Value = Numbers | Picture
"""A constant has one number or three."""


def mean(value: Value) -> Numbers:
    return value.linear().mean(axis=(0, 1), dtype=float) if isinstance(value, Picture) else value


class Baker:
    """Computes pictures from others and turns them into textures, each only once."""

    def __init__(self) -> None:
        self._baked = 0
        self._results: dict[tuple[Any, ...], Picture] = {}
        self._textures: dict[tuple[Picture, float | None], Texture] = {}
        self._shared: dict[int, tuple[Any, Texture]] = {}

    def combined(self, where: Statement, function: Callable[..., Any], *values: Value) -> Value:
        """`function` of the values, at every point."""
        pictures = [each for each in values if isinstance(each, Picture)]
        if not pictures:
            return np.asarray(function(*values))
        key = function, *(each if isinstance(each, Picture) else tuple(each) for each in values)
        if key in self._results:
            return self._results[key]
        layout = pictures[0].layout
        size = np.max([each.pixels.shape[:2] for each in pictures], axis=0)
        if any(each.layout != layout for each in pictures):
            layout, size = Layout(), np.maximum(size, _BAKED_SIDE)
            if not all(each.layout.tiles_the_unit_square for each in pictures):
                where.note("its textures are mapped differently; it is right for uv from 0 to 1")
        self.count(int(size.prod()))
        layers = [
            _resampled(each, layout, size) if isinstance(each, Picture) else each.astype(np.float32)
            for each in values
        ]
        self._results[key] = Picture(np.asarray(function(*layers), np.float32), layout)
        return self._results[key]

    def count(self, pixels: int) -> None:
        self._baked += pixels
        if self._baked > MOST_BAKED:
            raise ValueError(f"computed textures can have {MOST_BAKED:,} pixels in all")

    def colour(self, value: Value, most: float = 1) -> Any:
        """For a field of a material, or with a greater `most`, for emission."""
        if not isinstance(value, Picture):
            return tuple(np.broadcast_to(np.clip(value, 0, most), 3).tolist())
        if (value, most) not in self._textures:
            pixels, scale = value.pixels, value.scale
            peak = _FROM_SRGB[pixels.max()] if pixels.dtype == np.uint8 else pixels.max()
            if not (min(pixels.min(), scale.min()) >= 0 and peak * scale.max() <= most):
                self.count(pixels[..., 0].size)
                pixels, scale = np.clip(value.linear(), 0, most), np.ones(1)
            if id(pixels) not in self._shared:
                self._shared[id(pixels)] = pixels, Texture(pixels)
            image = self._shared[id(pixels)][1]
            self._textures[value, most] = _texture(image, value.layout, scale=scale)
        return self._textures[value, most]

    def fraction(self, value: Value) -> float | Texture:
        """From 0 to 1. A picture is stored in bytes, which take a quarter of the memory."""
        if not isinstance(value, Picture):
            return float(np.clip(value[0], 0, 1))
        if (value, None) not in self._textures:
            pixels = (np.clip(value.linear()[..., 0], 0, 1) * 255).round().astype(np.uint8)
            self._textures[value, None] = _texture(pixels, value.layout, srgb=False)
        return self._textures[value, None]


def _texture(image: Any, layout: Layout, **options: Any) -> Texture:
    return Texture(image, wrap=layout.wrap, uv_transform=layout.uv_transform, **options)


def _resampled(picture: Picture, layout: Layout, size: Any) -> NDArray[np.float32]:
    """Bilinear, for a picture of that size. `layout` is its own, or that of plain uv."""
    pixels = picture.linear()
    if picture.layout == layout and pixels.shape[:2] == tuple(size):
        return pixels
    (su, _, du), (_, sv, dv) = (
        Layout() if picture.layout == layout else picture.layout
    ).uv_transform
    for axis, (scale, shift) in enumerate([(sv, dv), (su, du)]):
        length = pixels.shape[axis]
        at = ((np.arange(size[axis]) + 0.5) / size[axis] * scale + shift) * length - 0.5
        repeats = picture.layout.wrap == "repeat"
        at = at % length if repeats else at.clip(0, length - 1)
        low, high = (pixels.take(at.astype(int) + k, axis, mode="wrap") for k in (0, 1))
        part = np.expand_dims(at % 1, (1 - axis, 2)).astype(np.float32)
        pixels = low + (high - low) * part
    return pixels
