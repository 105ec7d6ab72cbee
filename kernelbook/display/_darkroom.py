"""Develops frames into 8-bit pictures on a device, and starts them on their way to the host."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import array, empty, zeros
from kernelbook.backends._contract import Readback
from kernelbook.display import _pixel_kernels as kernels
from kernelbook.display._pixels import Look, white_of
from kernelbook.lang._annotations import type_of_dtype
from kernelbook.lang._types import u32, vec2, vec4
from kernelbook.runtime._device import Device
from kernelbook.runtime._scope import Scope, entered

_BANDS, _MERGERS = 16, 256
_PLAIN = Scope()
"""A cell's flags are not meant for these kernels."""


@dataclass(frozen=True)
class _Plate:
    colours: Array
    readback: Readback


class Exposure:
    """A developed frame. Its plate is used again once nothing refers to it."""

    def __init__(self, plate: _Plate, spare: deque[_Plate], shrink: int) -> None:
        self._plate, self._spare, self.shrink = plate, spare, shrink
        self.nan_pixels = self.infinite_pixels = 0

    def __del__(self) -> None:
        with suppress(AttributeError):  # An interrupt ended `__init__`.
            self._spare.append(self._plate)

    def pixels(self) -> NDArray[np.uint8]:
        """`(h, w, 4)`, for as long as this exposure is kept. Any thread may wait for it."""
        return self._plate.readback.wait().reshape(*self._plate.colours.shape, 4)

    def looks_like(self, other: Exposure) -> bool:
        mine, theirs = self.pixels().view(np.uint32), other.pixels().view(np.uint32)
        return np.array_equal(mine[::61], theirs[::61]) and np.array_equal(mine, theirs)


class Darkroom:
    """Serves frames of one shape and type."""

    def __init__(
        self, device: Device, shape: tuple[int, ...], dtype: np.dtype[Any], look: Look
    ) -> None:
        self.form = device, shape, dtype
        self._device, self._look, self._dtype = device, look, dtype
        self._shape, self._channels = shape[:2], shape[2] if len(shape) > 2 else 1
        limits = look.limits_for(dtype, self._channels)
        self._limits = array([limits or (0, 1)], vec2, device)
        self._extremes = [
            empty(count, vec2, device)
            for count in (() if limits else (_BANDS * shape[1], _MERGERS))
        ]
        opaque = np.pad(look.table, [(0, 0), (0, 1)], constant_values=255)
        self._table = array(opaque.view(u32).ravel(), device=device)
        self._counts = zeros(2, u32, device)
        self._spare: deque[_Plate] = deque()
        self._uploaded: Array | None = None
        self._mean: Array | None = None
        self._frame: Array | None = None
        self._host_frame: NDArray[Any] | None = None

    def load(self, frame: Array | NDArray[Any], accumulated: int | None) -> None:
        """`accumulated` counts the frames to average, this one included."""
        self._host_frame = None if isinstance(frame, Array) else frame
        self._frame = frame if isinstance(frame, Array) else self._upload(frame)
        if accumulated is not None:
            if self._mean is None:
                self._mean = empty(self._shape, vec4, self._device)
            with entered(_PLAIN), self._device._connection.held():
                widen = kernels.WIDENERS[self._channels]
                average = kernels.average_frames[self._shape]
                average(self._as_pixels(self._frame), widen, self._mean, 1 / accumulated)

    def _upload(self, frame: NDArray[Any]) -> Array:
        is_native = frame.dtype.kind != "f" and frame.itemsize <= 4
        with np.errstate(over="ignore"):
            host = np.ascontiguousarray(frame, frame.dtype.name if is_native else np.float32)
        if self._uploaded is None:
            self._uploaded = empty(host.shape, host.dtype, self._device)
        self._uploaded._write(host)
        return self._uploaded

    def _as_pixels(self, frame: Array) -> Array:
        frame._live("the view's picture")
        components = (self._channels,) if self._channels > 1 else ()
        element = type_of_dtype(np.dtype((frame.dtype, components)))
        return frame._regarded_as(self._shape + components, element)

    def _image(self) -> tuple[Array, Any]:
        if self._mean is not None:
            return self._mean, kernels.WIDENERS[4]
        assert self._frame is not None
        return self._as_pixels(self._frame), kernels.WIDENERS[self._channels]

    def develop(self, shrink: int) -> Exposure:
        height, width = self._shape
        shape, connection = (-(-height // shrink), -(-width // shrink)), self._device._connection
        with entered(_PLAIN), connection.held():
            plate = self._plate(shape)
            exposure = Exposure(plate, self._spare, shrink)
            image, widen = self._image()
            if self._extremes:
                many, few = self._extremes
                kernels.column_extremes[_BANDS, width](image, widen, many)
                kernels.merge_extremes[_MERGERS](many, few, False)
                kernels.merge_extremes[1](few, self._limits, True)
            kernels.colour_pixels[shape](
                image, widen, self._limits, self._table, plate.colours, self._counts,
                float(white_of(self._dtype)), self._channels, self._look.tonemap, shrink,
            )  # fmt: skip
            counts = self._counts.numpy()
            if counts.any():
                exposure.nan_pixels, exposure.infinite_pixels = counts.tolist()
                self._counts._write(np.zeros_like(counts))
            plate.readback.start()
        return exposure

    def _plate(self, shape: tuple[int, int]) -> _Plate:
        while self._spare:
            plate = self._spare.pop()
            if plate.colours.shape == shape:
                return plate
        colours = empty(shape, u32, self._device)
        return _Plate(colours, self._device._connection.driver.readback(colours._live()))

    def values_at(self, x: int, y: int) -> NDArray[Any] | None:
        if not (0 <= y < self._shape[0] and 0 <= x < self._shape[1]):
            return None
        if self._host_frame is not None and self._mean is None:
            return np.ravel(self._host_frame[y, x])
        with entered(_PLAIN), self._device._connection.held():
            image, _ = self._image()
            pixel = Array(self._device._connection, (1, *image.shape[2:]), image._layout.element)
            kernels.read_pixel[1](image, pixel, y, x)
            return pixel.numpy().ravel()[: self._channels]
