"""The built-in functions of subgroups and quads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from kernelbook.frontends.wgsl._bits import first_leading, packed, trailing_zeros, unpacked
from kernelbook.frontends.wgsl._context import Context
from kernelbook.frontends.wgsl._conversions import concretize
from kernelbook.frontends.wgsl._formulas import Num, nums
from kernelbook.frontends.wgsl._overloads import exactly, function, resolve
from kernelbook.frontends.wgsl._terms import Data, Operand
from kernelbook.frontends.wgsl._types import Vec
from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Loop, Slot, Subgroup, Value
from kernelbook.ir._types import BOOL, F16, F32, I32, U32, Scalar

_WORDS = 4
"""Of a ballot."""


def _across(build: Builder, op: str, scalar: Scalar, *args: Num) -> Num:
    result = Value(scalar)
    build.add(Subgroup(result, op, tuple(arg.value for arg in args)))
    return Num(build, result)


def _lane(build: Builder) -> Num:
    return _across(build, "lane", I32)


def subgroup_size(ctx: Context) -> Value:
    return _across(ctx.build, "size", I32).to(U32).value


def subgroup_lane(ctx: Context) -> Value:
    return _lane(ctx.build).to(U32).value


def _ballot(vote: Num) -> list[Num]:
    return [_across(vote.build, "ballot", U32, vote, vote.like(n, I32)) for n in range(_WORDS)]


def _active(build: Builder) -> list[Num]:
    return _ballot(Num(build, build.const(BOOL, True)))


def _first_lane(build: Builder) -> Num:
    words = _active(build)
    first = words[0].like(0)
    for number, word in reversed(list(enumerate(words))):
        first = word.op("eq", 0).choose(first, trailing_zeros(word) + 32 * number)
    return first.to(I32)


def _previous_lane(build: Builder) -> Num:
    """The nearest active one before this, or -1."""
    lane = _lane(build)
    previous = lane.like(-1)
    for number, word in enumerate(_active(build)):
        count = (lane - 32 * number).clamped(0, 32)
        before = (count < 32).choose(word & (word.like(1) << (count & 31)) - 1, word)
        previous = before.op("eq", 0).choose(previous, first_leading(before).to(I32) + 32 * number)
    return previous


def _shuffled(x: Num, source: Num) -> Num:
    if x.type.bits == 64:
        halves = unpacked(x.bits_as(x.type.unsigned), U32)
        return packed([_shuffled(half, source) for half in halves], x.type.unsigned).bits_as(x.type)
    inside = source.to(I32) & _across(x.build, "size", I32) - 1
    return _across(x.build, "shuffle", x.type, x, inside)


def _lane_by_lane(op: str, neutral: float, counts: Callable[[Num, Num], Num], x: Num) -> Num:
    """What no machine has an operation for. `counts` takes another lane and this one."""
    build, lane = x.build, _lane(x.build)
    total, counter = Slot(x.type, "total"), Slot(I32, "lane")
    build.set(total, neutral)
    build.set(counter, 0)
    with build.region(Loop, "lanes") as label:
        label.surely_ends = True
        other, so_far = Num(build, build.get(counter)), Num(build, build.get(total))
        build.exit_if((other >= _across(build, "size", I32)).value, label)
        counted = _across(build, "any", BOOL, lane.op("eq", other)) & counts(other, lane)
        build.set(total, counted.choose(so_far.op(op, _shuffled(x, other)), so_far).value)
        build.set(counter, (other + 1).value)
    return Num(build, build.get(total))


def _neutral(op: str, scalar: Scalar) -> float:
    most, least = (float("inf"), float("-inf")) if scalar.is_float else (scalar.max, scalar.min)
    return {"mul": 1, "and": -1, "min": most, "max": least}.get(op, 0)


def _reduced(op: str, x: Num) -> Num:
    if x.type.bits == 64:
        return _lane_by_lane(op, _neutral(op, x.type), lambda other, _: other >= 0, x)
    return _across(x.build, op, x.type, x)


def _inclusive_sum(x: Num) -> Num:
    if x.type.bits == 64:
        return _lane_by_lane("add", 0, Num.__le__, x)
    return _across(x.build, "scan", x.type, x)


def _exclusive_sum(x: Num) -> Num:
    if not x.type.is_float:
        return _inclusive_sum(x) - x
    # Subtracting its own term again would lose the small ones before a large one.
    previous = _previous_lane(x.build)
    return (previous < 0).choose(0, _shuffled(_inclusive_sum(x), previous))


def _flipped(bits: int, x: Num) -> Num:
    return _shuffled(x, _lane(x.build) ^ bits)


_FORMULAS: dict[str, tuple[str, str, Callable[..., Num]]] = {
    **{
        f"subgroup{op.title()}": ("T", kinds, partial(_reduced, op))
        for ops, kinds in (("add mul min max", "iuf"), ("and or xor", "iu"))
        for op in ops.split()
    },
    "subgroupInclusiveAdd": ("T", "iuf", _inclusive_sum),
    "subgroupExclusiveAdd": ("T", "iuf", _exclusive_sum),
    "subgroupInclusiveMul": ("T", "iuf", partial(_lane_by_lane, "mul", 1, Num.__le__)),
    "subgroupExclusiveMul": ("T", "iuf", partial(_lane_by_lane, "mul", 1, Num.__lt__)),
    "subgroupBroadcastFirst": ("T", "iuf", lambda x: _shuffled(x, _first_lane(x.build))),
    "subgroupBroadcast": ("T index", "iuf", _shuffled),
    "subgroupShuffle": ("T index", "iuf", _shuffled),
    "subgroupShuffleUp": ("T u32", "iuf", lambda x, n: _shuffled(x, _lane(x.build) - n.to(I32))),
    "subgroupShuffleDown": ("T u32", "iuf", lambda x, n: _shuffled(x, _lane(x.build) + n.to(I32))),
    "subgroupShuffleXor": ("T u32", "iuf", lambda x, n: _shuffled(x, _lane(x.build) ^ n.to(I32))),
    "quadBroadcast": ("T index", "iuf", lambda x, n: _shuffled(x, _lane(x.build) & ~3 | n.to(I32))),
    "quadSwapX": ("T", "iuf", partial(_flipped, 1)),
    "quadSwapY": ("T", "iuf", partial(_flipped, 2)),
    "quadSwapDiagonal": ("T", "iuf", partial(_flipped, 3)),
}


@function(*_FORMULAS)
def _of_numbers(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    signature, kinds, formula = _FORMULAS[name]
    data, *others = (concretize(ctx, arg) for arg in resolve(ctx, name, args, signature, kinds))
    extra = [nums(ctx, other)[0] for other in others]
    leaves = [
        formula(x.to(F32 if x.type is F16 else x.type), *extra).to(x.type) for x in nums(ctx, data)
    ]
    return Data(data.type, tuple(leaf.value for leaf in leaves))


@function("subgroupAll", "subgroupAny")
def _vote(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    (vote,) = nums(ctx, exactly(ctx, name, args, [BOOL])[0])
    return Data(BOOL, (_across(ctx.build, name[-3:].lower(), BOOL, vote).value,))


@function("subgroupBallot")
def _votes(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    # wgpu lets the argument be left out.
    (vote,) = nums(ctx, exactly(ctx, name, args or [Data(BOOL, (True,))], [BOOL])[0])
    return Data(Vec(U32, _WORDS), tuple(word.value for word in _ballot(vote)))


@function("subgroupElect")
def _elect(ctx: Context, name: str, args: Sequence[Operand]) -> Data:
    exactly(ctx, name, args, [])
    return Data(BOOL, (_lane(ctx.build).op("eq", _first_lane(ctx.build)).value,))
