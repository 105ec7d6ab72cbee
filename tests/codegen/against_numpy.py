"""Runs the samples on cpu and prints the lanes that it used.

It is a program because a process chooses its instruction set once.
"""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook.backends._jit import processor
from tests.codegen import samples

COUNT = 1003  # No multiple of any number of lanes.
rng = np.random.default_rng(0)


def check_arithmetic():
    x, y = rng.integers(-1000, 1000, (2, COUNT)).astype(np.float32)
    expected = 3 * x + y
    samples.saxpy[COUNT](3.0, x, y)
    assert_array_equal(y, expected)


def check_divergent_loops():
    n, expected = np.arange(1, COUNT + 1), np.zeros(COUNT, np.int32)
    while (going := n != 1).any():
        n = np.where(going, np.where(n % 2, 3 * n + 1, n // 2), 1)
        expected += going
    steps = np.zeros(COUNT, np.int32)
    samples.collatz[COUNT](steps)
    assert_array_equal(steps, expected)


def check_mathematics():
    x = rng.uniform(-10, 10, (37, 53)).astype(np.float32)
    out, exact = np.zeros_like(x), x.astype(np.float64)
    samples.waves[x.shape](x, out)
    assert_allclose(out, np.sin(exact) * np.exp(-exact / 8), rtol=1e-5, atol=1e-6)


def check_gathers_and_masked_scatters():
    source, order = rng.integers(0, 256, COUNT, np.uint8), rng.permutation(COUNT)
    gathered, scattered = np.zeros_like(source), np.ones_like(source)
    samples.permute[COUNT](source, order, gathered, scattered)
    assert_array_equal(gathered, source[order])
    assert_array_equal(scattered[order], np.where(source > 100, source, 1))


def check_atomics():
    x = rng.integers(-500, 500, COUNT, np.int32)
    counts, sums, largest = np.zeros(7, np.uint32), np.zeros(7, np.float32), np.zeros(1, np.int32)
    samples.histogram[COUNT](x, counts, sums, largest)
    assert_array_equal(counts, np.bincount(x % 7))
    assert_array_equal(sums, np.bincount(x % 7, weights=x))
    assert largest[0] == x.max()


def check_barriers():
    x, sums = rng.integers(-1000, 1000, (5, 64), np.int32), np.zeros(5, np.int32)
    samples.group_sums[x.size](x.ravel(), sums)
    assert_array_equal(sums, x.sum(axis=1))


def check_other_widths():
    if "f16" not in kb.device("cpu").features:
        return
    halves = rng.uniform(-100, 100, COUNT).astype(np.float16)
    longs, out = rng.integers(-(2**60), 2**60, COUNT), np.zeros(COUNT)
    expected, doubled = halves.astype(np.float64) * (longs >> 20), halves * 2
    samples.mixed_widths[COUNT](halves, longs, out)
    assert_array_equal(out, expected)
    assert_array_equal(halves, doubled)


def check_a_fault():
    try:
        samples.saxpy[COUNT + 1](1.0, np.zeros(COUNT, np.float32), np.zeros(COUNT, np.float32))
    except IndexError as error:
        assert f"thread {COUNT}" in str(error)
    else:
        raise AssertionError("an index out of range went unnoticed")


if __name__ == "__main__":
    with kb.use("cpu"):
        for name, check in list(globals().items()):
            if name.startswith("check_"):
                check()
    print(processor().machine.lanes, processor().machine.mask_registers)
