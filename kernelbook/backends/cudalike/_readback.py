"""Downloads that run beside kernels: on a stream of their own, into pinned memory."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any

import numpy as np

from kernelbook.backends._contract import Bytes, Memory, Readback
from kernelbook.backends.cudalike._api import BLOCKING_EVENT, UNTIMED_EVENT, Api
from kernelbook.backends.cudalike._streams import GpuStreams


class PinnedReadback(Readback):
    def __init__(self, streams: GpuStreams, memory: Memory, copies: int) -> None:
        self._memory, self._streams, self._copies = memory, streams, copies
        self._api, size = streams.api, max(memory.nbytes, 1)
        self._address = self._api.call(self._api.allocate_pinned, size)
        block = (ctypes.c_uint8 * size).from_address(self._address)
        self._host: Bytes = np.frombuffer(memoryview(block), np.uint8, memory.nbytes)
        self._event = self._api.call(self._api.create_event, BLOCKING_EVENT | UNTIMED_EVENT)
        self.clean_up = partial(_clean_up, self._api, self._event, self._address, memory)

    def start(self) -> None:
        self._streams.precede(self._copies)
        source = self._memory.handle
        self._api.call(self._api.download, self._address, source, len(self._host), self._copies)
        self._api.call(self._api.record_event, self._event, self._copies)

    def wait(self) -> Bytes:
        self._streams.enter()
        self._api.call(self._api.synchronize_event, self._event)
        return self._host


def _clean_up(api: Api, event: Any, address: int, _kept_until_now: Memory) -> None:
    api.synchronize_event(event)
    api.destroy_event(event)
    api.free_pinned(address)
