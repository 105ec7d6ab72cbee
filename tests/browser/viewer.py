"""A live view on the page, as a user sees and handles it."""

import base64
import io
import time

import numpy as np

from tests.browser.lab import PATIENCE


def decoded(data):
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB")).astype(int)


def until(page, read, accepts=bool):
    """Reads until the value is accepted, and returns it."""
    deadline = time.monotonic() + PATIENCE
    while not accepts(value := read()):
        assert time.monotonic() < deadline, f"it stayed at {value!r}"
        page.wait_for_timeout(30)
    return value


class Viewer:
    def __init__(self, notebook, index, nth=0):
        self.page = notebook.page
        self.root = notebook.cell(index).locator(".kb-view").nth(nth)
        self.canvas = self.root.locator("canvas")
        self.canvas.wait_for()

    def pixels(self):
        self.canvas.wait_for()
        address = self.canvas.evaluate("canvas => canvas.toDataURL()")
        return decoded(base64.b64decode(address.partition(",")[2]))

    def shows(self, expected, tolerance=1):
        """Waits for these colours, from 0 to 1. No JPEG of a detailed picture is that close."""

        def distance():
            pixels = self.pixels()
            return np.abs(pixels - np.clip(expected, 0, 1) * 255).max()

        until(self.page, distance, lambda value: value <= tolerance)

    def moves(self, frames=3):
        for _ in range(frames):
            before = self.pixels()
            until(self.page, lambda before=before: not np.array_equal(self.pixels(), before))

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def slider(self, name):
        return self.root.get_by_role("slider", name=name, exact=True)

    def drag_slider(self, name, fraction):
        """Returns the value that the slider then shows."""
        handle = self.slider(name)
        handle.hover()
        control = handle.locator("xpath=ancestor::*[contains(@class, 'widget-slider')]")
        track = control.locator(".noUi-base").bounding_box()
        self.page.mouse.down()
        self.page.mouse.move(track["x"] + fraction * track["width"], track["y"], steps=8)
        self.page.mouse.up()
        return float(control.locator(".widget-readout").inner_text())

    def place(self, x, y):
        """Where on the page a point is, given as fractions of the picture's sides."""
        box = self.canvas.bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def drag(self, start, end, button="left"):
        self.page.mouse.move(*self.place(*start))
        self.page.mouse.down(button=button)
        self.page.mouse.move(*self.place(*end), steps=4)
        self.page.mouse.up(button=button)
