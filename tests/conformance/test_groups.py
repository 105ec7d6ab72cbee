"""Groups: their indices, shared memory, barriers, and faults among waiting threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f16, f32, f64, i8, i32, i64, u16, vec2, vec3
from kernelbook.lang import (
    barrier,
    grid_shape,
    group_index,
    group_shape,
    index,
    local,
    local_index,
    shared,
)
from tests.conformance.launching import require, runs
from tests.conformance.support import assert_mentions, floats, ints, line_of, ramp, uniform


@pytest.mark.parametrize("group", [(1, 1, 1), (2, 3, 5), (1, 33, 1), (3, 1, 20), (4, 8, 8)])
def test_indices_and_exchange_on_three_axes(backend, group):
    @kb.kernel(group=group)
    def mirror(out: Array[i32, 4]):
        a, b, c = local_index()
        depth, height, width = group_shape()
        tile = shared(i32, group_shape())
        i, j, k = index()
        tile[a, b, c] = (i * grid_shape()[1] + j) * grid_shape()[2] + k
        barrier()
        mirrored = tile[depth - 1 - a, height - 1 - b, width - 1 - c]
        for n, value in enumerate((*local_index(), *group_index(), mirrored)):
            out[i, j, k, n] = value

    grid = tuple(np.multiply(group, (2, 1, 3)).tolist())
    groups, lanes = np.divmod(np.moveaxis(np.indices(grid), 0, -1), group)
    mirrored = np.ravel_multi_index(np.moveaxis((groups + 1) * group - 1 - lanes, -1, 0), grid)
    want = np.concatenate([lanes, groups, mirrored[..., None]], -1)
    for (out,) in runs(mirror, grid, ints(*grid, 7)):
        assert_array_equal(out, want)
    out = ints(*grid, 7)
    mirror.groups[2, 1, 3](out)
    assert_array_equal(out, want)


def group_sum(value):
    (size,), lane = (group_shape(),), local_index()
    partial = shared(i32, size)
    partial[lane] = value
    barrier()
    step = 1
    while step < size:
        if lane % (2 * step) == 0 and lane + step < size:
            partial[lane] += partial[lane + step]
        barrier()
        step *= 2
    total = partial[0]
    barrier()
    return total


@pytest.mark.parametrize("size", [1, 7, 48, 100, 256])
def test_barriers_in_the_loop_of_a_helper(backend, size):
    @kb.kernel(group=size)
    def centre(x: Array[i32]):
        value = x[index()]
        x[index()] = value - group_sum(value) + 3 * group_sum(value % 2)

    x = ramp(2, size, dtype=i32)
    want = x - x.sum(1, keepdims=True) + 3 * (x % 2).sum(1, keepdims=True)
    for (after,) in runs(centre, x.size, x.ravel()):
        assert_array_equal(after, want.ravel())


def test_tiled_matrix_product_with_ragged_edges(backend):
    @kb.kernel(group=(8, 8))
    def product(a: Array[f32, 2], b: Array[f32, 2], out: Array[f32, 2]):
        i, j = index()
        y, x = local_index()
        left, right = shared(f32, (8, 8)), shared(f32, (8, 8))
        total = 0.0
        for start in range(0, len(b), 8):
            left[y, x] = a[i, start + x] if i < len(a) and start + x < len(b) else 0
            right[y, x] = b[start + y, j] if start + y < len(b) and j < b.shape[1] else 0
            barrier()
            for k in range(8):
                total += left[y, k] * right[k, x]
            barrier()
        if i < len(out) and j < out.shape[1]:
            out[i, j] = total

    a, b = uniform(-1, 1, 11, 19), uniform(-1, 1, 19, 9)
    for *_, out in runs(product, (16, 16), a, b, floats(11, 9)):
        assert_allclose(out, a @ b, atol=1e-5)


@pytest.mark.parametrize("T", [np.bool_, i8, u16, f16, f64, i64, vec2, vec3])
def test_shared_memory_of_other_types(backend, T):
    require(backend, T)

    @kb.kernel(group=37)
    def rotate(x: Array[T]):
        tile = shared(T, 37)
        value = x[index()]
        for _ in range(3):
            tile[local_index()] = value
            barrier()
            value = tile[(local_index() + 1) % 37]
            barrier()
        x[index()] = value

    shape, dtype = (T().shape, f32) if T in (vec2, vec3) else ((), T)
    x = (ramp(2, 37, *shape) % 5).astype(dtype)
    for (after,) in runs(rotate, 74, x.reshape(74, *shape)):
        assert_array_equal(after.reshape(x.shape), np.roll(x, -3, 1))


def test_control_flow_that_a_whole_group_shares(backend):
    @kb.kernel(group=20)
    def apply(trips: Array[i32], x: Array[i32]):
        i, lane, group = index(), local_index(), group_index()
        if group == 1:
            return
        tile, history = shared(i32, 20), local(i32, 8)
        value = x[i]
        for k in range(trips[group]):
            if k == 1:
                continue
            tile[lane] = value
            barrier()
            for j in range(lane % 3):
                value += tile[j]
            history[k] = value
            done = tile[19] > 1000
            barrier()
            if done:
                break
        if group % 2 == 0:
            # Global memory is ordered within the group too.
            x[i] = value + history[2]
            barrier()
            value = x[i - lane + 19 - lane]
            barrier()
        x[i] = value

    trips, x = np.array([3, 5, 0, 8, 8], i32), ramp(5, 20, dtype=i32)
    want = x.copy()
    for group in (0, 2, 3, 4):
        value, history = want[group], {}
        for k in (k for k in range(trips[group]) if k != 1):
            done = value[19] > 1000
            value = history[k] = value + [value[: lane % 3].sum() for lane in range(20)]
            if done:
                break
        want[group] = value if group % 2 else (value + history.get(2, 0))[::-1]
    for _, after in runs(apply, 100, trips, x.ravel()):
        assert_array_equal(after, want.ravel())


@kb.kernel(group=40)
def relay(at: Array[i32], x: Array[i32], trips: i32):
    i = index()
    tile = shared(i32, 40)
    for _ in range(trips):
        tile[local_index()] = x[i]
        barrier()
        x[i] = tile[at[i]]  # look-up
        barrier()


@pytest.mark.parametrize("guilty", [0, 39, 77])
def test_a_faulting_thread_strands_no_barrier(backend, guilty):
    at = ints(120)
    at[guilty] = 4000
    for place in (np.copy, kb.array, kb.array):
        with pytest.raises(IndexError) as caught:
            relay[120](place(at), place(ints(120)), 5)
            backend.synchronize()
        assert_mentions(caught.value, "tile", 4000, 40, guilty, line_of(__file__, "look-up"))
    x = ramp(120, dtype=i32)
    relay.groups[3](ints(120), x, 2)
    assert_array_equal(x, np.arange(120) // 40 * 40)


def test_a_fault_before_a_barrier_touches_no_neighbour_and_ends_its_loops(backend):
    @kb.kernel(group=32)
    def search(x: Array[i32], out: Array[i32]):
        j = index()
        while x[j] != 7:
            j += 1
        out[j] = 1
        barrier()
        out[index()] = 2

    whole = ints(96)
    with pytest.raises(IndexError):
        search[32](ints(32), whole[32:64])
    assert not whole[:32].any() and not whole[64:].any()


def test_a_grid_that_the_group_does_not_divide_is_refused(backend):
    at, x = kb.array(ints(120)), kb.array(ints(120))
    for _ in range(2):
        relay[120](at, x, 1)
    with pytest.raises(ValueError) as caught:
        relay[100](at, x, 1)
    assert_mentions(caught.value, 100, 40, "groups")
    relay.groups[0](at, x, 1)
    for counts in ((1, 1), -1, 1.5):
        with pytest.raises((TypeError, ValueError)):
            relay.groups[counts](at, x, 1)


DIVERGENT = {
    "branch": "if lane < 4:\n        barrier()",
    "else": "if index() % 2:\n        pass\n    else:\n        barrier()",
    "return": "if index() >= len(x):\n        return\n    barrier()",
    "trip count": "for k in range(lane):\n        barrier()",
    "break": "for k in range(4):\n        barrier()\n        if k == lane:\n            break",
    "continue": "for k in range(4):\n        if k == lane: continue\n        barrier()",
    "variable": "n = 0\n    if lane > 2:\n        n = 1\n    if n:\n        barrier()",
    "helper": "x[0] = lane > 2 and waits()",
}


@pytest.mark.parametrize("case", DIVERGENT)
def test_a_divergent_barrier_is_refused(backend, run_source, case):
    run_source("def waits():\n    barrier()\n    return True")
    head = "@kb.kernel(group=8)\ndef split(x: Array[i32]):\n    lane = local_index()\n    "
    with pytest.raises((kb.CompileError, kb.KernelError), match="barrier") as caught:
        run_source(head + DIVERGENT[case])["split"][8](ints(6))
    assert caught.type is kb.CompileError or backend.backend == "debug"


def test_a_barrier_that_data_makes_divergent_is_an_error_not_a_hang(backend):
    @kb.kernel(group=64)
    def split(x: Array[i32]):
        if x[index()] > 0:
            barrier()
        x[index()] = 5

    with pytest.raises((kb.CompileError, kb.KernelError), match="barrier"):
        split[64](ramp(64, dtype=i32) % 2)


@pytest.mark.parametrize("call", ["barrier()", "shared(f32, 4)", "local_index()", "group_index()"])
def test_group_built_ins_need_a_group(run_source, call):
    with pytest.raises(kb.CompileError, match="group="):
        run_source(f"@kb.kernel\ndef lone():\n    {call}")["lone"].source("ir")
