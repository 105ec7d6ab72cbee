"""`kb.Accel`: placed meshes, which kernels on any device can trace rays against."""

from __future__ import annotations

import operator
import threading
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._mesh import MOST_TRIANGLES, Mesh
from kernelbook.raytrace._transforms import (
    FARTHEST,
    Matrix,
    checked_transform,
    transformed_bounds,
)
from kernelbook.runtime._device import Device
from kernelbook.runtime._recording import outside_the_graph

if TYPE_CHECKING:
    from kernelbook.raytrace._replica import Replica

MOST_INSTANCES = 1 << 20


class Instance(NamedTuple):
    mesh: Mesh
    world_from_object: Matrix


class Accel:
    """Meshes with their transforms. It is built on a device when a kernel there first takes it.

    In a kernel, `accel.closest(origin, direction, t_max=inf, *, t_min=0, filter=None)` gives a
    `kb.Hit`, and `accel.any(…)` tells whether there is one.
    """

    __module__ = "kernelbook"

    def __init__(self) -> None:
        self._instances: dict[int, Instance] = {}
        self._uses: dict[Mesh, int] = {}
        self._stored_triangles = 0
        self._next_number = 0
        self._largest_entry = 0.0
        """Of any transform that it has had."""
        self._edition = 0
        """Rises with every change."""
        self._lock = threading.RLock()
        """It is never held while a device's is taken."""
        self._replicas: dict[Device, Replica] = {}
        self._ready: dict[Device, Any] = {}
        """What `_kernel_argument` gave since the last change, for the fast path of launches."""

    def __repr__(self) -> str:
        return f"<kb.Accel of {len(self):,} instances and {self.triangles:,} triangles>"

    def __len__(self) -> int:
        return len(self._instances)

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> Any:
        """A copy has the same instances and numbers, and builds its own trees."""
        with self._lock:
            return dict(self._instances), self._next_number

    def __setstate__(self, state: Any) -> None:
        Accel.__init__(self)
        instances, next_number = state
        for number, instance in instances.items():
            self._next_number = number
            self.add(*instance)
        self._next_number = next_number

    @property
    def triangles(self) -> int:
        """Over all instances."""
        return sum(len(mesh.faces) * count for mesh, count in list(self._uses.items()))

    @property
    def bounds(self) -> NDArray[np.float32]:
        """A box around everything, as (2, 3); zeros if it is empty."""
        solid = [each for each in list(self._instances.values()) if len(each.mesh.faces)]
        if not solid:
            return np.zeros((2, 3), np.float32)
        boxes = world_bounds(solid)
        return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)], np.float32)

    def add(self, mesh: Mesh, transform: Any = None) -> int:
        """Places a mesh, and returns the instance's number. A mesh added again is stored once."""
        if not isinstance(mesh, Mesh):
            raise TypeError(f"an accel takes a `kb.Mesh(vertices, faces)`, not {mesh!r}")
        with self._lock:
            instance = self._placed(mesh, transform)
            stored = self._stored_triangles + (0 if mesh in self._uses else len(mesh.faces))
            if stored > MOST_TRIANGLES or len(self) >= MOST_INSTANCES:
                raise ValueError(
                    f"an accel can hold {MOST_INSTANCES:,} instances, of meshes with "
                    f"{MOST_TRIANGLES:,} triangles in all"
                )
            number, self._next_number = self._next_number, self._next_number + 1
            self._instances[number], self._stored_triangles = instance, stored
            self._uses[mesh] = self._uses.get(mesh, 0) + 1
            mesh._watchers.add(self)
            self._changed()
        return number

    def set_transform(self, instance: int, transform: Any) -> None:
        with self._lock:
            self._instances[operator.index(instance)] = self._placed(
                self._instance(instance).mesh, transform
            )
            self._changed()

    def remove(self, instance: int) -> None:
        """The other instances keep their numbers, and this one is not given out again."""
        with self._lock:
            mesh = self._instance(instance).mesh
            del self._instances[operator.index(instance)]
            self._uses[mesh] -= 1
            if not self._uses[mesh]:
                del self._uses[mesh]
                self._stored_triangles -= len(mesh.faces)
                mesh._watchers.discard(self)
            self._changed()

    def trace(
        self, origins: Any, directions: Any, t_max: Any = np.inf, *, t_min: Any = 0.0
    ) -> NDArray[Any]:
        """The closest hit of each ray, as a structured array with `kb.Hit`'s fields.

        `origins` and `directions` have shapes (…, 3) that broadcast, as do `t_max` and `t_min`.
        """
        from kernelbook.raytrace._tracing import trace

        return trace(self, origins, directions, t_min, t_max)

    def closest(self, *args: Any, **kwargs: Any) -> Any:
        """In a kernel: the nearest hit of `origin + t * direction`."""
        raise RuntimeError("`closest` and `any` work inside a kernel; from Python, use `trace`")

    def any(self, *args: Any, **kwargs: Any) -> Any:
        """In a kernel: whether the ray hits anything, which is quicker to learn."""
        return self.closest()

    def _instance(self, number: int) -> Instance:
        if not isinstance(number, int | np.integer) or number not in self._instances:
            raise KeyError(f"there is no instance {number!r}; use a number that `add` returned")
        return self._instances[int(number)]

    def _placed(self, mesh: Mesh, transform: Any) -> Instance:
        matrix = checked_transform(transform)
        self._largest_entry = max(self._largest_entry, float(np.abs(matrix).max()))
        if self._may_be_far(mesh.bounds) and _is_far(matrix, mesh.bounds):
            raise ValueError(
                f"this transform takes the mesh farther than {FARTHEST:g} from the origin"
            )
        return Instance(mesh, matrix)

    def _may_be_far(self, bounds: NDArray[Any]) -> bool:
        return self._largest_entry * (3 * float(np.abs(bounds).max()) + 1) > FARTHEST

    def _check_move(self, mesh: Mesh, bounds: NDArray[Any]) -> None:
        if self._may_be_far(bounds):
            for number, each in list(self._instances.items()):
                if each.mesh is mesh and _is_far(each.world_from_object, bounds):
                    raise ValueError(
                        f"with these vertices, the transform of instance {number} takes the mesh "
                        f"farther than {FARTHEST:g} from the origin"
                    )

    def _replace_instances(self, instances: dict[int, Instance]) -> None:
        """With those of another accel, which has checked them."""
        with self._lock:
            self._instances = instances
            self._uses = dict(Counter(each.mesh for each in instances.values()))
            self._changed()

    def _changed(self) -> None:
        self._edition += 1
        self._ready.clear()

    def _mesh_moved(self, mesh: Mesh) -> None:
        with self._lock:
            self._changed()

    def _kernel_argument(self, device: Device | None) -> Any:
        """Without a device, what any would get, for showing code."""
        from kernelbook.raytrace import _replica

        if device is None:
            return _replica.specimen()
        connection = device._connection
        if device not in self._ready:
            for mesh in list(self._uses):
                mesh._vertices_for(device)
        with connection.held(), outside_the_graph():
            with self._lock:
                edition, instances = self._edition, dict(self._instances)
            replica = self._replicas.get(device)
            if (
                replica is None
                or replica.connection is not connection
                or replica.edition != edition
            ):
                self._replicas.pop(device, None)  # An interrupt may leave it half changed.
                replica = self._replicas[device] = _replica.updated(replica, instances, connection)
                replica.edition = edition
            with self._lock:
                if edition == self._edition:
                    self._ready[device] = replica.argument
            return replica.argument


def world_bounds(instances: list[Instance]) -> NDArray[np.float64]:
    matrices = np.array([each.world_from_object for each in instances])
    return transformed_bounds(matrices, [each.mesh.bounds for each in instances])


def _is_far(matrix: Matrix, bounds: NDArray[Any]) -> bool:
    return bool(np.abs(transformed_bounds(matrix, bounds)).max() > FARTHEST)
