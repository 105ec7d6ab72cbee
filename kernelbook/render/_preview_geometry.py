"""A scene, an accel or a mesh as one coloured mesh in world space, small enough for a browser."""

from __future__ import annotations

from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import kind_of
from kernelbook.lang._annotations import struct_type
from kernelbook.raytrace._accel import Accel
from kernelbook.raytrace._mesh import Mesh
from kernelbook.render._appearance import Appearance
from kernelbook.render._lights import Environment
from kernelbook.render._scene import Scene
from kernelbook.render._texture import Texture, linear_from_srgb

MOST_TRIANGLES = 500_000
_FEWEST_TRIANGLES = 48
"""A mesh is not simplified any further; the smallest instances are left out instead."""
_TEXTURED_VERTICES = 256
"""Fewer say too little about a texture, and get its mean."""
_GREY = 0.5


@dataclass(frozen=True)
class Geometry:
    vertices: NDArray[np.float32]
    faces: NDArray[np.uint32]
    colours: NDArray[np.uint8]
    """sRGB, for each vertex."""
    left_out: int
    """Instances."""


class _Outline(NamedTuple):
    kept: NDArray[Any]
    """The numbers of some of a mesh's vertices."""
    faces: NDArray[Any]
    """They number those."""


def as_scene(thing: Any) -> Scene:
    """Bare geometry gets a sky, so that it can be traced."""
    if isinstance(thing, Scene):
        return thing
    if not isinstance(thing, Mesh | Accel):
        fix = "; read a file with `kb.Scene.load`" * (
            isinstance(thing, str) or hasattr(thing, "suffix")
        )
        raise TypeError(f"`kb.preview` takes a kb.Scene, Accel or Mesh, not {kind_of(thing)}{fix}")
    scene = Scene()
    scene.add(Environment(1.0))
    if isinstance(thing, Accel):
        scene.accel = thing
    else:
        scene.add(thing)
    return scene


def flattened(scene: Scene, most: int = MOST_TRIANGLES) -> Geometry:
    looks = scene._shapes
    solid = [(n, each) for n, each in scene.accel._instances.items() if len(each.mesh.faces)]
    shown, allowance = solid, _allowance([len(each.mesh.faces) for _, each in solid], most)
    if allowance < _FEWEST_TRIANGLES:
        shown, allowance = _largest(solid, most), _FEWEST_TRIANGLES
    meshes = {each.mesh for _, each in shown}
    outlines = {mesh: _outline(mesh, allowance) for mesh in meshes}
    points = {mesh: mesh.vertices[outlines[mesh].kept] for mesh in meshes}
    painted: dict[Any, NDArray[np.uint8]] = {}
    vertices, faces, colours = [np.empty((0, 3))], [np.empty((0, 3), int)], [np.empty((0, 3), "u1")]
    first = 0
    for number, (mesh, matrix) in shown:
        outline, look = outlines[mesh], looks[number]
        if (key := (mesh, id(look.material), look.emission)) not in painted:
            painted[key] = _srgb(_colours(mesh, outline.kept, look))
        vertices.append(points[mesh] @ matrix[:3, :3].T + matrix[:3, 3])
        faces.append(outline.faces + first)
        colours.append(painted[key])
        first += len(outline.kept)
    return Geometry(
        np.concatenate(vertices).astype(np.float32),
        np.concatenate(faces).astype(np.uint32),
        np.concatenate(colours),
        len(solid) - len(shown),
    )


def _allowance(counts: list[int], most: int) -> int:
    """The most triangles that an instance may have, if the smaller ones keep all theirs."""
    for done, count in enumerate(sorted(counts)):
        if count > (share := most // (len(counts) - done)):
            return share
        most -= count
    return max([*counts, _FEWEST_TRIANGLES])


def _largest(instances: list[Any], most: int) -> list[Any]:
    matrices = np.array([each.world_from_object[:3, :3] for _, each in instances])
    sides = np.diff([each.mesh.bounds for _, each in instances], axis=1)
    order = np.argsort(-np.linalg.norm(matrices * sides, axis=(1, 2)), kind="stable")
    costs = np.minimum([len(each.mesh.faces) for _, each in instances], _FEWEST_TRIANGLES)
    return [instances[n] for n in order[costs[order].cumsum() <= most]]


def _outline(mesh: Mesh, most: int) -> _Outline:
    """Vertices that share a cell of a grid become one, on ever coarser grids."""
    faces: NDArray[Any] = mesh.faces
    if len(faces) > most:
        low, high = mesh.bounds.astype(np.float64)
        places = (mesh.vertices - low) / ((high - low).max() or 1)
        cells = 2 * most**0.5
        while len(faces) > most:
            x, y, z = (places * cells).astype(np.int64).T
            _, firsts, merged = np.unique(
                x << 40 | y << 20 | z, return_index=True, return_inverse=True
            )
            a, b, c = (corners := firsts[merged][mesh.faces]).T
            faces = corners[(a != b) & (b != c) & (c != a)]
            if most < len(faces) and cells < 64:  # Here many triangles may fall on one.
                faces = np.unique(np.sort(faces), axis=0)
            cells *= min(0.95 * (most / max(len(faces), 1)) ** 0.5, 0.9)
    is_used = np.zeros(len(mesh._vertices), bool)
    is_used[faces] = True
    return _Outline(np.flatnonzero(is_used), (is_used.cumsum() - 1)[faces])


def _colours(mesh: Mesh, kept: NDArray[Any], look: Appearance) -> NDArray[Any]:
    """Linear. Only the path tracer can run a material's function, so that is grey."""
    colour: Any = _GREY
    if look.emission is not None:
        colour = look.emission
    elif not isinstance(look.material, FunctionType):
        fields = struct_type(type(look.material)).fields
        colour = getattr(look.material, fields[0][0]) if fields else _GREY
    if isinstance(colour, Texture):
        is_dense = mesh.uvs is not None and len(mesh.uvs) >= _TEXTURED_VERTICES
        colour = _looked_up(colour, mesh.uvs[kept] if is_dense and mesh.uvs is not None else None)
    colours = np.broadcast_to(np.array(colour, float), (len(kept), 3))
    if look.emission is not None:
        return colours / colours.max(initial=1)  # type: ignore[no-any-return]
    return colours if mesh.colors is None else colours * mesh.colors[kept]


def _looked_up(texture: Texture, uvs: NDArray[Any] | None) -> NDArray[Any]:
    """The nearest texels, or without `uvs` the mean."""
    pixels = texture._pixels[..., :3]
    height, width, _ = pixels.shape
    if uvs is None:
        found = pixels[:: height // 64 | 1, :: width // 64 | 1].reshape(-1, 3)
    else:
        moved = uvs @ texture._uv_transform[:, :2].T + texture._uv_transform[:, 2]
        columns, rows = map(_texel, moved.T, (width, height), texture._wraps)
        found = pixels[rows, columns]
    is_bytes = pixels.dtype == np.uint8
    levels = found / 255 if is_bytes else found
    if is_bytes if texture._srgb is None else texture._srgb:
        levels = linear_from_srgb(np.maximum(levels, 0))
    return np.asarray((levels.mean(axis=0) if uvs is None else levels) * texture._scale)


def _texel(shares: NDArray[Any], count: int, wrap: str) -> NDArray[np.intp]:
    if wrap != "clamp":
        shares = shares % 1 if wrap == "repeat" else 1 - abs(shares % 2 - 1)
    return np.asarray(np.clip(shares * count, 0, count - 1), np.intp)


def _srgb(linear: NDArray[Any]) -> NDArray[np.uint8]:
    linear = np.clip(linear, 0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.asarray(encoded * 255 + 0.5).astype(np.uint8)
