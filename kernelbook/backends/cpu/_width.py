"""How many threads of a kernel run side by side."""

from __future__ import annotations

from kernelbook.codegen.llvm._machine import Machine
from kernelbook.ir._divergence import Divergence
from kernelbook.ir._nodes import Access, Const, Get, Let, Loop, Set, Statement, Value, walk
from kernelbook.ir._program import Program
from kernelbook.ir._work import flops_of

_SHORT_KERNEL = 120
_LONG_AXIS = 128
_OPERATIONS_PER_GATHER = 6
"""With more arithmetic than this, what lanes save on it makes up for their gathers."""
_LINEAR = ("add", "sub", "mul", "cast", "widen_index")
_BITWISE = ("xor", "shl", "shr")


def lanes_for(program: Program, machine: Machine, axis: int, extent: int) -> int:
    """`axis` is the one along which lanes lie."""
    loops = [statement for statement in program.statements if isinstance(statement, Loop)]
    if not loops or program.has_subgroups or program.nbytes("local"):
        return machine.lanes
    if _walks_ragged_rows(program, loops, axis):
        return 1
    # A tight loop waits on its own results, and gains from two registers for each value.
    is_tight = len(program.statements) <= _SHORT_KERNEL and extent >= _LONG_AXIS
    return machine.lanes * (2 if is_tight and machine.mask_registers else 1)


def _walks_ragged_rows(program: Program, loops: list[Loop], axis: int) -> bool:
    """Whether each thread does little but step through a stretch of memory of its own length.

    Lanes would gather each element, and wait for the longest row. One thread reads them in order.
    """
    if len(program.statements) > 2 * _SHORT_KERNEL:
        return False
    work = sum(map(_arithmetic, program.statements))
    divergence = Divergence(program.body, program.label, {program.inputs.thread[axis]: 1})

    def is_ragged(loop: Loop) -> bool:
        indices = [s.at.index for s in walk(loop.body) if isinstance(s, Access)]
        gathered = [index for index in indices if divergence.stride(index) is None]
        return (
            loop.label in divergence.parted
            and work <= _OPERATIONS_PER_GATHER * len(gathered)
            and not _stepping(loop).isdisjoint(gathered)
        )

    # Beside an even loop, a ragged one is mostly a short tail.
    innermost = [loop for loop in loops if not any(isinstance(s, Loop) for s in walk(loop.body))]
    return all(map(is_ragged, innermost))


def _arithmetic(statement: Statement) -> int:
    """But for that of indices and their checks."""
    return flops_of(statement) + (isinstance(statement, Let) and statement.op in _BITWISE)


def _stepping(loop: Loop) -> set[Value]:
    """The values that are linear in a variable to which each trip adds one."""
    inside = list(walk(loop.body))
    read = {s.result: s.slot for s in inside if isinstance(s, Get)}
    lets = [s for s in inside if isinstance(s, Let) and s.op.removesuffix("_exact") in _LINEAR]
    successors = {
        let.result: read.get(let.args[0])
        for let in lets
        if let.op.startswith("add") and isinstance(let.args[1], Const) and let.args[1].value == 1
    }
    sets = [s for s in loop.body if isinstance(s, Set)]
    counters = {s.slot for s in sets if successors.get(s.value) is s.slot}
    found = {value for value, slot in read.items() if slot in counters}
    for statement in inside:
        if isinstance(statement, Set) and statement.value in found:
            found.update(value for value, slot in read.items() if slot is statement.slot)
        elif statement in lets and not found.isdisjoint(statement.operands):
            found.update(statement.results)
    return found
