"""A kernel compiled for one form of its arguments, and its launches prepared for each grid."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from kernelbook.backends._contract import Run, Shape
from kernelbook.ir._nodes import Number
from kernelbook.ir._program import Program
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._recording import Place
from kernelbook.runtime._session import Launched
from kernelbook.runtime._workings import Workings

K = TypeVar("K")
V = TypeVar("V")
Instrument = Callable[[Program], Program]
_MOST_PLANS = 512


def remember(cache: dict[K, V], key: K, value: V, most: int = _MOST_PLANS) -> V:
    if len(cache) >= most:
        cache.pop(next(iter(cache)), None)
    cache[key] = value
    return value


def forget_closed(cache: dict[Connection, Any]) -> None:
    """In place, as another device's thread may be adding to it."""
    for closed in [each for each in list(cache) if not each.is_open]:
        cache.pop(closed, None)


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    """All of a launch but its arrays' addresses and its scalars."""

    launched: Launched
    workings: Workings
    run: Run
    connection: Connection
    loop_budget: int
    watched: tuple[int, ...]
    """The scalars whose values went into the proof of its checks."""


class Specialisation(ABC):
    name: str
    read: frozenset[int]
    """The buffers that it may read, by their places in a launch; likewise `written`."""
    written: frozenset[int]
    written_arrays: tuple[int, ...] = ()
    """By their places among the array arguments."""
    keeps_its_group = True
    """Another size of group could change its results."""
    occasion = ""
    """Why it was needed, which a profile gives for its first compilation."""

    @abstractmethod
    def plan(
        self,
        connection: Connection,
        grid: Shape,
        geometry: Sequence[int],
        scalars: Sequence[Number],
        threads: int | None,
        buffer_bytes: Sequence[int],
        caller: Place,
    ) -> Plan:
        """The connection's lock must be held."""

    @abstractmethod
    def source(
        self, target: str, grid: Shape, geometry: Sequence[int], scalars: Sequence[Number]
    ) -> str: ...

    @abstractmethod
    def with_marks(self, instrument: Instrument) -> Specialisation:
        """A twin whose program has a `Mark` for each line, and then goes through `instrument`."""


def do_nothing(*_: Any) -> None:
    """The `Run` of an empty grid."""
