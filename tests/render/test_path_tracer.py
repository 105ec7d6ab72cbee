"""Pictures against formulas, and against Mitsuba's of the Cornell box."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Array, u32, vec2
from kernelbook.lang import index
from kernelbook.lang._private import reverse_bits
from kernelbook.render import _film, _pace
from kernelbook.render._sampler import Sampler

pytestmark = pytest.mark.large
FLOOR = kb.rotate(-90, (1, 0, 0))

# Mitsuba 3.9's `cornell_box()`, from 33 million samples. A block is the sum of the channels.
MITSUBA_MEANS = 0.2401, 0.1411, 0.0600
MITSUBA_BLOCKS = [
    [0.07371, 0.1485, 0.1663, 0.1636, 0.1563, 0.1447, 0.1241, 0.05547],
    [0.1237, 0.2165, 0.3086, 7.606, 7.557, 0.2337, 0.1394, 0.07257],
    [0.1631, 0.2833, 0.4562, 0.6406, 0.5994, 0.3892, 0.1816, 0.1021],
    [0.152, 0.2866, 0.3606, 0.4678, 0.6127, 0.4604, 0.2056, 0.1002],
    [0.1297, 0.2116, 0.1935, 0.2187, 0.4575, 0.3941, 0.1798, 0.08514],
    [0.1095, 0.08952, 0.1374, 0.1771, 0.2475, 0.236, 0.1352, 0.06439],
    [0.09995, 0.08579, 0.1723, 0.252, 0.04401, 0.02532, 0.2165, 0.05081],
    [0.1591, 0.3101, 0.357, 0.3478, 0.08047, 0.04113, 0.07012, 0.1063],
]


def blocks(picture):
    return picture.sum(axis=2).reshape(8, len(picture) // 8, 8, -1).mean(axis=(1, 3))


@pytest.mark.usefixtures("one_software_driver")
def test_the_cornell_box_is_mitsuba_s(backend):
    scene = kb.Scene.cornell_box()
    scene.pixel_filter = "box"  # At this size a wider one would spill the lamp into other blocks.
    picture = scene.render((32, 32), spp=1024)
    assert picture.shape == (32, 32, 3) and picture.dtype == np.float32
    assert_allclose(picture.mean(axis=(0, 1)), MITSUBA_MEANS, rtol=0.01)
    assert_allclose(blocks(picture), MITSUBA_BLOCKS, rtol=0.03)


def subdivided_quad(side):
    y, x = np.mgrid[-1 : 1 : (side + 1) * 1j, -1 : 1 : (side + 1) * 1j]
    corner = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1)
    halves = [corner + np.array(h) for h in ((0, 1, side + 2), (0, side + 2, side + 1))]
    return kb.Mesh(np.stack([x, y, 0 * x], -1).reshape(-1, 3), np.concatenate(halves))


@pytest.mark.parametrize("embree", ["0", "1"])
def test_the_picture_is_the_same_through_trees(backend, monkeypatch, embree):
    if embree == "1" and backend.backend != "cpu":
        pytest.skip("Embree serves only cpu")
    monkeypatch.setenv("KERNELBOOK_EMBREE", embree)
    plain, fine, grid = kb.Scene.cornell_box(), kb.Scene(), subdivided_quad(6)
    for number, (mesh, transform) in plain.accel._instances.items():
        looks = plain._appearances[number]
        mesh = grid if len(mesh.faces) == 2 else mesh
        fine.add(mesh, looks.material, transform, emission=looks.emission)
    fine.camera = plain.camera
    picture = fine.render((16, 16), spp=512)
    assert_allclose(picture.mean(axis=(0, 1)), MITSUBA_MEANS, rtol=0.015)
    assert_allclose(blocks(picture), MITSUBA_BLOCKS, rtol=0.12)


@pytest.mark.parametrize("depth", [1, 2, 3, 12])
def test_each_segment_in_a_glowing_room_adds_one_bounce(backend, depth):
    scene = kb.Scene()
    scene.add(kb.Mesh.box(), 0.7, emission=1, two_sided=True)
    scene.camera = kb.Camera((0.1, 0.2, 0.3), (1, 1, -1))
    picture = scene.render((8, 8), spp=512, max_depth=depth)
    assert picture.mean() == pytest.approx(sum(0.7**n for n in range(depth)), rel=0.01)


def spot_on_a_floor(place=(0, 0, 0), size=1):
    """A camera that sees one point of a white floor, whose radiance is its irradiance over π."""
    scene, where = kb.Scene(), kb.translate(place) @ kb.scale(size)
    scene.add(kb.Mesh.quad(), 1.0, where @ FLOOR @ kb.scale(5))
    scene.camera = kb.Camera(np.add(place, np.multiply(size, (0, 0.3, 1))), place, fov=0.05)
    return scene, where


def irradiance(scene, spp=256):
    return math.pi * scene.render((4, 4), spp, max_depth=2).mean(axis=(0, 1))


def sky_with_a_sun():
    sky = np.full((16, 32, 3), 0.2)
    sky[3:5, 20:22] = 300, 200, 100
    return sky


def sky_irradiance(sky, normal):
    """By quadrature over the bilinear map."""
    height, width, _ = sky.shape
    v, u = (np.mgrid[: 16 * height, : 16 * width] + 0.5) / 16
    columns, rows = np.arange(width) + 0.5, np.arange(height) + 0.5
    wide = np.apply_along_axis(lambda a: np.interp(u[0], columns, a, period=width), 1, sky)
    fine = np.apply_along_axis(lambda a: np.interp(v[:, 0], rows, a), 0, wide)
    down, around = math.pi * v / height, 2 * math.pi * (u / width - 0.5)
    ways = np.stack(
        [np.sin(down) * np.sin(around), np.cos(down), -np.sin(down) * np.cos(around)], -1
    )
    weights = np.maximum(ways @ normal, 0) * np.sin(down) * 2 * math.pi**2 / u.size
    return (fine * weights[..., None]).sum(axis=(0, 1))


def test_every_kind_of_light_alone_and_together(backend):
    turn, sky = kb.rotate(50, (1, 0, 0.3)), sky_with_a_sun()
    # The form factor of a square of half side 0.25, seen from 3 below its centre.
    slope = 0.25 / math.hypot(0.25, 3)
    lamp = kb.translate(0, 3, 0) @ FLOOR.T @ kb.scale(0.25)
    lights = [
        (lambda s: s.add(kb.PointLight((3, 4, 0), (50, 25, 0))), np.array([50, 25, 0]) * 0.8 / 25),
        (lambda s: s.add(kb.DistantLight((0, -3, 4), 2)), 2 * 0.6),
        (lambda s: s.add(kb.Sphere((-4, 3, 0), 0.3), 0, emission=90), 90 * math.pi * 0.06**2 * 0.6),
        (lambda s: s.add(kb.Mesh.quad(), 0, lamp, emission=40), 160 * slope * math.atan(slope)),
        (lambda s: s.add(kb.Environment(sky, transform=turn)), sky_irradiance(sky, turn[1, :3])),
    ]
    together = spot_on_a_floor()[0]
    for add, expected in lights:
        add(together)
        if backend.kind != "software":  # Each is a compilation, which takes those long.
            add(alone := spot_on_a_floor()[0])
            assert_allclose(irradiance(alone), np.broadcast_to(expected, 3), rtol=0.01)
    assert_allclose(irradiance(together, 1024), sum(each for _, each in lights), rtol=0.01)


@pytest.mark.parametrize(("place", "size"), [((900, -700, 500), 1), ((0, 0, 0), 1e-6), (0, 1e6)])
@pytest.mark.usefixtures("one_software_driver")
def test_far_off_tiny_and_huge_scenes_do_not_shadow_themselves(backend, place, size):
    scene, where = spot_on_a_floor(np.broadcast_to(place, 3), size)
    scene.set_transform(0, where @ kb.rotate(20, (1, 0, 1)) @ FLOOR @ kb.scale(5))
    scene.add(kb.DistantLight((0, -1, 0)))
    assert_allclose(irradiance(scene, 16), math.cos(math.radians(20)), rtol=1e-3)


def facing_a_quad(**options):
    scene = kb.Scene()
    scene.add(kb.Mesh.quad(), **options)
    scene.camera = kb.Camera((0, 0, 1), fov=90)
    return scene


@pytest.mark.parametrize("wrap", ["repeat", "clamp", "mirror"])
def test_textures(backend, wrap):
    picture = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
    twice = kb.Texture(picture, wrap=wrap, scale=0.5, uv_transform=[(2, 0, 0), (0, 2, 0)])
    scene = facing_a_quad(material=kb.Diffuse(twice))
    # A long lens, so that each pixel of the picture is one point of the quad.
    for row, column in (0, 0), (1, 3), (2, 5), (7, 6):
        target = (column + 0.5) / 4 - 1, 1 - (row + 0.5) / 4, 0
        scene.camera = kb.Camera(np.add(target, (0, 0, 1)), target, fov=1e-3)
        mode = {"repeat": "wrap", "clamp": "edge", "mirror": "symmetric"}[wrap]
        encoded = np.pad(picture, ((0, 4), (0, 4), (0, 0)), mode)[row, column] / 255
        linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
        assert_allclose(scene.render((1, 1), 1, output="albedo")[0, 0], linear / 2, atol=1e-3)


def test_alpha_lets_through_both_sight_and_light(backend):
    scene, _ = spot_on_a_floor()
    scene.add(kb.DistantLight((0, -1, 0)))
    stencil = kb.Texture(np.full((2, 2, 4), (0, 0, 0, 0.25)), channel="a")
    scene.add(subdivided_quad(6), 0, kb.translate(0, 2, 0) @ FLOOR, alpha=stencil)
    scene.add(kb.Mesh.quad(), 0, kb.translate(0, 3, 0) @ FLOOR, alpha=0.5)
    scene.add(kb.Mesh.quad(), 0, kb.translate(0, 0, 0.5), alpha=0.2)
    assert_allclose(irradiance(scene, 2048), 0.75 * 0.5 * 0.8, rtol=0.03)


@pytest.mark.usefixtures("one_software_driver")
def test_an_emitting_texture_is_seen_and_sampled(backend):
    glow = kb.Texture(np.array([[(4.0, 0, 0), (0, 0, 2.0)]]), wrap="clamp")
    scene = facing_a_quad(material=0, emission=glow)
    assert_allclose(scene.render((4, 1), 1, 1)[0, [0, 3]], 0)  # The quad fills only the middle.
    assert_allclose(scene.render((4, 4), 4, 1)[0, [0, 3]], [(4, 0, 0), (0, 0, 2)], atol=1e-3)
    lit, slope = spot_on_a_floor()[0], 1 / math.hypot(1, 3)
    lit.add(kb.Mesh.quad(), 0, kb.translate(0, 3, 0) @ FLOOR.T, emission=glow)
    assert_allclose(irradiance(lit), np.array([2, 0, 1]) * 4 * slope * math.atan(slope), rtol=0.02)


@pytest.mark.usefixtures("one_software_driver")
def test_normals_and_depth(backend):
    scene = kb.Scene()
    scene.add(kb.Mesh.sphere(8), transform=kb.scale(-1, 2, 1))
    scene.camera = kb.Camera((0.3, 0.9, 5), (0.3, 0.9, 0), fov=0.01)
    point = np.array([0.3, 0.9, math.sqrt(1 - 0.3**2 - 0.45**2)])
    normal = point / (1, 4, 1) / np.linalg.norm(point / (1, 4, 1))
    assert_allclose(scene.render((1, 1), 1, output="normal")[0, 0], normal, atol=0.02)
    assert_allclose(scene.render((1, 1), 4, output="depth"), [[5 - point[2]]], atol=0.04)
    scene.camera = kb.Camera((0, 0, 5), (0, 0, 9))
    assert np.isposinf(scene.render((2, 2), 1, output="depth")).all()


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_normal_map_s_green_is_up_its_picture(backend, mirror):
    tilt = np.array([0.36, 0.48, 0.8])
    scene = facing_a_quad(normal_map=[[(tilt + 1) / 2]], transform=kb.scale(mirror, 1, 1))
    scene.camera.fov = 1
    assert_allclose(
        scene.render((1, 1), 1, output="normal")[0, 0], tilt * (mirror, 1, 1), atol=1e-3
    )


def test_the_camera_the_lens_and_the_filters(backend):
    scene = kb.Scene()
    scene.add(kb.Mesh.quad(), 0, kb.translate(50, 0, 0) @ kb.scale(50), emission=1)
    scene.camera = kb.Camera((0, 0, 4), fov=90)
    edges = (np.arange(9) - 4.0)[:, None] + np.linspace(0, 1, 2001)  # A pixel is 1 wide there.

    def row():
        return scene.render((8, 8), 256, 1)[..., 0].mean(axis=0)

    assert_array_equal(row(), [0, 0, 0, 0, 1, 1, 1, 1])
    scene.mirrored = True
    assert_array_equal(row(), [1, 1, 1, 1, 0, 0, 0, 0])
    scene.mirrored, scene.pixel_filter = False, "tent"
    assert_allclose(row()[2:6], [0, 1 / 8, 7 / 8, 1], atol=0.01)
    scene.pixel_filter = "gaussian"
    assert_allclose(row()[3], (1 - math.erf(0.5**0.5)) / 2, atol=0.01)
    scene.pixel_filter, scene.aperture = "box", 2.0
    assert_array_equal(row(), [0, 0, 0, 0, 1, 1, 1, 1])
    scene.focus_distance = 2  # The circle of confusion at the quad is then as large as the lens.
    x = np.clip(edges[:8] / 2, -1, 1)
    assert_allclose(row(), (1 - (np.arccos(x) - x * np.sqrt(1 - x * x)) / np.pi).mean(1), atol=0.01)


def test_a_seed_gives_one_picture_however_the_launches_are_cut(backend, monkeypatch):
    scene = kb.Scene.cornell_box()
    picture = scene.render((12, 10), 20, seed=3)
    monkeypatch.setattr(_film, "_LAUNCH_SECONDS", 1e-9)
    monkeypatch.setattr(_pace, "_FIRST_PATHS", 1)
    assert_array_equal(scene.render((12, 10), 20, seed=3), picture)
    assert not np.array_equal(scene.render((12, 10), 20, seed=4), picture)
    monkeypatch.setattr(_film, "SAMPLES_IN_F32", 8)
    assert_allclose(scene.render((12, 10), 20, seed=3), picture, rtol=1e-5)


@pytest.mark.usefixtures("one_software_driver")
def test_a_scene_follows_its_changes(backend):
    scene, mesh = kb.Scene(), kb.Mesh.quad()
    scene.camera = kb.Camera((0, 0, 1), fov=10)

    def seen():
        return scene.render((2, 2), 4).mean()

    assert seen() == 0
    scene.environment = kb.Environment(2)
    assert seen() == 2
    shape = scene.add(mesh, 0.5)
    assert seen() == pytest.approx(1)
    scene.set_material(shape, kb.Diffuse(0.25))
    assert seen() == pytest.approx(0.5)
    scene.set_transform(shape, kb.translate(5, 0, 0))
    assert seen() == 2
    mesh.update(kb.array(mesh.vertices - (5, 0, 0)))
    assert seen() == pytest.approx(0.5)
    scene.remove(shape)
    backend.reset()
    assert seen() == 2


@kb.kernel
def draw(points: Array[vec2, 2]):
    number = index()
    sampler = Sampler(u32(12345), reverse_bits(u32(number)))
    for pair in range(3):
        points[pair, number] = sampler.pair()


def test_each_pair_of_the_sampler_is_a_net(backend):
    points = np.zeros((3, 64, 2), np.float32)
    draw[64](points)
    for pair in points:
        for bits in range(7):
            cells = np.floor(pair * (2**bits, 2 ** (6 - bits)))
            assert len(np.unique(cells, axis=0)) == 64
    assert abs(np.corrcoef(points[0, :, 0], points[1, :, 0])[0, 1]) < 0.6


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda s: s.render((0, 4)), ValueError, "size"),
        (lambda s: s.render(64), TypeError, r"\(w, h\)"),
        (lambda s: s.render(spp=0), ValueError, "spp"),
        (lambda s: s.render(max_depth=2.5), TypeError, "max_depth"),
        (lambda s: s.render(output="colour"), ValueError, "albedo"),
        (lambda s: s.add("bunny.obj"), TypeError, "kb.Mesh"),
        (lambda s: s.add(kb.Mesh.quad(), kb.scale(2)), TypeError, "transform="),
        (lambda s: s.add(kb.Mesh.quad(), kb.Diffuse), TypeError, "call it"),
        (lambda s: s.add(kb.Mesh.quad(), emission=-1), ValueError, "emission"),
        (lambda s: s.add(kb.Mesh.quad(), alpha=2), ValueError, "alpha"),
        (lambda s: s.add(kb.PointLight((0, np.nan, 0))), ValueError, "finite"),
        (lambda s: s.add(kb.Environment(np.full((2, 4, 3), np.inf))), ValueError, r"\(0, 0\)"),
        (lambda s: s.set_material(99, 0.5), KeyError, "99"),
        (lambda s: (setattr(s, "aperture", -1), s.render()), ValueError, "aperture"),
        (lambda s: (setattr(s, "camera", kb.Camera((0, 1, 0))), s.render()), ValueError, "`up`"),
    ],
)
def test_bad_input(call, error, words):
    scene = kb.Scene.cornell_box()
    with pytest.raises(error, match=words):
        call(scene)
    assert len(scene.accel) == 8
