"""Draws by a device's own rasteriser."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.backends._drawing import Painter, Pipeline
from kernelbook.raster._draw import Draw, State
from kernelbook.raster._stages import Stages
from kernelbook.raster.kernels import _pipeline_stages as kernels
from kernelbook.runtime._compilations import MOST_SPECIALISATIONS
from kernelbook.runtime._drawing import DrawKernel
from kernelbook.runtime._recording import callers_frame

if TYPE_CHECKING:
    from kernelbook.raster._framebuffer import Framebuffer

_DRAWS_BEFORE_TRUST, _TRUSTED = 3, -1


@dataclass(frozen=True, eq=False)
class _Setup:
    stages: Stages
    pipeline: Pipeline
    is_rotated: bool
    """Each triangle's first corner goes last, and so the vertex stage reads the faces itself."""
    kernel: DrawKernel
    """Its own, so that no other rasteriser's redefinition recompiles it."""
    _is_constant = True

    @property
    def name(self) -> str:
        return self.stages.name


@lru_cache(MOST_SPECIALISATIONS)
def _setup(
    stages: Stages, state: State, samples: int, has_faces: bool, flat_is_last: bool
) -> _Setup:
    is_rotated = flat_is_last and stages.flat_count > 0 and not stages.is_quads
    counts = stages.smooth_count, stages.flat_count
    pipeline = Pipeline(*state, samples, has_faces and not is_rotated, *counts)
    return _Setup(stages, pipeline, is_rotated, DrawKernel(kernels.draw))


def _painter_of(target: Framebuffer) -> Painter:
    if target._kept is None:
        with target.color._layout.connection.held() as driver:
            target._kept = driver.painter, driver.painter.keeper(target.color._memory)
    painter: Painter = target._kept[0]
    return painter


def clear(target: Framebuffer, color: Any, depth: float) -> None:
    painter, memories = _painter_of(target), (target.color._memory, target.depth._memory)
    with target.color._layout.connection.held():
        painter.clear(*memories, target.size[::-1], target.samples, (*map(float, color), depth))


def draw(d: Draw) -> None:
    stages, inputs, uniforms, faces, vertices, triangles, instances, target, state = d
    painter, caller = _painter_of(target), callers_frame(known=3)
    if faces is not None and not _are_trusted(faces, vertices, painter):
        kernels.check_faces._route(None)(len(faces), (faces, vertices), {}, caller)
    setup = _setup(stages, state, target._samples, faces is not None, painter.flat_is_last)
    arguments = target._color, target._depth, faces, setup, inputs, uniforms
    setup.kernel._route(None)((instances, 3 * triangles), arguments, {}, caller)


def _are_trusted(faces: Array, vertices: int, painter: Painter) -> bool:
    """A launch would end the render pass, so faces that stay the same earn trust, by one wait."""
    with faces._layout.connection.lock:
        notes, key = painter.notes(faces._memory), (faces._layout, vertices)
        if (draws := notes.get(key, 0)) == _TRUSTED:
            return True
        if draws < _DRAWS_BEFORE_TRUST:
            notes[key] = draws + 1
            return False
        kernels.find_strays[len(faces)](faces, vertices, found := np.zeros(1, np.int32))
        notes[key] = 0 if found[0] else _TRUSTED
        return not found[0]
