"""Pictures of pbrt files, against another renderer's and against formulas."""

import numpy as np
import pytest

import kernelbook as kb
from tests.render.pbrt_files import asset, equal_area_directions, listed, load

CAMERA = 'LookAt 0 0 5  0 0 0  0 1 0  Camera "perspective" "float fov" 20  PixelFilter "box"'


@pytest.fixture(autouse=True)
def on_cpu():
    with kb.use("cpu"):
        yield


def blocks(image):
    return image.reshape(8, len(image) // 8, 8, -1, 3).mean(axis=(1, 3), dtype=float)


def test_the_cornell_box_matches_tungsten():
    scene = kb.Scene.load(asset("cornell-box/scene-v4.pbrt"))
    expected = blocks(kb.load_image(asset("cornell-box/TungstenRender.exr")))
    assert (scene.size, scene.pixel_filter) == ((1024, 1024), "tent")
    # At an eighth of the size, a tent would spread the light over the blocks' borders.
    scene.pixel_filter = "box"
    found = blocks(scene.render(size=(128, 128), spp=512, max_depth=66))
    np.testing.assert_allclose(found.mean(axis=(0, 1)), expected.mean(axis=(0, 1)), rtol=0.01)
    np.testing.assert_allclose(found, expected, rtol=0.03)


def test_the_killeroos_are_green_on_the_left_and_red_on_the_right():
    scene = kb.Scene.load(asset("killeroos/killeroo-simple.pbrt"))
    assert scene.accel.triangles == 2 * 4 * 8316 + 4 + len(kb.Mesh.sphere().faces)
    image = scene.render(size=(64, 64), spp=16)
    red, green, blue = image.transpose(2, 0, 1)
    assert np.isfinite(image).all()
    green_columns = np.nonzero((green > 1.1 * red) & (green > blue))[1]
    red_columns = np.nonzero(red > 1.5 * green)[1]
    assert min(len(green_columns), len(red_columns)) > 100
    assert green_columns.mean() < 32 < red_columns.mean()


@pytest.mark.parametrize(
    ("state", "normal", "is_lit"),
    [
        ("", 0, True),
        ("ReverseOrientation", 0, False),
        ("Scale -1 1 1", 0, True),
        ("Scale 1 1 -1", 0, False),
        ("Scale 1 1 -1 ReverseOrientation", 0, True),
        ("", -1, False),
        ("ReverseOrientation", -1, True),
    ],
)
def test_which_side_emits(tmp_path, state, normal, is_lit):
    world = f"""{state} AreaLightSource "diffuse" "rgb L" [1 2 3]
        Shape "trianglemesh" "point3 P" [-9 -9 0  9 -9 0  0 9 0] """
    world += f'"normal N" {listed([0, 0, normal] * 3)}' * bool(normal)
    image = load(tmp_path, world, CAMERA).render(size=(2, 2), spp=1, max_depth=1)
    np.testing.assert_allclose(image[0, 0], np.multiply((1, 2, 3), is_lit), rtol=1e-5)


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_camera_sees_the_sky_as_in_pbrt(tmp_path, mirror):
    kb.save_image(tmp_path / "sky.exr", 1 + equal_area_directions(128))
    world = f'Scale {mirror} 1 1 Rotate 90 1 0 0 LightSource "infinite" "string filename" "sky.exr"'
    image = load(tmp_path, world, 'Camera "perspective" PixelFilter "box"').render((16, 16), 16)
    down, right = (np.mgrid[:16, :16] + 0.5) / 8 - 1
    x, y, z = np.array([right, -down, 1 + 0 * right]) / np.sqrt(right**2 + down**2 + 1)
    np.testing.assert_allclose(image, 1 + np.dstack([mirror * x, z, -y]), atol=0.02)


def test_a_checkerboard_under_a_distant_light(tmp_path):
    world = f"""LightSource "distant" "point3 to" [0 0 -1] "float illuminance" {np.pi}
        Texture "t" "spectrum" "checkerboard" "float uscale" 2 "float vscale" 2
            "rgb tex1" [0.8 0 0] "rgb tex2" [0 0 0.4]
        Material "diffuse" "texture reflectance" "t"
        Shape "bilinearmesh" "point3 P" [-1 -1 0  1 -1 0  -1 1 0  1 1 0]"""
    image = load(tmp_path, world, CAMERA).render(size=(4, 4), spp=4)
    # The camera is left-handed, so u = 0 is on the right.
    red, blue = (0.8, 0, 0), (0, 0, 0.4)
    np.testing.assert_allclose(image[::3, ::3], [[red, blue], [blue, red]], atol=1e-3)
