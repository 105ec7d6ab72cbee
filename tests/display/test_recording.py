"""Recordings, judged by what Pillow and PyAV read back."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from kernelbook.display._recording import record

if not os.environ.get("CI"):
    pytest.importorskip("PIL")
    pytest.importorskip("tqdm")
from PIL import Image, ImageSequence


@pytest.fixture(params=[".gif", ".png", ".mp4"])
def path(request, tmp_path):
    if request.param == ".mp4" and not os.environ.get("CI"):
        pytest.importorskip("av")
    return tmp_path / f"clip{request.param}"


def flat(time, size=(32, 24)):
    """One colour that tells the time, with an alpha that must be ignored."""
    return np.full((size[1], size[0], 4), (round(200 * time) % 256, 180, 40, 7), np.uint8)


def gradient(time):
    v, u = np.mgrid[0:1:240j, 0:1:320j]
    return np.uint8(255 * np.stack([u, v, (1 - u) * (1 - v), u], axis=-1) + 0.5)


def never(time):
    pytest.fail("a frame was rendered")


def read(path):
    """The frames, and for how many seconds each shows."""
    if path.suffix == ".mp4":
        import av

        with av.open(path) as container:
            stream = container.streams.video[0]
            frames = list(container.decode(stream))
            ends = [*(frame.time for frame in frames), float(stream.duration * stream.time_base)]
        return np.int32([frame.to_ndarray(format="rgb24") for frame in frames]), np.diff(ends)
    with Image.open(path) as image:
        assert image.info["loop"] == 0
        frames = [
            (np.array(frame.convert("RGBA")), frame.info["duration"] / 1000)
            for frame in ImageSequence.Iterator(image)
        ]
    pixels = np.int32([pixels for pixels, _ in frames])
    assert (pixels[..., 3] == 255).all()
    return pixels[..., :3], np.array([seconds for _, seconds in frames])


def test_frames_come_back_in_order(path):
    assert record(str(path), 1, 10, flat) == path
    frames, _ = read(path)
    expected = np.array([flat(number / 10)[..., :3] for number in range(10)])
    assert frames.shape == expected.shape
    assert np.abs(frames - expected).max() <= (4 if path.suffix == ".mp4" else 0)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(("seconds", "fps"), [(2, 30), (1, 60), (1, 240), (20, 0.1), (3, 23.976)])
def test_it_lasts_as_long_as_asked(path, seconds, fps):
    times = []
    record(path, seconds, fps, lambda time: times.append(time) or flat(time))
    assert times == pytest.approx(np.arange(round(seconds * fps)) / fps)
    _, delays = read(path)
    assert delays.sum() == pytest.approx(seconds, abs=0.006)
    if path.suffix != ".mp4":
        assert delays.min() > 0.0105  # Or browsers slow it down.


def test_frames_left_out_are_spread_evenly(tmp_path):
    frames, _ = read(record(tmp_path / "fast.gif", 1, 200, flat))
    assert frames[:, 0, 0, 0].tolist() == list(range(0, 200, 4))


def test_an_instant_is_one_frame(path):
    assert len(read(record(path, 1e-9, 30, flat))[0]) == 1


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (33, 17), (301, 1)])
def test_odd_and_tiny_sizes(path, size):
    frames, _ = read(record(path, 0.1, 30, lambda time: flat(1, size)))
    width, height = (side + side % 2 * (path.suffix == ".mp4") for side in size)
    assert frames.shape == (3, height, width, 3)
    assert np.abs(frames - (200, 180, 40)).max() <= 4


@pytest.mark.parametrize("name", ["a.APNG", "a.Png"])
def test_png_is_lossless(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (2, 200, 300, 4), np.uint8)
    frames, _ = read(record(tmp_path / name, 2, 1, lambda time: noise[int(time)]))
    assert np.array_equal(frames, noise[..., :3])


def test_gif_keeps_256_colours_exactly(tmp_path):
    level = np.arange(256, dtype=np.uint8)
    ramp = np.stack([level, level // 3, 255 - level, level], axis=-1).reshape(16, 16, 4)
    frames, _ = read(record(tmp_path / "a.gif", 1, 1, lambda time: ramp))
    assert np.array_equal(frames[0], ramp[..., :3])


def test_a_gradient_has_no_bands(path):
    frames, _ = read(record(path, 1, 1, gradient))
    error = frames[0] - gradient(0)[..., :3]
    as_the_eye_blurs_it = error.reshape(60, 4, 80, 4, 3).mean((1, 3))
    assert np.abs(as_the_eye_blurs_it).mean() < (1.5 if path.suffix == ".mp4" else 1)


@pytest.mark.parametrize("path", [".mp4"], indirect=True)
def test_mp4_is_what_browsers_play(path):
    import av

    record(path, 0.2, 30, gradient)
    with av.open(path) as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.name, decoder.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_mp4_without_pyav_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"needs PyAV.*python run\.py setup video"):
        record(tmp_path / "a.mp4", 1, 30, never)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "seconds", "fps", "error", "message"),
    [
        ("a.avi", 1, 30, ValueError, r"'a\.avi'.*\.gif, \.png, \.apng, \.mp4"),
        ("gif", 1, 30, ValueError, "cannot tell the format"),
        ("missing/a.gif", 1, 30, FileNotFoundError, "there is no folder"),
        ("", 1, 30, ValueError, "is not a file"),
        ("a.gif", 0, 30, ValueError, "seconds must be more than 0"),
        ("a.gif", np.nan, 30, ValueError, "seconds must be more than 0"),
        ("a.gif", np.inf, 30, ValueError, "216,000 frames"),
        ("a.gif", 10**400, 30, ValueError, "216,000 frames"),
        ("a.gif", "2", 30, TypeError, "seconds must be a number"),
        ("a.gif", 1, True, TypeError, "fps must be a number"),
        ("a.gif", 1, 0, ValueError, "fps must be from"),
        ("a.gif", 1, np.nan, ValueError, "fps must be from"),
        ("a.gif", 1, 1e6, ValueError, "fps must be from"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_arguments_fail_before_any_frame(tmp_path, name, seconds, fps, error, message):
    with pytest.raises(error, match=message):
        record(tmp_path / name, seconds, fps, never)
    assert not list(tmp_path.iterdir())


def test_the_path_comes_first():
    with pytest.raises(TypeError, match="file name"):
        record(3, "a.gif", 30, never)


def interrupted(time):
    if time > 2.5:
        raise KeyboardInterrupt
    return flat(time)


def growing(time):
    return flat(time, (32, 24) if time < 0.1 else (40, 24))


@pytest.mark.parametrize(
    ("render", "error", "message"),
    [
        (interrupted, KeyboardInterrupt, None),
        (lambda time: 1 / 0, ZeroDivisionError, None),
        (growing, ValueError, "frame 3 has 40 × 24 pixels, but the recording began with 32 × 24"),
    ],
)
def test_a_failure_leaves_the_old_file(path, render, error, message):
    path.write_bytes(b"precious")
    with pytest.raises(error, match=message):
        record(path, 3, 30, render)
    assert path.read_bytes() == b"precious"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and modes")
def test_it_replaces_a_file_as_writing_to_it_would(tmp_path):
    real, link = tmp_path / "real.gif", tmp_path / "link.gif"
    real.touch(0o600)
    link.symlink_to(real)
    record(link, 1, 2, flat)
    assert link.is_symlink() and len(read(real)[0]) == 2
    assert real.stat().st_mode & 0o777 == 0o600


def test_memory_does_not_grow_with_the_length(path):
    noise = np.random.default_rng(0).integers(0, 6, (96, 128, 4), np.uint8) * 50
    held = []

    def render(time):
        held.append(tracemalloc.get_traced_memory()[0])
        return noise.copy()

    record(path, 1, 1, lambda time: noise)  # Imports are slow while they are traced.
    tracemalloc.start()
    try:
        record(path, 4, 30, render)
    finally:
        tracemalloc.stop()
    assert max(held) - held[5] < 10 * noise.nbytes


def test_the_progress_bar_is_text_and_leaves_no_thread(tmp_path):
    script = """
import sys, threading
import numpy as np
from kernelbook.display._recording import record
assert not {"tqdm", "av", "PIL"} & set(sys.modules)
record(sys.argv[1], 1, 12, lambda time: np.zeros((4, 4, 4), np.uint8))
assert {each.name for each in threading.enumerate()} <= {"MainThread", "kernelbook compiler"}
assert "ipywidgets" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a.gif"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"a.gif: 100%" in done.stdout and b"12/12" in done.stdout
