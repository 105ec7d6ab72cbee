"""Scenes that invite bias, fireflies and acne, and users' materials that are wrong."""

import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import f32, vec3
from kernelbook.render import _records
from tests.render.test_materials_rendered import wall
from tests.render.test_path_tracer import (
    FLOOR,
    irradiance,
    sky_with_a_sun,
    spot_on_a_floor,
    subdivided_quad,
)

pytestmark = pytest.mark.large


@pytest.fixture
def on_cpu():
    with kb.use("cpu"):
        yield


@pytest.mark.usefixtures("one_software_driver")
def test_a_see_through_lamp_gives_that_much_less_light(backend):
    scene, slope = spot_on_a_floor()[0], 1 / math.hypot(1, 3)
    scene.add(kb.Mesh.quad(), 0, kb.translate(0, 3, 0) @ FLOOR.T, emission=8, alpha=0.25)
    assert_allclose(irradiance(scene), 0.25 * 8 * 4 * slope * math.atan(slope), rtol=0.02)


def test_a_mighty_light_elsewhere_leaves_a_near_one_its_samples(on_cpu):
    scene = spot_on_a_floor()[0]
    scene.add(kb.PointLight((0, -1e4, 0), 1e9))
    scene.add(kb.PointLight((0, 2, 0), 4))
    assert_allclose(math.pi * scene.render((4, 4), 256, 2), 1, rtol=0.05)


def test_a_coarse_smooth_mesh_has_no_fireflies_in_the_sun(on_cpu):
    sky = np.zeros((64, 128))
    sky[24, 90] = 6000
    scene = kb.Scene()
    scene.add(kb.Mesh.sphere(4), 1.0)
    scene.add(kb.Environment(sky))
    scene.camera = kb.Camera((3, 0, 3), fov=30)
    square_on = 6000 * math.sin(24.5 / 64 * math.pi) * (math.pi / 64) ** 2 / math.pi
    assert square_on * 0.8 < scene.render((48, 48), 64, 2).max() < square_on * 1.3


@pytest.mark.parametrize("length", [1e-200, 1e200])
def test_a_distant_light_s_direction_may_have_any_length(on_cpu, length):
    scene = spot_on_a_floor()[0]
    scene.add(kb.DistantLight(np.multiply((0, -3, 4), length)))
    assert_allclose(irradiance(scene, 1), 0.6, rtol=1e-4)


def test_an_interrupted_change_that_is_undone_leaves_no_trace(on_cpu, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    scene = spot_on_a_floor()[0]
    scene.add(kb.DistantLight((0, -1, 0)))
    before = irradiance(scene, 4)
    scene.add(kb.Environment(sky_with_a_sun()))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_records, "Features", interrupt)
        irradiance(scene, 4)
    scene.environment = None
    assert_array_equal(irradiance(scene, 4), before)


def albedo(material):
    return wall(material).render((1, 1), 1, output="albedo").mean()


def test_functions_that_only_share_a_name_stay_apart(on_cpu, run_source):
    run_source("").update(wall=wall)
    names = run_source(
        "scenes = []\n"
        "for grey in 0.125, 0.25:\n"
        "    def paint(surface, grey=grey): return grey\n"
        "    scenes.append(wall(paint))\n"
    )
    assert [s.render((1, 1), 1, output="albedo").mean() for s in names["scenes"]] == [0.125, 0.25]
    names = run_source("def paint(s): return 0.5\nfirst = paint\ndef paint(s): return 0.75")
    second = names["paint"]
    assert albedo(names["first"]) == 0.5
    run_source("def paint(s): return 1.0")
    assert albedo(second) == 0.75


@kb.struct
class Mirror:
    length: f32
    weight: f32

    def evaluate(self, wo, wi):
        return vec3(0), 0.0

    def sample(self, wo, u, choice):
        return vec3(-wo.xy, wo.z) * self.length, vec3(self.weight), 0.0, 1.0

    def albedo(self):
        return vec3(1)


def test_a_material_s_wild_samples_are_reported(backend):
    assert_allclose(wall(Mirror(1, 0.5)).render((2, 2), 2), 0.5)
    assert not wall(Mirror(math.nan, 0)).render((2, 2), 2).any()  # A failure, which is allowed.
    for wild in (math.nan, 1), (math.inf, 1), (0, 1), (3, 1), (1, math.nan), (1, -1):
        with pytest.warns(UserWarning, match="8 samples"):
            assert not wall(Mirror(*wild)).render((2, 2), 2).any()


def test_errors_name_the_material(on_cpu):
    def forgetful(surface):
        kb.Diffuse(0.5)

    def mistaken(surface):
        return surface.place

    with pytest.raises(kb.CompileError, match=r"(?s)what `forgetful` returns.*or a colour"):
        albedo(forgetful)
    with pytest.raises(kb.CompileError, match=r"return surface\.place"):
        albedo(mistaken)


PICTURE = np.ones((8, 8, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda s: setattr(s, "environment", PICTURE), TypeError, "kb.Environment"),
        (lambda s: setattr(s, "lights", kb.PointLight(0)), TypeError, "a list of"),
        (lambda s: setattr(s, "lights", [kb.Environment()]), TypeError, "point and distant"),
        (lambda s: (s.lights.append(PICTURE), s.render()), TypeError, "point and distant"),
        (lambda s: s.add(kb.Sphere(), lambda u, v: 1), TypeError, "one argument"),
        (lambda s: s.add(kb.Sphere(), PICTURE), TypeError, "kb.Texture"),
        (lambda s: s.add(kb.Sphere(), emission=PICTURE), TypeError, "kb.Texture"),
        (lambda s: s.add(kb.Sphere(), alpha="leaf.png"), TypeError, "kb.Texture"),
        (lambda s: kb.Texture(PICTURE, scale=1e300), ValueError, "scale"),
        (lambda s: kb.PointLight((1e30, 0, 0)), ValueError, "DistantLight"),
        (lambda s: (setattr(s, "camera", kb.Camera((0, 0, 1e19))), s.render()), ValueError, "most"),
        (lambda s: (setattr(s, "aperture", 1e30), s.render()), ValueError, "aperture"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(kb.Scene())


@pytest.mark.usefixtures("one_software_driver")
def test_a_point_light_on_the_ceiling_is_not_hidden_by_it(backend):
    scene = spot_on_a_floor()[0]
    scene.add(kb.Mesh.quad(), 0, kb.translate(0, 3, 0) @ FLOOR.T @ kb.scale(5))
    scene.add(kb.PointLight((0, 3, 4), 25))
    assert_allclose(irradiance(scene, 16), 0.6, rtol=1e-3)


@pytest.mark.usefixtures("one_software_driver")
def test_a_sphere_light_over_a_vast_slope_does_not_hide_itself(backend):
    """There, rays start far off the floor, and so reach the sphere's rim early."""
    scene, tilt = spot_on_a_floor()[0], kb.rotate(20, (1, 0, 1))
    scene.set_transform(0, tilt @ FLOOR @ kb.scale(1e5))
    scene.add(kb.Sphere(tilt[:3, :3] @ (-16, 12, 0), 2), 0, emission=100)
    assert_allclose(irradiance(scene), 100 * math.pi * 0.1**2 * 0.6, rtol=0.01)


@pytest.mark.parametrize("embree", ["0", "1"])
@pytest.mark.usefixtures("one_software_driver")
def test_no_flat_sheet_shadows_itself_however_it_is_placed(backend, monkeypatch, embree):
    if embree == "1" and backend.backend != "cpu":
        pytest.skip("Embree serves only cpu")
    monkeypatch.setenv("KERNELBOOK_EMBREE", embree)
    rng, sheet = np.random.default_rng(0), subdivided_quad(7)

    def turn():
        return kb.rotate(rng.uniform(0, 360), rng.normal(size=3))

    for _ in range(3):
        for baked, placed in [
            (turn() @ kb.scale(300, 0.3, 1), np.eye(4)),
            (turn(), kb.translate(rng.normal(size=3) * 1000)),
            (turn(), turn() @ kb.scale(10, 1, 0.1) @ turn()),
            (kb.translate(500, 300, 100) @ turn(), turn() @ kb.translate(-500, -300, -100)),
        ]:
            scene, whole = kb.Scene(), placed @ baked
            mesh = kb.Mesh(sheet.vertices @ baked[:3, :3].T + baked[:3, 3], sheet.faces)
            scene.add(mesh, 1.0, placed)
            scene.add(kb.Environment(1))
            normal, centre = np.linalg.inv(whole)[2, :3], whole[:3, 3]
            eye = centre + 3 * normal / np.linalg.norm(normal)
            scene.camera = kb.Camera(eye, centre, up=whole[:3, 0], fov=30)
            assert scene.render((16, 16), 16, 2).mean() > 0.999


def test_a_copy_of_a_rendered_scene_goes_its_own_way():
    scene = kb.Scene()
    scene.add(kb.Environment(1))
    scene.add(kb.Mesh.quad(), 0.25, kb.scale(100))
    scene.camera = kb.Camera((0, 0, 1))
    scene.render((4, 4), 1)
    twin = copy.deepcopy(scene)
    twin.set_material(0, 0.75)
    assert_allclose(
        [each.render((16, 16), 64).mean() for each in (scene, twin)], [0.25, 0.75], 0.02
    )


def test_an_assignment_takes_effect_or_is_refused():
    scene = kb.Scene()
    scene.add(kb.Mesh.box())
    near = scene.camera.position
    scene.add(kb.Mesh.box(), transform=kb.scale(9))
    assert (far := scene.camera.position)[2] > near[2]
    scene.camera.fov = 10
    scene.add(kb.Mesh.box(), transform=kb.scale(99))
    assert (scene.camera.fov, scene.camera.position[2]) == (10, far[2])
    with pytest.raises(AttributeError, match="make another"):
        kb.Environment().scale = 3
