"""The kernels that write meshes into an accel's arrays, and fit their trees' boxes."""

from __future__ import annotations

from typing import Any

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
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True

_HUGE = 3e38


@kernel
def place_vertices(vertices: Array[vec3], geometry: Array[ivec4], first: i32) -> None:
    geometry[first + index()] = ivec4(bitcast(vertices[index()], ivec3), 0)


@kernel
def place_faces(faces: Array[ivec3], geometry: Array[ivec4], first: i32, first_vertex: i32) -> None:
    geometry[first + index()] = ivec4(faces[index()] + first_vertex, 0)


def reference(child: Any, first_node: Any, first_leaf: Any) -> Any:
    return first_node + child * NODE_ROWS if child >= 0 else child - first_leaf


@kernel
def link_nodes(children: Array[ivec2], nodes: Array[ivec4], first: i32, first_face: i32) -> None:
    left, right = children[index()]
    both = reference(left, first, first_face), reference(right, first, first_face)
    nodes[first + index() * NODE_ROWS + NODE_CHILDREN] = ivec4(*both, 0, 0)


def _box_of(nodes: Any, geometry: Any, child: Any) -> Any:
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


@kernel
def partial_bounds(vertices: Array[vec3], bounds: Array[vec3, 2]) -> None:
    low, high = vec3(_HUGE), vec3(-_HUGE)
    for i in range(index(), len(vertices), grid_shape()):
        vertex = vertices[i] if all(isfinite(vertices[i])) else vec3(_HUGE)
        low, high = min(low, vertex), max(high, vertex)
    bounds[0, index()], bounds[1, index()] = low, high
