"""Makes a `Draw` of a call's arguments. A call like an earlier one skips most of that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.arrays._array import Array
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.lang._annotations import ArrayType, Bundle, Provided, definition_of, struct_type
from kernelbook.lang._types import vec2
from kernelbook.raster import _linking as linking
from kernelbook.raster._arguments import array_of, faces_of, uniform_of
from kernelbook.raster._draw import Draw, Launched, State
from kernelbook.raster._fast_path import Call, FastDraws, Uniform, Unrepeatable
from kernelbook.raster._framebuffer import Framebuffer
from kernelbook.raster._stages import CORNERS, Stages, check_fit
from kernelbook.runtime._binding import MOST_EXTENT
from kernelbook.runtime._fast_path import quick_test_of
from kernelbook.runtime._layout import Layout
from kernelbook.runtime._specialisation import remember

_Uniform = tuple[str, Callable[[Any, Framebuffer], Any] | None]
"""A name, and what converts its value if that is needed."""
_MOST_FAST_PATHS = 4
_over, _size_of = Array._over, lru_cache(maxsize=16)(vec2)
taken: WeakSet[FunctionType] = WeakSet()
"""What a rasteriser was made of. It replaces no other's function of the same name."""


class _Recipe(NamedTuple):
    stages: Stages
    layouts: Sequence[Layout]
    """Of the vertex arrays, and then of the faces."""
    of_vertex: Sequence[_Uniform]
    of_fragment: Sequence[_Uniform]
    vertices: int
    triangles: int


class Preparation:
    """It serves until either function is redefined."""

    def __init__(
        self,
        functions: Sequence[tuple[FunctionType, bool]],
        topology: str,
        width: float,
        state: State,
    ) -> None:
        """With each function, whether a later definition of its name takes its place."""
        self._topology, self._width, self._state = topology, width, state
        self._dependencies = Dependencies()
        self.functions = [self._latest(f) if is_named else f for f, is_named in functions]
        self._vertex, self._fragment = (
            linking.Parameters(each, self._dependencies) for each in self.functions
        )
        self._is_unchanged = quick_test_of(self._dependencies.all)
        self._linked: dict[Any, Stages] = {}
        self._recipes: dict[Any, _Recipe] = {}
        self._fast_paths: dict[Any, FastDraws | None] = {}

    def _latest(self, function: FunctionType) -> FunctionType:
        found = self._dependencies.name(function.__globals__, function.__name__)
        return found if isinstance(found, FunctionType) and found not in taken else function

    def is_current(self) -> bool:
        return self._is_unchanged() or self._dependencies.hold()

    def draw_of(
        self,
        target: Framebuffer,
        given: Sequence[Any],
        faces: Any,
        instances: Any,
        uniforms: Mapping[str, Any],
    ) -> Draw | None:
        """None if there is nothing to draw."""
        sources = given if faces is None else (*given, faces)
        key = _key_of(target, given, faces, uniforms)
        if recipe := self._recipes.get(key):
            arrays = [
                each if each._layout is layout else _over(each._memory, layout)
                for each, layout in zip(sources, recipe.layouts, strict=True)
            ]
        else:
            recipe, arrays = self._work_out(target, given, faces, uniforms)
            pairs = zip(sources, arrays, strict=True)
            if all(type(a) is Array and a._memory is b._memory for a, b in pairs):
                remember(self._recipes, key, recipe)
        stages, _, of_vertex, of_fragment, vertices, triangles = recipe
        own, others = _values(of_vertex, uniforms, target), _values(of_fragment, uniforms, target)
        _check_apart((*arrays, *own, *others), (target._color._memory, target._depth._memory))
        faces = None if faces is None else arrays.pop()
        inputs: tuple[Any, ...] = tuple(arrays), own
        if stages.corners < 3:
            inputs, faces = (*inputs, faces, _size_of(*target.size)), None
        instances = _checked_count(instances, max(vertices, 3 * triangles))
        if not (triangles and instances):
            return None
        return Draw(
            stages, inputs, others, faces, vertices, triangles, instances, target, self._state
        )

    def learn(self, call: Call, draw: Draw, launched: Launched) -> list[Callable[..., bool]]:
        """Prepares the fast path for the next call like this one. Gives all, the newest first."""
        recipe = self._recipes.get(_key_of(call.target, call.arrays, call.faces, call.uniforms))
        kinds = [(type(x), isinstance(x, np.ndarray) and x.dtype) for x in call.uniforms.values()]
        key = launched.path, self._dependencies.edition, call.faces is None, *call.uniforms, *kinds
        if recipe and key not in self._fast_paths:
            dependencies = self._dependencies.all + launched.dependencies.all
            try:
                made = FastDraws(call, _uniforms(call, recipe, draw), launched.plan, dependencies)
            except Unrepeatable:
                made = None
            remember(self._fast_paths, key, made, _MOST_FAST_PATHS)
        if path := self._fast_paths.get(key):
            path.learn(call, launched)
        return [each.repeat for each in reversed([*self._fast_paths.values()]) if each]

    def _work_out(
        self, target: Framebuffer, given: Sequence[Any], faces: Any, uniforms: Mapping[str, Any]
    ) -> tuple[_Recipe, list[Array]]:
        corners, device = CORNERS[self._topology], target.device
        vertex, fragment = self._vertex, self._fragment
        names = vertex.uniforms(len(given), uniforms)
        linking.check_names(uniforms, [*vertex.names[len(given) :], *fragment.names])
        arrays = _vertex_arrays(given, vertex, names, target)
        count = len(arrays[0])
        indices = [] if faces is None else [faces_of(faces, corners, count, device)]
        if not indices and count % corners:
            raise ValueError(
                f"{count} vertices are no whole number of {self._topology}; pass `faces=`, or "
                f"{corners} vertices for each"
            )
        of_vertex, own = _converted(names, vertex, uniforms, target)
        key = (
            *uniforms,
            *(x._layout.element if type(x) is Array else type(x) for x in (*arrays, *own)),
        )
        stages = self._linked.get(key)
        if stages is None:
            stages = Stages(self.functions[0], self.functions[1], corners, self._width, names)
            linking.check_uniforms(stages, names, own, device)
            stages = linking.with_values(stages, (tuple(arrays), own), device)
        others = fragment.uniforms(len(stages.values), uniforms)
        of_fragment, values = _converted(others, fragment, uniforms, target)
        if key not in self._linked:
            linking.check_uniforms(stages, others, values, device)
            stages = replace(stages, fragment_names=others)
            check_fit(stages, fragment.declared, uniforms.keys() - names)
            stages = linking.with_fragment(stages, values, device)
            remember(self._linked, key, stages)
        primitives, arrays = (indices[0].size if indices else count) // corners, arrays + indices
        sizes = (count, primitives) if corners == 3 else (4 * primitives, 2 * primitives)
        return _Recipe(stages, [a._layout for a in arrays], of_vertex, of_fragment, *sizes), arrays


def _key_of(
    target: Framebuffer, given: Sequence[Any], faces: Any, uniforms: Mapping[str, Any]
) -> Any:
    values = *given, faces, *uniforms.values()
    kinds = [x._layout if type(x) is Array else type(x) for x in values]
    return target._color._layout, *uniforms, *kinds


def _uniforms(call: Call, recipe: _Recipe, draw: Draw) -> list[Uniform]:
    """In the order of the launch's numbers."""

    def of(steps: Sequence[_Uniform], values: Sequence[Any]) -> list[Uniform]:
        return [
            Uniform(f"uniforms[{name!r}]", call.uniforms[name], convert, value)
            for (name, convert), value in zip(steps, values, strict=True)
        ]

    _, own, *of_quads = draw.inputs
    size = [Uniform("target._size", call.target.size, None, each) for each in of_quads[1:]]
    return of(recipe.of_vertex, own) + size + of(recipe.of_fragment, draw.uniforms)


def _converted(
    names: Sequence[str], stage: linking.Parameters, given: Mapping[str, Any], target: Framebuffer
) -> tuple[list[_Uniform], tuple[Any, ...]]:
    steps, values = list[_Uniform](), []
    for name in names:
        convert = partial(uniform_of, name, stage.declared[name])
        values.append(convert(given[name], target))
        is_as_given = values[-1] is given[name] and not isinstance(
            given[name], FunctionType | tuple
        )
        steps.append((name, None if is_as_given else convert))
    return steps, tuple(values)


def _values(
    steps: Sequence[_Uniform], given: Mapping[str, Any], target: Framebuffer
) -> tuple[Any, ...]:
    if not steps:
        return ()
    return tuple(
        [convert(given[name], target) if convert else given[name] for name, convert in steps]
    )


def _check_apart(values: Iterable[Any], memories: tuple[Any, ...]) -> None:
    for each in values:
        if type(each) is Array:
            if each._live() in memories:
                raise ValueError("a draw cannot read its own framebuffer; pass a `.copy()`")
        elif isinstance(each, tuple):
            _check_apart(each, memories)
        elif _has_arrays(each.__class__):
            _check_apart(vars(each).values(), memories)


@lru_cache(maxsize=256)
def _has_arrays(kind: Any) -> bool:
    return bool(definition_of(kind)) and isinstance(struct_type(kind), Bundle)


def _vertex_arrays(
    given: Sequence[Any], vertex: linking.Parameters, names: tuple[str, ...], target: Framebuffer
) -> list[Array]:
    if not given:
        raise TypeError("a draw needs at least one vertex array; `kb.arange(n)` will do")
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
    return arrays


def _checked_count(instances: Any, vertices: int) -> int:
    if not isinstance(instances, int | np.integer):
        raise TypeError(f"`instance_count` is an integer, not {instances!r}")
    if instances < 0:
        raise ValueError(f"`instance_count` cannot be negative, as {instances} is")
    if max(vertices, 1) * int(instances) > MOST_EXTENT:
        raise Unsupported("a draw has at most 2**31 - 1 corners in all its instances; split it")
    return int(instances)
