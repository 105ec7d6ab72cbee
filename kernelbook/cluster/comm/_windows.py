"""One-sided access to an array that every rank has offered."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NoReturn, Self

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.cluster.comm._arguments import rank_from
from kernelbook.cluster.comm._buffers import host_bytes, host_landing, host_view
from kernelbook.cluster.comm._call import SAME_ROWS, Call, Statement, by_rank
from kernelbook.cluster.comm._carrier import Carrier
from kernelbook.cluster.comm._forms import described
from kernelbook.cluster.comm._state import State
from kernelbook.runtime._borrowing import lend
from kernelbook.runtime._host_data import check_kinds, copy_values
from kernelbook.runtime._resident import as_bytes

_Put = tuple[int, int, int]
"""A rank, and the start and the stop of the rows that were put there."""
_BYTES_OF_A_PUT = 1 << 14
"""A put may take as long as this many more."""
_MOST_OPEN = 1000
"""Each takes one of MPICH's 2,048 communicators, and it crashes when they have run out."""


class Window:
    """Lets each rank write and read the rows of the others' arrays. Get one from `kb.comm.window`.

    Between two fences, leave alone the rows of your own array that another rank puts or gets, and
    do not get rows that are being put.
    """

    def __init__(self, state: State, carrier: Carrier, given: Any) -> None:
        self._state, self._prefix, self._fate = state, carrier.prefix, ""
        self._puts: list[_Put] = []
        with Call(state.channel, f"{carrier.prefix}window") as call:
            if len(state.windows) >= _MOST_OPEN:
                raise RuntimeError(
                    f"{len(state.windows):,} windows are open, and MPI has no room for more; close "
                    "each on all ranks, or use one window many times"
                )
            self._array, self._form = _offered(given)
            own = self._in_place()
            contents = host_bytes(self._array)
            statements = call.agree(self._form, SAME_ROWS, extra=state.next_window_number())
            forms = [each.form for each in statements if each.form]
            self._number, self._rows = statements[0].extra, [form.rows for form in forms]
            call.gather_round()
            self._exposure = carrier.expose(own, [form.nbytes for form in forms])
            state.windows[self._number] = self
            self._is_copy = self._exposure.memory is not own
            if self._is_copy:
                self._exposure.memory[:] = contents
            self._exposure.synchronize()
            call.gather_round()

    def _in_place(self) -> Any:
        array = self._array
        if isinstance(array, Array):
            if (view := host_view(array)) is None or not view.flags.c_contiguous:
                return None
            self._lent = lend(array)  # The others may write to it even after `free()`.
            array = view
        return as_bytes(array) if array.flags.c_contiguous else None

    def __repr__(self) -> str:
        return f"<window on {self._form}{', which ' * bool(self._fate)}{self._fate}>"

    def __reduce__(self) -> NoReturn:
        """A copy would be a window on nothing but its own copy of the array."""
        raise TypeError("a window works only in the process that called `kb.comm.window`")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        else:  # The other ranks may never come to close theirs.
            self._fate = self._fate or "was left by an error"

    def _call(self, name: str, *, is_collective: bool) -> Call:
        if self._fate:
            raise ValueError(f"this window {self._fate}; make another with `kb.comm.window`")
        return Call(self._state.channel, self._prefix + name, is_collective=is_collective)

    def _check_rows(self, rank: int, start: int, stop: int) -> None:
        if not 0 <= start <= stop <= self._rows[rank]:
            raise IndexError(
                f"the rows {start}:{stop} are outside the window of rank {rank}, which has the "
                f"rows 0:{self._rows[rank]}"
            )

    def put(self, a: Any, to: int, start: int = 0) -> None:
        """Writes `a`, one row or several, to that rank's array from the row `start` on.

        That rank has them after the next fence. `a` may change at once.
        """
        to, start = rank_from(to, "to", len(self._rows)), _row_from(start, "start")
        with self._call(f"put to {to}", is_collective=False) as call:
            rows = self._as_rows(a)
            self._check_rows(to, start, start + len(rows))
            call.nbytes, call.is_under_way = rows.nbytes, True
            self._exposure.put(as_bytes(rows), to, start * self._form.row_bytes)
            if rows.size:
                self._puts.append((to, start, start + len(rows)))

    def _as_rows(self, given: Any) -> np.ndarray[Any, Any]:
        """A copy, of the window's type."""
        (value, form), own = described(given), self._form
        if isinstance(value, Array):
            value = np.ndarray(form.shape, form.dtype, host_bytes(value))
        value, row = np.asarray(value), own.shape[1:]
        if row not in (value.shape, value.shape[1:]):
            raise ValueError(
                f"the window has rows of shape {row}, so an array of shape {value.shape} cannot be "
                "put there; pass one row or several"
            )
        rows = np.zeros((1, *row) if value.shape == row else value.shape, own.dtype)
        if value.dtype == rows.dtype:
            rows[...] = value
        elif value.dtype.kind in "biufV" and rows.dtype.kind in "biufV":
            check_kinds(value.dtype, rows.dtype, "the array to put")
            copy_values(rows, value, "the array to put")
        else:
            np.copyto(rows, value, casting="same_kind")
        return rows

    def get(self, source: int, start: int = 0, stop: int | None = None) -> Any:
        """The rows `start:stop` of that rank's array, as they were after the last fence.

        The result is a new array of the kind of this rank's own, and is ready at once.
        """
        source, start = rank_from(source, "source", len(self._rows)), _row_from(start, "start")
        stop = self._rows[source] if stop is None else _row_from(stop, "stop")
        with self._call(f"get from {source}", is_collective=False) as call:
            self._check_rows(source, start, stop)
            device = self._array.device if isinstance(self._array, Array) else None
            landing = host_landing(self._form.with_rows(stop - start), device)
            assert isinstance(landing.buffer, np.ndarray)
            call.nbytes, call.is_under_way = len(landing.buffer), True
            self._exposure.get(landing.buffer, source, start * self._form.row_bytes)
            call.is_under_way = False
            return landing.finish()

    def fence(self) -> None:
        """A collective. Afterwards every put is in its array, and gets see every rank's writes."""
        with self._call("fence", is_collective=True) as call:
            self._fence(call)

    def _fence(self, call: Call) -> None:
        array = self._array
        if isinstance(array, Array):
            array._live("the window's array")
            array._layout.connection.wait()
        puts = tuple(_merged(self._puts))
        row_bytes = self._form.row_bytes
        load = sum(_BYTES_OF_A_PUT + (stop - start) * row_bytes for _, start, stop in self._puts)
        statements = call.agree(extra=(self._number, self._is_copy, puts, load))
        if len({each.extra[0] for each in statements}) > 1:
            raise call.agreed(_different_windows(statements))
        self._puts.clear()
        if any(each.extra[2] for each in statements):
            call.gather_round()
            self._exposure.complete(sum(each.extra[3] for each in statements))
        self._exposure.synchronize()
        if self._is_copy:
            call.nbytes = self._form.nbytes
            self._reconcile([put for each in statements for put in each.extra[2]])
            self._exposure.synchronize()
        if any(each.extra[1] for each in statements):
            call.gather_round()
        if clash := _clash(statements):
            raise call.agreed(clash)

    def _reconcile(self, puts: list[_Put]) -> None:
        """Brings what was put from the copy to the array, and then the array to the copy."""
        form, memory = self._form, self._exposure.memory
        copy = np.ndarray(form.shape, form.dtype, memory)
        for rank, start, stop in _merged(puts):
            if rank == self._state.channel.rank:
                self._array[start:stop] = copy[start:stop]
        memory[:] = host_bytes(self._array)

    def close(self) -> None:
        """A last fence, which also frees the window. Closing it again does nothing."""
        if self._fate:
            return
        with self._call("window.close", is_collective=True) as call:
            self._fence(call)
            call.gather_round()
            self._fate = "has been closed"
            self._state.windows.pop(self._number)._exposure.close()

    def _abandon(self) -> None:
        self._fate = self._fate or "was given up when a cell failed or was interrupted"


def _offered(given: Any) -> tuple[Any, Any]:
    array, form = described(given)
    if isinstance(array, Array):
        array._check_writable("the window's array")
    if isinstance(given, np.ndarray) and not given.dtype.isnative:
        raise TypeError("a window needs this machine's byte order; convert with `.astype(…)`")
    if not isinstance(given, np.ndarray | Array) or not form.shape:
        what = "one without axes" if hasattr(given, "shape") and not form.shape else "anything else"
        raise TypeError(f"a window needs a NumPy array or a `kb.Array` with rows, not {what}")
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise TypeError("other ranks may write to a window, but this array is read-only; copy it")
    return array, form


def _row_from(given: Any, name: str) -> int:
    try:
        return operator.index(given)
    except TypeError:
        raise TypeError(f"`{name}` is the number of a row, not {given!r}") from None


def _merged(puts: list[_Put]) -> list[_Put]:
    """Those that adjoin become one. Those that overlap stay apart, to be found."""
    merged: list[_Put] = []
    for rank, start, stop in sorted(puts):
        if merged and (merged[-1][0], merged[-1][2]) == (rank, start):
            start = merged.pop()[1]
        merged.append((rank, start, stop))
    return merged


def _clash(statements: Sequence[Statement]) -> ValueError | None:
    puts = sorted((*put, rank) for rank, each in enumerate(statements) for put in each.extra[2])
    for (target, _, stop, first), (other, start, _, second) in pairwise(puts):
        if target == other and start < stop:
            who = (
                f"rank {first} put twice" if first == second else f"ranks {first} and {second} put"
            )
            return ValueError(
                f"{who} to row {start} of rank {target} with no fence between, so its value is "
                "undefined; put to different rows, or call `fence()` in between"
            )
    return None


def _different_windows(statements: Sequence[Statement]) -> ValueError:
    texts = [f"called {each.call} on window {each.extra[0]}" for each in statements]
    return ValueError(
        f"the ranks disagree:\n{by_rank(texts)}\nFence the windows in the same order on every rank."
    )
