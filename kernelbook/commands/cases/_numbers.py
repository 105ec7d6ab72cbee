"""Python's arithmetic at each width."""

import numpy as np

import kernelbook as kb
from kernelbook import Array
from kernelbook.commands.cases._case import case, expect, random
from kernelbook.lang import (
    Rng,
    atan2,
    bitcast,
    cos,
    exp,
    f16,
    f32,
    f64,
    floor,
    i8,
    i16,
    i32,
    i64,
    index,
    isinf,
    isnan,
    log,
    sin,
    sqrt,
    tanh,
    u8,
    u32,
)  # fmt: skip

_COUNT = 203


@kb.kernel
def _integer_operations(x, y, out):
    i = index()
    a, b = x[i], y[i]
    out[0, i] = a + b
    out[1, i] = a * b
    out[2, i] = a // b
    out[3, i] = a % b
    out[4, i] = a << (b & 127)
    out[5, i] = a >> (b & 127)
    out[6, i] = (a ^ ~b) | (a & 5)
    out[7, i] = min(a, b) - max(a, b)


def _check_integers(dtype):
    limits, rng = np.iinfo(dtype), random()
    a, b = rng.integers(limits.min, limits.max, (2, _COUNT), dtype, endpoint=True)
    b >>= rng.integers(0, limits.bits, _COUNT).astype(dtype)
    a[:2], b[:2] = (limits.min, limits.max), ~dtype(0)
    b[b == 0] = 7
    out = np.zeros((8, _COUNT), dtype)
    _integer_operations[_COUNT](kb.array(a, dtype), kb.array(b, dtype), got := kb.array(out, dtype))
    with np.errstate(over="ignore"):
        wanted = {
            "+": a + b, "*": a * b, "//": a // b, "%": a % b, "<<": a << (b & 127),
            ">>": a >> (b & 127), "bits": (a ^ ~b) | (a & 5),
            "min and max": np.minimum(a, b) - np.maximum(a, b),
        }  # fmt: skip
    for row, (name, values) in zip(got.numpy(), wanted.items(), strict=True):
        expect(f"{np.dtype(dtype)} {name}", row, values)


@case()
def integers():
    _check_integers(i32)
    _check_integers(u32)


@case()
def small_integers():
    _check_integers(u8)
    _check_integers(i16)


@case("i64")
def long_integers():
    _check_integers(i64)


@kb.kernel
def _functions(x, out):
    i = index()
    a = x[i]
    out[0, i] = a / (a * a + 1) - floor(a)
    out[1, i] = sqrt(abs(a))
    out[2, i] = sin(a) + 2 * cos(a)
    out[3, i] = exp(a)
    out[4, i] = log(abs(a) + 0.5)
    out[5, i] = atan2(a, 0.75) + tanh(a)
    out[6, i] = a % 0.75


def _check_functions(dtype, tolerance):
    a = (np.arange(_COUNT) - 101) / 32
    out = kb.zeros((7, _COUNT), dtype)
    _functions[_COUNT](kb.array(a + 1 / 64, dtype), out)
    a += 1 / 64
    wanted = {
        "/ and floor": a / (a * a + 1) - np.floor(a), "sqrt": np.sqrt(abs(a)),
        "sin and cos": np.sin(a) + 2 * np.cos(a), "exp": np.exp(a), "log": np.log(abs(a) + 0.5),
        "atan2 and tanh": np.arctan2(a, 0.75) + np.tanh(a), "%": a % 0.75,
    }  # fmt: skip
    for row, (name, values) in zip(out.numpy(), wanted.items(), strict=True):
        expect(f"{np.dtype(dtype)} {name}", row, values, tolerance)


@case()
def floats():
    # WebGPU promises no more than 2**-11 for a sine.
    _check_functions(f32, 2e-3)


@case("f64")
def doubles():
    _check_functions(f64, 1e-12)


@kb.kernel
def _half_products(x: Array[f16], out: Array[f16]):
    out[index()] = x[index()] * 3 + 0.5


@case("f16")
def halves():
    x, out = random().uniform(1, 100, _COUNT).astype(f16), np.zeros(_COUNT, f16)
    _half_products[_COUNT](x, out)
    expect("float16 x * 3 + 0.5", out, x.astype(f64) * 3 + 0.5, 2e-3)


@kb.kernel
def _casts(x: Array[f32], odd: Array[f32], out: Array[i32, 2]):
    i = index()
    out[0, i] = i32(x[i])
    out[1, i] = bitcast(u32(x[i]), i32)
    out[2, i] = i8(x[i])
    out[3, i] = round(x[i])
    out[4, i] = bitcast(x[i], i32)
    out[5, i] = i32(isnan(odd[i])) + 2 * i32(isinf(odd[i]))


@case()
def conversions():
    x = np.float32([0, 0.5, 1.5, 2.5, -2.5, -0.99, 127.9, -300, 3e9, -3e9, 5e9, 2**31])
    odd, out = np.float32([np.nan, np.inf, -np.inf, 1] * 3), np.zeros((6, len(x)), i32)
    _casts[len(x)](x, odd, out)

    def saturated(values, dtype):
        return np.clip(values.astype(f64), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    expect("i32(x)", out[0], saturated(x, i32))
    expect("u32(x)", out[1].view(u32), saturated(x, u32))
    expect("i8(x)", out[2], saturated(x, i8))
    expect("round(x)", out[3], saturated(np.rint(x), i32))
    expect("bitcast", out[4], x.view(i32))
    expect("isnan and isinf", out[5], np.isnan(odd) + 2 * np.isinf(odd))


@kb.kernel
def _draw(out: Array[f32, 2]):
    rng = Rng(7, index())
    out[0, index()] = rng.uniform()
    out[1, index()] = rng.normal()


@case()
def random_numbers():
    out = np.zeros((2, 1024), f32)
    _draw[1024](out)
    # Four standard errors.
    expect("a uniform's quartiles", np.quantile(out[0], [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], 0.06)
    expect("a normal's mean and deviation", [out[1].mean(), out[1].std()], [0, 1], 0.125)
