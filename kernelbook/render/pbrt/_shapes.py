"""Makes the meshes of `Shape` directives, with their fronts on the side that pbrt's emit from."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelbook.raytrace._mesh import MOST_TRIANGLES, Mesh
from kernelbook.raytrace._transforms import Matrix
from kernelbook.render._lights import Sphere
from kernelbook.render.pbrt import _quadrics
from kernelbook.render.pbrt._parameters import Statement
from kernelbook.render.pbrt._subdivision import Indices, subdivided
from kernelbook.render.pbrt._tokens import Numbers

MOST_SUBDIVIDED = 1 << 23

_QUADRICS = {"sphere": _quadrics.sphere, "disk": _quadrics.disk, "cylinder": _quadrics.cylinder}
_PATCH_STEPS = 8
_MOST_PATCH_TRIANGLES = 1 << 20
_TRIANGLE_UVS = np.array([(0, 1), (1, 1), (1, 0)])
_PATCH_UVS = np.array([(0, 1), (1, 1), (0, 0), (1, 0)])
# It puts the poles of a kb.Sphere on z, and its seam on +x.
_PBRT_FROM_SPHERE = np.array([[0, 0, -1, 0], [-1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]])


class Geometry(NamedTuple):
    thing: Mesh | Sphere
    pieces: int | None
    """The number of triangles or patches that pbrt has for it. None for a quadric."""

    def placed(self, world_from_object: Matrix) -> Matrix:
        is_sphere = isinstance(self.thing, Sphere)
        return world_from_object @ _PBRT_FROM_SPHERE if is_sphere else world_from_object

    def piece_areas(self, world_from_object: Matrix) -> Numbers:
        """What pbrt spreads a light's "power" over. It measures a quadric before its transform."""
        if isinstance(self.thing, Sphere):
            return np.array([4 * math.pi * self.thing.radius**2])
        linear = np.eye(3) if self.pieces is None else world_from_object[:3, :3]
        a, b, c = (self.thing.vertices @ linear.T)[self.thing.faces.T]
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
        return np.asarray(areas.reshape(self.pieces or 1, -1).sum(axis=1))


class Shapes:
    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._files: dict[Path, Mesh] = {}
        self._finished: dict[tuple[Mesh, bool, bool], Mesh] = {}
        """Only of files and quadrics, which come again."""
        self._triangles = 0

    def make(self, shape: Statement, is_reversed: bool, needs_uvs: bool) -> Geometry | None:
        """None if there is nothing to draw."""
        kind, pieces = shape.kind, None
        if kind == "sphere" and not is_reversed and _is_whole(shape):
            return Geometry(Sphere(radius=_quadrics.radius_of(shape)), None)
        if kind in _QUADRICS:
            mesh = _QUADRICS[kind](shape)
        elif kind == "bilinearmesh":
            mesh, pieces = _bilinear_mesh(shape)
        elif kind == "trianglemesh":
            mesh = _triangle_mesh(shape)
        elif kind == "loopsubdiv":
            mesh = _subdivision(shape, self._tick)
        elif kind == "plymesh":
            mesh = self._file(shape.path(shape.require("filename", "string")))
        else:
            shape.unsupported("it is left out")
            return None
        if not len(mesh.faces):
            return None
        if kind not in _QUADRICS:
            pieces = pieces or len(mesh.faces)
        key = mesh, is_reversed, needs_uvs and mesh.uvs is None
        if not (finished := self._finished.get(key)):
            self._triangles += len(mesh.faces)
            if self._triangles > MOST_TRIANGLES:
                raise ValueError(
                    f"a scene's meshes can have {MOST_TRIANGLES:,} triangles in all; repeat them "
                    "with ObjectInstance"
                )
            finished = _finished(*key)
            if kind == "plymesh" or kind in _QUADRICS:
                self._finished[key] = finished
        return Geometry(finished, pieces)

    def _file(self, path: Path) -> Mesh:
        if path not in self._files:
            self._files[path] = Mesh.load(path)
        return self._files[path]


def _is_whole(sphere: Statement) -> bool:
    return _quadrics.heights_of(sphere) == (-1, 1) and _quadrics.sweep_of(sphere) == 1


def _finished(mesh: Mesh, is_reversed: bool, add_uvs: bool) -> Mesh:
    """In pbrt, normals decide which side is the front, and a PLY file's colours are not used."""
    vertices, faces, normals, uvs = mesh.vertices, mesh.faces, mesh.normals, mesh.uvs
    turn = np.full(len(faces), is_reversed)
    if normals is not None:
        a, b, c = (vertices[column].astype(np.float64) for column in faces.T)
        shading = sum(normals[column] for column in faces.T)
        turn ^= np.einsum("ij,ij->i", np.cross(b - a, c - a), shading) < 0
        normals = -normals if is_reversed else normals
    if not (turn.any() or is_reversed or add_uvs or mesh.colors is not None):
        return mesh
    new_uvs: Any = uvs
    if add_uvs:
        corners = faces.ravel()
        vertices, normals = vertices[corners], None if normals is None else normals[corners]
        new_uvs = np.tile(_TRIANGLE_UVS, (len(faces), 1))
        faces = np.arange(len(corners), dtype=np.int32).reshape(-1, 3)
    faces = np.where(turn[:, None], faces[:, [0, 2, 1]], faces)
    return Mesh(vertices, faces, normals=normals, uvs=new_uvs)


def _points_and_faces(shape: Statement, corners: int) -> tuple[Numbers, Indices]:
    points = shape.require("P", "point3").rows
    if len(points) == corners and not shape.find("indices", "integer"):
        return points, np.arange(corners)[None]
    given = shape.require("indices", "integer")
    indices = given.rows.ravel().astype(np.intp)
    if len(indices) % corners:
        raise given.error(f"has {len(indices):,} numbers, not a multiple of {corners}")
    if (bad := np.flatnonzero((indices < 0) | (indices >= len(points)))).size:
        raise given.error(
            f"has {indices[bad[0]]} in face {bad[0] // corners:,}, but the {len(points):,} points "
            'of "P" are numbered from 0'
        )
    return points, indices.reshape(-1, corners)


def _normals_and_uvs(shape: Statement, count: int) -> tuple[Numbers | None, Numbers | None]:
    normals, uvs = shape.find("N", "normal"), shape.find("uv", "point2")
    for each in (normals, uvs):
        if each and len(each.rows) != count:
            raise each.error(f'has {len(each.rows):,} values, but "P" has {count:,} points')
    return normals.rows if normals else None, uvs.rows * (1, -1) + (0, 1) if uvs else None


def _triangle_mesh(shape: Statement) -> Mesh:
    points, faces = _points_and_faces(shape, 3)
    normals, uvs = _normals_and_uvs(shape, len(points))
    return Mesh(points, faces, normals=normals, uvs=uvs)


def _bilinear_mesh(shape: Statement) -> tuple[Mesh, int]:
    points, patches = _points_and_faces(shape, 4)
    normals, uvs = _normals_and_uvs(shape, len(points))
    a, b, c, d = points[patches.T]
    twist = np.linalg.norm(a - b - c + d, axis=1)
    # Two triangles are exact for a parallelogram.
    steps = 1 if (twist <= 1e-5 * np.linalg.norm(d - a, axis=1)).all() else _PATCH_STEPS
    while steps > 1 and 2 * steps**2 * len(patches) > _MOST_PATCH_TRIANGLES:
        steps //= 2
    v, u = np.mgrid[: steps + 1, : steps + 1].reshape(2, -1) / steps
    weights = np.stack([(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v], -1)

    def spread(values: Numbers) -> Numbers:
        return np.asarray(weights @ values[patches]).reshape(-1, values.shape[1])

    firsts = len(weights) * np.arange(len(patches))[:, None, None]
    mesh = Mesh(
        spread(points),
        (firsts + _quadrics.grid_faces(steps + 1, steps + 1)).reshape(-1, 3),
        normals=None if normals is None else spread(normals),
        uvs=np.tile(weights @ _PATCH_UVS, (len(patches), 1)) if uvs is None else spread(uvs),
    )
    return mesh, len(patches)


def _subdivision(shape: Statement, tick: Callable[[], None]) -> Mesh:
    points, faces = _points_and_faces(shape, 3)
    levels = shape.integer("levels", 3)
    most = int(math.log2(MOST_SUBDIVIDED / max(len(faces), 1)) / 2)
    if not 0 <= levels <= max(most, 0):
        raise shape.place.error(
            f'"levels" is from 0 to {max(most, 0)} here, not {levels}: subdivision can make '
            f"{MOST_SUBDIVIDED:,} triangles a shape"
        )
    if shape.text("scheme", "loop") != "loop":
        shape.note('the only "scheme" is "loop"')
    points, faces, normals = subdivided(points, faces, levels, tick)
    # pbrt walks around a vertex clockwise, so that is the side that its normals are on.
    return Mesh(points, faces, normals=-normals)
