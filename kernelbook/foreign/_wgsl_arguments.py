"""Makes buffers, geometry and scalars of the values for an entry point's resources."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.backends._contract import Shape
from kernelbook.foreign._grids import grid_over
from kernelbook.foreign._wgsl_buffers import Packed, pack
from kernelbook.foreign._wgsl_fields import argument_name
from kernelbook.foreign._wgsl_textures import instead_of, picture_of, sampling_of
from kernelbook.foreign._wgsl_uniforms import converter, is_small_uniform
from kernelbook.frontends._complaints import complaint
from kernelbook.frontends.python._signature import ArrayForm, ConvertedForm, Form, StaticForm
from kernelbook.frontends.wgsl._interface import (
    AsNumbers,
    Entry,
    InBuffer,
    Passed,
    Resource,
    Setup,
    Texels,
)
from kernelbook.frontends.wgsl._types import Opaque, Sampler, Texture
from kernelbook.ir._types import U8
from kernelbook.runtime._binding import Arguments, ArrayArgument, static_key
from kernelbook.runtime._host_data import numbers_of
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._specialisation import Specialisation
from kernelbook.runtime._staging import Placement, Shared, overlap


class ShaderArguments(Arguments):
    def __init__(self, entry: Entry, values: Sequence[Any]) -> None:
        """`values` are for the entry's resources and then its overrides."""
        super().__init__()
        self._entry = entry
        self.placement = Placement(())
        self.afterwards: list[Callable[[], None]] = []
        self.forms: list[Form] = []
        self.is_repeatable = True
        """Whether the fast path could make the same of such values."""
        self._written: list[ArrayArgument] = []
        self._elements: list[tuple[Any, Resource, Shape]] = []
        given = dict(zip(entry.resources, values, strict=False))
        copied = _to_be_copied(entry, given)
        passed = tuple(self._take(r, value, r in copied) for r, value in given.items())
        overrides = []
        for override, value in zip(entry.overrides, values[len(given) :], strict=True):
            if value is not None:
                name = argument_name(override.name, entry.name)
                overrides.append((override, numbers_of(value, override.type, name)[0]))
            self.forms.append(StaticForm(static_key(value), value))
        self.setup = Setup(entry, passed, tuple(overrides))

    def written_by(self, specialisation: Specialisation) -> list[ArrayArgument]:
        return self._written

    def _take(self, resource: Resource, value: Any, copied: bool) -> Passed:
        kernel, written = self._entry.name, resource in self._entry.written
        if isinstance(resource.type, Opaque):
            problem = f"kernel `{kernel}`: no argument can have the type {resource.type}"
            raise Unsupported(complaint(problem, resource.span, instead_of(resource.type)))
        if isinstance(resource.type, Sampler):
            self.is_repeatable = False  # It may be left out among positional arguments.
            return sampling_of(value, argument_name(resource.name, kernel))
        if isinstance(resource.type, Texture):
            picture = picture_of(resource, value, kernel, written=written, copied=copied)
            array = picture.array
            self._add(resource, Shared([array], items=math.prod(array.data.shape)))
            self._elements.append((value, resource, array.shape))
            self.placement.geometry += picture.extents
            self.afterwards += picture.afterwards
            self.is_repeatable &= not copied
            return Texels(picture.channels)
        if is_small_uniform(resource, value):
            convert = converter(resource, kernel)
            numbers = convert(value)
            self.scalars += numbers
            self.forms.append(ConvertedForm(convert, len(numbers)))
            return AsNumbers()
        packed = pack(resource, value, kernel, written=written, copied=copied)
        self._add(resource, packed)
        self._elements.append((value, resource, packed.elements))
        self.placement.geometry += [] if packed.length is None else [packed.length]
        self.afterwards += packed.afterwards
        self.is_repeatable &= isinstance(value, Resident) and not packed.is_a_copy
        return InBuffer(wide=packed.nbytes >= 1 << 31)

    def _add(self, resource: Resource, buffer: Shared) -> None:
        self.forms.append(ArrayForm(U8, 1, len(self.placement.buffers)))
        self.placement.buffers.append(buffer)
        self.arrays += buffer.members
        if resource in self._entry.written:
            self._written += buffer.members

    def grid_for(self, grid: Any, group: Shape) -> Any:
        """An argument as the grid stands for a thread for each of its elements."""
        for value, resource, shape in self._elements:
            if value is grid and hasattr(grid, "shape"):
                return (
                    shape[::-1] if isinstance(resource.type, Texture) else grid_over(shape, group)
                )
        return grid

    def check_not_empty(self) -> None:
        for _, resource, shape in self._elements:
            if not all(shape):
                raise ValueError(
                    f"{argument_name(resource.name, self._entry.name)} is empty, which WGSL does "
                    "not allow; pass an array with one element or more"
                )


def _to_be_copied(entry: Entry, given: Mapping[Resource, Any]) -> set[Resource]:
    """WGSL's buffers may not overlap one that is written, so readers get a copy."""
    arrays = {resource: list(_arrays_in(value)) for resource, value in given.items()}
    copied = set()
    for writer in filter(entry.written.__contains__, given):
        for other in given:
            pairs = ((a, b) for a in arrays[writer] for b in arrays[other])
            if other is not writer and any(overlap(a, b) for a, b in pairs):
                if other in entry.written:
                    raise TypeError(
                        f"kernel `{entry.name}` writes both `{writer.name}` and `{other.name}`, "
                        "which WGSL does not allow to share memory; pass a copy for one"
                    )
                copied.add(other)
    return copied


def _arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray | Resident):
        yield value
    elif isinstance(value, Packed):
        yield value.resident
    elif isinstance(value, Mapping):
        for part in value.values():
            yield from _arrays_in(part)
