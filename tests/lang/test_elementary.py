"""The elementary functions, run as kernels on the cpu backend, against a wider reference."""

import functools
import math

import numpy as np
import pytest

import kernelbook as kb
import kernelbook.lang
from kernelbook import Array
from kernelbook.lang import index

# The largest error allowed, in ulp, for f32 and f64.
BOUNDS = {
    "sin": (2, 2),
    "cos": (2, 2),
    "tan": (2.5, 2.5),
    "asin": (2, 2),
    "acos": (1.5, 1.5),
    "atan": (2, 2),
    "atan2": (2, 2),
    "sinh": (2, 2),
    "cosh": (2, 2),
    "tanh": (1.5, 1.5),
    "asinh": (2, 2),
    "acosh": (2.5, 2.5),
    "atanh": (2, 2),
    "exp": (1.5, 1.5),
    "exp2": (1.5, 1.5),
    "expm1": (2, 2),
    "log": (1.5, 1.5),
    "log2": (1.5, 1.5),
    "log10": (2, 2),
    "log1p": (1.5, 1.5),
    "pow": (1, 1.5),
    "cbrt": (1, 1),
    "hypot": (1.5, 1.5),
    "erf": (1.5, 1.5),
    "erfc": (3.5, 3.5),
    "fmod": (0, 0),
}
FAST_BOUND = 5  # for every function, on moderate arguments

BINARY = {"atan2", "pow", "hypot", "fmod"}
NUMPY_NAMES = {"pow": "power"} | {name: "arc" + name[1:] for name in BOUNDS if name.startswith("a")}
LONG_DOUBLE_IS_WIDER = np.finfo(np.longdouble).nmant > 52

each_function = pytest.mark.parametrize("name", BOUNDS)
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["f32", "f64"])


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@functools.cache
def make_kernel(name, dtype, fast_math):
    function = getattr(kernelbook.lang, name)

    def unary(out: Array[dtype], x: Array[dtype]):
        out[index()] = function(x[index()])

    def binary(out: Array[dtype], x: Array[dtype], y: Array[dtype]):
        out[index()] = function(x[index()], y[index()])

    return kb.kernel(fast_math=fast_math)(binary if name in BINARY else unary)


def run(name, *arguments, fast_math=False):
    out = np.empty_like(arguments[0])
    with kb.use("cpu"):
        make_kernel(name, out.dtype.type, fast_math)[len(out)](out, *arguments)
    return out


def reference(name, *arguments):
    if name in ("erf", "erfc"):
        return np.array([getattr(math, name)(x) for x in arguments[0].tolist()])
    wide = np.float64 if arguments[0].dtype == np.float32 else np.longdouble
    return getattr(np, NUMPY_NAMES.get(name, name))(*(x.astype(wide) for x in arguments))


def bound(name, dtype):
    single, double = BOUNDS[name]
    if dtype == np.float32:
        return single
    # Where the reference is only an f64, its own error counts too.
    if name in ("erf", "erfc"):
        return double + 3
    return double if LONG_DOUBLE_IS_WIDER or name == "fmod" else double + 1


def ulp_errors(got, exact):
    """Infinite for a wrong sign (of a zero too), and for a missing or needless NaN or infinity."""
    info = np.finfo(got.dtype)
    rounded = exact.astype(got.dtype)
    exponent = np.frexp(np.maximum(abs(exact), info.tiny))[1]
    errors = np.ldexp(abs(got - exact), info.nmant + 1 - exponent)
    errors[np.isnan(errors)] = np.inf
    errors[np.isinf(rounded) & (got == rounded)] = 0
    errors[np.signbit(got) != np.signbit(rounded)] = np.inf
    errors[np.isnan(got) & np.isnan(rounded)] = 0
    return errors


def check(name, arguments, limit, fast_math=False):
    got = run(name, *arguments, fast_math=fast_math)
    exact = reference(name, *arguments)
    errors = ulp_errors(got, exact)
    worst = errors.argmax()
    call = f"{name}({', '.join(repr(x[worst]) for x in arguments)})"
    assert errors[worst] <= limit, f"{call} gave {got[worst]!r}, not {exact[worst]!r}"


def random_bits(rng, dtype, count):
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.where(np.isnan(values), dtype(np.nan), values)  # libraries differ on signalling NaN


def dense(rng, dtype, count):
    """Around 0 and 1, and out to where each type's exp and erfc overflow and underflow."""
    parts = [rng.uniform(-reach, reach, count) for reach in (0.01, 1, 3, 11, 28, 160, 1100, 1e5)]
    parts.append(1 + rng.uniform(-1, 1, count) * 2.0 ** rng.uniform(-53, 0, count))
    parts.append(rng.uniform(-1, 1, count) * 2.0 ** rng.uniform(-60, 64, count))
    return rng.permutation(np.concatenate(parts)).astype(dtype)


def specials(dtype):
    info = np.finfo(dtype)
    extremes = [info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan]
    last_odd = 2.0 ** (info.nmant + 1) - 1
    values = np.array([0, 0.5, 1, 1.5, 2, 3, np.pi / 2, np.pi, last_odd, *extremes], dtype)
    values = np.concatenate(
        [values, np.nextafter(values, dtype(0)), np.nextafter(values, dtype(4))]
    )
    return np.concatenate([values, -values])


@each_type
@each_function
@pytest.mark.parametrize(("sample", "count"), [(random_bits, 20_000), (dense, 4_000)])
def test_error_is_within_its_bound(name, dtype, sample, count):
    rng = np.random.default_rng(1)
    arguments = [sample(rng, dtype, count) for _ in range(2 if name in BINARY else 1)]
    check(name, arguments, bound(name, dtype))


@each_type
@each_function
def test_special_values(name, dtype):
    x = specials(dtype)
    arguments = [np.repeat(x, len(x)), np.tile(x, len(x))] if name in BINARY else [x]
    check(name, arguments, bound(name, dtype))


@each_type
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_arguments_near_multiples_of_half_pi(name, dtype):
    multiples = np.rint(2.0 ** np.linspace(0, 50, 20_000)) * (np.pi / 2)
    nearest_of_all = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]  # in f32 and in f64
    check(name, [np.append(multiples, nearest_of_all).astype(dtype)], bound(name, dtype))


@each_type
def test_pow_over_the_whole_range_of_results(dtype):
    rng = np.random.default_rng(2)
    info = np.finfo(dtype)
    x = rng.uniform(0.5, 2, 20_000).astype(dtype)
    y = (rng.uniform(info.minexp - info.nmant, info.maxexp, len(x)) / np.log2(x)).astype(dtype)
    check("pow", [x, y], bound("pow", dtype))
    check("pow", [-x, np.rint(y)], bound("pow", dtype))


@each_type
def test_exact_results_are_exact(dtype):
    def same(name, expected, *arguments):
        got = run(name, *(np.array(x, dtype) for x in arguments))
        np.testing.assert_array_equal(got, np.array(expected, dtype), err_msg=name)

    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp, dtype=np.int32)
    twos = np.ldexp(1.0, exponents)
    same("exp2", twos, exponents)
    same("log2", exponents, twos)
    same("pow", twos, np.full(len(twos), 2), exponents)

    digits = range(11 if dtype == np.float32 else 23)
    same("log10", digits, [float(10**n) for n in digits])

    roots = np.arange(-255, 256)
    same("cbrt", roots, roots**3)
    same("hypot", 5 * abs(roots), 3 * roots, 4 * roots)
    for power in range(4):
        same("pow", roots**power, roots, np.full(len(roots), power))
    same("pow", abs(roots), roots**2, np.full(len(roots), 0.5))

    for name in ("exp", "cos", "cosh", "erfc"):
        same(name, [1], [0])
    same("sin", [1], [np.pi / 2])
    same("asin", [np.pi / 2], [1])
    same("acos", [0, np.pi / 2, np.pi], [1, 0, -1])
    same("atan", [np.pi / 4, np.pi / 2], [1, np.inf])
    same("atan2", [np.pi / 4, np.pi / 2, np.pi, 3 * np.pi / 4], [1, 1, 0, 1], [1, 0, -1, -1])


@each_type
@pytest.mark.parametrize("name", ["sin", "cos", "exp", "exp2", "log", "log2", "pow", "hypot"])
def test_fast_math_on_moderate_arguments(name, dtype):
    rng = np.random.default_rng(3)
    arguments = [rng.uniform(0 if name in ("log", "log2", "pow") else -50, 50, 20_000)]
    if name in BINARY:
        arguments.append(rng.uniform(-5, 5, 20_000))
    check(name, [x.astype(dtype) for x in arguments], FAST_BOUND, fast_math=True)


def test_fast_math_keeps_everyday_edges():
    def fast(name, *arguments):
        return run(name, *(np.array(x, np.float32) for x in arguments), fast_math=True).tolist()

    assert fast("exp", [0, -200, -1e30]) == [1, 0, 0]
    assert fast("pow", [0, -2, 0.01], [0.45, 3, 500]) == [0, -8, 0]
    assert fast("cos", [0]) == [1]
    assert max(fast("sin", np.linspace(1.57, 1.572, 20_000))) == 1
