"""Makes one view's frames, one at a time, on whichever thread asks."""

from __future__ import annotations

import inspect
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kernelbook._errors import KernelError
from kernelbook.arrays._array import Array
from kernelbook.display._darkroom import Darkroom, Exposure
from kernelbook.display._inputs import Inputs
from kernelbook.display._pixels import Look
from kernelbook.display._screen import Description, Probe
from kernelbook.display._sources import Request, Size, source_of, takes_any
from kernelbook.runtime._device import Device, interrupt_launches, wait_for_launches
from kernelbook.runtime._pins import Pins
from kernelbook.runtime._scope import entered, state

_MOST_SIDE, _MOST_PIXELS = 16384, 1 << 25
_MOST_ACCUMULATED = 1 << 14
"""Beyond this, a frame's share of an f32 average is lost in rounding."""


def check_size(size: Size, what: str) -> None:
    width, height = size
    if not (min(size) > 0 and max(size) <= _MOST_SIDE and width * height <= _MOST_PIXELS):
        raise ValueError(
            f"{what} is {width:,} × {height:,} pixels, but a view has 1 to {_MOST_SIDE:,} on each "
            f"side and at most {_MOST_PIXELS:,} in all"
        )


class Renderer:
    """Its owner serialises the calls, except those of `release_stale`."""

    def __init__(self, given: Any, request: Request, look: Look, accumulate: bool) -> None:
        if callable(given) and not takes_any(given):
            _check_names(given, request)
        self.source = source_of(given, request)
        self.given, self._request, self._look = given, request, look
        self._pins = Pins()
        # A kernel always runs on the view's device; a function's launches may follow their arrays.
        self._scope = replace(
            state.scope,
            observer=None,
            cell_device=None,
            default=self.source.device,
            pins=self._pins,
        )
        self._darkroom: Darkroom | None = None
        self.size: Size = self.source.size or (1, 1)
        self.frame = 0
        """The number that the next frame gets."""
        self.accumulates = accumulate
        self.seconds = 0.0

    @property
    def devices(self) -> set[Device]:
        return {self.source.device, *([self._darkroom.form[0]] if self._darkroom else [])}

    @property
    def description(self) -> Description:
        source, device = self.source, self._darkroom.form[0] if self._darkroom else None
        takes = "mouse" in source.filled, "camera" in source.filled
        return Description(
            source.title, repr(device or source.device), self.size, *takes, source.controls
        )

    @property
    def moves(self) -> bool:
        if self.accumulates and self.frame >= _MOST_ACCUMULATED:
            return False
        return self.source.moves(self._pins)

    def release_stale(self) -> bool:
        return self._pins.release_stale()

    def redefine(self, given: Any) -> None:
        with entered(self._scope):
            self.source = source_of(given, self._request, self.source)
        self.given = given
        self._pins.clear()

    def render(self, inputs: Inputs, observer: Any = None) -> None:
        began = time.perf_counter()
        with entered(replace(self._scope, observer=observer) if observer else self._scope):
            try:
                made = self.source.render(inputs, self.frame)
                wait_for_launches()
            except KeyboardInterrupt:
                interrupt_launches()
                raise
            except Exception:
                with suppress(KernelError):  # It would be blamed on the next frame.
                    wait_for_launches()
                raise
        self.seconds = time.perf_counter() - began
        image = made if isinstance(made, Array) else np.asarray(made)
        self._look.channels_of(image, made)
        darkroom = self._darkroom_for(image)
        darkroom.load(image, self.frame + 1 if self.accumulates else None)
        self.frame += 1

    def _darkroom_for(self, image: Array | np.ndarray[Any, Any]) -> Darkroom:
        device = image.device if isinstance(image, Array) else self.source.device
        form = device, image.shape, image.dtype
        if self._darkroom is None or self._darkroom.form != form:
            size = image.shape[1], image.shape[0]
            what = f"the picture of `{self.source.title}`"
            check_size(size, what)
            if self.source.size not in (None, size):
                raise ValueError(
                    f"{what} has the shape {image.shape}, but the view's size is "
                    f"{self.source.size}\nA size is (w, h) and a shape (h, w). Leave `size` out to "
                    "take the picture's own."
                )
            if self.accumulates:
                self.frame = 0
            self._darkroom, self.size = Darkroom(*form, self._look), size
        return self._darkroom

    def develop(self, shrink: int = 1) -> Exposure:
        assert self._darkroom is not None
        return self._darkroom.develop(shrink)

    def probe(self, x: int, y: int) -> Probe | None:
        values = self._darkroom.values_at(x, y) if self._darkroom else None
        if values is None:
            return None
        is_float = values.dtype.kind == "f"
        return Probe(x, y, tuple(f"{v:.6g}" if is_float else str(v) for v in values.tolist()))

    def close(self) -> None:
        self._pins.clear()  # Kernels' fast paths keep the scope.


def _check_names(given: Any, request: Request) -> None:
    names = inspect.signature(given).parameters
    for name in request.arguments:
        if name not in names:
            title = getattr(given, "__name__", type(given).__name__)
            raise TypeError(
                f"`{title}` has no parameter `{name}`; it has {', '.join(names) or 'none'}"
            )
