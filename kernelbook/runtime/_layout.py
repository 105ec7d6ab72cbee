"""Where an array's items lie in its memory. An item is one number, or one struct."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kernelbook.backends._contract import Shape
from kernelbook.ir._types import Type
from kernelbook.lang._annotations import owner_of, type_of_dtype
from kernelbook.runtime._connection import Connection

_ORIGIN = np.empty(1, np.uint8)


class Place(NamedTuple):
    """Of another library's memory, which may overlap more of the same."""

    address: int | None
    is_read_only: bool


class Layout:
    """Equal layouts are one object, as each launch looks its arrays' up by identity."""

    def __init__(
        self, connection: Connection, element: Type, shape: Shape, place: Hashable, view: Shape
    ) -> None:
        self.connection, self.element, self.shape = connection, element, shape
        self.view = view
        """The offset and the strides, unless it is in C order from the start of its memory."""
        self.place = place
        self.is_read_only = isinstance(place, Place) and place.is_read_only
        self.dtype: np.dtype[Any] = element.dtype.base
        self.size = math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.shelf = connection.pool.shelf(self.nbytes)

    def __str__(self) -> str:
        owner = owner_of(self.dtype)
        return f"an array of shape {self.shape} and type {owner.__name__ if owner else self.dtype}"

    @property
    def offset(self) -> int:
        return self.view[0] if self.view else 0

    @property
    def strides(self) -> Shape:
        return self.view[1:] if self.view else dense_strides(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return self.strides == dense_strides(self.shape)

    @property
    def reach(self) -> range:
        """From its lowest item to its highest."""
        if not self.view:
            return range(self.size)
        ends = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(min(end, 0) for end in ends)
        return range(low, low + sum(map(abs, ends)) + 1)

    def may_overlap(self, other: Layout) -> bool:
        """If both are of one memory."""
        a, b = ((each.reach, each.dtype.itemsize) for each in (self, other))
        return max(a[0].start * a[1], b[0].start * b[1]) < min(a[0].stop * a[1], b[0].stop * b[1])

    def phantom(self) -> np.ndarray[Any, Any]:
        """A NumPy array that lies alike, for reasoning about addresses. It must not be read."""
        size = self.dtype.itemsize
        steps = [size * stride for stride in (1, *self.strides)]
        whole = as_strided(_ORIGIN, (self.offset + 1, *self.shape, size), (*steps, 1))
        return whole[-1]  # type: ignore[no-any-return]

    def has_whole(self, element: Type) -> bool:
        """Whether its last axes are those of this vector or matrix, tightly packed."""
        components = element.dtype.shape
        rest = len(self.shape) - len(components)
        return self.shape[rest:] == components and self.strides[rest:] == dense_strides(components)

    def viewed(
        self, shape: Shape, offset: int, strides: Sequence[int], element: Type | None = None
    ) -> Layout:
        """Other items of the same memory. It keeps a vector for its element while that is whole."""
        element, dense = element or self.element, dense_strides(shape)
        steps = [usual if n == 1 else s for n, s, usual in zip(shape, strides, dense, strict=True)]
        view = (offset, *steps) if all(shape) and (offset, *steps) != (0, *dense) else ()
        layout = layout_of(self.connection, element, shape, self.place, view)
        if element.dtype.ndim and not (
            element.dtype.ndim < len(shape) and layout.has_whole(element)
        ):
            return layout_of(self.connection, type_of_dtype(layout.dtype), shape, self.place, view)
        return layout


_layouts: weakref.WeakValueDictionary[tuple[Any, ...], Layout] = weakref.WeakValueDictionary()


def layout_of(
    connection: Connection, element: Type, shape: Shape, place: Hashable = None, view: Shape = ()
) -> Layout:
    key = connection, element, shape, place, view
    return _layouts.get(key) or _layouts.setdefault(key, Layout(*key))


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
