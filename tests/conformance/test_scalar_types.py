"""Operators and functions at the edges of every scalar type."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f16, f32, f64, i8, i32, i64, u16, u64
from kernelbook.lang import clamp, index, isinf, isnan, sign
from tests.conformance.launching import (
    FLOATS,
    INTEGERS,
    edges,
    has,
    is_wgpu,
    require,
    runs,
    wrap,
)
from tests.conformance.support import pairs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def integer_results(a, b):
    nonzero = b if b != 0 else 1
    return (
        a + b, a - b, a * b, -a, ~a, abs(a), a & b, a | b, a ^ b, min(a, b), max(a, b),
        a // nonzero, a % nonzero, a // 7, a % 7, a // 4, a % 4, a << 3, a >> 3, a**3,
    )  # fmt: skip


def comparisons(a, b):
    return a < b, a <= b, a == b, a != b, a > b, a >= b, not a, bool(b), a < 0, a > 100


@pytest.mark.parametrize("T", INTEGERS)
def test_integer_operators(backend, T):
    require(backend, T)

    @kb.kernel
    def apply(x: Array[T], y: Array[T], out: Array[T, 2], tests: Array[bool, 2]):
        i = index()
        a, b = x[i], y[i]
        out[i, 0], out[i, 1], out[i, 2] = a << b, a >> b, a ** (b & 31)
        # What follows a wrap shows whether it happened then, or only in the store.
        out[i, 3], out[i, 4], out[i, 5] = (a + b) >> 1, (a * b) // 3, max(-a, ~b)
        out[i, 6], out[i, 7] = sign(a), clamp(a, 2, 100)
        for k, value in enumerate(integer_results(a, b)):
            out[i, 8 + k] = value
        for k, value in enumerate(comparisons(a, b)):
            tests[i, k] = value

    def expected(a, b):
        count = b if 0 <= b < 64 else 64
        total, product, minus, flipped = wrap([a + b, a * b, -a, ~b], T).tolist()
        wrapped = total >> 1, product // 3, max(minus, flipped)
        limited = (a > 0) - (a < 0), min(max(a, 2), 100)
        return a << count, a >> count, a ** (b & 31), *wrapped, *limited, *integer_results(a, b)

    cases = list(itertools.product(edges(T), repeat=2))
    want = wrap([expected(*case) for case in cases], T)
    truths = np.array([comparisons(*case) for case in cases])
    x, y = pairs(edges(T), edges(T), T)
    for _, _, out, tests in runs(apply, len(x), x, y, np.zeros_like(want), ~truths):
        assert_array_equal(out, want)
        assert_array_equal(tests, truths)


@pytest.mark.parametrize("T", [i8, u16, i64, u64])
def test_division_by_zero_faults_at_every_width(backend, T):
    require(backend, T)

    @kb.kernel
    def divide(x: Array[T]):
        x[index()] = 100 // (x[index()] + 1)

    with pytest.raises(kb.KernelError, match="zero"):
        divide[3](wrap([1, -1, 2], T))


def test_bool_operators(backend):
    def results(a, b):
        return a & b, a | b, a ^ b, a and b, a or b, a == b, a < b, a + b, a - b, a * 5, -a

    @kb.kernel
    def apply(x: Array[bool], y: Array[bool], out: Array[i32, 2]):
        i = index()
        for k, value in enumerate(results(x[i], y[i])):
            out[i, k] = value

    x, y = pairs([0, 1], [0, 1], bool)
    for _, _, out in runs(apply, 4, x, y, np.zeros((4, 11), i32)):
        assert_array_equal(out, list(map(results, x.tolist(), y.tolist())))


def float_results(a, b):
    return (
        a + b, a - b, a * b, -a, abs(a), np.fmin(a, b), np.fmax(a, b), np.floor(a), np.ceil(a),
        np.trunc(a), np.rint(a), np.copysign(a, b), a / b, a // b, a % b, np.sqrt(abs(a)), a**2,
    )  # fmt: skip


@pytest.mark.parametrize("T", FLOATS)
def test_float_operators(backend, T):
    require(backend, T)

    @kb.kernel
    def apply(x: Array[T], y: Array[T], out: Array[T, 2], tests: Array[bool, 2]):
        i = index()
        for k, value in enumerate(float_results(x[i], y[i])):
            out[i, k] = value
        for k, value in enumerate(comparisons(x[i], y[i])):
            tests[i, k] = value

    x, y = pairs([-101.5, -2.5, -0.5, 0, 0.1, 1.5, 4, 200], [-8, -0.5, 0.25, 1.5, 4], T)
    want, truths = np.stack(float_results(x, y), 1), np.array(list(map(comparisons, x, y)))
    eps = np.finfo(T).eps
    for _, _, out, tests in runs(apply, len(x), x, y, np.zeros_like(want), ~truths):
        assert_array_equal(out[:, :12], want[:, :12])
        assert_allclose(out, want, rtol=3 * eps, atol=eps)
        assert_array_equal(tests, truths)


@pytest.mark.parametrize("T", FLOATS)
def test_nan_and_infinity(backend, T):
    require(backend, T)

    @kb.kernel
    def classify(x: Array[T], out: Array[bool, 2]):
        i = index()
        a = x[i]
        for k, value in enumerate((isnan(a), isinf(a), math.isfinite(a), a == math.inf, a < 0)):
            out[i, k] = value

    x = np.array([np.nan, np.inf, -np.inf, np.finfo(T).max, -0.0, -1], T)
    want = np.stack([np.isnan(x), np.isinf(x), np.isfinite(x), x == np.inf, x < 0], 1)
    for _, out in runs(classify, len(x), x, ~want):
        assert_array_equal(out, want)


def test_a_float_divided_by_a_literal_zero(backend):
    @kb.kernel
    def divide(x: Array[f32], y: Array[f32]):
        x[index()], y[index()] = x[index()] / 0, y[index()] / -0.0

    start = np.array([1, -2, 0], f32)
    for x, y in runs(divide, 3, start, start):
        assert_array_equal([x, -y], [[np.inf, -np.inf, np.nan]] * 2)


def functions(x):
    return (
        np.sin(x), np.cos(x), np.tan(x), np.arcsin(x), np.arccos(x), np.arctan(x), np.sinh(x),
        np.cosh(x), np.tanh(x), np.arcsinh(x), np.arccosh(x + 1), np.arctanh(x), np.exp(x),
        np.exp2(x), np.expm1(x), np.log(x), np.log2(x), np.log10(x), np.log1p(x), np.cbrt(x),
        np.arctan2(x, -2), np.hypot(x, 2), np.fmod(x, 0.25), x**1.75, math.erf(x), math.erfc(x),
    )  # fmt: skip


@pytest.mark.parametrize("T, error", [(f16, 4e-3), (f64, 2e-15)])
def test_mathematics_has_the_precision_of_its_type(backend, T, error):
    require(backend, T)

    @kb.kernel
    def apply(x: Array[T], out: Array[T, 2]):
        i = index()
        for k, value in enumerate(functions(x[i])):
            out[i, k] = value

    x = np.linspace(0.2, 0.9, 19).astype(T)
    want = np.array([functions(value) for value in x.tolist()])
    for _, out in runs(apply, len(x), x, np.zeros(want.shape, T)):
        assert_allclose(out, want, rtol=error, atol=error)


@pytest.mark.parametrize("name", ["the test's", "gl"])
@pytest.mark.parametrize("T", [f16, f64, i64, u64])
def test_a_type_works_or_is_refused_before_the_launch(backend, name, T):
    # OpenGL has none of these types, so it tests the refusal where the others cannot.
    others = [device for device in kb.devices() if device.backend == name]
    if name == "gl" and not (others and is_wgpu(backend)):
        pytest.skip("needs OpenGL")
    device = others[0] if others else backend

    @kb.kernel
    def square(x: Array[f32]):
        x[0] = f32(T(x[0]) * T(x[0]))

    x = np.full(1, 3, f32)
    with kb.use(device):
        if has(device, T):
            square[1](x)
        else:
            with pytest.raises(kb.Unsupported, match=r"Use [fi]32.*the cpu backend"):
                square[1](x)
    assert x[0] == (9 if has(device, T) else 3)
