"""What makes a view's frames: a kernel or a Python function."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import array, zeros
from kernelbook.display._controls import checked_value, control_for, is_control
from kernelbook.display._inputs import Inputs, Mouse
from kernelbook.display._screen import Control
from kernelbook.ir._types import F32, I32, Scalar, Vector
from kernelbook.lang._annotations import ArrayType, definition_of, struct_type
from kernelbook.lang._camera import Camera
from kernelbook.lang._types import Image, vec3, vec4
from kernelbook.runtime._binding import Binding, placeholder
from kernelbook.runtime._device import Device
from kernelbook.runtime._kernel import Kernel
from kernelbook.runtime._pins import Pins
from kernelbook.runtime._scope import device as current_device

Size = tuple[int, int]
_USUAL_SIZE = 640, 360
_FILLED = ("time", "frame", "mouse", "camera")
_EMPTY = inspect.Parameter.empty
_ANNOTATIONS = {"float": F32, "f32": F32, "float32": F32, "int": I32, "i32": I32, "int32": I32}


@dataclass(frozen=True)
class Request:
    """What `kb.live` was asked for."""

    size: Size | None
    arguments: Mapping[str, Any]
    caller: Any
    """Has the `f_code` and `f_lasti` of the call, which errors give as the launch's place."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """With `--live`, these stand in for arguments that are left out."""


class Source(ABC):
    title: str
    device: Device
    size: Size | None
    """None if each frame has its own."""
    controls: tuple[Control, ...] = ()
    filled: frozenset[str] = frozenset()
    """Those of `time`, `frame`, `mouse` and `camera` that it takes."""
    camera: Camera | None = None
    watches_arrays = False
    """Cells may change what it shows."""

    @abstractmethod
    def render(self, inputs: Inputs, frame: int) -> Any:
        """A host or device array."""

    def moves(self, pins: Pins) -> bool:
        """Whether a frame may differ from the one before, when nobody has touched anything."""
        return True

    def clear(self) -> None:  # noqa: B027
        """Forgets what earlier frames left behind."""


class _Called(Source):
    """Sorts parameters into those that are filled in, those with controls, and the rest."""

    def _sort(
        self, parameters: Mapping[str, Any], types: Mapping[str, Any], request: Request
    ) -> dict[str, Any]:
        """Returns the rest."""
        given, controls, filled, fixed = request.arguments, [], set(), {}
        for name, parameter in parameters.items():
            value = given.get(name, parameter.default)
            if (
                name == "camera"
                and name not in given
                and isinstance(request.variables.get(name), Camera)
            ):
                value = request.variables[name]
            if name == "camera" and isinstance(value, Camera):
                self.camera = value
                filled.add(name)
            elif name in _FILLED and name not in given and not is_control(value):
                filled.add(name)
            elif control := _control(name, parameter.default, given, types.get(name)):
                controls.append(control)
            elif (value := given.get(name, request.variables.get(name, value))) is _EMPTY:
                raise TypeError(
                    f"`{self.title}` needs an argument `{name}`\nDefine a variable of that name "
                    f"for `--live`, pass `{name}=…` to `kb.live`, or give it a default such as "
                    "`kb.slider(1.0, 0, 2)`."
                )
            elif is_control(value) and (control := control_for(name, value, types.get(name))):
                controls.append(control)
            else:
                fixed[name] = value
        if "camera" in filled and self.camera is None:
            self.camera = Camera()
        self.controls, self.filled, self._types = tuple(controls), frozenset(filled), types
        return fixed

    def _changing(self, inputs: Inputs, frame: int) -> dict[str, Any]:
        known = {
            "time": inputs.time,
            "frame": frame,
            "mouse": inputs.mouse,
            "camera": inputs.camera,
        }
        values = {name: known[name] for name in self.filled}
        for control in self.controls:
            value: Any = inputs.values.get(control.name, control.default)
            if control.kind == "colour":
                has_alpha = self._types.get(control.name) == vec4.ir_type
                value = vec4(*value, 1) if has_alpha else vec3(*value)
            values[control.name] = value
        return values


def _control(name: str, default: Any, given: Mapping[str, Any], declared: Any) -> Control | None:
    """An argument for a parameter that has a control says where that starts."""
    if name in given and is_control(given[name]):
        return control_for(name, given[name], declared)
    control = control_for(name, default, declared)
    if control is None or name not in given:
        return control
    return replace(control, default=checked_value(control, given[name]))


class FunctionSource(_Called):
    watches_arrays = True

    def __init__(self, function: Callable[..., Any], request: Request) -> None:
        self.title = getattr(function, "__name__", type(function).__name__)
        self.size, self.device, self._function = request.size, current_device(), function
        self._signature = inspect.signature(function)
        named = {
            name: parameter
            for name, parameter in self._signature.parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        if takes_any(function):
            extra = inspect.Parameter("extra", inspect.Parameter.KEYWORD_ONLY)
            named |= {name: extra for name in request.arguments if name not in named}
        types = {
            name: _ANNOTATIONS.get(getattr(p.annotation, "__name__", str(p.annotation)))
            for name, p in named.items()
        }
        self._positional = [name for name, p in named.items() if p.kind is p.POSITIONAL_ONLY]
        self._fixed = self._sort(named, types, request)

    def render(self, inputs: Inputs, frame: int) -> Any:
        values = self._fixed | self._changing(inputs, frame)
        image = self._function(*[values.pop(name) for name in self._positional], **values)
        if image is None:
            raise TypeError(f"`{self.title}` returned nothing; return the picture, as an array")
        return image


def takes_any(source: Any) -> bool:
    parameters = inspect.signature(source).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


class KernelSource(_Called):
    def __init__(self, kernel: Kernel, request: Request, earlier: Source | None = None) -> None:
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
        # Binding checks each argument as a launch would, before anything is converted.
        known = [p for p in compiled.parameters if p.name in fixed]
        binding = Binding(self.title, known, [fixed[p.name] for p in known])
        self.device = earlier.device if earlier else kernel._device(binding)
        self.watches_arrays = any(isinstance(each.data, Array) for each in binding.arrays)
        kept = earlier._uploads if isinstance(earlier, KernelSource) else {}
        self._uploads: dict[tuple[int, Any], Array] = {}
        on_device = {}
        for each in binding.arrays:
            if not isinstance(each.data, Array):
                key = id(each.given), each.element
                if key not in self._uploads:
                    self._uploads[key] = (
                        kept[key] if key in kept else self._upload(each.data, each.element)
                    )
                on_device[each.path] = self._uploads[key]
        self._originals = fixed  # While they live, their ids are theirs.
        self._fixed = {n: _replaced(value, n, on_device) for n, value in fixed.items()}
        self._owns_frame = name not in fixed
        if self._owns_frame:
            frame = next(p for p in compiled.parameters if p.name == name)
            self._fixed[name] = self._new_frame(placeholder(frame, _EMPTY, ""), request, earlier)
        height, width = self._fixed[name].shape[:2]
        self.size = request.size or (width, height)

    def _find_frame(self, types: Mapping[str, Any], request: Request) -> str:
        planes = [n for n, t in types.items() if isinstance(t, ArrayType) and t.ndim == 2]
        images = [n for n in planes if types[n].element == Image.element.ir_type]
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

    def _upload(self, host: Any, element: Any) -> Array:
        return array(host, element.dtype, self.device)

    def _new_frame(self, sample: Any, request: Request, earlier: Source | None) -> Array:
        width, height = request.size or _USUAL_SIZE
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

    def moves(self, pins: Pins) -> bool:
        programs = (s.program for c in pins.compiled() for s in list(c.specialisations.values()))
        return not self.filled.isdisjoint(("time", "frame")) or any(
            buffer in program.read and buffer in program.written
            for program in programs
            for buffer in program.buffers
        )

    def clear(self) -> None:
        if self._owns_frame:
            old = self._fixed[self._frame_name]
            self._fixed[self._frame_name] = zeros(old.shape, old.dtype, self.device)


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


def source_of(given: Any, request: Request, earlier: Source | None = None) -> Source:
    if isinstance(given, Kernel):
        return KernelSource(given, request, earlier)
    if callable(given):
        return FunctionSource(given, request)
    fix = "; for a still, use `kb.show`" if hasattr(given, "shape") else ""
    raise TypeError(
        f"`kb.live` takes a kernel or a function that returns a picture, not a "
        f"{type(given).__name__}{fix}"
    )
