"""`%gpu dashboard`: starts and stops a shell's one dashboard."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kernelbook.notebook._cell_closers import CellClosers
from kernelbook.notebook._cells import Shell, listen
from kernelbook.notebook._usage import UsageError
from kernelbook.notebook._viewer_inbox import inboxes

if TYPE_CHECKING:
    from kernelbook.notebook._dashboard_screen import Dashboard


@dataclass
class _Slot:
    closers: CellClosers
    dashboard: Dashboard | None = None


_slots: dict[Shell, _Slot] = {}


def attach(shell: Shell, undo: ExitStack) -> None:
    if shell not in inboxes:
        return  # A terminal.
    slot = _slots[shell] = _Slot(CellClosers(shell, undo, most=1))
    undo.callback(_slots.pop, shell)

    def before_cell(_: object) -> None:
        if slot.dashboard:
            slot.dashboard.cell_began()

    def after_cell(_: object) -> None:
        if slot.dashboard:
            slot.dashboard.cell_ended()

    listen(shell, undo, pre_run_cell=before_cell, post_run_cell=after_cell)


def show_dashboard(shell: Shell) -> None:
    if (slot := _slots.get(shell)) is None:
        raise UsageError(
            "`%gpu dashboard` needs a notebook, as a terminal cannot draw it\n"
            "Here, use `%%gpu --profile`, or `with kb.profile() as p:` and then `p.summary()`."
        )
    from kernelbook.notebook._dashboard_screen import Dashboard  # Widgets are slow to load.

    stop_dashboard(shell)
    dashboard = slot.dashboard = Dashboard(inboxes[shell])
    dashboard.start()

    def close() -> None:
        dashboard.stop()

    slot.closers.add(close)


def stop_dashboard(shell: Shell) -> bool:
    """Whether one was running."""
    slot = _slots.get(shell)
    return slot is not None and slot.dashboard is not None and slot.dashboard.stop()
