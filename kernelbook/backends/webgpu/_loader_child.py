"""A script that opens Vulkan and lists its devices, and prints how far it has come."""

import ctypes
import os
import sys

LIBRARY = "vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1"
_INSTANCE_CREATE_INFO, _STRUCT_BYTES = 1, 4096


def _say(text: str) -> None:
    os.write(1, f"\nkernelbook {text}\n".encode())


def _list_devices(vulkan: ctypes.CDLL) -> None:
    request, instance = (ctypes.c_uint32 * 16)(_INSTANCE_CREATE_INFO), ctypes.c_void_p()
    if vulkan.vkCreateInstance(request, None, ctypes.byref(instance)):
        return
    count, devices = ctypes.c_uint32(64), (ctypes.c_void_p * 64)()
    if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), devices) < 0:
        return
    for device in devices[: count.value]:
        properties = ctypes.create_string_buffer(_STRUCT_BYTES)
        vulkan.vkGetPhysicalDeviceProperties(ctypes.c_void_p(device), properties)


if __name__ == "__main__":
    _say("loading")
    try:
        _list_devices(ctypes.CDLL(LIBRARY))
    except (OSError, AttributeError) as error:
        # On Windows, ctypes turns a crash into an OSError.
        if not str(error).startswith("exception:"):
            _say(f"unloadable {' '.join(str(error).split())}")
        os._exit(1)
    _say("done")
    os._exit(0)
