"""Accels under the flags of `%%gpu`, and what running cells does to scenes' views and previews."""

import numpy as np
import pytest

import kernelbook as kb
from tests.notebook.test_reports import rows
from tests.notebook.test_viewer import census

RAYS = """
@kb.kernel
def rays(image: Image, accel: kb.Accel):
    image[index()] = vec4(accel.closest(vec3(0, 0, 1.5), vec3(0.001, 0.002, -1)).t)
"""


@pytest.fixture
def cell(cell):
    cell("accel = kb.Accel(); accel.add(kb.Mesh.sphere(16)); image = np.zeros((2, 2, 4))")
    return cell


@pytest.fixture
def run(cell, shell, needs):
    needs("pythreejs", "anywidget")
    cell("scene = kb.Scene.cornell_box()")

    def run(text, cell_id="a"):
        result = shell.run_cell(text, store_history=True, cell_id=cell_id)
        result.raise_error()
        return result.result

    return run


def test_timeit_and_compare_see_only_the_users_launch(cell, backend):
    (row,) = rows(cell(f"%%gpu --timeit --grid (2, 2){RAYS}"))
    assert row[0] == "rays" and np.allclose(cell("image").value, 0.5, atol=0.001)
    cell("accel.set_transform(0, kb.scale(0.5))")
    outcome = cell(f"%%gpu --compare {backend.backend},cpu,debug --grid (2, 2){RAYS}")
    assert {row[0] for row in rows(outcome)} <= {"rays", ""}
    assert np.allclose(cell("image").value, 1, atol=0.001)


@pytest.mark.parametrize(("target", "sign"), [("cuda", "__global__"), ("metal", "kb_point")])
@pytest.mark.parametrize("grid", ["", "--grid (2, 2)"])
def test_emit(cell, target, sign, grid):
    assert sign in cell(f"%%gpu --emit {target} {grid}{RAYS}").text


def test_profile_lines_counts_the_users_line(cell, backend):
    cell(f"%%gpu --profile-lines --grid (2, 2){RAYS}")
    assert np.allclose(cell("image").value, 0.5, atol=0.001)
    assert kb.last_profile().lines().query("kernel == 'rays'").line.tolist() == [4]


def test_live_follows_the_accel_and_its_variable(cell):
    view = cell(f"%%gpu --live 2x2{RAYS}").value
    assert view.snapshot()[0, 0, 0] == 128
    cell("accel.set_transform(0, kb.scale(1.3))")
    assert view.snapshot()[0, 0, 0] == 51
    cell("accel = kb.Accel(); accel.add(kb.Mesh.box(), kb.scale(0.7))")
    assert view.snapshot()[0, 0, 0] == 204


def test_a_rerun_keeps_a_scenes_camera_and_controls(run):
    first = run("kb.live(scene, (8, 8), spp=1)")
    first.set(exposure=2)
    first.camera = kb.Camera((1, 0, 3))
    second = run("kb.live(scene, (8, 8), spp=2)")
    assert first.closed and second.controls["exposure"] == 2
    assert tuple(second.camera.position) == (1, 0, 3)


def test_a_preview_leaves_no_widget_behind(run):
    before = census()
    for _ in range(2):
        preview = run("kb.preview(scene, (8, 8), boxes=1, traced=True, spp=1)")
        count = len(census()[0])
        preview.children[0].children[-1].value = 2
        assert len(census()[0]) == count
    run("pass")
    assert preview.view.closed and census() == before


def test_a_preview_steers_its_view_in_a_mirrored_scene(run):
    run("scene.mirrored, scene.camera = True, kb.Camera((2, 0, 4), (2, 0, 0))")
    preview = run("kb.preview(scene, (8, 8), traced=True, spp=1)")
    preview.renderer.camera.position = (0, 0, 0)  # It meets its target on the way.
    preview.renderer.controls[0].target = (1, 0, -4)
    camera = preview.view.camera
    assert (tuple(camera.position), tuple(camera.target)) == ((2, 0, 0), (1, 0, -4))


def test_previews_of_bare_and_of_no_geometry(run):
    assert repr(run("kb.preview(kb.Mesh.box())")) == "<preview of 1 shape, 12 triangles>"
    assert repr(run("kb.preview(kb.Accel(), boxes=True)")) == "<preview of 0 shapes, 0 triangles>"
    picture = run("kb.preview(kb.Mesh.box(), (8, 8), traced=True, spp=8)").view.snapshot()
    assert picture[4, 4, 0] < picture[0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("'duck.glb'", "kb.Scene.load"),
        ("scene, 300", "`size`"),
        ("scene, boxes=-1", "`boxes`"),
        ("scene, spp=4", "traced=True"),
        ("scene, traced=True, spp=0", "`spp`"),
    ],
)
def test_wrong_arguments_of_a_preview(run, arguments, words):
    before = census()
    with pytest.raises((TypeError, ValueError), match=words):
        run(f"kb.preview({arguments})")
    assert census() == before
