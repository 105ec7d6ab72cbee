"""`kb.comm`, and what a cluster needs of it."""

from __future__ import annotations

from functools import cache

from kernelbook.cluster.comm._call import Call
from kernelbook.cluster.comm._communicator import Communicator
from kernelbook.cluster.comm._launchers import this_machine
from kernelbook.cluster.comm._mpi import Mpi
from kernelbook.cluster.comm._nccl import Nccl
from kernelbook.cluster.comm._shmem import Shmem
from kernelbook.cluster.comm._state import current, replace
from kernelbook.runtime._recording import muted


class World(Communicator):
    """Messages, collectives and windows between all ranks, on MPI.

    In a process that no launcher started there is one rank, and every call works without MPI.
    """

    nccl = Communicator(Nccl)
    """The same calls on arrays on `cuda`, through NCCL."""
    shmem = Communicator(Shmem)
    """The same calls through OpenSHMEM."""


comm = World(Mpi)


def renew() -> None:
    """Every rank calls this after a job that failed or was interrupted on any of them.

    Half-finished calls, unreceived messages and open windows are given up.
    """
    replace()


@cache
def _neighbours() -> list[int]:
    """The ranks on this machine."""
    machine, channel = this_machine(), current().channel
    with muted(), Call(channel, "local_rank") as call:
        return [n for n, each in enumerate(call.agree(extra=machine)) if each.extra == machine]


def local_rank() -> int:
    """Among the ranks on this machine. The first call of this or `local_size` is a collective."""
    return _neighbours().index(comm.rank)


def local_size() -> int:
    return len(_neighbours())
