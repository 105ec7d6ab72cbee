"""`KERNELBOOK_PROFILE`: profiles a whole script that knows nothing of it."""

from __future__ import annotations

import atexit
import os
import sys
from pathlib import Path

from kernelbook.profiler._profile import USUAL_LIMIT

_SUFFIXES = {"": (), "0": (), "1": (".csv",), "trace": (".csv", ".json")}
_RANK_VARIABLES = "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID"


def _rank() -> int:
    """In a script under `mpiexec`, whose ranks would otherwise all write one file."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized():
        return 0
    if not mpi.Is_finalized():
        return int(mpi.COMM_WORLD.rank)
    told = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(rank) for rank in told if rank.isdecimal()), 0)


def profile_if_asked() -> None:
    asked = os.environ.get("KERNELBOOK_PROFILE", "")
    suffixes = _SUFFIXES.get(asked.strip().lower())
    if suffixes is None:
        raise ValueError(f"KERNELBOOK_PROFILE is {asked!r}; set it to 1 or trace, or unset it")
    if not suffixes:
        return
    from kernelbook.profiler._files import save
    from kernelbook.profiler._recorder import Recorder

    recorder, process = Recorder(USUAL_LIMIT, views=True, ranks=True), os.getpid()
    stem = Path("kernelbook_profile").absolute()  # The script may change its folder.

    @atexit.register
    def write() -> None:
        if os.getpid() != process:
            return
        # A script that was interrupted may have left an endless launch.
        was_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        recorder.catch_up(wait=not was_interrupted)
        recorder.stop()
        data = recorder.data()
        dropped = f" ({data.dropped:,} more were dropped)" * bool(data.dropped)
        name = stem.name + (f"_rank{rank}" if (rank := _rank()) else "")
        for suffix in suffixes:
            try:
                path = save(data, stem.with_name(name + suffix))
                message = f"wrote {len(data.events):,} events{dropped} to {path}"
            except OSError as error:
                message = f"could not write its profile: {error}"
            print(f"kernelbook {message}", file=sys.stderr)

    recorder.start()
