"""A specialisation that goes through the IR: proven, lowered and compiled for each launch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from time import perf_counter

from kernelbook._errors import Unsupported
from kernelbook.backends import _registry as registry
from kernelbook.backends._contract import Absent, Generator, Run, Shape, Work
from kernelbook.backends._stages import staged
from kernelbook.codegen._listing import emit_listing
from kernelbook.frontends._translation import Options, Translation, check_barriers
from kernelbook.frontends.python._translate import (
    library_routine,
)
from kernelbook.ir._cost import Cost, cost_of
from kernelbook.ir._lowering import Lowering, Target, Variant, is_long_launch
from kernelbook.ir._nodes import Number, Site, Value
from kernelbook.ir._program import Program
from kernelbook.ir.passes._long_loops import Effort
from kernelbook.runtime._binding import MOST_EXTENT
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import LOOP_BUDGET
from kernelbook.runtime._discovery import backend_name
from kernelbook.runtime._recording import Place, note
from kernelbook.runtime._requirements import check_requirements
from kernelbook.runtime._session import Launched, shown
from kernelbook.runtime._specialisation import (
    Instrument,
    Plan,
    Specialisation,
    do_nothing,
    forget_closed,
    remember,
)
from kernelbook.runtime._workings import Code, Workings

_MOST_VALUES_WATCHED = 64


class _Compiled:
    def __init__(self) -> None:
        self.variants: dict[Hashable, tuple[Callable[[Work], Run], list[Site], bool]] = {}
        """What prepares each one's launches, its sites, and whether it polls."""
        self.plans: dict[Hashable, Plan] = {}


class Translated(Specialisation):
    _cost_of = staticmethod(cost_of)

    def __init__(
        self,
        translate: Callable[[Options], Translation],
        options: Options,
        lines: tuple[int, int],
        *,
        key: str = "",
    ) -> None:
        """`key` names one of kernelbook's own kernels in the cache."""
        began = perf_counter()
        self._translate, self._options, self._lines = translate, options, lines
        self._key = key
        translation = staged(key, "translation", partial(translate, options))
        program = self.program = translation.program
        self._order = slice(None, None, -1 if program.x_first else 1)
        self.name, self.written_arrays = program.name, translation.written_arrays
        self.read, self.written = (
            frozenset(n for n, buffer in enumerate(program.buffers) if buffer in buffers)
            for buffers in (program.read, program.written)
        )
        self._needs_whole_groups = translation.needs_whole_groups
        self.keeps_its_group = bool(self._needs_whole_groups) or program.has_subgroups
        scalars = self.program.inputs.scalars
        self._seen: dict[int, set[Number]] = {
            number: set()
            for number, value in enumerate(scalars)
            if not self._key and self._lowering.depends_on(value)
        }
        self._efforts: dict[Hashable, Effort] = {}
        self._compiled: dict[Connection, _Compiled] = {}
        self._seconds = perf_counter() - began

    def with_marks(self, instrument: Instrument) -> Specialisation:
        def translate(options: Options) -> Translation:
            marked = self._translate(options)
            return replace(marked, program=instrument(marked.program))

        options = replace(self._options, marks_lines=True)
        return Translated(translate, options, self._lines)

    @cached_property
    def _lowering(self) -> Lowering:
        return Lowering(self.program, library_routine)

    def _choose(
        self, target: Target, grid: Shape, known: dict[Value, int], budget: int
    ) -> tuple[Hashable, Effort, Callable[[], Program]]:
        """What tells this launch's code from another's, its effort, and a way to that code."""
        if not self._key:
            variant, effort = self._lowering.choose(target, grid, known, budget)
            return variant, effort, partial(self._lower, target, variant)
        widest = (MOST_EXTENT,) * len(grid)

        def for_any_launch() -> tuple[Variant, Effort]:
            return self._lowering.choose(target, widest, {}, budget)

        if (stage := (target, budget)) not in self._efforts:
            self._efforts[stage] = staged(self._key, stage, lambda: for_any_launch()[1])
        is_long = is_long_launch(self._efforts[stage], grid)
        key = f"{self._key} {stage} {is_long}"

        def lower() -> Program:
            variant = replace(for_any_launch()[0], long_launch=is_long)
            return replace(self._lower(target, variant), key=key)

        return key, self._efforts[stage], partial(staged, key, "lowered", lower)

    def _lower(self, target: Target, variant: Variant) -> Program:
        if not target.interprets:
            check_barriers(self.program, trust_memory=False)
        return self._lowering.lower(target, variant)

    def _known(
        self, geometry: Sequence[int], scalars: Sequence[Number], watched: Sequence[int]
    ) -> dict[Value, int]:
        inputs = self.program.inputs
        known = dict(zip(inputs.geometry, geometry, strict=False))
        return known | {inputs.scalars[n]: int(scalars[n]) for n in watched if scalars}

    def plan(
        self,
        connection: Connection,
        grid: Shape,
        geometry: Sequence[int],
        scalars: Sequence[Number],
        threads: int | None,
        buffer_bytes: Sequence[int],
        caller: Place,
    ) -> Plan:
        for number, seen in list(self._seen.items()):
            seen.add(scalars[number])
            if len(seen) > _MOST_VALUES_WATCHED:
                # A counter would need a new proof on every launch, which costs more than checks.
                self._seen.pop(number, None)
        if connection not in self._compiled:
            forget_closed(self._compiled)
        compiled = self._compiled.setdefault(connection, _Compiled())
        watched, budget = tuple(self._seen), connection.loop_budget
        known = self._known(geometry, scalars, watched)
        key = grid, tuple(known.items()), threads, budget
        if plan := compiled.plans.get(key):
            return plan
        given, grid = grid, grid[self._order]
        self._check_grid(grid)
        began = perf_counter()
        generator = connection.driver.generator
        variant, effort, lower = self._choose(generator.target, grid, known, budget)
        unit = self._unit(generator, grid)
        if (variant, unit) not in compiled.variants:
            program = lower()
            prepare = self._compile(connection, program, unit)
            other = "other shapes or integer arguments" if compiled.variants else "another device"
            compiled.variants[variant, unit] = prepare, list(program.sites), bool(program.polls)
            occasion, self.occasion = self.occasion or other, ""
            began, self._seconds = began - self._seconds, 0
            note("compile", program.name, connection.device, began, place=caller, detail=occasion)
        prepare, sites, polls = compiled.variants[variant, unit]
        work = Work(grid, geometry, effort, budget, threads, buffer_bytes)
        run = prepare(work) if all(grid) else do_nothing
        launched = Launched(self.name, given, sites, self.program.x_first, polls)
        assess = partial(self._cost_of, self.program, grid, unit, known, buffer_bytes)
        source, language = self.program.span.source, self.program.language
        code = Code(self.name, source, self._lines, bool(self.program.group), language)
        workings = Workings(code, connection.device, given, unit[self._order], assess)
        plan = Plan(launched, workings, run, connection, budget, watched)
        return remember(compiled.plans, key, plan)

    def _unit(self, generator: Generator, grid: Shape) -> Shape:
        return generator.unit(self.program, grid)

    def _compile(
        self, connection: Connection, program: Program, unit: Shape
    ) -> Callable[[Work], Run]:
        check_requirements(program, connection)
        return connection.driver.compile(program, unit)

    def cost(
        self, grid: Shape, unit: Shape, geometry: Sequence[int], buffer_bytes: Sequence[int]
    ) -> Cost:
        known = self._known(geometry, (), ())
        return cost_of(self.program, grid[self._order], unit[self._order], known, buffer_bytes)

    def _check_grid(self, grid: Shape) -> None:
        group, span = self.program.group, self._needs_whole_groups
        if group and span and any(n % size for n, size in zip(grid, group, strict=True)):
            counts = [-(-n // size) for n, size in zip(grid, group, strict=True)]
            name = self.program.name
            raise ValueError(
                f"kernel `{name}` works in groups of {shown(group)} ({span}), which do not divide "
                f"the grid {shown(grid)}\nLaunch whole groups, with "
                f"`{name}.groups[{shown(counts)}](…)`, and test `index()` in the kernel."
            )

    def source(
        self, target: str, grid: Shape, geometry: Sequence[int], scalars: Sequence[Number]
    ) -> str:
        name = backend_name(target, "ir")
        if name == "ir":
            return emit_listing(self.program)
        try:
            generator = registry.generator(name)
        except Absent as reason:
            raise Unsupported(str(reason)) from None
        grid, known = grid[self._order], self._known(geometry, scalars, tuple(self._seen))
        variant, _ = self._lowering.choose(generator.target, grid, known, LOOP_BUDGET)
        return self._text(generator, self._lowering.lower(generator.target, variant), grid)

    def _text(self, generator: Generator, program: Program, grid: Shape) -> str:
        return generator.source(program, self._unit(generator, grid))
