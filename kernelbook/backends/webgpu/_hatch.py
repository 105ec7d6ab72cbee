"""Small downloads on Vulkan, into memory that the host watches.

wgpu maps a buffer only in a poll that has first recycled all finished commands, which takes longer
than many a kernel. But its allocator for Vulkan keeps such memory mapped, and coherent, throughout.
"""

from __future__ import annotations

from time import perf_counter
from typing import Any

from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._receipts import Receipts

MOST_BYTES = 4096
BLANK = b"\x6b\x93\xd7\xff"
"""Words may arrive in any order, so each has this until it does. It is a NaN that nothing makes."""
_PATIENCE_SECONDS, _PATIENCE_ON_CORES = 0.002, 0.0002


class Hatch:
    def __init__(self, device: Any, staging: Any, memory: Any) -> None:
        """`memory` is where `staging` was mapped. It has room for one more word."""
        self._staging, self._memory = staging, memory
        receipts = Receipts(device)
        self._counter, self.last_step = receipts.counter, receipts.entry
        """It ends the batch. Its word can only be copied once all shaders before it are over."""

    def encode(self, buffer: Any, size: int, encoder: Any) -> None:
        """No earlier copy may be on its way, and a lost device must have been noticed."""
        self._memory[: size + 4] = BLANK * (size // 4 + 1)
        _native.copying(buffer, 0, self._staging, size)(encoder)
        _native.copying(self._counter, 0, self._staging, 4, size)(encoder)

    def fills_soon(self, size: int, *, shares_cores: bool) -> bool:
        """Contents that look blank never do, which only costs time."""
        deadline = perf_counter() + (_PATIENCE_ON_CORES if shares_cores else _PATIENCE_SECONDS)
        while BLANK in self._memory[: size + 4]:
            if perf_counter() > deadline:
                return False
            _native.let_threads_run()
        return True

    def contents(self, size: int) -> bytes | None:
        """None if even the receipt is missing."""
        found: bytes = self._memory[: size + 4]
        return None if found[size:] == BLANK else found
