"""GIF, animated PNG and MP4, written a frame at a time.

Pillow's own animation writers hold every frame in memory, so here it only compresses single frames.
"""

from __future__ import annotations

import io
import itertools
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GIF_LOOP_FOREVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"
_PALETTE_SAMPLES = 10_000


class Clip(NamedTuple):
    frames: Iterator[NDArray[np.uint8]]
    """Each is (h, w, 3), and is rendered when it is asked for."""
    length: int
    fps: Fraction

    def delay(self, number: int, ticks_per_second: int) -> int:
        """How long a frame shows. Rounding its ends, not its length, keeps the total right."""
        ticks = ticks_per_second / self.fps
        return round((number + 1) * ticks) - round(number * ticks)


class Format(NamedTuple):
    write: Callable[[Path, Clip], None]
    highest_fps: int


def _write_gif(path: Path, clip: Clip) -> None:
    from PIL import GifImagePlugin

    with path.open("wb") as file:
        for number, frame in enumerate(clip.frames):
            if number == 0:
                height, width = frame.shape[:2]
                if max(height, width) > 0xFFFF:
                    raise ValueError(
                        f"a GIF cannot hold {width} × {height} pixels. Record to a .png instead."
                    )
                # 0x70: eight bits a primary, and no global palette, as each frame has its own.
                file.write(b"GIF89a" + struct.pack("<HHBBB", width, height, 0x70, 0, 0))
                file.write(_GIF_LOOP_FOREVER)
            milliseconds = 10 * clip.delay(number, 100)
            blocks = GifImagePlugin.getdata(
                _in_256_colours(frame), duration=milliseconds, include_color_table=True
            )
            file.writelines(blocks)
            blocks.clear()  # A class holds this list, until the next full garbage collection.
        file.write(b";")


def _in_256_colours(frame: NDArray[np.uint8]) -> Image:
    from PIL import Image

    image = Image.fromarray(frame)
    if image.getcolors(256):  # A colour map's picture, say, which needs no dithering.
        return image.quantize(256, Image.Quantize.MEDIANCUT)
    stride = math.ceil(math.sqrt(image.width * image.height / _PALETTE_SAMPLES))
    samples = Image.fromarray(np.ascontiguousarray(frame[::stride, ::stride]))
    # Unlike the median cut, this keeps small highlights, and the extremes that dithering mixes.
    palette = samples.quantize(256, Image.Quantize.MAXCOVERAGE)
    return image.quantize(palette=palette, dither=Image.Dither.FLOYDSTEINBERG)


def _write_animated_png(path: Path, clip: Clip) -> None:
    sequence = itertools.count()
    with path.open("wb") as file:

        def write_chunk(kind: bytes, data: bytes) -> None:
            checksum = zlib.crc32(data, zlib.crc32(kind))
            file.writelines([struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)])

        for number, frame in enumerate(clip.frames):
            height, width = frame.shape[:2]
            chunks = _png_chunks(frame)
            if number == 0:
                file.write(_PNG_SIGNATURE)
                write_chunk(b"IHDR", chunks[b"IHDR"])
                write_chunk(b"acTL", struct.pack(">II", clip.length, 0))  # 0: loop forever.
            region, delay = (width, height, 0, 0), (clip.delay(number, 1000), 1000)
            write_chunk(b"fcTL", struct.pack(">5I2H2B", next(sequence), *region, *delay, 0, 0))
            if number == 0:
                write_chunk(b"IDAT", chunks[b"IDAT"])
            else:
                write_chunk(b"fdAT", struct.pack(">I", next(sequence)) + chunks[b"IDAT"])
        write_chunk(b"IEND", b"")


def _png_chunks(frame: NDArray[np.uint8]) -> dict[bytes, bytes]:
    """The data of the frame as a still PNG, with the chunks of each kind joined."""
    from PIL import Image

    still = io.BytesIO()
    Image.fromarray(frame).save(still, "PNG", compress_level=3)
    still.seek(len(_PNG_SIGNATURE))
    pieces: dict[bytes, list[bytes]] = {}
    while header := still.read(8):
        length, kind = struct.unpack(">I4s", header)
        pieces.setdefault(kind, []).append(still.read(length))
        still.seek(4, io.SEEK_CUR)  # The checksum.
    return {kind: b"".join(data) for kind, data in pieces.items()}


def _write_mp4(path: Path, clip: Clip) -> None:
    """H.264 in 4:2:0, with its index first, which is what every browser plays."""
    try:
        import av
    except ImportError as error:
        raise ImportError(
            f"recording an MP4 needs PyAV ({error}). In the kernelbook clone, run "
            "`python run.py setup video` or `pip install '.[video]'`; or record to a .gif or .png."
        ) from None
    if "libx264" not in av.codecs_available:
        raise ImportError(
            "this PyAV was built without the H.264 encoder libx264. Install its wheel, with "
            "`pip install --force-reinstall --only-binary av av`; or record to a .gif or .png."
        )

    with av.open(str(path), "w", "mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream(
            "libx264", clip.fps.limit_denominator(10_000), {"crf": "18", "preset": "fast"}
        )
        stream.codec_context.pix_fmt = "yuv420p"
        # Without these tags, players guess the colours from the size.
        encoder = stream.codec_context
        encoder.colorspace = encoder.color_primaries = 1  # BT.709
        encoder.color_trc = 13  # sRGB
        encoder.color_range = 1  # 16 to 235
        for number, frame in enumerate(clip.frames):
            # 4:2:0 has one colour for 2 × 2 pixels, so an odd side repeats its last line.
            even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
            if number == 0:
                stream.codec_context.height, stream.codec_context.width = even.shape[:2]
            picture = av.VideoFrame.from_ndarray(even, "rgb24")
            picture = picture.reformat(format="yuv420p", dst_colorspace="ITU709")
            picture.pts = number
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


# Browsers stretch a delay of 10 ms or less to 100 ms, in GIF and PNG alike.
FORMATS = {
    ".gif": Format(_write_gif, highest_fps=50),
    ".png": Format(_write_animated_png, highest_fps=90),
    ".apng": Format(_write_animated_png, highest_fps=90),
    ".mp4": Format(_write_mp4, highest_fps=1000),
}
