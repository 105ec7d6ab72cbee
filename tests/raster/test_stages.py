"""What a draw takes, what it refuses, and how it fits views and profiles."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelbook as kb
from kernelbook import Array, f32, mat4, vec2, vec3, vec4
from kernelbook.lang import discard, index, point_uv, vertex_index
from tests.raster.test_drawing import COUNTING, SCREEN, drawn, one, placed


@pytest.fixture(autouse=True)
def on_cpu():
    with kb.use("cpu"):
        yield


def with_normal(position):
    return position, vec3(1)


def takes_uv(uv: vec2):
    return vec4(uv, 0, 1)


def writes(position, log: Array[f32]):
    log[0] = 1
    return position


def discards(position):
    discard()
    return position


@pytest.mark.parametrize("fragment", [one, takes_uv, lambda normal, more: vec4(normal, more)])
def test_stages_that_do_not_fit_are_both_shown(fragment):
    with pytest.raises(kb.CompileError) as caught:
        drawn(kb.Rasterizer(with_normal, fragment), SCREEN)
    assert "return position, vec3(1)" in str(caught.value)
    assert fragment.__name__.strip("<>") in str(caught.value)
    assert "raster/_" not in str(caught.value)


@pytest.mark.parametrize(
    ("vertex", "fragment", "uniforms", "error", "words"),
    [
        (lambda p: p.xyz, one, {}, kb.CompileError, "vec3 as the position"),
        (placed, lambda: vec3(1), {}, kb.CompileError, "not a vec4"),
        (writes, one, {"log": [0.0]}, kb.CompileError, r"(?s)cannot write.*log\[0\] = 1"),
        (discards, one, {}, kb.CompileError, "only in a fragment function"),
        (placed, lambda: vec4(vertex_index()), {}, kb.CompileError, "return it from the vertex"),
        (placed, lambda: vec4(point_uv(), 0, 1), {}, kb.CompileError, 'topology="points"'),
        (placed, lambda: vec4(index()), {}, kb.CompileError, "no threads"),
        (lambda p, scale: p * scale, one, {}, TypeError, "scale"),
        (lambda p, scale=1: p * scale, one, {"scal": 2}, TypeError, "Did you mean `scale`"),
        (placed, one, {"faces": [0.0, 1, 2]}, TypeError, "needs integers"),
        (placed, one, {"faces": [(0, 1)]}, ValueError, r"shape \(n, 3\)"),
        (placed, one, {"instance_count": -1}, ValueError, "negative"),
        (placed, lambda tint: vec4(tint), {"tint": "red"}, TypeError, "`tint`.* is a str"),
        (lambda p, sun: sun.project(p.xyz), one, {"sun": kb.Camera((0, 3, 0))}, ValueError, "`up`"),
        (lambda p, instance_count=1: p, one, {}, TypeError, "option of the draw"),
    ],
)
def test_mistakes(vertex, fragment, uniforms, error, words):
    with pytest.raises(error, match=words):
        drawn(kb.Rasterizer(vertex, fragment), SCREEN, **uniforms)


def test_mistakes_in_arrays_and_options():
    target, rasterizer = kb.Framebuffer((4, 4)), kb.Rasterizer(placed, one)
    with pytest.raises(ValueError, match="no whole number of triangles"):
        rasterizer.draw(target, SCREEN[:2])
    with pytest.raises(TypeError, match=r"`position` needs the shape \(n, 4\)"):
        rasterizer.draw(target, SCREEN[:, :3])
    with pytest.raises(ValueError, match=r'\.to\("cpu"\)'):
        rasterizer.draw(target, kb.array(SCREEN, device="debug"))
    with pytest.raises(ValueError, match="differ in length"):
        kb.Rasterizer(lambda p, q: p, one).draw(target, SCREEN, [1.0])
    with pytest.raises(ValueError, match="cannot read its own framebuffer"):
        kb.Rasterizer(placed, lambda old: old[0, 0]).draw(target, SCREEN, old=target)
    with pytest.raises(ValueError, match="'alpha', 'add' or None"):
        kb.Rasterizer(placed, one, blend="over")
    with pytest.raises(TypeError, match=r"\(width, height\)"):
        kb.Framebuffer(64)
    with pytest.raises(RuntimeError, match="graph"), kb.graph():
        rasterizer.draw(target, kb.zeros(3, vec4))
    assert not target.color.numpy().any()


def test_uniforms_go_by_name_to_either_stage():
    def vertex(position, model: mat4, colour, view):
        return view @ model @ position, colour * 2

    def fragment(colour, tint, gain: f32, view):
        return vec4(colour * tint * gain, view[3, 3])

    rasterizer = kb.Rasterizer(vertex, fragment)
    given = {"model": kb.translate(1, 0, 0), "view": np.eye(4), "colour": (1, 2, 3)}
    for tint, gain in ((vec3(1, 0, 1), 2), (0.5, 3.0), ([1, 1, 0], 1)):
        picture = drawn(rasterizer, SCREEN, size=(2, 1), **given, tint=tint, gain=gain)
        assert_allclose(picture[0], [[0] * 4, [*np.multiply((2, 4, 6), tint) * gain, 1]])


def test_redefinitions_are_taken_up(run_source):
    names = run_source("""
        def extra(): return 0.5
        def vertex(p): return p, extra()
        def fragment(value): return vec4(value)
        rasterizer = kb.Rasterizer(vertex, fragment)
    """)
    for change, expected in [
        ("", [0.5] * 4),
        ("def extra(): return vec4(1, 2, 3, 4)", [1, 2, 3, 4]),
        ("def fragment(value): return value.wzyx", [4, 3, 2, 1]),
    ]:
        run_source(change)
        for _ in range(2):
            assert_allclose(drawn(names["rasterizer"], SCREEN)[0, 0], expected, 1e-6)


def test_a_live_view_orbits_and_a_profile_names_the_line():
    target = kb.Framebuffer((16, 8))
    rasterizer = kb.Rasterizer(lambda p, camera: camera.project(p), one)
    quad = kb.Mesh.quad()

    def frame(camera):
        target.clear()
        rasterizer.draw(target, quad.vertices, faces=quad.faces, camera=camera)
        return target

    with kb.live(frame, camera=kb.Camera((0, 0, 2), fov=90)) as view:
        lit = view.snapshot()[..., 0] == 255
    assert np.array_equal(np.argwhere(lit)[[0, -1]], [(2, 6), (5, 9)]) and lit.sum() == 16
    with kb.profile() as profile:
        frame(kb.Camera())
    launches = profile.events[profile.events.kind == "launch"]
    assert frame.__code__.co_firstlineno + 2 in set(launches.line)


def test_a_new_rasteriser_leaves_an_older_one_its_function(run_source):
    source = """
        def vertex(p): return p
        def fragment(): return vec4({0})
        rasterizer{0} = kb.Rasterizer(vertex, fragment)
    """
    names = [run_source(source.format(n)) for n in (1, 2)][-1]
    assert [drawn(names[f"rasterizer{n}"], SCREEN).max() for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    ("fragment", "uniforms"), [(takes_uv, {}), (lambda sun: vec4(sun), {"sun": 1.0})]
)
def test_a_value_is_neither_spread_nor_taken_for_a_uniform(fragment, uniforms):
    with pytest.raises(kb.CompileError, match=r"(?s)do not fit.*passes it \(f32\)"):
        drawn(kb.Rasterizer(lambda p: (p, p.x), fragment), SCREEN, **uniforms)


def test_only_the_camera_is_fitted_to_the_framebuffer():
    rasterizer = kb.Rasterizer(
        placed, lambda camera, light: vec4(camera.aspect, light.aspect, 0, 0)
    )
    picture = drawn(rasterizer, SCREEN, size=(4, 2), camera=kb.Camera(), light=kb.Camera())
    assert picture[0, 0].tolist() == [2, 1, 0, 0]


@kb.struct
class Material:
    texture: kb.Image


def test_arrays_inside_a_uniform_are_checked_and_named():
    target, rasterizer = kb.Framebuffer((4, 4)), kb.Rasterizer(placed, lambda m: m.texture[9, 9])
    for holder in (Material(target.color), (1, (target.depth,))):
        with pytest.raises(ValueError, match="cannot read its own framebuffer"):
            rasterizer.draw(target, SCREEN, m=holder)
    with pytest.raises(IndexError, match=r"`m\.texture`"):
        drawn(rasterizer, SCREEN, m=Material(target.color))


def test_threads_lose_no_draw_into_one_framebuffer():
    target = kb.Framebuffer((32, 32), samples=4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: COUNTING.draw(target, SCREEN), range(200)))
    assert (target.color.numpy() == 200).all()


def scaled(position, gains, first):
    return position * gains[first]


def looked_up(gains, second):
    return vec4(gains[second])


@pytest.mark.parametrize(("name", "first", "second"), [("scaled", 2, 0), ("looked_up", 0, 2)])
def test_a_fault_names_the_user_s_function(name, first, second):
    uniforms = {"gains": np.ones(1, f32), "first": first, "second": second}
    with pytest.raises(IndexError, match=rf"(?s)^kernel `{name}`.*gains\[.*test_\w+\.py"):
        drawn(kb.Rasterizer(scaled, looked_up), SCREEN, **uniforms)
