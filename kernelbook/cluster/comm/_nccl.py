"""Messages and collectives on NCCL. The ranks still agree on each call over MPI."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_void_p
from typing import Any

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.cluster.comm import _nccl_library as nccl
from kernelbook.cluster.comm._arguments import has_pieces
from kernelbook.cluster.comm._buffers import DeviceBytes, DirectLanding, Landing, device_bytes
from kernelbook.cluster.comm._call import Call, by_rank
from kernelbook.cluster.comm._carrier import Carrier, Counts, parts_of
from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._forms import DEVICE, Form, described
from kernelbook.cluster.comm._launchers import this_machine
from kernelbook.cluster.comm._waiting import wait_for_transfer
from kernelbook.runtime._device import Device
from kernelbook.runtime._scope import device as current_device
from kernelbook.runtime._traffic import key_of

_Step = tuple[Any, ...]
"""A call's name and its arguments, without the communicator and the stream."""
_ON_BOOLEANS = {"and": "min", "prod": "min", "or": "max"}
_LEAST_SETUP_BYTES = 1 << 29
"""Connecting ranks may take as long as a transfer of this size is allowed."""


def _identity(device: Device) -> str:
    """It is the same in processes that number their GPUs differently."""
    from cuda.bindings import driver as cu

    from kernelbook.backends.cuda._api import call

    assert device._adapter.dlpack is not None
    return bytes(
        call(cu.cuDeviceGetUuid, call(cu.cuDeviceGet, device._adapter.dlpack[1])).bytes
    ).hex()


def shared_gpus(identities: Sequence[str]) -> Unsupported | None:
    if len(set(identities)) == len(identities):
        return None
    texts = [f"share the GPU {each}" * (identities.count(each) > 1) for each in identities]
    return Unsupported(
        f"NCCL needs a GPU for each rank, but\n{by_rank(texts)}\n"
        "Start no more ranks than there are GPUs, or use `kb.comm`, which is on MPI. In a script, "
        'each rank has to choose its own, as with `kb.use("cuda", kb.comm.rank)`.'
    )


class Nccl(Carrier):
    title, prefix = "NCCL", "nccl."
    lacks = frozenset({"barrier", "scan", "exscan", "window"})
    has_own_messages = True

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._comm = c_void_p()
        self._device: Device | None = None

    def describe(self, given: Any) -> tuple[Any, Form]:
        value, form = described(given)
        if form.kind != DEVICE:
            raise self.refuse("calls on host arrays or numbers, only on a `kb.array` on cuda")
        if not value.device._adapter.has_cuda_memory:
            raise self.refuse(f"calls on arrays on {value.device}, only on cuda")
        if self._device not in (None, value.device):
            raise ValueError(
                f"this rank joined NCCL with {self._device}, but the array is on another GPU; move "
                "it with `.to(…)`"
            )
        return value, form

    def check_reduction(self, op: str, form: Form) -> None:
        is_bool = form.dtype.kind == "b"
        if not is_bool and form.dtype.name not in nccl.TYPES:
            raise self.refuse(f"reductions of {'structs' if form.dtype.names else form.dtype}")
        if (_ON_BOOLEANS.get(op, op) if is_bool else op) not in nccl.OPS:
            raise self.refuse(f'op "{op}" on {form.dtype}')

    def connect(self, given: Any) -> None:
        if self._device is not None:
            return
        channel = self.channel
        with Call(channel, "the start of NCCL") as call:
            first = given[0] if has_pieces(given) else given
            device = current_device() if given is None else self.describe(first)[0].device
            if not device._adapter.has_cuda_memory:
                raise self.refuse(f"calls on {device}, this rank's device, only on cuda")
            library = nccl.load()
            ranks = [each.extra for each in call.agree(extra=(_identity(device), this_machine()))]
            if error := shared_gpus([gpu for gpu, _ in ranks]):
                raise call.agreed(error)
            if len({machine for _, machine in ranks}) == 1:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")  # Else it listens on the network.
            call.is_awaited, call.is_under_way = True, False
            identifier = call.agree(extra=None if channel.rank else library.unique_id())[0].extra
            streams: Any = device._connection.traffic.streams
            streams.enter()  # NCCL takes the thread's current GPU.
            self.abandon()  # With one rank, a failed start may be tried again.
            library.start_joining(self._comm, channel.size, identifier, channel.rank)
            wait_for_transfer(lambda: library.is_ready(self._comm), call.name, _LEAST_SETUP_BYTES)
            self._device = device

    def outgoing(self, value: Any, *, is_reduced: bool = False) -> DeviceBytes:
        return device_bytes(value)

    def landing(self, form: Form, device: Device | None, *, is_reduced: bool = False) -> Landing:
        assert self._device is not None
        return DirectLanding(form, self._device, is_ordered=True)

    def _run(self, steps: list[_Step], read: Any, written: Any) -> None:
        """As one group on this thread's stream.

        NCCL does not tell a partner that has not come from one that is slow, so every wait has a
        transfer's patience: ranks that all connect or send for seconds are not in a deadlock.
        """
        if not steps:
            return
        assert self._device is not None
        library, connection, channel = nccl.load(), self._device._connection, self.channel
        streams: Any = connection.traffic.streams
        buffers = [(each, each is written) for each in (read, written) if each is not None]
        channel.held += buffers
        marks = []

        def wait(is_done: Any, nbytes: int) -> None:
            wait_for_transfer(is_done, channel.unfinished, nbytes)

        def enqueue() -> None:
            streams.enter()
            library.call("ncclGroupStart")
            try:
                for step in steps:
                    library.call(*step, self._comm, streams.selected.value)
            finally:
                library.call("ncclGroupEnd")
            # Only then is the work on the stream. The first use of a route connects it.
            wait(lambda: library.is_ready(self._comm), _LEAST_SETUP_BYTES)
            marks.append(streams.mark())

        try:
            with connection.held():
                uses = [(key_of(each.memory), writes) for each, writes in buffers]
                connection.send(None, None, uses, enqueue, ())
            nbytes = sum(len(each) for each, _ in buffers) * channel.size
            wait(lambda: library.is_ready(self._comm) and marks[0].is_reached(), nbytes)
        except BaseException:
            self.abandon()  # Its kernel would hold up the GPU for ever.
            raise

    def pass_on(self, data: Any, to: int | None, into: Any, source: int | None) -> None:
        steps = _transfers("ncclSend", [(to, data)]) + _transfers("ncclRecv", [(source, into)])
        self._run(steps, data, into)

    def broadcast(self, data: Any, root: int) -> None:
        step = "ncclBroadcast", data.address, data.address, len(data), nccl.BYTE, root
        self._run([step] * bool(len(data)), None, data)

    def reduce(
        self, call: str, data: Any, into: Any, dtype: np.dtype[Any], op: str, root: int | None
    ) -> None:
        if dtype.kind == "b":
            dtype, op = np.dtype(np.uint8), _ON_BOOLEANS.get(op, op)
        addresses = data.address, None if into is None else into.address
        common = *addresses, len(data) // dtype.itemsize, nccl.TYPES[dtype.name], nccl.OPS[op]
        step = ("ncclAllReduce", *common) if root is None else ("ncclReduce", *common, root)
        self._run([step] * bool(len(data)), data, into)

    def gather(self, data: Any, into: Any, counts: Counts, root: int | None) -> None:
        if root is None and len(set(counts)) == 1 and counts[0]:
            steps: list[_Step] = [
                ("ncclAllGather", data.address, into.address, len(data), nccl.BYTE)
            ]
        else:
            targets = range(len(counts)) if root is None else [root]
            steps = _transfers("ncclSend", [(rank, data) for rank in targets])
            steps += _transfers("ncclRecv", _each_ranks(into, counts))
        self._run(steps, data, into)

    def scatter(self, data: Any, into: Any, counts: Counts, root: int) -> None:
        steps = _transfers("ncclSend", _each_ranks(data, counts))
        self._run(steps + _transfers("ncclRecv", [(root, into)]), data, into)

    def alltoall(self, data: Any, into: Any, counts: Sequence[Counts]) -> None:
        rank = self.channel.rank
        steps = _transfers("ncclSend", _each_ranks(data, counts[rank]))
        steps += _transfers("ncclRecv", _each_ranks(into, [each[rank] for each in counts]))
        self._run(steps, data, into)

    def abandon(self) -> None:
        comm, self._comm, self._device = self._comm, c_void_p(), None
        if comm:
            with suppress(RuntimeError):  # It may repeat the failure that is being dealt with.
                nccl.load().call("ncclCommAbort", comm)


def _each_ranks(buffer: DeviceBytes | None, counts: Counts) -> list[tuple[int, DeviceBytes]]:
    return [] if buffer is None else list(enumerate(parts_of(buffer, counts)))


def _transfers(name: str, parts: Sequence[tuple[int | None, DeviceBytes | None]]) -> list[_Step]:
    """Both ends leave out a part that is empty."""
    return [(name, part.address, len(part), nccl.BYTE, rank) for rank, part in parts if part]
