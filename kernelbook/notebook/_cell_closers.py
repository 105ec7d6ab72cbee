"""Closes what a cell displayed when that cell runs again, or has been deleted."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from kernelbook.notebook._cells import Shell, listen


def cell_key(info: Any) -> str:
    """A cell is known by its id, or by its text in front ends that send none."""
    return str(info.cell_id or info.raw_cell.strip())


def deleted_cells(shell: Shell) -> list[str]:
    """Those that JupyterLab names in the request that is running."""
    parent = shell.get_parent() if hasattr(shell, "get_parent") else None
    deleted = (parent or {}).get("metadata", {}).get("deletedCells")
    return [cell for cell in deleted if isinstance(cell, str)] if type(deleted) is list else []


class CellClosers:
    def __init__(self, shell: Shell, undo: ExitStack, most: int = 16) -> None:
        """Beyond `most` the oldest is closed, as nothing tells that an output was cleared."""
        self._shell, self._most = shell, most
        self._running: list[str] = []
        """Cells nest, as `%%capture` and `%run` run others."""
        self._open: list[tuple[str | None, Callable[[], None]]] = []
        if (importing := shell.displayhook.exec_result) is not None:
            self._before(importing.info)
        listen(shell, undo, pre_run_cell=self._before, post_run_cell=self._after)
        undo.callback(self._keep_newest, 0)

    def add(self, close: Callable[[], None]) -> None:
        self._open.append((self._running[0] if self._running else None, close))
        self._keep_newest(self._most)

    def _keep_newest(self, count: int) -> None:
        while len(self._open) > count:
            self._open.pop(0)[1]()

    def _before(self, info: Any) -> None:
        self._running.append(cell_key(info))
        if len(self._running) > 1:
            return
        gone = {self._running[0], *deleted_cells(self._shell)}
        closers = [close for cell, close in self._open if cell in gone]
        self._open = [(cell, close) for cell, close in self._open if cell not in gone]
        for close in closers:
            close()

    def _after(self, _result: Any) -> None:
        del self._running[-1:]
