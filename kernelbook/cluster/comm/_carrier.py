"""What a library has to provide, once the ranks have agreed on a call."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, ClassVar, Protocol

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Bytes
from kernelbook.cluster.comm._buffers import Buffer, Landing, host_bytes, host_landing
from kernelbook.cluster.comm._channel import Channel
from kernelbook.cluster.comm._forms import Form, described
from kernelbook.runtime._device import Device

Counts = Sequence[int]
"""The bytes of each rank's part."""


class Exposure(Protocol):
    """Memory of each rank that the others read and write without its help."""

    memory: Bytes

    def put(self, data: Bytes, rank: int, start: int) -> None:
        """`data` is the library's until `complete`."""

    def get(self, into: Bytes, rank: int, start: int) -> None: ...

    def complete(self, load: int) -> None:
        """A collective, which may block. All puts arrive, which takes as long as `load` bytes."""

    def synchronize(self) -> None:
        """Makes `memory` and what the others see of it the same."""

    def close(self) -> None:
        """A collective, which may block."""


class Carrier:
    """A buffer is None on a rank that has no use for it."""

    title: ClassVar[str]
    prefix: ClassVar[str] = ""
    """Of its calls' names."""
    lacks: ClassVar[frozenset[str]] = frozenset()
    """The calls that it refuses."""
    has_own_messages: ClassVar[bool] = False
    """It has `pass_on`, and only a message's envelope goes by MPI."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def refuse(self, what: str) -> Unsupported:
        return Unsupported(f"{self.title} has no {what}; use `kb.comm`, which is on MPI")

    def describe(self, given: Any) -> tuple[Any, Form]:
        return described(given)

    def check_reduction(self, op: str, form: Form) -> None:
        """Raises Unsupported."""

    def connect(self, given: Any) -> None:
        """Before each call, with its argument. The first time, it may be a collective."""

    def outgoing(self, value: Any, *, is_reduced: bool = False) -> Buffer:
        return host_bytes(value)

    def landing(self, form: Form, device: Device | None, *, is_reduced: bool = False) -> Landing:
        return host_landing(form, device)

    def barrier(self) -> None:
        """To have agreed is a barrier already."""

    def pass_on(self, data: Any, to: int | None, into: Any, source: int | None) -> None:
        raise NotImplementedError

    def broadcast(self, data: Any, root: int) -> None:
        raise NotImplementedError

    def reduce(
        self, call: str, data: Any, into: Any, dtype: np.dtype[Any], op: str, root: int | None
    ) -> None:
        """`call` is `reduce`, `allreduce`, `scan` or `exscan`. `into` may be None off the root."""
        raise NotImplementedError

    def gather(self, data: Any, into: Any, counts: Counts, root: int | None) -> None:
        """Without a root it is to all."""
        raise NotImplementedError

    def scatter(self, data: Any, into: Any, counts: Counts, root: int) -> None:
        raise NotImplementedError

    def alltoall(self, data: Any, into: Any, counts: Sequence[Counts]) -> None:
        """`counts[i][j]` go from rank i to rank j."""
        raise NotImplementedError

    def expose(self, own: Bytes | None, sizes: Counts) -> Exposure:
        """A collective, which may block. It uses `own` in place if it can."""
        raise NotImplementedError

    def abandon(self) -> None:
        """The channel is given up, perhaps in the middle of a call."""


@lru_cache(maxsize=64)
def _slices(counts: tuple[int, ...]) -> list[slice]:
    return [slice(start, start + n) for start, n in zip(starts_of(counts), counts, strict=True)]


def starts_of(counts: Counts) -> list[int]:
    return [0, *accumulate(counts[:-1])]


def parts_of(buffer: Any, counts: Counts) -> list[Any]:
    return list(map(buffer.__getitem__, _slices(tuple(counts))))
