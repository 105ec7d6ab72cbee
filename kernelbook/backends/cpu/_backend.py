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
from kernelbook.backends.cpu._pool import JOB, MOST_THREADS, pool, usable_cores
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen.llvm._machine import Machine
from kernelbook.codegen.llvm._module import emit_llvm, works_in_groups
from kernelbook.ir._lowering import Target
from kernelbook.ir._nodes import Loop
from kernelbook.ir._program import Program
from kernelbook.ir._types import F32, F64

# In statements on whole vectors, each of which takes a fraction of a nanosecond.
_WORTH_SHARING = 1 << 15
_CHUNK = 1 << 17
_SHORT_KERNEL = 120
_LONG_AXIS = 128


def _is_tight_loop(program: Program) -> bool:
    """Such a kernel waits on its own results, and gains from two registers for each value."""
    statements = program.statements
    return (
        len(statements) <= _SHORT_KERNEL
        and any(isinstance(statement, Loop) for statement in statements)
        and not (program.has_subgroups or program.nbytes("local"))
    )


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
        doubles = machine.mask_registers and grid[along] >= _LONG_AXIS and _is_tight_loop(program)
        lanes = machine.lanes * (1 + doubles)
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

    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        block = ArgumentBlock(program, with_pointers=True)
        machine = self.generator.machine(program, unit)
        emit = partial(emit_llvm, program, unit, block, machine)
        module = staged(program.key, (unit, machine), emit)
        library = Library(module.text)

        def prepare(work: Work) -> Run:
            units = math.prod(
                -(-extent // size) for extent, size in zip(work.grid, unit, strict=True)
            )
            each = (work.effort.statements + 4) * -(-math.prod(unit) // machine.lanes)
            threads = min(work.threads or self.cores, MOST_THREADS, units)
            threads = max(1, min(threads, units * each // _WORTH_SHARING))
            chunk = max(1, min(_CHUNK // each, units // (4 * threads) if threads > 1 else units))
            self._pool.grow(threads)
            if len(self._scratch) < threads * module.scratch_bytes:
                self._scratch = aligned_bytes(threads * module.scratch_bytes, zeroed=True)
            job = ctypes.create_string_buffer(JOB.size + block.size)
            address = ctypes.addressof(job)
            JOB.pack_into(
                job, 0, self._pool.address, library.address("kernel"), address + JOB.size,
                units, chunk, threads, self._scratch.ctypes.data, module.scratch_bytes,
            )  # fmt: skip
            fixed = block.fixed_part([0] * len(unit), 0, work.grid, work.geometry)
            job[JOB.size + block.changing.size :] = fixed  # type: ignore[call-overload]
            pack = partial(block.changing.pack_into, memoryview(job).cast("B"), JOB.size)
            launch, pointer = self._pool.launch, ctypes.byref(job)

            def run(*values: object) -> None:
                pack(*values)
                launch(pointer)

            def job_for(*values: object) -> ctypes.Array[ctypes.c_char]:
                pack(*values)
                own = type(job).from_buffer_copy(job)
                pool, kernel, _, *rest = JOB.unpack_from(own)
                JOB.pack_into(own, 0, pool, kernel, ctypes.addressof(own) + JOB.size, *rest)
                return own

            vars(run).update(keeps_alive=(library, self._scratch), job_for=job_for)
            return run

        return prepare

    def graph(self, steps: Sequence[Step]) -> Callable[[], None]:
        parts: list[Step] = []
        for are_launches, some in groupby(steps, lambda step: hasattr(step[0], "job_for")):
            if are_launches:
                jobs = [vars(run)["job_for"](*values) for run, values in some]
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
