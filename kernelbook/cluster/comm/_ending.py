"""The end of a rank that runs a script, which must not leave the others waiting."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from typing import Any

from kernelbook.cluster.comm._call import EXIT, Call, decoded, encoded
from kernelbook.cluster.comm._channel import Channel

_LAST_WORDS_SECONDS = 0.2


def abort(mpi: Any, reason: str) -> None:
    with suppress(OSError, ValueError):
        sys.stderr.write(f"kernelbook: ending all ranks, as {reason}\n")
        sys.stderr.flush()
        sys.stdout.flush()
    time.sleep(_LAST_WORDS_SECONDS)  # A launcher drops the output that it has not yet passed on.
    mpi.COMM_WORLD.Abort(1)


def abort_on_uncaught_exceptions(mpi: Any) -> None:
    """Otherwise the rank would wait in `MPI_Finalize` for ranks that are waiting for it."""
    earlier = sys.excepthook

    def report_and_abort(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        try:
            earlier(kind, error, traceback)
        finally:
            if not mpi.Is_finalized():
                abort(mpi, f"rank {mpi.COMM_WORLD.rank} raised {kind.__name__}")

    sys.excepthook = report_and_abort


def take_leave(channel: Channel) -> None:
    """Answers each collective of the others with the news, until all have ended."""
    if channel.unfinished:
        abort(channel.mpi, f"rank {channel.rank} ended with {channel.unfinished} half done")
    try:
        with Call(channel, EXIT, is_collective=False):
            while any(decoded(each).call != EXIT for each in channel.exchange(encoded(EXIT))):
                pass
    except (RuntimeError, KeyboardInterrupt) as error:
        abort(channel.mpi, str(error) or f"rank {channel.rank} was interrupted")
