"""Streams a view to a screen. While one frame renders, those before it download and encode."""

from __future__ import annotations

import atexit
import itertools
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from kernelbook.backends._host import return_freed_memory
from kernelbook.display._darkroom import Exposure
from kernelbook.display._encodings import jpeg_of, png_of
from kernelbook.display._link import Link
from kernelbook.display._pixels import Pixels
from kernelbook.display._playback import Legacy, Playback
from kernelbook.display._renderer import Renderer
from kernelbook.display._screen import Picture, Screen
from kernelbook.display._show import Still, still_of
from kernelbook.display._workers import Encoders, RenderThread
from kernelbook.runtime._locking import try_holding
from kernelbook.runtime._recording import Origin, here
from kernelbook.runtime._session import background

_SETTLING_SECONDS = 0.25
"""A picture that has stood for this long is sent without loss."""
_ACCUMULATING_SECONDS = 0.012
_LOOKING_SECONDS, _LOOKING_SECONDS_IN_A_CELL = 0.25, 1 / 60
"""Between looks at a scene or an accel, which tell nobody when they change."""
_STUCK_SECONDS = 2
_CLOSING_SECONDS = 1

_Job = Callable[[], None]


def _rest(unchanged_seconds: float, is_watched: bool) -> float:
    """The pause between frames that come out the same. Their source may yet have hidden state."""
    if unchanged_seconds < 1:
        return 1 / 60
    return min(unchanged_seconds / 4, 0.25 if is_watched else 2)


class Player(Playback):
    def __init__(self, renderer: Renderer, legacy: Legacy | None) -> None:
        super().__init__(renderer, legacy)
        self._screen: Screen | None = None
        self._workers: tuple[RenderThread, Encoders] | None = None
        self._link, self._numbers = Link(), itertools.count(1)
        self.acknowledges_while_busy = False
        self.sent = 0
        self.is_visible = self._wants_lossless = self._has_lossless = False
        self._offered: Exposure | None = None
        """The latest that went to an encoder."""
        self._sharp: Exposure | None = None
        """The one that was sent without loss, until another picture follows."""
        self._sending = threading.Lock()
        self._resends = False
        self._newest_shown = self._encoding = 0
        self._differed_at = self._began_at = self._looked_at = 0.0
        self._repeats = False
        self._hover: tuple[int, int] | None = None
        self._owes_probe = False

    def attach(self, screen: Screen) -> None:
        with self._guard:
            self._open()
            self._screen = screen
        self.announce(controls=True)

    def announce(self, *, controls: bool = False) -> None:
        if (screen := self._screen) is not None and not self.is_closed:
            if controls:
                screen.describe(self.description, self.values)
            screen.update(self.status)

    def watch(self, visible: bool) -> None:
        with self._changing():
            self.is_visible = visible
            if visible and not self.is_closed:
                self._link.forget()
                self._resends, self._repeats = True, False
                self._workers = self._workers or (RenderThread(self._serve), Encoders())

    def painted(self, number: int) -> None:
        with self._changing():
            self._link.painted(number, time.monotonic())

    def hover(self, x: float | None, y: float | None) -> None:
        with self._changing():
            self._hover = None if x is None or y is None else (math.floor(x), math.floor(y))
            self._owes_probe = True

    def request_lossless(self) -> None:
        with self._changing():
            self._wants_lossless = True

    def restart(self) -> None:
        super().restart()
        self._interrupt(_STUCK_SECONDS)

    def cell_began(self) -> None:
        self._rest_less()
        super().cell_began()

    def cell_ended(self, *, was_interrupted: bool) -> None:
        self._rest_less()
        super().cell_ended(was_interrupted=was_interrupted)
        if was_interrupted:
            self._interrupt(_STUCK_SECONDS / 2)

    def _rest_less(self) -> None:
        self._differed_at = max(self._differed_at, time.monotonic() - 1)

    def _interrupt(self, if_busy_for: float) -> None:
        if self._workers is not None:
            self._workers[0].interrupt(if_busy_for=if_busy_for)

    def finish_frame(self, *, end_if_stuck: bool = False) -> None:
        while not try_holding(self._turn, lambda: True, 0.1):
            if end_if_stuck:
                self._interrupt(_STUCK_SECONDS)

    def still(self) -> Still:
        sharp = self._sharp if self._latest is self._offered and not self._encoding else None
        if (exposure := sharp or self._latest) is None:
            self._open()
        assert exposure is not None
        colours = exposure.pixels()[..., :3]
        for axis in (0, 1):
            colours = colours.repeat(exposure.shrink, axis)
        width, height = self.description.size
        return still_of(Pixels(colours[:height, :width], np.zeros((0, 0), bool)))

    def close(self) -> None:
        with self._changing():
            if self.is_closed:
                return
            self.is_closed = True
            self._run_clock(False)
        self.everyone.discard(self)
        try:
            if self._workers is not None:
                self._workers[0].close(_CLOSING_SECONDS)
                self._workers[1].close()
            if self._screen is not None:
                self._screen.close()
        finally:
            with self._guard:
                self._open().close()
                self._renderer = self._latest = self._offered = self._sharp = None
                self._screen = self._workers = None
            return_freed_memory()

    def _serve(self, thread: RenderThread) -> None:
        background.write = self._printout.write
        here.origin = Origin(f"view of {self.description.title}", is_view=True)
        while (job := self._next_job()) is not None:
            self._printout.begin()
            # `_advance` has recorded the error, for the screen to show.
            with suppress(BaseException), self._turn, thread.interruptible():
                job()
            thread.recover()

    def _next_job(self) -> _Job | None:
        if not self.cell_is_running:
            with suppress(Exception):  # The frame will meet the same error, and show it.
                self.take_up_redefinitions()
        with self._guard:
            while not self.is_closed:
                if not self.is_visible or self._queued_callers:
                    self._changed.wait()
                    continue
                waits = list(self._waits(time.monotonic()))
                if ready := [job for wait, job in waits if wait <= 0]:
                    return ready[0]
                self._changed.wait(min((wait for wait, _ in waits), default=None))
        return None

    def _waits(self, now: float) -> list[tuple[float, _Job]]:
        """The jobs that are due, the most urgent first, and the seconds until each may start."""
        waits: list[tuple[float | None, _Job]] = []
        is_blind = self.cell_is_running and not self.acknowledges_while_busy
        room = self._link.wait(now, is_blind=is_blind)
        is_unsent = self._resends or self._latest is not self._offered
        is_settled = not (self._owes_frame or is_unsent or self._encoding)
        if self._wants_lossless:
            waits.append((0, self._send_lossless))
        if self._owes_frame:
            waits.append((room, self._send_frame))
        elif is_unsent:
            waits.append((room, self._send_again))
        elif self._is_moving:
            unchanged = self._began_at - self._differed_at
            may_rest = self._repeats and self._progress is None  # A scene comes to its own end.
            rest = _rest(unchanged, self.cell_is_running) if may_rest else 0
            wait = None if room is None else max(room, self._began_at + rest - now)
            waits.append((wait, self._send_frame))
        if self._owes_probe:
            waits.append((0, self._send_probe))
        if not self._owes_frame and self._open().source.follows_objects:
            pause = _LOOKING_SECONDS_IN_A_CELL if self.cell_is_running else _LOOKING_SECONDS
            waits.insert(0, (self._looked_at + pause - now, self._look_for_changes))
        if is_settled and not self._has_lossless and (self._repeats or not self._is_moving):
            waits.insert(0, (self._differed_at + _SETTLING_SECONDS - now, self._send_lossless))
        return [(wait, job) for wait, job in waits if wait is not None]

    def _look_for_changes(self) -> None:
        try:
            if self._open().has_changed():
                self._wake(stale=True)
        finally:
            self._looked_at = time.monotonic()

    def _send_frame(self) -> None:
        self._send(partial(self._advance, shrink=self._link.shrink, budget=_ACCUMULATING_SECONDS))

    def _send_again(self) -> None:
        self._resends, self._offered = False, None
        try:
            self._send(lambda: self._latest)
        finally:
            self._offered = self._latest

    def _send(self, make: Callable[[], Exposure | None]) -> None:
        with self._guard:
            number, self._began_at = next(self._numbers), time.monotonic()
            self._link.began(number, self._began_at)
        try:
            exposure = make()
            self._read_probe()
            with self._guard:
                assert exposure is not None and self._workers is not None
                before = None if self._resends else self._offered
                self._offered, self._resends = exposure, False
                self._encoding += 1
                self._workers[1].submit(partial(self._encode, number, exposure, before))
        except BaseException:
            with self._guard:
                self._link.dropped(number)
            raise

    def _encode(self, number: int, exposure: Exposure, before: Exposure | None) -> None:
        picture = None
        try:
            self._repeats = before is not None and exposure.looks_like(before)
            if not self._repeats:
                picture = Picture(number, jpeg_of(exposure, self._link.quality), "image/jpeg")
        except Exception as error:
            self._fail(error)
        with self._sending:
            with self._changing():
                self._encoding -= 1
                if picture is None or number < self._newest_shown:
                    picture = None
                    self._link.dropped(number)
                else:
                    self._differed_at, self._newest_shown = time.monotonic(), number
                    self._has_lossless, self._sharp = False, None
                    self._link.sent(number, len(picture.data), self._differed_at)
            if picture is None:
                self.announce()
            else:
                self._show(picture)

    def _show(self, picture: Picture) -> None:
        if (screen := self._screen) is not None and not self.is_closed:
            status = self.status
            screen.show(picture, status)
            self.sent += 1
            if self.status.playing != status.playing:
                self.announce()  # The news of a pause may have been overtaken.

    def _send_lossless(self) -> None:
        with self._guard:
            was_requested, self._wants_lossless = self._wants_lossless, False
            self._has_lossless = True
        try:
            exposure = self._in_full()
        except Exception as error:
            self._fail(error)
            return
        self._sharp, number = exposure, next(self._numbers)

        def encode() -> None:
            picture = Picture(number, png_of(exposure), "image/png", was_requested)
            with self._sending:
                if number > self._newest_shown or was_requested:
                    self._newest_shown = max(number, self._newest_shown)
                    self._show(picture)

        assert self._workers is not None
        self._workers[1].submit(encode)

    def _read_probe(self) -> None:
        self._owes_probe, place, probe = False, self._hover, None
        if place is not None:
            with suppress(ValueError):  # The function's array has been freed since.
                probe = self._open().probe(*place)
        self._probe = probe

    def _send_probe(self) -> None:
        self._read_probe()
        self.announce()


@atexit.register
def _close_all() -> None:
    """A thread that is still launching would meet drivers that are being torn down."""
    for player in list(Player.everyone):
        assert isinstance(player, Player)
        player._screen = None
        player.close()
