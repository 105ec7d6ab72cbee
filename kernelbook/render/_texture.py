"""`kb.Texture`: a picture that stands in for a colour or a number."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import Unchangeable
from kernelbook.display._pixels import picture_in
from kernelbook.raytrace._transforms import triple

WRAPS = ("repeat", "clamp", "mirror")
CHANNELS = ("r", "g", "b", "a")
MOST_SIDE = 16384


class Texture(Unchangeable):
    """A picture, from a file or an array of shape (h, w), (h, w, 3) or (h, w, 4).

    Where it gives a colour, uint8 is sRGB unless `srgb=False`; all else is linear. Where it gives a
    number, that is its `channel`. Either is multiplied by `scale`. `wrap` is "repeat", "clamp" or
    "mirror", or a pair for u and v. `uv_transform` is a 2 × 3 matrix that moves (u, v, 1).
    """

    __module__ = "kernelbook"

    def __init__(
        self,
        image: Any,
        *,
        scale: Any = 1,
        channel: str = "r",
        srgb: bool | None = None,
        wrap: str | tuple[str, str] = "repeat",
        uv_transform: Any = None,
    ) -> None:
        self._pixels: NDArray[Any] = image._pixels if isinstance(image, Texture) else texels(image)
        """uint8 or float32, of shape (h, w, 4). Textures that are made from another share them."""
        self._scale = triple(scale, "a texture's `scale`")
        if np.abs(self._scale).max() > 1e30:
            raise ValueError(f"a texture's `scale` can be at most 1e30, not {scale!r}")
        wraps = (wrap, wrap) if isinstance(wrap, str) else tuple(wrap)
        if len(wraps) != 2 or not set(wraps) <= set(WRAPS):
            raise ValueError(f"`wrap` is one of {WRAPS}, or a pair of them, not {wrap!r}")
        if channel not in CHANNELS:
            raise ValueError(f"`channel` is one of {CHANNELS}, not {channel!r}")
        self._wraps, self._channel, self._srgb = wraps, channel, srgb
        self._uv_transform = np.eye(2, 3) if uv_transform is None else np.array(uv_transform, float)
        if self._uv_transform.shape != (2, 3) or not np.isfinite(self._uv_transform).all():
            raise ValueError(f"`uv_transform` is a finite 2 × 3 matrix, not {uv_transform!r}")

    @cached_property
    def _mean(self) -> float:
        """Roughly, and never 0, as sampling a lamp only has to follow it."""
        level = float(np.abs(self._pixels[..., :3]).mean(dtype=float) * np.abs(self._scale).mean())
        return level / (255 if self._pixels.dtype == np.uint8 else 1) + 1e-30

    def __repr__(self) -> str:
        height, width, _ = self._pixels.shape
        return f"<kb.Texture of {width} × {height} {self._pixels.dtype} pixels>"


def texels(image: Any) -> NDArray[Any]:
    """A read-only copy with four channels, of uint8 or float32."""
    if isinstance(image, str | os.PathLike):
        from kernelbook.render._image_files import read_pixels

        image = read_pixels(image)
    given = np.asarray(picture_in(image))
    pixels = given[..., None] if given.ndim == 2 else given
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in "biuf":
        raise ValueError(
            "a picture is a path, or numbers of shape (h, w), (h, w, 3) or (h, w, 4), not "
            f"{given.dtype} of shape {given.shape}"
        )
    height, width, channels = pixels.shape
    if not (0 < height <= MOST_SIDE and 0 < width <= MOST_SIDE):
        raise ValueError(f"a picture has 1 to {MOST_SIDE:,} pixels a side, not {width} × {height}")
    is_bytes = pixels.dtype == np.uint8
    result = np.full(
        (height, width, 4), 255 if is_bytes else 1, np.uint8 if is_bytes else np.float32
    )
    with np.errstate(over="ignore"):
        result[..., : max(channels, 3)] = pixels / 65535 if pixels.dtype == np.uint16 else pixels
    if not is_bytes and not np.isfinite(result).all():
        row, column, _ = np.argwhere(~np.isfinite(result))[0]
        raise ValueError(
            f"the picture's pixel ({row}, {column}) is {pixels[row, column]}; replace what is not "
            "finite, as with `np.nan_to_num`"
        )
    result.flags.writeable = False
    return result


def linear_from_srgb(encoded: Any) -> Any:
    """From 0..1."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
