"""STL. trimesh reads the triangles, once they are known to be whole."""

from __future__ import annotations

import io
import itertools
import re
from pathlib import Path

import numpy as np
from trimesh.exchange import stl

from kernelbook.raytrace._file_access import BadFile, contents
from kernelbook.raytrace._file_meshes import Table, check_points, check_triangle_count
from kernelbook.raytrace._file_text import BYTE_ORDER_MARKS, blocks, line_at, plain_text, quoted
from kernelbook.raytrace._mesh import Mesh
from kernelbook.runtime._warnings import warn

_HEADER, _FACET = 84, 50
_NUMBER = rb" +[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf(?:inity)?)"
_STEPS = (
    ("facet normal", rb"facet(?: +normal(?: +\S+){3})?(?=\s)"),
    ("outer loop", rb"outer +loop"),
    *[("vertex and three numbers", rb"vertex" + _NUMBER * 3 + rb"(?=\s)")] * 3,
    ("endloop", rb"end ?loop"),
    ("endfacet", rb"end ?facet"),
)
_WHOLE_FACET = b"".join(rb"\s*+" + pattern for _, pattern in _STEPS)
_WHOLE_FACETS = re.compile(rb"(?:%b|\s*+(?:end ?)?solid.*)*+\s*+" % _WHOLE_FACET)


def read_stl(path: Path) -> Mesh:
    data = contents(path)
    count = int.from_bytes(data[80:_HEADER], "little")
    # A binary file may start with "solid" too, but only its length fits its count.
    is_binary = len(data) == _HEADER + _FACET * count or (
        b"\0" in data[:1024].rstrip(b"\0") and not data.startswith(BYTE_ORDER_MARKS)
    )
    points = _from_binary(data, count, path) if is_binary else _from_text(data, path)
    if not len(points):
        raise BadFile(path, "it has no triangles")
    return Mesh(points, np.arange(len(points), dtype=np.int32).reshape(-1, 3))


def _from_binary(data: bytes, count: int, path: Path) -> Table:
    size = _HEADER + _FACET * count
    if len(data) < size:
        problem = f"{count:,} triangles take {size:,} bytes, but it has {len(data):,}"
        raise BadFile(path, f"it is cut off, or not an STL file: {problem}")
    check_triangle_count(count, path)
    if not count:
        return np.zeros((0, 3))
    if len(data) - size >= _FACET:
        warn(f"{path}: {len(data) - size:,} bytes follow the last triangle, and are left out")
    points: Table = stl.load_stl_binary(io.BytesIO(data[:size]))["vertices"]
    check_points(points, path)
    return points


def _from_text(data: bytes, path: Path) -> Table:
    text = plain_text(data, path, "an STL file").lower()
    if not text.lstrip().startswith(b"solid"):
        raise BadFile(path, f"an STL file of text starts with 'solid', not {quoted(data[:20])}", 1)
    pieces, line = [np.zeros((0, 3))], 1
    for block in blocks(text, path, b"endfacet\n"):
        pieces.append(_from_block(block, line, path))
        line += block.count(b"\n")
    if not re.search(rb"end ?solid.*\Z", text.rstrip()[-4096:]):
        raise BadFile(path, "it is cut off, before 'endsolid'", line - 1)
    points = np.concatenate(pieces)
    check_triangle_count(len(points) // 3, path)
    return points


def _from_block(block: bytes, first_line: int, path: Path) -> Table:
    whole = _WHOLE_FACETS.match(block)
    assert whole is not None
    if whole.end() < len(block):
        raise _broken_facet(block, whole.end(), first_line, path)
    # Names could mislead trimesh, as could the normals, which may be anything and are not used.
    facets = re.sub(rb"solid.*", b"", block)
    vertices = re.findall(rb"vertex" + _NUMBER * 3, facets)
    if not vertices:
        return np.zeros((0, 3))
    solid = b"\n".join([b"solid", *vertices, b"endsolid"])
    points: Table = stl.load_stl_ascii(io.BytesIO(solid))["vertices"]

    def line_of(row: int) -> int:
        vertex = next(itertools.islice(re.finditer(b"vertex", facets), row, None))
        return first_line + line_at(facets, vertex.start()) - 1

    check_points(points, path, line_of)
    return points


def _broken_facet(block: bytes, at: int, first_line: int, path: Path) -> BadFile:
    for expected, pattern in _STEPS:  # noqa: B007
        if not (step := re.compile(pattern + rb"\s*").match(block, at)):
            break
        at = step.end()
    found = block[at:].partition(b"\n")[0]
    problem = f"expected {expected}, not {quoted(found)}" if found else "it is cut off in a facet"
    return BadFile(path, problem, first_line + line_at(block, min(at, len(block) - 1)) - 1)
