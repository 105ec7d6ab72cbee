"""What a launch costs in a replayed graph, and what streams gain by overlapping copies."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import cycle

import numpy as np

import kernelbook as kb
from benchmarks.devices import device_for
from benchmarks.live.screen import BACKENDS
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import Effort, interleave, sustained
from kernelbook import Array, f32, u32
from kernelbook.lang import index

_THREADS = 256
_STREAMS, _CHUNKS, _CHUNK = 4, 16, 1 << 22
_ROUNDS = 2000
"""With them, a chunk's kernel takes about as long as its copy on a large GPU."""


@kb.kernel
def _advance(counts: Array[u32], steps: Array[u32]):
    i = index()
    counts[i] += steps[i]


@kb.kernel
def _relax(values: Array[f32]):
    i = index()
    start = value = values[i]
    for _ in range(_ROUNDS):
        value = 0.5 * value + start
    values[i] = value


def measure_graphs(effort: Effort) -> Iterator[Row]:
    for backend in BACKENDS:
        for launches in (10, 100, 1000):
            row = Row("arrays", f"a launch in a graph, {backend}", f"{launches:,} launches")
            with row.attempt(OURS):
                if device := device_for(row, backend):
                    _replays(row, device, launches, effort)
            yield row


def measure_streams(effort: Effort) -> Iterator[Row]:
    row = Row("arrays", "upload, kernel and download in streams, cuda", f"{_CHUNKS} × 16 MiB")
    with row.attempt(OURS):
        if device := device_for(row, "cuda"):
            _pipeline(row, device, effort)
    yield row


def _replays(row: Row, device: kb.Device, launches: int, effort: Effort) -> None:
    """Each launch depends on the one before, and the time includes the wait for the last."""
    counts = kb.zeros(_THREADS, u32, device=device)
    steps = kb.arange(_THREADS, dtype=u32, device=device)
    made = 0

    def one_by_one() -> None:
        for _ in range(launches):
            _advance[_THREADS](counts, steps)

    def runner(batch: Callable[[], None]) -> Callable[[int], None]:
        def run(count: int) -> None:
            nonlocal made
            for _ in range(count):
                batch()
            device.synchronize()
            made += count * launches

        return run

    with kb.graph() as graph:
        one_by_one()
    batches = {OURS: graph.replay, "one by one": one_by_one}
    samplers = {name: sustained(runner(batch), effort) for name, batch in batches.items()}
    samples = interleave(samplers, effort.rounds)
    row.samples = {name: [each / launches for each in times] for name, times in samples.items()}
    row.figure = Figure(row.seconds[OURS] * 1e6, "µs", at_most=1.2)
    assert np.array_equal(counts.numpy(), np.arange(_THREADS) * made % 2**32)


def _pipeline(row: Row, device: kb.Device, effort: Effort) -> None:
    data = np.random.default_rng(0).random(_CHUNK, np.float32)
    inputs = [kb.array(data + n, device=device, memory="pinned") for n in range(_CHUNKS)]
    outputs = {
        name: [kb.zeros(_CHUNK, device=device, memory="pinned") for _ in inputs]
        for name in (OURS, "in order")
    }
    buffers = [kb.empty(_CHUNK, device=device) for _ in range(_STREAMS)]

    def runner(name: str, streams: list) -> Callable[[int], None]:
        def run(count: int) -> None:
            for _ in range(count):
                for given, result, buffer, stream in zip(
                    inputs, outputs[name], cycle(buffers), cycle(streams), strict=False
                ):
                    with stream:
                        buffer[...] = given
                        _relax[_CHUNK](buffer)
                        result[...] = buffer
                device.synchronize()

        return run

    streams = {OURS: [kb.stream(device) for _ in buffers], "in order": [nullcontext()]}
    runs = {name: runner(name, each) for name, each in streams.items()}
    if row.can_run("CuPy", "cupy"):
        runs["CuPy"] = _in_cupy(data)
    samplers = {name: sustained(run, effort) for name, run in runs.items()}
    row.samples = interleave(samplers, effort.rounds)
    for results in outputs.values():
        for n, result in enumerate(results):
            np.testing.assert_allclose(result.numpy(), 2 * (data + n), rtol=1e-6)


def _in_cupy(data: np.ndarray) -> Callable[[int], None]:
    import cupy
    import cupyx

    body = f"float a = x, v = a; for (int n = 0; n < {_ROUNDS}; n++) v = 0.5f * v + a; y = v;"
    relax = cupy.ElementwiseKernel("float32 x", "float32 y", body)
    inputs, outputs = ([cupyx.empty_like_pinned(data) for _ in range(_CHUNKS)] for _ in range(2))
    for n, each in enumerate(inputs):
        each[:] = data + n
    lanes = [
        (cupy.cuda.Stream(non_blocking=True), *cupy.empty((2, _CHUNK), np.float32))
        for _ in range(_STREAMS)
    ]

    def run(count: int) -> None:
        for _ in range(count):
            for given, result, (stream, x, y) in zip(inputs, outputs, cycle(lanes)):
                with stream:
                    x.set(given, stream)
                    relax(x, y).get(stream, out=result, blocking=False)
            cupy.cuda.Device().synchronize()

    run(1)
    np.testing.assert_allclose(outputs[-1], 2 * inputs[-1], rtol=1e-6)
    return run
