"""Writes the text of one LLVM function. Text is far quicker to make than llvmlite's objects."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from kernelbook.codegen.llvm._machine import Machine
from kernelbook.ir._nodes import Number
from kernelbook.ir._types import BOOL, F16, F32, F64, Scalar

_FLOATS = {F16: "half", F32: "float", F64: "double"}
UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 2000}'


class Register(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def is_vector(self) -> bool:
        return self.type[0] == "<"

    @property
    def element(self) -> str:
        return self.type.rpartition(" ")[2].rstrip(">")

    def like(self, element: str) -> str:
        """The type with this one's shape and another element."""
        return f"{self.type.rpartition(' ')[0]} {element}>" if self.is_vector else element


def type_of(scalar: Scalar) -> str:
    return "i1" if scalar is BOOL else _FLOATS.get(scalar) or f"i{scalar.bits}"


def constant(scalar: Scalar, number: Number) -> Register:
    if scalar.is_float:
        text = "0x" + struct.pack(">d", number).hex()
    else:
        text = str(bool(number)).lower() if scalar is BOOL else str(number)
    return Register(type_of(scalar), text)


def i32(number: int) -> Register:
    return Register("i32", str(number))


def i64(number: int) -> Register:
    return Register("i64", str(number))


def filled(type_: str, text: object) -> Register:
    """A constant of a scalar or vector type."""
    element = Register(type_, "").element
    return Register(type_, str(text) if element == type_ else f"splat ({element} {text})")


class Writer:
    def __init__(self, machine: Machine, declarations: set[str]) -> None:
        self.machine = machine
        self.lanes = machine.lanes
        self._declarations = declarations
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._block = ""
        self._open = True

    def function(self, head: str) -> str:
        return "\n".join([f"{head} {{", *self._allocas, *self._lines, "}"])

    def vector(self, element: str) -> str:
        return f"<{self.lanes} x {element}>"

    def label(self, hint: str) -> str:
        self._count += 1
        return f"{hint}{self._count}"

    def do(self, text: str) -> None:
        if not self._open:
            self.start(self.label("unreachable"))
        self._lines.append("  " + text)

    def emit(self, type_: str, text: str) -> Register:
        name = "%" + self.label("v")
        self.do(f"{name} = {text}")
        return Register(type_, name)

    def end(self, text: str) -> None:
        self.do(text)
        self._open = False

    def jump(self, label: str) -> None:
        if self._open:
            self.end(f"br label %{label}")

    def start(self, label: str) -> None:
        """Opens a block, into which the one before falls if it has not ended."""
        self.jump(label)
        self._lines.append(f"{label}:")
        self._block, self._open = label, True

    def jump_if(self, test: Register, label: str, *, rarely: bool = False) -> None:
        onward = self.label("on")
        self.end(f"br {test}, label %{label}, label %{onward}" + f", {UNLIKELY}" * rarely)
        self.start(onward)

    @contextmanager
    def when(self, test: Register, *, rarely: bool = False) -> Iterator[None]:
        then, after = self.label("then"), self.label("after")
        self.end(f"br {test}, label %{then}, label %{after}" + f", {UNLIKELY}" * rarely)
        self.start(then)
        yield
        self.start(after)

    @contextmanager
    def counting(self, start: Register, stop: Register, step: int = 1) -> Iterator[Register]:
        counter, head, after = (
            self.variable(start.type, start),
            self.label("for"),
            self.label("end"),
        )
        self.start(head)
        number = self.get(counter)
        self.jump_if(self.compare("icmp sge", number, stop), after)
        yield number
        self.set(counter, self.binary("add", number, step))
        self.jump(head)
        self.start(after)

    def either(
        self,
        test: Register,
        usual: Callable[[], Sequence[Register]],
        otherwise: Callable[[], Sequence[Register]],
    ) -> list[Register]:
        """Joins the two with phis, as promoting a cell searches all the blocks after it."""
        after = self.label("after")
        with self.when(test):
            firsts, one = usual(), self._block
            self.jump(after)
        seconds, other = otherwise(), self._block
        self.start(after)
        return [
            self.emit(a.type, f"phi {a.type} [{a.name}, %{one}], [{b.name}, %{other}]")
            for a, b in zip(firsts, seconds, strict=True)
        ]

    def variable(
        self, type_: str, value: Register | None = None, *, zeroed: bool = False, alignment: int = 0
    ) -> Register:
        """A stack cell, which LLVM turns into registers. It has the type of what it holds."""
        cell = Register(type_, "%" + self.label("cell"))
        self._allocas.append(
            f"  {cell.name} = alloca {type_}" + f", align {alignment}" * bool(alignment)
        )
        if zeroed:
            self._allocas.append(f"  store {type_} zeroinitializer, ptr {cell.name}")
        if value is not None:
            self.set(cell, value)
        return cell

    def get(self, cell: Register) -> Register:
        return self.emit(cell.type, f"load {cell.type}, ptr {cell.name}")

    def set(self, cell: Register, value: Register) -> None:
        self.do(f"store {value}, ptr {cell.name}")

    def load(self, type_: str, pointer: Register, flags: str = "") -> Register:
        return self.emit(type_, f"load {type_}, {pointer}, align 1{flags}")

    def store(self, value: Register, pointer: Register) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def advance(self, pointer: Register, count: Register | int, step: int = 1) -> Register:
        if count == 0:
            return pointer
        count = i64(count) if isinstance(count, int) else count
        type_ = self.vector("ptr") if count.is_vector else pointer.type
        return self.emit(type_, f"getelementptr [{step} x i8], {pointer}, {count}")

    def binary(self, op: str, a: Register, b: Register | int) -> Register:
        b = filled(a.type, b) if isinstance(b, int) else b
        return self.emit(a.type, f"{op} {a}, {b.name}")

    def compare(self, op: str, a: Register, b: Register | int) -> Register:
        b = filled(a.type, b) if isinstance(b, int) else b
        return self.emit(a.like("i1"), f"{op} {a}, {b.name}")

    def select(self, test: Register, a: Register, b: Register) -> Register:
        return self.emit(a.type, f"select {test}, {a}, {b}")

    def cast(self, op: str, value: Register, element: str) -> Register:
        to = value.like(element)
        return value if to == value.type else self.emit(to, f"{op} {value} to {to}")

    def call(self, name: str, type_: str, *args: Register, flags: str = "") -> Register:
        if name.startswith("llvm."):
            self._declarations.add(f"declare {type_} @{name}({', '.join(a.type for a in args)})")
        text = f"call {flags} {type_} @{name}({', '.join(map(str, args))})"
        if type_ != "void":
            return self.emit(type_, text)
        self.do(text)
        return Register(type_, "")

    def table(self, name: str, words: Sequence[int]) -> Register:
        contents = f"[{len(words)} x i32] [{', '.join(f'i32 {word}' for word in words)}]"
        self._declarations.add(f"@{name} = private constant {contents}, align 16")
        return Register("ptr", f"@{name}")

    def intrinsic(self, name: str, type_: str, *args: Register, flags: str = "") -> Register:
        """LLVM renames an overloaded intrinsic to suit its types, so any unique suffix will do."""
        suffix = "".join(filter(str.isalnum, type_ + "".join(arg.type for arg in args)))
        return self.call(f"llvm.{name}.{suffix}", type_, *args, flags=flags)

    def splat(self, value: Register) -> Register:
        type_ = self.vector(value.type)
        if value.name[0] != "%":
            return filled(type_, value.name)
        first = self.emit(type_, f"insertelement {type_} poison, {value}, i32 0")
        return self.shuffle(first, first, [0] * self.lanes)

    def steps(self, element: str, stride: int = 1) -> Register:
        items = ", ".join(f"{element} {lane * stride}" for lane in range(self.lanes))
        return Register(self.vector(element), f"<{items}>")

    def shuffle(self, a: Register, b: Register, picks: Sequence[int]) -> Register:
        order = ", ".join(f"i32 {pick}" for pick in picks)
        text = f"shufflevector {a}, {b}, <{len(picks)} x i32> <{order}>"
        return self.emit(f"<{len(picks)} x {a.element}>", text)

    def extract(self, value: Register, lane: Register) -> Register:
        if not value.is_vector:
            return value
        return self.emit(value.element, f"extractelement {value}, {lane}")

    def scalars_of(self, vector: Register) -> list[Register]:
        """Through memory, which is quicker than extracting each; volatile keeps it so."""
        cell = self.variable(vector.type, vector)
        places = [self.lane_of(cell, i32(lane)) for lane in range(self.lanes)]
        return [self.emit(cell.element, f"load volatile {cell.element}, {at}") for at in places]

    def joined(self, vectors: Sequence[Register]) -> Register:
        """A power of two of them, end to end."""
        if len(vectors) == 1:
            return vectors[0]
        a, b = self.joined(vectors[: len(vectors) // 2]), self.joined(vectors[len(vectors) // 2 :])
        return self.shuffle(a, b, range(2 * int(a.type[1:].partition(" ")[0])))

    def bits(self, mask: Register) -> Register:
        return self.emit(f"i{self.lanes}", f"bitcast {mask} to i{self.lanes}")

    def any(self, mask: Register) -> Register:
        return self.compare("icmp ne", self.bits(mask), 0)

    def none(self, mask: Register) -> Register:
        return self.compare("icmp eq", self.bits(mask), 0)

    def all(self, mask: Register) -> Register:
        return self.compare("icmp eq", self.bits(mask), -1)

    def lowest(self, bits: Register) -> Register:
        return self.intrinsic("cttz", bits.type, bits, Register("i1", "true"))

    def each_lane(
        self, mask: Register, values: Sequence[Register], body: Callable[..., None]
    ) -> None:
        """Calls `body(lane, *scalars)` in a loop over the lanes of a mask that is not empty."""
        cells = [self.variable(value.type, value) if value.is_vector else value for value in values]

        def visit(lane: Register) -> None:
            body(
                lane,
                *(self.load(c.element, self.lane_of(c, lane)) if c.is_vector else c for c in cells),
            )

        def every_lane() -> list[Register]:
            counter, head = self.variable("i32", i32(0)), self.label("lane")
            self.start(head)
            visit(lane := self.get(counter))
            self.set(counter, self.binary("add", lane, 1))
            self.jump_if(self.compare("icmp ult", lane, self.lanes - 1), head)
            return []

        def some_lanes() -> list[Register]:
            left, head = self.variable(f"i{self.lanes}", self.bits(mask)), self.label("lane")
            self.start(head)
            bits = self.get(left)
            visit(self.cast("zext", self.lowest(bits), "i32"))
            rest = self.binary("and", bits, self.binary("add", bits, -1))
            self.set(left, rest)
            self.jump_if(self.compare("icmp ne", rest, 0), head)
            return []

        self.either(self.all(mask), every_lane, some_lanes)

    def lane_of(self, cell: Register, lane: Register) -> Register:
        return self.emit("ptr", f"getelementptr {cell.element}, ptr {cell.name}, {lane}")
