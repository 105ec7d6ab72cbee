"""An open wgpu device: its memory, and the way to those who compile for it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import wgpu

from kernelbook.backends._contract import (
    Bytes,
    Driver,
    Memory,
    Readback,
    Run,
    Shape,
    Step,
    Translate,
    Work,
)
from kernelbook.backends.webgpu import _abilities as abilities
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._generator import generator_for
from kernelbook.backends.webgpu._graph import commands_of
from kernelbook.backends.webgpu._instances import open_device
from kernelbook.backends.webgpu._kernels import Kernels
from kernelbook.backends.webgpu._queue import Queue, padded
from kernelbook.backends.webgpu._quirks import faults_of
from kernelbook.backends.webgpu._rig import Rig
from kernelbook.backends.webgpu._timer import QueryTimer
from kernelbook.backends.webgpu._transfers import MappedReadback, download, upload
from kernelbook.backends.webgpu._understudy import Understudy
from kernelbook.backends.webgpu._watchdog import ration_of
from kernelbook.backends.webgpu._watches import Watches
from kernelbook.ir._nodes import Site
from kernelbook.ir._program import Program

if TYPE_CHECKING:
    from kernelbook.backends.webgpu._painter import WgpuPainter
    from kernelbook.backends.webgpu._shaders import Shaders
    from kernelbook.frontends.wgsl._interface import Setup
    from kernelbook.frontends.wgsl._shader import Shader

_ANY_USE = "STORAGE|UNIFORM|INDEX|VERTEX|COPY_SRC|COPY_DST"
_ROW = 16
"""Buffers have whole rows, to which WGSL pads uniforms and most structs."""


class WgpuDriver(Driver):
    """A handle is a serial number, so nothing outside can use a buffer that is destroyed."""

    has_pipelines = submits_in_batches = True

    def __init__(self, adapter: Any) -> None:
        wanted, info = abilities.wanted_of(adapter), adapter.info
        self._device = device = open_device(adapter, wanted)
        is_software = info["adapter_type"] == "CPU"
        faults, ration = faults_of(info), ration_of(info)
        is_integrated = info["adapter_type"] != "DiscreteGPU"
        self.shares_host_memory = is_software or (faults.is_metal and is_integrated)
        self._queue = queue = Queue(
            device,
            ration.statements,
            submit_blocks=is_software,
            hides_timeouts=faults.is_metal,
            overtakes_draws=faults.is_gl and faults.is_llvmpipe,
        )
        self._timer = QueryTimer(
            device,
            queue,
            has_queries=abilities.TIMESTAMPS in wanted,
            inside_passes=abilities.STAMPS_IN_PASSES in wanted,
        )
        self.features = abilities.features_of(wanted)
        self.limits = abilities.limits_of(device.limits, is_software=is_software)
        if is_software:
            faults = faults._replace(cuts_loops_after=abilities.loop_limit(device, queue))
        self.generator = generator_for(
            faults,
            float_atomics=abilities.FLOAT_ATOMICS in wanted,
            forces_early_depth=abilities.EARLY_DEPTH in wanted,
        )
        self._buffers: dict[int, Any] = {}
        self._serials = itertools.count()
        self._garbage: list[int] = []
        self._watches = Watches(self._uncache)
        self._rig = Rig(device, queue, self._buffers, self._watches, faults, ration)
        understudy = Understudy("dx12", info["device"], [*wanted]) if faults.is_dx12 else None
        self._kernels = Kernels(self._rig, self.generator, self.limits, understudy)
        self._painter: WgpuPainter | None = None
        self._shaders: Shaders | None = None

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
                self._queue.flush()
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
        self._kernels.forget(handles)
        if self._shaders is not None:
            self._shaders.forget(handles)

    def _buffer(self, memory: Memory, *, writes: bool) -> Any:
        self._watches.touch([(memory.handle, writes)])
        return self._buffers[memory.handle]

    def upload(self, memory: Memory, host: Bytes) -> None:
        upload(self._queue, self._buffer(memory, writes=True), host)

    def download(self, memory: Memory, host: Bytes) -> None:
        download(self._queue, self._buffer(memory, writes=False), host)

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
            commands = commands_of(self._device, self._queue, steps, self._rig.ration.statements)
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

            self._painter = WgpuPainter(self._rig, self.generator, self._kernels)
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
        return self._kernels.compile(program, unit)

    def check_wgsl(self, shader: Shader) -> None:
        self._users_shaders().check(shader)

    def misreads_wgsl(self, shader: Shader, setup: Setup, translate: Translate) -> bool:
        return self._users_shaders().misreads(shader, setup, translate)

    def compile_wgsl(
        self, shader: Shader, setup: Setup, translate: Translate
    ) -> tuple[Callable[[Work], Run], list[Site]]:
        return self._users_shaders().compile(shader, setup, translate)

    def _users_shaders(self) -> Shaders:
        if self._shaders is None:
            # Python kernels need not wait for the WGSL front end to load.
            from kernelbook.backends.webgpu._shaders import Shaders

            self._shaders = Shaders(self._rig)
        return self._shaders
