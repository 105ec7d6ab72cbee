"""Subgroup operations, whatever the subgroup's size and however threads are dealt to it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i8, i32, u32, vec2
from kernelbook.lang import (
    barrier,
    group_index,
    index,
    local_index,
    shared,
    subgroup_add,
    subgroup_all,
    subgroup_any,
    subgroup_lane,
    subgroup_max,
    subgroup_min,
    subgroup_scan,
    subgroup_shuffle,
    subgroup_size,
)
from tests.conformance.launching import require, runs
from tests.conformance.support import floats, ints


@pytest.fixture(autouse=True)
def _has_subgroups(backend):
    require(backend, "subgroups")


def record(x, out):
    i = index()
    value = x[i]
    out[i, 0], out[i, 1] = subgroup_add(value), subgroup_scan(value)
    out[i, 2], out[i, 3] = subgroup_min(value), subgroup_max(value)
    out[i, 4], out[i, 5] = subgroup_any(value > 90), subgroup_all(value > 5)


def expected(x):
    results = x.sum(dtype=x.dtype), x.cumsum(dtype=x.dtype), x.min(), x.max()
    return np.stack(np.broadcast_arrays(*results, (x > 90).any(), (x > 5).all()), 1)


def identify(ids):
    ids[index(), 0], ids[index(), 1] = subgroup_min(index()), subgroup_lane()
    ids[index(), 2] = subgroup_size()


def subgroups(ids):
    """The threads of each subgroup, in the order of their lanes."""
    first, lane, size = ids.T
    assert size[0] in (4, 8, 16, 32, 64, 128) and (size == size[0]).all()
    for leader in np.unique(first):
        members = np.flatnonzero(first == leader)
        members = members[np.argsort(lane[members])]
        assert_array_equal(lane[members], np.arange(len(members)))
        yield members


def numbers(n, T):
    return np.random.default_rng(n).integers(-20, 100, n).astype(T)


@pytest.mark.parametrize("T", [i32, u32, f32, i8])
@pytest.mark.parametrize("group, n", [(128, 256), (None, 77), (20, 60)])
def test_reductions_and_scan(T, group, n):
    @kb.kernel(group=group)
    def apply(x: Array[T], out: Array[T, 2], ids: Array[i32, 2]):
        identify(ids)
        record(x, out)

    for x, out, ids in runs(apply, n, numbers(n, T), np.zeros((n, 6), T), ints(n, 3)):
        for members in subgroups(ids):
            assert len(members) == ids[0, 2] or group != 128
            assert_array_equal(out[members], expected(x[members]))


def test_only_active_threads_take_part():
    @kb.kernel(group=128)
    def apply(x: Array[i32], branch: Array[i32, 2], loop: Array[i32, 2], late: Array[i32, 2], ids):
        i = index()
        identify(ids)
        if x[i] % 3 == 0:
            record(x, branch)
        else:
            branch[i, 0] = -subgroup_add(1)
        for k in range(x[i] % 4):
            loop[i, k] = subgroup_add(x[i])
        loop[i, 3] = subgroup_add(1)
        if x[i] % 5 == 0:
            return
        record(x, late)

    blanks = ints(128, 6), ints(128, 4), ints(128, 6), ints(128, 3)
    for x, branch, loop, late, ids in runs(apply, 128, numbers(128, i32), *blanks):
        for members in subgroups(ids):
            for out, active in ((branch, x % 3 == 0), (late, x % 5 != 0)):
                if len(chosen := members[active[members]]):
                    assert_array_equal(out[chosen], expected(x[chosen]))
            others = members[x[members] % 3 != 0]
            assert_array_equal(branch[others, 0], -len(others))
            for k in range(3):
                looping = members[x[members] % 4 > k]
                assert_array_equal(loop[looping, k], x[looping].sum())
            assert_array_equal(loop[members, 3], len(members))


def test_shuffles():
    @kb.kernel(group=128)
    def apply(x: Array[vec2], out: Array[vec2, 2], ids: Array[i32, 2]):
        i, lane = index(), subgroup_lane()
        identify(ids)
        for k, source in enumerate((0, lane ^ 1, lane + 3, lane - 1)):
            out[i, k] = subgroup_shuffle(x[i], source)
        out[i, 4] = vec2(subgroup_shuffle(x[i].x > 40, 2), subgroup_add(x[i].x > 40))

    x = numbers(256, f32).reshape(128, 2)
    for _, out, ids in runs(apply, 128, x, floats(128, 5, 2), ints(128, 3)):
        for members in subgroups(ids):
            lane, large = np.arange(len(members)), x[members, 0] > 40
            for k, source in enumerate((lane * 0, lane ^ 1, lane + 3, lane - 1)):
                assert_array_equal(out[members, k], x[members[source % len(members)]])
            assert_array_equal(out[members, 4], [(large[2], large.sum())] * len(members))


def test_a_reduction_through_subgroups_and_shared_memory():
    @kb.kernel(group=128)
    def total(x: Array[i32], out: Array[i32]):
        partial = shared(i32, 128)
        value = subgroup_add(x[index()])
        partial[local_index()] = value if subgroup_lane() == 0 else 0
        barrier()
        if local_index() == 0:
            for value in partial:
                out[group_index()] += value

    for x, out in runs(total, 384, numbers(384, i32), ints(3)):
        assert_array_equal(out, x.reshape(3, 128).sum(1))
