"""Starts and feeds the native thread pool in `pool.ll`."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import NamedTuple

from kernelbook.backends._host import aligned_bytes
from kernelbook.backends._jit import Library, lend_function, processor
from kernelbook.ir._mailbox import STOP

MOST_THREADS = 1024
_JOB = struct.Struct("PPPqqqqPq")
_LINE = 128
_FIRST_WORKER = 8 * _LINE
_SPINS = 2000
"""About 100 microseconds: enough to catch the next launch of a loop without a system call."""
_SPINS_OF_A_TICK = 150 * _SPINS
"""Windows' shortest sleep lasts up to 16 ms, so a launch waits as long for its workers awake."""
_PYTHON_FUNCTIONS = (
    "PyEval_SaveThread PyEval_RestoreThread PyErr_CheckSignals "
    "PyThread_acquire_lock_timed PyThread_release_lock"
)


def usable_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    try:
        # A container may see every core of its host, yet be throttled to a few.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return min(cores, -(-quota // period))


def _platform_functions(triple: str) -> str:
    if hasattr(ctypes.pythonapi, "PyTime_MonotonicRaw"):
        clock = lend_function("PyTime_MonotonicRaw")
        declarations = f"declare i32 @{clock}(ptr)"
        now = f"%p = alloca i64\n call i32 @{clock}(ptr %p)\n %now = load i64, ptr %p"
    else:
        clock = lend_function("_PyTime_GetMonotonicClock")
        declarations, now = f"declare i64 @{clock}()", f"%now = call i64 @{clock}()"
    pause = ""
    if triple.startswith("x86_64"):
        declarations += "\ndeclare void @llvm.x86.sse2.pause()"
        pause = "call void @llvm.x86.sse2.pause()"
    elif triple.startswith(("aarch64", "arm64")):
        declarations += "\ndeclare void @llvm.aarch64.isb(i32)"
        pause = "call void @llvm.aarch64.isb(i32 15)"
    return (
        f"{declarations}\ndefine internal i64 @nanoseconds() {{\n {now}\n ret i64 %now\n}}\n"
        f"define internal void @pause() {{\n {pause}\n ret void\n}}"
    )


def pool_text(triple: str) -> str:
    names = {name: lend_function(name) for name in _PYTHON_FUNCTIONS.split()}
    text = Template(Path(__file__).with_name("pool.ll").read_text())
    platform = _platform_functions(triple)
    leader_spins = _SPINS_OF_A_TICK if "windows" in triple else _SPINS
    return text.substitute(
        names, platform=platform, spins=_SPINS, leader_spins=leader_spins, stop_word=STOP
    )


class Pool:
    def __init__(self) -> None:
        self._library = Library(pool_text(processor().triple))
        self._state = aligned_bytes(_FIRST_WORKER + MOST_THREADS * _LINE, zeroed=True)
        self.address = self._state.ctypes.data
        self._launch = ctypes.PYFUNCTYPE(None)(self._library.address("launch"))
        self._workers = 0
        self.grow(1)
        # Workers never end, so their code and state must outlive the interpreter's clean-up.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_workers)

    def starter(self, jobs: Sequence[int]) -> Callable[[], None]:
        """What runs the jobs at these addresses one after another, without a return to Python."""
        return partial(self._launch, ctypes.byref((ctypes.c_void_p * (len(jobs) + 1))(*jobs)))

    def list_of(self, launches: Sequence[Jobs]) -> Callable[[], None]:
        launch = self.starter([address for jobs in launches for address in jobs.addresses])
        vars(launch)["keeps_alive"] = launches
        return launch

    def grow(self, threads: int) -> None:
        pointer = ctypes.c_void_p
        new_lock = ctypes.PYFUNCTYPE(pointer)(("PyThread_allocate_lock", ctypes.pythonapi))
        take = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.c_int)(
            ("PyThread_acquire_lock", ctypes.pythonapi)
        )
        start = ctypes.PYFUNCTYPE(ctypes.c_ulong, pointer, pointer)(
            ("PyThread_start_new_thread", ctypes.pythonapi)
        )
        while self._workers < threads:
            number, self._workers = self._workers, self._workers + 1
            lock, offset = new_lock(), _FIRST_WORKER + number * _LINE
            take(lock, 0)
            struct.pack_into("PqPq", self._state.data, offset, self.address, number, lock, 0)
            if number:
                # If it cannot start, the others do its share.
                start(self._library.address("serve"), self.address + offset)

    def _forget_workers(self) -> None:
        self._state[:] = 0
        self._workers = 0
        self.grow(1)


pool = cache(Pool)


class Share(NamedTuple):
    """How the calls of a function are shared out."""

    function: str
    units: int
    chunk: int
    threads: int
    longest_chunk: int = 0


class Jobs:
    """The steps of one launch, and the arguments that they have in common."""

    def __init__(
        self,
        pool: Pool,
        library: Library,
        shares: Sequence[Share],
        arguments: bytes,
        scratch: tuple[int, int],
    ) -> None:
        """`scratch` is an address, and the bytes there for each worker."""
        end = len(shares) * _JOB.size
        self._library = library
        self._memory = ctypes.create_string_buffer(bytes(end) + arguments)
        self.arguments = memoryview(self._memory).cast("B")[end:]
        start = ctypes.addressof(self._memory)
        self.addresses = range(start, start + end, _JOB.size)
        for address, (function, *sizes) in zip(self.addresses, shares, strict=True):
            fields = pool.address, library.address(function), start + end, *sizes, *scratch
            _JOB.pack_into(self._memory, address - start, *fields)
        self.launch = pool.starter(self.addresses)
