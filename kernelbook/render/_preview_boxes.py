"""The boxes of an accel's trees, a level at a time, as lines."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._accel import Accel
from kernelbook.raytrace._fitting import fitted
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._replica import topology_of

MOST_BOXES = 16_384
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_EDGES = [(n, n | bit) for n in range(8) for bit in (1, 2, 4) if not n & bit]


class TreeLevels:
    """Level 0 has a box for each instance. The next splits each box that has several triangles."""

    def __init__(self, accel: Accel) -> None:
        placings: dict[Mesh, list[Any]] = {}
        solid = (each for each in accel._instances.values() if len(each.mesh.faces))
        for mesh, matrix in itertools.islice(solid, MOST_BOXES):
            placings.setdefault(mesh, []).append(matrix)
        self._trees = [(_levels_of(mesh), np.array(at)) for mesh, at in placings.items()]
        tallest = max((len(levels) for levels, _ in self._trees), default=1)
        self.deepest = max(n for n in range(tallest) if self.count(n) <= MOST_BOXES)

    def count(self, level: int) -> int:
        return sum(len(levels[: level + 1][-1]) * len(at) for levels, at in self._trees)

    def lines(self, level: int) -> NDArray[np.float32]:
        """Both ends of each box's twelve edges, in world space."""
        ends = [np.empty((0, 3))]
        for levels, matrices in self._trees:
            boxes = levels[: level + 1][-1]
            points = boxes[:, _CORNERS[np.ravel(_EDGES)], range(3)].reshape(-1, 3)
            placed = points @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]
            ends.append(placed.reshape(-1, 3))
        return np.concatenate(ends).astype(np.float32)


def _levels_of(mesh: Mesh) -> list[NDArray[np.float32]]:
    topology, (a, b, c) = topology_of(mesh), mesh.vertices[mesh.faces.T]
    leaves = np.stack([np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)], axis=1)
    boxes, references = fitted(topology, leaves), np.array([topology.root])
    levels = [boxes[references]]
    while (is_node := references >= 0).any() and len(references) <= MOST_BOXES:
        children = topology.children[references[is_node]].ravel()
        references = np.concatenate([references[~is_node], children])
        levels.append(boxes[references])
    return levels
