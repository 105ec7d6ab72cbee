"""Turns what a draw was given into arguments that tell their own types."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Any

import numpy as np

from kernelbook.arrays._array import Array
from kernelbook.arrays._creation import array
from kernelbook.arrays._functions import settled
from kernelbook.arrays._interop import adopted
from kernelbook.ir._types import BOOL, F32, I32, Matrix, Scalar, Type, Vector, matrix
from kernelbook.lang._annotations import ArrayType, Declared, type_of_dtype
from kernelbook.lang._camera import Camera, check_camera
from kernelbook.lang._types import Composite, composite_of
from kernelbook.raster._framebuffer import Framebuffer
from kernelbook.runtime._device import Device
from kernelbook.runtime._host_data import as_host_array, check_kinds, default_dtype, numbers_of
from kernelbook.runtime._layout import Layout, layout_of

_VALUES = {(n,): Vector(F32, n) for n in (2, 3, 4)} | {(n, n): matrix(n) for n in (2, 3, 4)}


def array_of(
    given: Any, element: Type | None, axes: int | None, device: Device, name: str
) -> Array:
    """Without `element`, a last axis of two to four numbers makes vectors."""
    data = given if type(given) is Array else adopted(given, name)
    if not isinstance(data, Array):
        host = as_host_array(data, name)
        dtype = default_dtype(host.dtype) if element is None else element.dtype.base
        if host.size:
            check_kinds(host.dtype, dtype, name)
        elif host.ndim == 1 and element is not None:
            host = host.reshape(0, *element.dtype.shape)
        data = array(host, dtype, device)
    data._live(name)
    layout = data._layout
    if layout.connection.device is not device:
        raise ValueError(
            f"{name} lives on {data.device}, but the framebuffer is on {device}\n"
            f'Move it with `.to("{device.backend}")`.'
        )
    try:
        wanted = _regarded(layout, element, axes)
    except TypeError as error:
        raise TypeError(f"{name} {error}") from None
    if wanted is None:
        return array_of(data.copy(), element, axes, device, name)
    return data if wanted is layout else Array._over(data._memory, wanted)


@lru_cache(maxsize=256)
def _regarded(layout: Layout, element: Type | None, axes: int | None) -> Layout | None:
    """None if the components lie apart."""
    element, shape = element or _element(layout, axes), layout.shape
    components = element.dtype.shape
    outer = len(shape) - len(components)
    if outer < 1 or outer != (axes or outer) or shape[outer:] != components:
        wanted = ", ".join([*"nmkl"[: axes or 1], *map(str, components)])
        raise TypeError(f"needs the shape ({wanted}) to be of {element}, not {shape}")
    if layout.dtype != element.dtype.base:
        raise TypeError(
            f"needs {element}, but the device array holds {layout.element}; convert it with "
            "`.astype(…)`"
        )
    is_whole = layout.has_whole(element)
    return (
        layout_of(layout.connection, element, shape, layout.place, layout.view)
        if is_whole
        else None
    )


def _element(layout: Layout, axes: int | None) -> Type:
    element, shape = layout.element, layout.shape
    if axes is not None:
        return type_of_dtype(np.dtype((layout.dtype, shape[axes:]))) if shape[axes:] else element
    if isinstance(element, Scalar) and len(shape) > 1 and 2 <= shape[-1] <= 4:
        return Vector(element, shape[-1])
    return element


def faces_of(given: Any, corners: int, vertices: int, device: Device) -> Array:
    """Contiguous, of 32 bits, and with one face in each row."""
    data = given if type(given) is Array else adopted(given, "`faces`")
    if not isinstance(data, Array) or data.dtype.itemsize != 4 or not vertices:
        data = as_host_array(data, "`faces`")
        if data.size and data.dtype.kind in "iu" and not 0 <= data.min() <= data.max() < vertices:
            place = np.argwhere((data < 0) | (data >= vertices))[0].tolist()
            raise IndexError(
                f"faces{place} is {data[*place]}, which is out of range for {vertices} vertices"
            )
        data = data.astype(np.int32) if data.dtype.kind in "iu" or not data.size else data
    if data.dtype.kind not in "iu":
        raise TypeError(f"`faces` needs integers, not {data.dtype}")
    if data.size and (data.shape[1:] not in ((), (corners,)) or data.size % corners):
        raise ValueError(f"`faces` needs the shape (n, {corners}) here, not {data.shape}")
    if corners < 3:
        return array_of(data.reshape(data.size), None, 1, device, "`faces`")
    rows = data if data.shape[1:] == (3,) else data.reshape(data.size // 3, 3)
    return array_of(rows, None, 1, device, "`faces`")._dense()


def uniform_of(name: str, declared: Declared | None, given: Any, target: Framebuffer) -> Any:
    if (type(given), declared) in ((float, F32), (int, I32)):
        return given
    if isinstance(given, Camera):
        check_camera(given)
        camera = object.__new__(Camera)
        aspect = target.size[0] / target.size[1] if name == "camera" else given.aspect
        vars(camera).update(vars(given), aspect=aspect)
        return camera
    name, device = f"the uniform `{name}`", target.device
    if isinstance(given, Framebuffer):
        given = given.color
    if isinstance(declared, ArrayType):
        return array_of(given, declared.element, declared.ndim, device, name)
    if declared is None and not isinstance(given, Composite):
        if isinstance(given, np.ndarray | list) or _is_of_numbers(given):
            shape = as_host_array(given, name).shape
            if not shape:
                return given[()]
            declared = _VALUES.get(shape)
        is_array = hasattr(given, "__dlpack__") or hasattr(given, "__array__")
        if declared is None and (is_array or isinstance(given, list)) and np.ndim(given):
            return array_of(given, None, None, device, name)
    if isinstance(declared, Scalar):
        return _number_class(declared)(numbers_of(given, declared, name)[0])
    if isinstance(declared, Vector | Matrix) and getattr(given, "_ir_type", None) != declared:
        numbers = np.array(numbers_of(given, declared, name), declared.dtype.base)
        return numbers.reshape(declared.dtype.shape).view(composite_of(declared))
    return settled(given)


def _is_of_numbers(given: Any) -> bool:
    is_plain_tuple = type(given) is tuple and 2 <= len(given) <= 4
    return is_plain_tuple and all(isinstance(each, int | float | np.number) for each in given)


@cache
def _number_class(scalar: Scalar) -> Any:
    if scalar is BOOL:
        return bool
    return type(scalar.name, (float if scalar.is_float else int,), {"_ir_type": scalar})
