"""Packs objects for another process: cloudpickle, with sources, kernels and device arrays.

A function of the notebook is tied to the rank's variables, where cloudpickle would give it copies
of its own. Only the names that it reads are noted here; `_variables` sends those that changed.
"""

from __future__ import annotations

import functools
import hashlib
import io
import marshal
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle

from kernelbook._errors import CompileError
from kernelbook.arrays._array import Array
from kernelbook.cluster import _arrivals as arrivals
from kernelbook.cluster._arrivals import main_namespace, token_of
from kernelbook.cluster._names import Names, of_function
from kernelbook.frontends._places import read_source
from kernelbook.frontends.python._definitions import definition_of
from kernelbook.ir._source import Source
from kernelbook.lang import _annotations
from kernelbook.runtime._device import Device
from kernelbook.runtime._discovery import find_device
from kernelbook.runtime._kernel import Kernel

_MEMBERS = (
    "__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__",
    "__annotations__",
)  # fmt: skip
_WORTH_A_FRAME = 1 << 16
_MOST_FRAMES = 60
"""ipyparallel copies a result of more than 64 parts."""


@dataclass(frozen=True)
class Parcel:
    data: bytes
    buffers: Sequence[Any]

    def open(self) -> Any:
        return pickle.loads(self.data, buffers=self.buffers)

    def digest(self) -> bytes:
        total = hashlib.sha256(self.data)
        for buffer in self.buffers:
            total.update(buffer.raw())
        return total.digest()


class Packer:
    """Its parcels can each be opened alone."""

    def __init__(self) -> None:
        self.names = Names()
        """What the packed functions read of the main namespace."""
        self.modules: set[str] = set()

    def pack(self, value: Any) -> Parcel:
        file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
        _Pickler(self, file, buffers).dump(value)
        return Parcel(file.getvalue(), buffers)


def to_frames(message: Any) -> tuple[memoryview, ...]:
    """Of a message that holds parcels, whose large arrays are not copied."""
    frames: list[memoryview] = []

    def goes_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _WORTH_A_FRAME or len(frames) == _MOST_FRAMES:
            return True
        frames.append(buffer.raw())
        return False

    return memoryview(pickle.dumps(message, 5, buffer_callback=goes_inside)), *frames


def from_frames(frames: Sequence[memoryview]) -> Any:
    # The copies are aligned and writable, which the transport does not promise.
    return pickle.loads(frames[0], buffers=map(bytearray, frames[1:]))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self, packer: Packer, file: io.BytesIO, buffers: list[pickle.PickleBuffer]
    ) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffers.append)
        self._packer = packer
        self._stand_ins: dict[int, dict[str, Any]] = {}

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Array):
            return arrivals.array, (thing.numpy(), thing._layout.element.dtype)
        if isinstance(thing, Device):
            return find_device, (thing.backend,)
        if isinstance(thing, Kernel):
            return self._kernel(thing)
        if isinstance(thing, _annotations.StructDefinition):
            is_main = thing.namespace is main_namespace()
            return arrivals.struct_definition, (thing.annotations, thing.defaults, is_main)
        if isinstance(thing, ModuleType):
            self._packer.modules.add(thing.__name__)
        if isinstance(thing, FunctionType) and not _is_importable(thing):
            return self._function(thing)
        if isinstance(thing, _CACHED) and not _is_importable(thing):
            return arrivals.cached, (thing.__wrapped__, thing.cache_parameters())
        if type(thing) is functools.cached_property:  # Python 3.11's holds a lock.
            return functools.cached_property, (thing.func,), {"attrname": thing.attrname}
        usual = (
            NotImplemented if isinstance(thing, FunctionType) else super().reducer_override(thing)
        )
        return self._class(thing, usual) if isinstance(thing, type) else usual

    def _kernel(self, kernel: Kernel) -> Any:
        if _is_importable(kernel):
            return vars(kernel)["__qualname__"]
        device, (make, arguments) = kernel._remembered_device(), kernel._recipe()
        return arrivals.kernel, (token_of(kernel), device and device.backend, make, arguments)

    def _class(self, owner: type, usual: Any) -> Any:
        if usual is NotImplemented or len(usual) < 6:
            return usual
        if (struct := _annotations.definition_of(owner)) and struct.namespace is main_namespace():
            newer = {owner.__name__}  # Kernels follow a struct that was defined again.
            self._packer.names.add(Names(newer, newer))
        make, arguments, members, _, _, fill = usual
        state = fill, members
        return (
            arrivals.class_,
            (token_of(owner), make, arguments),
            state,
            None,
            None,
            arrivals.fill_class,
        )

    def _function(self, function: FunctionType) -> Any:
        names, outer = of_function(function), function.__globals__
        module, values, absent = None, {}, []
        if outer is main_namespace():
            self._packer.names.add(names)
        else:
            module = self._stand_ins.setdefault(id(outer), _module_attributes(outer))
            values = {name: outer[name] for name in sorted(names.read) if name in outer}
            absent = sorted(names.read - outer.keys() - _BUILT_IN)
            self._packer.names.words |= names.words
        cells = {}
        for number, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):
                cells[number] = cell.cell_contents
        members = {name: getattr(function, name) for name in _MEMBERS}
        made = token_of(function), _code_of(function), _source_of(function), module
        state = members, vars(function), cells, values, absent
        return arrivals.function, made, state, None, None, arrivals.fill_function


_BUILT_IN = frozenset(vars(sys.modules["builtins"]))
_CACHED = type(functools.cache(print))
_marshalled: WeakKeyDictionary[FunctionType, tuple[CodeType, bytes]] = WeakKeyDictionary()


def _code_of(function: FunctionType) -> bytes:
    """Kept, as marshal's bytes vary with reference counts, which would look like a change."""
    code, kept = function.__code__, _marshalled.get(function)
    if kept is None or kept[0] is not code:
        kept = _marshalled[function] = code, marshal.dumps(code)
    return kept[1]


def _module_attributes(names: dict[str, Any]) -> dict[str, Any]:
    return {key: names[key] for key in ("__name__", "__package__", "__file__") if key in names}


def _is_importable(thing: Any) -> bool:
    name = getattr(thing, "__module__", None)
    if name in (None, "__main__") or (found := sys.modules.get(str(name))) is None:
        return False
    by_value = cloudpickle.list_registry_pickle_by_value()
    if any(f"{name}.".startswith(f"{each}.") for each in by_value):
        return False
    for part in getattr(thing, "__qualname__", "<none>").split("."):
        found = getattr(found, part, None)
    return found is thing


def _source_of(function: FunctionType) -> Source:
    try:
        return definition_of(function).source
    except CompileError:
        return read_source(function.__code__.co_filename)
