"""`kb.load_image` and `kb.save_image`."""

import numpy as np
import OpenEXR
import pytest
from PIL import Image

import kernelbook as kb
from kernelbook.render._image_files import read_pixels
from tests.raytrace.file_samples import ASSETS, needs_assets, written

pytestmark = pytest.mark.filterwarnings("error")
RADIANCE = np.random.default_rng(0).exponential(2, (3, 5, 3)).astype(np.float32)
OCTETS = np.arange(256, dtype=np.uint8).reshape(8, 8, 4)
HDR = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n"
ONE, TWO = bytes([128, 64, 0, 129]), bytes([128, 64, 0, 130])


@pytest.mark.parametrize(
    "row",
    [
        ONE * 6 + TWO * 2,
        ONE + b"\1\1\1\5" + TWO + b"\1\1\1\1",
        bytes([2, 2, 0, 8, 136, 128, 136, 64, 136, 0, 134, 129, 2, 130, 130]),
    ],
)
def test_each_encoding_of_rgbe(tmp_path, row):
    image = kb.load_image(written(tmp_path, "a.hdr", HDR + b"-Y 2 +X 8\n" + row + bytes(32)))
    assert image.tolist() == [[[1, 0.5, 0]] * 6 + [[2, 1, 0]] * 2, [[0, 0, 0]] * 8]


@pytest.mark.parametrize(
    ("size", "reds"),
    [(b"+Y 2 +X 1", [[2], [1]]), (b"-Y 1 -X 2", [[2, 1]]), (b"+X 2 -Y 1", [[1, 2]])],
)
def test_each_orientation_of_rgbe(tmp_path, size, reds):
    path = written(tmp_path, "a.hdr", HDR + size + b"\n" + ONE + TWO)
    assert kb.load_image(path)[..., 0].tolist() == reds


@pytest.mark.parametrize(("scale", "dtype"), [(b"-1.0", "<f4"), (b"1", ">f4")])
def test_pfm_starts_at_the_bottom(tmp_path, scale, dtype):
    data = b"PF\n5 3\n%b\n%b" % (scale, RADIANCE[::-1].astype(dtype).tobytes())
    assert (kb.load_image(written(tmp_path, "a.pfm", data)) == RADIANCE).all()


@needs_assets
def test_public_pictures():
    reference = kb.load_image(ASSETS / "pbrt/cornell-box/TungstenRender.exr")
    means = reference.mean(axis=(0, 1), dtype=float)
    np.testing.assert_allclose(means, (0.1963, 0.1275, 0.0360), atol=1e-4)
    venice = kb.load_image(ASSETS / "envmap/venice.hdr")
    assert venice.shape == (512, 1024, 3)
    np.testing.assert_allclose(
        venice.mean(axis=(0, 1), dtype=float), (0.35634, 0.59883, 1.26678), rtol=1e-4
    )  # By Mitsuba.


def test_ordinary_pictures_are_srgb(tmp_path):
    Image.fromarray(np.uint8([[0, 188, 255]])).convert("P").save(tmp_path / "a.png")
    Image.fromarray(np.uint16([[0, 188 * 257, 65535]])).save(tmp_path / "b.png")
    for name in ("a.png", "b.png"):
        image = kb.load_image(tmp_path / name)
        assert (image.shape, image.dtype) == ((1, 3, 3), np.float32)
        np.testing.assert_allclose(image[0, :, 1], (0, 0.503, 1), atol=1e-3)
    Image.fromarray(OCTETS).save(tmp_path / "misnamed.jpg", "TGA")
    assert (read_pixels(tmp_path / "misnamed.jpg") == OCTETS).all()


def test_exr_keeps_every_bit(tmp_path):
    path = kb.save_image(tmp_path / "é.exr", RADIANCE[:, ::-1], exposure=1)
    assert (OpenEXR.File(str(path)).channels()["RGB"].pixels == 2 * RADIANCE[:, ::-1]).all()
    assert (kb.load_image(path) == 2 * RADIANCE[:, ::-1]).all()
    depth = np.float32([[1, np.inf]])
    assert read_pixels(kb.save_image(path, depth)).tolist() == depth.tolist()


def test_exr_with_layers_of_halves(tmp_path):
    halves = RADIANCE.astype(np.float16)
    channels = {f"View.Combined.{name}": halves[..., n].copy() for n, name in enumerate("RGB")}
    channels |= {f"View.Albedo.{name}": np.zeros((3, 5), "f") for name in "RGB"}
    OpenEXR.File({}, channels).write(str(tmp_path / "a.exr"))
    assert (kb.load_image(tmp_path / "a.exr") == halves).all()


def test_png_is_srgb(tmp_path):
    def saved(image, **options):
        with Image.open(kb.save_image(tmp_path / "a.png", image, **options)) as picture:
            return np.array(picture).tolist()

    assert saved([[-1, 0.001, 0.5, 1, np.inf]]) == [[0, 3, 188, 255, 255]]
    assert saved([[0.125]], exposure=2) == [[188]]
    assert saved(OCTETS) == OCTETS.tolist()
    assert saved([[0.0, 1, 2]], tonemap=True) == [[0, 232, 245]]
    with pytest.warns(UserWarning, match="1 pixels are NaN"):
        assert saved([[np.nan, 1]]) == [[0, 255]]


def test_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    path = written(tmp_path, "a.png", "earlier")
    for name, image, options, cause in [
        ("a.png", np.zeros((2, 2, 2)), {}, "shape"),
        ("a.png", RADIANCE, {"exposure": np.nan}, "exposure"),
        ("a.exr", RADIANCE, {"tonemap": True}, "linear"),
        ("a.jpg", RADIANCE, {}, r"\.png or \.exr"),
        ("absent/a.png", RADIANCE, {}, "no folder"),
    ]:
        with pytest.raises((ValueError, FileNotFoundError), match=cause):
            kb.save_image(tmp_path / name, image, **options)

    def fill_the_disk(self, partial, format):
        partial.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", fill_the_disk)
    with pytest.raises(OSError, match=r"a\.png: No space"):
        kb.save_image(path, RADIANCE)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_damaged_pictures_are_named(tmp_path):
    whole = [kb.save_image(tmp_path / name, RADIANCE).read_bytes() for name in ("a.png", "a.exr")]
    whole += [
        HDR + b"-Y 1 +X 8\n" + bytes([2, 2, 0, 8, *[8, *range(8)] * 4]),
        b"Pf 4 4 1\n" + bytes(64),
    ]
    damaged = [data[: len(data) * tenths // 10] for data in whole for tenths in range(8)]
    damaged += [HDR + b"-Y 99999 +X 99999\n", HDR.replace(b"rgbe", b"xyze"), b"<html>"]
    for data in damaged:
        with pytest.raises(ValueError, match=r"broken\.hdr"):
            kb.load_image(written(tmp_path, "broken.hdr", data))
