"""Watches one job on all ranks, and brings it to an end when something goes wrong."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from kernelbook.cluster import _rank
from kernelbook.cluster._engines import Engines
from kernelbook.cluster._folding import Folder
from kernelbook.cluster._messages import WAITING, Answer, Failure
from kernelbook.cluster._pickling import from_frames
from kernelbook.cluster.comm._waiting import drive_mpi

_TICK_SECONDS = 0.05
_GRACE_SECONDS = 2.0
"""After one rank fails, the others may yet finish, or fail alike."""
_MOST_SECONDS_TO_STOP = 8.0
_SECONDS_BETWEEN_SIGNALS = 0.5
_SECONDS_FOR_OUTPUT = 2.0
_REPORTS_OF_A_DEADLOCK = 8
"""A waiting rank reports four times a second."""


@dataclass
class Wait:
    description: str
    serial: int
    heard: float
    reports: int = 0
    """Since any rank last got further."""


class Job:
    def __init__(self, engines: Engines, *, is_interruptible: bool = True) -> None:
        self.answers: dict[int, Answer] = {}
        self.waits: dict[int, Wait] = {}
        """Of the ranks that were stopped while they waited for others, or are waiting now."""
        self.losses: dict[int | str, str] = {}
        self.last_words = ""
        self.unfinished: set[int] = set()
        self.is_deadlocked = False
        self._engines, self._is_interruptible = engines, is_interruptible
        self._events: queue.SimpleQueue[tuple[int, str, Any]] = queue.SimpleQueue()
        self._folder = Folder(len(engines.ids))
        self._printing: set[int] = set()
        self._failed_at: float | None = None
        self._signalled: dict[int, float] = {}
        self._interrupted_at: float | None = None
        self._has_started = self._has_given_up = False
        self._orders: list[tuple[int, Sequence[Any]]] = []
        self._nudged: set[int] = set()
        self._replies: dict[int, Any] = {}
        """Not among the events, one of which an interrupt may drop."""

    @property
    def was_interrupted(self) -> bool:
        return self._interrupted_at is not None

    @property
    def failed(self) -> bool:
        return self._failed_at is not None or bool(self.unfinished or self.losses)

    def run(self, orders: Sequence[Sequence[Any]]) -> None:
        """Returns when every rank has answered, or is lost, or has had its time to stop.

        `orders` has the arguments of `serve` for each rank.
        """
        self._orders = list(enumerate(orders))
        while True:
            try:
                self._start()
                self._watch()
                self._await_output()
                break
            except KeyboardInterrupt:
                self._take_interrupt()
        self._engines.await_signals()
        self._folder.finish()

    def _start(self) -> None:
        """All ranks get the job or none does, whenever an interrupt comes."""
        if not self._has_started:
            self._look_for_losses()
            ranks = set() if self.losses else {rank for rank, _ in self._orders}
            self.unfinished, self._printing, self._has_started = ranks, set(ranks), True
        if self.unfinished:
            self._engines.soon(self._send)

    def _send(self) -> None:
        orders, self._orders = self._orders, []
        for rank, arguments in orders:
            listener = partial(_post, self._events, self._replies, rank)
            try:
                self._engines.send(rank, _rank.serve, arguments, listener)
            except Exception as error:
                listener("reply", error)

    def _take_interrupt(self) -> None:
        now = time.monotonic()
        self._interrupted_at = self._interrupted_at or now
        # A view's thread is interrupted over and over, and a double click is one wish.
        is_by_user = threading.current_thread() is threading.main_thread()
        self._has_given_up |= is_by_user and now - self._interrupted_at > _GRACE_SECONDS
        self._fail()

    def _watch(self) -> None:
        while self.unfinished and not (self._has_given_up or self._engines.is_closed):
            deadline = time.monotonic() + _TICK_SECONDS
            while self.unfinished and self._hear_until(deadline):
                pass
            self._take_replies()
            if not self.unfinished:
                break
            self._folder.show_due()
            self._look_for_losses()
            if self.losses and self._engines.processes is not None:
                break  # They are all about to be ended.
            if self._failed_at is None and self._all_wait():
                self.is_deadlocked = True
                self._fail()
            if self._failed_at is not None:
                self._stop_the_rest(time.monotonic() - self._failed_at)

    def _await_output(self) -> None:
        """It travels apart from the answers."""
        deadline = time.monotonic() + (_TICK_SECONDS * 5 if self.failed else _SECONDS_FOR_OUTPUT)
        while self._printing and not self._has_given_up and self._is_interruptible:
            if not self._hear_until(deadline):
                break
            if not self.failed:
                deadline = time.monotonic() + _SECONDS_FOR_OUTPUT

    def _hear_until(self, deadline: float) -> bool:
        try:
            if (left := deadline - time.monotonic()) <= 0:
                return False
            rank, kind, message = self._events.get(timeout=left)
        except queue.Empty:
            return False
        if kind == "reply":
            self._take_replies()
        elif kind == "stream":
            self._folder.write(rank, message["content"]["name"], message["content"]["text"])
        elif kind in ("display_data", "execute_result"):
            self._folder.display(rank, message["content"]["data"], message["content"]["metadata"])
        elif kind == "idle":
            self._printing.discard(rank)
        elif kind == "data_message" and message["content"]["keys"] == [WAITING]:
            self._take_report(rank, message["buffers"])
        return True

    def _take_replies(self) -> None:
        for rank in [rank for rank in list(self._replies) if rank in self.unfinished]:
            self._take_reply(rank, self._replies[rank])

    def _take_reply(self, rank: int, reply: Any) -> None:
        name = getattr(reply, "ename", type(reply).__name__)
        if not isinstance(reply, BaseException):
            answer = from_frames(reply)
        elif not hasattr(reply, "ename") or name == "EngineError":
            self._look_for_losses()
            self.losses.setdefault(rank, "has ended")
            answer = Answer()
        else:
            summary = f"{name}: {getattr(reply, 'evalue', reply)}"
            answer = Answer(failure=Failure(summary, is_interrupt=name == "KeyboardInterrupt"))
        self.answers[rank] = answer
        if answer.failure is None or not answer.failure.is_interrupt:
            self.waits.pop(rank, None)
        if answer.failure is not None or self.losses:
            self._fail()
        self._note_progress()
        self.unfinished.discard(rank)

    def _take_report(self, rank: int, buffers: Any) -> None:
        from ipyparallel.serialize import deserialize_object

        if rank not in self.unfinished:
            return
        description, serial = deserialize_object(buffers)[0][WAITING]
        wait, now = self.waits.get(rank), time.monotonic()
        if wait is None or wait.serial != serial:
            wait = self.waits[rank] = Wait(description, serial, now)
            self._note_progress()
        wait.heard = now
        # Reports count only while all ranks make them, or one that just woke would be missed.
        if all(map(self._is_waiting, self.unfinished)):
            wait.reports += 1
            if self._failed_at is None:
                self._engines.soon(self._nudge)

    def _nudge(self) -> None:
        """What a rank has sent may be stuck in its MPI, which it no longer calls."""
        for rank in self._replies.keys() - self._nudged:
            self._nudged.add(rank)
            with suppress(Exception):  # A loss is noticed elsewhere.
                self._engines.send(rank, drive_mpi, (), partial(self._take_nudge, rank))

    def _take_nudge(self, rank: int, kind: str, _: Any) -> None:
        if kind == "reply":
            self._nudged.discard(rank)

    def _note_progress(self) -> None:
        for wait in self.waits.values():
            wait.reports = 0

    def _is_waiting(self, rank: int) -> bool:
        return rank in self.waits and time.monotonic() - self.waits[rank].heard < 1.0

    def _all_wait(self) -> bool:
        return all(
            self._is_waiting(rank) and self.waits[rank].reports >= _REPORTS_OF_A_DEADLOCK
            for rank in self.unfinished
        )

    def _look_for_losses(self) -> None:
        if losses := self._engines.losses():
            self.losses = losses | {k: v for k, v in self.losses.items() if k not in losses}
            self._fail()
            self._has_given_up |= "controller" in losses
            if self._engines.processes is not None:
                self.last_words = self._engines.processes.last_words()

    def _fail(self) -> None:
        self._failed_at = self._failed_at or time.monotonic()

    def _stop_the_rest(self, since_failure: float) -> None:
        self._has_given_up |= since_failure > _MOST_SECONDS_TO_STOP
        now, is_due = time.monotonic(), self.was_interrupted or since_failure > _GRACE_SECONDS
        for rank in self.unfinished if self._is_interruptible else ():
            is_waiting, last = self._is_waiting(rank), self._signalled.get(rank)
            if (is_due or is_waiting) and (last is None or now - last > _SECONDS_BETWEEN_SIGNALS):
                if last is None and not is_waiting:
                    self.waits.pop(rank, None)
                self._signalled[rank] = now
                self._engines.interrupt(rank)


def _post(
    events: queue.SimpleQueue[Any], replies: dict[int, Any], rank: int, kind: str, message: Any
) -> None:
    if kind == "reply":
        replies[rank] = message
    events.put((rank, kind, message))
