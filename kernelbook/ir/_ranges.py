"""Proves checks needless from a launch's real grid, shapes and integer arguments.

The analysis runs on intervals of actual numbers, once for each new combination of them. What it
proves selects the variant of the kernel to run, so launches that prove the same share their code.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelbook.ir._intervals import (
    FALSE,
    TRUE,
    Interval,
    aligned,
    hull,
    narrowed,
    unwrapped,
    whole,
    within,
)
from kernelbook.ir._nodes import (
    Check,
    Const,
    Exit,
    Get,
    If,
    Label,
    Let,
    Loop,
    Region,
    Set,
    Slot,
    Statement,
    Value,
    assigned_slots,
)
from kernelbook.ir._program import Program
from kernelbook.ir._scoped import ScopedDict
from kernelbook.ir._types import BOOL

_COMPARISONS = ("lt", "le", "eq", "ne", "in_range")
_CHEAPER_IF_PROVEN = ("floordiv", "mod", "shl", "shr", "add_overflows", "in_range")
_STEPS = ("add", "sub", "mul", "shl", "shr", "floordiv")
_DEEPEST_CONDITION = 64


@dataclass(frozen=True)
class Proof:
    proven: frozenset[Statement]
    """Checks that pass; indices in range; sums and products that do not wrap; divisions of
    numbers that are not negative; shifts by less than the width; choices of a condition that take
    their first arm."""
    trips: Mapping[Label, int]
    """The most iterations of each loop that is known to end."""
    wrapping_once: frozenset[Statement]
    """Remainders that lie at most one divisor from their dividend."""


class RangeAnalysis:
    """Holds the part of a program on which its checks and loop counts depend."""

    def __init__(self, program: Program) -> None:
        self.definitions = {v: s for s in program.statements for v in s.results}
        self.steps: dict[Label, dict[Slot, Let]] = {}
        """For each loop, the counters that each iteration advances, and the operation that does."""
        self.changed: dict[Label, list[Slot]] = {}
        self._sets: dict[Slot, list[Set]] = defaultdict(list)
        for statement in program.statements:
            if isinstance(statement, Set):
                self._sets[statement.slot].append(statement)
            elif isinstance(statement, Loop):
                self.steps[statement.label] = self._counters(statement)
        self.tested_steps = self._tested_steps(program)
        """The sums and differences that advance a counter which is also compared."""
        self.relevant = self._relevant(program)
        self._body = self._pruned(program.body)

    def prove(self, inputs: Mapping[Value, Interval], checks_stop: bool) -> Proof:
        """`checks_stop`: a thread that fails a check ends, so what follows may rely on it."""
        wrong_guesses: set[tuple[Label, Slot]] = set()
        while True:
            before = len(wrong_guesses)
            run = _Run(self, inputs, wrong_guesses, checks_stop)
            run.body(self._body)
            if len(wrong_guesses) == before:
                return Proof(frozenset(run.proven), run.trips, frozenset(run.wrapping_once))

    def step_of(self, statement: Set) -> Let | None:
        """The operation, if this is `slot = slot <op> something`."""
        step = self.definitions.get(statement.value)
        if isinstance(step, Let) and step.op in _STEPS and step.result.type.is_integer:
            source = self.definitions.get(step.args[0])
            if isinstance(source, Get) and source.slot is statement.slot:
                return step
        return None

    def _counters(self, loop: Loop) -> dict[Slot, Let]:
        nested = assigned_slots([s for s in loop.body if s.bodies])
        last = {s.slot: s for s in loop.body if isinstance(s, Set) and s.slot not in nested}
        own = set(loop.body)
        steps = {slot: self.step_of(statement) for slot, statement in last.items()}
        return {
            slot: step
            for slot, step in steps.items()
            if step is not None and self.definitions[step.args[0]] in own
        }

    def _tested_steps(self, program: Program) -> frozenset[Statement]:
        tested: set[Value | Slot] = set()
        for statement in program.statements:
            if isinstance(statement, Let) and statement.op in (*_COMPARISONS, "add_overflows"):
                for arg in statement.args:
                    source = self.definitions.get(arg)
                    tested.add(source.slot if isinstance(source, Get) else arg)
        return frozenset(
            step
            for steps in self.steps.values()
            for slot, step in steps.items()
            if step.op in ("add", "sub") and (slot in tested or step.result in tested)
        )

    def _relevant(self, program: Program) -> set[Value | Slot]:
        pending: list[Value | Slot] = [slot for steps in self.steps.values() for slot in steps]
        compared: dict[Value | Slot, list[Value]] = defaultdict(list)
        for statement in program.statements:
            if isinstance(statement, Check):
                pending.append(statement.ok)
            elif isinstance(statement, Let) and statement.op in _CHEAPER_IF_PROVEN:
                if not (statement.op in ("shl", "shr") and isinstance(statement.args[1], Const)):
                    pending.append(statement.result)
            elif isinstance(statement, Let) and statement.op in _COMPARISONS:
                for arg in statement.args:
                    compared[arg].append(statement.result)
            elif isinstance(statement, Let) and _chooses_a_test(statement):
                compared[statement.args[0]].append(statement.result)
        relevant: set[Value | Slot] = set()
        while pending:
            item = pending.pop()
            if item in relevant or item.type.is_float or isinstance(item, Const):
                continue
            relevant.add(item)
            pending += compared.get(item, ())
            if isinstance(item, Slot):
                pending += [statement.value for statement in self._sets[item]]
            elif isinstance(definition := self.definitions.get(item), Let):
                pending += definition.args
            elif isinstance(definition, Get):
                pending.append(definition.slot)
        return relevant

    def _pruned(self, body: Sequence[Statement]) -> list[Statement]:
        kept: list[Statement] = []
        for statement in body:
            if statement.bodies:
                bodies = [self._pruned(nested) for nested in statement.bodies]
                if isinstance(statement, Loop):
                    self.changed[statement.label] = list(assigned_slots(bodies[0]))
                if any(bodies) or isinstance(statement, Loop):
                    kept.append(statement.with_bodies(bodies))
            elif (
                isinstance(statement, Check | Exit)
                or (isinstance(statement, Set) and statement.slot in self.relevant)
                or (isinstance(statement, Let | Get) and statement.result in self.relevant)
            ):
                kept.append(statement)
        return kept


def _chooses_a_test(let: Let) -> bool:
    """As does a `range` whose direction only the launch knows."""
    return let.op == "select" and let.result.type is BOOL


_State = dict[Value | Slot, Interval | None]


class _Run:
    """One pass over the program. A loop is visited once, under a guess that is then verified."""

    def __init__(
        self,
        analysis: RangeAnalysis,
        inputs: Mapping[Value, Interval],
        wrong_guesses: set[tuple[Label, Slot]],
        checks_stop: bool,
    ) -> None:
        self._checks_stop = checks_stop
        self.proven: set[Statement] = set()
        self.wrapping_once: set[Statement] = set()
        self.trips: dict[Label, int] = {}
        self._analysis = analysis
        self._wrong_guesses = wrong_guesses
        self._known: ScopedDict[Value | Slot, Interval] = ScopedDict()
        self._residues: dict[Value, tuple[int, int]] = {}
        """A counter's start and its constant step, which tell where a loop's last tile lies."""
        self._marks: dict[Label, int] = {}
        self._exits: dict[Label, list[_State]] = {}
        for value, interval in inputs.items():
            self._known[value] = interval

    def _of(self, item: Value | Slot) -> Interval:
        if isinstance(item, Const) and not item.type.is_float:
            return int(item.value), int(item.value)
        return self._known.get(item) or whole(item.type)

    def body(self, statements: Sequence[Statement]) -> bool:
        """Whether control can reach the end."""
        for statement in statements:
            match statement:
                case Let():
                    self._let(statement)
                case Get(result, slot):
                    self._known[result] = self._of(slot)
                case Set(slot, value):
                    self._known[slot] = self._of(value)
                case Check(ok):
                    if self._of(ok) == TRUE:
                        self.proven.add(statement)
                    if self._checks_stop:
                        self._assume(ok, True)
                case Exit(label):
                    if label in self._marks:
                        self._exits[label].append(self._known.changes(self._marks[label]))
                    return False
                case If():
                    if not self._if(statement):
                        return False
                case Region():
                    if not self._region(statement):
                        return False
        return True

    def _let(self, let: Let) -> None:
        scalar = let.args[-1].type
        if scalar.is_float:
            return
        args = [self._of(arg) for arg in let.args]
        result = unwrapped(let.op, scalar, args)
        if result is None or not within(result, whole(let.result.type)):
            return
        self._known[let.result] = result
        has_to_divide = let.op == "mod" and not isinstance(let.args[1], Const)
        if has_to_divide and within(args[0], (-args[1][0], 2 * args[1][0] - 1)):
            self.wrapping_once.add(let)
        if let.op in ("floordiv", "mod"):
            proven = args[0][0] >= 0
        elif let.op == "add_overflows":
            proven = result == FALSE
        elif let.op == "in_range":
            proven = result == TRUE
        elif _chooses_a_test(let):
            proven = args[0] == TRUE
        else:
            proven = let.op in _STEPS
        if proven:
            self.proven.add(let)

    def _assume(self, condition: Value, holds: bool, depth: int = 0) -> None:
        let = self._analysis.definitions.get(condition)
        if isinstance(let, Let) and depth < _DEEPEST_CONDITION:
            a, b = let.args[0], let.args[-1]
            if let.op == "not":
                self._assume(a, not holds, depth + 1)
            elif let.op == ("and" if holds else "or"):
                for side in (a, b):
                    if self._of(side) != (TRUE if holds else FALSE):
                        self._assume(side, holds, depth + 1)
            elif let.op == "select" and self._of(a) in (TRUE, FALSE):
                self._assume(let.args[1 if self._of(a) == TRUE else 2], holds, depth + 1)
            elif let.op in _COMPARISONS and not a.type.is_float and a.type is not BOOL:
                bounds = narrowed(let.op, holds, self._of(a), self._of(b))
                bounds = self._aligned(a, bounds[0]), self._aligned(b, bounds[1])
                # An empty interval means dead code, of which nothing needs to be known.
                if all(low <= high for low, high in bounds):
                    self._known[a], self._known[b] = bounds
        self._known[condition] = TRUE if holds else FALSE

    def _aligned(self, value: Value, interval: Interval) -> Interval:
        return aligned(interval, *self._residues[value]) if value in self._residues else interval

    def _if(self, statement: If) -> bool:
        ends = []
        mark = self._known.mark()
        for holds, body in zip((True, False), statement.bodies, strict=True):
            self._assume(statement.condition, holds)
            if self.body(body):
                ends.append(self._known.changes(mark))
            self._known.rewind(mark)
        return self._join(ends)

    def _join(self, ends: list[_State]) -> bool:
        for item in {item: None for end in ends for item in end}:
            before = self._of(item)
            joined = ends[0].get(item) or before
            for end in ends[1:]:
                joined = hull(joined, end.get(item) or before)
            self._known[item] = joined
        return bool(ends)

    def _region(self, region: Region) -> bool:
        label = region.label
        guesses = self._guess(label) if isinstance(region, Loop) else {}
        mark = self._marks[label] = self._known.mark()
        ends = self._exits[label] = []
        reaches_end = self.body(region.body)
        if isinstance(region, Loop):
            self._verify(label, guesses, reaches_end)
        elif reaches_end:
            ends.append(self._known.changes(mark))
        self._known.rewind(mark)
        return self._join(ends)

    def _guess(self, label: Label) -> dict[Slot, Interval]:
        """Supposes that each variable which the loop changes moves one way from its start."""
        guesses = {}
        for slot in self._analysis.changed[label]:
            low, high = self._of(slot)
            step = self._analysis.steps[label].get(slot)
            if (label, slot) in self._wrong_guesses:
                guesses[slot] = whole(slot.type)
            else:
                guesses[slot] = (slot.type.min, high) if self._falls(step) else (low, slot.type.max)
                if step is not None and step.op in ("add", "sub") and low == high:
                    least, most = self._of(step.args[1])
                    if least == most and abs(least) > 1:
                        self._residues[step.args[0]] = low, abs(least)
            self._known[slot] = guesses[slot]
        return guesses

    def _falls(self, step: Let | None) -> bool:
        if step is None:
            return False
        if step.op in ("add", "sub"):
            return (self._of(step.args[1])[1] < 0) == (step.op == "add")
        return step.op in ("shr", "floordiv")

    def _verify(self, label: Label, guesses: dict[Slot, Interval], repeats: bool) -> None:
        if not repeats:
            self.trips[label] = 1
            return
        for slot, guess in guesses.items():
            if not within(self._of(slot), guess):
                self._wrong_guesses.add((label, slot))
        for slot, step in self._analysis.steps[label].items():
            # A counter that wraps may land between its steps.
            if step.args[0] in self._residues and step not in self.proven:
                self._wrong_guesses.add((label, slot))
        bounds = [self._most_trips(step) for step in self._analysis.steps[label].values()]
        if known := [bound for bound in bounds if bound is not None]:
            self.trips[label] = min(known)

    def _most_trips(self, step: Let) -> int | None:
        """A counter that strictly rises or falls cannot take one of its values twice."""
        if step not in self.proven:
            return None
        (low, high), (least, most) = self._of(step.args[0]), self._of(step.args[1])
        if step.op in ("add", "sub"):
            stride = max(least, -most)
            return (high - low) // stride + 2 if stride > 0 else None
        scales = least >= (1 if step.op in ("shl", "shr") else 2)
        return high.bit_length() + 1 if scales and low > 0 else None
