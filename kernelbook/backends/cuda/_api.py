"""Calls into NVIDIA's driver, with its status codes as exceptions."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Absent
from kernelbook.backends.cudalike._api import Api, error_for

_OLDEST_DRIVER = 13000
_MISMATCHES = 803, 804
"""The driver's library and its kernel module are of different versions."""


def raise_for(status: int) -> None:
    if not status:
        return
    if status == cu.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU:
        raise Unsupported("this code was compiled for another GPU; leave out the option `-arch`")
    if status == cu.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        raise Unsupported("the NVIDIA driver is older than NVRTC; update it, or use `vulkan`")
    raise error_for(status, cu.CUresult(status).name, "the CUDA driver")


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@cache
def api() -> Api:
    return Api(
        raise_for,
        create_stream=cu.cuStreamCreate,
        query_stream=cu.cuStreamQuery,
        synchronize_stream=cu.cuStreamSynchronize,
        synchronize_device=cu.cuCtxSynchronize,
        wait_for_event=cu.cuStreamWaitEvent,
        create_event=cu.cuEventCreate,
        record_event=cu.cuEventRecord,
        query_event=cu.cuEventQuery,
        synchronize_event=cu.cuEventSynchronize,
        time_between=cu.cuEventElapsedTime,
        destroy_event=cu.cuEventDestroy,
        allocate=cu.cuMemAlloc,
        allocate_pinned=cu.cuMemAllocHost,
        allocate_unified=cu.cuMemAllocManaged,
        free=cu.cuMemFree,
        free_pinned=cu.cuMemFreeHost,
        memory_info=cu.cuMemGetInfo,
        fill=cu.cuMemsetD8Async,
        upload=cu.cuMemcpyHtoDAsync,
        download=cu.cuMemcpyDtoHAsync,
        copy=cu.cuMemcpyDtoDAsync,
        load_module=cu.cuModuleLoadData,
        unload_module=cu.cuModuleUnload,
        get_function=cu.cuModuleGetFunction,
        get_global=cu.cuModuleGetGlobal,
        occupancy=cu.cuOccupancyMaxActiveBlocksPerMultiprocessor,
        begin_capture=lambda stream, mode: cu.cuStreamBeginCapture(
            stream, cu.CUstreamCaptureMode(mode)
        ),
        end_capture=cu.cuStreamEndCapture,
        instantiate=lambda graph: cu.cuGraphInstantiate(graph, 0),
        destroy_graph=cu.cuGraphDestroy,
        launch_graph=cu.cuGraphLaunch,
        destroy_executable=cu.cuGraphExecDestroy,
        bare_launch=_library().cuLaunchKernelEx,
        bare_record_event=_library().cuEventRecord,
        bare_time_between=_library().cuEventElapsedTime,
    )


def call(function: Any, *args: Any) -> Any:
    status, *results = function(*args)
    raise_for(int(status))
    return results[0] if len(results) == 1 else results


def attribute(device: Any, name: str) -> int:
    key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call(cu.cuDeviceGetAttribute, key, device))


def architecture_of(device: Any) -> int:
    major, minor = (attribute(device, f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
    return 10 * major + minor


def driver_version() -> int:
    """Or raises Absent. It does without the bindings, which cannot load an old driver at all."""
    version = ctypes.c_int()
    try:
        _library().cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        raise Absent("no NVIDIA driver is installed; it needs one, and an NVIDIA GPU") from None
    if 0 < version.value < _OLDEST_DRIVER:
        raise Absent(
            f"the NVIDIA driver is for CUDA {version.value // 1000}; install version 580 or newer, "
            "or use `vulkan`"
        )
    return version.value


def list_devices() -> list[tuple[Any, str, str]]:
    """Each device, its name and its kind."""
    driver_version()
    (status,) = cu.cuInit(0)
    if status in _MISMATCHES:
        raise Absent(
            f"the NVIDIA driver's parts are of different versions ({status.name}); restart the "
            "machine if it was just updated, or else reinstall it"
        )
    if status or not call(cu.cuDeviceGetCount):
        raise Absent(f"the NVIDIA driver found no usable GPU ({status.name}); try `nvidia-smi`")
    devices = [call(cu.cuDeviceGet, number) for number in range(call(cu.cuDeviceGetCount))]
    return [
        (
            device,
            call(cu.cuDeviceGetName, 256, device).split(b"\0")[0].decode(),
            "integrated" if attribute(device, "INTEGRATED") else "discrete",
        )
        for device in devices
    ]
