"""How an accel lies in its two device arrays, whose rows are four 32-bit words.

`geometry` has, for each mesh, a row for each vertex and then one for each face, with the rows of
its corners. `nodes` starts with a head, which the host writes whole after any change:

    the header: how many panels there are, the top tree's root, and the row of the first instance
    the least and the greatest corner of the box around the top tree
    two floats that say below which slope a ray needs more care with the panels; then, if the top
        tree is a single instance, the address of its mesh's tree in Embree
    the panels, the instances, and the top tree, whose leaves are instances

The meshes' trees follow, whose leaves are faces. A reference to a node is its row, and one to a
leaf is the complement of the leaf's row. The rows are integers, as a driver may alter a float
whose bits are a denormal's or a NaN's.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import bitcast, dot, vec3, vec4

__trusted__ = True

HEADER, TREE_BOX, PANEL_DOUBT, LONE_TREE, FIRST_PANEL = 0, 1, 3, 3, 4

NODE_ROWS = 4
"""The children's two boxes, as twelve floats; then their references."""
NODE_CHILDREN = 3

INSTANCE_ROWS = 8
OBJECT_FROM_WORLD, WORLD_FROM_OBJECT = 0, 4
INSTANCE_FACTS = 3
"""Its mesh's root, the row of its first face, its number, and -1 if it is mirrored, else 1."""

PANEL_ROWS = 9
"""A flat, convex quadrilateral of two triangles, or one triangle, in world space."""
PANEL_PLANE, PANEL_CORNERS = 0, 1
PANEL_FACTS = 4
"""The rows of its instance and of its two faces."""
PANEL_WEIGHTS = 5
"""For each face, the two planes whose values at a point are its u and v."""

TALLEST_MESH, TALLEST_TOP = 56, 36
STACK = TALLEST_MESH + TALLEST_TOP + 4
DONE = -(2**31)
LEAVE_INSTANCE = DONE + 1

PADDING = 2.0**-20
"""Boxes grow by this share of their coordinates, and of a ray's, which covers all rounding."""


def floats(rows: Any, row: Any) -> Any:
    return bitcast(rows[row], vec4)


def four_points(rows: Any, row: Any) -> Any:
    a, b, c = floats(rows, row), floats(rows, row + 1), floats(rows, row + 2)
    return a.xyz, vec3(a.w, b.xy), vec3(b.zw, c.x), c.yzw


def corners_of(geometry: Any, face: Any) -> Any:
    a, b, c, _ = geometry[face]
    return floats(geometry, a).xyz, floats(geometry, b).xyz, floats(geometry, c).xyz


def affine(rows: Any, row: Any) -> Any:
    return floats(rows, row), floats(rows, row + 1), floats(rows, row + 2)


def turned(matrix: Any, vector: Any) -> Any:
    x, y, z = matrix
    return vec3(dot(x.xyz, vector), dot(y.xyz, vector), dot(z.xyz, vector))


def moved(matrix: Any, point: Any) -> Any:
    x, y, z = matrix
    return turned(matrix, point) + vec3(x.w, y.w, z.w)


def largest(v: Any) -> Any:
    return max(v.x, v.y, v.z)
