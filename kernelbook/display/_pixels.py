"""From an array of numbers to 8-bit colours."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.display._colour_maps import ColourMap, table_of

NAN_COLOUR = (255, 0, 255, 255)
_Floats = NDArray[np.floating[Any]]


class Pixels(NamedTuple):
    colours: NDArray[np.uint8]
    """`(h, w, 3)` or `(h, w, 4)`."""
    is_nan: NDArray[np.bool_]
    """`(h, w)`. These pixels have `NAN_COLOUR`."""


def pixels_of(
    array: Any,
    cmap: ColourMap | None = None,
    limits: tuple[float, float] | None = None,
    tonemap: bool = False,
) -> Pixels:
    data = _with_channels(array)
    channels = data.shape[2]
    if cmap is not None and channels > 1:
        raise ValueError(
            f"`cmap` colours an array of shape (h, w), but this one has the shape {data.shape}\n"
            "Leave `cmap` out, or pick a channel, as in `image[..., 0]`."
        )
    table = table_of("grey" if cmap is None else cmap)
    is_nan = np.asarray(np.isnan(data).any(axis=2))
    low, high = _default_limits(data, cmap) if limits is None else _checked(limits)
    with np.errstate(all="ignore"):
        levels = _scaled(data[..., :3], low, high)
        colours = _quantised(_tone_mapped(levels) if tonemap else levels)
        if channels == 1:
            colours = table[colours[..., 0]]
        elif channels == 4:
            alpha = _quantised(_scaled(data[..., 3:], 0, _white(data.dtype)))
            colours = np.concatenate([colours, alpha], axis=2)
    colours[is_nan] = NAN_COLOUR[: colours.shape[2]]
    return Pixels(colours, is_nan)


def _with_channels(array: Any) -> NDArray[Any]:
    data = np.asarray(array)
    if data.dtype.kind not in "buif":
        given = f"an array of {data.dtype}" if data.ndim else f"a {type(array).__name__}"
        fix = "; show its `abs(…)` or its `.real`" if data.dtype.kind == "c" else ""
        raise TypeError(f"a picture is an array of real numbers, not {given}{fix}")
    if data.ndim != 2 and not (data.ndim == 3 and data.shape[2] in (1, 3, 4)):
        fix = ""
        if data.ndim == 1:
            fix = "\nGive it rows with `.reshape(h, w)`."
        elif data.ndim == 3 and data.shape[0] in (1, 3, 4):
            fix = "\nPut the channels last with `np.moveaxis(image, 0, -1)`."
        raise ValueError(
            f"a picture has the shape (h, w), (h, w, 3) or (h, w, 4), not {data.shape}{fix}"
        )
    if not data.size:
        raise ValueError(f"an array of shape {data.shape} has no pixels to show")
    return np.atleast_3d(data)


def _white(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "bf":
        return 1
    return 65535 if (dtype.kind, dtype.itemsize) == ("u", 2) else 255


def _default_limits(data: NDArray[Any], cmap: ColourMap | None) -> tuple[float, float]:
    # Counts and indices have no natural white, unlike floats and bytes.
    are_counts = data.shape[2] == 1 and data.dtype.kind in "iu" and data.dtype != np.uint8
    if cmap is None and not are_counts:
        return 0, _white(data.dtype)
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


def _tone_mapped(radiance: _Floats) -> _Floats:
    """Krzysztof Narkowicz's fit of the ACES film curve, and then the sRGB encoding."""
    x = radiance.clip(0, 100)
    linear = x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14)
    curve = 1.055 * linear ** (1 / 2.4) - 0.055
    return np.asarray(np.where(linear <= 0.0031308, 12.92 * linear, curve))


def _quantised(levels: _Floats) -> NDArray[np.uint8]:
    # Unlike `clip`, these turn NaN into a number.
    return np.asarray(np.fmin(np.fmax(levels, 0), 1) * 255 + 0.5).astype(np.uint8)
