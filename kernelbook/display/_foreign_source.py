"""Frames from a kernel in WGSL or CUDA C++."""

from __future__ import annotations

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import array, zeros
from kernelbook.arrays._interop import kept_array
from kernelbook.display._inputs import Inputs
from kernelbook.display._sources import USUAL_SIZE, CalledSource, Request, Source
from kernelbook.foreign._kernel import ForeignKernel, Slot
from kernelbook.ir._types import F32, Vector
from kernelbook.runtime._binding import Arguments
from kernelbook.runtime._device import Device
from kernelbook.runtime._outside import replaced
from kernelbook.runtime._pins import Pins
from kernelbook.runtime._scope import state

_SIZES = ("resolution", "width", "height")
"""Filled in, as neither language tells a kernel the shape of a buffer."""


class ForeignSource(CalledSource):
    def __init__(
        self, kernel: ForeignKernel, request: Request, device: Device | None, earlier: Source | None
    ) -> None:
        """It takes over the frame and the uploads of `earlier`, its previous definition."""
        self.title, self._kernel, self._caller = kernel.__name__, kernel, request.caller
        # After `import time`, a uniform struct of that name is still filled in by its members.
        variables = {n: v for n, v in request.variables.items() if not isinstance(v, ModuleType)}
        given = {**variables, **request.arguments}
        slots = self._slots = kernel._slots(given)
        name = self._frame_name = self._find_frame(given)
        sizes = [size for size in _SIZES if size in slots and size not in request.arguments]
        others = {n: slot for n, slot in slots.items() if n != name and n not in sizes}
        types = {n: _type_of(slot) for n, slot in others.items()}
        fixed = self._sort(others, types, request)
        # The launch explains a name that the kernel does not have.
        fixed |= {n: value for n, value in request.arguments.items() if n not in slots}
        if name in given:
            fixed[name] = request.arguments.get(name, self._look_up(name, None))
        fixed = replaced(fixed, kept_array)
        homes = [value.device for value in fixed.values() if isinstance(value, Array)]
        chosen = device or state.scope.device or next(iter(homes), None)
        self.device, self.watches_arrays = chosen or kernel._device(Arguments()), bool(homes)
        before = earlier if isinstance(earlier, ForeignSource) else None
        self._originals = fixed  # While they live, their ids are theirs.
        self._uploads: dict[int, Any] = {}
        self._fixed = {n: self._upload(n, value, before) for n, value in fixed.items()}
        if name not in fixed:
            self._fixed[name] = self._new_frame(request, before)
        height, width = self._fixed[name].shape[:2]
        self.size = request.size or (width, height)
        known = {"resolution": (width, height, 1, 1), "width": width, "height": height}
        self._fixed |= {size: _fitted(known[size], slots[size]) for size in sizes}

    def _find_frame(self, given: Mapping[str, Any]) -> str:
        def is_a_picture(name: str, slot: Slot) -> bool:
            if name not in given:
                return True
            axes = len(getattr(given[name], "shape", ()))
            return _is_colour(slot) and axes == 2 + (slot.components > 1)

        fit = {n: s for n, s in self._slots.items() if s.is_output and is_a_picture(n, s)}
        taken = [n for n, s in self._slots.items() if s.is_output and _is_colour(s)]
        if taken and not fit:
            shape = "(h, w, channels)" if self._slots[taken[0]].components > 1 else "(h, w)"
            raise TypeError(
                f"kernel `{self.title}` would draw in `{taken[0]}`, but what has that name is not "
                f"an array of the shape {shape}\nReshape it, or remove it to get a new picture."
            )
        if not fit:
            raise TypeError(
                f"kernel `{self.title}` writes nothing that could be the picture\n"
                "In WGSL, give it a `texture_storage_2d` or an `array<vec4f>`, and in CUDA C++ a "
                "`float4*`."
            )
        return max(fit, key=lambda n: (fit[n].is_texture, n not in given, fit[n].components == 4))

    def _upload(self, name: str, value: Any, before: ForeignSource | None) -> Any:
        kept = self._uploads.get(id(value), before._uploads.get(id(value)) if before else None)
        slot = self._slots.get(name, Slot())
        if name == self._frame_name and not slot.is_texture and not isinstance(value, Array):
            assert slot.scalar is not None
            fits = isinstance(kept, Array) and kept.dtype == slot.scalar.dtype
            made = kept if fits else array(value, slot.scalar.dtype, self.device)
        else:
            made = self._kernel._uploaded(name, value, self.device, kept)
        self._uploads[id(value)] = made
        return made

    def _new_frame(self, request: Request, before: ForeignSource | None) -> Array:
        slot, (width, height) = self._slots[self._frame_name], request.size or USUAL_SIZE
        shape = (height, width, slot.components)[: 2 + (slot.components > 1)]
        dtype = (slot.scalar or F32).dtype
        if before is not None and before._frame_name not in before._originals:
            frame: Array = before._fixed[before._frame_name]
            if (frame.shape, frame.dtype) == (shape, dtype):
                return frame
        return zeros(shape, dtype, self.device)

    def render(self, inputs: Inputs, frame: int) -> Any:
        values, image = self._fixed | self._changing(inputs, frame), self._fixed[self._frame_name]
        if "mouse" in self.filled and (slot := self._slots["mouse"]).scalar is not None:
            mouse = inputs.mouse
            values["mouse"] = _fitted((mouse.x, mouse.y, mouse.down, 0), slot)
        self._kernel._launch_from(self._caller, image, values)
        return image

    def moves(self, pins: Pins) -> bool:
        """An array that is passed twice may be read in one place and written in the other."""
        arrays = [
            id(value) for value in self._originals.values() if isinstance(value, Array | np.ndarray)
        ]
        return len(set(arrays)) < len(arrays) or self._kernels_move(pins)


def _is_colour(slot: Slot) -> bool:
    return slot.is_texture or slot.components == 4


def _type_of(slot: Slot) -> Any:
    return (
        Vector(slot.scalar, slot.components) if slot.scalar and slot.components > 1 else slot.scalar
    )


def _fitted(numbers: Any, slot: Slot) -> Any:
    """As many as the parameter has, and of its kind."""
    cast = np.array(numbers, float, ndmin=1)[: slot.components]
    if slot.scalar is not None and not slot.scalar.is_float:
        cast = cast.clip(slot.scalar.min).astype(int)
    return cast.tolist() if slot.components > 1 else cast.item()
