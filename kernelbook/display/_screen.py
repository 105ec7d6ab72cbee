"""What a live view tells whatever displays it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Protocol

ControlValue = bool | int | float | tuple[float, float, float]
"""A colour is red, green and blue from 0 to 1."""


@dataclass(frozen=True)
class Control:
    name: str
    label: str
    kind: Literal["float", "int", "bool", "colour"]
    default: ControlValue
    low: float = 0
    high: float = 1
    step: float = 1


@dataclass(frozen=True)
class Description:
    """What changes only when the source is redefined, or returns another shape."""

    title: str
    device: str
    size: tuple[int, int]
    takes_mouse: bool
    takes_camera: bool
    controls: tuple[Control, ...]


@dataclass(frozen=True)
class Probe:
    """A pixel as the source made it, before any colour map."""

    x: int
    y: int
    values: tuple[str, ...]
    """One for each channel, as text, because JSON has no NaN."""


@dataclass(frozen=True)
class Status:
    playing: bool
    frame: int
    time: float
    kernel_seconds: float
    accumulated: int | None
    wanted_samples: int | None
    """Where `accumulated` counts a scene's samples, the number at which it stops."""
    nan_pixels: int
    infinite_pixels: int
    probe: Probe | None
    printed: str
    """The first lines of the latest frame that printed."""
    error: str | None


@dataclass(frozen=True)
class Picture:
    number: int
    """It rises. The screen gives it to `Player.painted`."""
    data: bytes
    mime: Literal["image/jpeg", "image/png"]
    """A JPEG may have fewer pixels than the view. A PNG is lossless, and has them all."""
    was_requested: bool = False
    """It answers `Player.request_lossless`."""


class Screen(Protocol):
    """Its methods are called from any thread, and must return quickly."""

    def describe(self, description: Description, values: dict[str, ControlValue]) -> None:
        """The view has another size or other controls, or code has set a control."""

    def show(self, picture: Picture, status: Status) -> None: ...

    def update(self, status: Status) -> None:
        """The status changed with no new picture."""

    def close(self) -> None:
        """The view has closed, and this is the last call. `Player.still` still works in it."""
