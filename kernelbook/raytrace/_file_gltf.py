"""The meshes of a glTF file, and where its nodes put them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelbook.raytrace._accel import MOST_INSTANCES
from kernelbook.raytrace._file_access import BadFile
from kernelbook.raytrace._file_gltf_data import Gltf, Json
from kernelbook.raytrace._file_meshes import Table, check_points, shaded_mesh
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._transforms import FARTHEST, Matrix

_TRIANGLES, _STRIP, _FAN = 4, 5, 6


class Node(NamedTuple):
    where: str
    json: Json
    world_from_node: Matrix


class Part(NamedTuple):
    """A primitive, with its `(n, 4, 4)` transforms under one node."""

    where: str
    mesh: Mesh
    material: int | None
    transforms: Matrix


def extension(owner: Json, name: str) -> Json:
    found: Json = owner.get("extensions", {}).get(name, {})
    return found


def uv_set(reference: Json) -> int:
    """Which TEXCOORD a reference to a texture reads."""
    return int((reference | extension(reference, "KHR_texture_transform")).get("texCoord", 0))


def main_uv_set(material: Json) -> int:
    """A mesh has one set of uvs, so the most visible texture chooses it."""
    pbr = material.get("pbrMetallicRoughness", {})
    references = (
        extension(material, "KHR_materials_pbrSpecularGlossiness").get("diffuseTexture"),
        pbr.get("baseColorTexture"),
        material.get("emissiveTexture"),
        material.get("normalTexture"),
        pbr.get("metallicRoughnessTexture"),
    )
    return next((uv_set(each) for each in references if each), 0)


def scene_nodes(gltf: Gltf) -> list[Node]:
    """Those of the default scene, parents first."""
    with gltf.reading("scenes"):
        if gltf.json.get("scenes"):
            roots = gltf.entry("scenes", gltf.json.get("scene", 0)).get("nodes", [])
        else:
            nodes = gltf.json.setdefault(
                "nodes", [{"mesh": number} for number in range(len(gltf.json.get("meshes", ())))]
            )
            children = {child for node in nodes for child in node.get("children", ())}
            roots = [number for number in range(len(nodes)) if number not in children]
        waiting = [(number, np.eye(4)) for number in reversed(roots)]
    found: dict[int, Node] = {}
    while waiting:
        number, world_from_parent = waiting.pop()
        where = f"nodes[{number}]"
        with gltf.reading(where):
            node = gltf.entry("nodes", number)
            if number in found:
                raise ValueError("it has two parents, or is its own ancestor")
            if extension(node, "KHR_node_visibility").get("visible") is False:
                continue
            matrix = world_from_parent @ _local_transform(node)
            if not (np.abs(matrix) <= FARTHEST).all():
                raise ValueError(f"its transform must be finite and at most {FARTHEST:g}")
            found[number] = Node(where, node, matrix)
            waiting += [(child, matrix) for child in reversed(node.get("children", ()))]
    return list(found.values())


def parts(gltf: Gltf, nodes: list[Node]) -> Iterator[Part]:
    """Nodes that share a mesh get the same `Mesh` objects."""
    known: dict[Any, list[tuple[Mesh, int | None]]] = {}
    instances = 0
    for node in nodes:
        if "mesh" not in node.json:
            continue
        with gltf.reading(node.where):
            number = node.json["mesh"]
            mesh = gltf.entry("meshes", number)
            weights = tuple(node.json.get("weights") or mesh.get("weights", ()))
            if (number, weights) not in known:
                with gltf.reading(f"meshes[{number}]"):
                    known[number, weights] = [
                        (made, each.get("material"))
                        for each in mesh["primitives"]
                        if (made := _primitive(gltf, each, weights))
                    ]
            transforms = node.world_from_node @ _instances(gltf, node.json)
        if "skin" in node.json:
            gltf.warn("skins are not supported, so their meshes are not posed")
        for made, material in known[number, weights]:
            instances += len(transforms)
            if instances > MOST_INSTANCES:
                raise BadFile(gltf.path, f"it has more than {MOST_INSTANCES:,} instances")
            yield Part(node.where, made, material, transforms)


def _local_transform(node: Json) -> Matrix:
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    matrix: Matrix = _composed(
        np.array(node.get("translation", (0, 0, 0)), np.float64).reshape(1, 3),
        np.array(node.get("rotation", (0, 0, 0, 1)), np.float64).reshape(1, 4),
        np.array(node.get("scale", (1, 1, 1)), np.float64).reshape(1, 3),
    )[0]
    return matrix


def _instances(gltf: Gltf, node: Json) -> Matrix:
    attributes = extension(node, "EXT_mesh_gpu_instancing").get("attributes")
    if not attributes:
        return np.eye(4)[None]
    counts = {gltf.entry("accessors", number)["count"] for number in attributes.values()}
    if len(counts) > 1 or max(counts) > MOST_INSTANCES:
        raise ValueError(f"its instances need one count of at most {MOST_INSTANCES:,}: {counts}")
    defaults = {"TRANSLATION": (0, 0, 0), "ROTATION": (0, 0, 0, 1), "SCALE": (1, 1, 1)}
    tables = [
        gltf.accessor(attributes[name], len(default))
        if name in attributes
        else np.tile(default, (max(counts), 1))
        for name, default in defaults.items()
    ]
    return _composed(*(table.astype(np.float64) for table in tables))


def _composed(translations: Table, quaternions: Table, scales: Table) -> Matrix:
    lengths = np.linalg.norm(quaternions, axis=1)
    x, y, z, w = quaternions.T / np.where(lengths > 0, lengths, 1)
    zero = np.zeros_like(w)
    cross = np.stack([zero, -z, y, z, zero, -x, -y, x, zero], axis=1).reshape(-1, 3, 3)
    matrices = np.tile(np.eye(4), (len(w), 1, 1))
    matrices[:, :3, :3] += 2 * (w[:, None, None] * cross + cross @ cross)
    matrices[:, :3, :3] *= scales[:, None]
    matrices[:, :3, 3] = translations
    return matrices


def _primitive(gltf: Gltf, primitive: Json, weights: tuple[float, ...]) -> Mesh | None:
    attributes, mode = primitive["attributes"], primitive.get("mode", _TRIANGLES)
    if mode not in (_TRIANGLES, _STRIP, _FAN):
        gltf.warn("points and lines are not supported, and are left out")
        return None

    def attribute(name: str, *widths: int) -> Table | None:
        if name not in attributes:
            return None
        table = gltf.accessor(attributes[name], *widths)[:, :3].astype(np.float32)
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and name in target:
                table += weight * gltf.accessor(target[name], *widths)[:, :3]
        return table

    points = attribute("POSITION", 3)
    if points is None:
        gltf.warn("a primitive has no POSITION, and is left out")
        return None
    check_points(points, gltf.path)
    if "indices" in primitive:
        corners = gltf.accessor(primitive["indices"], 1)[:, 0]
    else:
        corners = np.arange(len(points))
    faces = _faces(corners, mode)
    if not len(faces):
        return None
    material = gltf.entry("materials", primitive["material"]) if "material" in primitive else {}
    return shaded_mesh(
        gltf.path,
        points,
        faces,
        normals=attribute("NORMAL", 3),
        uvs=attribute(f"TEXCOORD_{main_uv_set(material)}", 2),
        colors=attribute("COLOR_0", 3, 4),
    )


def _faces(corners: Table, mode: int) -> Table:
    if mode == _TRIANGLES:
        if len(corners) % 3:
            raise ValueError(f"{len(corners):,} corners do not make whole triangles")
        return corners.reshape(-1, 3)
    number = np.arange(len(corners) - 2)
    if mode == _FAN:
        return corners[np.stack([0 * number, number + 1, number + 2], axis=1)]
    return corners[np.stack([number, number + 1 + number % 2, number + 2 - number % 2], axis=1)]
