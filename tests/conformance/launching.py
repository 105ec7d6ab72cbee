"""Launches a kernel by each of the runtime's routes, on devices that have what it needs."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

INTEGERS = [i8, u8, i16, u16, i32, u32, i64, u64]
FLOATS = [f16, f32, f64]
SCALARS = [np.bool_, *INTEGERS, *FLOATS]
FEATURE_OF = {f16: "f16", f64: "f64", i64: "i64", u64: "i64"}


def has(device, *wanted):
    """Whether the device has these types and these named features."""
    needed = {each if isinstance(each, str) else FEATURE_OF.get(each) for each in wanted}
    return needed - {None} <= device.features


def require(device, *wanted):
    if not has(device, *wanted):
        pytest.skip(f"{device} lacks one of {wanted}")


def is_wgpu(device):
    return device.backend in ("metal", "vulkan", "dx12", "gl")


def runs(kernel, grid, *arguments):
    """Yields the array arguments as each of three launches from the same inputs leaves them.

    One launch takes host arrays and two take device arrays; the last of them takes the fast path.
    """
    for place in (np.copy, on_device, on_device):
        given = [place(a) if type(a) is np.ndarray else a for a in arguments]
        kernel[grid](*given)
        arrays = [a for a, old in zip(given, arguments, strict=True) if type(old) is np.ndarray]
        yield [a.numpy() if isinstance(a, kb.Array) else a for a in arrays]


def on_device(array):
    return kb.array(array, dtype=array.dtype)


def edges(T):
    if T is np.bool_:
        return [False, True]
    low, high, bits = int(np.iinfo(T).min), int(np.iinfo(T).max), np.iinfo(T).bits
    values = {low, low + 1, -7, -1, 0, 1, 3, bits - 1, bits, high // 3, high // 2 + 1, high}
    return sorted(value for value in values if value >= low)


def wrap(values, T):
    unsigned = np.dtype(f"u{np.dtype(T).itemsize}")
    return (np.array(values, object) % 2 ** (8 * unsigned.itemsize)).astype(unsigned).view(T)
