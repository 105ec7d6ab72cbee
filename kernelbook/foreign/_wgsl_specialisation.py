"""An entry point for one setup: as written where the driver takes WGSL, and else translated."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from time import perf_counter
from weakref import WeakKeyDictionary

from kernelbook._errors import CompileError, Unsupported
from kernelbook.backends import _registry as registry
from kernelbook.backends._contract import Absent, Driver, Run, Shape, Work
from kernelbook.foreign._wgsl_checks import check_as_written
from kernelbook.frontends._translation import Options
from kernelbook.frontends.wgsl._interface import InBuffer, Setup, Texels
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._translate import translate
from kernelbook.ir._cost import Cost
from kernelbook.ir._nodes import Number, Site
from kernelbook.ir._program import Program
from kernelbook.ir.passes._long_loops import POLL_INTERVAL, Effort
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._discovery import backend_name
from kernelbook.runtime._recording import Place, note
from kernelbook.runtime._session import Launched
from kernelbook.runtime._specialisation import (
    Instrument,
    Plan,
    Specialisation,
    do_nothing,
    forget_closed,
    remember,
)
from kernelbook.runtime._translated import Translated
from kernelbook.runtime._workings import Code, Workings

_USUAL_STATEMENTS = 100
"""Only the sizes of batches depend on this guess."""


class _AsWritten:
    def __init__(self, prepare: Callable[[Work], Run], sites: list[Site]) -> None:
        self.prepare, self.sites = prepare, sites
        self.plans: dict[Hashable, Plan] = {}


class ShaderSpecialisation(Specialisation):
    def __init__(
        self, shader: Shader, setup: Setup, group: Shape, rank: int, options: Options
    ) -> None:
        entry = setup.entry
        self._shader, self._setup, self._group = shader, setup, group
        self._rank, self._options = rank, options
        lines = entry.span.line, entry.last_line
        self._code = Code(entry.name, shader.source, lines, True, "wgsl")
        pairs = zip(entry.resources, setup.passed, strict=True)
        buffers = [resource for resource, passed in pairs if isinstance(passed, InBuffer | Texels)]
        self.name = entry.name
        self.read, self.written = (
            frozenset(n for n, resource in enumerate(buffers) if resource in resources)
            for resources in (entry.read, entry.written)
        )
        self._compiled: dict[Connection, _AsWritten] = {}
        self._misread: WeakKeyDictionary[Driver, bool] = WeakKeyDictionary()

    @cached_property
    def _translated(self) -> Translated:
        make = partial(translate, self._shader, self._setup, self._rank)
        translated = Translated(make, self._options, self._code.lines)
        translated.occasion = self.occasion
        return translated

    @cached_property
    def _program(self) -> Program | None:
        with suppress(CompileError, Unsupported):
            return self._translated.program
        return None

    def with_marks(self, instrument: Instrument) -> Specialisation:
        return self._translated.with_marks(instrument)

    def source(
        self, target: str, grid: Shape, geometry: Sequence[int], scalars: Sequence[Number]
    ) -> str:
        if (name := backend_name(target, "ir")) != "ir":
            with suppress(Absent):
                if text := registry.generator(name).source_of_shader(self._shader):
                    return text
        return self._translated.source(target, grid, geometry, scalars)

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
        budget = connection.loop_budget
        if not self._runs_as_written(connection.driver, grid):
            return self._translated.plan(
                connection, grid, geometry, scalars, threads, buffer_bytes, caller
            )
        compiled = self._compiled.get(connection) or self._compile(connection, caller)
        if plan := compiled.plans.get(key := (grid, tuple(geometry), budget)):
            return plan
        trips = POLL_INTERVAL if self._setup.entry.loops else 1
        effort = Effort(_USUAL_STATEMENTS * trips, trips, bounded=False)
        work = Work((*grid, 1, 1)[:3], geometry, effort, budget, None)
        run = compiled.prepare(work) if math.prod(grid) else do_nothing
        assess = partial(self._cost, grid, geometry, buffer_bytes)
        workings = Workings(self._code, connection.device, grid, self._group[: len(grid)], assess)
        launched = Launched(self.name, grid, compiled.sites, x_first=True)
        return remember(compiled.plans, key, Plan(launched, workings, run, connection, budget, ()))

    def _runs_as_written(self, driver: Driver, grid: Shape) -> bool:
        groups = max(extent // size for extent, size in zip(grid, self._group, strict=False))
        # Only translated code can be told where its part of a larger grid begins.
        if driver.generator.language != "wgsl" or groups > driver.limits.groups_per_axis:
            return False
        if driver not in self._misread:
            self._misread[driver] = driver.misreads_wgsl(
                self._shader, self._setup, lambda: self._program
            )
        return not self._misread[driver]

    def _compile(self, connection: Connection, caller: Place) -> _AsWritten:
        began = perf_counter()
        check_as_written(self._shader, connection.driver)
        compiled = _AsWritten(
            *connection.driver.compile_wgsl(self._shader, self._setup, lambda: self._program)
        )
        occasion = "another device" if self._compiled else self.occasion
        forget_closed(self._compiled)
        self._compiled[connection] = compiled
        note("compile", self.name, connection.device, began, place=caller, detail=occasion)
        return compiled

    def _cost(self, grid: Shape, geometry: Sequence[int], buffer_bytes: Sequence[int]) -> Cost:
        try:
            return self._translated.cost(grid, self._group[: len(grid)], geometry, buffer_bytes)
        except (CompileError, Unsupported):
            return Cost(sum(buffer_bytes), None, False, ())
