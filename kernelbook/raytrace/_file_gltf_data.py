"""A glTF or GLB file's JSON, buffers and accessors."""

from __future__ import annotations

import base64
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import numpy as np

from kernelbook.raytrace._file_access import BadFile, contents, named_file
from kernelbook.raytrace._file_meshes import Table
from kernelbook.raytrace._file_text import quoted
from kernelbook.raytrace._mesh import MOST_TRIANGLES
from kernelbook.runtime._warnings import warn

Json = dict[str, Any]
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_COMPRESSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")


class Gltf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._buffers: dict[int, memoryview] = {}
        self._warned: set[str] = set()
        data = contents(path)
        text, self._chunk = self._chunks(data) if data.startswith(b"glTF") else (data, None)
        self.json: Json = self._parsed(text)
        with self.reading("asset"):
            version = str(self.json["asset"]["version"])
            required = [n for n in self.json.get("extensionsRequired", ()) if n in _COMPRESSIONS]
        if not version.startswith("2"):
            raise BadFile(path, f"it is glTF {version}; convert it to glTF 2")
        if required:
            problem = f"{required[0]} is not supported; export the file without compression"
            raise BadFile(path, problem)

    @contextmanager
    def reading(self, where: str) -> Iterator[None]:
        """JSON can hold anything anywhere; what then goes wrong is the file's fault."""
        try:
            with np.errstate(all="ignore"):
                yield
        except BadFile as error:
            if error.args[0] != self.path or error.args[1].startswith(where):
                raise
            raise BadFile(self.path, f"{where}: {error.args[1]}") from None
        except KeyError as error:
            raise BadFile(self.path, f"{where} lacks {error}") from None
        except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
            raise BadFile(self.path, f"{where} is not valid: {error}") from None

    def warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warn(f"{self.path}: {problem}")

    def entry(self, kind: str, number: Any, within: Json | None = None) -> Json:
        entries = (self.json if within is None else within).get(kind, ())
        if type(number) is not int or not 0 <= number < len(entries):
            raise BadFile(self.path, f"there is no {kind}[{number!r}], of {len(entries):,}")
        found: Json = entries[number]
        return found

    def linked(self, uri: str) -> bytes:
        if not uri.startswith("data:"):
            try:
                return contents(named_file(unquote(uri), self.path))
            except FileNotFoundError:
                return contents(named_file(uri, self.path))  # Some exporters escape nothing.
        kind, _, payload = uri.partition(",")
        return base64.b64decode(payload) if kind.endswith(";base64") else unquote_to_bytes(payload)

    def view(self, number: int) -> memoryview:
        view = self.entry("bufferViews", number)
        buffer, start = self._buffer(view["buffer"]), view.get("byteOffset", 0)
        if not 0 <= start <= start + view["byteLength"] <= len(buffer):
            raise BadFile(self.path, f"bufferViews[{number}] reaches outside its buffer")
        return buffer[start : start + view["byteLength"]]

    def accessor(self, number: int, *widths: int) -> Table:
        """Of shape (count, one of `widths`); floats where it is normalised."""
        accessor = self.entry("accessors", number)
        with self.reading(f"accessors[{number}]"):
            count, width = accessor["count"], _WIDTHS.get(accessor["type"], 0)
            if width not in widths:
                raise ValueError(f"its type cannot be {accessor['type']!r} here")
            if not 0 <= count <= 3 * MOST_TRIANGLES:
                raise ValueError(f"its count is {count}, and may be {3 * MOST_TRIANGLES:,}")
            dtype = _component(accessor)
            if "bufferView" in accessor:
                table = self._table(accessor, count, width, dtype)
            else:
                table = np.zeros((count, width), dtype)
            if sparse := accessor.get("sparse"):
                where, changed = sparse["indices"], sparse["count"]
                rows = self._table(where, changed, 1, _component(where))[:, 0]
                table = table.copy()
                table[rows] = self._table(sparse["values"], changed, width, dtype)
            if accessor.get("normalized") and dtype.kind != "f":
                table = np.maximum(table / np.iinfo(dtype).max, -1)
        return table

    def _table(self, place: Json, count: int, width: int, dtype: np.dtype[Any]) -> Table:
        data, start = self.view(place["bufferView"]), place.get("byteOffset", 0)
        size = width * dtype.itemsize
        stride = self.entry("bufferViews", place["bufferView"]).get("byteStride") or size
        if stride < size or start < 0 or start + (count - 1) * stride + size > len(data):
            raise ValueError(f"it does not fit bufferViews[{place['bufferView']}]")
        return np.ndarray((count, width), dtype, data, start, (stride, dtype.itemsize))

    def _buffer(self, number: int) -> memoryview:
        buffer = self.entry("buffers", number)
        if number not in self._buffers:
            try:
                data = self.linked(buffer["uri"]) if "uri" in buffer else self._chunk or b""
            except FileNotFoundError as error:
                raise FileNotFoundError(f"{self.path} needs a buffer, but {error}") from None
            if len(data) < buffer["byteLength"]:
                name = buffer.get("uri", "")
                name = f"buffers[{number}]" if name[:5] in ("", "data:") else repr(name)
                problem = f"{name} is cut off, at {len(data):,} of {buffer['byteLength']:,} bytes"
                raise BadFile(self.path, problem)
            self._buffers[number] = memoryview(data)
        return self._buffers[number]

    def _chunks(self, data: bytes) -> tuple[bytes, memoryview | None]:
        version, length = struct.unpack_from("<2I", data.ljust(12, b"\xff"), 4)
        if len(data) < max(length, 20):
            raise BadFile(self.path, f"it is cut off, after {len(data):,} bytes")
        if version != 2:
            raise BadFile(self.path, f"it is glTF {version}; convert it to glTF 2")
        chunks: dict[bytes, memoryview] = {}
        at = 12
        while at + 8 <= length and len(chunks) < 2:
            size, kind = struct.unpack_from("<I4s", data, at)
            if not size or at + 8 + size > length:
                break
            chunks.setdefault(kind, memoryview(data)[at + 8 : at + 8 + size])
            at += 8 + size
        if b"JSON" not in chunks:
            raise BadFile(self.path, "it is damaged: it has no whole JSON chunk")
        return bytes(chunks[b"JSON"]).rstrip(b"\0"), chunks.get(b"BIN\0")

    def _parsed(self, text: bytes) -> Any:
        try:
            return json.loads(
                text.decode(json.detect_encoding(text), "replace"), parse_float=_number
            )
        except json.JSONDecodeError as error:
            if not error.doc.lstrip().startswith("{"):
                problem = f"it is neither glTF nor GLB, as it starts with {quoted(text[:20])}"
                raise BadFile(self.path, problem, 1) from None
            problem = f"its JSON is cut off or damaged at column {error.colno} ({error.msg})"
            raise BadFile(self.path, problem, error.lineno) from None
        except (RecursionError, ValueError) as error:
            raise BadFile(self.path, f"its JSON cannot be read ({error})") from None


def _number(text: str) -> float:
    """glTF lets an index be written as 1.0."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**32 else number


def _component(described: Json) -> np.dtype[Any]:
    if described["componentType"] not in _COMPONENTS:
        raise ValueError(f"{described['componentType']!r} is no componentType")
    return np.dtype(_COMPONENTS[described["componentType"]])
