"""What the runtime knows of an array that lives on a device."""

from __future__ import annotations

import math
import weakref
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kernelbook.backends._contract import Memory, Shape
from kernelbook.ir._types import Type
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device


@dataclass(frozen=True, eq=False)
class Layout:
    """Equal layouts are one object, as each launch looks its arrays' up by identity."""

    connection: Connection
    element: Type
    shape: Shape


_layouts: weakref.WeakValueDictionary[tuple[Any, ...], Layout] = weakref.WeakValueDictionary()


def _layout(connection: Connection, element: Type, shape: Shape) -> Layout:
    return _layouts.setdefault((connection, element, shape), Layout(connection, element, shape))


class Resident:
    """A contiguous array in a device's memory."""

    def __init__(
        self, connection: Connection, shape: Shape, element: Type, *, zeroed: bool = False
    ) -> None:
        """`shape` includes the axes of the element."""
        self._layout = _layout(connection, element, shape)
        self._fate: str | None = None
        with connection.lock:
            what = f"an array of shape {shape} and type {self.dtype}"
            self._memory = connection.allocate(self.nbytes, what, zeroed=zeroed)
            connection.arrays.add(self)

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.element.dtype.base

    @property
    def device(self) -> Device:
        return self._layout.connection.device

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def _regarded_as(self, shape: Shape, element: Type) -> Self:
        """The same memory under another layout. It must not outlive a check of `_live`."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _layout=_layout(self._layout.connection, element, shape))
        return twin

    def _live(self, name: str = "this array") -> Memory:
        if self._fate is not None:
            raise ValueError(f"{name} {self._fate}; create it again")
        return self._memory

    def _lose(self, fate: str) -> None:
        self._fate = self._fate or fate
        self._layout.connection.arrays.discard(self)
        self._memory.release()

    def _read(self) -> np.ndarray[Any, Any]:
        connection, host = self._layout.connection, np.empty(self.shape, self.dtype)
        self._live()
        with connection.held():
            connection.transfer("download", self._live(), as_bytes(host), "numpy()", None)
        return host

    def _write(self, contiguous: np.ndarray[Any, Any], given: Any = None) -> None:
        """`given` is the user's array that this was converted from."""
        connection = self._layout.connection
        with connection.held():
            connection.transfer("upload", self._live(), as_bytes(contiguous), "kb.array", given)


def as_bytes(contiguous: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return contiguous.reshape(-1).view(np.uint8)
