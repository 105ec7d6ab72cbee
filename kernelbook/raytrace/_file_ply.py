"""Stanford PLY, as text or binary of either byte order."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelbook.raytrace import _file_meshes as meshes
from kernelbook.raytrace._file_access import BadFile, contents
from kernelbook.raytrace._file_meshes import Table
from kernelbook.raytrace._file_polygons import triangulated
from kernelbook.raytrace._file_text import (
    BYTE_ORDER_MARKS,
    Integers,
    Words,
    blocks,
    decoded,
    plain_text,
    quoted,
    ranges,
)
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._progress import progress_bar
from kernelbook.runtime._warnings import warn

_TYPES = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f",
    "double": "d", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i",
    "uint32": "I", "int64": "q", "uint64": "Q", "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_UVS = ("u v", "s t", "texture_u texture_v", "texture_s texture_t")
_COLORS = ("red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
_HEADER_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r|\Z)")
_RECORDS_A_STEP = 1 << 16


class _Property(NamedTuple):
    name: str
    type: str
    length_type: str | None
    """Only a list has one."""


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)
    values: dict[str, Table] = field(default_factory=dict)
    """Those of a list run on from record to record."""
    lengths: dict[str, Integers] = field(default_factory=dict)
    lines: Integers | None = None

    def columns(self, *spellings: str) -> Table | None:
        for names in map(str.split, spellings):
            if all(name in self.values and name not in self.lengths for name in names):
                return np.stack([self.values[name] for name in names], axis=1)
        return None

    def error(self, path: Path, record: Any, problem: str) -> BadFile:
        line = None if self.lines is None else self.lines[record]
        return BadFile(path, f"{self.name} {record} {problem}", line)


class PlyFile(NamedTuple):
    mesh: Mesh
    textures: list[str]


def read_ply(path: Path) -> PlyFile:
    data = contents(path)
    if data.startswith(BYTE_ORDER_MARKS):
        data = plain_text(data, path, "a PLY file")
    if data.lstrip()[:3].lower() != b"ply":
        raise BadFile(path, f"a PLY file starts with 'ply', not {quoted(data[:20])}", 1)
    end = _HEADER_END.search(data)
    if end is None:
        raise BadFile(path, "the header is cut off, before 'end_header'", len(data.splitlines()))
    header = data[: end.end()].splitlines()[:-1]
    order, elements, textures = _header(header, path)
    if order:
        _read_binary(data, end.end(), order, elements, path)
    else:
        _read_text(data[end.end() :], len(header) + 2, elements, path)
    return PlyFile(_mesh({element.name: element for element in elements}, path), textures)


def _header(lines: list[bytes], path: Path) -> tuple[str, list[_Element], list[str]]:
    order, textures = None, []
    elements: list[_Element] = []
    for number, line in enumerate(lines, 1):
        match decoded(line).lower().split():
            case ["comment", "texturefile", _, *_]:
                textures.append(decoded(line).split(None, 2)[2].strip())
            case [] | ["ply"] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isdecimal() and len(count) < 19:
                elements.append(_Element(name, int(count)))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[kind], None))
            case ["property", "list", length, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(length, "f") not in "efd"
            ):
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[length]))
            case [word, *_] if not elements and word not in ("format", "element", "property"):
                pass  # Blender once left out the word "comment".
            case _:
                raise BadFile(path, f"{quoted(line)} does not belong in a PLY header", number)
    if order is None:
        raise BadFile(path, "the header lacks a line such as 'format ascii 1.0'", 2)
    return order, [each for each in elements if each.count and each.properties], textures


def _read_text(body: bytes, line: int, elements: list[_Element], path: Path) -> None:
    pieces = []
    for block in blocks(plain_text(body, path, "a PLY file in ASCII"), path):
        words = Words(block, line + np.arange(block.count(b"\n")), path)
        pieces.append((words.reals(), words.counts, words.lines))
        line += len(words.lines)
    numbers, counts, lines = map(np.concatenate, zip(*pieces, strict=True))
    counts, lines = counts[counts > 0], lines[counts > 0]
    line_ends, first = np.cumsum(counts), 0
    for element in elements:
        if first + element.count > len(lines):
            raise BadFile(path, _cut_off(element, len(lines) - first), line - 1)
        records = slice(first, first + element.count)
        element.lines, ends = lines[records], line_ends[records]
        _take_apart(element, numbers, ends - counts[records], ends, path)
        first += element.count
    if first < len(lines):
        raise BadFile(path, "there are more lines than the header counts", lines[first])


def _take_apart(element: _Element, numbers: Table, at: Table, ends: Table, path: Path) -> None:
    def require(holds: Table) -> None:
        if not holds.all():
            problem = "has not the numbers that the header lists; the file is cut off or damaged"
            raise element.error(path, np.argmin(holds), problem)

    for name, kind, length_type in element.properties:
        require(at < ends)
        values, at = numbers[at], at + 1
        if length_type:
            require((values >= 0) & (values <= ends - at) & (values == np.floor(values)))
            lengths = element.lengths[name] = values.astype(np.int64)
            values, at = numbers[ranges(at, lengths)], at + lengths
        elif kind in "BH":  # The type says what white is.
            values = np.clip(np.nan_to_num(values), 0, np.iinfo(kind).max).astype(kind)
        element.values[name] = values
    require(at == ends)


def _cut_off(element: _Element, found: int) -> str:
    return f"it is cut off, at {element.name} {found:,} of {element.count:,}"


def _read_binary(data: bytes, at: int, order: str, elements: list[_Element], path: Path) -> None:
    for element in elements:
        records = _Records(data, order, element, path)
        at = records.read_alike(at) or records.read_each(at)
    if data[at:].strip(b"\0\r\n "):
        warn(f"{path}: {len(data) - at:,} bytes follow what the header counts, and are left out")


class _Records:
    """Each way of reading them returns where they end."""

    def __init__(self, data: bytes, order: str, element: _Element, path: Path) -> None:
        self._data, self._order, self._element, self._path = data, order, element, path

    def read_alike(self, at: int) -> int | None:
        """If every record's lists are as long as the first's."""
        element = self._element
        starts, lengths, end = self._walk(at, range(1))
        size = end - at
        if at + size * element.count > len(self._data):
            if all(each.length_type is None for each in element.properties):
                raise BadFile(self._path, _cut_off(element, (len(self._data) - at) // size))
            return None

        def column(start: int, kind: str, width: int) -> Table:
            strides = size, struct.calcsize(self._order + kind)
            shape = element.count, width
            return np.ndarray(shape, self._order + kind, self._data, start, strides)

        for each, start, length in zip(element.properties, starts, lengths, strict=True):
            if each.length_type:
                before = start - struct.calcsize(self._order + each.length_type)
                if (column(before, each.length_type, 1) != length).any():
                    return None
                element.lengths[each.name] = np.full(element.count, length)
            element.values[each.name] = column(start, each.type, length).astype(each.type).ravel()
        return at + size * element.count

    def read_each(self, at: int) -> int:
        element, steps = self._element, []
        with progress_bar(element.count, self._path.name, element.name) as bar:
            for first in range(0, element.count, _RECORDS_A_STEP):
                records = range(first, min(first + _RECORDS_A_STEP, element.count))
                *found, at = self._walk(at, records)
                steps.append(np.array(found).reshape(2, len(records), -1))
                bar.advance(len(records))
        starts, lengths = np.concatenate(steps, axis=1).transpose(0, 2, 1)
        octets = np.frombuffer(self._data, np.uint8)
        for each, start, length in zip(element.properties, starts, lengths, strict=True):
            dtype = np.dtype(self._order + each.type)
            values = octets[ranges(start, length * dtype.itemsize)].view(dtype)
            element.values[each.name] = values.astype(each.type)
            if each.length_type:
                element.lengths[each.name] = length
        return at

    def _walk(self, at: int, records: range) -> tuple[list[int], list[int], int]:
        """Where each property's values start, and how many there are."""
        data, element, order = self._data, self._element, self._order
        layout = [
            (struct.calcsize(order + kind), struct.Struct(order + length) if length else None)
            for _, kind, length in element.properties
        ]
        starts, lengths = [], []
        for record in records:
            for size, counter in layout:
                length = 1
                if counter:
                    at += counter.size
                    if at <= len(data):
                        (length,) = counter.unpack_from(data, at - counter.size)
                    if length < 0:
                        raise element.error(self._path, record, f"has a list of length {length}")
                starts.append(at)
                lengths.append(length)
                at += size * length
            if at > len(data):
                raise BadFile(self._path, _cut_off(element, record))
        return starts, lengths, at


def _mesh(elements: dict[str, _Element], path: Path) -> Mesh:
    vertex = elements.get("vertex")
    points = None if vertex is None else vertex.columns("x y z")
    if vertex is None or points is None:
        raise BadFile(path, "it has no vertices with x, y and z")
    meshes.check_points(points, path, None if vertex.lines is None else vertex.lines.__getitem__)
    face = elements.get("face") or elements.get("tristrips") or _Element("face", 0)
    name = next((n for n in ("vertex_indices", "vertex_index") if n in face.lengths), None)
    if name is None:
        raise BadFile(path, "it has no faces with 'vertex_indices'; a point cloud has no surface")
    corners, sizes = _checked_corners(face, name, len(points), path), face.lengths[name]
    order = _order(points, corners, face, sizes, path)
    faces = corners[order]

    uvs, colors = vertex.columns(*_UVS), vertex.columns(*_COLORS)
    shading = {
        "normals": vertex.columns("nx ny nz"),
        "uvs": None if uvs is None else meshes.from_top_left(uvs.astype(np.float32)),
        "colors": None if colors is None else meshes.linear_colors(colors),
    }
    for what, table in _of_corners(face, sizes, colors is None).items():
        faces, originals, rows = meshes.split_vertices(len(points), faces, table[order])
        shading = {key: t[originals] for key, t in shading.items() if t is not None}
        points, shading[what] = points[originals], rows
    return meshes.shaded_mesh(path, points, faces.reshape(-1, 3), **shading)


def _checked_corners(face: _Element, name: str, vertices: int, path: Path) -> Table:
    corners = face.values[name]
    is_right = (corners >= (-1 if face.name == "tristrips" else 0)) & (corners < vertices)
    if corners.dtype.kind == "f":
        is_right &= corners == np.floor(corners)
    if not is_right.all():
        corner = np.argmin(is_right)
        record = np.searchsorted(np.cumsum(face.lengths[name]), corner, "right")
        problem = f"has vertex {corners[corner]:.15g}, but they are numbered 0 to {vertices - 1}"
        raise face.error(path, record, problem)
    return corners.astype(np.int32, copy=False)


def _order(points: Table, corners: Table, face: _Element, sizes: Integers, path: Path) -> Any:
    """What picks the triangles' corners from `corners`."""
    if face.name == "tristrips":
        places = np.arange(len(corners))
        opens = np.isin(places, np.cumsum(sizes) - sizes) | np.roll(corners < 0, 1)
        along = places - np.maximum.accumulate(np.where(opens, places, 0))
        lasts = np.flatnonzero((along >= 2) & (corners >= 0))
        is_odd = along[lasts] % 2
        meshes.check_triangle_count(len(lasts), path)
        return np.stack([lasts - 2 + is_odd, lasts - 1 - is_odd, lasts], axis=1).ravel()
    if sizes.min() < 3:
        record = np.argmin(sizes)
        raise face.error(path, record, f"has {sizes[record]} corners, but needs 3")
    meshes.check_triangle_count(len(corners) - 2 * len(sizes), path)
    if len(corners) == 3 * len(sizes):
        return slice(None)
    return triangulated(points, corners, sizes).ravel()


def _of_corners(face: _Element, sizes: Integers, wants_colors: bool) -> dict[str, Table]:
    """The shading that faces carry, as MeshLab writes it."""
    found = {}
    if "texcoord" in face.lengths:
        uvs = np.zeros((sizes.sum(), 2))
        has_uvs = face.lengths["texcoord"] == 2 * sizes
        given = face.values["texcoord"][np.repeat(has_uvs, face.lengths["texcoord"])]
        uvs[np.repeat(has_uvs, sizes)] = given.reshape(-1, 2)
        found["uvs"] = meshes.from_top_left(uvs)
    if wants_colors and (colors := face.columns(*_COLORS)) is not None:
        found["colors"] = np.repeat(meshes.linear_colors(colors), sizes, axis=0)
    return found
