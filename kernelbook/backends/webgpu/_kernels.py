"""Compiles translated kernels, and prepares their dispatches."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import wgpu

from kernelbook._errors import CompileError
from kernelbook.backends._contract import Generator, Limits, Run, Shape, Work
from kernelbook.backends._tiling import dispatches
from kernelbook.backends._waiting import interruptibly
from kernelbook.backends.webgpu import _metal, _native
from kernelbook.backends.webgpu._quirks import check_nesting, has_large_group, refused
from kernelbook.backends.webgpu._rig import Rig
from kernelbook.backends.webgpu._understudy import Understudy
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._wgsl import bindings, can_fault
from kernelbook.ir._nodes import Buffer, Loop
from kernelbook.ir._program import Program

_MOST_BIND_GROUPS = 1024


class Kernels:
    def __init__(
        self, rig: Rig, generator: Generator, limits: Limits, understudy: Understudy | None
    ) -> None:
        self._device, self._queue, self._buffers, self._watches, self._faults, self._ration = rig
        self._generator, self._limits, self._understudy = generator, limits, understudy
        self._bind_groups: dict[tuple[Any, ...], Any] = {}
        self._watched_groups: dict[tuple[Any, ...], Any] = {}

    def forget(self, handles: set[int]) -> None:
        for kept in (self._bind_groups, self._watched_groups):
            for key in [key for key in kept if not handles.isdisjoint(key)]:
                del kept[key]

    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        check_nesting(program, self._faults)
        if self._faults.is_metal:
            _metal.check_shared(program, self._limits.shared_bytes)
        block = ArgumentBlock(program, with_pointers=False)
        slot = self._queue.slot_bytes(block.size)
        is_probed = self._faults.is_metal and has_large_group(program)
        bound = bindings(program, is_probed)
        layout, pipeline = interruptibly(lambda: self._pipeline(program, unit, bound))
        if is_probed:
            _metal.probe_group(self._device, self._queue, program, layout, pipeline, slot)
        everything = (program.mailbox, *program.buffers)
        uses = [(everything.index(buffer), writes) for buffer, writes in bound]
        count, pack = len(everything), block.changing.pack

        def bind(key: tuple[Any, ...]) -> Any:
            is_watched = self._watches.touch([(key[n], writes) for n, writes in uses])
            if (group := self._watched_groups.get(key)) is None:
                resources = [{"buffer": self._queue.ring, "offset": 0, "size": slot}]
                resources += [{"buffer": self._buffers[key[n]]} for n, _ in uses]
                group = _native.bind_group(self._device, layout, resources)
            kept = self._watched_groups if is_watched else self._bind_groups
            if len(kept) >= _MOST_BIND_GROUPS:
                kept.clear()
            kept[key] = group
            return group

        def prepare(work: Work) -> Run:
            counts = tuple(-(-extent // size) for extent, size in zip(work.grid, unit, strict=True))
            at_once = self._ration.groups_at_once(counts, math.prod(unit), work.effort.statements)
            most = [min(each, self._limits.groups_per_axis) for each in reversed(at_once)]
            parts = [
                (
                    block.fixed_part(origin, work.loop_budget, work.grid, work.geometry)
                    + bytes(slot - block.size),
                    groups,
                    math.prod(groups) * math.prod(unit) * work.effort.statements,
                )
                for origin, groups in dispatches(work.grid, unit, most)
            ]
            known, queue = self._bind_groups.get, self._queue
            dispatch = queue.dispatch if at_once == counts else queue.dispatch_alone

            def run(*values: Any) -> None:
                changing, key = pack(*values[count:]), (*values[:count], layout)
                group = known(key) or bind(key)
                for fixed, groups, size in parts:
                    dispatch((pipeline, group, groups), changing + fixed, size)

            return run

        return prepare

    def _pipeline(
        self, program: Program, unit: Shape, bound: list[tuple[Buffer, bool]]
    ) -> tuple[Any, Any]:
        device = self._device
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if writes else "read-only-storage"} for _, writes in bound]
        layout = _native.group_layout(device, {n: {"buffer": kind} for n, kind in enumerate(kinds)})
        try:
            module = self.module(program, self._generator.source(program, unit))
            return layout, _native.pipeline(device, [layout], {"module": module})
        except wgpu.GPUError as error:
            raise refused(program, error) from None

    def module(self, program: Program, source: str, arrays: list[Any] | None = None) -> Any:
        """A draw has `arrays`, the layouts of its vertex buffers."""
        # FXC refuses an index that is sure to be out of range, even where no thread gets to it.
        clamp = not program.checked or can_fault(program) or self._faults.is_dx12
        # An understudy doubles the wait, so kernels without loops and our own are spared it.
        has_loops = any(isinstance(each, Loop) for each in program.statements)
        understudy = self._understudy if has_loops and not program.key else None
        if understudy and not understudy.survives(source, clamp_indices=clamp, arrays=arrays):
            raise CompileError(
                f"kernel `{program.name}`: Windows' shader compiler crashes on it\n"
                f"{program.span.excerpt()}\n"
                "Give its loops fewer ways out (`return`, `break`, `continue`), or use `vulkan` or "
                "`cpu`."
            )
        return _native.shader_module(self._device, source, clamp_indices=clamp)
