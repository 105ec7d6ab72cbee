"""Decides which buffers of a launch are summed in private copies; see `codegen/llvm/_sums.py`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

from kernelbook.backends._contract import Bytes, Work
from kernelbook.backends._host import aligned_bytes
from kernelbook.backends.cpu._pool import Share
from kernelbook.codegen.llvm._sums import ATOMICALLY, COPIES, GRAIN, SLICES
from kernelbook.ir._nodes import Buffer
from kernelbook.ir._types import Scalar

_MOST_BYTES = 64 << 20
_BYTES_WORTH_A_THREAD = 1 << 18


class Copies:
    @cached_property
    def _room(self) -> Bytes:
        """Launches take turns in it. Only the pages that one has used take memory."""
        return aligned_bytes(_MOST_BYTES)

    def around(
        self, kernel: Share, buffers: Sequence[Buffer], sums: Mapping[Buffer, Scalar], work: Work
    ) -> tuple[list[Share], bytes]:
        """The steps of the launch, and what follows its arguments."""
        sizes = dict(zip(buffers, work.buffer_bytes, strict=False))
        trips = math.prod(work.grid) * (1 + work.effort.iterations * work.effort.bounded)
        count, used, words = kernel.threads - 1, 0, b""
        for buffer, scalar in sums.items():
            size = -(-sizes.get(buffer, _MOST_BYTES + 1) // GRAIN) * GRAIN
            # An element of a copy costs about as much as the least that a loop's trip can.
            if not count:
                words += COPIES.pack(0, 0, 0)
            elif count * size <= min(trips * scalar.size, _MOST_BYTES - used):
                words += COPIES.pack(self._room.ctypes.data + used, size, count)
                used += count * size
            else:
                words += COPIES.pack(0, 0, ATOMICALLY)
        if not used:
            return [kernel], words
        threads = min(kernel.threads, SLICES, 1 + used // _BYTES_WORTH_A_THREAD)
        sharing = SLICES, max(1, SLICES // (2 * threads)), threads
        return [Share("clear_copies", *sharing), kernel, Share("add_copies", *sharing)], words
