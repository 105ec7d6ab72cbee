"""Takes the samples of a live scene's frames on a cluster."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from kernelbook.lang import Image, index
from kernelbook.render._film import Film, Shot
from kernelbook.render._live_tracer import Tracer
from kernelbook.render.ranks._team import Team
from kernelbook.render.ranks._trial import try_materials
from kernelbook.runtime._python_kernel import kernel

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene


@kernel
def add_to_film(sums: Image, more: Image) -> None:
    sums[index()] += more[index()]


class SharedTracer(Tracer):
    """The film stays with the view, so the ranks keep nothing of it between frames."""

    def __init__(self, scene: Scene, cluster: Any) -> None:
        super().__init__(scene)
        self._team = Team(scene, cluster)

    def code(self) -> Any:
        """The view watches the first, but the ranks get a redefinition even as its cell runs."""
        return try_materials._current(), try_materials._latest()

    def expose(self, film: Film, shot: Shot, samples: range, share: float) -> None:
        began = time.perf_counter()
        seconds, sums = self._team.frame(shot, samples)
        add_to_film[film.sums](film.sums, sums)
        self.pace.note(len(samples) * share, seconds)
        if share == 1:
            self.pace.note_carriage(time.perf_counter() - began - seconds)
