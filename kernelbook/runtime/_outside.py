"""Lets a launch take other libraries' arrays, by putting arrays of the same memory in their place.

Generated code assumes that two buffers never overlap, so arguments that do become views of one.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernelbook._errors import NotShareable
from kernelbook.lang._annotations import definition_of
from kernelbook.runtime._borrowing import (
    array_in,
    check_addressable,
    follow,
    hand_back,
    lease_of,
    region_of,
)
from kernelbook.runtime._capsules import DTYPES, Region
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._guests import Guest, guest_of, is_guest_type
from kernelbook.runtime._repeats import learn
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._scope import state

_NUMBERS = frozenset({int, float, bool})
_Piece = tuple[int, int, int, Any]
"""The lowest address of an argument and the end, its id, and its array."""


def replaced(value: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to each array in it. What that leaves alone stays the same object."""
    kind = type(value)
    if kind in _NUMBERS:
        return value
    if is_guest_type[kind] or isinstance(value, Resident | np.ndarray):
        return change(value)
    if isinstance(value, tuple):
        items = [replaced(item, change) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    if kind is dict or kind is SimpleNamespace or definition_of(kind) is not None:
        fields = value if kind is dict else getattr(value, "__dict__", {})
        news = {n: new for n, old in fields.items() if (new := replaced(old, change)) is not old}
        if news:
            value = copy.copy(value)
            (value if kind is dict else vars(value)).update(news)
    return value


class Visit:
    """A launch's `grid`, `args` and `kwargs`. If it `changes` them, launch inside `with` it."""

    def __init__(
        self, kernel: str, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self._kernel = kernel
        self._connection: Connection | None = None
        self._joined_on: Connection | None = None
        self._waits = False
        """A launch with a host array is synchronous."""
        self._guests: list[Guest] = []
        self._pieces: list[_Piece] = []
        self._residents: list[Resident] = []
        self.is_repeatable = False
        self.changes: dict[int, Any] = {}
        given = self._changed(grid, args, kwargs, self._meet)
        for array in self._residents:  # Only now, as a guest may have just borrowed their memory.
            if array._memory.is_shared and array.nbytes:
                span = region_of(array).span
                self._pieces.append((span.start, span.stop, id(array), array))
        if len(self._pieces) > 1 and self._join_overlaps():
            given = self._changed(grid, args, kwargs, lambda old: self.changes.get(id(old), old))
        self.given = given

    def _changed(
        self, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any], change: Any
    ) -> tuple[Any, Sequence[Any], Mapping[str, Any]]:
        args = [replaced(value, change) for value in args]
        kwargs = kwargs and {name: replaced(value, change) for name, value in kwargs.items()}
        return self.changes.get(id(grid), grid), args, kwargs

    def _meet(self, value: Any) -> Any:
        if (key := id(value)) in self.changes:
            return self.changes[key]
        if is_guest_type[type(value)]:
            what = f"the {type(value).__name__} given to kernel `{self._kernel}`"
            guest = guest_of(value, what)
            if guest.device is not None:
                return self._admit(value, guest, what)
            value = self.changes[key] = guest.region.on_host(guest.owner)
        if isinstance(value, np.ndarray):
            if value.size and value.flags.aligned and value.dtype in DTYPES.values():
                span = Region.of(value).span
                self._pieces.append((span.start, span.stop, key, value))
        else:
            self._residents.append(value)
        return value

    def _admit(self, value: Any, guest: Guest, what: str) -> Resident:
        assert guest.device is not None
        if (chosen := state.scope.device) is not None and chosen is not guest.device:
            raise ValueError(
                f"{what} lives on {guest.device}, but the launch is on {chosen}\n"
                f'Choose "{guest.device.backend}", or pass a copy made by `kb.array`.'
            )
        connection = self._connection = guest.device._connection
        array, span = _stand_in(connection, guest.region, what)
        self._guests.append(guest)
        self._pieces.append((span.start, span.stop, id(value), array))
        self.changes[id(value)] = array
        if guest.stream is not None:
            self.is_repeatable = True
            learn(value, array, span)
        return array

    def _join_overlaps(self) -> bool:
        joined, end, run = False, 0, list[_Piece]()
        for piece in sorted(self._pieces, key=itemgetter(0)):
            if piece[0] >= end:
                joined |= len(run) > 1 and self._join(run)
                run = []
            run.append(piece)
            end = max(end, piece[1])
        return (len(run) > 1 and self._join(run)) or joined

    def _join(self, pieces: list[_Piece]) -> bool:
        """Staging sees to host arrays that overlap only each other."""
        residents = [piece[3] for piece in pieces if isinstance(piece[3], Resident)]
        if len({each._layout.connection for each in residents}) != 1:
            return False
        connection = residents[0]._layout.connection
        if len(residents) == len(pieces) and len({each._memory for each in residents}) == 1:
            return False
        if connection.is_capturing:
            raise NotShareable(
                f"two arguments of kernel `{self._kernel}` were imported separately and overlap, "
                "which a graph cannot record; import their memory once, and slice that"
            )
        whole = lease_of(connection, range(pieces[0][0], max(piece[1] for piece in pieces)))
        for _, _, key, old in pieces:
            if not isinstance(old, Resident):
                self.changes[key] = array_in(connection, whole, Region.of(old))
                self._waits = True
            else:
                element = old._layout.element
                self.changes[key] = array_in(connection, whole, region_of(old), element=element)
        self._joined_on = connection
        return True

    def __enter__(self) -> tuple[Any, Sequence[Any], Mapping[str, Any]]:
        if self._connection is not None:
            follow(self._connection, {guest.stream for guest in self._guests})
        if self._joined_on is not None:
            _join_streams(self._joined_on)
        return self.given

    def __exit__(self, *_: object) -> None:
        if self._joined_on is not None:
            _join_streams(self._joined_on)
        if self._connection is not None:
            hand_back(self._connection, self._guests)
        if self._waits and self._joined_on is not None:
            self._joined_on.wait()


def _join_streams(connection: Connection) -> None:
    """They tell buffers apart by where those start, and so would not know a joined one."""
    with connection.held():
        connection.traffic.precede()
        connection.traffic.follow()


@lru_cache(maxsize=1024)
def _stand_in(connection: Connection, region: Region, what: str) -> tuple[Resident, range]:
    """It owns nothing, so it serves whatever lies at these addresses next."""
    check_addressable(region, what)
    return array_in(connection, lease_of(connection, region.span), region), region.span
