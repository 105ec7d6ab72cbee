"""OBJ, PLY and STL: what `Mesh.load` reads."""

import gzip
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import trimesh

import kernelbook as kb
from kernelbook.raytrace import _file_obj, _file_obj_lines, _file_text, _progress
from tests.raytrace.file_samples import (
    ASSETS,
    TRIANGLE,
    area_vectors,
    corners,
    needs_assets,
    written,
)

pytestmark = pytest.mark.filterwarnings("error")
POINTS = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"


@pytest.fixture(params=["NumPy", "kernel"])
def reader(request, monkeypatch):
    if request.param == "kernel":
        monkeypatch.setattr(_file_obj, "_WORTH_SCANNING", 0)
        monkeypatch.setattr(_file_obj, "_SCANNED_TOGETHER", 1)
    return request.param


@needs_assets
def test_public_meshes_have_their_triangles_and_bounds():
    rows = (ASSETS / "expected.tsv").read_text().splitlines()[1:]
    assert rows
    for name, triangles, bounds in (row.split("\t") for row in rows):
        mesh, bounds = kb.Mesh.load(ASSETS / name), json.loads(bounds)
        if name.endswith("missing_material_file.obj"):
            # The table is trimesh's, which counts `f -4 -3 -2 -1` back from the end of the file
            # and not from its line, and so loses this Cornell box's walls.
            bounds = [[0, 0, 0], [556, 548.8, 559.2]]
        assert len(mesh.faces) == int(triangles), name
        np.testing.assert_allclose(mesh.bounds, bounds, rtol=1e-6, atol=2e-5, err_msg=name)


@needs_assets
@pytest.mark.parametrize(
    "name", ["bunny/stanford-bunny.obj", "ply/cube_binary.ply", "gltf/Duck.glb"]
)
def test_public_meshes_agree_with_trimesh(name):
    theirs = trimesh.load(ASSETS / name, force="mesh", process=False)
    np.testing.assert_allclose(corners(kb.Mesh.load(ASSETS / name)), corners(theirs), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.obj", {"include_normals": True}),
        ("a.ply", {"vertex_normal": True}),
        ("a.ply", {"vertex_normal": True, "encoding": "ascii"}),
        ("a.stl", {}),
        ("a.stl", {"file_type": "stl_ascii"}),
        ("a.glb", {"include_normals": True}),
    ],
)
def test_what_trimesh_writes_is_read(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(_file_text, "_BLOCK", 700)
    ball = trimesh.creation.icosphere(2)
    ball.export(tmp_path / name, **options)
    mesh = kb.Mesh.load(tmp_path / name)
    np.testing.assert_allclose(corners(mesh), corners(ball), atol=1e-6)
    if name != "a.stl":
        assert (mesh.faces == ball.faces).all()
        np.testing.assert_allclose(mesh.normals, ball.vertex_normals, atol=1e-6)


def test_obj_and_ply_do_not_import_trimesh(tmp_path):
    trimesh.creation.box().export(tmp_path / "a.ply")
    written(tmp_path, "a.obj", POINTS + "f 1 2 3")
    script = (
        "import kernelbook as kb, sys; [*map(kb.Scene.load, sys.argv[1:])]; print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.obj", tmp_path / "a.ply"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "kernelbook.raytrace._file_ply" in modules
    assert not {"trimesh", "PIL", "OpenEXR", "tqdm"} & set(modules)


@pytest.mark.parametrize("form", ["{:.6f}", "{:.1f}", "{:+.11f}", "{!r}", "{:E}", "{:.0f}."])
def test_numbers_are_read_as_python_reads_them(tmp_path, monkeypatch, reader, form):
    if reader == "kernel":
        monkeypatch.delattr(_file_obj_lines, "Words")  # None of these is left to NumPy.
    numbers = np.random.default_rng(0).normal(0, 30, 600) * np.logspace(-20, 8, 600)
    words = [form.format(x) for x in numbers.tolist()]
    text = "".join(f"v {' '.join(words[at : at + 3])}\n" for at in range(0, 600, 3))
    mesh = kb.Mesh.load(written(tmp_path, "a.obj", text + "f 1 2 3"))
    assert (mesh.vertices.ravel() == np.float32([float(word) for word in words])).all()


@pytest.mark.parametrize("seed", range(8))
def test_any_mixture_of_obj_statements(tmp_path, monkeypatch, reader, seed):
    monkeypatch.setattr(_file_text, "_BLOCK", 10 + 100 * seed)
    rng = np.random.default_rng(seed)
    lists, lines, expected = {"v": [], "vt": [], "vn": []}, [], []
    for step in range(200):
        keyword = [*lists][step] if step < 3 else rng.choice([*lists, "f", "g", "#", ""])
        if keyword in lists:
            lists[keyword].append(rng.integers(-99, 99, 2 if keyword == "vt" else 3) / 8)
            words = [f"{x:g}" for x in lists[keyword][-1]]
        elif keyword == "f":
            form, words = rng.choice(["{}", "{}/{}", "{0}//{2}", "{}/{}/{}", "{}//"]), []
            for _ in range(3):
                picks = [(rng.integers(len(rows)), rows) for rows in lists.values()]
                words.append(form.format(*(rng.choice([n + 1, n - len(r)]) for n, r in picks)))
                expected.append((form, *(rows[n] for n, rows in picks)))
        else:
            words = ["name"] * bool(keyword)
        gap = rng.choice([" ", "\t", "  ", " \\\n"] if keyword in (*lists, "f") else [" "])
        line = f"{keyword} {gap.join(words)}"
        lines.append(rng.choice(["", " "]) + line + rng.choice(["", " ", " # f 1"]))
    mesh = kb.Mesh.load(written(tmp_path, "a.obj", rng.choice(["\n", "\r\n", "\r"]).join(lines)))
    assert (mesh.vertices[: len(lists["v"])] == lists["v"]).all()
    for corner, (form, point, (u, v), normal) in zip(mesh.faces.ravel(), expected, strict=True):
        assert (mesh.vertices[corner] == point).all()
        assert not form.startswith("{}/{}") or (mesh.uvs[corner] == (u, 1 - v)).all()
        assert form not in ("{0}//{2}", "{}/{}/{}") or (mesh.normals[corner] == normal).all()


@pytest.mark.parametrize("corner", ["{}", "{0}/{0}", "{0}//{0}", "{0}/{0}/{0}"])
def test_polygons_of_every_length(tmp_path, monkeypatch, reader, corner):
    monkeypatch.setattr(_file_text, "_BLOCK", 100)
    ring = [(np.cos(n / 5), np.sin(n / 5), 0) for n in range(30)]
    text = "".join(f"v {x} {y} 0\nvt {x} {y}\nvn {y} 0 {x}\n" for x, y, _ in ring)
    for size in range(3, 31):
        text += "f " + " ".join(corner.format(n + 1) for n in range(size)) + "\n"
    mesh = kb.Mesh.load(written(tmp_path, "a.obj", text))
    fans = [[0, n, n + 1] for size in range(3, 31) for n in range(1, size - 1)]
    assert mesh.faces.tolist() == fans
    np.testing.assert_allclose(mesh.vertices, ring, atol=1e-7)
    assert (mesh.uvs is not None) == corner.startswith("{0}/{0}")
    assert (mesh.normals is not None) == (corner.count("/") == 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_as_windows_saves_it(tmp_path, encoding):
    files = {
        "é.obj": f"{POINTS}# é\nf 1 2 3\n",
        "é.ply": ply("ascii", TRIANGLE, [(0, 1, 2)])
        .decode()
        .replace("ply", "ply\ncomment é\nBy me"),
        "é.STL": "SOLID é vertex\nFACET NORMAL -1.#IND 0 0\nOUTER LOOP\n"
        + POINTS.replace("v", "VERTEX")
        + "ENDLOOP\nENDFACET\nENDSOLID é",
    }
    for name, text in files.items():
        path = written(tmp_path, name, text.replace("\n", "\r\n").encode(encoding))
        assert (corners(kb.Mesh.load(path)) == TRIANGLE).all()


@pytest.mark.parametrize("size", [4, 5, 9, 40])
def test_concave_polygons_are_covered_once(tmp_path, size):
    rng = np.random.default_rng(size)
    for _ in range(10):
        angles = np.sort((np.arange(size) + rng.uniform(0, 0.9, size)) * 2 * np.pi / size)
        x, y = rng.uniform(0.05, 1, size) * [np.cos(angles), np.sin(angles)]
        turn = kb.rotate(rng.uniform(0, 360), rng.normal(size=3))[:3, :3]
        text = "".join("v {} {} {}\n".format(*turn @ (*p, 0)) for p in zip(x, y, strict=True))
        text += "f " + " ".join(str(n + 1) for n in range(size))
        areas = area_vectors(kb.Mesh.load(written(tmp_path, "a.obj", text))) @ turn[:, 2]
        assert len(areas) == size - 2
        assert np.abs(areas).sum() == pytest.approx(
            (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2, 1e-5
        )


def test_a_polygon_keeps_its_hole(tmp_path):
    square = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    text = "".join(f"v {x * side} {y * side} 0\n" for side in (2, 1) for x, y in square)
    mesh = kb.Mesh.load(written(tmp_path, "a.obj", text + "f 1 2 3 4 1 5 8 7 6 5"))
    assert np.abs(area_vectors(mesh)).sum() == 16 - 4


@pytest.mark.parametrize(("second", "is_shared"), [("1", True), ("2", False), ("off", False)])
def test_smoothing_groups(tmp_path, second, is_shared):
    text = f"{POINTS}v 0 0 1\ns 1\nf 1 2 3\ns {second}\nf 1 4 2\n"
    mesh = kb.Mesh.load(written(tmp_path, "a.obj", text))
    expected = [(0, 0.5**0.5, 0.5**0.5)] * 2 if is_shared else [(0, 0, 1), (0, 1, 0)]
    np.testing.assert_allclose(mesh.normals[mesh.faces[:, 0]], expected, atol=1e-6)


def ply(form, points, faces, vertex_extras=None, face_extras=None):
    """Extras are `{"uchar red": a value for each record}`."""
    elements = {
        "vertex": dict(zip(["float x", "float y", "double z"], points.T.tolist(), strict=True))
        | (vertex_extras or {}),
        "face": {"list uchar int vertex_indices": faces} | (face_extras or {}),
    }
    codes = {"float": "f", "double": "d", "uchar": "B", "int": "i"}
    header, body = f"ply\nformat {form} 1.0\n", b""
    for element, properties in elements.items():
        records = list(zip(*properties.values(), strict=True))
        header += f"element {element} {len(records)}\n"
        header += "".join(f"property {name}\n" for name in properties)
        for record in records:
            layout, numbers = "<" if "little" in form else ">", []
            for name, value in zip(properties, record, strict=True):
                code, is_list = codes[name.split()[-2]], name.startswith("list")
                layout += "B" + code * len(value) if is_list else code
                numbers += [len(value), *value] if is_list else [value]
            line = " ".join(map(str, numbers)).encode() + b"\n"
            body += line if form == "ascii" else struct.pack(layout, *numbers)
    return f"{header}end_header\n".encode() + body


PLY_FORMS = ["ascii", "binary_little_endian", "binary_big_endian"]
HOUSE = np.float32([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0.5, 2, 0)])


@pytest.mark.parametrize("form", PLY_FORMS)
def test_ply_with_mixed_polygons_and_shaded_vertices(tmp_path, form):
    extras = {f"uchar {name}": [0, 255, 188, 0, 0] for name in ("red", "green", "blue")}
    extras |= {"float s": [0.5] * 5, "float t": [0.25] * 5}
    data = ply(form, HOUSE, [(3, 2, 4), (0, 1, 2, 3)], extras, {"int face_indices": [7, 8]})
    mesh = kb.Mesh.load(written(tmp_path, "a.ply.gz", gzip.compress(data)))
    assert (mesh.vertices == HOUSE).all()
    assert mesh.faces.tolist() == [[3, 2, 4], [0, 1, 2], [0, 2, 3]]
    assert (mesh.uvs == (0.5, 0.75)).all()
    np.testing.assert_allclose(mesh.colors[:3, 1], [0, 1, 0.503], atol=1e-3)


@pytest.mark.parametrize("form", PLY_FORMS)
def test_ply_with_shaded_faces(tmp_path, form):
    uvs = np.arange(12).reshape(2, 6) / 16
    extras = {"list uchar float texcoord": uvs.tolist(), "uchar red": [255, 0]}
    extras |= {"uchar green": [0, 255], "uchar blue": [0, 0]}
    faces = [(0, 1, 2), (0, 2, 3)]
    mesh = kb.Mesh.load(written(tmp_path, "a.ply", ply(form, HOUSE, faces, None, extras)))
    assert (corners(mesh) == HOUSE[faces]).all()
    assert (mesh.uvs[mesh.faces] == uvs.reshape(2, 3, 2) * (1, -1) + (0, 1)).all()
    assert (mesh.colors[mesh.faces] == [[(1, 0, 0)], [(0, 1, 0)]]).all()


def test_ply_strips(tmp_path):
    data = ply("binary_little_endian", HOUSE, [(0, 1, 3, 2, -1, 3, 2, 4)])
    mesh = kb.Mesh.load(written(tmp_path, "a.ply", data.replace(b"face", b"tristrips")))
    assert area_vectors(mesh)[:, 2].tolist() == [0.5, 0.5, 0.5]


def test_only_long_loads_show_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_file_text, "_BLOCK", 10)
    path = written(tmp_path, "long.obj", POINTS + "f 1 2 3\n" * 9)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 1000)
    kb.Mesh.load(path)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    kb.Mesh.load(path)
    assert "long.obj: 100%" in capsys.readouterr().out
