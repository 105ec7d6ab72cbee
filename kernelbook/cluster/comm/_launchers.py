"""Tells whether this process is one of several ranks, without starting MPI in one that is not."""

from __future__ import annotations

import ctypes
import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelbook.cluster._extra import INSTALL

_SIZE_VARIABLES = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
_RANK_VARIABLES = "PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID"
"""Of launchers that do not tell the size."""
_OPEN_MPI = "libmpi.so.40"


def running_mpi() -> Any:
    """`mpi4py.MPI` if something has started it, or None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def _promised_size() -> int | None:
    sizes = (os.environ.get(name, "") for name in _SIZE_VARIABLES)
    return next((int(size) for size in sizes if size.isdigit()), None)


def is_launched() -> bool:
    """A launch of one does not count: `srun jupyter lab` leaves its variables to every kernel."""
    if (size := _promised_size()) is not None:
        return size > 1
    return any(name in os.environ for name in _RANK_VARIABLES)


def _prefer_the_launchers_library() -> None:
    """mpi4py would take the MPICH of the `cluster` extra, which Open MPI's launcher cannot run."""
    is_open = "MPI4PY_LIBMPI" not in os.environ and "mpi4py.MPI" not in sys.modules
    has_mpich = Path(sys.prefix, "bin", "mpichversion").exists()
    if is_open and has_mpich and "OMPI_COMM_WORLD_SIZE" in os.environ:
        with suppress(OSError):
            ctypes.CDLL(_OPEN_MPI)
            os.environ["MPI4PY_LIBMPI"] = _OPEN_MPI


def _unlink_mpichs_memory() -> None:
    """MPICH 5 leaves this file behind unless every rank finalises. Its name comes from the
    launcher's process id, so a later job with that id would open it, and hang or abort.

    All ranks of this machine have mapped it by the time that MPI has started on one.
    """
    with suppress(OSError):
        maps = Path("/proc/self/maps").read_text(errors="replace")
        for path in re.findall(r"/dev/shm/mpich_shm_\w+$", maps, re.MULTILINE):
            os.unlink(path)


def start_mpi() -> Any:
    _prefer_the_launchers_library()
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            f"a launcher started this process as a rank, but mpi4py cannot be loaded: {error}\n"
            f"{INSTALL}"
        ) from None
    if MPI.Is_finalized():
        raise RuntimeError("MPI has been finalised, so kb.comm cannot start; use it before that")
    if not MPI.Is_initialized():
        raise RuntimeError("mpi4py was told not to start MPI; call `MPI.Init_thread()` first")
    if (size := _promised_size() or 1) > 1 and MPI.COMM_WORLD.size == 1:
        raise RuntimeError(
            f"the launcher started {size} ranks, but {MPI.get_vendor()[0]} sees only one, so they "
            "belong to different MPIs\nUse that MPI's own launcher, or name the launcher's library "
            "in MPI4PY_LIBMPI. With Slurm, try `srun --mpi=pmi2` or `--mpi=pmix`."
        )
    _unlink_mpichs_memory()
    return MPI


def is_engine() -> bool:
    """Of ipyparallel, whose controller deals with failures and decides when the ranks end."""
    return "ipyparallel.engine.app" in sys.modules


def this_machine() -> str:
    """Its name is the second choice, as each container has its own."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return platform.node()
