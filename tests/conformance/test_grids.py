"""One thread per grid point, whatever the grid's size, and arrays of one to three axes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32, vec3
from kernelbook.lang import grid_shape, index
from tests.conformance.support import REJECTED, floats, ints, ramp, uniform


# These add rather than store, so a point that is visited twice shows.
def number_1d(out: Array[i32]):
    i = index()
    out[i] += i + 1


def number_2d(out: Array[i32, 2]):
    i, j = index()
    _, width = grid_shape()
    out[i, j] += i * width + j + 1


def number_3d(out: Array[i32, 3]):
    i, j, k = index()
    _, height, width = grid_shape()
    out[i, j, k] += (i * height + j) * width + k + 1


FUNCTIONS = {1: number_1d, 2: number_2d, 3: number_3d}
KERNELS = {ndim: kb.kernel(function) for ndim, function in FUNCTIONS.items()}


def assert_visits_each_point_once(kernel, grid, margin=0):
    out = ints(*(size + margin for size in grid))
    expected = out.copy()
    expected[tuple(slice(size) for size in grid)] = ramp(*grid, dtype=np.int32) + 1
    kernel[grid](out)
    assert_array_equal(out, expected, err_msg=f"grid {grid}")


@pytest.mark.parametrize(
    "grids",
    [
        [(n,) for n in (1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 255, 256, 257, 1025)],
        [(1, 1), (1, 70), (70, 1), (67, 2), (35, 3), (3, 35), (16, 16), (17, 33)],
        [(1, 1, 1), (70, 1, 1), (1, 70, 1), (1, 1, 70), (9, 7, 3), (3, 5, 17), (2, 17, 2)],
        [(0,), (0, 5), (5, 0), (0, 0), (0, 2, 3), (2, 0, 3), (2, 3, 0)],
    ],
    ids=["1d", "2d", "3d", "empty"],
)
@pytest.mark.parametrize("margin", [0, 2], ids=["exact", "larger array"])
def test_small_grids(backend, grids, margin):
    for grid in grids:
        assert_visits_each_point_once(KERNELS[len(grid)], grid, margin)


@pytest.mark.large
@pytest.mark.parametrize(
    "grid",
    [
        (65_536 * 256 + 3,),
        (1_100_001, 1),
        (1_100_001, 3),
        (2, 1_100_001),
        (5, 900_001),
        (70_001, 33),
        (300_001, 1, 2),
        (2, 600_001, 1),
        (70_001, 2, 17),
        (101, 103, 107),
    ],
    ids=str,
)
def test_large_grids(backend, grid):
    assert_visits_each_point_once(KERNELS[len(grid)], grid)


@pytest.mark.large
@pytest.mark.parametrize(
    ("group", "grids"),
    [
        ((2,), [(2 * 65_535,), (2 * 65_536,), (2 * 65_536 + 1,), (300_001,)]),
        ((1, 2), [(70_001, 3), (3, 140_001)]),
        ((1, 1, 2), [(70_001, 2, 1), (2, 70_001, 1), (2, 1, 140_001)]),
    ],
    ids=["1d", "2d", "3d"],
)
def test_more_than_65535_groups_on_an_axis(backend, group, grids):
    kernel = kb.kernel(group=group)(FUNCTIONS[len(group)])
    for grid in grids:
        assert_visits_each_point_once(kernel, grid)


def test_a_group_need_not_divide_the_grid(backend):
    assert_visits_each_point_once(kb.kernel(group=(4, 8))(number_2d), (7, 19), margin=1)


def test_unchecked_kernels_still_stop_at_the_end_of_the_grid(backend):
    assert_visits_each_point_once(kb.kernel(checked=False)(number_2d), (7, 19), margin=20)


def test_grids_may_be_numpy_integers(backend):
    out = ints(5)
    KERNELS[1][np.int64(5)](out)
    assert out.tolist() == [1, 2, 3, 4, 5]
    assert_visits_each_point_once(KERNELS[2], (np.int32(2), np.int64(3)))


def test_an_array_as_the_grid_is_one_thread_per_element(backend):
    for shape in [(37,), (5, 7), (3, 4, 5), (0, 3)]:
        host, on_device = ints(*shape), kb.zeros(shape, np.int32)
        KERNELS[len(shape)][host](host)
        KERNELS[len(shape)][on_device](out=on_device)
        assert_array_equal(host, ramp(*shape) + 1)
        assert_array_equal(on_device.numpy(), host)


def test_an_array_of_vectors_as_the_grid(backend):
    @kb.kernel
    def count(points: Array[vec3]):
        points[index()] += grid_shape()

    points = floats(11, 3)
    count[points](points)
    assert_array_equal(points, 11)


@pytest.mark.parametrize("grid", [-1, 2.5, "3", None, (2, -1), (1, 1, 1, 1)], ids=repr)
def test_a_bad_grid_is_rejected(backend, grid):
    with pytest.raises(REJECTED, match="grid"):
        KERNELS[1][grid](ints(4))


def test_a_grid_with_the_wrong_number_of_axes_is_rejected(backend):
    with pytest.raises((kb.CompileError, *REJECTED), match="grid"):
        KERNELS[2][4](ints(4, 4))


def test_shapes_and_negative_literals(backend):
    @kb.kernel
    def measure(a: Array[i32], b: Array[i32, 2], c: Array[i32, 3], out: Array[i32]):
        depth, height, width = c.shape
        out[0], out[1], out[2] = len(a), len(b), len(c)
        out[3], out[4] = a.shape[0], b.shape[-1]
        out[5] = 100 * depth + 10 * height + width
        out[6], out[7] = a[-1], b[-2, 1]
        out[-1] = c[1, -1, -2]

    for n in (2, 5):
        a, b, c = (ramp(*s, dtype=np.int32) for s in [(n,), (n + 1, 7), (n + 2, 3, 8)])
        out = ints(9)
        measure[1](a, b, c, out)
        sizes = [n, n + 1, n + 2, n, 7, 100 * (n + 2) + 38]
        assert out.tolist() == [*sizes, a[-1], b[-2, 1], c[1, -1, -2]]


def test_strided_reversed_and_scattered_access(backend):
    @kb.kernel
    def shuffle(x: Array[f32], order: Array[i32], out: Array[f32, 2]):
        i = index()
        out[0, i] = x[2 * i + 1]
        out[1, i] = x[len(x) - 1 - i]
        out[2, i] = x[i // 3]
        out[3, i] = x[order[i]]
        out[4, order[i]] = x[i]
        out[5, i] = x[5]

    x, order, out = ramp(90), np.random.default_rng(0).permutation(45), floats(6, 45)
    shuffle[45](x, order.astype(np.int32), out)
    expected = [x[1::2], x[:44:-1], np.arange(45) // 3, order, np.argsort(order), [5] * 45]
    assert_array_equal(out, expected)


def test_permuting_three_axes(backend):
    @kb.kernel
    def permute(x: Array[f32, 3], out: Array[f32, 3]):
        i, j, k = index()
        out[k, i, j] = x[i, j, k]

    x, out = ramp(3, 5, 19), floats(19, 3, 5)
    permute[x](x, out)
    assert_array_equal(out, x.transpose(2, 0, 1))


def test_matrix_product(backend):
    @kb.kernel
    def multiply(a: Array[f32, 2], b: Array[f32, 2], out: Array[f32, 2]):
        i, j = index()
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        out[i, j] = total

    a, b, out = ramp(7, 5), ramp(5, 19), floats(7, 19)
    multiply[out](a, b, out)
    assert_array_equal(out, a @ b)


@pytest.mark.parametrize("shape", [(9, 21), pytest.param((480, 641), marks=pytest.mark.large)])
def test_blur_with_clamped_edges(backend, shape):
    @kb.kernel
    def blur(image: Array[vec3, 2], out: Array[vec3, 2]):
        i, j = index()
        height, width = image.shape
        total = vec3(0)
        for di in range(-1, 2):
            for dj in range(-1, 2):
                total += image[min(max(i + di, 0), height - 1), min(max(j + dj, 0), width - 1)]
        out[i, j] = total / 9

    image, out = uniform(0, 1, *shape, 3), floats(*shape, 3)
    blur[shape](image, out)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    assert_allclose(out, windows.mean((-2, -1)), rtol=1e-5)
