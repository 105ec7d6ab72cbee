"""A batch of triangles, and how a tile finds those that touch it, in order.

A tile has one bit for each run of 32 triangles, so the bins have a fixed size and need no sorting.
`boxes` has each triangle's range of tiles, which quickly tells a run's triangles apart.

A `batch` is a tuple: the positions, the faces or None, whether they are quads, its first face, an
instance's triangles and vertices, and all its triangles.

What comes from another lane is clamped before it is an index, as a fault may have ended that lane.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import (
    atomic_or,
    clamp,
    group_index,
    i64,
    ivec2,
    ivec3,
    subgroup_lane,
    subgroup_size,
    u32,
    uvec3,
)
from kernelbook.raster.kernels._lanes import ballot, each_one, lowest, of_lane
from kernelbook.raster.kernels._setup import TILE, set_up

__trusted__ = True

_RUN = 32
TRIANGLES_A_WORD = 32 * _RUN
_NOWHERE = ivec2(0xFFFF, 0)


def face_of(batch: Any, number: Any) -> Any:
    """The triangle's instance within the batch, and its vertices within that."""
    _, faces, are_quads, start, triangles, _, count = batch
    instance = 0
    if count > triangles:
        instance = number // triangles
    own = number - instance * triangles
    if faces is not None:
        return instance, faces[start + own]
    face = 3 * own + ivec3(0, 1, 2)
    if are_quads:
        face = 4 * (own >> 1) + (ivec3(2, 1, 3) if own & 1 else ivec3(0, 1, 2))
    return instance, face


def triangle_of(batch: Any, number: Any, size: Any, samples: Any) -> Any:
    """Where its corners are in the batch's arrays, and what `set_up` gives."""
    positions, _, _, _, _, vertices, _ = batch
    instance, face = face_of(batch, number)
    # A face out of range has been reported, but the later launches still run.
    corners = instance * vertices + ivec3(min(uvec3(face), u32(max(vertices - 1, 0))))
    p, q, r = positions[corners.x], positions[corners.y], positions[corners.z]
    triangle, c, is_seen = set_up(p, q, r, size, samples)
    return corners, triangle, c, is_seen


def put_in_bins(bins: Any, number: Any, triangle: Any, c: Any, is_wanted: Any, size: Any) -> Any:
    """Returns its box. The lanes have consecutive triangles, and share out the larger ones."""
    lane, rows, run = subgroup_lane(), min(subgroup_size(), _RUN) // 4, number // _RUN

    def mark(tile):
        atomic_or(bins, (tile.y, tile.x, run >> 5), u32(1) << (run & 31))

    def share_out(k):
        one = of_lane(triangle, k)
        own_c = i64(of_lane(ivec3(c >> 32), k)) << 32 | i64(of_lane(uvec3(c), k))
        first, last = max(one.first, 0) // TILE, min(one.last, size - 1) // TILE
        for top in range(first.y, last.y + 1, rows):
            for left in range(first.x, last.x + 1, 4):
                tile = ivec2(left + (lane & 3), top + (lane >> 2))
                if all(tile <= last) & one.touches_tile(one.edges_at(own_c, tile * TILE, size)):
                    mark(tile)

    first, last = triangle.first // TILE, triangle.last // TILE
    is_narrow = all(last - first < 2)
    if is_wanted & is_narrow:
        for row in range(first.y, last.y + 1):
            for column in range(first.x, last.x + 1):
                mark(ivec2(column, row))
    each_one(ballot(is_wanted & (not is_narrow)), share_out)
    return first | last << 16 if is_wanted else _NOWHERE


def each_in_tile(batch: Any, bins: Any, boxes: Any, size: Any, samples: Any, visit: Any) -> None:
    """Calls `visit(number, corners, triangle, edges)` in all lanes, for the group's tile."""
    row, column = group_index()
    tile, words = ivec2(column, row), bins.shape[2]
    lane, lanes = subgroup_lane(), min(subgroup_size(), _RUN)

    def visit_from(start):
        number = start + lane
        box = boxes[min(number, len(boxes) - 1)]
        is_near = (number < len(boxes)) & all((box & 0xFFFF <= tile) & (tile <= box >> 16))
        near = ballot(is_near)
        if near != 0:
            number = number if is_near else start + lowest(near)  # Spares the other lanes' loads.
            corners, triangle, c, _ = triangle_of(batch, number, size, samples)
            edges = triangle.edges_at(c, tile * TILE, size)

            def visit_lane(k):
                theirs = clamp(of_lane(corners, k), 0, len(batch[0]) - 1)
                visit(start + k, theirs, of_lane(triangle, k), of_lane(edges, k))

            each_one(ballot(is_near & triangle.touches_tile(edges)), visit_lane)

    def visit_run(run):
        for start in range(run * _RUN, (run + 1) * _RUN, lanes):
            visit_from(start)

    def visit_words(first):
        own = bins[row, column, min(first + lane, words - 1)]

        def visit_word(k):
            each_one(of_lane(own, k), lambda bit: visit_run((first + k) * 32 + bit))

        each_one(ballot((own != 0) & (first + lane < words)), visit_word)

    for first in range(0, words, lanes):
        visit_words(first)
