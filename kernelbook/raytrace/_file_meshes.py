"""From a file's arrays to a `Mesh`: the checks and conversions that all formats share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._file_access import BadFile
from kernelbook.raytrace._mesh import MOST_TRIANGLES, Mesh
from kernelbook.raytrace._shapes import smooth_normals
from kernelbook.raytrace._transforms import FARTHEST, Matrix, transformed
from kernelbook.runtime._warnings import warn

Table = NDArray[Any]


def _is_usable(table: Table) -> bool:
    return not table.size or -FARTHEST <= float(table.min()) <= float(table.max()) <= FARTHEST


def check_points(points: Table, path: Path, line_of: Callable[[int], Any] | None = None) -> None:
    if _is_usable(points):
        return
    row = int(np.argmin((np.abs(points) <= FARTHEST).all(axis=1)))
    problem = (
        f"{'a vertex' if line_of else f'vertex {row}'} is {points[row].tolist()}; each number must "
        f"be finite and at most {FARTHEST:g}"
    )
    raise BadFile(path, problem, line_of(row) if line_of else None)


def check_triangle_count(count: int, path: Path) -> None:
    if count > MOST_TRIANGLES:
        raise BadFile(path, f"a mesh can have {MOST_TRIANGLES:,} triangles, not {count:,}")


def shaded_mesh(path: Path, vertices: Table, faces: Table, **shading: Table | None) -> Mesh:
    """Exporters give degenerate faces NaN normals and uvs, which is no reason to refuse a file."""
    for name, table in shading.items():
        if table is not None and not _is_usable(table):
            is_usable = (np.abs(table) <= FARTHEST).all(axis=1, keepdims=True)
            warn(f"{path}: {np.sum(~is_usable):,} {name} are not finite, and are taken as zero")
            shading[name] = np.where(is_usable, table, 0)
    return Mesh(vertices, faces, **shading)


def from_top_left(uvs: Table) -> Table:
    return np.stack([uvs[:, 0], 1 - uvs[:, 1]], axis=1)


def linear_colors(encoded: Table) -> Table:
    """From sRGB: integers up to their type's greatest, and floats up to 1 or else 255."""
    if encoded.dtype.kind == "u" and encoded.itemsize <= 2:
        white = np.iinfo(encoded.dtype).max
    else:
        white = 255 if encoded.dtype.kind != "f" or (encoded > 2).any() else 1
    levels = np.clip(encoded / white, 0, 1)
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)


def split_vertices(count: int, corners: Table, extras: Table) -> tuple[Table, Table, Table]:
    """Gives a vertex a copy for each further row of `extras` that its `corners` come with.

    Returns the renumbered corners, and each vertex's original and its row. The first `count` keep
    their numbers.
    """
    rows = np.zeros((count, extras.shape[1]), extras.dtype)
    rows[corners] = extras
    differing = np.flatnonzero((rows[corners] != extras).any(axis=1))
    keys = np.column_stack([corners[differing], extras[differing]])
    order = np.lexsort(keys.T[::-1])
    differing, keys = differing[order], keys[order]
    is_new = np.ones(len(keys), bool)
    is_new[1:] = (keys[1:] != keys[:-1]).any(axis=1)
    renumbered = corners.astype(np.int64)
    renumbered[differing] = count + np.cumsum(is_new) - 1
    copies = differing[is_new]
    originals = np.concatenate([np.arange(count), corners[copies]])
    return renumbered, originals, np.concatenate([rows, extras[copies]])


def part_of(mesh: Mesh, faces: Table) -> Mesh:
    """With only the vertices that those faces use."""
    used, corners = np.unique(mesh.faces[faces], return_inverse=True)
    tables = {"normals": mesh.normals, "uvs": mesh.uvs, "colors": mesh.colors}
    shading = {name: table[used] for name, table in tables.items() if table is not None}
    return Mesh(mesh.vertices[used], corners.reshape(-1, 3), **shading)


def moved(mesh: Mesh, matrix: Matrix) -> Mesh:
    """Its front stays its front, also in a mirror. The matrix need not have an inverse."""
    if (matrix == np.eye(4)).all():
        return mesh
    x, y, z = matrix[:3, :3].T
    sign = -1 if np.dot(np.cross(x, y), z) < 0 else 1
    normals: Table | None = mesh.normals
    if normals is not None:
        turned = normals @ (sign * np.cross([y, z, x], [z, x, y]))
        lengths = np.linalg.norm(turned, axis=1, keepdims=True)
        normals = turned / np.where(lengths > 0, lengths, 1)
    vertices, faces = transformed(matrix, mesh.vertices), mesh.faces[:, ::sign]
    return Mesh(vertices, faces, normals=normals, uvs=mesh.uvs, colors=mesh.colors)


def joined(parts: Iterable[Mesh]) -> Mesh:
    """A part that lacks what another has gets smooth normals, zero uvs or white."""
    meshes = list(parts)
    if len(meshes) == 1:
        return meshes[0]
    stand_ins: dict[str, Callable[[Mesh], Table]] = {
        "normals": lambda mesh: smooth_normals(mesh.vertices, mesh.faces),
        "uvs": lambda mesh: np.zeros((len(mesh.vertices), 2), np.float32),
        "colors": lambda mesh: np.ones_like(mesh.vertices),
    }
    shading = {}
    for name, stand_in in stand_ins.items():
        tables = [(mesh, getattr(mesh, name)) for mesh in meshes]
        if any(table is not None for _, table in tables):
            shading[name] = np.concatenate(
                [stand_in(mesh) if table is None else table for mesh, table in tables]
            )
    firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    faces = np.concatenate([mesh.faces + first for mesh, first in zip(meshes, firsts, strict=True)])
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), faces, **shading)
