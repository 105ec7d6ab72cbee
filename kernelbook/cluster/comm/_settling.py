"""Empties the communicator of a job that failed, so that it can be freed.

MPI gives a freed communicator's number, and with it any stale message, to a later one. But MPICH
has only 2,048 numbers, and each collective that was left waiting slows all later calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._mpi import LAST_TAG
from kernelbook.cluster.comm._post import Post
from kernelbook.cluster.comm._waiting import wait_for_transfer

Standing = tuple[int, bool] | None
"""How many exchanges a rank has finished, and whether it has joined the next. None if it stopped
at a point from which the others cannot tell what it has started."""


def standing_of(channel: Channel, post: Post) -> Standing:
    if not channel.is_open or post.is_taking_in or (channel.unfinished and not channel.stall):
        return None
    has_joined = channel.stall is not None and channel.stall.kind == "exchange"
    return channel.exchanges - has_joined, has_joined


def settle(channel: Channel, standings: Sequence[Standing]) -> bool:
    """A collective. Whether it could be done, after which MPI uses nothing that was held."""
    known = [each for each in standings if each is not None]
    if len(known) < len(standings) or len({finished for finished, _ in known}) > 1:
        return False
    channel.unfinished = "renew"
    if channel.stall is not None:
        channel.held.append(channel.stall.request)
        if channel.stall.kind == "recv" and channel.stall.request:
            channel.stall.request.Cancel()
    if any(has_joined for _, has_joined in known) and not known[channel.rank][1]:
        channel.held.append(channel.start_exchange(b"")[0])
    others = [rank for rank in range(channel.size) if rank != channel.rank]
    channel.held += [channel.comm.Isend(b"", rank, LAST_TAG) for rank in others]
    for rank in others:
        _discard_messages(channel, rank)
    channel.finish([each for each in channel.held if isinstance(each, channel.mpi.Request)], 0)
    channel.comm.Free()
    channel.held.clear()
    return True


def _discard_messages(channel: Channel, source: int) -> None:
    """Up to its last, which cannot overtake the others."""
    comm, status = channel.comm, channel.mpi.Status()
    has_come = partial(comm.Iprobe, source, channel.mpi.ANY_TAG, status)
    while status.tag != LAST_TAG:
        wait_for_transfer(has_come, channel.unfinished, 0)
        channel.held.append(message := bytearray(status.count))
        channel.finish([comm.Irecv(message, source, status.tag)], len(message))
