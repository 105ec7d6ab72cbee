"""From a front end's program and one launch's numbers to the program that a target compiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from kernelbook.ir._builder import Builder
from kernelbook.ir._collector import collecting_rarely
from kernelbook.ir._intervals import Interval
from kernelbook.ir._nodes import Label, Let, Statement, Value, walk
from kernelbook.ir._ops import ELEMENTARY
from kernelbook.ir._program import Program, Routine
from kernelbook.ir._ranges import RangeAnalysis
from kernelbook.ir._types import I8, I16, I32, Scalar
from kernelbook.ir._validate import validate
from kernelbook.ir.passes._arithmetic import lower_arithmetic, wrapped_once
from kernelbook.ir.passes._load_ahead import load_ahead
from kernelbook.ir.passes._long_loops import (
    POLL_INTERVAL,
    Effort,
    LoopCosts,
    detect_cut_loops,
    insert_polls,
)
from kernelbook.ir.passes._reports import lower_reports, needless_checks
from kernelbook.ir.passes._rewrite import rewrite
from kernelbook.ir.passes._simplify import simplify

_LONG_LAUNCH = 1 << 38
"""Statements over all threads; a large GPU runs this many in tens of milliseconds."""
_RETRIES = 16
"""An emulated atomic is a loop too, which the lanes beside a thread make it repeat."""

Library = Callable[[str, Scalar, bool], Routine]
"""Gives the routine for an elementary function, a type, and whether fast math is on."""


@dataclass(frozen=True)
class Target:
    """What a backend wants done to a program before it sees it."""

    library_types: tuple[Scalar, ...] = ()
    """The floats whose elementary functions it lacks."""
    library_ops: tuple[str, ...] = ()
    """The elementary functions that it lacks for every type."""
    saturating_casts: bool = False
    cuts_loops_after: int | None = None
    misjudges_wrapping_counters: bool = False
    """NVIDIA's compilers test `i + step < limit + step` for `i < limit`, even where that wraps."""
    misfuses_clamps: bool = False
    """For sm_90, NVRTC 13.0 makes one wrong instruction of `max(min(x, n), 0) == n`."""
    assumes_finite: bool = False
    """Its compiler may make anything of a comparison with NaN or infinity."""
    loads_ahead: bool = False
    """A thread waits long for each load, unless it has asked for several at once."""
    checks_stop: bool = True
    """A thread that faults ends there."""
    interprets: bool = False
    """It runs the program as written, with every check, and so can test the passes."""


@dataclass(frozen=True)
class Variant:
    """All that a launch's numbers decide about the code."""

    proven: frozenset[Statement] = frozenset()
    polled: frozenset[Label] = frozenset()
    may_be_cut: bool = False
    long_launch: bool = False
    wrapping_once: frozenset[Statement] = frozenset()


def is_long_launch(effort: Effort, grid: Sequence[int]) -> bool:
    return effort.statements * math.prod(grid) > _LONG_LAUNCH


class Lowering:
    @collecting_rarely()
    def __init__(self, program: Program, library: Library) -> None:
        self.program = program
        self._library = library
        self._ranges = RangeAnalysis(program)
        self._costs = LoopCosts(program)

    def depends_on(self, scalar: Value) -> bool:
        """Whether knowing this argument's value can prove anything."""
        return scalar in self._ranges.relevant

    @collecting_rarely()
    def choose(
        self, target: Target, grid: Sequence[int], known: Mapping[Value, int], loop_budget: int
    ) -> tuple[Variant, Effort]:
        inputs = self.program.inputs
        bounds: dict[Value, Interval] = {value: (n, n) for value, n in known.items()}
        for axis, extent in enumerate(grid):
            size = self.program.group[axis] if self.program.group else 1
            bounds[inputs.grid[axis]] = extent, extent
            bounds[inputs.thread[axis]] = 0, max(extent - 1, 0)
            bounds[inputs.local[axis]] = 0, size - 1
            bounds[inputs.group[axis]] = 0, max(extent - 1, 0) // size
        proof = self._ranges.prove(bounds, target.checks_stop)
        effort, polled = self._costs.assess(proof.trips, loop_budget)
        if target.interprets:
            return Variant(), effort
        limit = target.cuts_loops_after
        may_be_cut = limit is not None and not (
            effort.bounded and effort.iterations < limit // _RETRIES
        )
        # An interrupt ends a thread at its next poll, however long the loop might have run.
        to_a_poll = {
            label: min(trips, POLL_INTERVAL) if label in polled else trips
            for label, trips in proof.trips.items()
        }
        is_long = is_long_launch(self._costs.assess(to_a_poll, loop_budget)[0], grid)
        return Variant(proof.proven, polled, may_be_cut, is_long, proof.wrapping_once), effort

    @collecting_rarely()
    def lower(self, target: Target, variant: Variant) -> Program:
        program = replace(self.program, long_launch=variant.long_launch)
        if target.interprets:
            return lower_reports(program)
        needless = needless_checks(program, variant.proven)
        hidden = self._hidden(target, variant)

        def rule(build: Builder, statement: Statement, old: Statement) -> Sequence[Value] | None:
            if old in needless:
                return ()
            if old in variant.wrapping_once:
                return [wrapped_once(build, *statement.operands)]
            proven = old in variant.proven
            results = lower_arithmetic(
                build, statement, proven, target.saturating_casts, target.assumes_finite
            )
            if results and old in hidden:
                unknown_zero = build.op("shift_right", program.inputs.ticket, 31)
                return [build.op("xor", results[0], build.cast(unknown_zero, results[0].type))]
            return results

        body = insert_polls(rewrite(program.body, rule), variant.polled)
        program = replace(program, body=body)
        if variant.may_be_cut and target.cuts_loops_after:
            program = detect_cut_loops(program, target.cuts_loops_after)
        program = lower_reports(program)
        body = simplify(program.body, program.label)
        body = load_ahead(body) if target.loads_ahead else body
        program = replace(program, body=body, routines=self._routines(body, target))
        validate(program)
        return program

    def _hidden(self, target: Target, variant: Variant) -> set[Statement]:
        """The operations whose results the target's optimiser must not see through."""
        hidden: set[Statement] = set()
        if target.misjudges_wrapping_counters:
            hidden |= self._ranges.tested_steps - variant.proven
        if target.misfuses_clamps:
            hidden.update(
                let
                for let in self.program.statements
                if isinstance(let, Let)
                and let.op in ("min", "max")
                and let.result.type in (I8, I16, I32)
            )
        return hidden

    def _routines(self, body: list[Statement], target: Target) -> dict[tuple[str, Scalar], Routine]:
        wanted = {
            (let.op, let.result.type): None
            for let in walk(body)
            if isinstance(let, Let)
            and let.op in ELEMENTARY
            and (let.result.type in target.library_types or let.op in target.library_ops)
        }
        return {key: self._library(*key, self.program.fast_math) for key in wanted}
