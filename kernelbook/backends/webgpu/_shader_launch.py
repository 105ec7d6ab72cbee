"""Launches a user's compiled entry point on one grid, with arrays of one set of shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import wgpu

from kernelbook.backends._contract import Shape, Work
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._bindings import Bindings, Given, Place, by_group, least_bytes
from kernelbook.backends.webgpu._queue import Queue, padded
from kernelbook.backends.webgpu._refusals import reason, unsupported
from kernelbook.backends.webgpu._shader_limits import ShaderLimits
from kernelbook.backends.webgpu._shader_text import may_take_length
from kernelbook.backends.webgpu._textures import StandIn, Textures
from kernelbook.backends.webgpu._watches import Watches
from kernelbook.frontends.wgsl._interface import Entry
from kernelbook.frontends.wgsl._shader import Shader
from kernelbook.frontends.wgsl._types import open_end, rounded_up, stride_of

_MOST_BOUND = 256
_Step = tuple[_native.Dispatch, int]


@dataclass(frozen=True)
class Workshop:
    """What the shaders of one device share."""

    device: Any
    queue: Queue
    buffers: dict[int, Any]
    watches: Watches
    textures: Textures
    limits: ShaderLimits


@dataclass(frozen=True)
class Compiled:
    shader: Shader
    entry: Entry
    group: Shape
    bindings: Bindings
    layouts: list[Any]
    pipeline: Any
    samplers: dict[Place, Any]


class _Bound(NamedTuple):
    """The dispatches of a launch with certain buffers. Textures live as long as one has them."""

    before: list[_Step]
    main: _native.Dispatch
    after: list[_Step]
    stand_ins: list[StandIn]


class ShaderPlan:
    def __init__(self, workshop: Workshop, compiled: Compiled, work: Work) -> None:
        self._workshop, self._compiled = workshop, compiled
        self._groups = tuple(n // k for n, k in zip(work.grid, compiled.group, strict=True))
        self._statements = math.prod(work.grid) * work.effort.statements
        self._bound: dict[tuple[int, ...], _Bound] = {}
        self._watched: dict[tuple[int, ...], _Bound] = {}
        bindings = compiled.bindings
        self._handles = 1 + len(bindings.given)
        self._first_argument = self._handles + (not bindings.canary)
        self._pack, self._dispatch = bindings.arguments.pack, workshop.queue.dispatch
        self._bytes: dict[Given, int] = {}
        self._sizes: dict[Given, Shape] = {}
        for given in bindings.given:
            numbers = work.geometry[given.geometry :]
            if given.form is None:
                nbytes = self._bytes[given] = self._binding_bytes(given, numbers)
            else:
                size = self._sizes[given] = tuple(numbers[:3])
                workshop.limits.check_texture(compiled.entry, given.resource, size)
                nbytes = 4 * given.form.channels * math.prod(size)
            workshop.limits.check_bytes(compiled.entry, given.resource, nbytes)

    def _binding_bytes(self, given: Given, geometry: Sequence[int]) -> int:
        resource, compiled = given.resource, self._compiled
        least, end = least_bytes(resource.type), open_end(resource.type)
        if end is None:
            return rounded_up(least, 16) if resource.space == "uniform" else least
        start, stride, length = end[0], stride_of(end[1]), geometry[0]
        nbytes = max(padded(start + stride * length), least)
        seen = (nbytes - start) // stride
        if seen != length and may_take_length(compiled.shader, resource):
            problem = (
                f"wgpu cannot bind `{resource.name}` without padding, so `arrayLength` would be "
                f"{seen:,} and not {length:,}"
            )
            fix = f"Give it {seen:,} items, or use the cpu backend."
            raise unsupported(compiled.entry, problem, resource.span, fix)
        return nbytes

    def forget(self, handles: set[int]) -> None:
        for kept in (self._bound, self._watched):
            for key in [key for key in kept if not handles.isdisjoint(key)]:
                del kept[key]

    def run(self, *values: Any) -> None:
        arguments, key = self._pack(*values[self._first_argument :]), values[: self._handles]
        before, main, after, _ = self._bound.get(key) or self._bind(key)
        for dispatch, statements in before:
            self._dispatch(dispatch, b"", statements)
        self._dispatch(main, arguments, self._statements)
        for dispatch, statements in after:
            self._dispatch(dispatch, b"", statements)

    def _bind(self, handles: tuple[int, ...]) -> _Bound:
        entry, given = self._compiled.entry, self._compiled.bindings.given
        uses = [(handles[each.handle], each.resource in entry.written) for each in given]
        kept = self._watched if self._workshop.watches.touch(uses) else self._bound
        if len(kept) >= _MOST_BOUND:
            kept.clear()
        try:
            bound = kept[handles] = self._watched.get(handles) or self._dispatches(handles)
        except wgpu.GPUOutOfMemoryError as error:
            raise MemoryError("the device is out of memory") from error
        except wgpu.GPUError as error:
            problem = f"wgpu could not bind its arguments: {reason(error)}"
            raise unsupported(entry, problem, entry.span, "Use the cpu backend.") from None
        return bound

    def _dispatches(self, handles: tuple[int, ...]) -> _Bound:
        workshop, compiled = self._workshop, self._compiled
        bindings, textures = compiled.bindings, workshop.textures
        resources = compiled.samplers | {
            place: {"buffer": workshop.queue.ring, "offset": offset, "size": size}
            for place, (offset, size) in bindings.in_ring.items()
        }
        if bindings.canary:
            resources[0, bindings.canary[1]] = {"buffer": workshop.buffers[handles[0]]}
        before, after, stand_ins = [], [], []
        for given in bindings.given:
            buffer = workshop.buffers[handles[given.handle]]
            if given.form is None:
                resources[given.place] = {"buffer": buffer, "size": self._bytes[given]}
                continue
            stand_in = textures.stand_in(given.form, self._sizes[given], given.handle)
            stand_ins.append(stand_in)
            resources[given.place] = stand_in.view
            before.append(textures.copying(given.form, stand_in, buffer, back=False))
            if given.resource in compiled.entry.written:
                after.append(textures.copying(given.form, stand_in, buffer, back=True))
        groups = []
        for number, group in enumerate(by_group(resources)):
            entries = [{"binding": n, "resource": resource} for n, resource in group.items()]
            made = workshop.device.create_bind_group(
                layout=compiled.layouts[number], entries=entries
            )
            groups.append((made, sum((number, n) in bindings.in_ring for n in group)))
        return _Bound(before, (compiled.pipeline, tuple(groups), self._groups), after, stand_ins)
