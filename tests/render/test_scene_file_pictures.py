"""Loaded files, rendered."""

import warnings

import numpy as np
import pytest
from PIL import Image

import kernelbook as kb
from tests.raytrace.file_samples import ASSETS, GltfBuilder, needs_assets, written

SUFFIXES = (".obj", ".ply", ".stl", ".gltf", ".glb")
WARNED_OF = {
    "box_without_lineending.obj": "'Default'",
    "cube_usemtl.obj": "'mtl3'",
    "missing_material_file.obj": "'white'",
    "pbr-mat-ext.obj": "'roughness.tex'",
}


@pytest.fixture(autouse=True)
def on_cpu():
    with kb.use("cpu"):
        yield


def add_specks(scene):
    """Behind the camera, with all that the models use, so that they share a compilation."""
    camera = scene.camera = scene.camera
    back = np.subtract(camera.position, camera.target)
    behind = kb.translate(camera.position + back) @ kb.scale(1e-3 * np.linalg.norm(back))
    for material in kb.Diffuse(kb.Texture(np.eye(2))), kb.Coated(), kb.Principled():
        scene.add(kb.Mesh.sphere(6), material, behind, emission=1)


@needs_assets
def test_every_public_model_is_in_view_and_lit():
    # One test, so that one process compiles what the files share.
    paths = [path for path in sorted(ASSETS.rglob("*")) if path.suffix.lower() in SUFFIXES]
    assert paths
    for path in paths:
        with warnings.catch_warnings(record=True, action="always") as caught:
            scene = kb.Scene.load(path)
        said = " ".join(str(each.message) for each in caught)
        assert WARNED_OF[path.name] in said if path.name in WARNED_OF else not said, said
        add_specks(scene)
        image = scene.render((48, 48), spp=4, max_depth=2)
        reflected = image - scene.render((48, 48), spp=4, max_depth=1)
        assert np.isfinite(image).all(), path
        assert 0.02 < (reflected.max(axis=2) > 0.01).mean() < 0.7, path
        assert 0.02 < image.mean() < 1, path


SQUARE = np.float32([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
UPWARD_UVS = SQUARE[:, :2] / 2 + 0.5


def square_obj(folder):
    written(folder, "a.mtl", "newmtl a\nmap_Kd colours.png\nnorm tilted.png\n")
    rows = [
        f"v {x} {y} 0\nvt {u} {v}\n" for (x, y, _), (u, v) in zip(SQUARE, UPWARD_UVS, strict=True)
    ]
    return written(folder, "a.obj", f"mtllib a.mtl\n{''.join(rows)}usemtl a\nf 1/1 2/2 3/3 4/4")


def square_ply(folder):
    header = "ply\nformat ascii 1.0\ncomment TextureFile colours.png\nelement vertex 4\n"
    header += "".join(f"property float {name}\n" for name in "xyzst")
    header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    rows = "".join("{} {} {} {} {}\n".format(*row) for row in np.hstack([SQUARE, UPWARD_UVS]))
    return written(folder, "a.ply", f"{header}{rows}4 0 1 2 3\n")


def square_gltf(folder):
    file = GltfBuilder()
    uvs = file.accessor(np.float32(UPWARD_UVS * (1, -1) + (0, 1)))
    attributes = {"POSITION": file.accessor(SQUARE), "TEXCOORD_0": uvs}
    file.primitive |= {"attributes": attributes, "mode": 6, "material": 0}
    pbr = {"baseColorTexture": {"index": 0}}
    file.json["materials"] = [{"pbrMetallicRoughness": pbr, "normalTexture": {"index": 1}}]
    file.json["textures"] = [{"source": 0}, {"source": 1}]
    file.json["images"] = [{"uri": "colours.png"}, {"uri": "tilted.png"}]
    return file.gltf(folder)


@pytest.mark.parametrize("square", [square_obj, square_ply, square_gltf])
def test_textures_stand_upright(tmp_path, square):
    quarters = np.uint8([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (188, 188, 188)]])
    Image.fromarray(quarters.repeat(8, 0).repeat(8, 1)).save(tmp_path / "colours.png")
    tilted = np.array([0.36, 0.48, 0.8])
    Image.fromarray(np.uint8([[tilted * 127.5 + 128]])).save(tmp_path / "tilted.png")
    scene = kb.Scene.load(square(tmp_path))
    scene.camera = kb.Camera((0, 0, 1), (0, 0, 0), fov=90)
    albedo = scene.render((6, 6), spp=1, output="albedo")[1::3, 1::3]
    np.testing.assert_allclose(albedo, np.where(quarters == 188, 0.503, quarters / 255), atol=0.01)
    if square is not square_ply:
        normals = scene.render((6, 6), spp=1, output="normal")
        np.testing.assert_allclose(normals[2, 3], tilted, atol=0.01)
