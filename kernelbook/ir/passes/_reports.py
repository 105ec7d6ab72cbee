"""Drops needless checks, and turns what a thread reports into words for the mailbox."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace

from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Address, Atomic, Check, Poll, Print, Site, Statement, Store, Value
from kernelbook.ir._program import Program
from kernelbook.ir._types import I32, U32
from kernelbook.ir.passes._rewrite import rewrite


def needless_checks(program: Program, proven: Set[Statement]) -> set[Statement]:
    """The checks to leave out: those that are proven, and for `checked=False` those of indices."""
    return {
        check
        for check in program.statements
        if isinstance(check, Check)
        and (check in proven or (check.site.kind == "index" and not program.checked))
    }


def lower_reports(program: Program) -> Program:
    sites: dict[Site, int] = {}

    def rule(build: Builder, statement: Statement, _: Statement) -> Sequence[Value] | None:
        if not isinstance(statement, Check | Print | Poll):
            return None
        number = sites.setdefault(statement.site, len(sites))
        if isinstance(statement, Poll):
            return None
        words = tuple(mailbox.to_words(build, statement.values))
        if isinstance(statement, Check):
            build.add(Check(statement.ok, statement.site, words))
        else:
            _append_line(build, program, number, words)
        return ()

    return replace(program, body=rewrite(program.body, rule), sites=sites)


def _append_line(build: Builder, program: Program, site: int, words: Sequence[Value]) -> None:
    line = Value(U32, "line")
    counter = Address(program.mailbox, build.const(I32, mailbox.PRINTED), 4)
    build.add(Atomic(counter, line, "add", (build.const(U32, 1),)))
    with build.when(build.op("lt", line, mailbox.MOST_LINES)):
        start = build.op("mul_exact", build.cast(line, I32), mailbox.RECORD_WORDS)
        record = {
            mailbox.TICKET: program.inputs.ticket,
            mailbox.SITE: build.const(U32, site),
            **dict(enumerate(mailbox.to_words(build, program.inputs.thread), mailbox.THREAD)),
            **dict(enumerate(words, mailbox.VALUES)),
        }
        offsets = tuple(4 * (mailbox.HEADER_WORDS + word) for word in record)
        build.add(Store(Address(program.mailbox, start, 4, offsets), tuple(record.values())))
