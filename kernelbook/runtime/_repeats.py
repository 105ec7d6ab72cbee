"""The hot path of a launch on other libraries' arrays: a look-up for each, and two orderings."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from types import FrameType
from typing import Any

from kernelbook.runtime._borrowing import follow, precede
from kernelbook.runtime._guests import glance_at, is_guest_type
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._specialisation import remember

_MOST_KNOWN = 1024
_NUMBERS = frozenset({int, float, bool})
_known: dict[Hashable, tuple[int, int, Resident]] = {}
"""By what a glance tells: the lowest address, the end, and the array that stands in."""


def learn(value: Any, array: Resident, span: range) -> None:
    if span:
        remember(_known, glance_at(value)[0], (span.start, span.stop, array), _MOST_KNOWN)


def repeat(launch: Callable[..., None], grid: Any, args: Sequence[Any], caller: FrameType) -> bool:
    """False, having done nothing, if an argument needs more thought, or none is another's."""
    __tracebackhide__ = True
    given, pieces, streams = list(args), set(), set()
    try:
        for number, value in enumerate(args):
            if type(value) in _NUMBERS:
                continue
            if is_guest_type[type(value)]:
                key, stream = glance_at(value)
                start, end, array = _known[key]
                if array._memory.fate:  # Its device was reset.
                    return False
                given[number], grid = array, array if value is grid else grid
                pieces.add((start, end, id(array)))
                streams.add(stream)
            elif value._memory.is_shared:
                return False
    except (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError):
        return False
    reached = 0
    for start, end, _ in sorted(pieces):
        if start < reached:
            return False
        reached = end
    if not pieces or None in streams:
        return False
    connection = array._layout.connection
    follow(connection, streams)
    try:
        launch(grid, given, {}, caller)
    finally:
        precede(connection, streams)
    return True
