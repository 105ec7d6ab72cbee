"""Render pipelines, and the canvas of each target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import wgpu

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Generator, Memory, Shape, Work
from kernelbook.backends._drawing import DrawRun, Painter, Pipeline
from kernelbook.backends._waiting import interruptibly
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._canvas import Canvas
from kernelbook.backends.webgpu._kernels import Kernels
from kernelbook.backends.webgpu._quirks import check_nesting, refused
from kernelbook.backends.webgpu._receipts import Receipts
from kernelbook.backends.webgpu._rig import Rig
from kernelbook.backends.webgpu._studio import Studio, Style
from kernelbook.backends.webgpu._watches import Uses
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._wgsl import bindings
from kernelbook.codegen._wgsl_stages import fragments_read_arguments, locations
from kernelbook.ir._nodes import Buffer
from kernelbook.ir._stages import StagePair

_MOST_BIND_GROUPS = 4096
_DRAWS_IN_A_SUBMIT, _DRAWS_ON_CORES = 128, 255
"""A GPU works on these while the host prepares more. llvmpipe loses more by each further pass."""
_OVER = {"src_factor": "one", "dst_factor": "one-minus-src-alpha"}
_SUM = {"src_factor": "one", "dst_factor": "one"}
_BLENDS = {
    None: None,
    "alpha": {"color": _OVER | {"src_factor": "src-alpha"}, "alpha": _OVER},
    "add": {"color": _SUM, "alpha": _SUM},
}
_WORDS = {1: "uint32", 2: "uint32x2", 3: "uint32x3", 4: "uint32x4"}


class _Target(NamedTuple):
    color: int
    depth: int
    shape: Shape
    samples: int


class _Bound(NamedTuple):
    group: Any
    indices: Any
    arrays: list[Any]
    reads: Uses


class WgpuPainter(Painter):
    def __init__(self, rig: Rig, generator: Generator, kernels: Kernels) -> None:
        self._device, self._queue, self._buffers, self._watches, self._faults, self._ration = rig
        self._generator, self._kernels = generator, kernels
        device, queue, faults = rig.device, rig.queue, rig.faults
        self.flat_is_last = faults.is_gl
        queue.submitter.may_draw = True
        if faults.is_llvmpipe:
            # From its first render pass on, it takes a timestamp only at the next barrier. It
            # skips the one before a pass's first dispatch.
            queue.submitter.fence = [Receipts(device).entry] * 2
        self._studio = cache(partial(Studio, device, queue, faults))
        self._canvases: dict[tuple[Any, ...], Canvas] = {}
        self._unwanted: list[int] = []
        self._bind_groups: dict[tuple[Any, ...], _Bound] = {}
        self._notes: dict[int, dict[object, int]] = {}

    def keeper(self, color: Memory) -> Memory:
        return Memory(color.handle, 0, self._unwanted.append)

    def notes(self, memory: Memory) -> dict[object, int]:
        if (notes := self._notes.get(memory.handle)) is None:
            fresh: dict[object, int] = {}
            self._watches.add(memory.handle, "notes", lambda w: fresh.clear() if w else None)
            notes = self._notes[memory.handle] = fresh
        return notes

    def clear(
        self, color: Memory, depth: Memory, shape: Shape, samples: int, to: Sequence[float]
    ) -> None:
        self._canvas((color.handle, depth.handle, shape, samples)).clear(to)

    def _canvas(self, key: tuple[Any, ...]) -> Canvas:
        if self._unwanted:
            self.collect(set())
        return self._canvases.get(key) or self._new_canvas(_Target(*key))

    def _new_canvas(self, target: _Target) -> Canvas:
        if max(target.shape) > (most := self._device.limits["max-texture-dimension-2d"]):
            raise Unsupported(
                f"a framebuffer of {target.shape[1]:,} by {target.shape[0]:,} is too large: this "
                f"device draws at most {most:,} pixels along each side\nUse the cpu backend."
            )
        self._retire({*target[:2]}, set())
        color, depth = self._buffers[target.color], self._buffers[target.depth]
        try:
            canvas = Canvas(self._studio(target.samples), color, depth, target.shape)
        except wgpu.GPUError as error:
            raise MemoryError("the device has no room for a framebuffer's textures") from error
        self._watches.add(target.color, "canvas", partial(canvas.give_up, canvas.color))
        self._watches.add(target.depth, "canvas", partial(canvas.give_up, canvas.depth))
        self._canvases[target] = canvas
        return canvas

    def collect(self, dead: set[int]) -> None:
        """Before those buffers are destroyed."""
        if not (dead or self._unwanted):
            return
        unwanted = {self._unwanted.pop() for _ in range(len(self._unwanted))}
        self._retire(unwanted | dead, dead)
        for key in [key for key in self._bind_groups if not dead.isdisjoint(key)]:
            del self._bind_groups[key]
        for handle in dead:
            self._notes.pop(handle, None)

    def _retire(self, handles: set[int], dead: set[int]) -> None:
        """An array may outlive its framebuffer, so it gets what was drawn."""
        for key in [key for key in self._canvases if not handles.isdisjoint(key[:2])]:
            for handle in key[:2]:
                if handle not in dead and not self._queue.lifeline.is_lost:
                    self._watches.touch([(handle, False)])
            del self._canvases[key]
            for handle in key[:2]:
                self._watches.remove(handle, "canvas")

    def compile(
        self, stages: StagePair, pipeline: Pipeline, places: Sequence[int]
    ) -> Callable[[Work], DrawRun]:
        self._check(stages, pipeline)
        program, queue, buffers = stages.whole, self._queue, self._buffers
        layout, compiled = interruptibly(partial(self._pipeline, stages, pipeline))
        block = ArgumentBlock(program, with_pointers=False)
        slot, pack = queue.slot_bytes(block.size), block.changing.pack
        everything = (program.mailbox, *program.buffers)
        bound = [everything.index(buffer) for buffer, _ in bindings(program)]
        fetched = [everything.index(buffer) for buffer in _fetched(stages)]
        count, (color, depth, *faces) = len(everything), (place + 1 for place in places)
        depth_use = pipeline.depth is not None, pipeline.depth_write
        known, touch, canvas_of = self._bind_groups.get, self._watches.touch, self._canvas

        def bind(key: tuple[Any, ...]) -> _Bound:
            resources = [{"buffer": queue.ring, "offset": 0, "size": slot}]
            resources += [{"buffer": buffers[key[n]]} for n in bound]
            made = _Bound(
                _native.bind_group(self._device, layout, resources),
                buffers[key[faces[0]]] if faces else None,
                [buffers[key[n]] for n in fetched],
                [(key[n], False) for n in (*bound, *fetched)],
            )
            if len(self._bind_groups) >= _MOST_BIND_GROUPS:
                self._bind_groups.clear()
            return self._bind_groups.setdefault(key, made)

        def prepare(work: Work) -> DrawRun:
            (instances, corners), (height, width) = work.grid, work.geometry[:2]
            fixed = block.fixed_part((0, 0), work.loop_budget, work.grid, work.geometry)
            fixed += bytes(slot - block.size)
            (rows,) = self._ration.groups_at_once((height,), width, work.effort.statements)
            size = (instances * corners + rows * width) * work.effort.statements
            most = _DRAWS_ON_CORES if self._faults.is_llvmpipe else _DRAWS_IN_A_SUBMIT
            size = max(size, self._ration.statements // most)
            bands: list[Any] = [None]
            if rows < height:
                bands = [(0, y, width, min(rows, height - y)) for y in range(0, height, rows)]
            dispatch, shape = queue.dispatch_alone if bands[0] else queue.dispatch, (height, width)

            def draw(key: tuple[Any, ...], numbers: bytes) -> None:
                group, indices, arrays, reads = known(key) or bind(key)
                canvas = canvas_of((key[color], key[depth], shape, pipeline.samples))
                touch(reads)
                for band in bands:
                    what = compiled, group, corners, instances, indices, arrays, band
                    canvas.draw(dispatch, what, numbers + fixed, size, depth_use)

            return DrawRun(
                lambda *values: draw((*values[:count], layout), pack(*values[count:])),
                block.changing.format,
                lambda given: queue.repeating(partial(draw, (*given, layout)), fixed, slot, size),
            )

        return prepare

    def _check(self, stages: StagePair, pipeline: Pipeline) -> None:
        name = stages.whole.name
        for stage in (stages.vertex, stages.fragment):
            check_nesting(stage, self._faults)
        needed = len(locations(pipeline.smooth_count, pipeline.flat_count))
        # One goes to the side of the triangle.
        if needed > (most := self._device.limits["max-inter-stage-shader-variables"] - 1):
            raise Unsupported(
                f"`{name}`: its stages share {needed} rows of four numbers, but this device allows "
                f"{most}\nReturn fewer values from the vertex stage."
            )
        if stages.vertex.sites and "vertex-writable-storage" not in self._device.features:
            span = next(iter(stages.vertex.sites)).span or stages.whole.span
            raise Unsupported(
                f"`{name}`: on this device a vertex stage can neither print nor report a fault\n"
                f"{span.excerpt()}\nKeep its indices in range with `clamp`, or use the cpu backend."
            )

    def _pipeline(self, stages: StagePair, pipeline: Pipeline) -> tuple[Any, Any]:
        program, studio = stages.whole, self._studio(pipeline.samples)
        vertex, fragment = wgpu.ShaderStage.VERTEX, wgpu.ShaderStage.FRAGMENT
        seen_by = {vertex: dict(bindings(stages.vertex)), fragment: dict(bindings(stages.fragment))}
        ring = {"type": "uniform", "has_dynamic_offset": True}
        source = self._generator.source_of_draw(stages, pipeline)
        # A driver may set up the fragment stage anew whenever what it can see has changed.
        readers = vertex | fragment * fragments_read_arguments(source)
        kinds = [{"buffer": ring, "visibility": readers}]
        kinds += [
            {
                "buffer": {"type": "storage" if writes else "read-only-storage"},
                "visibility": sum(stage for stage, bound in seen_by.items() if buffer in bound),
            }
            for buffer, writes in bindings(program)
        ]
        test, blend = (pipeline.depth or "always").replace("_", "-"), _BLENDS[pipeline.blend]
        style = Style(True, blend, test, pipeline.depth_write, pipeline.cull or "none")
        try:
            layout = _native.group_layout(self._device, dict(enumerate(kinds)))
            module = self._kernels.module(program, source, arrays := _vertex_layouts(stages))
            return layout, studio.pipeline(layout, module, style, arrays)
        except wgpu.GPUError as error:
            raise refused(program, error) from None


def _fetched(stages: StagePair) -> list[Buffer]:
    return list({each.buffer: None for each in stages.attributes})


def _vertex_layouts(stages: StagePair) -> list[dict[str, Any]]:
    return [
        {
            "array_stride": buffer.element.size,
            "attributes": [
                {"format": _WORDS[len(each.ports)], "offset": each.offset, "shader_location": n}
                for n, each in enumerate(stages.attributes)
                if each.buffer is buffer
            ],
        }
        for buffer in _fetched(stages)
    ]
