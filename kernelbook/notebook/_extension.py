"""Joins kernelbook to an IPython shell, and parts them again."""

from __future__ import annotations

import builtins
import sys
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any

from kernelbook.display._show import viewers
from kernelbook.display._view import hosts
from kernelbook.frontends._places import cell_namers
from kernelbook.lang._types import TYPE_NAMES
from kernelbook.notebook import (
    _clusters,
    _completion,
    _dashboard,
    _lab,
    _preview,
    _profile_display,
    _viewer,
)
from kernelbook.notebook._after_cell import (
    Heap,
    forget_displayed_arrays,
    settle_launches,
    trim_pools,
)
from kernelbook.notebook._cell_views import CellViews
from kernelbook.notebook._cells import Cells, Shell, listen
from kernelbook.notebook._magics import magics_for
from kernelbook.notebook._output import show_still
from kernelbook.notebook._python_body import await_if_needed
from kernelbook.notebook._tracebacks import without_internals

_attached: dict[Shell, ExitStack] = {}


def attach(shell: Shell) -> None:
    """Everything but the names, which a plain `import` should not bind."""
    if shell in _attached:
        return
    undo = _attached[shell] = ExitStack()
    cells, views, heap = Cells(shell), CellViews(shell), Heap()
    undo.callback(cells.restore_compiler)
    undo.callback(views.close_all)

    def add(hooks: list[Any], hook: Any) -> None:
        hooks.append(hook)
        undo.callback(hooks.remove, hook)

    def before_cell(info: Any) -> None:
        cells.before(info)
        views.before(info)

    def after_cell(result: Any) -> None:
        settle_launches(shell, result)
        cells.after(result)
        views.after(result)
        forget_displayed_arrays(shell, result)
        trim_pools()
        heap.trim()

    add(hosts, views)
    add(cell_namers, cells.name)
    add(shell.input_transformers_post, partial(await_if_needed, shell))
    if not _is_terminal(shell):
        add(viewers, show_still)
    listen(shell, undo, pre_run_cell=before_cell, post_run_cell=after_cell)
    undo.callback(setattr, shell, "showtraceback", shell.showtraceback)
    shell.showtraceback = without_internals(shell.showtraceback)
    for kind, magic in magics_for(shell, cells).items():
        shell.register_magic_function(magic, kind, "gpu")
        undo.callback(shell.magics_manager.magics[kind].pop, "gpu", None)
    for part in (_completion, _lab, _preview, _profile_display, _viewer, _dashboard, _clusters):
        part.attach(shell, undo)


def detach(shell: Shell) -> None:
    if shell in _attached:
        _attached.pop(shell).close()


def bind_names(shell: Shell, package: ModuleType) -> None:
    names = {"kb": package} | {name: getattr(package, name) for name in TYPE_NAMES}
    free = {n: v for n, v in names.items() if n not in shell.user_ns and not hasattr(builtins, n)}
    shell.push(free, interactive=False)  # Which keeps them out of `%who`.


def _is_terminal(shell: Shell) -> bool:
    terminal = sys.modules.get("IPython.terminal.interactiveshell")
    return terminal is not None and isinstance(shell, terminal.TerminalInteractiveShell)
