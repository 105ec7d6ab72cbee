"""pbrt's shapes: where they are, and which side is their front."""

import gzip
import math

import numpy as np
import pytest

from kernelbook.render.pbrt._subdivision import subdivided
from tests.render.pbrt_files import TRIANGLE, fronts_of, listed, load, looks_of, mesh_of, points_of

PLY = """ply\nformat ascii 1.0\nelement vertex 4
property float x\nproperty float y\nproperty float z\nproperty float u\nproperty float v
property uchar red\nproperty uchar green\nproperty uchar blue
element face 1\nproperty list uchar int vertex_indices\nend_header
0 0 0 0 0 9 9 9\n2 0 0 1 0 9 9 9\n2 1 0 1 1 9 9 9\n0 1 0 0 1 9 9 9\n4 0 1 2 3
"""
OCTAHEDRON = (
    np.array([(1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1.0)]),
    np.array([f for k in range(4) for f in [(k, (k + 1) % 4, 4), ((k + 1) % 4, k, 5)]]),
)


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("mirror", [(1, 1, 1), (-1, 1, 1), (1, 1, -1)])
@pytest.mark.parametrize("normal", [None, (0, 0.6, 0.8), (0, 0.6, -0.8)])
def test_the_front_of_a_triangle(tmp_path, is_reversed, mirror, normal):
    world = f"Scale {listed(mirror)} {'ReverseOrientation' * is_reversed} {TRIANGLE}"
    scene = load(tmp_path, world + (f'"normal N" {listed([normal] * 3)}' if normal else ""))
    # pbrt's rule, which it applies after the transform.
    a, b, c = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)]) * mirror
    expected = np.cross(b - a, c - a) * (-1) ** (is_reversed ^ (math.prod(mirror) < 0))
    if normal:
        shading = np.array(normal) * (-1) ** is_reversed
        expected = expected * np.sign(expected @ (shading * mirror))
        np.testing.assert_allclose(mesh_of(scene).normals[0], shading)
    np.testing.assert_allclose(fronts_of(scene)[0], expected / 2)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("shape", "area", "low", "high"),
    [
        ('"sphere" "float radius" 2', 16, (-2, -2, -2), (2, 2, 2)),
        ('"sphere" "float zmin" 0.6 "float phimax" 90', 0.2, (0, 0, 0.6), (0.8, 0.8, 1)),
        ('"cylinder" "float zmax" 3 "float phimax" 180', 4, (-1, 0, -1), (1, 1, 3)),
        (
            '"disk" "float radius" 2 "float innerradius" 1 "float height" 5',
            3,
            (-2, -2, 5),
            (2, 2, 5),
        ),
        ('"disk" "float height" 1', 1, (-1, -1, 1), (1, 1, 1)),
    ],
)
def test_quadrics(tmp_path, side, shape, area, low, high):
    scene = load(tmp_path, f"{'ReverseOrientation' * (side < 0)} Shape {shape}")
    corners = points_of(scene)[mesh_of(scene).faces]
    a, b, c = corners.transpose(1, 0, 2)
    total = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    assert total == pytest.approx(math.pi * area, rel=2e-3)
    np.testing.assert_allclose([corners.min((0, 1)), corners.max((0, 1))], [low, high], atol=2e-3)
    assert (side * (fronts_of(scene) * a).sum(axis=1) > 0).all()


@pytest.mark.parametrize("world", ['Shape "sphere"', 'ReverseOrientation Shape "sphere"'])
def test_a_sphere_has_the_uv_of_pbrt(tmp_path, world):
    scene = load(tmp_path, world)
    u, v = (mesh_of(scene).uvs * (1, -1) + (0, 1)).T
    phi, theta = 2 * np.pi * u, np.pi * (1 - v)
    expected = np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)
    np.testing.assert_allclose(points_of(scene).T, expected, atol=1e-5)


@pytest.mark.parametrize("twist", [0, 1])
def test_a_bilinear_patch(tmp_path, twist):
    scene = load(tmp_path, f'Shape "bilinearmesh" "point3 P" [0 0 0  1 0 0  0 1 0  1 1 {twist}]')
    x, y, z = points_of(scene).T
    np.testing.assert_allclose(z, twist * x * y)
    np.testing.assert_allclose(mesh_of(scene).uvs.T, [x, 1 - y])
    assert fronts_of(scene)[:, 2].sum() == 1
    assert len(mesh_of(scene).faces) == (128 if twist else 2)


@pytest.mark.parametrize(("name", "pack"), [("a.ply", bytes), ("a.ply.gz", gzip.compress)])
def test_a_ply_file(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(PLY.encode()))
    shape = f'Shape "plymesh" "string filename" "{name}" '
    scene = load(tmp_path, f"{shape} {shape} ReverseOrientation {shape}")
    assert [fronts_of(scene, k).sum(axis=0)[2] for k in range(3)] == [2, 2, -2]
    mesh = mesh_of(scene)
    assert mesh is mesh_of(scene, 1)
    assert mesh.colors is None
    np.testing.assert_allclose(mesh.uvs, mesh.vertices[:, :2] * (0.5, -1) + (0, 1))


def test_a_damaged_ply_file_is_named_with_the_line_that_uses_it(tmp_path):
    (tmp_path / "a.ply").write_text(PLY.replace("4 0 1 2 3", "4 0 1 2 7"))
    with pytest.raises(ValueError, match=r"scene\.pbrt, line 2: .*a\.ply"):
        load(tmp_path, '\nShape "plymesh" "string filename" "a.ply"')


def test_a_textured_triangle_without_uv_gets_those_of_pbrt(tmp_path):
    scene = load(tmp_path, f'Texture "t" "float" "checkerboard" {TRIANGLE} "texture alpha" "t"')
    assert (mesh_of(scene).uvs * (1, -1) + (0, 1)).tolist() == [[0, 0], [1, 0], [1, 1]]
    assert looks_of(load(tmp_path, f'{TRIANGLE} "float alpha" 0.25')).alpha == 0.25


def ring_of(vertex, faces):
    """Its neighbours, anticlockwise, and whether they go all the way round."""
    after = {f[k - 2]: f[k - 1] for f in faces for k in range(3) if f[k] == vertex}
    starts = set(after) - set(after.values())
    ring = [min(starts or after)]
    while ring[-1] in after and after[ring[-1]] != ring[0]:
        ring.append(after[ring[-1]])
    return ring, not starts


def plain_loop(points, faces, levels):
    """One vertex at a time."""

    def moved(vertex, is_limit):
        ring, is_closed = ring_of(vertex, faces)
        weight = 3 / 16 if len(ring) == 3 else 3 / (8 * len(ring))
        if is_limit:
            weight = 1 / (len(ring) + 3 / (8 * weight))
        if not is_closed:
            ring, weight = [ring[0], ring[-1]], 1 / 5 if is_limit else 1 / 8
        return points[vertex] * (1 - len(ring) * weight) + weight * sum(points[k] for k in ring)

    for _ in range(levels):
        new, finer = {vertex: moved(vertex, False) for vertex in points}, []
        for a, b, c in faces:
            ab, bc, ca = edges = [f"({min(e)} {max(e)})" for e in ((a, b), (b, c), (c, a))]
            finer += [(a, ab, ca), (ab, b, bc), (ca, bc, c), (ab, bc, ca)]
            for edge, ends in zip(edges, ({a, b}, {b, c}, {c, a}), strict=True):
                far = [points[k] for f in faces if ends < set(f) for k in set(f) - ends]
                near = sum(points[k] for k in ends)
                new[edge] = (3 * near + sum(far)) / 8 if len(far) == 2 else near / 2
        points, faces = new, finer
    points = {vertex: moved(vertex, True) for vertex in points}
    normals = {}
    for vertex, point in points.items():
        ring, is_closed = ring_of(vertex, faces)
        ring, n = np.array([points[k] for k in ring]), len(ring)
        if is_closed:
            angles = 2 * np.pi * np.arange(n) / n
            s, t = np.cos(angles) @ ring, np.sin(angles) @ ring
        else:
            angle = np.pi / (n - 1)
            many = [(2 - 2 * np.cos(angle)) * np.sin(k * angle) for k in range(1, n - 1)]
            few = {2: [1, 1], 3: [0, 1, 0], 4: [-1, 2, 2, -1]}
            s = ring[0] - ring[-1]
            t = few.get(n, [-np.sin(angle), *many, -np.sin(angle)]) @ (ring - point)
        normals[vertex] = np.cross(s, t) / np.linalg.norm(np.cross(s, t))
    return [[[table[k] for k in face] for face in faces] for table in (points, normals)]


def fan(count):
    angles = np.linspace(0, 3, count + 1)
    points = np.array([(0, 0, 0), *zip(np.cos(angles), np.sin(angles), 0 * angles, strict=True)])
    return points, np.array([(0, k, k + 1) for k in range(1, count + 1)])


@pytest.mark.parametrize("levels", [0, 2])
@pytest.mark.parametrize(
    "mesh",
    [OCTAHEDRON, (OCTAHEDRON[0], OCTAHEDRON[1][1:]), fan(1), fan(3), fan(6)],
    ids=["closed", "holed", "one", "three", "six"],
)
def test_loop_subdivision_against_plain_python(mesh, levels):
    points = mesh[0] + np.random.default_rng(1).normal(0, 0.05, mesh[0].shape)
    named = {str(k): point for k, point in enumerate(points)}
    expected = plain_loop(named, mesh[1].astype(str).tolist(), levels)
    points, faces, normals = subdivided(points, mesh[1], levels)
    np.testing.assert_allclose([points[faces], normals[faces]], expected, atol=1e-9)


def test_the_limit_surface_does_not_depend_on_the_level():
    coarse, _, _ = subdivided(*OCTAHEDRON, 1)
    fine, _, normals = subdivided(*OCTAHEDRON, 4)
    np.testing.assert_allclose(fine[: len(coarse)], coarse, atol=1e-12)
    np.testing.assert_allclose(normals[:6], OCTAHEDRON[0], atol=1e-12)


def test_any_tangle_of_faces_can_be_subdivided():
    rng = np.random.default_rng(2)
    for _ in range(100):
        given = rng.random((7, 3))
        points, _, normals = subdivided(given, rng.integers(0, 6, (rng.integers(12), 3)), 2)
        assert ((points >= 0) & (points <= 1)).all()
        assert np.isin(np.linalg.norm(normals, axis=1).round(4), (0, 1)).all()


def test_a_subdivision_surface_faces_its_clockwise_side_as_in_pbrt(tmp_path):
    scene = load(tmp_path, TRIANGLE.replace("trianglemesh", "loopsubdiv"))
    assert len(mesh_of(scene).faces) == 4**3
    assert (fronts_of(scene)[:, 2] < 0).all()
