"""A graph's commands, ready to be encoded: a command buffer cannot be submitted twice."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from kernelbook.backends._contract import Step
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._queue import MOST_PASSES, Queue


def commands_of(
    device: Any, queue: Queue, steps: Sequence[Step], most_work: int
) -> list[_native.Encode]:
    """One for each command buffer. There are several only if the watchdog's ration calls for it."""
    buffers: list[list[_native.Encode]] = []
    room = 0
    for batch, arguments, more, work in queue.hold(steps):
        if not buffers or work > room or len(buffers[-1]) >= MOST_PASSES:
            buffers.append([])
            room = most_work
        room -= work
        if arguments:
            kept = device.create_buffer_with_data(data=arguments, usage="COPY_SRC")
            buffers[-1].append(partial(_fill_ring, queue, kept, len(arguments)))
        if batch:
            buffers[-1].append(partial(queue.submitter.encode, batch=batch, stamps=None))
        if more is not None:
            buffers[-1].append(more)
    return [partial(_encode_all, parts) for parts in buffers]


def _fill_ring(queue: Queue, arguments: Any, size: int, encoder: Any) -> None:
    """The bind groups look for them there."""
    queue.in_ring.clear()
    _native.copying(arguments, 0, queue.ring, size)(encoder)


def _encode_all(parts: Sequence[_native.Encode], encoder: Any) -> int:
    return sum(encode(encoder) or 0 for encode in parts)
