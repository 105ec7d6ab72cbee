"""`Scene.load`. Each format's reader is imported when a file first needs it."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from kernelbook.raytrace._file_access import BadFile, existing_file, format_suffix
from kernelbook.raytrace._file_meshes import part_of
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._mesh_files import MESH_SUFFIXES, load_mesh
from kernelbook.raytrace._progress import progress_bar
from kernelbook.render._file_staging import Y_UP, Z_UP, is_curved, stage
from kernelbook.render._scene import Scene
from kernelbook.runtime._warnings import warn

_MOST_NAMED = 8


def load_scene(path: str | os.PathLike[str]) -> Scene:
    file = existing_file(path)
    suffix = format_suffix(file)
    match suffix:
        case ".pbrt":
            from kernelbook.render.pbrt._load import load_pbrt

            return load_pbrt(file)
        case ".gltf" | ".glb":
            from kernelbook.render._file_gltf_scene import gltf_scene

            scene = gltf_scene(file)
        case ".obj":
            scene = _obj_scene(file)
        case ".ply":
            scene = _ply_scene(file)
        case ".stl":
            scene = Scene()
            scene.add(load_mesh(file))
        case ".hdr" | ".exr" | ".pfm":
            raise BadFile(file, "it is a picture; add `kb.Environment(path)` to a scene")
        case _:
            endings = ", ".join((*MESH_SUFFIXES, ".pbrt"))
            raise BadFile(file, f"the name of a scene's file ends in one of {endings}")
    stage(scene, Z_UP if suffix == ".stl" else Y_UP)
    return scene


def _bare_colour(mesh: Mesh) -> float | None:
    return None if mesh.colors is None else 1.0


def _ply_scene(path: Path) -> Scene:
    from kernelbook.raytrace._file_ply import read_ply

    mesh, textures = read_ply(path)
    material: object = _bare_colour(mesh)
    if len(textures) > 1 or (textures and mesh.uvs is None):
        warn(f"{path}: {', '.join(textures)} left out, as only one texture with uvs is supported")
    elif textures:
        from kernelbook.render._file_textures import named_picture

        if picture := named_picture(textures[0], path, str(path)):
            material = picture.texture(is_colour=True)
            # Vertex colours beside a texture stand in for it, and would darken it.
            mesh = Mesh(mesh.vertices, mesh.faces, normals=mesh.normals, uvs=mesh.uvs)
    scene = Scene()
    scene.add(mesh, material, smooth=mesh.normals is not None or is_curved(mesh))
    return scene


def _obj_scene(path: Path) -> Scene:
    """With a shape for each material, in the order of their first use."""
    from kernelbook.raytrace._file_obj import read_obj

    obj, scene = read_obj(path), Scene()
    mesh = obj.mesh
    smooth = mesh.normals is not None or (not obj.states_smoothing and is_curved(mesh))
    runs: dict[str | None, list[range]] = {}
    ends = [*(first for first, _ in obj.material_runs[1:]), len(mesh.faces)]
    for (first, name), end in zip(obj.material_runs, ends, strict=True):
        if first < end:
            runs.setdefault(name, []).append(range(first, end))
    if list(runs) == [None]:
        scene.add(mesh, _bare_colour(mesh), smooth=smooth)
        return scene

    from kernelbook.render._file_mtl import Materials
    from kernelbook.render._file_textures import lacks_uvs

    materials = Materials(obj.libraries, path)
    if missing := [repr(name) for name in runs if name is not None and name not in materials]:
        names = ", ".join(missing[:_MOST_NAMED]) + ", …" * (len(missing) > _MOST_NAMED)
        warn(f"{path}: no MTL file defines these materials, so they are plain: {names}")
    with progress_bar(len(runs), path.name, "material") as bar:
        for name, spans in runs.items():
            is_defined = name is not None and name in materials
            looks = materials.looks(str(name)) if is_defined else {"material": _bare_colour(mesh)}
            if lacks_uvs(mesh, looks):
                warn(f"{path}: material {name!r} has textures, but the mesh has no uvs")
            faces = np.concatenate([np.arange(span.start, span.stop) for span in spans])
            scene.add(mesh if len(runs) == 1 else part_of(mesh, faces), smooth=smooth, **looks)
            bar.advance(1)
    return scene
