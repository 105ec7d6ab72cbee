"""`kb.live` of a scene, and of a kernel that takes an accel."""

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Image, i32, vec3, vec4
from kernelbook.lang import index
from kernelbook.render._live_pace import Pace
from tests.display.test_streaming import Recorder, stays, until

SIZE = 32, 16


@pytest.fixture(autouse=True)
def _on_cpu():
    with kb.use("cpu"):
        yield


@pytest.fixture
def live():
    views = []

    def make(source, size=SIZE, **options):
        views.append(kb.live(source, size, **options))
        return views[-1]

    yield make
    for view in views:
        view.close()


def lamp_scene(radiance=0.25):
    """A glowing square that fills the left half of the picture."""
    scene = kb.Scene()
    scene.add(kb.Mesh.quad(), 0.0, kb.translate(-10, 0, 0) @ kb.scale(10), emission=radiance)
    scene.camera = kb.Camera((0, 0, 4))
    return scene


def halves(view):
    red = view.snapshot()[..., 0]
    return red[:, :15].mean(), red[:, 17:].mean()


def test_it_converges_to_what_render_gives(backend, live):
    scene, size = kb.Scene.cornell_box(), (6, 4) if backend.backend == "debug" else SIZE
    view = live(scene, size, spp=3, max_depth=3, seed=5, tonemap=False)
    assert view.stats.samples == 1
    until(lambda: view.snapshot() is not None and view.stats.samples == 3)
    expected = scene.render(size, spp=3, max_depth=3, seed=5).clip(0, 1) * 255
    assert np.abs(view.snapshot()[..., :3] - expected).max() < 0.51


def test_it_is_tone_mapped_at_the_scenes_size(live):
    scene = lamp_scene()
    scene.size = SIZE
    view = live(scene, None, spp=1, accumulate=True)
    filmic = 0.25 * (2.51 * 0.25 + 0.03) / (0.25 * (2.43 * 0.25 + 0.59) + 0.14)
    assert halves(view) == (round(255 * (1.055 * filmic ** (1 / 2.4) - 0.055)), 0)
    scene.size = 8, 24
    assert view.snapshot().shape == (24, 8, 4) and view.size == (8, 24)


def test_exposure_keeps_the_samples_and_depth_does_not(live):
    view = live(lamp_scene(0.1), tonemap=False, exposure=1)
    until(lambda: view.step() or view.stats.samples > 16)
    samples = view.stats.samples
    assert halves(view) == (51, 0)
    view.set(exposure=3)
    assert halves(view) == (204, 0) and view.stats.samples == samples
    view.set(max_depth=1)
    assert halves(view) == (204, 0) and view.stats.samples <= 16
    assert view.controls == {"exposure": 3, "max_depth": 1}


CHANGES = {
    "transform": lambda s: s.set_transform(0, kb.translate(10, 0, 0) @ kb.scale(10)),
    "mesh": lambda s: (m := s.accel._instances[0].mesh).update(m.vertices + np.array([2, 0, 0])),
    "camera": lambda s: setattr(s, "camera", kb.Camera((0, 0, 4), up=(0, -1, 0))),
    "camera's field": lambda s: setattr(s.camera, "up", vec3(0, -1, 0)),
    "mirror": lambda s: setattr(s, "mirrored", True),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_watched_view_idles_and_then_follows_a_change(live, change):
    scene = lamp_scene(0.2)
    view = live(scene, spp=40, tonemap=False)
    screen, left = Recorder(view), np.repeat([51, 0], 16)[:, None]
    until(lambda: view.stats.samples == 40 and screen.shows_exactly(left))
    assert stays(lambda: view.stats.frames, 0.3)
    CHANGES[change](scene)
    until(lambda: view.stats.samples == 40 and screen.shows_exactly(left[::-1]))


def test_it_follows_a_materials_function(live, run_source):
    names = run_source("""
        LEVEL = 0.2

        def paint(surface):
            return vec3(LEVEL)
    """)
    scene = kb.Scene()
    scene.add(kb.Mesh.quad(), names["paint"], kb.scale(10))
    scene.add(kb.DistantLight((0, 0, -1), np.pi))
    scene.camera = kb.Camera((0, 0, 4))
    view = live(scene, spp=2, tonemap=False)
    assert halves(view) == (51, 51)
    run_source("LEVEL = 0.4")
    scene.render((1, 1), spp=1)  # Somebody else meets the change first.
    assert halves(view) == (102, 102)
    run_source("def paint(surface):\n    return missing")
    with pytest.raises(kb.CompileError, match="missing"):
        view.snapshot()
    run_source("def paint(surface):\n    return vec3(2 * LEVEL)")
    assert halves(view) == (204, 204) and view.stats.playing


@pytest.mark.parametrize(
    ("name", "value"),
    [("aperture", np.nan), ("camera", kb.Camera(fov=0))],
)
def test_a_mistake_in_the_scene_pauses_it_until_mended(live, name, value):
    scene = lamp_scene(0.2)
    view, sound = live(scene, spp=2, tonemap=False), getattr(scene, name)
    screen = Recorder(view)
    setattr(scene, name, value)
    until(lambda: screen.status.error)
    assert name in screen.status.error.lower()
    assert stays(lambda: screen.status, 0.3) and stays(lambda: view._player._began_at, 0.3)
    setattr(scene, name, sound)
    assert halves(view) == (51, 0)


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_slow_device_drafts_and_then_returns_to_full_size(live, monkeypatch, is_paused):
    monkeypatch.setattr(Pace, "shrink", 4)
    view = live(lamp_scene(0.2), (64, 32), spp=4, tonemap=False)
    if is_paused:
        view.pause()
    screen, player, drafts = Recorder(view), view._player, []
    develop = player._renderer.develop

    def note_drafts(shrink=1):
        exposure = develop(shrink)
        if player._renderer.source.progress.is_draft:
            drafts.append(exposure.pixels()[0, :, 0].copy())
        return exposure

    monkeypatch.setattr(player._renderer, "develop", note_drafts)
    player.zoom(0.9)
    until(lambda: drafts or screen.status.error)
    assert screen.status.error is None
    until(lambda: screen.shows_exactly(np.repeat([51, 0], 32)[:, None]))
    blurred = np.interp(np.arange(64) + 0.5, [30, 34], [51, 0])
    assert np.abs(drafts[0] - blurred).max() <= 0.5


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("move", ["orbit", "pan"])
def test_what_is_near_follows_the_pointer(live, mirrored, move):
    scene = kb.Scene()
    scene.add(kb.Mesh.quad(), 0.0, kb.translate(0, 0, 1) @ kb.scale(0.2), emission=1)
    scene.camera, scene.mirrored = kb.Camera((0, 0, 4)), mirrored
    view = live(scene, spp=4)
    getattr(view._player, move)(0.25, 0)
    left, right = halves(view)
    assert left == 0 < right


def test_the_camera_can_be_read_and_placed(live):
    scene = lamp_scene(0.2)
    view = live(scene, spp=1, tonemap=False, camera=kb.Camera((-5, 0, 4), (-5, 0, 0)))
    scene.camera = kb.Camera((9, 9, 9))
    assert halves(view) == (51, 51) and tuple(view.camera.position) == (-5, 0, 4)
    view.camera = kb.Camera((5, 0, 4), (5, 0, 0))
    assert halves(view) == (0, 0)
    view._player.reset_camera()
    assert halves(view) == (51, 51)
    with pytest.raises(TypeError, match=r"kb\.Camera"):
        view.camera = (0, 0, 4)
    with pytest.raises(ValueError, match="no parameter `camera`"):
        live(lambda: np.zeros(SIZE[::-1])).camera = kb.Camera()


def test_a_scene_without_a_camera_is_framed_when_a_shape_comes(live):
    scene = kb.Scene()
    view = live(scene, spp=1)
    assert halves(view) == (0, 0)
    shape = scene.add(kb.Mesh.quad(), 0.0, kb.translate(100, 0, 0), emission=1)
    assert min(halves(view)) > 0
    scene.set_transform(shape, kb.translate(200, 0, 0))
    assert halves(view) == (0, 0)


def test_stills_and_recordings_are_refined(live, tmp_path, monkeypatch):
    from PIL import Image as Pillow

    monkeypatch.setattr("kernelbook.display._playback._STILL_SECONDS", 60)
    scene = kb.Scene.cornell_box()
    view = live(scene, (8, 8), spp=60_000)
    view.snapshot()
    assert 256 <= view.stats.samples < 2000
    path = live(scene, (8, 8), spp=20, tonemap=False).record(tmp_path / "a.png", 0.1)
    expected = scene.render((8, 8), spp=20).clip(0, 1) * 255
    with Pillow.open(path) as clip:
        assert np.abs(np.asarray(clip.convert("RGB")) - expected).max() < 0.51


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"samples": 4}, TypeError, "no argument `samples`; it has spp"),
        ({"spp": 0}, ValueError, "`spp` must be from 1"),
        ({"spp": 1.5}, TypeError, "`spp` must be an integer"),
        ({"max_depth": 0}, ValueError, "`max_depth`"),
        ({"seed": -1}, ValueError, "`seed`"),
        ({"exposure": "bright"}, TypeError, "stops"),
        ({"exposure": np.nan}, ValueError, "stops"),
        ({"camera": (0, 0, 4)}, TypeError, "kb.Camera"),
        ({"camera": kb.Camera((0, 0, 0))}, ValueError, "shows nothing"),
        ({"cmap": "viridis"}, ValueError, "Leave `cmap` out"),
        ({"size": (0, 4)}, ValueError, "`size`"),
    ],
)
def test_wrong_arguments(live, options, error, words):
    with pytest.raises(error, match=words):
        live(lamp_scene(), **options)


def test_what_is_not_quite_a_scene():
    for thing, words in ((kb.Mesh.box(), "kb.preview"), (kb.Scene, "not the class")):
        with pytest.raises(TypeError, match=words):
            kb.live(thing)


@pytest.mark.parametrize("pass_seconds", [1e-5, 1e-3, 0.05, 0.5, 4])
def test_the_pace_suits_the_device(pass_seconds):
    pace, samples = Pace(), 1
    pace.note(1, 5)  # The first frame compiles.
    for _ in range(12):
        count = pace.samples(1, samples, is_restless=False)
        pace.note(count, 0.001 + count * pass_seconds)
        samples += count
    assert 0.04 < count * pass_seconds <= max(0.1, pass_seconds)
    assert pass_seconds / pace.shrink**2 < 1 / 30
    assert pace.shrink == 1 or pass_seconds / (pace.shrink / 2) ** 2 > 1 / 30


@kb.kernel
def depth(image: Image, accel: kb.Accel, frame: i32):
    image[index()] = vec4(accel.closest(vec3(0.1, 0.2, 0), vec3(0, 0, 1)).t + 0.2 * (frame % 2))


def test_a_kernel_averages_until_its_accel_changes(backend, live):
    accel, mesh = kb.Accel(), kb.Mesh.quad()
    wall = accel.add(mesh, kb.translate(0, 0, 0.2))
    view = live(depth, (2, 2), accel=accel, accumulate=True)
    view.step()
    assert abs(view.snapshot()[0, 0, 0] - 255 * 0.3) < 1
    accel.set_transform(wall, kb.translate(0, 0, 0.6))
    assert (view.snapshot()[0, 0, 0], view.stats.samples) == (153, 1)
    screen = Recorder(view)
    mesh.update(mesh.vertices + np.array([0, 0, 0.2]))
    until(lambda: screen.shows_exactly(204))
