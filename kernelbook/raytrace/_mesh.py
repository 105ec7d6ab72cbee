"""`kb.Mesh`: triangles, with what their vertices carry."""

from __future__ import annotations

import os
import threading
import weakref
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from kernelbook.arrays._array import Array
from kernelbook.raytrace import _shapes
from kernelbook.raytrace._transforms import FARTHEST

if TYPE_CHECKING:
    from kernelbook.raytrace._topology import Topology
    from kernelbook.runtime._device import Device

MOST_TRIANGLES = 1 << 26
Floats = NDArray[np.float32]


class Watcher(Protocol):
    def _check_move(self, mesh: Mesh, bounds: Floats) -> None: ...
    def _mesh_moved(self, mesh: Mesh) -> None: ...


class Mesh:
    """Triangles: `vertices` of shape (n, 3), and `faces` of shape (m, 3) that number them.

    `normals` (n, 3), `uvs` (n, 2) and linear `colors` (n, 3) are for shading. All are copied.
    """

    __module__ = "kernelbook"

    def __init__(
        self, vertices: Any, faces: Any, *, normals: Any = None, uvs: Any = None, colors: Any = None
    ) -> None:
        host = _rows(vertices, 3, "vertex")
        self._vertices: Floats | Array = host
        self._downloaded: tuple[Array, Floats] | None = None
        self._users: set[Device] = set()
        self._lock = threading.Lock()
        """For `_users` and `_vertices` together. Nothing waits for a device while it holds this."""
        self._bounds = _bounds_of(host)
        self._faces = _faces(faces, len(host))
        self._normals = _for_each_vertex(normals, 3, "normal", len(host))
        self._uvs = _for_each_vertex(uvs, 2, "uv", len(host))
        self._colors = _for_each_vertex(colors, 3, "color", len(host))
        self._edition = 0
        """Rises with each update."""
        self._topology: Topology | None = None
        self._watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Mesh:
        """All the triangles of an OBJ, PLY, STL, glTF or GLB file, where the file places them."""
        from kernelbook.raytrace._mesh_files import load_mesh

        return load_mesh(path)

    @staticmethod
    def quad() -> Mesh:
        """From -1 to 1 in x and y, facing +z."""
        return Mesh(**_shapes.quad())

    @staticmethod
    def box() -> Mesh:
        """From -1 to 1 on each axis."""
        return Mesh(**_shapes.box())

    @staticmethod
    def sphere(rings: int = 96) -> Mesh:
        """Of radius 1, with its poles on the y axis and about `4 * rings**2` triangles."""
        return Mesh(**_shapes.sphere(rings))

    def __repr__(self) -> str:
        return f"<kb.Mesh of {len(self._faces):,} triangles and {len(self._vertices):,} vertices>"

    def __reduce__(self) -> Any:
        return _restored, (self.vertices, self.faces, self.normals, self._uvs, self._colors)

    @property
    def vertices(self) -> Floats:
        """Read-only; `update` changes them."""
        downloaded, held = self._downloaded, self._vertices
        if not isinstance(held, Array):
            return held
        if downloaded is None or downloaded[0] is not held:
            _check_kept(held)
            downloaded = self._downloaded = held, _read_only(held.numpy())
        return downloaded[1]

    @property
    def faces(self) -> NDArray[np.int32]:
        return self._faces

    @property
    def bounds(self) -> Floats:
        """The least and the greatest corner, as (2, 3)."""
        return self._bounds

    @property
    def normals(self) -> Floats | None:
        """After an `update`, they are those of the new surface."""
        if self._normals is None or self._edition == 0:
            return self._normals
        return _read_only(_shapes.smooth_normals(self.vertices, self._faces))

    @property
    def uvs(self) -> Floats | None:
        """(0, 0) is a texture's top left corner."""
        return self._uvs

    @property
    def colors(self) -> Floats | None:
        return self._colors

    def update(self, vertices: Any) -> None:
        """Moves the vertices, to a host or device array's. Every `Accel` with this mesh refits."""
        moved: Floats | Array
        if isinstance(vertices, Array) and vertices.dtype == np.float32 and vertices.size:
            from kernelbook.raytrace._fitting import device_bounds

            vertices._live("the array of vertices")
            self._check_shape(vertices.shape)
            bounds, moved = device_bounds(vertices), vertices.copy()
            if not (np.abs(bounds) <= FARTHEST).all():
                _rows(vertices, 3, "vertex")  # It names the one at fault.
        else:
            moved = _rows(vertices, 3, "vertex")
            self._check_shape(moved.shape)
            bounds = _bounds_of(moved)
        for watcher in list(self._watchers):
            watcher._check_move(self, bounds)
        if not self._take(moved, bounds):
            assert isinstance(moved, Array)
            self._take(_read_only(moved.numpy()), bounds)
        for watcher in list(self._watchers):
            watcher._mesh_moved(self)

    def _take(self, vertices: Floats | Array, bounds: Floats) -> bool:
        """It refuses a device's array that another device would need."""
        with self._lock:
            if isinstance(vertices, Array) and not self._users <= {vertices.device}:
                return False
            replaced = self._vertices, self._downloaded  # Freeing them may wait for a device.
            self._vertices, self._bounds, self._downloaded = vertices, _read_only(bounds), None
            self._edition += 1
        del replaced
        return True

    def _vertices_for(self, device: Device) -> Floats | Array:
        """Once a second device needs them they stay on the host, so that no thread has to wait
        for one device while it holds another."""
        with self._lock:
            self._users.add(device)
            held = self._vertices
        if isinstance(held, Array):
            if held.device is not device:
                return self.vertices
            _check_kept(held)
        return held

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self._vertices.shape:
            raise ValueError(
                f"this mesh's vertices have the shape {self._vertices.shape}, not {shape}\n"
                "For another number of vertices, make a new `kb.Mesh`."
            )


def _check_kept(vertices: Array) -> None:
    if vertices._fate is not None:
        raise ValueError(
            f"a mesh's vertices were on {vertices.device}, and were lost when it was reset\n"
            "Give it new ones with `mesh.update(vertices)`."
        )


def _restored(vertices: Any, faces: Any, normals: Any, uvs: Any, colors: Any) -> Mesh:
    return Mesh(vertices, faces, normals=normals, uvs=uvs, colors=colors)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _table(given: Any, width: int, what: str) -> NDArray[Any]:
    try:
        table = np.asarray(given)
    except ValueError:
        raise ValueError(f"each {what} needs {width} numbers, but their lengths differ") from None
    if table.dtype.kind not in "iuf":
        raise TypeError(f"each {what} needs {width} numbers, not {table.dtype}")
    if table.shape == (0,):
        return table.reshape(0, width)
    if table.ndim != 2 or table.shape[1] != width:
        raise ValueError(
            f"each {what} needs {width} numbers, so the shape is (n, {width}), not {table.shape}"
        )
    return table


def _rows(given: Any, width: int, what: str) -> Floats:
    table = _table(given, width, what)
    if table.size and not -FARTHEST <= float(table.min()) <= float(table.max()) <= FARTHEST:
        row = int(np.argmin((np.abs(table.astype(np.float64)) <= FARTHEST).all(axis=1)))
        raise ValueError(
            f"{what} {row} is {table[row].tolist()}; each number must be finite and at most "
            f"{FARTHEST:g}"
        )
    return _read_only(np.array(table, np.float32, order="C"))


def _for_each_vertex(given: Any, width: int, what: str, count: int) -> Floats | None:
    rows = None if given is None else _rows(given, width, what)
    if rows is not None and len(rows) != count:
        raise ValueError(
            f"each of the {count:,} vertices needs a {what}, but there are {len(rows):,}"
        )
    return rows


def _faces(given: Any, vertices: int) -> NDArray[np.int32]:
    table = _table(given, 3, "face")
    if len(table) > MOST_TRIANGLES:
        raise ValueError(f"a mesh can have {MOST_TRIANGLES:,} triangles, not {len(table):,}")
    if table.size and table.dtype.kind == "f":
        raise TypeError(f"faces are the numbers of vertices, so integers, not {table.dtype}")
    if table.size and not 0 <= table.min() <= table.max() < vertices:
        row = int(np.argmax(((table < 0) | (table >= vertices)).any(axis=1)))
        raise ValueError(
            f"face {row} is {table[row].tolist()}, but the {vertices:,} vertices are numbered from "
            f"0 to {vertices - 1:,}"
        )
    return _read_only(np.array(table, np.int32, order="C"))


def _bounds_of(vertices: Floats) -> Floats:
    # By column, as NumPy reduces along a short axis ten times as slowly.
    columns = vertices.T if len(vertices) else np.zeros((3, 1), np.float32)
    return _read_only(np.array([(each.min(), each.max()) for each in columns]).T.copy())
