"""Draws in a batch, and the render passes that they become, through wgpu's C library."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from wgpu.backends.wgpu_native._api import libf
from wgpu.backends.wgpu_native._ffi import ffi, lib

_WHOLE = 2**64 - 1


class Attachments(NamedTuple):
    """Views of textures."""

    colors: Sequence[Any]
    """A second is an echo of the depths."""
    depth: Any
    resolved: Sequence[Any] = ()
    """Where the means of the colours' samples go."""


class Drawing(NamedTuple):
    """It takes a dispatch's place in a batch."""

    target: Attachments
    pipeline: Any = None
    """None draws nothing."""
    group: Any = None
    """With one dynamic offset."""
    corners: int = 3
    instances: int = 1
    indices: Any = None
    arrays: Sequence[Any] = ()
    """Those that the rasteriser fetches from."""
    band: tuple[int, int, int, int] | None = None
    """The rectangle that it is confined to."""
    clear: Sequence[float] | None = None
    """The red, green, blue, alpha and depth that its target is given first."""
    repeats: Sequence[int] = ()
    """The offsets of other arguments, with each of which it is then drawn again."""


def cut_into_passes(entries: list[tuple[Any, int, Any]]) -> list[list[tuple[Any, int, Any]]]:
    parts: list[list[tuple[Any, int, Any]]] = []
    current = None
    for entry in entries:
        step = entry[0]
        target = step.target if type(step) is Drawing else None
        if not parts or target is not current or (target and (step.clear or step.band)):
            parts.append([])
        parts[-1].append(entry)
        current = target
    return parts


def encode_drawings(encoder: Any, entries: Sequence[tuple[Any, int, Any]], writes: Any) -> None:
    handle = _begin(encoder, entries[0][0], writes)
    offset, current, bound, fetched = ffi.new("uint32_t[1]"), None, None, None
    bind, draw_indexed = lib.wgpuRenderPassEncoderSetBindGroup, lib.wgpuRenderPassEncoderDrawIndexed
    for drawing, first, _ in entries:
        _, pipeline, group, corners, instances, indices, arrays, band, _, repeats = drawing
        if pipeline is None:
            continue
        if pipeline is not current:
            lib.wgpuRenderPassEncoderSetPipeline(handle, pipeline._internal)
            current = pipeline
        if arrays is not fetched:
            fetched = arrays
            for slot, array in enumerate(arrays):
                lib.wgpuRenderPassEncoderSetVertexBuffer(handle, slot, array._internal, 0, _WHOLE)
        if band is not None:
            lib.wgpuRenderPassEncoderSetScissorRect(handle, *band)
        if indices is not None and indices is not bound:
            kind, bound = lib.WGPUIndexFormat_Uint32, indices
            lib.wgpuRenderPassEncoderSetIndexBuffer(handle, bound._internal, kind, 0, _WHOLE)
        group = group._internal
        for offset[0] in (first, *repeats):
            bind(handle, 0, group, 1, offset)
            if indices is None:
                lib.wgpuRenderPassEncoderDraw(handle, corners, instances, 0, 0)
            else:
                draw_indexed(handle, corners, instances, 0, 0, 0)
    libf.wgpuRenderPassEncoderEnd(handle)
    lib.wgpuRenderPassEncoderRelease(handle)


def _begin(encoder: Any, first: Drawing, writes: Any) -> Any:
    target, clear = first.target, first.clear or (0,) * 5
    load, store = (
        lib.WGPULoadOp_Clear if first.clear else lib.WGPULoadOp_Load,
        lib.WGPUStoreOp_Store,
    )
    echo = tuple(struct.pack("<f", clear[4]))
    colors = ffi.new("WGPURenderPassColorAttachment[]", len(target.colors))
    for color, view, value in zip(colors, target.colors, (clear[:4], echo), strict=False):
        color.view, color.depthSlice, color.clearValue = view._internal, 0xFFFFFFFF, value
        color.loadOp, color.storeOp = load, store
    for color, view in zip(colors, target.resolved, strict=False):
        color.resolveTarget = view._internal
    depth = ffi.new("WGPURenderPassDepthStencilAttachment *")
    depth.view, depth.depthClearValue = target.depth._internal, clear[4]
    depth.depthLoadOp, depth.depthStoreOp = load, store
    descriptor = ffi.new("WGPURenderPassDescriptor *")
    descriptor.colorAttachmentCount, descriptor.colorAttachments = len(colors), colors
    descriptor.depthStencilAttachment, descriptor.timestampWrites = depth, writes
    return lib.wgpuCommandEncoderBeginRenderPass(encoder, descriptor)


def copying_out(texture: Any, buffer: Any, row_bytes: int, *, is_depth: bool) -> Any:
    """What encodes the copy of a whole texture. `row_bytes` is a multiple of 256."""
    source, to = ffi.new("WGPUTexelCopyTextureInfo *"), ffi.new("WGPUTexelCopyBufferInfo *")
    source.aspect = lib.WGPUTextureAspect_DepthOnly if is_depth else lib.WGPUTextureAspect_All
    to.layout.bytesPerRow, to.layout.rowsPerImage = row_bytes, texture.size[1]
    size = ffi.new("WGPUExtent3D *", list(texture.size))

    def encode(encoder: Any) -> None:
        source.texture, to.buffer = texture._internal, buffer._internal
        libf.wgpuCommandEncoderCopyTextureToBuffer(encoder, source, to, size)

    return encode
