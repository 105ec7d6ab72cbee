"""The faults of some drivers, which kernels and users' shaders both have to keep clear of."""

from __future__ import annotations

from typing import NamedTuple

LLVMPIPE_NESTING = 72
"""It silently miscompiles deeper branches."""


class Faults(NamedTuple):
    is_gl: bool
    is_vulkan: bool
    is_llvmpipe: bool
    cuts_loops_after: int | None
