"""`scene.render(cluster=…)` and `kb.live(scene, cluster=…)`, against one process and formulas."""

import gc
import importlib
import os
import pickle
import signal
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelbook as kb
from kernelbook import Image, vec4
from kernelbook.lang import index
from kernelbook.raytrace import _progress
from kernelbook.render import _pace
from kernelbook.render._film import Block
from kernelbook.render._live_pace import Pace
from kernelbook.render.ranks import _team
from kernelbook.render.ranks._shares import Shares, rows_in
from tests.conftest import NAMED_BACKENDS
from tests.display.test_streaming import Recorder, stays, until

SIZE = 20, 13


@pytest.fixture(autouse=True)
def _on_cpu():
    with kb.use("cpu"):
        yield


@pytest.fixture
def updates(cluster, monkeypatch):
    """What each job told the ranks of its scene."""
    told, run = [], type(cluster)._run_own

    def spy(self, function, *args):
        told.extend(each.update for each in args if hasattr(each, "update"))
        return run(self, function, *args)

    monkeypatch.setattr(type(cluster), "_run_own", spy)
    return told


def assert_as_alone(scene, cluster, size=SIZE, spp=4, **options):
    alone = scene.render(size, spp, **options)
    shared = scene.render(size, spp, cluster=cluster, **options)
    assert shared.dtype == np.float32 and alone.any()
    assert_allclose(shared, alone, rtol=2e-5, atol=1e-6)
    return shared


def still_life():
    """It has something of everything that is built in."""
    noise, scene = np.random.default_rng(1), kb.Scene()
    picture = kb.Texture(noise.integers(0, 256, (8, 8, 4), np.uint8))
    floor = kb.rotate(-90, (1, 0, 0)) @ kb.scale(4)
    scene.add(kb.Mesh.quad(), picture, floor, normal_map=np.full((2, 2, 3), (0.4, 0.5, 1)))
    gone = scene.add(kb.Mesh.box())
    scene.add(kb.Sphere((-1, 0.6, 0), 0.6), kb.Conductor(roughness=kb.Texture(picture)))
    scene.add(kb.Sphere((0, 3, 0), 0.3), emission=20)
    ball = kb.Mesh.sphere(8)
    mesh = kb.Mesh(ball.vertices, ball.faces, normals=ball.normals, colors=abs(ball.vertices))
    mesh.update(kb.array(ball.vertices * (0.5, 0.7, 0.5)))
    scene.add(mesh, None, kb.translate(1, 0.7, 0), alpha=0.7)
    scene.accel.add(mesh, kb.translate(0, 0.7, -1))
    scene.remove(gone)
    scene.add(kb.PointLight((2, 2, 2), 3))
    scene.add(kb.Environment(noise.random((4, 8, 3)), transform=kb.rotate(30)))
    scene.camera, scene.aperture, scene.mirrored = kb.Camera((0, 2, 5), (0, 0.5, 0)), 0.05, True
    scene.pixel_filter = "tent"
    return scene, mesh


def wall(material, light=None):
    """It fills the picture, whose radiance is then its colour."""
    scene = kb.Scene()
    scene.add(kb.Mesh.quad(), material, kb.scale(10))
    scene.add(light or kb.Environment(1))  # This one is never sampled, and so compiles soonest.
    scene.camera = kb.Camera((0, 0, 4))
    return scene


def level(scene, cluster, output="radiance"):
    picture = scene.render((4, 3), 2, output=output, cluster=cluster)
    assert np.ptp(picture) < 1e-5
    return pytest.approx(picture.mean(), abs=1e-5)


def kept(cluster):
    """How many scenes and exposures each rank has."""
    module = "kernelbook.render.ranks._on_rank"
    return cluster.run(lambda: len(importlib.import_module(module)._kept))


def test_the_picture_is_that_of_one_process(cluster, backend):
    if backend.backend == "vulkan" and "llvmpipe" in backend.name and not NAMED_BACKENDS:
        pytest.skip("a software driver compiles slowly on each rank, so it runs only if named")
    size = (3, 2) if backend.backend == "debug" else SIZE
    assert_as_alone(kb.Scene.cornell_box(), cluster, size, spp=5, max_depth=3, seed=7)


@pytest.mark.parametrize(
    ("size", "spp"), [(SIZE, 1), (SIZE, 2), (SIZE, 101), ((1, 1), 1), ((5, 1), 2), ((2, 3), 13_000)]
)
def test_any_number_of_samples_is_shared(cluster, size, spp):
    assert_as_alone(kb.Scene.cornell_box(), cluster, size, spp)


def test_a_long_render_takes_rounds_and_shows_them(cluster, updates, monkeypatch, capsys):
    monkeypatch.setattr(_pace, "_FIRST_PATHS", 1)
    monkeypatch.setattr(_team, "_ROUND_SECONDS", 1e-9)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    scene = kb.Scene.cornell_box()
    assert_as_alone(scene, cluster, (4, 3), 1000, progress=False)
    assert len(updates) == 9 and not capsys.readouterr().out
    scene.render((4, 3), 1000, cluster=cluster)
    assert "rendering: 100%" in capsys.readouterr().out


@pytest.mark.parametrize("output", ["albedo", "normal", "depth"])
def test_every_output_is_shared(cluster, output):
    assert_as_alone(kb.Scene.cornell_box(), cluster, output=output, seed=2)


def test_a_scene_is_an_argument_like_any_other(cluster):
    scene, _ = still_life()
    alone = scene.render(SIZE, 2)
    scene.render(SIZE, 1, cluster=cluster)
    assert_array_equal(pickle.loads(pickle.dumps(scene)).render(SIZE, 2), alone)
    for picture in cluster.run(lambda scene, size: scene.render(size, 2), scene, SIZE):
        assert_array_equal(picture, alone)


def test_a_whole_scene_is_sent_and_then_only_its_changes(cluster, updates):
    scene, mesh = still_life()
    picture = assert_as_alone(scene, cluster)

    def sent():
        nonlocal picture
        updates.clear()
        before, picture = picture, assert_as_alone(scene, cluster)
        assert not np.allclose(before, picture)
        (update,) = updates
        return update and (len(update.parts), len(update.vertices), len(update.placed))

    scene.camera = kb.Camera((1, 2, 5), (0, 0.5, 0))
    assert sent() is None
    scene.set_transform(2, kb.translate(0.5, 0, 1))
    assert sent() == (0, 0, 1)
    scene.set_material(4, (0.9, 0.1, 0.1))
    assert sent() == (0, 0, 0)
    mesh.update(kb.array(mesh.vertices * (1, 0.5, 1)))
    assert sent() == (0, 1, 0)
    scene.lights[0] = kb.PointLight((-2, 2, 2), 5)
    assert sent() == (0, 0, 0)
    scene.environment = kb.Environment(np.ones((2, 4, 3)))
    assert sent() == (1, 0, 0) and len(updates[0].dropped) == 1
    box = scene.add(kb.Mesh.box(), kb.Texture(np.eye(2)), kb.scale(0.4))
    assert sent() == (2, 0, 1)
    scene.remove(box)
    assert sent() == (0, 0, 0) and len(updates[0].dropped) == 2


def test_the_ranks_let_go_of_a_scene_that_has_gone(cluster):
    stays_on, goes = kb.Scene.cornell_box(), kb.Scene.cornell_box()
    gc.collect()
    assert_as_alone(stays_on, cluster)
    before = kept(cluster)
    assert_as_alone(goes, cluster)
    assert kept(cluster) == [count + 1 for count in before]
    del goes
    gc.collect()
    assert_as_alone(stays_on, cluster)
    assert kept(cluster) == before


def test_a_materials_function_is_never_stale(cluster, run_source, monkeypatch):
    names = run_source("""
        LEVEL = 0.2

        def helper():
            return LEVEL

        def paint(surface):
            return vec3(helper())

        def send_paint():
            return paint.__name__
    """)
    notebook = type("Main", (), {})()
    notebook.__dict__ = names
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    cluster.run(names["send_paint"])  # The ranks keep this one under its name.
    scene = wall(names["paint"])
    with kb.live(scene, (4, 3), spp=2, tonemap=False, cluster=cluster) as view:
        assert (view.snapshot()[..., :3] == 51).all()
        run_source("LEVEL = 0.4")
        assert level(scene, cluster) == 0.4
        assert (view.snapshot()[..., :3] == 102).all()
        run_source("def paint(surface):\n    return missing")
        with pytest.raises(kb.CompileError, match="`missing` is not defined"):
            view.snapshot()
        run_source("def paint(surface):\n    return vec3(helper() / 2)")
        assert (view.snapshot()[..., :3] == 51).all()

    def on_first_rank(scene):
        return kb.comm.rank == 0 and scene.render((4, 3), 2, output="albedo")

    assert_allclose(cluster.run(on_first_rank, scene)[0], 0.2, atol=1e-5)
    cluster.scatter("LEVEL", np.zeros(3))
    with pytest.raises(kb.RankError, match="LEVEL"):
        level(scene, cluster)
    run_source("LEVEL = 0.8 / 2")
    assert level(scene, cluster, "albedo") == 0.2


def test_a_material_of_ones_own_is_sent_once(cluster, run_source, updates):
    names = run_source("""
        @kb.struct
        class Chalk:
            level: f32

            def evaluate(self, wo, wi):
                return vec3(self.level * wi.z / math.pi), 0.0

            def sample(self, wo, u, choice):
                return wo, vec3(0), 0.0, 1.0

            def albedo(self):
                return vec3(self.level)
    """)
    scene = wall(names["Chalk"](0.3), kb.DistantLight((0, 0, -1), np.pi))
    assert level(scene, cluster) == 0.3
    scene.set_material(0, names["Chalk"](-1.0))
    with pytest.warns(UserWarning, match="24 samples were negative") as caught:
        assert level(scene, cluster) == 0
    assert caught[0].filename == __file__
    assert not updates[-1].parts and updates[-1].code is None


def test_a_module_that_differs_on_the_ranks_is_an_error(cluster, tmp_path, monkeypatch):
    text = "LEVEL = 0.2\n\ndef paint(surface):\n    return LEVEL\n"
    (tmp_path / "paint_shop.py").write_text(text, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("paint_shop")
    module.LEVEL = 0.4
    with pytest.raises(kb.RankError, match="`paint` means something else here"):
        level(wall(module.paint), cluster)


def test_an_interrupt_ends_a_render_and_leaves_nothing_behind(cluster, monkeypatch):
    scene = kb.Scene.cornell_box()
    gc.collect()
    assert_as_alone(scene, cluster)
    before = kept(cluster)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    monkeypatch.setattr(
        _progress.Progress, "advance", lambda *_: timer.ident is None and timer.start()
    )
    with pytest.raises(KeyboardInterrupt):
        scene.render((256, 256), 1 << 20, cluster=cluster)
    assert_as_alone(scene, cluster)
    assert kept(cluster) == before


def test_a_view_converges_idles_and_follows(cluster, updates):
    scene = kb.Scene.cornell_box()

    def shows(expected):
        return view.stats.samples == 40 and abs(screen.decoded() - expected).max() < 0.51

    with kb.live(scene, SIZE, spp=40, seed=5, tonemap=False, cluster=cluster) as view:
        screen = Recorder(view)
        for change in (
            lambda: None,
            lambda: view._player.orbit(0.1, 0),
            lambda: scene.set_material(4, (0, 0, 1)),
        ):
            change()
            assert cluster.run(lambda: kb.comm.allreduce(np.ones(1))[0]) == [3, 3, 3]
            twin = pickle.loads(pickle.dumps(scene))
            twin.camera = view.camera
            expected = twin.render(SIZE, 40, seed=5).clip(0, 1) * 255
            until(lambda expected=expected: screen.pictures and shows(expected))
        assert stays(lambda: len(updates), 0.3)
    assert sum(update is not None for update in updates) == 2


def test_a_view_outlives_its_cluster(can_start_ranks):
    scene = kb.Scene.cornell_box()
    with kb.Cluster(1) as cluster, kb.live(scene, SIZE, tonemap=False, cluster=cluster) as view:
        screen, (rank,) = Recorder(view), cluster.run(os.getpid)
        os.kill(rank, signal.SIGTERM)
        view._player.zoom(0.9)
        until(lambda: screen.status.error)
        assert screen.status.error.startswith("RankError") and not view.stats.playing
        cluster.close()
        with pytest.raises(kb.RankError, match="closed"):
            view.snapshot()
    assert screen.still is not None and scene.render(SIZE, 1).any()


@kb.kernel
def grey(image: Image):
    image[index()] = vec4(0.5)


def test_wrong_arguments(cluster):
    with pytest.raises(TypeError, match=r"`kb.Cluster\(3\)`, not 3"):
        kb.Scene().render(SIZE, cluster=3)
    with pytest.raises(TypeError, match="`cluster` is None or a cluster"):
        kb.live(kb.Scene(), SIZE, cluster="local")
    shader = kb.wgsl("""
        @group(0) @binding(0) var<storage, read_write> pixels: array<vec4f>;
        @compute @workgroup_size(1) fn white() { pixels[0] = vec4f(1); }
    """)
    for source in (grey, shader.white, lambda: np.zeros((2, 2))):
        with pytest.raises(TypeError, match=r"shares the samples of a `kb.Scene`, but `.*` is no"):
            kb.live(source, cluster=cluster)
    with kb.live(lambda cluster: np.eye(cluster.size), cluster=cluster) as view:
        assert view.size == (3, 3)


@pytest.mark.parametrize("samples", [1, 2, 7, 1000])
@pytest.mark.parametrize("speeds", [(1, 1), (1, 30, 4), (5,) * 16])
def test_shares_cover_a_block_once_and_end_together(speeds, samples):
    block, shares = Block(range(3, 403), range(10, 10 + samples)), Shares(len(speeds))
    for _ in range(3):
        parts, taken = shares.of(block), np.zeros((403, 10 + samples), int)
        for rows, numbers in (each for part in parts for each in part):
            taken[rows.start : rows.stop, numbers.start : numbers.stop] += 1
        assert (taken[3:, 10:] == 1).all() and taken.sum() == 400 * samples
        seconds = [rows_in(part) / speed for part, speed in zip(parts, speeds, strict=True)]
        shares.note(parts, seconds)
    assert max(seconds) < 1.1 * 400 * samples / sum(speeds)


def test_a_rank_that_stalled_once_gets_its_share_back():
    block, shares = Block(range(50), range(1)), Shares(2)
    shares.note(shares.of(block), [1e-3, 1e3])
    assert not shares.of(block)[1]
    for _ in range(20):
        parts = shares.of(block)
        shares.note(parts, [rows_in(part) for part in parts])
    assert [rows_in(part) for part in shares.of(block)] == [25, 25]


def test_the_pace_allows_for_a_picture_that_is_slow_to_arrive():
    pace = Pace()
    pace.note(100, 0.1)
    assert (pace.shrink, pace.samples(1, 1000, is_restless=False)) == (1, 83)
    pace.note_carriage(0.2)
    assert (pace.shrink, pace.samples(1, 1000, is_restless=False)) == (3, 250)
