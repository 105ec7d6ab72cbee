"""What a rank tells the others of a value: its kind, type and shape, in plain data."""

from __future__ import annotations

import math
import sys
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kernelbook._errors import kind_of
from kernelbook.arrays._array import Array
from kernelbook.arrays._interop import adopted
from kernelbook.lang._annotations import definition_of, owner_of
from kernelbook.runtime._host_data import as_host_array

HOST, DEVICE, SCALAR = "host", "device", "scalar"
"""A NumPy array, a `kb.Array`, and one of NumPy's numbers or records."""
NUMBER = "number"
"""A Python number. It travels inside its form, and so keeps all its digits."""
ITEM = "item"
"""A Python number that travels as NumPy's."""

Number = bool | int | float | complex
NUMBER_TYPES = bool, int, float, complex


class Form(NamedTuple):
    kind: str
    type: Any
    """See `spec_of`."""
    shape: tuple[int, ...]
    detail: Any = ()
    """Of a device array, the shape of its vectors or matrices. Of a NUMBER, its value."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return _plain_dtype(self.type) if type(self.type) is str else dtype_of(self.type)

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def row_bytes(self) -> int:
        return _bytes_of(self.type, self.shape[1:])

    @property
    def nbytes(self) -> int:
        return 0 if self.kind == NUMBER else _bytes_of(self.type, self.shape)

    def with_rows(self, rows: int) -> Form:
        kind = DEVICE if self.kind == DEVICE else HOST
        shape = (rows, *self.shape[1:])
        is_whole = len(self.detail) < len(shape)
        return Form(kind, self.type, shape, self.detail if is_whole else ())

    def __str__(self) -> str:
        if self.kind == NUMBER:
            return f"a Python {type(self.detail).__name__}"
        name = self.dtype if isinstance(self.type, str) or not self.type[0] else self.type[0][1]
        return f"{name} of shape {self.shape}"


def spec_of(dtype: np.dtype[Any]) -> Any:
    """A dtype as text or tuples. A struct's class goes by name, as it may not pickle."""
    if dtype.fields is None:
        return dtype.str
    owner = owner_of(dtype)
    fields = tuple(
        (name, spec_of(dtype[name].base), dtype[name].shape, dtype.fields[name][1])
        for name in dtype.names or ()
    )
    return (owner.__module__, owner.__name__) if owner else (), fields, dtype.itemsize


_plain_dtype = lru_cache(maxsize=64)(np.dtype)


def dtype_of(spec: Any) -> np.dtype[Any]:
    if isinstance(spec, str):
        return _plain_dtype(spec)
    owner, fields, itemsize = spec
    layout = {
        "names": [name for name, *_ in fields],
        "formats": [(dtype_of(member), shape) for _, member, shape, _ in fields],
        "offsets": [offset for *_, offset in fields],
        "itemsize": itemsize,
    }
    record: np.dtype[Any] = np.dtype(layout)  # type: ignore[call-overload]
    struct = getattr(sys.modules.get(owner[0]), owner[1], None) if owner else None
    own = getattr(struct, "dtype", None) if definition_of(struct) else None
    return own if isinstance(own, np.dtype) and own == record else record


@lru_cache(maxsize=256)
def _bytes_of(spec: Any, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * dtype_of(spec).itemsize


@lru_cache(maxsize=256)
def _plain_form(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Form:
    return Form(HOST, dtype.str, shape)


def described(given: Any) -> tuple[Any, Form]:
    """The argument as a device array, a NumPy array or a Python number, and its form."""
    if type(given) is np.ndarray:
        if (dtype := given.dtype).kind in "biufc" and dtype.isnative:
            return given, _plain_form(dtype, given.shape)
        return _described_host(given, HOST)
    if isinstance(given, np.generic):
        return _described_host(np.asarray(given), SCALAR)
    if isinstance(given, NUMBER_TYPES):
        number = next(kind for kind in NUMBER_TYPES if isinstance(given, kind))(given)  # type: ignore[arg-type]
        return number, Form(NUMBER, "", (), number)
    if isinstance(array := adopted(given, "the array"), Array):
        array._live()
        layout = array._layout
        return array, Form(DEVICE, spec_of(layout.dtype), layout.shape, layout.element.dtype.shape)
    if given is None or isinstance(given, str | bytes | dict | set):
        what = kind_of(given)
        raise TypeError(f"kb.comm needs an array or a number here, not {what}")
    is_plain = isinstance(array, np.ndarray) and not isinstance(array, np.ma.MaskedArray)
    return _described_host(
        np.asarray(array) if is_plain else as_host_array(array, "the argument"), HOST
    )


def _described_host(array: np.ndarray[Any, Any], kind: str) -> tuple[Any, Form]:
    dtype = array.dtype
    if dtype.hasobject:
        raise TypeError(
            f"an array of {dtype} refers to objects that only this process has; send numbers"
        )
    if not dtype.isnative:
        array = array.astype(dtype := dtype.newbyteorder("="))
    return array, Form(kind, spec_of(dtype), array.shape)


@lru_cache(maxsize=64)
def split_rows(rows: int, parts: int) -> tuple[int, ...]:
    """As `np.array_split` does."""
    each, extra = divmod(rows, parts)
    return (each + 1,) * extra + (each,) * (parts - extra)
