"""Vectors: construction, swizzles, assignment to parts, and when they are copied."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, Image, f32, i32, ivec2, ivec3, uvec2, vec2, vec3, vec4
from kernelbook.lang import index
from tests.conformance.support import I32_MAX, I32_MIN, floats, ints, ramp, uniform, wrapped


def test_constructors_and_swizzles(backend):
    @kb.kernel
    def build(x: Array[vec4], out: Array[vec4, 2]):
        i = index()
        v = x[i]
        out[0, i] = v.wzyx
        out[1, i] = v.xxzz
        out[2, i] = vec4(v.y)
        out[3, i] = vec4(v.zyx, v.w)
        out[4, i] = vec4(v.zw, v.xy)
        out[5, i] = vec4(v.w, v.xy, v.z)
        out[6, i] = v.bgra
        out[7, i] = vec4(v[-1], v[1], v.zyx.xy.y, x[i][0])
        a, b, c, d = v
        out[8, i] = vec4(b, a, d, c)
        out[9, i] = vec4(1, 2.5, i, -1)

    x, out = ramp(21, 4), floats(10, 21, 4)
    build[21](x, out)
    orders = ["3210", "0022", "1111", "2103", "2301", "3012", "2103", "3110", "1032"]
    assert_array_equal(out[:9], [x[:, [int(c) for c in order]] for order in orders])
    assert out[9].tolist() == [[1, 2.5, i, -1] for i in range(21)]


def test_operators_work_by_component_and_spread_scalars(backend):
    @kb.kernel
    def operate(x: Array[vec3], y: Array[vec3], scale: f32, out: Array[vec3, 2]):
        i = index()
        a, b = x[i], y[i]
        out[0, i] = a + b * a - b
        out[1, i] = -a / b
        out[2, i] = scale * a + 1
        out[3, i] = 2 / b - a * i
        out[4, i] = a**2
        out[5, i] = a % 2
        out[6, i] = min(abs(a), b) + max(a, 0.5)
        a *= b
        a -= 1
        out[7, i] = a if i % 2 else b

    a, b, out = uniform(-4, 4, 19, 3), uniform(1, 3, 19, 3, seed=1), floats(8, 19, 3)
    operate[19](a, b, 1.5, out)
    i = np.arange(19)[:, None]
    expected = [a + b * a - b, -a / b, 1.5 * a + 1, 2 / b - a * i, a**2, a % 2]
    expected += [np.minimum(abs(a), b) + np.maximum(a, 0.5), np.where(i % 2, a * b - 1, b)]
    assert_allclose(out, expected, rtol=1e-5, atol=1e-5)


def test_integer_vectors_follow_the_integer_rules(backend):
    @kb.kernel
    def operate(x: Array[ivec2], out: Array[ivec2, 2]):
        i = index()
        v = x[i]
        out[i, 0] = v // ivec2(3, -3)
        out[i, 1] = v % ivec2(3, -3)
        out[i, 2] = v * v + 1
        out[i, 3] = v >> ivec2(1, 40)
        out[i, 4] = (v & 0xFF) ^ ~v.yx
        out[i, 5] = ivec2(uvec2(v) >> 28)

    rows = [(7, 7), (-7, -7), (0, -1), (I32_MIN, I32_MAX), (I32_MAX, I32_MIN)]
    out = ints(5, 6, 2)
    operate[5](np.array(rows, np.int32), out)
    expected = [
        [
            (a // 3, b // -3),
            (a % 3, b % -3),
            (a * a + 1, b * b + 1),
            (a >> 1, b >> 40),
            (a & 0xFF ^ ~b, b & 0xFF ^ ~a),
            (a % 2**32 >> 28, b % 2**32 >> 28),
        ]
        for a, b in rows
    ]
    assert_array_equal(out, wrapped(expected))


def test_conversions_between_integer_and_float_vectors(backend):
    @kb.kernel
    def convert(x: Array[vec3], whole: Array[ivec3], real: Array[vec3]):
        whole[0] = ivec3(x[0])
        whole[1] = ivec3(x[1])
        real[0] = vec3(whole[0])
        real[1] = whole[0] / 2
        real[2] = whole[0] * 0.25

    whole, real = ints(2, 3), floats(3, 3)
    convert[1](np.array([[-1.9, 0.5, 7.9], [1e20, -1e20, 3]], np.float32), whole, real)
    assert whole.tolist() == [[-1, 0, 7], [I32_MAX, I32_MIN, 3]]
    assert_allclose(real, [[-1, 0, 7], [-0.5, 0, 3.5], [-0.25, 0, 1.75]], rtol=1e-6)


def test_assignment_to_components_and_swizzles(backend):
    @kb.kernel
    def edit(x: Array[vec4], out: Array[vec4]):
        i = index()
        v = x[i]
        v.xy = v.yx
        if i % 3 == 0:
            v.z = -1
        v.wx += vec2(100, 200)
        v[1] *= 2
        out[i] = v
        x[i].zx = x[i].xz
        x[i].y += 0.5
        x[i][3] = 9

    x, out = ramp(21, 4), floats(21, 4)
    a, b, c, d = x.T.copy()
    edit[21](x, out)
    assert_array_equal(out.T, [b + 200, a * 2, np.where(np.arange(21) % 3, c, -1), d + 100])
    assert_array_equal(x.T, [c, b + 0.5, a, [9] * 21])


def test_threads_may_store_to_different_components_of_one_element(backend):
    @kb.kernel
    def fill(out: Array[vec3]):
        i, c = index()
        out[i][c] = 3 * i + c

    out = floats(50, 3)
    fill[50, 3](out)
    assert_array_equal(out, ramp(50, 3))


@kb.kernel
def pick(x: Array[vec3], read: Array[i32], write: Array[i32], out: Array[vec3]):
    i = index()
    v = x[i]
    v[write[i]] += 10 * v[read[i]]
    out[i] = v


def test_run_time_component_index(backend):
    i = np.arange(27, dtype=np.int32)
    x, out = ramp(27, 3), floats(27, 3)
    pick[27](x, i % 3, i // 3 % 3, out)
    x[i, i // 3 % 3] += 10 * x[i, i % 3]
    assert_array_equal(out, x)


@pytest.mark.parametrize(("read", "write"), [(3, 0), (-1, 0), (0, 3), (0, -1)])
def test_run_time_component_index_is_checked(backend, read, write):
    with pytest.raises(IndexError):
        pick[1](ramp(2, 3), ints(1) + read, ints(1) + write, floats(2, 3))


def test_assigning_and_loading_copy(backend):
    @kb.kernel
    def copies(x: Array[vec2], out: Array[vec2]):
        loaded = x[0]
        loaded.x = 50
        other = loaded
        other.y = 60
        before = x[1]
        x[1] = vec2(70, 80)
        out[0], out[1], out[2] = loaded, other, before

    x, out = ramp(2, 2), floats(3, 2)
    copies[1](x, out)
    assert x.tolist() == [[0, 1], [70, 80]]
    assert out.tolist() == [[50, 1], [50, 60], [2, 3]]


def test_a_vector_variable_passed_to_a_function_is_a_reference(backend):
    def bump(v):
        v.x += 1
        return v

    def bump_twice(v):
        bump(v)
        bump(v)

    def write_then_read(first, second):
        first.y = 40
        return second.y

    @kb.kernel
    def references(out: Array[vec2, 2]):
        i = index()
        v = vec2(i, 0)
        if i % 2:
            bump_twice(v)
        out[i, 0] = v
        result = bump(v)
        result.y = 5
        out[i, 1] = v
        out[i, 2] = vec2(write_then_read(v, v), result.y)

    out = floats(20, 3, 2)
    references[20](out)
    starts = [i + 2 * (i % 2) for i in range(20)]
    assert out.tolist() == [[[x, 0], [x + 1, 0], [40, 5]] for x in starts]


def test_rebinding_a_vector_parameter_leaves_the_caller_alone(backend):
    def doubled(v):
        v = v * 2
        return v

    @kb.kernel
    def rebind(out: Array[vec2]):
        v = vec2(1, 2)
        out[0] = doubled(v)
        out[1] = v

    out = floats(2, 2)
    rebind[1](out)
    assert out.tolist() == [[2, 4], [1, 2]]


def test_vector_arguments_are_private_to_each_thread(backend):
    @kb.kernel
    def shift(gain: f32, offset: vec3, cell: ivec2, out: Array[vec3]):
        i = index()
        offset.x += i
        out[i] = offset * gain + cell.y

    for offset in [(1, 2, 3), [1.0, 2.0, 3.0], np.array([1.0, 2.0, 3.0])]:
        out = floats(40, 3)
        shift[40](2.0, offset, (0, 10), out)
        assert out.tolist() == [[12 + 2 * i, 14, 16] for i in range(40)]


def test_shapes_in_a_kernel_leave_out_the_components(backend):
    @kb.kernel
    def paint(image: Image, points: Array[vec3]):
        row, column = index()
        height, width = image.shape
        image[row, column] = vec4(row, column, 10 * height + width, len(points))

    image = floats(5, 7, 4)
    paint[image](image, floats(11, 3))
    assert image.tolist() == [[[r, c, 57, 11] for c in range(7)] for r in range(5)]
