"""The built-ins of a rasteriser's vertex and fragment functions."""

from __future__ import annotations

from functools import partial

from kernelbook import lang
from kernelbook.frontends.python._context import Context, Stage
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._numbers import convert
from kernelbook.frontends.python._terms import Static, Term
from kernelbook.frontends.python._variables import DISCARDED
from kernelbook.ir._types import F32

_PLACES = {
    "vertex_index": "a vertex function", "instance_index": "a vertex function",
    "point_size": 'a vertex function, with `topology="points"`',
    "fragment_position": "a fragment function", "front_facing": "a fragment function",
    "point_uv": 'a fragment function, with `topology="points"`', "discard": "a fragment function",
}  # fmt: skip
_OF_THREADS = ("index", "grid_shape", "local_index", "group_", "shared", "barrier", "subgroup_")
NOT_IN_STAGES = {id(getattr(lang, name)) for name in lang.__all__ if name.startswith(_OF_THREADS)}
_NOTHING = Static(None)


def _stage(ctx: Context, name: str) -> Stage:
    if ctx.stage is None or name not in ctx.stage.offers:
        ctx.fail(
            f"{name}() works only in {_PLACES[name]} of a kb.Rasterizer",
            "To use its value in the fragment function, return it from the vertex function."
            if ctx.stage and name.endswith("_index")
            else "Remove it here.",
        )
    ctx.stage.used.add(name)
    return ctx.stage


def _given(name: str, ctx: Context) -> Term:
    term: Term = _stage(ctx, name).offers[name]
    return term


for _name in _PLACES.keys() - {"point_size", "discard"}:
    intrinsic(getattr(lang, _name))(partial(_given, _name))


@intrinsic(lang.point_size)
def _point_size(ctx: Context, pixels: Term) -> Term:
    ctx.build.set(_stage(ctx, "point_size").outcome, convert(ctx, pixels, F32, "the size").value)
    return Static(None)


@intrinsic(lang.discard)
def _discard(ctx: Context) -> Term:
    stage = _stage(ctx, "discard")
    ctx.build.set(stage.outcome, False)
    # Under a branch, as what follows in this list still defines values.
    ctx.build.exit_if(ctx.build.const(stage.outcome.type, True), stage.label)
    if ctx.frame.flow is not None:
        ctx.frame.flow[DISCARDED] = _NOTHING
    return Static(None)
