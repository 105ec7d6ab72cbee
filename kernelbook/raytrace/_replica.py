"""An accel on one device. Its connection's lock is held while it changes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.arrays._array import Array
from kernelbook.lang._types import ivec4
from kernelbook.raytrace import _arguments, _embree
from kernelbook.raytrace import _fitting_kernels as kernels
from kernelbook.raytrace import _layout as layout
from kernelbook.raytrace._accel import Instance
from kernelbook.raytrace._fitting import fit, fitted
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._panels import MOST_TRIANGLES, choose_panels, doubtful_slope, panel_rows
from kernelbook.raytrace._resets import check_whole
from kernelbook.raytrace._topology import Topology, tree_over_boxes, tree_over_triangles
from kernelbook.raytrace._transforms import Matrix, transformed_bounds
from kernelbook.runtime._connection import Connection
from kernelbook.runtime._scope import entered, own_scope

_FIRST_INSTANCE = layout.FIRST_PANEL + MOST_TRIANGLES * layout.PANEL_ROWS
_FEWEST_INSTANCES = 16
_MOST_SPARE_ROWS = 1 << 20


@dataclass
class Place:
    """Where a mesh lies in the arrays."""

    first_vertex: int
    first_face: int
    first_node: int | None
    """None if it has no tree of ours."""
    has_tree: bool
    """Ours or Embree's."""
    edition: int | None = None
    """That of the mesh's vertices there."""


@cache
def specimen() -> Any:
    return _arguments.WithTrees(*np.zeros((2, 1, 4), np.int32))


def topology_of(mesh: Mesh) -> Topology:
    if mesh._topology is None:
        parts = mesh.vertices, mesh.faces, mesh.bounds
        mesh._topology = tree_over_triangles(*parts, layout.TALLEST_MESH)
    return mesh._topology


def updated(old: Replica | None, instances: dict[int, Instance], connection: Connection) -> Replica:
    """The old one, if its arrays have room."""
    listed = list(instances.values())
    matrices = np.array([each.world_from_object for each in listed]).reshape(-1, 4, 4)
    bounds = np.array([each.mesh._bounds for each in listed]).reshape(-1, 2, 3)
    boxes = transformed_bounds(matrices, bounds)
    panels = choose_panels(listed, boxes)
    in_trees = [n for n, each in enumerate(listed) if n not in panels and len(each.mesh._faces)]
    needs_tree = dict.fromkeys((each.mesh for each in listed), False)
    needs_tree |= dict.fromkeys((listed[slot].mesh for slot in in_trees), True)
    old = old if old and old.connection is connection else None
    with entered(own_scope(connection.device)):
        fits = old and old.takes(needs_tree, len(listed))
        replica = old if old and fits else Replica(connection, needs_tree, len(listed), old)
        replica.update(instances, matrices, _padded(boxes, matrices, bounds), panels, in_trees)
    return replica


class Replica:
    """Its `argument` stays good through every update, as another thread may be about to use it."""

    def __init__(
        self, connection: Connection, needs_tree: dict[Mesh, bool], count: int, old: Replica | None
    ) -> None:
        self.connection = connection
        self.edition = -1
        self.instances: dict[int, Instance] = {}
        """In the order of their rows."""
        self.places: dict[Mesh, Place] = {}
        self._capacity = max(1 << count.bit_length(), _FEWEST_INSTANCES)
        self._has_trees = any(needs_tree.values())
        self._embree = (
            _embree.embree() if self._has_trees and connection.driver.calls_native_code else None
        )
        self._scenes: dict[Mesh, tuple[int, _embree.MeshScene]] = dict(old._scenes if old else {})
        self._next_row = 0
        self._next_node = _FIRST_INSTANCE + self._capacity * (
            layout.INSTANCE_ROWS + layout.NODE_ROWS
        )
        self._find_places(needs_tree)
        # An accel that has changed once is likely to again.
        self._geometry = self._rows(self._next_row, with_spare=old is not None)
        self._nodes = self._rows(self._next_node, with_spare=old is not None)
        arrays = self._nodes, self._geometry
        self._top = _embree.TopScene(self._embree) if self._embree else None
        if self._embree and self._top:
            self.argument = _arguments.WithEmbree(*arrays, self._top.handle, **self._embree.entries)
            self.argument.keeps_alive = self._top
        else:
            kind = _arguments.WithTrees if self._has_trees else _arguments.PanelsOnly
            self.argument = kind(*arrays)

    def _rows(self, count: int, *, with_spare: bool) -> Array:
        most = self.connection.driver.limits.array_bytes // ivec4._ir_type.dtype.itemsize
        spare = min(count // 2, _MOST_SPARE_ROWS, max(most - count, 0)) * with_spare
        return Array(self.connection, (max(count + spare, 1), 4), ivec4._ir_type)

    def takes(self, needs_tree: dict[Mesh, bool], count: int) -> bool:
        """New meshes go after the old. If they do not fit, it is of no more use."""
        if count > self._capacity or any(needs_tree.values()) != self._has_trees:
            return False
        self._find_places(needs_tree)
        in_use = sum(len(mesh._vertices) + len(mesh.faces) for mesh in needs_tree)
        rows = len(self._geometry)
        return self._next_row <= rows <= 4 * in_use and self._next_node <= len(self._nodes)

    def _find_places(self, needs_tree: dict[Mesh, bool]) -> None:
        self._scenes = {mesh: kept for mesh, kept in self._scenes.items() if mesh in needs_tree}
        old, self.places = self.places, {}
        for mesh, needed in needs_tree.items():
            place = old.get(mesh)
            if place is None or (needed and not place.has_tree):
                has_nodes, faces = needed and not self._embree, len(mesh.faces)
                first_face = self._next_row + len(mesh._vertices)
                first_node = self._next_node if has_nodes else None
                place = Place(self._next_row, first_face, first_node, needed)
                self._next_row = first_face + faces
                self._next_node += (faces - 1) * layout.NODE_ROWS * has_nodes
            self.places[mesh] = place

    def update(
        self,
        instances: dict[int, Instance],
        matrices: Matrix,
        boxes: NDArray[np.float32],
        panels: dict[int, NDArray[Any]],
        in_trees: list[int],
    ) -> None:
        for mesh, place in self.places.items():
            if place.edition != mesh._edition and len(mesh.faces):
                self._place(mesh, place)
        self.instances, listed = instances, list(instances.values())
        head = np.zeros((_FIRST_INSTANCE + len(listed) * layout.INSTANCE_ROWS, 4), np.int32)
        head[layout.HEADER] = 0, layout.DONE, _FIRST_INSTANCE, 0
        if listed:
            head[_FIRST_INSTANCE:] = self._instance_rows(instances, matrices)
        if panels:
            self._write_panels(head, listed, panels)
        if in_trees:
            head = self._with_top_tree(head, boxes[in_trees], in_trees)
        if self._top:
            self._top.update({n: (self._scenes[listed[n].mesh][1], listed[n][1]) for n in in_trees})
        self._nodes._write(head)

    def _place(self, mesh: Mesh, place: Place) -> None:
        edition, faces = mesh._edition, mesh.faces
        vertices = mesh._vertices_for(self.connection.device)
        kernels.place_vertices[len(vertices)](vertices, self._geometry, place.first_vertex)
        if place.edition is None:
            first_rows = place.first_face, place.first_vertex
            kernels.place_faces[len(faces)](faces, self._geometry, *first_rows)
        if place.first_node is not None:
            children, levels = topology_of(mesh)
            if place.edition is None:
                first_rows = place.first_node, place.first_face
                kernels.link_nodes[len(children)](children, self._nodes, *first_rows)
            check_whole(self.connection)
            fit(self._nodes, self._geometry, place.first_node, levels)
        elif self._embree and place.has_tree:
            built, scene = self._scenes.get(mesh) or (edition, None)
            if scene is None:
                scene = _embree.MeshScene(self._embree, mesh.vertices, faces)
            elif built != edition:
                scene.refit(mesh.vertices)
            self._scenes[mesh] = edition, scene
        check_whole(self.connection)
        place.edition = edition

    def _root(self, mesh: Mesh) -> int:
        place = self.places[mesh]
        if place.first_node is None:
            return layout.DONE
        return int(kernels.reference(topology_of(mesh).root, place.first_node, place.first_face))

    def _instance_rows(self, instances: dict[int, Instance], matrices: Matrix) -> NDArray[np.int32]:
        rows = np.concatenate([np.linalg.inv(matrices), matrices], axis=1)
        words = rows.astype(np.float32).view(np.int32)
        facts = {mesh: (self._root(mesh), at.first_face) for mesh, at in self.places.items()}
        words[:, layout.INSTANCE_FACTS, :3] = [(*facts[i.mesh], n) for n, i in instances.items()]
        words[:, layout.INSTANCE_FACTS, 3] = np.linalg.slogdet(matrices).sign
        return words.reshape(-1, 4)

    def _write_panels(
        self, head: NDArray[np.int32], listed: list[Instance], panels: dict[int, NDArray[Any]]
    ) -> None:
        slots = np.repeat(list(panels), [len(each) for each in panels.values()])
        faces = [
            self.places[listed[slot].mesh].first_face + np.arange(len(triangles))
            for slot, triangles in panels.items()
        ]
        triangles = np.concatenate(list(panels.values()))
        rows = panel_rows(triangles, instance_row(slots), np.concatenate(faces))
        head[layout.FIRST_PANEL :][: len(rows)] = rows
        head[layout.PANEL_DOUBT, :2] = doubtful_slope(triangles).view(np.int32)
        head[layout.HEADER, 0] = len(rows) // layout.PANEL_ROWS

    def _with_top_tree(
        self, head: NDArray[np.int32], boxes: NDArray[np.float32], slots: list[int]
    ) -> NDArray[np.int32]:
        around = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
        head[layout.TREE_BOX : layout.TREE_BOX + 2, :3] = around.view(np.int32)
        if self._embree:
            if len(slots) == 1:
                _, scene = self._scenes[list(self.instances.values())[slots[0]].mesh]
                head[layout.HEADER, 1] = ~instance_row(slots[0])
                head[layout.LONE_TREE].view(np.uint64)[1] = scene.handle
            return head
        topology = tree_over_boxes(boxes, layout.TALLEST_TOP)
        count = len(topology.children)
        # Leaves come last and backwards, so that their complements index them.
        references = np.concatenate(
            [len(head) + np.arange(count) * layout.NODE_ROWS, ~instance_row(np.array(slots[::-1]))]
        )
        nodes = np.zeros((count, layout.NODE_ROWS * 4), np.int32)
        nodes[:, :12] = fitted(topology, boxes)[topology.children].reshape(-1, 12).view(np.int32)
        nodes[:, 12:14] = references[topology.children]
        head[layout.HEADER, 1] = references[topology.root]
        return np.concatenate([head, nodes.reshape(-1, 4)])


def instance_row(slots: Any) -> Any:
    return _FIRST_INSTANCE + slots * layout.INSTANCE_ROWS


def _padded(boxes: NDArray[Any], matrices: Matrix, bounds: NDArray[Any]) -> NDArray[np.float32]:
    """By the rounding of a ray on its way into each instance, too."""
    sizes, reach = np.abs(matrices[:, :3]), np.abs(bounds).max(axis=(1, 2))
    size = sizes[:, :, :3].sum(axis=2).max(axis=1) * reach + sizes[:, :, 3].max(axis=1)
    padded = boxes + 2 * layout.PADDING * size[:, None, None] * np.array([[-1], [1]])
    return np.asarray(padded, np.float32)
