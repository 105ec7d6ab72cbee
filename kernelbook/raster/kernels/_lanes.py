"""How the lanes of one subgroup share a search: each tries an item, and all take up the finds.

This module is not trusted, so that an interrupt can end its loop.
"""

from __future__ import annotations

from typing import Any

from kernelbook.frontends.python._context import Context
from kernelbook.frontends.python._intrinsics import intrinsic
from kernelbook.frontends.python._memory import load
from kernelbook.frontends.python._numbers import integer
from kernelbook.frontends.python._terms import Data, Term, data
from kernelbook.ir._nodes import Subgroup, Value
from kernelbook.ir._types import I32, U32, Scalar
from kernelbook.lang import i32
from kernelbook.lang._builtins import _kernel_only
from kernelbook.lang._private import count_ones


def ballot(vote: Any) -> Any:
    """A u32 with a bit for each of the first 32 lanes."""
    _kernel_only("ballot")


def of_lane(value: Any, lane: Any) -> Any:
    """That lane's vector or struct of 32-bit numbers. All must ask for the same lane."""
    _kernel_only("of_lane")


def _across(ctx: Context, op: str, scalar: Scalar, *args: Value) -> Value:
    result = Value(scalar)
    ctx.build.add(Subgroup(result, op, args))
    return result


@intrinsic(ballot)
def _ballot(ctx: Context, vote: Term) -> Term:
    return data(_across(ctx, "ballot", U32, *load(ctx, vote).leaves, ctx.build.const(I32, 0)))


@intrinsic(of_lane)
def _of_lane(ctx: Context, value: Term, lane: Term) -> Term:
    value, source = load(ctx, value), integer(ctx, lane, "a lane")
    leaves = (_across(ctx, "shuffle", leaf.type, leaf, source) for leaf in value.leaves)
    return Data(value.type, tuple(leaves))


def lowest(bits: Any) -> Any:
    """The place of a u32's lowest one."""
    return i32(count_ones(~bits & (bits - 1)))


def each_one(bits: Any, visit: Any) -> None:
    """Calls `visit` with the place of each, from the lowest."""
    while bits != 0:
        visit(lowest(bits))
        bits = bits & bits - 1
