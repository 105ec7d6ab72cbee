"""`kb.live` with no screen: sources, inputs, controls and errors."""

import gc
import math
import threading
import time

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, Image, f32, i32, vec2, vec3, vec4
from kernelbook.lang import grid_shape, index

MAGENTA = [255, 0, 255, 255]


def as_bytes(levels):
    return np.floor(np.clip(levels, 0, 1) * 255 + 0.5)


def assert_close(picture, expected):
    assert np.abs(picture.astype(int) - expected).max() <= 1


def paused(*args, **kwargs):
    view = kb.live(*args, **kwargs)
    view.pause()
    return view


@kb.kernel
def ramp(image: Image, gain: f32 = kb.slider(1, 0, 4), tint=kb.color(1, 0.5, 0), flip=False):
    i, j = index()
    height, width = grid_shape()
    x = (width - 1 - j if flip else j) / width
    image[i, j] = vec4(tint * x * gain, i / height)


def ramp_by_numpy(gain=1.0, tint=(1, 0.5, 0), width=9, height=5):
    x, y = np.meshgrid(np.arange(width) / width, np.arange(height) / height)
    return as_bytes(np.dstack([x[..., None] * gain * np.array(tint), y]))


@kb.kernel
def count(image: Image, frame: i32):
    image[index()] += vec4(1, frame, 0, 0) / 255


def test_a_kernel_with_controls(backend):
    with kb.live(ramp, size=(9, 5)) as view:
        assert view.controls == {"gain": 1.0, "tint": (1, 0.5, 0), "flip": False}
        picture = view.snapshot()
        assert (picture.shape, picture.dtype) == ((5, 9, 4), np.uint8)
        assert_close(picture, ramp_by_numpy())
        view.set(gain=2.5, tint="#0000ff", flip=True)
        assert_close(view.snapshot(), ramp_by_numpy(2.5, (0, 0, 1))[:, ::-1])


def test_controls_are_plain_defaults_in_a_launch(backend):
    image = np.zeros((5, 9, 4), np.float32)
    ramp[image](image)
    assert_close(as_bytes(image), ramp_by_numpy())


def test_an_argument_starts_a_control_or_makes_one():
    def flat(a, b=kb.slider(1, 0, 9), c: float = kb.slider(1, 0, 9), d=3):
        return np.full((1, 1), a + b + c + d, np.uint8)

    view = kb.live(flat, a=kb.slider(10, 0, 20), b=5)
    assert [type(value) for value in view.controls.values()] == [int, int, float]
    assert view.snapshot()[0, 0, 0] == 19


def test_the_frame_persists_and_restarts(backend):
    view = paused(count, size=(3, 2))
    for _ in range(3):
        view.step()
    assert view.snapshot()[1, 2, :2].tolist() == [4, 0 + 1 + 2 + 3]
    assert view.stats.frames == 4
    view.restart()
    assert view.snapshot()[1, 2, :2].tolist() == [1, 0]


def test_time_runs_only_while_playing():
    seen = []
    view = paused(lambda time: seen.append(time) or np.zeros((1, 1)))
    view.snapshot()
    view.step()
    assert len(seen) == 2 and repr(seen[0]) == "0.0"
    view.step()
    assert seen[2] - seen[1] == pytest.approx(1 / 60)
    view.play()
    time.sleep(0.05)
    view.snapshot()
    assert seen[3] >= seen[2] + 0.05 and view.stats.time == seen[3]


def test_accumulating_averages_until_something_changes(backend):
    @kb.kernel
    def noise(image: Image, frame, scale=kb.slider(1.0, 0, 2)):
        image[index()] = vec4(frame * frame * scale / 20)

    view = paused(noise, size=(2, 2), accumulate=True)
    for _ in range(4):
        view.step()
    assert_close(view.snapshot(), as_bytes(np.mean(np.arange(5) ** 2) / 20))
    view.set(scale=2)
    assert not view.snapshot().any()
    view.step()
    assert_close(view.snapshot(), as_bytes(np.mean([0, 2 / 20])))


def test_host_arrays_are_uploaded_once(backend):
    @kb.struct
    class Palette:
        colours: Array[vec3]

    @kb.kernel
    def paint(image: Image, palette: Palette, pair, frame):
        _, j = index()
        image[index()] = vec4(palette.colours[j] * pair[0][j] * pair[1], 1)

    colours, gains = np.array([[1.0, 0, 0], [0, 1, 0]]), np.array([1.0, 2.0])
    view = kb.live(paint, size=(2, 1), palette=Palette(colours), pair=(gains, 0.2))
    colours[:] = gains[:] = 0
    assert view.snapshot()[0, :, :3].tolist() == [[51, 0, 0], [0, 102, 0]]


def test_the_frame_may_be_given_or_be_a_field(backend):
    @kb.kernel
    def heat(field: Array[f32, 2]):
        field[index()] = index()[1]

    assert kb.live(heat, size=(3, 1), cmap="grey").snapshot()[0, :, 0].tolist() == [0, 128, 255]
    mine = kb.full((2, 3, 4), 0.5)
    assert paused(count, image=mine).size == (3, 2)
    assert mine.numpy()[0, 0, 0] == pytest.approx(0.5 + 1 / 255)


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((7, 5), np.float64, {"cmap": "viridis"}),
        ((40, 3), np.int32, {}),
        ((7, 5, 1), np.float32, {"cmap": "magma_r", "range": (200, 20)}),
        ((7, 5), np.bool_, {}),
        ((7, 5, 3), np.uint8, {}),
        ((7, 5, 4), np.uint16, {"range": (0, 255)}),
        ((7, 5, 3), np.float32, {"tonemap": True, "range": (0, 100)}),
        ((7, 5), np.int64, {"tonemap": True}),
    ],
)
@pytest.mark.parametrize("place", [np.asarray, kb.array])
def test_a_function_looks_as_its_still_does(backend, place, shape, dtype, options):
    from kernelbook.display._pixels import Look, pixels_of  # NumPy, and tested on its own.

    data = (np.random.default_rng(0).integers(0, 256, shape) * (dtype is not np.bool_)).astype(
        dtype
    )
    data[0] = 1
    image = place(data)
    look = Look(options.get("cmap"), options.get("range"), options.get("tonemap"))
    expected = pixels_of(data, look).colours
    picture = kb.live(lambda: image, **options).snapshot()
    assert np.abs(picture[..., : expected.shape[2]].astype(int) - expected).max() <= 3
    assert expected.shape[2] == 4 or (picture[..., 3] == 255).all()


@pytest.mark.parametrize("accumulate", [False, True])
def test_odd_pixels_are_marked_or_clipped(backend, accumulate):
    field = np.array([[np.nan, np.inf, -np.inf, 2, 6, 3]], np.float32)
    view = kb.live(lambda: field, cmap="grey", accumulate=accumulate)
    picture = view.snapshot()[0]
    assert picture[0].tolist() == MAGENTA
    assert picture[1:, 0].tolist() == [255, 0, 0, 255, 64]
    assert (view._player.status.nan_pixels, view._player.status.infinite_pixels) == (1, 2)
    field[:] = np.nan
    assert view.snapshot()[0].tolist() == [MAGENTA] * 6


def test_the_mouse_reaches_a_kernel_even_between_frames(backend):
    @kb.kernel
    def brush(image: Image, mouse):
        i, j = index()
        if mouse.down and i == i32(mouse.y) and j == i32(mouse.x):
            image[i, j] = vec4(1)

    view = kb.live(brush, size=(4, 3))
    view._player.move_mouse(2.5, 1.5, True)
    view._player.move_mouse(2.5, 1.5, False)
    assert np.argwhere(view.snapshot()[..., 0]).tolist() == [[1, 2]]


def test_the_camera_orbits(backend):
    @kb.kernel
    def rays(image: Image, camera):
        origin, direction = camera.ray(vec2(1, 0))
        image[index()] = vec4(origin / 8 if index()[1] else direction / 2, 1) + 0.5

    view = kb.live(rays, size=(2, 1), camera=kb.Camera(position=(0, 0, 2), fov=90))
    corner = np.array([2, 1, -1]) / math.sqrt(6)
    assert_close(view.snapshot()[0, :, :3], as_bytes(np.array([corner / 2, [0, 0, 0.25]]) + 0.5))
    view._player.orbit(0.5, 0)
    view._player.zoom(2)
    assert_close(view.snapshot()[0, 1, :3], as_bytes(np.array([-0.5, 0, 0]) + 0.5))
    view._player.orbit(0, 9)
    assert view.snapshot()[0, 1, 1] == 255
    view._player.reset_camera()
    view._player.pan(0.25, 0)
    assert_close(view.snapshot()[0, 1, :3], as_bytes(np.array([-1, 0, 2]) / 8 + 0.5))


def test_redefinitions_are_taken_up(backend, run_source):
    names = run_source("""
        def level():
            return 0.2

        @kb.kernel
        def flat(image: kb.Image, gain=kb.slider(1.0, 0, 4)):
            image[index()] = vec4(level() * gain)

        view = kb.live(flat, size=(1, 1))
        view.set(gain=2)
    """)
    view = names["view"]
    run_source("def level(): return 0.4")
    assert view.snapshot()[0, 0, 0] == 204
    run_source("def level(): return missing")
    with pytest.raises(kb.CompileError, match="missing"):
        view.snapshot()
    assert "line 1" in view.stats.error and not view.stats.playing
    run_source("""
        @kb.kernel
        def flat(image: kb.Image, on=True, gain=kb.slider(1.0, 0, 4)):
            image[index()] = vec4(gain / 10 if on else 0)
    """)
    assert view.snapshot()[0, 0, 0] == 51
    assert view.controls == {"on": True, "gain": 2} and view.stats.playing


def test_an_error_pauses_and_gives_its_line(backend):
    @kb.kernel
    def look_up(image: Image, table: Array[f32], n=kb.slider(0, 0, 5)):
        image[index()] = vec4(table[n])

    view = kb.live(look_up, size=(1, 1), table=[0.2, 1])
    view.set(n=2)
    with pytest.raises(IndexError, match=r"from File .*test_live"):
        view.snapshot()
    assert "vec4(table[n])" in view.stats.error and "error" in repr(view)
    view.set(n=1)
    assert view.snapshot()[0, 0, 0] == 255 and view.stats.error is None


def test_a_python_error_gives_the_users_line():
    def step(frame):
        return np.ones((2, 2)).reshape(2, 2 + frame)

    view = kb.live(step)
    with pytest.raises(ValueError):
        view.snapshot()
    assert "ValueError: cannot reshape" in view.stats.error
    assert "return np.ones((2, 2))" in view.stats.error


def test_a_view_keeps_its_device(backend):
    devices = []
    view = kb.live(lambda: devices.append(kb.device()) or kb.zeros((1, 1)))
    with kb.use("debug"):
        view.snapshot()
    worker = threading.Thread(target=view.snapshot)
    worker.start()
    worker.join()
    assert devices == [backend] * 3


def test_closing_gives_back_the_memory(backend):
    gc.collect()
    before = backend.memory()[:2]
    view = kb.live(ramp, size=(9, 5), accumulate=True)
    picture = view.snapshot()
    view.close()
    view.close()
    assert backend.memory()[:2] == before
    assert_close(picture, ramp_by_numpy())
    for use in (view.snapshot, view.play, view.step, view.set):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_a_reset_closes_the_view(backend):
    view = kb.live(ramp, size=(9, 5))
    backend.reset()
    assert view.closed


def test_recording_steps_through_time(tmp_path):
    from PIL import Image as Pillow

    view = paused(lambda time: np.full((2, 2), time))
    with Pillow.open(view.record(tmp_path / "a.png", 1, fps=5)) as file:
        levels = [file.seek(n) or file.convert("RGB").getpixel((0, 0))[0] for n in range(5)]
    assert levels == [0, 51, 102, 153, 204] and not view.stats.playing


@kb.kernel
def no_picture(x: Array[f32]):
    pass


@kb.kernel
def needs(image: Image, table: Array[i32]):
    pass


@kb.kernel
def wrong_mouse(image: Image, mouse: vec2):
    pass


@pytest.mark.parametrize(
    ("source", "options", "error", "phrase"),
    [
        (ramp, {"size": (0, 4)}, ValueError, "0 × 4"),
        (ramp, {"size": (10**5, 10**5)}, ValueError, "16,384"),
        (ramp, {"size": (8192, 8192)}, ValueError, "in all"),
        (ramp, {"size": (1.5, 4)}, TypeError, r"\(w, h\)"),
        (ramp, {"size": 64}, TypeError, r"\(w, h\)"),
        (ramp, {"gian": 1}, TypeError, "no parameter `gian`"),
        (ramp, {"gain": 9}, ValueError, "from 0.0 to 4.0"),
        (ramp, {"cmap": "viridis"}, ValueError, "`cmap` colours"),
        (ramp, {"cmap": "jet"}, ValueError, "no colour map"),
        (ramp, {"image": np.zeros((2, 3, 4)), "size": (2, 3)}, ValueError, r"size is \(2, 3\)"),
        (no_picture, {"x": [1.0]}, TypeError, "image: Image"),
        (needs, {}, TypeError, "needs an argument `table`"),
        (needs, {"table": [0.5]}, TypeError, "without rounding"),
        (wrong_mouse, {}, TypeError, "kb.Mouse"),
        (np.zeros((2, 2)), {}, TypeError, "kb.show"),
        (lambda: None, {}, TypeError, "returned nothing"),
        (lambda: "text", {}, TypeError, "real numbers"),
        (lambda: np.zeros(5), {}, ValueError, "reshape"),
        (lambda: np.zeros((0, 5)), {}, ValueError, "no pixels"),
        (lambda: np.zeros((1, 20000)), {}, ValueError, "16,384"),
        (lambda camera: 0, {"camera": kb.Camera(position=(0, 3, 0))}, ValueError, "`up`"),
    ],
)
def test_bad_input(source, options, error, phrase):
    with pytest.raises(error, match=phrase):
        kb.live(source, **options)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: kb.slider(5, 0, 1), ValueError),
        (lambda: kb.slider(0, 0, 0), ValueError),
        (lambda: kb.slider(0, 0, math.inf), ValueError),
        (lambda: kb.slider(math.nan, 0, 1), ValueError),
        (lambda: kb.slider("1", 0, 2), TypeError),
        (lambda: kb.slider(1, 0, 2, step=0), ValueError),
        (lambda: kb.color("blurple"), ValueError),
        (lambda: kb.color(255, 128, 0), ValueError),
        (lambda: kb.color(1, 0), TypeError),
        (lambda: kb.live(ramp, size=(1, 1)).set(gain=math.nan), ValueError),
        (lambda: kb.live(ramp, size=(1, 1)).set(flip=1), TypeError),
        (lambda: kb.live(ramp, size=(1, 1)).set(other=1), ValueError),
    ],
)
def test_bad_controls(make, error):
    with pytest.raises(error):
        make()


def test_every_view_of_a_name_follows_it_unless_it_is_reused(run_source):
    names = run_source("""
        def draw(): return np.full((1, 1), 0.2)
        views = [kb.live(draw), kb.live(draw)]
    """)
    run_source("def draw(): return np.full((1, 1), 0.4)")
    assert [view.snapshot()[0, 0, 0] for view in names["views"]] == [102, 102]
    run_source("def draw(): return np.ones((1, 1))\nkb.live(draw).close()")
    assert [view.snapshot()[0, 0, 0] for view in names["views"]] == [102, 102]
    for view in names["views"]:
        view.close()


def test_a_function_sees_the_constants_that_it_sets_and_the_helpers_that_change(run_source):
    view = run_source("""
        image = kb.zeros((1, 1))
        def base(): return 0.0

        @kb.kernel
        def fill(image):
            image[index()] = LEVEL

        def draw(level=kb.slider(0.2, 0, 1)):
            global LEVEL
            LEVEL = base() + level
            fill[image](image)
            return image

        view = kb.live(draw, accumulate=True)
        view.pause()
    """)["view"]
    view.set(level=0.4)
    assert view.snapshot()[0, 0, 0] == 102
    run_source("def base(): return 0.4")
    assert view.snapshot()[0, 0, 0] == 204
    assert view.snapshot()[0, 0, 0] == 204 and view.stats.frames == 3
    view.close()


def test_the_callers_own_fault_is_not_the_views(backend):
    @kb.kernel
    def overrun(a: Array[f32]):
        a[index() + 1] = 0

    view = kb.live(count, size=(1, 1))
    overrun[1](kb.zeros(1))
    with pytest.raises(IndexError, match="overrun"):
        view.snapshot()
    assert view.stats.playing and view.stats.error is None


def test_a_restart_uploads_the_frame_again():
    view = paused(count, image=np.full((1, 1, 4), 0.2))
    view.step()
    view.restart()
    assert view.snapshot()[0, 0, 0] == 52


def test_recordings_follow_on_from_each_other(tmp_path):
    seen = []
    view = kb.live(lambda time: seen.append(time) or np.zeros((2, 2)))
    view.record(tmp_path / "a.gif", 0.2, fps=10)
    view.record(tmp_path / "b.gif", 0.2, fps=10)
    assert seen == pytest.approx([0, 0, 0.1, 0.2, 0.3])
