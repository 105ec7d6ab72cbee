"""A scope for the launches that kernelbook makes for itself, in the middle of a user's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from kernelbook._errors import KernelError
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._scope import scoped


@contextmanager
def quietly_on(device: Device) -> Iterator[Device]:
    """Out of the reach of a cell's flags: `--compare` and `--timeit` would repeat each one."""
    with scoped(device=device, observer=None, fast_math=False, unchecked=False, pins=None):
        yield device


def check_whole(connection: Connection) -> None:
    """A reset from another thread cuts launches short, and the next would trust their results."""
    if not connection.is_open or connection.session.was_reset:
        raise KernelError(f"{connection.device} was reset while an accel was built; try again")
