"""The widgets of one live view: the picture, and an ipywidgets control for each parameter."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

import ipywidgets
from traitlets import Unicode

from kernelbook.display._screen import Control, ControlValue
from kernelbook.notebook._fixed_widget import MessagingWidget, bundled


class Canvas(MessagingWidget):
    _esm = bundled("viewer.js")
    _css = bundled("viewer.css")
    viewer = Unicode().tag(sync=True)
    """Also the id by which the page finds this widget's model."""
    subshell = Unicode().tag(sync=True)


class Widgets:
    """`on_change(name, value)` serves front ends in which the viewer cannot reach the controls."""

    def __init__(self, viewer: str, subshell: str, on_change: Callable[[str, Any], Any]) -> None:
        self._on_change = on_change
        self._lock = threading.RLock()
        self._is_mirroring = False
        self._controls: dict[Control, Any] = {}
        # One layout for all, as each costs a comm. The style sheet does the laying out.
        self._layout = ipywidgets.Layout()
        self.canvas = Canvas(model_id=viewer, viewer=viewer, subshell=subshell, layout=self._layout)
        self._panel = ipywidgets.Box(layout=self._layout, _dom_classes=["kb-controls"])
        self.root = ipywidgets.Box(
            [self.canvas, self._panel], layout=self._layout, _dom_classes=["kb-view"]
        )

    @property
    def control_models(self) -> dict[str, str]:
        with self._lock:
            return {control.name: widget.model_id for control, widget in self._controls.items()}

    def note(self, name: str, value: ControlValue) -> None:
        """A page has set it, past the widget. An answer would pull back a handle that moves on."""
        with self._mirroring():
            for control, widget in self._controls.items():
                if control.name == name:
                    with widget._lock_property(value=_for_page(value)):
                        widget.value = _for_page(value)

    @contextmanager
    def _mirroring(self) -> Iterator[None]:
        with self._lock:
            self._is_mirroring = True
            try:
                yield
            finally:
                self._is_mirroring = False

    def mirror(
        self, controls: tuple[Control, ...], values: dict[str, ControlValue], *, resend: bool
    ) -> None:
        """Makes the widgets show these controls and values."""
        with self._mirroring():
            if self.root.comm is None:
                return
            old, self._controls = self._controls, {}
            for control in controls:
                value = _for_page(values.get(control.name, control.default))
                widget = old.pop(control, None) or self._make(control, value)
                if resend and widget.value == value:
                    widget.send_state("value")
                widget.value, self._controls[control] = value, widget
            self._panel.children = tuple(self._controls.values())
            _close_controls(old)

    def _make(self, control: Control, value: Any) -> Any:
        options = {"value": value, "layout": self._layout, **_label(control.label)}
        span = {"min": control.low, "max": control.high, "step": control.step}
        if control.kind == "bool":
            widget = ipywidgets.Checkbox(indent=False, **options)
        elif control.kind == "colour":
            widget = ipywidgets.ColorPicker(concise=True, **options)
        elif control.kind == "int":
            widget = ipywidgets.IntSlider(**span, **options)
        else:
            widget = ipywidgets.FloatSlider(readout_format=_format(control), **span, **options)

        def changed(change: Any) -> None:
            if not self._is_mirroring:
                self._on_change(control.name, change["new"])

        widget.observe(changed, "value")
        return widget

    def close(self) -> None:
        with self._lock:
            for widget in (self.root, self._panel, self.canvas):
                widget.close()
            _close_controls(self._controls)
            self._layout.close()
            self._controls = {}


def _close_controls(controls: dict[Control, Any]) -> None:
    for widget in controls.values():
        widget.close()
        widget.style.close()


def _label(text: str) -> dict[str, Any]:
    """ipywidgets runs MathJax over a label, which finds no formula that spans elements."""
    if not {"$", "\\"} & set(text):
        return {"description": text, "tooltip": text}
    html = escape(text).replace("$", "<span>&#36;</span>").replace("\\", "<span>&#92;</span>")
    return {"description": html, "description_allow_html": True, "tooltip": text}


def _format(control: Control) -> str:
    """Enough digits to tell one step from the next."""
    largest = max(-control.low, control.high)
    first, last = (math.floor(math.log10(each)) for each in (largest, control.step))
    if last >= -5 and largest < 1e6:
        return f".{max(0, -last)}f"
    return f".{min(max(first - last, 1), 15)}e"


def _for_page(value: ControlValue) -> Any:
    if isinstance(value, tuple):
        return "#" + "".join(f"{round(255 * min(max(each, 0), 1)):02x}" for each in value)
    return value


def from_page(control: Control, current: ControlValue, value: Any) -> Any:
    """What a widget's value means for its parameter. The player checks the result."""
    if control.kind in ("float", "int") and type(value) in (int, float) and abs(value) < 1e308:
        slack = 1e-9 * (control.high - control.low)
        # A slider rounds what it is given to its steps, and reports that as a change.
        if not isinstance(current, tuple) and abs(value - current) <= 0.5001 * control.step:
            return current
        if control.low - slack <= value <= control.high + slack:
            return min(max(value, control.low), control.high)
    return value
