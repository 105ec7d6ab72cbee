"""Cutting polygons into triangles, concave ones too."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._file_text import Integers, ranges
from kernelbook.raytrace._progress import progress_bar


def triangulated(points: NDArray[Any], corners: NDArray[Any], sizes: Integers) -> Integers:
    """`size - 2` triangles for each polygon in turn, as places in `corners`.

    `corners` numbers the `points` of one polygon after another.
    """
    if len(corners) == 3 * len(sizes):
        return np.arange(len(corners)).reshape(-1, 3)
    starts = np.cumsum(sizes) - sizes
    seconds = ranges(starts + 1, sizes - 2)
    triangles = np.stack([np.repeat(starts, sizes - 2), seconds, seconds + 1], axis=1)

    # A fan will do unless one of its blades faces the other way.
    a, b, c = points[corners[triangles.T]].astype(np.float64)
    blades = np.cross(b - a, c - a)
    firsts = starts - 2 * np.arange(len(sizes))
    normals = np.add.reduceat(blades, firsts)
    facing = np.einsum("ij,ij->i", blades, np.repeat(normals, sizes - 2, axis=0))
    slack = 1e-9 * np.einsum("ij,ij->i", normals, normals)
    is_concave = np.minimum.reduceat(facing, firsts) < -slack

    quads = np.flatnonzero(is_concave & (sizes == 4))
    triangles[firsts[quads]] = starts[quads, None] + (0, 1, 3)
    triangles[firsts[quads] + 1] = starts[quads, None] + (1, 2, 3)
    others = np.flatnonzero(is_concave & (sizes > 4))
    with progress_bar(len(others), "concave polygons", "polygon") as bar:
        for polygon in others:
            start, size, first = starts[polygon], sizes[polygon], firsts[polygon]
            outline = _flattened(points[corners[start : start + size]], normals[polygon])
            triangles[first : first + size - 2] = start + np.array(_ears(outline))
            bar.advance(1)
    return triangles


def _flattened(points: NDArray[Any], normal: NDArray[Any]) -> NDArray[np.float64]:
    """x and y, in which the polygon runs anticlockwise."""
    axis = int(np.argmax(np.abs(normal)))
    axes = [(axis + 1) % 3, (axis + 2) % 3]
    return np.array(points.T[axes if normal[axis] > 0 else axes[::-1]], np.float64)


def _ears(outline: NDArray[np.float64]) -> list[tuple[int, int, int]]:
    ring, ears = list(range(outline.shape[1])), []
    is_left = np.ones(len(ring), bool)
    place, refused, is_tangled = 0, 0, False
    while len(ring) > 3:
        place %= len(ring)
        ear = ring[place - 1], ring[place], ring[(place + 1) % len(ring)]
        # An outline that crosses itself may have no ear, and no right answer.
        is_tangled = is_tangled or refused >= len(ring)
        if is_tangled or _is_ear(outline, ear, is_left):
            ears.append(ear)
            is_left[ring.pop(place)] = False
            refused = 0
        else:
            refused += 1
        place += 1
    return [*ears, (ring[0], ring[1], ring[2])]


def _is_ear(outline: NDArray[np.float64], ear: tuple[int, int, int], is_left: Any) -> bool:
    (ax, bx, cx), (ay, by, cy) = outline[:, ear].tolist()
    turn = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
    if turn <= 0:
        return bool(turn == 0)
    x, y = outline
    is_inside = is_left.copy()
    for px, py, qx, qy in ((ax, ay, bx, by), (bx, by, cx, cy), (cx, cy, ax, ay)):
        # The bridge to a hole passes the same points twice.
        is_inside &= ((qx - px) * (y - py) >= (qy - py) * (x - px)) & ((x != px) | (y != py))
    return not is_inside.any()
