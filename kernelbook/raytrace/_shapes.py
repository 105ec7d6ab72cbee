"""The arrays of a few standard meshes, and smooth normals for any."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CORNERS = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
_UVS = np.array([(0, 1), (1, 1), (1, 0), (0, 0)])
_HALVES = np.array([(0, 1, 2), (0, 2, 3)])
_MOST_RINGS = 2048
_FACES_IN_CACHE = 4096


def quad() -> dict[str, Any]:
    return {"vertices": _CORNERS, "faces": _HALVES, "uvs": _UVS}


def box() -> dict[str, Any]:
    x, y, z = np.eye(3)
    rights_and_ups = (x, y), (-x, y), (-z, y), (z, y), (x, -z), (x, z)
    sides = [
        _CORNERS[:, :1] * right + _CORNERS[:, 1:2] * up + np.cross(right, up)
        for right, up in rights_and_ups
    ]
    return {
        "vertices": np.concatenate(sides),
        "faces": np.concatenate([_HALVES + 4 * side for side in range(6)]),
        "uvs": np.tile(_UVS, (6, 1)),
    }


def sphere(rings: int) -> dict[str, Any]:
    if not 2 <= operator.index(rings) <= _MOST_RINGS:
        raise ValueError(f"a sphere has 2 to {_MOST_RINGS:,} rings, not {rings}")
    columns = 2 * rings + 1
    v, u = np.meshgrid(np.linspace(0, 1, rings + 1), np.linspace(0, 1, columns), indexing="ij")
    # The seam's two sides, and each pole's copies, must be equal to the bit, or rays would leak.
    around, radius = 2 * np.pi * (u % 1), np.sin(np.pi * (v % 1))
    points = np.stack([-radius * np.sin(around), np.cos(np.pi * v), -radius * np.cos(around)], -1)
    number = np.arange(u.size).reshape(u.shape)
    a, b, c, d = number[:-1, :-1], number[1:, :-1], number[1:, 1:], number[:-1, 1:]
    halves = np.stack([a, b, c], -1)[:-1], np.stack([a, c, d], -1)[1:]
    return {
        "vertices": points.reshape(-1, 3),
        "faces": np.concatenate([half.reshape(-1, 3) for half in halves]),
        "normals": points.reshape(-1, 3),
        "uvs": np.stack([u, v], -1).reshape(-1, 2),
    }


def smooth_normals(vertices: NDArray[Any], faces: NDArray[Any]) -> NDArray[np.float32]:
    """The mean of the triangles around each vertex, by area; zero where they cancel."""
    # By coordinate, which NumPy does several times as fast as by vertex.
    columns, sums = np.ascontiguousarray(vertices.T), np.zeros((3, len(vertices)))
    for first in range(0, len(faces), _FACES_IN_CACHE):
        corners = np.ascontiguousarray(faces[first : first + _FACES_IN_CACHE].T, np.intp)
        points = columns.take(corners, axis=1)
        (ax, bx), (ay, by), (az, bz) = (points[:, 1:] - points[:, :1]).astype(np.float64)
        areas = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        for total, area in zip(sums, areas, strict=True):
            for vertex in corners:
                np.add.at(total, vertex, area)
    lengths = np.sqrt((sums * sums).sum(axis=0))
    return np.ascontiguousarray((sums / np.where(lengths > 0, lengths, 1)).T, np.float32)
