"""The profiler's time for a launch, beside that of a long batch on an independent clock."""

from collections.abc import Iterator
from statistics import median
from time import perf_counter

import kernelbook as kb
from benchmarks.devices import device_for
from benchmarks.live.screen import BACKENDS
from benchmarks.profiler.subject import Subject
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import Effort, interleave

_SECONDS = (1e-4, 1e-3, 1e-2)
_MOST_PER_CENT = 5


def measure(effort: Effort) -> Iterator[Row]:
    for backend in BACKENDS:
        for seconds in _SECONDS:
            row = Row("profiler", f"truth, {backend}", f"{seconds * 1000:g} ms")
            with row.attempt(OURS):
                device = device_for(row, backend)
                if device and (backend != "cuda" or row.can_run("CUDA events", "cupy")):
                    _fill(row, device, seconds, effort)
            yield row


def _fill(row: Row, device: kb.Device, seconds: float, effort: Effort) -> None:
    subject, count = Subject(device, seconds), max(3, round(effort.batch_seconds / seconds / 2))

    def profiled() -> float:
        with kb.profile() as profile:
            subject.run(count)
        return median(event.duration_us for event in profile._data.events) / 1e6

    def by_the_host() -> float:
        start = perf_counter()
        subject.run(count)
        return (perf_counter() - start) / count

    def by_cuda_events() -> float:
        import cupy

        stream = cupy.cuda.ExternalStream(int(device._driver._stream))
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record(stream)
        subject.run(count)
        end.record(stream)
        end.synchronize()
        return cupy.cuda.get_elapsed_time(start, end) / 1000 / count

    is_cuda = device.backend == "cuda"
    peer, clock = ("CuPy's CUDA events", by_cuda_events) if is_cuda else ("host clock", by_the_host)
    subject.run(4 * count)
    row.samples = interleave({OURS: profiled, peer: clock}, effort.rounds)
    subject.check()
    difference = 100 * abs(row.seconds[OURS] / row.seconds[peer] - 1)
    row.figure = Figure(difference, "% apart", at_most=_MOST_PER_CENT if is_cuda else None)
