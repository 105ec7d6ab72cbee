"""A scope for the launches that kernelbook makes for itself, in the middle of a user's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from kernelbook.runtime._device import Device
from kernelbook.runtime._scope import scoped


@contextmanager
def quietly_on(device: Device) -> Iterator[Device]:
    """Out of the reach of a cell's flags: `--compare` and `--timeit` would repeat each one."""
    with scoped(device=device, observer=None, fast_math=False, unchecked=False, pins=None):
        yield device
