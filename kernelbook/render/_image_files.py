"""`kb.load_image` and `kb.save_image`, and the pixels of textures."""

from __future__ import annotations

import io
import math
import numbers
import os
import shutil
import struct
import uuid
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.display._pixels import picture_in
from kernelbook.raytrace._file_access import BadFile, contents, existing_file
from kernelbook.render._file_radiance import check_size, pfm_pixels, rgbe_pixels
from kernelbook.render._texture import linear_from_srgb
from kernelbook.runtime._warnings import warn

Pixels = NDArray[Any]
# Not all that Pillow knows: some of those start other programs.
_ORDINARY = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "DDS", "TGA")
_EXR_MAGIC = b"v/1\x01"
_MOST_STOPS = 100


def load_image(path: str | os.PathLike[str]) -> NDArray[np.float32]:
    """A picture as linear `(h, w, 3)` float32. Those of 8 and 16 bits are taken to be sRGB."""
    pixels = read_pixels(path)
    colours = pixels[..., None].repeat(3, axis=2) if pixels.ndim == 2 else pixels[..., :3]
    return np.ascontiguousarray(_linear(colours), np.float32)


def read_pixels(path: str | os.PathLike[str]) -> Pixels:
    """uint8, uint16 or float32 as stored, of shape (h, w), (h, w, 3) or (h, w, 4)."""
    file = existing_file(path)
    with file.open("rb") as stream:
        is_exr = stream.read(len(_EXR_MAGIC)) == _EXR_MAGIC
    return _exr_pixels(file) if is_exr else decoded_pixels(contents(file), file)


def decoded_pixels(data: bytes, path: Path) -> Pixels:
    """The bytes tell the format, which cannot be EXR. `path` is for messages."""
    if data.startswith(b"#?"):
        return rgbe_pixels(data, path)
    if data.startswith((b"PF", b"Pf")):
        return pfm_pixels(data, path)
    return _ordinary_pixels(data, path)


def _ordinary_pixels(data: bytes, path: Path) -> Pixels:
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(io.BytesIO(data), formats=_ORDINARY)
        check_size(*picture.size, path)
        if picture.mode == "F":
            return np.array(picture, np.float32)
        if picture.mode.startswith("I"):
            return np.array(picture).clip(0, 65535).astype(np.uint16)
        opaque = "L" if picture.mode in ("1", "L") else "RGB"
        return np.array(picture.convert("RGBA" if picture.has_transparency_data else opaque))
    except BadFile:
        raise
    except UnidentifiedImageError:
        formats = ", ".join(("EXR", "HDR", "PFM", *_ORDINARY))
        raise BadFile(path, f"it is cut off, or in none of the formats {formats}") from None
    except Image.DecompressionBombError as error:
        raise BadFile(
            path, f"it is larger than PIL.Image.MAX_IMAGE_PIXELS allows ({error})"
        ) from None
    except (EOFError, OSError, RuntimeError, SyntaxError, ValueError, struct.error) as error:
        raise BadFile(path, f"it is cut off or damaged ({error})") from None


def _exr_pixels(path: Path) -> Pixels:
    import OpenEXR

    try:
        header = OpenEXR.File(str(path), header_only=True).header()
        low, high = np.array(header["dataWindow"], np.int64)
        width, height = (high - low + 1).tolist()
        check_size(width, height, path)
        channels = OpenEXR.File(str(path), separate_channels=True).channels()
    except BadFile:
        raise
    except (RuntimeError, ValueError) as error:
        raise BadFile(path, f"it is cut off or damaged ({error})") from None
    planes = [channels[name].pixels for name in _colour_channels(list(channels), path)]
    if any(plane.shape != (height, width) or plane.dtype.kind == "O" for plane in planes):
        raise BadFile(path, "deep and subsampled EXR files are not supported")
    return np.asarray(np.stack(planes, axis=2) if len(planes) > 1 else planes[0], np.float32)


def _colour_channels(names: list[str], path: Path) -> list[str]:
    layers = {name[:-1] for name in names if name == "R" or name.endswith(".R")}
    # Blender calls the picture itself "Combined".
    for layer in sorted(layers, key=lambda layer: (layer != "", "Combined" not in layer, layer)):
        if {layer + "G", layer + "B"} <= set(names):
            return [layer + letter for letter in "RGBA" if layer + letter in names]
    if set(names) == {"Y", "A"}:
        return [*"YYYA"]
    if len(names) != 1:
        raise BadFile(path, f"it needs one channel, or R, G and B, but has {', '.join(names)}")
    return names


def _linear(pixels: Pixels) -> Pixels:
    if pixels.dtype not in (np.uint8, np.uint16):
        return pixels
    levels = np.linspace(0, 1, np.iinfo(pixels.dtype).max + 1)
    linear: Pixels = linear_from_srgb(levels).astype(np.float32)[pixels]
    return linear


def save_image(
    path: str | os.PathLike[str], image: Any, *, exposure: float = 0.0, tonemap: bool = False
) -> Path:
    """Writes a linear image to a PNG file, as 8-bit sRGB, or to an EXR file, as float32.

    `exposure` is in stops. `tonemap` rolls highlights off as `kb.show`'s does, where a PNG file
    would clip them. A uint8 or uint16 image is taken to be sRGB.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save_image needs a file name first, not {type(path).__name__}")
    target = Path(path).expanduser()
    suffix = target.suffix.lower()
    if suffix not in (".png", ".exr"):
        raise ValueError(f"cannot tell the format of {target.name!r}; end it with .png or .exr")
    if not (isinstance(exposure, numbers.Real) and abs(float(exposure)) <= _MOST_STOPS):
        raise ValueError(f"`exposure` is -{_MOST_STOPS} to {_MOST_STOPS} stops, not {exposure!r}")
    if tonemap and suffix == ".exr":
        raise ValueError("an EXR file holds linear values; for `tonemap`, save a PNG file")
    pixels = _exposed(image, exposure)
    if suffix == ".png":
        _replace(target, lambda partial: _write_png(partial, pixels, tonemap, target))
    else:
        _replace(target, lambda partial: _write_exr(partial, pixels))
    return target


def _exposed(image: Any, stops: float) -> NDArray[np.float32]:
    """Linear, of shape (h, w, channels)."""
    given = np.asarray(picture_in(image))
    pixels = given[..., None] if given.ndim == 2 else given
    is_picture = pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4) and pixels.size
    if not is_picture or not (pixels.dtype.kind in "bf" or pixels.dtype in (np.uint8, np.uint16)):
        raise ValueError(
            "an image is floats, uint8 or uint16, of shape (h, w), (h, w, 3) or (h, w, 4), not "
            f"{given.dtype} of shape {given.shape}"
        )
    with np.errstate(over="ignore"):
        linear = np.array(_linear(pixels), np.float32, order="C")
        linear[..., :3] *= math.pow(2, stops)
    if pixels.dtype.kind == "u":
        linear[..., 3:] = pixels[..., 3:] / np.iinfo(pixels.dtype).max
    return linear


def _write_png(partial: Path, pixels: NDArray[np.float32], tonemap: bool, target: Path) -> None:
    from PIL import Image

    from kernelbook.display._pixels import tone_mapped

    if missing := np.isnan(pixels).any(axis=2).sum():
        warn(f"{target}: {missing:,} pixels are NaN, and are saved as black")
    levels = np.fmax(pixels, 0)
    colours = levels[..., :3]
    curve = 1.055 * colours ** (1 / 2.4) - 0.055
    colours[:] = (
        tone_mapped(colours) if tonemap else np.where(colours <= 0.0031308, 12.92 * colours, curve)
    )
    octets = (np.minimum(levels, 1) * 255 + 0.5).astype(np.uint8)
    Image.fromarray(octets[..., 0] if octets.shape[2] == 1 else octets).save(partial, "PNG")


def _write_exr(partial: Path, pixels: NDArray[np.float32]) -> None:
    import OpenEXR

    names = "Y" if pixels.shape[2] == 1 else "RGBA"[: pixels.shape[2]]
    channels = {name: pixels[..., place].copy() for place, name in enumerate(names)}
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    try:
        OpenEXR.File(header, channels).write(str(partial))
    except RuntimeError as error:
        raise OSError(str(error)) from None


def _replace(target: Path, write: Callable[[Path], object]) -> None:
    """An earlier file stays whole if the writing fails."""
    real = target.resolve()  # A link stays a link.
    if not real.parent.is_dir():
        raise FileNotFoundError(f"cannot save {target}: there is no folder {target.parent}")
    if real.exists() and not real.is_file():
        raise ValueError(f"cannot save {target}: it exists, and is not a file")
    partial = real.with_name(f".kernelbook-{uuid.uuid4().hex}.partial")
    try:
        partial.touch()
        write(partial)
        if real.exists():
            shutil.copymode(real, partial)
        partial.replace(real)
    except OSError as error:
        raise type(error)(f"cannot save {target}: {error.strerror or error}") from None
    finally:
        if partial.exists():
            partial.unlink()


for _public in (load_image, save_image):
    _public.__module__ = "kernelbook"
