"""What Metal allows less of than wgpu says, and silently gets wrong beyond that."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import wgpu

from kernelbook._errors import Unsupported
from kernelbook.backends.webgpu._queue import Queue
from kernelbook.backends.webgpu._quirks import METAL_THREADS
from kernelbook.codegen._wgsl import bindings
from kernelbook.ir._program import Program

_SHARED_VARIABLES, _SHARED_ALIGNMENT = 30, 16
"""Each is an argument of the kernel, of which there can be 31. Long loops may need one."""
JOIN_SHARED = "Join some into one array."


def shared_excess(sizes: Iterable[int], most_bytes: int) -> str:
    """What is too much about shared variables of these sizes, if anything."""
    padded = [size + -size % _SHARED_ALIGNMENT for size in sizes]
    if len(padded) > _SHARED_VARIABLES:
        return f"it has {len(padded)} shared variables, but Metal allows {_SHARED_VARIABLES}"
    if sum(padded) > most_bytes:
        return (
            f"Metal pads each shared variable to {_SHARED_ALIGNMENT} bytes, which makes "
            f"{sum(padded):,}, but this device allows {most_bytes:,}"
        )
    return ""


def check_shared(program: Program, most_bytes: int) -> None:
    shared = [buffer for buffer in program.accessed if buffer.space == "shared"]
    if problem := shared_excess((buffer.nbytes for buffer in shared), most_bytes):
        place = (shared[-1].span or program.span).excerpt()
        raise Unsupported(f"kernel `{program.name}`: {problem}\n{place}\n{JOIN_SHARED}")


def probe_group(
    device: Any, queue: Queue, program: Program, layout: Any, pipeline: Any, slot: int
) -> None:
    """Dispatches one group with arguments of zero, to which the kernel answers and does no more."""
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
    spares = {
        buffer: device.create_buffer(size=16, usage=usage) for buffer, _ in bindings(program, True)
    }
    resources = [{"buffer": queue.ring, "offset": 0, "size": slot}]
    resources += [{"buffer": spare} for spare in spares.values()]
    entries = [{"binding": n, "resource": resource} for n, resource in enumerate(resources)]
    group = device.create_bind_group(layout=layout, entries=entries)
    queue.dispatch((pipeline, group, (1, 1, 1)), bytes(slot), 1)
    answer = np.zeros(4, np.uint8)
    queue.read(spares[program.mailbox], answer)
    if not answer.any():
        spelling = "@workgroup_size" if program.language == "wgsl" else "group="
        raise Unsupported(
            f"kernel `{program.name}`: it needs too many registers for Metal to run "
            f"{math.prod(program.group or ()):,} of its threads in a group\n"
            f"{program.span.excerpt()}\nMake `{spelling}` smaller; {METAL_THREADS} is safe."
        )
