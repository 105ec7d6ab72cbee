"""A kernel compiled for one form of its arguments, and its launches prepared for each grid."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from time import perf_counter
from types import FunctionType
from typing import Any, TypeVar

from kernelbook._errors import Unsupported
from kernelbook.backends import _registry as registry
from kernelbook.backends._contract import Absent, Run, Shape, Work
from kernelbook.backends._stages import staged
from kernelbook.codegen._listing import emit_listing
from kernelbook.frontends._translation import Options, check_barriers
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.frontends.python._dependencies import Dependencies
from kernelbook.frontends.python._signature import Form
from kernelbook.frontends.python._translate import (
    library_routine,
    translate,
)
from kernelbook.ir._cost import cost_of
from kernelbook.ir._lowering import Lowering, Target, Variant, is_long_launch
from kernelbook.ir._nodes import Number, Site, Value
from kernelbook.ir._program import Program
from kernelbook.ir.passes._long_loops import Effort
from kernelbook.runtime._binding import MOST_EXTENT
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import LOOP_BUDGET
from kernelbook.runtime._discovery import backend_name
from kernelbook.runtime._library_keys import library_key
from kernelbook.runtime._recording import Place, note
from kernelbook.runtime._requirements import check_requirements
from kernelbook.runtime._session import Launched, shown
from kernelbook.runtime._workings import Workings

K = TypeVar("K")
V = TypeVar("V")
_MOST_PLANS = 512
_MOST_VALUES_WATCHED = 64


def remember(cache: dict[K, V], key: K, value: V, most: int = _MOST_PLANS) -> V:
    if len(cache) >= most:
        cache.pop(next(iter(cache)), None)
    cache[key] = value
    return value


@dataclass(frozen=True, eq=False, slots=True)
class Plan:
    """All of a launch but its arrays' addresses and its scalars."""

    launched: Launched
    workings: Workings
    run: Run
    connection: Connection
    loop_budget: int
    watched: tuple[int, ...]
    """The scalars whose values went into the proof of its checks."""


class _Compiled:
    def __init__(self) -> None:
        self.variants: dict[Hashable, tuple[Callable[[Work], Run], list[Site]]] = {}
        self.plans: dict[Hashable, Plan] = {}


class Specialisation:
    def __init__(
        self,
        function: FunctionType,
        forms: Mapping[str, Form],
        rank: int,
        options: Options,
        dependencies: Dependencies,
        instrument: Callable[[Program], Program] | None = None,
    ) -> None:
        began = perf_counter()
        self.function, self.forms, self.rank = function, forms, rank
        self.options, self.dependencies = options, dependencies
        self._key = "" if instrument else library_key(function, tuple(forms.items()), rank, options)
        make = partial(translate, function, forms, rank, options, dependencies)
        translation = staged(self._key, "translation", make)
        self.program = instrument(translation.program) if instrument else translation.program
        self.written_arrays = translation.written_arrays
        self.needs_whole_groups = translation.needs_whole_groups
        scalars = self.program.inputs.scalars
        self._seen: dict[int, set[Number]] = {
            number: set()
            for number, value in enumerate(scalars)
            if not self._key and self._lowering.depends_on(value)
        }
        self._efforts: dict[Hashable, Effort] = {}
        self._compiled: dict[Connection, _Compiled] = {}
        self.occasion = ""
        """Why it was needed, which a profile gives for its first compilation."""
        self._seconds = perf_counter() - began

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
        """The connection's lock must be held."""
        for number, seen in list(self._seen.items()):
            seen.add(scalars[number])
            if len(seen) > _MOST_VALUES_WATCHED:
                # A counter would need a new proof on every launch, which costs more than checks.
                self._seen.pop(number, None)
        if connection not in self._compiled:
            self._compiled = {c: kept for c, kept in self._compiled.items() if c.is_open}
        compiled = self._compiled.setdefault(connection, _Compiled())
        watched, budget = tuple(self._seen), connection.loop_budget
        known = self._known(geometry, scalars, watched)
        key = grid, tuple(known.items()), threads, budget
        if plan := compiled.plans.get(key):
            return plan
        self._check_grid(grid)
        began = perf_counter()
        generator = connection.driver.generator
        variant, effort, lower = self._choose(generator.target, grid, known, budget)
        unit = generator.unit(self.program, grid)
        if (variant, unit) not in compiled.variants:
            program = lower()
            check_requirements(program, connection)
            prepare = connection.driver.compile(program, unit)
            other = "other shapes or integer arguments" if compiled.variants else "another device"
            compiled.variants[variant, unit] = prepare, list(program.sites)
            occasion, self.occasion = self.occasion or other, ""
            began, self._seconds = began - self._seconds, 0
            note("compile", program.name, connection.device, began, place=caller, detail=occasion)
        prepare, sites = compiled.variants[variant, unit]
        run = prepare(Work(grid, geometry, effort, budget, threads)) if all(grid) else _nothing
        node, launched = definition_of(self.function).node, Launched(self.program.name, grid, sites)
        lines = node.lineno, node.end_lineno or node.lineno
        assess = partial(cost_of, self.program, grid, unit, known, buffer_bytes)
        workings = Workings(self.program, lines, connection.device, grid, unit, assess)
        plan = Plan(launched, workings, run, connection, budget, watched)
        return remember(compiled.plans, key, plan)

    def _check_grid(self, grid: Shape) -> None:
        group, span = self.program.group, self.needs_whole_groups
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
        known = self._known(geometry, scalars, tuple(self._seen))
        variant, _ = self._lowering.choose(generator.target, grid, known, LOOP_BUDGET)
        program = self._lowering.lower(generator.target, variant)
        return generator.source(program, generator.unit(program, grid))


def _nothing(*_: Any) -> None:
    """An empty grid."""
