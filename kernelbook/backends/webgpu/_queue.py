"""Keeps a device's work in order, and collects it into few submits."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import wgpu

from kernelbook.backends._contract import Bytes, Step
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._lifeline import Lifeline
from kernelbook.backends.webgpu._receipts import Receipts
from kernelbook.backends.webgpu._render_pass import Drawing

RING_BYTES = 1 << 16
_RING_RESTART = 1 << 12
"""Up to here, batches in flight follow each other in the ring, where a repeat may find them."""
_FIRST_BATCH = 1 << 24
"""In statements over all threads. An idle device gets work early; a busy one, in large batches."""
MOST_PASSES = 512
"""In flight. Metal blocks at 4,096 command buffers, and wgpu makes several for each pass."""
_TIMED_BATCH = 64
"""Timestamps slow the device, so it works on these while the host prepares more."""
_GRACE_MILLISECONDS = 10
_READABLE = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
_label_of = itemgetter(2)


def padded(nbytes: int) -> int:
    return nbytes + -nbytes % 4


class Held(NamedTuple):
    """What a flush would have submitted."""

    batch: list[_native.Entry]
    arguments: bytes
    more: _native.Encode | None
    work: int


class Queue:
    def __init__(
        self,
        device: Any,
        most_work: int,
        *,
        submit_blocks: bool,
        hides_timeouts: bool,
        overtakes_draws: bool,
    ) -> None:
        """`submit_blocks`: a submit waits for the one before, beyond an interrupt's reach.

        `overtakes_draws`: within one, a kernel may write what earlier fragments have yet to read.
        """
        self._device = device
        self._submit_blocks, self._overtakes_draws = submit_blocks, overtakes_draws
        self._most_work = most_work
        self.lifeline = Lifeline(device)
        self._completion = _native.Completion(device, self.lifeline, is_software=submit_blocks)
        self._receipts = Receipts(device) if hides_timeouts else None
        self.submitter = _native.Submitter(
            device, self.lifeline, self._receipts.entry if self._receipts else None
        )
        self._passes_done = 0
        self._busy = False
        self.ring = device.create_buffer(size=RING_BYTES, usage="UNIFORM|STORAGE|COPY_DST")
        """Holds the argument blocks of one batch."""
        self.in_ring = bytearray()
        """What it is known to start with. Writing that again would cost a third of a submit."""
        self._alignment = max(
            device.limits[f"min-{kind}-buffer-offset-alignment"] for kind in ("uniform", "storage")
        )
        self._arguments = bytearray()
        self._batch: list[_native.Entry] = []
        self._first_batch = _FIRST_BATCH if submit_blocks else max(_FIRST_BATCH, most_work >> 8)
        """A large GPU is through with less before a second submit could reach it."""
        self._room = self._first_batch
        self._holds_back = False
        self.label: Any = None
        """While it is set, dispatches are timed."""
        self.submit_timed: Callable[[list[_native.Entry], _native.Encode | None], None] | None = (
            None
        )
        """Stands in for the plain submit of a batch that has timed dispatches."""
        self._staging: Any = None
        self._held: list[Held] | None = None

    def slot_bytes(self, nbytes: int) -> int:
        return nbytes + -nbytes % max(self._alignment, 16)

    def dispatch(self, dispatch: _native.Dispatch | Drawing, arguments: bytes, work: int) -> None:
        if self._overtakes_draws and self._ends_with_a_draw() and type(dispatch) is not Drawing:
            self.flush()
        if len(self._arguments) + len(arguments) > RING_BYTES or (
            work > self._most_work and not self._holds_back
        ):
            self.flush()
            self._arguments = bytearray()
        elif not (self._batch or (self._busy and len(self._arguments) < _RING_RESTART)):
            self._arguments = bytearray()
        offset = len(self._arguments)
        self._arguments += arguments
        self._batch.append((dispatch, offset, self.label))
        self._room -= work
        if not self._holds_back and (
            self._room < 0 or (self.label is not None and len(self._batch) >= _TIMED_BATCH)
        ):
            self.flush()

    def _ends_with_a_draw(self) -> bool:
        return bool(self._batch) and type(self._batch[-1][0]) is Drawing

    def dispatch_alone(
        self, dispatch: _native.Dispatch | Drawing, arguments: bytes, work: int
    ) -> None:
        """For a part of a long launch."""
        self.flush()
        self.dispatch(dispatch, arguments, work)
        self.flush()

    def repeating(
        self, draw: Callable[[bytes], None], fixed: bytes, slot: int, work: int
    ) -> Callable[[bytes], None]:
        """`draw` dispatches a `Drawing`, whose arguments are its own and then `fixed`.

        The result does the same. While that drawing ends the batch, it only adds to its repeats.
        """
        offsets: list[int] = []
        last = RING_BYTES - slot

        def send(numbers: bytes) -> None:
            nonlocal offsets
            batch, offset = self._batch, len(self._arguments)
            if batch and batch[-1][0][-1] is offsets and offset <= last and work <= self._room:
                self._arguments += numbers + fixed
                offsets.append(offset)
                self._room -= work
                return
            draw(numbers)
            offsets = self._batch[-1][0].repeats if self._batch else []

        return send

    def flush(self, more: _native.Encode | None = None) -> None:
        """Submits the batch, and then what `more` encodes."""
        if not self._batch and more is None:
            return
        if self._held is not None:
            arguments, work = bytes(self._arguments), self._most_work - self._room
            self._held.append(Held(self._batch, arguments if self._batch else b"", more, work))
            self._batch, self._room = [], self._most_work
            return
        self._make_way()
        if self._batch:
            self._send_arguments()
        self._busy = True
        if self.submit_timed is not None and any(map(_label_of, self._batch)):
            self.submit_timed(self._batch, more)
        else:
            self.submitter.submit(self._batch, None, more)
        self._room = self._most_work

    def _send_arguments(self) -> None:
        known = self.in_ring
        start = min(self._batch[0][1], len(known))
        if not known.startswith(fresh := self._arguments[start:], start):
            del known[start:]
            _native.write(self._device, self.ring, start, fresh)
            known += fresh

    def _make_way(self) -> None:
        if self._submit_blocks or self.submitter.passes - self._passes_done > MOST_PASSES:
            self._wait()

    def _wait(self) -> None:
        if self._busy:
            self._completion.wait()
            self._busy, self._passes_done = False, self.submitter.passes

    @contextmanager
    def in_one_submit(self) -> Iterator[None]:
        """If the dispatches made inside fit. The caller sees to it that they are brief."""
        self.flush()
        self._holds_back = True
        try:
            yield
            self.flush()
        finally:
            self._holds_back = False

    def hold(self, steps: Sequence[Step]) -> list[Held]:
        """Gives what the steps would submit, in place of submitting it."""
        self.flush()
        held: list[Held] = []
        room = self._room
        try:
            self._held, self._room = held, self._most_work
            for work, arguments in steps:
                work(*arguments)
            self.flush()
        finally:
            self._held, self._batch, self._room = None, [], room
        return held

    def is_idle(self) -> bool:
        """An idle device is given the batch, and a moment for it, or it would never be idle."""
        if not self._completion.is_reached():
            return False
        self.flush()
        for _ in range(_GRACE_MILLISECONDS):
            if self._completion.is_reached():
                return True
            time.sleep(0.001)
        return False

    def finish(self) -> None:
        self._drain()
        if self._receipts is not None and self.lifeline.has_been_long:
            self.read(self._receipts.counter, np.empty(4, np.uint8))

    def _drain(self) -> None:
        self.flush()
        self._wait()
        self._room = self._first_batch

    def write(self, buffer: Any, start: int, words: Bytes) -> None:
        self.flush()
        self._make_way()
        self._device.queue.write_buffer(buffer, start, words)
        self._busy = True
        self.submitter.submit([], None, None)

    def read(self, buffer: Any, host: Bytes, start: int = 0) -> None:
        # Submitting with a mapped buffer aborts the process, so it is kept only after a success.
        staging, self._staging = self._staging, None
        staging, mapped = self.stage(buffer, start, len(host), staging)
        host[:] = mapped
        _native.unmap(staging)
        self._staging = staging

    def stage(self, buffer: Any, start: int, nbytes: int, spare: Any) -> tuple[Any, Bytes]:
        """A mapped copy, in `spare` if that will do, and its bytes."""
        staging, size, receipts = spare, padded(nbytes), self._receipts
        whole = size + 4 * (receipts is not None)
        if staging is None or staging.size < whole:
            staging = self._device.create_buffer(size=whole, usage=_READABLE)

        def copy(encoder: Any) -> None:
            _native.copying(buffer, start, staging, size)(encoder)
            if receipts is not None:  # No result reaches the host without them.
                _native.copying(receipts.counter, 0, staging, 4, size)(encoder)

        self.flush(copy)
        self._completion.ask_to_map(staging, whole)
        self._drain()
        mapped = self._completion.mapped(staging, whole)
        if receipts is not None:
            if int.from_bytes(mapped[size:whole], "little") != self.submitter.passes % (1 << 32):
                self.lifeline.lose()
            self.lifeline.has_been_long = False
        return staging, np.frombuffer(mapped, np.uint8, nbytes)
