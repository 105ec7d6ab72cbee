"""Calls of the built-in functions that take values, textures and samplers."""

from __future__ import annotations

from collections.abc import Sequence

# Importing these fills the table.
from kernelbook.frontends.wgsl import _bits, _numeric, _subgroups, _textures  # noqa: F401
from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._overloads import FUNCTIONS
from kernelbook.frontends.wgsl._terms import Data, Operand

_FOR_FRAGMENTS = {
    **dict.fromkeys(("textureSample", "textureSampleBias"), "Use `textureSampleLevel`."),
    "textureSampleCompare": "Use `textureSampleLevel`, and compare its result.",
    **{
        name + precision: "Take the difference between neighbours yourself."
        for name in ("dpdx", "dpdy", "fwidth")
        for precision in ("", "Coarse", "Fine")
    },
}
_FOR_OTHER_TEXTURES = {
    "textureGatherCompare": "depth",
    "textureSampleCompareLevel": "depth",
    "textureNumSamples": "multisampled",
}
BUILTINS = frozenset((*FUNCTIONS, *_FOR_FRAGMENTS, *_FOR_OTHER_TEXTURES))


def call_builtin(ctx: Context, name: str, args: Sequence[Operand]) -> Data | None:
    if name in _FOR_FRAGMENTS:
        ctx.fail(f"only a fragment shader can call `{name}`", _FOR_FRAGMENTS[name])
    if name in _FOR_OTHER_TEXTURES:
        ctx.unsupported(
            f"`{name}`, which takes a {_FOR_OTHER_TEXTURES[name]} texture,",
            "Use a texture_2d<f32>.",
        )
    return FUNCTIONS[name](ctx, name, args)
