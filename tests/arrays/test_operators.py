"""Operators, ufuncs and `kb.map` against NumPy."""

import gc
import operator
import weakref
from collections import deque

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import f32, f64, i32, i64, u8, vec3
from kernelbook.arrays import _unloading
from kernelbook.lang import length
from tests.conformance.launching import require

UFUNCS = sorted({each for each in vars(np).values() if isinstance(each, np.ufunc)}, key=repr)
MISSING = [
    "bitwise_count",
    "frexp",
    "isnat",
    "ldexp",
    "matmul",
    "matvec",
    "nextafter",
    "spacing",
    "vecdot",
    "vecmat",
]
SAMPLES = {
    "f4": ([0.0, -0.0, 0.5, -0.75, 2.5, -7, np.inf, np.nan], [1, 3, -2, 0.25, 2.5, 2, 2, 1]),
    "i4": ([0, 1, -1, 7, -9, 12, 2**31 - 128, -(2**31)], [1, 2, 3, 4, 5, 8, 1, 2]),
    "u1": ([0, 1, 2, 7, 9, 12, 200, 255], [1, 2, 3, 4, 5, 8, 2, 1]),
    "?": ([False, False, True, True], [True, True, True, True]),
}


def same(result, expected, rtol=1e-5):
    assert isinstance(result, kb.Array)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        assert_allclose(result.numpy(), expected, rtol=rtol, atol=1e-6)
    else:
        assert_array_equal(result.numpy(), expected)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(f32)


@pytest.mark.parametrize("dtype", SAMPLES)
def test_every_ufunc(dtype):
    """What they mean is the same on all backends, and the interpreter compiles fastest."""
    hosts = [np.array(each, dtype) for each in SAMPLES[dtype]]
    arrays = [kb.array(host, device="debug") for host in hosts]
    for ufunc in (each for each in UFUNCS if each.__name__ not in MISSING):
        first = int(ufunc is np.reciprocal) * 2  # Of the integer 0, NumPy's is undefined.
        given, host = ([each[first:] for each in both[: ufunc.nin]] for both in (arrays, hosts))
        try:
            kinds = ufunc.resolve_dtypes((*(each.dtype for each in host), *[None] * ufunc.nout))
        except TypeError:
            with pytest.raises(TypeError):
                ufunc(*given)
            continue
        with np.errstate(all="ignore"):
            expected = np.atleast_2d(ufunc(*host, dtype="f8" if kinds[-1].kind == "f" else None))
            expected = expected.astype(f32) if kinds[-1].kind == "f" else expected
        results = ufunc(*given)
        for result, wanted in zip([results] if ufunc.nout == 1 else results, expected, strict=True):
            assert result.dtype == wanted.dtype, ufunc
            assert_allclose(
                result.numpy(), wanted, 1e-5 * (wanted.dtype == f32), err_msg=repr(ufunc)
            )


def test_operators_broadcast(backend):
    x, y, n = noise(3, 1, 5), noise(4, 1), np.arange(1, 6, dtype=i32)
    a, b, m = map(kb.array, (x, y, n))
    for _ in range(3):  # The later rounds are look-ups.
        same(a * b - 2 / a + b**2, x * y - 2 / x + y**2)
        same(-m // 2 % m + (m << 2 | 1), -n // 2 % n + (n << 2 | 1))
        same((a > b) & ~(m == 2), (x > y) & ~(n == 2))
        same(np.where(a > b, np.sqrt(a), 0), np.where(x > y, np.sqrt(x), 0))
        same(np.clip(m, 2, 4), np.clip(n, 2, 4))
    same(x + b, x + y)
    same([1, 2, 3, 4, 5] - m, np.zeros(5, i32))
    same(pd.Series(n) * m, n * n)


def test_five_axes_that_do_not_merge(backend):
    x = noise(2, 3, 2, 3, 2)
    order = 4, 2, 0, 3, 1
    same(kb.array(x).transpose(order).copy(), x.transpose(order))


def test_empty_and_single(backend):
    same(kb.zeros((0, 3)) + kb.ones(3), np.zeros((0, 3), f32))
    same(kb.array(2.0) + kb.array([1.0]), np.array([3], f32))
    same(kb.array(2.0) + kb.array(1.0), np.array(3, f32))


def test_types_are_numpys_but_stay_at_32_bits():
    with kb.use("debug"):
        for a, b, wanted in [
            ("u1", 1, "u1"), ("u1", 1.5, "f4"), ("u1", "i1", "i2"), ("i4", "f4", "f4"),
            ("?", 1, "i4"), ("f2", 2.0, "f2"), ("f4", "f8", "f8"), ("i4", "u4", "i8"),
            ("i8", 0.5, "f8"), ("f4", np.float64(2), "f4"), ("u1", np.int16(2), "i2"),
        ]:  # fmt: skip
            other = kb.ones(2, np.dtype(b)) if isinstance(b, str) else b
            result = kb.ones(2, np.dtype(a)) + other
            same(result, np.full(2, 1 + (1 if isinstance(b, str) else b), wanted))
        assert (kb.array([0.0], f64) + np.array([0.1])).item() == 0.1
        assert (kb.array([0], i64) + (1 << 60) + 1).item() == (1 << 60) + 1


def test_integers_compare_exactly_with_any_number():
    values = {i32: [-3, 2, 3, 2**24, 2**24 + 1], u8: [0, 2, 255]}
    numbers = 2.5, 2.0, -2.5, float(2**24 + 1), 300, -1, 2**70, np.inf, np.nan
    for dtype, items in values.items():
        a = kb.array(items, dtype, "debug")
        for compare in (operator.lt, operator.le, operator.eq, operator.ne, operator.gt):
            for number in numbers:
                assert compare(a, number).tolist() == [compare(x, number) for x in items]
        assert np.less(2.5, a).tolist() == [x > 2.5 for x in items]


def test_in_place_and_overlapping(backend):
    x = noise(40)
    a = view = kb.array(x)
    for _ in range(3):
        a += 1
        x += 1
        a[1:] += a[:-1]
        x[1:] += x[:-1]
        a *= a[::-1] / 8
        x *= x[::-1] / 8
        a[...] = a[::-1]
        x[...] = x[::-1]
    assert a is view
    same(a, x, 1e-4)
    host = np.ones(40)
    host += a
    assert_allclose(host, 1 + x, rtol=1e-4)


def test_astype(backend):
    x = np.array([[-1.5, 0, 300.7], [2.5, 255, 1]], f32)
    a = kb.array(x)
    same(a.astype(i32), x.astype(i32))
    same(a.astype(i32).astype(u8), x.astype(i32).astype(u8))
    same(a.astype(bool), x.astype(bool))
    assert a.astype(f32, copy=False) is a
    same(kb.map(length, a.astype(vec3)), np.linalg.norm(x, axis=1))


def test_rounding_and_clipping_are_numpys():
    host = np.arange(-30_000, 30_000, 500, dtype=f32)
    assert_array_equal(kb.array(host, device="cpu").round(-3).numpy(), host.round(-3))
    small = kb.array([0, 7, 255], u8, "cpu")
    assert [small.clip(-5, 300).tolist(), small.clip(-5, 9).tolist()] == [[0, 7, 255], [0, 7, 9]]


def test_astype_makes_numbers_of_vectors():
    numbers = kb.ones(2, vec3, "cpu").astype(f32)
    assert kb.map(lambda x: 1 if x > 0 else 0, numbers).tolist() == [[1, 1, 1]] * 2


def test_a_wide_output_gets_all_its_bits():
    out = kb.zeros(3, f64, "cpu")
    np.multiply(kb.arange(3, device="cpu"), 0.1, out=out)
    assert out.tolist() == [0, 0.1, 0.2]


def test_ufunc_methods_and_their_outputs():
    host = noise(3, 4)
    a, out = kb.array(host, device="cpu"), kb.zeros(4, device="cpu")
    assert np.ptp(a) == np.ptp(host)
    assert f"{np.maximum.reduce(a[0]):.2f}" == f"{host[0].max():.2f}"
    same(np.add.reduce(a, out=out), host.sum(0))
    same(np.maximum.reduce(host, out=out), host.max(0))
    with pytest.raises(ValueError, match=r"shape \(4,\), but `out` has \(3, 4\)"):
        a.sum(axis=0, out=a)
    with pytest.raises(TypeError, match="`out` of int32 cannot hold"):
        a.clip(0, 1, out=kb.zeros((3, 4), i32, "cpu"))


def test_they_run_where_their_arrays_live():
    a = kb.array([1, 2], device="debug")
    with kb.use("cpu"):
        assert (a + 1).device is a.device and a[::-1].tolist() == [2, 1]
        with pytest.raises(ValueError, match=r'\.to\("debug"\)'):
            a + kb.array([1, 2])


def test_mistakes_are_explained():
    with kb.use("cpu"):
        a, n = kb.ones(3), kb.ones(3, u8)
        for _ in range(2):
            same(n + 1, np.full(3, 2, u8))
            with pytest.raises(OverflowError, match="300 does not fit uint8"):
                n + 300
        with pytest.raises(ValueError, match=r"\(3,\) and \(2,\) do not broadcast"):
            a + kb.ones(2)
        with pytest.raises(TypeError, match="gives float32"):
            n /= 2
        with pytest.raises(ValueError, match=r"\.any\(\)"):
            bool(a > 0)
        with pytest.raises(TypeError, match=r"no `nextafter`.*\.numpy\(\)"):
            np.nextafter(a, a)
        with pytest.raises(TypeError, match="`where=`"):
            np.add(a, a, where=True)
        with pytest.raises(kb.KernelError, match=r"(?s)zero.*test_operators\.py"):
            (n // 0).numpy()
        assert (a == None) is False  # noqa: E711
        a + a
        a.free()
        with pytest.raises(ValueError, match="has been freed"):
            a + a


@kb.struct
class Ball:
    centre: vec3
    radius: f32


def test_map(backend):
    x, y = noise(4, 5), noise(5)
    a, b = kb.array(x), kb.array(y)
    for scale in (2.0, 3.0, 4):
        same(kb.map(lambda p, q, s: s * p + np.sin(q), a, b, scale), scale * x + np.sin(y), 1e-3)
    low, is_high = kb.map(lambda p, q: (min(p, q), p > q), a, y)
    same(low, np.minimum(x, y))
    same(is_high, x > y)
    balls = kb.map(lambda r, c: Ball(c * r, r), b, vec3(1, 2, 3))
    same(balls["centre"], np.outer(y, f32([1, 2, 3])))
    assert kb.map(lambda p: p + 1, a, out=a) is a
    same(a, x + 1)


def test_map_keeps_64_bits(backend):
    require(backend, f64)
    assert kb.map(operator.add, kb.zeros(1, f64), 0.1).item() == 0.1


def test_map_follows_closures_and_redefinitions(run_source):
    a = kb.array([1, 2], device="cpu")
    with kb.profile() as profile:
        results = [kb.map(lambda x: x * k, a).tolist() for k in (2, 3, 2, 2.0)]  # noqa: B023
    assert results == [[2, 4], [3, 6], [2, 4], [2, 4]]
    assert (profile.events.kind == "compile").sum() == 3
    scaled = run_source("K = 2\ndef scaled(x): return x * K")["scaled"]
    for _ in range(2):
        same(kb.map(scaled, a), np.array([2, 4], i32))
    run_source("K = 0.5")
    same(kb.map(scaled, a), np.array([0.5, 1], f32))


def test_the_code_of_old_functions_is_unloaded_and_comes_back(run_source, monkeypatch):
    monkeypatch.setattr(_unloading, "_MOST_NEW", 1)
    monkeypatch.setattr(_unloading, "_newest", deque())
    a = kb.array([1, 2], device="cpu")
    names = run_source("def twice(x): return 2 * x\ndef either(x, y): return x | y")
    assert kb.map(names["twice"], a).tolist() == [2, 4]
    code = weakref.ref(_unloading._newest[0]()._compilations)
    assert kb.reduce(names["either"], a) == 3
    gc.collect()
    assert code() is None
    assert kb.map(names["twice"], a).tolist() == [2, 4]


def test_map_explains_mistakes():
    a = kb.ones(3, device="cpu")
    with pytest.raises(kb.CompileError, match="nothing_here") as caught:
        kb.map(lambda x: nothing_here, a)  # noqa: F821
    assert "kernelbook/" not in str(caught.value).replace(__file__, "")
    with pytest.raises(TypeError, match="has to take 1 argument"):
        kb.map(lambda x, y: x, a)
    with pytest.raises(TypeError, match="returns None"):
        kb.map(lambda x: None, a)
    with pytest.raises(TypeError, match="function"):
        kb.map(a, a)
    with pytest.raises(TypeError, match="at least one array"):
        kb.map(abs, 1)
    with pytest.raises(ValueError, match="`out` has to be"):
        kb.map(abs, a, out=a.astype(i32))
