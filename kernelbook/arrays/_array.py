"""The device array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelbook.ir._types import Type
from kernelbook.lang._annotations import owner_of
from kernelbook.lang._types import ArrayAnnotation
from kernelbook.runtime._device import Device
from kernelbook.runtime._recording import refuse_in_graph
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._scope import device as find_device

_MOST_BYTES_SHOWN = 64 << 20


class Array(Resident, ArrayAnnotation):
    """An array in a device's memory. Make one with `kb.array`, `kb.zeros` and their kin.

    As an annotation, `Array[T]` or `Array[T, ndim]` takes these and host arrays alike.
    """

    __module__ = "kernelbook"

    @classmethod
    def _holding(
        cls,
        host: np.ndarray[Any, Any],
        element: Type,
        device: Device,
        given: Any = None,
        kind: str = "device",
    ) -> Array:
        array = cls(device._connection, host.shape, element, kind=kind)
        array._write(host, given)
        return array

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy on the host. It waits for the launches before it, and raises their fault."""
        self._live()
        self._layout.connection.wait()
        return self._read()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("a device array reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def copy(self) -> Array:
        """Another array with the same values, contiguous and on the same device."""
        self._live()
        return super().copy()

    def _assign(self, source: Array) -> None:
        from kernelbook.arrays._assignment import assign

        assign(self, source)

    __copy__ = copy

    def __deepcopy__(self, _: Any) -> Array:
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("a device array cannot be pickled; save `array.numpy()`")

    def to(self, device: str | Device) -> Array:
        """A copy on another device, or this array if it is there already."""
        target = find_device(device)
        self._live()
        return (
            self
            if target is self.device
            else Array._holding(self.numpy(), self._layout.element, target)
        )

    def free(self) -> None:
        """Gives back the memory once launches in flight are over. Any later use raises."""
        if self._fate is not None:
            return
        if self.nbytes < self._memory.nbytes and self._layout.place is None:
            raise ValueError("this is a view of part of an array; call `free()` of the whole")
        refuse_in_graph("`free()`, which waits,")
        with self._layout.connection.held() as driver:
            driver.finish()
            self._memory.end("has been freed")
            driver.finish()

    def __repr__(self) -> str:
        owner = owner_of(self.dtype)
        element = owner.__name__ if owner else self.dtype
        head = f"kb.Array(shape={self.shape}, dtype={element}, device={self.device.backend!r})"
        if self._fate is not None:
            return f"{head}, which {self._fate}"
        if self.nbytes > _MOST_BYTES_SHOWN:
            return f"{head}, {self.nbytes / 2**20:,.0f} MiB"
        # It is no wait: a debugger that shows an array should not use up a fault.
        return f"{head}\n{np.array2string(self._read(), threshold=200)}"
