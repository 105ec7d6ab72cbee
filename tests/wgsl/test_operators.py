"""WGSL's operators, conversions and constructors, where our front end works them out."""

import numpy as np
import pytest

from tests.wgsl.expressions import (
    DTYPES,
    agree,
    agree_as_constants,
    as_constants,
    assert_same,
    at_run_time,
    complaint_about,
    floats,
    integers,
    lines,
    translating,
)

OF_INTEGERS = lines("""
    a + b; a - b; a * b; a / 7; a / 8; a & b; a | b; a ^ b; ~a; a.x + b; a * b.y
    a == b; a != b; a < b; a <= b; a > b; a >= b; (a < b) == (b < c); (a < b) & !(b < c)
    (a < b) | (b < c); a >> vec4(5); a.x >> 31; vec4<bool>(a); a / 1
""")
NOT_FOR_CONSTANTS = lines("a / b; 100 / b; a.x << 3")
OF_FLOATS = lines("""
    a + b; a - b; a * b; a / b; -a; a * 2; 1 / b; a.x - b; a % b; a % 0.75; 7 % b; a < b; a >= b
    a == b; a != a; vec4<bool>(a); vec4i(a); vec4u(a); V(a.xy, b.z, 1); vec4(1, c.wzy); V(a.y); V()
    mat4x4(a, b, c, a) * b; b * mat4x4(a, b, c, a); mat3x4(a, b, c) * a.xyz
    vec4(a * mat2x4(b, c), 0, 0); (mat2x4(a, b) * mat3x2(c.xy, c.zw, a.xy))[2]
    (mat2x4(a, b) + mat2x4(c, a))[1]; (mat2x4(a, b) - mat2x4(c, a))[0]; (mat2x4(a, b) * c.x)[1]
    (2 * mat2x4(a, b))[0]; mat2x2(a.x, a.y, 3, a.w)[1].xyxy; mat2x4<T>()[1]; array(a, b, V(1))[1]
    mat2x4<T>(mat2x4f(vec4f(a), vec4f(b)))[1]; array<T, 2>(a.z, 1)[0]
""")


@translating
@pytest.mark.parametrize("scalar", ["i32", "u32", "i64", "u64"])
def test_integer_operators_agree_with_wgpu(backend, scalar):
    signed = lines("-a; a / -1; a / -3") * (scalar[0] == "i")
    agree(OF_INTEGERS + NOT_FOR_CONSTANTS + signed, integers(scalar), scalar)


@pytest.mark.parametrize("scalar", ["i32", "u32", "i64", "u64"])
def test_remainders_and_shifts_follow_the_specification(backend, scalar):
    """wgpu is no oracle here: it leaves their edges to the driver, and NVIDIA's differs."""
    rows = integers(scalar)
    if scalar[1:] == "64" and "i64" not in backend.features:
        pytest.skip("it has no 64-bit integers")
    a, b, _ = rows.swapaxes(0, 1)
    count = b & rows.itemsize * 8 - 1

    @np.vectorize(otypes=[rows.dtype])
    def remainder(x, y):
        return y and abs(int(x)) % abs(int(y)) * (-1 if x < 0 else 1)

    divisors = [1, 7, 8, *[-1, -3] * (scalar[0] == "i")]
    constant = {f"a % {divisor}": remainder(a, divisor) for divisor in divisors}
    expected = constant | {"a % b": remainder(a, b), "a.x % b": remainder(a[:, :1], b)}
    expected |= {"a << vec4u(b)": a << count, "a >> vec4u(b)": a >> count}
    assert_same(at_run_time(tuple(expected), rows, scalar), expected)
    if backend.backend == "debug":
        some = {expression: values[1::9] for expression, values in constant.items()}
        assert_same(as_constants(tuple(some), rows[1::9], scalar), some)


@pytest.mark.parametrize("scalar", ["i32", "u32", "i64", "u64"])
def test_integers_are_converted_as_in_numpy(backend, scalar):
    """wgpu is no oracle here: on Vulkan it widens by the sign of the result, not of the source."""
    if "i64" not in backend.features:
        pytest.skip("it has no 64-bit integers")
    rows, names = integers(scalar)[:36], ["i32", "u32", "i64", "u64"]
    expected = {f"vec4<{to}>(a)": rows[:, 0].astype(DTYPES[to]).astype(np.int64) for to in names}
    assert_same(at_run_time(tuple(expected), rows, "i64"), expected)


@translating
@pytest.mark.parametrize(("scalar", "tolerance"), [("f32", 1e-5), ("f64", 1e-12)])
def test_float_and_matrix_operators_agree_with_wgpu(backend, scalar, tolerance):
    agree(OF_FLOATS, floats(scalar), scalar, tolerance)


@pytest.mark.parametrize("scalar", ["i32", "u32"])
def test_integer_constants_agree_with_wgpu(scalar):
    agree_as_constants(OF_INTEGERS, integers(scalar), scalar)


def test_float_constants_agree_with_wgpu():
    agree_as_constants(OF_FLOATS, floats(), "f32", 1e-5)


@translating
def test_halves_round_after_each_operation(backend):
    rows = floats("f16")
    a, b, c = rows.swapaxes(0, 1)
    expected = {"a + b - c": a + b - c, "a / b * 0.1": a / b * np.float16(0.1), "-a * 2h": -a * 2}
    assert_same(at_run_time(tuple(expected), rows, "f16"), expected)
    assert_same(as_constants(tuple(expected), rows, "f16"), expected)


@translating
def test_a_float_becomes_the_nearest_integer_that_both_types_hold(backend):
    rows = np.zeros((4, 3, 4), np.float32)
    rows[:, 0] = 1e20, -1e20, -3.9, 2**31
    expected = {
        "vec4i(a)": [2**31 - 128, -(2**31), -3, 2**31 - 128],
        "vec4u(a)": [2**32 - 256, 0, 0, 2**31],
        "vec4<i64>(a)": [2**63 - 2**39, -(2**63), -3, 2**31],
        "vec4i(vec4<f64>(a))": [2**31 - 1, -(2**31), -3, 2**31 - 1],
    }
    assert_same(at_run_time(tuple(expected), rows, "i64"), expected)
    assert_same(as_constants(tuple(expected), rows, "i64"), expected)


@translating
def test_a_multiple_leaves_no_remainder(backend):
    rows = np.arange(1, 193, dtype=np.float32).reshape(16, 3, 4)
    expected = {"a * 41 % 41": 0, "-a * b % b": 0, "-(a * 47 + 3) % 47": -3}
    assert_same(at_run_time(tuple(expected), rows, "f32"), expected)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("u + i", "`+` does not work on u32 and i32"),
        ("u * 0.5", "u32 and AbstractFloat"),
        ("-u", "`-` does not work on u32"),
        ("!i", "Compare it with zero"),
        ("f & f", "`&` does not work on f32 and f32"),
        ("(u > 0) ^ true", "Use `!=`"),
        ("vec2(u) == u", "one shape"),
        ("vec2(f) + vec3(f)", "vec2<f32> and vec3<f32>"),
        ("mat2x3f() * vec3(f)", "mat2x3<f32> and vec3<f32>"),
        ("mat2x2f() / f", "`/` does not work"),
        ("array(f) + array(f)", "array<f32, 1>"),
        ("u << i", "has to be u32, but is i32"),
        ("vec3f(f, f)", "takes 3 components, but got 2"),
        ("vec2f(u, u)", "Convert it with `f32(...)`"),
        ("vec2(u, f)", "cannot be made of (u32, f32)"),
        ("f32(vec2(f))", "cannot be converted"),
        ("mat2x2(i, i, i, i)", "holds floats"),
        ("mat2x2f(vec2(f), f, f)", "a column"),
        ("array(u, f)", "of one type"),
        ("array<u32, 2>(u)", "takes 2 arguments, but got 1"),
        ("array()", "no argument"),
        ("bitcast<vec2u>(f)", "32 bits and the other 64"),
        ("bitcast<u32>(true)", "does not work on bool"),
    ],
)
def test_operands_that_do_not_fit_are_named(expression, words):
    assert words in complaint_about(expression)
