"""A whole kernel in the IR, and what its launcher has to know about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from kernelbook.ir._nodes import (
    Access,
    Atomic,
    Barrier,
    Buffer,
    Label,
    Load,
    Loop,
    Poll,
    Site,
    Statement,
    Store,
    Subgroup,
    Value,
    walk,
)
from kernelbook.ir._source import Span
from kernelbook.ir._types import I32, U32, Scalar


@dataclass(eq=False)
class Routine:
    """A pure function of scalars that stands in for an operation which a target lacks."""

    name: str
    parameters: tuple[Value, ...]
    body: list[Statement]
    """It ends with a `Yield`."""
    label: Label


@dataclass(frozen=True, eq=False)
class Inputs:
    """The values that exist before a program's first statement. Axes are in NumPy's order."""

    thread: tuple[Value, ...]
    local: tuple[Value, ...]
    group: tuple[Value, ...]
    grid: tuple[Value, ...]
    ticket: Value
    """Tells this launch from the others in flight."""
    scalars: list[Value] = field(default_factory=list)
    """Numbers that come with each launch; 32 bits wide or more."""
    geometry: list[Value] = field(default_factory=list)
    """The shapes, offsets and strides of the arrays."""

    @staticmethod
    def for_grid(rank: int) -> Inputs:
        thread, local, group, grid = (
            tuple(Value(I32, f"{name}{axis}") for axis in range(rank))
            for name in ("thread", "local", "group", "grid")
        )
        return Inputs(thread, local, group, grid, Value(U32, "ticket"))

    @property
    def all(self) -> list[Value]:
        per_thread = [*self.thread, *self.local, *self.group]
        return [*per_thread, *self.grid, self.ticket, *self.scalars, *self.geometry]


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    span: Span
    inputs: Inputs
    buffers: tuple[Buffer, ...]
    """The global buffers, in the order in which a launch passes them."""
    body: list[Statement]
    label: Label
    mailbox: Buffer
    """Where faults and printed lines go; see `_mailbox`."""
    group: tuple[int, ...] | None = None
    fast_math: bool = False
    checked: bool = True
    routines: dict[tuple[str, Scalar], Routine] = field(default_factory=dict)
    sites: dict[Site, int] = field(default_factory=dict)
    """Once lowered: the number by which each place that reports names itself in the mailbox."""
    long_launch: bool = False
    """So many threads that each should look for an interrupt before it starts."""
    lines: tuple[Span, ...] = ()
    """In a program to be counted: all that a `Mark` could name, even what was not compiled."""
    key: str = ""
    """Of one of kernelbook's own kernels: what names exactly this program in the cache."""
    language: str = "python"

    @property
    def x_first(self) -> bool:
        """Its author writes grids and threads as (x, y, z), the reverse of its axes."""
        return self.language != "python"

    @property
    def flushes_denormals(self) -> bool:
        """Whether it may; WGSL's specification always allows that."""
        return self.fast_math or self.language == "wgsl"

    @property
    def rank(self) -> int:
        return len(self.inputs.grid)

    @cached_property
    def statements(self) -> list[Statement]:
        return list(walk(self.body))

    @cached_property
    def used(self) -> set[Value]:
        return {value for statement in self.statements for value in statement.operands}

    @cached_property
    def accessed(self) -> list[Buffer]:
        return list({s.at.buffer: None for s in self.statements if isinstance(s, Access)})

    @cached_property
    def read(self) -> set[Buffer]:
        return {s.at.buffer for s in self.statements if isinstance(s, Load | Atomic)}

    @cached_property
    def written(self) -> set[Buffer]:
        return {s.at.buffer for s in self.statements if isinstance(s, Store | Atomic)}

    @cached_property
    def has_barriers(self) -> bool:
        return any(isinstance(statement, Barrier) for statement in self.statements)

    @cached_property
    def has_subgroups(self) -> bool:
        return any(isinstance(statement, Subgroup) for statement in self.statements)

    @cached_property
    def walks_trees(self) -> bool:
        """It has a stack, and loops of kernelbook's own."""
        loops = [statement for statement in self.statements if isinstance(statement, Loop)]
        return self.nbytes("local") > 0 and any(loop.label.surely_ends for loop in loops)

    @cached_property
    def scalar_types(self) -> set[Scalar]:
        return {value.type for s in self.statements for value in (*s.operands, *s.results)}

    def nbytes(self, space: str) -> int:
        return sum(buffer.nbytes for buffer in self.accessed if buffer.space == space)

    @cached_property
    def polls(self) -> list[Poll]:
        return [statement for statement in self.statements if isinstance(statement, Poll)]
