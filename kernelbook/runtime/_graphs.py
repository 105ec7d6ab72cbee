"""Graphs: work that is recorded once, and replayed at little cost."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter

from kernelbook._errors import GraphError
from kernelbook.backends._contract import Step
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.ir._mailbox import ABANDONED
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._capture import Capture, Launching
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._fast_path import quick_test_of
from kernelbook.runtime._recording import here, hooks, taps, update_hook
from kernelbook.runtime._session import MOST_IN_FLIGHT, Launched, Session, Ticket
from kernelbook.runtime._traffic import key_of
from kernelbook.runtime._workings import Errand

_AGAIN = "Record the graph again, with `with kb.graph() as g:`."
_FIRST_TICKET, _LAST_TICKET = 1 << 16, (1 << 31) - 1
_fate_of = attrgetter("fate")


class _Tickets:
    """A graph's launches keep theirs for good, so they lie above those of ordinary launches."""

    def __init__(self) -> None:
        self._next, self._lock = _FIRST_TICKET, threading.Lock()

    def take(self, count: int) -> int:
        with self._lock:
            first = self._next if self._next + count <= _LAST_TICKET else _FIRST_TICKET
            self._next = first + count
        return first


_tickets = _Tickets()


class _Replayer:
    """A finished recording that has some work."""

    def __init__(self, capture: Capture, connection: Connection) -> None:
        self._capture, self._connection = capture, connection
        self._uses, self._loop_budget = [*capture.uses.items()], connection.loop_budget
        self._launches = [step for step in capture.steps if isinstance(step, Launching)]
        tickets = [Ticket(each.plan.launched, *each.caller) for each in self._launches]
        distinct = {ticket.launched: None for ticket in tickets}
        self._launched = Launched(
            f"graph of {len(tickets):,} launch{'es' * (len(tickets) != 1)}",
            (),
            [site for each in distinct for site in each.sites],
            note=max((each.note for each in distinct), default=0),
            steps=tickets,
            first_ticket=_tickets.take(len(tickets)),
        )
        self._prints = any(site.kind == "print" for site in self._launched.sites)
        self._zero = None
        if any(each.polls and each.sites for each in distinct):
            self._zero = allocate(connection, 4, "a graph", zeroed=True)
            self._uses.append((key_of(self._zero), False))
        self._definitions = Dependencies()
        for compiled, kernel in capture.kernels.items():
            self._definitions.add_present(compiled.dependencies)
            if kernel._namespace.get(kernel.__name__) is kernel:
                self._definitions.name(kernel._namespace, kernel.__name__)
        self._is_unchanged = quick_test_of(self._definitions.all)
        self._runs: weakref.WeakKeyDictionary[Session, Callable[[], None]]
        self._runs = weakref.WeakKeyDictionary()

    def check(self) -> None:
        connection, capture = self._connection, self._capture
        if not connection.is_open:
            raise ValueError(f"this graph was lost when {connection.device} was reset\n{_AGAIN}")
        if any(map(_fate_of, capture.memories)):
            memory = next(filter(_fate_of, capture.memories))
            problem = f"{capture.memories[memory]} {_fate_of(memory)}"
            raise ValueError(f"this graph cannot be replayed, as {problem}\n{_AGAIN}")
        if not self._is_unchanged():
            if not self._definitions.hold():
                raise _outdated(f"`{self._definitions.changed}`")
            self._is_unchanged = quick_test_of(self._definitions.all)
        for is_current, name in capture.provisions.items():
            if not is_current():
                raise _outdated(f"the accel of kernel `{name}`")
        if connection.loop_budget != self._loop_budget:
            raise _outdated("the device's `loop_budget`")

    def prepare(self, session: Session) -> Callable[[], None]:
        """Each thread has its own, as launches report to its mailbox. The lock must be held."""
        steps: list[Step] = []
        if self._zero is not None:
            # Replays share their tickets, so one's fault would end the next one's launch early.
            forget = session.mailbox, self._zero, 4, 4 * ABANDONED, 0
            steps.append((self._connection.driver.copy, forget))
        ticket = self._launched.first_ticket
        for step in self._capture.steps:
            if isinstance(step, Launching):
                values = session.mailbox.handle, *step.handles, ticket, *step.scalars
                steps.append((step.plan.run, values))
                ticket += 1
            else:
                steps.append((step.work, step.arguments))
        run = self._runs[session] = self._connection.driver.graph(steps)
        return run

    @cached_property
    def _errand(self) -> Errand:
        nbytes = sum(
            step.plan.workings.cost.bytes if isinstance(step, Launching) else step.nbytes
            for step in self._capture.steps
        )
        return Errand(self._launched.name, "launch", self._connection.device, nbytes)

    def replay(self) -> None:
        connection, caller = self._connection, sys._getframe(2)
        if not connection.is_open:
            self.check()
        with connection.held():
            self.check()
            session = connection.session
            run = self._runs.get(session) or self.prepare(session)
            # Lines are put in order by their tickets, which two replays would share.
            repeats = self._prints and any(each[0] is self._launched for each in session.pending)
            if repeats or len(session.pending) >= MOST_IN_FLIGHT:
                connection.collect(is_full=True)
            ticket = self._launched, caller.f_code, caller.f_lasti
            session.pending.append(ticket)
            if hooks:
                connection.send(self._errand if taps else None, ticket[1:], self._uses, run, ())
            else:
                run()


def _outdated(what: str) -> GraphError:
    return GraphError(f"{what} has changed since this graph was recorded\n{_AGAIN}")


class Graph:
    """Launches, copies and clears that were recorded in its `with` block. See `kb.graph`."""

    def __init__(self) -> None:
        self._capture: Capture | None = None
        self._replayer: _Replayer | None = None
        self._unfit = "has recorded nothing; write `with kb.graph() as g:`"
        """Why it cannot be replayed, until it can."""

    def __repr__(self) -> str:
        if self._unfit or self._capture is None:
            return f"<graph, which {self._unfit.partition(';')[0]}>"
        return f"<graph of {len(self._capture.steps):,} launches, copies and clears>"

    def __enter__(self) -> Graph:
        if here.capture is not None:
            raise GraphError(
                "a graph cannot be recorded inside another; record it first, and call its "
                "`replay()` in this block"
            )
        if self._capture is not None:
            raise GraphError("a graph is recorded only once; make another with `kb.graph()`")
        self._unfit = "is still being recorded; replay it after its block"
        self._capture = here.capture = Capture()
        update_hook()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        capture, here.capture = self._capture, None
        update_hook()
        self._unfit = "is incomplete, as an error ended its block; record it again"
        if error is not None or capture is None:
            self._capture = Capture()  # Its arrays can go.
            return
        if (connection := capture.connection) is not None:
            self._replayer = _Replayer(capture, connection)
            self._replayer.check()
            with connection.held():
                self._replayer.prepare(connection.session)
        self._unfit = ""

    def replay(self) -> None:
        """Runs what was recorded, on the same arrays. Like a launch, it does not wait."""
        if self._unfit:
            raise GraphError(f"this graph {self._unfit}")
        if self._replayer is None:
            return
        if here.capture is None:
            self._replayer.replay()
        else:
            self._replayer.check()
            here.capture.add_all(self._replayer._capture)


def graph() -> Graph:
    """In `with` it, this thread's launches, copies and clears are recorded, and not run."""
    return Graph()
