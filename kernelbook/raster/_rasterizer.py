"""`kb.Rasterizer`."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from kernelbook._errors import CompileError, KernelError, Unsupported
from kernelbook.arrays._array import Array
from kernelbook.arrays._functions import Retyped
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._names import note_local_types
from kernelbook.lang._annotations import ArrayType, Bundle, Provided
from kernelbook.lang._types import vec2
from kernelbook.raster import _linking as linking
from kernelbook.raster._arguments import array_of, faces_of, uniform_of
from kernelbook.raster._draw import Draw, State
from kernelbook.raster._framebuffer import Framebuffer
from kernelbook.raster._repetition import RepeatableDraw
from kernelbook.raster._stages import CORNERS, Stages
from kernelbook.runtime._binding import MOST_EXTENT
from kernelbook.runtime._scope import scoped, state
from kernelbook.runtime._specialisation import remember

_CHOICES = {
    "depth": ("less", "less_equal", "greater", "greater_equal", "always", None),
    "cull": ("back", "front", None),
    "blend": ("alpha", "add", None),
    "topology": tuple(CORNERS),
}
_USERS_ERRORS = CompileError, KernelError, Unsupported, TypeError, ValueError, IndexError


class _Functions:
    """The two stages, until either is redefined."""

    def __init__(self, functions: Sequence[FunctionType], are_named: Sequence[bool]) -> None:
        self.dependencies = Dependencies()
        self.vertex, self.fragment = (
            self._latest(each) if is_named else each
            for each, is_named in zip(functions, are_named, strict=True)
        )
        self.of_vertex = linking.Parameters(self.vertex, self.dependencies)
        self.of_fragment = linking.Parameters(self.fragment, self.dependencies)
        self.linked: dict[Hashable, Stages] = {}

    def _latest(self, function: FunctionType) -> FunctionType:
        found = self.dependencies.name(function.__globals__, function.__name__)
        return found if isinstance(found, FunctionType) else function


class Rasterizer:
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
        self._topology, self._corners = topology, CORNERS[topology]
        self._width = float(line_width if topology == "lines" else point_size)
        writes = bool(depth_write) and depth is not None
        self._state = State(depth, writes, cull if topology == "triangles" else None, blend)
        self._given = vertex, fragment
        self._are_named = [f.__globals__.get(f.__name__) is f for f in self._given]
        """Then a later definition of that name takes its place."""
        self._functions: _Functions | None = None

    def __repr__(self) -> str:
        vertex, fragment = (function.__name__ for function in self._given)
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
            _check_target(target)
            arguments = vertex_arrays, faces, instance_count, uniforms
            if (observer := state.scope.observer) is None:
                return self._draw(target, *arguments)
            with scoped(observer=None):
                if draw := self._prepared(target, *arguments):
                    observer(RepeatableDraw(draw, self._draw, arguments, sys._getframe(1)))
                self._draw(target, *arguments)
        except _USERS_ERRORS as error:
            raise error.with_traceback(None) from None

    def _draw(self, target: Framebuffer, *arguments: Any) -> None:
        for is_last_try in (False, True):
            with suppress(*[Retyped] * (not is_last_try)):
                if draw := self._prepared(target, *arguments):
                    target._rasteriser.draw(draw)
                return
            self._functions = None

    def _current(self) -> _Functions:
        functions, pins = self._functions, state.scope.pins
        is_pinned = pins is not None and pins.hold  # A running cell may have redefined only one.
        if functions is None or not (is_pinned or functions.dependencies.hold()):
            functions = self._functions = _Functions(self._given, self._are_named)
        return functions

    def _prepared(
        self,
        target: Framebuffer,
        given: Sequence[Any],
        faces: Any,
        instances: Any,
        uniforms: Mapping[str, Any],
    ) -> Draw | None:
        """None if there is nothing to draw."""
        functions, device, corners = self._current(), target.device, self._corners
        vertex, fragment = functions.of_vertex, functions.of_fragment
        names = vertex.uniforms(len(given), uniforms)
        arrays = _vertex_arrays(given, vertex, names, target)
        count = len(arrays[0])
        if faces is not None:
            faces = faces_of(faces, corners, count, device)
        elif count % corners:
            raise ValueError(
                f"{count} vertices are no whole number of {self._topology}; pass `faces=`, or "
                f"{corners} vertices for each"
            )
        primitives = (count if faces is None else faces.size) // corners
        own = tuple(uniform_of(uniforms[n], vertex.declared[n], target, n) for n in names)
        inputs = (arrays, own) if corners == 3 else (arrays, own, faces, vec2(*target.size))
        key = *uniforms, *map(_kind, (*arrays, *own))
        stages = functions.linked.get(key)
        if stages is None:
            stages = Stages(functions.vertex, functions.fragment, corners, self._width, names)
            stages = linking.with_values(stages, inputs, device)
        others = fragment.uniforms(len(stages.values), uniforms)
        values = tuple(uniform_of(uniforms[n], fragment.declared[n], target, n) for n in others)
        if key not in functions.linked:
            linking.check_names(uniforms, [*vertex.names[len(given) :], *fragment.names])
            stages = linking.with_fragment(stages, others, values, device)
            linking.check_names(uniforms, [*names, *others])
            remember(functions.linked, key, stages)
        _check_apart(target, (*arrays, *own, *values))
        if corners < 3:
            faces, count, primitives = None, 4 * primitives, 2 * primitives
        instances = _checked_count(instances, max(count, 3 * primitives))
        draw = Draw(
            stages, inputs, values, faces, count, primitives, instances, target, self._state
        )
        return draw if primitives and instances else None


def _check_target(target: Any) -> None:
    if not isinstance(target, Framebuffer):
        raise TypeError(f"a draw needs a kb.Framebuffer first, not {type(target).__name__}")
    target._check("draw")
    if (chosen := state.scope.device) not in (None, target.device):
        raise ValueError(
            f"the framebuffer lives on {target.device}, but the draw is on {chosen}\n"
            "Make a framebuffer there."
        )


def _vertex_arrays(
    given: Sequence[Any], vertex: linking.Parameters, names: tuple[str, ...], target: Framebuffer
) -> tuple[Array, ...]:
    if not given:
        raise TypeError("a draw needs at least one vertex array; `kb.arange(n)` will do")
    if len(given) + len(names) != len(vertex.names):
        linking.check_vertex_call(vertex, len(given), names)
    arrays = []
    for number, each in enumerate(given):
        name = vertex.names[min(number, len(vertex.names) - 1)]
        element = vertex.declared[name]
        if isinstance(element, ArrayType | Bundle | Provided):
            raise TypeError(
                f"`{name}` is {element}, but a vertex function takes one element of each vertex "
                f"array; pass a whole array by name, as `{name}=…`"
            )
        arrays.append(array_of(each, element, 1, target.device, f"the vertex array for `{name}`"))
    if any(len(each) != len(arrays[0]) for each in arrays):
        raise ValueError(f"the vertex arrays differ in length: {[len(each) for each in arrays]}")
    return tuple(arrays)


def _kind(value: Any) -> object:
    return value._layout.element if type(value) is Array else type(value)


def _check_apart(target: Framebuffer, arguments: Sequence[Any]) -> None:
    for each in arguments:
        if type(each) is Array and each._memory in (target.color._memory, target.depth._memory):
            raise ValueError(
                "a draw cannot read the framebuffer that it draws to; pass a `.copy()`"
            )


def _checked_count(instances: Any, vertices: int) -> int:
    if not isinstance(instances, int | np.integer):
        raise TypeError(f"`instance_count` is an integer, not {instances!r}")
    if instances < 0:
        raise ValueError(f"`instance_count` cannot be negative, as {instances} is")
    if max(vertices, 1) * int(instances) > MOST_EXTENT:
        raise Unsupported("a draw has at most 2**31 - 1 corners in all its instances; split it")
    return int(instances)
