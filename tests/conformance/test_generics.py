"""What is decided at compile time: `Const`, generic parameters and functions as arguments."""

import math
import operator
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, Const, f32, i8, i32, u16, u32, vec2, vec3
from kernelbook.lang import index, local
from tests.conformance.launching import runs
from tests.conformance.support import assert_mentions, floats, ints, ramp


def test_each_const_value_gets_its_own_code(backend):
    @kb.kernel
    def window(x: Array[f32], n: Const[i32], mode: Const[str], negate: Const[bool] = False):
        held = local(f32, n * 2)
        for k in range(n):
            held[k] = x[k]
        total = 0.0
        for k in range(len(held)):
            if mode == "sum":
                total += held[k]
            else:
                total = max(total, held[k])
        x[-1] = -total if negate else total

    x = kb.array(ramp(9))
    cases = [
        (3, "sum", False, 3),
        (5, "sum", False, 10),
        (5, "max", False, 4),
        (5, "max", True, -4),
    ]
    for n, mode, negate, want in cases * 2:
        for _ in range(2):
            window[1](x, n, mode, negate=negate)
            assert x.numpy()[-1] == want
    with pytest.raises(TypeError, match="`n`"):
        window[1](x, 5.0, "max", negate=True)


def test_equal_constants_of_different_types_stay_apart(backend):
    @kb.kernel
    def apply(c: Const, out: Array[f32]):
        out[0] = c * i32(2**30) * 4
        out[1] = math.copysign(1, c)

    out = kb.zeros(2)
    for c, want in [(1, [0, 1]), (1.0, [2**32, 1]), (0.0, [0, 1]), (-0.0, [0, -1])] * 2:
        apply[1](c, out)
        assert_array_equal(out.numpy(), want)


def test_a_branch_that_a_const_rules_out_is_not_compiled(backend):
    @kb.kernel
    def first(x, out: Array[f32], extra=None):
        if x.ndim == 1:
            out[0] = x[0]
        else:
            out[0] = x[0, 1]
        if extra is not None:
            out[0] += extra[0]

    out = kb.zeros(1)
    row, table = kb.array(ramp(3) + 5), kb.array(ramp(2, 2))
    for x, extra, want in [(row, None, 5), (table, None, 1), (table, row, 6)] * 2:
        first[1](x, out, extra)
        assert out.numpy()[0] == want


def test_one_kernel_serves_many_types(backend):
    @kb.kernel
    def scale(x, factor):
        x[index()] = x[index()] * factor + 1

    for T in (f32, i32, i8, u16, u32, f32):
        x = (ramp(40) * 3).astype(T)
        for (after,) in runs(scale, 40, x, T(100)):
            assert_array_equal(after, x * T(100) + T(1))


def test_tuples_as_arguments(backend):
    @kb.kernel
    def combine(terms, out: Array[f32]):
        for weight, x in terms:
            out[index()] += weight * x[index()]

    out, a, b = kb.zeros(5), kb.array(ramp(5)), kb.ones(5)
    for terms in (((2.0, a), (3, b)), ((4.0, a), (5, b)), ((1.0, b), (1, a)), ((1.0, a),)):
        combine[5](terms, out)
    assert_array_equal(out.numpy(), ramp(5) * 8 + 9)


def twice(f, x):
    return f(f(x))


def plus(amount):
    return lambda x: x + amount


def test_functions_as_arguments(backend):
    @kb.kernel
    def apply(f, x: Array[f32], out: Array[f32]):
        out[index()] = twice(f, x[index()])

    x, out = kb.array(ramp(5) + 1), kb.zeros(5)
    on_one_line = [lambda x: x * 2, lambda x: x * 3]
    others = [
        plus(1),
        plus(2),
        math.sqrt,
        np.negative,
        partial(operator.sub, 3),
        partial(twice, abs),
    ]
    for f in on_one_line + others:
        for _ in range(2):
            apply[5](f, x, out)
            assert_allclose(out.numpy(), [twice(f, value) for value in range(1, 6)], rtol=1e-6)


def test_lambdas_inside_a_kernel(backend):
    @kb.kernel
    def apply(x: Array[f32], shift: f32):
        i = index()
        square = lambda v: v * v  # noqa: E731
        x[i] = twice(lambda v: square(v) + shift + x[i], x[i])

    x = ramp(5)
    for (after,) in runs(apply, 5, x, 2.0):
        assert_array_equal(after, (x * x + 2 + x) ** 2 + 2 + x)


def with_closures(n):
    scale = 1

    def scaled(v: int, by=2) -> int:
        if v < 0:
            return 0
        return twice(lambda w: w * scale + by, v)

    total = 0
    for k in range(3):
        total += scaled(n - k) + scaled(k, by=n)
        scale += 0 if k == n else 2
    return total


def test_a_nested_function_reads_variables_when_it_is_called(backend):
    @kb.kernel
    def apply(x: Array[i32]):
        x[index()] = with_closures(x[index()])

    for (after,) in runs(apply, 9, ramp(9, dtype=i32)):
        assert_array_equal(after, [with_closures(n) for n in range(9)])


def test_a_function_cannot_outlive_the_variables_that_it_reads():
    @kb.kernel
    def apply(x: Array[f32]):
        x[0] = plus(x[1])(x[2])

    with pytest.raises(kb.CompileError, match="`plus` returns a function"):
        apply.source("ir")


def sort(a):
    for k in range(1, len(a)):
        value, j = a[k], k
        while j > 0 and a[j - 1] > value:
            a[j] = a[j - 1]
            j -= 1
        a[j] = value


@pytest.mark.parametrize("T", [f32, i8, u16])
def test_each_thread_sorts_its_own_local_array(backend, T):
    @kb.kernel
    def sort_rows(x: Array[T, 2]):
        i = index()
        row = local(T, 7)
        for k in range(7):
            row[k] = x[i, k]
        sort(row)
        for k, value in enumerate(row):
            x[i, k] = value

    x = np.random.default_rng(0).integers(-100, 100, (70, 7)).astype(T)
    for (after,) in runs(sort_rows, 70, x):
        assert_array_equal(after, np.sort(x))


def test_local_arrays_start_as_zeros_each_time(backend):
    @kb.kernel
    def count(out: Array[vec3]):
        i = index()
        for k in range(3):
            table, flags = local(vec3, (5, 8)), local(bool, 3)
            table[i % 5, k].xy += vec2(i, 1)
            flags[k] = True
            for j in range(3):
                out[i] += table[i % 5][j] + vec3(0, 0, flags[j])

    for (out,) in runs(count, 20, floats(20, 3)):
        assert_array_equal(out, [(3 * i, 3, 3) for i in range(20)])


def test_a_local_array_is_checked(backend):
    @kb.kernel
    def overrun(out: Array[i32]):
        stack = local(i32, 4)
        stack[index()] = 1
        out[index()] = stack[0]

    with pytest.raises(IndexError) as caught:
        overrun[5](ints(5))
    assert_mentions(caught.value, "stack", 4)


class Kind:
    SEVEN = 7


def matched(n):
    total = 0
    for k in range(4):
        match n + k:
            case 0:
                continue
            case 1 | 2 | -3:
                total += 10
            case Kind.SEVEN:
                break
            case 9 if k > 1:
                return -total
            case 11 | 12 as which:
                match which % 2:
                    case 0:
                        total *= 2
            case other if other < 0:
                total -= other
            case _:
                total += 1
        total += 100
    return total


def test_match(backend):
    @kb.kernel
    def apply(x: Array[i32]):
        x[index()] = matched(x[index()])

    for (after,) in runs(apply, 25, np.arange(-8, 17, dtype=i32)):
        assert_array_equal(after, [matched(n) for n in range(-8, 17)])
