"""Python's arithmetic at 32 bits: edge values, literal typing, promotion and casts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32, u32
from kernelbook.lang import index
from tests.conformance.support import (
    I32_MAX,
    I32_MIN,
    U32_MAX,
    assert_mentions,
    floats,
    ints,
    line_of,
    pairs,
    wrapped,
)

SIGNED = [I32_MIN, I32_MIN + 1, -65537, -8, -7, -2, -1, 0, 1, 2, 3, 7, 8, 46341, 2**24 + 1, I32_MAX]
UNSIGNED = [0, 1, 2, 3, 7, 8, 65536, 2**24 + 1, I32_MAX, 2**31, 2**31 + 1, U32_MAX - 1, U32_MAX]
both_signs = pytest.mark.parametrize(
    ("dtype", "edges"), [(np.int32, SIGNED), (np.uint32, UNSIGNED)], ids=["i32", "u32"]
)


def assert_matches_python(operations, a, b):
    """`operations(a, b, out, i)` fills row i: run it as a kernel and on Python's own integers."""

    @kb.kernel
    def apply(a, b, out):
        i = index()
        operations(a[i], b[i], out, i)

    expected = np.zeros((len(a), 16), object)
    for row, (x, y) in enumerate(zip(a.tolist(), b.tolist(), strict=True)):
        operations(x, y, expected, row)
    out = np.zeros(expected.shape, a.dtype)
    apply[len(a)](a, b, out)
    assert_array_equal(out, wrapped(expected, a.dtype))


@both_signs
def test_integer_arithmetic_wraps(backend, dtype, edges):
    def operations(a, b, out, i):
        out[i, 0] = a + b
        out[i, 1] = a - b
        out[i, 2] = a * b
        out[i, 3] = a & b
        out[i, 4] = a | b
        out[i, 5] = a ^ b
        out[i, 6] = ~a
        out[i, 7] = 0 - a
        out[i, 8] = abs(a)
        out[i, 9] = min(a, b)
        out[i, 10] = max(a, b, 5)
        out[i, 11] = a**3
        out[i, 12] = a ** (b & 15)
        out[i, 13] = pow(a, 2)

    assert_matches_python(operations, *pairs(edges, edges, dtype))


@both_signs
def test_integer_comparisons(backend, dtype, edges):
    def operations(a, b, out, i):
        out[i, 0] = 1 if a < b else 0
        out[i, 1] = 1 if a <= b else 0
        out[i, 2] = 1 if a > b else 0
        out[i, 3] = 1 if a >= b else 0
        out[i, 4] = 1 if a == b else 0
        out[i, 5] = 1 if a != b else 0
        out[i, 6] = 1 if a else 0

    assert_matches_python(operations, *pairs(edges, edges, dtype))


@both_signs
def test_floor_division_and_remainder(backend, dtype, edges):
    def operations(a, b, out, i):
        out[i, 0] = a // b
        out[i, 1] = a % b
        out[i, 2] = a // 8
        out[i, 3] = a % 8
        out[i, 4] = a // 7
        out[i, 5] = a % 7
        out[i, 6] = 100 // b
        out[i, 7] = 100 % b

    assert_matches_python(operations, *pairs(edges, [b for b in edges if b], dtype))


def test_negative_literal_operands(backend):
    def operations(a, b, out, i):
        out[i, 0] = a // -1
        out[i, 1] = a % -1
        out[i, 2] = a // -4
        out[i, 3] = a % -4
        out[i, 4] = a // -7
        out[i, 5] = a % -7
        out[i, 6] = -7 // b
        out[i, 7] = -7 % b
        out[i, 8] = a // -2147483648
        out[i, 9] = -a
        out[i, 10] = -7 // 2 + (-7 % 3) * 100 + (7 % -3) * 1000
        out[i, 11] = (i - 20) // 3
        out[i, 12] = (i - 20) % 4

    assert_matches_python(operations, *pairs(SIGNED, [-3, -1, 2, I32_MIN]))


@both_signs
def test_oversized_shifts_drain_all_bits(backend, dtype, edges):
    def operations(a, b, out, i):
        out[i, 0] = a << b
        out[i, 1] = a >> b
        out[i, 2] = a << 31
        out[i, 3] = a >> 31
        out[i, 4] = a << 32
        out[i, 5] = a >> 32
        out[i, 6] = a >> 100
        out[i, 7] = 1 << b

    assert_matches_python(operations, *pairs(edges, [0, 1, 5, 31, 32, 33, 64, 257], dtype))


def test_augmented_assignment(backend):
    def operations(a, b, out, i):
        a += b
        a *= 3
        a -= 7
        a //= b
        a <<= 2
        a ^= 0x55
        a |= 2
        a >>= 1
        a &= 0xFFF
        a %= 37
        a **= 2
        out[i, 0] = a
        out[i, 0] += b
        out[i, 0] //= 2

    assert_matches_python(operations, *pairs(range(-9, 9), [-5, 1, 3]))


def test_the_compiler_does_not_assume_that_overflow_never_happens(backend):
    @kb.kernel
    def overflow(x: Array[i32], out: Array[i32, 2]):
        i = index()
        out[i, 0] = int(x[i] + 1 > x[i])
        out[i, 1] = x[i] * 2 // 2
        out[i, 2] = int(abs(x[i]) >= 0)
        big = 2147483647
        out[i, 3] = big + 1

    x, out = np.array(SIGNED, np.int32), ints(len(SIGNED), 4)
    overflow[len(x)](x, out)
    assert_array_equal(out.T, [x + 1 > x, x * 2 // 2, np.abs(x) >= 0, [I32_MIN] * len(x)])


def test_integer_division_by_zero_is_a_kernel_error(backend):
    @kb.kernel
    def divide(divisors: Array[i32], remainder: bool, out: Array[i32]):
        i = index()
        if remainder:
            out[i] = 100 % divisors[i]  # remainder
        else:
            out[i] = 100 // divisors[i]  # quotient

    divisors, out = np.full(50, 7, np.int32), ints(50)
    divisors[37] = 0
    for remainder, comment in [(True, "remainder"), (False, "quotient")]:
        with pytest.raises(kb.KernelError, match=r"(?i)zero") as caught:
            divide[50](divisors, remainder, out)
        assert not isinstance(caught.value, IndexError)
        assert_mentions(caught.value, "divide", 37, f"line {line_of(__file__, comment)}")
    divide[37](divisors, False, out)
    assert_array_equal(out[:37], 14)


def test_a_guarded_zero_divisor_is_no_fault(backend):
    def operations(a, b, out, i):
        if b != 0:
            out[i, 0] = a // b
        out[i, 1] = a % b if b else -1
        out[i, 2] = int(b != 0 and a % b == 0)
        for _ in range(abs(b)):
            out[i, 3] += 60 // b

    assert_matches_python(operations, *pairs(range(-6, 7), [0, 3, 0, -2]))


def test_float_operators(backend):
    @kb.kernel
    def operate(a: Array[f32], b: Array[f32], out: Array[f32, 2]):
        i = index()
        x, y = a[i], b[i]
        out[0, i] = x + y
        out[1, i] = x - -y
        out[2, i] = -x * y
        out[3, i] = x / y
        out[4, i] = x // y
        out[5, i] = x % y
        out[6, i] = x**2
        out[7, i] = x**3
        out[8, i] = y**-2
        out[9, i] = x - (y - x) / (y * 2)

    x, y = pairs([-7.25, -4, -0.5, 0, 0.75, 4, 10.25], [-3, -2, 0.5, 1.75, 4], np.float32)
    out = floats(10, len(x))
    operate[len(x)](x, y, out)
    expected = [x + y, x + y, -x * y, x / y, x // y, x % y, x**2, x**3, y**-2]
    assert_allclose(out, [*expected, x - (y - x) / (y * 2)], rtol=1e-5, atol=1e-6)


def test_true_division_and_mixed_arithmetic_give_floats(backend):
    @kb.kernel
    def mixed(a: Array[i32], b: Array[u32], out: Array[f32, 2]):
        i = index()
        out[0, i] = a[i] / 2
        out[1, i] = a[i] * 0.5
        out[2, i] = b[i] / 4
        out[3, i] = b[i] + 0.5
        out[4, i] = a[i]
        out[5, i] = 1 / 2
        out[6, i] = max(a[i], 0.5)
        out[7, i] = 1 if a[i] < 2.5 else 0.25

    a = np.array([-7, 0, 2, 3, I32_MAX], np.int32)
    b = np.array([0, 1, 7, 2**31, U32_MAX], np.uint32)
    out = floats(8, 5)
    mixed[5](a, b, out)
    expected = [a / 2, a / 2, b / 4, b + 0.5, a, [0.5] * 5, np.maximum(a, 0.5)]
    assert_allclose(out, [*expected, np.where(a < 2.5, 1, 0.25)], rtol=1e-6)


def test_a_literal_takes_the_type_that_it_meets(backend):
    @kb.kernel
    def scramble(x: Array[u32], out: Array[u32, 2]):
        i = index()
        out[i, 0] = (x[i] ^ 0x9E3779B9) * 2654435761 + 1
        out[i, 1] = 4294967295
        out[i, 2] = 3000000000 if x[i] > 2147483648 else x[i]
        state = 2166136261
        state = (state ^ x[i]) * 16777619
        out[i, 3] = state >> 4

    out = np.zeros((len(UNSIGNED), 4), np.uint32)
    scramble[len(out)](np.array(UNSIGNED, np.uint32), out)
    expected = [
        [
            (x ^ 0x9E3779B9) * 2654435761 + 1,
            U32_MAX,
            3000000000 if x > 2**31 else x,
            ((2166136261 ^ x) * 16777619 % 2**32) >> 4,
        ]
        for x in UNSIGNED
    ]
    assert_array_equal(out, wrapped(expected, np.uint32))


def test_a_local_that_starts_from_a_literal_takes_the_widest_type(backend):
    @kb.kernel
    def widen(x: Array[f32], out: Array[f32], exact: Array[i32]):
        total = 0
        previous = 0
        count = 16777216
        for j in range(len(x)):
            previous = total
            total += x[j]
            count += 1
        declared: f32 = 3
        out[0] = total
        out[1] = previous
        out[2] = declared / 2
        exact[0] = count

    out, exact = floats(3), ints(1)
    widen[1](np.array([0.25, 0.5, 1.125], np.float32), out, exact)
    assert_array_equal(out, [1.875, 0.75, 1.5])
    assert exact[0] == 2**24 + 3


@kb.kernel
def truncate(x: Array[f32], signed: Array[i32, 2], unsigned: Array[u32]):
    i = index()
    signed[0, i] = i32(x[i])
    signed[1, i] = int(x[i])
    unsigned[i] = u32(x[i])


def test_float_to_integer_casts_truncate_and_saturate(backend):
    sizes = [0, 0.99, 1.5, 2.5, 2147483520, 2**31, 3e9, 4294967040, 2**32, 1e30, np.inf]
    x = np.array(sizes + [-size for size in sizes], np.float32)
    signed, unsigned = ints(2, len(x)), np.zeros(len(x), np.uint32)
    truncate[len(x)](x, signed, unsigned)
    whole = np.trunc(x.astype(np.float64))
    assert_array_equal(signed, [np.clip(whole, I32_MIN, I32_MAX)] * 2)
    assert_array_equal(unsigned, np.clip(whole, 0, U32_MAX))


def test_nan_casts_to_zero(backend):
    signed, unsigned = ints(2, 2) + 9, np.full(2, 9, np.uint32)
    truncate[2](np.array([np.nan, -np.nan], np.float32), signed, unsigned)
    assert not signed.any()
    assert not unsigned.any()


def test_casts_between_integers_floats_and_bool(backend):
    @kb.kernel
    def convert(x: Array[i32], whole: Array[i32, 2], real: Array[f32, 2]):
        i = index()
        whole[0, i] = i32(u32(x[i]) >> 1)
        whole[1, i] = i32(u32(x[i]))
        whole[2, i] = int(bool(x[i]))
        whole[3, i] = (x[i] > 0) - (x[i] < 0)
        real[0, i] = float(x[i])
        real[1, i] = f32(u32(x[i]))
        real[2, i] = f32(x[i] > 0)

    x = np.array(SIGNED, np.int32)
    whole, real = ints(4, len(x)), floats(3, len(x))
    convert[len(x)](x, whole, real)
    assert_array_equal(whole, [x.view(np.uint32) >> 1, x, x != 0, np.sign(x)])
    assert_allclose(real, [x, x.view(np.uint32), x > 0], rtol=2e-7)
