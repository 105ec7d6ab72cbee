"""Reads and makes DLPack's capsules. No deleter is ever Python code.

A capsule that is read is kept, not renamed, so its producer's own destructor ends the loan. One
that is made is NumPy's, whose deleter is safe on any thread, during exceptions and at exit.
"""

from __future__ import annotations

import ctypes
import math
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from kernelbook._errors import NotShareable
from kernelbook.backends._contract import Shape
from kernelbook.runtime._host_data import Host

VERSION = 1, 0
_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
DTYPES = {
    np.dtype(code).name: np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}


class Region(NamedTuple):
    """Where an array's values lie."""

    address: int
    shape: Shape
    strides: Shape | None
    """In bytes; None for C order."""
    dtype: np.dtype[Any]
    is_read_only: bool

    @classmethod
    def of(cls, host: Host) -> Region:
        strides = None if host.flags.c_contiguous else host.strides
        return cls(host.ctypes.data, host.shape, strides, host.dtype, not host.flags.writeable)

    @property
    def interface(self) -> dict[str, Any]:
        """As NumPy's `__array_interface__` and CUDA's have it."""
        return {
            "version": 3,
            "data": (self.address, self.is_read_only),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
        }

    @property
    def span(self) -> range:
        """Its addresses, from the lowest to the highest."""
        if self.strides is None or 0 in self.shape:
            return range(self.address, self.address + math.prod(self.shape) * self.dtype.itemsize)
        ends = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(min(end, 0) for end in ends)
        return range(low, low + sum(map(abs, ends)) + self.dtype.itemsize)

    def on_host(self, owner: Any) -> Host:
        """A NumPy array of these addresses, which keeps `owner`."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.asarray(SimpleNamespace(__array_interface__=self.interface, owner=owner))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _opened(capsule: Any) -> tuple[_Tensor, _Versioned | None]:
    name = _name_of(capsule) if type(capsule).__name__ == "PyCapsule" else None
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_in(capsule, name)), None
    if name != b"dltensor_versioned":
        raise NotShareable(f"`__dlpack__` gave {capsule!r}, which is no unused DLPack capsule")
    header = _Versioned.from_address(_pointer_in(capsule, name))
    if header.version[0] != VERSION[0]:
        raise NotShareable(f"the capsule is of DLPack {header.version[0]}; kernelbook reads 1")
    return header.tensor, header


def dtype_named(name: str, what: str) -> np.dtype[Any]:
    if name not in DTYPES:
        fix = (
            "view it as pairs of floats"
            if "complex" in name
            else "convert it to a plain number type"
        )
        raise TypeError(f"{what} holds {name}, which kernels lack; {fix} first")
    return DTYPES[name]


def region_in(capsule: Any, what: str) -> Region:
    """A capsule without a version cannot say that writing is allowed, and JAX's must not be."""
    tensor, header = _opened(capsule)
    kind = _KINDS.get(tensor.code, f"DLPack's type {tensor.code} of width ")
    name = kind if (kind, tensor.bits) == ("bool", 8) else f"{kind}{tensor.bits}"
    dtype = dtype_named(name + f"x{tensor.lanes}" * (tensor.lanes != 1), what)
    steps = tensor.strides[: tensor.ndim] if tensor.strides else None
    return Region(
        tensor.data + tensor.byte_offset,
        tuple(tensor.shape[: tensor.ndim]),
        None if steps is None else tuple(step * dtype.itemsize for step in steps),
        dtype,
        header is None or bool(header.flags & _READ_ONLY),
    )


def capsule_of(
    region: Region, place: tuple[int, int], owner: Any, *, versioned: bool, is_copy: bool
) -> Any:
    """NumPy takes the addresses for the host's, but never reads them."""
    lender = SimpleNamespace(__array_interface__=region.interface, owner=owner)
    capsule = np.asarray(lender).__dlpack__(max_version=VERSION if versioned else None)
    tensor, header = _opened(capsule)
    tensor.device[:] = place
    if 0 in region.shape:
        tensor.data = 0
    if header is not None and is_copy:
        header.flags |= _IS_COPIED
    return capsule
