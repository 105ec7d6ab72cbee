"""The printer under the C-like targets. A dialect adds its tables and its memory."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._names import Names
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._builder import Builder
from kernelbook.ir._nodes import (
    Atomic,
    Barrier,
    Block,
    Check,
    Const,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Loop,
    Poll,
    Set,
    Site,
    Slot,
    Statement,
    Store,
    Subgroup,
    Value,
    Yield,
    assigned_slots,
    walk,
)
from kernelbook.ir._program import Program
from kernelbook.ir._types import I32, U32
from kernelbook.ir.passes._exits import single_level_exits

INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "quot": "/", "rem": "%",
    "add_exact": "+", "sub_exact": "-", "mul_exact": "*", "and": "&", "or": "|", "xor": "^",
    "shift_left": "<<", "shift_right": ">>", "eq": "==", "ne": "!=", "lt": "<", "le": "<=",
}  # fmt: skip
_LONGEST_EXPRESSION = 100
GROUP_THREADS = 256
"""For a kernel that names no group. In a larger tile, each thread takes several points."""


def threads_in(program: Program, tile: Sequence[int]) -> int:
    return math.prod(tile) if program.group else GROUP_THREADS


class Printer(ABC):
    LOOP: tuple[str, str]
    BLOCK: tuple[str, str]
    BARRIER: str

    def __init__(self, program: Program, group: Sequence[int], block: ArgumentBlock) -> None:
        self.program = program
        self.group = group
        self.block = block
        self.name = Names()
        self.helpers: dict[str, None] = {}
        """The definitions that the code has called for, in order."""
        self.flat_local = Value(U32, "lane")
        self.dispatched_group = [Value(U32, f"block{axis}") for axis in range(program.rank)]
        self._lines: list[str] = []
        self._indent = 1
        self._root = program.label
        self._uses: Counter[Value] = Counter()
        self._inlined: dict[Value, str] = {}

    @abstractmethod
    def literal(self, const: Const) -> str: ...
    @abstractmethod
    def operation(self, let: Let, args: list[str]) -> str: ...
    @abstractmethod
    def declaration(self, item: Value | Slot, text: str) -> str: ...
    @abstractmethod
    def load(self, load: Load) -> None: ...
    @abstractmethod
    def store(self, store: Store) -> None: ...
    @abstractmethod
    def atomic(self, atomic: Atomic) -> None: ...
    @abstractmethod
    def subgroup(self, statement: Subgroup, args: list[str]) -> str: ...
    @abstractmethod
    def poll(self, poll: Poll) -> None: ...
    @abstractmethod
    def fault(self, header: list[str], words: list[str]) -> None:
        """Sees to it that this record reaches the mailbox, and that the thread does no harm."""

    def text(self, value: Value) -> str:
        if isinstance(value, Const):
            return self.literal(value)
        return self._inlined.get(value) or self.name(value)

    def line(self, text: str) -> None:
        self._lines.append("    " * self._indent + text)

    def define(self, value: Value, text: str) -> None:
        self.line(self.declaration(value, text))

    def uses(self, value: Value) -> int:
        return self._uses[value]

    def helper(self, definition: str) -> None:
        self.helpers[definition.strip("\n")] = None

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(opening)
        self._indent += 1
        yield
        self._indent -= 1
        self.line(closing)

    def report(self, site: Site, words: Sequence[Value] = ()) -> None:
        inputs = self.program.inputs
        header = [inputs.ticket, Const(U32, value=self.program.sites[site]), *inputs.thread]
        header += [Const(I32, value=0)] * (mailbox.VALUES - len(header))
        self.fault([self.text(value) for value in header], [self.text(word) for word in words])

    def thread_ids(self, known_inside: Value | None = None) -> list[Statement]:
        """Groups are flat on the device, so no limit on one axis applies to them."""
        build, inputs = Builder(), self.program.inputs
        inside = []
        for axis, size in enumerate(self.group):
            local = self.flat_local
            if (faster := math.prod(self.group[axis + 1 :])) > 1:
                local = build.op("quot", local, faster)
            local = build.op("rem", local, size) if axis else local
            origin = build.cast(self.block.origin[axis], U32)
            group = build.op("add", self.dispatched_group[axis], origin)
            thread = build.op("add", build.op("mul", group, size), local)
            for ids, value in (
                (inputs.local, local),
                (inputs.group, group),
                (inputs.thread, thread),
            ):
                if ids is inputs.thread or ids[axis] in self.program.used:
                    build.add(Let(ids[axis], "cast", (value,)))
            inside.append(build.op("lt", thread, build.cast(inputs.grid[axis], U32)))
        if not self.program.has_barriers:
            real = (
                build.op("or", known_inside, build.all(inside))
                if known_inside
                else build.all(inside)
            )
            build.exit_if(build.op("not", real), self.program.label)
        return build.body

    def tile_is_inside(self) -> str:
        """A test of whether all of this group's points are in the grid, as they mostly are.

        Such a tile runs as straight code, in which the loads for a thread's points go together.
        """
        build, tests = Builder(), []
        for axis, size in enumerate(self.group):
            origin, extent = (
                build.cast(v[axis], U32) for v in (self.block.origin, self.program.inputs.grid)
            )
            group = build.op("add", self.dispatched_group[axis], origin)
            tests.append(build.op("lt", group, build.op("quot", extent, size)))
        inside = build.all(tests)
        self._body(build.body)
        return self.text(inside)

    def function_body(self, body: list[Statement], root: Label) -> None:
        body = single_level_exits(body, root)
        self._root = root
        self._uses.update(value for statement in walk(body) for value in statement.operands)
        for slot in assigned_slots(body):
            self.line(self.declaration(slot, self.literal(Builder.const(slot.type, 0))))
        self._body(body)

    def take_lines(self) -> str:
        text, self._lines = "\n".join(self._lines), []
        return text

    def _body(self, body: Sequence[Statement]) -> None:
        used_here = {value for s in body if not isinstance(s, Load) for value in s.operands}
        for statement in body:
            if not isinstance(statement, Let):
                self._statement(statement)
                continue
            result, args = statement.result, [self.text(arg) for arg in statement.args]
            routine = self.program.routines.get((statement.op, result.type))
            text = (
                f"kb_{routine.name}({', '.join(args)})"
                if routine
                else self.operation(statement, args)
            )
            used_once_here = self._uses[result] == 1 and result in used_here
            if used_once_here and not result.name and len(text) < _LONGEST_EXPRESSION:
                self._inlined[result] = text
            else:
                self.define(result, text)

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Get(result, slot):
                self.define(result, self.name(slot))
            case Set(slot, value):
                self.line(f"{self.name(slot)} = {self.text(value)};")
            case Load():
                self.load(statement)
            case Store():
                self.store(statement)
            case Atomic():
                self.atomic(statement)
            case Subgroup(result, _, args):
                self.define(result, self.subgroup(statement, [self.text(a) for a in args]))
            case If(condition, then, otherwise):
                with self.braces(f"if ({self.text(condition)}) {{"):
                    self._body(then)
                if otherwise:
                    self._lines.pop()
                    with self.braces("} else {"):
                        self._body(otherwise)
            case Loop(_, body) | Block(_, body):
                with self.braces(*(self.LOOP if isinstance(statement, Loop) else self.BLOCK)):
                    self._body(body)
            case Exit(label):
                self.line("return;" if label is self._root else "break;")
            case Check(ok, site, words):
                with self.braces(f"if (!{self.text(ok)}) {{"):
                    self.report(site, words)
            case Poll():
                self.poll(statement)
            case Barrier():
                self.line(self.BARRIER)
            case Yield(value):
                self.line(f"return {self.text(value)};")
            case _:
                raise AssertionError(f"{statement} was not lowered")


def scaled(index: str, factor: int, offset: int = 0, suffix: str = "") -> str:
    text = index if factor == 1 else f"{index} * {factor}{suffix}"
    return f"{text} + {offset}{suffix}" if offset else text
