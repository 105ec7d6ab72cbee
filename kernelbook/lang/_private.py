"""Built-ins for kernelbook's own kernel code.

A module of that code may set `__trusted__ = True`: it then has no checks, and no polls in its
loops, so it has to be right for any input that can reach it. Its kernels are compiled for any grid
and shapes, and every stage of that is kept on disk.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang._builtins import _kernel_only


def reverse_bits(word: Any) -> Any:
    """Of a u32."""
    _kernel_only("reverse_bits")


def count_ones(word: Any) -> Any:
    """Of a u32."""
    _kernel_only("count_ones")


def is_struct(value: Any) -> Any:
    """Known at compile time."""
    _kernel_only("is_struct")


def scratch(element: Any, shape: Any) -> Any:
    """Like `local`, but it starts undefined, and all of one type and shape are the same array."""
    _kernel_only("scratch")


def call_native(function: Any, context: Any, words: Any, wanted: Any) -> Any:
    """On `cpu`: calls the C function `function(context, words, NULL)` for each thread.

    The first two are addresses. `words` is a tuple of 32-bit numbers, laid out in writable memory
    that is aligned to 64 bytes. It gives the words at the places `wanted` afterwards, as i32.
    """
    _kernel_only("call_native")


def elements_at(arrays: Any, position: Any) -> Any:
    """A tuple of each array's element. The arrays have one axis, and nothing is checked."""
    _kernel_only("elements_at")


def four_at(arrays: Any, position: Any) -> Any:
    """`elements_at` for four positions in a row, in one load from each array where that can be."""
    _kernel_only("four_at")


def as_type(value: Any, like: Any) -> Any:
    """Casts each number of a value or a tuple. `like` is a type, or an array for its element."""
    _kernel_only("as_type")


def zero_of(type_: Any) -> Any:
    _kernel_only("zero_of")


def post(board: Any, slot: Any, value: Any, epoch: Any) -> None:
    """Leaves a value for later groups of this launch, on a driver that `orders_groups`.

    `board` is an array of u64, with one for each word of each slot. `epoch` is a positive number
    that no earlier launch has used with it. It goes beside each word, so no fence is needed.
    """
    _kernel_only("post")


def awaited(board: Any, slot: Any, type_: Any, epoch: Any) -> Any:
    """What an earlier group posts there. A fault or an interrupt ends the waiting thread."""
    _kernel_only("awaited")
