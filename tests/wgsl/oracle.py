"""Runs a shader in plain wgpu-py, with none of kernelbook's code, as the expected result."""

import functools
import os
import re

import numpy as np
import pytest

import kernelbook as kb

_BINDING = re.compile(r"@group\((\d+)\)\s*@binding\((\d+)\)\s*var\s*<\s*(\w+)([^>]*)>\s*(\w+)")
_FEATURES = {"shader-f16", "shader-f64", "shader-int64", "subgroup"}


@functools.cache
def plain_device():
    """For tests that need more than buffers."""
    import wgpu

    try:
        kb.device("vulkan")
    except kb.BackendUnavailable as reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
    adapters = wgpu.gpu.enumerate_adapters_sync()
    adapter = next(each for each in adapters if each.info["backend_type"] == "Vulkan")
    return adapter.request_device_sync(required_features=sorted(_FEATURES & adapter.features))


def on_wgpu(text, groups, arrays, entry="main", constants=None):
    """What becomes of `arrays`, whose bytes have to be in WGSL's layout already."""
    import wgpu

    device, usage = plain_device(), wgpu.BufferUsage
    buffers, entries, layouts = {}, {}, {}
    for group, binding, space, access, name in _BINDING.findall(text):
        if name not in arrays:
            continue
        flags = usage.STORAGE | usage.UNIFORM | usage.COPY_SRC
        buffers[name] = device.create_buffer_with_data(data=arrays[name].tobytes(), usage=flags)
        kind = space if space == "uniform" or "write" in access else "read-only-storage"
        slot = {"binding": int(binding)}
        entries.setdefault(int(group), []).append(slot | {"resource": {"buffer": buffers[name]}})
        layout = {"visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
        layouts.setdefault(int(group), []).append(slot | layout)
    made = [
        device.create_bind_group_layout(entries=layouts.get(group, []))
        for group in range(max(layouts) + 1)
    ]
    module = device.create_shader_module(code=text.replace("enable subgroups;", ""))
    pipeline = device.create_compute_pipeline(
        layout=device.create_pipeline_layout(bind_group_layouts=made),
        compute={"module": module, "entry_point": entry, "constants": constants or {}},
    )
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    for group, layout in enumerate(made):
        bound = device.create_bind_group(layout=layout, entries=entries.get(group, []))
        compute.set_bind_group(group, bound)
    compute.dispatch_workgroups(*np.atleast_1d(groups).tolist())
    compute.end()
    device.queue.submit([encoder.finish()])
    return {
        name: np.frombuffer(
            device.queue.read_buffer(buffer), arrays[name].dtype, arrays[name].size
        ).reshape(arrays[name].shape)
        for name, buffer in buffers.items()
    }


def on_ours(text, groups, arrays, entry="main", constants=None):
    """Likewise, on the current device."""
    copies = {name: array.copy() for name, array in arrays.items()}
    getattr(kb.wgsl(text), entry).groups[groups](**copies, **(constants or {}))
    return copies


def agrees_with_wgpu(text, groups, *, entry="main", constants=None, rtol=1e-5, atol=1e-6, **arrays):
    """Asserts that it does on the current device, and returns the arrays as they then are."""
    expected = on_wgpu(text, groups, arrays, entry, constants)
    found = on_ours(text, groups, arrays, entry, constants)
    for name in arrays:
        _assert_same(found[name], expected[name], name, rtol, atol)
    return found


def _assert_same(found, expected, name, rtol, atol):
    for field in found.dtype.names or ():
        _assert_same(found[field], expected[field], f"{name}.{field}", rtol, atol)
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol, atol, err_msg=name)
    elif not found.dtype.names:
        np.testing.assert_array_equal(found, expected, err_msg=name)
