"""The mathematics built-ins, in their own, `math` and NumPy spellings."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, vec3
from kernelbook.lang import (
    clamp,
    cos,
    cross,
    distance,
    dot,
    exp,
    floor,
    fract,
    index,
    length,
    mix,
    normalize,
    reflect,
    rsqrt,
    sin,
    smoothstep,
    sqrt,
    step,
)
from tests.conformance.support import floats, ints, pairs, tolerance, uniform

# Each expression is compiled into a kernel and also evaluated by Python. x and y lie in -3..3,
# `unit` in -0.9..0.9 and `positive` in 0.1..20.
EXPRESSIONS = {
    "math": """
        math.sin(x); math.cos(x); math.tan(unit); math.asin(unit); math.acos(unit); math.atan(x)
        math.atan2(y, x); math.sinh(x); math.cosh(x); math.tanh(x); math.exp(x); math.sqrt(positive)
        math.log(positive); math.log2(positive); math.log10(positive); math.pow(positive, unit)
        math.fabs(x); math.floor(x); math.ceil(x); math.trunc(x); math.hypot(x, y)
        math.pi * x + math.e - math.tau; min(x, math.inf); math.sqrt(2); math.sin(i)
    """,
    "math, less common": """
        math.asinh(x); math.acosh(positive + 1); math.atanh(unit); math.expm1(x)
        math.log1p(positive); math.log(positive, 3); math.copysign(x, y); math.fmod(x, 2.0)
        math.radians(x); math.degrees(x); math.exp2(x)
    """,
    "numpy": """
        np.sin(x); np.cos(x); np.tan(unit); np.arcsin(unit); np.arccos(unit); np.arctan(x)
        np.arctan2(y, x); np.sinh(x); np.cosh(x); np.tanh(x); np.exp(x); np.exp2(x)
        np.log(positive); np.log2(positive); np.log10(positive); np.sqrt(positive)
        np.power(positive, unit); np.abs(x); np.sign(x); np.floor(x); np.ceil(x); np.trunc(x)
        np.rint(x); np.minimum(x, y); np.maximum(x, y); np.clip(x, -1, 2); np.hypot(x, y)
        np.pi * x; np.float32(i); np.int32(x)
    """,
    "python": """
        abs(x); min(x, y); max(x, y, unit); round(x); pow(positive, y); positive ** 0.5; 2 ** x
        x ** (i % 4); x ** 2.0; (-positive) ** 3.0; 0.0 ** positive; x ** 0
    """,
}


@pytest.mark.parametrize("spelling", EXPRESSIONS)
def test_scalar_functions(backend, run_source, spelling):
    lines = EXPRESSIONS[spelling].strip().splitlines()
    expressions = [text.strip() for line in lines for text in line.split(";")]
    kernel = run_source(
        "@kb.kernel\n"
        "def evaluate(inputs: Array[vec4], out: Array[f32, 2]):\n"
        "    i = index()\n"
        "    x, y, unit, positive = inputs[i]\n"
        + "".join(f"    out[{row}, i] = {text}\n" for row, text in enumerate(expressions))
    )["evaluate"]
    inputs = uniform([-3, -3, -0.9, 0.1], [3, 3, 0.9, 20], 37, 4)
    out = floats(len(expressions), 37)
    kernel[37](inputs, out)
    scopes = [
        {"math": math, "np": np, "i": i, "x": x, "y": y, "unit": unit, "positive": positive}
        for i, (x, y, unit, positive) in enumerate(inputs.tolist())
    ]
    for text, row in zip(expressions, out, strict=True):
        expected = [eval(text, scope) for scope in scopes]
        assert_allclose(row, expected, err_msg=text, **tolerance(backend))


def test_rounding_at_halves_and_beyond_the_fraction_bits(backend):
    @kb.kernel
    def rounded(x: Array[f32], out: Array[f32, 2]):
        i = index()
        out[0, i] = round(x[i])
        out[1, i] = math.floor(x[i])
        out[2, i] = math.ceil(x[i])
        out[3, i] = math.trunc(x[i])

    sizes = [0, 0.49999997, 0.5, 1, 1.5, 2.5, 3.5, 2**23 - 0.5, 2**23 + 1, 2**30]
    x = np.array(sizes + [-size for size in sizes], np.float32)
    out = floats(4, len(x))
    rounded[len(x)](x, out)
    assert_array_equal(out, [np.rint(x), np.floor(x), np.ceil(x), np.trunc(x)])


def test_round_and_math_floor_give_integers_as_in_python(backend):
    @kb.kernel
    def look_up(x: Array[f32], out: Array[int]):
        out[round(x[0])] = math.floor(x[0])
        out[math.ceil(x[1])] = math.trunc(x[0])

    out = ints(4)
    look_up[1](np.array([2.75, 0.25], np.float32), out)
    assert out.tolist() == [0, 2, 0, 2]


def test_wide_arguments_and_the_axes_of_atan2(backend):
    @kb.kernel
    def evaluate(x: Array[f32], y: Array[f32], out: Array[f32, 2]):
        i = index()
        out[0, i] = sin(x[i])
        out[1, i] = cos(x[i])
        out[2, i] = exp(x[i])
        out[3, i] = math.tanh(x[i])
        out[4, i] = math.atan2(y[i], x[i])
        out[5, i] = math.atan2(x[i], y[i])

    x, y = pairs([-200, -80, -10 * math.pi, -1e-3, 1e-3, math.pi / 2, 50, 80], [-1, 0, 2], "f4")
    out = floats(6, len(x))
    evaluate[len(x)](x, y, out)
    x, y = x.astype(float), y.astype(float)
    expected = [np.sin(x), np.cos(x), np.exp(x), np.tanh(x), np.arctan2(y, x), np.arctan2(x, y)]
    assert_allclose(out, expected, **tolerance(backend))


def test_nan_and_infinity_outside_the_domain(backend):
    if backend.backend not in ("cpu", "cuda", "hip", "debug"):
        pytest.skip("WGSL leaves these results to the driver")

    @kb.kernel
    def evaluate(x: Array[f32], out: Array[f32, 2]):
        i = index()
        out[0, i] = sqrt(x[i])
        out[1, i] = math.log(x[i])
        out[2, i] = exp(x[i] * 1000)
        out[3, i] = sin(x[i])
        out[4, i] = 1 / x[i]
        out[5, i] = float(x[i] != x[i])
        out[6, i] = float(not x[i] < 0)

    x, out = np.array([-1, 0, 1, np.inf, -np.inf, np.nan], np.float32), floats(7, 6)
    evaluate[6](x, out)
    with np.errstate(all="ignore"):
        expected = [np.sqrt(x), np.log(x), np.exp(x * 1000), np.sin(x), 1 / x, x != x, ~(x < 0)]
    assert_allclose(out, expected, **tolerance(backend))


def test_nan_and_infinity_in_memory_are_recognised(backend):
    @kb.kernel
    def classify(x: Array[f32], out: Array[int, 2]):
        i = index()
        out[0, i] = int(math.isnan(x[i]))
        out[1, i] = int(math.isinf(x[i]))
        out[2, i] = int(np.isfinite(x[i]))

    x, out = np.array([0, -3e38, np.inf, -np.inf, np.nan], np.float32), ints(3, 5)
    classify[5](x, out)
    assert_array_equal(out, [np.isnan(x), np.isinf(x), np.isfinite(x)])


@pytest.mark.parametrize(("element", "shape"), [(f32, (33,)), (vec3, (33, 3))], ids=["f32", "vec3"])
def test_shader_functions_work_by_component(backend, element, shape):
    @kb.kernel
    def evaluate(x: Array[element], y: Array[element], out: Array[element, 2]):
        i = index()
        a, b = x[i], y[i]
        out[0, i] = mix(a, b, 0.25)
        out[1, i] = mix(1, a, b)
        out[2, i] = clamp(a, -1, 0.5)
        out[3, i] = smoothstep(-1, 2, a)
        out[4, i] = fract(a)
        out[5, i] = step(b, a)
        out[6, i] = floor(a)
        out[7, i] = sin(a) + sqrt(abs(b))

    a, b, out = uniform(-3, 3, *shape), uniform(-1, 2, *shape, seed=1), floats(8, *shape)
    evaluate[33](a, b, out)
    t = np.clip((a + 1) / 3, 0, 1)
    expected = [0.75 * a + 0.25 * b, 1 - b + a * b, np.clip(a, -1, 0.5), t * t * (3 - 2 * t)]
    expected += [a - np.floor(a), a >= b, np.floor(a), np.sin(a) + np.sqrt(abs(b))]
    assert_allclose(out, expected, **tolerance(backend))


def test_geometry(backend):
    @kb.kernel
    def evaluate(x: Array[vec3], y: Array[vec3], out: Array[vec3, 2]):
        i = index()
        a, b = x[i], y[i]
        out[0, i] = cross(a, b)
        out[1, i] = normalize(b)
        out[2, i] = reflect(a, normalize(b))
        out[3, i] = vec3(dot(a, b), length(a), distance(a, b))

    a, b, out = uniform(-2, 2, 33, 3), uniform(-2, 2, 33, 3, seed=1), floats(4, 33, 3)
    evaluate[33](a, b, out)
    normal = b / np.linalg.norm(b, axis=1, keepdims=True)
    reflected = a - 2 * (a * normal).sum(1, keepdims=True) * normal
    scalars = [(a * b).sum(1), np.linalg.norm(a, axis=1), np.linalg.norm(a - b, axis=1)]
    assert_allclose(out, [np.cross(a, b), normal, reflected, np.transpose(scalars)], atol=1e-4)


def test_fast_math_stays_close(backend):
    @kb.kernel(fast_math=True)
    def wave(x: Array[f32], out: Array[f32]):
        i = index()
        out[i] = sin(x[i]) * exp(-x[i] * x[i]) / sqrt(1 + x[i] * x[i])

    x, out = uniform(-3, 3, 100), floats(100)
    wave[100](x, out)
    assert_allclose(out, np.sin(x) * np.exp(-x * x) / np.sqrt(1 + x * x), atol=1e-3)


@pytest.mark.parametrize("rows", [20, 200])
def test_fast_reciprocal_roots_keep_nearly_all_their_bits(backend, rows):
    @kb.kernel(fast_math=True)
    def roots(x: Array[f32, 2], out: Array[f32, 3]):
        i = index()
        for k in range(x.shape[1]):
            out[0, i, k], out[1, i, k] = rsqrt(x[i, k]), 3 / sqrt(x[i, k])

    x, out = 10 ** uniform(-30, 30, rows, 5), floats(2, rows, 5)
    roots[rows](x, out)
    assert_allclose(out, np.multiply.outer([1, 3], x.astype(float) ** -0.5), rtol=1e-6)
