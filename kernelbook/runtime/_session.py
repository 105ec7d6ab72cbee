"""One Python thread's launches on one device, and what they report back."""

from __future__ import annotations

import dis
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from types import CodeType
from typing import NamedTuple

import numpy as np

from kernelbook._errors import KernelError, KernelIndexError
from kernelbook.backends._contract import Driver, Memory, Shape
from kernelbook.frontends._places import read_source
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._nodes import Site
from kernelbook.ir._source import Span
from kernelbook.runtime._recording import PACKAGE
from kernelbook.runtime._traffic import Uses, key_of

MOST_IN_FLIGHT = 500
"""A driver whose queue is full blocks beyond an interrupt's reach; CUDA's holds 1,024."""
_launched_of, _sites_of = itemgetter(0), attrgetter("sites")


@dataclass(frozen=True, eq=False, slots=True)
class Launched:
    """What is remembered of a plan's launches. Unlike the plan, it keeps no machine code."""

    name: str
    grid: Shape
    sites: Sequence[Site]
    x_first: bool = False
    """The grid is (x, y, z), the reverse of the threads' indices in the mailbox."""
    polls: bool = False
    """Its threads end early once the mailbox says that this launch has faulted."""
    note: int = 0
    """Of CUDA C++, which cannot be stopped: what it leaves for `Driver.latest_note`."""
    steps: Sequence[Ticket] = ()
    """Of a graph: its launches, whose tickets count from `first_ticket`."""
    first_ticket: int = 0

    def uses(self, memories: Sequence[Memory], writes: Sequence[bool]) -> Uses:
        uses = [*zip(map(key_of, memories), writes, strict=True)]
        # CUDA C++ finds its mailbox in a global variable, which each launch sets.
        return [*uses, ("reports", True)] if self.note and self.sites else uses


class Ticket(NamedTuple):
    """A launch, and the instruction that made it."""

    launched: Launched
    code: CodeType
    instruction: int

    @property
    def place(self) -> Span:
        return place_of(self.code, self.instruction)


def place_of(code: CodeType, instruction: int) -> Span:
    starts = [n for at, n in dis.findlinestarts(code) if at <= instruction and n]
    return Span(read_source(code.co_filename), starts[-1] if starts else 1)


class _Background(threading.local):
    write: Callable[[str], None] | None = None
    """Takes what kernels print on a thread that no cell waits for. Its launches are not logged."""


background = _Background()


class Session:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.mailbox = driver.allocate_mailbox(4 * mailbox.WORDS)
        driver.finish()  # An interrupt's flag must not be overtaken by the zeroing.
        self.pending: list[tuple[Launched, CodeType, int]] = []
        """A launch's ticket is its place here, counted from 1."""
        self.was_reset = False
        self.last_faulted = False
        """Whether the latest launch that was collected faulted, or may have been cut short."""
        self._fault: KernelError | None = None
        self._lines: list[str] = []
        self._dropped = 0

    @property
    def is_idle(self) -> bool:
        return not (self.pending or self._lines or self._dropped or self._fault)

    @property
    def prints(self) -> bool:
        return any(site.kind == "print" for each, _, _ in self.pending for site in each.sites)

    def tickets(self) -> list[Ticket]:
        """Of the pending launches, those in graphs too."""
        tickets = (Ticket(*launch) for launch in self.pending)
        return [step for each in tickets for step in each.launched.steps or [each]]

    def has_news(self) -> bool:
        """Whether there is a line or a fault by now. Streams must be parallel."""
        words = np.zeros(mailbox.FAULT, np.uint32)
        if self._can_report:
            self.driver.peek(self.mailbox, words.view(np.uint8))
        return bool(words.any() or self._lines or self._dropped or self._fault)

    @property
    def _can_report(self) -> bool:
        return any(map(_sites_of, map(_launched_of, self.pending)))

    def collect(self) -> None:
        """Waits for the device, and keeps what the pending launches reported."""
        self.last_faulted = False
        if not self._can_report:
            self.driver.finish()
        elif (header := self._read(mailbox.HEADER_WORDS))[: mailbox.FAULT].any():
            if header[mailbox.FAULTED] and self._fault is None:
                self._fault = self._error(header[mailbox.FAULT :].tolist())
            self.last_faulted = bool(
                header[mailbox.STOP] or header[mailbox.ABANDONED] == len(self.pending)
            )
            self._keep_lines(int(header[mailbox.PRINTED]))
            self.driver.upload(self.mailbox, np.zeros(4 * mailbox.FAULT, np.uint8))
        self.pending.clear()
        if self.was_reset:
            raise KernelError("the device was reset, which ended this thread's launches")

    def abandon(self) -> None:
        """For a lost device. Without a mailbox, no launch takes the fast path."""
        self.pending.clear()
        self._lines, self._dropped, self._fault = [], 0, None
        self.mailbox.release()

    def take_over(self, other: Session) -> None:
        """Whatever that one's launches have reported is delivered by this one."""
        other.collect()
        self._lines, other._lines = self._lines + other._lines, []
        self._dropped, other._dropped = self._dropped + other._dropped, 0
        self._fault, other._fault = self._fault or other._fault, None

    def deliver(self) -> None:
        """Prints the lines, and raises the fault, that have been collected."""
        lines, self._lines, dropped, self._dropped = self._lines, [], self._dropped, 0
        if dropped:
            lines.append(
                f"[{dropped:,} more lines were dropped; {mailbox.MOST_LINES:,} are shown]\n"
            )
        if lines:
            (background.write or sys.stdout.write)("".join(lines))
        self.raise_fault()

    def raise_fault(self) -> None:
        fault, self._fault = self._fault, None
        if fault is not None:
            raise fault

    def _read(self, count: int) -> np.ndarray:
        words = np.empty(count, np.uint32)
        self.driver.download(self.mailbox, words.view(np.uint8))
        return words

    def _find(self, number: int) -> tuple[int, Ticket]:
        """The launch with that ticket, and where it or its graph is in `pending`."""
        if number <= len(self.pending):
            return number - 1, Ticket(*self.pending[number - 1])
        return next(
            (place, graph.steps[number - graph.first_ticket])
            for place, (graph, _, _) in enumerate(self.pending)
            if 0 <= number - graph.first_ticket < len(graph.steps)
        )

    def _decode(self, record: list[int]) -> tuple[Ticket, Site, str]:
        _, ticket = self._find(record[mailbox.TICKET])
        site = ticket.launched.sites[record[mailbox.SITE]]
        return ticket, site, site.describe(mailbox.from_words(record[mailbox.VALUES :], site.types))

    def _error(self, record: list[int]) -> KernelError:
        ticket, site, problem = self._decode(record)
        if site.kind == "index" and site.span is None:  # Of a draw's faces, and not of any code.
            return KernelIndexError(f"{problem}\n  drawn from {ticket.place}")
        grid = ticket.launched.grid
        thread = tuple(record[mailbox.THREAD :][: len(grid)])
        thread = thread[::-1] if ticket.launched.x_first else thread
        who = "" if mailbox.UNKNOWN_THREAD in thread else f", thread {shown(thread)}"
        lines = [f"kernel `{ticket.launched.name}`{who}: {problem}"]
        lines += [site.span.excerpt()] if site.span else []
        place = "" if ticket.code.co_filename.startswith(PACKAGE) else f" from {ticket.place}"
        lines.append(f"  launched on a grid of {shown(grid)}{place}")
        return (KernelIndexError if site.kind == "index" else KernelError)("\n".join(lines))

    def _keep_lines(self, printed: int) -> None:
        count = min(printed, mailbox.MOST_LINES - len(self._lines))
        self._dropped += printed - count
        if count:
            words = self._read(mailbox.HEADER_WORDS + count * mailbox.RECORD_WORDS)
            records = words[mailbox.HEADER_WORDS :].reshape(count, -1).tolist()

            def order(record: list[int]) -> list[int]:
                place, ticket = self._find(record[mailbox.TICKET])
                thread = record[mailbox.THREAD :][: len(ticket.launched.grid)]
                return [place, record[mailbox.TICKET], *thread]

            self._lines += [self._decode(record)[2] for record in sorted(records, key=order)]


def shown(shape: Sequence[int]) -> str:
    return str(shape[0] if len(shape) == 1 else tuple(shape))
