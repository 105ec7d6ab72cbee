"""Damaged and foreign files get an error with the file's name and, in text, the line."""

import gzip
import struct
import warnings

import numpy as np
import pytest
import trimesh

import kernelbook as kb
from kernelbook.raytrace import _file_access, _file_meshes, _file_obj, _file_text
from tests.raytrace.file_samples import GltfBuilder, written

pytestmark = pytest.mark.filterwarnings("error")
OBJ = "# one\nv 0 0 0\nv 1 0 0\n\nv 0 1 0\nvt 0 0\nf 1 2 3\n"
PLY_HEADER = """ply
format ascii 1.0
element vertex 3
property float x
property float y
property float z
element face 1
property list uchar int vertex_indices
end_header
"""
PLY = PLY_HEADER + "0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"
FACET = (
    "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\nendloop\nendfacet\n"
)
STL = f"solid a\n{FACET.replace('1', '2')}{FACET}endsolid a\n"
PAGE = "<!DOCTYPE html>\n<title>Not found</title>\n"


def binary_ply(z=0.0, corner=2):
    header = PLY_HEADER.replace("ascii", "binary_little_endian").encode()
    return header + struct.pack("<9fB3i", 0, 0, 0, 1, 0, z, 0, 1, 0, 3, 0, 1, corner)


def binary_stl(z=0.0, count=1):
    return b"solid".ljust(80) + struct.pack("<I12fH", count, 0, 0, 1, 0, 0, 0, 1, 0, z, 0, 1, 0, 0)


CASES = [
    ("a.obj", OBJ.replace("v 1 0 0", "v 1 nan 0"), 3, "finite"),
    ("a.obj", OBJ.replace("v 0 1 0", "v 0 1e99 0"), 5, "finite"),
    ("a.obj", OBJ.replace("v 1 0 0", "v 1 0 1.#INF"), 3, "'1.#INF' is not a number"),
    ("a.obj", OBJ.replace("v 1 0 0", "v 1,5 0 0"), 3, "decimal points"),
    ("a.obj", OBJ.replace("v 1 0 0", "v 1.0 .-5 0.0"), 3, "not a number"),
    ("a.obj", OBJ.replace("v 1 0 0", "v 1 0"), 3, "needs 3 numbers"),
    ("a.obj", OBJ.replace("v 1 0 0", "v1 0 0"), 3, "not a statement"),
    ("a.obj", OBJ + "f 1 2 4", 8, "vertex 4, but there are 3"),
    ("a.obj", OBJ + "f 1 \\\n 2 3\nf 1 2 4", 10, "vertex 4"),
    ("a.obj", OBJ + "f 1 2 99999999999999999999999", 8, "there are 3"),
    ("a.obj", OBJ + "f 0 1 2", 8, "count from 1"),
    ("a.obj", OBJ + "f -1 -2 -4\nv 1 1 1", 8, "counts back"),
    ("a.obj", OBJ + "f 1/1 2/1 3/2", 8, "uv 2, but there are 1"),
    ("a.obj", OBJ + "f 1 2 2.5", 8, "whole number"),
    ("a.obj", OBJ + "f 1/1 2/x 3/1", 8, "corner"),
    ("a.obj", OBJ + "f 1/1 2/1 3", 8, "cut off"),
    ("a.obj", OBJ + "f 1 2", 8, "cut off"),
    ("a.obj", OBJ + "f", 8, "cut off"),
    ("a.obj", OBJ[:-8], 6, "without a face"),
    ("a.obj", "", None, "empty"),
    ("a.obj", PAGE, 1, "not a statement of OBJ"),
    ("a.obj", "Dear reader,\nhello", 1, "not a statement of OBJ"),
    ("a.obj", b"\x64\x86\x03\x00\x01", 1, "binary"),
    ("a.obj", "version https://git-lfs.github.com/spec/v1\n", None, "git lfs pull"),
    ("a.obj.gz", gzip.compress(OBJ.encode(), mtime=0)[:-9], None, "cut off"),
    ("a.ply", PLY.replace("1 0 0", "1 nan 0"), 11, "finite"),
    ("a.ply", PLY.replace("1 0 0", "1 zero 0"), 11, "not a number"),
    ("a.ply", PLY.replace("1 0 0", "1 0 0 0"), 11, "vertex 1 has not the numbers"),
    ("a.ply", PLY.replace("0 1 2", "0 1 3"), 13, "vertex 3, but"),
    ("a.ply", PLY.replace("0 1 2", "0 1 -1"), 13, "vertex -1, but"),
    ("a.ply", PLY.replace("0 1 2", "0 1 1.5"), 13, "vertex 1.5, but"),
    ("a.ply", PLY.replace("3 0 1 2", "2 0 1"), 13, "2 corners"),
    ("a.ply", PLY[:-3], 13, "cut off"),
    ("a.ply", PLY[:-8], 12, "cut off"),
    ("a.ply", PLY[:30], 3, "cut off"),
    ("a.ply", PLY + "3 0 1 2\n", 14, "more lines"),
    ("a.ply", PLY.replace("float y", "real y"), 5, "header"),
    ("a.ply", PLY.replace("face 1", "face 0")[:-8], None, "point cloud"),
    ("a.ply", OBJ, 1, "starts with 'ply'"),
    ("a.ply", binary_ply(z=np.nan), None, "vertex 1 is .*finite"),
    ("a.ply", binary_ply(corner=3), None, "face 0 has vertex 3"),
    ("a.ply", binary_ply()[:-1], None, "cut off, at face 0"),
    ("a.ply", binary_ply().replace(b"vertex 3", b"vertex 99999999999"), None, "cut off"),
    ("a.stl", STL.replace("vertex 1 0 0", "vertex 1 nan 0"), 12, "finite"),
    ("a.stl", STL.replace("vertex 1 0 0", "vertex 1 0"), 12, "three numbers"),
    ("a.stl", STL.replace("vertex 1 0 0\n", ""), 13, "not 'endloop'"),
    ("a.stl", STL[:-20], 14, "cut off"),
    ("a.stl", STL[:-11], 15, "cut off"),
    ("a.stl", "solid\nendsolid\n", None, "no triangles"),
    ("a.stl", PAGE, 1, "starts with 'solid'"),
    ("a.stl", binary_stl(z=np.inf), None, "vertex 1 is .*finite"),
    ("a.stl", binary_stl(count=2), None, "cut off"),
    ("a.stl", binary_stl(count=2**32 - 1), None, "cut off"),
    ("a.gltf", '{\n"asset": {\n"version', 3, "cut off"),
    ("a.gltf", '{"asset": {"version": "1.0"}}', None, "glTF 1.0"),
    ("a.gltf", "[" * 100_000, None, "JSON"),
    ("a.gltf", "{}", None, "asset"),
    ("a.glb", PAGE, 1, "neither glTF nor GLB"),
    ("a.glb", b"glTF\2\0\0\0\xff\0\0\0" + bytes(20), None, "cut off"),
    ("a.fbx", "", None, r"\.obj, \.ply"),
]


@pytest.mark.parametrize(("block", "scanned_from"), [(5, 1000), (1000, 1000), (1, 0), (1000, 0)])
def test_errors_name_the_file_the_line_and_the_cause(tmp_path, monkeypatch, block, scanned_from):
    monkeypatch.setattr(_file_obj, "_WORTH_SCANNING", scanned_from)
    monkeypatch.setattr(_file_text, "_BLOCK", block)
    for name, content, line, cause in CASES:
        path = written(tmp_path, name, content)
        for load in (kb.Mesh.load, kb.Scene.load):
            with pytest.raises(ValueError, match=cause) as caught:
                load(path)
            assert str(caught.value).startswith(f"{path}, line {line}: " if line else f"{path}: ")


def test_what_is_no_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.obj"):
        kb.Mesh.load(tmp_path / "absent.obj")
    with pytest.raises(ValueError, match="folder"):
        kb.Mesh.load(tmp_path)
    with pytest.raises(TypeError, match="path"):
        kb.Mesh.load(3)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (OBJ + "l 1 2\nl 2 3", "line 8: lines are not supported"),
        (OBJ + "usemap a", "line 8: 'usemap'"),
        (OBJ.replace("f 1 2 3", "f 1//1 2//1 3//1"), "line 7: .* normal 1, but there are 0"),
        (OBJ.replace("f 1 2 3", "vn nan 0 0\nf 1//1 2//1 3//1"), "normals are not finite"),
    ],
)
def test_what_is_left_out_is_named_at_the_callers_line(tmp_path, text, warning):
    with pytest.warns(UserWarning, match=warning) as caught:
        mesh = kb.Mesh.load(written(tmp_path, "a.obj", text))
    assert [each.filename for each in caught] == [__file__]
    assert len(mesh.faces) == 1


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(_file_access, "MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="1,000 bytes"):
        kb.Mesh.load(written(tmp_path, "a.obj.gz", gzip.compress(OBJ.encode() * 100)))
    monkeypatch.setattr(_file_meshes, "MOST_TRIANGLES", 1)
    with pytest.raises(ValueError, match=r"a\.obj: a mesh can have 1 triangles, not 2"):
        kb.Mesh.load(written(tmp_path, "a.obj", OBJ * 2))


def test_any_damage_loads_or_is_explained(tmp_path):
    box, rng = trimesh.creation.box(), np.random.default_rng(0)
    samples = [
        ("a.obj", f"{OBJ}vn 0 0 1\nv 1 1 0 1 0 0\ns 1\nf 1/1/1 2/1/1 -1/1/1 3/1/1\n".encode()),
        ("a.ply", PLY.encode()),
        ("a.ply", box.export(file_type="ply")),
        ("a.stl", STL.encode()),
        ("a.stl", binary_stl()),
        ("a.glb", GltfBuilder().glb(tmp_path).read_bytes()),
    ]
    insertions = [b"", b"\n", b" ", b"-", b"/", b"9", b"0", b".", b"e", b"#", b"\xff", b"\0", b"\f"]
    refused = 0
    for name, sample in samples * 150:
        data = bytearray(sample)
        for at in rng.integers(len(data), size=rng.integers(1, 4)):
            data[at : at + rng.choice([0, 1, 1, 1, 5, 1000])] = insertions[rng.integers(13)]
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                assert np.isfinite(kb.Mesh.load(written(tmp_path, name, data)).vertices).all()
        except ValueError as error:
            assert name in str(error), bytes(data)
            refused += 1
    assert 450 < refused < 900


def test_the_kernel_reads_damaged_files_as_numpy_does(tmp_path, monkeypatch):
    def outcome(path, scanned_from):
        monkeypatch.setattr(_file_obj, "_WORTH_SCANNING", scanned_from)
        try:
            mesh = kb.Mesh.load(path)
        except (ValueError, UserWarning) as error:
            return str(error)
        tables = mesh.vertices, mesh.faces, mesh.uvs, mesh.normals, mesh.colors
        return [np.asarray(table).tolist() for table in tables]

    rng, letters = np.random.default_rng(0), [*" \n\f#+-./09Eefntv", "", "//", "1" * 50]
    lists = "v 0.5 -1e-2 3.\n v 1 0 0 1 0.5 0\nv .1 1 0 # a\nvt 0 1\nvn 0 0 1\ns 1\n"
    for faces in ["f 1 2 3\nf 3 2 1 -1\n", "f 1/1/1 2/1/1 -1/1/1\n", "f 1//1 2//1 3//1\n"] * 100:
        text = list(lists + faces)
        at = rng.integers(len(text))
        text[at : at + rng.integers(2)] = rng.choice(letters)
        path = written(tmp_path, "a.obj", "".join(text))
        assert outcome(path, 0) == outcome(path, 1000), "".join(text)
