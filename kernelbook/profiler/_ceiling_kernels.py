"""The kernels that find the most that a device can move, and compute."""

from typing import Any

from kernelbook.lang import f32, fma, i32, index
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.runtime._python_kernel import kernel

FLOPS_IN_A_ROUND = 8 * 3 * 2
"""For each component of `first`."""


@kernel
def stream(values: Array[f32]) -> None:
    # In place, since a processor reads a line of memory even to overwrite it.
    values[index()] += 1


@kernel
def multiply_and_add(out: Array[f32], first: Any, scale: f32, shift: f32, rounds: i32) -> None:
    # Independent chains hide the latency of each.
    a = first + f32(index())
    b, c = a + 4, a + 8
    for _ in range(rounds):
        for _step in (0, 1, 2, 3, 4, 5, 6, 7):
            a = fma(a, scale, shift)
            b = fma(b, scale, shift)
            c = fma(c, scale, shift)
    out[index()] = sum(a + b + c)
