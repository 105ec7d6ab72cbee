"""WGSL, for Metal, Vulkan, DX12 and GL."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._printer import threads_in
from kernelbook.codegen._wgsl_expressions import Quirks, WgslExpressions
from kernelbook.codegen._wgsl_fxc import body_for_fxc
from kernelbook.codegen._wgsl_memory import Storage, choose_storage
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._nodes import (
    Access,
    Address,
    Atomic,
    Buffer,
    Const,
    Load,
    Poll,
    Store,
    Subgroup,
    Value,
)
from kernelbook.ir._program import Program
from kernelbook.ir._types import BOOL, F16, U32, Scalar
from kernelbook.ir.passes._long_loops import POLL_INTERVAL

_SUBGROUP = {"scan": "InclusiveAdd"}
_NEAR = 4096
_BARRIER_COST = 64
"""An iteration with a barrier takes far longer than one without, so it spends more budget."""


def bindings(program: Program, answers_probe: bool = False) -> list[tuple[Buffer, bool]]:
    """The storage buffers from binding 1 on, and whether each is written. 0 holds the arguments."""
    used = [(b, b in program.written) for b in program.buffers if b in program.accessed]
    return [(program.mailbox, True), *used] if program.sites or answers_probe else used


def can_fault(program: Program) -> bool:
    """A thread that faults runs on, writing to no more arrays, and reports at its end.

    Returning instead would strand barriers, and drivers nest all that follows each return. wgpu
    has to keep its loads inside the buffers.
    """
    return any(site.kind != "print" for site in program.sites)


@collecting_rarely()
def emit_wgsl(program: Program, group: Sequence[int], block: ArgumentBlock, quirks: Quirks) -> str:
    return Wgsl(program, group, block, quirks).module()


class Wgsl(WgslExpressions):
    LOOP = "loop {", "}"
    BLOCK = "switch 0 { default {", "} }"
    BARRIER = "workgroupBarrier();"

    def __init__(
        self, program: Program, group: Sequence[int], block: ArgumentBlock, quirks: Quirks
    ) -> None:
        super().__init__(program, group, block, quirks)
        accesses: dict[Buffer, list[Access]] = defaultdict(list)
        for statement in program.statements:
            if isinstance(statement, Access):
                accesses[statement.at.buffer].append(statement)
        self._storage = {
            buffer: choose_storage(self.name(buffer), buffer, found, quirks.float_atomics)
            for buffer, found in accesses.items()
        }
        self._storage[program.mailbox] = Storage("kb_mailbox", U32, atomic=True)
        self._runs_on = can_fault(program)
        self._record_words = mailbox.VALUES
        if any(
            b.space == "global" and b in program.read & program.written for b in program.buffers
        ):
            self.BARRIER = "storageBarrier(); workgroupBarrier();"

    def module(self) -> str:
        program = self.program
        functions = [self._routine(key) for key in program.routines]
        self._define_inputs()
        if program.polls:
            budget = self.name(self.block.loop_budget)
            self.line(f"var kb_fuel = {budget};")
            if program.has_barriers:
                self.line(f"var kb_group_fuel = {budget} / {_BARRIER_COST}u + 1u;")
                self.line(f"if ({self._abandoned(True)}) {{ return; }}")
        whole, threads = Value(BOOL, "whole"), threads_in(program, self.group)
        body = body_for_fxc(program) if self._quirks.fxc else program.body
        self.function_body(self.thread_ids(whole) + body, program.label)
        parameters = f"kb_group: vec3u, {self.name(self.flat_local)}: u32, {self.name(whole)}: bool"
        point = f"fn kb_point({parameters}) {{\n{self.take_lines()}\n}}"
        return "\n\n".join([self._declarations(), *self._main(threads, [*functions, point])])

    def _define_inputs(self) -> None:
        for value in self.block.offsets:
            self.define(value, f"kb_arguments.{self.name(value)}")
        for value, axis in zip(reversed(self.dispatched_group), "xyz", strict=False):
            self.define(value, f"kb_group.{axis}")

    def _main(self, threads: int, functions: list[str]) -> list[str]:
        inputs = [
            "@builtin(workgroup_id) kb_group: vec3u",
            "@builtin(local_invocation_index) lane: u32",
        ]
        if self._quirks.answers_probe:
            self.line(f"if ({self._ticket()} == 0u) {{ atomicStore(&kb_mailbox[0], 1u); return; }}")
        if self.program.has_subgroups:
            self.helper("var<private> kb_subgroup_size: u32;\nvar<private> kb_subgroup_lane: u32;")
            inputs += [
                "@builtin(subgroup_size) size: u32",
                "@builtin(subgroup_invocation_id) id: u32",
            ]
            self.line("kb_subgroup_size = size;")
            self.line("kb_subgroup_lane = id;")
        if threads == (points := math.prod(self.group)):
            self.line("kb_point(kb_group, lane, false);")
        else:
            self._define_inputs()
            with self.braces(f"if ({self.tile_is_inside()}) {{"):
                for offset in range(0, points, threads):
                    self.line(f"kb_point(kb_group, lane + {offset}u, true);")
            with self.braces(
                f"else {{ for (var n = lane; n < {points}u; n += {threads}u) {{", "} }"
            ):
                self.line("kb_point(kb_group, n, false);")
        if self._runs_on:
            self.helper(self._fault_record())
            self.line("if (kb_faulted) { kb_report(); }")
        head = f"@compute @workgroup_size({threads})\nfn main({', '.join(inputs)})"
        return [*self.helpers, *functions, f"{head} {{\n{self.take_lines()}\n}}\n"]

    def _routine(self, key: tuple[str, Scalar]) -> str:
        routine = self.program.routines[key]
        self.function_body(routine.body, routine.label)
        parameters = ", ".join(f"{self.name(value)}: {value.type}" for value in routine.parameters)
        return f"fn kb_{routine.name}({parameters}) -> {key[1]} {{\n{self.take_lines()}\n}}"

    def _declarations(self) -> str:
        program = self.program
        fields = [f"    {self.name(value)}: {value.type}," for value in self.block.offsets]
        has_half = F16 in program.scalar_types
        lines = ["enable f16;"] * has_half + ["struct Arguments {", *fields, "}"]
        lines.append("@group(0) @binding(0) var<uniform> kb_arguments: Arguments;")
        for number, (buffer, written) in enumerate(
            bindings(program, self._quirks.answers_probe), 1
        ):
            storage = self._storage[buffer]
            access = "read_write" if written else "read"
            variable = f"var<storage, {access}> {storage.name}: array<{storage.element}>"
            lines.append(f"@group(0) @binding({number}) {variable};")
        for buffer in filter(self._storage.__contains__, program.accessed):
            if buffer.space == "constant":
                words = ", ".join(f"{word}u" for word in buffer.words)
                lines.append(f"var<private> {self._storage[buffer].name} = array({words});")
            elif buffer.space != "global":
                storage = self._storage[buffer]
                length = -(-buffer.nbytes // (storage.cell.size * storage.lanes))
                space = "workgroup" if buffer.space == "shared" else "private"
                lines.append(f"var<{space}> {storage.name}: array<{storage.element}, {length}>;")
        return "\n".join(lines)

    def _index(self, at: Address) -> str:
        text, is_far = self.text(at.index), isinstance(at.index, Const) and at.index.value > _NEAR
        return (
            f"({text} ^ i32({self._hidden_zero()}))" if is_far and self._quirks.hides_far else text
        )

    def load(self, load: Load) -> None:
        at, storage = load.at, self._storage[load.at.buffer]
        index = self._index(at)
        if storage.lanes > 1 and len(load.values) > 1:
            whole = f"{self.name(load.values[0])}_all"
            self.line(f"let {whole} = {storage.name}[{index}];")
            for value, offset in zip(load.values, at.offsets, strict=True):
                self.define(value, f"{whole}.{'xyzw'[offset // 4]}")
            return
        for value, offset in zip(load.values, at.offsets, strict=True):
            if self.uses(value):
                self.define(value, storage.load(at, index, offset, value.type))

    def store(self, store: Store) -> None:
        at, storage = store.at, self._storage[store.at.buffer]
        index, texts = self._index(at), [self.text(value) for value in store.values]
        if storage.lanes > 1 and at.offsets == tuple(range(0, at.step, 4)):
            lines = [f"{storage.name}[{index}] = {storage.element}({', '.join(texts)});"]
        else:
            parts = zip(at.offsets, store.values, texts, strict=True)
            lines = [
                line for o, v, text in parts for line in storage.store(at, index, o, v.type, text)
            ]
        for line in lines:
            self.line(f"if (kb_sound) {{ {line} }}" if self._guards(at.buffer) else line)

    def _guards(self, buffer: Buffer) -> bool:
        return self._runs_on and buffer.space == "global"

    def atomic(self, atomic: Atomic) -> None:
        op, at, scalar = atomic.op, atomic.at, atomic.result.type
        storage = self._storage[at.buffer]
        index = storage.cell_index(at, self._index(at), at.offsets[0])
        args = ", ".join(self.text(arg) for arg in atomic.args)
        if storage.cell is scalar and op != "cas":
            text = f"atomic{op.title()}(&{storage.name}[{index}], {args})"
        else:
            self.helper(storage.retrying(op, scalar))
            text = f"kb_{op}_{storage.name}({index}, {args})"
        if self._guards(at.buffer):
            self.line(f"var {self.name(atomic.result)} = {scalar}();")
            self.line(f"if (kb_sound) {{ {self.name(atomic.result)} = {text}; }}")
        else:
            self.define(atomic.result, text)

    def subgroup(self, statement: Subgroup, args: list[str]) -> str:
        op = statement.op
        if op in ("size", "lane"):
            return f"i32(kb_subgroup_{op})"
        if op == "shuffle":
            return f"subgroupShuffle({args[0]}, u32({args[1]}))"
        if op == "ballot":
            return f"subgroupBallot({args[0]})[{args[1]}]"
        return f"subgroup{_SUBGROUP.get(op, op.title())}({args[0]})"

    def _abandoned(self, together: bool) -> str:
        """Whether this launch is to end early; `together`, the same for a whole group."""
        ticket = self.text(self.program.inputs.ticket)
        test = f"atomicLoad(&kb_mailbox[{mailbox.ABANDONED}]) == {ticket}"
        test = f"(({test}) | (atomicLoad(&kb_mailbox[{mailbox.STOP}]) != 0u))"
        return self._agreed(test) if together else test

    def poll(self, poll: Poll) -> None:
        fuel = "kb_group_fuel" if poll.lockstep else "kb_fuel"
        self.line(f"{fuel} -= 1u;")
        with self.braces(f"if ({fuel} % {POLL_INTERVAL}u == 0u) {{"):
            with self.braces(f"if ({fuel} == 0u) {{"):
                self.report(poll.site)
                # The launches queued behind a runaway are mostly runaways too.
                self.line(f"atomicStore(&kb_mailbox[{mailbox.STOP}], 1u);")
            ticket = self.text(self.program.inputs.ticket)
            self.line(
                f"if (kb_faulted) {{ atomicStore(&kb_mailbox[{mailbox.ABANDONED}], {ticket}); }}"
            )
            with self.braces(f"if ({fuel} == 0u || {self._abandoned(poll.lockstep)}) {{"):
                self.line(f"kb_sound = false; {fuel} = 1u; break;")

    def fault(self, header: list[str], words: list[str]) -> None:
        self._record_words = max(self._record_words, len(header) + len(words))
        kept = " ".join(f"kb_word{n} = u32({word});" for n, word in enumerate(header + words))
        self.line(f"if (kb_sound) {{ kb_sound = false; kb_faulted = true; {kept} }}")

    def _fault_record(self) -> str:
        words = range(self._record_words)
        variables = "".join(f"var<private> kb_word{n}: u32;\n" for n in words)
        stores = "".join(
            f"    atomicStore(&kb_mailbox[{mailbox.FAULT + n}], kb_word{n});\n" for n in words
        )
        return (
            f"var<private> kb_sound = true;\nvar<private> kb_faulted = false;\n{variables}"
            "fn kb_report() {\n"
            f"    atomicStore(&kb_mailbox[{mailbox.ABANDONED}], kb_word0);\n"
            f"    if (atomicExchange(&kb_mailbox[{mailbox.FAULTED}], 1u) != 0u) {{ return; }}\n"
            f"{stores}}}"
        )
