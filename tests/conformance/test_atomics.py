"""Every atomic on every type, in global and in shared memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f16, f32, f64, i16, i32, i64, u8, u32, u64, vec3
from kernelbook.lang import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_sub,
    atomic_xor,
    barrier,
    index,
    local_index,
    shared,
)
from tests.conformance.launching import INTEGERS, has, require, runs
from tests.conformance.support import floats, ints, ramp

ARITHMETIC = {atomic_add: np.add, atomic_sub: np.subtract, atomic_min: np.fmin, atomic_max: np.fmax}
BITWISE = {atomic_and: np.bitwise_and, atomic_or: np.bitwise_or, atomic_xor: np.bitwise_xor}
TYPES = [i32, u32, f32, i64, u64, f64]
THREADS = 96


def require_atomics(device, T):
    require(device, T, *["atomics64"] * (np.dtype(T).itemsize == 8))


def values(T, *shape):
    """Integers over the whole range; floats whose sums are exact in any order."""
    rng = np.random.default_rng(len(shape))
    if T in INTEGERS:
        return rng.integers(np.iinfo(T).min, np.iinfo(T).max, shape, T)
    return (rng.integers(-4000, 4000, shape) / 4).astype(T)


def in_global_memory(work, cells, x, old):
    work(cells, x, old)


def in_shared_memory(work, cells, x, old):
    tile, lane = shared(cells.dtype, (8, THREADS)), local_index()
    for k in range(len(cells)):
        tile[k, lane] = cells[k, lane]
    barrier()
    work(tile, x, old)
    barrier()
    for k in range(len(cells)):
        cells[k, lane] = tile[k, lane]


def launches(T, space, work, cells, x):
    @kb.kernel(group=THREADS)
    def apply(cells: Array[T, 2], x: Array[T], old: Array[T, 2]):
        space(work, cells, x, old)

    return runs(apply, THREADS, cells, x, np.zeros_like(cells))


@pytest.mark.parametrize("space", [in_global_memory, in_shared_memory])
@pytest.mark.parametrize("T", TYPES)
def test_updates(backend, T, space):
    require_atomics(backend, T)
    table = ARITHMETIC | (BITWISE if T in INTEGERS else {})
    atomics = tuple(table)

    def work(cells, x, old):
        i = index()
        for k, atomic in enumerate(atomics):
            # Most threads contend for three cells. The rest have one each, so they know its past.
            if i % 7 != 0:
                old[k, i] = atomic(cells, (k, i % 3 if i < 80 else i), x[i])

    start, x = values(T, len(table), THREADS), values(T, THREADS)
    i = np.flatnonzero(np.arange(THREADS) % 7)
    want = start.copy()
    for row, ufunc in zip(want, table.values(), strict=True):
        ufunc.at(row, np.where(i < 80, i % 3, i), x[i])
    for cells, _, old in launches(T, space, work, start, x):
        assert_array_equal(cells, want)
        assert_array_equal(old[:, i[i >= 80]], start[:, i[i >= 80]])


@pytest.mark.parametrize("space", [in_global_memory, in_shared_memory])
@pytest.mark.parametrize("T", TYPES)
def test_old_values_form_one_history(backend, T, space):
    require_atomics(backend, T)

    def work(cells, x, old):
        i = index()
        old[0, i] = atomic_add(cells[0], 0, 1)
        old[1, i] = atomic_exchange(cells[1], 0, x[i])
        old[2, i] = atomic_cas(cells[2], 0, 0, x[i])
        seen = cells.dtype(0)
        while True:
            found = atomic_cas(cells[3], 0, seen, seen + 2)
            if found == seen:
                break
            seen = found
        old[3, i] = seen

    x = values(T, THREADS)
    assert x.all()
    for cells, _, old in launches(T, space, work, np.zeros((4, THREADS), T), x):
        assert_array_equal(np.sort(old[0]), np.arange(THREADS))
        assert_array_equal(np.sort([*old[1], cells[1, 0]]), np.sort([*x, T(0)]))
        (winner,) = np.flatnonzero(old[2] == 0)
        assert_array_equal([*np.delete(old[2], winner), cells[2, 0]], x[winner])
        assert_array_equal(np.sort(old[3]), 2 * np.arange(THREADS))
        assert_array_equal(cells[[0, 3], 0], [THREADS, 2 * THREADS])


@pytest.mark.large
@pytest.mark.parametrize("T", TYPES)
def test_no_update_is_lost_among_many_groups(backend, T):
    require_atomics(backend, T)

    @kb.kernel
    def count(total: Array[T], bins: Array[T]):
        atomic_add(total, 0, 1)
        atomic_add(bins, index() % 61, 2)

    n = 20_011
    for total, bins in runs(count, n, np.zeros(1, T), np.zeros(61, T)):
        assert total[0] == n
        assert_array_equal(bins, 2 * np.bincount(np.arange(n) % 61))


def test_vectors_and_their_components(backend):
    @kb.kernel
    def splat(points: Array[vec3], sums: Array[vec3], highest: Array[vec3]):
        i = index()
        atomic_add(sums, i % 2, points[i])
        atomic_max(highest, (-1, i % 3), points[i].x)

    points = ramp(50, 3)
    for _, sums, highest in runs(splat, 50, points, floats(2, 3), floats(1, 3)):
        assert_array_equal(sums, [points[::2].sum(0), points[1::2].sum(0)])
        assert_array_equal(highest[0], [points[k::3, 0].max() for k in range(3)])


def test_an_atomic_runs_only_where_python_would_run_it(backend):
    @kb.kernel
    def compact(x: Array[i32], count: Array[i32], out: Array[i32]):
        value = x[index()]
        if value % 3 == 0 and atomic_add(count, 0, 1) >= 0:
            out[atomic_add(count, 1, 1)] += value

    for _, count, out in runs(compact, 100, ramp(100, dtype=i32), ints(2), ints(34)):
        assert_array_equal(count, 34)
        assert_array_equal(np.sort(out), np.arange(0, 100, 3))


def test_the_index_is_checked(backend):
    @kb.kernel
    def count(bins: Array[f32]):
        atomic_add(bins, index(), 1)

    whole = floats(8)
    with pytest.raises(IndexError, match="bins"):
        count[5](whole[:4])
    assert not whole[4:].any()


def test_64_bit_atomics_work_or_are_refused(backend):
    @kb.kernel
    def count(total: Array[i64]):
        atomic_add(total, 0, 2**40)

    total = np.zeros(1, i64)
    if has(backend, i64, "atomics64"):
        count[3](total)
        assert total[0] == 3 * 2**40
    else:
        with pytest.raises(kb.Unsupported, match="64-bit"):
            count[3](total)


@pytest.mark.parametrize(
    "atomic, T", [(atomic_add, u8), (atomic_max, i16), (atomic_add, f16), (atomic_or, f32)]
)
def test_types_without_atomics_are_refused(atomic, T):
    @kb.kernel
    def count(total: Array[T]):
        atomic(total, 0, 1)

    with pytest.raises(kb.CompileError, match="i32"):
        count.source("ir")
