"""Matrices follow NumPy: rows first, `@` for the product and `*` by component."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32, mat2, mat3, mat4, vec2, vec3, vec4
from kernelbook.lang import determinant, index, inverse, transpose
from tests.conformance.launching import runs
from tests.conformance.support import floats, ramp, uniform

QUARTER_TURN = mat2(0, -1, 1, 0)


@pytest.mark.parametrize("n, M, V", [(2, mat2, vec2), (3, mat3, vec3), (4, mat4, vec4)])
def test_algebra(backend, n, M, V):
    @kb.kernel
    def apply(x: Array[M], b: M, v: V, ms: Array[M, 2], vs: Array[V, 2], det: Array[f32]):
        i = index()
        a = x[i]
        results = a @ b, b @ a, a * b, a + b, 2 * a - 1, -a / 4, a.T, transpose(b), inverse(a), M(3)
        for k, m in enumerate(results):
            ms[i, k] = m
        vs[i, 0], vs[i, 1], vs[i, 2], vs[i, 3] = a @ v, v @ a, a[1], x[i].T[-1]
        det[i] = determinant(a)

    x = uniform(-1, 1, 19, n, n) + 3 * np.eye(n, dtype=f32)
    b, v = M(ramp(n, n)), V(ramp(n) - 1.5)
    blanks = floats(19, 10, n, n), floats(19, 4, n), floats(19)
    for _, ms, vs, det in runs(apply, 19, x, b, v, *blanks):
        for a, matrices, vectors in zip(x, ms, vs, strict=True):
            want = [a @ b, b @ a, a * b, a + b, 2 * a - 1, -a / 4, a.T, b.T, np.linalg.inv(a)]
            assert_allclose(matrices, [*want, 3 * np.eye(n)], atol=2e-5)
            assert_allclose(vectors, [a @ v, v @ a, a[1], a[:, -1]], atol=2e-5)
        assert_allclose(det, np.linalg.det(x), rtol=1e-5)


def test_constructors_take_rows(backend):
    @kb.kernel
    def build(one: f32, out: Array[mat2]):
        out[0] = mat2(one, 2, 3, 4)
        out[1] = mat2(vec2(one, 2), vec2(3, 4))
        out[2] = mat2((one, 2), (3, 4))
        out[3] = QUARTER_TURN @ mat2(3, 4, -one, -2) * -1 * -1 @ mat2(one)
        out[4] = mat2()

    for (out,) in runs(build, 1, 1.0, floats(5, 2, 2) + 9):
        assert_array_equal(out, [[[1, 2], [3, 4]]] * 4 + [np.zeros((2, 2))])


def scale_row(m, row):
    m[row] *= 10


def edit(m, row, column):
    m[row, column] = m[column][row] + 100
    m[0][1] += m[-1, -1]
    scale_row(m, column)
    m @= m


def test_elements_and_rows_at_run_time(backend):
    @kb.kernel
    def change(x: Array[mat3], before: Array[mat3], direct: Array[mat3]):
        i = index()
        m = x[i]
        kept = m
        edit(m, i // 3, i % 3)
        x[i], before[i] = m, kept
        direct[i][i // 3, i % 3] = direct[i, i % 3, 1] + 1
        direct[i][i % 3].zx = vec2(-1, -2)

    x = ramp(9, 3, 3)
    want, written = x.copy(), x.copy()
    for i in range(9):
        edit(want[i], i // 3, i % 3)
        written[i, i // 3, i % 3] = x[i, i % 3, 1] + 1
        written[i, i % 3, [2, 0]] = -1, -2
    for changed, before, direct in runs(change, 9, x, floats(9, 3, 3), x):
        assert_array_equal(changed, want)
        assert_array_equal(before, x)
        assert_array_equal(direct, written)


@pytest.mark.parametrize("row, column", [(0, 3), (3, 0), (-1, 0)])
def test_each_index_is_checked(backend, row, column):
    @kb.kernel
    def read(x: Array[mat3], row: i32, column: i32):
        x[0][0, 0] = x[1][row, column]

    with pytest.raises(IndexError):
        read[1](floats(3, 3, 3), row, column)


def test_a_numpy_matrix_is_taken_by_value(backend):
    @kb.kernel
    def transform(m: mat3, points: Array[vec3]):
        points[index()] = m @ points[index()]

    points, want = kb.array(ramp(5, 3)), ramp(5, 3)
    for m in (ramp(3, 3).T, ramp(3, 3, dtype=float), np.eye(3, dtype=int)[::-1], mat3(2)):
        transform[5](m, points)
        want = want @ np.asarray(m).T
    assert_array_equal(points.numpy(), want)
    with pytest.raises(TypeError, match=r"\(3, 3\)"):
        transform[5](np.eye(4), points)
