"""Goes through the day's steps in a seeded order, and takes readings between them."""

import io
import itertools
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from string import Template
from time import perf_counter
from typing import NamedTuple

from benchmarks.live.page import Canvas, Page, Reply, can_open_page, new_page
from benchmarks.row import OURS, Figure, Row
from benchmarks.soak import cells
from benchmarks.soak.growth import Reading, rows_of_growth
from benchmarks.timing import BRIEF, FULL, QUICK, Effort

_SEED = 1
_READINGS = 50
_LOST_AFTER_SECONDS = 20
_WAITING = "Waiting for an interrupted kernel"
"""What a busy machine may hear of a device that cannot be stopped."""
_VIEW_NAMES = "left", "right"
_STOPPABLE = "cpu", "cuda", "hip", "debug"

Step = Callable[[], None]


class Amounts(NamedTuple):
    edits: int
    errors: int
    interrupts: int


_AMOUNTS = {
    # Growth is steep during the first 1,000 edits, so only a longer run tells it from a leak.
    FULL: Amounts(4000, 800, 200),
    BRIEF: Amounts(1000, 200, 50),
    QUICK: Amounts(30, 24, 10),
}


def measure(effort: Effort) -> Iterator[Row]:
    amounts = _AMOUNTS[effort]
    row = Row("soak", "day", "{:,} edits, {} errors, {} interrupts".format(*amounts))
    rows = [row]
    if sys.platform != "linux":
        row.notes.append("the gauges are read from Linux's /proc")
    elif can_open_page(row):
        with row.attempt(OURS):
            with new_page() as page:
                day = _Day(page, row)
                day.live_through(amounts)
            rows += rows_of_growth(day.readings, _control(day.history), is_judged=effort != QUICK)
    yield from rows


class _Day:
    def __init__(self, page: Page, row: Row) -> None:
        self._page, self._row = page, row
        self._random, self._numbers = random.Random(_SEED), itertools.count(1000)
        self._done: Counter[str] = Counter()
        self._latencies: list[float] = []
        self.readings: list[Reading] = []
        self.history: list[str | int] = []
        """Each cell's text; and for each reading, its edits."""
        page.run(cells.FIRST, "first")
        self._backends: list[str] = page.evaluate("backends")
        fast = [backend for backend in self._backends if backend != "debug"]
        self._homes = dict(zip(_VIEW_NAMES, itertools.cycle(fast[::-1][:1] + fast[:1])))
        self._canvases: dict[str, Canvas] = {}

    def live_through(self, amounts: Amounts) -> None:
        began, steps = perf_counter(), self._steps(amounts)
        for name in _VIEW_NAMES:
            self._run(cells.RED, name, name=name, red=0)
            self._open_view(name)
        self._done.clear()
        every = max(len(steps) // _READINGS, 5)
        for number, step in enumerate(steps, 1):
            step()
            if number % every == 0:
                self._take_reading()
        pictures = sum(canvas.pictures for canvas in self._canvases.values())
        self._row.figure = Figure(self._done["lost"], "interrupts lost", at_most=0)
        self._row.notes += [
            f"{', '.join(self._backends)}; views on {' and '.join(self._homes.values())}",
            f"{self._done['edits'] * cells.LAUNCHES_AN_EDIT:,} checked launches",
            f"{self._done['pictures'] + pictures:,} pictures",
            f"an interrupt took {median(self._latencies):.2f} s, "
            f"at most {max(self._latencies):.2f}",
            f"{perf_counter() - began:.0f} s in all",
        ]

    def _steps(self, amounts: Amounts) -> list[Step]:
        """Each kind meets each backend in turn."""
        backends = self._backends
        edits = [
            partial(self._edit, kind, backend)
            for kind, backend in itertools.product(cells.EDITS, backends)
            if kind != "cuda" or backend in ("cuda", "hip")
        ]
        of_views = [
            partial(edit, name)
            for edit in (self._recolour, self._open_view)
            for name in _VIEW_NAMES
        ]
        errors = [partial(self._err, *each) for each in itertools.product(cells.MISTAKES, backends)]
        errors += [
            partial(self._break_view, *each)
            for each in itertools.product(cells.BROKEN_REDS, _VIEW_NAMES)
        ]
        interrupts = [
            partial(self._interrupt, kind, backend)
            for kind, backend in itertools.product(cells.ENDLESS, backends)
            if kind != "a kernel" or backend in _STOPPABLE
        ]
        steps = self._deal(edits, amounts.edits) + self._deal(of_views, amounts.edits // 10)
        steps += self._deal(errors, amounts.errors) + self._deal(interrupts, amounts.interrupts)
        self._random.shuffle(steps)
        return steps

    def _deal(self, deck: Sequence[Step], count: int) -> list[Step]:
        shuffled = self._random.sample(deck, len(deck))
        return list(itertools.islice(itertools.cycle(shuffled), count))

    def _text(self, template: str, **values: object) -> str:
        text = Template(template).substitute({"n": next(self._numbers)} | values)
        self.history.append(text)
        return text

    def _run(self, template: str, cell: str, **values: object) -> Reply:
        reply = self._page.run(text := self._text(template, **values), cell)
        is_quiet = not reply.stderr or reply.stderr.startswith(_WAITING)
        self._require(is_quiet, f"this cell said {reply.stderr!r}:\n{text}")
        return reply

    def _require(self, is_so: object, problem: str) -> None:
        if not is_so:
            print(problem, file=sys.stderr)
            self._row.errors.append(" ".join(problem.split())[:200])

    def _edit(self, kind: str, backend: str) -> None:
        n = next(self._numbers)
        for number, template in enumerate(cells.EDITS[kind]):
            printed = self._run(template, f"{kind} {number}", backend=backend, n=n).stdout
            expected = f"edit {n}\n" * ("print(" in template)
            self._require(printed == expected, f"{kind} on {backend} printed {printed!r}")
        self._done["edits"] += 1

    def _open_view(self, name: str) -> None:
        if name in self._canvases:
            self._done["pictures"] += self._canvases[name].pictures
        text = self._text(cells.VIEW, backend=self._homes[name], name=name)
        self._canvases[name] = self._page.show(text, f"view {name}")
        self._expect_pictures()

    def _recolour(self, name: str) -> None:
        from PIL import Image

        red, canvas = self._random.randrange(256), self._canvases[name]
        self._run(cells.RED, name, name=name, red=red)

        def shows_it() -> bool:
            shown = Image.open(io.BytesIO(canvas.latest)).getpixel((2, 2))[0]
            return abs(shown - red) <= 4 and not canvas.error

        self._page.expect(shows_it, f"view {name} to take up a redefinition")

    def _break_view(self, phrase: str, name: str) -> None:
        self._run(cells.BROKEN_REDS[phrase], name, name=name)
        canvas = self._canvases[name]
        self._page.expect(lambda: phrase in (canvas.error or ""), f"view {name} to say {phrase!r}")
        self._recolour(name)

    def _err(self, mistake: cells.Mistake, backend: str) -> None:
        text = self._text(mistake.cell, backend=backend)
        reply = self._page.run(text, "mistake", may_fail=True)
        said = reply.error or reply.stderr
        is_clear = said.startswith(mistake.error) and mistake.phrase in said
        self._require(is_clear, f"not the {mistake.error} that was planted:\n{said}\n{text}")
        self._run(cells.ALL_IS_WELL, "check", backend=backend)

    def _interrupt(self, kind: str, backend: str) -> None:
        page = self._page
        reply = page.start(self._text(cells.ENDLESS[kind], backend=backend), "endless")
        page.expect(lambda: "go" in reply.stdout or reply.is_over, f"{kind} on {backend} to start")
        page.wait(self._random.uniform(0.01, 0.3))
        began = perf_counter()
        page.interrupt()
        if not page.wait(_LOST_AFTER_SECONDS, lambda: reply.is_over):
            self._done["lost"] += 1
            page.interrupt()
            page.expect(lambda: reply.is_over, f"a second interrupt of {kind} on {backend}")
        self._latencies.append(perf_counter() - began)
        is_clean = reply.error.startswith("KeyboardInterrupt") and not reply.stderr
        self._require(is_clean, f"{kind} on {backend} ended in {reply.error}\n{reply.stderr}")
        self._run(cells.ALL_IS_WELL, "check", backend=backend)

    def _expect_pictures(self) -> None:
        wanted = [(canvas, canvas.pictures + 1) for canvas in self._canvases.values()]
        self._page.expect(
            lambda: all(canvas.pictures >= count for canvas, count in wanted),
            f"a picture of each view: {[canvas.error for canvas, _ in wanted]}",
        )

    def _take_reading(self) -> None:
        self._expect_pictures()
        edits, gauges = self._done["edits"], self._page.evaluate("read_gauges(backends)")
        self.readings.append((edits, gauges))
        self.history.append(edits)
        said = ", ".join(f"{name} {round(value, 1):,}" for name, value in gauges.items())
        print(f"after {edits:,} edits: {said}", file=sys.stderr, flush=True)


def _control(history: Sequence[str | int]) -> list[Reading]:
    """The same cells in a kernel whose `%%gpu` does nothing: what IPython itself keeps of them."""
    readings = []
    with new_page() as page:
        page.run(
            "from benchmarks.soak.gauges import read_gauges\n"
            "get_ipython().register_magic_function(lambda line, cell: None, 'cell', 'gpu')",
            "first",
        )
        for entry in history:
            if isinstance(entry, str):
                page.run(entry, "cell")
            else:
                readings.append((entry, page.evaluate("read_gauges([])")))
    return readings
