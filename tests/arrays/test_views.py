"""Slicing, reshaping and assignment against NumPy, and views as arguments of kernels."""

import random
from operator import itemgetter, methodcaller

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32, u8, vec3
from kernelbook.lang import index


def ramp(*shape, dtype=i32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def random_key(rng, shape):
    def part(n):
        ends = [None if rng.random() < 0.5 else int(rng.integers(-n - 1, n + 2)) for _ in range(2)]
        is_integer = n and rng.random() < 0.25
        return (
            int(rng.integers(-n, n)) if is_integer else slice(*ends, rng.choice([1, 1, 2, -1, -3]))
        )

    key = [part(n) for n in shape[: rng.integers(len(shape) + 1)]]
    return (*key, *[None] * (rng.random() < 0.2), ...)


def random_view(rng, a, x):
    for _ in range(rng.integers(1, 4)):
        key, order = random_key(rng, x.shape), rng.permutation(x.ndim).tolist()
        shape = (-1, 2) if x.size and x.size % 2 == 0 else (x.size,)
        others = methodcaller("transpose", order), methodcaller("reshape", shape)
        change = rng.choice([*[itemgetter(key)] * 3, *others])
        a, x = change(a), change(x)
    return a, x


def test_random_views_read_and_write_as_numpys():
    rng = np.random.default_rng(1)
    for _ in range(150):
        whole = ramp(4, 3, 6)
        on_device = kb.array(whole, device="debug")
        a, x = random_view(rng, on_device, whole)
        assert a.shape == x.shape
        assert_array_equal(a.numpy(), x)
        a[...] = x[...] = -x - 1
        assert_array_equal(on_device.numpy(), whole)


@pytest.mark.parametrize("dtype", [u8, f32])
def test_assignment_leaves_the_neighbours(backend, dtype):
    x = ramp(5, 7, dtype=dtype)
    a = kb.array(x)
    for each in (a, x):
        each[0, :3] = [9, 8, 7]
        each[4] = each[1]
        each[1:3, ::2] = 5
        each[2, 1] = 200
        each.ravel()[8:12] = each.ravel().copy()[20:24]
    assert_array_equal(a.numpy(), x)
    assert a[2, 1] == 200 and type(a[2, 1]) is dtype
    assert [row.tolist() for row in a] == x.tolist()


def test_short_strides_on_all_lanes():
    for dtype, steps in ((i32, (2, -1)), (u8, (3, -1)), (np.float64, (4,))):
        x = ramp(403, dtype=dtype)
        for step in steps:
            assert_array_equal(kb.array(x, dtype, "cpu")[1:][::step].numpy(), x[1:][::step])


def test_indexing_by_arrays(backend):
    x, picks = ramp(6, 2, 3), np.array([[5, -1], [0, 2]])
    a = kb.array(x)
    assert_array_equal(a[picks].numpy(), x[picks])
    assert_array_equal(a[kb.array([3, 1]), 1, 2].numpy(), x[[3, 1], 1, 2])
    assert_array_equal(a[a % 3 == 0].numpy(), x[x % 3 == 0])
    assert a[[]].shape == (0, 2, 3)
    for each in (a, x):
        each[[4, -6], :, 1:] = [-1, -2]
        each[each > 30] = 0
        each[each == -1] = [1, 2, 3, 4]
    assert_array_equal(a.numpy(), x)
    with pytest.raises(IndexError, match=r"(?s)index \(?-7.*test_views\.py"):
        a[[0, -7]].numpy()


@kb.kernel
def add(to: Array[i32, 2], source: Array[i32, 2]):
    to[index()] += source[index()]


def test_kernels_take_views(backend):
    x = ramp(8, 8)
    a = kb.array(x)
    other = kb.array(x)
    for row in (0, 1, 0):
        add[3, 4](a[row:6:2, :4], a[:3, :3:-1])
        x[row:6:2, :4] += x[:3, :3:-1]
        add[3, 4](a[row:6:2, :4], other[:3, :3:-1])
        x[row:6:2, :4] += ramp(8, 8)[:3, :3:-1]
    assert_array_equal(a.numpy(), x)
    with pytest.raises(IndexError, match=r"of shape \(2, 2\)"):
        add[3, 2](a[:2, :2], other)
        backend.synchronize()


def test_scattered_components_and_shaders_get_a_copy(backend):
    @kb.kernel
    def turn(points: Array[vec3]):
        points[index()] = points[index()].yzx

    module = kb.wgsl("""
        @group(0) @binding(0) var<storage, read_write> a: array<f32>;
        @group(0) @binding(1) var<storage, read> b: array<f32>;
        @compute @workgroup_size(8) fn grow(@builtin(global_invocation_id) id: vec3u) {
            if (id.x < arrayLength(&a)) { a[id.x] += b[id.x]; }
        }""")
    x = ramp(3, 5, dtype=f32)
    a = kb.array(x)
    for _ in range(2):
        turn[5](a.T)
        module.grow[8](a[0, :3], a[2, ::-2])
        x = x[[1, 2, 0]]
        x[0, :3] += x[2, ::-2]
    assert_array_equal(a.numpy(), x)
    with pytest.raises(TypeError, match=r"\.copy\(\)"):
        module.grow[8](a[0, 1:], a[0, :4])


@kb.struct
class Particle:
    position: vec3
    age: i32


def test_fields_are_views(backend):
    particles = kb.zeros(4, Particle)
    particles["position"][:, 1] = kb.arange(4)
    particles["age"] = particles["position"][::-1, 1]
    particles[0] = Particle(vec3(7), 9)
    assert particles.numpy()["age"].tolist() == [9, 2, 1, 0]
    assert particles[1]["position"].tolist() == [0, 1, 0]
    with pytest.raises(KeyError, match="position, age"):
        particles["mass"]


def test_fields_of_two_types_go_to_one_kernel(backend):
    @kb.kernel
    def advance(age: Array[i32], position: Array[vec3]):
        i = index()
        age[i] += i
        position[i].y = age[i]

    particles = kb.zeros(4, Particle)
    for _ in range(2):
        advance[4](particles["age"], particles["position"])
    assert particles.numpy()["age"].tolist() == [0, 2, 4, 6]
    assert particles.numpy()["position"].tolist() == [[0, 2 * i, 0] for i in range(4)]

    @kb.kernel
    def mix(whole: Array[Particle], age: Array[i32]):
        age[index()] = whole[0].age

    with pytest.raises(TypeError, match="overlaps"):
        mix[4](particles, particles["age"])


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("shuffler", [np.random.RandomState, np.random.default_rng, random.Random])
def test_a_shuffle_loses_nothing(shuffler):
    with kb.use("cpu"):
        rows, line = kb.array(ramp(9, 2)), kb.arange(9)
    with pytest.raises(TypeError, match="permutation"):
        shuffler(1).shuffle(rows)
    assert_array_equal(rows.numpy(), ramp(9, 2))
    shuffler(1).shuffle(line)
    assert line.tolist() != sorted(line.tolist()) == [*range(9)]
    rows[0] = rows[8]
    assert rows[0].tolist() == [16, 17]


def test_a_view_keeps_its_memory_and_shares_its_fate():
    with kb.use("cpu"):
        view = kb.arange(10)[5:]
        kb.zeros(10, i32)
        assert view.tolist() == [5, 6, 7, 8, 9]
        with pytest.raises(ValueError, match="view of part"):
            view.free()
        whole = kb.arange(6)
        part = whole[::2]
        whole.reshape(2, 3).free()
        with pytest.raises(ValueError, match="has been freed"):
            part.numpy()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda a: a[2], IndexError, "2 is out of range for axis 0, of size 2"),
        (lambda a: a[0, 0, 0], IndexError, "too many"),
        (lambda a: a[0.5], IndexError, "a float is no index"),
        (lambda a: a[:, [0]], IndexError, "first or alone"),
        (lambda a: a[[True]], IndexError, "does not fit"),
        (lambda a: a.reshape(4), ValueError, "cannot take the shape"),
        (lambda a: a.__setitem__(0, [1, 2]), ValueError, "do not broadcast"),
        (lambda a: a.__setitem__(0, a), ValueError, "do not fit"),
        (lambda a: a.__setitem__(0, 2**40), OverflowError, "does not fit"),
        (lambda a: a.__setitem__(..., a.to("debug")), ValueError, r"\.to\("),
    ],
)
def test_mistakes(mistake, error, words):
    a = kb.array(ramp(2, 3), device="cpu")
    with pytest.raises(error, match=words):
        mistake(a)
    assert_array_equal(a.numpy(), ramp(2, 3))
