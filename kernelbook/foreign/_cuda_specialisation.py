"""A compiled CUDA C++ kernel, for one form of its arguments and one shape of group."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import CudaCall, CudaFunction, Shape
from kernelbook.foreign._cuda_arguments import CudaArguments
from kernelbook.foreign._cuda_builds import Builds
from kernelbook.frontends.cuda._interface import Entry, Request
from kernelbook.ir._cost import Cost
from kernelbook.ir._nodes import Number
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._recording import Place
from kernelbook.runtime._session import Launched
from kernelbook.runtime._specialisation import (
    Instrument,
    Plan,
    Specialisation,
    do_nothing,
    remember,
)
from kernelbook.runtime._workings import Code, Workings


class Loaded:
    """A kernel, or one instance of a template, on a device."""

    def __init__(self, builds: Builds, request: Request, device: Device, entry: Entry) -> None:
        self.builds, self.request, self.device, self.entry = builds, request, device, entry
        self.written = builds.functions[entry.number]
        built = builds.build(request, device, self.written.name)
        with device._connection.held() as driver:
            self.function: CudaFunction = driver.load_cuda(built, entry)


class CudaSpecialisation(Specialisation):
    def __init__(
        self, loaded: Loaded, arguments: CudaArguments, group: Shape, shared_bytes: int
    ) -> None:
        self._loaded, self.name = loaded, loaded.written.name
        buffers, forms = len(arguments.placement.buffers), arguments.placement.forms
        self._call = CudaCall(
            self.name, (), group, shared_bytes, buffers, arguments.pointers, arguments.values
        )
        self.written_arrays = arguments.written_arrays
        self.read = frozenset(range(buffers))
        self.written = frozenset(forms[number].buffer for number in self.written_arrays)
        self._plans: dict[Hashable, Plan] = {}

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
        loaded, budget, nbytes = self._loaded, connection.loop_budget, sum(buffer_bytes)
        assert connection.device is loaded.device
        if plan := self._plans.get(key := (connection, grid, nbytes, budget)):
            return plan
        group = (*self._call.group, 1, 1)[: len(grid)]
        groups = tuple(extent // size for extent, size in zip(grid, group, strict=True))
        call = replace(self._call, groups=groups)
        run = loaded.function.prepare(call) if math.prod(grid) else do_nothing
        span, sites = loaded.written.span, loaded.builds.sites if loaded.entry.reports else ()
        code = Code(self.name, span.source, (span.line, loaded.written.last_line), True, "cuda")
        cost = Cost(nbytes, None, False, ())
        workings = Workings(code, connection.device, grid, group, lambda: cost)
        launched = Launched(self.name, grid, sites, x_first=True, note=loaded.function.note)
        return remember(self._plans, key, Plan(launched, workings, run, connection, budget, ()))

    def source(
        self, target: str, grid: Shape, geometry: Sequence[int], scalars: Sequence[Number]
    ) -> str:
        return self._loaded.builds.assembly(self._loaded.request, target)

    def with_marks(self, instrument: Instrument) -> Specialisation:
        raise Unsupported("a kernel has to be Python or WGSL, and this one is CUDA C++")
