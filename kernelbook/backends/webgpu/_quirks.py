"""The faults of some drivers, which kernels and users' shaders both have to keep clear of."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from kernelbook._errors import CompileError, Unsupported
from kernelbook.ir._nodes import If, Statement, leaves
from kernelbook.ir._program import Program

METAL_THREADS = 256
"""A pipeline's own limit on a group falls with the registers that it needs, but not below this.
A dispatch over that limit is skipped without a word."""
LLVMPIPE_NESTING = 72
"""It silently miscompiles deeper branches."""
_FXC_REMEDY = "That is Windows' old HLSL compiler. Use the vulkan or the cpu backend."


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


def refused(program: Program, error: Exception) -> CompileError:
    # FXC puts dozens of warnings before its error.
    text = re.sub(r"\(\S+\): warning X\d+:.*\s*", "", str(error))
    lines = [line for line in text.splitlines() if line.strip()][:12]
    lines += [_FXC_REMEDY] if "FXC" in text else []
    return CompileError(
        "\n".join([f"kernel `{program.name}`: the driver refused its WGSL", *lines])
    )


def check_nesting(program: Program, faults: Faults) -> None:
    if faults.is_llvmpipe and _nesting(program.body) > LLVMPIPE_NESTING:
        raise Unsupported(
            f"kernel `{program.name}` has over {LLVMPIPE_NESTING} nested branches, counting "
            "each early exit as one, which llvmpipe silently miscompiles\nUse the cpu backend."
        )


def _nesting(body: list[Statement]) -> int:
    """The depth of branches once all that follows an early exit has moved into its `else`."""
    deepest = level = 0
    for statement in body:
        for nested in statement.bodies:
            deepest = max(deepest, level + isinstance(statement, If) + _nesting(nested))
        level += bool(statement.bodies) and leaves(statement)
    return deepest
