"""glTF's materials, as ours."""

# A struct's constructor is made at run time.
# mypy: disable-error-code="call-arg"
from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from kernelbook.raytrace._file_gltf import extension, main_uv_set, uv_set
from kernelbook.raytrace._file_gltf_data import Gltf, Json
from kernelbook.render._file_textures import HIGHEST_IOR, UNREADABLE, Looks, Picture
from kernelbook.render._image_files import decoded_pixels
from kernelbook.render._texture import Texture
from kernelbook.render.materials._coated import Coated
from kernelbook.render.materials._dielectric import Dielectric
from kernelbook.render.materials._diffuse import Diffuse
from kernelbook.render.materials._principled import Principled

_WRAPS = {33071: "clamp", 33648: "mirror"}
_NEAREST = 9728
_USUAL_IOR = 1.5


class GltfMaterials:
    def __init__(self, gltf: Gltf) -> None:
        self._gltf = gltf
        self._looks: dict[int | None, Looks] = {}
        self._pictures: dict[int, Picture | None] = {}

    def looks(self, number: int | None) -> Looks:
        if number not in self._looks:
            with self._gltf.reading(f"materials[{number}]"):
                described = {} if number is None else self._gltf.entry("materials", number)
                name = f"material {described.get('name', number)!r}"
                self._looks[number] = _Material(self, self._gltf, described, name).looks()
        return self._looks[number]

    def picture(self, texture: Json) -> Picture | None:
        number = extension(texture, "EXT_texture_webp").get("source", texture.get("source"))
        if number is None:
            needed = ", ".join(texture.get("extensions", ())) or "a source"
            self._gltf.warn(f"a texture is left out, as it needs {needed}")
            return None
        image = self._gltf.entry("images", number)
        if number not in self._pictures:
            uri = image.get("uri", "data:")
            name = image.get("name", f"images[{number}]") if uri.startswith("data:") else uri
            stored = None if "uri" in image else bytes(self._gltf.view(image["bufferView"]))
            try:
                data = self._gltf.linked(uri) if stored is None else stored
                self._pictures[number] = Picture(decoded_pixels(data, Path(name)))
            except UNREADABLE as error:
                self._gltf.warn(f"the texture {name!r} is left out, as {error}")
                self._pictures[number] = None
        return self._pictures[number]


class _Material:
    def __init__(self, materials: GltfMaterials, gltf: Gltf, described: Json, name: str) -> None:
        self._materials, self._gltf, self._json, self._name = materials, gltf, described, name
        self._pbr: Json = described.get("pbrMetallicRoughness", {})
        if older := extension(described, "KHR_materials_pbrSpecularGlossiness"):
            self._warn(
                "of KHR_materials_pbrSpecularGlossiness, specular colour and maps are left out"
            )
            self._pbr = {
                "baseColorFactor": older.get("diffuseFactor", (1, 1, 1, 1)),
                "baseColorTexture": older.get("diffuseTexture"),
                "metallicFactor": 0,
                "roughnessFactor": 1 - older.get("glossinessFactor", 1),
            }

    def looks(self) -> Looks:
        *base, opacity = _fractions(self._pbr.get("baseColorFactor", (1, 1, 1, 1)), 4)
        return {
            "material": self._material(self._colour(self._pbr.get("baseColorTexture"), base)),
            "emission": self._emission(),
            "two_sided": bool(self._json.get("doubleSided")),
            "alpha": self._alpha(opacity),
            "normal_map": self._normal_map(),
        }

    def _material(self, colour: Any) -> Any:
        if "KHR_materials_unlit" in self._json.get("extensions", ()):
            self._warn("KHR_materials_unlit is not supported, so it is lit, as a diffuse surface")
            return Diffuse(colour)
        metallic = self._amount("metallicFactor", "b")
        roughness = self._amount("roughnessFactor", "g")
        ior = extension(self._json, "KHR_materials_ior").get("ior", _USUAL_IOR)
        ior = min(ior, HIGHEST_IOR) if ior >= 1 else HIGHEST_IOR  # Zero stands for infinity.
        transmission = extension(self._json, "KHR_materials_transmission")
        clear = transmission.get("transmissionFactor", 0)
        clear *= 1 if isinstance(metallic, Texture) else 1 - metallic
        if 0 < clear < 1 or (clear and "transmissionTexture" in transmission):
            chosen = "glass" if clear >= 0.5 else "opaque"
            self._warn(f"partial transmission is not supported, so all of it is {chosen}")
        if clear >= 0.5:
            if "attenuationDistance" in extension(self._json, "KHR_materials_volume"):
                self._warn("the attenuation of KHR_materials_volume is not supported")
            return Dielectric(colour, roughness, ior)
        if not math.isclose(ior, _USUAL_IOR, abs_tol=0.06):  # Blender's is 1.45.
            if metallic == 0:
                return Coated(colour, roughness, ior)
            if metallic != 1:
                self._warn("KHR_materials_ior is not supported on what is partly metal")
        return Principled(colour, metallic, roughness)

    def _emission(self) -> Any:
        stronger = extension(self._json, "KHR_materials_emissive_strength")
        radiance = np.multiply(
            _fractions(self._json.get("emissiveFactor", (0, 0, 0)), 3),
            stronger.get("emissiveStrength", 1),
        )
        if not 0 <= radiance.min() <= radiance.max() <= 1e30:
            raise ValueError(f"its emission cannot be {radiance.tolist()}")
        return self._colour(self._json.get("emissiveTexture"), radiance) if radiance.any() else None

    def _alpha(self, opacity: float) -> Any:
        mode = self._json.get("alphaMode", "OPAQUE")
        if mode == "OPAQUE":
            return 1.0
        if mode not in ("BLEND", "MASK"):
            raise ValueError(f"{mode!r} is no alphaMode")
        cutoff = self._json.get("alphaCutoff", 0.5)
        picture, placement = self._texture(self._pbr.get("baseColorTexture"))
        if picture is None or not picture.has_alpha:
            return opacity if mode == "BLEND" else float(opacity >= cutoff)
        if mode == "BLEND":
            return picture.texture(channel="a", scale=opacity, **placement)
        is_solid = picture.levels(3) * opacity >= cutoff
        return Texture(is_solid * np.uint8(255), srgb=False, **placement)

    def _normal_map(self) -> Texture | None:
        reference = self._json.get("normalTexture", {})
        picture, placement = self._texture(reference)
        if picture is None:
            return None
        return picture.normal_map(float(reference.get("scale", 1)), **placement)

    def _colour(self, reference: Json | None, factor: Any) -> Any:
        picture, placement = self._texture(reference)
        if picture is None:
            return tuple(factor)
        return picture.texture(is_colour=True, scale=factor, **placement)

    def _amount(self, name: str, channel: str) -> Any:
        (factor,) = _fractions(self._pbr.get(name, 1), 1)
        picture, placement = self._texture(self._pbr.get("metallicRoughnessTexture"))
        if picture is None or not factor:
            return factor
        return picture.texture(channel=channel, scale=factor, **placement)

    def _texture(self, reference: Json | None) -> tuple[Picture | None, dict[str, Any]]:
        if not reference:
            return None, {}
        if uv_set(reference) != main_uv_set(self._json):
            self._warn(
                f"a texture on a second set of uvs, TEXCOORD_{uv_set(reference)}, is left out"
            )
            return None, {}
        texture = self._gltf.entry("textures", reference["index"])
        sampler = self._gltf.entry("samplers", texture["sampler"]) if "sampler" in texture else {}
        if sampler.get("magFilter") == _NEAREST:
            self._gltf.warn("the NEAREST filter is not supported, so textures are interpolated")
        moved = extension(reference, "KHR_texture_transform")
        (across, down), (right, below) = moved.get("scale", (1, 1)), moved.get("offset", (0, 0))
        sine, cosine = math.sin(moved.get("rotation", 0)), math.cos(moved.get("rotation", 0))
        return self._materials.picture(texture), {
            "wrap": tuple(_WRAPS.get(sampler.get(key, 0), "repeat") for key in ("wrapS", "wrapT")),
            "uv_transform": [
                [cosine * across, sine * down, right],
                [-sine * across, cosine * down, below],
            ],
        }

    def _warn(self, problem: str) -> None:
        self._gltf.warn(f"{self._name}: {problem}")


def _fractions(given: Any, count: int) -> list[float]:
    numbers = np.array(given, np.float64).ravel()
    if len(numbers) != count or np.isnan(numbers).any():
        raise ValueError(f"expected {count} numbers from 0 to 1, not {given!r}")
    return [float(each) for each in numbers.clip(0, 1)]
