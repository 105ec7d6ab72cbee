"""`Rng` gives one stream everywhere, and `sample` interpolates between pixel centres."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, Const, Rng, f32, i32, u8, u32, vec2, vec4
from kernelbook.lang import index, sample
from tests.conformance.launching import runs
from tests.conformance.support import U32_MAX, floats, uniform


def threefry(key0, key1, counter0, counter1=0, rounds=13):
    """Threefry-2x32, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"."""
    key0, key1, a, b = (
        np.atleast_1d(word).astype(u32) for word in (key0, key1, counter0, counter1)
    )
    keys = key0, key1, key0 ^ key1 ^ u32(0x1BD11BDA)
    a, b = a + key0, b + key1
    for number in range(rounds):
        bits = (13, 15, 26, 6, 17, 29, 16, 24)[number % 8]
        a = a + b
        b = (b << bits | b >> 32 - bits) ^ a
        if number % 4 == 3:
            n = number // 4 + 1
            a, b = a + keys[n % 3], b + keys[(n + 1) % 3] + u32(n)
    return a, b


def test_the_reference_gives_random123s_known_answers():
    assert_array_equal(threefry(0, 0, 0), [[0x9D1C5EC6], [0x8BD50731]])
    assert_array_equal(threefry(0, 0, 0, rounds=20), [[0x6B200159], [0x99BA4EFE]])


def draw(rng):
    return rng.bits()


@pytest.mark.parametrize("seed", [0, 12345, U32_MAX])
def test_the_stream_is_threefry(backend, seed):
    @kb.kernel
    def generate(seed: u32, bits: Array[u32, 2], reals: Array[f32, 2]):
        i = index()
        rng = Rng(seed, i)
        copy = rng
        bits[i, 0], bits[i, 1], bits[i, 2] = rng.bits(), draw(rng), copy.bits()
        reals[i, 0], reals[i, 1], reals[i, 2] = rng.uniform(), rng.uniform(-2, 6), rng.normal(1, 2)
        for _ in range(i % 3):
            draw(rng)
        bits[i, 3] = rng.bits()

    i = np.arange(50)
    words = [threefry(seed, i, counter)[0] for counter in (0, 1, 0, 5 + i % 3, 2, 3)]
    a, b = threefry(seed, i, 4)
    normal = np.sqrt(-2 * np.log((a + 0.5) / 2**32)) * -np.cos(2 * np.pi * (b >> 8) / 2**24)
    for bits, reals in runs(generate, 50, seed, np.zeros((50, 4), u32), floats(50, 3)):
        assert_array_equal(bits.T, words[:4])
        assert_array_equal(reals[:, 0], (words[4] >> 8) / 2**24)
        assert_allclose(reals[:, 1], (words[5] >> 8) / 2**21 - 2, atol=1e-6)
        assert_allclose(reals[:, 2], 1 + 2 * normal, atol=5e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [0, U32_MAX, u32(U32_MAX - 1), i32(-5)])
def test_the_host_draws_the_same_stream_without_warnings(seed):
    rng = Rng(seed, U32_MAX, U32_MAX)
    assert [rng.bits(), rng.bits()] == list(threefry(seed, U32_MAX, [U32_MAX, 0])[0])
    assert rng.uniform() == (threefry(seed, U32_MAX, 1)[0] >> 8) / 2**24
    assert abs(rng.normal()) < 7


def test_generators_kept_in_an_array_carry_on(backend):
    @kb.kernel
    def advance(states: Array[Rng], out: Array[u32]):
        out[index()] = states[index()].bits()

    states, out = kb.array([Rng(7, stream) for stream in range(5)]), kb.zeros(5, dtype=u32)
    for counter in range(3):
        advance[5](states, out)
        assert_array_equal(out.numpy(), threefry(7, np.arange(5), counter)[0])


@pytest.mark.large
def test_statistics(backend):
    @kb.kernel
    def generate(seed: i32, flat: Array[f32, 2], bell: Array[f32, 2]):
        i = index()
        rng = Rng(seed, i)
        for k in range(flat.shape[1]):
            flat[i, k], bell[i, k] = rng.uniform(), rng.normal()

    flat, bell = floats(2, 4096, 64)
    generate[4096](1, flat, bell)
    error = 5 / math.sqrt(flat.size)
    assert 0 <= flat.min() <= flat.max() < 1
    counts = np.histogram(flat, 256, (0, 1))[0]
    assert 170 < ((counts - 1024) ** 2 / 1024).sum() < 360
    assert_allclose([bell.mean(), bell.std(), (bell**4).mean() / 10], [0, 1, 0.3], atol=error)
    for a, b in ((flat[1:], flat[:-1]), (flat[:, 1:], flat[:, :-1]), (flat, bell)):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < error


def bilinear(image, uv, wrap):
    total = 0
    y, x = uv[1] * image.shape[0] - 0.5, uv[0] * image.shape[1] - 0.5
    mode = "wrap" if wrap else "clip"
    for row in (math.floor(y), math.floor(y) + 1):
        for column in (math.floor(x), math.floor(x) + 1):
            pixel = image.take(row, 0, mode=mode).take(column, 0, mode=mode)
            total = total + pixel * (1 - abs(y - row)) * (1 - abs(x - column))
    return total


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("T, Out, shape", [(vec4, vec4, (3, 5, 4)), (u8, f32, (1, 4))])
def test_sample(backend, wrap, T, Out, shape):
    @kb.kernel
    def look(image: Array[T, 2], uv: Array[vec2], out: Array[Out], wrap: Const[bool]):
        out[index()] = sample(image, uv[index()], wrap)

    image = uniform(0, 255, *shape).astype(u8 if T is u8 else f32)
    uv = np.concatenate([uniform(-1.5, 2.5, 60, 2), [(0, 0), (1, 1), (0.1, 0.5)]], dtype=f32)
    want = np.array([bilinear(image, point, wrap) for point in uv.tolist()], f32)
    for *_, out in runs(look, len(uv), image, uv, np.zeros_like(want), wrap):
        assert_allclose(out, want, atol=1e-3)
    # Whatever it gives for these, it reads nothing outside the image.
    look[2](image, np.array([(np.nan, np.inf), (-np.inf, 1e30)], f32), want, wrap)
