"""A kernel's module: the function that a worker calls for a share of the grid, and its routines.

    i32 kernel(ptr arguments, i64 first, i64 last, ptr scratch, ptr poll, ptr worker)

runs the units from `first` up to `last`, and returns 1 if the launch should stop. A unit is one
vector of threads along the lane axis or, for a kernel that works in groups, one group. A group's
vectors take turns, each running up to its next barrier and keeping its variables in a frame.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from kernelbook.codegen._arguments import ArgumentBlock
from kernelbook.codegen.llvm._body import Body
from kernelbook.codegen.llvm._lanes import Lanes
from kernelbook.codegen.llvm._machine import Machine
from kernelbook.codegen.llvm._operations import EXACT, FAST, STRICT
from kernelbook.codegen.llvm._sums import add_copies, clear_copies, read_sums, summed_buffers
from kernelbook.codegen.llvm._writer import Register, Writer, i32, type_of
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._divergence import Divergence, Stride
from kernelbook.ir._nodes import Barrier, Buffer, Check, Let, Poll, Statement, Value
from kernelbook.ir._ops import ELEMENTARY
from kernelbook.ir._program import Program, Routine
from kernelbook.ir.passes._long_loops import POLL_INTERVAL
from kernelbook.ir.passes._spill import spill_across_barriers

_ALIGNMENT = 64
_LARGEST_ON_THE_STACK = 256
_MOST_CALLS_INLINED = 8
_FINISHED = -1
_FLUSH_INPUTS_AND_RESULTS = 0x8040
_SCRATCH = Register("ptr", "%scratch")


@dataclass(frozen=True)
class Module:
    text: str
    scratch_bytes: int


def works_in_groups(program: Program) -> bool:
    ids = (*program.inputs.local, *program.inputs.group)
    return program.group is not None and (
        program.has_barriers
        or program.has_subgroups
        or program.nbytes("shared") > 0
        or not program.used.isdisjoint(ids)
    )


@collecting_rarely()
def emit_llvm(
    program: Program, unit: tuple[int, ...], block: ArgumentBlock, machine: Machine
) -> Module:
    """`unit` is the shape of a unit: the group, or the lanes on one axis and 1 on the others."""
    declarations: set[str] = set()
    kernel = _Kernel(Writer(machine, declarations), program, unit, block)
    functions = [kernel.function()]
    calls = sum(isinstance(s, Let) and s.op in ELEMENTARY for s in program.statements)
    inline = calls <= _MOST_CALLS_INLINED
    for routine in program.routines.values():
        functions.append(_routine(Writer(machine, declarations), routine, inline))
    if summed_buffers(program):
        for write in (clear_copies, add_copies):
            functions.append(write(Writer(machine, declarations), program, block))
    return Module(
        "\n\n".join([*functions, "\n".join(sorted(declarations)), ""]), kernel.scratch_bytes
    )


def _routine(w: Writer, routine: Routine, inline: bool) -> str:
    divergence = Divergence(routine.body, routine.label, dict.fromkeys(routine.parameters))
    lanes = Lanes(w, routine.body, divergence)
    type_ = w.vector(type_of(routine.parameters[0].type))
    lanes.registers |= {
        value: Register(type_, f"%p{n}") for n, value in enumerate(routine.parameters)
    }
    lanes.active = lanes.uniform_mask(True)
    Body(lanes, {}, {}, EXACT).run(routine.body, routine.label)
    w.end("unreachable")
    parameters = ", ".join(str(lanes.registers[value]) for value in routine.parameters)
    attributes = "nounwind" if inline else "nounwind noinline"
    return w.function(f"define internal {type_} @{routine.name}({parameters}) {attributes}")


def _rounded_up(size: int) -> int:
    return size + -size % _ALIGNMENT


class _Kernel(Body):
    def __init__(
        self, w: Writer, program: Program, unit: tuple[int, ...], block: ArgumentBlock
    ) -> None:
        self.scratch_bytes = 0
        self._program, self._unit, self._block = program, unit, block
        self._vectors = -(-math.prod(unit) // w.lanes)
        self._lane_axis = max((axis for axis, size in enumerate(unit) if size > 1), default=0)
        self._in_rows = unit[self._lane_axis] % w.lanes == 0
        """Each vector lies within one row of the unit."""
        self._body = spill_across_barriers(program.body) if program.has_barriers else program.body
        strides: dict[Value, Stride] = {}
        for axis, size in enumerate(unit):
            along: Stride = 1 if size == math.prod(unit) or self._in_rows else None
            stride = 0 if size == 1 or (self._in_rows and axis != self._lane_axis) else along
            strides[program.inputs.thread[axis]] = strides[program.inputs.local[axis]] = stride
        self._bases: dict[Buffer, Register] = {}
        lanes = Lanes(w, self._body, Divergence(self._body, program.label, strides))
        super().__init__(
            lanes, self._bases, program.routines, FAST if program.fast_math else STRICT
        )
        self._faults: dict[tuple[str, ...], tuple[str, list[Register]]] = {}
        """By the types of what a check reports: the label that does so, and its cells."""
        self._resumes: list[str] = []
        self._frame_bytes = _ALIGNMENT

    def _reserve(self, size: int) -> Register:
        start, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + _rounded_up(size)
        return self.w.advance(_SCRATCH, start)

    def function(self) -> str:
        w = self.w
        self._read_arguments()
        self._trips = w.variable("i32", i32(POLL_INTERVAL))
        # Lanes that wait compute on whatever they hold, and small integers look like denormals.
        flushes = w.machine.slow_denormals and self._program.flushes_denormals
        mode = self._flush_denormals() if flushes else None
        self._units()
        for label, result in (("done", 0), ("stop", 1)):
            w.start(label)
            if mode is not None:
                w.call("llvm.x86.sse.ldmxcsr", "void", mode)
            w.end(f"ret i32 {result}")
        for label, cells in self._faults.values():
            w.start(label)
            self._report(cells)
        parameters = "ptr noalias %arguments, i64 %first, i64 %last, ptr noalias %scratch"
        return w.function(f"define i32 @kernel({parameters}, ptr %poll, ptr %worker) nounwind")

    def _flush_denormals(self) -> Register:
        """Returns where the caller's mode is kept."""
        w = self.w
        before, during = (Register("ptr", w.variable("i32").name) for _ in range(2))
        w.call("llvm.x86.sse.stmxcsr", "void", before)
        w.store(w.binary("or", w.load("i32", before), _FLUSH_INPUTS_AND_RESULTS), during)
        w.call("llvm.x86.sse.ldmxcsr", "void", during)
        return before

    def _read_arguments(self) -> None:
        w, block = self.w, self._block
        buffers = {value: buffer for buffer, value in block.pointers.items()}
        for value, offset in block.offsets.items():
            field = w.advance(Register("ptr", "%arguments"), offset)
            if value in buffers:
                self._bases[buffers[value]] = w.load("ptr", field)
            else:
                self.lanes.registers[value] = w.load(type_of(value.type), field)
        for each in read_sums(w, self._program, block):
            self._bases[each.buffer] = each.of_this_worker(w)
            self._memory.is_private[each.buffer] = each.is_private(w)
        for buffer in self._program.accessed:
            if buffer.space == "shared":
                self._bases[buffer] = self._reserve(buffer.nbytes)
            elif buffer.space == "constant":
                self._bases[buffer] = w.table(f"table{len(self._bases)}", buffer.words)

    def _units(self) -> None:
        """Row by row, so that what depends only on the outer axes is computed once a row."""
        w, grid = self.w, self._program.inputs.grid
        counts = [
            w.binary(
                "udiv", w.binary("add", w.cast("zext", self.lanes.held(n), "i64"), size - 1), size
            )
            for n, size in zip(grid, self._unit, strict=True)
        ]
        position = w.variable("i64", Register("i64", "%first"))
        w.start("row")
        start = rest = w.get(position)
        coordinates: list[Register] = []
        for count in counts[:0:-1]:
            coordinates.insert(0, w.binary("urem", rest, count))
            rest = w.binary("udiv", rest, count)
        coordinates.insert(0, rest)
        left = w.binary("sub", Register("i64", "%last"), start)
        length = w.intrinsic("umin", "i64", left, w.binary("sub", counts[-1], coordinates[-1]))
        stop = w.binary("add", coordinates[-1], length)
        column = w.variable("i64", coordinates[-1])
        w.start("unit")
        coordinates[-1] = w.get(column)
        self._one_unit([w.cast("trunc", coordinate, "i32") for coordinate in coordinates])
        following = w.binary("add", coordinates[-1], 1)
        w.set(column, following)
        w.jump_if(w.compare("icmp ult", following, stop), "unit")
        w.set(position, w.binary("add", start, length))
        w.jump_if(w.compare("icmp ult", length, left), "row")

    def _one_unit(self, coordinates: list[Register]) -> None:
        w, program = self.w, self._program
        first_round = w.variable("i1", Register("i1", "true"))
        w.start("round")
        self._unfinished = w.variable("i1", Register("i1", "false"))
        turn = w.variable("i32", i32(0))
        w.start("turn")
        number = w.get(turn)
        self._entry_mask = self._thread_ids(coordinates, number)
        self.lanes.active = self._entry_mask
        self._place_locals(number)
        if program.has_barriers:
            self._frame = Register("ptr", "%frame")
            w.jump("dispatch")
        else:
            w.jump_if(w.none(self._entry_mask), "turn_over")
        w.start("begin")
        self.run(self._body, program.label)
        if program.has_barriers:
            w.store(i32(_FINISHED), self._frame)
            w.jump("turn_over")
            self._dispatch(number, first_round)
        w.start("turn_over")
        following = w.binary("add", number, 1)
        w.set(turn, following)
        if self._vectors > 1:
            w.jump_if(w.compare("icmp ult", following, self._vectors), "turn")
        if program.has_barriers:
            w.set(first_round, Register("i1", "false"))
            w.jump_if(w.get(self._unfinished), "round")

    def _thread_ids(self, coordinates: list[Register], number: Register) -> Register:
        """Defines the ids of one vector of a unit, and returns the mask of its real threads."""
        w, lanes, inputs, unit = self.w, self.lanes, self._program.inputs, self._unit
        first = w.binary("mul", number, w.lanes)
        flat = w.binary("add", w.splat(first), w.steps("i32"))
        mask = lanes.uniform_mask(True)
        if math.prod(unit) % w.lanes:
            mask = w.compare("icmp ult", flat, math.prod(unit))
        for axis, size in enumerate(unit):
            thread = inputs.thread[axis]
            is_vector = lanes.stride(thread) is None
            local = w.binary("udiv", flat if is_vector else first, math.prod(unit[axis + 1 :]))
            local = w.binary("urem", local, size)
            origin = w.binary("mul", coordinates[axis], size)
            lanes.registers[inputs.group[axis]] = coordinates[axis]
            lanes.registers[inputs.local[axis]] = local
            lanes.registers[thread] = w.binary(
                "add", w.splat(origin) if is_vector else origin, local
            )
            if size > 1 and not self._program.has_barriers:
                mask = self._within(mask, lanes.vector(thread), lanes.vector(inputs.grid[axis]))
        return mask

    def _within(self, mask: Register, thread: Register, extent: Register) -> Register:
        w = self.w
        if w.machine.mask_registers:
            # LLVM copies a bare comparison into each block, and merges those in quadratic time.
            return self.lanes.without(mask, w.compare("icmp uge", thread, extent))
        return w.binary("and", mask, w.compare("icmp ult", thread, extent))

    def _place_locals(self, number: Register) -> None:
        w = self.w
        for buffer in self._program.accessed:
            if buffer.space != "local":
                continue
            size = _rounded_up(buffer.nbytes * w.lanes)
            if self._program.has_barriers:
                self._bases[buffer] = w.advance(self._reserve(size * self._vectors), number, size)
            elif buffer.nbytes <= _LARGEST_ON_THE_STACK:
                cell = w.variable(f"[{size // _ALIGNMENT} x <16 x i32>]")
                self._bases[buffer] = Register("ptr", cell.name)
            else:
                self._bases[buffer] = self._reserve(size)

    def _dispatch(self, number: Register, first_round: Register) -> None:
        """Each vector resumes where it stopped, so a race on a flag cannot mix up their frames."""
        w = self.w
        w.start("dispatch")
        frames = self._reserve(self._frame_bytes * self._vectors)
        w.do(f"%frame = getelementptr [{self._frame_bytes} x i8], {frames}, {number}")
        w.jump_if(w.get(first_round), "begin")
        cases = " ".join(f"i32 {n}, label %{label}" for n, label in enumerate(self._resumes))
        w.end(f"switch {w.load('i32', self._frame)}, label %turn_over [{cases}]")

    def statement(self, statement: Statement) -> None:
        match statement:
            case Check():
                self._check(statement)
            case Poll():
                self._poll()
            case Barrier():
                self._barrier(statement)
            case _:
                super().statement(statement)

    def _barrier(self, barrier: Barrier) -> None:
        w, lanes, liveness = self.w, self.lanes, self.lanes.divergence.liveness
        live = [lanes.cell(s) for s, bit in liveness.bits.items() if bit & liveness.after[barrier]]
        offsets, end = [], _ALIGNMENT
        for cell in sorted(live, key=lambda cell: not cell.is_vector):
            offsets.append((cell, end))
            wide = cell.element in ("i64", "double")
            end += (8 if wide else 4) * (w.lanes if cell.is_vector else 1)
        self._frame_bytes = max(self._frame_bytes, _rounded_up(end))
        for cell, offset in offsets:
            w.store(w.get(cell), w.advance(self._frame, offset))
        w.store(i32(len(self._resumes)), self._frame)
        w.set(self._unfinished, Register("i1", "true"))
        w.jump("turn_over")
        self._resumes.append(w.label("resume"))
        w.start(self._resumes[-1])
        for cell, offset in offsets:
            w.set(cell, w.load(cell.type, w.advance(self._frame, offset)))
        for target in self.targets.values():
            if target.waiting is not None:
                lanes.set_mask(target.waiting, lanes.uniform_mask(False))

    def _check(self, check: Check) -> None:
        """Checks share the code that reports, which would take most of the compile time."""
        w, lanes = self.w, self.lanes
        failing = lanes.without(lanes.active, lanes.vector(check.ok))
        if lanes.stride(check.ok) == 0:
            fails = w.compare("icmp eq", lanes.held(check.ok), Register("i1", "false"))
        else:
            fails = w.any(failing)
        with w.when(fails, rarely=True):
            site = i32(self._program.sites[check.site])
            facts = [w.bits(failing), site, *map(lanes.any_form, check.values)]
            types = tuple(fact.type for fact in facts)
            if types not in self._faults:
                self._faults[types] = w.label("fault"), [w.variable(each) for each in types]
            label, cells = self._faults[types]
            for cell, fact in zip(cells, facts, strict=True):
                # As registers they would meet in phis, which take quadratic time.
                w.do(f"store volatile {fact}, ptr {cell.name}")
            w.jump(label)

    def _report(self, cells: list[Register]) -> None:
        w, inputs, box = self.w, self._program.inputs, self._bases[self._program.mailbox]
        failing, site, *values = (
            w.emit(cell.type, f"load volatile {cell.type}, ptr {cell.name}") for cell in cells
        )
        lane, ticket = w.lowest(failing), self.lanes.held(inputs.ticket)
        thread = [*map(self.lanes.any_form, inputs.thread), i32(0), i32(0)]
        words = [ticket, site, *thread[: mailbox.VALUES - mailbox.THREAD], *values]
        w.store(ticket, w.advance(box, 4 * mailbox.ABANDONED))
        flag = w.advance(box, 4 * mailbox.FAULTED)
        taken = w.emit("i32", f"atomicrmw xchg {flag}, i32 1 monotonic")
        with w.when(w.compare("icmp eq", taken, 0)):
            for number, word in enumerate(words, mailbox.FAULT):
                w.store(w.extract(word, lane), w.advance(box, 4 * number))
        w.jump("stop")

    def _poll(self) -> None:
        w = self.w
        left = w.binary("sub", w.get(self._trips), 1)
        w.set(self._trips, left)
        with w.when(w.compare("icmp eq", left, 0), rarely=True):
            w.set(self._trips, i32(POLL_INTERVAL))
            stopped = w.emit("i32", "call i32 %poll(ptr %worker) cold")
            w.jump_if(w.compare("icmp ne", stopped, 0), "stop")
