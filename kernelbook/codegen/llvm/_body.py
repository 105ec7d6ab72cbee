"""Statements, with divergent control flow as masks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelbook.codegen.llvm._lanes import Lanes
from kernelbook.codegen.llvm._memory import Memory
from kernelbook.codegen.llvm._operations import (
    across_lanes,
    estimates_roots,
    operation,
    reciprocal_root,
)
from kernelbook.codegen.llvm._writer import Register, constant, i32
from kernelbook.ir._nodes import (
    Atomic,
    Barrier,
    Buffer,
    Exit,
    Get,
    If,
    Label,
    Let,
    Load,
    Loop,
    NativeCall,
    Region,
    Set,
    Statement,
    Store,
    Subgroup,
    Value,
    Yield,
    leaves,
    walk,
)
from kernelbook.ir._ops import ELEMENTARY
from kernelbook.ir._program import Routine
from kernelbook.ir._types import Scalar

_MOST_WITHOUT_A_BRANCH = 12


@dataclass
class _Target:
    end: str
    waiting: Register | None = None
    """The lanes that have left, where the mask at the end has to be collected."""


class Body:
    """A kernel's subclass adds what only kernels have: checks, polls and barriers."""

    def __init__(
        self,
        lanes: Lanes,
        bases: Mapping[Buffer, Register],
        routines: Mapping[tuple[str, Scalar], Routine],
        flags: str,
    ) -> None:
        self.lanes = lanes
        self.w = lanes.w
        self.targets: dict[Label, _Target] = {}
        self._divergence = lanes.divergence
        self._memory = Memory(lanes, bases)
        self._routines = routines
        self._flags = flags
        self._radicands: dict[Value, Register] = {}
        self._when_empty: list[str] = []
        """Where to go once no lane is active: to the nearest point at which some wait."""

    def run(self, body: Sequence[Statement], label: Label) -> None:
        end = self.w.label("finished")
        self.targets[label] = _Target(end)
        self._nested(body, end)
        self.w.start(end)

    def _nested(self, body: Sequence[Statement], when_empty: str | None = None) -> None:
        self._when_empty.append(when_empty or self._when_empty[-1])
        for statement in body:
            self.statement(statement)
        self._when_empty.pop()

    def statement(self, statement: Statement) -> None:
        w, lanes = self.w, self.lanes
        match statement:
            case Let(result):
                lanes.registers[result] = self._let(statement)
            case Get(result, slot):
                lanes.registers[result] = w.get(lanes.cell(slot))
            case Set(slot, value):
                cell = lanes.cell(slot)
                new = lanes.vector(value) if cell.is_vector else lanes.held(value)
                if statement in self._divergence.blended:
                    new = w.select(lanes.active, new, w.get(cell))
                w.set(cell, new)
            case Load():
                self._memory.load(statement)
            case Store():
                self._memory.store(statement)
            case Atomic():
                self._memory.atomic(statement)
            case NativeCall():
                self._native_call(statement)
            case Subgroup(result, "shuffle", (value, lane)) if lanes.stride(result) == 0:
                lanes.registers[result] = w.extract(lanes.any_form(value), lanes.held(lane))
            case Subgroup(result, op, args):
                vectors = [lanes.vector(arg) for arg in args]
                lanes.registers[result] = across_lanes(w, op, result.type, vectors, lanes.active)
            case If(condition) if lanes.stride(condition) == 0:
                self._uniform_if(statement)
            case If(condition, [Exit(label)], []):
                self._leave(label, lanes.vector(condition))
            case If():
                self._divergent_if(statement)
            case Region():
                self._region(statement)
            case Exit(label):
                self._leave(label, None)
                partial = statement in self._divergence.partial_exits
                w.jump(self._when_empty[-1] if partial else self.targets[label].end)
            case Yield(value):
                w.end(f"ret {lanes.vector(value)}")
            case _:
                raise AssertionError(f"{statement} was not lowered")

    def _let(self, let: Let) -> Register:
        w, lanes, scalar = self.w, self.lanes, let.result.type
        is_vector = lanes.stride(let.result) is None
        if routine := self._routines.get((let.op, scalar)):
            # What idle lanes hold should not send the routine down a slow path.
            one = w.splat(constant(scalar, 1))
            args = [
                w.select(lanes.active, lanes.vector(a), one) if is_vector else lanes.vector(a)
                for a in let.args
            ]
            result = w.call(routine.name, one.type, *args)
            return result if is_vector else w.extract(result, i32(0))
        args = [lanes.vector(arg) if is_vector else lanes.held(arg) for arg in let.args]
        if let.op == "sqrt" and estimates_roots(w, args[0], self._flags):
            self._radicands[let.result] = args[0]
        if let.op == "div" and (radicand := self._radicands.get(let.args[1])):
            return w.binary(f"fmul {self._flags}", args[0], reciprocal_root(w, radicand))
        return operation(w, let, args, self._flags)

    def _native_call(self, call: NativeCall) -> None:
        w, lanes = self.w, self.lanes
        function, context = (lanes.held(address) for address in call.args[:2])
        words = [lanes.any_form(word) for word in call.args[2:]]
        memory = Register("ptr", w.variable(f"[{len(words)} x i32]", alignment=64).name)
        results = [w.variable(w.vector("i32"), zeroed=True) for _ in call.places]

        def call_lane(lane: Register, *own: Register) -> None:
            for number, word in enumerate(own):
                w.store(word, w.advance(memory, 4 * number))
            target = w.cast("inttoptr", function, "ptr").name
            w.do(f"call void {target}({w.cast('inttoptr', context, 'ptr')}, {memory}, ptr null)")
            for place, cell in zip(call.places, results, strict=True):
                w.store(w.load("i32", w.advance(memory, 4 * place)), w.lane_of(cell, lane))

        w.each_lane(lanes.active, words, call_lane)
        lanes.registers |= zip(call.values, map(w.get, results), strict=True)

    def _uniform_if(self, statement: If) -> None:
        after = self.w.label("endif")
        with self.w.when(self.lanes.held(statement.condition)):
            self._nested(statement.then)
            self.w.jump(after)
        self._nested(statement.otherwise)
        self.w.start(after)

    def _divergent_if(self, statement: If) -> None:
        w, lanes = self.w, self.lanes
        before, test = lanes.active, lanes.vector(statement.condition)
        masks = w.binary("and", before, test), lanes.without(before, test)
        remaining = []
        for mask, body in zip(masks, statement.bodies, strict=True):
            lanes.active = mask
            if len(body) <= _MOST_WITHOUT_A_BRANCH and all(map(_is_cheap, body)):
                self._nested(body)
            else:
                after = w.label("joined")
                w.jump_if(w.none(mask), after)
                self._nested(body, after)
                w.start(after)
            remaining.append(lanes.active)
        if leaves(statement):
            lanes.active = w.binary("or", *remaining)
            self._skip_if_empty()
        else:
            lanes.active = before

    def _leave(self, label: Label, test: Register | None) -> None:
        """Retires the active lanes for which `test` holds, or all of them."""
        w, lanes = self.w, self.lanes
        if label not in self._divergence.parted:
            return
        active = lanes.active
        if (waiting := self.targets[label].waiting) is not None:
            leaving = active if test is None else w.binary("and", active, test)
            lanes.set_mask(waiting, w.binary("or", lanes.get_mask(waiting), leaving))
        lanes.active = lanes.uniform_mask(False) if test is None else lanes.without(active, test)
        if test is not None:
            self._skip_if_empty()

    def _skip_if_empty(self) -> None:
        self.w.jump_if(self.w.none(self.lanes.active), self._when_empty[-1])

    def _region(self, region: Region) -> None:
        w, lanes = self.w, self.lanes
        parted = region.label in self._divergence.parted
        target = self.targets[region.label] = _Target(w.label("end"))
        before = lanes.active
        if parted and (leaves(region) or any(isinstance(s, Barrier) for s in walk(region.body))):
            target.waiting = lanes.mask_variable()
            lanes.set_mask(target.waiting, lanes.uniform_mask(False))
        head = w.label("region")
        w.start(head)
        self._memory.loop_depth += isinstance(region, Loop)
        self._nested(region.body, target.end if parted else None)
        self._memory.loop_depth -= isinstance(region, Loop)
        if isinstance(region, Loop):
            w.jump(head)
        w.start(target.end)
        del self.targets[region.label]
        if target.waiting is not None:
            lanes.active = w.binary("or", lanes.active, lanes.get_mask(target.waiting))
            self._skip_if_empty()
        elif parted:
            lanes.active = before


def _is_cheap(statement: Statement) -> bool:
    """Harmless under an empty mask, and quicker to do than to skip."""
    if isinstance(statement, Let):
        return statement.op not in ELEMENTARY and statement.op not in ("quot", "rem", "sqrt", "div")
    return isinstance(statement, Get | Set)
