"""Answers the JupyterLab extension's picker and panel (extension/src/lab/devices/link.ts).

The comm is registered but never opened, so front ends without the extension hear nothing of it.
A page finds it with a `comm_info_request`. All pages share it, so a reload leaves nothing behind.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from kernelbook._errors import BackendUnavailable
from kernelbook.notebook import _inventory
from kernelbook.notebook._cells import Shell, listen
from kernelbook.runtime._scope import use

COMM = "kernelbook.lab"
"""Both its target and its id."""


def attach(shell: Shell, undo: ExitStack) -> None:
    if getattr(shell, "kernel", None) is None:
        return
    import comm

    channel = comm.create_comm(target_name=COMM, comm_id=COMM, primary=False)
    comm.get_comm_manager().register_comm(channel)
    undo.callback(channel.close)
    told: dict[str, Any] | None = None

    def tell(report: dict[str, Any]) -> None:
        nonlocal told
        told = report["default"]
        channel.send(report)

    def after_cell(_: Any) -> None:
        # During Run All, a page's question waits behind all the cells.
        if told is not None and (default := _inventory.default()) != told:
            tell({"default": default})

    channel.on_msg(lambda message: tell(answer(message["content"].get("data"), shell.user_ns)))
    listen(shell, undo, post_run_cell=after_cell)


def answer(request: object, variables: dict[str, Any]) -> dict[str, Any]:
    """To `{"report": [part, …]}`, which may also have `"use": {"backend": …, "number": …}`."""
    report: dict[str, Any] = {"error": None}
    parts: list[object] = []
    match request:
        case {"report": [*parts], "use": {"backend": str(backend), "number": int(number)}}:
            try:
                use(backend, number)
            except BackendUnavailable as error:
                report["error"] = str(error)
        case {"report": [*parts], **rest} if not rest:
            pass
        case _:
            report["error"] = (
                "The kernel did not understand this page. Install the same version of kernelbook "
                "for JupyterLab and for the kernel, and reload the page."
            )
    if "devices" in parts:
        report["devices"] = _inventory.devices()
    if "memory" in parts:
        report["memory"] = _inventory.memory(variables)
    return report | {"default": _inventory.default()}
