"""Moves one field between a device array and its twin in WGSL's layout."""

from typing import Any

from kernelbook.lang import index
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True


@kernel
def repack(to: Any, source: Any, to_start: int, source_start: int, axes: Any) -> None:
    rest, there, here = index(), to_start, source_start
    for extent, to_step, source_step in axes:
        there += rest % extent * to_step
        here += rest % extent * source_step
        rest //= extent
    to[there] = source[here]
