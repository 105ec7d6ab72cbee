"""Writes a program as the Python generator function that one thread runs.

Python allows only 20 nested loops and has no labelled exit, so the function is one loop around
numbered blocks: a jump sets `block` and continues. A thread yields its position and operands at
each barrier and subgroup operation, and returns the number of the statement that ended it, if any.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from kernelbook.backends.debug._numbers import from_bits, spell, to_bits
from kernelbook.backends.debug._subgroups import LANES
from kernelbook.ir._nodes import (
    Access,
    Atomic,
    Barrier,
    Buffer,
    Check,
    Const,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Loop,
    Region,
    Set,
    Slot,
    Statement,
    Store,
    Subgroup,
    Value,
    assigned_slots,
)
from kernelbook.ir._ops import wrap
from kernelbook.ir._program import Program
from kernelbook.ir._types import F16, F32, Scalar

Position = tuple[int, ...]
"""The number and trip count of each loop around a statement, and then its own number. Threads at
equal positions would be active together on SIMD hardware, which reaches lower positions first."""

_DEEPEST_BRANCH = 40
"""Python allows 100 levels of indentation."""


class Fault(Exception):
    """A failed check: its site's number, the thread's index, and the words that it reports."""


@dataclass
class _Target:
    block: int = -1


def typed_view(memory: memoryview, scalar: Scalar) -> memoryview:
    code: Any = scalar.dtype.char
    view: memoryview = memory[: len(memory) - len(memory) % scalar.size].cast(code)
    return view


class ThreadCode:
    """`code` defines `thread(member, me, *thread, *local, *group)`, where `me` is its first stamp.

    It needs `objects`, the other inputs, `views` and `watchers` among its globals.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self.objects: dict[str, Any] = {"Fault": Fault, "typed_view": typed_view}
        self.views: dict[tuple[Buffer, Scalar], str] = {}
        self.watchers: dict[tuple[Buffer, str], str] = {}
        """The methods of each buffer's `Shadow`."""
        self._names: dict[Value | Slot | Buffer, str] = {}
        self._numbers = {statement: n for n, statement in enumerate(program.statements)}
        self._blocks: list[list[tuple[str, _Target | None]]] = [[]]
        self._ends: dict[Label, _Target] = {}
        self._loops: list[str] = []
        self._indent = ""
        self._heights: dict[Statement, float] = {}
        for statement in reversed(program.statements):
            nested = [self._heights[s] + 1 for body in statement.bodies for s in body]
            is_region = isinstance(statement, Region)
            self._heights[statement] = math.inf if is_region else max(nested, default=0)
        self._body(program.body)
        self._line("return")
        self.code = compile("\n".join(self._function()), f"<kernel {program.name}>", "exec")

    def name(self, item: Value | Slot | Buffer) -> str:
        if isinstance(item, Const):
            return f"({item.value!r})" if math.isfinite(item.value) else self._object(item.value)
        return self._names.setdefault(item, f"v{len(self._names)}")

    def _object(self, item: object) -> str:
        name = f"object{len(self.objects)}"
        self.objects[name] = item
        return name

    def _tuple(self, values: Sequence[Value]) -> str:
        return f"({''.join(f'{self.name(value)}, ' for value in values)})"

    def _function(self) -> Iterator[str]:
        program, inputs = self._program, self._program.inputs
        indices = map(self.name, (*inputs.thread, *inputs.local, *inputs.group))
        yield f"def thread(member, me, {', '.join(indices)}):"
        yield " yield from ()"
        slots = {s.slot: None for s in program.statements if isinstance(s, Get)}
        for slot in slots | assigned_slots(program.body):
            yield f" {self.name(slot)} = {wrap(slot.type, 0)}"
        for buffer in program.accessed:
            if buffer.space == "local":
                yield f" {self.name(buffer)} = memoryview(bytearray({buffer.nbytes}))"
        for (buffer, scalar), view in self.views.items():
            if buffer.space == "local":
                yield f" {view} = typed_view({self.name(buffer)}, {self._object(scalar)})"
        yield " block = 0"
        yield " while True:"
        yield from self._search(0, len(self._blocks), "  ")

    def _search(self, first: int, end: int, indent: str) -> Iterator[str]:
        """Finds a block by bisection. One that does not jump falls into the next."""
        while end - first > 1:
            middle = (first + end) // 2
            yield f"{indent}if block < {middle}:"
            yield from self._search(first, middle, indent + " ")
            first = middle
        for text, target in self._blocks[first] or [("pass", None)]:
            yield indent + text + (f"block = {target.block}; continue" if target else "")

    def _line(self, text: str, then_jump: _Target | None = None) -> None:
        self._blocks[-1].append((self._indent + text, then_jump))

    def _place(self, target: _Target) -> _Target:
        if self._blocks[-1]:
            self._blocks.append([])
        target.block = len(self._blocks) - 1
        return target

    def _body(self, body: Sequence[Statement]) -> None:
        name = self.name
        for statement in body:
            match statement:
                case Let(result, op, args):
                    self._apply(name(result), op, result.type, args[-1].type, [*map(name, args)])
                case Get(result, slot):
                    self._line(f"{name(result)} = {name(slot)}")
                case Set(slot, value):
                    self._line(f"{name(slot)} = {name(value)}")
                case Load():
                    self._load(statement)
                case Store():
                    self._store(statement)
                case Atomic():
                    self._atomic(statement)
                case If():
                    self._branch(statement)
                case Region():
                    self._region(statement)
                case Exit(label) if label is self._program.label:
                    self._line(f"return {self._numbers[statement]}")
                case Exit(label):
                    self._line("", self._ends[label])
                case Check(ok, site, words):
                    thread = self._tuple(self._program.inputs.thread)
                    record = f"{self._program.sites[site]}, {thread}, {self._tuple(words)}"
                    self._line(f"if not {name(ok)}: raise Fault({record})")
                case Barrier():
                    self._line(f"me = yield {self._position(statement)}, None")
                case Subgroup(result, "size"):
                    self._line(f"{name(result)} = {LANES}")
                case Subgroup(result, "lane"):
                    self._line(f"{name(result)} = member % {LANES}")
                case Subgroup(result, _, args):
                    position = self._position(statement)
                    self._line(f"{name(result)} = yield {position}, {self._tuple(args)}")
                case _:
                    raise NotImplementedError(f"a kernel as written has no {statement}")

    def _apply(self, to: str, op: str, result: Scalar, operand: Scalar, args: list[str]) -> None:
        for line in spell(to, op, result, operand, args, self._object):
            self._line(line)

    def _position(self, statement: Statement) -> str:
        return f"({''.join(self._loops)}{self._numbers[statement]},)"

    def _branch(self, branch: If) -> None:
        condition = self.name(branch.condition)
        if self._heights[branch] <= _DEEPEST_BRANCH:
            self._nested(f"if {condition}:", branch.then)
            if branch.otherwise:
                self._nested("else:", branch.otherwise)
            return
        otherwise, end = _Target(), _Target()
        self._line(f"if not {condition}: ", otherwise)
        self._body(branch.then)
        if branch.otherwise:
            self._line("", end)
        self._place(otherwise)
        self._body(branch.otherwise)
        self._place(end)

    def _nested(self, head: str, body: Sequence[Statement]) -> None:
        self._line(head if body else f"{head} pass")
        self._indent += " "
        self._body(body)
        self._indent = self._indent[:-1]

    def _region(self, region: Region) -> None:
        end = self._ends[region.label] = _Target()
        if isinstance(region, Loop):
            number = self._numbers[region]
            counted = self._program.has_barriers or self._program.has_subgroups
            if counted:
                self._line(f"trip{number} = 0")
            start = self._place(_Target())
            self._loops.append(f"{number}, trip{number}, ")
            self._body(region.body)
            self._loops.pop()
            self._line(f"trip{number} += 1; " if counted else "", start)
        else:
            self._body(region.body)
        self._place(end)

    def _locate(self, access: Access, offset: int, scalar: Scalar) -> None:
        """Sets `at` to the index of a scalar in a view of its type."""
        step, first = access.at.step // scalar.size, offset // scalar.size
        index = self.name(access.at.index)
        self._line(f"at = {index}{f' * {step}' * (step != 1)}{f' + {first}' * (first != 0)}")

    def _cell(self, access: Access, scalar: Scalar) -> str:
        return self.views.setdefault((access.at.buffer, scalar), f"view{len(self.views)}") + "[at]"

    def _is_watched(self, buffer: Buffer) -> bool:
        if buffer.space == "global":
            return buffer in self._program.written and buffer is not self._program.mailbox
        return buffer.space == "shared"

    def _watch(self, access: Access, method: str, scalar: Scalar, *extra: str) -> None:
        if self._is_watched(access.at.buffer):
            key = access.at.buffer, method
            watcher = self.watchers.setdefault(key, f"{method}{len(self.watchers)}")
            args = f"at * {scalar.size}", f"me + {self._numbers[access]}", *extra
            self._line(f"{watcher}({', '.join(args)})")

    def _fetch(self, access: Access, to: str, scalar: Scalar) -> None:
        # A view has no half floats, and would change the bits of some NaNs.
        if scalar is not F16:
            self._line(f"{to} = {self._cell(access, scalar)}")
        if scalar in (F16, F32):
            decode = self._object(partial(from_bits, scalar))
            guard = f"if {to} != {to}: " * (scalar is F32)
            self._line(f"{guard}{to} = {decode}({self._cell(access, scalar.unsigned)})")

    def _put(self, access: Access, value: str, scalar: Scalar) -> None:
        if scalar is not F16:
            self._line(f"{self._cell(access, scalar)} = {value}")
        if scalar in (F16, F32):
            encode = self._object(partial(to_bits, scalar))
            guard = f"if {value} != {value}: " * (scalar is F32)
            self._line(f"{guard}{self._cell(access, scalar.unsigned)} = {encode}({value})")

    def _load(self, load: Load) -> None:
        for offset, value in zip(load.at.offsets, load.values, strict=True):
            self._locate(load, offset, value.type)
            self._watch(load, "read", value.type)
            self._fetch(load, self.name(value), value.type)

    def _store(self, store: Store) -> None:
        for offset, value in zip(store.at.offsets, store.values, strict=True):
            self._locate(store, offset, value.type)
            bits = self._cell(store, value.type.unsigned)
            if self._is_watched(store.at.buffer):
                self._line(f"before = {bits}")
            self._put(store, self.name(value), value.type)
            self._watch(store, "write", value.type, f"before != {bits}")

    def _atomic(self, atomic: Atomic) -> None:
        scalar, old = atomic.result.type, self.name(atomic.result)
        *expected, value = map(self.name, atomic.args)
        needs_old = atomic.op != "exchange" or atomic.result in self._program.used
        self._locate(atomic, atomic.at.offsets[0], scalar)
        self._watch(atomic, "update", scalar, str(needs_old))
        self._fetch(atomic, old, scalar)
        if atomic.op == "exchange":
            self._line(f"new = {value}")
        elif atomic.op == "await":  # Earlier groups have ended.
            self._line(f"new = {old}")
        elif atomic.op == "cas":
            self._apply("new", "bitcast", scalar.unsigned, scalar, expected)
            self._line(f"new = {value} if new == {self._cell(atomic, scalar.unsigned)} else {old}")
        else:
            self._apply("new", atomic.op, scalar, scalar, [old, value])
        self._put(atomic, "new", scalar)
