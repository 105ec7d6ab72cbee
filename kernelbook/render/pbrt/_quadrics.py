"""Disks, cylinders and parts of spheres, as triangles: curves turned about the z axis."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from kernelbook.raytrace._mesh import Mesh
from kernelbook.render.pbrt._parameters import Statement
from kernelbook.render.pbrt._tokens import Numbers

_SEGMENTS = 128


def grid_faces(rows: int, columns: int) -> np.ndarray:
    """For vertices row after row. They face along (a step in a row) × (a step to the next)."""
    number = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = number[:-1, :-1], number[:-1, 1:], number[1:, 1:], number[1:, :-1]
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def radius_of(shape: Statement) -> float:
    if not (radius := shape.number("radius", 1)) > 0:
        raise shape.place.error(f"the radius of {shape} must be positive, not {radius:g}")
    return radius


def sweep_of(shape: Statement) -> float:
    """As a part of the full turn."""
    return min(max(shape.number("phimax", 360) / 360, 0), 1)


def heights_of(sphere: Statement) -> tuple[float, float]:
    """In radii."""
    radius = radius_of(sphere)
    low, high = sorted([sphere.number("zmin", -radius), sphere.number("zmax", radius)])
    return min(max(low / radius, -1), 1), min(max(high / radius, -1), 1)


def disk(shape: Statement) -> Mesh:
    radius, inner = radius_of(shape), shape.number("innerradius", 0)
    if not 0 <= inner <= radius:
        raise shape.place.error(f"a disk's innerradius is from 0 to its radius, not {inner:g}")
    height = shape.number("height", 0)
    return _band((radius, inner), (height, height), (0, 1), sweep_of(shape))


def cylinder(shape: Statement) -> Mesh:
    radius = radius_of(shape)
    low, high = sorted([shape.number("zmin", -1), shape.number("zmax", 1)])
    return _band((radius, radius), (low, high), (1, 0), sweep_of(shape))


def sphere(shape: Statement) -> Mesh:
    return _zone(radius_of(shape), heights_of(shape), sweep_of(shape))


@lru_cache(16)
def _band(
    radii: tuple[float, float], heights: tuple[float, float], normal: tuple[int, int], sweep: float
) -> Mesh:
    return _turned(np.array([radii, heights]).T, np.array([normal, normal]), sweep)


@lru_cache(16)
def _zone(radius: float, heights: tuple[float, float], sweep: float) -> Mesh:
    low, high = np.arcsin(heights)
    latitudes = np.linspace(low, high, 2 + int((high - low) / math.tau * _SEGMENTS))
    normals = np.stack([np.cos(latitudes).round(15), np.sin(latitudes)], -1)
    return _turned(radius * normals, normals, sweep)


def _turned(curve: Numbers, normals: Numbers, sweep: float) -> Mesh:
    """Both are rows of a distance from the axis and a height."""
    u = np.linspace(0, 1, 2 + int(sweep * (_SEGMENTS - 1)))
    angles = math.tau * (u * sweep % 1)  # A full turn ends where it began, to the bit.

    def swept(rows: Numbers) -> Numbers:
        out, up = rows.T[..., None]
        parts = np.broadcast_arrays(out * np.cos(angles), out * np.sin(angles), up)
        return np.stack(parts, -1).reshape(-1, 3)

    points, faces = swept(curve), grid_faces(len(curve), len(u))
    corners = points[faces]
    is_solid = (corners != np.roll(corners, 1, axis=1)).any(axis=2).all(axis=1)
    uvs = np.stack(np.meshgrid(u, np.linspace(1, 0, len(curve))), -1).reshape(-1, 2)
    return Mesh(points, faces[is_solid], normals=swept(normals), uvs=uvs)
