"""Words the mistakes that the interpreter finds."""

from __future__ import annotations

from collections.abc import Sequence

from kernelbook.backends._contract import Shape, Work
from kernelbook.backends.debug._elements import array_name, element_name, unravel
from kernelbook.backends.debug._groups import Divergent
from kernelbook.backends.debug._shadow import Race, Stamp, Unwritten
from kernelbook.ir._nodes import Access, Atomic, If, Load, Loop, Statement, Store, walk
from kernelbook.ir._program import Program
from kernelbook.ir._source import Span

_VERBS: dict[type[Access], str] = {Load: "reads", Store: "writes", Atomic: "atomically updates"}


def _at(event: str, span: Span | None) -> str:
    return f"{event}:\n{span.excerpt()}" if span else event


class Messages:
    def __init__(self, program: Program, work: Work, unit: Shape, counts: Sequence[int]) -> None:
        """`counts` are the groups along each axis."""
        self._program, self._unit, self._counts = program, unit, counts
        self._geometry = dict(zip(program.inputs.geometry, work.geometry, strict=True))

    def describe(self, mistake: Race | Unwritten | Divergent, group: int) -> tuple[Shape, str]:
        """The thread to blame, and the message."""
        if isinstance(mistake, Race):
            member, lines = mistake.later.member, self._race(mistake)
        elif isinstance(mistake, Unwritten):
            member, lines = mistake.reader.member, self._unwritten(mistake)
        else:
            member, lines = mistake.member, self._divergent(mistake, group)
        return self._index(group, member), "\n".join(lines)

    def _index(self, group: int, member: int) -> Shape:
        axes = unravel(group, self._counts), self._unit, unravel(member, self._unit)
        return tuple(at * size + local for at, size, local in zip(*axes, strict=True))

    def _shown(self, index: Shape) -> str:
        return str(index[0] if len(index) == 1 else index[:: -1 if self._program.x_first else 1])

    def _thread(self, group: int, member: int) -> str:
        name = f"thread {self._shown(self._index(group, member))}"
        if self._program.group is None:
            return name
        return f"{name} of group {self._shown(unravel(group, self._counts))}"

    def _access(self, stamp: Stamp) -> Access:
        access = self._program.statements[stamp.statement]
        assert isinstance(access, Access)
        return access

    def _element(self, stamp: Stamp, offset: int) -> str:
        return f"`{element_name(self._access(stamp).at, offset, self._geometry)}`"

    def _event(self, stamp: Stamp, offset: int) -> str:
        access, thread = self._access(stamp), self._thread(stamp.group, stamp.member)
        return _at(f"{thread} {_VERBS[type(access)]} {self._element(stamp, offset)}", access.span)

    def _race(self, race: Race) -> list[str]:
        stamps = race.earlier, race.later
        earlier, later = (self._access(stamp) for stamp in stamps)
        if self._program.group is None:
            reason = "the threads of a launch run in no order"
            fix = "Give each thread its own element, write to a second array, or use atomics."
        elif race.earlier.group != race.later.group:
            reason = "different groups run in no order, whatever their barriers"
            fix = "Give each group its own elements, use atomics, or split the launch in two."
        else:
            reason = "no barrier lies between these accesses"
            call = "workgroupBarrier()" if self._program.language == "wgsl" else "barrier()"
            fix = f"Put a `{call}` between them, give each thread its own element or use atomics."
        lines = [
            f"a data race on {self._element(race.later, race.offset)}: {reason}",
            *(self._event(stamp, race.offset) for stamp in stamps),
        ]
        names = array_name(earlier.at), array_name(later.at)
        if names[0] != names[1]:
            lines.append(f"`{names[0]}` and `{names[1]}` share their memory.")
        if isinstance(earlier, Atomic) or isinstance(later, Atomic):
            lines.append("An atomic is safe only against other atomics.")
        return [*lines, fix]

    def _unwritten(self, read: Unwritten) -> list[str]:
        at = self._access(read.reader).at
        element = self._element(read.reader, read.offset)
        return [
            f"a read of unwritten shared memory: no thread of the group has written {element}",
            self._event(read.reader, read.offset),
            _at(f"`{array_name(at)}` starts undefined in each group", at.buffer.span),
            "Write every element that will be read, and then call `barrier()`.",
        ]

    def _divergent(self, split: Divergent, group: int) -> list[str]:
        statements = self._program.statements
        thread, other = self._thread(group, split.member), self._thread(group, split.other)
        here, there = split.position, split.elsewhere
        barrier = statements[here[-1]]
        if isinstance(there, tuple) and there[-1] == here[-1]:
            place = next(n for n in range(len(here)) if here[n] != there[n])
            first = f"{thread} waits here in iteration {here[place] + 1}"
            event = f"{other} reaches it only in iteration {there[place] + 1} of this loop"
            second = _at(event, statements[here[place - 1]].span)
        else:
            first = f"{thread} waits here"
            if isinstance(there, tuple):
                second = _at(f"{other} waits here instead", statements[there[-1]].span)
            elif there is not None:
                second = _at(f"{other} has returned", statements[there].span)
            else:
                event = f"{other} has finished without reaching it"
                around = self._around(barrier)
                second = _at(f"{event}; it lies under this", around.span) if around else event
        return [
            "a divergent barrier: only some threads of a group reach it",
            _at(first, barrier.span),
            second,
            "Every thread of the group must reach each barrier. Put the branch around the work "
            "alone, and do not `return` or `break` before a barrier.",
        ]

    def _around(self, inner: Statement) -> Statement | None:
        """The innermost branch or loop that holds a statement."""
        holders = (s for s in reversed(self._program.statements) if isinstance(s, If | Loop))
        return next((holder for holder in holders if inner in walk([holder])), None)
