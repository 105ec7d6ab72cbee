"""Runs the threads of one group in turn, from one barrier to the next."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from itertools import groupby
from typing import Any

from kernelbook.backends.debug._shadow import MEMBER, Clock, Unwritten
from kernelbook.backends.debug._subgroups import LANES, exchange
from kernelbook.backends.debug._thread import Position
from kernelbook.ir._nodes import Statement, Subgroup

Thread = Generator[tuple[Position, Sequence[Any] | None], Any, int | None]


class Divergent(Exception):
    """One thread waits at a barrier that another does not."""

    def __init__(
        self, member: int, position: Position, other: int, elsewhere: Position | int | None
    ) -> None:
        """`elsewhere` is the other's barrier, or else what it returned."""
        self.member, self.position, self.other, self.elsewhere = member, position, other, elsewhere


class Group:
    def __init__(
        self, threads: Mapping[int, Thread], statements: Sequence[Statement], clock: Clock
    ) -> None:
        """`threads` are by their flat index in the group, in order."""
        self._threads = threads
        self._statements = statements
        self._clock = clock
        self._at_barrier: dict[int, Position] = {}
        self._at_exchange: dict[int, tuple[Position, Sequence[Any]]] = {}
        self._finished: dict[int, int | None] = {}
        self._unwritten: list[Unwritten] = []

    def run(self) -> None:
        self._run_epoch(first=True)
        while self._at_barrier:
            self._check_barrier()
            self._at_barrier.clear()
            self._clock.pass_barrier()
            self._run_epoch(first=False)

    def _run_epoch(self, *, first: bool) -> None:
        for _, lanes in groupby(self._threads, lambda member: member // LANES):
            stopped = len(self._unwritten)
            for member in lanes:
                self._resume(member, None if first else self._clock.epoch + member * MEMBER)
            # Without a lane that was stopped, the others would go on with wrong results.
            while self._at_exchange and len(self._unwritten) == stopped:
                self._exchange()
            self._at_exchange.clear()
        if self._unwritten:
            raise self._unwritten[0]

    def _resume(self, member: int, answer: Any) -> None:
        try:
            position, operands = self._threads[member].send(answer)
        except StopIteration as end:
            self._finished[member] = end.value
        except Unwritten as read:
            # The others go on: if one of them now writes there, what is missing is a barrier.
            self._unwritten.append(read)
        else:
            if operands is None:
                self._at_barrier[member] = position
            else:
                self._at_exchange[member] = position, operands

    def _exchange(self) -> None:
        """Serves the lanes that are furthest behind, which no other lane can still join."""
        waiting = self._at_exchange
        position = min(position for position, _ in waiting.values())
        members = sorted(member for member in waiting if waiting[member][0] == position)
        statement = self._statements[position[-1]]
        assert isinstance(statement, Subgroup)
        results = exchange(statement, {m % LANES: waiting.pop(m)[1] for m in members})
        for member, result in zip(members, results, strict=True):
            self._resume(member, result)

    def _check_barrier(self) -> None:
        waiting = self._at_barrier
        if not self._finished and len(set(waiting.values())) == 1:
            return
        position, member = min((position, member) for member, position in waiting.items())
        other = next(m for m in self._threads if waiting.get(m) != position)
        raise Divergent(member, position, other, waiting.get(other) or self._finished[other])
