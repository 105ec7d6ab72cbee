"""Takes memory from the pool, and asks the driver for what that lacks."""

from __future__ import annotations

import gc
from contextlib import suppress
from typing import TYPE_CHECKING

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Driver, Memory
from kernelbook.backends._host import physical_memory
from kernelbook.runtime._pool import Lease, Pool
from kernelbook.runtime._recording import here
from kernelbook.runtime._shortage import explain_shortage
from kernelbook.runtime._transfers import clear, clear_now

if TYPE_CHECKING:
    from kernelbook.runtime._connection import Connection

_LARGE = 1 << 24


class ArrayTooLarge(Unsupported, MemoryError):
    pass


def most_spare(driver: Driver) -> int:
    """A tenth of the memory, as far as that is known."""
    most = driver.limits.array_bytes
    if driver.shares_host_memory:
        return min(physical_memory(), 1 << 36) // 10
    return max(most // 10, min(most, 1 << 31))


def allocate(
    connection: Connection, nbytes: int, what: object, *, zeroed: bool = False, kind: str = "device"
) -> Lease:
    """`what` is an array's layout, or else words that say what the memory is for."""
    pool = connection.pool
    layout, shelf = None if isinstance(what, str) else what, pool.shelf(nbytes, kind)
    with connection.held() as driver:
        lease = None
        with suppress(IndexError):
            lease = shelf.lease(layout)
        if lease is None:
            lease = pool.admit(_new_memory(pool, driver, nbytes, what, zeroed, kind), layout, shelf)
            connection.traffic.note_allocation(lease)
        elif zeroed:
            clear_now(connection, lease)
        if here.capture is not None:
            here.capture.made.add(lease)
            if zeroed:
                clear(connection, lease)  # Each replay has to start from zeros too.
        return lease


def _new_memory(
    pool: Pool, driver: Driver, nbytes: int, what: object, zeroed: bool, kind: str
) -> Memory:
    """The device's lock must be held."""
    most = driver.limits.array_bytes
    if nbytes > most:
        raise ArrayTooLarge(
            f"{what} needs {nbytes:,} bytes, but one array on {pool.device} can have at most "
            f"{most:,}\nSplit it, use a narrower type, or choose another device."
        )

    def attempt() -> Memory:
        if nbytes >= _LARGE and (driver.shares_host_memory or kind == "pinned"):
            held = sum(
                each.memory.nbytes for each in pool.blocks.copy() if each.memory.kind == kind
            )
            if held + nbytes > physical_memory():
                raise MemoryError
        ways = {"pinned": driver.allocate_pinned, "unified": driver.allocate_unified}
        return ways.get(kind, driver.allocate)(nbytes, zeroed=zeroed)

    pool.make_way()
    with suppress(MemoryError):
        return attempt()
    gc.collect()
    pool.trim()
    driver.finish()
    driver.trim()
    with suppress(MemoryError):
        return attempt()
    raise MemoryError(explain_shortage(pool, nbytes, what, driver.capacity()))
