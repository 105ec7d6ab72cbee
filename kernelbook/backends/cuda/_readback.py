"""Downloads that run beside kernels: on a stream of their own, into pinned memory."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from kernelbook.backends._contract import Bytes, Memory, Readback
from kernelbook.backends.cuda._api import call


class PinnedReadback(Readback):
    def __init__(self, memory: Memory, enter: Callable[[], None], work: Any, copies: Any) -> None:
        self._memory, self._enter, self._work, self._copies = memory, enter, work, copies
        size, flags = max(memory.nbytes, 1), cu.CUevent_flags
        self._address = call(cu.cuMemAllocHost, size)
        block = (ctypes.c_uint8 * size).from_address(self._address)
        self._host: Bytes = np.frombuffer(memoryview(block), np.uint8, memory.nbytes)
        sleeping = flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING
        self._event = call(cu.cuEventCreate, sleeping)
        self.clean_up = partial(_clean_up, self._event, self._address, memory)

    def start(self) -> None:
        self._enter()
        call(cu.cuEventRecord, self._event, self._work)
        call(cu.cuStreamWaitEvent, self._copies, self._event, 0)
        source = self._memory.handle
        call(cu.cuMemcpyDtoHAsync, self._address, source, len(self._host), self._copies)
        call(cu.cuEventRecord, self._event, self._copies)

    def wait(self) -> Bytes:
        self._enter()
        call(cu.cuEventSynchronize, self._event)
        return self._host


def _clean_up(event: Any, address: int, _kept_until_now: Memory) -> None:
    cu.cuEventSynchronize(event)
    cu.cuEventDestroy(event)
    cu.cuMemFreeHost(address)
