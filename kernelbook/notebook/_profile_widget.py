"""A profile's widget. Pages ask for its data, which would bloat a notebook as widget state."""

from __future__ import annotations

import json
from typing import Any

from kernelbook.notebook._fixed_widget import FixedWidget, bundled
from kernelbook.notebook._profile_still import as_html, as_text, gutter_metadata
from kernelbook.notebook._static_twin import show_with_still
from kernelbook.profiler._data import ProfileData
from kernelbook.profiler._report import Report, report_of

_STILL_BYTES = 240_000
"""With the widget's code, which nbclient saves too, a notebook grows by under 300 kB."""


class ProfileWidget(FixedWidget):
    _esm = bundled("profile.js")
    _css = bundled("profile.css")

    def __init__(self, report: Report) -> None:
        super().__init__()
        header, columns = report.pack()
        self._buffers = [json.dumps(header, allow_nan=False).encode(), columns]
        self.on_msg(ProfileWidget._answer)

    def _answer(self, message: Any, _buffers: Any) -> None:
        if message == {"type": "fetch"}:
            self.send({"type": "profile"}, self._buffers)

    def close(self) -> None:
        self._buffers = []
        super().close()


def display_profile(data: ProfileData) -> ProfileWidget:
    report = report_of(data)
    text, html = as_text(report), as_html(report)
    room = _STILL_BYTES - len(json.dumps([text, html]))
    metadata = gutter_metadata(report, room) if report.heat else None
    widget = ProfileWidget(report)
    show_with_still(widget, widget.still, text, html, metadata)
    return widget
