"""The Cornell box, empty or with a knot of a million triangles, for both renderers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import kernelbook as kb

DEPTH = 8
Arrays = tuple[NDArray[np.float32], NDArray[np.int32]]


def knot(triangles: int) -> Arrays:
    """A ribbed tube along a trefoil, which floats over the short box and is half the room wide."""
    around = round((triangles / 20) ** 0.5)
    along = triangles // (2 * around)
    t = np.linspace(0, 2 * np.pi, along, endpoint=False)[:, None]
    radius = 2 + np.cos(3 * t)
    path = np.hstack([radius * np.cos(2 * t), radius * np.sin(2 * t), 1.3 * np.sin(3 * t)])
    forward = np.roll(path, -1, 0) - np.roll(path, 1, 0)
    side = np.cross(forward, (0, 0, 1))
    up = np.cross(side, forward)
    side, up = (v[:, None] / np.linalg.norm(v, axis=1)[:, None, None] for v in (side, up))
    angle = np.linspace(0, 2 * np.pi, around, endpoint=False)[:, None]
    thickness = 0.6 + 0.04 * np.sin(60 * t)[:, None] * np.sin(5 * angle)
    points = path[:, None] + thickness * (side * np.cos(angle) + up * np.sin(angle))
    a = np.arange(along * around).reshape(along, around)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    vertices = 0.14 * points.reshape(-1, 3) + (0.3, 0.12, 0.38)
    return vertices.astype(np.float32), faces.astype(np.int32)


def ours(mesh: Arrays | None) -> kb.Scene:
    scene = kb.Scene.cornell_box()
    scene.pixel_filter = "box"
    if mesh is not None:
        scene.add(kb.Mesh(*mesh), kb.Diffuse(0.5))
    return scene


def mitsubas(mi: Any, mesh: Arrays | None, side: int) -> Any:
    """With a box filter, which is its quickest."""
    description = mi.cornell_box()
    description["sensor"]["film"] |= {"width": side, "height": side, "rfilter": {"type": "box"}}
    description["integrator"]["max_depth"] = DEPTH
    if mesh is not None:
        vertices, faces = mesh
        shape = description["knot"] = mi.Mesh("knot", len(vertices), len(faces))
        parameters = mi.traverse(shape)
        parameters["vertex_positions"] = vertices.ravel()
        parameters["faces"] = faces.astype(np.uint32).ravel()
        parameters.update()
    return mi.load_dict(description)
