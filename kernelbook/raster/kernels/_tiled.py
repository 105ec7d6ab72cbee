"""The compute rasteriser's kernels.

`colors`, `depths` and the keys in `visible` have a picture for each sample, one below the other.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from kernelbook.lang import (
    atomic_max,
    f32,
    group_index,
    group_shape,
    i32,
    index,
    ivec2,
    ivec4,
    local_index,
    select,
    subgroup_any,
    vec4,
)
from kernelbook.lang._types import Const
from kernelbook.raster.kernels._bins import each_in_tile, face_of, put_in_bins, triangle_of
from kernelbook.raster.kernels._corners import check_face, corner, fragment
from kernelbook.raster.kernels._depth import (
    ADDS,
    ALWAYS,
    CULLS_BACK,
    CULLS_FRONT,
    IN_ORDER,
    MIXES,
    WRITES_DEPTH,
    goes_by_depth,
    key_of,
    passes,
    shown_at,
)
from kernelbook.raster.kernels._setup import TILE, place_of, sample_at
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True


def _size_of(depths: Any, samples: Any) -> Any:
    return ivec2(depths.shape[1], depths.shape[0] // samples)


def _tested(triangle, edges, origin, pixel, sample, depths, samples, test) -> Any:
    """Whether the triangle covers this sample and passes `test`; its depth; and its index."""
    size, eighths = _size_of(depths, samples), sample_at(sample, samples)
    z, is_kept = triangle.depth_at(place_of(pixel, size) + 32 * eighths)
    is_kept &= triangle.covers(edges, 8 * (pixel - origin) + eighths)
    at = sample * size.y + pixel.y, pixel.x
    return is_kept and passes(test, z, depths, at), z, at


def _shaded(stages, uniforms, values, corners, triangle, pixel, size) -> Any:
    smooths, flats = values
    centre = place_of(pixel, size) + 128
    weights = triangle.weights_at(centre)
    over_w = weights.x + weights.y + weights.z
    position = vec4(f32(pixel) + 0.5, triangle.depth_at(centre)[0], over_w)
    flat = None if flats is None else flats[corners.x]
    smooth = None if smooths is None else _interpolated(smooths, corners, weights * (1 / over_w))
    return fragment(stages, uniforms, smooth, flat, position, triangle.is_front != 0)


def _interpolated(values: Any, corners: Any, shares: Any) -> Any:
    """By differences, which keeps a constant exact."""
    first = values[corners.x]
    return first + (values[corners.y] - first) * shares.y + (values[corners.z] - first) * shares.z


def _each_row(triangle: Any, size: Any, visit: Any) -> None:
    """Calls `visit(origin, pixel)` in the triangle's rows of the tile. A pixel has one thread."""
    (row, column), (down, across) = group_index(), local_index()
    origin, rows, columns = ivec2(column, row) * TILE, group_shape()[0], group_shape()[1]
    top, bottom = max(triangle.first.y, origin.y) & -rows, min(triangle.last.y, origin.y + TILE - 1)
    for y in range(top, bottom + 1, rows):
        for x in range(0, TILE, columns):
            pixel = ivec2(origin.x + x + across, y + down)
            if (pixel.x < size.x) & (pixel.y < size.y):
                visit(origin, pixel)


@kernel
def raster_vertices(
    stages: Const, inputs, positions, values, first_instance: i32, first: i32, vertices: i32
):
    smooths, flats = values
    instance, vertex = index()
    position, smooth, flat = corner(stages, inputs, first + vertex, first_instance + instance)
    at = instance * vertices + vertex
    positions[at] = position
    if smooths is not None:
        smooths[at] = smooth
    if flats is not None:
        flats[at] = flat


def raster_triangles(batch, bins, boxes, visible, depths, samples: Const, mode: i32, epoch: f32):
    """Puts each in the bins of its tiles, or a small one straight into `visible`."""
    number, size = min(index(), len(boxes) - 1), _size_of(depths, samples)
    _, faces, _, _, _, vertices, _ = batch
    if faces is not None:
        for vertex in face_of(batch, number)[1]:
            check_face(vertex, vertices)
    _, triangle, c, is_seen = triangle_of(batch, number, size, samples)
    first, last, is_own = triangle.first, triangle.last, index() < len(boxes)
    is_seen &= is_own & (mode & (CULLS_FRONT if triangle.is_front else CULLS_BACK) == 0)
    if is_seen & (mode & IN_ORDER == 0) & all(last - first < TILE):
        is_seen = False
        edges, pixel = triangle.edges_at(c, first, size), first
        test = ALWAYS if goes_by_depth(mode) else mode
        while pixel.y <= last.y:
            for sample in range(samples):
                hit, z, at = _tested(triangle, edges, first, pixel, sample, depths, samples, test)
                if hit:
                    atomic_max(visible, at, key_of(number, z, mode, epoch))
            pixel = ivec2(first.x, pixel.y + 1) if pixel.x == last.x else pixel + ivec2(1, 0)
    box = put_in_bins(bins, number, triangle, c, is_seen, size)
    if is_own:
        boxes[number] = box


def raster_tiles(batch, bins, boxes, visible, depths, samples: Const, mode: i32, epoch: f32):
    """Adds the large triangles to `visible`."""
    size, test = _size_of(depths, samples), ALWAYS if goes_by_depth(mode) else mode

    def visit_triangle(number, corners, triangle, edges):
        def visit_pixel(origin, pixel):
            for sample in range(samples):
                hit, z, at = _tested(triangle, edges, origin, pixel, sample, depths, samples, test)
                if hit:
                    visible[at] = max(visible[at], key_of(number, z, mode, epoch))

        _each_row(triangle, size, visit_pixel)

    each_in_tile(batch, bins, boxes, size, samples, visit_triangle)


@kernel
def raster_fragments(
    stages: Const,
    uniforms,
    values,
    batch,
    colors,
    visible,
    depths,
    samples: Const,
    mode: i32,
    epoch: f32,
):
    """Shades each triangle that is visible in a pixel, once."""
    (y, x), size = index(), _size_of(depths, samples)
    pixel, numbers = ivec2(x, y), ivec4(-1)
    for sample in range(samples):
        numbers[sample] = shown_at(visible, depths, (sample * size.y + y, x), mode, epoch)
    for _ in range(samples):
        number = max(numbers.x, numbers.y, numbers.z, numbers.w)
        if number < 0:
            break
        corners, triangle, _c, _is_seen = triangle_of(batch, number, size, samples)
        color = _shaded(stages, uniforms, values, corners, triangle, pixel, size)[0]
        for sample in range(samples):
            if numbers[sample] == number:
                numbers[sample] = -1
                colors[sample * size.y + y, x] = color
                if mode & WRITES_DEPTH:
                    place = place_of(pixel, size) + 32 * sample_at(sample, samples)
                    depths[sample * size.y + y, x] = triangle.depth_at(place)[0]


def raster_in_order(
    stages: Const, uniforms, values, batch, bins, boxes, colors, depths, samples: Const, mode: i32
):
    """Shades and blends a tile's triangles, one after another."""
    size = _size_of(depths, samples)

    def visit_triangle(number, corners, triangle, edges):
        def visit_pixel(origin, pixel):
            covered, color = 0, vec4(0)
            for sample in range(samples):
                hit = _tested(triangle, edges, origin, pixel, sample, depths, samples, mode)[0]
                covered |= i32(hit) << sample
            if covered != 0:
                color, is_kept = _shaded(stages, uniforms, values, corners, triangle, pixel, size)
                covered = covered if is_kept else 0
            for sample in range(samples):
                at, is_kept = (sample * size.y + pixel.y, pixel.x), covered >> sample & 1 != 0
                if subgroup_any(is_kept):  # A whole row moves faster than some of it.
                    old = colors[at]
                    colors[at] = select(old, _blended(mode, color, old), is_kept)
                if mode & WRITES_DEPTH and is_kept:
                    place = place_of(pixel, size) + 32 * sample_at(sample, samples)
                    depths[at] = triangle.depth_at(place)[0]

        _each_row(triangle, size, visit_pixel)

    each_in_tile(batch, bins, boxes, size, samples, visit_triangle)


def _blended(mode: Any, new: Any, old: Any) -> Any:
    if mode & MIXES:
        return vec4(new.rgb * new.a, new.a) + old * (1 - new.a)
    return new + old if mode & ADDS else new


class Grouped:
    """The kernels whose group is one subgroup, or half of a wide one."""

    def __init__(self, lanes: int) -> None:
        self.lanes = min(lanes, 2 * TILE)
        self.tile_group = -(-self.lanes // TILE), min(self.lanes, TILE)
        self.triangles = kernel(raster_triangles, group=self.lanes)
        self.tiles = kernel(raster_tiles, group=self.tile_group)
        self.in_order = kernel(raster_in_order, group=self.tile_group)


grouped = cache(Grouped)
