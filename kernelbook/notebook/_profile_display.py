"""Displays a profile as a widget, with a still under it for the saved notebook."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from kernelbook.notebook._cell_closers import CellClosers
from kernelbook.notebook._cells import Shell
from kernelbook.profiler._profile import Profile


def attach(shell: Shell, undo: ExitStack) -> None:
    closers = CellClosers(shell, undo)

    def display(profile: Profile) -> None:
        from kernelbook.notebook._profile_widget import display_profile  # Widgets are slow to load.

        closers.add(display_profile(profile._data).close)

    def print_plainly(profile: Profile, printer: Any, _is_cycle: bool) -> None:
        from kernelbook.notebook._profile_still import as_text
        from kernelbook.profiler._report import report_of

        is_inside_another = len(printer.stack) > 1
        printer.text(repr(profile) if is_inside_another else as_text(report_of(profile._data)))

    formatters = shell.display_formatter
    if "text/html" in formatters.active_types:
        formatter, show = formatters.ipython_display_formatter, display
    else:
        formatter, show = formatters.formatters["text/plain"], print_plainly  # type: ignore[assignment]
    formatter.for_type(Profile, show)
    undo.callback(formatter.pop, Profile, None)
