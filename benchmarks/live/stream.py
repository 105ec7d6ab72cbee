"""Whether memory stays flat while a view streams 10,000 frames."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import kernelbook as kb
from benchmarks.devices import device_for
from benchmarks.live.census import judge, take_census
from benchmarks.live.screen import BACKENDS, EagerScreen
from benchmarks.live.shader import marble
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort

_SIZE = 160, 90
"""Small, to be quick. Even so, one frame kept in fifty would miss the target."""
_WARMING_FRAMES = 500


def measure(effort: Effort) -> Iterator[Row]:
    frames = 300 if effort == QUICK else 10_000
    for backend in BACKENDS:
        row = Row("live", f"stream, {backend}", f"{frames:,} frames")
        if row.can_run(OURS, "simplejpeg") and device_for(row, backend):
            # In this process, a leak would first fill the memory that other benchmarks freed.
            with (
                row.attempt(OURS),
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
            ):
                row = process.submit(_fill, row, backend, frames).result()
        yield row


def _fill(row: Row, backend: str, frames: int) -> Row:
    device, censuses = kb.device(backend), []
    with kb.use(device), kb.live(marble, size=_SIZE) as view:
        screen = EagerScreen(view)
        for count in (_WARMING_FRAMES, frames):
            with screen.watching():
                screen.wait(count)
                censuses.append(take_census(device))
    judge(row, *censuses, _SIZE)
    return row
