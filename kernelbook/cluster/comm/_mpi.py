"""Collectives and windows on MPI."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator, Sequence
from functools import cache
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
from kernelbook.cluster.comm._waiting import wait_for_partner
from kernelbook.runtime._device import Device
from kernelbook.runtime._resident import as_bytes

MOST_BYTES = 1 << 30
"""In one call. Before MPI 4, and so in Open MPI 4 and 5, a count has 31 bits."""
ENVELOPE_TAG, CONTENTS_TAG, PROBE_TAG, _PARTS_TAG = range(4)
_OPS = {"and": "BAND", "or": "BOR", "xor": "BXOR"}
_QUERIES = {
    places.CUDA: ["MPIX_Query_cuda_support"],
    places.ROCM: ["MPIX_Query_hip_support", "MPIX_Query_rocm_support"],
}


def pieces_of(buffer: Any) -> Iterator[tuple[int, Any]]:
    """With the start of each."""
    if len(buffer) <= MOST_BYTES:
        return iter([(0, buffer)] * bool(len(buffer)))
    starts = range(0, len(buffer), MOST_BYTES)
    return ((start, buffer[start : start + MOST_BYTES]) for start in starts)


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
        for _, piece in pieces_of(data):
            channel.finish([channel.comm.Ibcast(piece, root)], len(piece) * channel.size)

    def reduce(
        self, call: str, data: Any, into: Any, dtype: np.dtype[Any], op: str, root: int | None
    ) -> None:
        result = None if into is None else into.view(dtype)
        self._reduce(call, data.view(dtype), result, op, root)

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
        mpi, start = channel.mpi, getattr(channel.comm, f"I{call}")
        datatype = mpi.Datatype.fromcode(data.dtype.char)
        options = getattr(mpi, _OPS.get(op) or op.upper()), *([] if root is None else [root])
        channel.held += data, into
        for first, piece in pieces_of(as_bytes(data)):
            part = None if into is None else [as_bytes(into)[first : first + len(piece)], datatype]
            channel.finish([start([piece, datatype], part, *options)], len(piece) * channel.size)

    def gather(self, data: Any, into: Any, counts: Counts, root: int | None) -> None:
        channel, total = self.channel, sum(counts)
        if total > MOST_BYTES:
            targets = range(channel.size) if root is None else [root]
            parts = [] if into is None else parts_of(into, counts)
            return self._in_pieces([(rank, data) for rank in targets], list(enumerate(parts)))
        comm, is_even = channel.comm, counts.count(counts[0]) == len(counts)
        if not is_even and into is not None:
            into = [into, (counts, starts_of(counts)), channel.mpi.UNSIGNED_CHAR]
        if root is None:
            request = (comm.Iallgather if is_even else comm.Iallgatherv)(data, into)
        else:
            request = (comm.Igather if is_even else comm.Igatherv)(data, into, root)
        channel.finish([request], total * channel.size)

    def scatter(self, data: Any, into: Any, counts: Counts, root: int) -> None:
        channel, total = self.channel, sum(counts)
        if total > MOST_BYTES:
            parts = [] if data is None else parts_of(data, counts)
            return self._in_pieces(list(enumerate(parts)), [(root, into)])
        if data is not None:
            data = [data, (counts, starts_of(counts)), channel.mpi.UNSIGNED_CHAR]
        channel.finish([channel.comm.Iscatterv(data, into, root)], total)

    def alltoall(self, data: Any, into: Any, counts: Sequence[Counts]) -> None:
        channel = self.channel
        sent, received = counts[channel.rank], [each[channel.rank] for each in counts]
        if max(*map(sum, counts), *map(sum, zip(*counts, strict=True))) > MOST_BYTES:
            parts = parts_of(data, sent), parts_of(into, received)
            return self._in_pieces(list(enumerate(parts[0])), list(enumerate(parts[1])))
        byte = channel.mpi.UNSIGNED_CHAR
        request = channel.comm.Ialltoallv(
            [data, (sent, starts_of(sent)), byte], [into, (received, starts_of(received)), byte]
        )
        channel.finish([request], sum(map(sum, counts)))

    def _in_pieces(self, sends: list[tuple[int, Any]], receipts: list[tuple[int, Any]]) -> None:
        channel, comm = self.channel, self.channel.comm
        requests = [
            start(piece, rank, _PARTS_TAG)
            for start, parts in ((comm.Irecv, receipts), (comm.Isend, sends))
            for rank, part in parts
            for _, piece in pieces_of(part)
        ]
        channel.finish(requests, sum(len(part) for _, part in sends + receipts) * channel.size)

    def expose(self, own: Bytes | None, sizes: Counts) -> Exposure:
        memory = np.empty(sizes[self.channel.rank], np.uint8) if own is None else own
        return _MpiWindow(self.channel, memory)


class _MpiWindow:
    def __init__(self, channel: Channel, memory: Bytes) -> None:
        self._channel, self.memory = channel, memory
        self._window = channel.mpi.Win.Create(memory, comm=channel.comm)
        # One passive epoch for its whole life: only that lets a `get` finish before the next fence.
        self._window.Lock_all(channel.mpi.MODE_NOCHECK)
        self._in_use: list[Any] = []

    def put(self, data: Bytes, rank: int, start: int) -> None:
        self._in_use.append(data)
        for first, piece in pieces_of(data):
            self._window.Put(piece, rank, start + first)

    def get(self, into: Bytes, rank: int, start: int) -> None:
        channel = self._channel
        channel.held.append(into)
        requests = [self._window.Rget(piece, rank, start + n) for n, piece in pieces_of(into)]
        channel.held += requests
        # Some networks need the other rank to be in a call of MPI.
        wait_for_partner(channel.tester(requests), channel.unfinished)

    def complete(self) -> None:
        self._window.Flush_all()
        self._in_use.clear()

    def synchronize(self) -> None:
        self._window.Sync()

    def close(self) -> None:
        self._window.Unlock_all()
        self._window.Free()
