"""How often a loop goes round, told from its counters and its test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

from kernelbook.ir._intervals import Interval
from kernelbook.ir._linear import Linear, Unknown, anything, result_of
from kernelbook.ir._nodes import Const, Exit, Get, If, Let, Loop, Set, Slot, Statement, Value, walk
from kernelbook.ir._ops import OPS, evaluate
from kernelbook.ir._types import I32

_SCALINGS = ("mul", "floordiv", "shl", "shr")
_OPPOSITES = {"lt": "le", "le": "lt", "eq": "ne", "ne": "eq"}
"""With the operands swapped."""
_MOST_SCALINGS = 65
_DEEPEST_STEP = 3


class Trips:
    def __init__(
        self,
        loop: Loop,
        definitions: Mapping[Value, Statement],
        value_of: Callable[[Value], Linear],
        is_visited: Callable[[Value], bool],
    ) -> None:
        self._loop = loop
        self._definitions = definitions
        self._of = value_of
        self._is_visited = is_visited
        self._own = set(loop.body)
        times_set = Counter(s.slot for s in walk(loop.body) if isinstance(s, Set))
        self._updates = {
            s.slot: s.value for s in loop.body if isinstance(s, Set) and times_set[s.slot] == 1
        }
        self._trip = Unknown((0, I32.max), 0, from_data=True)
        """The trips made so far. `count` narrows it."""
        self._scaled: dict[Unknown, list[int]] = {}
        """The successive values of each counter that is multiplied or divided."""

    def follow(self, slot: Slot, start: Linear) -> Linear | None:
        """What a variable holds at the top of the loop, if it is a counter."""
        update = self._definitions.get(self._updates[slot]) if slot in self._updates else None
        if not (isinstance(update, Let) and len(update.args) == 2 and slot.type.is_integer):
            return None
        source = self._definitions.get(update.args[0])
        if not (isinstance(source, Get) and source.slot is slot and source in self._own):
            return None
        step = self._invariant(update.args[1], _DEEPEST_STEP)
        if step is None or step.stride != 0:
            return None
        if update.op in ("add", "sub"):
            if step.constant is None:
                return start.plus(anything(slot.type, 0))
            return start.plus(Linear.of(self._trip), step.offset * (-1) ** (update.op == "sub"))
        if update.op not in _SCALINGS or start.terms or step.terms:
            return None
        series = [start.offset]
        while len(series) < _MOST_SCALINGS:
            series.append(evaluate(update.op, slot.type, slot.type, (series[-1], step.offset)))
        counter = Unknown((slot.type.min, slot.type.max), 0, from_data=True)
        self._scaled[counter] = series
        return Linear.of(counter)

    def _invariant(self, value: Value, depth: int) -> Linear | None:
        if isinstance(value, Const) or self._is_visited(value):
            return self._of(value)
        let = self._definitions.get(value)
        if not (depth and isinstance(let, Let)):
            return None
        args = [known for arg in let.args if (known := self._invariant(arg, depth - 1))]
        return result_of(let, args) if len(args) == len(let.args) else None

    def count(self, statement: Statement) -> Interval | None:
        """The fewest and the most times that a thread passes this, if it is the loop's test."""
        match statement:
            case If(condition, [Exit(label)], []) if label is self._loop.label:
                test = self._comparison(condition)
            case _:
                return None
        if test is None:
            return None
        op, gap = test
        if len(gap.terms) == 1 and (counter := next(iter(gap.terms))) in self._scaled:
            return self._count_scaled(op, gap, counter)
        rate, rest = gap.terms.get(self._trip, 0), gap.without(self._trip)
        if op == "ne" and rate and not rest.terms and rest.offset % rate == 0:
            op, rate, rest = "lt", abs(rate), rest.times(1 if rate > 0 else -1)
        if op not in ("lt", "le") or rate <= 0 or rest.from_data:
            return None
        ahead = Linear(int(op == "le")).plus(rest, -1)
        fewest, most = (max(0, -(-way // rate)) for way in (ahead.bounds[0], ahead.most()))
        self._trip.bounds, self._trip.from_data = (0, max(most - 1, 0)), False
        return fewest, most

    def _count_scaled(self, op: str, gap: Linear, counter: Unknown) -> Interval | None:
        series = self._scaled[counter]
        for made, value in enumerate(series):
            if not OPS[op].meaning(gap.offset + gap.terms[counter] * value, 0):
                seen = series[: max(made, 1)]
                counter.bounds, counter.from_data = (min(seen), max(seen)), False
                return made, made
        return None

    def _comparison(self, ends: Value) -> tuple[str, Linear] | None:
        """The loop goes on while `gap <op> 0`."""
        let, goes_on = self._definitions.get(ends), False
        while isinstance(let, Let) and let.op in ("not", "select"):
            if let.op == "not":
                let, goes_on = self._definitions.get(let.args[0]), not goes_on
            elif (chosen := self._of(let.args[0]).constant) is not None:
                let = self._definitions.get(let.args[1 if chosen else 2])
            else:
                return None
        if not (isinstance(let, Let) and let.op in _OPPOSITES and let.args[0].type.is_integer):
            return None
        gap = self._of(let.args[0]).plus(self._of(let.args[1]), -1)
        return (let.op, gap) if goes_on else (_OPPOSITES[let.op], gap.times(-1))
