"""Draws by a device's own rasteriser."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.backends._drawing import Painter, Pipeline
from kernelbook.frontends._translation import Options
from kernelbook.raster._draw import Draw, Launched, State, Trust
from kernelbook.raster._stages import Stages
from kernelbook.raster.kernels import _pipeline_stages as kernels
from kernelbook.runtime._compilations import MOST_SPECIALISATIONS
from kernelbook.runtime._drawing import DrawKernel
from kernelbook.runtime._recording import callers_frame, hooks

if TYPE_CHECKING:
    from kernelbook.raster._framebuffer import Framebuffer

_DRAWS_BEFORE_TRUST = 3
_NO_FACES = Trust({None}, None)


@dataclass(frozen=True, eq=False)
class _Setup:
    stages: Stages
    pipeline: Pipeline
    is_rotated: bool
    """Each triangle's first corner goes last, and so the vertex stage reads the faces itself."""
    kernel: DrawKernel
    """Its own, so that no other rasteriser's redefinition recompiles it."""
    _is_constant = True


@lru_cache(MOST_SPECIALISATIONS)
def _setup(
    stages: Stages, state: State, samples: int, has_faces: bool, flat_is_last: bool
) -> _Setup:
    is_rotated = flat_is_last and stages.flat_count > 0 and not stages.is_quads
    counts = stages.smooth_count, stages.flat_count
    pipeline = Pipeline(*state, samples, has_faces and not is_rotated, *counts)
    return _Setup(stages, pipeline, is_rotated, DrawKernel(kernels.draw, Options(), stages.name))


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


def draw(d: Draw) -> Launched | None:
    """It gives a result if the same again needs nothing but its launch."""
    stages, inputs, uniforms, faces, vertices, triangles, instances, target, state = d
    painter, caller = _painter_of(target), callers_frame(known=3)
    trust = _NO_FACES if faces is None else _trust_in(faces, vertices, painter)
    if faces is not None and trust is None:
        kernels.check_faces._route(None)(len(faces), (faces, vertices), {}, caller)
    setup = _setup(stages, state, target._samples, faces is not None, painter.flat_is_last)
    kernel, grid = setup.kernel, (instances, 3 * triangles)
    arguments = target._color, target._depth, faces, setup, inputs, uniforms
    kernel._route(None)(grid, arguments, {}, caller)
    with kernel._lock:
        path, compiled = kernel._fast_path, kernel._compilations
    if trust and path and compiled and not hooks and (found := path.plan_of(grid, arguments)):
        return Launched(path, compiled.dependencies, *found, trust)
    return None


def _trust_in(faces: Array, vertices: int, painter: Painter) -> Trust | None:
    """A launch would end the render pass, so faces that stay the same earn trust, by one wait."""
    with faces._layout.connection.lock:
        notes, claim = painter.notes(faces._memory), (faces._layout, vertices)
        if claim not in notes:
            draws = notes["draws", claim] = notes.get(("draws", claim), 0) + 1
            if draws <= _DRAWS_BEFORE_TRUST:
                return None
            kernels.find_strays[len(faces)](faces, vertices, found := np.zeros(1, np.int32))
            notes["draws", claim] = 0
            if found[0]:
                return None
            notes[claim] = True
        return Trust(notes, claim)
