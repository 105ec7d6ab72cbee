"""CUDA C++. It includes no header, so NVRTC needs nothing but itself."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cached_property

from kernelbook.codegen import _cuda_functions as functions
from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen._names import plain
from kernelbook.codegen._printer import INFIX, Printer, scaled, threads_in
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._divergence import Divergence
from kernelbook.ir._nodes import (
    Address,
    Atomic,
    Buffer,
    Check,
    Const,
    Let,
    Load,
    Loop,
    Poll,
    Slot,
    Statement,
    Store,
    Subgroup,
    Value,
)
from kernelbook.ir._program import Program
from kernelbook.ir._types import BOOL, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Scalar
from kernelbook.ir.passes._long_loops import POLL_INTERVAL

_TYPES = {
    BOOL: "bool", I8: "signed char", I16: "short", I32: "int", I64: "long long",
    U8: "unsigned char", U16: "unsigned short", U32: "unsigned", U64: "unsigned long long",
    F16: "unsigned short", F32: "float", F64: "double",
}  # fmt: skip
_VECTORS = {F32: "float", I32: "int", U32: "uint"}
_FLOAT_FUNCTIONS = {"abs": "fabs", "min": "fmin", "max": "fmax"}
_ATOMICS = {
    "add": "atomicAdd", "min": "atomicMin", "max": "atomicMax", "and": "atomicAnd",
    "or": "atomicOr", "xor": "atomicXor", "exchange": "atomicExch", "cas": "atomicCAS",
}  # fmt: skip
_MOST_UNROLLED = 32
"""In a kernel with more loops, unrolling costs more compile time than it is worth."""
_MOST_CHECKS_APART = 64
"""With more, each one's own code to report a fault would take most of the compile time."""
_RESIDENT_WHILE_WALKING = 768
"""Threads on a multiprocessor. Each step in a tree waits for memory, which is worth some spills."""
_FIRST_POLL = 32
"""Early, so that the threads of a large grid that have yet to start end quickly too."""


def entry_name(program: Program) -> str:
    return f"{plain(program.name, 'unnamed')}_kernel"


@collecting_rarely()
def emit_cuda(program: Program, group: Sequence[int], block: ArgumentBlock) -> str:
    return CudaPrinter(program, group, block).module()


class CudaPrinter(Printer):
    LOOP = "for (;;) {", "}"
    BLOCK = "do {", "} while (false);"
    BARRIER = "__syncthreads();"
    BITS, HALF, SIGNED = functions.BITS, functions.HALF, functions.SIGNED
    LANES = functions.Lanes()

    def module(self) -> str:
        program = self.program
        if sum(isinstance(statement, Loop) for statement in program.statements) > _MOST_UNROLLED:
            self.LOOP = '_Pragma("unroll 1") for (;;) {', "}"
        for buffer in program.accessed:
            if buffer.space == "constant":
                self._table(buffer)
            elif buffer.space != "global":
                cell = _cell(buffer)
                space = "__shared__ " * (buffer.space == "shared")
                array = f"{self.name(buffer)}[{buffer.nbytes // cell.size}]"
                self.line(f"{space}__align__(16) {_TYPES[cell]} {array};")
        for value, axis in zip(reversed(self.dispatched_group), "xyz", strict=False):
            self.define(value, f"blockIdx.{axis}")
        if program.polls:
            self.line("unsigned kb_trips = 0;")
        if program.long_launch:
            self.line(f"if ({self._stopped()}) return;")
        threads = threads_in(program, self.group)
        if threads == math.prod(self.group):
            self.define(self.flat_local, "threadIdx.x")
            self._point(self.thread_ids())
        else:
            self._several_points(threads)
        parameters = ",\n    ".join(self._parameters())
        head = f'extern "C" __global__ void __launch_bounds__({self.launch_bounds(threads)})'
        kernel = f"{head} {entry_name(program)}(\n    {parameters}\n) {{\n{self.take_lines()}\n}}\n"
        return "\n\n".join([*self.helpers, kernel])

    def launch_bounds(self, threads: int) -> str:
        groups = f", {max(_RESIDENT_WHILE_WALKING // threads, 1)}" * self.program.walks_trees
        return f"{threads}{groups}"

    def _table(self, buffer: Buffer) -> None:
        """Not `__constant__`, where threads that read different words take turns."""
        name, pointer = self.name(buffer), f"const {_TYPES[_cell(buffer)]}*"
        words = ", ".join(f"{word}u" for word in buffer.words)
        self.helper(f"__device__ __align__(16) const unsigned kb_table_{name}[] = {{{words}}};")
        self.line(f"{pointer} {name} = ({pointer})kb_table_{name};")

    @cached_property
    def _record(self) -> list[str]:
        """The variables in which all checks leave their report, if they share one way out."""
        program = self.program
        sizes = [len(s.values) for s in program.statements if isinstance(s, Check)]
        # Threads may wait for each other on that way, while the rest of their group waits for them.
        if len(sizes) <= _MOST_CHECKS_APART or program.has_barriers or program.has_subgroups:
            return []
        return [f"kb_word{number}" for number in range(mailbox.VALUES + max(sizes))]

    def _point(self, thread_ids: list[Statement]) -> None:
        body, record = thread_ids + self.program.body, self._record
        if not record:
            self.function_body(body, self.program.label)
            return
        self.line(f"unsigned {', '.join(f'{word} = 0' for word in record)};")
        with self.braces("{"):
            self.function_body(body, self.program.label)
            self.line("return;")
        self.line("kb_fault:")
        self._report(record[: mailbox.VALUES], record[mailbox.VALUES :])

    def _several_points(self, threads: int) -> None:
        whole = Value(BOOL, "whole")
        parameters = f"unsigned {self.name(self.flat_local)}, bool {self.name(whole)}"
        with self.braces(f"auto kb_point = [&]({parameters}) {{", "};"):
            self._point(self.thread_ids(whole))
        offsets = range(0, math.prod(self.group), threads)
        with self.braces(f"if ({self.tile_is_inside()}) {{"):
            for offset in offsets:
                self.line(f"kb_point(threadIdx.x + {offset}, true);")
            self.line("return;")
        self.line("#pragma unroll 1")
        with self.braces(f"for (unsigned n = 0; n < {offsets.stop}; n += {threads}) {{"):
            self.line("kb_point(threadIdx.x + n, false);")

    def _parameters(self) -> list[str]:
        program = self.program
        buffers = {value: buffer for buffer, value in self.block.pointers.items()}
        # The compiler would move accesses to a restricted pointer across a barrier or an atomic.
        ordered = program.has_barriers or any(isinstance(s, Atomic) for s in program.statements)
        parameters = []
        for value in self.block.offsets:
            if (buffer := buffers.get(value)) is None:
                parameters.append(f"{_TYPES[value.type]} {self.name(value)}")
                continue
            written = buffer in program.written or buffer is program.mailbox
            restrict = "" if buffer is program.mailbox or (written and ordered) else "__restrict__ "
            pointer = f"{'' if written else 'const '}{_TYPES[_cell(buffer)]}*"
            parameters.append(f"{pointer} {restrict}{self.name(buffer)}")
        return parameters

    def _bits(self, to: Scalar, text: str) -> str:
        self.helper(self.BITS)
        return f"kb_bits<{_TYPES[to]}>({text})"

    def literal(self, const: Const) -> str:
        scalar, number = const.type, const.value
        if scalar is BOOL:
            return "true" if number else "false"
        if scalar is F16:
            return f"(unsigned short){struct.unpack('H', struct.pack('e', number))[0]}"
        if scalar.is_float and not math.isfinite(number):
            bits = scalar.dtype.type(number).view(scalar.unsigned.dtype)
            return self._bits(scalar, self.literal(Const(scalar.unsigned, value=int(bits))))
        suffix = {F32: "f", I64: "ll", U32: "u", U64: "ull"}.get(scalar, "")
        if scalar.is_signed and number == scalar.min:
            return f"({number + 1}{suffix} - 1)"
        text = f"{number!r}{suffix}"
        return f"({text})" if text[0] == "-" else text

    def declaration(self, item: Value | Slot, text: str) -> str:
        return (
            f"{'const ' * isinstance(item, Value)}{_TYPES[item.type]} {self.name(item)} = {text};"
        )

    def operation(self, let: Let, args: list[str]) -> str:
        op, result, scalar = let.op, let.result.type, let.args[-1].type
        a, b = args[0], args[-1]
        if op == "select":
            return f"({a} ? {args[1]} : {b})"
        if op == "bitcast":
            return self._bits(result, f"({_TYPES[scalar]}){a}")
        if op in ("cast", "convert", "widen_index"):
            return self._conversion(a, scalar, result)
        if scalar is BOOL:
            return f"(!{a})" if op == "not" else f"(bool)({a} {INFIX[op]} {b})"
        if scalar.is_integer:
            return self._integer_operation(op, scalar, result, a, b)
        if op in INFIX:
            return f"({a} {INFIX[op]} {b})"
        if op == "neg":
            return f"(-{a})"
        suffix = "f" if scalar is F32 and result is not BOOL else ""
        return f"{_FLOAT_FUNCTIONS.get(op, op)}{suffix}({', '.join(args)})"

    def _conversion(self, text: str, source: Scalar, to: Scalar) -> str:
        if F16 in (source, to):
            self.helper(self.HALF)
            return f"kb_{'to' if to is F16 else 'from'}_half({text})"
        if source is F32 and to in (I32, U32):
            return f"__float2{_VECTORS[to]}_rz({text})"
        return f"(({_TYPES[to]}){text})"

    def _integer_operation(self, op: str, scalar: Scalar, result: Scalar, a: str, b: str) -> str:
        # Signed overflow is undefined in C++, so what may wrap is computed without a sign.
        wide = U64 if scalar.bits == 64 else U32
        x, y = (text if scalar is wide else f"({_TYPES[wide]}){text}" for text in (a, b))
        wraps = op in ("add", "sub", "mul", "shift_left", "neg", "abs")
        if op in INFIX:
            text = f"({x} {INFIX[op]} {y})" if wraps else f"({a} {INFIX[op]} {b})"
        else:
            templates = {"neg": f"(0 - {x})", "abs": f"({a} < 0 ? 0 - {x} : {x})", "not": f"(~{a})"}
            templates["reverse_bits"] = f"__brev({a})"
            templates["count_ones"] = f"((unsigned)__popc({a}))"
            templates["leading_zeros"] = f"((unsigned)__clz((int){a}))"
            text = templates.get(op) or f"{op}({a}, {b})"
        if wraps and scalar in (I8, I16):
            self.helper(self.SIGNED)
            text = f"kb_signed<{scalar.bits}>({text})"
        exact = result is BOOL or scalar is wide or (scalar.bits >= 32 and not wraps)
        return text if exact else f"(({_TYPES[scalar]}){text})"

    def _place(self, at: Address, offset: int, spelled: str) -> str:
        cell = _cell(at.buffer)
        index = scaled(self.text(at.index), at.step // cell.size, offset // cell.size)
        place = f"{self.name(at.buffer)}[{index}]"
        return place if spelled == _TYPES[cell] else f"(*({spelled}*)&{place})"

    def load(self, load: Load) -> None:
        if vector := _vector_type(load.at, load.values):
            whole = f"{self.name(load.values[0])}_all"
            self.line(
                f"const {vector} {whole} = {self._place(load.at, load.at.offsets[0], vector)};"
            )
            for value, letter in zip(load.values, "xyzw", strict=False):
                self.define(value, f"{whole}.{letter}")
            return
        for value, offset in zip(load.values, load.at.offsets, strict=True):
            if self.uses(value):
                self.define(value, self._place(load.at, offset, _TYPES[value.type]))

    def store(self, store: Store) -> None:
        at, texts = store.at, [self.text(value) for value in store.values]
        if vector := _vector_type(at, store.values):
            self.line(
                f"{self._place(at, at.offsets[0], vector)} = make_{vector}({', '.join(texts)});"
            )
            return
        for value, text, offset in zip(store.values, texts, at.offsets, strict=True):
            self.line(f"{self._place(at, offset, _TYPES[value.type])} = {text};")

    def atomic(self, atomic: Atomic) -> None:
        op, scalar, at = atomic.op, atomic.result.type, atomic.at
        args = [self.text(arg) for arg in atomic.args]
        spelled, bits = _TYPES[scalar], scalar.unsigned
        place = f"&{self._place(at, at.offsets[0], spelled)}"
        if op == "await":
            text = f"{self.name(atomic.result)}_seen"
            self.line(f"{spelled} {text};")
            unseen = f"({text} = *(volatile {spelled}*){place}) >> 32 != {args[0]}"
            with self.braces(f"for (unsigned kb_tries = 1; {unseen}; kb_tries++) {{"):
                self.line(f"if (kb_tries % {POLL_INTERVAL}u == 0 && {self._stopped()}) return;")
        elif scalar.is_float and op in ("min", "max"):
            self.helper(self.BITS)
            self.helper(functions.UPDATE)
            change = f"[=]({spelled} old) {{ return f{op}(old, {args[0]}); }}"
            text = f"kb_update<{_TYPES[bits]}>({place}, {change})"
        elif scalar in (I32, U32, U64) or op in ("min", "max") or (scalar.is_float and op == "add"):
            text = f"{_ATOMICS[op]}({place}, {', '.join(args)})"
        else:
            operands = ", ".join(self._bits(bits, arg) for arg in args)
            text = self._bits(scalar, f"{_ATOMICS[op]}(({_TYPES[bits]}*){place}, {operands})")
        self.define(atomic.result, text)

    @cached_property
    def _partial_subgroups(self) -> set[Subgroup]:
        program = self.program
        ids = dict.fromkeys((*program.inputs.thread, *program.inputs.local))
        return Divergence(program.body, program.label, ids).partial_subgroups

    def reconverge(self, statement: Subgroup) -> None:
        if statement not in self._partial_subgroups:
            # A warp need not come together again after a branch unless it is told to.
            self.line("__syncwarp();")

    def ballot(self, vote: str, word: str) -> str:
        return f"({word} == 0 ? (unsigned)__ballot_sync(__activemask(), {vote}) : 0u)"

    def subgroup(self, statement: Subgroup, args: list[str]) -> str:
        op, scalar, lanes = statement.op, statement.result.type, self.LANES
        self.helper(functions.LANES.substitute(lanes._asdict(), _=lanes.prefix))
        if op in ("size", "lane"):
            return lanes.size if op == "size" else "kb_lane()"
        if op == "shuffle" and statement not in self._partial_subgroups:
            # It brings the warp together itself, and a row of these can overlap.
            return f"{lanes.prefix}shfl_sync({lanes.all}, {', '.join(args)})"
        self.reconverge(statement)
        active = f"{lanes.prefix}activemask()"
        if op in ("any", "all", "shuffle"):
            name = f"{lanes.prefix}{op.replace('shuffle', 'shfl')}_sync"
            return f"{name}({active}, {', '.join(args)})"
        if op == "ballot":
            return self.ballot(*args)
        if op == "scan":
            return f"kb_scan({active}, {args[0]})"
        spelled = _TYPES[scalar]
        combined = f"a {INFIX[op]} b" if op in INFIX else f"{op}(a, b)"
        combine = f"[]({spelled} a, {spelled} b) {{ return {combined}; }}"
        return f"kb_reduce({active}, {args[0]}, {combine})"

    def _stopped(self) -> str:
        self.helper(functions.STOPPED)
        program = self.program
        return f"kb_stopped({self.name(program.mailbox)}, {self.text(program.inputs.ticket)})"

    def poll(self, poll: Poll) -> None:
        self.line(
            f"if (++kb_trips % {POLL_INTERVAL}u == {_FIRST_POLL} && {self._stopped()}) return;"
        )

    def fault(self, header: list[str], words: list[str]) -> None:
        if self._record:
            pairs = zip(self._record, header + words, strict=False)
            self.line(f"{', '.join(f'{name} = {word}' for name, word in pairs)};")
            self.line("goto kb_fault;")
        else:
            self._report(header, words)

    def _report(self, header: list[str], words: list[str]) -> None:
        self.helper(functions.CLAIM)
        box = self.name(self.program.mailbox)
        with self.braces(f"if (kb_claim({box}, {', '.join(header)})) {{"):
            for number, word in enumerate(words, mailbox.FAULT + mailbox.VALUES):
                self.line(f"{box}[{number}] = {word};")
        # A barrier does not wait for threads that have exited.
        self.line("return;")


def _cell(buffer: Buffer) -> Scalar:
    """The type that the buffer is declared to hold: its one scalar type, or else bytes."""
    types = {leaf.type for leaf in buffer.element.leaves}
    return types.pop() if len(types) == 1 else U8


def _vector_type(at: Address, values: Sequence[Value]) -> str | None:
    """The type that moves these values in one aligned access, if there is one."""
    scalar, size = values[0].type, 4 * len(values)
    if (
        len(values) in (2, 4)
        and scalar in _VECTORS
        and all(value.type is scalar for value in values)
        and at.offsets == tuple(range(at.offsets[0], at.offsets[0] + size, 4))
        and at.step % size == at.offsets[0] % size == 0
        and at.buffer.space != "local"
    ):
        return f"{_VECTORS[scalar]}{len(values)}"
    return None
