"""The device array."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelbook.arrays import _views as views
from kernelbook.arrays._assignment import assign
from kernelbook.arrays._dlpack import cuda_interface, device_of, export
from kernelbook.arrays._operators import Operators, apply
from kernelbook.ir._types import Type
from kernelbook.lang._annotations import owner_of
from kernelbook.lang._types import ArrayAnnotation
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._layout import layout_of
from kernelbook.runtime._recording import refuse_in_graph
from kernelbook.runtime._resident import Resident
from kernelbook.runtime._scope import device as find_device
from kernelbook.runtime._transfers import download_with_wait

_MOST_BYTES_SHOWN = 64 << 20
_OF_ITS_OWN_TYPE = "min", "max", "any", "all", "argmin", "argmax"


def _summary_of(name: str) -> Any:
    def method(self: Array, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        return self._summary(name, axis, None, out, keepdims)

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    return method


def _into(out: Array | None, result: Array) -> Array:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"the result has the shape {result.shape}, but `out` has {out.shape}")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"`out` of {out.dtype} cannot hold the result's {result.dtype}")
    out[...] = result
    return out


class Array(Operators, ArrayAnnotation):
    """An array in a device's memory. Make one with `kb.array`, `kb.zeros` and their kin.

    As an annotation, `Array[T]` or `Array[T, ndim]` takes these and host arrays alike.
    """

    __module__ = "kernelbook"

    def __init__(self, *parts: Any, **options: Any) -> None:
        if not (parts and isinstance(parts[0], Connection)):
            raise TypeError("`Array` is a type; call `kb.array(data)` or `kb.zeros(shape)`")
        super().__init__(*parts, **options)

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
        return self._layout.size

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as NumPy's."""
        return tuple(stride * self.itemsize for stride in self._layout.strides)

    def item(self) -> Any:
        """The one element, as a Python number."""
        if self.size != 1:
            raise ValueError(
                f"an array of shape {self.shape} is not one value; use `.any()`, `.all()` or "
                "`.numpy()`, and `&` and `|` for `and` and `or`"
            )
        return self.numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __iter__(self) -> Iterator[Any]:
        """Views of its rows; or, with one axis, its elements from one copy on the host."""
        return iter(self.numpy()) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __getitem__(self, key: Any) -> Any:
        from kernelbook.arrays._indexing import get

        return get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        from kernelbook.arrays._indexing import refuse_shuffle, set

        if type(key) is int and isinstance(value, Array) and value._memory is self._memory:
            refuse_shuffle(sys._getframe(1))
        set(self, key, value)

    def fill(self, value: Any) -> None:
        self[...] = value

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        """A view where strides can give that shape, and else a copy."""
        if order != "C":
            raise ValueError('device arrays are reshaped in the order "C"; transpose them first')
        wanted = views.settled_shape(self._layout, shape[0] if len(shape) == 1 else shape)
        layout = views.reshaped(self._layout, wanted)
        return self.copy().reshape(wanted) if layout is None else self._over(self._live(), layout)

    def ravel(self) -> Array:
        return self.reshape(self.size)

    def flatten(self) -> Array:
        return self.copy().ravel()

    def transpose(self, *axes: Any) -> Array:
        order = axes[0] if len(axes) == 1 else axes or None
        return self._over(self._live(), views.transposed(self._layout, order))

    @property
    def T(self) -> Array:
        return self.transpose()

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        """Integers wrap, and floats saturate. A vector type regards the last axis as one."""
        from kernelbook.arrays._creation import element_of

        self._live()
        element = element_of(dtype)
        if element.dtype == self._layout.element.dtype:
            return self.copy() if copy else self
        layout = layout_of(self._layout.connection, element, self.shape)
        if not layout.has_whole(element):
            raise ValueError(f"the shape {self.shape} does not end in that of {element}")
        assign(result := self._new(layout), self)
        return result

    def clip(self, min: Any = None, max: Any = None, out: Array | None = None) -> Array:
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            min = None if type(min) is int and min <= limits.min else min
            max = None if type(max) is int and max >= limits.max else max
        if min is None or max is None:
            ufunc, bound = (np.minimum, max) if min is None else (np.maximum, min)
            result = self.copy() if bound is None else apply(ufunc, self, bound)
        else:
            result = apply("clip", self, min, max)
        return _into(out, result)

    def round(self, decimals: int = 0, out: Array | None = None) -> Array:
        scale = 10.0 ** abs(decimals)
        if self.dtype.kind != "f":
            if decimals < 0:
                raise TypeError("integers are not rounded on a device; write `(a + 5) // 10 * 10`")
            return _into(out, self.copy())
        if decimals < 0:  # Multiplying by 0.01 would round twice.
            return _into(out, apply(np.rint, self / scale) * scale)
        whole = apply(np.rint, self * scale if decimals else self)
        return _into(out, whole / scale if decimals else whole)

    def _summary(self, name: str, axis: Any, dtype: Any, out: Any, keepdims: bool) -> Any:
        from kernelbook.arrays._summaries import summarise

        return _into(out, summarise(name, self, axis, dtype, keepdims))

    def sum(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        """Over all elements it is a number on the host, and along an axis a device array."""
        return self._summary("sum", axis, dtype, out, keepdims)

    def prod(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        return self._summary("prod", axis, dtype, out, keepdims)

    def mean(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Any:
        return self._summary("mean", axis, dtype, out, keepdims)

    min, max, any, all, argmin, argmax = map(_summary_of, _OF_ITS_OWN_TYPE)

    def cumsum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
        from kernelbook.arrays._scan import cumsum

        return _into(out, cumsum(self, axis, dtype))

    def argsort(
        self, axis: Any = -1, kind: Any = None, order: None = None, *, stable: Any = None
    ) -> Array:
        """It is stable, whatever `kind` and `stable` are."""
        from kernelbook.arrays._sort import argsort

        if order is not None:
            raise TypeError("for `order`, use `kb.argsort(a, key=…)`")
        return argsort(self, axis=axis)

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy on the host. It waits for the launches before it, and raises their fault."""
        self._live()
        return download_with_wait(self._layout.connection, self._read)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("a device array reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        return export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self)

    __cuda_array_interface__ = property(cuda_interface)

    def copy(self) -> Array:
        """Another array with the same values, contiguous and on the same device."""
        self._live()
        return super().copy()

    def _assign(self, source: Array) -> None:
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
        if self.nbytes < (self._memory.imported_bytes or self._memory.nbytes):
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


Resident._public = Array
