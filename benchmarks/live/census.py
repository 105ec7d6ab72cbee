"""What a process holds, and how much that has grown."""

import gc
import math
import os
import sys
import threading
from pathlib import Path

import kernelbook as kb
from benchmarks.row import Figure, Row
from benchmarks.workload import AbsentError

Census = dict[str, int]
_RESIDENT = "resident bytes"
_MOST_MEGABYTES = 8
"""Flat, but for what the allocators keep in hand."""
_SPARE_PICTURES = 4
"""A view makes another 8-bit picture whenever all that it has are on their way, which is chance."""


def take_census(device: kb.Device) -> Census:
    gc.collect()
    census = {
        _RESIDENT: _resident_bytes(),
        "device bytes": device.memory().bytes,
        "device arrays": device.memory().arrays,
        "threads": threading.active_count(),
    }
    if widgets := sys.modules.get("ipywidgets.widgets.widget"):
        comms = sys.modules["comm"].get_comm_manager().comms
        census |= {"widgets": len(widgets._instances), "comms": len(comms)}
    return census


def judge(row: Row, before: Census, after: Census, size: tuple[int, int]) -> None:
    """Resident memory is noisy, and has a target. Growth of the rest is a leak, and fails."""
    megabytes = (after[_RESIDENT] - before[_RESIDENT]) / 1e6
    row.figure = Figure(megabytes, "MB more", at_most=_MOST_MEGABYTES)
    allowed = {
        _RESIDENT: math.inf,
        "device bytes": _SPARE_PICTURES * 4 * math.prod(size),
        "device arrays": _SPARE_PICTURES,
    }
    for name in before:
        has_leaked = after[name] - before[name] > allowed.get(name, 0)
        (row.errors if has_leaked else row.notes).append(
            f"{name} {before[name]:,} → {after[name]:,}"
        )


def _resident_bytes() -> int:
    if (statm := Path("/proc/self/statm")).exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    try:
        import psutil
    except ImportError:
        raise AbsentError("psutil is not installed") from None
    return psutil.Process().memory_info().rss
