"""Lends an array to another library by DLPack or `__cuda_array_interface__`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from kernelbook._errors import NotShareable
from kernelbook.backends import _dlpack_devices as places
from kernelbook.backends._dlpack_devices import HOST
from kernelbook.runtime._borrowing import check_not_capturing, lend, region_of
from kernelbook.runtime._capsules import VERSION, Region, capsule_of

if TYPE_CHECKING:
    from kernelbook.arrays._array import Array

_UNORDERED = -1


def device_of(array: Array) -> tuple[int, int]:
    if (place := array.device._adapter.dlpack) is None:
        raise NotShareable(
            f"other libraries cannot use memory on {array.device}\n"
            'Copy it with `.numpy()`, or move it with `.to("cpu")` or `.to("cuda")`.'
        )
    kind, (vendor, number) = array._live().kind, place
    if kind == "pinned" and vendor in places.PINNED:
        return places.PINNED[vendor], 0
    return (places.UNIFIED.get(vendor, vendor) if kind == "unified" else vendor), number


def export(array: Array, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    kind, own = array._live().kind, array.device._adapter.dlpack
    place = device_of(array) if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    versioned = max_version is not None and max_version[0] >= VERSION[0]
    if array.dtype.names:
        raise NotShareable("DLPack has no structs; use `.numpy()`, or an array for each field")
    check_not_capturing(array._layout.connection)
    is_reachable = own == HOST or kind in ("pinned", "unified")
    if place == HOST and (copy or not is_reachable):
        _ordered_stream(stream, HOST)
        if copy is False:
            raise NotShareable(f"an array on {array.device} reaches the host only as a copy")
        host = array.numpy()
        return capsule_of(Region.of(host), place, host, versioned=versioned, is_copy=True)
    if place not in (HOST, own, device_of(array)):
        raise NotShareable(
            f"an array on {array.device} cannot be exported to DLPack's device {place}; move it "
            "with `.to(…)`"
        )
    assert own is not None
    consumer = _ordered_stream(stream, HOST if place == HOST else own)
    if copy:
        array = array.copy()
        if place != own:  # The copy is in the device's own memory.
            return export(array, stream, max_version, None, None)
    _check_expressible(array, versioned)
    connection, memory = array._layout.connection, lend(array)
    if place == HOST or (stream is None and is_reachable):  # The consumer may be NumPy.
        connection.wait()
    elif consumer is not None:
        with connection.held():
            connection.traffic.precede(consumer)
    return capsule_of(region_of(array), place, memory, versioned=versioned, is_copy=bool(copy))


def _ordered_stream(stream: Any, place: tuple[int, int]) -> int | None:
    """The consumer's stream, unless it has none or sees to the order itself."""
    if stream is None:
        return places.DEFAULT_STREAM.get(place[0])
    if (handle := operator.index(stream)) == _UNORDERED:
        return None
    if place == HOST or handle < 0 or handle in places.FORBIDDEN_STREAMS[place[0]]:
        raise ValueError(f"DLPack does not allow the stream {handle} on this device; pass None")
    return handle


def _check_expressible(array: Array, versioned: bool) -> None:
    if array._layout.is_read_only and not versioned:
        raise NotShareable(
            "this array is read-only, which DLPack before 1.0 cannot say; pass its `.copy()`"
        )
    if min(array._layout.strides, default=0) < 0:
        raise NotShareable(
            "a reversed view is not exported, as PyTorch aborts on one; pass its `.copy()`"
        )


def cuda_interface(array: Array) -> dict[str, Any]:
    """It waits and names no stream, because PyTorch would ignore one."""
    place = array.device._adapter.dlpack
    if place is None or place[0] != places.CUDA:
        raise AttributeError(f"an array on {array.device} has no `__cuda_array_interface__`")
    array._layout.connection.wait()
    vars(array)["_lent"] = lend(array)  # The consumer keeps only this object, even if it is freed.
    return region_of(array).interface | {"stream": None}
