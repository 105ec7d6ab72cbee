"""The compute rasteriser, for devices without render pipelines. It never waits for the device.

A draw goes in batches, whose scratch memory is known beforehand. If the order of its triangles
matters only for ties, it first finds the one that each sample shows, and shades last. A draw that
blends or discards takes each tile's triangles in order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelbook.arrays._array import Array
from kernelbook.ir._types import F32, I32, U32, U64, Type, Vector
from kernelbook.raster.kernels import _depth as bits
from kernelbook.raster.kernels._bins import TRIANGLES_A_WORD
from kernelbook.raster.kernels._samples import raster_clear, raster_resolve, raster_spread
from kernelbook.raster.kernels._setup import TILE
from kernelbook.raster.kernels._tiled import grouped, raster_fragments, raster_vertices
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._drawing import RenamedKernel
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._layout import layout_of
from kernelbook.runtime._recording import callers_frame
from kernelbook.runtime._scope import scoped, state

if TYPE_CHECKING:
    from kernelbook.raster._draw import Draw, State
    from kernelbook.raster._framebuffer import Framebuffer
    from kernelbook.raster._stages import Stages

_MOST_TRIANGLES = 1 << bits.NUMBER_BITS
_MOST_VERTICES = 1 << 22
"""Of a batch of several instances."""
_MOST_WORDS = 1 << 23
_VEC4, _IVEC2 = Vector(F32, 4), Vector(I32, 2)
_PASSING = {
    "less": bits.LESS,
    "less_equal": bits.LESS | bits.EQUAL,
    "greater": bits.GREATER,
    "greater_equal": bits.GREATER | bits.EQUAL,
}
_FLAGS = {
    "back": bits.CULLS_BACK,
    "front": bits.CULLS_FRONT,
    "alpha": bits.MIXES,
    "add": bits.ADDS,
    None: 0,
}


class _Samples:
    """What a framebuffer keeps between draws."""

    def __init__(self, target: Framebuffer) -> None:
        (width, height), self.connection = target.size, target.color._layout.connection
        self.shape = target.samples * height, width
        self.tiles = -(-height // TILE), -(-width // TILE)
        rows, columns = grouped(self.connection.driver.lanes).tile_group
        self.tile_grid = self.tiles[0] * rows, self.tiles[1] * columns
        self.colors, self.depths = target.color, target.depth
        if target.samples > 1:
            self.colors = Array(self.connection, (*self.shape, 4), _VEC4, zeroed=True)
            self.depths = Array(self.connection, self.shape, F32, zeroed=True)
        self._epoch = bits.EPOCHS

    def next_epoch(self) -> tuple[Array, float]:
        """Its keys outrank all earlier ones, so the buffer is seldom cleared."""
        if self._epoch + 1 >= bits.EPOCHS:
            self._visible, self._epoch = Array(self.connection, self.shape, U64, zeroed=True), 0
        self._epoch += 1
        return self._visible, float(self._epoch)


class _Batch(NamedTuple):
    """Some whole instances, or part of one. Its counts are for each instance."""

    first_instance: int
    instances: int
    first_triangle: int
    triangles: int
    first_vertex: int
    vertices: int


def _samples_of(target: Framebuffer) -> _Samples:
    if target._kept is None:
        target._kept = _Samples(target)
    kept: _Samples = target._kept
    return kept


def clear(target: Framebuffer, color: Any, depth: float) -> None:
    raster_clear[target.depth.shape](target.color, target.depth, color, depth)
    if target.samples > 1:
        kept = _samples_of(target)
        raster_clear[kept.shape](kept.colors, kept.depths, color, depth)


def draw(d: Draw) -> None:
    if state.scope.fast_math:  # Edges have to be exact, and a NaN has to be seen.
        with scoped(fast_math=False):
            return draw(d)
    target, stages, kept = d.target, d.stages, _samples_of(d.target)
    connection, samples, colors, depths = kept.connection, target.samples, kept.colors, kept.depths
    pixels, mode, caller = target.depth.shape, _mode_of(d.state, stages.discards), callers_frame()
    kernels = grouped(connection.driver.lanes)

    def launch(kernel: Kernel, grid: Any, *args: Any) -> None:
        _own(kernel, stages, samples)._route(None)(grid, args, {}, caller)

    def launch_common(kernel: Kernel, grid: Any, *args: Any) -> None:
        """Of a kernel without the user's code, which all rasterisers can share."""
        kernel._route(None)(grid, args, {}, caller)

    if samples > 1:
        launch_common(raster_spread, pixels, target.color, target.depth, colors, depths)
    shaded = None
    for part in _batches(d, math.prod(kept.tiles)):
        if shaded != (shaded := (part.first_instance, part.first_vertex)):
            positions, smooths, flats = (
                each and _scratch(connection, each, max(part.instances * part.vertices, 1))
                for each in (_VEC4, stages.smooth_type, stages.flat_type)
            )
            values, grid = (smooths, flats), (part.instances, part.vertices)
            launch(raster_vertices, grid, stages, d.inputs, positions, values, *shaded, grid[1])
        count = part.instances * part.triangles
        counts = part.first_triangle, part.triangles, part.vertices, count
        batch = positions, d.faces, int(stages.is_quads), *counts
        bins = Array(connection, (*kept.tiles, -(-count // TRIANGLES_A_WORD)), U32, zeroed=True)
        binned = batch, bins, _scratch(connection, _IVEC2, count)
        visible, epoch = kept.next_epoch()
        rest = visible, depths, samples, mode, epoch
        launch_common(kernels.triangles, count + -count % kernels.lanes, *binned, *rest)
        if mode & bits.IN_ORDER:
            onto = colors, depths, samples, mode
            launch(kernels.in_order, kept.tile_grid, stages, d.uniforms, values, *binned, *onto)
        else:
            launch_common(kernels.tiles, kept.tile_grid, *binned, *rest)
            launch(raster_fragments, pixels, stages, d.uniforms, values, batch, colors, *rest)
    if samples > 1:
        launch_common(raster_resolve, pixels, target.color, target.depth, colors, depths)


@lru_cache(maxsize=256)
def _own(kernel: Any, stages: Stages, samples: int) -> Kernel:
    """Named after the user's function. Launches are quick while they share a specialisation."""
    name = stages.names[kernel is not raster_vertices]
    return RenamedKernel(kernel._function, kernel._options, name)


def _batches(d: Draw, tiles: int) -> Iterator[_Batch]:
    most = min(_MOST_TRIANGLES, max(_MOST_WORDS // tiles, 1) * TRIANGLES_A_WORD)
    together = max(1, min(most // d.triangles, _MOST_VERTICES // max(d.vertices, 1)))
    per_pair = 4 if d.stages.is_quads else 6  # The vertices of two triangles without faces.
    for instance in range(0, d.instances, together):
        instances = min(together, d.instances - instance)
        for first in range(0, d.triangles, most):
            triangles = min(most, d.triangles - first)
            own = first * per_pair // 2, triangles * per_pair // 2
            vertices = own if d.faces is None else (0, d.vertices)
            yield _Batch(instance, instances, first, triangles, *vertices)


def _scratch(connection: Connection, element: Type, count: int) -> Array:
    return Array._new(layout_of(connection, element, (count, *element.dtype.shape)))


@cache
def _mode_of(given: State, discards: bool) -> int:
    mode = _PASSING.get(given.depth or "", bits.ALWAYS) | _FLAGS[given.cull] | _FLAGS[given.blend]
    mode |= bits.WRITES_DEPTH * given.depth_write
    return mode | bits.IN_ORDER * bool(given.blend or discards)
