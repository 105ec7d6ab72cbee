"""A view's threads, against a screen that records what it is told."""

import io
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import kernelbook as kb
from kernelbook import Array, Image, f32, i32, vec4
from kernelbook.lang import atomic_add, index

PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def stays(read, seconds=0.4):
    """A slow machine can only make this pass when it should not; never the reverse."""
    before = read()
    time.sleep(seconds)
    return read() == before


class Recorder:
    def __init__(self, view, acknowledges=True):
        self.view, self.player, self.acknowledges = view, view._player, acknowledges
        self.pictures, self.status, self.still = [], None, None
        self.player.attach(self)
        self.player.watch(True)

    def describe(self, description, values):
        self.description = description

    def show(self, picture, status):
        self.pictures.append(picture)
        self.status = status
        if self.acknowledges:
            self.player.painted(picture.number)

    def update(self, status):
        self.status = status

    def close(self):
        self.still = self.player.still()

    def decoded(self):
        from PIL import Image as Pillow

        return np.asarray(Pillow.open(io.BytesIO(self.pictures[-1].data)))

    def shows_exactly(self, level):
        return self.pictures[-1:] and self.is_lossless() and (self.decoded() == level).all()

    def is_lossless(self):
        return self.pictures[-1].mime == "image/png"


@pytest.fixture
def watch():
    views, threads = [], set(threading.enumerate())

    def start(source, acknowledges=True, **options):
        views.append(kb.live(source, **options))
        return Recorder(views[-1], acknowledges)

    yield start
    for view in views:
        view.close()
    left = {thread.name for thread in set(threading.enumerate()) - threads}
    assert not left & {"kernelbook view", "kernelbook encoder"}


@kb.kernel
def flat(image: Image, level: f32 = kb.slider(0.2, 0, 1)):
    image[index()] = vec4(level)


@kb.kernel
def flicker(image: Image, frame: i32):
    image[index()] = vec4(frame % 16 / 15)


def test_a_still_view_sends_a_jpeg_then_a_png_then_rests(backend, watch):
    screen = watch(flat, size=(8, 8))
    until(lambda: screen.shows_exactly(51))
    assert [picture.mime for picture in screen.pictures] == ["image/jpeg", "image/png"]
    assert stays(lambda: screen.view.stats.frames) and screen.view.stats.frames == 1
    screen.player.set_control("level", 0.8)
    until(lambda: screen.shows_exactly(204))
    screen.view.close()
    assert screen.still.size == (8, 8)


def test_pictures_are_whole_and_in_order(backend, watch):
    screen = watch(flicker, size=(16, 16))
    until(lambda: len(screen.pictures) > 40)
    screen.view.pause()
    until(screen.is_lossless)
    assert (screen.decoded() == 17 * (screen.status.frame % 16)).all()
    for picture in screen.pictures[:40]:
        screen.pictures.append(picture)
        assert np.ptp(screen.decoded()) <= 2
    assert stays(lambda: screen.view.stats.frames)


def test_nothing_is_rendered_for_a_screen_that_is_behind_or_hidden(watch):
    screen = watch(flicker, size=(8, 8), acknowledges=False)
    until(lambda: screen.pictures)
    time.sleep(0.5)
    assert screen.view.stats.frames <= 5
    screen.acknowledges = True
    screen.player.watch(True)
    until(lambda: screen.view.stats.frames > 20)
    screen.player.watch(False)
    screen.player.finish_frame()
    frames = screen.view.stats.frames
    time.sleep(0.3)
    assert screen.view.stats.frames <= frames + 1


def test_a_function_that_repeats_itself_is_not_sent_again(watch):
    image = np.full((4, 4), 0.2)
    screen = watch(lambda: image)
    until(lambda: screen.shows_exactly(51))
    assert stays(lambda: len(screen.pictures))
    image[:] = 1
    until(lambda: screen.shows_exactly(255))


def test_a_slow_link_gets_fewer_pixels_and_then_all(backend, watch):
    stripes = np.zeros((5, 6), np.float32)
    stripes[:, ::2] = 1
    view = kb.live(lambda: stripes)
    view.pause()
    with view._player.on_this_thread():
        assert view._player._advance(shrink=2).pixels()[..., 0].tolist() == [[128] * 3] * 3
    assert (view.snapshot()[..., 0] == 255 * stripes).all()


def test_the_probe_gives_the_real_value(backend, watch):
    field = kb.array(np.array([[1.5, np.nan], [-7e20, 4]]))
    screen = watch(lambda: field, cmap="magma")
    for x, y, expected in [(0, 1, "-7e+20"), (1, 0, "nan")]:
        screen.player.hover(x + 0.5, y + 0.5)
        until(lambda: screen.status.probe and screen.status.probe.values == (expected,))  # noqa: B023
    screen.player.hover(9, 9)
    until(lambda: screen.status.probe is None)


def test_prints_go_to_the_screen(backend, watch, capsys):
    @kb.kernel
    def chatty(image: Image, frame):
        print("frame", frame)

    screen = watch(chatty, size=(20, 1))
    until(lambda: screen.status.printed)
    assert screen.status.printed.endswith("dropped]")
    assert capsys.readouterr().out == "frame 0\n" * 20


def test_an_error_in_the_stream_pauses_it_until_it_is_mended(watch):
    screen = watch(lambda n=kb.slider(1, 0, 2): np.full((1, 1), 1 / n))
    screen.player.set_control("n", 0)
    until(lambda: screen.status.error)
    assert "ZeroDivisionError" in screen.status.error and not screen.status.playing
    assert stays(lambda: screen.view.stats.frames)
    screen.player.set_control("n", 2)
    until(lambda: screen.shows_exactly(128) and screen.status.playing)


@pytest.mark.large
@pytest.mark.parametrize("end", ["close", "restart"])
def test_an_endless_frame_can_be_ended(backend, watch, end):
    if backend.backend not in ("cpu", "cuda", "hip"):
        pytest.skip("a loop budget ends it")
    entered = threading.Event()

    @kb.kernel
    def spin(a: Array[i32]):
        while atomic_add(a, 0, 0) == 0:
            pass

    def step(frame):
        if frame and not entered.is_set():
            entered.set()
            while True:
                spin[1](kb.zeros(1, i32))
        return np.zeros((1, 1))

    screen = watch(step)
    assert entered.wait(PATIENCE)
    getattr(screen.view, end)()
    assert screen.view.closed == (end == "close")
    assert (kb.live(flat, size=(1, 1)).snapshot() == 51).all()


def test_a_function_may_close_its_own_view(watch):
    screens = []
    screens.append(watch(lambda: (screens and screens[0].view.close(), np.zeros((1, 1)))[1]))
    until(lambda: screens[0].view.closed)
    until(lambda: not any(t.name == "kernelbook view" for t in threading.enumerate()))


def test_an_unchanging_function_comes_to_rest_on_a_slow_link():
    class Slow:
        shrink, quality = 2, 50

        def __getattr__(self, name):
            return lambda *_, **__: 0

    with kb.live(lambda: np.full((8, 8), 0.2)) as view:
        view._player._link = Slow()
        screen = Recorder(view)
        until(lambda: screen.shows_exactly(51))
        assert stays(lambda: len(screen.pictures)) and screen.decoded().shape[:2] == (8, 8)


def test_a_functions_prints_go_to_the_screen_too(watch, capsys):
    screen = watch(lambda frame: print("frame", min(frame, 1)) or np.full((1, 1), frame % 2))
    until(lambda: screen.status.printed == "frame 1")
    print("mine")
    assert capsys.readouterr().out == "frame 0\nmine\n"


def test_python_can_be_traced_after_a_frame_was_interrupted():
    script = """
import sys, threading, time
from kernelbook.display._workers import RenderThread

busy = threading.Event()

def serve(thread):
    try:
        with thread.interruptible():
            busy.set()
            while True:
                time.sleep(0.001)
    except KeyboardInterrupt:
        thread.recover()

thread = RenderThread(serve)
busy.wait()
thread.interrupt(if_busy_for=0)
thread.close(10)
events = []
sys.settrace(lambda frame, event, _: events.append(event))
(lambda: 0)()
sys.settrace(None)
print(events)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30)
    assert ran.stdout == "['call']\n", ran.stderr
