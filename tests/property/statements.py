"""Random statements. Every loop ends, whatever the values in it."""

import itertools
from contextlib import contextmanager
from dataclasses import replace

from tests.property.expressions import Expressions, Name
from tests.property.plain import TYPES


class Statements(Expressions):
    def __init__(self, *args):
        super().__init__(*args)
        self.indent = 0
        self.budget = 0
        """How many more statements may have bodies."""
        self._numbers = itertools.count()

    def fresh(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def emit(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    @contextmanager
    def under(self, header):
        self.emit(header + ":")
        self.indent += 1
        yield
        self.indent -= 1

    def emit_if(self, guard, *lines):
        if not guard:
            return self.emit(*lines)
        with self.under(f"if {guard}"):
            self.emit(*lines)

    def block(self, scope, count=None, may_leave=False):
        for _ in range(count or self.pick(1, 1, 2, 2, 3)):
            scope = self.statement(scope) or scope
        if may_leave and self.chance(0.3) and (exits := self.exits(scope)):
            self.emit(*self.pick(*exits))
        return scope

    def kinds(self, scope):
        """Each kind of statement with its weight. One that adds names returns the new scope."""
        weights = {
            self.assignment: 6,
            self.definition: 1.5,
            self.output: 3 * bool(scope.outputs),
            self.store: 2 * bool(scope.scratch),
            self.atomic: 1 * bool(scope.tallies),
            self.vector: 1.5 * bool(scope.vectors),
            self.leave: 4 if scope.jumps else 0.7 * (scope.returns is not None),
            self.guard_clause: 1 * bool(scope.jumps or scope.returns is not None),
        }
        if self.budget > 0 and self.indent < 6:
            weights |= {self.branch: 5, self.match: 1}
            if scope.loops < 3:
                weights |= {self.for_loop: 4, self.while_loop: 4}
        return weights

    def statement(self, scope):
        return self.weighted(self.kinds(scope))(scope)

    def steering(self, scope):
        """What decides a branch or a loop, and the scope of its body."""
        self.budget -= 1
        return scope.uniform if self.chance(0.3) else scope, scope

    def assignment(self, scope):
        names = [name for name in scope.names if name.assignable]
        name, other = self.recent(names), self.pick(*names)
        source = scope.uniform if name.uniform else scope
        if name.near:
            step = self.pick("+= 1", "-= 1", "+= 2", "//= 2", f"= {self.near(source)}")
            return self.emit(f"{name.text} {step}")
        value = self.number(source, name.type, self.pick(1, 2, 2, 3))
        if other.type == name.type and not (other.near or other.uniform) and self.chance(0.15):
            return self.emit(f"{name.text}, {other.text} = {value}, {name.text}")
        self.emit(f"{name.text} {self.pick('=', '=', '+=', '+=', '-=', '^=', '*=', '|=')} {value}")

    def definition(self, scope):
        if self.chance(0.5):
            name, value = Name(self.fresh("x"), near=True), self.near(scope)
        else:
            name = Name(self.fresh("x"), self.any_type(), assignable=True)
            value = self.number(scope, name.type)
        self.emit(f"{name.text} = {value}")
        return scope.plus(name)

    def output(self, scope):
        place = self.pick(*scope.outputs)
        value = self.number(scope, place.type)
        self.emit(f"{place.text} {self.pick('=', '+=', '+=', f'= {place.text} * 31 +')} {value}")

    def store(self, scope):
        table = self.pick(*scope.scratch)
        guard, element = self.element(scope, table)
        value = self.number(replace(scope, helpers=()), table.type)
        self.emit_if(guard, f"{element} {self.pick('=', '+=')} {value}")

    def atomic(self, scope):
        op, table = self.pick(*scope.tallies)
        guard, index = self.subscript(scope, table.extents[0], 1)
        index = 0 if index == -1 else index  # It counts from the end only in brackets.
        value = self.number(replace(scope, helpers=()), table.type, 1)
        self.emit_if(guard, f"atomic_{op}({table.text}, {index}, {value})")

    def vector(self, scope):
        vector, pure = self.pick(*scope.vectors), replace(scope, helpers=())
        if self.chance(0.25):
            parts = ", ".join(self.number(pure, "i32", 1) for _ in range(3))
            return self.emit(f"{vector} {self.pick('=', '+=')} ivec3({parts})")
        part = self.pick(".x", ".y", ".z", f"[{self.near(scope)} % {3 + self.slip()}]")
        self.emit(f"{vector}{part} {self.pick('=', '+=')} {self.number(scope, 'i32')}")

    def exits(self, scope):
        exits = list(scope.jumps) * 2
        if scope.returns is not None:
            exits.append(
                (f"return {self.number(scope, scope.returns)}" if scope.returns else "return",)
            )
        return exits

    def leave(self, scope):
        test = self.condition(scope.uniform if scope.together else scope)
        self.emit_if(test, *self.pick(*self.exits(scope)))

    def guard_clause(self, scope):
        """An index that is safe because the threads for which it is not have left."""
        table = self.pick(*(table for table in scope.tables if table.uniform))
        guard, element = self.element(scope.uniform if scope.together else scope, table)
        if guard:
            self.emit_if(f"not ({guard})", *self.pick(*self.exits(scope)))
        name = Name(self.fresh("x"), table.type)
        self.emit(f"{name.text} = {element}")
        return scope.plus(name)

    def branch(self, scope):
        source, inner = self.steering(scope)
        for word in ["if"] + ["elif"] * self.pick(0, 0, 0, 1, 3):
            with self.under(f"{word} {self.condition(source, self.pick(0, 1, 2))}"):
                self.block(inner, may_leave=True)
        if self.chance(0.5):
            with self.under("else"):
                self.block(inner, may_leave=self.chance(0.3))

    def match(self, scope):
        source, inner = self.steering(scope)
        cases = self.random.sample(["0", "1", "2 | 3", "-1 | 4", "5"], self.pick(1, 2, 3))
        with self.under(f"match {self.small(source)}"):
            for case in cases + ["_"] * self.pick(0, 1):
                guard = f" if {self.condition(source, 0)}" if self.chance(0.15) else ""
                with self.under(f"case {case}{guard}"):
                    self.block(inner, 1, may_leave=True)

    def range_of(self, scope):
        """The arguments of a short `range`, and their type and whether they are near zero."""
        x, y, step = self.small(scope), self.small(scope), self.pick(1, 1, 2, 3)
        moving = f"({self.small(scope)} {'+ 0' if self.slip() else '| 1'})"
        if self.chance(0.2):
            # Near the ends of a type, where the counter's last step wraps.
            type_ = self.pick(*(t for t in self.types if TYPES[t].bits >= 32))
            low, high, start = TYPES[type_].low, TYPES[type_].high, self.leaf(scope, type_)
            forms = (
                f"{type_}({high - 7}) + {type_}({x} & 3), {high}, {step}",
                f"{type_}({low + 7}) - {type_}({x} & 3), {low}, -{step}",
                f"{start}, {start} + 5, {step}",
                f"{start}, {start} - 5, -{step}",
                f"{start}, {high}, {high // 3}",
            )
            return self.pick(*forms), type_, False
        start = self.near(scope)
        forms = (
            f"{self.random.randint(0, 5)}",
            x,
            f"{x} + 2",
            f"{x}, {y} + 3, {step}",
            f"{x} + 2, {y} - 1, -{step}",
            f"{x}, {y}, {moving}",
            f"{start}, {start} + {self.pick(2, 3, 4)}",
            f"{x}, len(a), {self.pick(7, 8, 16, 'len(a) // 3 + 1')}",
            f"0, {self.pick('len(a)', 'len(a) - 1', 12, 16, 17)}, {self.pick(4, 8)}",
            f"len(a) - 1, -1, -{self.pick(8, 11)}",
        )
        return self.pick(*forms), "i32", True

    def for_loop(self, scope):
        source, inner = self.steering(scope)
        bounds, type_, near = self.range_of(source)
        uniform = all(name.uniform for name in source.names)
        name = Name(self.fresh("k"), type_, uniform, not uniform and self.chance(0.2), near)
        outlives = self.chance(0.3)
        if outlives:
            self.emit(f"{name.text} = {type_}(1)")
        inside = replace(inner.plus(name), jumps=(("break",), ("continue",)), loops=scope.loops + 1)
        with self.under(f"for {name.text} in range({bounds})"):
            self.block(inside, may_leave=self.chance(0.2))
        self.loop_else(inner)
        return scope.plus(name) if outlives else scope

    def counter_of(self, scope, k):
        """A counter's type, start, test and step."""
        x, y, c = self.small(scope), self.small(scope), self.pick(1, 1, 2, 3)
        type_ = self.any_type()
        high, number = TYPES[type_].high, self.number(scope, type_, 1)
        return self.pick(
            ("i32", x, f"{k} {self.pick('<', '<=')} {y} + 2", f"+= {c}"),
            ("i32", "i32(0)", f"{k} < {y} + 1", "+= 1"),
            ("i32", x, f"{k} < len(a)", f"+= {y} % 3 + 8"),
            ("i32", f"{x} + 2", f"{k} {self.pick('>', '>=')} {y}", f"-= {c}"),
            ("i32", f"{x} & 7", self.pick(f"{k} != 0", k), self.pick("-= 1", "+= -1")),
            ("i32", self.pick("len(a)", "i32(16)"), f"{k} > 0", self.pick("//= 2", ">>= 1")),
            ("i32", f"({x} & 3) + 1", f"{k} < len(a)", self.pick("*= 2", "<<= 1", f"+= {k}")),
            (type_, number, f"{k} > {c}", self.pick("//= 100", f">>= {TYPES[type_].bits // 4}")),
            # These two end by wrapping.
            (type_, f"{type_}({high - 4})", f"{k} > 9", f"+= {c}"),
            (type_, f"{type_}({high // 16 + 1})", f"{k} > 0", self.pick("*= 2", "<<= 1")),
        )

    def while_loop(self, scope):
        source, inner = self.steering(scope)
        k = self.fresh("k")
        type_, start, test, step = self.counter_of(source, k)
        uniform = all(name.uniform for name in source.names)
        name = Name(k, type_, uniform, near=type_ == "i32")
        step, steps_first, endless = f"{k} {step}", self.chance(0.4), self.chance(0.2)
        again = ("continue",) if steps_first else (step, "continue")
        inside = replace(inner.plus(name), jumps=(("break",), again), loops=scope.loops + 1)
        if self.chance(0.25):
            test += f" and {self.condition(source.plus(name))}"
        self.emit(f"{k} = {start}")
        with self.under(f"while {'True' if endless else test}"):
            if endless:
                self.emit_if(f"not ({test})", "break")
            self.emit(*[step] * steps_first)
            self.block(inside)
            self.emit(*[step] * (not steps_first))
        self.loop_else(inner)
        return scope.plus(name) if self.chance(0.5) else scope

    def loop_else(self, scope):
        if self.chance(0.2):
            with self.under("else"):
                self.block(scope, 1, may_leave=True)
