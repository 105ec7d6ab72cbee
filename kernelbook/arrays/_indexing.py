"""`a[key]` and `a[key] = value`."""

from __future__ import annotations

import dis
import math
import random
from types import FrameType
from typing import Any

import numpy as np

from kernelbook.arrays import _views as views
from kernelbook.arrays._array import Array
from kernelbook.arrays._assignment import assign, check_together, fill, items_of
from kernelbook.arrays._creation import array, as_array, converted
from kernelbook.arrays._interop import adopted
from kernelbook.arrays._operators import apply
from kernelbook.arrays.kernels._gathering import put, take
from kernelbook.lang._annotations import definition_of
from kernelbook.runtime._host_data import as_host_array
from kernelbook.runtime._layout import layout_of
from kernelbook.runtime._recording import callers_frame
from kernelbook.runtime._scope import entered, own_scope

_PYTHONS_SHUFFLE = "shuffle", random.__file__


def _split(a: Array, key: Any) -> tuple[Array, Array | None]:
    """The view that the plain indices give, and the array that indexes its first axes."""
    a._live()
    if isinstance(key, str):
        return Array._over(a._memory, views.field(a._layout, key)), None
    first, *rest = (key or (...,)) if isinstance(key, tuple) else (key,)
    first = first[()] if isinstance(first, np.ndarray) and not first.ndim else first
    if not hasattr(first, "__len__") or isinstance(first, str):
        return Array._over(a._memory, views.sliced(a._layout, (first, *rest))), None
    is_empty_list = isinstance(first, list) and not first
    indices = as_array(np.empty(0, "i4") if is_empty_list else first, "the index", a.device)
    check_together([a, indices])
    if indices.dtype.kind not in "biu":
        raise IndexError(f"an array of indices needs integers or booleans, not {indices.dtype}")
    axes = indices.ndim if indices.dtype.kind == "b" else 1
    view = Array._over(a._memory, views.sliced(a._layout, (*[slice(None)] * axes, *rest)))
    if indices.dtype.kind == "b" and indices.shape != a.shape[:axes]:
        raise IndexError(f"a mask of shape {indices.shape} does not fit the shape {a.shape}")
    return view, indices


def get(a: Array, key: Any) -> Any:
    view, indices = _split(a, key)
    if indices is None:
        has_dots = any(part is ... for part in (key if isinstance(key, tuple) else (key,)))
        return view if view.ndim or has_dots or isinstance(key, str) else view.numpy()[()]
    if indices.dtype.kind == "b":
        from kernelbook.arrays._compact import compact

        rows = view.reshape(indices.size, *view.shape[indices.ndim :])
        return compact(rows, indices.reshape(indices.size))
    element = view._layout.element
    out = Array._new(layout_of(a._layout.connection, element, indices.shape + view.shape[1:]))
    _by_rows(take, out, view, indices)
    return out


def _by_rows(kernel: Any, rows: Array, whole: Array, indices: Array) -> None:
    """Launches `take` or `put`."""
    width = math.prod(whole.shape[1:])
    tail = (width,) * (whole.ndim > 1)
    rows, whole = (Array._over(each._memory, items_of(each._layout)) for each in (rows, whole))
    flat = whole.reshape(len(whole), *tail)
    arguments = rows.reshape(indices.size, *tail), flat, indices.reshape(indices.size)
    with entered(own_scope(whole.device)):
        is_signed = indices.dtype.kind == "i"
        kernel._route(None)((indices.size, *tail), (*arguments, is_signed), {}, callers_frame())
    if kernel is put and flat._memory is not whole._memory:
        assign(whole, flat.reshape(whole.shape))


def refuse_shuffle(caller: FrameType) -> None:
    """For `a[i] = a[j]`. Shuffles write `a[i], a[j] = a[j], a[i]`, which loses one of two views.

    NumPy's offer no protocol, but they are compiled: the caller's instruction is then a call.
    """
    code = caller.f_code
    is_assignment = dis.opname[code.co_code[caller.f_lasti]] == "STORE_SUBSCR"
    is_assignment |= not {"__setitem__", "setitem"}.isdisjoint(code.co_names)
    if not is_assignment or (code.co_name, code.co_filename) == _PYTHONS_SHUFFLE:
        raise TypeError(
            "a shuffle would spoil this device array, as its rows are views\n"
            "Write `a[...] = a[np.random.permutation(len(a))]`; to copy one row, `a[i] = a[j]`."
        )


def set(a: Array, key: Any, value: Any) -> None:
    a._check_writable()
    (view, indices), value = _split(a, key), adopted(value, "the value")
    if indices is None:
        return assign_any(view, value)
    if indices.dtype.kind == "b":
        if np.ndim(value) <= view.ndim - indices.ndim and not view.dtype.names:
            mask = indices.reshape(indices.shape + (1,) * (view.ndim - indices.ndim))
            return assign(view, apply("where", mask, _on_the_device(view, value), view))
        flat = view.reshape(indices.size, *view.shape[indices.ndim :])
        places = array(np.arange(indices.size), device=a.device)[indices.reshape(indices.size)]
        set(flat, places, value)
        return assign(view, flat.reshape(view.shape))
    layout = layout_of(a._layout.connection, view._layout.element, indices.shape + view.shape[1:])
    assign_any(rows := Array._new(layout), value)
    _by_rows(put, rows, view, indices.copy() if indices._may_overlap(view) else indices)


def _on_the_host(to: Array, value: Any) -> np.ndarray[Any, Any]:
    is_struct = definition_of(type(value)) is not None
    host = as_host_array([value] if is_struct else value, "the value")
    return converted(host.reshape(()) if is_struct else host, items_of(to._layout).element.dtype)


def _on_the_device(to: Array, value: Any) -> Array:
    if isinstance(value, Array):
        return value if value.dtype == to.dtype else value.astype(to.dtype)
    return Array._holding(_on_the_host(to, value), items_of(to._layout).element, to.device, value)


def assign_any(to: Array, value: Any) -> None:
    if isinstance(value, Array):
        return assign(to, value)
    host, layout = _on_the_host(to, value), to._layout
    if not host.ndim:
        fill(to, host[()])
    elif host.shape == to.shape and not layout.view and to.nbytes == to._memory.nbytes:
        to._write(host, value)
    else:
        assign(to, Array._holding(host, items_of(layout).element, to.device, value))
