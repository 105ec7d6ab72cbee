"""Memory that is shared with another library: how long it lasts, and the order of work on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from kernelbook._errors import NotShareable
from kernelbook.backends._contract import DeviceLost, Memory
from kernelbook.ir._types import Type
from kernelbook.lang._annotations import type_of_dtype
from kernelbook.runtime._capsules import Region
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._guests import Guest
from kernelbook.runtime._layout import Place, dense_strides, layout_of
from kernelbook.runtime._pool import Lease
from kernelbook.runtime._resident import Resident

_ALIGNMENT = 16
"""What generated code assumes of a buffer's start on a GPU."""


def region_of(array: Resident) -> Region:
    layout, size, memory = array._layout, array.dtype.itemsize, array._live()
    address = memory.handle + layout.offset * size if layout.size else 0
    strides = None if layout.is_contiguous else tuple(step * size for step in layout.strides)
    return Region(address, layout.shape, strides, layout.dtype, layout.is_read_only)


def check_addressable(region: Region, what: str) -> None:
    steps = (region.address, *(region.strides or ()))
    if 0 not in region.shape and any(step % region.dtype.itemsize for step in steps):
        raise NotShareable(f"{what} is not aligned to its items; pass a copy")


def check_not_capturing(connection: Connection) -> None:
    if connection.is_capturing:
        raise NotShareable(
            "a graph cannot record an exchange with another library\n"
            "Call `kb.from_dlpack` before the graph, and launch on its result."
        )


def lease_of(connection: Connection, span: range, owner: Any = None) -> Lease:
    """With an `owner`, it keeps that for as long as any work may use the memory."""
    with connection.held() as driver:
        if owner is not None:
            driver.limit_what_is_kept()
        start = span.start - (0 if driver.native_stream is None else span.start % _ALIGNMENT)
        return connection.pool.admit(driver.wrap(start, span.stop - start, owner), None)


def array_in(
    connection: Connection,
    memory: Lease,
    region: Region,
    *,
    address: int | None = None,
    element: Type | None = None,
) -> Any:
    """With an `address`, launches are never taken for those on other memory of this layout."""
    size, shape = region.dtype.itemsize, region.shape
    is_plain = address is None and not region.is_read_only
    place = None if is_plain else Place(address, region.is_read_only)
    layout = layout_of(connection, element or type_of_dtype(region.dtype), shape, place)
    strides = [n // size for n in region.strides] if region.strides else dense_strides(shape)
    offset = (region.address - memory.handle) // size
    return Resident._public._over(memory, layout.viewed(shape, offset, strides))


def lend(array: Resident) -> Memory:
    """Its memory, which stays valid while this is held, and then until the device is idle."""
    with array._layout.connection.held() as driver:
        lease = array._live()
        driver.limit_what_is_kept()
        assert lease.block is not None
        if not lease.is_shared:
            own = lease.detach()
            lease.block.memory = driver.wrap(own.handle, own.nbytes, own, own.kind)
        return lease.block.memory


def follow(connection: Connection, streams: Iterable[int | None]) -> None:
    """Later work waits for these. None is for a library that has ordered ours itself."""
    check_not_capturing(connection)
    with connection.lock:
        try:
            for stream in streams:
                connection.traffic.follow(stream)
        except DeviceLost:
            return  # The next wait names the guilty launch.


def precede(connection: Connection, streams: Iterable[int | None]) -> None:
    with connection.lock:
        try:
            for stream in streams:
                connection.traffic.precede(stream)
        except DeviceLost:
            return


def hand_back(connection: Connection, guests: Sequence[Guest]) -> None:
    """Their libraries' later work, and so the reuse of their memory, waits for ours so far."""
    if not connection.is_open or connection.driver.loss:
        return
    precede(connection, {guest.stream for guest in guests} - {None})
    for guest in guests:
        if guest.stream is None and guest.region.is_read_only:
            with connection.held() as driver:
                driver.limit_what_is_kept()
                driver.keep_until_idle(guest.owner, len(guest.region.span))
        elif guest.stream is None:
            connection.collect()
