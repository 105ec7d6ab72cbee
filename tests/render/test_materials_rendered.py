"""Materials through the path tracer: the built-in ones, users' functions and users' structs."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelbook as kb
from tests.render.scattering import direction, lattice, sample

pytestmark = pytest.mark.large
TINT = 0.9, 0.5, 0.1
MANUAL = Path(__file__).parents[2] / "docs" / "materials.md"


def ball_in_a_furnace(material):
    """Seen from afar; it just fills the picture."""
    scene = kb.Scene()
    scene.add(kb.Sphere(), material)
    scene.add(kb.Environment(1))
    scene.camera = kb.Camera((0, 0, 50), fov=2.3)
    return scene


def wall(material):
    """It fills the picture exactly, from -1 to 1, with uv from its top left."""
    corners = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]
    mesh = kb.Mesh(corners, [(0, 1, 2), (0, 2, 3)], uvs=[(0, 1), (1, 1), (1, 0), (0, 0)])
    scene = kb.Scene()
    scene.add(mesh, material)
    scene.add(kb.Environment(1))
    scene.camera = kb.Camera((0, 0, 1), fov=90)
    return scene


@pytest.mark.usefixtures("one_software_driver")
def test_white_balls_vanish_in_a_furnace(backend):
    materials = [
        kb.Diffuse(1),
        kb.Conductor(1),
        kb.Conductor(1, 0.15),
        kb.Dielectric(),
        kb.Dielectric(roughness=0.1),
        kb.Coated(1),
        kb.Coated(1, 0.5),
        kb.Principled(1, 0, 0.3),
        kb.Principled(1, 1, 1),
    ]
    scene = ball_in_a_furnace(None)
    # Out of sight, so that one compilation serves all.
    for material in materials:
        scene.add(kb.Sphere((0, 0, 100), 1e-3), material)
    for material in materials:
        scene.set_material(0, material)
        image = scene.render((16, 16), spp=128, max_depth=40)
        assert 0.98 < image[3:13, 3:13].mean() < 1.005, material
        assert image.min() > 0.85, material


@pytest.mark.parametrize("z", [0.5, -0.5])
def test_a_plane_in_a_furnace_shows_its_albedo(z):
    """Light samples and material samples together give what the second give alone."""
    materials = [
        kb.Diffuse(TINT),
        kb.Conductor(TINT, 0.6),
        kb.Dielectric(TINT, 0.6),
        kb.Coated(TINT),
        kb.Coated(TINT, 0.3),
        kb.Principled(TINT, 0.5, 0.6),
    ]
    scene = wall(None)
    # A map that is not quite even is sampled as a light in earnest.
    scene.add(kb.Environment(np.linspace(0.999, 1.001, 32).reshape(4, 8)))
    scene.camera = kb.Camera(direction(z), up=(0, 0, 1), fov=0.1)
    for material in materials:
        scene.add(kb.Sphere((0, 0, 100), 1e-3), material)
    with kb.use("cpu"):
        for material in materials:
            scene.set_material(0, material)
            expected = sample(material, direction(z), lattice(20_000)).weight.mean(0)
            seen = scene.render((16, 16), spp=512).mean((0, 1))
            assert_allclose(seen, expected, rtol=0.015, err_msg=repr(material))


def test_a_texture_in_any_field_is_like_its_value():
    def flat(value):
        return kb.Texture(np.full((1, 1, 3), value, np.float32))

    scene = ball_in_a_furnace(kb.Coated(TINT, 0.4, 2))
    with kb.use("cpu"):
        plain = scene.render((8, 8), spp=16)
        scene.set_material(0, kb.Coated(flat(TINT), flat(0.4), flat(2)))
        assert_allclose(scene.render((8, 8), spp=16), plain, atol=0.01)


def test_a_function_sees_the_surface(backend):
    def paint(surface):
        upright = surface.normal.z * (surface.direction.z < 0) * (surface.instance == 0)
        return kb.vec3(surface.position.x / 2 + 0.5, surface.uv.y, 0.25 * upright) * surface.color

    image = wall(paint).render((8, 8), spp=64, output="albedo")
    v, u = (np.mgrid[:8, :8] + 0.5) / 8
    assert_allclose(image, np.stack([u, v, np.full_like(u, 0.25)], -1), atol=0.01)


GOLD = kb.Conductor.metal("gold", 0.3)


def test_functions_give_what_they_return():
    def left_and_right(surface):
        return GOLD if surface.position.x < 0 else kb.Conductor(0.5, roughness=0.8)

    def grey(surface):
        return 0.25

    def picture(material):
        return wall(material).render((8, 8), spp=32)

    with kb.use("cpu"):
        both = picture(left_and_right)
        assert_allclose(both[:, :4], picture(GOLD)[:, :4], atol=0.01)
        assert_allclose(both[:, 4:], picture(kb.Conductor(0.5, 0.8))[:, 4:], atol=0.01)
        assert_allclose(picture(grey).mean(), 0.25, rtol=0.02)


def test_a_redefined_function_is_taken_up(run_source):
    scene = wall(run_source("def paint(surface): return kb.Diffuse(0.25)")["paint"])
    with kb.use("cpu"):
        assert_allclose(scene.render((2, 2), spp=1, output="albedo"), 0.25)
        run_source("def paint(surface): return kb.Coated(0.75)")
        assert_allclose(scene.render((2, 2), spp=1, output="albedo"), 0.75)


def run_example(run_source, containing, scene, **names):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    (block,) = [each for each in blocks if containing in each]
    run_source("").update(scene=scene, **names)
    return run_source(block)


@pytest.mark.usefixtures("one_software_driver")
def test_the_manuals_own_material_lets_half_the_light_through(backend, run_source):
    scene = kb.Scene()
    sheet = kb.Mesh([(-9, -9, 0), (9, -9, 0), (0, 9, 0)], [(0, 1, 2)])
    run_example(run_source, "class Paper", scene, lampshade=sheet)
    scene.add(kb.DistantLight((0, 0.6, 0.8), 2))
    expected = np.array([0.9, 0.8, 0.6]) * 2 * 0.8 / (2 * math.pi)
    for side in (1, -1):
        scene.camera = kb.Camera((0, 0, side))
        assert_allclose(scene.render((4, 4), spp=4).mean((0, 1)), expected, rtol=1e-3)
    scene.lights.clear()
    scene.add(kb.Environment(1))
    assert_allclose(scene.render((16, 16), spp=64).mean((0, 1)), [0.9, 0.8, 0.6], rtol=0.02)


def test_the_manuals_function_makes_veins(run_source):
    scene = kb.Scene()
    run_example(run_source, "def marble", scene)
    scene.camera = kb.Camera((0, 0, 3), fov=20)
    with kb.use("cpu"):
        red = scene.render((32, 32), spp=1, output="albedo")[..., 0]
    assert 0.1 <= red.min() < 0.4 < 0.85 < red.max() <= 0.9001
