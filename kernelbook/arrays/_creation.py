"""Makes device arrays, as NumPy's functions of the same names make host arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbook._errors import Unsupported
from kernelbook.arrays._array import Array
from kernelbook.arrays._interop import adopted
from kernelbook.ir._types import F32, Type
from kernelbook.lang._annotations import ArrayType, Bundle, declared_type, definition_of
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import (
    as_host_array,
    check_kinds,
    copy_values,
    default_dtype,
    integers_of,
)
from kernelbook.runtime._scope import device as find_device

_Where = str | Device | None
_WORTH_A_KERNEL = 1 << 20


def element_of(dtype: Any) -> Type:
    try:
        declared = declared_type(dtype if isinstance(dtype, type) else np.dtype(dtype))
    except TypeError as error:
        raise TypeError(f"`dtype` needs a type such as f32, vec3 or np.int32: {error}") from None
    if isinstance(declared, ArrayType | Bundle):
        raise TypeError(f"an array's elements cannot hold arrays, as {declared} does")
    return declared


def _device(device: _Where, memory: str) -> Device:
    if memory not in ("device", "pinned", "unified"):
        raise ValueError(f'`memory` is "device", "pinned" or "unified", not {memory!r}')
    found = find_device(device)
    if memory != "device" and memory not in found.features:
        raise Unsupported(f'{found} has no {memory} memory; use `memory="device"`, or cuda or cpu')
    return found


def _shape(shape: Any, element: Type) -> tuple[int, ...]:
    if (extents := integers_of(tuple(shape) if np.iterable(shape) else shape)) is None:
        raise TypeError(f"a shape is an integer or a tuple of them, not {shape!r}")
    if any(extent < 0 for extent in extents):
        raise ValueError(f"a shape cannot be negative, as {shape!r} is")
    return extents + element.dtype.shape


def converted(host: np.ndarray[Any, Any], dtype: Any) -> np.ndarray[Any, Any]:
    wanted = default_dtype(host.dtype) if dtype is None else element_of(dtype).dtype
    if host.shape[host.ndim - len(wanted.shape) :] != wanted.shape:
        raise ValueError(
            f"data of shape {host.shape} does not end in {wanted.shape}, as "
            f"{element_of(dtype)} does"
        )
    if host.dtype == wanted.base and host.flags.c_contiguous:
        return host.view(wanted.base)
    if host.dtype.names or wanted.names:
        check_kinds(host.dtype, wanted.base, "the data")
    result = np.zeros(host.shape, wanted.base)
    copy_values(result, host != 0 if wanted.kind == "b" else host, "the data")
    return result


def array(data: Any, dtype: Any = None, device: _Where = None, memory: str = "device") -> Array:
    """A copy of `data` on a device. Without `dtype`, 64-bit host data becomes 32-bit."""
    target, data = _device(device, memory), adopted(data, "the data")
    if isinstance(data, Array) and dtype is None and memory == "device":
        return data.copy() if data.device is target else data.to(target)
    if isinstance(data, Array) and dtype is None:
        dtype = data._layout.element.dtype
    if isinstance(data, Array) and data.device is target and memory == "device":
        wanted = element_of(dtype).dtype.base
        if wanted == data.dtype or (wanted.kind == "f" and not data.dtype.names):
            return data.astype(dtype)  # Other conversions have their range checked on the host.
    host = converted(as_host_array(data, "the data"), dtype)
    element = element_of(host.dtype if dtype is None else dtype)
    return Array._holding(host, element, target, data, memory)


def as_array(data: Any, what: str = "the data", device: _Where = None) -> Array:
    """A device array as it is, also another library's; host data as `array` would make it."""
    if isinstance(data := adopted(data, what), Array):
        data._live(what)
        return data
    return array(as_host_array(data, what), device=device)


def _blank(shape: Any, dtype: Any, device: _Where, memory: str, zeroed: bool) -> Array:
    connection = _device(device, memory)._connection
    element = F32 if dtype is None else element_of(dtype)
    return Array(connection, _shape(shape, element), element, zeroed=zeroed, kind=memory)


def zeros(shape: Any, dtype: Any = None, device: _Where = None, memory: str = "device") -> Array:
    """An array of zeros; f32 without `dtype`. A vector type adds its axis to the shape."""
    return _blank(shape, dtype, device, memory, zeroed=True)


def empty(shape: Any, dtype: Any = None, device: _Where = None, memory: str = "device") -> Array:
    """Like `zeros`, with any contents."""
    return _blank(shape, dtype, device, memory, zeroed=False)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, device: _Where = None, memory: str = "device"
) -> Array:
    """An array of one value, whose type it takes without `dtype`."""
    if dtype is None and hasattr(type(fill_value), "_ir_type"):
        dtype = type(fill_value)
    is_struct = definition_of(type(fill_value)) is not None
    value = as_host_array([fill_value] if is_struct else fill_value, "`fill_value`")
    result = empty(shape, default_dtype(value.dtype) if dtype is None else dtype, device, memory)
    host = np.broadcast_to(value := converted(value, result.dtype), result.shape)
    if result.nbytes < _WORTH_A_KERNEL:
        result._write(np.ascontiguousarray(host))
    else:
        result[...] = value
    return result


def ones(shape: Any, dtype: Any = None, device: _Where = None, memory: str = "device") -> Array:
    """An array of ones; f32 without `dtype`."""
    return full(shape, 1.0, dtype, device, memory)


def arange(
    start: Any,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    device: _Where = None,
    memory: str = "device",
) -> Array:
    """Evenly spaced numbers; i32 or f32 without `dtype`."""
    if step == 0:
        raise ValueError("the step of arange is zero")
    start, stop = (0, start) if stop is None else (start, stop)
    host = converted(np.arange(start, stop, step), dtype)
    element = element_of(host.dtype if dtype is None else dtype)
    return Array._holding(host, element, _device(device, memory), kind=memory)


def _like(model: Any, dtype: Any, device: _Where) -> tuple[Any, Any, _Where]:
    """A device array's likeness lives where it does."""
    if isinstance(model := adopted(model, "the model"), Array):
        own, device = model._layout.element.dtype, device or model.device
    else:
        model = as_host_array(model, "the model")
        own = default_dtype(model.dtype)
    if dtype is not None:
        return model.shape, dtype, device
    return model.shape[: model.ndim - own.ndim], own, device


def zeros_like(a: Any, dtype: Any = None, device: _Where = None, memory: str = "device") -> Array:
    """Zeros with the shape and type of `a`."""
    return zeros(*_like(a, dtype, device), memory)


def empty_like(a: Any, dtype: Any = None, device: _Where = None, memory: str = "device") -> Array:
    """Any contents with the shape and type of `a`."""
    return empty(*_like(a, dtype, device), memory)


def ones_like(a: Any, dtype: Any = None, device: _Where = None, memory: str = "device") -> Array:
    """Ones with the shape and type of `a`."""
    return ones(*_like(a, dtype, device), memory)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, device: _Where = None, memory: str = "device"
) -> Array:
    """One value with the shape and type of `a`."""
    shape, dtype, device = _like(a, dtype, device)
    return full(shape, fill_value, dtype, device, memory)
