"""Where each binding of a user's entry point gets its contents from."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelbook.backends.webgpu._textures import Form, texture_layout
from kernelbook.frontends.wgsl._interface import (
    AsNumbers,
    InBuffer,
    Resource,
    Sampling,
    Setup,
    Texels,
)
from kernelbook.frontends.wgsl._types import (
    Texture,
    Type,
    alignment_of,
    leaves_of,
    open_end,
    rounded_up,
    size_of,
    stride_of,
)
from kernelbook.ir._types import F16, F32, F64, I32, I64, U32, U64

_FORMATS = {F16: "e", F32: "f", F64: "d", I32: "i", U32: "I", I64: "q", U64: "Q"}
_UNIFORM_ROW = 16
Place = tuple[int, int]
"""A group and a binding."""


@dataclass(frozen=True)
class Given:
    """A resource that has one of the launch's buffers."""

    resource: Resource
    handle: int
    """Its position among the launch's values; likewise its first number in the geometry."""
    geometry: int
    form: Form | None = None

    @property
    def place(self) -> Place:
        return self.resource.group, self.resource.binding


def least_bytes(type_: Type) -> int:
    """WebGPU binds whole words, and at least a whole struct with one item in its open array."""
    end = open_end(type_)
    size = rounded_up(end[0] + stride_of(end[1]), alignment_of(type_)) if end else size_of(type_)
    return rounded_up(size, 4)


class Bindings:
    def __init__(
        self,
        setup: Setup,
        slot_bytes: Callable[[int], int],
        *,
        filters: bool,
        has_canary: bool,
        stored: frozenset[Resource],
    ) -> None:
        """`filters`: its textures of floats are sampled with a linear filter."""
        self._slot_bytes = slot_bytes
        self.stored = stored
        """The uniforms that are bound as storage."""
        self.kinds: dict[Place, dict[str, Any]] = {}
        self.given: list[Given] = []
        self.samplers: dict[Place, Sampling] = {}
        self.in_ring: dict[Place, tuple[int, int]] = {}
        """Offsets into a launch's arguments, and sizes."""
        self._format, self._size = "=", 0
        resources, geometry = setup.entry.resources, 0
        self.canary: list[int] = []
        """In group 0, the bindings of its ticket and of the mailbox."""
        if has_canary:
            taken = {resource.binding for resource in resources if resource.group == 0}
            self.canary = [*itertools.islice((n for n in itertools.count() if n not in taken), 2)]
            self._add_numbers((0, self.canary[0]), U32, "uniform")
            self.kinds[0, self.canary[1]] = {"buffer": {"type": "storage"}}
        for resource, passed in zip(resources, setup.passed, strict=True):
            place, type_ = (resource.group, resource.binding), resource.type
            match passed:
                case AsNumbers():
                    self._add_numbers(place, type_, self._kind_of(resource))
                case InBuffer():
                    # With the size stated, too small a buffer fails when it is bound, and not
                    # with a whole batch.
                    size = {"min_binding_size": least_bytes(type_)}
                    self.kinds[place] = {"buffer": {"type": self._kind_of(resource), **size}}
                    self.given.append(Given(resource, len(self.given) + 1, geometry))
                    geometry += open_end(type_) is not None
                case Texels(channels):
                    assert isinstance(type_, Texture)
                    self.kinds[place] = texture_layout(type_, filterable=filters)
                    form = Form(type_, channels)
                    self.given.append(Given(resource, len(self.given) + 1, geometry, form))
                    geometry += 3
                case Sampling(_, address):
                    self.samplers[place] = passed if filters else Sampling("nearest", address)
                    self.kinds[place] = {
                        "sampler": {"type": "filtering" if filters else "non-filtering"}
                    }
        self.arguments = struct.Struct(self._format)
        """Packs the scalars, after the ticket if there is a canary."""

    def _kind_of(self, resource: Resource) -> str:
        if resource.space == "uniform" and resource not in self.stored:
            return "uniform"
        return "storage" if resource.access == "read_write" else "read-only-storage"

    def _add_numbers(self, place: Place, type_: Type, kind: str) -> None:
        size, end = rounded_up(size_of(type_), _UNIFORM_ROW), 0
        layout = {"type": kind, "has_dynamic_offset": True, "min_binding_size": size}
        self.kinds[place], self.in_ring[place] = {"buffer": layout}, (self._size, size)
        for offset, scalar in leaves_of(type_):
            self._format += f"{offset - end}x" * (offset > end) + _FORMATS[scalar]
            end = offset + scalar.size
        self._format += f"{self._slot_bytes(size) - end}x"
        self._size += self._slot_bytes(size)


def by_group(things: dict[Place, Any]) -> list[dict[int, Any]]:
    """A group that is skipped is empty."""
    groups: list[dict[int, Any]] = [{} for _ in range(max(things, default=(-1,))[0] + 1)]
    for (group, binding), thing in things.items():
        groups[group][binding] = thing
    return groups
