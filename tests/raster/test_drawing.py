"""Pictures on every backend, against NumPy, formulas, the other rasteriser and rays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, Image, f32, i32, vec2, vec3, vec4
from kernelbook.lang import (
    discard,
    fragment_position,
    front_facing,
    instance_index,
    length,
    point_size,
    point_uv,
    sample,
    vertex_index,
)
from tests.raster import reference

SIZE = 37, 22
SCREEN = np.array([(-1, -1, 0.5, 1), (3, -1, 0.5, 1), (-1, 3, 0.5, 1)])


def painted(position: vec4, colour: vec4):
    return position, colour


def paint(colour):
    return colour


def placed(position: vec4):
    return position


def one():
    return vec4(1)


COUNTING = kb.Rasterizer(placed, one, depth=None, blend="add")


def drawn(rasterizer, *arrays, size=SIZE, samples=1, **options):
    target = kb.Framebuffer(size, samples)
    rasterizer.draw(target, *arrays, **options)
    return target.color.numpy()


def from_pixels(points, size=SIZE):
    flat = (np.asarray(points) / size - 0.5) * (2, -2)
    return np.column_stack([flat, np.full(len(flat), 0.5), np.ones(len(flat))])


def soup(count, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.repeat(rng.uniform((-1, -1, 0.3), (1, 1, 0.7), (count, 3)), 3, 0)
    points = centres + rng.uniform(-1, 1, centres.shape) * (0.7, 0.7, 0.25)
    positions = np.column_stack([points, np.ones(3 * count)]) * rng.uniform(1, 3, (3 * count, 1))
    return positions.astype(f32), rng.random((3 * count, 4), f32)


@pytest.mark.parametrize(
    ("state", "samples"),
    [
        ({}, 1),
        ({"depth": "greater", "cull": "back"}, 1),
        ({"depth": None, "cull": "front", "blend": "alpha"}, 1),
        ({"blend": "add"}, 1),
        ({}, 4),
        ({"blend": "alpha"}, 4),
    ],
    ids=str,
)
def test_triangles_follow_the_rules(backend, state, samples):
    positions, colours = soup(40)
    target, start = kb.Framebuffer(SIZE, samples), float(state.get("depth") != "greater")
    target.clear(depth=start)
    rasterizer = kb.Rasterizer(painted, paint, **state)
    for part in (slice(60), slice(60, None)):
        rasterizer.draw(target, positions[part], colours[part])
    places = reference.FOUR if samples == 4 else reference.ONE
    colour, depth = reference.picture(positions, colours, SIZE, **state, places=places, start=start)
    assert colour.any(-1).mean() > 0.2
    assert (abs(target.color.numpy() - colour).max(-1) < 0.01).mean() > 0.995
    assert (abs(target.depth.numpy() - depth) < 1e-3).mean() > 0.995


def test_shared_edges_cover_each_pixel_once(backend):
    """Corners lie on pixels' centres, where the fill rule decides, and beyond the borders."""
    rng, n = np.random.default_rng(1), 7
    points = np.mgrid[:n, :n].reshape(2, -1).T * (8, 6) - 4.5 + rng.integers(-1, 2, (n * n, 2))
    first = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1)
    faces = np.concatenate([first + np.array([0, n, 1]), first + np.array([1, n + 1, n])])
    positions = from_pixels(points, (32, 16)) * 2.0 ** rng.integers(0, 3, (n * n, 1))
    assert_array_equal(drawn(COUNTING, positions, faces=faces, size=(32, 16)), 1)


def test_awkward_triangles_are_harmless(backend):
    nothing = np.array([
        [(np.nan, 0, 0.5, 1), (1, 0, 0.5, 1), (0, 1, 0.5, 1)],
        [(0, 0, 0.5, 1), (np.inf, 0, 0.5, 1), (0, 1, 0.5, 1)],
        [(0, 0, 0.5, np.nan), (1, 0, 0.5, 1), (0, 1, 0.5, 1)],
        [(-1, -1, 0.5, 1), (0, 0, 0.5, 1), (1, 1, 0.5, 1)],
        [(0, 0, 0, 0)] * 3,
        -SCREEN,
        SCREEN + np.array([0, 0, 1, 0]),
    ])  # fmt: skip
    assert not drawn(COUNTING, nothing.reshape(-1, 4)).any()
    assert_array_equal(drawn(COUNTING, SCREEN * (1e3, 1e3, 1, 1)), 1)
    giant = drawn(COUNTING, SCREEN * (1e6, 1e6, 1, 1))  # A driver clips it in f32.
    assert giant.mean() > 0.9 if backend._connection.driver.has_pipelines else (giant == 1).all()
    assert not drawn(COUNTING, np.empty((0, 4))).any()
    assert not drawn(COUNTING, SCREEN, faces=[]).any()
    assert not drawn(COUNTING, SCREEN, instance_count=0).any()


def seen(point: vec3, camera):
    return camera.project(point), point


def where(point):
    return vec4(point, 1)


@pytest.mark.large
def test_it_sees_what_rays_do(backend):
    """The floor crosses the camera's plane."""
    size, camera = (96, 64), kb.Camera((2, 1, 3), (0, 0, 0), fov=50, aspect=1.5)
    ball, floor = kb.Mesh.sphere(24), kb.Mesh([(-9, -1, -9), (9, -1, -9), (0, -1, 30)], [(0, 1, 2)])
    target, accel, rasterizer = kb.Framebuffer(size), kb.Accel(), kb.Rasterizer(seen, where)
    for mesh in (ball, floor):
        accel.add(mesh)
        rasterizer.draw(target, mesh.vertices, faces=mesh.faces, camera=camera)
    y, x = np.mgrid[: size[1], : size[0]] + 0.5
    rays = [camera.ray(uv)[1] for uv in np.dstack([x, y]).reshape(-1, 2) / size]
    with kb.use("cpu"):
        hits = accel.trace(camera.position, np.array(rays)).reshape(x.shape)
    valid, picture = hits["valid"], target.color.numpy()
    clip = np.dstack([np.nan_to_num(hits["position"]), valid]) @ np.asarray(camera.matrix()).T
    depth = np.where(valid, clip[..., 2] / np.where(valid, clip[..., 3], 1), 1)
    assert 0.5 < valid.mean() < 0.95
    assert (abs(target.depth.numpy() - depth) < 1e-5).mean() > 0.995
    assert (abs(picture[..., :3] - hits["position"])[valid].max(-1) < 0.01).mean() > 0.995


@pytest.mark.large
def test_it_agrees_with_the_compute_rasteriser(backend):
    if backend.backend == "cpu":
        pytest.skip("this is the one that the others are compared with")
    ball, camera = kb.Mesh.sphere(40), kb.Camera((0.3, 0.2, 1.0), (1, 0, 0), fov=80)
    options = {"faces": ball.faces, "camera": camera, "size": (320, 200)}
    for rasterizer, samples in (
        (kb.Rasterizer(seen, where), 1),
        (kb.Rasterizer(seen, where, None, blend="add", topology="lines"), 4),
    ):
        if samples == 4:
            options["faces"] = ball.faces[::7, :2]
        ours = drawn(rasterizer, ball.vertices, samples=samples, **options)
        with kb.use("cpu"):
            theirs = drawn(rasterizer, ball.vertices, samples=samples, **options)
        assert theirs.any(-1).mean() > 0.01
        assert (abs(ours - theirs).max(-1) < 0.01).mean() > 0.995


@kb.struct
class Tag:
    uv: vec2
    vertex: i32
    instance: i32
    is_odd: bool


def test_instances_structs_textures_and_discard(backend):
    def vertex(corner, shifts: Array[f32]):
        x, number = shifts[instance_index()], instance_index()
        position = vec4(corner.x - 1 + x, 1 - 2 * corner.y, 0.5, 1)
        return position, Tag(corner, vertex_index(), number, number % 2 == 1)

    def fragment(tag, texture: Image, gap=0.0):
        if tag.is_odd and fragment_position().y < gap:
            discard()
        return vec4(sample(texture, tag.uv).x, tag.vertex, tag.instance, front_facing())

    texture = np.random.default_rng(2).random((4, 4, 4))
    corners, faces = [(0.0, 0.0), (1, 0), (0, 1), (1, 1)], kb.array([(0, 2, 1), (3, 2, 1)])
    options = {
        "faces": faces,
        "instance_count": 2,
        "shifts": [0.0, 1],
        "texture": texture,
        "gap": 1.0,
    }
    picture = drawn(kb.Rasterizer(vertex, fragment), corners, size=(8, 4), **options)
    is_upper = np.add(*np.mgrid[:4, :4]) < 3
    halves = [
        np.dstack([texture[..., 0], 3 * ~is_upper, 0 * is_upper + n, is_upper]) for n in (0, 1)
    ]
    halves[1][0] = 0
    assert_allclose(picture, np.hstack(halves), atol=1e-3)


def test_points_have_a_size_and_coordinates(backend):
    def vertex(position: vec4, size):
        point_size(size)
        return position

    def fragment():
        if length(point_uv() - 0.5) > 0.5:
            discard()
        return vec4(point_uv(), 0, 1)

    centres, sizes = [(10, 10), (36, 2), (20.5, 18.5), (30, 15)], [12.0, 6, 1, -4]
    rasterizer = kb.Rasterizer(vertex, fragment, topology="points")
    picture, expected = drawn(rasterizer, from_pixels(centres), sizes), np.zeros((22, 37, 4))
    for centre, size in zip(centres[:3], sizes, strict=False):
        uv = (np.mgrid[:37, :22].T + 0.5 - centre) / size + 0.5
        inside = np.linalg.norm(uv - 0.5, axis=-1) <= 0.5
        expected[inside, :2], expected[inside, 3] = uv[inside], 1
    assert_allclose(picture, expected, atol=5e-3)


def test_lines_have_a_width_and_are_clipped(backend):
    ends = from_pixels([(2, 3), (12, 3), (20, 2), (20, 18)])
    ends[3, 2] = -0.5
    colours = np.array([(0, 0, 0, 1), (1, 0, 0, 1)] * 2)
    rasterizer = kb.Rasterizer(painted, paint, topology="lines", line_width=2)
    expected = np.zeros((22, 37, 4))
    expected[2:4, 2:12, 3] = expected[2:10, 19:21, 3] = 1
    expected[2:4, 2:12, 0] = (np.arange(10) + 0.5) / 10
    expected[2:10, 19:21, 0] = (np.arange(8)[:, None] + 0.5) / 16
    assert_allclose(drawn(rasterizer, ends, colours, faces=[(0, 1), (2, 3)]), expected, atol=5e-3)


@pytest.mark.parametrize("samples", [1, 4])
def test_the_framebuffer_is_an_array_like_any_other(backend, samples):
    target = kb.Framebuffer((5, 4), samples)
    colour = target.color
    target.clear((1, 2, 3))
    COUNTING.draw(target, SCREEN)
    colour[0] *= 10
    COUNTING.draw(target, SCREEN)
    assert colour.numpy()[:2, 0].tolist() == [[21, 31, 41, 21], [3, 4, 5, 3]]
    target.depth[:, :2] = 0.25
    kb.Rasterizer(placed, one).draw(target, SCREEN)
    assert colour.numpy()[1, :, 0].tolist() == [3, 3, 1, 1, 1]


@pytest.mark.parametrize("bad", [3, -1, 2**30])
def test_a_face_index_out_of_range_is_an_error(backend, bad):
    with pytest.raises(IndexError, match=rf"faces\[1, 2\] is {bad}"):
        drawn(COUNTING, SCREEN, faces=[(0, 1, 2), (0, 1, bad)])
    with pytest.raises(IndexError, match=r"(?s)^the face index.*for 3 vertices.*test_drawing\.py"):
        drawn(COUNTING, SCREEN, faces=kb.array([(0, 1, 2), (0, 1, bad)]))
    assert_array_equal(drawn(COUNTING, SCREEN), 1)


def test_a_path_may_end_in_discard_and_depth_be_cleared_alone(backend):
    def left():
        if fragment_position().x < 4:
            return vec4(1)
        discard()

    target, slanted = kb.Framebuffer((8, 4), 4), SCREEN * (0.3, 1, 1, 1) - (0.6, 0, 0, 0)
    kb.Rasterizer(placed, left).draw(target, slanted)
    before = target.color.numpy()
    assert 0.25 in before and not before[:, 4:].any()
    target.clear(None, 0.75)
    assert_array_equal(target.color.numpy(), before)
    assert_array_equal(target.depth.numpy(), 0.75)
    kb.Rasterizer(placed, one).draw(target, SCREEN)
    assert_array_equal(target.color.numpy(), 1)


def test_a_nan_in_one_channel_leaves_the_samples_apart(backend):
    target, rasterizer = kb.Framebuffer((8, 4), 4), kb.Rasterizer(painted, paint, None)
    slanted = SCREEN * (0.3, 1, 1, 1) - (0.6, 0, 0, 0)
    rasterizer.draw(target, slanted, [(1, 1, 1, np.nan)] * 3)
    once = target.color.numpy()
    rasterizer.draw(target, slanted, [(1, 1, 1, np.nan)] * 3)
    assert_array_equal(target.color.numpy(), once)
