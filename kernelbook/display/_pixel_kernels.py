"""The kernels that turn a frame into 8-bit colours on its device, as `_pixels` does on the host."""

import math
from typing import Any

from kernelbook.display._pixels import NAN_COLOUR, tone_mapped
from kernelbook.lang import (
    Const,
    Image,
    atomic_add,
    bitcast,
    clamp,
    copysign,
    f32,
    grid_shape,
    i32,
    index,
    isfinite,
    isinf,
    isnan,
    select,
    u32,
    uvec3,
    uvec4,
    vec2,
    vec3,
    vec4,
)
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.runtime._python_kernel import kernel

_NAN_WORD = int.from_bytes(bytes(NAN_COLOUR), "little")
_HUGE = 3.4e38
_BRIGHTEST = 128.0


def _as_grey(pixel: Any) -> Any:
    return vec4(f32(pixel))


def _as_opaque(pixel: Any) -> Any:
    return vec4(f32(pixel), 1)


def _as_it_is(pixel: Any) -> Any:
    return f32(pixel)


WIDENERS = {1: _as_grey, 3: _as_opaque, 4: _as_it_is}
"""From a pixel of that many channels to a vec4."""


def _level(x: Any) -> Any:
    return clamp(x, 0, 1) * 255 + 0.5


def _finite(x: Any) -> Any:
    """Under Metal's fast math, NaN and infinity can be recognised but not computed with."""
    return select(select(x, copysign(_HUGE, x), isinf(x)), 0, isnan(x))


def _share(part: Any, whole: Any) -> Any:
    """It stops where every colour is white, and so cannot overflow."""
    part = max(part if whole > 0 else -part, 0)
    return select(part / abs(whole), _BRIGHTEST, part / _BRIGHTEST >= abs(whole))


@kernel
def colour_pixels(
    image: Any,
    widen: Any,
    limits: Array[vec2],
    table: Array[u32],
    colours: Array[u32, 2],
    counts: Array[u32],
    white: f32,
    channels: Const[i32],
    tonemap: Const[bool],
    shrink: Const[i32],
) -> None:
    i, j = index()
    height, width = image.shape
    value, has_nan = vec4(0), False
    for di in range(shrink):
        for dj in range(shrink):
            if shrink == 1:
                part = widen(image[i, j])
                value = _finite(part)
            else:
                row, column = min(i * shrink + di, height - 1), min(j * shrink + dj, width - 1)
                part = widen(image[row, column])
                value += _finite(part) / shrink**2
            if any(isnan(part)):
                has_nan = True
                atomic_add(counts, 0, 1)
            elif any(isinf(part)):
                atomic_add(counts, 1, 1)
    # Halved first, so that the difference between the largest floats is finite.
    low, high = limits[0] / 2
    levels = _share(value.rgb / 2 - vec3(low), high - low if high != low else 1)
    if tonemap:
        levels = tone_mapped(levels)
    red, green, blue = uvec3(_level(levels))
    if channels == 1:
        word = table[min(red, 255)]
    else:
        alpha = u32(_level(value.a / white)) if channels == 4 else u32(255)
        word = red | green << 8 | blue << 16 | alpha << 24
    colours[i, j] = u32(_NAN_WORD) if has_nan else word


@kernel
def column_extremes(image: Any, widen: Any, extremes: Array[vec2]) -> None:
    band, j = index()
    bands, width = grid_shape()
    low, high = f32(_HUGE), f32(-_HUGE)
    rows = (len(image) + bands - 1) // bands
    for i in range(band * rows, min((band + 1) * rows, len(image))):
        value = widen(image[i, j]).x
        if isfinite(value):
            low, high = min(low, value), max(high, value)
    extremes[band * width + j] = vec2(low, high)


@kernel
def merge_extremes(many: Array[vec2], few: Array[vec2], is_last: Const[bool]) -> None:
    low, high = f32(_HUGE), f32(-_HUGE)
    for n in range(index(), len(many), len(few)):
        low, high = min(low, many[n].x), max(high, many[n].y)
    few[index()] = vec2(0, 1) if is_last and low > high else vec2(low, high)


@kernel
def average_frames(image: Any, widen: Any, mean: Image, weight: f32) -> None:
    i, j = index()
    value = widen(image[i, j])
    before = mean[i, j]
    blended = before + (value - before) * weight
    if not all(isfinite(before) & isfinite(value)):
        # What their sum would be, without any arithmetic.
        clashes = ~isfinite(value) & (bitcast(value, uvec4) != bitcast(before, uvec4))
        odd = select(select(before, math.nan, clashes), value, isfinite(before))
        blended = select(odd, blended, isfinite(before) & isfinite(value))
    mean[i, j] = value if weight == 1 else blended


@kernel
def read_pixel(image: Any, pixel: Any, i: i32, j: i32) -> None:
    pixel[0] = image[i, j]
