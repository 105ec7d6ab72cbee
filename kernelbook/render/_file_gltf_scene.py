"""A glTF file's shapes, lights and camera, in a scene."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from kernelbook.lang._camera import Camera
from kernelbook.raytrace._file_gltf import Node, Part, extension, parts, scene_nodes
from kernelbook.raytrace._file_gltf_data import Gltf
from kernelbook.raytrace._file_meshes import moved
from kernelbook.raytrace._progress import progress_bar
from kernelbook.raytrace._transforms import Matrix, checked_transform
from kernelbook.render._file_gltf_materials import GltfMaterials
from kernelbook.render._file_textures import Looks, lacks_uvs
from kernelbook.render._lights import DistantLight, PointLight, brightness
from kernelbook.render._scene import Scene

_LIGHTS = "KHR_lights_punctual"
_UNDERSTOOD = {
    "EXT_mesh_gpu_instancing", "EXT_texture_webp", _LIGHTS, "KHR_materials_emissive_strength",
    "KHR_materials_ior", "KHR_materials_pbrSpecularGlossiness", "KHR_materials_transmission",
    "KHR_materials_unlit", "KHR_materials_volume", "KHR_mesh_quantization", "KHR_node_visibility",
    "KHR_texture_transform",
}  # fmt: skip
_LUMENS_A_WATT = 683
_BRIGHTEST_PLAIN = 50
"""Lights that give the shapes more than this are in lux, rather than relative to white."""


def gltf_scene(path: Path) -> Scene:
    gltf, scene = Gltf(path), Scene()
    with gltf.reading("extensionsUsed"):
        for name in sorted(set(gltf.json.get("extensionsUsed", ())) - _UNDERSTOOD):
            gltf.warn(f"{name} is not supported, and is left out")
    if gltf.json.get("animations"):
        gltf.warn("animations are not supported, so the scene is at rest")
    nodes, materials = scene_nodes(gltf), GltfMaterials(gltf)
    with progress_bar(None, path.name, "shape") as bar:
        for part in parts(gltf, nodes):
            looks = materials.looks(part.material)
            if lacks_uvs(part.mesh, looks):
                gltf.warn(f"materials[{part.material}] has textures, but a mesh of it has no uvs")
            with gltf.reading(part.where):
                for matrix in part.transforms:
                    _add(scene, part, matrix, looks)
                    bar.advance(1)
    if not scene.accel.triangles:
        gltf.warn("its scene has no triangles")
    _add_lights(scene, gltf, nodes)
    for node in nodes:
        if "camera" in node.json and scene._camera is None:
            with gltf.reading(f"the camera of {node.where}"):
                _set_camera(scene, gltf, node)
    return scene


def _add(scene: Scene, part: Part, matrix: Matrix, looks: Looks) -> None:
    try:
        scene.add(part.mesh, transform=matrix, **looks)
    except ValueError:
        if not np.isfinite(matrix).all() or np.linalg.cond(matrix[:3, :3]) < 1e6:
            checked_transform(matrix)
            raise
        # Rays cannot go through a scale of zero, which hides a mesh or presses it flat.
        if np.linalg.matrix_rank(matrix[:3, :3]) >= 2:
            scene.add(moved(part.mesh, matrix), **looks)


def _add_lights(scene: Scene, gltf: Gltf, nodes: list[Node]) -> None:
    centre, radius = _centre_and_radius(scene)
    found: list[tuple[Any, Any, Any]] = []
    brightest = 0.0
    for node in nodes:
        with gltf.reading(f"the light of {node.where}"):
            if not (named := extension(node.json, _LIGHTS)):
                continue
            light = gltf.entry("lights", named["light"], extension(gltf.json, _LIGHTS))
            power = np.multiply(light.get("color", (1, 1, 1)), light.get("intensity", 1))
            irradiance = max(brightness(power, "its intensity"))
            if light["type"] == "directional":
                found.append(
                    (DistantLight, DistantLight(-node.world_from_node[:3, 2]).direction, power)
                )
            else:
                if light["type"] != "point":
                    gltf.warn(f"{light['type']} lights are not supported, and shine all around")
                position = node.world_from_node[:3, 3]
                irradiance /= max(float(np.linalg.norm(position - centre)), radius) ** 2
                found.append((PointLight, position, power))
            brightest = max(brightest, irradiance)
    unit = _LUMENS_A_WATT if brightest > _BRIGHTEST_PLAIN else 1
    scene.lights += [kind(place, power / unit) for kind, place, power in found if power.any()]


def _set_camera(scene: Scene, gltf: Gltf, node: Node) -> None:
    camera = gltf.entry("cameras", node.json["camera"])
    if "perspective" not in camera:
        gltf.warn("orthographic cameras are not supported, and are left out")
        return
    fov = math.degrees(camera["perspective"]["yfov"])
    aspect = camera["perspective"].get("aspectRatio") or 1
    _, up, back, position = node.world_from_node[:3].T
    if not (0 < fov < 180 and 1 / 16 <= aspect <= 16 and np.cross(up, back).any()):
        gltf.warn(f"the camera of {node.where} shows nothing, and is left out")
        return
    up, back = up / np.linalg.norm(up), back / np.linalg.norm(back)
    # A live view orbits the target, so that lies among the shapes.
    centre, radius = _centre_and_radius(scene)
    distance = max(np.dot(position - centre, back), radius / 4, 1e-4 * np.abs(position).max())
    # It also turns about `up`, which for a camera without roll had best be the world's.
    is_level = abs(np.cross(up, back)[1]) < 1e-5 and up[1] > 0.01
    view = position, position - distance * back, (0, 1, 0) if is_level else up
    scene.camera = Camera(*view, fov=fov)  # type: ignore[call-arg]
    scene.size = round(scene.size[1] * aspect), scene.size[1]


def _centre_and_radius(scene: Scene) -> tuple[Any, float]:
    low, high = scene.accel.bounds.astype(np.float64)
    return (low + high) / 2, float(np.linalg.norm(high - low)) / 2 or 1.0
