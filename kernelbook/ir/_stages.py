"""A draw is one program with both of its stages, so that they share arguments and a proof.

Its first access is to the *ports*: a local array of words, through which it talks to the
rasteriser, always at constant indices.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Buffer, Check, Const, Load, Poll, Statement, Value
from kernelbook.ir._program import Program
from kernelbook.ir._types import U32
from kernelbook.ir.passes._rewrite import rewrite
from kernelbook.ir.passes._simplify import simplify

IS_VERTEX, VERTEX, IS_FRONT, DISCARDED = range(4)
POSITION, COLOR, VALUES = 4, 8, 12
"""The smooth values come first, then the flat ones."""


class StagePair(NamedTuple):
    whole: Program
    vertex: Program
    fragment: Program
    ports: Buffer


def split_stages(program: Program, ports: Buffer) -> StagePair:
    """Of a lowered program."""

    def stage(is_vertex: bool) -> Program:
        def rule(build: Builder, load: Statement, _: Statement) -> Sequence[Value] | None:
            if not (isinstance(load, Load) and load.at.buffer is ports):
                return None
            is_flag = isinstance(load.at.index, Const) and load.at.index.value == IS_VERTEX
            return [build.const(U32, int(is_vertex))] if is_flag else None

        part = replace(program, body=simplify(rewrite(program.body, rule), program.label))
        faults = {each.site for each in part.statements if isinstance(each, Check | Poll)}
        prints = program.mailbox in part.accessed
        sites = {
            site: number
            for site, number in program.sites.items()
            if site in faults or (prints and site.kind == "print")
        }
        return replace(part, sites=sites)

    return StagePair(program, stage(True), stage(False), ports)
