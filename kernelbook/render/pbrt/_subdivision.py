"""Loop subdivision, with pbrt's weights, on whole arrays at a time.

Corner `3 * face + k` also stands for the half-edge from there to the face's next corner. An edge
that has not exactly two faces is a boundary.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._shapes import smooth_normals
from kernelbook.render.pbrt._tokens import Numbers

Indices = NDArray[np.intp]


def subdivided(
    points: Numbers, faces: Indices, levels: int, tick: Callable[[], None] = lambda: None
) -> tuple[Numbers, Indices, Numbers]:
    """Points on the limit surface, faces, and unit normals on the faces' anticlockwise side."""
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    if not len(faces):
        return points, faces, np.zeros_like(points)
    for _ in range(levels):
        points, faces = _refined(points, _Edges(faces, len(points)))
        tick()
    edges = _Edges(faces, len(points))
    points = _relaxed(points, edges, lambda n: 1 / (n + 3 / (8 * _beta(n))), 1 / 5)
    tick()
    return points, faces, _normals(points, edges)


class _Edges:
    def __init__(self, faces: Indices, vertices: int) -> None:
        self.faces = faces
        self.start, self.end, self.apex = (np.roll(faces, -k, axis=1).ravel() for k in range(3))
        keys = np.minimum(self.start, self.end) * vertices + np.maximum(self.start, self.end)
        order = np.argsort(keys)
        is_first = np.diff(keys[order], prepend=-1) != 0
        firsts = np.flatnonzero(is_first)
        self.of_corner = np.empty_like(order)
        self.of_corner[order] = np.cumsum(is_first) - 1
        self.is_inner = np.diff(firsts, append=len(order)) == 2
        self.corner = order[firsts]
        self.other_corner = order[firsts + self.is_inner]


def _beta(valence: Indices) -> Numbers:
    return np.where(valence == 3, 3 / 16, 3 / (8 * valence))


def _sums(at: Indices, rows: Numbers, count: int) -> Numbers:
    return np.stack([np.bincount(at, column, count) for column in rows.T], -1).astype(np.float64)


def _relaxed(
    points: Numbers, edges: _Edges, inner_weight: Callable[[Indices], Numbers], rim_weight: float
) -> Numbers:
    """Each vertex, drawn to its neighbours. One where boundaries meet stays."""
    ends = np.array([edges.start[edges.corner], edges.end[edges.corner]])

    def pull(pairs: Indices) -> tuple[Indices, Numbers]:
        here, there = pairs.ravel(), pairs[::-1].ravel()
        count = np.bincount(here, minlength=len(points))
        return count, _sums(here, points[there], len(points)) - count[:, None] * points

    valence, inner_pull = pull(ends)
    rims, rim_pull = pull(ends[:, ~edges.is_inner])
    weight = np.where(rims == 0, inner_weight(np.maximum(valence, 1)), 0)
    step = weight[:, None] * inner_pull + (rim_weight * (rims == 2))[:, None] * rim_pull
    return np.asarray(points + step)


def _refined(points: Numbers, edges: _Edges) -> tuple[Numbers, Indices]:
    ends = points[edges.start[edges.corner]] + points[edges.end[edges.corner]]
    apexes = points[edges.apex[edges.corner]] + points[edges.apex[edges.other_corner]]
    middles = np.where(edges.is_inner[:, None], (3 * ends + apexes) / 8, ends / 2)
    a, b, c = edges.faces.T
    ab, bc, ca = len(points) + edges.of_corner.reshape(-1, 3).T
    faces = np.stack([a, ab, ca, ab, b, bc, ca, bc, c, ab, bc, ca], -1).reshape(-1, 3)
    return np.concatenate([_relaxed(points, edges, _beta, 1 / 8), middles]), faces


def _fans(edges: _Edges, vertices: int) -> tuple[Indices, NDArray[np.bool_]]:
    """Each corner's anticlockwise rank around its vertex, or -1 outside the first fan there; and
    whether each vertex's fan is open."""
    one, other = edges.corner, edges.other_corner
    agree = edges.is_inner & (edges.start[one] == edges.end[other])
    twin = np.full(len(edges.start), -1)
    twin[one[agree]], twin[other[agree]] = other[agree], one[agree]
    following = np.roll(twin.reshape(-1, 3), 1, axis=1).ravel()
    first = np.full(vertices, -1)
    first[edges.start] = np.arange(len(twin))
    loose = np.flatnonzero(twin < 0)
    first[edges.start[loose]] = loose
    rank, corners, step = np.full(len(twin), -1), first[first >= 0], 0
    while len(corners):
        rank[corners] = step
        corners, step = following[corners], step + 1
        corners = corners[(corners >= 0) & (rank[corners] < 0)]
    return rank, twin[first] < 0


def _normals(points: Numbers, edges: _Edges) -> Numbers:
    count, start = len(points), edges.start
    rank, is_open = _fans(edges, count)
    size = np.bincount(start, minlength=count)[start]
    angle = 2 * np.pi * rank / size
    weights = np.array([np.cos(angle), np.sin(angle)])
    on_rim = np.flatnonzero(is_open[start])
    weights[:, on_rim] = _rim_weights(rank[on_rim], size[on_rim])
    spokes = points[edges.end] - points[start]
    tangents = [_sums(start, spokes * weight[:, None], count) for weight in weights]
    # An open fan has one more spoke than it has corners.
    last = on_rim[rank[on_rim] == size[on_rim] - 1]
    spokes = points[edges.apex[last]] - points[start[last]]
    for tangent, weight in zip(tangents, _rim_weights(size[last], size[last]), strict=True):
        tangent[start[last]] += spokes * weight[:, None]
    normals = np.cross(tangents[0], tangents[1])
    lengths = np.linalg.norm(normals, axis=1)
    is_odd = ~(lengths > 0)
    is_odd[start[(rank < 0) | (size < 3) & ~is_open[start]]] = True
    normals /= np.where(is_odd, 1, lengths)[:, None]
    if is_odd.any():
        normals[is_odd] = smooth_normals(points, edges.faces)[is_odd]
    return np.asarray(normals, np.float64)


def _rim_weights(spoke: Indices, size: Indices) -> Numbers:
    """For the tangents along a boundary and away from it, in a fan of `size` faces."""
    along = (spoke == 0).astype(np.float64) - (spoke == size)
    angle = np.pi / size
    at_end = np.select([size == 1, size == 2, size == 3], [1, 0, -1], -np.sin(angle))
    between = np.select(
        [size == 2, size == 3], [1, 2], (2 - 2 * np.cos(angle)) * np.sin(spoke * angle)
    )
    return np.array([along, np.where(along != 0, at_end, between)])
