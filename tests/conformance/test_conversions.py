"""How numbers change type: casts, promotion, narrow stores, arguments and `bitcast`."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64
from kernelbook.lang import bitcast, index
from tests.conformance.launching import (
    FLOATS,
    INTEGERS,
    SCALARS,
    edges,
    has,
    is_wgpu,
    require,
    runs,
    wrap,
)
from tests.conformance.support import assert_mentions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def cast(value, T):
    if T is np.bool_:
        return value != 0
    if T in FLOATS:
        return value.astype(T)
    if type(value) in INTEGERS or type(value) is np.bool_:
        return wrap([int(value)], T)[0]
    low, high = int(np.iinfo(T).min), int(np.iinfo(T).max)
    return 0 if np.isnan(value) else int(min(max(float(value), low), high))


@pytest.mark.parametrize("T", SCALARS)
def test_casts_to_every_type(backend, T):
    require(backend, T)
    targets = tuple(target for target in SCALARS if has(backend, target))

    @kb.kernel
    def convert(x: Array[T], outs):
        i = index()
        for out in outs:
            out[i] = out.dtype(x[i])

    if T in FLOATS:
        powers = np.array([2.0**n for n in (7, 8, 15, 16, 31, 32, 63, 64)], T)
        near = np.concatenate([powers, np.nextafter(powers, T(0)), powers + T(1), [0.9, 1.5]])
        x = np.concatenate([near, -near, [0, np.nan, np.inf, -np.inf, np.finfo(T).max]]).astype(T)
    else:
        x = np.array(edges(T), T)
    outs = tuple(kb.zeros(len(x), dtype=target) for target in targets)
    for first in range(0, len(outs), room := backend.limits["array_arguments"] - 1):
        convert[len(x)](x, outs[first : first + room])
    for target, out in zip(targets, outs, strict=True):
        got, want = out.numpy(), np.array([cast(value, target) for value in x], target)
        if target in FLOATS and is_wgpu(backend):
            # WGSL lets a value that the type cannot hold become either of its neighbours.
            below, above = (np.nextafter(want, target(end)) for end in (-np.inf, np.inf))
            inexact = want.astype(np.longdouble) != x.astype(np.longdouble)
            got = np.where(inexact & ((got == below) | (got == above)), want, got)
        assert_array_equal(got, want, err_msg=f"to {target.__name__}")


PROMOTIONS = [
    (i8, i16, i16), (u8, u16, u16), (u8, i16, i16), (u16, i32, i32), (i8, i64, i64),
    (u32, i64, i64), (u8, u64, u64), (np.bool_, u8, u8), (i32, f16, f16), (i64, f32, f32),
    (u8, f64, f64), (f16, f32, f32), (f32, f64, f64), (i8, i8, i8),
]  # fmt: skip


def test_mixed_types_widen(backend):
    cases = [case for case in PROMOTIONS if has(backend, *case)]

    @kb.kernel
    def multiply(inputs, out: Array[f32, 2]):
        for k, (a, b) in enumerate(inputs):
            out[k, 0] = a[0] * b[0] * b[0]
            out[k, 1] = b[0] * a[0] * b[0]

    def large(T):
        return T(1.2345678912) if T in FLOATS else T(edges(T)[-1] // 3 % 20011 or 1)

    inputs = tuple(tuple(kb.full(1, large(T), dtype=T) for T in case[:2]) for case in cases)
    for (a, b, result), pair in zip(cases, inputs, strict=True):
        out = np.zeros((1, 2), f32)
        multiply[1]((pair,), out)
        want = result(large(a)) * result(large(b)) * result(large(b))
        assert_allclose(out[0], f32(want), rtol=2e-3 if result is f16 else 1e-6)


@pytest.mark.parametrize("signed, unsigned", [(i8, u8), (i16, u32), (i32, u64), (i64, u64)])
@pytest.mark.parametrize("op", [operator.add, lambda a, b: a < b], ids=["+", "<"])
def test_signed_with_unsigned_needs_a_cast(signed, unsigned, op):
    @kb.kernel
    def mixed(a: signed, b: unsigned, out: Array[f32]):
        out[0] = op(a, b)

    with pytest.raises(kb.CompileError, match="Cast"):
        mixed.source("ir")


def test_locals_and_literals_at_other_widths(backend):
    require(backend, f16, f64, i64)

    @kb.kernel
    def accumulate(small: Array[u8], half: Array[f16], big: Array[i64], out: Array[f64]):
        wide, real, long, precise = 0, 0, 0, 0.0
        narrow: u8 = 0
        short: f16 = 2048
        for k in range(4):
            wide += small[k]
            narrow += small[k]
            real += half[k]
            short += half[0]
            long += big[k]
            precise += f64(small[k]) * 0.1
        for k, value in enumerate((wide, narrow, real, short, long, precise, big[0] / 3)):
            out[k] = value
        count = 0
        for j in range(big[0], big[0] + 10, 3):
            count += j - (1 << 40)
        out[7], out[8] = count, small[big[1] - (1 << 40)]

    half, big = np.array([0.25, 2048, 1, 1], f16), np.arange(4) + (1 << 40)
    for *_, out in runs(accumulate, 1, np.full(4, 200, u8), half, big, np.zeros(9)):
        assert_allclose(out, [800, 32, 2050.25, 2048, 2**42 + 6, 80, 2**40 / 3, 18, 200], 1e-15)


def test_a_64_bit_index_is_checked_in_full(backend):
    require(backend, i64)

    @kb.kernel
    def read(at: i64, x: Array[f32]):
        x[0] = x[at]

    with pytest.raises(IndexError) as caught:
        read[1](2**32 + 1, np.zeros(4, f32))
    assert_mentions(caught.value, 2**32 + 1)


@pytest.mark.parametrize("T", [np.bool_, i8, u8, i16, u16, f16])
def test_neighbouring_threads_write_narrow_elements(backend, T):
    require(backend, T)

    @kb.kernel
    def change(x: Array[T], out: Array[T, 2]):
        i = index()
        if i % 5 != 3:
            x[i] = T(i32(x[i]) ^ (i * 7 % 101))
        out[len(x) - 1 - i, i % 3] = x[i]

    i = np.arange(1001)
    x = (i % 2).astype(T)
    want = np.where(i % 5 != 3, i % 2 ^ i * 7 % 101, x).astype(T)
    table = np.ones((len(x), 3), T)
    table[i[::-1], i % 3] = want
    for changed, out in runs(change, len(x), x, np.ones_like(table)):
        assert_array_equal(changed, want)
        assert_array_equal(out, table)


@pytest.mark.parametrize("T", SCALARS)
def test_scalars_of_each_type_as_arguments(backend, T):
    require(backend, T)

    @kb.kernel
    def keep(first: u8, value: T, last: bool, out: Array[T]):
        out[0] = value
        out[1] = T(first == 200 and last)

    values = [0.1, -2.5, float(np.finfo(T).max), math.inf] if T in FLOATS else edges(T)
    out = kb.zeros(2, dtype=T)
    for value in (*values, *map(T, values)):
        keep[1](200, value, True, out)
        assert_array_equal(out.numpy(), np.array([value, 1], T))
    if T is not f64:
        # By now the launch takes the fast path, which has to refuse the same values.
        for value in (1e39, -1e39) if T in FLOATS else (edges(T)[0] - 1, edges(T)[-1] + 1):
            with pytest.raises(OverflowError, match="value"):
                keep[1](200, value, True, out)


@pytest.mark.parametrize("T", SCALARS)
def test_constants_of_each_type(backend, T):
    require(backend, T)
    values = (0.1, -0.0, float(np.finfo(T).min), math.inf) if T in FLOATS else tuple(edges(T))

    @kb.struct
    class Mixed:
        before: u8
        value: T

    @kb.kernel
    def keep(out: Array[T], mixed: Array[Mixed], same: Array[bool]):
        for k, value in enumerate(values):
            out[k] = value
            mixed[k] = Mixed(255, value)
            same[k] = mixed[k].value == value

    want, n = np.array(values, T), len(values)
    for out, mixed, same in runs(
        keep, 1, np.ones(n, T), np.ones(n, Mixed.dtype), np.zeros(n, bool)
    ):
        assert out.tobytes() == mixed["value"].tobytes() == want.tobytes()
        assert same.all() and (mixed["before"] == 255).all()


@pytest.mark.parametrize("T, U, S", [(f16, u16, i16), (f32, u32, i32), (f64, u64, i64)])
def test_bitcast(backend, T, U, S):
    require(backend, T, U)

    @kb.kernel
    def recast(x: Array[T], unsigned: Array[U], signed: Array[S], following: Array[T]):
        i = index()
        unsigned[i], signed[i] = bitcast(x[i], U), bitcast(x[i], S) >> 1
        following[i] = bitcast(bitcast(signed[i] * 2, U) + 2, T)

    x = np.array([1, -1.5, 0.1, -1000, np.finfo(T).tiny], T)
    blanks = (np.zeros(len(x), each) for each in (U, S, T))
    for _, unsigned, signed, following in runs(recast, len(x), x, *blanks):
        assert_array_equal(unsigned, x.view(U))
        assert_array_equal(signed, x.view(S) >> 1)
        assert_array_equal(following.view(U), x.view(U) // 2 * 2 + 2)
