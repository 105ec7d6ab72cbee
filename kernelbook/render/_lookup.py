"""Reads textures, and picks from distributions, in the kernel language."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import (
    bitcast,
    clamp,
    dot,
    f32,
    floor,
    fract,
    i32,
    select,
    u32,
    uvec4,
    vec2,
    vec3,
    vec4,
)
from kernelbook.raytrace._layout import floats
from kernelbook.render import _records as at

__trusted__ = True


def texture(records: at.Records, row: Any, uv: vec2) -> Any:
    """Bilinear. One that stands for a number has it in all three components."""
    first, width, height, flags = records.table[row + at.TEXTURE_FACTS]
    point = vec3(uv, 1)
    u = dot(floats(records.table, row + at.TEXTURE_FROM_UV).xyz, point)
    v = dot(floats(records.table, row + at.TEXTURE_FROM_UV + 1).xyz, point)
    left, right, across = _neighbours(u, width, flags >> at.WRAP_U & 3)
    top, bottom, down = _neighbours(v, height, flags >> at.WRAP_V & 3)
    value = vec4(0)
    for corner in range(4):
        is_right, is_bottom = (corner & 1) == 1, corner >= 2
        place = select(top, bottom, is_bottom) * width + select(left, right, is_right)
        weight = select(1 - across, across, is_right) * select(1 - down, down, is_bottom)
        value += weight * _texel(records.texels, first, place, flags)
    colour, scale = value.rgb, floats(records.table, row + at.TEXTURE_SCALE).xyz
    if flags & at.IS_NUMBER:
        colour = vec3(value[flags >> at.CHANNEL & 3])
    elif flags & at.IS_SRGB:
        colour = select(((colour + 0.055) / 1.055) ** 2.4, colour / 12.92, colour <= 0.04045)
    return colour * scale


def _neighbours(coordinate: Any, extent: Any, wrap: Any) -> Any:
    mirrored = 1 - abs(2 * fract(coordinate / 2) - 1)
    inside = select(
        select(coordinate, mirrored, wrap == at.MIRROR), fract(coordinate), wrap == at.REPEAT
    )
    position = clamp(inside, 0, 1) * f32(extent) - 0.5
    # Clamped as integers, so that no coordinate, not even a NaN, leads outside.
    first = clamp(i32(floor(position)), -1, extent - 1)
    low, high = max(first, 0), min(first + 1, extent - 1)
    if wrap == at.REPEAT:
        low, high = select(low, extent - 1, first < 0), select(high, 0, first == extent - 1)
    return low, high, fract(position)


def _texel(texels: Any, first: Any, place: Any, flags: Any) -> Any:
    if flags & at.IS_FLOAT:
        word = first + 4 * place
        words = uvec4(texels[word], texels[word + 1], texels[word + 2], texels[word + 3])
        return bitcast(words, vec4)
    return vec4(uvec4(texels[first + place]) >> uvec4(0, 8, 16, 24) & 255) / 255


def pick(last_word_of: Any, count: Any, word: Any) -> Any:
    """The first of `count` whose last word is at least `word`, and where in its range that lies."""
    low, high, start = 0, count - 1, u32(0)
    while low < high:
        middle = (low + high) >> 1
        end = last_word_of(middle)
        if end < word:
            low, start = middle + 1, end + 1
        else:
            high = middle
    return low, min(f32(word - start) / (f32(last_word_of(low) - start) + 1), 1 - 2.0**-24)
