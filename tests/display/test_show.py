"""`kb.show`, judged by the PNG that it makes."""

import io
import os
import tempfile

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.display import _show

if not os.environ.get("CI"):
    pytest.importorskip("PIL")
from PIL import Image

MAGENTA = [255, 0, 255]


@pytest.fixture
def shown(monkeypatch):
    stills = []
    monkeypatch.setattr(_show, "viewers", [stills.append])

    def show(*args, **options):
        assert kb.show(*args, **options) is None
        return np.array(Image.open(io.BytesIO(stills.pop().png)))

    return show


@pytest.mark.parametrize(
    ("row", "options", "greys"),
    [
        ([-1, 0.2, 1, 7, np.inf, -np.inf], {}, [0, 51, 255, 255, 255, 0]),
        (np.array([0.2, 0.4], np.float16), {}, [51, 102]),
        (np.array([3, 200], np.uint8), {}, [3, 200]),
        ([True, False], {}, [255, 0]),
        ([10, 20, 60], {}, [0, 51, 255]),
        ([10.0, 20, 60, np.inf], {"cmap": "gray"}, [0, 51, 255, 255]),
        ([10.0, 20, 60], {"cmap": "grey_r"}, [255, 204, 0]),
        ([-1e308, 1e308], {"cmap": "grey"}, [0, 255]),
        ([5.0, 5.0], {"cmap": "grey"}, [0, 0]),
        ([0, 2, 20], {"range": (0, 10)}, [0, 51, 255]),
        ([0, 2, 20], {"range": (10, 0)}, [255, 204, 0]),
    ],
)
def test_grey(shown, row, options, greys):
    assert shown([row], **options).tolist() == [[[grey] * 3 for grey in greys]]


@pytest.mark.parametrize("channels", [3, 4])
def test_colours_survive(shown, channels):
    picture = np.random.default_rng(0).integers(0, 256, (5, 7, channels), np.uint8)
    for given in (picture, picture / 255, picture.astype(int), picture.astype(np.uint16) * 257):
        np.testing.assert_array_equal(shown(given), picture)
    np.testing.assert_array_equal(shown(picture.swapaxes(0, 1)), picture.swapaxes(0, 1))


def test_a_palette_is_looked_up(shown):
    picture = Image.new("RGB", (1, 1), (255, 153, 0)).convert("P")
    assert shown(picture).tolist() == [[[255, 153, 0]]]


def test_a_device_array(shown, backend):
    assert shown(kb.array([[0.0], [1.0]]))[:, 0, 0].tolist() == [0, 255]


def test_colour_maps(shown):
    low, middle, high = shown([[0, 1, 2]], cmap="viridis")[0].tolist()
    assert (low, high) == ([68, 1, 84], [253, 231, 37])
    np.testing.assert_allclose(middle, [33, 145, 140], atol=4)
    red = shown([[0, 1]], cmap=lambda t: np.outer(t, [1, 0, 0, 1]))
    assert red.tolist() == [[[0, 0, 0], [255, 0, 0]]]


def test_tone_mapping_keeps_highlights_apart_and_leaves_alpha(shown):
    radiance = np.array([0, 0.01, 0.18, 1, 2, 4, np.inf])
    picture = shown(np.stack([*[radiance] * 3, np.full(7, 0.2)], axis=1)[None], tonemap=True)
    levels = picture[0, :, 0].astype(int)
    assert (levels[0], levels[-1]) == (0, 255) and (np.diff(levels) > 0).all()
    assert (picture[..., 3] == 51).all()


def test_nan_is_marked_even_when_the_picture_is_reduced(shown):
    assert shown([[np.nan, np.nan]], cmap="magma").tolist() == [[MAGENTA] * 2]
    assert shown([[[0, np.nan, 0, 0]]]).tolist() == [[[*MAGENTA, 255]]]
    wide = np.zeros((6, 6000))
    wide[4, 3001] = np.nan
    picture = shown(wide)
    assert picture.shape == (2, 2000, 3) and picture[1, 1000].tolist() == MAGENTA


@pytest.mark.parametrize(
    ("array", "options", "kind", "words"),
    [
        (np.zeros(4), {}, ValueError, "reshape"),
        (np.zeros((3, 8, 8)), {}, ValueError, "channels last"),
        (np.zeros((0, 8)), {}, ValueError, "no pixels"),
        (np.zeros((2, 2), complex), {}, TypeError, "abs"),
        ("photo.png", {}, TypeError, "not a str"),
        (np.zeros((2, 2, 3)), {"cmap": "magma"}, ValueError, "pick a channel"),
        (np.zeros((2, 2)), {"cmap": "virdis"}, ValueError, "Did you mean 'viridis'"),
        (np.zeros((2, 2)), {"cmap": 3}, TypeError, "must be a name"),
        (np.zeros((2, 2)), {"range": 3}, TypeError, "two numbers"),
        (np.zeros((2, 2)), {"range": (1, 1)}, ValueError, "different"),
    ],
)
def test_mistakes(array, options, kind, words):
    with pytest.raises(kind, match=words):
        kb.show(array, **options)


def test_outside_a_notebook_it_saves_a_file(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    kb.show(np.ones((2, 3)))
    (path,) = tmp_path.iterdir()
    assert str(path) in capsys.readouterr().out
    with Image.open(path) as image:
        assert image.size == (3, 2)
