"""Takes the samples of a live scene's frames on the view's own device."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from kernelbook.render._film import Block, Film, Shot
from kernelbook.render._live_pace import Pace
from kernelbook.render._path_tracer import trace_paths
from kernelbook.runtime._device import wait_for_launches

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene


class Tracer:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.pace = Pace()

    def code(self) -> Any:
        """It differs once something that the materials' code reads has been redefined."""
        return trace_paths._current()

    def expose(self, film: Film, shot: Shot, samples: range, share: float) -> None:
        """`share` is the part of the view's pixels that the film has."""
        began = time.perf_counter()
        film.expose(self._scene, shot, Block(range(film.size[1]), samples))
        wait_for_launches()
        self.pace.note(len(samples) * share, time.perf_counter() - began)
