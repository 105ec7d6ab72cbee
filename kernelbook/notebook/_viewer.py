"""Displays a live view as a widget, with a still under it for the saved notebook."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from kernelbook.notebook._cells import Shell
from kernelbook.notebook._viewer_inbox import Inbox

if TYPE_CHECKING:
    from kernelbook.display._view import View

_VIEW = "kernelbook.display._view", "View"


def attach(shell: Shell, undo: ExitStack) -> None:
    if "text/html" not in shell.display_formatter.active_types:
        return  # A terminal, where the view's `repr` is all that can be shown.
    inbox = Inbox(shell)

    def display(view: View) -> None:
        from kernelbook.notebook._viewer_screen import display_player  # Widgets are slow to load.

        display_player(view._player, repr(view), inbox)

    formatter = shell.display_formatter.ipython_display_formatter
    formatter.for_type_by_name(*_VIEW, display)
    undo.callback(formatter.pop, ".".join(_VIEW), None)
    shell.events.register("pre_run_cell", inbox.note_running_cell)
    undo.callback(shell.events.unregister, "pre_run_cell", inbox.note_running_cell)
