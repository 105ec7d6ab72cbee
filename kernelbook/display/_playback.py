"""A view's state: its clock, its inputs, its error, and whether it needs another frame."""

from __future__ import annotations

import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from kernelbook.display._controls import Settings
from kernelbook.display._darkroom import Exposure
from kernelbook.display._failures import explained
from kernelbook.display._inputs import Clock, Inputs, Orbit, Pointer
from kernelbook.display._printout import Printout
from kernelbook.display._renderer import Renderer
from kernelbook.display._screen import ControlValue, Probe, Status
from kernelbook.display._sources import Progress
from kernelbook.lang._camera import Camera
from kernelbook.runtime._device import wait_for_launches

STEP_SECONDS = 1 / 60
_FPS_SECONDS = 2
_STILL_SAMPLES, _STILL_SECONDS = 256, 3
"""An average is refined for a still until it reaches either."""


@dataclass(frozen=True)
class Legacy:
    """What a view hands down to the one that replaces it."""

    seconds: float
    settings: Settings
    orbit: Orbit | None


class Playback:
    everyone: ClassVar[weakref.WeakSet[Playback]] = weakref.WeakSet()
    cell_is_running = False

    def __init__(self, renderer: Renderer, legacy: Legacy | None) -> None:
        self._renderer: Renderer | None = renderer
        self._guard = threading.RLock()
        """Of the state. It is never held during a frame, or a call to a screen."""
        self._changed = threading.Condition(self._guard)
        """Never entered: its `with` is Python code, in which an interrupt would strand the lock."""
        self._turn = threading.RLock()
        """Held while the renderer is in use."""
        self._queued_callers: set[object] = set()
        self._is_rendering = False
        self.is_closed = False
        self.description = renderer.description
        self._clock, self._pointer = Clock(legacy.seconds if legacy else 0), Pointer()
        self._settings = legacy.settings if legacy else Settings(())
        self._orbit = legacy.orbit if legacy else None
        self._adopt_source()
        self._is_stale = True
        """An input has changed since the latest frame began."""
        self._arrays_may_differ = self._restarts = False
        self._steps = 0
        self._error: str | None = None
        self._resumes = True
        """It plays as soon as a frame succeeds."""
        self._latest: Exposure | None = None
        self._frame_time = self._clock.seconds
        """That of the latest frame to begin."""
        self._shown = (0, self._clock.seconds, 0.0)
        """The latest frame's number, time and cost."""
        self._progress: Progress | None = None
        self._probe: Probe | None = None
        self._printout = Printout()
        self.frames = 0
        self._ends: deque[float] = deque(maxlen=64)

    def _open(self) -> Renderer:
        if self._renderer is None:
            raise ValueError(
                f"the view of `{self.description.title}` is closed; running its cell again, "
                "`close()` and a device's `reset()` each do that\nMake another with `kb.live`."
            )
        return self._renderer

    def _adopt_source(self) -> None:
        source = self._open().source
        orbit = Orbit(source.camera) if source.camera else None
        with self._guard:
            self._settings = Settings(source.controls, self._settings)
            if not (orbit and self._orbit and orbit.home == self._orbit.home):
                self._orbit = orbit

    @property
    def legacy(self) -> Legacy:
        return Legacy(self._clock.seconds, self._settings, self._orbit)

    @property
    def values(self) -> dict[str, ControlValue]:
        return dict(self._settings.values)

    @property
    def status(self) -> Status:
        latest, renderer, (frame, seconds, cost) = self._latest, self._renderer, self._shown
        accumulated, wanted = frame + 1 if renderer and renderer.accumulates else None, None
        if (progress := self._progress) is not None:
            accumulated, wanted = progress.samples, progress.wanted
        odd = (latest.nan_pixels, latest.infinite_pixels) if latest else (0, 0)
        state = self._clock.is_running, frame, seconds, cost, accumulated, wanted
        return Status(*state, *odd, self._probe, self._printout.text, self._error)

    @property
    def fps(self) -> float:
        since = time.monotonic() - _FPS_SECONDS
        ends = [end for end in list(self._ends) if end > since]
        return (len(ends) - 1) / (ends[-1] - ends[0]) if ends and ends[-1] > ends[0] else 0.0

    def announce(self, *, controls: bool = False) -> None:
        """The status has changed; with `controls`, the description or their values too."""

    def _wake(self, *, stale: bool = False) -> None:
        with self._guard:
            self._is_stale |= stale
            self._changed.notify_all()

    @contextmanager
    def _changing(self, *, stale: bool = False) -> Iterator[None]:
        with self._guard:
            yield
            self._wake(stale=stale)

    def play(self) -> None:
        with self._changing(stale=self._error is not None):
            self._resumes = self._arrays_may_differ = True
            self._run_clock(self._error is None and not self.is_closed)
        self.announce()

    def pause(self) -> None:
        with self._changing():
            self._resumes = False
            self._stop_clock()
        self.announce()

    def _run_clock(self, running: bool) -> None:
        self._clock.set(self._clock.seconds, running=running)

    def _stop_clock(self) -> None:
        """At the latest frame's time, so that a picture drawn again is of the same moment."""
        if self._clock.is_running:
            self._clock.set(self._frame_time, running=False)

    def step(self) -> None:
        self.pause()
        with self._changing():
            self._steps += 1

    def restart(self) -> None:
        with self._changing(stale=True):
            self._restarts = True

    def set_control(self, name: str, value: Any) -> None:
        self.set_controls({name: value})

    def set_controls(self, values: dict[str, Any]) -> None:
        with self._guard:
            if changes := self._settings.changes(values):
                self._settings.values.update(changes)
                self._wake(stale=True)

    def move_mouse(self, x: float, y: float, down: bool) -> None:
        with self._guard:
            matters = self._clock.is_running or down or self._pointer.is_down
            with self._changing(stale=matters and self.description.takes_mouse):
                self._pointer.move(x, y, down)

    def _move_camera(self, move: Any, *amounts: Any) -> None:
        if self._orbit is not None:
            with self._changing(stale=True):
                move(self._orbit, *amounts)

    def _rightwards(self, dx: float) -> float:
        renderer = self._renderer
        return -dx if renderer and renderer.source.is_mirrored else dx

    def orbit(self, dx: float, dy: float) -> None:
        self._move_camera(Orbit.turn, self._rightwards(dx), dy)

    def pan(self, dx: float, dy: float) -> None:
        self._move_camera(Orbit.pan, self._rightwards(dx), dy)

    def zoom(self, factor: float) -> None:
        self._move_camera(Orbit.zoom, factor)

    def reset_camera(self) -> None:
        self._move_camera(Orbit.reset)

    @property
    def camera(self) -> Camera | None:
        width, height = self.description.size
        with self._guard:
            return self._orbit.camera(width / height) if self._orbit else None

    def place_camera(self, camera: Camera) -> None:
        self._take_up_new_source()  # It may bring a camera, which would replace this one.
        if self._orbit is None:
            raise ValueError(f"`{self.description.title}` has no parameter `camera`; give it one")
        self._move_camera(Orbit.place, camera)

    def take_up_redefinitions(self) -> None:
        if (renderer := self._renderer) is not None and renderer.notice_changes():
            self._wake(stale=True)

    def cell_began(self) -> None:
        self._wake()

    def cell_ended(self, *, was_interrupted: bool) -> None:
        self.take_up_redefinitions()
        with self._changing(stale=self._error is not None and not was_interrupted):
            self._arrays_may_differ = True

    @property
    def _owes_frame(self) -> bool:
        return self._is_stale or self._steps > 0

    @property
    def _shows_draft(self) -> bool:
        return self._progress is not None and self._progress.is_draft

    @property
    def _is_moving(self) -> bool:
        renderer = self._renderer
        if renderer is None or not self._clock.is_running:
            return self._shows_draft and self._error is None
        exposed = self._arrays_may_differ or self.cell_is_running
        return renderer.moves or (exposed and renderer.source.watches_arrays)

    def _take_inputs(self, renderer: Renderer, allows_draft: bool) -> Inputs:
        with self._guard:
            if self._restarts or (self._is_stale and renderer.accumulates):
                renderer.frame = 0
            if self._restarts:
                self._clock.set(0, running=self._clock.is_running)
            elif self._steps:
                self._clock.set(self._clock.seconds + STEP_SECONDS, running=self._clock.is_running)
            mouse, (width, height) = self._pointer.take(), renderer.size
            self._is_stale = self.description.takes_mouse and not self._pointer.is_settled
            self._arrays_may_differ = self._restarts = False
            self._steps = max(self._steps - 1, 0)
            camera = self._orbit.camera(width / height) if self._orbit else None
            self._frame_time = self._clock.seconds
            return Inputs(self._frame_time, mouse, camera, self.values, allows_draft)

    def _advance(self, *, shrink: int = 1, budget: float = 0, observer: Any = None) -> Exposure:
        """The turn must be held. A page gives a `budget`, the seconds to accumulate for."""
        renderer, deadline = self._open(), time.monotonic() + budget
        if self._is_rendering:
            raise RuntimeError("a view's own function cannot ask it for a frame")
        self._is_rendering, inputs = True, None
        try:
            if renderer.is_outdated or self._restarts:
                renderer.rebuild(afresh=self._restarts)
                self._adopt_source()
            beside_a_cell = self.cell_is_running and not self._queued_callers
            self._is_stale |= renderer.has_changed()
            while True:
                inputs = self._take_inputs(renderer, allows_draft=budget > 0)
                renderer.render(inputs, observer, beside_a_cell=beside_a_cell)
                self.frames += 1
                is_late = time.monotonic() + renderer.seconds > deadline
                if is_late or self._owes_frame or not (renderer.accumulates and self._is_moving):
                    break
            exposure = renderer.develop(shrink)
        except BaseException as error:
            if inputs is None:
                self._is_stale = False  # Otherwise it is a change that came during the frame.
            self._fail(error)
            raise
        finally:
            self._is_rendering = False
        self._succeed(renderer, exposure, inputs.time)
        return exposure

    def _succeed(self, renderer: Renderer, exposure: Exposure, seconds: float) -> None:
        for device in renderer.devices:
            device._dependants.add(self)
        description = renderer.description
        with self._guard:
            if self._renderer is None:
                return
            self._latest, self._shown = exposure, (renderer.frame - 1, seconds, renderer.seconds)
            self._progress = renderer.source.progress
            self._ends.append(time.monotonic())
            is_news = self._error is not None or description != self.description
            self._error, self.description = None, description
            self._run_clock(self._resumes and not self.is_closed)
        if is_news:
            self.announce(controls=True)

    def _fail(self, error: BaseException) -> None:
        text = explained(error)
        with self._guard:
            self._error, self._steps = text, 0
            self._stop_clock()
        self.announce()

    @contextmanager
    def on_this_thread(self) -> Iterator[None]:
        """Takes the renderer, ahead of a stream that would never let go of it."""
        self._open()
        wait_for_launches()  # The caller's own fault is not the view's.
        caller = object()
        try:
            self._queued_callers.add(caller)
            with self._turn:
                self.take_up_redefinitions()
                yield
        finally:
            self._queued_callers.discard(caller)
            self._wake()

    def start(self, observer: Any) -> None:
        for other in list(self.everyone):
            if (renderer := other._renderer) is not None:
                renderer.leave_name_to(self._open().given)
        with self.on_this_thread():
            self._advance(observer=observer)
        self.everyone.add(self)

    def bring_up_to_date(self) -> Exposure:
        """A picture of the present, with all its pixels."""
        with self.on_this_thread():
            renderer = self._open()
            is_live = self._clock.is_running if renderer.moves else renderer.source.watches_arrays
            if self._owes_frame or is_live or self._shows_draft or self._error is not None:
                self._advance()
            return self._in_full()

    def refined(self) -> Exposure:
        """The same, but one that is playing and averages first gets enough samples for a still."""
        with self.on_this_thread():
            self.bring_up_to_date()
            if self._clock.is_running:
                self._refine()
            return self._in_full()

    def _refine(self) -> None:
        deadline = time.monotonic() + _STILL_SECONDS
        while self._open().moves and time.monotonic() < deadline:
            if (self.status.accumulated or _STILL_SAMPLES) >= _STILL_SAMPLES:
                break
            self._advance()

    def snapshot(self) -> Exposure:
        return self.bring_up_to_date() if self._progress is None else self.refined()

    def _in_full(self) -> Exposure:
        latest = self._latest
        return latest if latest and latest.shrink == 1 else self._open().develop()

    @contextmanager
    def timed_by_hand(self, seconds: float) -> Iterator[Callable[[float], Any]]:
        """Gives a function that renders any moment of the next `seconds`."""
        with self.on_this_thread():
            resumes = self._resumes
            self.pause()
            start = self._clock.seconds

            def render(later: float) -> Any:
                self._clock.set(start + later, running=False)
                self._advance()
                if later == 0 and self._progress is not None:
                    self._refine()
                return self._in_full().pixels().copy()

            try:
                yield render
                self._clock.set(start + seconds, running=False)
                self._frame_time = self._clock.seconds
            finally:
                if resumes:
                    self.play()

    def set_from_code(self, values: dict[str, Any]) -> None:
        if values.keys() - self._settings.controls.keys():
            self._take_up_new_source()  # It may have that control.
        self.set_controls(values)
        self.announce(controls=True)

    def _take_up_new_source(self) -> None:
        self.take_up_redefinitions()
        if self._open().is_outdated:
            self.bring_up_to_date()
