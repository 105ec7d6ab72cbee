"""pbrt's materials, textures, lights and camera."""

import math

import numpy as np
import pytest
from PIL import Image

import kernelbook as kb
from kernelbook.render._optics import optics
from kernelbook.render.pbrt import _pictures
from tests.render.pbrt_files import (
    TRIANGLE,
    equal_area_directions,
    load,
    load_with_warnings,
    looks_of,
    mesh_of,
)

LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
PIXELS = np.array([[(255, 0, 0), (0, 128, 0)], [(0, 0, 64), (255, 255, 255)]], np.uint8)
IMAGE = '"imagemap" "string filename" "a.png"'


def decoded(levels):
    x = levels / 255
    return np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)


def looked_up(texture, u, v, is_colour=True):
    """The nearest texel, for pbrt's uv."""
    s, t = texture._uv_transform @ (u, 1 - v, 1) % 1
    height, width, _ = texture._pixels.shape
    texel = texture._pixels[int(t * height), int(s * width), :3]
    if texel.dtype == np.uint8:
        texel = decoded(texel) if is_colour else texel / 255
    return (texel * texture._scale)[slice(None) if is_colour else 0]


def material(folder, text):
    return looks_of(load(folder, f"{text} {TRIANGLE}")).material


@pytest.fixture
def folder(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    return tmp_path


@pytest.mark.parametrize(
    ("text", "kind", "fields"),
    [
        ('"diffuse"', "Diffuse", {"color": [0.5] * 3}),
        ('"diffuse" "rgb reflectance" [.1 .2 .3]', "Diffuse", {"color": [0.1, 0.2, 0.3]}),
        ('"diffuse" "spectrum reflectance" [300 .3 900 .3]', "Diffuse", {"color": [0.3] * 3}),
        ('"dielectric"', "Dielectric", {"ior": 1.5, "roughness": 0}),
        ('"dielectric" "float eta" 1.33', "Dielectric", {"ior": 1.33}),
        ('"coateddiffuse" "float roughness" 0.0625', "Coated", {"roughness": 0.5}),
        (
            '"conductor" "float uroughness" .09 "float vroughness" .09 "bool remaproughness" false',
            "Conductor",
            {"roughness": 0.3},
        ),
        ('"conductor" "rgb eta" [1 3 0] "rgb k" [2 0 1]', "Conductor", {"color": [0.5, 0.25, 1]}),
        ('"conductor" "rgb reflectance" [.1 .2 .3]', "Conductor", {"color": [0.1, 0.2, 0.3]}),
    ],
)
def test_materials(tmp_path, text, kind, fields):
    made = material(tmp_path, f"Material {text}")
    assert type(made) is getattr(kb, kind)
    for name, expected in fields.items():
        np.testing.assert_allclose(np.array(getattr(made, name)), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["Ag", "Al", "Au", "Cu", "CuZn"])
def test_named_metals(tmp_path, name):
    text = f'Material "conductor" "spectrum eta" "metal-{name}-eta" "spectrum k" "metal-{name}-k"'
    expected = np.array(kb.Conductor.metal(name).color)
    np.testing.assert_allclose(np.array(material(tmp_path, text).color), expected, atol=0.02)


def test_the_nearest_materials(tmp_path):
    scene, notes = load_with_warnings(
        tmp_path,
        f"""MakeNamedMaterial "a" "string type" "diffuse"
        MakeNamedMaterial "b" "string type" "coatedconductor" "float conductor.roughness" 0.0625
        Material "mix" "string materials" ["a" "b"] "float amount" 0.7 {TRIANGLE}
        Material "thindielectric" {TRIANGLE} Material "interface" {TRIANGLE}""",
    )
    assert (len(notes), len(scene.accel)) == (4, 2)
    assert looks_of(scene).material.roughness == 0.5
    assert looks_of(scene, 1).alpha == pytest.approx(0.04 + 0.96**2 * 0.04 / (1 - 0.04**2))


def image_at(s, t):
    return decoded(PIXELS[1 - int(t % 1 * 2), int(s % 1 * 2)])


def check_at(s, t):
    return (math.floor(s) + math.floor(t)) % 2


@pytest.mark.parametrize(
    ("texture", "expected"),
    [
        (IMAGE, image_at),
        (f'{IMAGE} "bool invert" true "float scale" 0.5', lambda u, v: 1 - image_at(u, v) / 2),
        (f'{IMAGE} "float scale" 2', lambda u, v: np.minimum(2 * image_at(u, v), 1)),
        (
            f'{IMAGE} "float uscale" 3 "float vscale" 1.5 "float udelta" .2 "float vdelta" .4',
            lambda u, v: image_at(3 * u + 0.2, 1.5 * v + 0.4),
        ),
        ('"scale" "texture tex" "image" "float scale" 0.5', lambda u, v: image_at(u, v) / 2),
        (
            '"mix" "texture tex1" "image" "float amount" 0.25',
            lambda u, v: image_at(u, v) * 0.75 + 0.25,
        ),
        (
            '"checkerboard" "float uscale" 3 "float vscale" 5 "float vdelta" .1 "rgb tex2" [0 1 0]',
            lambda u, v: (0, 1, 0) if check_at(3 * u, 5 * v + 0.1) else (1, 1, 1),
        ),
        (
            '"checkerboard" "float uscale" 6 "float vscale" 2 "texture tex2" "image"',
            lambda u, v: image_at(u, v) if check_at(6 * u, 2 * v) else (1, 1, 1),
        ),
    ],
)
def test_textures(folder, texture, expected):
    colour = material(
        folder,
        f"""Material "diffuse" "texture reflectance" "t"
        Texture "t" "spectrum" {texture}  Texture "image" "spectrum" {IMAGE}""",
    ).color
    for u, v in [(0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.75, 0.75), (1.25, -0.75)]:
        np.testing.assert_allclose(looked_up(colour, u, v), expected(u, v), atol=2e-3)


def test_textures_that_give_a_number(folder):
    Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0]])).save(folder / "cut.png")
    scene = load(
        folder,
        f"""Texture "rough" "float" {IMAGE} "string encoding" "linear"
        Texture "cut" "float" "imagemap" "string filename" "cut.png"
        Material "conductor" "texture roughness" "rough" "string normalmap" "a.png"
        {TRIANGLE} "texture alpha" "cut" """,
    )
    looks = looks_of(scene)
    roughness = looked_up(looks.material.roughness, 0.75, 0.75, is_colour=False)
    assert roughness == pytest.approx((128 / 255 / 3) ** 0.25, abs=1 / 255)
    assert [looked_up(looks.alpha, u, 0.75, is_colour=False) for u in (0.25, 0.75)] == [1, 0]
    assert np.array_equal(looks.normal_map._pixels[..., :3], PIXELS)


def test_computed_textures_cannot_blow_up(tmp_path, monkeypatch):
    monkeypatch.setattr(_pictures, "MOST_BAKED", 600_000)
    world = "".join(f'Texture "{k}" "float" "checkerboard"\n' for k in range(3))
    with pytest.raises(ValueError, match=r"line 3: .*600,000 pixels"):
        load(tmp_path, world)


@pytest.mark.parametrize(
    ("spectrum", "x", "y"),
    [
        ('"blackbody L" 2856', 0.4476, 0.4074),
        ('"blackbody L" 6500', 0.3135, 0.3237),
        ('"spectrum L" [300 7 900 7]', 1 / 3, 1 / 3),
        ('"spectrum L" "flat.spd"', 1 / 3, 1 / 3),
        ('"spectrum L" "stdillum-D65"', 0.3127, 0.3290),
    ],
)
def test_the_spectrum_of_a_light_has_a_luminance_of_one(tmp_path, spectrum, x, y):
    (tmp_path / "flat.spd").write_text("# nm\n300 0.1\n900 0.1\n")
    scene = load(tmp_path, f'AreaLightSource "diffuse" {spectrum} "float scale" 3 {TRIANGLE}')
    xyz_from_rgb = [(0.4124, 0.3576, 0.1805), LUMINANCE, (0.0193, 0.1192, 0.9505)]
    xyz = np.dot(xyz_from_rgb, looks_of(scene).emission)
    assert xyz[1] == pytest.approx(3, rel=1e-3)
    np.testing.assert_allclose(xyz[:2] / xyz.sum(), (x, y), atol=2e-3)


def test_lights_and_their_units(tmp_path):
    scene = load(
        tmp_path,
        f"""Translate 1 0 0  Rotate 90 1 0 0
        LightSource "point" "point3 from" [0 2 0] "rgb I" [1 2 3] "float power" {4 * math.pi}
        LightSource "distant" "float illuminance" 5 "float scale" 2
        LightSource "infinite" "rgb L" [1 0 0]  LightSource "infinite" "float illuminance" {math.pi}
        AreaLightSource "diffuse" "float power" {math.pi} "bool twosided" true
        Shape "sphere" "float radius" 0.5  Scale 2 2 2 {TRIANGLE}""",
        'Film "rgb" "float iso" 400  Camera "perspective" "float shutterclose" 0.5',
    )
    point, distant = scene.lights
    np.testing.assert_allclose([point.position, point.intensity], [(1, 0, 2), (2, 4, 6)], atol=1e-9)
    np.testing.assert_allclose(distant.direction, (0, -1, 0), atol=1e-9)
    assert distant.irradiance == (20, 20, 20)
    np.testing.assert_allclose(scene.environment._pixels, [[(4, 2, 2)]])
    assert [looks_of(scene, k).emission[0] for k in range(2)] == pytest.approx([1 / math.pi, 0.5])
    assert looks_of(scene).two_sided


def test_an_area_light_with_a_picture(folder):
    light = 'AreaLightSource "diffuse" "string filename" "a.png" "float scale" 9'
    scene = load(folder, f"{light} {TRIANGLE}")
    np.testing.assert_allclose(looked_up(looks_of(scene).emission, 0.25, 0.75), (9, 0, 0))
    assert mesh_of(scene).uvs is not None


def directions_of(environment):
    rows = len(environment._pixels)
    theta, phi = (np.mgrid[:rows, : 2 * rows] + 0.5) * np.pi / rows
    parts = -np.sin(theta) * np.sin(phi), np.cos(theta), np.sin(theta) * np.cos(phi)
    return np.stack(parts, -1) @ environment._world_from_map.T, np.sin(theta) * (np.pi / rows) ** 2


def test_equal_area_maps_are_turned_and_added(tmp_path):
    kb.save_image(tmp_path / "sky.exr", 1 + equal_area_directions(64))
    sky = 'LightSource "infinite" "string filename" "sky.exr"'
    scene = load(tmp_path, f'Scale -1 1 1 {sky} Identity Rotate 90 1 0 0 {sky} "float scale" 0.5')
    x, y, z = directions_of(scene.environment)[0].transpose(2, 0, 1)
    expected = 1 + np.dstack([-x, y, z]) + (1 + np.dstack([x, z, -y])) / 2
    np.testing.assert_allclose(scene.environment._pixels, expected, atol=0.05)


def test_a_sun_of_one_pixel_keeps_its_power(tmp_path):
    square = np.zeros((64, 64, 3), np.float32)
    square[20, 41] = 1000
    kb.save_image(tmp_path / "sky.exr", square)
    sky = load(tmp_path, 'LightSource "infinite" "string filename" "sky.exr"').environment
    power = (sky._pixels[..., 0] * directions_of(sky)[1]).sum()
    assert power == pytest.approx(1000 * 4 * np.pi / 64**2, rel=0.03)
    kb.save_image(tmp_path / "sky.exr", square[:32])
    with pytest.raises(ValueError, match=r"line 1: .*makeequiarea"):
        load(tmp_path, 'LightSource "infinite" "string filename" "sky.exr"')


@pytest.mark.parametrize("size", [(40, 20), (20, 40)])
@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("up", [(0, 0, 1), (0.3, 1, 0.2)])
def test_the_rays_of_the_camera(tmp_path, size, mirror, up):
    scene = load(
        tmp_path,
        'Shape "sphere"',
        f"""Scale {mirror} 1 1  LookAt 6 0 8  5.4 0 7.2  {" ".join(map(str, up))}
        Camera "perspective" "float fov" 60 "float lensradius" 0.1 "float focaldistance" 4
        Film "rgb" "integer xresolution" {size[0]} "integer yresolution" {size[1]}""",
    )
    forward = np.array([-0.6, 0, -0.8])
    right = np.cross(up, forward) / np.linalg.norm(np.cross(up, forward))
    across = -mirror * size[0] * right + size[1] * np.cross(forward, right)
    eye, corner = np.reshape(optics(scene, scene.camera, scene.size), (6, 3))[:2]
    expected = 4 * (forward + math.tan(math.radians(30)) * across / 20)
    np.testing.assert_allclose([eye, corner], [(6, 0, 8), expected], atol=1e-5)
    assert scene.aperture == pytest.approx(0.1)
    assert np.linalg.norm(np.array(scene.camera.target)) < 1, "views orbit what is seen"
    assert (tuple(scene.camera.up) == (0, 0, 1)) == (up == (0, 0, 1))
