"""What all work on one device shares: kernels, users' shaders and draws."""

from __future__ import annotations

from typing import Any, NamedTuple

from kernelbook.backends.webgpu._queue import Queue
from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.backends.webgpu._watchdog import Ration
from kernelbook.backends.webgpu._watches import Watches


class Rig(NamedTuple):
    device: Any
    queue: Queue
    buffers: dict[int, Any]
    """By their handles."""
    watches: Watches
    faults: Faults
    ration: Ration
