"""A batch of triangles, and how a tile finds those that touch it, in order.

A tile has one bit for each run of 32 triangles, so the bins have a fixed size and need no sorting.
`boxes` has each triangle's range of tiles, which quickly tells a run's triangles apart.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import (
    atomic_or,
    group_index,
    ivec2,
    ivec3,
    subgroup_lane,
    subgroup_size,
    u32,
    uvec3,
)
from kernelbook.raster.kernels._lanes import ballot, lowest, of_lane
from kernelbook.raster.kernels._setup import TILE, set_up

__trusted__ = True

_RUN = 32
TRIANGLES_A_WORD = 32 * _RUN
NOWHERE = ivec2(0xFFFF, 0)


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


def put_in_bins(bins: Any, number: Any, triangle: Any, c: Any, size: Any) -> Any:
    """Returns its box."""
    first, last = triangle.first // TILE, triangle.last // TILE
    run, tile = number // _RUN, first
    while tile.y <= last.y:
        if triangle.touches_tile(triangle.edges_at(c, tile * TILE, size)):
            atomic_or(bins, (tile.y, tile.x, run >> 5), u32(1) << (run & 31))
        tile = ivec2(first.x, tile.y + 1) if tile.x == last.x else ivec2(tile.x + 1, tile.y)
    return first | last << 16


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
            found = ballot(is_near & triangle.touches_tile(edges))
            while found != 0:
                k = lowest(found)
                found &= found - 1
                visit(start + k, of_lane(corners, k), of_lane(triangle, k), of_lane(edges, k))

    first_word = 0
    while first_word < words:
        own = bins[row, column, min(first_word + lane, words - 1)]
        filled = ballot((own != 0) & (first_word + lane < words))
        while filled != 0:
            word = lowest(filled)
            filled &= filled - 1
            runs = of_lane(own, word)
            while runs != 0:
                run = (first_word + word) * 32 + lowest(runs)
                runs &= runs - 1
                for start in range(run * _RUN, (run + 1) * _RUN, lanes):
                    visit_from(start)
        first_word += lanes
