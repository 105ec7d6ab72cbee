"""The shape of a binary tree over triangles or boxes. The processor builds it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.arrays._creation import array, empty, zeros
from kernelbook.lang._types import ivec3
from kernelbook.raytrace import _clustering as kernels
from kernelbook.raytrace._resets import check_whole
from kernelbook.runtime._scope import device as find_device
from kernelbook.runtime._scope import entered, own_scope

_MOST_PARTS = 128
_WORTH_SHARING = 1 << 12
_SLOWEST_PROGRESS = 32
"""Evenly growing gaps let only one pair merge in a round."""


class Topology(NamedTuple):
    children: NDArray[np.int32]
    """For each node, two references: a node's number, or the complement of a leaf's."""
    levels: list[int]
    """The first node of each round, and the end. A node's children are from earlier rounds."""

    @property
    def root(self) -> int:
        """With one leaf there is no node, and this refers to that leaf."""
        return len(self.children) - 1


def tree_over_boxes(boxes: NDArray[Any], tallest: int) -> Topology:
    corners = np.arange(2 * len(boxes), dtype=np.int32).reshape(-1, 2)[:, [0, 1, 1]]
    bounds = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
    return tree_over_triangles(boxes.reshape(-1, 3).astype(np.float32), corners, bounds, tallest)


def tree_over_triangles(
    vertices: NDArray[np.float32], faces: NDArray[np.int32], bounds: NDArray[Any], tallest: int
) -> Topology:
    count = len(faces)
    if count <= 2:
        return Topology(np.array([(~0, ~1)][: count - 1], np.int32).reshape(-1, 2), [0, count - 1])
    cpu = find_device("cpu")
    with entered(own_scope(cpu)):
        connection = cpu._connection
        boxes = [zeros((6, count + 2 * kernels.REACH)) for _ in range(2)]
        roots = [empty((2, count), np.int32) for _ in range(2)]
        _start(vertices, array(faces, ivec3), bounds, boxes[0], roots[0])
        states = [array([count, 0, 0]) for _ in range(2)]
        steps, totals = empty(count, np.int32), empty((2, _MOST_PARTS), np.int32)
        children, levels = empty((count - 1, 2), np.int32), [0]
        height, is_slow = 0, False
        while count > 1:
            grid = _MOST_PARTS if count >= _WORTH_SHARING else 1, cpu._driver.lanes
            in_pairs = is_slow or height + (count - 1).bit_length() >= tallest
            kernels.choose_partners[grid](boxes[0], steps, states[0], in_pairs)
            check_whole(connection)
            kernels.count_merges[grid](steps, states[0], totals)
            check_whole(connection)
            old, new = ((boxes[n], roots[n]) for n in (0, 1))
            kernels.merge[grid](*old, steps, states[0], totals, *new, states[1], children)
            check_whole(connection)
            for pair in (boxes, roots, states):
                pair.reverse()
            left, nodes, height = states[0]._read().tolist()
            is_slow, count = (count - left) * _SLOWEST_PROGRESS < count, left
            levels.append(nodes)
        return Topology(children._read(), levels)


def _start(vertices: Any, faces: Any, bounds: NDArray[Any], boxes: Any, roots: Any) -> None:
    count = len(faces)
    keys, face_mask = np.empty(count, np.uint64), (1 << count.bit_length()) - 1
    side = max(float((bounds[1] - bounds[0]).max()), 1e-30)
    kernels.sort_keys[count](vertices, faces, keys, bounds[0], 1 / side, face_mask)
    keys.sort()
    kernels.first_clusters[count](vertices, faces, keys, boxes, roots, face_mask)
