"""Counts what each line of a launch does, by running a twin of it on copies of its arrays."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from kernelbook._errors import CompileError, KernelError, Unsupported
from kernelbook.ir._program import Program
from kernelbook.ir.passes._count_lines import CountedLine, LineCounter
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._launch import Launch
from kernelbook.runtime._staging import Staged
from kernelbook.runtime._warnings import warn

__all__ = ["CountedLine", "count_lines"]


class _Twin:
    def __init__(self, launch: Launch, connection: Connection) -> None:
        driver = connection.driver

        def instrument(marked: Program) -> Program:
            if driver.generator.unit(marked, launch.grid) != marked.group:
                # A processor ignores a group that nothing uses, but counting lanes would use it.
                marked = replace(marked, group=None)
            self.counter = LineCounter(marked, with_lanes="subgroups" in driver.features)
            return self.counter.program

        self.specialisation = launch.specialisation.with_marks(instrument)


def _twin_of(launch: Launch, connection: Connection) -> _Twin:
    # A weak dictionary would never let go: through its globals, a twin reaches the original.
    twins: dict[Hashable, _Twin] = vars(launch.specialisation).setdefault("twins", {})
    key = launch.device.backend, "subgroups" in connection.driver.features
    if key not in twins:
        twins[key] = _Twin(launch, connection)
    return twins[key]


def count_lines(launch: Launch) -> list[CountedLine]:
    """Each line that has a statement. None at all if a thread faults, as the launch will too."""
    connection = launch.device._connection
    with connection.lock, connection.sessions.separate(), connection.held() as driver:
        try:
            twin = _twin_of(launch, connection)
            plan = launch.plan(connection, twin.specialisation)
            # The twin may keep a load that the kernel drops, so all is copied.
            staged = [
                Staged(each, connection, read=True, written=any(launch.written_in(n)), scratch=True)
                for n, each in enumerate(launch.placement.buffers)
            ]
            counts = allocate(connection, twin.counter.nbytes, "the counts of lines", zeroed=True)
        except (CompileError, Unsupported, MemoryError) as error:
            launch.plan(connection)  # If the kernel itself is to blame, its error is the clearer.
            reason = str(error).splitlines()[0]
            message = f"the lines of `{launch.name}` were not counted. With counters, {reason}"
            warn(message, RuntimeWarning)
            return []
        session = connection.session
        session.pending.append((plan.launched, *launch.caller))
        handles = [*(each.memory.handle for each in staged), counts.handle]
        plan.run(session.mailbox.handle, *handles, len(session.pending), *launch.scalars)
        try:
            session.collect()
            session.raise_fault()
        except KernelError:
            return []
        contents = np.empty(twin.counter.nbytes, np.uint8)
        driver.download(counts, contents)
        return twin.counter.read(contents)
