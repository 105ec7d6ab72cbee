"""`kb.comm`, and what a cluster needs of it."""

from __future__ import annotations

from kernelbook.cluster.comm._communicator import Communicator
from kernelbook.cluster.comm._mpi import Mpi
from kernelbook.cluster.comm._nccl import Nccl
from kernelbook.cluster.comm._shmem import Shmem
from kernelbook.cluster.comm._state import replace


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


def stand_apart(rank_and_size: tuple[int, int] | None) -> None:
    """Numbers an engine that has no way to the others. None undoes it."""
    Communicator._apart = rank_and_size


def stands_apart() -> bool:
    return Communicator._apart is not None
