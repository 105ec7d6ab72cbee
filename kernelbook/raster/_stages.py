"""A rasteriser's two functions, and the values that pass between them."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from kernelbook._errors import CompileError, Unsupported
from kernelbook.arrays._functions import Retyped, name_of
from kernelbook.frontends.python._calls import call
from kernelbook.frontends.python._construction import items_of, zero
from kernelbook.frontends.python._context import Context, Stage
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._memory import element_at, load
from kernelbook.frontends.python._numbers import convert, integer, typed
from kernelbook.frontends.python._terms import Array, Data, Static, Term, Tuple, data, describe
from kernelbook.ir._nodes import Atomic, Block, Check, Number, Site, Slot, Store, Value, walk
from kernelbook.ir._source import Span
from kernelbook.ir._types import BOOL, F32, I32, U32, Matrix, Scalar, Type, Vector
from kernelbook.lang._builtins import _kernel_only

MOST_VALUES = 56
"""Fourteen vectors, which WebGPU lets any device pass."""
VEC2, VEC4 = Vector(F32, 2), Vector(F32, 4)
CORNERS = {"points": 1, "lines": 2, "triangles": 3}


@dataclass(frozen=True, eq=False)
class Stages:
    """What is fixed in the code of a draw."""

    vertex: FunctionType
    fragment: FunctionType
    corners: int
    width: float
    """Of a line, or of a point that does not set its own."""
    vertex_names: tuple[str, ...]
    """Of its uniforms; likewise `fragment_names`."""
    fragment_names: tuple[str, ...] = ()
    values: tuple[Type, ...] = ()
    discards: bool = False
    uses_uv: bool = False
    _is_constant = True

    @property
    def names(self) -> tuple[str, str]:
        return _title(self.vertex, "vertex"), _title(self.fragment, "fragment")

    @property
    def name(self) -> str:
        return ", ".join(self.names)

    @property
    def is_quads(self) -> bool:
        return self.corners < 3

    @property
    def smooth_count(self) -> int:
        floats = sum(leaf.type.is_float for type_ in self.values for leaf in type_.leaves)
        return floats + 2 * self.uses_uv

    @property
    def flat_count(self) -> int:
        return sum(not leaf.type.is_float for type_ in self.values for leaf in type_.leaves)

    @property
    def smooth_type(self) -> Vector | None:
        return Vector(F32, self.smooth_count) if self.smooth_count else None

    @property
    def flat_type(self) -> Vector | None:
        return Vector(U32, self.flat_count) if self.flat_count else None


def _title(function: FunctionType, role: str) -> str:
    return role if function.__name__ == "<lambda>" else name_of(function)


def _head(function: FunctionType) -> Span:
    definition = definition_of(function)
    return definition.span(definition.node)


def _last_return(function: FunctionType) -> Span:
    definition = definition_of(function)
    nodes = (node for statement in definition.body for node in ast.walk(statement))
    returns = [node.value or node for node in nodes if isinstance(node, ast.Return)]
    return definition.span(max(returns, key=lambda node: node.lineno, default=definition.node))


def _name_arrays(term: Term, name: str) -> None:
    """As the user does, for messages."""
    if isinstance(term, Array):
        term.name = name
    elif isinstance(term, Tuple):
        for label, item in zip(term.names or range(len(term.items)), term.items, strict=True):
            _name_arrays(item, f"{name}.{label}")


def _called(ctx: Context, function: FunctionType, args: Sequence[Term], named: Any) -> Term:
    """`ctx.stage` has to be set, and is cleared."""
    if function.__globals__.get(function.__name__) is function:
        ctx.dependencies.name(function.__globals__, function.__name__)  # A paused view watches it.
    for name, term in named.items():
        _name_arrays(term, name)
    result = load(ctx, call(ctx, Static(function), args, named))
    for statement in walk(ctx.build.body):
        if isinstance(statement, Store | Atomic) and statement.at.buffer.space == "global":
            ctx.build.span = statement.span
            ctx.fail("a stage cannot write to an array", "Do that in a kernel before the draw.")
    ctx.stage, ctx.build.span = None, _last_return(function)
    return result


def run_vertex(
    ctx: Context, stages: Stages, inputs: Term, number: Value, instance: Value
) -> tuple[Data, list[Data], Value]:
    """The position, the other values and the width."""
    build, (arrays, uniforms, *_) = ctx.build, items_of(ctx, inputs, "the inputs")
    assert isinstance(arrays, Tuple) and isinstance(uniforms, Tuple)
    held = [each for each in arrays.items if isinstance(each, Array)]
    outer, build.span = build.span, _head(stages.vertex)
    _check(ctx, number, held[0].shape[0])
    number, width = build.cast(number, I32), Slot(F32, "width")
    elements = [load(ctx, element_at(ctx, array, [number])) for array in held]
    offers: dict[str, Any] = {"vertex_index": data(number), "instance_index": data(instance)}
    offers |= {"point_size": None} if stages.corners == 1 else {}
    build.set(width, stages.width)
    with build.into([]) as body:
        ctx.stage = Stage(offers, width)
        named = dict(zip(stages.vertex_names, uniforms.items, strict=True))
        result = typed(ctx, _called(ctx, stages.vertex, elements, named))
    build.body += body
    position, *values = (result.items or [result]) if isinstance(result, Tuple) else [result]
    if not (isinstance(position, Data) and position.type == VEC4):
        ctx.fail(
            f"the vertex function gives {describe(position)} as the position, and not a vec4",
            "Return `camera.project(p)` or `vec4(x, y, depth, 1)`, and any other values after it.",
        )
    for value in values:
        if not isinstance(value, Data) or any(leaf.type.bits == 64 for leaf in value.leaves):
            ctx.fail(
                f"{describe(value)} cannot be passed to the fragment function",
                "Return numbers of up to 32 bits, or vectors, matrices or structs of them.",
            )
    build.span = outer
    return position, [each for each in values if isinstance(each, Data)], build.get(width)


def run_fragment(
    ctx: Context, stages: Stages, uniforms: Term, values: Sequence[Data], offers: dict[str, Any]
) -> tuple[Data, Value, set[str]]:
    """The colour, whether it is kept, and the built-ins that it used."""
    assert isinstance(uniforms, Tuple)
    build, kept, slots = ctx.build, Slot(BOOL, "kept"), [Slot(F32, "colour") for _ in range(4)]
    outer, build.span = build.span, _head(stages.fragment)
    for slot in slots:
        build.set(slot, 0)
    build.set(kept, True)
    named = dict(zip(stages.fragment_names, uniforms.items, strict=True))
    with build.region(Block, "fragment") as label:
        stage = ctx.stage = Stage(offers | {"discard": None}, kept, label)
        try:
            result = _called(ctx, stages.fragment, values, named)
        except CompileError as error:
            raise misfit(stages, str(error)) if values else error from None
        is_tuple = isinstance(result, Tuple) and len(result.items) == 4
        if not (is_tuple or getattr(result, "type", None) == VEC4):
            ctx.fail(
                f"the fragment function returns {describe(result)}, and not a vec4",
                "Return red, green, blue and alpha, as in `vec4(colour, 1)`.",
            )
        for slot, leaf in zip(slots, convert(ctx, result, VEC4, "the colour").leaves, strict=True):
            build.set(slot, leaf)
    build.span = outer
    is_kept = build.get(kept) if "discard" in stage.used else build.const(BOOL, True)
    return Data(VEC4, tuple(map(build.get, slots))), is_kept, stage.used


def misfit(stages: Stages, problem: str) -> CompileError:
    given = f"({', '.join(map(str, stages.values))})" if stages.values else "no values"
    place = _last_return(stages.vertex).excerpt()
    return CompileError(f"{problem}\nThe vertex function passes it {given}:\n{place}")


def check_fit(stages: Stages, declared: Mapping[str, Any], unused: Collection[str]) -> None:
    """`unused` has the names of the uniforms that the vertex function does not take."""
    try:
        names = dict.fromkeys([*stages.fragment_names, *unused])
        inspect.signature(stages.fragment).bind(*stages.values, **names)
        for (name, wanted), given in zip(declared.items(), stages.values, strict=False):
            if isinstance(wanted, Vector | Matrix) and isinstance(given, Scalar):
                raise TypeError(f"`{name}` is {wanted}, not {given}")
    except TypeError as error:
        problem = f"the stages do not fit each other: {error}\n{_head(stages.fragment).excerpt()}"
        fix = "A fragment function takes those values in order, and then uniforms by name."
        raise CompileError(f"{misfit(stages, problem)}\n{fix}") from None


def check_size(stages: Stages) -> None:
    if sum(-(-count // 4) * 4 for count in (stages.smooth_count, stages.flat_count)) > MOST_VALUES:
        raise Unsupported(
            f"the vertex function passes on {stages.smooth_count + stages.flat_count} numbers, but "
            f"there is room for {MOST_VALUES}, in fours of floats or of integers\n"
            f"{_last_return(stages.vertex).excerpt()}\nPass an index, and look the rest up."
        )


def _describe_face(values: Sequence[Number]) -> str:
    return f"the face index {values[0]} is out of range for {values[1]} vertices"


def _check(ctx: Context, number: Value, count: Value) -> None:
    """Also in trusted code."""
    ok = ctx.build.op("in_range", number, ctx.build.cast(count, number.type))
    site = Site("index", ctx.build.span, _describe_face, (number.type, count.type))
    ctx.build.add(Check(ok, site, (number, count)))


def shade_vertex(stages: Any, inputs: Any, number: Any, instance: Any, uv: Any) -> Any:
    """The position, the floats, the integers and the width."""
    _kernel_only("shade_vertex")


def fragment(
    stages: Any, uniforms: Any, smooth: Any, flat: Any, position: Any, is_front: Any
) -> Any:
    """The colour, and whether it is kept."""
    _kernel_only("fragment")


def check_face(number: Any, count: Any) -> None:
    _kernel_only("check_face")


def smooth_zero(stages: Any) -> Any:
    _kernel_only("smooth_zero")


def flat_zero(stages: Any) -> Any:
    _kernel_only("flat_zero")


def _vector(type_: Vector | None, leaves: Sequence[Value]) -> Term:
    return Static(None) if type_ is None else Data(type_, tuple(leaves))


@intrinsic(shade_vertex)
def _shade_vertex(
    ctx: Context, given: Static, inputs: Term, number: Term, instance: Term, uv: Data
) -> Term:
    build, stages = ctx.build, given.value
    indices = integer(ctx, number, "a vertex"), build.cast(integer(ctx, instance, "it"), I32)
    position, values, width = run_vertex(ctx, stages, inputs, *indices)
    if tuple(each.type for each in values) != stages.values:
        raise Retyped
    leaves = [leaf for each in values for leaf in each.leaves]
    smooth = [build.cast(leaf, F32) for leaf in leaves if leaf.type.is_float]
    flat = [build.cast(leaf, U32) for leaf in leaves if not leaf.type.is_float]
    smooth += uv.leaves * stages.uses_uv
    vectors = _vector(stages.smooth_type, smooth), _vector(stages.flat_type, flat)
    return Tuple((position, *vectors, data(width)))


@intrinsic(fragment)
def _fragment(
    ctx: Context, given: Static, uniforms: Term, smooth: Term, flat: Term, at: Term, is_front: Term
) -> Term:
    stages = given.value
    floats, words = (iter(getattr(each, "leaves", ())) for each in (smooth, flat))

    def rebuilt(type_: Type) -> Data:
        scalars = [leaf.type for leaf in type_.leaves]
        return Data(
            type_, tuple(ctx.build.cast(next(floats if s.is_float else words), s) for s in scalars)
        )

    values = [rebuilt(type_) for type_ in stages.values]
    uv = Data(VEC2, tuple(floats)) if stages.uses_uv else zero(ctx, VEC2)
    offers = {"fragment_position": at, "front_facing": is_front}
    offers |= {"point_uv": uv} if stages.corners == 1 else {}
    colour, kept, used = run_fragment(ctx, stages, uniforms, values, offers)
    if ("discard" in used, "point_uv" in used) != (stages.discards, stages.uses_uv):
        raise Retyped
    return Tuple((colour, data(kept)))


@intrinsic(check_face)
def _check_face(ctx: Context, number: Term, count: Term) -> Term:
    outer, ctx.build.span = ctx.build.span, None
    _check(ctx, integer(ctx, number, "a vertex"), integer(ctx, count, "a count"))
    ctx.build.span = outer
    return Static(None)


def _zeros(ctx: Context, type_: Vector | None) -> Term:
    return Static(None) if type_ is None else zero(ctx, type_)


intrinsic(smooth_zero)(lambda ctx, stages: _zeros(ctx, stages.value.smooth_type))
intrinsic(flat_zero)(lambda ctx, stages: _zeros(ctx, stages.value.flat_type))
