"""Finds out what passes between two stages, by compiling them for one draw's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any, TypeVar

from kernelbook.frontends._complaints import suggestion
from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._names import annotation_of
from kernelbook.frontends.python._signature import Parameter
from kernelbook.frontends.python._terms import Data, Term
from kernelbook.frontends.python._translate import inspect_result
from kernelbook.ir._nodes import Value
from kernelbook.ir._types import BOOL, I32, Type
from kernelbook.lang._annotations import Declared, declared_type
from kernelbook.raster._stages import (
    VEC2,
    VEC4,
    Stages,
    check_size,
    run_fragment,
    run_vertex,
)
from kernelbook.runtime._binding import Binding
from kernelbook.runtime._device import Device
from kernelbook.runtime._staging import Placement

T = TypeVar("T")


class Parameters:
    """Of a stage. What it has read is in `dependencies`."""

    def __init__(self, function: FunctionType, dependencies: Dependencies) -> None:
        definition, self.signature = definition_of(function), inspect.signature(function)
        dependencies.attribute(function, "__code__")
        self.names = list(self.signature.parameters)
        self.declared: dict[str, Declared | None] = dict.fromkeys(self.names)
        for name in self.names:
            try:
                annotation = annotation_of(function, definition, name, dependencies)
                self.declared[name] = declared_type(annotation, dependencies.name)
            except (TypeError, NameError, SyntaxError, AttributeError):
                pass  # As in any helper, what is not our type does not bind.

    def uniforms(self, positional: int, given: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(name for name in self.names[positional:] if name in given)


def check_vertex_call(parameters: Parameters, arrays: int, names: tuple[str, ...]) -> None:
    try:
        parameters.signature.bind(*[None] * arrays, **dict.fromkeys(names))
    except TypeError as error:
        raise TypeError(
            f"the vertex function takes ({', '.join(parameters.names)}), and the draw has {arrays} "
            f"vertex array{'s' * (arrays != 1)}: {error}\n"
            "It takes one element of each array in order, and then uniforms by name."
        ) from None


def _passed(function: Any, values: Any) -> Any:
    return values[0]


def check_uniforms(
    stages: Stages, names: Sequence[str], values: Sequence[Any], device: Device
) -> None:
    """A launch would refuse the same, but without their names."""
    Binding(stages.name, [Parameter(name, None) for name in names], values, device)


def _looked_at(name: str, argument: Any, device: Device, look: Callable[[Context, Term], T]) -> T:
    binding = Binding(name, [Parameter("uniform", None)], [argument], device)
    forms = binding.forms_with(Placement(binding.arrays).forms)
    return inspect_result(name, _passed, None, forms, look)


def with_values(stages: Stages, inputs: Any, device: Device) -> Stages:
    def look(ctx: Context, term: Term) -> tuple[Type, ...]:
        return tuple(each.type for each in run_vertex(ctx, stages, term, Value(I32), Value(I32))[1])

    return replace(stages, values=_looked_at(stages.name, inputs, device, look))


def with_fragment(stages: Stages, uniforms: Any, device: Device) -> Stages:
    def unknown(type_: Type) -> Data:
        return Data(type_, tuple(Value(leaf.type) for leaf in type_.leaves))

    def look(ctx: Context, term: Term) -> set[str]:
        offers = {"fragment_position": unknown(VEC4), "front_facing": unknown(BOOL)}
        offers |= {"point_uv": unknown(VEC2)} if stages.corners == 1 else {}
        return run_fragment(ctx, stages, term, [*map(unknown, stages.values)], offers)[2]

    used = _looked_at(stages.name, uniforms, device, look)
    stages = replace(stages, discards="discard" in used, uses_uv="point_uv" in used)
    check_size(stages)
    return stages


def check_names(given: Mapping[str, Any], known: list[str]) -> None:
    for name in {"faces", "instance_count"}.intersection(known):
        raise TypeError(
            f"`{name}` is an option of the draw, so it cannot be a uniform\n"
            "Give that parameter another name, and pass it by that too."
        )
    for name in given.keys() - known:
        fix = suggestion(name, [*known, "faces", "instance_count"], "Remove it, or add it to one.")
        raise TypeError(f"neither stage takes a uniform `{name}`\n{fix}")
