"""What the runtime knows of an array that lives on a device."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np

from kernelbook.backends._contract import Shape
from kernelbook.ir._types import Type
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import shares_bytes
from kernelbook.runtime._layout import Layout, layout_of
from kernelbook.runtime._pool import Lease
from kernelbook.runtime._transfers import copy_bytes, transfer

_new = object.__new__


class UnfitView(TypeError):
    """A kernel cannot address this view, so a launch gives it a copy."""

    def __init__(self, view: Resident, name: str) -> None:
        super().__init__(f"{name} is a view that this kernel cannot address; pass its `.copy()`")
        self.view = view


class Resident:
    """An array in a device's memory, which it shares with its views."""

    _layout: Layout
    _memory: Lease
    _public: ClassVar[type[Resident]]
    """The class of users' arrays."""

    def __init__(
        self,
        connection: Connection,
        shape: Shape,
        element: Type,
        *,
        zeroed: bool = False,
        kind: str = "device",
    ) -> None:
        """`shape` includes the axes of the element."""
        layout = self._layout = layout_of(connection, element, shape)
        self._memory = allocate(connection, layout.nbytes, layout, zeroed=zeroed, kind=kind)

    @classmethod
    def _new(cls, layout: Layout) -> Self:
        """With any contents. The layout has to fill its memory."""
        array = _new(cls)
        array._layout = layout
        try:
            array._memory = layout.shelf.lease(layout)
            return array
        except IndexError:
            pass
        array._memory = allocate(layout.connection, layout.nbytes, layout)
        return array

    @classmethod
    def _over(cls, memory: Lease, layout: Layout) -> Self:
        array = _new(cls)
        array._layout, array._memory = layout, memory
        return array

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def device(self) -> Device:
        return self._layout.connection.device

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def _fate(self) -> str | None:
        return self._memory.fate

    def _regarded_as(self, shape: Shape, element: Type) -> Self:
        """The start of the same memory under another layout. Of a view, it is of a copy."""
        dense = self._dense()
        place: Hashable = dense._layout.place
        return self._over(dense._memory, layout_of(self._layout.connection, element, shape, place))

    def _dense(self) -> Self:
        """This array if it is contiguous from the start of its memory, or else a copy."""
        return self.copy() if self._layout.view else self

    def copy(self) -> Self:
        layout = self._layout
        twin = self._new(layout_of(layout.connection, layout.element, layout.shape))
        if layout.view:
            twin._assign(self)
        else:
            copy_bytes(layout.connection, twin._memory, self._live(), layout.nbytes)
        return twin

    def _assign(self, source: Self) -> None:
        """Only an `Array` can be a view, and need this."""
        raise NotImplementedError

    def _may_overlap(self, other: Resident) -> bool:
        mine, theirs = self._layout, other._layout
        if self._memory is other._memory:
            return mine.may_overlap(theirs)
        if mine.place is None and theirs.place is None:
            return False
        if mine.connection is not theirs.connection:
            return False
        a, b = self._live(), other._live()
        return bool(max(a.handle, b.handle) < min(a.handle + a.nbytes, b.handle + b.nbytes))

    def _shares_bytes(self, other: Resident) -> bool:
        """Slower than `_may_overlap`, but it tells interleaved views apart."""
        if self._memory is other._memory:
            return shares_bytes(self._layout.phantom(), other._layout.phantom())
        return self._may_overlap(other)

    def _live(self, name: str = "this array") -> Lease:
        if (fate := self._memory.fate) is not None:
            raise ValueError(f"{name} {fate}; create it again")
        return self._memory

    def _check_writable(self, name: str = "this array") -> None:
        if self._layout.is_read_only:
            raise TypeError(
                f"{name} is read-only, as the library that owns its memory demands; write to a "
                "copy, such as `kb.array` makes"
            )

    def _read(self) -> np.ndarray[Any, Any]:
        self._live()
        connection, host = self._layout.connection, np.empty(self.shape, self.dtype)
        dense = self._dense()
        with connection.held():
            transfer(connection, "download", dense._live(), as_bytes(host), "numpy()", None)
        return host

    def _write(self, contiguous: np.ndarray[Any, Any], given: Any = None) -> None:
        """To all of its memory. `given` is the user's array that this was converted from."""
        connection = self._layout.connection
        self._check_writable()
        with connection.held():
            transfer(connection, "upload", self._live(), as_bytes(contiguous), "kb.array", given)


def as_bytes(contiguous: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return contiguous.reshape(-1).view(np.uint8)
