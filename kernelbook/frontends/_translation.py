"""What every front end is asked for, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbook.frontends._complaints import compile_error
from kernelbook.ir._divergence import Divergence
from kernelbook.ir._program import Program
from kernelbook.ir._source import Span
from kernelbook.ir._types import F32, I32, Scalar


@dataclass(frozen=True)
class Options:
    group: tuple[int, ...] | None = None
    fast_math: bool = False
    checked: bool = True
    marks_lines: bool = False
    """For the pass that counts lines; no target compiles a `Mark`."""


@dataclass(frozen=True)
class Translation:
    program: Program
    written_arrays: tuple[int, ...]
    """By their places among the array arguments."""
    needs_whole_groups: Span | None
    """Where it first uses a group built-in."""


def carrier(scalar: Scalar) -> Scalar:
    """The type in which an argument travels: WGSL's uniforms have nothing under 32 bits."""
    return scalar if scalar.bits >= 32 else F32 if scalar.is_float else I32


def check_barriers(program: Program, *, trust_memory: bool) -> None:
    """With `trust_memory`, only a branch that follows from the thread's index is refused."""
    if not program.has_barriers or program.group is None:
        return
    inputs = program.inputs
    spread = [axis for axis, size in enumerate(program.group) if size > 1]
    varying = {ids[axis]: None for ids in (inputs.thread, inputs.local) for axis in spread}
    divergence = Divergence(
        program.body, program.label, varying, whole_group=True, trust_memory=trust_memory
    )
    for barrier, branch in divergence.divergent_barriers.items():
        raise compile_error(
            program.name,
            f"a divergent barrier: the branch at {branch.span} "
            f"{'lets' if trust_memory else 'may let'} only some threads of a group reach it",
            barrier.span,
            "Every thread of the group must reach each barrier. Put the branch around the work "
            "alone, and do not `return` or `break` before a barrier.",
        )
