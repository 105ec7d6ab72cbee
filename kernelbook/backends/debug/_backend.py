"""The debug backend. Launches run at once, one thread after another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kernelbook.backends._contract import (
    Adapter,
    Bytes,
    Generator,
    Limits,
    Memory,
    Run,
    Shape,
    Work,
)
from kernelbook.backends._dlpack_devices import HOST
from kernelbook.backends._host import HostDriver, physical_memory
from kernelbook.backends.debug._launch import Interpreter
from kernelbook.backends.debug._subgroups import LANES
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._listing import emit_listing
from kernelbook.ir._lowering import Target
from kernelbook.ir._program import Program


class _Generator(Generator):
    target = Target(interprets=True)
    language = "ir"

    def unit(self, program: Program, grid: Shape) -> Shape:
        return program.group or (*[1] * (len(grid) - 1), LANES)

    def source(self, program: Program, unit: Shape) -> str:
        return emit_listing(program)


def generator(_: str) -> Generator:
    return _Generator()


class _Address(int):
    """An address that knows its bytes, so that not even a compiler bug can reach past them."""

    host: Bytes


class _Driver(HostDriver):
    generator = _Generator()
    orders_groups = True
    # A GPU's limits, so that a kernel which passes here also fits there.
    limits = Limits(physical_memory(), 1024, 48 << 10, 32 << 10, 1 << 10, 1 << 16)

    def borrow(self, host: Bytes) -> Memory:
        memory = super().borrow(host)
        memory.handle = _Address(memory.handle)
        memory.handle.host = host
        return memory

    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        interpreter = Interpreter(program, unit)
        numbers = ArgumentBlock(program, with_pointers=False).changing
        count = 1 + len(program.buffers)

        def prepare(work: Work) -> Run:
            def run(*values: Any) -> None:
                # Packing refuses what does not fit, and rounds to the arguments' types.
                ticket, *scalars = numbers.unpack(numbers.pack(*values[count:]))
                memories = [handle.host.data for handle in values[:count]]
                interpreter.launch(work, memories, ticket, scalars)

            return run

        return prepare


def adapters(_: str) -> list[Adapter]:
    return [Adapter("interpreter", "interpreter", _Driver, dlpack=HOST)]
