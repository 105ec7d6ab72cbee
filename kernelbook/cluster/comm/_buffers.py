"""Brings an array's bytes within a library's reach, and makes an array of those that arrive."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.backends._contract import Bytes, Memory
from kernelbook.cluster.comm._forms import DEVICE, HOST, ITEM, Form
from kernelbook.ir._types import Type
from kernelbook.lang._annotations import type_of_dtype
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._layout import layout_of
from kernelbook.runtime._transfers import transfer

_PAGE_BYTES = 4096


@dataclass(frozen=True)
class DeviceBytes:
    """A run of a GPU's memory. It slices as `Bytes` do, and mpi4py takes it as a buffer."""

    memory: Memory
    address: int
    nbytes: int

    @classmethod
    def of(cls, array: Array) -> DeviceBytes:
        """The array must be contiguous."""
        memory = array._live()
        return cls(memory, memory.handle + array._layout.offset * array.itemsize, array.nbytes)

    def __len__(self) -> int:
        return self.nbytes

    def __getitem__(self, part: slice) -> DeviceBytes:
        start, stop, _ = part.indices(self.nbytes)
        return DeviceBytes(self.memory, self.address + start, stop - start)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _interface(self.address, self.nbytes)


Buffer = Bytes | DeviceBytes


def _interface(address: int, nbytes: int) -> dict[str, Any]:
    return {"version": 3, "data": (address, False), "shape": (nbytes,), "typestr": "|u1"}


def view_of(memory: Memory, start: int, nbytes: int) -> Bytes:
    """Of memory that the host can address. The pool cannot reuse it while the view lives."""
    if not nbytes:
        return np.empty(0, np.uint8)
    interface = _interface(memory.handle + start, nbytes)
    return np.asarray(SimpleNamespace(__array_interface__=interface, memory=memory))


def host_view(array: Array) -> np.ndarray[Any, Any] | None:
    """Its very memory, if that is the host's."""
    memory, layout = array._live(), array._layout
    if memory.host is None and memory.kind != "pinned":
        return None
    whole = view_of(memory, 0, memory.nbytes)
    if not layout.view:
        return np.ndarray(layout.shape, layout.dtype, whole)
    offset = layout.offset * array.itemsize
    return np.ndarray(layout.shape, layout.dtype, whole, offset, array.strides)


def _staging(connection: Connection, nbytes: int) -> Bytes:
    """A GPU copies pinned memory without a detour through the driver's own."""
    if not nbytes or "pinned" not in connection.driver.features:
        return np.empty(nbytes, np.uint8)
    # Pinning is slow and the pool matches sizes exactly, so there are only eight to an octave.
    step = max(1 << nbytes.bit_length() >> 4, _PAGE_BYTES)
    memory = allocate(connection, -(-nbytes // step) * step, "a message", kind="pinned")
    return view_of(memory, 0, nbytes)


def _outwait_last_tenant(connection: Connection) -> None:
    """The pool lends memory that launches in flight may still use, which only a stream heeds."""
    with connection.held() as driver:
        driver.finish()


def contiguous(array: Array) -> Array:
    return array if array._layout.is_contiguous else array.copy()


def host_bytes(value: Any) -> Bytes:
    """Of a NumPy or device array. It waits for the launches before it, and raises their fault."""
    if isinstance(value, Array):
        connection = value._layout.connection
        if value._live().host is None or not connection.session.is_idle:
            connection.wait()
        if (view := host_view(value)) is None:
            dense, staged = value._dense(), _staging(connection, value.nbytes)
            with connection.held():
                transfer(connection, "download", dense._live(), staged, "kb.comm", None)
            return staged
        value = view
    flat: Bytes = value.ravel().view(np.uint8)
    return flat


def device_bytes(array: Array) -> DeviceBytes:
    """Likewise, for a library that reads the GPU's memory but knows nothing of streams."""
    array = contiguous(array)
    array._layout.connection.wait()
    return DeviceBytes.of(array)


def array_for(form: Form, connection: Connection) -> Array:
    """With any contents."""
    if isinstance(form.type, str):
        element = _plain_element(form.type, form.detail)
    else:  # A struct's name may come to mean another class.
        element = type_of_dtype(np.dtype((form.dtype, form.detail)))
    return Array._new(layout_of(connection, element, form.shape))


@lru_cache(maxsize=64)
def _plain_element(item: str, shape: tuple[int, ...]) -> Type:
    return type_of_dtype(np.dtype((item, shape)))


class Landing:
    """Where a value arrives. A library fills `buffer`, and then `finish` gives the value."""

    buffer: Buffer

    def finish(self) -> Any:
        raise NotImplementedError


class HostLanding(Landing):
    def __init__(self, form: Form) -> None:
        self._kind, self._array = form.kind, np.empty(form.shape, form.dtype)
        self.buffer = self._array.ravel().view(np.uint8)

    def finish(self) -> Any:
        if self._kind == HOST:
            return self._array
        return self._array.item() if self._kind == ITEM else self._array[()]


class DirectLanding(Landing):
    """The library writes to the GPU's memory."""

    def __init__(self, form: Form, device: Device, *, is_ordered: bool) -> None:
        """`is_ordered`: it does so on a stream."""
        self._array = array_for(form, device._connection)
        self.buffer = DeviceBytes.of(self._array)
        if not is_ordered:
            _outwait_last_tenant(device._connection)

    def finish(self) -> Array:
        return self._array


class StagedLanding(Landing):
    """The library writes to the host's memory, which on `cpu` is the array's own."""

    buffer: Bytes

    def __init__(self, form: Form, device: Device) -> None:
        connection = device._connection
        self._array = array_for(form, connection)
        memory = self._array._live()
        self._is_in_place = memory.host is not None
        if self._is_in_place:
            self.buffer = view_of(memory, 0, self._array.nbytes)
        else:
            self.buffer = _staging(connection, self._array.nbytes)
            if "pinned" in connection.driver.features:
                _outwait_last_tenant(connection)

    def finish(self) -> Array:
        if not self._is_in_place:
            connection = self._array._layout.connection
            with connection.held():
                transfer(connection, "upload", self._array._live(), self.buffer, "kb.comm", None)
        return self._array


def host_landing(form: Form, device: Device | None) -> Landing:
    """One whose buffer is the host's. The device is that of a device array."""
    if form.kind != DEVICE:
        return HostLanding(form)
    assert device is not None
    return StagedLanding(form, device)


def value_from(data: Bytes, form: Form, device: Device | None) -> Any:
    landing = host_landing(form, device)
    assert isinstance(landing.buffer, np.ndarray)
    landing.buffer[:] = data
    return landing.finish()
