"""glTF's buffers, primitives and nodes."""

import numpy as np
import pytest

import kernelbook as kb
from tests.raytrace.file_samples import TRIANGLE, GltfBuilder, area_vectors, corners, written

pytestmark = pytest.mark.filterwarnings("error")
QUARTER_TURN = [0, 0, 0.5**0.5, 0.5**0.5]


@pytest.fixture
def file():
    return GltfBuilder()


def test_buffers_inside_and_beside_the_file(tmp_path, file):
    written(tmp_path, "my data.bin", file.data)
    for path in (file.glb(tmp_path), file.gltf(tmp_path)):
        assert (corners(kb.Mesh.load(path)) == TRIANGLE).all()
    assert (corners(kb.Mesh.load(file.gltf(tmp_path, "my%20data.bin"))) == TRIANGLE).all()
    with pytest.raises(FileNotFoundError, match=r"a\.gltf needs .*'gone\.bin'"):
        kb.Mesh.load(file.gltf(tmp_path, "gone.bin"))
    written(tmp_path, "short.bin", file.data[:-1])
    with pytest.raises(ValueError, match=r"a\.gltf: .*'short\.bin' is cut off"):
        kb.Mesh.load(file.gltf(tmp_path, "short.bin"))


def test_nodes_scale_then_turn_then_move(tmp_path, file):
    parent = {"matrix": kb.translate(0, 0, 5).T.ravel().tolist(), "children": [1.0]}
    child = {"mesh": 0, "translation": [1, 0, 0], "rotation": QUARTER_TURN, "scale": [2, 3, 1]}
    file.nodes(parent, child, {"mesh": 0}, roots=[0])
    expected = [[(1, 0, 5), (1, 2, 5), (-2, 0, 5)]]
    np.testing.assert_allclose(corners(kb.Mesh.load(file.glb(tmp_path))), expected, atol=1e-6)


def test_a_mirrored_triangle_keeps_its_front(tmp_path, file):
    file.primitive["attributes"]["NORMAL"] = file.accessor(np.float32([(0.6, 0, 0.8)] * 3))
    file.nodes({"mesh": 0, "scale": [-1, 1, 1]})
    mesh = kb.Mesh.load(file.glb(tmp_path))
    assert area_vectors(mesh)[0, 2] > 0
    np.testing.assert_allclose(mesh.normals[0], (-0.6, 0, 0.8), atol=1e-6)


def test_gpu_instances_lie_inside_their_node(tmp_path, file):
    attributes = {
        "TRANSLATION": file.accessor(np.float32([(0, 0, 1), (5, 0, 0)])),
        "ROTATION": file.accessor(np.int8([(0, 0, 0, 127), (0, 0, 90, 90)]), normalized=True),
    }
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    file.nodes({"mesh": 0, "scale": [2, 1, 1], "extensions": instancing}, {"mesh": 0})
    expected = [[(0, 0, 1), (2, 0, 1), (0, 1, 1)], [(10, 0, 0), (10, 1, 0), (8, 0, 0)], TRIANGLE]
    np.testing.assert_allclose(corners(kb.Mesh.load(file.glb(tmp_path))), expected, atol=1e-6)
    accel = kb.Scene.load(file.glb(tmp_path)).accel
    assert (len(accel), accel._stored_triangles) == (3, 1)


def test_interleaved_sparse_normalised_and_morphed_accessors(tmp_path, file):
    sparse = {
        "count": 1,
        "indices": {"bufferView": file.view(b"\2"), "componentType": 5121},
        "values": {"bufferView": file.view(np.float32([0, 7, 0]).tobytes())},
    }
    woven = file.view(np.hstack([TRIANGLE + 9, TRIANGLE]).tobytes(), byteStride=24)
    file.primitive["attributes"] = {
        "POSITION": file.accessor(TRIANGLE, bufferView=woven, byteOffset=12, sparse=sparse),
        "TEXCOORD_0": file.accessor(np.uint16([(65535, 0)] * 3), normalized=True),
        "COLOR_0": file.accessor(np.uint8([(51, 0, 255, 255)] * 3), normalized=True),
    }
    file.primitive["targets"] = [{"POSITION": file.accessor(np.float32([(0, 0, 4)] * 3))}]
    file.json["meshes"][0]["weights"] = [0.5]
    mesh = kb.Mesh.load(file.glb(tmp_path))
    assert mesh.vertices.tolist() == [[0, 0, 2], [1, 0, 2], [0, 7, 2]]
    assert (mesh.uvs == (1, 0)).all()
    np.testing.assert_allclose(mesh.colors[0], (0.2, 0, 1), atol=1e-6)


@pytest.mark.parametrize(("mode", "indices"), [(5, [0, 1, 2, 3]), (6, [0, 1, 3, 2])])
def test_strips_and_fans(tmp_path, file, mode, indices):
    file.primitive["attributes"]["POSITION"] = file.accessor(np.float32([*TRIANGLE, (1, 1, 0)]))
    file.primitive |= {"mode": mode, "indices": file.accessor(np.uint8(indices))}
    assert area_vectors(kb.Mesh.load(file.glb(tmp_path)))[:, 2].tolist() == [0.5, 0.5]


def test_a_scale_of_zero_hides_or_flattens(tmp_path, file):
    file.nodes({"mesh": 0, "scale": [0, 0, 0]}, {"mesh": 0, "scale": [2, 2, 0]})
    accel = kb.Scene.load(file.glb(tmp_path)).accel
    assert (len(accel), accel.bounds.tolist()) == (1, [[0, 0, 0], [2, 2, 0]])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda f: f.primitive.update(indices=f.accessor(np.uint8([0, 1, 3]))),
            r"meshes\[0\].*face 0",
        ),
        (lambda f: f.primitive.update(indices=f.accessor(np.uint8([0, 1]))), "whole triangles"),
        (lambda f: f.primitive.update(indices=-1), r"no accessors\[-1\]"),
        (lambda f: setattr(f, "data", np.full(9, np.nan, "f").tobytes()), r"meshes\[0\].*finite"),
        (lambda f: f.json["accessors"][0].update(count=4), r"accessors\[0\].*does not fit"),
        (lambda f: f.json["accessors"][0].update(count=10**12), "its count"),
        (lambda f: f.json["accessors"][0].pop("type"), r"accessors\[0\] lacks 'type'"),
        (lambda f: f.json["bufferViews"][0].update(byteOffset=4), "outside its buffer"),
        (lambda f: f.nodes({"children": [1]}, {"children": [0]}, roots=[0]), "own ancestor"),
        (lambda f: f.nodes({"mesh": 0, "scale": [1, np.nan, 1]}), r"nodes\[0\].*finite"),
        (lambda f: f.json.update(extensionsRequired=["KHR_draco_mesh_compression"]), "draco"),
    ],
)
def test_errors_name_the_part_at_fault(tmp_path, file, damage, cause):
    damage(file)
    with pytest.raises(ValueError, match=rf"a\.glb: .*{cause}"):
        kb.Mesh.load(file.glb(tmp_path))
