"""Memory for the backends that run on the host. A handle is an address."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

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
        self.handle, self.nbytes, self.host = host.ctypes.data, len(host), host

    def release(self) -> None:
        vars(self).pop("handle", None)
        self.host = None


class _InPlace(Readback):
    def __init__(self, host: Bytes) -> None:
        self._host = host

    def start(self) -> None:
        """Launches are over when they return."""

    def wait(self) -> Bytes:
        return self._host


class HostDriver(Driver):
    features = frozenset({"f16", "f64", "i64", "atomics64", "subgroups", "pinned", "unified"})
    shares_host_memory = True

    def allocate(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        return self.borrow(aligned_bytes(nbytes, zeroed=zeroed))

    allocate_pinned = allocate_unified = allocate

    def borrow(self, host: Bytes) -> Memory:
        return _HostMemory(host)

    def wrap(self, address: int, nbytes: int, owner: Any, kind: str = "foreign") -> Memory:
        interface = {"version": 3, "data": (address, False), "shape": (nbytes,), "typestr": "|u1"}
        lender = SimpleNamespace(__array_interface__=interface, owner=owner)
        memory = self.borrow(np.asarray(lender) if nbytes else aligned_bytes(0))
        memory.kind = kind
        return memory

    def upload(self, memory: Memory, host: Bytes) -> None:
        ctypes.memmove(memory.handle, host.ctypes.data, len(host))

    def download(self, memory: Memory, host: Bytes) -> None:
        ctypes.memmove(host.ctypes.data, memory.handle, len(host))

    def readback(self, memory: Memory) -> Readback:
        assert memory.host is not None
        return _InPlace(memory.host)

    def stop(self, mailbox: Memory) -> bool:
        ctypes.c_uint32.from_address(mailbox.handle + 4 * STOP).value = 1
        return True

    def clear(self, memory: Memory) -> None:
        ctypes.memset(memory.handle, 0, memory.nbytes)

    def copy(
        self, to: Memory, source: Memory, nbytes: int, to_start: int = 0, source_start: int = 0
    ) -> None:
        ctypes.memmove(to.handle + to_start, source.handle + source_start, nbytes)
