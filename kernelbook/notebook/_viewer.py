"""Displays a live view as a widget, with a still under it for the saved notebook."""

from __future__ import annotations

from contextlib import ExitStack

from kernelbook.display._view import View
from kernelbook.notebook._cells import Shell
from kernelbook.notebook._viewer_inbox import Inbox


def attach(shell: Shell, undo: ExitStack) -> None:
    if "text/html" not in shell.display_formatter.active_types:
        return  # A terminal, where the view's `repr` is all that can be shown.
    inbox = Inbox(shell, undo)

    def display(view: View) -> None:
        from kernelbook.notebook._viewer_screen import display_player  # Widgets are slow to load.

        display_player(view._player, repr(view), inbox)

    formatter = shell.display_formatter.ipython_display_formatter
    formatter.for_type(View, display)
    undo.callback(formatter.pop, View, None)
