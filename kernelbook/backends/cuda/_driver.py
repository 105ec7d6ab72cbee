"""An open CUDA device: the primary context, which other libraries share, and one stream."""

from __future__ import annotations

import ctypes
import math
import struct
import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from kernelbook.backends._contract import (
    Bytes,
    Driver,
    Generator,
    Limits,
    Memory,
    Readback,
    Run,
    Shape,
    Work,
)
from kernelbook.backends._stages import staged
from kernelbook.backends._tiling import dispatches
from kernelbook.backends._waiting import wait_until
from kernelbook.backends.cuda._api import attribute, call, raise_for
from kernelbook.backends.cuda._building import assembly, build
from kernelbook.backends.cuda._launcher import MOST_GROUPS, Launcher, Parameters, Start
from kernelbook.backends.cuda._modules import Function, Module
from kernelbook.backends.cuda._nvrtc import compile_cuda
from kernelbook.backends.cuda._readback import PinnedReadback
from kernelbook.backends.cuda._timer import EventTimer
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._cuda import emit_cuda, entry_name
from kernelbook.codegen._printer import threads_in
from kernelbook.frontends.cuda._interface import Build, Entry, Request
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._program import Program

_KEPT_IN_THE_POOL = 256 << 20


class CudaDriver(Driver):
    features = frozenset({"f16", "f64", "i64", "atomics64", "subgroups"})
    uploads_wait = True

    def __init__(self, device: Any, generator: Generator) -> None:
        self.generator = generator
        self._device = device
        self._context = call(cu.cuDevicePrimaryCtxRetain, device)
        self._enter()
        major, minor = (attribute(device, f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self._architecture = 10 * major + minor
        independent = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
        self._stream = call(cu.cuStreamCreate, independent)
        self._side_stream = call(cu.cuStreamCreate, independent)
        self._events = [call(cu.cuEventCreate, 0) for _ in range(2)]
        self._one = call(cu.cuMemAllocHost, 4)
        ctypes.c_uint32.from_address(self._one).value = 1
        self._note = ctypes.c_uint32.from_address(call(cu.cuMemAllocHost, 4))
        self._note.value, self._notes_given = 0, 1
        self._modules: weakref.WeakKeyDictionary[Build, Module] = weakref.WeakKeyDictionary()
        self._pool = self._new_pool() if attribute(device, "MEMORY_POOLS_SUPPORTED") else None
        self._copy_stream = call(cu.cuStreamCreate, independent)
        self._clean_ups: list[Callable[[], Any]] = []
        """They would block behind running work, so they wait for the next `finish`."""
        # The driver reserves a local array's size for every thread that can be resident.
        self.limits = Limits(call(cu.cuDeviceTotalMem, device), 1024, 48 << 10, 32 << 10, 256, 4096)
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        self._launcher = Launcher(library.cuLaunchKernelEx, int(self._stream), self._enter)
        self._timer = EventTimer(library, self._stream, self._enter)

    def _new_pool(self) -> Any:
        properties = cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = int(self._device)
        pool = call(cu.cuMemPoolCreate, properties)
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        call(cu.cuMemPoolSetAttribute, pool, threshold, cu.cuuint64_t(_KEPT_IN_THE_POOL))
        return pool

    def _enter(self) -> None:
        call(cu.cuCtxSetCurrent, self._context)

    def timer(self) -> EventTimer:
        return self._timer

    def allocate(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        self._enter()
        size = max(nbytes, 16)
        if self._pool is None:
            pointer = call(cu.cuMemAlloc, size)
        else:
            pointer = call(cu.cuMemAllocFromPoolAsync, size, self._pool, self._stream)
        memory = Memory(int(pointer), nbytes, self._free)
        if zeroed:
            self._timer.returned_at = -math.inf
            call(cu.cuMemsetD8Async, pointer, 0, size, self._stream)
        return memory

    def _free(self, pointer: int) -> None:
        if sys.is_finalizing():
            return
        # A finaliser may run on any thread, in the middle of another library's work.
        cu.cuCtxPushCurrent(self._context)
        cu.cuMemFree(pointer) if self._pool is None else cu.cuMemFreeAsync(pointer, self._stream)
        cu.cuCtxPopCurrent()

    def upload(self, memory: Memory, host: Bytes) -> None:
        self._transfer(cu.cuMemcpyHtoDAsync, memory.handle, host.ctypes.data, len(host))

    def download(self, memory: Memory, host: Bytes) -> None:
        self._transfer(cu.cuMemcpyDtoHAsync, host.ctypes.data, memory.handle, len(host))

    def _transfer(self, copy: Any, to: int, source: int, nbytes: int) -> None:
        # A copy of pageable memory blocks behind earlier work, beyond an interrupt's reach.
        self.finish()
        if nbytes:
            call(copy, to, source, nbytes, self._stream)
            call(cu.cuStreamSynchronize, self._stream)

    def readback(self, memory: Memory) -> Readback:
        self.finish()
        readback = PinnedReadback(memory, self._enter, self._stream, self._copy_stream)
        weakref.finalize(readback, self._clean_ups.append, readback.clean_up)
        return readback

    def copy(self, to: Memory, source: Memory) -> None:
        self._enter()
        if source.nbytes:
            self._timer.returned_at = -math.inf
            call(cu.cuMemcpyDtoDAsync, to.handle, source.handle, source.nbytes, self._stream)

    def _is_idle(self) -> bool:
        (status,) = cu.cuStreamQuery(self._stream)
        if status == cu.CUresult.CUDA_ERROR_NOT_READY:
            return False
        raise_for(int(status))
        return True

    def is_idle(self) -> bool:
        self._enter()
        return self._is_idle()

    def finish(self) -> None:
        self._enter()
        wait_until(self._is_idle)
        self._note.value = 0
        while self._clean_ups:
            self._clean_ups.pop()()

    def stop(self, box: Memory) -> bool:
        # The copy engine gets through even when the kernel holds every multiprocessor.
        cu.cuCtxSetCurrent(self._context)
        cu.cuMemcpyHtoDAsync(box.handle + 4 * mailbox.STOP, self._one, 4, self._side_stream)
        cu.cuStreamSynchronize(self._side_stream)
        return True

    def measure(self, work: Callable[[], None]) -> tuple[float, str]:
        self._enter()
        start, end = self._events
        call(cu.cuEventRecord, start, self._stream)
        work()
        call(cu.cuEventRecord, end, self._stream)
        self.finish()
        return call(cu.cuEventElapsedTime, start, end) / 1000, "device"

    def capacity(self) -> tuple[int, int]:
        self._enter()
        free, total = call(cu.cuMemGetInfo)
        return free, total

    def trim(self) -> None:
        if self._pool is not None:
            cu.cuStreamSynchronize(self._copy_stream)
            cu.cuStreamSynchronize(self._stream)
            cu.cuMemPoolTrimTo(self._pool, 0)

    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        block = ArgumentBlock(program, with_pointers=True)
        source = staged(program.key, ("cuda", unit), partial(emit_cuda, program, unit, block))
        # WGSL's bounds on error are those of the GPU's own instructions, which Vulkan uses too.
        fast_math = program.fast_math or program.language == "wgsl"
        code = compile_cuda(source, self._architecture, fast_math=fast_math)
        module = self._load(code)
        function = module, int(module.function(entry_name(program)))

        def prepare(work: Work) -> Run:
            parts = [
                self._dispatch(function, block, threads_in(program, unit), groups, origin, work)
                for origin, groups in dispatches(work.grid, unit, MOST_GROUPS)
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
        parameters = Parameters(block.size, block.size)
        parameters.block[block.changing.size :] = fixed
        start = Start(self._launcher, function, groups, (threads,), parameters)

        def run(*values: object) -> None:
            block.changing.pack_into(parameters.block, 0, *values)
            start()

        return start.direct(block.changing_fields, run)

    def _load(self, code: bytes) -> Module:
        self.finish()  # Loading a module may block behind earlier work too.
        module = Module(call(cu.cuModuleLoadData, code))
        weakref.finalize(module, self._clean_ups.append, partial(cu.cuModuleUnload, module.handle))
        return module

    def build_cuda(self, request: Request) -> Build:
        return build(request, self._architecture)

    def cuda_assembly(self, request: Request) -> str:
        return assembly(request, self._architecture)

    def load_cuda(self, built: Build, entry: Entry) -> Function:
        self.finish()  # The driver may load each function only when it is asked for.
        if (module := self._modules.get(built)) is None:
            module = self._load(built.code)
            module.first_note = self._notes_given
            self._notes_given += 1 + max(each.number for each in built.entries)
            # With unified addressing, pinned memory has the same address on the device.
            notes = struct.pack("=QI", ctypes.addressof(self._note), module.first_note)
            address, _ = call(cu.cuModuleGetGlobal, module.handle, b"__kb_notes")
            host = ctypes.create_string_buffer(notes)
            self._transfer(cu.cuMemcpyHtoDAsync, int(address), ctypes.addressof(host), len(notes))
            self._modules[built] = module
        return Function(module, entry, self._device, self._launcher)

    def latest_note(self) -> int:
        return self._note.value
