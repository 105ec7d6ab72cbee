"""Private copies, one for each worker, of the buffers that a kernel only adds to.

An atomic costs a processor tens of cycles, and hundreds when another core holds its line. If no
thread reads a buffer or what `atomic_add` returns, nobody can tell when a sum arrives. So worker 0
adds to the buffer itself and the others to their copies, all with plain instructions. Two more
functions, called like the kernel with `SLICES` units, clear the copies before and add them after.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen.llvm._writer import Register, Writer, constant, i64, type_of
from kernelbook.ir._nodes import Access, Atomic, Buffer
from kernelbook.ir._program import Program
from kernelbook.ir._types import Scalar

SLICES = 64
GRAIN = SLICES * 256
"""A copy's bytes are a multiple of this, so that each slice is whole vectors."""
COPIES = struct.Struct("=Qqq")
"""Follows the arguments for each such buffer: the copies' address, their size and their number."""
ATOMICALLY = -1
"""In the place of their number."""
_ARGUMENTS = Register("ptr", "%arguments")


def summed_buffers(program: Program) -> dict[Buffer, Scalar]:
    types: dict[Buffer, set[Scalar | None]] = {buffer: set() for buffer in program.buffers}
    for access in program.statements:
        if isinstance(access, Access) and access.at.buffer in types:
            types[access.at.buffer].add(_added(access, program))
    only = {buffer: found.pop() for buffer, found in types.items() if len(found) == 1}
    return {buffer: scalar for buffer, scalar in only.items() if scalar}


def _added(access: Access, program: Program) -> Scalar | None:
    if not isinstance(access, Atomic) or access.op != "add" or access.result in program.used:
        return None
    scalar, at = access.result.type, access.at
    is_aligned = at.step % scalar.size == at.offsets[0] % scalar.size == 0
    return scalar if is_aligned and scalar.size >= 4 else None


class Sum(NamedTuple):
    buffer: Buffer
    scalar: Scalar
    total: Register
    copies: Register
    size: Register
    copy_count: Register

    def is_private(self, w: Writer) -> Register:
        return w.compare("icmp ne", self.copy_count, ATOMICALLY)

    def of_this_worker(self, w: Writer) -> Register:
        number = w.load("i64", w.advance(Register("ptr", "%worker"), 8))
        before = w.binary("sub", number, 1)
        has_copy = w.binary("and", self.is_private(w), w.compare("icmp ne", number, 0))
        return w.select(has_copy, self.copy(w, before), self.total)

    def copy(self, w: Writer, number: Register) -> Register:
        return w.advance(self.copies, w.binary("mul", number, self.size))

    def nothing(self, w: Writer) -> Register:
        """What changes no number that it is added to, not even -0.0."""
        return w.splat(constant(self.scalar, -0.0 if self.scalar.is_float else 0))

    def plus(self, w: Writer, a: Register, b: Register) -> Register:
        return w.binary("fadd" if self.scalar.is_float else "add", a, b)


def read_sums(w: Writer, program: Program, block: ArgumentBlock) -> list[Sum]:
    sums = []
    for number, (buffer, scalar) in enumerate(summed_buffers(program).items()):
        total = w.load("ptr", w.advance(_ARGUMENTS, block.offsets[block.pointers[buffer]]))
        fields = (
            w.load(type_, w.advance(_ARGUMENTS, block.size + number * COPIES.size + 8 * n))
            for n, type_ in enumerate(("ptr", "i64", "i64"))
        )
        sums.append(Sum(buffer, scalar, total, *fields))
    return sums


def clear_copies(w: Writer, program: Program, block: ArgumentBlock) -> str:
    def clear(each: Sum, offset: Register) -> None:
        with w.counting(i64(0), each.copy_count) as number:
            w.store(each.nothing(w), w.advance(each.copy(w, number), offset))

    return _for_each_vector(w, "clear_copies", read_sums(w, program, block), clear)


def add_copies(w: Writer, program: Program, block: ArgumentBlock) -> str:
    def add(each: Sum, offset: Register) -> None:
        nothing, type_ = each.nothing(w), w.vector(type_of(each.scalar))
        cell = w.variable(type_, nothing)
        with w.counting(i64(0), each.copy_count) as number:
            part = w.load(type_, w.advance(each.copy(w, number), offset))
            w.set(cell, each.plus(w, w.get(cell), part))
        added, place = w.get(cell), w.advance(each.total, offset)
        # What no thread added to may lie between a view's elements, or past the buffer's end.
        bits = (w.cast("bitcast", x, f"i{each.scalar.bits}") for x in (added, nothing))
        changed = w.compare("icmp ne", *bits)
        with w.when(w.any(changed)):
            old = w.intrinsic("masked.load", type_, place, changed, nothing)
            w.intrinsic("masked.store", "void", each.plus(w, old, added), place, changed)

    return _for_each_vector(w, "add_copies", read_sums(w, program, block), add)


def _for_each_vector(
    w: Writer, name: str, sums: list[Sum], visit: Callable[[Sum, Register], None]
) -> str:
    for each in sums:
        length = w.binary("udiv", each.size, SLICES)
        start, stop = (w.binary("mul", Register("i64", end), length) for end in ("%first", "%last"))
        with w.counting(start, stop, w.lanes * each.scalar.size) as offset:
            visit(each, offset)
    w.end("ret i32 0")
    parameters = f"{_ARGUMENTS}, i64 %first, i64 %last, ptr %scratch, ptr %poll, ptr %worker"
    return w.function(f"define i32 @{name}({parameters}) nounwind noinline optsize")
