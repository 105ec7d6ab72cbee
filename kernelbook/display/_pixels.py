"""From an array of numbers to 8-bit colours."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import kind_of
from kernelbook.arrays._interop import adopted
from kernelbook.display._colour_maps import ColourMap, table_of

NAN_COLOUR = (255, 0, 255, 255)
_NOT_RGB = "P", "PA", "LA", "CMYK", "YCbCr", "HSV"
_Floats = NDArray[np.floating[Any]]


class Pixels(NamedTuple):
    colours: NDArray[np.uint8]
    """`(h, w, 3)` or `(h, w, 4)`."""
    is_nan: NDArray[np.bool_]
    """`(h, w)`. These pixels have `NAN_COLOUR`."""


class Look:
    """The options of `show` and `live`, checked."""

    def __init__(self, cmap: ColourMap | None, limits: Any, tonemap: bool) -> None:
        self.has_cmap = cmap is not None
        self.table = table_of("grey" if cmap is None else cmap)
        self.tonemap = bool(tonemap)
        self._limits = None if limits is None else _checked(limits)

    def channels_of(self, array: Any, given: Any) -> int:
        """Checks a host or device array that was made from `given`."""
        shape, kind = array.shape, array.dtype.kind
        if kind not in "buif":
            what = f"an array of {array.dtype}" if shape else kind_of(given)
            fix = "; show its `abs(…)` or its `.real`" if kind == "c" else ""
            raise TypeError(f"a picture is an array of real numbers, not {what}{fix}")
        if len(shape) != 2 and not (len(shape) == 3 and shape[2] in (1, 3, 4)):
            fix = ""
            if len(shape) == 1:
                fix = "\nGive it rows with `.reshape(h, w)`."
            elif len(shape) == 3 and shape[0] in (1, 3, 4):
                fix = "\nPut the channels last with `np.moveaxis(image, 0, -1)`."
            raise ValueError(
                f"a picture has the shape (h, w), (h, w, 3) or (h, w, 4), not {shape}{fix}"
            )
        if not all(shape):
            raise ValueError(f"an array of shape {shape} has no pixels to show")
        channels = math.prod(shape[2:])
        if self.has_cmap and channels > 1:
            raise ValueError(
                f"`cmap` colours an array of shape (h, w), but this one has the shape {shape}\n"
                "Leave `cmap` out, or pick a channel, as in `image[..., 0]`."
            )
        return int(channels)

    def limits_for(self, dtype: np.dtype[Any], channels: int) -> tuple[float, float] | None:
        """None stands for the least and greatest finite values."""
        # Counts and indices have no natural white, unlike floats and bytes.
        are_counts = channels == 1 and dtype.kind in "iu" and dtype != np.uint8
        return self._limits or (None if self.has_cmap or are_counts else (0, white_of(dtype)))


def picture_in(given: Any) -> Any:
    """A framebuffer's colours, another library's array, or what Pillow's image looks like."""
    if type(given).__module__.startswith("PIL.") and getattr(given, "mode", "") in _NOT_RGB:
        return given.convert("RGBA" if given.has_transparency_data else "RGB")
    return adopted(getattr(given, "_color", given), "the picture")


def pixels_of(array: Any, look: Look) -> Pixels:
    data = np.asarray(picture_in(array))
    channels = look.channels_of(data, array)
    data = np.atleast_3d(data)
    is_nan = np.asarray(np.isnan(data).any(axis=2))
    low, high = look.limits_for(data.dtype, channels) or _extremes(data)
    with np.errstate(all="ignore"):
        levels = _scaled(data[..., :3], low, high)
        colours = _quantised(tone_mapped(levels) if look.tonemap else levels)
        if channels == 1:
            colours = look.table[colours[..., 0]]
        elif channels == 4:
            alpha = _quantised(_scaled(data[..., 3:], 0, white_of(data.dtype)))
            colours = np.concatenate([colours, alpha], axis=2)
    colours[is_nan] = NAN_COLOUR[: colours.shape[2]]
    return Pixels(colours, is_nan)


def white_of(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "bf":
        return 1
    return 65535 if (dtype.kind, dtype.itemsize) == ("u", 2) else 255


def _extremes(data: NDArray[Any]) -> tuple[float, float]:
    finite = data[np.isfinite(data)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 1)


def _checked(limits: Any) -> tuple[float, float]:
    try:
        low, high = (float(limit) for limit in (() if isinstance(limits, str) else limits))
    except (TypeError, ValueError):
        raise TypeError(f"`range` must be two numbers, (low, high), not {limits!r}") from None
    if low == high or not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError(f"`range` needs two different, finite numbers, not {limits!r}")
    return low, high


def _scaled(data: NDArray[Any], low: float, high: float) -> _Floats:
    # Halved first, so that the difference between the largest floats is finite.
    levels: _Floats = data.astype(np.result_type(data.dtype, np.float32)) / 2
    levels -= low / 2
    levels /= (high / 2 - low / 2) or 1
    return levels


def tone_mapped(radiance: Any) -> Any:
    """Krzysztof Narkowicz's fit of the ACES film curve, and then the sRGB encoding."""
    x = np.clip(radiance, 0, 100)  # Kernels call this too.
    linear = x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14)
    curve = 1.055 * linear ** (1 / 2.4) - 0.055
    return np.where(linear <= 0.0031308, 12.92 * linear, curve)


def _quantised(levels: _Floats) -> NDArray[np.uint8]:
    # Unlike `clip`, these turn NaN into a number.
    return np.asarray(np.fmin(np.fmax(levels, 0), 1) * 255 + 0.5).astype(np.uint8)
