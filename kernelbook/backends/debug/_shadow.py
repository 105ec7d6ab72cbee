"""Remembers who touched each scalar in memory, and finds the accesses that nothing orders.

Groups run one after another, and a group's threads from one barrier to the next: an epoch. An
access is kept as a stamp: one integer made of its group, epoch, thread and statement, in that
order of weight, so that a comparison tells whether it belongs to an earlier group or epoch.
"""

from __future__ import annotations

from typing import NamedTuple

_STATEMENT_BITS, _MEMBER_BITS, _EPOCH_BITS = 24, 10, 40
MEMBER = 1 << _STATEMENT_BITS
"""The step from one thread's stamps to the next one's."""
_EPOCH = MEMBER << _MEMBER_BITS
_GROUP = _EPOCH << _EPOCH_BITS


class Stamp(NamedTuple):
    group: int
    member: int
    """The thread's flat index in its group."""
    statement: int

    @staticmethod
    def of(stamp: int) -> Stamp:
        return Stamp(stamp // _GROUP, stamp % _EPOCH // MEMBER, stamp % MEMBER)


class Race(Exception):
    def __init__(self, offset: int, earlier: int, later: int) -> None:
        self.offset, self.earlier, self.later = offset, Stamp.of(earlier), Stamp.of(later)


class Unwritten(Exception):
    def __init__(self, offset: int, reader: int) -> None:
        self.offset, self.reader = offset, Stamp.of(reader)


class Clock:
    """The lowest stamps of the running group and of its present epoch."""

    __slots__ = ("epoch", "group")

    def __init__(self) -> None:
        self.group = self.epoch = 0

    def start_group(self, number: int) -> None:
        self.group = self.epoch = number * _GROUP

    def pass_barrier(self) -> None:
        self.epoch += _EPOCH


class _Accesses:
    """Those of one kind, by byte offset.

    Two for each offset are enough. One from an earlier group clashes with all that follows, and
    of two threads in this epoch, at least one is not the thread that asks.
    """

    __slots__ = ("_clock", "_second", "first")

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.first: dict[int, int] = {}
        self._second: dict[int, int] = {}

    def note(self, offset: int, stamp: int) -> None:
        first, clock = self.first.get(offset), self._clock
        if first is None or clock.group <= first < clock.epoch or first ^ stamp < MEMBER:
            self.first[offset] = stamp
        elif first >= clock.epoch:
            self._second[offset] = stamp

    def forbid(self, offset: int, stamp: int) -> None:
        """Raises unless all accesses at this offset, which has some, are ordered before `stamp`."""
        other, clock = self.first[offset], self._clock
        if other < clock.group:
            raise Race(offset, other, stamp)
        if other ^ stamp < MEMBER:
            other = self._second.get(offset, -1)
        if other >= clock.epoch:
            raise Race(offset, other, stamp)

    def clear(self) -> None:
        self.first.clear()
        self._second.clear()


class Shadow:
    """Watches one buffer. Each method takes a scalar's byte offset and the access's stamp."""

    __slots__ = ("_atomics", "_reads", "_starts_undefined", "_writes")

    def __init__(self, clock: Clock, *, starts_undefined: bool) -> None:
        self._reads, self._writes, self._atomics = (_Accesses(clock) for _ in range(3))
        self._starts_undefined = starts_undefined

    def clear(self) -> None:
        for accesses in (self._reads, self._writes, self._atomics):
            accesses.clear()

    def read(self, offset: int, stamp: int) -> None:
        self._reads.note(offset, stamp)
        written = offset in self._writes.first
        if written:
            self._writes.forbid(offset, stamp)
        if offset in self._atomics.first:
            self._atomics.forbid(offset, stamp)
        elif self._starts_undefined and not written:
            raise Unwritten(offset, stamp)

    def write(self, offset: int, stamp: int, changes: bool) -> None:
        """Writes of the same bits do not clash, as their order cannot matter."""
        if changes and offset in self._writes.first:
            self._writes.forbid(offset, stamp)
        if offset in self._reads.first:
            self._reads.forbid(offset, stamp)
        if offset in self._atomics.first:
            self._atomics.forbid(offset, stamp)
        self._writes.note(offset, stamp)

    def update(self, offset: int, stamp: int, needs_old: bool) -> None:
        """An atomic operation."""
        defined = offset in self._atomics.first
        self._atomics.note(offset, stamp)
        if offset in self._reads.first:
            self._reads.forbid(offset, stamp)
        if offset in self._writes.first:
            self._writes.forbid(offset, stamp)
        elif self._starts_undefined and needs_old and not defined:
            raise Unwritten(offset, stamp)
