"""Counts the passes that ran to their end.

When macOS ends a command buffer, wgpu takes it for complete, and results are silently missing.
"""

from __future__ import annotations

from typing import Any

import wgpu

from kernelbook.backends.webgpu import _native

SOURCE = """
@group(0) @binding(0) var<storage, read_write> passes: u32;
@compute @workgroup_size(1) fn main() { passes += 1u; }"""


class Receipts:
    def __init__(self, device: Any) -> None:
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
        self.counter = device.create_buffer(size=4, usage=usage)
        layout = _native.group_layout(device, {0: {"buffer": {"type": "storage"}}})
        module = _native.shader_module(device, SOURCE, clamp_indices=False)
        entries = [{"binding": 0, "resource": {"buffer": self.counter}}]
        group = device.create_bind_group(layout=layout, entries=entries)
        pipeline = _native.pipeline(device, [layout], {"module": module})
        self.entry: _native.Entry = ((pipeline, ((group, 0),), (1, 1, 1)), 0, None)
        """It goes last in each pass, as each has a command buffer of its own."""
