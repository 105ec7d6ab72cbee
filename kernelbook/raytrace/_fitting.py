"""The boxes of meshes and of their trees, on a device and on the host."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._fitting_kernels import fit_boxes, partial_bounds
from kernelbook.raytrace._layout import NODE_ROWS
from kernelbook.raytrace._topology import Topology
from kernelbook.runtime._scope import entered, own_scope

_BOUNDS_THREADS, _FEWEST_THREADS = 4096, 256


def fit(nodes: Any, geometry: Any, first_node: int, levels: list[int]) -> None:
    for first, last in itertools.pairwise(levels):
        # A power of two, so that the levels share a few prepared launches.
        threads = max(1 << (last - first).bit_length(), _FEWEST_THREADS)
        fit_boxes[threads](nodes, geometry, first_node + first * NODE_ROWS, last - first)


def fitted(topology: Topology, leaves: NDArray[np.float32]) -> NDArray[np.float32]:
    """The boxes of a tree, which its references index: the nodes', then the leaves' backwards."""
    boxes = np.concatenate([np.empty((len(topology.children), 2, 3), np.float32), leaves[::-1]])
    for first, last in itertools.pairwise(topology.levels):
        left, right = boxes[topology.children[first:last].T]
        boxes[first:last, 0] = np.minimum(left[:, 0], right[:, 0])
        boxes[first:last, 1] = np.maximum(left[:, 1], right[:, 1])
    return boxes


def device_bounds(vertices: Any) -> NDArray[np.float32]:
    """They are huge if a vertex is not finite. It waits, and raises an earlier launch's fault."""
    parts = np.empty((2, _BOUNDS_THREADS, 3), np.float32)
    with entered(own_scope(vertices.device)):
        partial_bounds[_BOUNDS_THREADS](vertices, parts)
    return np.array([parts[0].T.copy().min(axis=1), parts[1].T.copy().max(axis=1)])
