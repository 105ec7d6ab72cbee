"""The camera, light and smoothing of a model whose file has none."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.lang._camera import Camera
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._transforms import transformed
from kernelbook.render._lights import Environment
from kernelbook.render._scene import Scene
from kernelbook.render._texture import Texture

Vector = NDArray[np.float64]
Y_UP, Z_UP = np.eye(3)[1:]
_FLAT = 0.03
"""The thickness of a flat model over its length."""
_SAMPLED_POINTS = 1024
_CREASE = math.cos(math.radians(25))
_LAMPS = (
    # Towards the lamp (the camera is at +z), its radius in degrees, and its radiance.
    ((-0.55, 0.8, 0.4), 26, (6.4, 6.0, 5.4)),
    ((0.9, 0.1, 0.4), 35, (0.4, 0.45, 0.6)),
    ((0.4, 0.8, -0.55), 22, (3.0, 3.0, 3.0)),
)


def stage(scene: Scene, up: Vector = Y_UP) -> None:
    if scene._camera is None and scene.accel.triangles:
        _aim(scene, up)
    if not scene.lights and not any(_is_lamp(each.emission) for each in scene._shapes.values()):
        camera = scene.camera
        back, above = np.subtract(camera.position, camera.target), np.array(camera.up, np.float64)
        right = _unit(np.cross(above, back))
        world_from_studio = np.eye(4)
        world_from_studio[:3, :3] = np.transpose([right, above, np.cross(right, above)])
        scene.environment = Environment(_studio(), transform=world_from_studio)


def _is_lamp(emission: Any) -> bool:
    """What is no brighter than white only glows."""
    return emission is not None and not isinstance(emission, Texture) and max(emission) > 1


def _aim(scene: Scene, up: Vector) -> None:
    """Where the scene's own framing suits, it is left to follow later changes."""
    usual = scene.camera
    offset = np.subtract(usual.position, usual.target, dtype=np.float64)
    distance = np.linalg.norm(offset)
    back = offset / distance if up is Y_UP else offset[[0, 2, 1]] * (1, -1, 1) / distance
    normal = _normal_if_flat(scene)
    if normal is not None and abs(normal @ back) < 0.7:
        back = _unit(back + 1.5 * math.copysign(1, normal @ back) * normal)
    elif up is Y_UP:
        return
    position = np.add(usual.target, distance * back)
    scene.camera = Camera(position, usual.target, up, fov=usual.fov)  # type: ignore[call-arg]


def _normal_if_flat(scene: Scene) -> Vector | None:
    instances = list(scene.accel._instances.values())
    instances = instances[:: 1 + len(instances) // 64]
    points = np.concatenate(
        [
            transformed(matrix, mesh.vertices[mesh.faces[:: _step(mesh, len(instances))].ravel()])
            for mesh, matrix in instances
        ]
    )
    points -= points.mean(axis=0)
    spreads, axes = np.linalg.eigh(points.T @ points)
    return axes[:, 0] if spreads[0] < _FLAT**2 * spreads[1] else None


def _step(mesh: Mesh, shares: int) -> int:
    return 1 + len(mesh.faces) * shares // _SAMPLED_POINTS


@cache
def _studio() -> NDArray[np.float64]:
    """A dark backdrop, with a soft key, fill and rim light outside the picture."""
    polar = np.pi * (np.arange(32)[:, None] + 0.5) / 32
    around = 2 * np.pi * ((np.arange(64) + 0.5) / 64 - 0.5)
    x, z = np.sin(polar) * np.sin(around), -np.sin(polar) * np.cos(around)
    y = np.broadcast_to(np.cos(polar), x.shape)
    backdrop = 0.09 + 0.08 * y + 0.08 * np.maximum(z, 0)
    radiance: NDArray[np.float64] = backdrop[..., None] * (0.94, 1.0, 1.12)
    for towards, degrees, colour in _LAMPS:
        angle = np.degrees(np.arccos(np.clip(np.stack([x, y, z], -1) @ _unit(towards), -1, 1)))
        radiance += np.clip(2 - 2 * angle / degrees, 0, 1)[..., None] * colour
    return radiance


def is_curved(mesh: Mesh) -> bool:
    """Whether hardly any of a sample of vertices is on a crease, as in a scan."""
    step, numbers = 1 + len(mesh.vertices) // _SAMPLED_POINTS, mesh.faces.ravel()
    corners = np.flatnonzero(numbers // step * step == numbers)  # NumPy's `%` is far slower.
    vertex = numbers[corners] // step
    a, b, c = mesh.vertices[mesh.faces[corners // 3].T].astype(np.float64)
    faces = np.cross(b - a, c - a)
    around = np.stack([np.bincount(vertex, axis)[vertex] for axis in faces.T], axis=1)
    lengths = np.linalg.norm(faces, axis=1) * np.linalg.norm(around, axis=1)
    agreement = np.einsum("ij,ij->i", faces, around)
    is_bent = agreement < (1 - 1e-9) * lengths
    return bool(np.sum(agreement < _CREASE * lengths) < 0.05 * np.sum(is_bent))


def _unit(vector: Any) -> Vector:
    unit: Vector = np.asarray(vector, np.float64) / np.linalg.norm(vector)
    return unit
