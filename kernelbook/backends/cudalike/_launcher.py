"""Launches with arguments prepared, which skip the bindings' conversions."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kernelbook.backends._contract import DeviceLost, Run, Shape
from kernelbook.backends.cudalike._api import Api
from kernelbook.backends.cudalike._direct_call import direct_call
from kernelbook.ir._types import Scalar

_MOST_GROUPS = (1 << 31) - 1, 65535, 65535
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2
_COOPERATIVE = 2


class _Attribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_int), ("padding", ctypes.c_int), ("value", ctypes.c_int * 16))


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    )


class Parameters:
    """A kernel's parameters, in the first `size` bytes of `block`."""

    def __init__(self, size: int, room: int, offsets: Sequence[int] | None = None) -> None:
        """Without `offsets` the driver gets one block, which it takes faster than pointers."""
        self._buffer, self._size = ctypes.create_string_buffer(room), ctypes.c_size_t(size)
        self.block, self.address = (
            memoryview(self._buffer).cast("B"),
            ctypes.addressof(self._buffer),
        )
        as_one = _BUFFER_POINTER, self.address, _BUFFER_SIZE, ctypes.addressof(self._size)
        items = as_one if offsets is None else [self.address + offset for offset in offsets]
        self._list = (ctypes.c_void_p * (len(items) + 1))(*items)
        listed = ctypes.addressof(self._list) if size else 0
        self.arguments = (0, listed) if offsets is None else (listed, 0)
        """The last two of `cuLaunchKernelEx`."""


@dataclass(frozen=True)
class Launcher:
    api: Api
    stream: ctypes.c_void_p
    """It holds the handle of the one that is selected."""
    enter: Callable[[], None]
    takes_blocks: bool
    """Parameters can go as one block, and not only as a pointer to each."""
    most_threads_along_x: int

    def most_groups(self, width: int) -> Shape:
        """Along x, y and z, for groups of `width` threads along x."""
        return min(_MOST_GROUPS[0], self.most_threads_along_x // width), *_MOST_GROUPS[1:]

    def parameters(self, size: int, room: int, offsets: Sequence[int]) -> Parameters:
        return Parameters(size, room, None if self.takes_blocks else offsets)


class Start:
    """Calling it launches a function with what its parameters hold then."""

    def __init__(
        self,
        launcher: Launcher,
        function: tuple[object, int],
        groups: Shape,
        group: Shape,
        parameters: Parameters,
        shared_bytes: int = 0,
        *,
        is_cooperative: bool = False,
    ) -> None:
        """`function` is a module, which this keeps loaded, and the handle of a function in it."""
        self._launcher, self._parameters, self._module = launcher, parameters, function[0]
        groups, group = (*groups, 1, 1)[:3], (*group, 1, 1)[:3]
        self._config = config = _Config(groups, group, shared_bytes)
        if is_cooperative:
            config.attributes = ctypes.pointer(_Attribute(_COOPERATIVE, 0, (1,)))
            config.attribute_count = 1
        self._addresses = ctypes.addressof(config), function[1], *parameters.arguments
        self._arguments = [ctypes.c_void_p(address) for address in self._addresses]

    def __call__(self) -> None:
        with suppress(DeviceLost):  # That is an earlier kernel's fault, which the next wait names.
            self._launcher.enter()  # This thread may have no context yet, or another library's.
            api, self._config.stream = self._launcher.api, self._launcher.stream
            api.raise_for(api.bare_launch(*self._arguments))

    def direct(self, fields: Sequence[tuple[int, Scalar]], fallback: Run) -> Run:
        """Stores its values at these offsets, and launches. `fallback` has to keep this."""
        launch, block = self._launcher.api.bare_launch, self._parameters.address
        stream = ctypes.addressof(self._launcher.stream), self._addresses[0] + _Config.stream.offset
        return direct_call(launch, self._addresses, block, stream, fields, fallback)
