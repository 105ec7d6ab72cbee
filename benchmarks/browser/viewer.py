"""The time between painted frames, and from a key press on a slider to the paint that shows it."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.browser.cells import HEIGHT, LEVELS, SETUP, SHOW, WIDTH
from benchmarks.row import OURS, Row
from benchmarks.timing import Effort, interleave
from tests.browser.lab import Lab, chromium, jupyter_lab, what_is_missing

_PEER = "jupyter_rfb"
_SIZE = f"{WIDTH}×{HEIGHT}"


class _Contender:
    """A notebook with a kernel of its own. Only the one in front is visible, and so renders."""

    def __init__(self, lab: Lab, name: str) -> None:
        self._name, self._page = name, lab.page
        self._notebook = lab.notebook(SETUP[name], "")
        self._notebook.run(0)
        self._slider = self._notebook.cell(1).get_by_role("slider")
        self._is_moving = False
        self.sizes: list[int] = []

    def show(self, source: str) -> None:
        self._notebook.activate()
        self._notebook.edit(1, SHOW[self._name].replace("SOURCE", source))
        self._page.evaluate("recorder.clear()")
        self._notebook.run(1)
        self._notebook.script("panel.content.widgets.forEach(cell => cell.inputHidden = true)")
        self._page.wait_for_function("recorder.paints.length")
        self._is_moving = source == "moving"

    def _come_forward(self) -> None:
        self._notebook.activate()
        self._page.wait_for_timeout(500 if self._is_moving else 1500)  # Until its PNG has come.
        self._slider.focus()
        self._page.evaluate("recorder.clear()")

    def time_between_frames(self, seconds: float) -> float:
        self._come_forward()
        self._page.wait_for_timeout(seconds * 1000)
        paints = self._page.evaluate("recorder.paints.map(({at, file}) => [at, file.size])")
        times, sizes = zip(*paints, strict=True)
        self.sizes += sizes
        return (times[-1] - times[0]) / (len(times) - 1) / 1000

    def time_slider(self) -> float:
        """The median over one sweep. The presses are closer than the wait for a lossless frame."""
        self._come_forward()
        start = round(float(self._slider.get_attribute("aria-valuenow") or 0))
        key, step = ("ArrowLeft", -1) if start else ("ArrowRight", 1)
        levels = [start + step * count for count in range(1, LEVELS)]
        for _ in levels:
            self._page.keyboard.press(key)
            self._page.wait_for_timeout(random.uniform(150, 200))
        self._page.wait_for_timeout(1000)
        presses, paints = self._page.evaluate("""async () => {
            const { keys, paints } = recorder, shown = [];
            for (const { at, file } of [...paints]) shown.push([at, await recorder.greyOf(file)]);
            return [keys, shown];
        }""")
        delays = []
        for pressed_at, level in zip(presses, levels, strict=True):
            # A later position counts, as a contender may skip one.
            shown = (at for at, grey in paints if step * (round(grey * (LEVELS - 1)) - level) >= 0)
            if (painted_at := next(shown, None)) is None:
                raise RuntimeError(f"{self._name} never painted position {level} of the slider")
            delays.append((painted_at - pressed_at) / 1000)
        return median(delays)


def measure(effort: Effort) -> Iterator[Row]:
    names = "painted frame", "slider to paint, moving", "slider to paint, still"
    frames, moving, still = rows = [Row("browser", name, _SIZE, target=1) for name in names]
    if reason := what_is_missing():
        frames.notes.append(reason)
        yield frames
        return
    names = [OURS, _PEER] if frames.can_run(_PEER, _PEER) else [OURS]
    with frames.attempt("measuring"), jupyter_lab() as server, chromium() as browser:
        lab = server.open(browser, viewport={"width": WIDTH + 320, "height": HEIGHT + 380})
        lab.page.evaluate(Path(__file__).with_name("recorder.js").read_text(encoding="utf-8"))
        contenders = {name: _Contender(lab, name) for name in names}

        def show(source: str) -> None:
            for contender in contenders.values():
                contender.show(source)

        def sample(method) -> dict[str, list[float]]:
            samplers = {name: partial(method, each) for name, each in contenders.items()}
            return interleave(samplers, effort.rounds)

        show("moving")
        seconds = 1 + 20 * effort.batch_seconds
        frames.samples = sample(partial(_Contender.time_between_frames, seconds=seconds))
        for name, each in contenders.items():
            kilobytes = median(each.sizes) / 1000
            frames.notes.append(f"{name}: {1 / frames.seconds[name]:.1f} fps of {kilobytes:.0f} kB")
        with moving.attempt("measuring"):
            moving.samples = sample(_Contender.time_slider)
        with still.attempt("measuring"):
            show("still")
            still.samples = sample(_Contender.time_slider)
    yield from rows
