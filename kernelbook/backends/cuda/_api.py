"""Calls into NVIDIA's driver, with its status codes as exceptions."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver as cu

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Absent, DeviceLost

_OLDEST_DRIVER = 13000
_FAULTS = {
    700: "it used an address outside its arrays",
    702: "it ran for longer than the system allows a GPU with a display",
    710: "an assertion failed",
    714: "it overflowed its stack",
    715: "it met an illegal instruction",
    716: "it used a misaligned address",
    717: "it used an address in the wrong memory space",
    718: "it jumped to an invalid address",
    719: "it trapped, or used an invalid address",
}
"""After one of these, every call in the context fails."""


def raise_for(status: int) -> None:
    if not status:
        return
    name = cu.CUresult(status).name
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the GPU is out of memory")
    if status == cu.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU:
        raise Unsupported("this code was compiled for another GPU; leave out the option `-arch`")
    if status in _FAULTS:
        raise DeviceLost(
            f"{_FAULTS[status]} ({name})",
            "Every array on this GPU is lost, other libraries' too, and so is what the pending "
            "launches printed. Host data and the other backends are unharmed.\n"
            "To use the GPU again, restart Python: a reset cannot bring it back.",
        )
    raise RuntimeError(f"the CUDA driver reported {name}")


def call(function: Any, *args: Any) -> Any:
    status, *results = function(*args)
    raise_for(int(status))
    return results[0] if len(results) == 1 else results


def attribute(device: Any, name: str) -> int:
    key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(call(cu.cuDeviceGetAttribute, key, device))


def list_devices() -> list[tuple[Any, str, str]]:
    """Each device, its name and its kind."""
    try:
        (status,) = cu.cuInit(0)
    except (RuntimeError, OSError):
        raise Absent("no NVIDIA driver is installed; it needs one, and an NVIDIA GPU") from None
    if status or not call(cu.cuDeviceGetCount):
        raise Absent(f"the NVIDIA driver found no usable GPU ({status.name}); try `nvidia-smi`")
    if (version := call(cu.cuDriverGetVersion)) < _OLDEST_DRIVER:
        raise Absent(
            f"the NVIDIA driver is for CUDA {version // 1000}; install version 580 or newer, "
            "or use `vulkan`"
        )
    devices = [call(cu.cuDeviceGet, number) for number in range(call(cu.cuDeviceGetCount))]
    return [
        (
            device,
            call(cu.cuDeviceGetName, 256, device).split(b"\0")[0].decode(),
            "integrated" if attribute(device, "INTEGRATED") else "discrete",
        )
        for device in devices
    ]
