"""One launch in full: the general path, which also teaches the fast one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Shape
from kernelbook.ir._nodes import Number
from kernelbook.runtime._binding import MOST_EXTENT, Arguments, ArrayArgument, Binding
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import integers_of
from kernelbook.runtime._recording import hooks
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._session import MOST_IN_FLIGHT
from kernelbook.runtime._specialisation import Plan, Specialisation
from kernelbook.runtime._staging import Placement, Staged

_MOST_THREADS = 1 << 62


def grid_of(grid: Any, binding: Binding, name: str) -> Shape:
    for array in binding.arrays:
        if array.given is grid:
            grid = array.shape
    return extents_of(grid, name)


def extents_of(grid: Any, name: str) -> Shape:
    if (extents := integers_of(grid)) is None:
        given = (
            "an array that is not an argument"
            if hasattr(grid, "shape") and hasattr(grid, "__len__")
            else repr(grid)
        )
        raise TypeError(
            f"the grid of kernel `{name}` must be an integer, a tuple of them, or one of its "
            f"array arguments, not {given}; try `len(a)`, `a.shape`, or `//` for `/`"
        )
    if not 1 <= len(extents) <= 3 or min(extents) < 0:
        raise ValueError(
            f"the grid of kernel `{name}` needs 1 to 3 sizes, none negative, not {extents}"
        )
    return extents


def check_size(grid: Shape, name: str) -> None:
    if max(grid) > MOST_EXTENT or math.prod(grid) > _MOST_THREADS:
        raise GridTooLarge(
            f"the grid {grid} of kernel `{name}` is too large: a thread's index is an i32, so an "
            "axis can have at most 2**31 - 1 threads. Use another axis, or loop in the kernel."
        )


class GridTooLarge(Unsupported, ValueError):
    pass


def home_of(binding: Arguments, chosen: Device | None) -> Device | None:
    """The device that the launch has to run on, if anything decides it."""
    reason = "the launch is on"
    for array in binding.arrays:
        if not isinstance(array.data, Resident):
            continue
        if chosen is None:
            chosen, reason = array.data.device, f"`{array.path}` is on"
        elif array.data.device is not chosen:
            raise ValueError(
                f"{array.name} lives on {array.data.device}, but {reason} {chosen}\n"
                f'Move it with `.to("{chosen.backend}")`.'
            )
    return chosen


class Launch:
    def __init__(
        self,
        specialisation: Specialisation,
        binding: Arguments,
        placement: Placement,
        grid: Shape,
        device: Device,
        threads: int | None,
        caller: tuple[CodeType, int],
    ) -> None:
        self.specialisation = specialisation
        self.name = specialisation.name
        self.grid = grid
        self.device = device
        self.placement = placement
        self.caller = caller
        self.binding = binding
        self.threads = threads
        self.on: Callable[[Device], Launch] | None = None
        """Makes it anew for another device, if an argument differs there."""
        self.source_elsewhere: Callable[[str], str] | None = None
        """Likewise, its code for a backend that may have no device."""
        self.written = binding.written_by(specialisation)
        self.afterwards: list[Callable[[], None]] = []
        """They carry results from a converted copy of an argument to the argument itself."""
        placement.check_outputs(self.written)

    @property
    def is_asynchronous(self) -> bool:
        return any(not array.is_provided for array in self.binding.arrays) and all(
            s.resident is not None for s in self.placement.buffers
        )

    def source(self, target: str) -> str:
        if self.source_elsewhere and target not in ("ir", self.device.backend):
            return self.source_elsewhere(target)
        geometry, scalars = self.placement.geometry, self.binding.scalars
        return self.specialisation.source(target, self.grid, geometry, scalars)

    def written_in(self, buffer: int) -> list[ArrayArgument]:
        return [
            member for member in self.placement.buffers[buffer].members if member in self.written
        ]

    @property
    def writes(self) -> tuple[bool, ...]:
        """For each buffer, whether the launch may."""
        return tuple(bool(self.written_in(n)) for n in range(len(self.placement.buffers)))

    @property
    def scalars(self) -> Sequence[Number]:
        return self.binding.scalars

    def plan(self, connection: Connection, specialisation: Specialisation | None = None) -> Plan:
        sizes = [shared.nbytes for shared in self.placement.buffers]
        return (specialisation or self.specialisation).plan(
            connection,
            self.grid,
            self.placement.geometry,
            self.scalars,
            self.threads,
            sizes,
            self.caller,
        )

    def stage(self, connection: Connection, *, scratch: bool = False) -> list[Staged]:
        staged = []
        for number, shared in enumerate(self.placement.buffers):
            written = bool(self.written_in(number))
            read = number in self.specialisation.read or not written
            staged.append(Staged(shared, connection, read=read, written=written, scratch=scratch))
        return staged

    def starter(
        self, plan: Plan, staged: Sequence[Staged], *, recorded: bool = False
    ) -> Callable[[], None]:
        """A function that queues this launch. The connection's lock must be held."""
        connection, ticket = plan.connection, (plan.launched, *self.caller)

        def start() -> None:
            session = connection.session
            if len(session.pending) >= MOST_IN_FLIGHT:
                connection.collect(is_full=True)
            session.pending.append(ticket)
            handles = (each.memory.handle for each in staged)
            values = session.mailbox.handle, *handles, len(session.pending), *self.scalars
            if recorded and hooks:
                memories = [each.memory for each in staged]
                connection.run_hooked(plan, ticket, values, memories, self.writes)
            else:
                plan.run(*values)

        return start

    def finish(self) -> None:
        for step in self.afterwards:
            step()

    def run(self) -> Plan:
        connection = self.device._connection
        with connection.held():
            plan = self.plan(connection)
            staged = self.stage(connection)
            self.starter(plan, staged, recorded=True)()
            if self.is_asynchronous:
                self.finish()
                return plan
            connection.collect()
            try:
                # An earlier launch's fault is no reason to lose this one's results.
                if not connection.session.last_faulted:
                    for number, each in enumerate(staged):
                        if written := self.written_in(number):
                            each.write_back(written)
                    self.finish()
            finally:
                connection.session.deliver()
        return plan
