"""Tokens, blocks, includes, and what is said about a file that is wrong."""

import gzip
import re

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.render.pbrt import _directives, _load, _shapes, _tokens
from tests.render.pbrt_files import (
    TRIANGLE,
    listed,
    load,
    load_with_warnings,
    looks_of,
    mesh_of,
    points_of,
)

CORNERS = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
MESH = 'Shape "trianglemesh" "point3 P" [0 0 0 1 0 0 0 1 0]'


@pytest.mark.parametrize(
    "world",
    [
        'Shape"trianglemesh""point3 P"[0 0 0 1 0 0 0 1 0]"integer indices"[0 1 2]',
        'Shape "trianglemesh" " point3\tP " [ # a "comment" ]\n0 0 0 +1. -0 0e5# 7 [\n.0 10E-1 0]',
        f"# Shape\n\n{MESH} # no new line at the end",
        f'Translate [0 0 0] MakeNamedMaterial "#\\"[é" "string type" "diffuse" {MESH}',
    ],
)
def test_ways_to_write_a_triangle(tmp_path, world):
    assert points_of(load(tmp_path, world)).tolist() == CORNERS


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_line_ends_and_encodings(tmp_path, newline, encoding):
    path = tmp_path / "scene.pbrt"
    path.write_text(f"# café\nWorldBegin\n{TRIANGLE}Oops", encoding, newline=newline)
    with pytest.raises(ValueError, match=r'line 4: .*"Oops"'):
        kb.Scene.load(path)


def test_a_long_list_is_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(_tokens, "_CHUNK", 64)
    points = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    rows = [f"{x} {y} {z}" + " # note" * (i % 50 == 0) for i, (x, y, z) in enumerate(points)]

    def world():
        return f'Shape "trianglemesh" "integer indices" {listed(range(300))} "point3 P" [' + (
            "\n".join(rows) + "]"
        )

    assert np.array_equal(mesh_of(load(tmp_path, world())).vertices, points)
    rows[222] = "1 nan 2"
    with pytest.raises(ValueError, match=r'line 223: .*"nan"'):
        load(tmp_path, world())


@pytest.mark.parametrize(
    ("world", "line", "message"),
    [
        ('Shape "trianglemesh" "point3 P" [0 0 0\n1 0 0\nNaN 1 0]', 3, "finite number"),
        ('Shape "sphere"\n"float radius" 1e39', 2, "finite number"),
        ('Shape "sphere"\n"float radius" [1,5]', 2, '"1,5"'),
        ('Shape "sphere"\n"float radius" [1_5]', 2, '"1_5"'),
        ('Shape "sphere"\n"float radius" [1 2]', 2, "has 2 numbers; it takes 1"),
        ('Shape "sphere"\n"float radius" "big"', 2, "takes numbers"),
        ('Shape "sphere"\n"radius" 1', 2, "a type and a name"),
        ('\nShape "sphere" "float radius" -1', 2, "must be positive"),
        ('Shape "sphere"\n"bool x" 1', 2, "true or false"),
        ('\nShape "trianglemesh" "point3 P" [0 0 0 1 0 0 0 1e20 0]', 2, "vertex 2"),
        (f'{MESH}\n"integer indices" [0 1 2 0 1 3]', 2, "has 3 in face 1"),
        (f'{MESH}\n"integer indices" [0 -1 2]', 2, "has -1 in face 0"),
        (f'{MESH}\n"integer indices" [0 1.5 2]', 2, "whole numbers"),
        (f'{MESH}\n"integer indices" [0 1]', 2, "multiple of 3"),
        (f'{MESH}\n"normal N" [0 0 1]', 2, '"P" has 3 points'),
        ('\nShape "trianglemesh"', 2, 'needs the parameter "point3 P"'),
        ('Shape "trianglemesh"\n"point3 P" [0 0 0\n1 0', 2, "cut off"),
        ('Shape "trianglemesh" "point3 P" [0 0 0\n"float x" 1', 2, "list from line 1"),
        ('Shape "sphere"\n"float rad', 2, "no closing quote"),
        ('Shape "sphere"\n"float radius"\n\n', 2, "cut off"),
        ("\nTranslate 1 2", 2, "cut off"),
        ("\nTransform [1 2 3]", 2, "16 numbers"),
        ("\nRotate 90 0 0 0", 2, "axis"),
        ("\nLookAt 0 0 0  0 1 0  0 1 0", 2, "an up across"),
        (f"Transform {listed(np.eye(4) + np.eye(4, k=3))}\n{MESH}", 2, "last row"),
        ("\nAttributeBegin\nAttributeBegin\nAttributeEnd", 2, "has no AttributeEnd"),
        ("\nAttributeEnd", 2, "no AttributeBegin"),
        ('ObjectBegin "a"\nAttributeEnd', 2, "cannot close the ObjectBegin"),
        ('ObjectBegin "a"\nObjectInstance "a"', 2, "inside an object"),
        ('ObjectBegin "a" ObjectEnd\nObjectBegin "a"', 2, "a second time"),
        ('\nObjectInstance "a"', 2, 'no ObjectBegin defines "a"'),
        (f'\nNamedMaterial "a"\n{MESH}', 2, 'no MakeNamedMaterial defines "a"'),
        ('Material "diffuse"\n"texture reflectance" "a"', 2, 'texture named "a"'),
        ('Material "diffuse"\n"rgb reflectance" [1 -1 0]', 2, "negative"),
        ('Material "diffuse"\n"spectrum reflectance" [500 1 400 1]', 2, "rising"),
        ('\nInclude "a\\x.pbrt"', 2, "use / in paths"),
        ('Material "conductor"\n"spectrum k" "metal-Xx-k"', 2, "no known spectrum"),
        ('\nCamera "perspective"', 2, "after WorldBegin"),
        ("\nAtributeBegin", 2, "such as AttributeBegin"),
        ("\nWorldEnd", 2, "--upgrade"),
        ('\nShape "loopsubdiv" "point3 P" [0 0 0 1 0 0 0 1 0] "integer levels" 12', 2, "0 to 11"),
    ],
)
def test_errors_name_the_file_and_the_line(tmp_path, world, line, message):
    with pytest.raises(ValueError, match=rf"scene\.pbrt, line {line}: .*{re.escape(message)}"):
        load(tmp_path, world)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pbrt", b"# nothing\n", "ends before WorldBegin"),
        ("a.pbrt", MESH.encode(), "must come after WorldBegin"),
        ("a.pbrt", "WorldBegin".encode("utf-16"), "save it as UTF-8"),
        ("a.pbrt", b'Camera "perspective" "float fov" 180 WorldBegin', "between 0 and 180"),
        ("a.pbrt", b'Scale 1 0 1 Camera "perspective" WorldBegin', "flattens"),
        ("a.pbrt", b'Film "rgb" "integer xresolution" 0 WorldBegin', "one pixel"),
        ("a.pbrt.gz", gzip.compress(b"WorldBegin", mtime=0)[:-6], "cut off"),
    ],
    ids=range(7),
)
def test_files_that_are_no_scene(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=rf"a\.pbrt.*{message}"):
        kb.Scene.load(tmp_path / name)


@pytest.mark.parametrize(
    "world", ['Include "gone"', 'Shape "plymesh" "string filename" "gone.ply"']
)
def test_a_missing_file(tmp_path, world):
    with pytest.raises(FileNotFoundError, match=r"scene\.pbrt, line 2: .*gone"):
        load(tmp_path, f"\n{world}")


@pytest.mark.parametrize(
    ("before", "world", "named"),
    [
        ("", 'Shape "curve" "float width" 1', 'Shape "curve" is not supported'),
        ("", 'Shape "sphere" "float radios" 2', '"float radios" is not used'),
        ("", 'Shape "sphere" "integer radius" 2', '"integer radius" is not used'),
        ("", 'Attribute "shape" "float radios" 2', '"float radios" is not used'),
        ("", 'Material "hair"', 'Material "hair" is not supported'),
        ("", 'Material "diffuse" "float displacement" 1', '"float displacement"'),
        ("", 'Material "conductor" "float uroughness" 0.1', "anisotropy"),
        ("", 'Material "dielectric" "spectrum eta" "glass-BK7"', "dispersion"),
        ("", 'Material "coateddiffuse" "float eta" 0.5', '"eta" is kept between'),
        ("", 'Material "diffuse" "string normalmap" "gone.png"', '"gone.png"'),
        ("", 'Texture "t" "float" "fbm"', 'Texture "fbm" is not supported'),
        ("", 'Texture "t" "float" "imagemap" "string filename" "gone.png"', '"gone.png"'),
        ("", 'LightSource "spot" "float coneangle" 5', 'LightSource "spot" is not supported'),
        ("", 'LightSource "infinite" "string filename" "gone.exr"', '"gone.exr"'),
        ("", 'AreaLightSource "laser"', '"laser"'),
        ("", 'MakeNamedMedium "fog" "string type" "homogeneous"', "MakeNamedMedium"),
        ("", 'MediumInterface "fog" ""', "MediumInterface"),
        ("", 'CoordSysTransform "nowhere"', '"nowhere"'),
        ("", 'ColorSpace "rec2020"', '"rec2020"'),
        ("", f"Scale 0 0 0 {MESH}", "flattens"),
        ('Option "bool forcediffuse" true', "", "forcediffuse"),
        ("TransformTimes 0 1", "", "TransformTimes"),
        ('Camera "orthographic"', "", '"orthographic"'),
        ('Film "rgb" "float cropwindow" [0 1 0 0.5]', "", "cropwindow"),
        ('PixelFilter "sinc"', "", '"sinc"'),
        ('PixelFilter "box" "float xradius" 2', "", "radius"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, before, world, named):
    _, [note] = load_with_warnings(tmp_path, world, f"\n{before}")
    assert note.startswith("scene.pbrt, line 2: ")
    assert named in note


def test_repeated_warnings_are_folded(tmp_path):
    scene, notes = load_with_warnings(tmp_path, '\nShape "curve"' * 1200 + TRIANGLE)
    assert notes == [
        'scene.pbrt, line 2 (and 1,199 more): Shape "curve" is not supported; it is left out'
    ]
    assert len(scene.accel) == 1


def test_the_settings_of_render_need_no_warning(tmp_path):
    before = """Sampler "halton" "integer pixelsamples" 4  Integrator "path" "integer maxdepth" 3
        Accelerator "bvh"  Film "rgb" "string filename" "out.exr"  ColorSpace "srgb" """
    scene = load(tmp_path, "", before)
    assert (scene.size, scene.pixel_filter, scene.camera.fov) == ((1280, 720), "gaussian", 90)


@pytest.mark.parametrize(
    ("transforms", "expected"),
    [
        ("Translate 1 2 3  Scale 2 1 1", (3, 2, 3)),
        ("Scale 2 1 1  Translate 1 2 3", (4, 2, 3)),
        ("Rotate 90 0 0 5", (0, 1, 0)),
        ("Translate 9 9 9  Identity", (1, 0, 0)),
        ("Translate 9 9 9  Transform [0 1 0 0  -1 0 0 0  0 0 1 0  4 5 6 1]", (4, 6, 6)),
        ("Translate 9 9 9  ConcatTransform [0 1 0 0  -1 0 0 0  0 0 1 0  4 5 6 1]", (13, 15, 15)),
        ("LookAt 3 0 0  0 0 0  0 1 0", (0, 0, 2)),
        ('Scale 2 2 2  CoordinateSystem "a"  Scale 3 3 3  CoordSysTransform "a"', (2, 0, 0)),
        ('Scale 2 2 2  CoordSysTransform "world"', (1, 0, 0)),
        ('CoordSysTransform "camera"', (1, 0, -7)),
        ("Scale 2 2 2  AttributeBegin Scale 3 3 3 AttributeEnd", (2, 0, 0)),
        ("Scale 2 2 2  TransformBegin Scale 3 3 3 TransformEnd", (2, 0, 0)),
    ],
)
def test_where_transforms_take_a_point(tmp_path, transforms, expected):
    scene = load(tmp_path, f"{transforms} {MESH}", 'Translate 0 0 7 Camera "perspective"')
    np.testing.assert_allclose(points_of(scene)[1], expected, atol=1e-12)


def test_what_moves_stays_at_its_start(tmp_path):
    world = "ActiveTransform StartTime Scale 2 2 2 ActiveTransform EndTime Scale 3 3 3"
    scene, [note] = load_with_warnings(tmp_path, f"{world} ActiveTransform All Scale 5 5 5 {MESH}")
    assert points_of(scene)[1].tolist() == [10, 0, 0]
    assert "motion" in note


def test_attributes_are_defaults_within_their_block(tmp_path):
    scene = load(
        tmp_path,
        """AttributeBegin  Attribute "shape" "float radius" 3  AreaLightSource "diffuse"
        Shape "sphere"  Shape "sphere" "float radius" 2  AttributeEnd  Shape "sphere" """,
    )
    assert [points_of(scene, k).max() for k in range(3)] == [3, 2, 1]
    assert [looks_of(scene, k).emission for k in range(3)] == [(1, 1, 1), (1, 1, 1), None]


def test_instances_share_a_mesh_and_names_may_come_later(tmp_path):
    scene = load(
        tmp_path,
        f"""AttributeBegin Scale 2 2 2 ObjectInstance "a" AttributeEnd
        ObjectBegin "a" NamedMaterial "m" Translate 1 0 0 {MESH} ObjectEnd
        Translate 0 0 5 ObjectInstance "a"
        MakeNamedMaterial "m" "string type" "dielectric" """,
    )
    assert [points_of(scene, k)[1].tolist() for k in range(2)] == [[4, 0, 0], [2, 0, 5]]
    assert mesh_of(scene, 0) is mesh_of(scene, 1)
    assert isinstance(looks_of(scene).material, kb.Dielectric)


@pytest.mark.parametrize(("directive", "after"), [("Include", 2), ("Import", 1)])
def test_only_include_changes_the_state(tmp_path, directive, after):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.pbrt").write_text('Scale 2 2 2 Include "sub/b.pbrt.gz"')
    (tmp_path / "sub/b.pbrt.gz").write_bytes(gzip.compress(MESH.encode()))
    scene = load(tmp_path, f'{directive} "sub/a.pbrt" {MESH}')
    assert [points_of(scene, k).max() for k in range(2)] == [2, after]


@pytest.mark.parametrize("directive", ["Include", "Import"])
def test_a_cycle(tmp_path, directive):
    (tmp_path / "a.pbrt").write_text('Include "b.pbrt"')
    (tmp_path / "b.pbrt").write_text(f'\n\n{directive} "../{tmp_path.name}/a.pbrt"')
    with pytest.raises(ValueError, match=r"b\.pbrt, line 3: .*a\.pbrt → b\.pbrt → a\.pbrt"):
        load(tmp_path, 'Include "a.pbrt"')


def test_includes_cannot_blow_up(tmp_path, monkeypatch):
    for level in range(70):
        (tmp_path / f"{level}").write_text(f'Include "{level + 1}" ' * 2 * (level < 69))
    with pytest.raises(ValueError, match=r"line 1: .*64 deep"):
        load(tmp_path, 'Include "0"')
    monkeypatch.setattr(_directives, "MOST_REREADS", 100)
    with pytest.raises(ValueError, match=r"line 1: .*more than 100 times"):
        load(tmp_path, 'Include "20"')
    monkeypatch.setattr(_directives, "MOST_TEXT", 500)
    with pytest.raises(ValueError, match=r"line 1: .*more than 500 characters"):
        load(tmp_path, 'Include "20"')


def test_instances_and_triangles_cannot_blow_up(tmp_path, monkeypatch):
    world = f'ObjectBegin "a" {f"{MESH} " * 1024} ObjectEnd' + '\nObjectInstance "a"' * 1025
    with pytest.raises(ValueError, match=r"line 1026: .*1,048,576 shapes"):
        load(tmp_path, world)
    monkeypatch.setattr(_shapes, "MOST_TRIANGLES", 2)
    with pytest.raises(ValueError, match=r"line 3: .*2 triangles in all"):
        load(tmp_path, TRIANGLE * 3)


def test_a_long_load_shows_progress_and_can_be_interrupted(tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("kernelbook.raytrace._progress.QUIET_SECONDS", 0)
    assert len(load(tmp_path, TRIANGLE * 3).accel) == 3
    shown = capsys.readouterr().out
    assert "reading scene.pbrt" in shown
    assert "3/3" in shown
    monkeypatch.setattr(_load.Shapes, "make", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load(tmp_path, TRIANGLE)
