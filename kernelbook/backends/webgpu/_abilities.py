"""What a device is asked for, and what it turns out to be capable of."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelbook.backends._contract import Limits
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._queue import Queue

_FEATURES = {
    "shader-f16": "f16", "shader-f64": "f64", "shader-int64": "i64",
    "shader-int64-atomic-all-ops": "atomics64", "subgroup": "subgroups",
}  # fmt: skip
FLOAT_ATOMICS = "shader-float32-atomic"
TIMESTAMPS, STAMPS_IN_PASSES = "timestamp-query", "timestamp-query-inside-passes"
_SHADER_FEATURES = {
    "float32-filterable", "bgra8unorm-storage", "texture-format16bit-norm", "subgroup-barrier",
    "texture-adapter-specific-format-features", "shader-int64-atomic-min-max",
    # Only so that vertex and fragment functions in the same text are valid.
    "clip-distances", "dual-source-blending", "primitive-index",
}  # fmt: skip
"""What users' shaders may need, beyond what our own do."""
EARLY_DEPTH = "shader-early-depth-test"
_DRAWING_FEATURES = {EARLY_DEPTH, "float32-blendable", "vertex-writable-storage"}
_PROBE_TRIPS = 100_000
_PROBE = """
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1) fn main() {
    var trips = 0u;
    loop { trips += 1u; if (trips >= words[0]) { break; } }
    words[0] = trips;
}"""


def wanted_of(adapter: Any) -> set[str]:
    """Of the features that it has, by wgpu's names."""
    ours = {*_FEATURES, FLOAT_ATOMICS, TIMESTAMPS, STAMPS_IN_PASSES}
    wanted: set[str] = adapter.features & (ours | _SHADER_FEATURES | _DRAWING_FEATURES)
    if adapter.info["backend_type"] == "D3D12":
        wanted -= {"shader-f64"}  # naga leaves the bitcasts of doubles out of HLSL.
    return wanted


def features_of(wanted: set[str]) -> frozenset[str]:
    return frozenset(ours for theirs, ours in _FEATURES.items() if theirs in wanted)


def limits_of(limits: Mapping[str, int], *, is_software: bool) -> Limits:
    return Limits(
        min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 2**31 - 16),
        min(
            limits["max-compute-invocations-per-workgroup"],
            limits["max-compute-workgroup-size-x"],
        ),
        limits["max-compute-workgroup-storage-size"] - 16,  # Long loops may need a word.
        # lavapipe takes minutes to compile a larger one, and NVIDIA's driver fails at 16 KiB.
        (1 if is_software else 4) << 10,
        min(limits["max-storage-buffers-per-shader-stage"] - 1, 256),  # And the mailbox a binding.
        4096,
        limits["max-compute-workgroups-per-dimension"],
    )


def loop_limit(device: Any, queue: Queue) -> int | None:
    """The iterations after which the driver ends a thread's loops, if it does."""
    words = np.array([_PROBE_TRIPS], np.uint32)
    buffer = device.create_buffer_with_data(data=words, usage="STORAGE|COPY_SRC")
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
    queue.read(buffer, words.view(np.uint8))
    # The optimiser peels off one iteration, which the driver does not count.
    return int(words[0]) - 1 if words[0] < _PROBE_TRIPS else None
