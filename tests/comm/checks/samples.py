"""Arrays that every rank can make for every other, and the comparison of results."""

from contextlib import contextmanager

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import f32, i16, vec3

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


@kb.struct
class Particle:
    position: vec3
    charge: i16
    mass: f32


def sample(rank, shape, dtype="f4"):
    """Floats are small and whole, so that no order of summing rounds them."""
    dtype, random = np.dtype(dtype), np.random.default_rng(rank)
    array = np.zeros(shape, dtype)
    if dtype.names:
        for n, field in enumerate(dtype.names):
            array[field] = sample(rank + 100 * n, array[field].shape, dtype[field].base)
    elif dtype.kind in "iu":
        array[...] = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    else:
        array[...] = random.integers(0 if dtype.kind == "b" else -6, 2, shape)
    return array


def placed(array, place, dtype=None):
    return array.copy() if place == "numpy" else kb.array(array, dtype or array.dtype)


def assert_same(result, expected, place):
    if place == "numpy":
        assert type(result) is np.ndarray, type(result)
    else:
        assert type(result) is kb.Array, type(result)
        assert result.device is kb.device(place), result.device
        result = result.numpy()
    np.testing.assert_array_equal(result, expected, strict=True)


@contextmanager
def raises(kind, *parts):
    with pytest.raises(kind) as caught:
        yield
    for part in parts:
        assert part in str(caught.value), f"{part!r} is not in: {caught.value}"
