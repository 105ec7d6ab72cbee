"""`kb.slider` and `kb.color`: defaults that are plain values, and become controls in a view."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from kernelbook.display._screen import Control, ControlValue
from kernelbook.ir._types import BOOL, Scalar
from kernelbook.lang._types import vec3

_FEWEST_STEPS = 200


class _Slider:
    _low: float
    _high: float
    _step: float | None
    _label: str | None


class _FloatSlider(_Slider, float):
    pass


class _IntSlider(_Slider, int):
    pass


class _Colour(vec3):  # type: ignore[misc]
    def __repr__(self) -> str:
        return repr(vec3(self))


def slider(
    value: float, low: float, high: float, step: float | None = None, label: str | None = None
) -> Any:
    """A number that a live view shows as a slider. Elsewhere it is simply `value`.

    It moves in whole steps if its parameter is an integer, or has no annotation and these are.
    """
    given = {"value": value, "low": low, "high": high} | ({} if step is None else {"step": step})
    for name, number in given.items():
        _check_number(number, f"`{name}` of a slider")
    if not (low < high and low <= value <= high and math.isfinite(float(high) - float(low))):
        raise ValueError(
            f"a slider needs low ≤ value ≤ high and low < high, not {value}, {low}, {high}\n"
            "Write `kb.slider(value, low, high)`."
        )
    if step is not None and step <= 0:
        raise ValueError(f"`step` of a slider must be positive, not {step}")
    is_whole = all(isinstance(number, Integral) for number in given.values())
    made = _IntSlider(value) if is_whole else _FloatSlider(value)
    made._low, made._high, made._step, made._label = low, high, step, _checked_label(label)
    return made


def color(*value: Any, label: str | None = None) -> Any:
    """A `vec3` that a live view shows as a colour picker.

    Give it red, green and blue from 0 to 1, or a CSS colour such as "#ff8800" or "teal".
    """
    parts = value[0] if len(value) == 1 else value
    if isinstance(parts, str):
        from PIL.ImageColor import getrgb

        try:
            parts = [byte / 255 for byte in getrgb(parts)[:3]]
        except ValueError:
            raise ValueError(
                f'{parts!r} is not a colour; write one such as "#ff8800" or "teal"'
            ) from None
    made = _Colour(_colour(parts, "a colour"))
    made._label = _checked_label(label)
    return made


def _checked_label(label: Any) -> str | None:
    if not isinstance(label, str | None):
        raise TypeError(f"`label` must be a string, not {label!r}")
    return label


def _check_number(number: Any, what: str) -> None:
    if isinstance(number, bool) or not isinstance(number, Real):
        raise TypeError(f"{what} must be a number, not {number!r}")
    if not (abs(number) < 1 << 64 if isinstance(number, int) else math.isfinite(number)):
        raise ValueError(f"{what} must be finite, not {number}")


def _colour(parts: Any, what: str) -> tuple[float, float, float]:
    if isinstance(parts, str) or not np.iterable(parts) or len(parts := list(parts)) != 3:
        raise TypeError(f"{what} needs red, green and blue, not {parts!r}")
    for part in parts:
        _check_number(part, f"each part of {what}")
        if not 0 <= part <= 1:
            raise ValueError(f"the parts of {what} run from 0 to 1, not to {part}; divide by 255")
    red, green, blue = map(float, parts)
    return red, green, blue


def is_control(value: Any) -> bool:
    """Arithmetic on a colour keeps its class, but not its label."""
    return isinstance(value, _Slider) or (isinstance(value, _Colour) and "_label" in vars(value))


def control_for(name: str, default: Any, declared: Any) -> Control | None:
    """The control for a parameter with this default and, if it has one, this type."""
    if isinstance(default, bool | np.bool_):
        return Control(name, name, "bool", bool(default))
    if not is_control(default):
        return None
    label = name if default._label is None else default._label
    if isinstance(default, _Colour):
        return Control(name, label, "colour", _colour(default, f"`{name}`"))
    is_whole = isinstance(default, int)
    if isinstance(declared, Scalar) and declared is not BOOL:
        is_whole = not declared.is_float
    low, high, step = default._low, default._high, default._step
    if not is_whole:
        step = step or 10.0 ** math.floor(math.log10(high - low) - math.log10(_FEWEST_STEPS))
        return Control(name, label, "float", float(default), float(low), float(high), float(step))
    if any(number % 1 for number in (default, low, high, step or 1)):
        raise TypeError(
            f"parameter `{name}` is {declared}, but its slider has fractions; make it an f32"
        )
    return Control(name, label, "int", int(default), int(low), int(high), int(step or 1))


def checked_value(control: Control, value: Any) -> ControlValue:
    what = f"`{control.name}`"
    if control.kind == "colour":
        return _colour(color(value) if isinstance(value, str) else value, what)
    if control.kind == "bool":
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{what} must be True or False, not {value!r}")
        return bool(value)
    _check_number(value, what)
    if control.kind == "int" and value % 1:
        raise TypeError(f"{what} must be a whole number, not {value}")
    if not control.low <= value <= control.high:
        raise ValueError(f"{what} runs from {control.low} to {control.high}, not to {value}")
    return int(value) if control.kind == "int" else float(value)


class Settings:
    """The controls of a view, and where they stand."""

    def __init__(self, controls: tuple[Control, ...], earlier: Settings | None = None) -> None:
        """An earlier value stays unless the code now gives another default, or excludes it."""
        self.controls = {control.name: control for control in controls}
        self.values = {control.name: control.default for control in controls}
        for name, old in earlier.controls.items() if earlier else ():
            new = self.controls.get(name)
            if earlier and new and (new.kind, new.default) == (old.kind, old.default):
                value = earlier.values[name]
                if isinstance(value, tuple) or new.low <= value <= new.high:
                    self.values[name] = value

    def changes(self, values: dict[str, Any]) -> dict[str, ControlValue]:
        """Those of `values` that are new, checked."""
        for name in values:
            if name not in self.controls:
                known = ", ".join(self.controls) or "none"
                raise ValueError(f"this view has no control `{name}`; it has {known}")
        checked = {name: checked_value(self.controls[name], v) for name, v in values.items()}
        return {name: value for name, value in checked.items() if value != self.values[name]}
