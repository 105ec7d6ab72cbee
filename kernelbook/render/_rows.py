"""Builds a scene's `table` on the host, and the texels that its textures refer to."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.render import _records as at
from kernelbook.render._texture import CHANNELS, WRAPS, Texture

_MOST_TEXEL_WORDS = 2**31 - 1


def float_rows(*rows: Any) -> NDArray[np.int32]:
    """Each is padded with zeros."""
    padded = np.zeros((len(rows), 4), np.float32)
    for place, row in zip(padded, rows, strict=True):
        place[: len(row)] = row
    return padded.view(np.int32)


def last_words(weights: NDArray[Any]) -> NDArray[np.uint32]:
    """Shares the u32s out in proportion along the last axis, and gives each one's last."""
    sums = np.cumsum(weights, axis=-1, dtype=np.float64)
    ends = np.ceil(sums / sums[..., -1:] * 2.0**32) - 1
    words: NDArray[np.uint32] = np.clip(ends, 0, 2.0**32 - 1).astype(np.uint32)
    return words


class Pool:
    """Arrays one after another, each made only if the whole has to be uploaded anew."""

    def __init__(self) -> None:
        self.starts: dict[Hashable, int] = {}
        self.makers: list[Callable[[], NDArray[Any]]] = []
        self.length = 0

    def start_of(self, key: Hashable, length: int, make: Callable[[], NDArray[Any]]) -> int:
        """`make` has to keep alive any object whose id is in the key."""
        if key not in self.starts:
            self.starts[key], self.length = self.length, self.length + length
            self.makers.append(make)
        return self.starts[key]


class Rows:
    def __init__(self, head_rows: int) -> None:
        self.head = np.zeros((head_rows, 4), np.int32)
        self.head_floats = self.head.view(np.float32)
        self.texels = Pool()
        self._parts, self._length = [self.head], head_rows
        self._textures: dict[tuple[Texture, str], int] = {}

    def add(self, rows: NDArray[np.int32]) -> int:
        self._parts.append(rows)
        self._length += len(rows)
        return self._length - len(rows)

    def whole(self) -> NDArray[np.int32]:
        return np.concatenate(self._parts)

    def words(self, key: Hashable, length: int, make: Callable[[], NDArray[Any]]) -> int:
        start = self.texels.start_of(key, length, lambda: make().reshape(-1).view(np.uint32))
        if self.texels.length > _MOST_TEXEL_WORDS:
            raise ValueError("a scene's pictures can take 8 GiB in all; make some smaller")
        return start

    def texture(self, texture: Any, use: str) -> int:
        """0 for what is no texture. `use` is "colour", "number" or "vector"."""
        if not isinstance(texture, Texture):
            return 0
        if (texture, use) not in self._textures:
            pixels = texture._pixels
            is_float = pixels.dtype == np.float32
            is_srgb = (use == "colour" and not is_float) if texture._srgb is None else texture._srgb
            flags = at.IS_FLOAT * is_float | at.IS_SRGB * is_srgb | at.IS_NUMBER * (use == "number")
            wrap_u, wrap_v = map(WRAPS.index, texture._wraps)
            flags |= wrap_u << at.WRAP_U | wrap_v << at.WRAP_V
            flags |= CHANNELS.index(texture._channel) << at.CHANNEL
            first = self.words(id(pixels), pixels.nbytes // 4, lambda: pixels)
            facts = first, pixels.shape[1], pixels.shape[0], flags
            self._textures[texture, use] = self.picture(
                facts, texture._scale, texture._uv_transform
            )
        return self._textures[texture, use]

    def picture(self, facts: tuple[int, ...], scale: Any, from_uv: Any) -> int:
        rows = float_rows((), scale, *from_uv)
        rows[at.TEXTURE_FACTS] = facts
        return self.add(rows)
