"""What the Jupyter kernel's process holds. The readings are taken inside it."""

import ctypes
import gc
import os
import sys
from pathlib import Path

import kernelbook as kb


class _Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = [("figures", ctypes.c_size_t * 10)]

    @property
    def bytes_in_use(self) -> int:
        mapped, in_arenas = self.figures[4], self.figures[7]
        return mapped + in_arenas


def read_gauges(backends: list[str]) -> dict[str, float]:
    gc.collect()
    process = Path("/proc/self")
    pages = int((process / "statm").read_text().split()[1])
    uses = [kb.device(backend).memory() for backend in backends]
    readings = {
        "threads": len(os.listdir(process / "task")),
        "open files": len(os.listdir(process / "fd")),
        "memory maps": (process / "maps").read_text().count("\n"),
        "resident memory": pages * os.sysconf("SC_PAGE_SIZE") / 1e6,
        "Python objects": len(gc.get_objects()),
        "device memory": sum(use.bytes for use in uses) / 1e6,
    }
    if mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None):
        mallinfo.restype = _Heap
        readings["C heap in use"] = mallinfo().bytes_in_use / 1e6
    if told := [use.total - use.free for use in uses if use.total is not None]:
        readings["GPU memory in use"] = sum(told) / 1e6
    if widgets := sys.modules.get("ipywidgets.widgets.widget"):
        readings["widgets"] = len(widgets._instances)
    return readings
