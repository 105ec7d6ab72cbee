"""What the tests of the pbrt loader share."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import kernelbook as kb

ASSETS = Path(__file__).parents[3] / "shared" / "assets" / "pbrt"
TRIANGLE = 'Shape "trianglemesh" "point3 P" [0 0 0  1 0 0  0 1 0]\n'


def asset(name):
    if not (ASSETS / name).exists():
        pytest.skip(f"../shared/assets/pbrt/{name} is absent")
    return ASSETS / name


def load_with_warnings(folder, world, before=""):
    """Without `before`, `world` starts on line 1."""
    path = folder / "scene.pbrt"
    path.write_text(f"{before} WorldBegin {world}", encoding="utf-8")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        scene = kb.Scene.load(path)
    return scene, [str(each.message).replace(str(path), "scene.pbrt") for each in caught]


def load(folder, world, before=""):
    scene, notes = load_with_warnings(folder, world, before)
    assert notes == []
    return scene


def mesh_of(scene, shape=0):
    return scene.accel._instances[shape].mesh


def points_of(scene, shape=0):
    mesh, matrix = scene.accel._instances[shape]
    return mesh.vertices @ matrix[:3, :3].T + matrix[:3, 3]


def fronts_of(scene, shape=0):
    """Each triangle's front normal in the world; without a scale, it is as long as its area."""
    mesh, matrix = scene.accel._instances[shape]
    a, b, c = mesh.vertices.astype(float)[mesh.faces.T]
    return np.cross(b - a, c - a) / 2 @ np.linalg.inv(matrix[:3, :3])


def looks_of(scene, shape=0):
    return scene._shapes[shape]


def listed(numbers):
    return f"[{' '.join(map(str, np.ravel(numbers).tolist()))}]"


def equal_area_directions(side):
    """From the square to the sphere, which is the way that the loader does not go."""
    v, u = (np.mgrid[:side, :side] + 0.5) * 2 / side - 1
    inside = 1 - abs(u) - abs(v)
    r = 1 - abs(inside)
    phi = ((abs(v) - abs(u)) / r + 1) * np.pi / 4
    flat = r * np.sqrt(2 - r * r)
    parts = np.cos(phi) * flat, np.sin(phi) * flat, 1 - r * r
    return np.copysign(np.stack(parts, -1), np.stack([u, v, inside], -1))
