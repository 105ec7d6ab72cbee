"""A wgpu instance for each API.

wgpu-py's own loads the drivers of every API, so that one which is broken would take all with it.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import _helpers
from wgpu.backends.wgpu_native._api import libf
from wgpu.backends.wgpu_native._ffi import ffi, lib
from wgpu.backends.wgpu_native._mappings import native_flags

_opening = threading.Lock()
_latest_devices: dict[Any, Any] = {}
"""An OpenGL adapter's devices share a context, in which the latest has bound its vertex array.
If that went with its device, the others would silently draw nothing."""


def extras_for(api: str) -> Any:
    extras = ffi.new("WGPUInstanceExtras *")
    extras.chain.sType = lib.WGPUSType_InstanceExtras
    extras.backends = native_flags[f"InstanceBackend.{api}"]
    return extras


def _instance(extras: Any) -> Any:
    descriptor = ffi.new("WGPUInstanceDescriptor *")
    descriptor.nextInChain = ffi.cast("WGPUChainedStruct *", extras)
    return libf.wgpuCreateInstance(descriptor)


def adapters_of(extras: Any) -> list[Any]:
    instance = _instance(extras)
    count = libf.wgpuInstanceEnumerateAdapters(instance, ffi.NULL, ffi.NULL)
    handles = ffi.new("WGPUAdapter[]", count)
    libf.wgpuInstanceEnumerateAdapters(instance, ffi.NULL, handles)
    adapters = [wgpu.gpu._create_adapter(handle) for handle in handles]
    # Their finalisers would fail aloud, late in Python's exit.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(tuple(adapters)))
    return adapters


@cache
def _empty_instance() -> Any:
    return _instance(extras_for("BrowserWebGPU"))


def open_device(adapter: Any, features: Iterable[str]) -> Any:
    """wgpu-py polls its own instance meanwhile, and would first make it if there were none."""
    with _opening:
        if lends := _helpers._the_instance is None:
            _helpers._the_instance = _empty_instance()
        try:
            device = adapter.request_device_sync(required_features=sorted(features))
            if adapter.info["backend_type"] == "OpenGL":
                _latest_devices[adapter] = device
            return device
        finally:
            if lends:
                _helpers._the_instance = None
