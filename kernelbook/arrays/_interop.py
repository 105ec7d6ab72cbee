"""Other libraries' arrays as device arrays."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from kernelbook._errors import NotShareable, kind_of
from kernelbook.arrays._array import Array
from kernelbook.backends import _dlpack_devices as places
from kernelbook.runtime._borrowing import (
    array_in,
    check_addressable,
    follow,
    hand_back,
    lease_of,
)
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._guests import (
    Guest,
    guest_of,
    is_guest_type,
    lasting_guest_of,
    with_current_stream,
)
from kernelbook.runtime._pool import Lease
from kernelbook.runtime._scope import device as find_device
from kernelbook.runtime._scope import state


def from_dlpack(
    x: Any, /, *, device: str | Device | None = None, copy: bool | None = None
) -> Array:
    """An array that shares the memory of another library's, and keeps it alive.

    It lives where `x` does, and on `cpu` if that is the host. Another `device` takes a copy, which
    `copy=False` forbids and `copy=True` always makes. The type is kept, 64-bit ones too.
    """
    target = None if device is None else find_device(device)
    if isinstance(x, Array):
        x._live()
        shared = x
    elif isinstance(x, np.ndarray) or is_guest_type[type(x)]:
        what = f"the {type(x).__name__}"
        shared = _lasting(lasting_guest_of(x, what), target or state.scope.device, what)
    else:
        raise TypeError(
            f"{kind_of(x)} has neither `__dlpack__` nor `__cuda_array_interface__`; copy "
            "it with `kb.array`"
        )
    if target is None or target is shared.device:
        return shared.copy() if copy else shared
    if copy is False:
        raise NotShareable(f"an array on {shared.device} reaches {target} only as a copy")
    return shared.to(target)


def _lasting(guest: Guest, wanted: Device | None, what: str) -> Array:
    region, device = guest.region, guest.device
    check_addressable(region, what)
    if device is None:
        is_host = wanted is not None and wanted._adapter.dlpack == places.HOST
        device = find_device(wanted if is_host else "cpu")
    connection = device._connection
    if guest.device is not None:
        follow(connection, [guest.stream])
    own = _own_memory(connection, region.span)
    memory = own or lease_of(connection, region.span, guest.owner)
    array: Array = array_in(connection, memory, region, address=None if own else memory.handle)
    if own is None:
        memory.imported_bytes = array.nbytes
    return array


def _own_memory(connection: Connection, span: range) -> Lease | None:
    """An array that comes back becomes a view of the one that was lent."""
    for block in connection.pool.blocks.copy():
        if block.shelf is None and block.layout is not None and (lease := block.tenant()):
            start = block.memory.handle
            if start <= span.start < span.stop <= start + block.memory.nbytes:
                return lease
    return None


def adopted(x: Any, what: str = "the array") -> Any:
    """Like `kept_array`, for one operation. Its library's later work follows that."""
    if not is_guest_type[type(x)]:
        return x
    guest = guest_of(x, what)
    if guest.device is None:
        return guest.region.on_host(guest.owner)
    check_addressable(guest.region, what)
    connection = guest.device._connection
    follow(connection, [guest.stream])
    memory = lease_of(connection, guest.region.span)
    ending = weakref.finalize(memory, lambda: hand_back(connection, [with_current_stream(guest)]))
    ending.atexit = False
    return array_in(connection, memory, guest.region, address=memory.handle)


def kept_array(x: Any) -> Any:
    """For a live view: another library's array as a device or NumPy array, and else `x`."""
    if not is_guest_type[type(x)]:
        return x
    what = f"the {type(x).__name__}"
    guest = lasting_guest_of(x, what)
    return _lasting(guest, None, what) if guest.device else guest.region.on_host(guest.owner)
