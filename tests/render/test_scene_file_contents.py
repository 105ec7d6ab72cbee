"""The materials, lights and camera that `Scene.load` makes."""

import copy
import http.server
import io
import threading
import warnings

import numpy as np
import pytest
import trimesh
from PIL import Image

import kernelbook as kb
from tests.raytrace.file_samples import GltfBuilder, written

pytestmark = pytest.mark.filterwarnings("error")
POINTS = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\n"
FACE = "f 1/1 2/1 3/1\n"
PIXELS = np.uint8([[(128, 160, 250, 100), (128, 128, 255, 200)]])


def png(pixels=PIXELS):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()


def from_mtl(folder, statements):
    written(folder, "my own.mtl", "newmtl Material #1\n" + statements.replace("; ", "\n"))
    text = f"mtllib my own.mtl\n{POINTS}usemtl Material #1\n{FACE}"
    return kb.Scene.load(written(folder, "a.obj", text))


def assert_same(material, expected):
    assert type(material) is type(expected)
    for name, value in vars(expected).items():
        np.testing.assert_allclose(getattr(material, name), value, atol=1e-6)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("Ka 1 1 1; Kd 0.1 0.2 0.3 # blue; Ks 0 0 0; Ns 90", kb.Diffuse((0.1, 0.2, 0.3))),
        ("Kd 1.5; Ks 1 1 1; illum 1", kb.Diffuse(1)),
        ("Kd 0.4; Ks 0.5; Ns 30; Ni 1.45", kb.Coated(0.4, 0.5, 1.45)),
        ("Kd 0.4; Ks 0.5; Ns 30; Ni 1; Tf 1 1 1; illum 4", kb.Coated(0.4, 0.5, 1.5)),
        ("Kd 0.01; Ks 0.95; Ns 1024; illum 5", kb.Conductor(0.95, 0)),
        ("Ni 1.33; Tf 1 0.5 1; illum 7", kb.Dielectric((1, 0.5, 1), 0, 1.33)),
        ("Ni 1.5; d 0.1; illum 4", kb.Dielectric(1, 0, 1.5)),
        ("Kd 0.4; Pr 0.2; Pm 0.3; Ps 0.000; aniso 0", kb.Principled(0.4, 0.3, 0.2)),
    ],
)
def test_mtl_materials(tmp_path, statements, expected):
    assert_same(from_mtl(tmp_path, statements)._shapes[0].material, expected)


def test_mtl_alpha_and_emission(tmp_path):
    assert from_mtl(tmp_path, "Tr 0.25")._shapes[0].alpha == 0.75
    assert from_mtl(tmp_path, "d 1; Tr 0.5")._shapes[0].alpha == 1
    assert from_mtl(tmp_path, "Tr 1")._shapes[0].alpha == 1
    lamp = from_mtl(tmp_path, "Ke 17 12 4")
    assert (lamp._shapes[0].emission, lamp.environment) == ((17, 12, 4), None)
    assert from_mtl(tmp_path, "Ke 0.1").environment is not None


@pytest.mark.parametrize(
    "name", ["maps/my wood.png", r".\Maps\MY WOOD.PNG", r"C:\Users\me\maps\my wood.png"]
)
def test_mtl_maps(tmp_path, name):
    written(tmp_path, "maps/my wood.png", png())
    statements = (
        f"Kd 0.5; map_Kd -s 2 4 1 -o 0.5 0.25 -clamp on {name}; map_d {name}; map_Bump {name}"
    )
    looks = from_mtl(tmp_path, statements)._shapes[0]
    colour = looks.material.color
    assert (colour._pixels == PIXELS).all()
    assert (colour._scale[0], colour._srgb, colour._wraps) == (0.5, True, ("clamp", "clamp"))
    # The file's (1, 1) becomes its (2.5, 4.25).
    assert (colour._uv_transform @ (1, 0, 1)).tolist() == [2.5, 1 - 4.25]
    assert (looks.alpha._channel, looks.normal_map._srgb) == ("a", False)
    assert looks.alpha._pixels is colour._pixels


@pytest.mark.parametrize(
    ("statement", "warning"),
    [
        ("map_Kd gone.png", r"mtl, line 3: the texture 'gone\.png'"),
        ("map_Kd a.obj", r"the texture 'a\.obj'.*none of the formats"),
        ("Pc 0.5", "line 3: Pc is not supported"),
        ("bump grey.png", "heights"),
    ],
)
def test_mtl_warnings(tmp_path, statement, warning):
    written(tmp_path, "grey.png", png(PIXELS[..., 0]))
    with pytest.warns(UserWarning, match=warning):
        assert_same(from_mtl(tmp_path, f"Kd 0.3; {statement}")._shapes[0].material, kb.Diffuse(0.3))


def test_a_bad_number_in_an_mtl(tmp_path):
    with pytest.raises(ValueError, match=r"own\.mtl, line 2: Kd needs"):
        from_mtl(tmp_path, "Kd 0.5 nan 0.5")


def test_a_shape_for_each_material(tmp_path):
    written(tmp_path, "a.mtl", "newmtl a\nKd 0.1")
    written(tmp_path, "b.mtl", "newmtl b\nKd 0.2")
    uses = "".join(f"usemtl {name}\n{FACE}" for name in "abac")
    with pytest.warns(UserWarning) as caught:
        scene = kb.Scene.load(
            written(tmp_path, "a.obj", f"mtllib a.mtl b.mtl c.mtl\n{POINTS}{uses}")
        )
    assert ["'c.mtl'" in str(caught[0].message), "'c'" in str(caught[1].message)] == [True, True]
    assert [len(each.mesh.faces) for each in scene.accel._instances.values()] == [2, 1, 1]
    reds = [each.material.color[0] for each in scene._shapes.values()]
    assert reds == pytest.approx([0.1, 0.2, 0.5])


def test_a_url_is_never_fetched(tmp_path):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.client_address)

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.png"
        try:
            with pytest.warns(UserWarning, match="never fetched"):
                from_mtl(tmp_path, f"map_Kd {url}")
            file = textured({"emissiveFactor": [1, 1, 1], "emissiveTexture": {"index": 0}})
            file.json["images"] = [{"uri": url}]
            with pytest.warns(UserWarning, match="never fetched"):
                kb.Scene.load(file.glb(tmp_path))
            with pytest.raises(FileNotFoundError, match="never fetched"):
                kb.Scene.load(GltfBuilder().gltf(tmp_path, url))
            with pytest.raises(ValueError, match="is a URL"):
                kb.Scene.load(url)
        finally:
            server.shutdown()
    assert requests == []


def textured(material):
    file = GltfBuilder()
    file.primitive["attributes"]["TEXCOORD_0"] = file.accessor(np.zeros((3, 2), "f"))
    file.primitive["material"] = 0
    file.json |= {
        "materials": [material],
        "textures": [{"source": 0, "sampler": 0}],
        "samplers": [{"wrapS": 33071, "wrapT": 33648}],
        "images": [{"bufferView": file.view(png()), "mimeType": "image/png"}],
    }
    return file


def from_gltf(folder, pbr=None, **material):
    file = textured({"pbrMetallicRoughness": pbr or {}, **material})
    return kb.Scene.load(file.glb(folder))._shapes[0]


def test_gltf_materials(tmp_path):
    assert_same(from_gltf(tmp_path).material, kb.Principled(1, 1, 1))
    pbr = {"baseColorFactor": [0.1, 0.2, 0.3, 0.4], "metallicFactor": 0, "roughnessFactor": 0.2}
    assert_same(from_gltf(tmp_path, pbr).material, kb.Principled((0.1, 0.2, 0.3), 0, 0.2))
    modes = ("OPAQUE", "BLEND", "MASK")
    assert [from_gltf(tmp_path, pbr, alphaMode=mode).alpha for mode in modes] == [1, 0.4, 0]
    dense = {"KHR_materials_ior": {"ior": 2}}
    assert_same(
        from_gltf(tmp_path, pbr, extensions=dense).material, kb.Coated((0.1, 0.2, 0.3), 0.2, 2)
    )
    clear = dense | {"KHR_materials_transmission": {"transmissionFactor": 1}}
    glass = from_gltf(tmp_path, pbr, extensions=clear).material
    assert_same(glass, kb.Dielectric((0.1, 0.2, 0.3), 0.2, 2))
    strong = {"KHR_materials_emissive_strength": {"emissiveStrength": 8}}
    lamp = from_gltf(tmp_path, emissiveFactor=[1, 0.5, 0], extensions=strong, doubleSided=True)
    assert (lamp.emission, lamp.two_sided) == ((8, 4, 0), True)


def test_gltf_textures(tmp_path):
    moved = {
        "KHR_texture_transform": {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.25]}
    }
    pbr = {
        "baseColorTexture": {"index": 0, "extensions": moved},
        "metallicRoughnessTexture": {"index": 0},
        "roughnessFactor": 0.5,
    }
    looks = from_gltf(tmp_path, pbr, alphaMode="MASK", normalTexture={"index": 0, "scale": 0})
    colour, metallic, roughness = vars(looks.material).values()
    assert (colour._pixels == PIXELS).all()
    assert (colour._srgb, colour._wraps) == (True, ("clamp", "mirror"))
    # As in the extension's own example, which stays in the picture's lower left.
    np.testing.assert_allclose(colour._uv_transform @ (1, 1, 1), (0.25, 0.5))
    assert (metallic._channel, roughness._channel, roughness._scale[0]) == ("b", "g", 0.5)
    assert looks.alpha._pixels[0, :, 0].tolist() == [0, 255]
    assert (looks.normal_map._pixels == (128, 128, 255, 255)).all()


def lit(*lights):
    file = GltfBuilder()
    file.json["extensions"] = {"KHR_lights_punctual": {"lights": list(lights)}}
    file.json["cameras"] = [{"perspective": {"yfov": np.pi / 6, "aspectRatio": 2}}]
    children = [{"extensions": {"KHR_lights_punctual": {"light": n}}} for n in range(len(lights))]
    stand = {"translation": [5, 0, 0], "rotation": [0, 0.5**0.5, 0, 0.5**0.5], "scale": [3, 3, 3]}
    stand["children"] = list(range(2, 3 + len(lights)))
    file.nodes({"mesh": 0}, stand, {"camera": 0}, *children, roots=[0, 1])
    return file


@pytest.mark.parametrize("unit", [1, 683])
def test_gltf_camera_and_lights(tmp_path, unit):
    bulb = {"type": "point", "intensity": 20 * unit, "color": [1, 0.5, 0]}
    scene = kb.Scene.load(lit(bulb, {"type": "directional", "intensity": unit}).glb(tmp_path))
    assert scene.lights[0] == kb.PointLight((5, 0, 0), (20, 10, 0))
    np.testing.assert_allclose(scene.lights[1].direction, (-3, 0, 0), atol=1e-6)
    assert (scene.environment, scene.size) == (None, (1024, 512))
    assert scene.camera.fov == pytest.approx(30)
    view = scene.camera.position, scene.camera.target, scene.camera.up
    np.testing.assert_allclose(view, [(5, 0, 0), (0.5, 0, 0), (0, 1, 0)], atol=1e-6)


def test_unsupported_gltf_is_named(tmp_path):
    file = lit({"type": "spot"})
    file.json |= {"extensionsUsed": ["KHR_materials_sheen"], "animations": [{}]}
    file.json["cameras"] = [{"orthographic": {}}]
    file.json["meshes"][0]["primitives"].append(file.primitive | {"mode": 1})
    with pytest.warns(UserWarning) as caught:
        assert kb.Scene.load(file.glb(tmp_path)).accel.triangles == 1
    names = ["KHR_materials_sheen", "animations", "lines", "spot", "orthographic"]
    assert all(name in str(each.message) for name, each in zip(names, caught, strict=True))


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def test_any_value_anywhere_in_a_gltf_loads_or_is_explained(tmp_path):
    pbr = {"baseColorTexture": {"index": 0}, "baseColorFactor": [1, 1, 1, 1], "metallicFactor": 0}
    material = {"pbrMetallicRoughness": pbr, "alphaMode": "MASK", "normalTexture": {"index": 0}}
    refused = 0
    for file in (
        textured(material),
        lit({"type": "point", "intensity": 2}, {"type": "directional"}),
    ):
        for owner, key in list(places(file.json)):
            original = owner[key]
            for owner[key] in copy.deepcopy([None, -1, 1e300, np.nan, "a", [], [[1]], {"a": 1}]):
                try:
                    with warnings.catch_warnings(action="ignore", category=UserWarning):
                        kb.Scene.load(file.glb(tmp_path))
                except (ValueError, FileNotFoundError) as error:
                    assert "a.glb" in str(error), (key, owner[key])
                    refused += 1
            owner[key] = original
    assert refused > 500


def test_stl_stands_on_z(tmp_path):
    trimesh.creation.box().export(tmp_path / "a.stl")
    camera = kb.Scene.load(tmp_path / "a.stl").camera
    assert tuple(camera.up) == (0, 0, 1)
    assert camera.position[1] < 0 < camera.position[2]


@pytest.mark.parametrize("normal", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, -0.45)])
@pytest.mark.parametrize("suffix", ["obj", "stl"])
def test_a_flat_mesh_is_not_seen_edge_on(tmp_path, normal, suffix):
    normal = np.divide(normal, np.linalg.norm(normal))
    first = np.cross(normal, (1, 2, 3))
    flat = trimesh.Trimesh([(0, 0, 0), first, np.cross(normal, first)], [(0, 1, 2)])
    flat.export(tmp_path / f"a.{suffix}")
    camera = kb.Scene.load(tmp_path / f"a.{suffix}").camera
    back = np.subtract(camera.position, camera.target)
    assert abs(back @ normal) > 0.7 * np.linalg.norm(back)


def test_only_curved_meshes_are_smoothed(tmp_path):
    shapes = trimesh.creation.icosphere(2), trimesh.creation.box(), trimesh.creation.cylinder(1, 2)
    for shape, is_smooth in zip(shapes, (True, False, False), strict=True):
        shape.export(tmp_path / "a.ply", vertex_normal=False)
        assert kb.Scene.load(tmp_path / "a.ply")._shapes[0].smooth is is_smooth
