"""A draw is one program with both of its stages, so that they share arguments and a proof.

Its first access is to the *ports*: a local array of words, through which it talks to the
rasteriser, always at constant indices.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import (
    Access,
    Address,
    Buffer,
    Check,
    Const,
    Let,
    Load,
    Poll,
    Statement,
    Store,
    Value,
)
from kernelbook.ir._program import Program
from kernelbook.ir._types import I32, U32
from kernelbook.ir.passes._rewrite import rewrite
from kernelbook.ir.passes._simplify import simplify

IS_VERTEX, VERTEX, IS_FRONT, DISCARDED = range(4)
"""A stage stores in VERTEX the i32 that is the rasteriser's own vertex, if that is in range."""
POSITION, COLOR, VALUES = 4, 8, 12
"""The smooth values come first, then the flat ones."""
_MOST_FETCHED_BUFFERS, _MOST_ATTRIBUTES, _LONGEST_STEP = 8, 16, 2048
"""What WebGPU lets any device fetch."""


class Attribute(NamedTuple):
    """Up to four words of each vertex, which the rasteriser fetches into ports."""

    buffer: Buffer
    offset: int
    ports: range


class StagePair(NamedTuple):
    whole: Program
    """With the statements of both, to tell what they need. It cannot be run."""
    vertex: Program
    fragment: Program
    ports: Buffer
    attributes: list[Attribute]


def split_stages(program: Program, ports: Buffer, vertex_arrays: Sequence[Buffer]) -> StagePair:
    """Of a lowered program. Each of `vertex_arrays` has an element for every vertex."""
    vertex, fragment = (_stage(program, ports, is_vertex) for is_vertex in (True, False))
    vertex, attributes = _with_attributes(vertex, ports, vertex_arrays)
    whole = replace(program, body=vertex.body + fragment.body)
    return StagePair(whole, vertex, fragment, ports, attributes)


def port_of(statement: Statement, ports: Buffer) -> int | None:
    if not (isinstance(statement, Access) and statement.at.buffer is ports):
        return None
    assert isinstance(statement.at.index, Const)
    return int(statement.at.index.value)


def _stage(program: Program, ports: Buffer, is_vertex: bool) -> Program:
    def rule(build: Builder, load: Statement, _: Statement) -> Sequence[Value] | None:
        return [build.const(U32, int(is_vertex))] if port_of(load, ports) == IS_VERTEX else None

    part = replace(program, body=simplify(rewrite(program.body, rule), program.label))
    faults = {each.site for each in part.statements if isinstance(each, Check | Poll)}
    prints = program.mailbox in part.accessed
    sites = {
        site: number
        for site, number in program.sites.items()
        if site in faults or (prints and site.kind == "print")
    }
    return replace(part, sites=sites)


def _with_attributes(
    stage: Program, ports: Buffer, arrays: Sequence[Buffer]
) -> tuple[Program, list[Attribute]]:
    """Leaves loads of the vertex's own elements to the rasteriser, which is faster at them."""
    stores = (each for each in stage.statements if isinstance(each, Store))
    named = [each.values[0] for each in stores if port_of(each, ports) == VERTEX]
    casts = (each for each in stage.statements if isinstance(each, Let) and each.result in named)
    vertex = next((each.args[0] for each in casts), None)
    attributes: dict[tuple[Buffer, int], Attribute] = {}

    def rule(build: Builder, load: Statement, _: Statement) -> Sequence[Value] | None:
        if not (isinstance(load, Load) and load.at.index is vertex):
            return None
        buffer, step, offsets = load.at.buffer, load.at.step, load.at.offsets
        rows = dict.fromkeys((buffer, offset - offset % 16) for offset in offsets)
        if (
            buffer not in arrays[:_MOST_FETCHED_BUFFERS]
            or not step == buffer.element.size <= _LONGEST_STEP
            or any(leaf.type.size != 4 for leaf in buffer.element.leaves)
            or len(attributes | rows) > _MOST_ATTRIBUTES
        ):
            return None
        for start in (row[1] for row in rows):
            first = ports.shape[0] + 4 * len(attributes)
            words = range(first, first + min(step - start, 16) // 4)
            attributes.setdefault((buffer, start), Attribute(buffer, start, words))
        found = []
        for value, offset in zip(load.values, offsets, strict=True):
            port = attributes[buffer, offset - offset % 16].ports[offset % 16 // 4]
            build.add(Load(Address(ports, build.const(I32, port), 4), (word := Value(U32),)))
            found.append(build.bitcast(word, value.type))
        return found

    return replace(stage, body=rewrite(stage.body, rule)), list(attributes.values())
