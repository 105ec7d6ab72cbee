"""Makes Vulkan's devices like an Apple GPU under wgpu's Metal.

They are opened with its features and limits, so that wgpu's own validation enforces those. Their
timestamps are zero, and kernelbook takes all the precautions that it takes on Metal.
"""

import os

import pytest

FEATURES = {
    "shader-f16", "shader-int64", "subgroup", "subgroup-barrier", "timestamp-query",
    "float32-filterable", "bgra8unorm-storage", "texture-format16bit-norm",
    "texture-adapter-specific-format-features", "clip-distances", "dual-source-blending",
    "primitive-index", "vertex-writable-storage",
}  # fmt: skip
"""Without float atomics, which the oldest Macs lack and the usual run covers."""
MOST = {
    "max-storage-buffers-per-shader-stage": 8,
    "max-dynamic-storage-buffers-per-pipeline-layout": 4,
    "max-uniform-buffers-per-shader-stage": 12,
    "max-dynamic-uniform-buffers-per-pipeline-layout": 8,
    "max-samplers-per-shader-stage": 16,
    "max-compute-workgroup-storage-size": 32768,
    "max-compute-invocations-per-workgroup": 1024,
    "max-compute-workgroups-per-dimension": 65535,
    "max-texture-dimension-3d": 2048,
}


class Restricted:
    def __init__(self, adapter):
        self._adapter, self.info = getattr(adapter, "_adapter", adapter), adapter.info
        self.features = adapter.features & FEATURES

    def request_device_sync(self, required_features):
        limits = {name: min(most, self._adapter.limits[name]) for name, most in MOST.items()}
        limits["min-uniform-buffer-offset-alignment"] = 256
        return self._adapter.request_device_sync(
            required_features=required_features, required_limits=limits
        )


def is_asked_for():
    like = os.environ.get("KERNELBOOK_TEST_LIKE", "")
    if like not in ("", "apple"):
        raise pytest.UsageError(f"KERNELBOOK_TEST_LIKE can only be `apple`, not {like!r}")
    return bool(like)


def imitate(patch):
    """For the devices that are found from now on."""
    from wgpu.backends.wgpu_native._api import libf

    from kernelbook.backends.webgpu import _backend, _driver, _native, _watchdog

    adapters_of, faults_of = _backend.adapters_for, _driver.faults_of

    def zeroing(query_set, count, ticks):
        return lambda encoder: libf.wgpuCommandEncoderClearBuffer(
            encoder, ticks._internal, 0, 8 * count
        )

    zeroing.real = getattr(_native.resolving, "real", _native.resolving)
    patch.setattr(_backend, "adapters_for", lambda name: list(map(Restricted, adapters_of(name))))
    patch.setattr(_driver, "faults_of", lambda info: faults_of(info)._replace(is_metal=True))
    patch.setattr(_driver, "ration_of", lambda _: _watchdog.SMALL_GPU)
    patch.setattr(_native, "resolving", zeroing)
