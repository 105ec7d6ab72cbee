"""The statements of a program.

Control flow is structured. A `Value` is defined once and is visible to the end of the statement
list that defines it. Anything that changes lives in a `Slot`, which only `Get` and `Set` touch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kernelbook.ir._source import Span
from kernelbook.ir._types import Scalar, Type

Number = bool | int | float


@dataclass(eq=False, slots=True)
class Value:
    type: Scalar
    name: str = ""
    """Only a hint for people who read generated code."""


@dataclass(eq=False, slots=True)
class Const(Value):
    value: Any = 0


@dataclass(eq=False, slots=True)
class Slot:
    type: Scalar
    name: str = ""


@dataclass(eq=False, slots=True)
class Label:
    name: str = ""
    surely_ends: bool = False
    """Of a loop that needs no poll, although nothing proves how long it is."""


@dataclass(eq=False)
class Buffer:
    """Memory that no other buffer of the program overlaps."""

    name: str
    space: Literal["global", "shared", "local", "constant"]
    element: Type
    shape: tuple[int, ...] = ()
    """In elements, for all but global memory."""
    span: Span | None = None
    words: tuple[int, ...] = ()
    """What constant memory holds, as u32."""

    @property
    def nbytes(self) -> int:
        total = self.element.size
        for extent in self.shape:
            total *= extent
        return total


@dataclass(frozen=True, slots=True)
class Address:
    """The bytes at `index * step + offset` in a buffer, for each of `offsets`."""

    buffer: Buffer
    index: Value
    step: int
    offsets: tuple[int, ...] = (0,)
    through: object = None
    """The array that was indexed, as several may lie in one buffer."""


@dataclass(frozen=True, eq=False)
class Site:
    """A place that can fault or print, and how to word it once its values are known."""

    kind: Literal["index", "fault", "print"]
    span: Span | None
    describe: Callable[[Sequence[Number]], str]
    types: tuple[Scalar, ...] = ()


Rename = Callable[[Value], Value]


@dataclass(eq=False, slots=True)
class Statement:
    span: Span | None = field(default=None, kw_only=True)

    @property
    def operands(self) -> Sequence[Value]:
        return ()

    @property
    def results(self) -> Sequence[Value]:
        return ()

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return ()

    def renamed(self, rename: Rename) -> Statement:
        """This statement with other operands. Nested bodies stay as they are."""
        return self

    def with_bodies(self, bodies: Sequence[list[Statement]]) -> Statement:
        return self


@dataclass(eq=False, slots=True)
class _Definition(Statement):
    result: Value

    @property
    def results(self) -> Sequence[Value]:
        return (self.result,)


@dataclass(eq=False, slots=True)
class _Application(_Definition):
    op: str
    args: tuple[Value, ...]

    @property
    def operands(self) -> Sequence[Value]:
        return self.args

    def renamed(self, rename: Rename) -> Statement:
        return type(self)(self.result, self.op, tuple(map(rename, self.args)), span=self.span)


@dataclass(eq=False, slots=True)
class Let(_Application):
    """A pure operation from the table in `_ops`."""


@dataclass(eq=False, slots=True)
class Subgroup(_Application):
    """size, lane, add, mul, min, max, and, or, xor, any, all, scan (inclusive sum), shuffle or
    ballot (a vote, and which 32 lanes' votes to give), among active lanes."""


@dataclass(eq=False, slots=True)
class Get(_Definition):
    slot: Slot


@dataclass(eq=False, slots=True)
class Set(Statement):
    slot: Slot
    value: Value

    @property
    def operands(self) -> Sequence[Value]:
        return (self.value,)

    def renamed(self, rename: Rename) -> Statement:
        return Set(self.slot, rename(self.value), span=self.span)


@dataclass(eq=False, slots=True)
class Access(Statement):
    at: Address

    def _moved(self, rename: Rename) -> Address:
        at = self.at
        return Address(at.buffer, rename(at.index), at.step, at.offsets, at.through)


@dataclass(eq=False, slots=True)
class Load(Access):
    values: tuple[Value, ...]

    @property
    def operands(self) -> Sequence[Value]:
        return (self.at.index,)

    @property
    def results(self) -> Sequence[Value]:
        return self.values

    def renamed(self, rename: Rename) -> Statement:
        return Load(self._moved(rename), self.values, span=self.span)


@dataclass(eq=False, slots=True)
class Store(Access):
    values: tuple[Value, ...]

    @property
    def operands(self) -> Sequence[Value]:
        return (self.at.index, *self.values)

    def renamed(self, rename: Rename) -> Statement:
        return Store(self._moved(rename), tuple(map(rename, self.values)), span=self.span)


@dataclass(eq=False, slots=True)
class Atomic(Access):
    """add, min, max, and, or, xor, exchange or cas (expected, new). The result is the old value.

    `await` changes nothing: it waits until the high word of a u64 is its argument.
    """

    result: Value
    op: str
    args: tuple[Value, ...]

    @property
    def operands(self) -> Sequence[Value]:
        return (self.at.index, *self.args)

    @property
    def results(self) -> Sequence[Value]:
        return (self.result,)

    def renamed(self, rename: Rename) -> Statement:
        return replace(self, at=self._moved(rename), args=tuple(map(rename, self.args)))


@dataclass(eq=False, slots=True)
class NativeCall(Statement):
    """See `lang._private.call_native`. `args` are the two addresses, then the words."""

    args: tuple[Value, ...]
    places: tuple[int, ...]
    values: tuple[Value, ...]

    @property
    def operands(self) -> Sequence[Value]:
        return self.args

    @property
    def results(self) -> Sequence[Value]:
        return self.values

    def renamed(self, rename: Rename) -> Statement:
        return replace(self, args=tuple(map(rename, self.args)))


@dataclass(eq=False, slots=True)
class If(Statement):
    condition: Value
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)

    @property
    def operands(self) -> Sequence[Value]:
        return (self.condition,)

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return (self.then, self.otherwise)

    def renamed(self, rename: Rename) -> Statement:
        return If(rename(self.condition), self.then, self.otherwise, span=self.span)

    def with_bodies(self, bodies: Sequence[list[Statement]]) -> Statement:
        return If(self.condition, bodies[0], bodies[1], span=self.span)


@dataclass(eq=False, slots=True)
class Region(Statement):
    label: Label
    body: list[Statement]

    @property
    def bodies(self) -> Sequence[list[Statement]]:
        return (self.body,)

    def with_bodies(self, bodies: Sequence[list[Statement]]) -> Statement:
        return type(self)(self.label, bodies[0], span=self.span)


@dataclass(eq=False, slots=True)
class Block(Region):
    """Runs its body once. `continue` and a helper's `return` are exits from blocks."""


@dataclass(eq=False, slots=True)
class Loop(Region):
    """Repeats its body until an `Exit` leaves it."""


@dataclass(eq=False, slots=True)
class Exit(Statement):
    """Goes on after the enclosing region with this label. The program's own ends the thread."""

    label: Label


@dataclass(eq=False, slots=True)
class Check(Statement):
    """Faults unless `ok`, reporting `values` to the site."""

    ok: Value
    site: Site
    values: tuple[Value, ...] = ()

    @property
    def operands(self) -> Sequence[Value]:
        return (self.ok, *self.values)

    def renamed(self, rename: Rename) -> Statement:
        return Check(rename(self.ok), self.site, tuple(map(rename, self.values)), span=self.span)


@dataclass(eq=False, slots=True)
class Print(Statement):
    site: Site
    values: tuple[Value, ...]

    @property
    def operands(self) -> Sequence[Value]:
        return self.values

    def renamed(self, rename: Rename) -> Statement:
        return Print(self.site, tuple(map(rename, self.values)), span=self.span)


@dataclass(eq=False, slots=True)
class Poll(Statement):
    """Opens the body of a loop that may run long: here an interrupt or a loop budget ends it."""

    site: Site
    lockstep: bool = False
    """The loop holds a barrier, so a whole group has to leave it together."""


@dataclass(eq=False, slots=True)
class Barrier(Statement):
    """Waits for the whole group, and makes its writes visible within it."""


@dataclass(eq=False, slots=True)
class Mark(Statement):
    """Python would trace the line of its span here. Only a program to be counted has these."""


@dataclass(eq=False, slots=True)
class Yield(Statement):
    """Gives a routine's result."""

    value: Value

    @property
    def operands(self) -> Sequence[Value]:
        return (self.value,)

    def renamed(self, rename: Rename) -> Statement:
        return Yield(rename(self.value), span=self.span)


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement, in the order of the text."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        for nested in reversed(statement.bodies):
            pending.extend(reversed(nested))


def assigned_slots(body: Sequence[Statement]) -> dict[Slot, None]:
    """The slots that `body` sets, in order."""
    return {s.slot: None for s in walk(body) if isinstance(s, Set)}


def leaves(statement: Statement) -> bool:
    """Whether something inside may exit to a region outside this statement."""
    inner = list(walk([statement]))
    own = {s.label for s in inner if isinstance(s, Region)}
    return any(isinstance(s, Exit) and s.label not in own for s in inner)
