"""An open CUDA device: the primary context, which other libraries share, and a pool of memory."""

from __future__ import annotations

import ctypes
import sys
from functools import partial
from typing import Any

from cuda.bindings import driver as cu

from kernelbook.backends._contract import Generator, Limits, Memory
from kernelbook.backends.cuda._api import api, architecture_of, attribute, call
from kernelbook.backends.cuda._building import Nvrtc
from kernelbook.backends.cuda._nvrtc import compile_cuda
from kernelbook.backends.cudalike._driver import LEAST_BYTES, StreamDriver
from kernelbook.backends.cudalike._launcher import Launcher
from kernelbook.backends.cudalike._modules import Function, Module
from kernelbook.frontends.cuda._interface import Build, Entry, Request
from kernelbook.ir import _mailbox as mailbox

_KEPT_IN_THE_POOL = 256 << 20


class CudaDriver(StreamDriver):
    orders_groups = True
    _takes_blocks = True
    _most_threads_along_x = 1 << 41

    def __init__(self, device: Any, generator: Generator) -> None:
        self.generator = generator
        self._device = device
        self._context = call(cu.cuDevicePrimaryCtxRetain, device)
        super().__init__(api())
        self._architecture = architecture_of(device)
        self._side_stream = self._streams.create()
        self._one = call(cu.cuMemAllocHost, 4)
        ctypes.c_uint32.from_address(self._one).value = 1
        self._pool = self._new_pool() if attribute(device, "MEMORY_POOLS_SUPPORTED") else None
        # The driver reserves a local array's size for every thread that can be resident.
        self.limits = Limits(call(cu.cuDeviceTotalMem, device), 1024, 48 << 10, 32 << 10, 256, 4096)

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

    def _reserve(self, nbytes: int) -> Memory:
        if self._pool is None:
            return super()._reserve(nbytes)
        size = max(nbytes, LEAST_BYTES)
        pointer = call(cu.cuMemAllocFromPoolAsync, size, self._pool, self._stream)
        return Memory(int(pointer), nbytes, self._return_to_the_pool)

    def _return_to_the_pool(self, pointer: int) -> None:
        if sys.is_finalizing():
            return
        if self._streams.busy:  # The main stream's order says nothing of theirs.
            return self._clean_ups.append(partial(cu.cuMemFreeAsync, pointer, self._stream))
        # A finaliser may run on any thread, in the middle of another library's work.
        cu.cuCtxPushCurrent(self._context)
        cu.cuMemFreeAsync(pointer, self._stream)
        cu.cuCtxPopCurrent()

    def holds(self, address: int) -> bool:
        self._enter()
        key = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        status, number = cu.cuPointerGetAttribute(key, address)
        return not status and number == int(self._device)

    def trim(self) -> None:
        if self._pool is None:
            return super().trim()
        cu.cuStreamSynchronize(self._copy_stream)
        cu.cuStreamSynchronize(self._stream)
        cu.cuMemPoolTrimTo(self._pool, 0)

    def stop(self, box: Memory) -> bool:
        # The copy engine gets through even when the kernel holds every multiprocessor.
        cu.cuCtxSetCurrent(self._context)
        cu.cuMemcpyHtoDAsync(box.handle + 4 * mailbox.STOP, self._one, 4, self._side_stream)
        cu.cuStreamSynchronize(self._side_stream)
        return True

    def _machine_code(self, source: str, *, fast_math: bool) -> bytes:
        return compile_cuda(source, self._architecture, fast_math=fast_math)

    def build_cuda(self, request: Request) -> Build:
        return Nvrtc(self._architecture).build(request)

    def cuda_assembly(self, request: Request) -> str:
        return Nvrtc(self._architecture).assembly(request)

    def _function(self, module: Module, entry: Entry) -> Function:
        return _Function(module, entry, self._launcher, self._device)


class _Function(Function):
    def __init__(self, module: Module, entry: Entry, launcher: Launcher, device: Any) -> None:
        super().__init__(module, entry, launcher)
        self._device = device
        self.most_threads = self._attribute("MAX_THREADS_PER_BLOCK")
        in_all = attribute(device, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.most_shared_bytes = in_all - self._attribute("SHARED_SIZE_BYTES")

    def _attribute(self, name: str) -> int:
        return int(call(cu.cuFuncGetAttribute, _key(name), self._handle))

    def _multiprocessors(self) -> int:
        return attribute(self._device, "MULTIPROCESSOR_COUNT")

    def _allow_shared(self, nbytes: int) -> None:
        if nbytes > self._attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES"):
            call(cu.cuFuncSetAttribute, self._handle, _key("MAX_DYNAMIC_SHARED_SIZE_BYTES"), nbytes)


def _key(name: str) -> Any:
    return getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
