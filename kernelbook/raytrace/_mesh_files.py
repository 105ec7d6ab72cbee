"""`Mesh.load`. Each format's reader is imported when a file first needs it."""

from __future__ import annotations

import os
from pathlib import Path

from kernelbook.raytrace._file_access import BadFile, existing_file, format_suffix
from kernelbook.raytrace._file_meshes import check_triangle_count, joined, moved
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._progress import progress_bar

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".gltf", ".glb")


def load_mesh(path: str | os.PathLike[str]) -> Mesh:
    file = existing_file(path)
    match format_suffix(file):
        case ".obj":
            from kernelbook.raytrace._file_obj import read_obj

            return read_obj(file).mesh
        case ".ply":
            from kernelbook.raytrace._file_ply import read_ply

            return read_ply(file).mesh
        case ".stl":
            from kernelbook.raytrace._file_stl import read_stl

            return read_stl(file)
        case ".gltf" | ".glb":
            return _whole_gltf(file)
        case ".pbrt":
            raise BadFile(file, "it is a whole scene, for `kb.Scene.load`")
    raise BadFile(file, f"the name of a mesh's file ends in one of {', '.join(MESH_SUFFIXES)}")


def _whole_gltf(path: Path) -> Mesh:
    from kernelbook.raytrace._file_gltf import parts, scene_nodes
    from kernelbook.raytrace._file_gltf_data import Gltf

    gltf = Gltf(path)
    found = list(parts(gltf, scene_nodes(gltf)))
    triangles = sum(len(part.mesh.faces) * len(part.transforms) for part in found)
    if not triangles:
        raise BadFile(path, "its scene has no triangles")
    check_triangle_count(triangles, path)
    meshes = []
    with progress_bar(triangles, path.name, "triangle") as bar:
        for part in found:
            with gltf.reading(part.where):
                for matrix in part.transforms:
                    meshes.append(moved(part.mesh, matrix))
                    bar.advance(len(part.mesh.faces))
    return joined(meshes)
