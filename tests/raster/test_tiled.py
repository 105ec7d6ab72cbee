"""The compute rasteriser: its tiles, its two paths, batches and the guard band."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import vec4
from kernelbook.raster import _tiled
from kernelbook.runtime._scope import scoped
from tests.raster.reference import FOUR, ONE, weights

SIZE = 43, 37
TESTS = "less", "less_equal", "greater", "greater_equal"


@pytest.fixture(autouse=True)
def _computes(backend):
    if backend._connection.driver.has_pipelines:
        pytest.skip("it has render pipelines")


def passed_on(position: vec4, colour: vec4):
    return position, colour


def shown(colour):
    return colour


_first = kb.Rasterizer(passed_on, shown)


def drawn(target, positions, colours, faces=None, instances=1, **state):
    """By one rasteriser's code, as the state is not compiled in."""
    draw = _first._current().draw_of(target, (positions, colours), faces, instances, {})
    _tiled.draw(draw._replace(state=kb.Rasterizer(passed_on, shown, **state)._state))
    return target.color.numpy(), target.depth.numpy()


def expected(positions, colours, samples=1, depth="less", cull=None, blend=None, depth_write=True):
    """Of triangles with w = 1 and one colour and depth each, over a depth of one half."""
    width, height = SIZE
    picture, depths = np.zeros((samples, height, width, 4)), np.full((samples, height, width), 0.5)
    for corners, colour in zip(positions.reshape(-1, 3, 4), colours[::3], strict=True):
        places = ONE if samples == 1 else FOUR
        _, covered, is_front = zip(*(weights(corners, SIZE, each) for each in places), strict=True)
        if cull == ("front" if is_front[0] else "back"):
            continue
        z = corners[0, 2]
        kept = np.array(covered) & (getattr(np, depth)(z, depths) if depth in TESTS else True)
        if depth and depth_write:
            depths[kept] = z
        source = colour * (*[colour[3]] * 3, 1) if blend == "alpha" else colour
        picture[kept] = source + picture[kept] * {"alpha": 1 - colour[3], "add": 1, None: 0}[blend]
    return picture.mean(0), depths[0]


def soup(count, seed=0):
    """Small and large, with corners on pixels' centres and borders, and depths that tie."""
    rng = np.random.default_rng(seed)
    reach = rng.choice([2, 8, 16, 50], (count, 1, 1), p=[0.5, 0.3, 0.1, 0.1])
    pixels = rng.uniform(-2, 45, (count, 1, 2)) + reach * rng.uniform(-1, 1, (count, 3, 2))
    steps = rng.choice([2, 8, 256], (count, 1, 1))
    positions = np.ones((count, 3, 4), np.float32)
    positions[..., :2] = np.rint(pixels * steps) / steps / SIZE * 2 - 1
    positions[..., 2] = rng.integers(0, 5, (count, 1)) / 4
    return positions.reshape(-1, 4), rng.random((count, 4), np.float32).repeat(3, 0)


def check(count, samples=1, **state):
    target, triangles = kb.Framebuffer(SIZE, samples), soup(count)
    target.clear(depth=0.5)
    found = drawn(target, *triangles, **state)
    for ours, theirs in zip(found, expected(*triangles, samples, **state), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=str(state))


@pytest.mark.parametrize("samples", [1, 4])
@pytest.mark.parametrize("blend", [None, "alpha"])
def test_small_and_large_triangles_match_numpy(backend, samples, blend):
    check(12 if backend.backend == "debug" else 200, samples, blend=blend, depth="less_equal")


@pytest.mark.large
@pytest.mark.parametrize("blend", [None, "alpha", "add"])
def test_every_state_keeps_the_order_of_drawing(blend):
    for depth, cull in zip([*TESTS, "always", None], [None, "back", "front"] * 2, strict=True):
        for depth_write in (True, False):
            check(100, depth=depth, cull=cull, blend=blend, depth_write=depth_write)


@pytest.mark.large
@pytest.mark.parametrize("blend", [None, "alpha"])
def test_batches_and_epochs_leave_no_trace(monkeypatch, blend):
    monkeypatch.setattr(_tiled, "_MOST_WORDS", 1)
    monkeypatch.setattr(_tiled.bits, "EPOCHS", 3)
    check(2100, blend=blend, depth="less_equal")
    positions, colours = soup(1100)
    faces = np.arange(len(positions)).reshape(-1, 3)
    for count, instances in ((300, 4), (1100, 2)):
        found = drawn(
            kb.Framebuffer(SIZE),
            positions,
            colours,
            faces[:count],
            instances,
            depth=None,
            blend=blend,
        )
        repeated = (np.tile(each[: 3 * count], (instances, 1)) for each in (positions, colours))
        np.testing.assert_allclose(
            found[0], expected(*repeated, depth=None, blend=blend)[0], atol=1e-5
        )


@pytest.mark.large
def test_a_crowded_tile_loses_no_triangle():
    triangle = np.array([(-1, 1, 0, 1), (-0.9, 1, 0, 1), (-1, 0.9, 0, 1)], np.float32)
    count, ones = 70_001, np.ones((3, 4), np.float32)
    found, _ = drawn(kb.Framebuffer(SIZE), triangle, ones, None, count, depth=None, blend="add")
    assert found.max() == count
    np.testing.assert_array_equal(found, count * expected(triangle, ones, blend="add")[0])


def closed_surface(rng, turns):
    """Triangles around the origin, which every ray from there leaves once."""
    corners = np.vstack([np.eye(3), -np.eye(3)]) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    triangles = corners[[(x, y, z) for x in (0, 3) for y in (1, 4) for z in (2, 5)]]
    for _ in range(turns):
        a, b, c = triangles.swapaxes(0, 1)
        d, e, f = a + b, b + c, c + a
        triangles = np.concatenate(
            [np.stack(t, 1) for t in ((a, d, f), (b, e, d), (c, f, e), (d, e, f))]
        )
        triangles /= np.linalg.norm(triangles, axis=2, keepdims=True)
    return triangles.reshape(-1, 3)


def tunnel(rng, sides):
    """Closed, and so long that the corners at its far end snap together."""
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    ring = np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)
    far, near = (0 * ring + (0, 0, z) for z in (3000, -1000))
    a, b, c, d = (each + end for end in (far, near) for each in (ring, np.roll(ring, 1, 0)))
    triangles = [np.stack(each, 1) for each in ((a, b, c), (c, b, d), (b, a, far), (c, d, near))]
    return np.reshape(triangles, (-1, 3)) @ np.linalg.qr(np.eye(3) + rng.normal(0, 0.1, (3, 3)))[0]


@pytest.mark.large
def test_slivers_from_far_away_to_behind_the_camera_leave_no_gap():
    rng = np.random.default_rng(3)
    for sides in (5, 50, 500):
        x, y, w = tunnel(rng, sides).T
        positions = np.stack([x, y, w / 2, w], 1)
        found, _ = drawn(
            kb.Framebuffer((300, 200)), positions, np.ones_like(positions), depth=None, blend="add"
        )
        assert (found == 1).all()


@pytest.mark.large
@pytest.mark.parametrize("samples", [1, 4])
def test_edges_are_watertight_beyond_the_guard_band_and_behind_the_camera(samples):
    rng, target = np.random.default_rng(1), kb.Framebuffer((300, 200), samples)
    for trial in range(24):
        points, zoom = closed_surface(rng, trial % 3), 10.0 ** rng.integers(-2, 5)
        if trial % 2:  # A corner in view, whose neighbours are far outside it.
            points = points @ np.linalg.qr(points[0, :, None], "complete")[0][:, ::-1]
            points[:, 2] *= np.sign(points[0, 2])
        x, y, w = points.T * 10.0 ** rng.integers(-10, 30)
        positions = np.stack([x * zoom, y * zoom, w / 2, w], 1).astype(np.float32)
        target.clear()
        found, _ = drawn(target, positions, np.ones_like(positions), depth=None, blend="add")
        assert (found == 1).all(), trial


@pytest.mark.parametrize("blend", [None, "add"])
@pytest.mark.parametrize("reach", [3, 300])
def test_a_floor_is_cut_by_the_near_and_far_planes(blend, reach):
    near, far, (width, height) = 0.7, 2.6, SIZE
    x, w = np.array([(-3, 0, 3), (-1, 3, -1)]) * reach
    positions = np.stack([x, [-0.5] * 3, (w - near) * far / (far - near), w], 1)
    target = kb.Framebuffer(SIZE)
    target.clear(depth=0)
    colour, depth = drawn(target, positions, positions, depth="greater", blend=blend)
    down, across = np.mgrid[:height, :width] + 0.5
    w = 0.5 / np.maximum(2 * down / height - 1, 1e-9)
    is_seen = (w > near) & (w < far)
    wanted = np.stack(
        [(2 * across / width - 1) * w, 0 * w - 0.5, (w - near) * far / (far - near), w], 2
    )
    np.testing.assert_allclose(colour, wanted * is_seen[..., None], atol=3e-3)
    np.testing.assert_allclose(depth, wanted[..., 2] / w * is_seen, atol=3e-4)


@pytest.mark.large
def test_both_paths_give_a_triangle_the_same_depths():
    positions, colours = soup(300)
    rng = np.random.default_rng(2)
    positions[:, 2] = rng.uniform(-0.1, 1.1, len(positions))
    positions *= rng.uniform(0.5, 2, (len(positions), 1)).astype(np.float32)
    positions[::50, 3] *= -1
    target = kb.Framebuffer(SIZE)
    opaque, depth = drawn(target, positions, colours)
    target.color[...] = 0
    again, _ = drawn(target, positions, colours, depth="less_equal", blend="add")
    assert (depth < 1).mean() > 0.9
    np.testing.assert_allclose(again, opaque, atol=1e-6)


@pytest.mark.parametrize("blend", [None, "add"])
def test_a_face_out_of_range_on_the_device_is_an_error(backend, blend):
    positions, colours = soup(4)
    target, faces = kb.Framebuffer(SIZE), kb.array([[0, 1, 2], [3, -(2**31), 5]], kb.ivec3)
    with pytest.raises(IndexError, match="face index -2147483648 is out of range for 12 vertices"):
        drawn(target, positions, colours, faces, blend=blend)


@pytest.mark.large
@pytest.mark.parametrize("blend", [None, "alpha"])
def test_the_number_of_threads_changes_nothing(blend):
    triangles, pictures = soup(30_000), []
    for threads in (1, 5):
        with scoped(threads=threads):
            pictures.append(drawn(kb.Framebuffer(SIZE), *triangles, blend=blend)[0])
    np.testing.assert_array_equal(*pictures)


def test_an_opaque_draw_shades_each_pixel_once(backend, capsys):
    def noisy(colour):
        print("shaded")
        return colour

    layers = [(x, y, z, 1) for z in (0.9, 0.5, 0.1) for x, y in ((-1, -1), (3, -1), (-1, 3))]
    kb.Rasterizer(passed_on, noisy).draw(kb.Framebuffer((20, 10)), layers, np.ones((9, 4)))
    backend.synchronize()
    assert capsys.readouterr().out.count("shaded") == 200
