"""An open AMD device."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence

from kernelbook.backends._contract import Driver, Generator, Limits, Memory, Step
from kernelbook.backends.cudalike._driver import StreamDriver
from kernelbook.backends.cudalike._launcher import Launcher
from kernelbook.backends.cudalike._modules import Function, Module
from kernelbook.backends.hip._api import Gpu, api, attribute, function_attribute, runtime
from kernelbook.backends.hip._building import HipRtc
from kernelbook.backends.hip._hiprtc import compile_hip
from kernelbook.frontends.cuda._interface import Build, Entry, Request
from kernelbook.ir import _mailbox as mailbox


class HipDriver(StreamDriver):
    """It has no pool of its own, as ROCm 6 calls its stream-ordered allocator a beta."""

    _takes_blocks = False  # HIP does not say how a block is laid out.
    _most_threads_along_x = (1 << 32) - 1

    def __init__(self, gpu: Gpu, generator: Generator) -> None:
        self.generator, self._gpu = generator, gpu
        super().__init__(api())
        self.lanes = attribute(gpu.number, "WarpSize")
        nbytes = self._api.call(runtime().hipDeviceTotalMem, gpu.number)
        shared_bytes = attribute(gpu.number, "MaxSharedMemoryPerBlock")
        self.limits = Limits(nbytes, 1024, shared_bytes, 32 << 10, 256, 4096)

    def _enter(self) -> None:
        self._api.call(runtime().hipSetDevice, self._gpu.number)

    def allocate_mailbox(self, nbytes: int) -> Memory:
        # A copy to the device may queue behind the kernel that it is to stop, or miss its cache.
        return self.allocate_pinned(nbytes, zeroed=True)

    def stop(self, box: Memory) -> bool:
        ctypes.c_uint32.from_address(box.handle + 4 * mailbox.STOP).value = 1
        return True

    def graph(self, steps: Sequence[Step]) -> Callable[[], None]:
        if any(getattr(work, "is_cooperative", False) for work, _ in steps):
            return Driver.graph(self, steps)  # Not every ROCm 6 can capture such a launch.
        return super().graph(steps)

    def _machine_code(self, source: str, *, fast_math: bool) -> bytes:
        return compile_hip(source, self._gpu.architecture, fast_math=fast_math)

    def build_cuda(self, request: Request) -> Build:
        return HipRtc(self._gpu.architecture).build(request)

    def cuda_assembly(self, request: Request) -> str:
        return HipRtc(self._gpu.architecture).assembly(request)

    def _function(self, module: Module, entry: Entry) -> Function:
        return _Function(module, entry, self._launcher, self._gpu.number)


class _Function(Function):
    def __init__(self, module: Module, entry: Entry, launcher: Launcher, device: int) -> None:
        super().__init__(module, entry, launcher)
        self._device = device
        self.most_threads = function_attribute(self._handle, "MAX_THREADS_PER_BLOCK")
        in_all = attribute(device, "MaxSharedMemoryPerBlock")
        self.most_shared_bytes = in_all - function_attribute(self._handle, "SHARED_SIZE_BYTES")

    def _multiprocessors(self) -> int:
        return attribute(self._device, "MultiprocessorCount")
