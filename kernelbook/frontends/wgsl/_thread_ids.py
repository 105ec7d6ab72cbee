"""The built-in values that an entry point takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._subgroups import subgroup_lane, subgroup_size
from kernelbook.frontends.wgsl._syntax import Structure, Variable
from kernelbook.frontends.wgsl._terms import Data, joined
from kernelbook.frontends.wgsl._type_names import type_of, word_of
from kernelbook.frontends.wgsl._types import Vec
from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import Slot, Value
from kernelbook.ir._program import Inputs
from kernelbook.ir._types import I32, U32


class ThreadIds:
    """Axes are x, y, z. Whether the program has groups is decided last, by `connect`."""

    def __init__(self, ctx: Scope, inputs: Inputs, size: tuple[int, int, int]) -> None:
        self._ctx, self._build, self._inputs, self._size = ctx, ctx.build, inputs, size
        self._local = [Slot(I32, f"local_{axis}") for axis in "xyz"]
        self._group = [Slot(I32, f"group_{axis}") for axis in "xyz"]
        self._thread = self._per_axis(inputs.thread, 0)
        self._grid = self._per_axis(inputs.grid, 1)

    def _per_axis(self, values: Sequence[Value], missing: int) -> list[Value]:
        return [*reversed(values), *[self._build.const(I32, missing)] * 3][:3]

    def connect(self, build: Builder, *, has_groups: bool) -> None:
        local, group = (self._per_axis(ids, 0) for ids in (self._inputs.local, self._inputs.group))
        for axis, (thread, size) in enumerate(zip(self._thread, self._size, strict=True)):
            if size == 1:
                local[axis], group[axis] = build.const(I32, 0), thread
            elif not has_groups:
                local[axis] = build.op("mod", thread, size)
                group[axis] = build.op("floordiv", thread, size)
            build.set(self._local[axis], local[axis])
            build.set(self._group[axis], group[axis])

    def _unsigned(self, values: Sequence[Value | Slot]) -> list[Value]:
        build = self._build
        return [build.cast(build.get(x) if isinstance(x, Slot) else x, U32) for x in values]

    def _flat(self, ids: Sequence[Value | Slot], extents: Sequence[Value | int]) -> Value:
        build, (x, y, z) = self._build, self._unsigned(ids)
        for inner, extent in ((y, extents[1]), (x, extents[0])):
            is_zero = getattr(z, "value", None) == 0
            z = inner if is_zero else build.op("add", build.op("mul", z, extent), inner)
        return z

    def local_index(self) -> Value:
        return self._flat(self._local, self._size)

    def _groups(self) -> list[Value]:
        pairs = zip(self._unsigned(self._grid), self._size, strict=True)
        return [self._build.op("floordiv", extent, size) for extent, size in pairs]

    def _subgroups(self) -> Value:
        build, size = self._build, subgroup_size(self._ctx)
        return build.op("floordiv", build.op("add", size, math.prod(self._size) - 1), size)

    def argument(self, node: Variable) -> Data:
        """For a parameter, or a member of its struct."""
        ctx, build = self._ctx, self._build
        assert node.type is not None
        type_ = type_of(ctx, node.type)
        if "builtin" not in node.attributes:
            named = (each for each, known in ctx.types.items() if known is type_)
            struct = next((each for each in named if isinstance(each, Structure)), None)
            if struct is None or node.kind == "member":
                ctx.at(node)
                fix = "Write `@builtin(global_invocation_id) id: vec3u`, or pass it as a uniform."
                ctx.fail(f"`{node.name}` is an entry point's input, so it has to be built in", fix)
            return joined(type_, [self.argument(member) for member in struct.members])
        makers: dict[str, Callable[[], list[Value]]] = {
            "global_invocation_id": lambda: self._unsigned(self._thread),
            "local_invocation_id": lambda: self._unsigned(self._local),
            "local_invocation_index": lambda: [self.local_index()],
            "workgroup_id": lambda: self._unsigned(self._group),
            "num_workgroups": self._groups,
            "subgroup_invocation_id": lambda: [subgroup_lane(ctx)],
            "subgroup_size": lambda: [subgroup_size(ctx)],
            "subgroup_id": lambda: [build.op("floordiv", self.local_index(), subgroup_size(ctx))],
            "num_subgroups": lambda: [self._subgroups()],
            "global_invocation_index": lambda: [
                self._flat(self._thread, self._unsigned(self._grid))
            ],
            "workgroup_index": lambda: [self._flat(self._group, self._groups())],
        }
        name = word_of(
            ctx, node.attributes["builtin"].args[0], makers, "an input of compute shaders"
        )
        values = makers[name]()
        wanted = Vec(U32, 3) if values[1:] else U32
        if type_ != wanted:
            ctx.at(node.type)
            ctx.fail(f"`{name}` is {wanted}, not {type_}", f"Write `{node.name}: {wanted}`.")
        return Data(wanted, tuple(values))
