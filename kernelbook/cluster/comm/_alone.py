"""A world of one rank, in which every collective is a copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbook.backends._contract import Bytes
from kernelbook.cluster.comm._carrier import Carrier, Counts, Exposure


class _OwnMemory:
    def __init__(self, memory: Bytes) -> None:
        self.memory = memory

    def put(self, data: Bytes, rank: int, start: int) -> None:
        self.memory[start : start + len(data)] = data

    def get(self, into: Bytes, rank: int, start: int) -> None:
        into[:] = self.memory[start : start + len(into)]

    def complete(self, load: int) -> None:
        """Each put was complete at once."""

    def synchronize(self) -> None:
        """There is no second copy of the memory."""

    close = synchronize


class Alone(Carrier):
    title = "MPI"

    def broadcast(self, data: Any, root: int) -> None:
        """The root has it."""

    def _copy(self, data: Bytes, into: Bytes, *_: Any) -> None:
        into[:] = data

    gather = scatter = alltoall = _copy  # type: ignore[assignment]

    def reduce(self, call: str, data: Any, into: Any, *_: Any) -> None:
        into[:] = data

    def expose(self, own: Bytes | None, sizes: Counts) -> Exposure:
        return _OwnMemory(np.empty(sizes[0], np.uint8) if own is None else own)
