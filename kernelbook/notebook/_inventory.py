"""The devices and their memory as JSON. Nothing here opens a device or waits for one."""

from __future__ import annotations

import os
from typing import Any

from kernelbook._errors import BackendUnavailable
from kernelbook.backends import _registry as registry
from kernelbook.notebook._output import size_in_bytes
from kernelbook.runtime import _discovery as discovery
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device, opened
from kernelbook.runtime._pool import Lease
from kernelbook.runtime._scope import default_device, latest_use
from kernelbook.runtime._shortage import names_by_memory

_MOST_ARRAYS = 20


def default() -> dict[str, Any]:
    """It loads no driver: a later cell may still want to set `CUDA_VISIBLE_DEVICES`, or to fork."""
    asked_for = os.environ.get("KERNELBOOK_BACKEND") or "auto"
    if latest_use() is None and _needs_a_search(asked_for):
        return {"label": asked_for}
    try:
        device = default_device()
    except BackendUnavailable as error:
        return {"label": asked_for, "problem": str(error)}
    return {"label": device.backend, "device": _described(device)}


def _needs_a_search(backends: str) -> bool:
    try:
        names = discovery.backend_names(backends)
    except BackendUnavailable:
        return False
    for name in names:
        for backend in registry.NAMES if name == "auto" else [name]:
            if (found := discovery._found.get(backend)) is None:
                return True
            kinds = set() if isinstance(found, str) else {device.kind for device in found}
            if kinds & {*discovery._HARDWARE, "cpu"} if name == "auto" else kinds:
                return False
    return not discovery._found.keys() >= set(registry.NAMES)  # The error lists what works.


def devices() -> dict[str, Any]:
    found = {backend: discovery.survey(backend) for backend in registry.NAMES}
    return {
        "present": [_described(device) for device in discovery.devices()],
        "missing": [{"backend": b, "why": why} for b, why in found.items() if isinstance(why, str)],
    }


def _described(device: Device) -> dict[str, Any]:
    number = discovery._devices_of(device.backend).index(device)
    return {"backend": device.backend, "number": number, "name": device.name, "kind": device.kind}


def memory(variables: dict[str, Any]) -> list[dict[str, Any]]:
    names = names_by_memory(variables)
    connections = (device._open for device in sorted(opened.copy(), key=repr))
    return [_usage(connection, names) for connection in connections if connection is not None]


def _usage(connection: Connection, names: dict[Lease, list[str]]) -> dict[str, Any]:
    arrays = connection.pool.arrays()
    return {
        "device": _described(connection.device),
        "arrays": len(arrays),
        "size": size_in_bytes(sum(memory.nbytes for memory, _ in arrays)),
        "capacity": _capacity(connection),
        "largest": [
            {
                "names": names[memory],
                "shape": str(layout.shape),
                "dtype": "struct" if layout.dtype.names else str(layout.dtype),
                "size": size_in_bytes(memory.nbytes),
            }
            for memory, layout in arrays[:_MOST_ARRAYS]
        ],
    }


def _capacity(connection: Connection) -> dict[str, Any] | None:
    """The device's own figures, if it tells them and no launch is holding it."""
    if not connection.lock.acquire(blocking=False):
        return None
    try:
        figures = connection.driver.capacity() if connection.is_open else None
    except RuntimeError:  # A fault has broken the device, which its next use will report.
        return None
    finally:
        connection.lock.release()
    if figures is None:
        return None
    free, total = figures
    return {"free": size_in_bytes(free), "total": size_in_bytes(total), "used": 1 - free / total}
