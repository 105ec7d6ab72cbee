"""What takes the ranks' copy of a scene from one state to the next.

A scene's *parts* are what is large or compiled: meshes, pictures, the environment, and the
functions and classes of users' materials. Each is sent once, and is then named by its `id` in the
process that owns the scene, which keeps it alive for as long as the ranks have it.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kernelbook.render._records import Kind

Code = tuple[dict[int, Kind], str]
"""The newest version of each part that is a user's material, and their fingerprint."""


class Update(NamedTuple):
    is_first: bool
    parts: dict[int, Any]
    """Those that are new, but for code."""
    dropped: list[int]
    vertices: dict[int, tuple[NDArray[Any], NDArray[Any]]]
    """With their bounds, of the meshes that have moved."""
    placed: dict[int, int]
    """The mesh of each shape that is new or has moved."""
    transforms: NDArray[Any]
    """Theirs, in that order."""
    removed: list[int]
    looks: bytes
    """Packed: the appearances that have changed, by shape; the lights; and the environment."""
    code: Code | None
    """If it has changed."""


def packed(contents: Any, parts: Mapping[int, Any]) -> bytes:
    class Packer(pickle.Pickler):
        def persistent_id(self, thing: Any) -> str | None:
            return str(id(thing)) if id(thing) in parts else None

    Packer(file := io.BytesIO()).dump(contents)
    return file.getvalue()


def unpacked(data: bytes, parts: Mapping[int, Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return parts[int(name)]

    return Unpacker(io.BytesIO(data)).load()
