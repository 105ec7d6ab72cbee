"""An open wgpu device."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import wgpu

from kernelbook._errors import CompileError
from kernelbook.backends._contract import (
    Bytes,
    Driver,
    Generator,
    Limits,
    Memory,
    Readback,
    Run,
    Shape,
    Step,
    Work,
)
from kernelbook.backends._tiling import dispatches
from kernelbook.backends._waiting import interruptibly
from kernelbook.backends.webgpu import _metal, _native
from kernelbook.backends.webgpu._graph import commands_of
from kernelbook.backends.webgpu._instances import open_device
from kernelbook.backends.webgpu._queue import MappedReadback, Queue, padded
from kernelbook.backends.webgpu._quirks import check_nesting, faults_of, has_large_group, refused
from kernelbook.backends.webgpu._timer import QueryTimer
from kernelbook.backends.webgpu._understudy import Understudy
from kernelbook.backends.webgpu._watchdog import ration_of
from kernelbook.backends.webgpu._watches import Watches
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._wgsl import bindings, can_fault
from kernelbook.ir._nodes import Buffer, Loop, Site
from kernelbook.ir._program import Program

if TYPE_CHECKING:
    from kernelbook.backends.webgpu._painter import WgpuPainter
    from kernelbook.backends.webgpu._shaders import Shaders
    from kernelbook.frontends.wgsl._interface import Setup
    from kernelbook.frontends.wgsl._shader import Shader

_FEATURES = {
    "shader-f16": "f16", "shader-f64": "f64", "shader-int64": "i64",
    "shader-int64-atomic-all-ops": "atomics64", "subgroup": "subgroups",
}  # fmt: skip
_FLOAT_ATOMICS = "shader-float32-atomic"
_TIMESTAMPS, _STAMPS_IN_PASSES = "timestamp-query", "timestamp-query-inside-passes"
_SHADER_FEATURES = {
    "float32-filterable", "bgra8unorm-storage", "texture-format16bit-norm", "subgroup-barrier",
    "texture-adapter-specific-format-features", "shader-int64-atomic-min-max",
    # Only so that vertex and fragment functions in the same text are valid.
    "clip-distances", "dual-source-blending", "primitive-index",
}  # fmt: skip
"""What users' shaders may need, beyond what our own do."""
_EARLY_DEPTH = "shader-early-depth-test"
_DRAWING_FEATURES = {_EARLY_DEPTH, "float32-blendable", "vertex-writable-storage"}
_STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
_ANY_USE = _STORAGE | wgpu.BufferUsage.UNIFORM | wgpu.BufferUsage.INDEX | wgpu.BufferUsage.VERTEX
_ROW = 16
"""Buffers have whole rows, to which WGSL pads uniforms and most structs."""
_MOST_BIND_GROUPS = 1024
_PROBE_TRIPS = 100_000
_PROBE = """
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1) fn main() {
    var trips = 0u;
    loop { trips += 1u; if (trips >= words[0]) { break; } }
    words[0] = trips;
}"""


class WgpuDriver(Driver):
    """A handle is a serial number, so nothing outside can use a buffer that is destroyed."""

    has_pipelines = True

    def __init__(self, adapter: Any, generator: Callable[..., Generator]) -> None:
        ours = {*_FEATURES, _FLOAT_ATOMICS, _TIMESTAMPS, _STAMPS_IN_PASSES}
        wanted = adapter.features & (ours | _SHADER_FEATURES | _DRAWING_FEATURES)
        if adapter.info["backend_type"] == "D3D12":
            wanted -= {"shader-f64"}  # naga leaves the bitcasts of doubles out of HLSL.
        self._device = device = open_device(adapter, wanted)
        is_software = adapter.info["adapter_type"] == "CPU"
        self._faults, self._ration = faults_of(adapter.info), ration_of(adapter.info)
        self._queue = Queue(
            device,
            self._ration.statements,
            submit_blocks=is_software,
            hides_timeouts=self._faults.is_metal,
            stays_mapped=self._faults.is_vulkan,
        )
        self._buffers: dict[int, Any] = {}
        self._serials = itertools.count()
        self._garbage: list[int] = []
        self._bind_groups: dict[tuple[Any, ...], Any] = {}
        self._watched_groups: dict[tuple[Any, ...], Any] = {}
        self._watches = Watches(self._uncache)
        self._painter: WgpuPainter | None = None
        self._timer = QueryTimer(
            device,
            self._queue,
            has_queries=_TIMESTAMPS in wanted,
            inside_passes=_STAMPS_IN_PASSES in wanted,
        )
        self.features = frozenset(ours for theirs, ours in _FEATURES.items() if theirs in wanted)
        limits = device.limits
        self.limits = Limits(
            min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 2**31 - 16),
            min(
                limits["max-compute-invocations-per-workgroup"],
                limits["max-compute-workgroup-size-x"],
            ),
            limits["max-compute-workgroup-storage-size"] - 16,  # Long loops may need a word.
            # lavapipe takes minutes to compile a larger one, and NVIDIA's driver fails at 16 KiB.
            (1 if is_software else 4) << 10,
            min(
                limits["max-storage-buffers-per-shader-stage"] - 1, 256
            ),  # And the mailbox a binding.
            4096,
            limits["max-compute-workgroups-per-dimension"],
        )
        if is_software:
            self._faults = self._faults._replace(cuts_loops_after=self._loop_limit())
        self.generator = generator(
            _FLOAT_ATOMICS in wanted,
            self._faults.cuts_loops_after,
            is_metal=self._faults.is_metal,
            forces_early_depth=_EARLY_DEPTH in wanted,
        )
        self._shaders: Shaders | None = None
        self._understudy = (
            Understudy("dx12", adapter.info["device"], [*wanted]) if self._faults.is_dx12 else None
        )

    def _loop_limit(self) -> int | None:
        """The iterations after which the driver ends a thread's loops, if it does."""
        device, words = self._device, np.array([_PROBE_TRIPS], np.uint32)
        buffer = device.create_buffer_with_data(data=words, usage=_STORAGE)
        module = _native.shader_module(device, _PROBE, clamp_indices=False)
        pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
        group = _native.bind_group(device, pipeline.get_bind_group_layout(0), [{"buffer": buffer}])
        encoder = device.create_command_encoder()
        compute_pass = encoder.begin_compute_pass()
        compute_pass.set_pipeline(pipeline)
        compute_pass.set_bind_group(0, group)
        compute_pass.dispatch_workgroups(1)
        compute_pass.end()
        device.queue.submit([encoder.finish()])
        self._queue.read(buffer, words.view(np.uint8))
        # The optimiser peels off one iteration, which the driver does not count.
        return int(words[0]) - 1 if words[0] < _PROBE_TRIPS else None

    def allocate(self, nbytes: int, *, zeroed: bool = False) -> Memory:
        self._collect()
        try:
            size = max(nbytes + -nbytes % _ROW, _ROW)
            buffer = self._device.create_buffer(size=size, usage=_ANY_USE)
        except wgpu.GPUError as error:
            raise MemoryError("the device is out of memory") from error
        handle = next(self._serials)
        self._buffers[handle] = buffer
        return Memory(handle, nbytes, self._garbage.append)

    def _collect(self) -> None:
        dead = {self._garbage.pop() for _ in range(len(self._garbage))}
        try:
            if self._painter is not None:
                self._painter.collect(dead)
            if dead and not self._queue.lifeline.is_lost:
                self._queue.release_buffers()
        except BaseException:
            self._garbage += dead
            raise
        if dead:
            self._uncache(dead)
            self._watches.forget(dead)
        for handle in dead:
            self._buffers.pop(handle).destroy()

    def _uncache(self, handles: set[int] | None) -> None:
        handles = set(self._buffers) if handles is None else handles
        for kept in (self._bind_groups, self._watched_groups):
            for key in [key for key in kept if not handles.isdisjoint(key)]:
                del kept[key]
        if self._shaders is not None:
            self._shaders.forget(handles)

    def _buffer(self, memory: Memory, *, writes: bool) -> Any:
        self._watches.touch([(memory.handle, writes)])
        return self._buffers[memory.handle]

    def upload(self, memory: Memory, host: Bytes) -> None:
        self._queue.write(self._buffer(memory, writes=True), host)

    def download(self, memory: Memory, host: Bytes) -> None:
        self._queue.read(self._buffer(memory, writes=False), host)

    def readback(self, memory: Memory) -> Readback:
        buffer = partial(self._buffer, memory, writes=False)
        return MappedReadback(self._queue, buffer, memory.nbytes)

    def clear(self, memory: Memory) -> None:
        self._queue.flush(_native.clearing(self._buffer(memory, writes=True)))

    def copy(
        self, to: Memory, source: Memory, nbytes: int, to_start: int = 0, source_start: int = 0
    ) -> None:
        a, b = self._buffer(source, writes=False), self._buffer(to, writes=True)
        self._timer.submit_whole([_native.copying(a, source_start, b, padded(nbytes), to_start)])

    def graph(self, steps: Sequence[Step]) -> Callable[[], None]:
        with self._watches.recording() as recorded:
            commands = commands_of(self._device, self._queue, steps, self._ration.statements)
        uses = list(recorded.items())

        def replay() -> None:
            if self._painter is not None:
                self._watches.touch(uses)
            self._timer.submit_whole(commands)

        return replay

    @property
    def painter(self) -> WgpuPainter:
        if self._painter is None:
            from kernelbook.backends.webgpu._painter import WgpuPainter

            shared = self._device, self._queue, self._buffers, self._watches
            self._painter = WgpuPainter(
                *shared, self.generator, self._faults, self._ration, self._try_elsewhere
            )
        return self._painter

    def is_idle(self) -> bool:
        try:
            return self._queue.is_idle()
        except wgpu.GPUError:
            self.check_presence()
            raise

    def finish(self) -> None:
        try:
            self._queue.finish()
        except wgpu.GPUError:
            self.check_presence()
            raise
        self._collect()

    def check_presence(self) -> None:
        self._queue.lifeline.check()

    def stop(self, mailbox: Memory) -> bool:
        return False  # Nothing reaches a running dispatch; its loop budget ends it.

    def trim(self) -> None:
        self._collect()

    def timer(self) -> QueryTimer:
        return self._timer

    def measure(self, work: Callable[[], None]) -> tuple[float, str]:
        return self._timer.measure(work)

    def compile(self, program: Program, unit: Shape) -> Callable[[Work], Run]:
        check_nesting(program, self._faults)
        if self._faults.is_metal:
            _metal.check_shared(program, self.limits.shared_bytes)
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
            most = [min(each, self.limits.groups_per_axis) for each in reversed(at_once)]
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

    def check_wgsl(self, shader: Shader) -> None:
        self._users_shaders().check(shader)

    def misreads_wgsl(self, shader: Shader, setup: Setup) -> bool:
        return self._users_shaders().misreads(shader, setup)

    def compile_wgsl(
        self, shader: Shader, setup: Setup
    ) -> tuple[Callable[[Work], Run], list[Site]]:
        return self._users_shaders().compile(shader, setup)

    def _users_shaders(self) -> Shaders:
        if self._shaders is None:
            # Python kernels need not wait for the WGSL front end to load.
            from kernelbook.backends.webgpu._shaders import Shaders

            self._shaders = Shaders(
                self._device, self._queue, self._buffers, self._watches, self._faults
            )
        return self._shaders

    def _pipeline(
        self, program: Program, unit: Shape, bound: list[tuple[Buffer, bool]]
    ) -> tuple[Any, Any]:
        device = self._device
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if writes else "read-only-storage"} for _, writes in bound]
        layout = _native.group_layout(device, {n: {"buffer": kind} for n, kind in enumerate(kinds)})
        # FXC refuses an index that is sure to be out of range, even where no thread gets to it.
        clamp = not program.checked or can_fault(program) or self._faults.is_dx12
        source = self.generator.source(program, unit)
        self._try_elsewhere(program, source, clamp)
        try:
            module = _native.shader_module(device, source, clamp_indices=clamp)
            return layout, _native.pipeline(device, [layout], {"module": module})
        except wgpu.GPUError as error:
            raise refused(program, error) from None

    def _try_elsewhere(
        self, program: Program, source: str, clamp: bool, arrays: list[Any] | None = None
    ) -> None:
        """That doubles the wait, so kernels without loops and kernelbook's own are spared it."""
        has_loops = any(isinstance(each, Loop) for each in program.statements)
        understudy = self._understudy if has_loops and not program.key else None
        if understudy and not understudy.survives(source, clamp_indices=clamp, arrays=arrays):
            raise CompileError(
                f"kernel `{program.name}`: Windows' shader compiler crashes on it\n"
                f"{program.span.excerpt()}\n"
                "Give its loops fewer ways out (`return`, `break`, `continue`), or use `vulkan` or "
                "`cpu`."
            )
