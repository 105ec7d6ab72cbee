"""Frames from a kernel."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import array, zeros
from kernelbook.arrays._interop import kept_array
from kernelbook.display._inputs import Inputs, Mouse
from kernelbook.display._sources import EMPTY, USUAL_SIZE, CalledSource, Request, Source
from kernelbook.ir._types import Scalar, Vector
from kernelbook.lang._annotations import ArrayType, definition_of, struct_type
from kernelbook.lang._camera import Camera
from kernelbook.lang._types import Image
from kernelbook.runtime._binding import Binding, placeholder
from kernelbook.runtime._device import Device
from kernelbook.runtime._outside import replaced
from kernelbook.runtime._pins import Pins
from kernelbook.runtime._python_kernel import PythonKernel


class KernelSource(CalledSource):
    def __init__(
        self, kernel: PythonKernel, request: Request, device: Device | None, earlier: Source | None
    ) -> None:
        """It takes over the frame and the uploads of `earlier`, its previous definition."""
        self.title, self._kernel, self._caller = kernel.__name__, kernel, request.caller
        compiled = kernel._latest()
        types = {parameter.name: parameter.declared for parameter in compiled.parameters}
        name = self._frame_name = self._find_frame(types, request)
        others = {n: p for n, p in compiled.signature.parameters.items() if n != name}
        fixed = self._sort(others, types, request)
        self._check_inputs(types)
        if name in request.arguments:
            fixed[name] = request.arguments[name]
        fixed = replaced(fixed, kept_array)
        # Binding checks each argument as a launch would, before anything is converted.
        known = [p for p in compiled.parameters if p.name in fixed]
        binding = Binding(self.title, known, [fixed[p.name] for p in known])
        self.device = device or kernel._device(binding)
        self.watches_arrays = binding.needs_device or any(
            isinstance(each.data, Array) for each in binding.arrays
        )
        kept = earlier._uploads if isinstance(earlier, KernelSource) else {}
        self._uploads: dict[tuple[int, Any], Array] = {}
        on_device = {}
        for each in binding.arrays:
            if not (isinstance(each.data, Array) or each.is_provided):
                key = id(each.given), each.element
                if key not in self._uploads:
                    self._uploads[key] = (
                        kept[key]
                        if key in kept
                        else array(each.data, each.element.dtype, self.device)
                    )
                on_device[each.path] = self._uploads[key]
        self._originals = fixed  # While they live, their ids are theirs.
        self._fixed = {n: _replaced(value, n, on_device) for n, value in fixed.items()}
        self._providers = list(_providers_in(fixed.values())) if binding.needs_device else []
        self._editions = [each._edition for each in self._providers]
        self.follows_objects = bool(self._providers)
        self._owns_frame = name not in fixed
        if self._owns_frame:
            frame = next(p for p in compiled.parameters if p.name == name)
            self._fixed[name] = self._new_frame(placeholder(frame, EMPTY, ""), request, earlier)
        height, width = self._fixed[name].shape[:2]
        self.size = request.size or (width, height)

    def _find_frame(self, types: Mapping[str, Any], request: Request) -> str:
        planes = [n for n, t in types.items() if isinstance(t, ArrayType) and t.ndim == 2]
        images = [n for n in planes if types[n].element == Image._element._ir_type]
        fields = [
            name
            for name in planes
            if name not in request.arguments and name not in request.variables
            if isinstance(types[name].element, Scalar | Vector)
        ]
        if not images and not fields:
            raise TypeError(
                f"kernel `{self.title}` has no parameter for the picture\n"
                "Give it one such as `image: Image`, and write `image[index()] = vec4(…)`."
            )
        return (images or fields)[0]

    def _check_inputs(self, types: Mapping[str, Any]) -> None:
        for name, owner in (("mouse", Mouse), ("camera", Camera)):
            if name in self.filled and types[name] not in (None, struct_type(owner)):
                raise TypeError(
                    f"a view fills in parameter `{name}` of kernel `{self.title}`, which is then a "
                    f"`kb.{owner.__name__}`, not {types[name]}\nRemove its annotation."
                )

    def _new_frame(self, sample: Any, request: Request, earlier: Source | None) -> Array:
        width, height = request.size or USUAL_SIZE
        shape = (height, width, *sample.shape[2:])
        if isinstance(earlier, KernelSource) and earlier._owns_frame:
            frame: Array = earlier._fixed[earlier._frame_name]
            if (frame.shape, frame.dtype) == (shape, sample.dtype):
                return frame
        return zeros(shape, sample.dtype, self.device)

    def render(self, inputs: Inputs, frame: int) -> Any:
        values, image = self._fixed | self._changing(inputs, frame), self._fixed[self._frame_name]
        self._kernel._launch_from(self._caller, image.shape[:2], values)
        return image

    def has_changed(self) -> bool:
        return self._editions != [each._edition for each in self._providers]

    def note_changes(self) -> bool:
        before, self._editions = self._editions, [each._edition for each in self._providers]
        return before != self._editions

    def moves(self, pins: Pins) -> bool:
        return self._kernels_move(pins)


def _providers_in(values: Iterable[Any]) -> Iterator[Any]:
    """The arguments that make their own arrays, as an accel does. They count their changes."""
    for value in values:
        if hasattr(type(value), "_kernel_argument"):
            yield value
        elif definition_of(type(value)) is not None:
            yield from _providers_in(getattr(value, "__dict__", {}).values())
        elif isinstance(value, tuple):
            yield from _providers_in(value)


def _replaced(value: Any, path: str, arrays: Mapping[str, Array]) -> Any:
    """`value` with device arrays in place of the host arrays in it."""
    if path in arrays:
        return arrays[path]
    if not any(inner.startswith((f"{path}.", f"{path}[")) for inner in arrays):
        return value
    if definition_of(type(value)) is None and isinstance(value, tuple):
        items = [_replaced(item, f"{path}[{n}]", arrays) for n, item in enumerate(value)]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    twin = copy.copy(value)
    inner = (p.removeprefix(f"{path}.") for p in arrays if p.startswith(f"{path}."))
    for name in {rest.partition(".")[0] for rest in inner}:
        setattr(twin, name, _replaced(getattr(value, name), f"{path}.{name}", arrays))
    return twin
