"""Writes meshes into an accel's arrays on their device, and fits their trees' boxes there."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.lang import (
    bitcast,
    grid_shape,
    i32,
    index,
    isfinite,
    ivec2,
    ivec3,
    ivec4,
    vec3,
    vec4,
)
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.raytrace._layout import (
    NODE_CHILDREN,
    NODE_ROWS,
    PADDING,
    corners_of,
    four_points,
    largest,
)
from kernelbook.raytrace._quiet import quietly_on
from kernelbook.runtime._kernel import kernel

__trusted__ = True

_HUGE = 3e38
_BOUNDS_THREADS, _FEWEST_THREADS = 4096, 256


@kernel
def place_vertices(vertices: Array[vec3], geometry: Array[ivec4], first: i32) -> None:
    geometry[first + index()] = ivec4(bitcast(vertices[index()], ivec3), 0)


@kernel
def place_faces(faces: Array[ivec3], geometry: Array[ivec4], first: i32, first_vertex: i32) -> None:
    geometry[first + index()] = ivec4(faces[index()] + first_vertex, 0)


def reference(child, first_node, first_leaf):
    return first_node + child * NODE_ROWS if child >= 0 else child - first_leaf


@kernel
def link_nodes(children: Array[ivec2], nodes: Array[ivec4], first: i32, first_face: i32) -> None:
    left, right = children[index()]
    both = reference(left, first, first_face), reference(right, first, first_face)
    nodes[first + index() * NODE_ROWS + NODE_CHILDREN] = ivec4(*both, 0, 0)


def _box_of(nodes, geometry, child):
    if child >= 0:
        low, high, other_low, other_high = four_points(nodes, child)
        return min(low, other_low), max(high, other_high)
    a, b, c = corners_of(geometry, ~child)
    low, high = min(a, b, c), max(a, b, c)
    padding = PADDING * largest(max(high, -low))
    return low - padding, high + padding


@kernel
def fit_boxes(nodes: Array[ivec4], geometry: Array[ivec4], first: i32, count: i32) -> None:
    if index() < count:
        row = first + index() * NODE_ROWS
        left, right = nodes[row + NODE_CHILDREN].xy
        a, b = _box_of(nodes, geometry, left)
        c, d = _box_of(nodes, geometry, right)
        nodes[row] = bitcast(vec4(a, b.x), ivec4)
        nodes[row + 1] = bitcast(vec4(b.yz, c.xy), ivec4)
        nodes[row + 2] = bitcast(vec4(c.z, d), ivec4)


def fit(nodes: Any, geometry: Any, first_node: int, levels: list[int]) -> None:
    for first, last in itertools.pairwise(levels):
        # A power of two, so that the levels share a few prepared launches.
        threads = max(1 << (last - first).bit_length(), _FEWEST_THREADS)
        fit_boxes[threads](nodes, geometry, first_node + first * NODE_ROWS, last - first)


@kernel
def partial_bounds(vertices: Array[vec3], bounds: Array[vec3, 2]) -> None:
    low, high = vec3(_HUGE), vec3(-_HUGE)
    for i in range(index(), len(vertices), grid_shape()):
        vertex = vertices[i] if all(isfinite(vertices[i])) else vec3(_HUGE)
        low, high = min(low, vertex), max(high, vertex)
    bounds[0, index()], bounds[1, index()] = low, high


def device_bounds(vertices: Any) -> NDArray[np.float32]:
    """They are huge if a vertex is not finite. It waits, and raises an earlier launch's fault."""
    parts = np.empty((2, _BOUNDS_THREADS, 3), np.float32)
    with quietly_on(vertices.device):
        partial_bounds[_BOUNDS_THREADS](vertices, parts)
    return np.array([parts[0].T.copy().min(axis=1), parts[1].T.copy().max(axis=1)])
