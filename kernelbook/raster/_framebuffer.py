"""What a rasteriser draws into."""

from __future__ import annotations

from functools import cache
from threading import RLock
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import full, zeros
from kernelbook.lang._types import f32, vec4
from kernelbook.raster._draw import rasteriser_of
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._recording import refuse_in_graph
from kernelbook.runtime._scope import entered, own_scope

LONGEST_SIDE = 8192
_NOTHING = vec4(0)
_ALL_OVER = np.array([(-1, -1), (3, -1), (-1, 3)], np.float32)


class Framebuffer:
    """A picture of `size`, which is (w, h), and its depths. `samples=4` smooths edges."""

    __module__ = "kernelbook"

    def __init__(self, size: Any, samples: int = 1, device: str | Device | None = None) -> None:
        sides = integers_of(size)
        if sides is None or len(sides) != 2:
            raise TypeError(f"a framebuffer's size is (width, height) in pixels, not {size!r}")
        if not all(1 <= side <= LONGEST_SIDE for side in sides):
            raise ValueError(f"a framebuffer's sides have 1 to {LONGEST_SIDE} pixels, not {size!r}")
        if samples not in (1, 4):
            raise ValueError(f"`samples` is 1 or 4, not {samples!r}")
        self._size, self._samples = (sides[0], sides[1]), int(samples)
        self._color = zeros(sides[::-1], vec4, device)
        self._depth = full(sides[::-1], 1, f32, self._color.device)
        self._rasteriser = rasteriser_of(self.device)
        self._kept: Any = None
        """Its rasteriser's own."""
        self._lock = RLock()
        """A draw may be several launches, between which no other thread's may come."""

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    @property
    def samples(self) -> int:
        return self._samples

    @property
    def device(self) -> Device:
        return self._color.device

    @property
    def color(self) -> Array:
        """An `Image`. It is always the same array, which kernels may read and write."""
        return self._color

    @property
    def depth(self) -> Array:
        """(h, w) of f32, from 0 at the nearest to 1."""
        return self._depth

    def clear(self, color: Any = _NOTHING, depth: float = 1.0) -> None:
        """`color` is a number for all channels, three with an alpha of 1, four, or None to keep."""
        if color is not _NOTHING and color is not None:
            color = _colour(color)
        if not (isinstance(depth, int | float | np.number) and 0 <= depth <= 1):
            raise ValueError(f"a depth is a number from 0 to 1, not {depth!r}")
        self._check("clearing a framebuffer")
        with self._lock, entered(own_scope(self.device)):
            if color is None:
                _depth_setter().draw(self, _ALL_OVER, depth=float(depth))
            else:
                self._rasteriser.clear(self, color, float(depth))

    def _check(self, action: str) -> None:
        self._color._live("the framebuffer's colour")
        self._depth._live("the framebuffer's depth")
        refuse_in_graph(action, "Record the kernels alone, and draw after each replay.")

    def _copied_to(self, device: Device) -> Framebuffer:
        copy = Framebuffer(self.size, self.samples, device)
        copy.color[...], copy.depth[...] = self.color.to(device), self.depth.to(device)
        # A draw of no area, so that a timed one need not make and fill the textures or samples.
        _depth_setter().draw(copy, 0 * _ALL_OVER, depth=0.0)
        return copy

    def __repr__(self) -> str:
        return (
            f"kb.Framebuffer({self.size}, samples={self.samples}, device={self.device.backend!r})"
        )


def _at_depth(corner: Any, depth: Any) -> Any:
    return vec4(corner, depth, 1)


def _no_colour() -> Any:
    return vec4(0)


@cache
def _depth_setter() -> Any:
    from kernelbook.raster._rasterizer import Rasterizer

    return Rasterizer(_at_depth, _no_colour, depth="always", blend="add")


def _colour(given: Any) -> Any:
    try:
        numbers = np.asarray(given, np.float32)
    except (TypeError, ValueError):
        numbers = np.empty(0, np.float32)
    if numbers.shape not in ((), (3,), (4,)):
        raise TypeError(f"a colour is 1, 3 or 4 numbers, not {given!r}")
    return vec4(numbers, 1) if numbers.size == 3 else vec4(numbers)
