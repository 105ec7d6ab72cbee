"""Abstract numbers, and what a const-expression may not do."""

import numpy as np
import pytest

from tests.wgsl.expressions import (
    agree,
    as_constants,
    assert_same,
    at_run_time,
    complaint_about,
    floats,
    integers,
    lines,
    translating,
)

ABSTRACT = lines("""
    7 / 2; -7 / 2; -7 % 2; 7 / 2.0; 7.5 % 2; -7.5 % 2; (1 << 40) >> 38; -8 >> 1; ~5; (6 & 3) | 8
    3000000000 * 3 / 1000000000; 1e100 / 1e99; 16777217.0 - 16777216; 16777217f - 16777216
    2147483647i + 1; 0u - 1; 65536u * 65536; -1i << 4; (-2147483647i - 1) / -1; u32(1 << 31)
    i32(0xFFFFFFFFu); u32(-1i); u32(-1.5); i32(2.9); f32(true); bool(0.5); 1 < 1.5; 3 == 3.0
    vec2(1, 2.5).x / 2; vec2(1, 2).x / 2; vec2().x; array(1, 2.0)[0] / 2; array(1u, 2)[1] - 3
    (mat2x2(1, 2, 3, 4) * vec2(1, 2)).y; max(1, 2.5); min(7, 9) / 2; sqrt(49) / 2; abs(-3) / 2
    select(1, 3, a.x < 0) / 2; select(1, 3.0, true) / 2; dot(vec2(1, 2), vec2(3, 4)) / 2; sign(-3)
    1 << u32(a.x > 0); countOneBits(-1); frexp(12.0).exp; modf(2.5).fract; bitcast<u32>(1.0)
    bitcast<i32>(0xFFFFFFFF); bitcast<u32>(-2); 0x1.8p1; floor(7) / 2; clamp(9, 0, 5) / 2
""")


@translating
def test_abstract_numbers_agree_with_wgpu(backend):
    agree(tuple(f"f64({expression})" for expression in ABSTRACT), floats()[:4], "f64", 1e-12)


def test_abstract_numbers_have_64_bits():
    expected = {
        "9223372036854775807 / 4294967296": 2**31 - 1,
        "u32(1e20)": 2**32 - 1,
        "f32(9007199791611905)": 2**53 + 2**30,  # By way of a double it would be rounded down.
        "frexp(1e300).exp": 997,
        "ldexp(1.0, 900) / 0x1p890": 1024,
        "-1 >> 70": -1,
    }
    found = as_constants(tuple(f"i64({key})" for key in expected), floats()[:1], "i64")
    assert [values[0, 0] for values in found.values()] == list(expected.values())


@translating
def test_what_wgpu_lets_pass_is_not_refused(backend):
    rows = integers("i32")[:4]
    expected = {
        "a / 0 == a": 1,
        "a % 0": 0,
        "bitcast<f32>(0x7f800000)": np.inf,
        "unpack2x16float(0xfc00).x": -np.inf,
        "ldexp(1f, 200)": np.inf,
        "quantizeToF16(1e6)": np.inf,
        "1 / f32(a.x & 0)": np.inf,
    }
    assert_same(at_run_time(tuple(expected), rows, "f32"), expected)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("1 / 0", "divides by zero"),
        ("vec2(1u) % vec2(1, 0)", "divides by zero"),
        ("1.0 / 0", "divides by zero"),
        ("9223372036854775807 + 1", "overflows the 64 bits"),
        ("dot(vec2(1 << 62), vec2(2))", "overflows the 64 bits"),
        ("1 << 64", "overflows"),
        ("1i << 31", "overflows i32"),
        ("u >> 32", "too far for u32"),
        ("1e38f * 10", "has to be finite"),
        ("sqrt(-1)", "`sqrt` gives nan"),
        ("3e38 + 3e38", "does not fit in f32"),
        ("4294967295", "does not fit in i32"),
        ("u + -1", "-1 does not fit in u32"),
        ("u32(-1)", "It holds 0 to 4294967295"),
        ("f16(1e6)", "does not fit in f16"),
    ],
)
def test_a_constant_that_has_no_value_is_an_error(expression, words):
    assert words in complaint_about(expression)
