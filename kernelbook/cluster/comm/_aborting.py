"""Ends all the ranks of a script when one fails, as they would otherwise wait for each other."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any

from kernelbook.cluster.comm._launchers import is_engine, is_launched, running_mpi

_LAST_WORDS_SECONDS = 0.2


def abort(reason: str) -> None:
    with suppress(OSError, ValueError):
        sys.stderr.write(f"kernelbook: ending all ranks, as {reason}\n")
        sys.stderr.flush()
        sys.stdout.flush()
    time.sleep(_LAST_WORDS_SECONDS)  # A launcher drops the output that it has not yet passed on.
    if mpi := running_mpi():
        mpi.COMM_WORLD.Abort(1)
    # Before MPI has started, gforker ends the others only if a signal has ended this one.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


@cache
def abort_on_uncaught_exceptions() -> None:
    earlier = sys.excepthook

    def report_and_abort(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        try:
            earlier(kind, error, traceback)
        finally:
            who = f"rank {mpi.COMM_WORLD.rank}" if (mpi := running_mpi()) else "one"
            if not is_engine():
                abort(f"{who} raised {kind.__name__}")

    sys.excepthook = report_and_abort


def guard_if_launched() -> None:
    """On `import kernelbook`, since a rank may fail before its first use of `kb.comm`."""
    if is_launched():
        abort_on_uncaught_exceptions()
