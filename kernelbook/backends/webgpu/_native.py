"""The few calls that go past wgpu-py to its C library, for speed or to stay interruptible."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from wgpu import ShaderStage
from wgpu.backends.wgpu_native import GPUShaderModule
from wgpu.backends.wgpu_native._api import libf
from wgpu.backends.wgpu_native._ffi import ffi, lib

from kernelbook.backends._waiting import wait_until
from kernelbook.backends.webgpu._lifeline import Lifeline
from kernelbook.backends.webgpu._render_pass import Drawing, cut_into_passes, encode_drawings

Dispatch = tuple[Any, Any, tuple[int, ...]]
"""A pipeline, its bindings, and the groups along x, y and z.

The bindings are one bind group with one dynamic offset, or a tuple that has each bind group with
the number of its dynamic offsets. All of those are the offset of the dispatch's arguments.
"""
Encode = Callable[[Any], int | None]
"""Takes a command encoder, and gives the number of passes that it has added, if any."""


Entry = tuple[Any, int, Any]
"""A `Dispatch` or a `Drawing`, the offset of its arguments, and a label if it is to be timed."""
_NO_QUERY = 0xFFFFFFFF
_PASS, _OFFSET = ffi.typeof("WGPUComputePassDescriptor *"), ffi.typeof("uint32_t[1]")


class Stamps(NamedTuple):
    """Where a batch writes timestamps: the queries of each timed step's start and end."""

    query_set: Any
    queries: list[tuple[int, int]]
    inside_passes: bool
    """Then a step is a dispatch. Otherwise it is one of `passes_of`, which is slower."""


def shader_module(
    device: Any, source: str, *, clamp_indices: bool, count_loops: bool = False
) -> Any:
    """Our loops end by proof or by budget, and need not have the counter that wgpu can add."""
    checks = lib.WGPUShaderRuntimeChecks_BoundsChecks * clamp_indices
    checks |= lib.WGPUShaderRuntimeChecks_ForceLoopBounding * count_loops
    code = ffi.new("char[]", source.encode())
    text = ffi.new("WGPUShaderSourceWGSL *")
    text.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    text.code.data, text.code.length = code, len(code) - 1
    descriptor = ffi.new("WGPUShaderModuleDescriptor *")
    descriptor.nextInChain = ffi.cast("WGPUChainedStruct *", text)
    handle = libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, checks)
    return GPUShaderModule("", handle, device)


def group_layout(device: Any, kinds: dict[int, dict[str, Any]]) -> Any:
    entries = [{"binding": n, "visibility": ShaderStage.COMPUTE} | k for n, k in kinds.items()]
    return device.create_bind_group_layout(entries=entries)


def bind_group(device: Any, layout: Any, resources: Sequence[Any]) -> Any:
    entries = [{"binding": n, "resource": resource} for n, resource in enumerate(resources)]
    return device.create_bind_group(layout=layout, entries=entries)


def pipeline(device: Any, layouts: list[Any], stage: dict[str, Any]) -> Any:
    layout = device.create_pipeline_layout(bind_group_layouts=layouts)
    return device.create_compute_pipeline(layout=layout, compute=stage)


class Submitter:
    def __init__(self, device: Any, lifeline: Lifeline, receipt: Entry | None) -> None:
        """`receipt` ends each pass."""
        self._device, self._queue, self._lifeline = device, device.queue._internal, lifeline
        self._ending = [] if receipt is None else [receipt]
        self.passes = 0
        self.may_draw = False
        """Whether a batch can hold drawings."""
        self.fence: list[Entry] = []
        """What goes at either end of each run of passes, while some are timed."""

    def submit(self, batch: list[Entry], stamps: Stamps | None, more: Encode | None) -> None:
        """Submits and empties the batch in one step, which an interrupt neither loses nor repeats.

        wgpu-py's objects are avoided too, as an interrupt in their finalisers would be swallowed.
        """
        self._lifeline.call(partial(self._submit, batch, stamps, more))

    def _submit(self, batch: list[Entry], stamps: Stamps | None, more: Encode | None) -> None:
        encoder = lib.wgpuDeviceCreateCommandEncoder(self._device._internal, ffi.NULL)
        passes = self.encode(encoder, batch, stamps) if batch else 0
        if more is not None:
            passes += more(encoder) or 0
        # It raises the error of any command. Submitting those would abort the process.
        commands = [libf.wgpuCommandEncoderFinish(encoder, ffi.NULL)]
        del batch[:]
        self.passes += passes
        lib.wgpuQueueSubmit(self._queue, 1, commands)
        lib.wgpuCommandBufferRelease(commands[0])
        lib.wgpuCommandEncoderRelease(encoder)

    def encode(self, encoder: Any, batch: list[Entry], stamps: Stamps | None) -> int:
        """Returns the number of passes."""
        if stamps is None or stamps.inside_passes:
            return self._encode_run(encoder, batch, None, stamps)
        queries, passes = iter(stamps.queries), 0
        for run in passes_of(batch):
            timed = None if run[0][2] is None else (stamps.query_set, *next(queries))
            passes += self._encode_run(encoder, self.fence + run + self.fence, timed, None)
        return passes

    def _encode_run(
        self,
        encoder: Any,
        run: list[Entry],
        timed: tuple[Any, int, int] | None,
        inside: Stamps | None,
    ) -> int:
        """`timed`: a query set, and the queries of the run's start and end."""
        parts = cut_into_passes(run) if self.may_draw else [run]
        for part in parts:
            writes, is_first, is_last = ffi.NULL, part is parts[0], part is parts[-1]
            if timed and (is_first or is_last):
                writes = ffi.new("WGPUPassTimestampWrites *")
                writes.querySet = timed[0]._internal
                writes.beginningOfPassWriteIndex = timed[1] if is_first else _NO_QUERY
                writes.endOfPassWriteIndex = timed[2] if is_last else _NO_QUERY
            if type(part[0][0]) is not Drawing:
                _encode_pass(encoder, part + self._ending, writes, inside)
                continue
            encode_drawings(encoder, part, writes)
            if self._ending:
                _encode_pass(encoder, self._ending, ffi.NULL, None)
        return len(parts)


def passes_of(batch: list[Entry]) -> list[list[Entry]]:
    """The runs of dispatches that have one label."""
    return [list(run) for _, run in itertools.groupby(batch, lambda entry: id(entry[2]))]


def _encode_pass(encoder: Any, batch: list[Entry], writes: Any, inside: Stamps | None) -> None:
    descriptor = ffi.new(_PASS, {"timestampWrites": writes}) if writes else ffi.NULL
    handle, current = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor), None
    offset = ffi.new(_OFFSET)
    bind = lib.wgpuComputePassEncoderSetBindGroup
    dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
    stamp = lib.wgpuComputePassEncoderWriteTimestamp
    queries, written = iter(inside.queries if inside else ()), -1
    for (pipeline, group, (x, y, z)), offset[0], label in batch:
        if pipeline is not current:
            lib.wgpuComputePassEncoderSetPipeline(handle, pipeline._internal)
            current = pipeline
        if type(group) is tuple:
            for number, (each, count) in enumerate(group):
                offsets = offset if count < 2 else [offset[0]] * count
                bind(handle, number, each._internal, count, offsets)
        else:
            bind(handle, 0, group._internal, 1, offset)
        if inside is None or label is None:
            dispatch(handle, x, y, z)
            continue
        start, end = next(queries)
        if start != written:
            stamp(handle, inside.query_set._internal, start)
        dispatch(handle, x, y, z)
        stamp(handle, inside.query_set._internal, written := end)
    lib.wgpuComputePassEncoderEnd(handle)
    lib.wgpuComputePassEncoderRelease(handle)


def copying(source: Any, start: int, to: Any, size: int, at: int = 0) -> Encode:
    copy = lib.wgpuCommandEncoderCopyBufferToBuffer
    return lambda encoder: copy(encoder, source._internal, start, to._internal, at, size)


def write(device: Any, buffer: Any, start: int, data: bytearray) -> None:
    queue = device.queue._internal
    libf.wgpuQueueWriteBuffer(queue, buffer._internal, start, ffi.from_buffer(data), len(data))


def clearing(buffer: Any) -> Encode:
    clear = libf.wgpuCommandEncoderClearBuffer
    return lambda encoder: clear(encoder, buffer._internal, 0, buffer.size)


def resolving(query_set: Any, count: int, ticks: Any) -> Encode:
    resolve = libf.wgpuCommandEncoderResolveQuerySet
    return lambda encoder: resolve(encoder, query_set._internal, 0, count, ticks._internal, 0)


class Completion:
    """Tells whether submitted work is done, which the result of a poll does not.

    The callbacks are methods of lists. Python code in their place would swallow an interrupt.
    """

    def __init__(self, device: Any, lifeline: Lifeline, *, is_software: bool) -> None:
        self._lifeline, self._device, self._is_software = lifeline, device, is_software
        # Never a blocking poll: on Metal that sleeps by milliseconds, or for ever after a timeout.
        self._look = partial(libf.wgpuDevicePoll, device._internal, False, ffi.NULL)
        self._outstanding: list[None] = []
        self._statuses: list[int] = []
        self._callbacks = [
            ffi.callback("void()", self._outstanding.pop),
            ffi.callback("void(int)", self._statuses.append),
        ]
        self._done = _request("WGPUQueueWorkDone", self._callbacks[0])
        self._mapped = _request("WGPUBufferMap", self._callbacks[1])
        # wgpu calls those that are outstanding when the device goes, even as Python exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._callbacks))

    def wait(self) -> None:
        self._ask()
        wait_until(self._poll, shares_cores=self._is_software)

    def _ask(self) -> None:
        queue, request = self._device.queue._internal, self._done[0]
        # No call lies between the two, so no interrupt can leave the count wrong.
        self._outstanding += [None]
        lib.wgpuQueueOnSubmittedWorkDone(queue, request)

    def is_reached(self) -> bool:
        """Whether all that was submitted is done."""
        self._ask()
        return self._poll()

    def _poll(self) -> bool:
        self._lifeline.call(self._look)
        if self._outstanding:
            return False
        self._lifeline.note_idle()
        return True

    def ask_to_map(self, staging: Any, size: int) -> None:
        """The poll that finds its last submit done maps it. After an interrupt, give it up."""
        self._statuses.clear()
        libf.wgpuBufferMapAsync(staging._internal, lib.WGPUMapMode_Read, 0, size, self._mapped[0])

    def mapped(self, staging: Any, size: int) -> Any:
        """The queue must be idle. A buffer that was given up may have left a status too."""
        while not self._statuses:
            wait_until(self._poll)
        if lib.WGPUMapAsyncStatus_Success not in self._statuses:
            self._lifeline.lose()
        return ffi.buffer(lib.wgpuBufferGetConstMappedRange(staging._internal, 0, size), size)


def unmap(staging: Any) -> None:
    libf.wgpuBufferUnmap(staging._internal)


def _request(kind: str, callback: Any) -> Any:
    request = ffi.new(f"{kind}CallbackInfo *")
    request.mode = lib.WGPUCallbackMode_AllowProcessEvents
    request.callback = ffi.cast(f"{kind}Callback", callback)
    return request


def timestamp_nanoseconds(device: Any) -> float:
    return float(libf.wgpuQueueGetTimestampPeriod(device.queue._internal))
