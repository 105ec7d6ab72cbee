"""What a view gives its source for each frame: the clock, the mouse and the camera."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass

import numpy as np

from kernelbook.display._screen import ControlValue
from kernelbook.lang._camera import Camera, check_camera
from kernelbook.lang._struct import struct

_NEAREST_POLE = 0.02
_ZOOM_RANGE = 1e4


@struct
class Mouse:
    """In pixels from the top left. `dx` and `dy` are the movement since the frame before."""

    x: float
    y: float
    down: bool
    dx: float
    dy: float


@dataclass(frozen=True)
class Inputs:
    time: float
    mouse: Mouse
    camera: Camera | None
    values: dict[str, ControlValue]
    allows_draft: bool
    """The frame is for a page, where another will follow it."""


class Clock:
    def __init__(self, seconds: float = 0) -> None:
        self._seconds = float(seconds)
        self._started: float | None = None

    @property
    def is_running(self) -> bool:
        return self._started is not None

    @property
    def seconds(self) -> float:
        started = self._started
        return self._seconds + (0 if started is None else time.monotonic() - started)

    def set(self, seconds: float, *, running: bool) -> None:
        self._seconds, self._started = float(seconds), time.monotonic() if running else None


class Pointer:
    def __init__(self) -> None:
        self._now = self._seen = (0.0, 0.0)
        self.is_down = False
        self._clicked = self._is_placed = self._gave_motion = False

    def move(self, x: float, y: float, down: bool) -> None:
        pressed = down and not self.is_down
        if pressed or not self._is_placed:
            self._seen = x, y  # A finger lands; it has not swept here.
        self._now, self.is_down, self._is_placed = (x, y), down, True
        self._clicked |= pressed

    @property
    def is_settled(self) -> bool:
        """Whether another frame would see the mouse as the last one did."""
        return not self._gave_motion

    def take(self) -> Mouse:
        """A click that fell between two frames is still seen by one."""
        (x, y), (seen_x, seen_y) = self._now, self._seen
        down = self.is_down or self._clicked
        self._gave_motion = down != self.is_down or self._now != self._seen
        self._seen, self._clicked = self._now, False
        return Mouse(x, y, down, x - seen_x, y - seen_y)  # type: ignore[call-arg]


class Orbit:
    """Moves a camera around its target. It computes in float64, so that turns do not drift."""

    def __init__(self, home: Camera) -> None:
        check_camera(home)
        self.home = (*map(tuple, (home.position, home.target, home.up)), float(home.fov))
        self.reset()
        self._first_distance = float(np.linalg.norm(self._offset))

    def reset(self) -> None:
        position, self._target, up = (np.array(part, float) for part in self.home[:3])
        self._offset, self._up = position - self._target, up / (np.linalg.norm(up) or 1)
        self._fov: float = self.home[3]  # type: ignore[assignment]

    def place(self, camera: Camera) -> None:
        """Goes there, and keeps its home."""
        there = Orbit(camera)
        self._offset, self._target = there._offset, there._target
        self._up, self._fov = there._up, there._fov

    def _axes(self) -> tuple[float, np.ndarray, np.ndarray]:
        right = np.cross(self._up, self._offset)
        right /= np.linalg.norm(right)
        return float(np.linalg.norm(self._offset)), right, np.cross(right, self._up)

    def turn(self, dx: float, dy: float) -> None:
        """The scene follows the pointer: one picture's height is half a turn."""
        distance, right, level = self._axes()
        polar = math.acos(np.clip(self._offset @ self._up / distance, -1, 1)) - math.pi * dy
        polar = min(max(polar, _NEAREST_POLE), math.pi - _NEAREST_POLE)
        around = level * math.cos(math.pi * dx) - right * math.sin(math.pi * dx)
        self._offset = distance * (around * math.sin(polar) + self._up * math.cos(polar))

    def pan(self, dx: float, dy: float) -> None:
        distance, right, _ = self._axes()
        upward = np.cross(self._offset / distance, right)
        height = 2 * distance * math.tan(math.radians(self._fov) / 2)
        self._target = self._target + height * (upward * dy - right * dx)

    def zoom(self, factor: float) -> None:
        distance, first = self._axes()[0], self._first_distance
        wanted = min(max(distance * factor, first / _ZOOM_RANGE), first * _ZOOM_RANGE)
        self._offset = self._offset * (wanted / distance)

    def camera(self, aspect: float) -> Camera:
        parts = self._target + self._offset, self._target, self._up, self._fov, aspect
        return Camera(*parts)  # type: ignore[call-arg]
