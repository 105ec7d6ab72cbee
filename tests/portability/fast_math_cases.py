"""The library functions that Metal compiles, on finite numbers. `fast_math.py` is their plugin."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32
from kernelbook.lang import index

SIZES = [1e-30, 1e-12, 3e-8, 1e-4, 0.3, 0.9, 1, 7.5, 80, 1e10, 1e25, 2e38]
ONE = {
    "expm1": math.expm1, "log1p": math.log1p, "cbrt": math.cbrt, "erf": math.erf,
    "erfc": math.erfc, "asinh": math.asinh, "atanh": math.atanh,
}  # fmt: skip


def test_the_plugin_does_break_what_relies_on_nan(backend):
    @kb.kernel
    def differs(x: Array[f32], out: Array[i32]):
        out[index()] = int(x[index()] != x[index()])

    out = np.ones(1, i32)
    differs[1](np.full(1, np.nan, f32), out)
    assert out[0] == 0


def exactly(function, *args):
    try:
        result = function(*map(float, args))
    except (ValueError, OverflowError):
        return math.nan
    return result if abs(result) < 3.4e38 else math.nan


def test_functions(backend):
    @kb.kernel
    def apply(x: Array[f32], y: Array[f32], out: Array[f32, 2]):
        i = index()
        a, b = x[i], y[i]
        out[0, i], out[1, i], out[2, i] = math.expm1(a), math.log1p(a), math.cbrt(a)
        out[3, i], out[4, i], out[5, i] = math.erf(a), math.erfc(a), math.asinh(a)
        out[6, i], out[7, i], out[8, i] = math.atanh(a), math.hypot(a, b), math.fmod(a, b)

    numbers = np.array([0, *SIZES, *np.negative(SIZES)], f32)
    x, y = (each.ravel() for each in np.meshgrid(numbers, numbers))
    out = np.zeros((9, len(x)), f32)
    apply[len(x)](x, y, out)
    wanted = {name: [exactly(function, a) for a in x] for name, function in ONE.items()}
    for function in math.hypot, math.fmod:
        wanted[function.__name__] = [exactly(function, a, b) for a, b in zip(x, y, strict=True)]
    for got, (name, want) in zip(out, wanted.items(), strict=True):
        is_finite = np.isfinite(want)
        assert_allclose(got[is_finite], np.array(want)[is_finite], 1e-5, 1e-37, err_msg=name)


def test_odd_numbers_are_recognised_cast_and_end_no_loop_late(backend):
    @kb.kernel
    def look(x: Array[f32], out: Array[i32, 2], rest: Array[f32]):
        i = index()
        out[0, i], out[1, i], out[2, i] = int(math.isnan(x[i])), int(math.isinf(x[i])), int(x[i])
        rest[i] = math.fmod(x[i], 2.0)

    x, out = np.array([np.nan, np.inf, -np.inf, -3.5], f32), np.zeros((3, 4), i32)
    look[4](x, out, rest := np.zeros(4, f32))
    assert out.tolist() == [[1, 0, 0, 0], [0, 1, 1, 0], [0, 2**31 - 1, -(2**31), -3]]
    assert_array_equal(rest, [np.nan, np.nan, np.nan, -1.5])
