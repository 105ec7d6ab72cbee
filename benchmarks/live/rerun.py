"""Whether memory stays flat while an edited `%%gpu --live` cell runs 100 times in Jupyter."""

from collections.abc import Iterator

from benchmarks.live.census import judge
from benchmarks.live.page import Page, can_open_page, new_page
from benchmarks.row import OURS, Row
from benchmarks.timing import QUICK, Effort

_SIZE = 640, 360
_WARMING_RUNS = 40
"""The compiler keeps the syntax trees of the latest 32 cells."""
_PICTURES_A_RUN = 3
_FIRST_CELL = """
%load_ext kernelbook
from benchmarks.live.census import take_census
"""
_LIVE_CELL = """%%gpu --live {0}x{1}
@kb.kernel
def waves(image: Image, frame: i32, level: f32 = kb.slider(0.5, 0, 1), tint=kb.color("#ff8800")):
    i, j = index()
    image[i, j] = vec4(tint * (level + 0.5 * sin(frame + (i + j) / {wavelength})), 1)
"""


def measure(effort: Effort) -> Iterator[Row]:
    runs = 5 if effort == QUICK else 100
    row = Row("live", "rerun", f"{runs} runs")
    if can_open_page(row):
        with row.attempt(OURS), new_page() as page:
            page.run(_FIRST_CELL, "first")
            row.notes.append(page.evaluate("repr(kb.device())"))
            censuses, wavelength = [], 10
            for count in (min(runs, _WARMING_RUNS), runs):
                for _ in range(count):
                    wavelength += 1  # A new kernel each time, which no cache holds.
                    _watch(page, _LIVE_CELL.format(*_SIZE, wavelength=wavelength))
                censuses.append(page.evaluate("take_census(kb.device())"))
            judge(row, *censuses, _SIZE)
    yield row


def _watch(page: Page, code: str) -> None:
    canvas = page.show(code, "live")
    page.expect(lambda: canvas.pictures >= _PICTURES_A_RUN, "the view's pictures")
