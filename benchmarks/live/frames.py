"""Finished JPEGs a second at 1080p, beside a loop that takes the same steps one after another."""

import math
from collections.abc import Iterator
from time import perf_counter

import numpy as np

import kernelbook as kb
from benchmarks.checks import require_close
from benchmarks.devices import device_for
from benchmarks.live.screen import BACKENDS, EagerScreen
from benchmarks.live.shader import marble, reference
from benchmarks.machine import is_emulated
from benchmarks.row import OURS, Figure, Row
from benchmarks.timing import Effort, interleave
from kernelbook.display._encodings import jpeg_of
from kernelbook.display._link import Link

_WIDTH, _HEIGHT = 1920, 1080
_GPU_TARGET = 120
_PIPELINE_DEPTH = 4
_STRIDE = 7
"""Of the pixels that are checked. It is odd, to meet every place in a JPEG's blocks."""


def measure(effort: Effort) -> Iterator[Row]:
    for backend in BACKENDS:
        row = Row("live", f"frames, {backend}", f"{_WIDTH} × {_HEIGHT}")
        with row.attempt(OURS):
            if row.can_run(OURS, "simplejpeg") and (device := device_for(row, backend)):
                row.notes.append(device.name)
                if is_emulated(device.name):
                    row.notes.append("not a GPU")
                else:
                    _fill(row, device, effort)
        yield row


def _fill(row: Row, device: kb.Device, effort: Effort) -> None:
    with kb.use(device), kb.live(marble, size=(_WIDTH, _HEIGHT)) as view:
        screen, quality = EagerScreen(view), Link().quality

        def overlapped(count: int) -> float:
            with screen.watching():
                first, start = screen.wait(_PIPELINE_DEPTH)
                last, end = screen.wait(count)
            return (end - start) / (last - first)

        def serial(count: int) -> float:
            jpeg_of(view._player.bring_up_to_date(), quality)  # Untimed: the stream is draining.
            start = perf_counter()
            for _ in range(count):
                jpeg_of(view._player.bring_up_to_date(), quality)
            return (perf_counter() - start) / count

        overlapped(math.ceil(effort.warm_seconds / serial(1)))
        count = max(_PIPELINE_DEPTH, math.ceil(5 * effort.batch_seconds / serial(2)))
        samplers = {OURS: lambda: overlapped(count), "serial loop": lambda: serial(count)}
        row.samples = interleave(samplers, effort.rounds)

    assert screen.latest is not None
    picture, status = screen.latest
    _check(picture.data, status.frame)
    row.notes.append(f"{len(picture.data) / 1000:.0f} kB a frame")
    target = None if device.backend == "cpu" else _GPU_TARGET
    row.figure = Figure(1 / row.seconds[OURS], "frames/s", at_least=target)


def _check(jpeg: bytes, newest: int) -> None:
    """Newer frames may have been rendered while this one was encoded."""
    import simplejpeg

    decoded = simplejpeg.decode_jpeg(jpeg)[::_STRIDE, ::_STRIDE]
    recent = [reference(_HEIGHT, _WIDTH, newest - age, _STRIDE) for age in range(_PIPELINE_DEPTH)]
    require_close(decoded, min(recent, key=lambda each: np.abs(decoded - each).mean()), 12, 0.01)
