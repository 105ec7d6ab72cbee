"""Receives the pages' messages on a subshell, so that they do not wait for a running cell.

All pages share one subshell and one comm, so a page that vanishes leaves nothing of its own.
Python never sends on this comm, not even to open it: ipykernel would then route the pages'
messages to the shell that sent last.
"""

from __future__ import annotations

import contextvars
import threading
from typing import TYPE_CHECKING, Any

from kernelbook.notebook._cells import Shell

if TYPE_CHECKING:
    from kernelbook.notebook._viewer_screen import WidgetScreen

COMM_ID = "kernelbook-viewer"


class Inbox:
    def __init__(self, shell: Shell) -> None:
        self.screens: dict[str, WidgetScreen] = {}
        self.subshell = ""
        """The one that the pages use, if any has made it."""
        self._kernel = getattr(shell, "kernel", None)
        self._cell: tuple[Any, Any] | None = None
        self._comm: Any = None
        self._lock = threading.Lock()

    def note_running_cell(self, _info: Any = None) -> None:
        if hasattr(self._kernel, "_parent_ident"):
            kernel: Any = self._kernel
            self._cell = kernel._parent_ident["shell"], kernel.get_parent("shell")

    def add(self, screen: WidgetScreen) -> None:
        import comm

        self.note_running_cell()  # The extension may have been loaded by this very cell.
        with self._lock:
            self.screens[screen.id] = screen
            if self._comm is None:
                self._comm = comm.create_comm(comm_id=COMM_ID, target_name=COMM_ID, primary=False)
                self._comm.publish_msg = lambda *_, **__: None
                # `on_msg` would fire `post_execute`, which closes a running cell's figures.
                self._comm.handle_msg = self._receive
                comm.get_comm_manager().register_comm(self._comm)

    def remove(self, screen: WidgetScreen) -> None:
        with self._lock:
            self.screens.pop(screen.id, None)
        if not self.subshell:  # Otherwise messages are on their way, and the last is "release".
            self._close_if_unused()

    def _close_if_unused(self) -> None:
        with self._lock:
            if self._comm is not None and not self.screens:
                self._comm.close()
                self._comm = None

    def _receive(self, message: dict[str, Any]) -> None:
        if self._cell is not None:
            # The kernel now takes what any thread prints for an answer to this message.
            kernel: Any = self._kernel
            contextvars.copy_context().run(kernel.set_parent, *self._cell)
        data = message["content"].get("data")
        if data == {"release": True}:
            self._use("")
            self._close_if_unused()
        elif isinstance(data, dict) and isinstance(data.get("viewer"), str):
            self._use(message["header"].get("subshell_id") or self.subshell)
            if screen := self.screens.get(data["viewer"]):  # It may have closed since.
                screen.receive(data, is_from_subshell=True)
        else:
            for screen in list(self.screens.values()):
                screen.reject("it names no viewer")

    def _use(self, subshell: str) -> None:
        if subshell != self.subshell:
            self.subshell = subshell
            for screen in list(self.screens.values()):
                screen.advertise(subshell)
