"""Adds up a file's infinite lights into one `kb.Environment`.

pbrt's maps are squares in Clarberg's equal-area layout: +z is the middle, the horizon is the
diamond between the middles of the sides, +x is to the right and +y is down.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._transforms import Matrix
from kernelbook.render._lights import Environment
from kernelbook.render.pbrt._spectra import LUMINANCE

MOST_ROWS = 2048
_LEAST_ROWS = 64
_ROWS_AT_ONCE = 16
_LIGHT_FROM_MAP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0.0]])


class Sky(NamedTuple):
    radiance: NDArray[np.float32]
    """(n, n, 3)."""
    world_from_light: Matrix
    """3 × 3, and orthogonal."""


def illuminance(radiance: NDArray[np.float32]) -> float:
    """As pbrt reckons it for a map, which is half of what falls on a surface that faces +z."""
    side = len(radiance)
    offsets = np.abs((np.arange(side) + 0.5) * 2 / side - 1)
    cosines = np.maximum(1 - (offsets[:, None] + offsets) ** 2, 0)
    return float((radiance @ LUMINANCE * cosines).mean() * 2 * np.pi)


def environment(skies: list[Sky], tick: Callable[[], None]) -> Environment:
    uniform = sum(each.radiance[0, 0] for each in skies if len(each.radiance) == 1)
    maps = sorted(
        (each for each in skies if len(each.radiance) > 1), key=lambda s: -len(s.radiance)
    )
    if not maps:
        return Environment(uniform)
    rows = min(max(len(maps[0].radiance), _LEAST_ROWS), MOST_ROWS)
    # Several samples a pixel keep the power of a small sun.
    fine = min(max(MOST_ROWS // rows, 2), 8)
    polar = np.pi * (np.arange(rows * fine) + 0.5) / (rows * fine)
    azimuth = np.pi * (1.5 - (np.arange(2 * rows * fine) + 0.5) / (rows * fine))
    pixels = np.zeros((rows, 2 * rows, 3), np.float32) + uniform
    for top in range(0, rows, _ROWS_AT_ONCE):
        band = polar[top * fine : (top + _ROWS_AT_ONCE) * fine, None]
        for sky in maps:
            angles = np.cos(band), azimuth
            if sky is not maps[0]:
                angles = _turned(band, azimuth, sky.world_from_light.T @ maps[0].world_from_light)
            samples = _looked_up(sky.radiance, *angles)
            means = samples.reshape(-1, fine, 2 * rows, fine, 3).mean(axis=1).mean(axis=2)
            pixels[top : top + _ROWS_AT_ONCE] += means
        tick()
    transform = np.eye(4)
    transform[:3, :3] = maps[0].world_from_light @ _LIGHT_FROM_MAP
    return Environment(pixels, transform=transform)


def _turned(polar: Any, azimuth: Any, matrix: Matrix) -> tuple[Any, Any]:
    parts = np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)
    x, y, z = np.tensordot(matrix, np.broadcast_arrays(*parts), 1)
    return z, np.arctan2(y, x)


def _looked_up(square: NDArray[np.float32], z: Any, azimuth: Any) -> Any:
    """The nearest pixel, as in pbrt."""
    x, y = np.cos(azimuth), np.sin(azimuth)
    radius = np.sqrt(np.maximum(1 - np.abs(z), 0))
    v = radius * (np.arctan2(np.abs(y), np.abs(x)) * 2 / np.pi)
    u = radius - v
    u, v = np.where(z < 0, 1 - v, u), np.where(z < 0, 1 - u, v)
    side = len(square)
    column, row = (
        np.minimum((np.copysign(offset, sign) + 1) * (side / 2), side - 1).astype(np.intp)
        for offset, sign in ((u, x), (v, y))
    )
    return square.reshape(-1, 3).take(row * side + column, axis=0)
