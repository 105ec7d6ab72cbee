"""The cpu backend. Launches run at once, on the calling thread and the pool."""

from __future__ import annotations

import ctypes
import math
import os
import platform
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from kernelbook.backends._contract import (
    Adapter,
    Generator,
    Limits,
    Run,
    Shape,
    Step,
    Work,
)
from kernelbook.backends._dlpack_devices import HOST
from kernelbook.backends._host import HostDriver, aligned_bytes, physical_memory
from kernelbook.backends._jit import Library, processor
from kernelbook.backends._stages import staged
from kernelbook.backends.cpu._copies import Copies
from kernelbook.backends.cpu._pool import MOST_THREADS, Jobs, Share, pool, usable_cores
from kernelbook.backends.cpu._width import lanes_for
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen.llvm._machine import Machine
from kernelbook.codegen.llvm._module import emit_llvm, works_in_groups
from kernelbook.codegen.llvm._sums import summed_buffers
from kernelbook.ir._lowering import Target
from kernelbook.ir._program import Program
from kernelbook.ir._types import F32, F64

# In statements on whole vectors, each of which takes a fraction of a nanosecond.
_WORTH_SHARING = 1 << 15
_CHUNK, _LONGEST_CHUNK = 1 << 17, 1 << 20
_ROWS_OF_A_LONG_CHUNK = 64
"""A stencil gains little from more, and work at the front of a grid would go to one thread."""
_POLLED_CHUNKS = 256
"""For each thread, so that all end at nearly the same time."""
_LONGEST_POLLED_CHUNK = 256


class _Generator(Generator):
    target = Target(library_types=(F32, F64))
    language = "llvm"

    def __init__(self, machine: Machine | None = None) -> None:
        self._given = machine

    def machine(self, program: Program, unit: Shape) -> Machine:
        machine = self._given or processor().machine
        return machine if works_in_groups(program) else replace(machine, lanes=math.prod(unit))

    def unit(self, program: Program, grid: Shape) -> Shape:
        if program.group is not None and works_in_groups(program):
            return program.group
        long_axes = [axis for axis, extent in enumerate(grid) if extent > 4]
        along = long_axes[-1] if long_axes else len(grid) - 1
        machine = self._given or processor().machine
        lanes = lanes_for(program, machine, along, grid[along])
        return tuple(lanes if axis == along else 1 for axis in range(len(grid)))

    def source(self, program: Program, unit: Shape) -> str:
        block = ArgumentBlock(program, with_pointers=True)
        return emit_llvm(program, unit, block, self.machine(program, unit)).text


def generator(_: str) -> Generator:
    return _Generator()


class _Driver(HostDriver):
    generator: _Generator = _Generator()
    calls_native_code = True
    limits = Limits(physical_memory(), 1024, 1 << 20, 1 << 18, 1 << 10, 1 << 16)

    def __init__(self) -> None:
        if not processor().has_half:
            self.features -= {"f16"}
        self._pool = pool()
        self.cores, self.lanes = min(usable_cores(), MOST_THREADS), processor().machine.lanes
        self._scratch = aligned_bytes(0)
        self._copies = Copies()

    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        block = ArgumentBlock(program, with_pointers=True)
        machine = self.generator.machine(program, unit)
        emit = partial(emit_llvm, program, unit, block, machine)
        module = staged(program.key, (unit, machine), emit)
        library, sums = Library(module.text), summed_buffers(program)

        def prepare(work: Work) -> Run:
            share = self._share(program, unit, machine.lanes, work)
            threads = share.threads
            self._pool.grow(threads)
            if len(self._scratch) < threads * module.scratch_bytes:
                self._scratch = aligned_bytes(threads * module.scratch_bytes, zeroed=True)
            shares, copies = self._copies.around(share, program.buffers, sums, work)
            fixed = block.fixed_part([0] * len(unit), 0, work.grid, work.geometry)
            arguments = bytes(block.changing.size) + fixed + copies
            scratch = self._scratch.ctypes.data, module.scratch_bytes
            new_jobs = partial(Jobs, self._pool, library, shares, arguments, scratch)
            jobs = new_jobs()
            pack, launch = partial(block.changing.pack_into, jobs.arguments, 0), jobs.launch

            def run(*values: object) -> None:
                pack(*values)
                launch()

            def jobs_for(*values: object) -> Jobs:
                own = new_jobs()
                block.changing.pack_into(own.arguments, 0, *values)
                return own

            vars(run).update(keeps_alive=(jobs, self._scratch), jobs_for=jobs_for)
            return run

        return prepare

    def _share(self, program: Program, unit: Shape, lanes: int, work: Work) -> Share:
        counts = [-(-extent // size) for extent, size in zip(work.grid, unit, strict=True)]
        units = math.prod(counts)
        each = (work.effort.statements + 4) * -(-math.prod(unit) // lanes)
        threads = min(work.threads or self.cores, MOST_THREADS, units)
        threads = max(1, min(threads, units * each // _WORTH_SHARING))
        chunk = min(_CHUNK // each, units // (4 * threads) if threads > 1 else units)
        if program.polls:
            # Its loops may be far shorter than their bounds, and look for interrupts themselves.
            chunk = max(chunk, min(units // (_POLLED_CHUNKS * threads), _LONGEST_POLLED_CHUNK))
        row = counts[-1] if len(counts) > 1 else 0
        longest = min(_LONGEST_CHUNK // each, _ROWS_OF_A_LONG_CHUNK * row)
        return Share("kernel", units, max(1, chunk), threads, longest)

    def graph(self, steps: Sequence[Step]) -> Callable[[], None]:
        parts: list[Step] = []
        for are_launches, some in groupby(steps, lambda step: hasattr(step[0], "jobs_for")):
            if are_launches:
                jobs = [vars(run)["jobs_for"](*values) for run, values in some]
                parts.append((self._pool.list_of(jobs), ()))
            else:
                parts += some
        return super().graph(parts)


def _processor_name() -> str:
    if sys.platform == "darwin":
        name = ctypes.create_string_buffer(256)
        size = ctypes.byref(ctypes.c_size_t(len(name)))
        key, nothing = b"machdep.cpu.brand_string", ctypes.c_size_t(0)
        if ctypes.CDLL(None).sysctlbyname(key, name, size, None, nothing) == 0:
            return name.value.decode()
    if processor().triple.startswith(("aarch64", "arm64")):
        # Linux lists only part numbers, which LLVM knows.
        return f"Arm {processor().name}"
    if os.path.exists("/proc/cpuinfo"):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def adapters(_: str) -> list[Adapter]:
    name = f"{_processor_name()}, {usable_cores()} cores of {processor().machine.lanes} lanes"
    software = f"LLVM for {processor().name}, {processor().triple}"
    return [Adapter(name, "cpu", _Driver, software, HOST)]
