"""The `Texture` directives, and the parameters that may name one."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.render._texture import Texture, linear_from_srgb
from kernelbook.render.pbrt._parameters import Parameter, Statement
from kernelbook.render.pbrt._pictures import Baker, Layout, Picture, Value
from kernelbook.render.pbrt._places import quoted
from kernelbook.render.pbrt._spectra import SPECTRAL_TYPES, surface_colour

_GREY = np.array([0.5])
_CHECK_PIXELS = 256
_GAMMA = re.compile(r"gamma +(\d+\.?\d*)")


class Textures:
    def __init__(self) -> None:
        self.baker = Baker()
        self._values: dict[tuple[str, str], Value | None] = {}
        """None for one that could not be made: whatever uses it keeps its default."""
        self._files: dict[Path, NDArray[Any]] = {}
        self._decoded: dict[tuple[Path, str, str], NDArray[Any]] = {}
        self._normal_maps: dict[Path, Texture] = {}

    def define(self, textures: dict[tuple[str, str], Statement], done: Callable[[], None]) -> None:
        """As in pbrt, a texture may use any image map, and the others from before it."""
        for key in sorted(textures, key=lambda key: textures[key].kind != "imagemap"):
            texture = textures[key]
            with texture.place.blamed():
                self._values[key] = self._made(texture, key[0])
            texture.note_unused()
            done()

    def find(self, user: Statement, name: str, gives: str) -> Value | None:
        """A parameter that is a "float" or a "spectrum", or a texture of those."""
        found = user.find(name, "texture", *(("float",) if gives == "float" else SPECTRAL_TYPES))
        if found is None:
            return None
        if found.type != "texture":
            return found.row if gives == "float" else surface_colour(found, user.main)
        if (gives, found.text) not in self._values:
            raise found.error(f'needs a "{gives}" texture named {quoted(found.text)}')
        return self._values[gives, found.text]

    def value(self, user: Statement, name: str, gives: str, default: float) -> Value:
        found = self.find(user, name, gives)
        return np.array([default], float) if found is None else found

    def image(
        self, user: Statement, name: Parameter, gives: str = "spectrum"
    ) -> NDArray[Any] | None:
        """A `Picture`'s pixels. None, with a warning, if the file cannot be read."""
        if (stored := self._read(user, name)) is None:
            return None
        is_linear = stored.dtype.kind == "f"
        encoding = user.text("encoding", "linear" if is_linear else "sRGB")
        key = user.path(name), "linear" if is_linear else encoding, gives
        if key not in self._decoded:
            self._decoded[key] = _decoded(stored, *key[1:])
        return self._decoded[key]

    def normal_map(self, material: Statement) -> Texture | None:
        name = material.find("normalmap", "string")
        if not name or not name.text or (stored := self._read(material, name)) is None:
            return None
        if (path := material.path(name)) not in self._normal_maps:
            self._normal_maps[path] = Texture(stored, srgb=False)
        return self._normal_maps[path]

    def _read(self, user: Statement, name: Parameter) -> NDArray[Any] | None:
        from kernelbook.render._image_files import read_pixels

        try:
            if (path := user.path(name)) not in self._files:
                self._files[path] = np.atleast_3d(read_pixels(path))
        except (OSError, ValueError) as error:
            user.notes.add(name.place, f"the picture {quoted(name.text)} is left out: {error}")
            return None
        return self._files[path]

    def _made(self, texture: Statement, gives: str) -> Value | None:
        def value(name: str, default: float, kind: str = gives) -> Value:
            return self.value(texture, name, kind, default)

        match texture.kind:
            case "constant":
                return value("value", 1)
            case "imagemap":
                return self._image_map(texture, gives)
            case "scale":
                one, other = value("tex", 1), value("scale", 1, "float")
                if isinstance(one, Picture) and not isinstance(other, Picture):
                    return one.scaled(other)
                return self.baker.combined(texture, np.multiply, one, other)
            case "mix":
                parts = value("tex1", 0), value("tex2", 1), value("amount", 0.5, "float")
                return self.baker.combined(texture, _mix, *parts)
            case "checkerboard" if texture.integer("dimension", 2) == 2:
                scale, shift, _ = _layout(texture, "repeat")
                layout = Layout((scale[0] / 2, scale[1] / 2), (shift[0] / 2, shift[1] / 2))
                parts = value("tex1", 1), value("tex2", 0), Picture(_checks(), layout)
                return self.baker.combined(texture, _mix, *parts)
            case "checkerboard":
                texture.note('a "dimension" other than 2 is not supported; it is one colour')
                return self.baker.combined(texture, _mix, value("tex1", 1), value("tex2", 0), _GREY)
        texture.unsupported("whatever uses it keeps its default")
        return None

    def _image_map(self, texture: Statement, gives: str) -> Value | None:
        pixels = self.image(texture, texture.require("filename", "string"), gives)
        if pixels is None:
            texture.parameters = []
            return None
        texture.pass_over("maxanisotropy")
        if texture.text("filter", "bilinear") == "point":
            texture.note('the "filter" "point" is not supported; it is bilinear')
        if (wrap := texture.text("wrap", "repeat")) not in ("repeat", "clamp"):
            texture.note(f'the "wrap" {quoted(wrap)} is not supported; it is "clamp"')
        layout = _layout(texture, "repeat" if wrap == "repeat" else "clamp")
        picture = Picture(pixels, layout).scaled(texture.number("scale", 1))
        if texture.flag("invert", False):
            return self.baker.combined(texture, _inverted, picture)
        return picture


def _layout(texture: Statement, wrap: str) -> Layout:
    if (mapping := texture.text("mapping", "uv")) != "uv":
        texture.note(f'the "mapping" {quoted(mapping)} is not supported; it is "uv"')
    scale = texture.number("uscale", 1), texture.number("vscale", 1)
    return Layout(scale, (texture.number("udelta", 0), texture.number("vdelta", 0)), wrap)


@cache
def _checks() -> NDArray[np.float32]:
    """Two checks by two, with 0 at the bottom left."""
    return np.kron(np.eye(2), np.ones((_CHECK_PIXELS,) * 2))[..., None].astype(np.float32)


def _mix(one: Any, other: Any, amount: Any) -> Any:
    return one * (1 - amount) + other * amount


def _inverted(value: Any) -> Any:
    return np.maximum(1 - value, 0)


def _decoded(stored: NDArray[Any], encoding: str, gives: str) -> NDArray[Any]:
    """For a number, pbrt takes the alpha channel if that is in use, else the colours' mean."""
    full = 1 if stored.dtype.kind == "f" else np.iinfo(stored.dtype).max
    is_cut_out = gives == "float" and stored.shape[2] == 4 and (stored[..., 3] != full).any()
    pixels = stored[..., 3:] if is_cut_out else stored[..., :3]
    if encoding == "sRGB" and pixels.dtype == np.uint8 and gives == "spectrum":
        return pixels
    if stored.dtype.kind != "f":
        levels = np.arange(full + 1) / full
        if gamma := _GAMMA.fullmatch(encoding):
            levels **= float(gamma[1])
        elif encoding == "sRGB":
            levels = linear_from_srgb(levels)
        elif encoding != "linear":
            raise ValueError(
                f'"encoding" is "sRGB", "linear" or "gamma 2.2", not {quoted(encoding)}'
            )
        pixels = levels.astype(np.float32)[pixels]
    elif not np.isfinite(pixels).all():
        raise ValueError("the picture has pixels that are infinite or NaN")
    return pixels.mean(axis=2, keepdims=True) if gives == "float" else pixels
