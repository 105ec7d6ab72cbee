"""What the Jupyter kernel's process holds. The readings are taken inside it."""

import gc
import os
import sys
from pathlib import Path

import kernelbook as kb

MEMORY = "resident memory"
MOST_GROWTH = {
    "threads": (1, "threads"),
    "open files": (1, "files"),
    "memory maps": (50, "maps"),
    MEMORY: (20, "MB"),
    "Python objects": (20_000, "objects"),
    "device memory": (1, "MB"),
    "GPU memory in use": (20, "MB"),
    "widgets": (1, "widgets"),
}
"""In 1,000 edits. Readings are not exactly level: a view or a compiler may be in mid-frame."""


def read_gauges(backends: list[str]) -> dict[str, float]:
    gc.collect()
    process = Path("/proc/self")
    pages = int((process / "statm").read_text().split()[1])
    uses = [kb.device(backend).memory() for backend in backends]
    readings = {
        "threads": len(os.listdir(process / "task")),
        "open files": len(os.listdir(process / "fd")),
        "memory maps": (process / "maps").read_text().count("\n"),
        MEMORY: pages * os.sysconf("SC_PAGE_SIZE") / 1e6,
        "Python objects": len(gc.get_objects()),
        "device memory": sum(use.bytes for use in uses) / 1e6,
    }
    if told := [use.total - use.free for use in uses if use.total is not None]:
        readings["GPU memory in use"] = sum(told) / 1e6
    if widgets := sys.modules.get("ipywidgets.widgets.widget"):
        readings["widgets"] = len(widgets._instances)
    return readings
