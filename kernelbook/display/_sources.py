"""What makes a view's frames, and how its parameters get their values."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from kernelbook.display._controls import checked_value, control_for, is_control
from kernelbook.display._inputs import Inputs
from kernelbook.display._screen import Control
from kernelbook.lang._camera import Camera
from kernelbook.lang._types import vec3, vec4
from kernelbook.runtime._device import Device
from kernelbook.runtime._pins import Pins

Size = tuple[int, int]
USUAL_SIZE = 640, 360
_FILLED = ("time", "frame", "mouse", "camera")
EMPTY = inspect.Parameter.empty


@dataclass(frozen=True)
class Request:
    """What `kb.live` was asked for."""

    size: Size | None
    arguments: Mapping[str, Any]
    caller: Any
    """Has the `f_code` and `f_lasti` of the call, which errors give as the launch's place."""
    variables: Mapping[str, Any]
    """With `--live`, these stand in for arguments that are left out."""


@dataclass(frozen=True)
class Progress:
    samples: int
    """Those of each pixel in the latest frame."""
    wanted: int
    is_draft: bool = False
    """The latest frame was enlarged from fewer pixels."""

    @property
    def is_complete(self) -> bool:
        return self.samples >= self.wanted and not self.is_draft


class Source(ABC):
    title: str
    device: Device
    size: Size | None
    """None if each frame has its own."""
    controls: tuple[Control, ...] = ()
    filled: frozenset[str] = frozenset()
    """Those of `time`, `frame`, `mouse` and `camera` that it takes."""
    camera: Camera | None = None
    watches_arrays = False
    """Cells may change what it shows."""
    sets_constants = False
    """It may itself change the globals that its kernels read."""
    follows_objects = False
    """What `has_changed` looks at may change at any time, and not only by a definition."""
    is_mirrored = False
    """Its picture has left and right swapped."""
    progress: Progress | None = None
    """Only for a source that averages samples itself, and knows when to start again."""

    @abstractmethod
    def render(self, inputs: Inputs, frame: int) -> Any:
        """A host or device array."""

    def moves(self, pins: Pins) -> bool:
        """Whether a frame may differ from the one before, when nobody has touched anything."""
        return True

    def has_changed(self) -> bool:
        """Whether something that the latest frame used has been redefined. Any thread may ask."""
        return False

    def note_changes(self) -> bool:
        """Called before each frame. Whether earlier frames showed other objects than it will."""
        return False

    def is_outdated(self) -> bool:
        """Whether it has to be made again."""
        return False


class CalledSource(Source):
    """Sorts parameters into those that are filled in, those with controls, and the rest."""

    _looked_up: dict[str, Any]

    def _sort(
        self, parameters: Mapping[str, Any], types: Mapping[str, Any], request: Request
    ) -> dict[str, Any]:
        """Returns the rest."""
        given, controls, filled, fixed = request.arguments, [], set(), {}
        self._variables, self._looked_up = request.variables, {}
        for name, parameter in parameters.items():
            value = given.get(name, parameter.default)
            if name == "camera" and isinstance(request.variables.get(name), Camera):
                value = self._look_up(name, value)
            if name == "camera" and isinstance(value, Camera):
                self.camera = value
                filled.add(name)
            elif name in _FILLED and name not in given and not is_control(value):
                filled.add(name)
            elif control := _control(name, parameter.default, given, types.get(name)):
                controls.append(control)
            elif (value := self._look_up(name, value)) is EMPTY:
                how = "Define a variable of that name" if request.variables else f"Pass `{name}=…`"
                raise TypeError(
                    f"`{self.title}` needs an argument `{name}`\n"
                    f"{how}, or give it a default such as `kb.slider(1.0, 0, 2)`."
                )
            elif is_control(value) and (control := control_for(name, value, types.get(name))):
                controls.append(control)
            else:
                fixed[name] = value
        if "camera" in filled and self.camera is None:
            self.camera = Camera()
        self.controls, self.filled, self._types = tuple(controls), frozenset(filled), types
        return fixed

    def _look_up(self, name: str, otherwise: Any) -> Any:
        self._looked_up[name] = self._variables.get(name, EMPTY)
        return self._variables.get(name, otherwise)

    def is_outdated(self) -> bool:
        now = self._variables
        return any(now.get(name, was) is not was for name, was in self._looked_up.items())

    def _kernels_move(self, pins: Pins) -> bool:
        compiled = (each for c in pins.compiled() for each in list(c.specialisations.values()))
        is_timed = not self.filled.isdisjoint(("time", "frame"))
        return is_timed or any(each.read & each.written for each in compiled)

    def _changing(self, inputs: Inputs, frame: int) -> dict[str, Any]:
        known = {
            "time": inputs.time,
            "frame": frame,
            "mouse": inputs.mouse,
            "camera": inputs.camera,
        }
        values = {name: known[name] for name in self.filled}
        for control in self.controls:
            value: Any = inputs.values.get(control.name, control.default)
            if control.kind == "colour":
                has_alpha = self._types.get(control.name) == vec4._ir_type
                value = vec4(*value, 1) if has_alpha else vec3(*value)
            values[control.name] = value
        return values


def _control(name: str, default: Any, given: Mapping[str, Any], declared: Any) -> Control | None:
    """An argument for a parameter that has a control says where that starts."""
    if name in given and is_control(given[name]):
        return control_for(name, given[name], declared)
    control = control_for(name, default, declared)
    if control is None or name not in given:
        return control
    return replace(control, default=checked_value(control, given[name]))
