"""Calls into AMD's runtime, with its status codes as exceptions."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from kernelbook.backends._contract import Absent
from kernelbook.backends.cudalike._api import Api, error_for
from kernelbook.backends.hip._libraries import Library, Out, Signatures

CONSTANTS = {
    "hipDeviceAttributeIntegrated": 16,
    "hipDeviceAttributeMultiprocessorCount": 63,
    "hipDeviceAttributeMaxSharedMemoryPerBlock": 74,
    "hipDeviceAttributeWarpSize": 87,
    "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": 0,
    "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": 1,
    "hipHostMallocMapped": 2,
    "hipHostMallocCoherent": 0x40000000,
}
_DRIVER_FILE = "/dev/kfd"


class Properties(ctypes.Structure):
    """`hipDeviceProp_tR0600`, the only place that names an architecture."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("between", c_uint64 * 113),
        ("gcnArchName", ctypes.c_char * 256),
        ("after", c_uint64 * 7),
    )


_NEW = Out(c_void_p)
_COPY = c_void_p, c_void_p, c_size_t, c_void_p
_LAUNCH = c_void_p, *[c_uint] * 7, c_void_p, c_void_p
SIGNATURES: Signatures = {
    "hipGetDeviceCount": (Out(c_int),),
    "hipGetDevicePropertiesR0600": (Out(Properties), c_int),
    "hipDeviceGetAttribute": (Out(c_int), c_int, c_int),
    "hipDeviceTotalMem": (Out(c_size_t), c_int),
    "hipSetDevice": (c_int,),
    "hipDeviceSynchronize": (),
    "hipStreamCreateWithFlags": (_NEW, c_uint),
    "hipStreamQuery": (c_void_p,),
    "hipStreamSynchronize": (c_void_p,),
    "hipStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "hipEventCreateWithFlags": (_NEW, c_uint),
    "hipEventRecord": (c_void_p, c_void_p),
    "hipEventQuery": (c_void_p,),
    "hipEventSynchronize": (c_void_p,),
    "hipEventElapsedTime": (Out(c_float), c_void_p, c_void_p),
    "hipEventDestroy": (c_void_p,),
    "hipMalloc": (_NEW, c_size_t),
    "hipHostMalloc": (_NEW, c_size_t, c_uint),
    "hipMallocManaged": (_NEW, c_size_t, c_uint),
    "hipFree": (c_void_p,),
    "hipHostFree": (c_void_p,),
    "hipMemGetInfo": (Out(c_size_t), Out(c_size_t)),
    "hipMemsetD8Async": (c_void_p, c_ubyte, c_size_t, c_void_p),
    "hipMemcpyHtoDAsync": _COPY,
    "hipMemcpyDtoHAsync": _COPY,
    "hipMemcpyDtoDAsync": _COPY,
    "hipModuleLoadData": (_NEW, c_void_p),
    "hipModuleUnload": (c_void_p,),
    "hipModuleGetFunction": (_NEW, c_void_p, c_char_p),
    "hipModuleGetGlobal": (_NEW, Out(c_size_t), c_void_p, c_char_p),
    "hipFuncGetAttribute": (Out(c_int), c_int, c_void_p),
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor": (Out(c_int), c_void_p, c_int, c_size_t),
    "hipStreamBeginCapture": (c_void_p, c_int),
    "hipStreamEndCapture": (c_void_p, _NEW),
    "hipGraphInstantiate": (_NEW, c_void_p, c_void_p, c_char_p, c_size_t),
    "hipGraphDestroy": (c_void_p,),
    "hipGraphLaunch": (c_void_p, c_void_p),
    "hipGraphExecDestroy": (c_void_p,),
    # `launch.ll` calls these two.
    "hipModuleLaunchKernel": (*_LAUNCH, c_void_p),
    "hipModuleLaunchCooperativeKernel": _LAUNCH,
}


@cache
def runtime() -> Library:
    return Library("amdhip64", SIGNATURES)


def _name_of(status: int) -> str:
    name = ctypes.CFUNCTYPE(c_char_p, c_int)(("hipGetErrorName", runtime().bare))
    return str(name(status).decode())


def raise_for(status: int) -> None:
    if status:
        raise error_for(status, _name_of(status), "the HIP runtime")


def _result(outcome: tuple[int, Any]) -> Any:
    raise_for(outcome[0])
    return outcome[1]


def attribute(device: int, name: str) -> int:
    key = CONSTANTS[f"hipDeviceAttribute{name}"]
    return int(_result(runtime().hipDeviceGetAttribute(key, device)))


def function_attribute(function: int, name: str) -> int:
    key = CONSTANTS[f"HIP_FUNC_ATTRIBUTE_{name}"]
    return int(_result(runtime().hipFuncGetAttribute(key, function)))


def _launch_function() -> Any:
    from kernelbook.backends import _jit  # Listing devices needs no LLVM.

    template = Template(Path(__file__).with_name("launch.ll").read_text())
    lent = {name: _jit.lend_function(name, runtime().bare) for name in template.get_identifiers()}
    code = _jit.Library(template.substitute(lent))
    function: Any = ctypes.CFUNCTYPE(c_int, *[c_void_p] * 4)(code.address("launch"))
    function.code = code
    return function


@cache
def api() -> Api:
    hip = runtime()
    # Only coherent memory shows a running kernel what the host has written since it began.
    pinned = CONSTANTS["hipHostMallocMapped"] | CONSTANTS["hipHostMallocCoherent"]
    return Api(
        raise_for,
        create_stream=hip.hipStreamCreateWithFlags,
        query_stream=hip.hipStreamQuery,
        synchronize_stream=hip.hipStreamSynchronize,
        synchronize_device=hip.hipDeviceSynchronize,
        wait_for_event=hip.hipStreamWaitEvent,
        create_event=hip.hipEventCreateWithFlags,
        record_event=hip.hipEventRecord,
        query_event=hip.hipEventQuery,
        synchronize_event=hip.hipEventSynchronize,
        time_between=hip.hipEventElapsedTime,
        destroy_event=hip.hipEventDestroy,
        allocate=hip.hipMalloc,
        allocate_pinned=lambda nbytes: hip.hipHostMalloc(nbytes, pinned),
        allocate_unified=hip.hipMallocManaged,
        free=hip.hipFree,
        free_pinned=hip.hipHostFree,
        memory_info=hip.hipMemGetInfo,
        fill=hip.hipMemsetD8Async,
        upload=hip.hipMemcpyHtoDAsync,
        download=hip.hipMemcpyDtoHAsync,
        copy=hip.hipMemcpyDtoDAsync,
        load_module=hip.hipModuleLoadData,
        unload_module=hip.hipModuleUnload,
        get_function=hip.hipModuleGetFunction,
        get_global=hip.hipModuleGetGlobal,
        occupancy=hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
        begin_capture=hip.hipStreamBeginCapture,
        end_capture=hip.hipStreamEndCapture,
        instantiate=lambda graph: hip.hipGraphInstantiate(graph, None, None, 0),
        destroy_graph=hip.hipGraphDestroy,
        launch_graph=hip.hipGraphLaunch,
        destroy_executable=hip.hipGraphExecDestroy,
        bare_launch=_launch_function(),
        bare_record_event=hip.bare["hipEventRecord"],
        bare_time_between=hip.bare["hipEventElapsedTime"],
    )


class Gpu(NamedTuple):
    number: int
    name: str
    architecture: str
    is_integrated: bool


def list_devices() -> list[Gpu]:
    status, count = runtime().hipGetDeviceCount()
    if status or not count:
        raise Absent(f"ROCm found no usable GPU ({_name_of(status)}); {_why_none()}")
    return [_described(number) for number in range(count)]


def _described(number: int) -> Gpu:
    properties = _result(runtime().hipGetDevicePropertiesR0600(number))
    # Code for a plain `gfx90a` loads whatever the settings in `gfx90a:sramecc+:xnack-` are.
    architecture = properties.gcnArchName.decode(errors="replace").partition(":")[0]
    name = properties.name.decode(errors="replace").strip() or "AMD GPU"
    return Gpu(number, name, architecture, bool(attribute(number, "Integrated")))


def _why_none() -> str:
    if sys.platform == "linux" and not os.path.exists(_DRIVER_FILE):
        return "it needs an AMD GPU and the amdgpu driver, which also runs `vulkan`"
    if sys.platform == "linux" and not os.access(_DRIVER_FILE, os.R_OK | os.W_OK):
        return f"join the group that owns {_DRIVER_FILE}, usually `render`, and log in again"
    return "try `rocminfo`, check HIP_VISIBLE_DEVICES, or use `vulkan`"
