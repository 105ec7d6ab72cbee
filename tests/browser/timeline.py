"""A profile on the page, as a user sees and handles it, and profiles with known contents."""

import base64

import numpy as np

from kernelbook.profiler._data import Event, KernelFacts, LineCounts, ProfileData
from tests.browser.viewer import decoded

HOSTILE = "</script><img src=x onerror=window.hacked=1> $x$ &amp; `a` \x00\ud800"
KERNEL = (
    "@kb.kernel\ndef blur(a: Array[f32]):\n    i = index()\n    if i % 4 == 0:\n        a[i] = 1"
)
CALLS = (
    "with kb.span('outer'):\n    with kb.span('inner'):\n        pass\n    blur[4096](a)\n# <b>x"
)


def event(name, kind, start, duration, line, size=0, **rest):
    is_launch = kind == "launch"
    device = "" if kind in ("host", "compile") else "cuda"
    clock, grid = "device" if device else "host", (4096,) * is_launch
    made = Event(name, kind, device, 0, 0, start, duration, clock, size, grid, "In[2]", line)
    return made._replace(kernel=0 if is_launch else -1, **rest)


def _with_blur(duration, events, **rest):
    blur = KernelFacts("blur", "cuda", "In[1]", 1, 5, (4096,), (256,), False, 4096.0, True)
    sources = {"In[1]": KERNEL, "In[2]": CALLS}
    return ProfileData(duration, events, kernels=[blur], sources=sources, **rest)


def small():
    """It lasts a second, so that a span's place is its time."""
    events = [
        event("outer", "host", 0, 600_000, 1),
        event("inner", "host", 100_000, 100_000, 2),
        event("blur", "launch", 300_000, 200_000, 4, 4_000_000_000),
        event(HOSTILE, "host", 700_000, 200_000, 5),
        event("blur", "launch", 800_000, 10, 4, 1000),
    ]
    lines = [
        LineCounts(0, "In[1]", 4, 8192, 0, 0, 8192),
        LineCounts(0, "In[1]", 5, 2048, 8192, 0, 8192),
    ]
    return _with_blur(1_000_000, events, lines=lines, dropped=1234, notes=[HOSTILE])


def crowded(count):
    """Steps of a span, an upload, two launches and a download, at uneven times."""
    lengths = np.random.default_rng(0).lognormal(2, 0.7, count).tolist()
    events, now = [], 0.0
    for first in range(0, count, 5):
        gap, *parts = lengths[first : first + 5]
        events.append(event("step", "host", now, sum(parts) + 8, 1))
        for kind, length in zip(("upload", "launch", "launch", "download"), parts, strict=True):
            events.append(event("blur" if kind == "launch" else "a", kind, now, length, 4, 16384))
            now += length + 2
        now += gap
    return _with_blur(now, events)


class Timeline:
    def __init__(self, page, scope=None):
        self.page, self.root = page, (scope or page).locator(".kb-profile")
        self.canvas, self.extent = self.root.locator("canvas"), self.root.locator(".kb-extent")
        self.details, self.tooltip = (
            self.root.get_by_role("status"),
            self.root.get_by_role("tooltip"),
        )
        self.chosen = self.root.locator('.kb-row[aria-selected="true"] .kb-text')
        self.root.wait_for()

    def line(self, number):
        return self.root.locator(f'.kb-row[data-line="{number}"]')

    def bars(self):
        """For each row from the top, its height on the canvas and its fully coloured columns."""
        script = """async canvas => {
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            const copy = canvas.cloneNode(), pen = copy.getContext('2d');
            pen.fillRect(0, 0, copy.width, copy.height);
            pen.drawImage(canvas, 0, 0);
            return copy.toDataURL();
        }"""
        pixels = decoded(base64.b64decode(self.canvas.evaluate(script).partition(",")[2]))
        coloured = (pixels.max(axis=2) > 100) & (np.ptp(pixels, axis=2) > 20)
        edges = np.flatnonzero(np.diff(coloured.any(axis=1), prepend=False, append=False))
        return [
            ((a + b) / 2, coloured[a:b].any(axis=0)) for a, b in edges.reshape(-1, 2) if b - a > 12
        ]

    def ink(self):
        """How bright the axis's text is, from 0 to 255."""
        return self.canvas.evaluate("""canvas => canvas.getContext('2d').getImageData(0, 0, 200, 20)
            .data.reduce((most, value, place) => place % 4 ? most : Math.max(most, value))""")

    def point(self, share, row):
        """Moves the mouse to a share of the width, in one of the rows that `bars` finds."""
        self.canvas.scroll_into_view_if_needed()
        height, box = self.bars()[row][0], self.canvas.bounding_box()
        place = box["x"] + share * box["width"], box["y"] + height
        self.page.mouse.move(*place)
        return place

    def click(self, share, row):
        self.page.mouse.click(*self.point(share, row))

    def stretches(self, row):
        """The shares of the width between which a row is coloured."""
        columns = self.bars()[row][1]
        edges = np.flatnonzero(np.diff(columns, prepend=False, append=False))
        return edges.reshape(-1, 2) / len(columns)
