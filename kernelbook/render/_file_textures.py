"""What the material readers share."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from kernelbook.raytrace._file_access import named_file
from kernelbook.raytrace._mesh import Mesh
from kernelbook.render._image_files import read_pixels
from kernelbook.render._texture import Texture
from kernelbook.runtime._warnings import warn

Looks = dict[str, Any]
"""The arguments of `Scene.add`, apart from the mesh and its transform."""
UNREADABLE = (OSError, ValueError)
HIGHEST_IOR = 4


class Picture:
    """One file's pixels, which all its textures share."""

    def __init__(self, pixels: Any) -> None:
        self._shared = Texture(pixels)
        self.is_srgb = pixels.dtype.kind == "u"
        self.has_alpha = pixels.ndim == 3 and pixels.shape[2] == 4

    def texture(self, *, is_colour: bool = False, **options: Any) -> Texture:
        return Texture(self._shared, srgb=is_colour and self.is_srgb, **options)

    def levels(self, channels: Any, step: int = 1) -> Any:
        """With 1 for white."""
        pixels = self._shared._pixels[::step, ::step, channels]
        return pixels / np.float32(255 if pixels.dtype == np.uint8 else 1)

    def normal_map(self, strength: float, **options: Any) -> Texture:
        if strength == 1:
            return self.texture(**options)
        normals = (2 * self.levels(slice(3)) - 1) * np.array([strength, strength, 1], "f")
        normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-6)
        return Texture((normals * 127.5 + 128).astype(np.uint8), srgb=False, **options)


def named_picture(name: str, naming: Path, where: str) -> Picture | None:
    try:
        return Picture(read_pixels(named_file(name, naming)))
    except UNREADABLE as error:
        warn(f"{where}: the texture {name!r} is left out, as {error}")
        return None


def lacks_uvs(mesh: Mesh, looks: Looks) -> bool:
    if mesh.uvs is not None:
        return False
    material = looks.get("material")
    fields = [getattr(material, name, None) for name in ("color", "roughness", "metallic")]
    return any(isinstance(each, Texture) for each in (*looks.values(), *fields))
