"""This rank's line to the others: a communicator of our own, and the state of calls on it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, NamedTuple

from kernelbook.cluster.comm._waiting import wait_for_partner, wait_for_transfer

_SLOT_BYTES, _LENGTH_BYTES = 192, 4
_ROOM = _SLOT_BYTES - _LENGTH_BYTES


@lru_cache(maxsize=64)
def _slot_of(data: bytes) -> bytes:
    return len(data).to_bytes(_LENGTH_BYTES) + data[:_ROOM].ljust(_ROOM)


@lru_cache(maxsize=64)
def _read_slots(slots: bytes) -> tuple[list[int], tuple[bytes, ...] | None]:
    """The length of each rank's bytes, and those themselves if they all fit."""
    starts = range(_LENGTH_BYTES, len(slots), _SLOT_BYTES)
    lengths = [int.from_bytes(slots[start - _LENGTH_BYTES : start]) for start in starts]
    if max(lengths) > _ROOM:
        return lengths, None
    return lengths, tuple(slots[at : at + n] for at, n in zip(starts, lengths, strict=True))


_Wait = Literal["exchange", "send", "recv"]


class Stall(NamedTuple):
    """A wait for another rank that was cut short."""

    kind: _Wait
    request: Any


class Channel:
    """It lasts until the next `renew`. Without `mpi` it is a world of one rank."""

    def __init__(self, mpi: Any) -> None:
        self.mpi = mpi
        """The module `mpi4py.MPI`."""
        self.rank: int = mpi.COMM_WORLD.rank if mpi else 0
        self.size: int = mpi.COMM_WORLD.size if mpi else 1
        self.unfinished = ""
        """The call that is running, or that was cut short and has left the ranks out of step."""
        self.thread: int | None = None
        """The one that is in a call."""
        self.held: list[Any] = []
        """Requests and memory that a library may use until this call has finished. mpi4py's
        requests do not all keep their buffers alive."""
        self.exchanges = 0
        """How many this rank has joined."""
        self.stall: Stall | None = None
        self.each_nap: Callable[[], bool] | None = None
        self.each_tick: Callable[[], None] | None = None
        self._duplication: Any = None

    @cached_property
    def comm(self) -> Any:
        """A duplicate of COMM_WORLD, so that no message of the user's can match one of ours."""
        self._duplication = self._duplication or self.mpi.COMM_WORLD.Idup()
        comm, request = self._duplication
        wait_for_partner(request.Test, self.unfinished or "the start of kb.comm")
        return comm

    @property
    def is_open(self) -> bool:
        return "comm" in vars(self)

    def succeed(self, earlier: Channel) -> None:
        """A duplication cannot be cancelled, and the ranks that missed it will join it next."""
        if not earlier.is_open:
            self._duplication = earlier._duplication

    def exchange(self, mine: bytes) -> tuple[bytes, ...]:
        """Every rank's bytes. Each collective starts so, and thus any two of them match."""
        if self.size == 1:
            return (mine,)
        request, slots = self.start_exchange(mine)
        self.wait("exchange", request, self.unfinished)
        lengths, everyones = _read_slots(bytes(slots))
        if everyones is not None:
            return everyones
        most = max(lengths)
        slot, slots = mine.ljust(most), bytearray(most * self.size)
        self.held += slot, slots
        self.finish([self.comm.Iallgather(slot, slots)], len(slots))
        return tuple(bytes(slots[n * most : n * most + length]) for n, length in enumerate(lengths))

    def start_exchange(self, mine: bytes) -> tuple[Any, bytearray]:
        comm, slot, slots = self.comm, _slot_of(mine), bytearray(_SLOT_BYTES * self.size)
        self.exchanges += 1
        self.held += slot, slots
        return comm.Iallgather(slot, slots), slots

    def wait(self, kind: _Wait, request: Any, description: str) -> None:
        """For a request whose partner may never come."""
        each_tick = None if kind == "send" else self.each_tick
        try:
            wait_for_partner(request.Test, description, self.each_nap, each_tick)
        except BaseException:
            self.stall = Stall(kind, request)
            raise

    def finish(self, requests: list[Any], nbytes: int) -> None:
        """Waits for requests whose partners have all arrived."""
        self.held += requests
        is_one = len(requests) == 1
        is_done = requests[0].Test if is_one else partial(self.mpi.Request.Testall, requests)
        wait_for_transfer(is_done, self.unfinished, nbytes)
