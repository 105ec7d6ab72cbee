"""Receives the pages' messages on a subshell, so that they do not wait for a running cell.

All pages share one subshell and one comm, so a page that vanishes leaves nothing of its own.
Python never sends on this comm, not even to open it: ipykernel would then route the pages'
messages to the shell that sent last.
"""

from __future__ import annotations

import threading
from contextlib import ExitStack
from typing import Any, Protocol

from kernelbook.notebook._cells import Shell

COMM_ID = "kernelbook-viewer"

inboxes: dict[Shell, Inbox] = {}


class Addressee(Protocol):
    """A live view's screen, or the dashboard's."""

    id: str

    def receive(self, message: Any, *, is_from_subshell: bool = False) -> None: ...

    def reject(self, reason: str) -> None: ...

    def advertise(self, subshell: str) -> None: ...


def _keep_quiet(kernel: Any, undo: ExitStack) -> None:
    """Stops ipykernel from treating each of the pages' messages as the kernel's current request.

    It would report itself idle in the middle of a cell, and send what that cell's threads print
    to no output.
    """
    set_parent, publish_status = kernel.set_parent, kernel._publish_status
    this_thread = threading.local()

    def set_parent_unless_ours(ident: Any, parent: Any, *rest: Any, **named: Any) -> None:
        this_thread.has_ours = (
            isinstance(parent, dict)
            and parent.get("header", {}).get("subshell_id")
            and parent.get("content", {}).get("comm_id") == COMM_ID
        )
        if not this_thread.has_ours:
            set_parent(ident, parent, *rest, **named)

    def publish_status_unless_ours(*arguments: Any, **named: Any) -> None:
        if not getattr(this_thread, "has_ours", False):
            publish_status(*arguments, **named)

    kernel.set_parent, kernel._publish_status = set_parent_unless_ours, publish_status_unless_ours
    undo.callback(vars(kernel).update, set_parent=set_parent, _publish_status=publish_status)


class Inbox:
    def __init__(self, shell: Shell, undo: ExitStack) -> None:
        self.screens: dict[str, Addressee] = {}
        self.subshell = ""
        """The one that the pages use, if any has made it."""
        self._noisy_kernel, self._undo = getattr(shell, "kernel", None), undo
        self._shell = shell
        self._comm: Any = None
        self._lock = threading.Lock()
        inboxes[shell] = self
        undo.callback(inboxes.pop, shell)

    @property
    def is_unattended(self) -> bool:
        """Whether the running cell came from a program, such as nbclient, that takes no input."""
        request = self._shell.get_parent() if hasattr(self._shell, "get_parent") else None
        content = (request or {}).get("content", {})
        return "code" in content and not content.get("allow_stdin")

    def add(self, screen: Addressee) -> None:
        import comm

        with self._lock:
            if hasattr(self._noisy_kernel, "_publish_status"):
                _keep_quiet(self._noisy_kernel, self._undo)
                self._noisy_kernel = None
            self.screens[screen.id] = screen
            if self._comm is None:
                self._comm = comm.create_comm(comm_id=COMM_ID, target_name=COMM_ID, primary=False)
                self._comm.publish_msg = lambda *_, **__: None
                # `on_msg` would fire `post_execute`, which closes a running cell's figures.
                self._comm.handle_msg = self._receive
                comm.get_comm_manager().register_comm(self._comm)

    def remove(self, screen: Addressee) -> None:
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
