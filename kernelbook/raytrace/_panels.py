"""Takes a few large, simple shapes out of the trees, as panels that every ray tries.

Walls, floors and lamps are hit by most rays, and would overlap every box near the top of a tree.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._accel import Instance
from kernelbook.raytrace._layout import PADDING, PANEL_ROWS
from kernelbook.raytrace._transforms import transformed

MOST_TRIANGLES = 64
_SIMPLE_MESH = 48
_LARGE_SHARE = 1 / 8
"""Of the surface of the box around everything."""
_THINNEST = 1e-3
"""Of a triangle's distance from the origin, as panels are tested in world space."""
_GRAZING = 1e-5
_SHORTEST = 1e-30
_FLATNESS = 2.0**-21


def choose_panels(instances: list[Instance], boxes: NDArray[Any]) -> dict[int, NDArray[Any]]:
    """The world-space triangles of the chosen instances, by their places in the list."""
    counts = np.array([len(each.mesh.faces) for each in instances], int)
    chosen = np.flatnonzero((counts > 0) & (counts <= _SIMPLE_MESH))
    if counts[chosen].sum() > MOST_TRIANGLES:
        whole = _surface(boxes[:, 1].max(axis=0) - boxes[:, 0].min(axis=0))
        surfaces = _surface(boxes[chosen, 1] - boxes[chosen, 0])
        chosen = chosen[np.argsort(-surfaces)[: np.sum(surfaces >= _LARGE_SHARE * whole)]]
        chosen = np.sort(chosen[np.cumsum(counts[chosen]) <= MOST_TRIANGLES])
    panels = {}
    for slot in chosen.tolist():
        mesh, world_from_object = instances[slot]
        triangles = transformed(world_from_object, mesh.vertices)[mesh.faces]
        if (_widths(triangles) > _THINNEST * np.abs(triangles).max(axis=(1, 2))).all():
            panels[slot] = triangles.astype(np.float32).astype(np.float64)
    return panels


def doubtful_slope(triangles: NDArray[Any]) -> NDArray[np.float32]:
    """For a ray through the origin, and how it grows with the ray's distance from there."""
    doubts = PADDING / _widths(triangles)
    least = max(_GRAZING, (doubts * np.abs(triangles).max(axis=(1, 2))).max())
    return np.array([least, doubts.max()], np.float32)


def _widths(triangles: NDArray[Any]) -> Any:
    longest = np.linalg.norm(triangles - triangles[:, [1, 2, 0]], axis=2).max(axis=1)
    return np.linalg.norm(_normals(triangles), axis=1) / np.maximum(longest, _SHORTEST)


def _surface(sides: NDArray[Any]) -> Any:
    return (sides * np.roll(sides, 1, axis=-1)).sum(axis=-1)


def _normals(triangles: NDArray[Any]) -> NDArray[Any]:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def _dot(a: NDArray[Any], b: NDArray[Any]) -> Any:
    return (a * b).sum(axis=-1)


def panel_rows(triangles: NDArray[Any], instances: NDArray[Any], faces: NDArray[Any]) -> Any:
    """`instances` and `faces` are each triangle's rows."""
    outlines, joins = _joined_with_the_next(triangles)
    joins &= instances == np.roll(instances, -1)
    starts, number = [], 0
    while number < len(triangles):
        starts.append(number)
        number += 1 + bool(joins[number])
    first = np.array(starts)
    second = first + joins[first]
    corners = np.where(joins[first, None, None], outlines[first], triangles[first][:, [0, 1, 2, 0]])
    normals = _normals(triangles[first])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    facts = np.stack([instances[first], faces[first], faces[second], 0 * first], axis=1)
    weights = _weight_planes(triangles)
    parts = [
        np.column_stack([normals, _dot(normals, corners[:, 0]), corners.reshape(-1, 12)]),
        facts.astype(np.int32).view(np.float32),
        weights[first],
        weights[second],
    ]
    words = [part.astype(np.float32, copy=False).view(np.int32) for part in parts]
    return np.concatenate(words, axis=1).reshape(len(first) * PANEL_ROWS, 4)


def _joined_with_the_next(triangles: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The outline that each triangle makes with the next, and whether that is a panel."""
    following, each = np.roll(triangles, -1, axis=0), np.arange(len(triangles))[:, None]
    same = (triangles[:, :, None] == following[:, None]).all(axis=3)
    shared, theirs = same.any(axis=2), same.any(axis=1)
    tip, before, after = np.moveaxis(
        triangles[each, (shared.argmin(1)[:, None] + (0, 1, 2)) % 3], 1, 0
    )
    outlines = np.stack([tip, before, following[each[:, 0], theirs.argmin(axis=1)], after], axis=1)
    normals, edges = _normals(triangles), np.roll(outlines, -1, axis=1) - outlines
    is_convex = (_dot(np.cross(edges, np.roll(edges, -1, axis=1)), normals[:, None]) > 0).all(
        axis=1
    )
    tolerance = _FLATNESS * _dot(np.abs(normals), np.abs(outlines).max(axis=1))
    is_flat = np.abs(_dot(normals, outlines[:, 2] - tip)) <= tolerance
    joins = (shared.sum(axis=1) == 2) & is_convex & is_flat
    joins[-1] = False
    return outlines, joins


def _weight_planes(triangles: NDArray[Any]) -> NDArray[Any]:
    a, b, c = np.moveaxis(triangles, 1, 0)
    normals = _normals(triangles)
    normals /= _dot(normals, normals)[:, None]
    slopes = np.cross(c - a, normals), np.cross(normals, b - a)
    return np.column_stack([part for each in slopes for part in (each, -_dot(each, a))])
