"""Collectives and windows on OpenSHMEM, through shmem4py. The ranks still agree over MPI.

OpenSHMEM works only on memory that all ranks allocated together, so arrays pass through some.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Bytes
from kernelbook.cluster.comm._call import Call, encoded
from kernelbook.cluster.comm._carrier import Carrier, Counts, Exposure, parts_of
from kernelbook.cluster.comm._forms import ITEM, NUMBER, Form, described, spec_of

SCRATCH_BYTES = 4 << 20
_WORD = np.dtype(np.uint64)
"""OpenSHMEM 1.4 moves no single bytes in its collectives."""
_REDUCIBLE = "int32", "int64", "float32", "float64", "complex64", "complex128"
"""It has int16 too, but Open MPI's sums of those saturate or wrap by their place in the array."""
_HOW_TO_LAUNCH = (
    "Install Open MPI and `OSHCC=oshcc pip install shmem4py`, and start the ranks with\n"
    "  oshrun --mca osc ^rdma -n 4 python script.py"
)


class Shmem(Carrier):
    title, prefix = "OpenSHMEM", "shmem."
    lacks = frozenset({"send", "recv", "sendrecv", "reduce", "gather", "scatter", "scan", "exscan"})
    _shmem: ClassVar[Any] = None
    _source: ClassVar[Bytes]
    _target: ClassVar[Bytes]
    """These outlive a renewal, as no call of the library is ever left half done."""

    def describe(self, given: Any) -> tuple[Any, Form]:
        value, form = described(given)
        if form.kind != NUMBER:
            return value, form
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise self.refuse("integers of over 64 bits")
        return (array := np.asarray(value)), Form(ITEM, spec_of(array.dtype), ())

    def check_reduction(self, op: str, form: Form) -> None:
        if form.dtype.name not in _REDUCIBLE:
            what = "structs" if form.dtype.names else form.dtype
            raise self.refuse(f"reductions of {what}, only of {', '.join(_REDUCIBLE)}")

    def connect(self, given: Any) -> None:
        if Shmem._shmem is not None:
            return
        mpi = self.channel.mpi
        if mpi is None or (vendor := mpi.get_vendor()[0]) != "Open MPI":
            where = f"these ranks are on {vendor}" if mpi else "this process is not one of several"
            raise Unsupported(f"OpenSHMEM needs Open MPI's ranks, but {where}\n{_HOW_TO_LAUNCH}")
        with Call(self.channel, "the start of OpenSHMEM") as call:
            if find_spec("shmem4py") is None:
                raise Unsupported(f"shmem4py is not installed\n{_HOW_TO_LAUNCH}")
            call.agree()
            call.gather_round()
            shmem = importlib.import_module("shmem4py.shmem")
            if (shmem.my_pe(), shmem.n_pes()) != (self.channel.rank, self.channel.size):
                raise Unsupported(f"shmem4py was built for another library\n{_HOW_TO_LAUNCH}")
            Shmem._source, Shmem._target = (shmem.empty(SCRATCH_BYTES, np.uint8) for _ in range(2))
            Shmem._shmem = shmem

    def _gather_round(self) -> None:
        """As `Call.gather_round`, since all of the library's collectives block."""
        self.channel.exchange(encoded(self.channel.unfinished))

    def _rounds(self, nbytes: int, parts: int) -> Iterator[tuple[slice, int]]:
        """Which bytes of each part go in each round, and in a slot of how many."""
        most = SCRATCH_BYTES // parts // 16 * 16
        for start in range(0, nbytes, most):
            self._gather_round()  # Nor may a rank's target be written while it reads it.
            yield slice(start, start + most), -(-min(most, nbytes - start) // 16) * 16

    def _words(self, source_bytes: int, target_bytes: int) -> tuple[Any, Any]:
        return self._target[:target_bytes].view(_WORD), self._source[:source_bytes].view(_WORD)

    def _pack(self, parts: list[Bytes], span: slice, slot: int) -> None:
        for n, part in enumerate(parts):
            self._source[n * slot :][: len(part[span])] = part[span]

    def _unpack(self, parts: list[Bytes], span: slice, slot: int) -> None:
        for n, part in enumerate(parts):
            part[span] = self._target[n * slot :][: len(part[span])]

    def barrier(self) -> None:
        self._gather_round()
        self._shmem.barrier_all()

    def broadcast(self, data: Any, root: int) -> None:
        is_root = self.channel.rank == root
        for span, slot in self._rounds(len(data), 1):
            self._pack([data] * is_root, span, slot)
            self._shmem.broadcast(*self._words(slot, slot), root)
            self._unpack([data] * (not is_root), span, slot)

    def reduce(
        self, call: str, data: Any, into: Any, dtype: np.dtype[Any], op: str, root: int | None
    ) -> None:
        if op in ("and", "or", "xor"):
            dtype = np.dtype(f"u{dtype.itemsize}")  # It has these only without a sign.
        for span, slot in self._rounds(len(data), 1):
            self._pack([data], span, slot)
            buffers = (each[: len(data[span])].view(dtype) for each in (self._target, self._source))
            self._shmem.reduce(*buffers, op)
            self._unpack([into], span, slot)

    def gather(self, data: Any, into: Any, counts: Counts, root: int | None) -> None:
        for span, slot in self._rounds(max(counts), len(counts)):
            self._pack([data], span, slot)
            self._shmem.fcollect(*self._words(slot, slot * len(counts)))
            self._unpack(parts_of(into, counts), span, slot)

    def alltoall(self, data: Any, into: Any, counts: Sequence[Counts]) -> None:
        rank, size = self.channel.rank, self.channel.size
        for span, slot in self._rounds(max(map(max, counts)), size):
            self._pack(parts_of(data, counts[rank]), span, slot)
            self._shmem.alltoall(*self._words(slot * size, slot * size))
            self._unpack(parts_of(into, [each[rank] for each in counts]), span, slot)

    def expose(self, own: Bytes | None, sizes: Counts) -> Exposure:
        try:
            whole = self._shmem.empty(max(*sizes, 1), np.uint8)
        except MemoryError:
            raise MemoryError(
                f"OpenSHMEM's heap has no room for a window of {max(sizes):,} bytes; close other "
                "windows, or start the ranks with a larger SHMEM_SYMMETRIC_SIZE, such as 2G"
            ) from None
        return _SymmetricMemory(self._shmem, whole, sizes[self.channel.rank])


class _SymmetricMemory:
    def __init__(self, shmem: Any, whole: Bytes, nbytes: int) -> None:
        self._shmem, self._whole, self.memory = shmem, whole, whole[:nbytes]

    def put(self, data: Bytes, rank: int, start: int) -> None:
        if len(data):
            self._shmem.put(self._whole[start : start + len(data)], data, rank)

    def get(self, into: Bytes, rank: int, start: int) -> None:
        if len(into):
            self._shmem.get(into, self._whole[start : start + len(into)], rank)

    def complete(self, load: int) -> None:
        self._shmem.barrier_all()

    def synchronize(self) -> None:
        """OpenSHMEM keeps no second copy of the memory."""

    def close(self) -> None:
        self._shmem.free(self._whole)
