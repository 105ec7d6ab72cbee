"""On cpu, each worker adds to its own copy of an array that a kernel only adds to."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, f64, i32, i64
from kernelbook.backends.cpu import _pool
from kernelbook.lang import atomic_add, index
from kernelbook.runtime._scope import scoped

COUNT = 1 << 18
KEYS = np.random.default_rng(0).integers(1, 1000, size=COUNT, dtype=np.int32)
COUNTS = np.bincount(KEYS, minlength=1001)


@pytest.fixture(autouse=True)
def steps(monkeypatch):
    """The functions of each launch that was prepared, which has three workers."""
    seen, prepare = [], _pool.Jobs.__init__

    def noting(jobs, pool, library, shares, *rest):
        seen.append([share.function for share in shares])
        prepare(jobs, pool, library, shares, *rest)

    monkeypatch.setattr(_pool.Jobs, "__init__", noting)
    with kb.use("cpu"), scoped(threads=3):
        yield seen


def count(keys: Array[i32], bins, total: Array[i64]):
    atomic_add(bins, keys[index()], 1)
    atomic_add(total, 0, keys[index()])


@pytest.mark.parametrize("T", [i32, f32, f64])
def test_sums_arrive_and_nothing_else_changes(steps, T):
    def typed(keys: Array[i32], bins: Array[T], total: Array[i64]):
        count(keys, bins, total)

    before = np.full(2002, -0.0).astype(T)
    before[1::2] = 7
    whole, total = kb.array(before, dtype=T), np.array([5], i64)
    for _ in range(2):
        kb.kernel(typed)[COUNT](KEYS, whole[::2], total)
    before[2:2000:2] += 2 * COUNTS[1:1000].astype(T)
    assert whole.numpy().tobytes() == before.tobytes()
    assert total[0] == 5 + 2 * KEYS.sum()
    assert ["clear_copies", "kernel", "add_copies"] in steps


@pytest.mark.parametrize(("threads", "size"), [(1, 1001), (3, 1 << 20)])
def test_one_worker_or_a_large_array_needs_no_copy(steps, threads, size):
    def only_bins(keys: Array[i32], bins: Array[i32]):
        atomic_add(bins, keys[index()], 1)

    bins = np.zeros(size, i32)
    with scoped(threads=threads):
        kb.kernel(only_bins)[COUNT](KEYS, bins)
    assert_array_equal(bins, np.bincount(KEYS, minlength=size))
    assert steps == [["kernel"]]


def test_an_array_whose_old_values_are_used_stays_shared():
    @kb.kernel
    def queue(last: Array[i32], turns: Array[i32]):
        atomic_add(last, 1, 1)
        turns[index()] = atomic_add(last, 0, 1)

    last, turns = np.zeros(2, i32), np.zeros(COUNT, i32)
    queue[COUNT](last, turns)
    assert_array_equal(np.sort(turns), np.arange(COUNT))
    assert_array_equal(last, COUNT)


def test_a_fault_leaves_nothing_for_the_next_launch_or_a_graph():
    kernel, keys = kb.kernel(count), kb.array(KEYS)
    with pytest.raises(IndexError):
        kernel[COUNT](np.append(KEYS[1:], 1001), np.zeros(1001, i32), np.zeros(1, i64))
    bins, total = kb.zeros(1001, i32), kb.zeros(1, i64)
    with kb.graph() as graph:
        kernel[COUNT](keys, bins, total)
        kernel[COUNT](keys, bins, total)
    graph.replay()
    assert_array_equal(bins.numpy(), 2 * COUNTS)
