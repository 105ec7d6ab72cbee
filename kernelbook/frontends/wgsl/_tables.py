"""Puts large values that are known before a launch in memory that all threads share."""

from __future__ import annotations

import struct
from dataclasses import replace

from kernelbook.frontends.wgsl._conversions import concretize
from kernelbook.frontends.wgsl._places import Reference, Root, element_for, in_buffer, stored_as
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._traits import MOST_LEAVES
from kernelbook.frontends.wgsl._types import Array, leaves_of, rounded_up, size_of
from kernelbook.ir._nodes import Buffer, Const

_LONGEST_CHOICE = 16
"""An array with more items is indexed in memory, and not by comparing."""
_LARGEST_TABLE = 1 << 20
"""In bytes, of which `@size` can make any number."""


def is_large(value: Data) -> bool:
    is_long = isinstance(value.type, Array) and (value.type.length or 0) > _LONGEST_CHOICE
    return is_long or len(value.leaves) > MOST_LEAVES


def table_of(ctx: Scope, name: str, given: Data) -> Reference | None:
    """None unless the value is large and known."""
    if given in ctx.tables or not is_large(given):
        return ctx.tables.get(given)
    value = concretize(ctx, given)
    type_, numbers = value.type, [leaf.value for leaf in value.values if isinstance(leaf, Const)]
    if len(numbers) < len(value.leaves) or size_of(type_) > _LARGEST_TABLE:
        return None
    contents = bytearray(rounded_up(size_of(type_), 4))
    for (offset, scalar), number in zip(leaves_of(type_), numbers, strict=True):
        stored = stored_as(scalar)
        contents[offset : offset + stored.size] = stored.dtype.type(number).tobytes()
    words, element = struct.unpack(f"{len(contents) // 4}I", contents), element_for(type_)
    buffer = Buffer(name, "constant", element, (-(-len(contents) // element.size),), words=words)
    table = in_buffer(Root(name, type_, buffer, is_written=False), "function", "read")
    ctx.tables[given] = replace(ctx.tables.setdefault((type_, words), table), name=name)
    return ctx.tables[given]
