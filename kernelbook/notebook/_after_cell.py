"""What happens when any cell ends, with `%%gpu` or without."""

from __future__ import annotations

import copy
import itertools
import sys
from asyncio import CancelledError
from time import perf_counter
from typing import Any

from kernelbook._errors import KernelError
from kernelbook.backends._host import return_freed_memory
from kernelbook.notebook._cells import Shell
from kernelbook.runtime._device import connections, interrupt_launches, wait_for_launches
from kernelbook.runtime._pool import KEPT_BETWEEN_CELLS
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._streams import leave_blocks

_MOST_ITEMS_SEARCHED = 100


def settle_launches(shell: Shell, result: Any) -> None:
    """Waits, so that prints and faults appear under the cell that caused them.

    It also means that no launch outlives its cell, where an interrupt could no longer reach it.
    """
    if result is None:
        return
    if isinstance(result.error_in_exec, KeyboardInterrupt | CancelledError):
        leave_blocks()
        interrupt_launches()
        return
    try:
        wait_for_launches()
    except (KernelError, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt):
            interrupt_launches()
        if not result.success:
            # A cell has one error, and it already has it.
            print(f"{type(error).__name__}: {error}", file=sys.stderr)
            return
        result.error_in_exec, shell.last_execution_succeeded = error, False
        shell.showtraceback((type(error), error.with_traceback(None), None))


def trim_pools() -> None:
    """An idle notebook should not sit on memory that other libraries and processes could use."""
    for connection in connections():
        connection.trim(KEPT_BETWEEN_CELLS)


class Heap:
    """What compilers have freed goes back to the system, in at most a hundredth of the time."""

    def __init__(self) -> None:
        self._due_at = 0.0

    def trim(self) -> None:
        if (began := perf_counter()) >= self._due_at:
            return_freed_memory()
            self._due_at = began + 100 * (perf_counter() - began)


class _NotKept:
    def __repr__(self) -> str:
        return "<the output history does not keep device arrays; assign them to variables>"


def forget_displayed_arrays(shell: Shell, result: Any) -> None:
    """Otherwise `Out` and `_` would hold on to the memory of every array that was looked at."""
    if result is None or not _holds_device_memory(value := result.result):
        return
    stand_in = _NotKept()
    keys = ("_", "__", "___", f"_{result.execution_count}", result.execution_count)
    outputs = shell.user_ns.get("_oh", {})
    for history in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook), outputs):
        history.update({key: stand_in for key in keys if history.get(key) is value})
    if shell.last_execution_result is result:
        shell.last_execution_result = copy.copy(result)  # `run_cell`'s caller gets the real one.
        shell.last_execution_result.result = stand_in


def _holds_device_memory(value: Any) -> bool:
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
    candidates = (value, *itertools.islice(items, _MOST_ITEMS_SEARCHED))
    return any(isinstance(each, Resident) for each in candidates)
