"""Collectives and windows on MPI."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.backends import _dlpack_devices as places
from kernelbook.backends._contract import Bytes
from kernelbook.cluster.comm._buffers import (
    Buffer,
    DirectLanding,
    Landing,
    device_bytes,
    host_bytes,
    host_landing,
)
from kernelbook.cluster.comm._carrier import Carrier, Counts, Exposure, parts_of, starts_of
from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._forms import DEVICE, Form
from kernelbook.cluster.comm._operations import for_type
from kernelbook.cluster.comm._waiting import open_windows, wait_for_partner
from kernelbook.runtime._device import Device
from kernelbook.runtime._resident import as_bytes

MOST_BYTES = 1 << 30
"""In one call. Before MPI 4, and so in Open MPI 4 and 5, a count has 31 bits."""
_CACHED_BYTES = 1 << 20
"""MPI's reduce and scan allocate room for all that they are given, and are four times as fast on
pieces of this size."""
_REDUCES_AT_ONCE = 2
"""The ranks at the leaves of MPI's tree go on to the next piece while the root adds."""
_PUTS_AT_ONCE = 256
_SENDS_AT_ONCE = 8
"""The receipts for more may not fit the sender's queue. The rest would stay with the receiver until
its next call of MPI, which never comes at the end of a job."""
ENVELOPE_TAG, CONTENTS_TAG, PROBE_TAG, LAST_TAG, _PARTS_TAG = range(5)
_OPS = {"and": "BAND", "or": "BOR", "xor": "BXOR"}
_QUERIES = {
    places.CUDA: ["MPIX_Query_cuda_support"],
    places.ROCM: ["MPIX_Query_hip_support", "MPIX_Query_rocm_support"],
}


def pieces_of(buffer: Any, most: int | None = None) -> list[tuple[int, Any]]:
    """With the start of each."""
    nbytes, most = len(buffer), most or MOST_BYTES
    if 0 < nbytes <= most:
        return [(0, buffer)]
    return [(start, buffer[start : start + most]) for start in range(0, nbytes, most)]


def _by_rank(buffer: Any, counts: Counts) -> dict[int, Any]:
    return {} if buffer is None else dict(enumerate(parts_of(buffer, counts)))


@lru_cache(maxsize=16)
def _survey(counts: tuple[Counts, ...]) -> tuple[int, bool]:
    """Their sum, and whether all are equal."""
    return sum(map(sum, counts)), len({n for each in counts for n in each}) == 1


@cache
def _handles(mpi: Any, dtype: np.dtype[Any], op: str) -> tuple[Any, Any]:
    """Integers go by their width: Open MPI compares its `unsigned long` as if it had a sign."""
    is_integer = dtype.kind in "iu"
    datatype = getattr(mpi, f"{dtype.name.upper()}_T") if is_integer else None
    return datatype or mpi.Datatype.fromcode(dtype.char), getattr(mpi, _OPS.get(op, op.upper()))


@cache
def is_gpu_aware(mpi: Any, vendor: int) -> bool:
    """Only if it says so: one that is not would read a GPU's address as the host's, and crash."""
    if os.environ.get("KERNELBOOK_MPI_STAGING") == "1":
        return False
    library = ctypes.CDLL(mpi.__file__)  # A look-up there also finds the MPI that it links to.
    queries = (getattr(library, name, None) for name in _QUERIES.get(vendor, ()))
    return any(query is not None and query() == 1 for query in queries)


class Mpi(Carrier):
    title = "MPI"

    def reaches(self, device: Device) -> bool:
        place = device._adapter.dlpack
        return place is not None and is_gpu_aware(self.channel.mpi, place[0])

    # Reductions are always staged: GPU-aware Open MPI has no nonblocking ones on a GPU's memory.
    def outgoing(self, value: Any, *, is_reduced: bool = False) -> Buffer:
        if isinstance(value, Array) and not is_reduced and self.reaches(value.device):
            return device_bytes(value)
        return host_bytes(value)

    def landing(self, form: Form, device: Device | None, *, is_reduced: bool = False) -> Landing:
        if form.kind == DEVICE and device and not is_reduced and self.reaches(device):
            return DirectLanding(form, device, is_ordered=False)
        return host_landing(form, device)

    def broadcast(self, data: Any, root: int) -> None:
        channel = self.channel
        channel.held.append(data)
        for _, piece in pieces_of(data):
            channel.finish([channel.comm.Ibcast(piece, root)], len(piece) * channel.size)

    def reduce(
        self, call: str, data: Any, into: Any, dtype: np.dtype[Any], op: str, root: int | None
    ) -> None:
        items, result = data.view(dtype), None if into is None else into.view(dtype)
        if op == "sum" and dtype.char in "ifdl" and items.flags.aligned:  # The commonest, at once.
            return self._reduce_plain(call, items, result, op, root)
        self._reduce(call, items, result, op, root)

    def _reduce(self, call: str, items: Any, result: Any, op: str, root: int | None) -> None:
        """Gives NumPy's meaning to what MPI lacks or leaves open. Both arrays may be strided."""
        dtype = items.dtype
        if dtype.names:
            for field in dtype.names:
                self._reduce(
                    call, items[field], None if result is None else result[field], op, root
                )
            return
        op, plain = for_type(op, dtype)
        if dtype == np.float16:
            plain = np.dtype(np.float32)
        elif op == "sum" and dtype.itemsize < 4 and self.channel.mpi.get_vendor()[0] == "Open MPI":
            plain = np.dtype(np.int32)  # Its vector code saturates, where integers should wrap.
        data = np.require(items, plain, ("C", "A"))
        is_direct = result is None or (dtype == plain and result.flags.carray)
        into = result if is_direct else np.zeros(result.shape, plain)
        self._reduce_plain(call, data, into, op, root)
        if dtype.kind == "f" and op in ("min", "max"):
            self._spread_nan(call, data, into, root)
        if not is_direct:
            with np.errstate(over="ignore"):
                result[...] = into

    def _spread_nan(self, call: str, data: Any, into: Any, root: int | None) -> None:
        """Whether MPI's minimum keeps a NaN depends on the order of its operands."""
        has_nan = np.array([data.size and np.isnan(data.min())], np.uint8)
        self._reduce_plain("allreduce", has_nan, any_has := np.empty(1, np.uint8), "or", None)
        if any_has[0]:
            is_nan = None if into is None else np.zeros(into.shape, np.bool_)
            flags = None if is_nan is None else is_nan.view(np.uint8)
            self._reduce_plain(call, np.isnan(data).view(np.uint8), flags, "or", root)
            if into is not None:
                into[is_nan] = np.nan

    def _reduce_plain(self, call: str, data: Any, into: Any, op: str, root: int | None) -> None:
        channel = self.channel
        start = getattr(channel.comm, f"I{call}")
        datatype, operation = _handles(channel.mpi, data.dtype, op)
        options = (operation,) if root is None else (operation, root)
        channel.held += data, into
        most = MOST_BYTES if call == "allreduce" else min(MOST_BYTES, _CACHED_BYTES)
        pieces = pieces_of(as_bytes(data), most)
        if call in ("scan", "exscan") and len(pieces) >= channel.size:
            return self._scan_along(call, pieces, as_bytes(into), datatype, operation)
        if root is not None and len(pieces) >= channel.size > 2:
            result = None if into is None else as_bytes(into)
            return self._reduce_in_shares(pieces, result, root, datatype, operation)
        requests: list[Any] = []
        patience = data.nbytes * channel.size
        for first, piece in pieces:
            if len(requests) == _REDUCES_AT_ONCE:
                channel.finish([requests.pop(0)], patience)
            part = None if into is None else [as_bytes(into)[first : first + len(piece)], datatype]
            requests.append(start([piece, datatype], part, *options))
            channel.held.append(requests[-1])
        channel.finish(requests, patience)

    def _reduce_in_shares(
        self, pieces: list[tuple[int, Any]], into: Any, root: int, datatype: Any, operation: Any
    ) -> None:
        """Each rank combines a piece for the root. In MPI's tree the root does most of the work."""
        size, rank, most = self.channel.size, self.channel.rank, len(pieces[0][1])
        scratch, patience = np.empty((size, most), np.uint8), most * len(pieces) * size
        for turn in range(0, len(pieces), size):
            dealt = dict(enumerate(pieces[turn : turn + size]))
            own = list(scratch[:, : len(dealt[rank][1])]) if rank in dealt else []
            sends = {other: piece for other, (_, piece) in dealt.items()}
            self._deliver(sends, dict(enumerate(own)), patience)
            for part in own[1:]:
                operation.Reduce_local([part, datatype], [own[0], datatype])
            places = dealt.items() if rank == root else ()
            receipts = {other: into[first : first + len(piece)] for other, (first, piece) in places}
            self._deliver({root: own[0]} if own else {}, receipts, patience)

    def _scan_along(
        self, call: str, pieces: list[tuple[int, Any]], into: Bytes, datatype: Any, operation: Any
    ) -> None:
        """Each piece passes from rank to rank. MPI's own copies all of it log(size) times."""
        channel, comm, rank = self.channel, self.channel.comm, self.channel.rank
        is_last, patience = rank == channel.size - 1, len(into) * channel.size
        totals = into if call == "scan" else np.empty_like(into)
        channel.held.append(totals)
        sends = []
        for first, own in pieces:
            before, total = (each[first : first + len(own)] for each in (into, totals))
            if rank:
                channel.finish([comm.Irecv(before, rank - 1, _PARTS_TAG)], patience)
            if call == "exscan" and is_last:
                continue
            if not rank or call == "exscan":
                total[:] = before if rank else own
            if rank:
                operation.Reduce_local([own, datatype], [total, datatype])
            if not is_last:
                sends.append(comm.Isend(total, rank + 1, _PARTS_TAG))
                channel.held.append(sends[-1])
                sends[-1].Test()
            if len(sends) == _SENDS_AT_ONCE:
                channel.finish([sends.pop(0)], patience)
        channel.finish(sends, patience)

    def gather(self, data: Any, into: Any, counts: Counts, root: int | None) -> None:
        channel, total = self.channel, sum(counts)
        is_even = counts.count(counts[0]) == len(counts)
        # MPI's own gather passes parts up a tree, which copies most of them more than once.
        if total > MOST_BYTES or (root is not None and (total > _CACHED_BYTES or not is_even)):
            targets = range(channel.size) if root is None else [root]
            return self._deliver(dict.fromkeys(targets, data), _by_rank(into, counts), total)
        channel.held += data, into
        if root is not None:
            request = channel.comm.Igather(data, into, root)
        elif is_even:
            request = channel.comm.Iallgather(data, into)
        else:
            parts = [into, (counts, starts_of(counts)), channel.mpi.UNSIGNED_CHAR]
            request = channel.comm.Iallgatherv(data, parts)
        channel.finish([request], total * channel.size)

    def scatter(self, data: Any, into: Any, counts: Counts, root: int) -> None:
        self._deliver(_by_rank(data, counts), {root: into}, sum(counts))

    def alltoall(self, data: Any, into: Any, counts: Sequence[Counts]) -> None:
        channel, (total, is_even) = self.channel, _survey(counts)
        if is_even and len(data) <= MOST_BYTES:
            channel.held += data, into
            return channel.finish([channel.comm.Ialltoall(data, into)], total)
        received = [each[channel.rank] for each in counts]
        self._deliver(_by_rank(data, counts[channel.rank]), _by_rank(into, received), total)

    def _deliver(self, sends: dict[int, Any], receipts: dict[int, Any], total: int) -> None:
        """As MPI's uneven collectives do, but at any size, and with a faster copy to itself."""
        channel, comm, rank = self.channel, self.channel.comm, self.channel.rank
        channel.held += *sends.values(), *receipts.values()
        is_copied = type(sends.get(rank)) is type(receipts.get(rank)) is np.ndarray
        requests = [
            start(piece, other, _PARTS_TAG)
            for start, parts in ((comm.Irecv, receipts), (comm.Isend, sends))
            for other, part in parts.items()
            if other != rank or not is_copied
            for _, piece in pieces_of(part)
        ]
        if is_copied:
            receipts[rank][:] = sends[rank]
        channel.finish(requests, total * channel.size)

    def expose(self, own: Bytes | None, sizes: Counts) -> Exposure:
        memory = np.empty(sizes[self.channel.rank], np.uint8) if own is None else own
        return _MpiWindow(self.channel, memory)


class _MpiWindow:
    def __init__(self, channel: Channel, memory: Bytes) -> None:
        self._channel, self.memory = channel, memory
        self._window = channel.mpi.Win.Create(memory, comm=channel.comm)
        # One passive epoch for its whole life: only that lets a `get` finish before the next fence.
        self._window.Lock_all(channel.mpi.MODE_NOCHECK)
        self._puts: list[tuple[Bytes, int, int]] = []
        """They wait for the fence: a backlog in MPI would hold up every message behind it."""
        open_windows.add(self)

    def put(self, data: Bytes, rank: int, start: int) -> None:
        self._puts += [(piece, rank, start + first) for first, piece in pieces_of(data)]

    def get(self, into: Bytes, rank: int, start: int) -> None:
        channel = self._channel
        channel.held.append(into)
        # The other rank may have to be in a call of MPI. One long wait would pass for a deadlock.
        for first, piece in pieces_of(into, min(MOST_BYTES, _CACHED_BYTES)):
            channel.held.append(request := self._window.Rget(piece, rank, start + first))
            wait_for_partner(request.Test, channel.unfinished)

    def complete(self, load: int) -> None:
        channel, puts, self._puts = self._channel, self._puts, []
        channel.held.append(puts)
        for first in range(0, len(puts), _PUTS_AT_ONCE):
            for put in puts[first : first + _PUTS_AT_ONCE]:
                self._window.Put(*put)
            self._window.Flush_all()
        channel.finish([channel.comm.Ibarrier()], load)

    def synchronize(self) -> None:
        self._window.Sync()

    def close(self) -> None:
        open_windows.discard(self)
        self._window.Unlock_all()
        self._window.Free()
