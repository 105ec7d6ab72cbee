"""Wavefront OBJ."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernelbook.raytrace import _file_meshes as meshes
from kernelbook.raytrace._file_access import BadFile, contents
from kernelbook.raytrace._file_meshes import Table
from kernelbook.raytrace._file_obj_lines import Block, Lines, ScannedBlock
from kernelbook.raytrace._file_polygons import triangulated
from kernelbook.raytrace._file_text import Integers, blocks, decoded, plain_text, quoted
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._shapes import smooth_normals
from kernelbook.runtime._warnings import warn

_LISTS = {b"v": "vertex", b"vt": "uv", b"vn": "normal"}
"""In the order in which a face's corner names them."""
_WITHOUT_EFFECT = {b"o", b"g", b"mg", b"vp", b"lod", b"bevel", b"c_interp", b"d_interp"}
_NOT_TRIANGLES = {b"l": "lines", b"p": "points", b"curv": "curves", b"surf": "free-form surfaces"}
_MOST_NAMED = 8
_ABSENT = -1
_WORTH_SCANNING = 1 << 20
"""The bytes that NumPy reads in about the time that it takes to load a kernel."""
_SCANNED_TOGETHER = 16
_OTHER_KEYWORD = re.compile(rb"(?!(?:v[tn]?|f)(?:\d|\Z))[a-z]\w*", re.IGNORECASE)
"""Skipping a misspelt vertex would renumber all the later ones."""
_CONTINUED = re.compile(rb"(?m)^ *(?:f|v[tn]?|l|curv2?|surf|parm) (?:.*\\ *\n)+.*")


@dataclass
class ObjFile:
    mesh: Mesh
    libraries: list[str]
    material_runs: list[tuple[int, str | None]]
    """The first triangle of each `usemtl`, and the name."""
    states_smoothing: bool


def read_obj(path: Path) -> ObjFile:
    text = plain_text(contents(path), path, "an OBJ file")
    if b"\\" in text and re.search(rb"\\ *\n", text):
        text = _CONTINUED.sub(_on_one_line, text)
    reader, scans = _Reader(path), len(text) >= _WORTH_SCANNING
    for block in blocks(text, path, together=_SCANNED_TOGETHER if scans else 1):
        reader.read(block, scans and len(block) < 2**31)
    return reader.finished()


def _on_one_line(continued: re.Match[bytes]) -> bytes:
    """Empty lines follow it, so that later ones keep their numbers."""
    line, count = re.subn(rb"\\ *\n", b" ", continued[0])
    return line + b"\n" * count


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._line = path, 1
        self._tables: dict[bytes, list[Table]] = {keyword: [] for keyword in _LISTS}
        self._totals = dict.fromkeys(_LISTS, 0)
        self._colors: list[Table | None] = []
        self._corners: list[list[Integers]] = []
        """For each block, the vertices of its faces, and then any uvs and normals."""
        self._sizes: list[Integers] = []
        self._face_lines: list[Integers] = []
        self._libraries: list[str] = []
        self._materials: list[tuple[int, str | None]] = [(0, None)]
        self._smoothing: list[tuple[int, bytes]] = [(0, b"0")]
        self._skipped: dict[bytes, int] = {}

    def read(self, text: bytes, scans: bool) -> None:
        scanned = ScannedBlock(text, self._line, self._path) if scans else None
        block = scanned if scanned and scanned.is_plain else Block(text, self._line, self._path)
        lists = {keyword: block.take(keyword) for keyword in _LISTS}
        if (faces := block.take(b"f")) is not None:
            self._read_faces(faces, lists)
        for keyword, lines in lists.items():
            if lines is not None:
                self._read_list(keyword, lines)
        for row in np.flatnonzero(block.is_unread).tolist():
            self._read_statement(block.line(row), self._line + row)
        self._line += len(block.is_unread)

    def _require(self, lines: Lines, least: int, what: str) -> None:
        if lines.counts.min() < least:
            row = np.argmax(lines.counts < least)
            problem = f"{what}, but this has {lines.counts[row]}; the file is cut off or damaged"
            raise BadFile(self._path, problem, lines.numbers[row])

    def _read_list(self, keyword: bytes, lines: Lines) -> None:
        numbers, counts = lines.values, lines.counts
        least = 1 if keyword == b"vt" else 3
        self._require(lines, least, f"a {_LISTS[keyword]} needs {max(least, 2)} numbers")
        width = int(counts.max())
        if width > 7:
            line = lines.numbers[np.argmax(counts)]
            raise BadFile(self._path, f"{width} numbers are too many for a {_LISTS[keyword]}", line)
        if width > 1 and len(numbers) == width * len(counts):
            table = numbers.reshape(-1, width)
        else:
            table = np.zeros((len(counts), max(width, 2)))
            table[np.arange(table.shape[1]) < counts[:, None]] = numbers
        if keyword == b"v":
            meshes.check_points(table[:, :3], self._path, lines.numbers.__getitem__)
            colors = np.where(counts[:, None] >= 6, table[:, 3:6], np.inf) if width >= 6 else None
            self._colors.append(colors)
        self._tables[keyword].append(table[:, : 2 if keyword == b"vt" else 3])
        self._totals[keyword] += len(table)

    def _read_faces(self, lines: Lines, lists: dict[bytes, Lines | None]) -> None:
        columns = lines.values.T
        self._require(lines, 3, "a face needs 3 corners")
        if not columns[0].all():
            raise lines.error(int(np.argmin(columns[0] != 0)), "is no vertex, as they count from 1")
        corners = []
        for column, (keyword, added) in zip(columns, lists.items(), strict=False):
            numbers = column - 1
            if column.min() < 0:  # These count back from the face's own line.
                here = np.searchsorted([] if added is None else added.numbers, lines.numbers)
                earlier = np.repeat(self._totals[keyword] + here, lines.counts)
                numbers = np.where(column < 0, earlier + column, numbers)
                if (is_wrong := (column < 0) & (numbers < 0)).any():
                    problem = f"counts back past the first {_LISTS[keyword]}"
                    raise lines.error(int(np.argmax(is_wrong)), problem)
            corners.append(numbers)
        self._corners.append(corners)
        self._sizes.append(lines.counts)
        self._face_lines.append(lines.numbers)

    def _read_statement(self, text: bytes, line: int) -> None:
        keyword, _, rest = text.strip().partition(b" ")
        rest = rest.strip()
        if keyword == b"mtllib":
            self._libraries.append(decoded(rest))
        elif keyword == b"usemtl":
            is_named = rest not in (b"", b"(null)")
            self._materials.append((line, decoded(rest) if is_named else None))
        elif keyword == b"s":
            group = rest.partition(b" ")[0]
            self._smoothing.append((line, b"0" if group in (b"", b"off") else group))
        elif not _OTHER_KEYWORD.fullmatch(keyword):
            if keyword.strip(b"$\x0c"):
                raise BadFile(self._path, f"{quoted(text)} is not a statement of OBJ", line)
        elif keyword not in _WITHOUT_EFFECT and len(self._skipped) < _MOST_NAMED:
            self._skipped.setdefault(keyword, line)

    def finished(self) -> ObjFile:
        self._report_skipped()
        sizes, lines = np.concatenate(self._sizes), np.concatenate(self._face_lines)
        meshes.check_triangle_count(int(sizes.sum()) - 2 * len(sizes), self._path)
        vertex, uv, normal = (self._column(keyword, sizes, lines) for keyword in _LISTS)
        assert vertex is not None
        points = np.concatenate(self._tables[b"v"])
        if len(vertex) > 3 * len(sizes):
            order = triangulated(points, vertex, sizes).ravel()
            vertex, lines = vertex[order], np.repeat(lines, sizes - 2)
            uv, normal = (None if each is None else each[order] for each in (uv, normal))

        extras = {}
        if uv is not None:
            uvs = np.concatenate([*self._tables[b"vt"], np.zeros((1, 2))])  # The last is _ABSENT.
            extras["uvs"] = meshes.from_top_left(uvs), uv
        if normal is not None or any(group != b"0" for _, group in self._smoothing):
            extras["normals"] = self._normals(points, vertex, normal, lines)
        shading = {"colors": self._vertex_colors()}
        if extras:
            numbers = np.stack([column for _, column in extras.values()], axis=1)
            vertex, originals, numbers = meshes.split_vertices(len(points), vertex, numbers)
            points = points[originals]
            shading = {name: t[originals] for name, t in shading.items() if t is not None}
            for (name, (table, _)), column in zip(extras.items(), numbers.T, strict=True):
                shading[name] = table[column]
        mesh = meshes.shaded_mesh(self._path, points, vertex.reshape(-1, 3), **shading)
        firsts = np.searchsorted(lines, [line for line, _ in self._materials]).tolist()
        runs = [(first, name) for first, (_, name) in zip(firsts, self._materials, strict=True)]
        return ObjFile(mesh, self._libraries, runs, len(self._smoothing) > 1)

    def _report_skipped(self) -> None:
        if not self._sizes and (self._totals[b"v"] or not self._skipped):
            problem = "it ends without a face; it is cut off, or holds only points or curves"
            raise BadFile(self._path, problem, self._line - 1)
        for keyword, line in self._skipped.items():
            if not self._sizes:
                raise BadFile(self._path, f"{quoted(keyword)} is not a statement of OBJ", line)
            what = _NOT_TRIANGLES.get(keyword, f"{quoted(keyword)} statements")
            warn(f"{self._path}, line {line}: {what} are not supported, and are left out")

    def _column(self, keyword: bytes, sizes: Integers, lines: Integers) -> Integers | None:
        """Each corner's number in that list, from 0."""
        place, total = list(_LISTS).index(keyword), self._totals[keyword]
        if all(len(columns) <= place for columns in self._corners):
            return None
        column = np.concatenate(
            [c[place] if place < len(c) else np.full_like(c[0], _ABSENT) for c in self._corners]
        )
        highest = int(column.max())
        if highest >= total:
            corner = np.argmax(column >= total)
            line = lines[np.searchsorted(np.cumsum(sizes), corner, "right")]
            problem = f"a face has {_LISTS[keyword]} {column[corner] + 1}, but there are {total:,}"
            if total or keyword == b"v":
                raise BadFile(self._path, problem, line)
            warn(f"{self._path}, line {line}: {problem}, so the mesh gets none")
        return column if _ABSENT < highest < total else None

    def _normals(
        self, points: Table, vertex: Integers, given: Integers | None, lines: Integers
    ) -> tuple[Table, Integers]:
        """A corner without one shares its normal within its smoothing group, or has its face's."""
        normals = np.concatenate([*self._tables[b"vn"], np.zeros((0, 3))])
        numbers = np.full_like(vertex, _ABSENT) if given is None else given
        bare = np.flatnonzero((numbers == _ABSENT).reshape(-1, 3).any(axis=1))
        if not len(bare):
            return normals, numbers
        known = {b"0": 0}
        groups = np.array([known.setdefault(group, len(known)) for _, group in self._smoothing])
        group = groups[np.searchsorted([line for line, _ in self._smoothing], lines[bare]) - 1]
        patches = np.where(group > 0, group, -1 - bare).repeat(3)[:, None]
        corners = vertex.reshape(-1, 3)[bare].ravel()
        corners, originals, _ = meshes.split_vertices(len(points), corners, patches)
        numbers.reshape(-1, 3)[bare] = len(normals) + corners.reshape(-1, 3)
        made = smooth_normals(points[originals], corners.reshape(-1, 3))
        return np.concatenate([normals, made]), numbers

    def _vertex_colors(self) -> Table | None:
        if all(colors is None for colors in self._colors):
            return None
        pairs = zip(self._colors, self._tables[b"v"], strict=True)
        encoded = np.concatenate([np.full_like(v, np.inf) if c is None else c for c, v in pairs])
        is_absent = np.isinf(encoded)
        return np.where(is_absent, 1, meshes.linear_colors(np.where(is_absent, 0, encoded)))
