"""`kb.Rasterizer`."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from kernelbook._errors import CompileError, KernelError, Unchangeable, Unsupported
from kernelbook.arrays._functions import Retyped
from kernelbook.frontends.python._names import note_local_types
from kernelbook.raster._draw import State
from kernelbook.raster._fast_path import Call
from kernelbook.raster._framebuffer import Framebuffer
from kernelbook.raster._preparation import Preparation, taken
from kernelbook.raster._repetition import RepeatableDraw
from kernelbook.raster._stages import CORNERS
from kernelbook.runtime._scope import scoped, state

_CHOICES = {
    "depth": ("less", "less_equal", "greater", "greater_equal", "always", None),
    "cull": ("back", "front", None),
    "blend": ("alpha", "add", None),
    "topology": tuple(CORNERS),
}
_USERS_ERRORS = CompileError, KernelError, Unsupported, TypeError, ValueError, IndexError


class Rasterizer(Unchangeable):
    """Draws triangles, lines or points by a vertex function and a fragment function.

    `vertex` takes one element of each array, and returns the clip position (y up, depth from 0 to
    1), or a tuple of it and the values to interpolate. `fragment` takes those and returns a `vec4`.
    """

    __module__ = "kernelbook"

    def __init__(
        self,
        vertex: Any,
        fragment: Any,
        depth: str | None = "less",
        cull: str | None = None,
        blend: str | None = None,
        topology: str = "triangles",
        *,
        depth_write: bool = True,
        point_size: float = 1.0,
        line_width: float = 1.0,
    ) -> None:
        for role, function in (("vertex", vertex), ("fragment", fragment)):
            if not isinstance(function, FunctionType):
                hint = ", without @kb.kernel" * hasattr(function, "_launch_of_groups")
                raise TypeError(f"`{role}` is a plain Python function{hint}, not {function!r}")
            note_local_types(function)
        for (name, choices), value in zip(
            _CHOICES.items(), (depth, cull, blend, topology), strict=True
        ):
            if value not in choices:
                listed = f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
                raise ValueError(f"`{name}` is {listed}, not {value!r}")
        for name, width in (("point_size", point_size), ("line_width", line_width)):
            if not (isinstance(width, int | float | np.number) and 0 < width < math.inf):
                raise ValueError(f"`{name}` is a positive number of pixels, not {width!r}")
        self._topology = topology
        self._width = float(line_width if topology == "lines" else point_size)
        writes = bool(depth_write) and depth is not None
        self._state = State(depth, writes, cull if topology == "triangles" else None, blend)
        self._functions = [(f, f.__globals__.get(f.__name__) is f) for f in (vertex, fragment)]
        taken.update((vertex, fragment))
        self._preparation: Preparation | None = None
        self._fast_paths: Sequence[Callable[..., bool]] = ()

    def __repr__(self) -> str:
        vertex, fragment = (function.__name__ for function, _ in self._functions)
        return f"<kb.Rasterizer of {self._topology}, by {vertex} and {fragment}>"

    def draw(
        self,
        target: Framebuffer,
        /,
        *vertex_arrays: Any,
        faces: Any = None,
        instance_count: int = 1,
        **uniforms: Any,
    ) -> None:
        """Draws over what `target` holds. Like a launch, it does not wait.

        `faces` has the indices of each triangle's, line's or point's vertices; without it they are
        taken in order. Uniforms go by name to either function.
        """
        __tracebackhide__ = True
        try:
            for repeat in self._fast_paths:
                if repeat(target, vertex_arrays, faces, instance_count, uniforms):
                    return None
            _check_target(target)
            arguments = vertex_arrays, faces, instance_count, uniforms
            if (observer := state.scope.observer) is None:
                return self._draw(target, *arguments)
            with scoped(observer=None):
                if draw := self._current().draw_of(target, *arguments):
                    observer(RepeatableDraw(draw, self._draw, arguments, sys._getframe(1)))
                self._draw(target, *arguments)
        except _USERS_ERRORS as error:
            raise error.with_traceback(None) from None

    def _draw(self, target: Framebuffer, *arguments: Any, may_retry: bool = True) -> None:
        try:
            preparation = self._current()
            if draw := preparation.draw_of(target, *arguments):
                with target._lock:
                    launched = target._rasteriser.draw(draw)
                if launched:
                    self._fast_paths = preparation.learn(Call(target, *arguments), draw, launched)
        except Retyped:
            if not may_retry:
                raise
            self._preparation = None
            self._draw(target, *arguments, may_retry=False)

    def _current(self) -> Preparation:
        preparation, pins = self._preparation, state.scope.pins
        is_pinned = pins is not None and pins.hold  # A running cell may have redefined only one.
        if preparation is None or not (is_pinned or preparation.is_current()):
            options = self._topology, self._width, self._state
            preparation = self._preparation = Preparation(self._functions, *options)
            pairs = zip(preparation.functions, self._functions, strict=True)
            self._functions = [(latest, is_named) for latest, (_, is_named) in pairs]
        return preparation


def _check_target(target: Any) -> None:
    if not isinstance(target, Framebuffer):
        raise TypeError(f"a draw needs a kb.Framebuffer first, not {type(target).__name__}")
    target._check("a draw")
    if (chosen := state.scope.device) and chosen is not target.device:
        raise ValueError(
            f"the framebuffer lives on {target.device}, but the draw is on {chosen}\n"
            "Make a framebuffer there."
        )
