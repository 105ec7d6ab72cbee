"""Runs a launch, group after group, and leaves its fault in the mailbox."""

from __future__ import annotations

import itertools
import math
from array import array
from collections.abc import Sequence

from kernelbook.backends._contract import Shape, Work
from kernelbook.backends.debug._elements import unravel
from kernelbook.backends.debug._groups import Divergent, Group
from kernelbook.backends.debug._messages import Messages
from kernelbook.backends.debug._numbers import helpers
from kernelbook.backends.debug._shadow import MEMBER, Clock, Race, Shadow, Unwritten
from kernelbook.backends.debug._thread import Fault, ThreadCode, typed_view
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._nodes import Number, Site
from kernelbook.ir._program import Program
from kernelbook.ir._types import U32

_MOST_MESSAGES = 256
"""Each Python thread has at most one that it has not collected."""


class Interpreter:
    def __init__(self, program: Program, unit: Shape) -> None:
        self._program, self._unit = program, unit
        self._code = ThreadCode(program)
        self._members = list(itertools.product(*map(range, unit)))
        # A record has no room for a message, so it carries a key, for a site of our own.
        messages: dict[int, str] = {}
        self._messages, self._keys = messages, itertools.count()
        site = Site("fault", None, lambda values: messages[int(values[0])], (U32,))
        self._site = program.sites.setdefault(site, len(program.sites))

    def launch(
        self, work: Work, memories: Sequence[memoryview], ticket: int, scalars: Sequence[Number]
    ) -> None:
        """`memories` are the mailbox and the program's buffers."""
        try:
            self._run(work, memories, ticket, scalars)
        except Fault as fault:
            site, thread, values = fault.args
            words = typed_view(memories[0], U32)
            words[mailbox.ABANDONED] = ticket
            if words[mailbox.FAULTED]:
                return
            words[mailbox.FAULTED] = 1
            record = {
                mailbox.TICKET: ticket,
                mailbox.SITE: site,
                **dict(enumerate(thread, mailbox.THREAD)),
                **dict(enumerate(self._keep(values), mailbox.VALUES)),
            }
            for place, word in record.items():
                words[mailbox.FAULT + place] = word

    def _keep(self, report: str | Sequence[int]) -> Sequence[int]:
        if not isinstance(report, str):
            return report
        key = next(self._keys) % _MOST_MESSAGES
        self._messages[key] = report
        return (key,)

    def _run(
        self, work: Work, memories: Sequence[memoryview], ticket: int, scalars: Sequence[Number]
    ) -> None:
        program, code, inputs, clock = self._program, self._code, self._program.inputs, Clock()
        shared = [buffer for buffer in program.accessed if buffer.space == "shared"]
        memory = dict(zip((program.mailbox, *program.buffers), memories, strict=True))
        memory |= {buffer: memoryview(bytearray(buffer.nbytes)) for buffer in shared}
        memory |= {
            b: memoryview(array("I", b.words)).cast("B") for b in program.accessed if b.words
        }
        shadows = {b: Shadow(clock, starts_undefined=b.space == "shared") for b in memory}
        uniform = zip(
            (*inputs.grid, inputs.ticket, *inputs.scalars, *inputs.geometry),
            (*work.grid, ticket, *scalars, *work.geometry),
            strict=True,
        )
        names = {
            **code.objects,
            **helpers(),
            **{code.name(value): number for value, number in uniform},
            **{n: typed_view(memory[b], t) for (b, t), n in code.views.items() if b in memory},
            **{n: getattr(shadows[b], method) for (b, method), n in code.watchers.items()},
        }
        exec(code.code, names)
        # Left there, it would make a cycle that keeps the arrays alive until the next collection.
        thread = names.pop("thread")
        cooperates = shared or program.has_barriers or program.has_subgroups
        counts = [-(-extent // size) for extent, size in zip(work.grid, self._unit, strict=True)]
        for number in range(math.prod(counts)):
            clock.start_group(number)
            for buffer in shared:
                shadows[buffer].clear()
            group = unravel(number, counts)
            axes = [
                range(at * size, (at + 1) * size)
                for at, size in zip(group, self._unit, strict=True)
            ]
            indices = enumerate(zip(itertools.product(*axes), self._members, strict=True))
            whole = all(axis.stop <= n for axis, n in zip(axes, work.grid, strict=True))
            threads = {
                member: thread(member, clock.epoch + member * MEMBER, *index, *local, *group)
                for member, (index, local) in indices
                if whole or all(map(int.__lt__, index, work.grid))
            }
            try:
                if cooperates:
                    Group(threads, program.statements, clock).run()
                else:
                    for each in threads.values():
                        next(each, None)
            except (Race, Unwritten, Divergent) as mistake:
                messages = Messages(program, work, self._unit, counts)
                raise Fault(self._site, *messages.describe(mistake, number)) from None
