"""`kb.live`, and the view that it returns."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from kernelbook.display._colour_maps import ColourMap
from kernelbook.display._pixels import Look
from kernelbook.lang._camera import Camera
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._scope import state

if TYPE_CHECKING:
    from pathlib import Path

    from kernelbook.display._playback import Legacy
    from kernelbook.display._player import Player


@dataclass(frozen=True)
class Stats:
    frames: int
    """Rendered since the view was made."""
    sent: int
    """Pictures that went to the browser."""
    fps: float
    """Over the last two seconds."""
    kernel_seconds: float
    """From the start of the latest frame until its launches had finished."""
    time: float
    playing: bool
    error: str | None
    samples: int | None
    """Those of each pixel of a scene, or the frames that `accumulate=True` has averaged."""


class View:
    """A moving picture, made by `kb.live`. A notebook displays it with its controls."""

    __module__ = "kernelbook"

    def __init__(self, player: Player) -> None:
        self._player = player

    def __repr__(self) -> str:
        description, status = self._player.description, self._player.status
        state = "playing" if status.playing else "paused by an error" if status.error else "paused"
        size = " × ".join(map(str, description.size))
        state = "closed" if self.closed else state
        return f"<live view of {description.title}, {size}, on {description.device}, {state}>"

    def __enter__(self) -> View:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def size(self) -> tuple[int, int]:
        """`(w, h)`."""
        return self._player.description.size

    @property
    def closed(self) -> bool:
        return self._player.is_closed

    @property
    def stats(self) -> Stats:
        player, status = self._player, self._player.status
        state = status.kernel_seconds, status.time, status.playing, status.error
        return Stats(player.frames, player.sent, player.fps, *state, samples=status.accumulated)

    @property
    def camera(self) -> Camera | None:
        """A copy of the orbit's, if the source has a camera. Assigning one moves it there."""
        return self._player.camera

    @camera.setter
    def camera(self, camera: Camera) -> None:
        if not isinstance(camera, Camera):
            raise TypeError(f"a view's camera is a `kb.Camera`, not {camera!r}")
        self._player.place_camera(camera)

    @property
    def controls(self) -> dict[str, Any]:
        """The value of each slider, checkbox and colour picker. `set` changes them."""
        return self._player.values

    def set(self, /, **values: Any) -> None:
        """Moves controls, as in `view.set(zoom=2.0)`."""
        self._player._open()
        self._player.set_from_code(values)

    def play(self) -> None:
        self._player._open()
        self._player.play()

    def pause(self) -> None:
        """Stops the clock, and waits for the frame in hand."""
        self._player.pause()
        self._player.finish_frame()

    def step(self) -> None:
        """Pauses, and renders one more frame, a sixtieth of a second later."""
        with self._player.on_this_thread():
            self._player.step()
            self._player.bring_up_to_date()

    def restart(self) -> None:
        """Takes `time` and `frame` back to 0, clears the frame and uploads host arrays again."""
        self._player.finish_frame(end_if_stuck=True)
        with self._player.on_this_thread():
            self._player.restart()
            self._player.bring_up_to_date()

    def close(self) -> None:
        """Ends its threads and gives back its memory. A notebook keeps a still."""
        self._player.close()

    def snapshot(self) -> NDArray[np.uint8]:
        """The picture, as `(h, w, 4)`. A view that is playing renders a frame for it.

        A scene that is playing is refined to 256 samples a pixel, or for 3 seconds if that is less.
        """
        exposure = self._player.snapshot()
        return exposure.pixels().copy()

    def record(self, path: str | os.PathLike[str], seconds: float, fps: float = 30) -> Path:
        """Writes its next `seconds` to a .gif, .png or .mp4 file, and returns the path."""
        from kernelbook.display._recording import record

        with self._player.timed_by_hand(seconds) as render:
            return record(path, seconds, fps, render)


class Host(Protocol):
    """Knows which view a new one replaces."""

    def legacy_for(self, source: Any) -> Legacy | None: ...
    def adopt(self, source: Any, view: View) -> None: ...


hosts: list[Host] = []
"""A notebook adds itself."""


def live(
    source: Any = None,
    /,
    size: tuple[int, int] | None = None,
    accumulate: bool = False,
    cmap: ColourMap | None = None,
    range: tuple[float, float] | None = None,
    tonemap: bool | None = None,
    **arguments: Any,
) -> View:
    """A moving picture of a kernel, a scene, or a Python function that returns an image.

    A kernel runs once for each pixel of its first `Image`, which persists between frames and
    has `size=(w, h)`, or 640 × 360. Host arrays among `arguments` are uploaded once.

    Parameters of these names are filled in: `time` (seconds), `frame`, `mouse` (a `kb.Mouse`) and
    `camera` (a `kb.Camera` that orbits). A default of `kb.slider(…)`, `kb.color(…)` or a bool
    becomes a control. `accumulate=True` averages frames, and starts again on any change.
    `cmap`, `range` and `tonemap` are as in `kb.show`.

    A `kb.Scene` is path traced, and tone-mapped unless `tonemap=False`. Its arguments are
    `spp=1024`, at which it stops, `max_depth=8`, `exposure=0` in stops, `seed=0`, `camera`, and
    `cluster`, whose ranks then share the samples.
    """
    if source is None:  # It is positional only, as many kernels have a `source` of their own.
        source = arguments.pop("source", None)
    look = Look(cmap, range, hasattr(source, "_make_frames") if tonemap is None else tonemap)
    return open_view(source, size, look, bool(accumulate), arguments, {}, sys._getframe(1))


def open_view(
    source: Any,
    size: Any,
    look: Look,
    accumulate: bool,
    arguments: Mapping[str, Any],
    variables: Mapping[str, Any],
    caller: Any,
) -> View:
    # Not at the top, as they define kernels, which would slow every import.
    from kernelbook.display._player import Player
    from kernelbook.display._renderer import Renderer, check_size
    from kernelbook.display._sources import Request

    if size is not None:
        size = _pair(size)
        check_size(size, "`size`")
    place = SimpleNamespace(f_code=caller.f_code, f_lasti=caller.f_lasti)
    renderer = Renderer(source, Request(size, arguments, place, variables), look, accumulate)
    player = Player(renderer, hosts[-1].legacy_for(source) if hosts else None)
    try:
        player.start(state.scope.observer)
    except BaseException:
        player.close()  # The traceback would keep its memory.
        raise
    view = View(player)
    if hosts:
        hosts[-1].adopt(source, view)
    return view


def _pair(size: Any) -> tuple[int, int]:
    sides = integers_of(size.tolist() if isinstance(size, np.ndarray) else size)
    if sides is None or len(sides) != 2:
        raise TypeError(f"`size` must be two integers, (w, h), not {size!r}")
    return sides[0], sides[1]
