"""The time to redraw a profile's timeline while it is zoomed and panned."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import kernelbook as kb
from benchmarks.row import Figure, Row
from benchmarks.timing import Effort
from tests.browser.lab import chromium, what_is_missing
from tests.browser.timeline import Timeline, crowded

_FRAME_MS = 16.7
_KEYS = "ws" * 4 + "wadwadss"
"""Between a quarter of the spans and all of them are in view."""
# Frame callbacks run in the order they were asked for, so these two enclose the timeline's.
# Reading a pixel makes the browser finish what it was told to draw.
_REDRAW = """async (canvas, keys) => {
    const times = [];
    for (const key of keys) {
        const began = new Promise(done => requestAnimationFrame(() => done(performance.now())));
        const press = new KeyboardEvent('keydown', {key, bubbles: true, cancelable: true});
        if (canvas.dispatchEvent(press)) throw new Error(`the timeline ignored the key ${key}`);
        await new Promise(requestAnimationFrame);
        canvas.getContext('2d').getImageData(0, 0, 1, 1);
        times.push(performance.now() - await began);
    }
    return times;
}"""


def measure(effort: Effort) -> Iterator[Row]:
    for count, limit in ((100_000, _FRAME_MS), (250_000, None)):
        row = Row("browser", "timeline redraw", f"{count:,} spans")
        if reason := what_is_missing():
            row.notes.append(reason)
        else:
            with row.attempt("measuring"):
                times = sorted(_redraw_times(count, effort.rounds))
                row.figure = Figure(median(times), "ms", at_most=limit)
                row.notes.append(f"95th percentile: {times[len(times) * 95 // 100]:.1f} ms")
        yield row


def _redraw_times(count: int, rounds: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = kb.Profile._of(crowded(count)).save(Path(folder) / "profile.html")
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.goto(path.as_uri())
        canvas = Timeline(page).canvas
        canvas.evaluate(_REDRAW, _KEYS)
        return canvas.evaluate(_REDRAW, _KEYS * rounds)
