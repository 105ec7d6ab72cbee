"""Carries whole arrays between the host and a device, in pieces that staging can afford."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelbook.backends._contract import Bytes, Readback
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._queue import Queue

_CHUNK = 32 << 20


def upload(queue: Queue, buffer: Any, host: Bytes) -> None:
    for start in range(0, len(host), _CHUNK):
        if start:
            queue.finish()  # wgpu keeps a copy of each chunk until it has been written.
        part = host[start : start + _CHUNK]
        queue.write(buffer, start, np.pad(part, (0, -len(part) % 4)) if len(part) % 4 else part)


def download(queue: Queue, buffer: Any, host: Bytes) -> None:
    for start in range(0, len(host), _CHUNK):
        queue.read(buffer, host[start : start + _CHUNK], start)


class MappedReadback(Readback):
    """The one queue cannot copy beside a dispatch, but the reader is spared a second copy."""

    def __init__(self, queue: Queue, buffer: Callable[[], Any], nbytes: int) -> None:
        self._queue, self._buffer, self._nbytes = queue, buffer, nbytes
        self._mapped: tuple[Any, Bytes] | None = None

    def start(self) -> None:
        spare, self._mapped = self._mapped and self._mapped[0], None
        if spare is not None:
            _native.unmap(spare)
        self._mapped = self._queue.stage(self._buffer(), 0, self._nbytes, spare)

    def wait(self) -> Bytes:
        assert self._mapped is not None
        return self._mapped[1]
