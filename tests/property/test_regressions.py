"""What the random programs found, cut down, and proofs that they reach too seldom to guard."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, i32, i64, u8, u32, vec4
from kernelbook.lang import atomic_add, index, local
from tests.conformance.support import floats, ints, ramp


def test_constant_indices_out_of_range_fault_only_if_reached(backend):
    @kb.kernel
    def k(n: i32, a: Array[vec4], out: Array[i32]):
        i = index()
        mine = local(i32, 4)
        before, beyond, far = i32(-1), i32(4), i32(2**30)
        if n == 1:
            out[before] = 1
        elif n == 2:
            mine[beyond] = 1
        elif n == 3:
            out[i] = i32(a[far].x)
        out[i] += mine[i] + 7

    out = ints(4)
    k[4](0, floats(1, 4), out)
    assert out.tolist() == [7] * 4
    for n in (1, 2, 3):
        with pytest.raises(IndexError):
            k[4](n, floats(1, 4), out)


@pytest.mark.parametrize("scalar", [i32, u32])
def test_a_constant_zero_divisor_faults_only_if_reached(backend, scalar):
    @kb.kernel
    def k(n, out):
        i = index()
        divisor = n
        if n == 1:
            divisor = 0
            out[i] = out[i] // divisor + out[i] % divisor
        out[i] += 7

    out = np.zeros(4, scalar)
    k[4](out.dtype.type(0), out)
    assert out.tolist() == [7] * 4
    with pytest.raises(kb.KernelError, match="zero"):
        k[4](out.dtype.type(1), out)


def test_an_index_whose_strides_cancel(backend):
    @kb.kernel
    def k(n: i32, a: Array[i32], out: Array[i32]):
        i = index()
        out[i] = a[(i + n) - i]

    out = ints(20)
    k[20](3, ramp(5, dtype=np.int32), out)
    assert out.tolist() == [3] * 20


def test_a_64_bit_index(backend):
    @kb.kernel
    def k(where: Array[i64], out: Array[i32]):
        i = index()
        out[where[i]] = i32(where[i] << 33 >> 32)

    out = ints(3)
    try:
        k[3](np.arange(3, dtype=np.int64), out)
    except kb.Unsupported as reason:
        pytest.skip(str(reason))
    assert out.tolist() == [0, 2, 4]


@kb.kernel
def sum_tiles(first: i32, step: i32, a: Array[i32], out: Array[i32]):
    i = index()
    for start in range(first, len(a), step):
        out[i] += a[start + i]


@pytest.mark.parametrize(("first", "step"), [(0, 8), (1, 8), (0, 12), (3, 4), (0, 7), (0, 16)])
def test_a_ragged_last_tile_faults(backend, first, step):
    for length in range(23, 34):
        a, out = ramp(length, dtype=np.int32), ints(8)
        starts = range(first, length, step)
        if starts[-1] + 8 > length:
            with pytest.raises(IndexError):
                sum_tiles[8](first, step, a, out)
        else:
            sum_tiles[8](first, step, a, out)
            assert out.tolist() == [sum(starts) + i * len(starts) for i in range(8)]


def test_a_counter_that_wraps_leaves_its_steps(backend):
    @kb.kernel
    def k(a: Array[i32], out: Array[i32]):
        position = u8(0)
        for _ in range(200):
            if position < 5:
                out[0] += a[position]
            position += 3

    k[1](ints(5), ints(1))
    with pytest.raises(IndexError):
        k[1](ints(4), ints(1))  # The third lap comes to 4.


def test_whole_tiles_need_no_check():
    # A kernel that cannot fault binds no mailbox.
    assert "mailbox" not in sum_tiles.source("vulkan", 0, 8, ints(32), ints(8), grid=8)
    assert "mailbox" in sum_tiles.source("vulkan", 0, 8, ints(31), ints(8), grid=8)


def test_a_clamped_integer_can_be_compared_with_its_ends(backend):
    @kb.kernel
    def classify(values: Array[i32], top: i32, out: Array[i32]):
        i = index()
        fixed, given = max(min(values[i], 4), 0), max(min(values[i], top), 0)
        if fixed == 0:
            return
        if fixed == 4:
            atomic_add(out, i, 1)
        if given == top:
            atomic_add(out, i, 2)
        if given == values[i]:
            atomic_add(out, i, 4)

    values, out = np.arange(-3, 10), np.zeros(13, np.int32)
    classify[13](values, 6, out)
    assert out.tolist() == [(v >= 4) + 2 * (v >= 6) + 4 * (v <= 6) if v > 0 else 0 for v in values]
