"""Notices that a device was reset in the middle of a build."""

from __future__ import annotations

from kernelbook._errors import KernelError
from kernelbook.runtime._connection import Connection


def check_whole(connection: Connection) -> None:
    """A reset from another thread cuts launches short, and the next would trust their results."""
    if not connection.is_open or connection.session.was_reset:
        raise KernelError(f"{connection.device} was reset while an accel was built; try again")
