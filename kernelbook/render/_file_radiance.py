"""The two simple formats for high dynamic range: Radiance's RGBE, and PFM."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._file_access import BadFile
from kernelbook.raytrace._file_text import line_at, quoted
from kernelbook.raytrace._progress import progress_bar
from kernelbook.render._texture import MOST_SIDE

_RESOLUTION = re.compile(rb"([+-])([XY]) +(\d{1,9}) +([+-])(?!\2)[XY] +(\d{1,9}) *\r?\n")
_PFM_HEADER = re.compile(
    rb"P([Ff])\s+(\d{1,9})\s+(\d{1,9})\s+([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?:\r\n|\s)"
)
_REPEAT = b"\1\1\1"


def check_size(width: int, height: int, path: object) -> None:
    if not (0 < width <= MOST_SIDE and 0 < height <= MOST_SIDE):
        problem = f"a picture has 1 to {MOST_SIDE:,} pixels a side, not {width} × {height}"
        raise BadFile(path, problem)


def pfm_pixels(data: bytes, path: Path) -> NDArray[np.float32]:
    header = _PFM_HEADER.match(data)
    if header is None:
        raise BadFile(path, "a PFM header has 'PF' or 'Pf', the width, the height and a scale", 1)
    width, height, scale = int(header[2]), int(header[3]), float(header[4])
    check_size(width, height, path)
    shape = (height, width, 3) if header[1] == b"F" else (height, width)
    count = int(np.prod(shape))
    if len(data) - header.end() < 4 * count:
        raise BadFile(
            path, f"it is cut off, at {len(data):,} of {header.end() + 4 * count:,} bytes"
        )
    rows = np.frombuffer(data, "<f4" if scale < 0 else ">f4", count, header.end()).reshape(shape)
    return rows[::-1].astype(np.float32) * np.float32(abs(scale) or 1)


def rgbe_pixels(data: bytes, path: Path) -> NDArray[np.float32]:
    gap = re.search(rb"\n\r?\n", data)
    if gap is None:
        raise BadFile(path, "it is cut off in its header", line_at(data, len(data)))
    if other := re.search(rb"(?m)^FORMAT=(?! *32-bit_rle_rgbe).*", data[: gap.start()]):
        problem = f"{quoted(other[0])} is not supported; convert it to RGBE"
        raise BadFile(path, problem, line_at(data, other.start()))
    size = _RESOLUTION.match(data, gap.end())
    if size is None:
        raise BadFile(path, "expected a size, such as '-Y 512 +X 1024'", line_at(data, gap.end()))
    rows, columns, at = int(size[3]), int(size[5]), size.end()
    check_size(columns, rows, path)
    factors = np.ldexp(1.0, np.arange(256) - 136).astype(np.float32)
    factors[0] = 0
    pixels = np.empty((rows, columns, 3), np.float32)
    with progress_bar(rows, path.name, "row") as bar:
        for row in range(rows):
            try:
                rgbe, at = _row(data, at, columns)
            except (IndexError, ValueError):
                raise BadFile(path, f"it is cut off or damaged, in row {row} of {rows}") from None
            np.multiply(rgbe[:, :3], factors[rgbe[:, 3:]], out=pixels[row])
            bar.advance(1)
    y_sign, x_sign = size[1], size[4]
    if size[2] == b"X":
        pixels, y_sign, x_sign = pixels.transpose(1, 0, 2), x_sign, y_sign
    return np.ascontiguousarray(pixels[:: 1 if y_sign == b"-" else -1, :: int(x_sign + b"1")])


def _row(data: bytes, at: int, width: int) -> tuple[NDArray[np.uint8], int]:
    """Its `(width, 4)` bytes, and where the next starts."""
    if width < 8 or data[at : at + 2] != b"\2\2" or data[at + 2] >= 128:
        return _row_of_pixels(data, at, width)
    if int.from_bytes(data[at + 2 : at + 4]) != width:
        raise ValueError
    at += 4
    planes, size = bytearray(), 4 * width
    while len(planes) < size:
        count = data[at]
        if count > 128:
            planes += data[at + 1 : at + 2] * (count - 128)
            at += 2
        else:
            planes += data[at + 1 : at + 1 + count]
            at += 1 + count
    return np.frombuffer(planes, np.uint8).reshape(4, width).T, at


def _row_of_pixels(data: bytes, at: int, width: int) -> tuple[NDArray[np.uint8], int]:
    """The older form, in which the pixel (1, 1, 1, n) repeats the one before."""
    size = 4 * width
    row = bytearray(data[at : at + size])
    if _REPEAT not in row:
        return np.frombuffer(row, np.uint8).reshape(width, 4), at + size
    row, shift = bytearray(), 0
    while len(row) < size:
        last = data[at + 3]
        if row and data[at : at + 3] == _REPEAT:
            row += row[-4:] * min(last << shift, width)
            shift = min(shift + 8, 24)
        else:
            row += data[at : at + 4]
            shift = 0
        at += 4
    return np.frombuffer(row, np.uint8).reshape(width, 4), at
