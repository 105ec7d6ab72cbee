"""The few calls that go past wgpu-py to its C library, for speed or to stay interruptible."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wgpu.backends.wgpu_native import GPUShaderModule
from wgpu.backends.wgpu_native._api import libf
from wgpu.backends.wgpu_native._ffi import ffi, lib

from kernelbook.backends._contract import Bytes

Dispatch = tuple[Any, Any, tuple[int, ...]]
"""A pipeline, a bind group, and the groups along x, y and z."""


def shader_module(device: Any, source: str, *, clamp_indices: bool) -> Any:
    """Without the counter that wgpu adds to every loop, as ours end by proof or by budget."""
    code = ffi.new("char[]", source.encode())
    text = ffi.new("WGPUShaderSourceWGSL *")
    text.chain.sType = lib.WGPUSType_ShaderSourceWGSL
    text.code.data, text.code.length = code, len(code) - 1
    descriptor = ffi.new("WGPUShaderModuleDescriptor *")
    descriptor.nextInChain = ffi.cast("WGPUChainedStruct *", text)
    handle = libf.wgpuDeviceCreateShaderModuleTrusted(
        device._internal, descriptor, int(clamp_indices)
    )
    return GPUShaderModule("", handle, device)


def encode(compute_pass: Any, batch: Sequence[Dispatch], offsets: Sequence[int]) -> None:
    """Mistakes are raised when the encoder finishes, before anything is submitted."""
    handle, current = compute_pass._internal, None
    offset = ffi.new("uint32_t[1]")
    bind, dispatch = (
        lib.wgpuComputePassEncoderSetBindGroup,
        lib.wgpuComputePassEncoderDispatchWorkgroups,
    )
    for (pipeline, group, (x, y, z)), offset[0] in zip(batch, offsets, strict=True):
        if pipeline is not current:
            lib.wgpuComputePassEncoderSetPipeline(handle, pipeline._internal)
            current = pipeline
        bind(handle, 0, group._internal, 1, offset)
        dispatch(handle, x, y, z)


def is_idle(device: Any) -> bool:
    return bool(libf.wgpuDevicePoll(device._internal, False, ffi.NULL))


def timestamp_nanoseconds(device: Any) -> float:
    return float(libf.wgpuQueueGetTimestampPeriod(device.queue._internal))


@ffi.callback("void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)")  # type: ignore[untyped-decorator]
def _note_status(status: int, _message: Any, cell: Any, _unused: Any) -> None:
    ffi.cast("int *", cell)[0] = status


def read_back(device: Any, staging: Any, host: Bytes) -> None:
    """The queue must be idle. If this raises, the buffer may still be mapped."""
    size, status = len(host) + -len(host) % 4, ffi.new("int *")
    request = ffi.new("WGPUBufferMapCallbackInfo *")
    request.mode, request.callback = lib.WGPUCallbackMode_AllowProcessEvents, _note_status
    request.userdata1 = status
    try:
        lib.wgpuBufferMapAsync(staging._internal, lib.WGPUMapMode_Read, 0, size, request[0])
    finally:
        # The callback writes into `status`, so it has to run before that is freed.
        lib.wgpuDevicePoll(device._internal, True, ffi.NULL)
    if status[0] != lib.WGPUMapAsyncStatus_Success:
        raise RuntimeError("the device could not be read; it may have been lost. Try `reset()`.")
    ffi.memmove(host, lib.wgpuBufferGetConstMappedRange(staging._internal, 0, size), len(host))
    libf.wgpuBufferUnmap(staging._internal)
