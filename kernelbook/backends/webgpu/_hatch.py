"""Small downloads on Vulkan, into memory that the host watches.

wgpu maps a buffer only in a poll that has first recycled all finished commands. But its allocator
for Vulkan keeps such memory mapped, and coherent, throughout.
"""

from __future__ import annotations

from time import perf_counter
from typing import Any, NamedTuple

from kernelbook.backends.webgpu import _native

MOST_BYTES = 4096
BLANK = b"\x6b\x93\xd7\xff"
"""Words may arrive in any order, so each has this until it does. It is a NaN that nothing makes."""
_PATIENCE_SECONDS, _PATIENCE_ON_CORES = 0.002, 0.0002


class Hatch(NamedTuple):
    staging: Any
    memory: Any
    """Where that was mapped."""

    def encode(self, buffer: Any, size: int, encoder: Any) -> None:
        """No earlier copy may be on its way, and a lost device must have been noticed."""
        self.memory[:size] = BLANK * (size // 4)
        _native.copying(buffer, 0, self.staging, size)(encoder)

    def fills_soon(self, size: int, *, shares_cores: bool) -> bool:
        """Contents that look blank never do, which only costs time."""
        deadline = perf_counter() + (_PATIENCE_ON_CORES if shares_cores else _PATIENCE_SECONDS)
        while BLANK in self.memory[:size]:
            if perf_counter() > deadline:
                return False
            _native.let_threads_run()
        return True
