"""Memory for the backends that run on the host. A handle is an address."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

import numpy as np

from kernelbook.backends._contract import Bytes, Driver, Memory, Readback
from kernelbook.ir._mailbox import STOP

_ALIGNMENT = 128


def aligned_bytes(nbytes: int, *, zeroed: bool = False) -> Bytes:
    raw = (np.zeros if zeroed else np.empty)(nbytes + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + nbytes]


def physical_memory() -> int:
    """Systems that overcommit grant more than this, and kill the process when it is touched."""
    if not hasattr(os, "sysconf"):
        return 1 << 47
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    try:
        return min(installed, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return installed


def return_freed_memory() -> None:
    """glibc keeps what a compiler or a large picture has freed, between blocks that live on."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _HostMemory(Memory):
    def __init__(self, host: Bytes) -> None:
        owners = self.owners = [host]
        super().__init__(host.ctypes.data, len(host), lambda _: owners.clear())


class _InPlace(Readback):
    def __init__(self, host: Bytes) -> None:
        self._host = host

    def start(self) -> None:
        """Launches are over when they return."""

    def wait(self) -> Bytes:
        return self._host


class HostDriver(Driver):
    features = frozenset({"f16", "f64", "i64", "atomics64", "subgroups"})

    def allocate(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        return self.borrow(aligned_bytes(nbytes, zeroed=zeroed))

    def borrow(self, host: Bytes) -> Memory:
        return _HostMemory(host)

    def upload(self, memory: Memory, host: Bytes) -> None:
        ctypes.memmove(memory.handle, host.ctypes.data, len(host))

    def download(self, memory: Memory, host: Bytes) -> None:
        ctypes.memmove(host.ctypes.data, memory.handle, len(host))

    def readback(self, memory: Memory) -> Readback:
        assert isinstance(memory, _HostMemory)
        return _InPlace(memory.owners[0])

    def stop(self, mailbox: Memory) -> bool:
        ctypes.c_uint32.from_address(mailbox.handle + 4 * STOP).value = 1
        return True

    def copy(self, to: Memory, source: Memory) -> None:
        ctypes.memmove(to.handle, source.handle, source.nbytes)
