"""What `kb.preview` sends to the browser."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.render._preview_boxes import MOST_BOXES, TreeLevels
from kernelbook.render._preview_geometry import as_scene, flattened


def test_instances_are_placed_and_coloured():
    quad, scene = kb.Mesh.quad(), kb.Scene()
    tinted = kb.Mesh(quad.vertices, quad.faces, colors=np.tile((1, 0, 1), (4, 1)))
    scene.add(quad, (1, 0.216, 0), kb.translate(5, 0, 0) @ kb.scale(-2, 1, 1))
    scene.add(tinted, kb.Conductor(color=(0, 1, 1)))
    scene.add(quad, emission=(10, 10, 0))
    scene.add(quad, kb.Texture(np.full((2, 2, 3), (10, 100, 200), np.uint8)))
    scene.add(quad, lambda surface: surface.normal)
    scene.add(kb.Mesh(np.zeros((0, 3)), np.zeros((0, 3), int)))
    geometry = flattened(scene)
    placed = quad.vertices * (-2, 1, 1) + (5, 0, 0)
    assert np.array_equal(geometry.vertices[geometry.faces[:2]], placed[quad.faces])
    colours = [[255, 128, 0], [0, 0, 255], [255, 255, 0], [10, 100, 200], [188, 188, 188]]
    assert geometry.colours[geometry.faces[::2, 0]].tolist() == colours


def test_a_dense_mesh_shows_its_texture():
    scene = kb.Scene()
    scene.add(kb.Mesh.sphere(16), kb.Texture([[(1.0, 0, 0)], [(0, 0, 1.0)]], wrap="clamp"))
    geometry = flattened(scene)
    heights = geometry.vertices[:, 1]
    assert (geometry.colours[heights > 0.1] == (255, 0, 0)).all()
    assert (geometry.colours[heights < -0.1] == (0, 0, 255)).all()


def test_large_meshes_are_simplified_and_small_ones_kept():
    accel, sphere = kb.Accel(), kb.Mesh.sphere(64)
    accel.add(kb.Mesh.box(), kb.translate(0, 9, 0))
    for _ in range(3):
        accel.add(sphere)
    geometry = flattened(as_scene(accel), most=3000)
    assert 1500 < len(geometry.faces) <= 3000 and not geometry.left_out
    a, b, c = geometry.vertices[geometry.faces.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    assert areas[:12].sum() == 24
    assert areas[12:].sum() == pytest.approx(3 * 4 * np.pi, rel=0.05)


def test_of_too_many_instances_the_largest_are_kept():
    accel, box = kb.Accel(), kb.Mesh.box()
    for size in np.random.default_rng(0).permutation(100) + 1:
        accel.add(box, kb.scale(size))
    geometry = flattened(as_scene(accel), most=120)
    assert geometry.left_out == 90 and set(abs(geometry.vertices).flat) == set(range(91, 101))


def test_each_level_of_boxes_holds_every_triangle():
    accel, mesh = kb.Accel(), kb.Mesh.sphere(6)
    accel.add(mesh, kb.translate(3, 0, 0))
    mesh.update(mesh.vertices * (1, 2, 1))
    levels, corners = TreeLevels(accel), mesh.vertices[mesh.faces] + np.float32([3, 0, 0])
    assert [levels.count(n) for n in (0, 1, levels.deepest)] == [1, 2, len(mesh.faces)]
    for level in range(levels.deepest + 1):
        ends = levels.lines(level).reshape(-1, 1, 24, 3)
        low, high = ends.min(axis=2) - 1e-6, ends.max(axis=2) + 1e-6
        holds = ((low <= corners.min(axis=1)) & (corners.max(axis=1) <= high)).all(axis=2)
        assert holds.any(axis=0).all() and holds.any(axis=1).all()
    edges = np.diff(levels.lines(0).reshape(12, 2, 3), axis=1)
    assert np.allclose(abs(edges).sum(axis=(0, 1)), (8, 16, 8))


def test_levels_end_before_there_are_too_many_boxes():
    accel, mesh = kb.Accel(), kb.Mesh.sphere(16)
    for _ in range(100):
        accel.add(mesh)
    levels = TreeLevels(accel)
    assert MOST_BOXES / 2 < len(levels.lines(levels.deepest)) / 24 <= MOST_BOXES
