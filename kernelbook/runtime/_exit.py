"""Reports the faults that nobody has waited for when Python ends, and makes it fail for them."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

from kernelbook.runtime._connection import Connection
from kernelbook.runtime._locking import try_holding
from kernelbook.runtime._sessions import PATIENCE_SECONDS


class _FailsAtLast:
    """Standard error, but for its very last flush, whose failure makes the exit status 120.

    That is Python's status for an error in its clean-up. An `atexit` function has no other way to
    set one, short of `os._exit`, which would lose whatever open files have yet to write.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self._is_finalizing = stream, sys.is_finalizing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if self._is_finalizing():
            raise OSError


def report_at_exit(connections: Iterable[Connection]) -> None:
    for connection in connections:
        report = partial(connection.report_abandoned, lambda _: True)
        if connection.sessions.have_work and try_holding(connection.lock, report, PATIENCE_SECONDS):
            sys.stderr = _FailsAtLast(sys.stderr)
