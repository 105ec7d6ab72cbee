"""What a thread has recorded for a graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

from kernelbook.backends._contract import Bytes, Memory
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._recording import (
    Place,
    outside_the_graph,
    refuse_in_graph,
    refuse_wait,
    users_place,
)
from kernelbook.runtime._specialisation import Plan
from kernelbook.runtime._traffic import Uses
from kernelbook.runtime._transfers import copy_bytes, transfer

if TYPE_CHECKING:
    from kernelbook.runtime._compilations import Compilations
    from kernelbook.runtime._kernel import Kernel
    from kernelbook.runtime._launch import Launch


class Launching(NamedTuple):
    plan: Plan
    caller: Place
    handles: Sequence[Any]
    scalars: Sequence[Any]


class Moving(NamedTuple):
    """A copy or a clear."""

    work: Callable[..., None]
    arguments: Sequence[Any]
    nbytes: int


class Capture:
    def __init__(self) -> None:
        self.connection: Connection | None = None
        self.steps: list[Launching | Moving] = []
        self.uses: dict[Hashable, bool] = {}
        self.memories: dict[Memory, str] = {}
        """It keeps them from the pool. Each has what to call it."""
        self.made: WeakSet[Memory] = WeakSet()
        """It gets its first contents at once too, as a table may be kept for other uses."""
        self.kernels: dict[Compilations, Kernel] = {}
        self.provisions: dict[Callable[[], bool], str] = {}
        """Each says whether a kernel's accels are still as they were."""

    def _join(self, connection: Connection, uses: Uses) -> None:
        if self.connection is None:
            self.connection = connection
        elif connection.device is not self.connection.device:
            raise ValueError(
                f"this graph has work on {self.connection.device}, so it cannot take any on "
                f"{connection.device}; record a graph for each device"
            )
        for key, writes in uses:
            self.uses[key] = writes or self.uses.get(key, False)

    def add_move(
        self,
        connection: Connection,
        work: Callable[..., None],
        arguments: Sequence[Any],
        uses: Uses,
        nbytes: int,
    ) -> None:
        self._join(connection, uses)
        for each in arguments:
            if isinstance(each, Memory):
                self.memories.setdefault(each, "an array that it copies or clears")
        self.steps.append(Moving(work, arguments, nbytes))

    def add_transfer(
        self, connection: Connection, kind: str, memory: Memory, host: Bytes, given: Any
    ) -> None:
        """Numbers and lists become constants. An array would be mistaken for an input."""
        if kind == "download":
            refuse_wait()
        if getattr(given, "ndim", 0):
            refuse_in_graph(
                "an upload of a host array",
                'Assign it to a device array before each replay, or copy from a "pinned" one.',
            )
        with outside_the_graph():
            constant = allocate(connection, len(host), "a constant of a graph")
            for each in (constant, memory) if memory in self.made else (constant,):
                transfer(connection, kind, each, host, "a graph", None)
        copy_bytes(connection, memory, constant, len(host))

    def add_launch(self, launch: Launch, kernel: Kernel, compiled: Compilations) -> None:
        for shared in launch.placement.buffers:
            if shared.resident is None:
                refuse_in_graph(
                    f"a launch with a host array, here {shared.members[0].name},",
                    "Make it a `kb.array` before the block.",
                )
        connection = launch.device._connection
        with connection.held():
            plan = launch.plan(connection)
            memories = [each.memory for each in launch.stage(connection)]
        self._join(connection, plan.launched.uses(memories, launch.writes))
        for memory, shared in zip(memories, launch.placement.buffers, strict=True):
            self.memories.setdefault(memory, shared.members[0].name)
        self.kernels[compiled] = kernel
        if any(array.is_provided for array in launch.binding.arrays):
            self.provisions[launch.binding.is_current] = launch.name
        handles = [memory.handle for memory in memories]
        self.steps.append(Launching(plan, users_place(launch.caller), handles, launch.scalars))
        launch.finish()

    def add_all(self, other: Capture) -> None:
        if other.connection is not None:
            self._join(other.connection, [*other.uses.items()])
            self.steps += other.steps
            self.memories |= other.memories
            self.kernels |= other.kernels
            self.provisions |= other.provisions
