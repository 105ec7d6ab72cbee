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
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._drawing import DrawKernel
from kernelbook.runtime._recording import callers_frame

if TYPE_CHECKING:
    from kernelbook.raster._framebuffer import Framebuffer

_CHECKS_BEFORE_TRUST, _TRUSTED = 3, -1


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
    target, faces = d.target, d.faces
    painter = _painter_of(target)
    if faces is not None:
        _check(faces, d.vertices, painter, faces._layout.connection)
    setup = _setup(d.stages, d.state, target.samples, faces is not None, painter.flat_is_last)
    arguments = target.color, target.depth, faces, setup, d.inputs, d.uniforms
    setup.kernel._route(None)((d.instances, 3 * d.triangles), arguments, {}, callers_frame())


def _check(faces: Array, vertices: int, painter: Painter, connection: Connection) -> None:
    """A launch would end the render pass, so faces that stay the same earn trust, by one wait."""
    with connection.lock:
        notes, key = painter.notes(faces._memory), (faces._layout, vertices)
        if (checks := notes.get(key, 0)) == _TRUSTED:
            return
        notes[key] = checks + 1
        if checks == _CHECKS_BEFORE_TRUST:
            kernels.find_strays[len(faces)](faces, vertices, found := np.zeros(1, np.int32))
            if not found[0]:
                notes[key] = _TRUSTED
                return
    kernels.check_faces._route(None)(len(faces), (faces, vertices), {}, callers_frame())
