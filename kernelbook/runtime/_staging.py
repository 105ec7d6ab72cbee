"""Decides which arrays share a buffer, and carries host arrays to a device and back."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from numpy.lib.array_utils import byte_bounds

from kernelbook._errors import kind_of
from kernelbook.backends._contract import Memory
from kernelbook.frontends.python._signature import ArrayForm
from kernelbook.lang._annotations import type_of_dtype
from kernelbook.runtime._allocation import allocate
from kernelbook.runtime._binding import ArrayArgument
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._host_data import (
    Host,
    check_kinds,
    check_range,
    copy_values,
    shares_bytes,
    store_changes,
    without_misfits,
)
from kernelbook.runtime._layout import layout_of
from kernelbook.runtime._resident import Resident, UnfitView, as_bytes
from kernelbook.runtime._transfers import begin_transfer, end_transfer

_SHORT_STRIDE = 4


@dataclass(eq=False)
class Shared:
    """The arrays of one buffer."""

    members: list[ArrayArgument]
    views: dict[ArrayArgument, tuple[int, ...]] = field(default_factory=dict)
    """The offset and strides of each, in items, unless it is in C order from the start."""
    items: int = 0

    @property
    def dtype(self) -> np.dtype:
        return self.members[0].element.dtype.base

    @property
    def nbytes(self) -> int:
        return self.items * self.dtype.itemsize

    @property
    def resident(self) -> Resident | None:
        data = self.members[0].data
        return data if isinstance(data, Resident) else None

    def view(self, flat: Host, member: ArrayArgument) -> Host:
        if member not in self.views:
            return flat[: math.prod(member.data.shape)].reshape(member.data.shape)
        offset, *strides = (n * flat.itemsize for n in self.views[member])
        return np.ndarray(member.data.shape, flat.dtype, flat, offset, strides)

    def gather(self, *, in_place: bool, read: bool) -> Host:
        """The contents, flat and of the kernel's type; `in_place`, the user's own memory if fit."""
        first = self.members[0].data
        if isinstance(first, Resident):
            item = type_of_dtype(self.dtype)
            whole = layout_of(first._layout.connection, item, (self.items,))
            return Resident._over(first._memory, whole)._read()
        if in_place and self.is_direct:
            return first.reshape(-1)
        flat = (np.zeros if self.views or self.dtype.names else np.empty)(self.items, self.dtype)
        for member in self.members if self.views else self.members[:1]:
            assert not isinstance(member.data, Resident)
            source = member.data if read else without_misfits(member.data, self.dtype)
            copy_values(self.view(flat, member), source, member.name)
        return flat

    @property
    def is_direct(self) -> bool:
        first = self.members[0].data
        assert not isinstance(first, Resident)
        return (
            not self.views
            and first.dtype == self.dtype
            and first.flags.c_contiguous
            and first.flags.aligned
        )


class Placement:
    def __init__(self, arrays: Sequence[ArrayArgument]) -> None:
        self.buffers: list[Shared] = []
        self._clashes: list[list[ArrayArgument]] = []
        """Arrays that overlap but cannot share a buffer, which is harmless if all are only read."""
        for members in _overlapping(arrays):
            if shared := _as_one(members):
                self.buffers.append(shared)
            else:
                self._clashes.append(members)
                self.buffers += [shared for m in members if (shared := _as_one([m]))]
        self._number = {m: n for n, shared in enumerate(self.buffers) for m in shared.members}
        self.forms: list[ArrayForm] = []
        self.geometry: list[int] = []
        for array in arrays:
            shared = self.buffers[self._number[array]]
            view, wide = shared.views.get(array, ()), shared.nbytes >= 1 << 31
            most = max(_SHORT_STRIDE, math.prod(array.element.dtype.shape))
            step = view[array.ndim] if view and -1 <= view[array.ndim] <= most else None
            self.forms.append(
                ArrayForm(array.element, array.ndim, self._number[array], bool(view), wide, step)
            )
            self.geometry += (*array.shape, *view[: 1 + array.ndim])

    def check_outputs(self, written: Sequence[ArrayArgument]) -> None:
        for array in written:
            self._check_clashes(array)
            if isinstance(array.data, Resident):
                array.data._check_writable(f"{array.name} is written by the kernel, but it")
                continue
            if not isinstance(array.given, np.ndarray):
                raise TypeError(
                    f"{array.name} is written by the kernel, but {kind_of(array.given)} "
                    "cannot take the result; pass a NumPy array or a `kb.array`"
                )
            if not array.data.flags.writeable:
                raise TypeError(
                    f"{array.name} is written by the kernel, but it is read-only; pass a copy"
                )
            check_kinds(array.element.dtype.base, array.data.dtype, f"the result for {array.name}")

    def _check_clashes(self, written: ArrayArgument) -> None:
        for members in self._clashes:
            if written in members:
                others = [member for member in members if member is not written]
                unlike = (each for each in others if each.data.dtype != written.data.dtype)
                other = next(unlike, others[0])
                if _are_interleaved(written.data, other.data):
                    raise UnfitView(cast(Resident, other.data), other.name)
                raise TypeError(
                    f"{written.name} is written, and overlaps {other.name} as another type or "
                    "with its components in another order; pass a copy of one"
                )


def overlap(a: Host | Resident, b: Host | Resident) -> bool:
    if isinstance(a, Resident) or isinstance(b, Resident):
        return isinstance(a, Resident) and isinstance(b, Resident) and a._memory is b._memory
    return shares_bytes(a, b)


def _are_interleaved(a: Host | Resident, b: Host | Resident) -> bool:
    """As the fields of structs are, in one buffer of a device."""
    return isinstance(a, Resident) and isinstance(b, Resident) and not a._shares_bytes(b)


def _overlapping(arrays: Sequence[ArrayArgument]) -> list[list[ArrayArgument]]:
    sets = {array: [array] for array in arrays}
    for a, b in itertools.combinations(arrays, 2):
        if sets[a] is not sets[b] and overlap(a.data, b.data):
            joined = sets[a] + sets[b]
            sets.update(dict.fromkeys(joined, joined))
    return list({id(members): members for members in sets.values()}.values())


def _as_one(members: list[ArrayArgument]) -> Shared | None:
    first = members[0]
    shared = Shared(members, items=math.prod(first.data.shape))
    hosts = [m.data for m in members if not isinstance(m.data, Resident)]
    if any(
        m.data.dtype != first.data.dtype or m.element.dtype.base != shared.dtype for m in members
    ):
        return None
    if layouts := {m: m.data._layout for m in members if isinstance(m.data, Resident)}:
        shared.views = {member: layout.view for member, layout in layouts.items() if layout.view}
        shared.items = max(layout.reach.stop for layout in layouts.values())
    if len(hosts) <= 1:
        return shared
    size = hosts[0].itemsize
    if (
        len({(h.ctypes.data, h.size, h.flags.c_contiguous or (h.shape, h.strides)) for h in hosts})
        == 1
    ):
        return shared
    low = min(byte_bounds(host)[0] for host in hosts)
    shared.items = (max(byte_bounds(host)[1] for host in hosts) - low) // size
    for member, host in zip(members, hosts, strict=True):
        steps = (host.ctypes.data - low, *host.strides)
        element = host[(0,) * member.ndim]
        if any(step % size for step in steps) or not element.flags.c_contiguous:
            return None
        shared.views[member] = tuple(step // size for step in steps)
    return shared


class Staged:
    """One buffer on the device for the length of a launch."""

    def __init__(
        self, shared: Shared, connection: Connection, *, read: bool, written: bool, scratch: bool
    ) -> None:
        """With `scratch`, the launch's writes go to a copy."""
        self._shared, self._connection = shared, connection
        self._before: Host | None = None
        driver, resident = connection.driver, shared.resident
        name = shared.members[0].name
        self.memory: Memory
        if resident is not None and resident.device is connection.device:
            self.memory = resident._live(name)
            if scratch and written:
                self.memory = allocate(connection, shared.nbytes, f"a copy of {name}")
                driver.copy(self.memory, resident._live(name), shared.nbytes)
            return
        began, first = begin_transfer(connection, "upload"), shared.members[0]
        self._before = shared.gather(in_place=not (scratch and written), read=read)
        in_place = not written or (not scratch and shared.is_direct)
        if in_place and (borrowed := driver.borrow(as_bytes(self._before))):
            self.memory, self._before = borrowed, None
        else:
            self.memory = allocate(connection, shared.nbytes, name)
            driver.upload(self.memory, as_bytes(self._before))
        if not scratch and (self._before is not None or not shared.is_direct):
            end_transfer(connection, "upload", began, shared.nbytes, first.path, first.given)

    def contents(self) -> Host:
        flat = np.empty(self._shared.items, self._shared.dtype)
        self._connection.driver.download(self.memory, as_bytes(flat))
        return flat

    def write_back(self, written: Sequence[ArrayArgument]) -> None:
        if self._before is not None:
            began, nbytes = begin_transfer(self._connection, "download"), self._shared.nbytes
            self._store(written, self._before)
            end_transfer(
                self._connection, "download", began, nbytes, written[0].path, written[0].given
            )

    def _store(self, written: Sequence[ArrayArgument], before: Host) -> None:
        shared = self._shared
        if shared.is_direct:
            self._connection.driver.download(self.memory, as_bytes(before))
            return
        after = self.contents()
        for member in written if shared.views else written[:1]:
            assert not isinstance(member.data, Resident)
            store_changes(
                member.data, shared.view(before, member), shared.view(after, member), member.name
            )
            if not member.data.dtype.names:
                # A misfit that is still there was not overwritten, or was by the rare value.
                fix = "the kernel may not have written it, so start from `np.zeros`"
                check_range(member.data, member.element.dtype.base, member.name, fix)
