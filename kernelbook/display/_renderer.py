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
from kernelbook.display._foreign_source import ForeignSource
from kernelbook.display._function_source import FunctionSource, takes_any
from kernelbook.display._inputs import Inputs
from kernelbook.display._kernel_source import KernelSource
from kernelbook.display._pixels import Look, picture_in
from kernelbook.display._screen import Description, Probe
from kernelbook.display._sources import Request, Size, Source
from kernelbook.foreign._kernel import ForeignKernel
from kernelbook.runtime._device import Device, interrupt_launches, wait_for_launches
from kernelbook.runtime._pins import Pins
from kernelbook.runtime._python_kernel import PythonKernel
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


def _source_of(
    given: Any, request: Request, device: Device | None, earlier: Source | None
) -> Source:
    if isinstance(given, PythonKernel):
        return KernelSource(given, request, device, earlier)
    if isinstance(given, ForeignKernel):
        return ForeignSource(given, request, device, earlier)
    if hasattr(type(given), "_make_frames"):
        source: Source = given._make_frames(request, device, earlier)
        return source
    if hasattr(given, "_make_frames"):
        raise TypeError(f"`kb.live` takes a `{given.__name__}()`, not the class itself")
    if callable(given):
        return FunctionSource(given, request)
    fix = "; for a still, use `kb.show`" if hasattr(given, "shape") else ""
    fix = "; add it to a `kb.Scene`, or use `kb.preview`" if hasattr(given, "bounds") else fix
    raise TypeError(
        "`kb.live` takes a kernel, a scene or a function that returns a picture, not a "
        f"{type(given).__name__}{fix}"
    )


class Renderer:
    """Its owner serialises the calls, except those of `notice_changes` and `leave_name_to`."""

    def __init__(self, given: Any, request: Request, look: Look, accumulate: bool) -> None:
        if callable(given) and "cluster" in request.arguments:
            _check_takes_cluster(given, request)
        if callable(given) and not (isinstance(given, ForeignKernel) or takes_any(given)):
            _check_names(given, request)
        self.source = _source_of(given, request, None, None)
        self.given, self._request, self._look = given, request, look
        names = getattr(given, "_namespace", getattr(given, "__globals__", {}))
        self._names = names if names.get(self.source.title) is given else {}
        """Where a newer definition of the source would appear."""
        self._name = self.source.title
        self.is_outdated = False
        self._pins = Pins()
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
        self.accumulates = accumulate and self.source.progress is None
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

    def leave_name_to(self, given: Any) -> None:
        """A new definition that gets a view of its own only reuses the name."""
        if given is not self.given and self._names.get(self._name) is given:
            self._names = {}

    def notice_changes(self) -> bool:
        """Whether anything has been redefined, which the next frame will then take up."""
        newer = self._names.get(self._name, self.given)
        is_new = newer is not self.given and type(newer) is type(self.given)
        if is_new:
            self.given = newer
        is_new |= not self.is_outdated and self.source.is_outdated()
        self.is_outdated |= is_new
        return self._pins.release_stale() or self.has_changed() or is_new

    def has_changed(self) -> bool:
        """An outdated source renders no more, so it would never cease to say so."""
        return not self.is_outdated and self.source.has_changed()

    def rebuild(self, *, afresh: bool) -> None:
        """`afresh`: with a blank frame, and host arrays as they now are."""
        given, earlier = self.given, None if afresh else self.source
        with entered(self._scope):
            self.source = _source_of(given, self._request, self.source.device, earlier)
        self.is_outdated = given is not self.given
        self._pins.clear()

    def render(self, inputs: Inputs, observer: Any, *, beside_a_cell: bool) -> None:
        """Kernels ignore what a running cell has redefined, but not what their source has."""
        may_be_its_own = self.source.sets_constants and self._pins.are_current()
        self._pins.hold = beside_a_cell and not may_be_its_own
        if self.source.note_changes() and self.accumulates:
            self.frame = 0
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
        image = picture_in(made)
        image = image if isinstance(image, Array) else np.asarray(image)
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


def _check_takes_cluster(given: Any, request: Request) -> None:
    """A source may have a parameter of that name, which then gets the argument like any other."""
    if isinstance(given, ForeignKernel):
        takes_it = "cluster" in given._slots(request.arguments)
    else:
        takes_it = takes_any(given) or "cluster" in inspect.signature(given).parameters
    if not takes_it:
        title = getattr(given, "__name__", type(given).__name__)
        raise TypeError(
            f"`cluster=` shares the samples of a `kb.Scene`, but `{title}` is no scene and has no "
            "parameter `cluster`\nLeave it out, or show a function that returns what "
            "`cluster.run` computes."
        )


def _check_names(given: Any, request: Request) -> None:
    names = inspect.signature(given).parameters
    for name in request.arguments:
        if name not in names:
            title = getattr(given, "__name__", type(given).__name__)
            raise TypeError(
                f"`{title}` has no parameter `{name}`; it has {', '.join(names) or 'none'}"
            )
