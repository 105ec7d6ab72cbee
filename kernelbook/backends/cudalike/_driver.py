"""An open GPU of either vendor: its memory, its transfers and its compiled kernels."""

from __future__ import annotations

import ctypes
import math
import struct
import weakref
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kernelbook.backends._contract import (
    Bytes,
    DeviceLost,
    Driver,
    Memory,
    Readback,
    Run,
    Shape,
    Step,
    Work,
)
from kernelbook.backends._stages import staged
from kernelbook.backends._tiling import dispatches
from kernelbook.backends._waiting import wait_until
from kernelbook.backends.cudalike._api import ATTACH_GLOBALLY, Api, Call
from kernelbook.backends.cudalike._launcher import Launcher, Start
from kernelbook.backends.cudalike._modules import Function, Module
from kernelbook.backends.cudalike._readback import PinnedReadback
from kernelbook.backends.cudalike._streams import GpuStreams
from kernelbook.backends.cudalike._timer import EventTimer
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._cuda import entry_name
from kernelbook.codegen._printer import threads_in
from kernelbook.frontends.cuda._interface import Build, Entry
from kernelbook.ir._program import Program

LEAST_BYTES = 16
_MOST_BYTES_KEPT = 256 << 20


class PinnedMemory(Memory):
    kind = "pinned"


class UnifiedMemory(Memory):
    kind = "unified"


class StreamDriver(Driver):
    features = frozenset({"f16", "f64", "i64", "atomics64", "subgroups", "pinned", "unified"})
    uploads_wait = has_many_registers = True
    _bytes_kept = 0
    _takes_blocks: bool
    _most_threads_along_x: int
    """These two are as in `Launcher`."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._enter()
        self._streams = GpuStreams(api, self._enter)
        self._stream = self.native_stream = self._streams.main
        self._copy_stream, self._selected = self._streams.create(), self._streams.selected
        self._events = [api.call(api.create_event, 0) for _ in range(2)]
        self._note = ctypes.c_uint32.from_address(api.call(api.allocate_pinned, 4))
        self._note.value, self._notes_given = 0, 1
        self._modules: weakref.WeakKeyDictionary[Build, Module] = weakref.WeakKeyDictionary()
        self._clean_ups: list[Callable[[], Any]] = []
        """They would block behind running work, so they wait for the next `finish`."""
        self._launcher = Launcher(
            api, self._selected, self._enter, self._takes_blocks, self._most_threads_along_x
        )
        self._timer = EventTimer(api, self._selected, self._enter)

    @abstractmethod
    def _enter(self) -> None:
        """Makes this the calling thread's device."""

    @abstractmethod
    def _machine_code(self, source: str, *, fast_math: bool) -> bytes: ...

    @abstractmethod
    def _function(self, module: Module, entry: Entry) -> Function: ...

    def streams(self) -> GpuStreams:
        return self._streams

    def timer(self) -> EventTimer:
        return self._timer

    def allocate(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        self._enter()
        memory = self._reserve(nbytes)
        if zeroed:
            self.clear(memory)
        return memory

    def _reserve(self, nbytes: int) -> Memory:
        address = self._address_from(self._api.allocate, nbytes)
        return Memory(address, nbytes, partial(self._free_later, self._api.free))

    def allocate_pinned(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        self._enter()
        address = self._address_from(self._api.allocate_pinned, nbytes)
        if zeroed:
            ctypes.memset(address, 0, nbytes)
        return PinnedMemory(address, nbytes, partial(self._free_later, self._api.free_pinned))

    def allocate_unified(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        self._enter()
        address = self._address_from(self._api.allocate_unified, nbytes, ATTACH_GLOBALLY)
        memory = UnifiedMemory(address, nbytes, partial(self._free_later, self._api.free))
        if zeroed:
            self.clear(memory)
        return memory

    def _address_from(self, allocate: Call, nbytes: int, *flags: int) -> int:
        self._clean_up_if_idle()
        size = max(nbytes, LEAST_BYTES)
        with suppress(MemoryError):
            return int(self._api.call(allocate, size, *flags))
        self.finish()  # That frees what running work has held up.
        return int(self._api.call(allocate, size, *flags))

    def _free_later(self, free: Call, address: int) -> None:
        self._clean_ups.append(partial(free, address))

    def wrap(self, address: int, nbytes: int, owner: Any, kind: str = "foreign") -> Memory:
        memory = Memory(address, nbytes, lambda _: self.keep_until_idle(owner, nbytes))
        memory.kind = kind
        return memory

    def keep_until_idle(self, owner: Any, nbytes: int) -> None:
        if owner is not None:
            self._bytes_kept += max(nbytes, _MOST_BYTES_KEPT >> 8)
            self._clean_ups.append(partial(self._let_go, owner))

    def _let_go(self, _owner: Any) -> None:
        # Nothing tells on which of its streams another library has used the memory.
        self._api.synchronize_device()
        self._bytes_kept = 0

    def limit_what_is_kept(self) -> None:
        if self._bytes_kept > _MOST_BYTES_KEPT:
            self.finish()

    def _clean_up_if_idle(self) -> None:
        if self._clean_ups and self._streams.are_idle():
            while self._clean_ups:
                self._clean_ups.pop()()

    def clear(self, memory: Memory) -> None:
        self._enter()
        self._timer.returned_at = -math.inf
        size = max(memory.nbytes, LEAST_BYTES)
        self._api.call(self._api.fill, memory.handle, 0, size, self._selected.value)

    def upload(self, memory: Memory, host: Bytes) -> None:
        self.finish()  # A copy of pageable memory would block, beyond an interrupt's reach.
        self.poke(memory, host)

    def download(self, memory: Memory, host: Bytes) -> None:
        self.finish()
        self.peek(memory, host)

    def poke(self, memory: Memory, host: Bytes) -> None:
        copy = None if memory.kind == "pinned" else self._api.upload
        self._transfer(copy, memory.handle, host.ctypes.data, len(host))

    def peek(self, memory: Memory, host: Bytes) -> None:
        copy = None if memory.kind == "pinned" else self._api.download
        self._transfer(copy, host.ctypes.data, memory.handle, len(host))

    def _transfer(self, copy: Call | None, to: int, source: int, nbytes: int) -> None:
        if copy is None:
            ctypes.memmove(to, source, nbytes)
        elif nbytes:
            self._enter()
            self._api.call(copy, to, source, nbytes, self._streams.aside)
            self._api.call(self._api.synchronize_stream, self._streams.aside)

    def readback(self, memory: Memory) -> Readback:
        self.finish()
        readback = PinnedReadback(self._streams, memory, self._copy_stream)
        weakref.finalize(readback, self._clean_ups.append, readback.clean_up)
        return readback

    def copy(
        self, to: Memory, source: Memory, nbytes: int, to_start: int = 0, source_start: int = 0
    ) -> None:
        self._enter()
        if nbytes:
            self._timer.returned_at = -math.inf
            addresses = to.handle + to_start, source.handle + source_start
            self._api.call(self._api.copy, *addresses, nbytes, self._selected.value)

    def graph(self, steps: Sequence[Step]) -> Callable[[], None]:
        launch, destroy = self._streams.capture(steps)
        weakref.finalize(launch, self._clean_ups.append, destroy)
        return launch

    def is_idle(self) -> bool:
        self._enter()
        return self._streams.are_idle()

    def finish(self) -> None:
        self._enter()
        wait_until(self._streams.are_idle)
        self._note.value = 0
        while self._clean_ups:
            self._clean_ups.pop()()

    def measure(self, work: Callable[[], None]) -> tuple[float, str]:
        self._enter()
        start, end = self._events
        self._api.call(self._api.record_event, start, self._stream)
        work()
        self._streams.precede(None)
        self._api.call(self._api.record_event, end, self._stream)
        self.finish()
        return self._api.call(self._api.time_between, start, end) / 1000, "device"

    def capacity(self) -> tuple[int, int]:
        self._enter()
        self._clean_up_if_idle()
        free, total = self._api.call(self._api.memory_info)
        return free, total

    def trim(self) -> None:
        with suppress(DeviceLost):
            self._enter()
            self._clean_up_if_idle()

    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        block = ArgumentBlock(program, with_pointers=True)
        stage = type(self.generator).__name__, unit
        source = staged(program.key, stage, partial(self.generator.source, program, unit))
        # WGSL's bounds on error are those of the GPU's own instructions, which Vulkan uses too.
        fast_math = program.fast_math or program.language == "wgsl"
        module = self._load(self._machine_code(source, fast_math=fast_math))
        threads = threads_in(program, unit)
        most_groups = self._launcher.most_groups(threads)
        function = module, int(module.function(entry_name(program)))

        def prepare(work: Work) -> Run:
            parts = [
                self._dispatch(function, block, threads, groups, origin, work)
                for origin, groups in dispatches(work.grid, unit, most_groups)
            ]

            def run_parts(*values: object) -> None:
                for part in parts:
                    part(*values)

            return parts[0] if len(parts) == 1 else run_parts

        return prepare

    def _dispatch(
        self,
        function: tuple[Module, int],
        block: ArgumentBlock,
        threads: int,
        groups: Shape,
        origin: Shape,
        work: Work,
    ) -> Run:
        fixed = block.fixed_part(origin, 0, work.grid, work.geometry)
        parameters = self._launcher.parameters(block.size, block.size, [*block.offsets.values()])
        parameters.block[block.changing.size :] = fixed
        start = Start(self._launcher, function, groups, (threads,), parameters)

        def run(*values: object) -> None:
            block.changing.pack_into(parameters.block, 0, *values)
            start()

        return start.direct(block.changing_fields, run)

    def _load(self, code: bytes) -> Module:
        self.finish()  # Loading a module may block behind earlier work too.
        module = Module(self._api, self._api.call(self._api.load_module, code))
        weakref.finalize(module, self._clean_ups.append, partial(self._unload, module.handle, code))
        return module

    def _unload(self, handle: Any, _kept_until_now: bytes) -> None:
        self._api.unload_module(handle)  # HIP does not copy the code that it loads.

    def load_cuda(self, built: Build, entry: Entry) -> Function:
        self.finish()  # The driver may load each function only when it is asked for.
        if (module := self._modules.get(built)) is None:
            module = self._load(built.code)
            module.first_note = self._notes_given
            self._notes_given += 1 + max(each.number for each in built.entries)
            # With unified addressing, pinned memory has the same address on the device.
            notes = struct.pack("=QI", ctypes.addressof(self._note), module.first_note)
            address, _ = self._api.call(self._api.get_global, module.handle, b"__kb_notes")
            host = ctypes.create_string_buffer(notes)
            self._transfer(self._api.upload, int(address), ctypes.addressof(host), len(notes))
            self._modules[built] = module
        return self._function(module, entry)

    def latest_note(self) -> int:
        return self._note.value
