"""Moves bytes to, from and within a device: in its stream's order, timed, or into a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from kernelbook.backends._contract import Bytes, Memory
from kernelbook.runtime._recording import callers_place, here, hooks, note, taps, token_of
from kernelbook.runtime._session import MOST_IN_FLIGHT
from kernelbook.runtime._traffic import Uses, key_of
from kernelbook.runtime._workings import Errand, errand_of_copy

if TYPE_CHECKING:
    from kernelbook.runtime._connection import Connection

T = TypeVar("T")


def transfer(
    connection: Connection, kind: str, memory: Memory, host: Bytes, name: str, given: Any
) -> None:
    """An `upload` or a `download`, for the user's array `given`. The lock must be held."""
    if here.capture is not None:
        return here.capture.add_transfer(connection, kind, memory, host, given)
    if kind == "upload" and connection.traffic.is_on:
        connection.traffic.make_way(memory)
        began, move = perf_counter(), connection.driver.poke
    else:
        began, move = begin_transfer(connection, kind), getattr(connection.driver, kind)
    move(memory, host)
    end_transfer(connection, kind, began, len(host), name, given)


def download_with_wait(connection: Connection, download: Callable[[], T]) -> T:
    """Also waits for the launches before it, and raises their fault."""
    if hooks or not connection.driver.submits_in_batches:
        connection.wait()
        return download()
    host = download()  # It joins their batch; a wait before it would be a round trip of its own.
    connection.wait()
    return host


def begin_transfer(connection: Connection, kind: str) -> float:
    """A wait that the driver would make anyway is told apart from the copy."""
    driver = connection.driver
    if taps and (kind == "download" or driver.uploads_wait) and connection.session.pending:
        began = perf_counter()
        driver.finish()
        note("wait", "wait", connection.device, began)
    return perf_counter()


def end_transfer(
    connection: Connection, kind: str, began: float, nbytes: int, name: str, given: Any
) -> None:
    if taps:
        note(kind, name, connection.device, began, nbytes=nbytes, detail=token_of(given))


def clear(connection: Connection, memory: Memory) -> None:
    if here.capture is not None:
        work, uses = connection.driver.clear, [(key_of(memory), True)]
        return here.capture.add_move(connection, work, (memory,), uses, memory.nbytes)
    with connection.held():
        clear_now(connection, memory)


def clear_now(connection: Connection, memory: Memory) -> None:
    """Even while a graph is recorded. The lock must be held."""
    _move(connection, None, [(key_of(memory), True)], connection.driver.clear, (memory,))


def copy_bytes(
    connection: Connection,
    to: Memory,
    source: Memory,
    nbytes: int,
    to_start: int = 0,
    source_start: int = 0,
) -> None:
    """See `Driver.copy`."""
    uses = (key_of(source), False), (key_of(to), True)
    work, arguments = connection.driver.copy, (to, source, nbytes, to_start, source_start)
    if here.capture is not None:
        return here.capture.add_move(connection, work, arguments, uses, 2 * nbytes)
    errand = errand_of_copy(connection.device, to, source, nbytes) if taps and nbytes else None
    with connection.held():
        _move(connection, errand, uses, work, arguments)


def _move(
    connection: Connection,
    errand: Errand | None,
    uses: Uses,
    work: Callable[..., None],
    values: Sequence[Any],
) -> None:
    """Copies and clears fill a driver's queue as launches do. The lock must be held."""
    if connection.moves >= MOST_IN_FLIGHT:
        connection.collect(is_full=True)
    connection.moves += 1
    connection.send(errand, errand and callers_place(), uses, work, values)
