"""The faults of some drivers, which kernels and users' shaders both have to keep clear of."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from kernelbook.ir._program import Program

METAL_THREADS = 256
"""A pipeline's own limit on a group falls with the registers that it needs, but not below this.
A dispatch over that limit is skipped without a word."""
LLVMPIPE_NESTING = 72
"""It silently miscompiles deeper branches."""


class Faults(NamedTuple):
    is_gl: bool
    is_vulkan: bool
    is_llvmpipe: bool
    is_metal: bool
    is_dx12: bool = False
    cuts_loops_after: int | None = None


def has_large_group(program: Program) -> bool:
    return math.prod(program.group or ()) > METAL_THREADS


def faults_of(info: Mapping[str, Any]) -> Faults:
    """Those that an adapter's description tells."""
    api = info["backend_type"]
    is_llvmpipe = "llvmpipe" in info["device"]
    return Faults(api == "OpenGL", api == "Vulkan", is_llvmpipe, api == "Metal", api == "D3D12")
