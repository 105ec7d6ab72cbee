"""Between a framebuffer's arrays and the compute rasteriser's four samples of each pixel."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import f32, index, isnan, vec4
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True


def _mean(colors: Any, y: Any, x: Any, height: Any) -> Any:
    upper = colors[y, x] + colors[height + y, x]
    return (upper + (colors[2 * height + y, x] + colors[3 * height + y, x])) * 0.25


def _differs(a: Any, b: Any) -> Any:
    return (a != b) & ~(isnan(a) & isnan(b))


@kernel
def raster_clear(colors, depths, color: vec4, depth: f32):
    colors[index()] = color
    depths[index()] = depth


@kernel
def raster_spread(color, depth, colors, depths):
    """A pixel that is not as `raster_resolve` left it sets all its samples."""
    (y, x), height = index(), len(depth)
    given, given_depth = color[y, x], depth[y, x]
    if any(_differs(given, _mean(colors, y, x, height))):
        for sample in range(4):
            colors[sample * height + y, x] = given
    if _differs(given_depth, depths[y, x]):
        for sample in range(4):
            depths[sample * height + y, x] = given_depth


@kernel
def raster_resolve(color, depth, colors, depths):
    y, x = index()
    color[y, x] = _mean(colors, y, x, len(depth))
    depth[y, x] = depths[y, x]
