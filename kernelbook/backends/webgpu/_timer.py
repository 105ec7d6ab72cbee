"""Times dispatches with timestamp queries, or by waiting for each where there are none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from kernelbook.backends._timing import Timed, Timer, on_the_host_clock
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._queue import Queue
from kernelbook.backends.webgpu._render_pass import Drawing

_QUERIES = 4096
"""The most that Metal has in one set."""
_NOTHING = "@compute @workgroup_size(1) fn main() {}"
_UNWRITTEN = (0, 2**64 - 1)
_NO_CLOCK = (
    "gives no timestamps, so its launches were timed on the host's clock, with a wait after each"
)
_LOST_CLOCK = (
    "lost some timestamps, so those launches have no duration, and later ones were timed on the "
    "host's clock, with a wait after each"
)


class QueryTimer(Timer):
    def __init__(
        self, device: Any, queue: Queue, *, has_queries: bool, inside_passes: bool
    ) -> None:
        super().__init__()
        self._device, self._queue, self._inside_passes = device, queue, inside_passes
        self.remark = "" if has_queries else _NO_CLOCK
        self._is_proven = False
        """Some drivers offer timestamps, and write zeros."""
        self._query_set: Any = None
        self._used = 0
        self._submitted: list[tuple[Any, float, int, int]] = []
        self._done: list[Timed] = []
        queue.submit_timed = self._submit

    def launch(self, label: Any, run: Callable[..., None], values: Sequence[Any]) -> None:
        if self._is_proven:
            self._run_timed(label, run, values)
        else:
            self._run_and_wait(label, run, values)
        self.backlog.append(label)

    def _run_timed(self, label: Any, run: Callable[..., None], values: Sequence[Any]) -> None:
        try:
            self._queue.label = label
            run(*values)
        finally:
            self._queue.label = None

    def _run_and_wait(self, label: Any, run: Callable[..., None], values: Sequence[Any]) -> None:
        self._queue.finish()
        start = perf_counter()
        self._run_timed(None if self.remark else label, run, values)
        self._queue.finish()
        end = perf_counter()
        stamped = self._resolve()
        if stamped and stamped[0][2] > stamped[0][1]:
            self._is_proven = True
            self._done += stamped
        else:
            self.remark = self.remark or (_NO_CLOCK if stamped else "")
            self._done.append((label, start, end, "host"))

    def submit_whole(self, commands: Sequence[_native.Encode]) -> None:
        """Submits each. If they are being timed, that is by an empty dispatch at either end."""
        queue, is_timed = self._queue, self._queue.label is not None
        queue.flush()
        if is_timed:
            queue.dispatch(self._nothing, b"", 0)
        for each in commands:
            queue.flush(each)
        if is_timed:
            queue.dispatch(self._nothing, b"", 0)
            queue.flush()

    @cached_property
    def _nothing(self) -> _native.Dispatch:
        module = _native.shader_module(self._device, _NOTHING, clamp_indices=False)
        return _native.pipeline(self._device, [], {"module": module}), (), (1, 1, 1)

    def _submit(self, batch: list[_native.Entry], more: _native.Encode | None) -> None:
        if self._query_set is None:
            self._query_set = self._device.create_query_set(type="timestamp", count=_QUERIES)
            usage = "QUERY_RESOLVE|COPY_SRC|COPY_DST"
            self._ticks = self._device.create_buffer(size=8 * _QUERIES, usage=usage)
        queries, labels, used, follows_one = [], [], self._used, False
        draws = bool(self._queue.submitter.fence) or any(type(e[0]) is Drawing for e in batch)
        inside_passes = self._inside_passes and not draws
        steps = batch if inside_passes else [run[0] for run in _native.passes_of(batch)]
        for _, _, label in steps:
            if label is not None:
                used += 1 if follows_one and inside_passes else 2
                queries.append((used - 2, used - 1))
                labels.append(label)
            follows_one = label is not None
        if used > _QUERIES:
            self._submit_in_parts(batch, more)
            return
        stamps = _native.Stamps(self._query_set, queries, inside_passes)
        given = perf_counter()
        self._queue.submitter.submit(batch, stamps, more)
        self._used = used
        self._submitted += [
            (each, given, *pair) for each, pair in zip(labels, queries, strict=True)
        ]

    def _submit_in_parts(self, batch: list[_native.Entry], more: _native.Encode | None) -> None:
        """The queries have run out, which takes many threads launching at once."""
        entries, batch[:] = batch[:], []
        step = _QUERIES // 2
        for first in range(0, len(entries), step):
            self._done += self._resolve()
            self._submit(entries[first : first + step], None)
        self._queue.flush(more or (lambda _: None))

    def _resolve(self) -> list[Timed]:
        if not self._submitted:
            return []
        # Apple's GPUs write timestamps late, so a resolve that is merely queued behind finds zeros.
        self._queue.finish()
        submitted, ticks = self._submitted, np.zeros(self._used, np.uint64)
        self._queue.flush(_native.resolving(self._query_set, self._used, self._ticks))
        self._queue.read(self._ticks, ticks.view(np.uint8))
        self._submitted, self._used = [], 0
        if np.isin(ticks, np.array(_UNWRITTEN, np.uint64)).any():
            self.remark, self._is_proven = _LOST_CLOCK if self._is_proven else _NO_CLOCK, False
            launches = {id(label): (label, given) for label, given, _, _ in submitted}
            return [(label, given, given, "host") for label, given in launches.values()]
        tick = _native.timestamp_nanoseconds(self._device) / 1e9
        times = ((ticks - ticks[0]).view(np.int64) * tick).tolist()
        stamps: list[tuple[Any, float, float, float]] = []
        for label, given, start, end in submitted:
            if stamps and stamps[-1][0] is label:  # A large grid is run in parts.
                stamps[-1] = (*stamps[-1][:3], times[end])
            else:
                stamps.append((label, given, times[start], max(times[start], times[end])))
        return on_the_host_clock(stamps)

    def read(self) -> list[Timed]:
        self._done += self._resolve()
        timed, self._done, self.backlog = self._done, [], []
        return timed

    def measure(self, work: Callable[[], None]) -> tuple[float, str]:
        """It runs `work` once, even if the device then turns out to have no clock."""
        self._queue.finish()
        self._done += self._resolve()
        start = perf_counter()
        with self._queue.in_one_submit():
            self._run_timed(None if self.remark else work, work, ())
        self._queue.finish()
        on_the_host = perf_counter() - start
        seconds = sum(end - start for _, start, end, _ in self._resolve())
        return (seconds, "device") if seconds else (on_the_host, "host")
