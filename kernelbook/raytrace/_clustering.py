"""The kernels that build a tree's shape: parallel locally-ordered clustering.

Triangles are sorted along a Morton curve. In each round every cluster finds, among its neighbours
in that order, the one with which it makes the box of least surface area, and those that choose each
other merge (Meister and Bittner, 2018). A round's grid is (parts, lanes): each subgroup goes
through its own part of the clusters.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import (
    atomic_max,
    clamp,
    f32,
    grid_shape,
    i32,
    index,
    subgroup_add,
    subgroup_max,
    subgroup_scan,
    u64,
    vec3,
)
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True

REACH = 8
"""Neighbours on each side. The arrays of clusters have as many spare places at each end."""
COUNT, NODES, HEIGHT = 0, 1, 2
"""The words of `state`: clusters, nodes so far, and the height of the tallest."""
_HUGE = 3e38


def _box_of(vertices: Any, face: Any) -> Any:
    a, b, c = vertices[face.x], vertices[face.y], vertices[face.z]
    return min(a, b, c), max(a, b, c)


def _spread(word: Any) -> Any:
    """Puts two zeros after each of 21 bits."""
    word = (word | word << 32) & 0x1F00000000FFFF
    word = (word | word << 16) & 0x1F0000FF0000FF
    word = (word | word << 8) & 0x100F00F00F00F00F
    word = (word | word << 4) & 0x10C30C30C30C30C3
    return (word | word << 2) & 0x1249249249249249


@kernel
def sort_keys(
    vertices: Array[vec3], faces: Any, keys: Array[u64], low: vec3, per_side: f32, face_mask: u64
) -> None:
    """A place on the curve, with the face's number in its last bits."""
    least, greatest = _box_of(vertices, faces[index()])
    cell = clamp(((least + greatest) * 0.5 - low) * per_side, 0, 1) * (2**21 - 1)
    x, y, z = u64(i32(cell.x)), u64(i32(cell.y)), u64(i32(cell.z))
    code = _spread(x) << 2 | _spread(y) << 1 | _spread(z)
    keys[index()] = code & ~face_mask | u64(index())


def _load(boxes: Any, i: Any) -> Any:
    low = vec3(boxes[0, i + REACH], boxes[1, i + REACH], boxes[2, i + REACH])
    return low, vec3(boxes[3, i + REACH], boxes[4, i + REACH], boxes[5, i + REACH])


def _store(boxes: Any, i: Any, low: Any, high: Any) -> None:
    for axis in (0, 1, 2):
        boxes[axis, i + REACH], boxes[3 + axis, i + REACH] = low[axis], high[axis]


@kernel
def first_clusters(
    vertices: Array[vec3],
    faces: Any,
    keys: Array[u64],
    boxes: Array[f32, 2],
    roots: Array[i32, 2],
    face_mask: u64,
) -> None:
    """`roots` has each cluster's reference, and its height."""
    face = i32(keys[index()] & face_mask)
    _store(boxes, index(), *_box_of(vertices, faces[face]))
    roots[0, index()], roots[1, index()] = ~face, 0


def _own_part(count: Any) -> Any:
    part, (parts, lanes) = index()[0], grid_shape()
    length = (count // (parts * lanes) + 1) * lanes
    return part * length, min((part + 1) * length, count)


@kernel(fast_math=True)
def choose_partners(
    boxes: Array[f32, 2], steps: Array[i32], state: Array[i32], in_pairs: bool
) -> None:
    """`steps` says how far each cluster's choice is. `in_pairs` halves the count for sure."""
    count = state[COUNT]
    first, last = _own_part(count)
    for start in range(first, last, grid_shape()[1]):
        i = start + index()[1]
        if i < last:
            # Among equals a cluster prefers the other of its pair, so that they all merge.
            step = 1 - 2 * (i & 1)
            if not in_pairs:
                low, high = _load(boxes, i)
                least = _HUGE
                for distance in range(1, REACH + 1):
                    before = _area_with(boxes, low, high, i - distance, count)
                    after = _area_with(boxes, low, high, i + distance, count)
                    if min(before, after) < least:
                        goes_back = (before < after) | ((before == after) & ((i & 1) == 1))
                        least, step = min(before, after), distance * (1 - 2 * i32(goes_back))
            steps[i] = step if i + step < count else -1


def _area_with(boxes: Any, low: Any, high: Any, other: Any, count: Any) -> Any:
    other_low, other_high = _load(boxes, other)
    x, y, z = max(high, other_high) - min(low, other_low)
    area = x * (y + z) + y * z
    return area if (other >= 0) & (other < count) else _HUGE


def _role(steps: Any, i: Any, last: Any) -> Any:
    """1 for the first of two that merge, 1 << 16 for the second, else 0; so sums count both."""
    role = 0
    if i < last:
        step = steps[i]
        if steps[i + step] == -step:
            role = 1 if step > 0 else 1 << 16
    return role


@kernel
def count_merges(steps: Array[i32], state: Array[i32], totals: Array[i32, 2]) -> None:
    part, lane = index()
    first, last = _own_part(state[COUNT])
    firsts = seconds = 0
    for start in range(first, last, grid_shape()[1]):
        role = _role(steps, start + lane, last)
        firsts, seconds = firsts + (role & 1), seconds + (role >> 16)
    totals[0, part], totals[1, part] = subgroup_add(firsts), subgroup_add(seconds)


@kernel
def merge(
    boxes: Array[f32, 2],
    roots: Array[i32, 2],
    steps: Array[i32],
    state: Array[i32],
    totals: Array[i32, 2],
    new_boxes: Array[f32, 2],
    new_roots: Array[i32, 2],
    new_state: Array[i32],
    children: Array[i32, 2],
) -> None:
    part, lane = index()
    first, last = _own_part(state[COUNT])
    nodes, gone, tallest = state[NODES], 0, 0
    for earlier in range(part):
        nodes, gone = nodes + totals[0, earlier], gone + totals[1, earlier]
    for start in range(first, last, grid_shape()[1]):
        i = start + lane
        role = _role(steps, i, last)
        before, together = subgroup_scan(role) - role, subgroup_add(role)
        if i < last and role <= 1:
            low, high = _load(boxes, i)
            root, height = roots[0, i], roots[1, i]
            if role == 1:
                other, node = i + steps[i], nodes + (before & 0xFFFF)
                other_low, other_high = _load(boxes, other)
                low, high = min(low, other_low), max(high, other_high)
                children[node, 0], children[node, 1] = root, roots[0, other]
                root, height = node, max(height, roots[1, other]) + 1
            place = i - gone - (before >> 16)
            _store(new_boxes, place, low, high)
            new_roots[0, place], new_roots[1, place] = root, height
            tallest = max(tallest, height)
        nodes, gone = nodes + (together & 0xFFFF), gone + (together >> 16)
    tallest = subgroup_max(tallest)
    if lane == 0:
        atomic_max(new_state, HEIGHT, tallest)
        if part == grid_shape()[0] - 1:
            new_state[COUNT], new_state[NODES] = state[COUNT] - gone, nodes
