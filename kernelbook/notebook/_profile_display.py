"""Displays a profile as a widget, with a still under it for the saved notebook."""

from __future__ import annotations

from contextlib import ExitStack

from kernelbook.notebook._cells import Shell


def attach(shell: Shell, undo: ExitStack) -> None:
    pass
