"""A repeated draw skips the general path, but for whatever that has to notice."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, f32, i32, mat4, vec2, vec3, vec4
from kernelbook.raster._preparation import Preparation

SCREEN = np.array([(-1, -1, 0.5, 1), (3, -1, 0.5, 1), (-1, 3, 0.5, 1)], f32)
GAIN = 1.0


@pytest.fixture
def general(backend, monkeypatch):
    """The draws that took the general path."""
    if not backend._connection.driver.has_pipelines:
        pytest.skip("it has no render pipelines")
    seen, draw_of = [], Preparation.draw_of
    monkeypatch.setattr(Preparation, "draw_of", lambda *given: seen.append(1) or draw_of(*given))
    return seen


@kb.struct
class Paint:
    weight: f32
    tint: vec2


def moved(position: vec4, matrix: mat4):
    return matrix @ position


def painted(paint, shade, tint: vec3, table: Array[f32], n: i32):
    return GAIN * vec4(tint.x + tint.z + paint.weight * paint.tint.y, shade, table[n], 1)


def test_every_kind_of_uniform_arrives(general):
    """More draws than one batch holds, each on one pixel, by turns from two tables."""
    target, rasterizer = kb.Framebuffer((4, 1)), kb.Rasterizer(moved, painted, None, blend="add")
    corners, faces = kb.array(SCREEN * (0.1, 0.5, 1, 1)), kb.array([(0, 1, 2)], i32)
    tables, expected = [kb.array([1, 2], f32), kb.array([3, 0], f32)], np.zeros((4, 4))
    for k in range(400):
        matrix, pixel, n, second = (
            np.eye(4, dtype=f32 if k % 8 < 4 else float),
            k % 4,
            k // 200,
            k % 150 == 0,
        )
        matrix[0, 3] = pixel / 2 - 0.75
        uniforms = {"paint": Paint(k % 3, (9, 2)), "shade": k % 5 / 2, "tint": (1, 9, k % 2)}
        uniforms |= {"table": tables[second], "n": n, "matrix": np.asfortranarray(matrix)}
        rasterizer.draw(target, corners, faces=faces, **uniforms)
        expected[pixel] += 1 + k % 2 + k % 3 * 2, k % 5 / 2, [[1, 2], [3, 0]][second][n], 1
    assert_array_equal(target.color.numpy()[0], expected)
    assert len(general) < 10


def test_what_has_changed_is_noticed(general, monkeypatch):
    target, rasterizer = kb.Framebuffer((2, 2)), kb.Rasterizer(moved, painted, None)
    corners, table = kb.array(SCREEN), kb.array([1, 2], f32)
    usual = {"matrix": mat4(1), "paint": Paint(0, 0 * vec2()), "shade": 0.5, "tint": (1, 1, 1)}
    usual |= {"table": table, "n": 1}

    def draw(*arrays, **changes):
        for _ in range(2):
            rasterizer.draw(target, corners, **usual)
        general.clear()
        rasterizer.draw(target, *arrays or [corners], **usual | changes)
        return target.color.numpy()[0, 0]

    assert_array_equal(draw(), (2, 0.5, 2, 1))
    assert not general
    assert_array_equal(draw(tint=vec3(1, 2, 3).astype(np.int32), shade=3), (4, 3, 2, 1))
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    rasterizer.draw(target, corners, **usual)
    assert_array_equal(target.color.numpy()[0, 0], (4, 1, 4, 2))
    for changes, error, words in [
        ({"n": 2}, IndexError, r"(?s)table\[n\].*test_fast_path.py"),
        ({"n": 1 << 40}, OverflowError, "does not fit"),
        ({"matrix": mat4(1).reshape(2, 8)}, TypeError, "shape"),
        ({"tint": (1, 1e39, 1)}, OverflowError, "does not fit"),
        ({"tint": (1, 1)}, TypeError, "shape"),
        ({"instance_count": 1.0}, TypeError, "is an integer"),
        ({"colour": 1}, TypeError, "colour"),
        ({"faces": kb.array([(0, 1, 3)], i32)}, IndexError, "out of range for 3 vertices"),
    ]:
        with pytest.raises(error, match=words):
            draw(**changes)
    with kb.use("cpu"), pytest.raises(ValueError, match="but the draw is on"):
        rasterizer.draw(target, corners, **usual)
    with pytest.raises(RuntimeError, match="cannot be part of a graph"), kb.graph():
        rasterizer.draw(target, corners, **usual)
    table.free()
    with pytest.raises(ValueError, match="freed"):
        rasterizer.draw(target, corners, **usual)


def lifted(position: vec2, height):
    return vec4(position.x, position.y + height, 0.5, 1)


def flat(shade):
    return vec4(shade)


def test_points_and_a_view_that_has_to_be_copied(general):
    target = kb.Framebuffer((2, 4))
    rasterizer = kb.Rasterizer(lifted, flat, None, blend="add", topology="points")
    whole, apart = kb.array([(-0.5, 0)], f32), kb.array([(0.5, 9, 0, 9)], f32)
    for points in (whole, apart[:, ::2]):
        for row in range(4):
            rasterizer.draw(target, points, height=0.75 - row / 2, shade=row + 1.0)
            apart[0, 2] -= 0.5 * (points is not whole and row == 2)  # Which hides the last.
    assert_allclose(target.color.numpy()[..., 0], [[1, 1], [2, 2], [3, 3], [4, 0]])
    assert len(general) == 5


def copied(source: kb.Image):
    return source[0, 0]


def test_a_framebuffer_that_is_cleared_between_the_draws_that_read_it(general):
    target, source, screen = kb.Framebuffer((2, 2)), kb.Framebuffer((2, 2)), kb.array(SCREEN)
    rasterizer, matrix = kb.Rasterizer(moved, copied, None, blend="add"), np.eye(4, dtype=f32)
    for shade in range(1, 9):
        source.clear((shade, 0, 0, 1))
        rasterizer.draw(target, screen, matrix=matrix, source=source)
    assert_array_equal(target.color.numpy()[..., 0], np.full((2, 2), sum(range(1, 9))))
    assert len(general) < 8


def tabled(table: Array[f32]):
    return vec4(table[0])


def test_a_kernel_after_a_draw_does_not_change_what_that_reads(general):
    target, screen, table = kb.Framebuffer((256, 256)), kb.array(SCREEN), kb.zeros(1)
    rasterizer, matrix = kb.Rasterizer(moved, tabled, None, blend="add"), np.eye(4, dtype=f32)
    for _ in range(20):
        rasterizer.draw(target, screen, matrix=matrix, table=table)
        table += 1
    assert_array_equal(target.color.numpy(), np.full((256, 256, 4), sum(range(20))))
