"""Maps pbrt's materials to kernelbook's."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kernelbook.render._texture import Texture
from kernelbook.render.materials._coated import Coated
from kernelbook.render.materials._conductor import Conductor
from kernelbook.render.materials._dielectric import Dielectric
from kernelbook.render.materials._diffuse import Diffuse
from kernelbook.render.materials._metals import color_from_ior
from kernelbook.render.pbrt._description import Name
from kernelbook.render.pbrt._parameters import Parameter, Statement
from kernelbook.render.pbrt._pictures import Picture, Value, mean
from kernelbook.render.pbrt._places import quoted
from kernelbook.render.pbrt._spectra import (
    LUMINANCE,
    SPECTRAL_TYPES,
    reflected,
    sampled,
    surface_colour,
)
from kernelbook.render.pbrt._textures import Textures

_NEAREST = {
    "coatedconductor": "a conductor without the coat",
    "thindielectric": "a mirror that most light passes through",
    "subsurface": "coated diffuse",
    "mix": "the one of its two that it has more of",
}
_EXACT = ("diffuse", "conductor", "dielectric", "coateddiffuse")
_INVISIBLE = ("interface", "none", "")


class Finish(NamedTuple):
    material: Any = None
    normal_map: Texture | None = None
    opacity: float = 1.0
    is_textured: bool = False


class Materials:
    def __init__(self, textures: Textures) -> None:
        self._textures, self._baker = textures, textures.baker
        self._made: dict[Statement | str, Finish] = {}

    def define(self, material: Statement, name: str | None = None) -> None:
        if material.kind in _INVISIBLE:
            material.unsupported("shapes that only bound a medium are left out")
            finish = Finish(opacity=0)
        else:
            with material.place.blamed():
                finish = self._finish(material)
        material.note_unused()
        self._made[material if name is None else name] = finish

    def finish_of(self, material: Statement | Name | None) -> Finish:
        if not isinstance(material, Name):
            return self._made[material] if material else Finish()
        if material.text not in self._made:
            raise material.place.error(f"no MakeNamedMaterial defines {quoted(material.text)}")
        return self._made[material.text]

    def _finish(self, material: Statement) -> Finish:
        if material.kind not in _EXACT:
            nearest = _NEAREST.get(material.kind, "diffuse")
            material.notes.add(material.place, f"{material} is not supported; it becomes {nearest}")
        kind: Any
        fields: dict[str, Any]
        opacity = 1.0
        match material.kind:
            case "mix":
                return self._greater_part(material)
            case "conductor" | "coatedconductor":
                prefix = "conductor." * (material.kind == "coatedconductor")
                kind, fields = Conductor, {"roughness": self._roughness(material, prefix)}
                fields["color"] = self._baker.colour(self._metal_colour(material, prefix))
            case "dielectric":
                kind = Dielectric
                fields = {"roughness": self._roughness(material), "ior": _index(material, 0.1, 10)}
            case "thindielectric":
                once = float(color_from_ior(_index(material, 0.1, 10), 0))
                kind, fields, opacity = Conductor, {"color": 1}, 2 * once / (1 + once)
            case "coateddiffuse" | "subsurface":
                material.pass_over("maxdepth", "nsamples")
                kind, fields = Coated, {"color": self._reflectance(material)}
                fields |= {"roughness": self._roughness(material), "ior": _index(material, 1, 4)}
            case _:
                kind, fields = Diffuse, {"color": self._reflectance(material)}
        normal_map = self._textures.normal_map(material)
        is_textured = any(isinstance(each, Texture) for each in (normal_map, *fields.values()))
        return Finish(kind(**fields), normal_map, opacity, is_textured)

    def _reflectance(self, material: Statement) -> Any:
        return self._colour_of(
            material, self._textures.value(material, "reflectance", "spectrum", 0.5)
        )

    def _colour_of(self, material: Statement, value: Value) -> Any:
        if not isinstance(value, Picture) and value.max() > 1.05:
            material.note('a "reflectance" above 1 is taken as 1')
        return self._baker.colour(value)

    def _metal_colour(self, material: Statement, prefix: str) -> Value:
        if (given := self._textures.find(material, "reflectance", "spectrum")) is not None:
            return given
        indices = [
            material.find(prefix + part, "texture", *SPECTRAL_TYPES)
            or Parameter("spectrum", part, [f"metal-Cu-{part}"], material.place)
            for part in ("eta", "k")
        ]
        if all(each.type == "spectrum" for each in indices):
            return reflected(color_from_ior(*(sampled(each, material.main) for each in indices)))
        values = [
            self._textures.value(material, each.name, "spectrum", 1)
            if each.type == "texture"
            else surface_colour(each, material.main)
            for each in indices
        ]
        return self._baker.combined(material, color_from_ior, *values)

    def _roughness(self, material: Statement, prefix: str = "") -> float | Texture:
        def along(axis: str) -> Value:
            own = self._textures.find(material, f"{prefix}{axis}roughness", "float")
            if own is None:
                return self._textures.value(material, f"{prefix}roughness", "float", 0)
            return own

        u, v = along("u"), along("v")
        if u is not v and (isinstance(u, Picture) or isinstance(v, Picture) or u[0] != v[0]):
            material.note("anisotropy is not supported; the two roughnesses become one between")
        convert = _from_remapped if material.flag("remaproughness", True) else _from_alphas
        roughness = self._baker.combined(material, convert, u, v)
        if not isinstance(roughness, Picture) and roughness[0] > 1:
            material.note("a roughness above 1 is taken as 1")
        return self._baker.fraction(roughness)

    def _greater_part(self, mix: Statement) -> Finish:
        names = mix.require("materials", "string")
        if len(names.values) != 2:
            raise names.error("takes the names of two materials")
        first, second = (self.finish_of(Name(str(each), names.place)) for each in names.values)
        return second if mean(self._textures.value(mix, "amount", "float", 0.5))[0] > 0.5 else first


def _index(material: Statement, least: float, most: float) -> float:
    if not (given := material.find("eta", "float", *SPECTRAL_TYPES)):
        return 1.5
    if given.type == "float":
        index = float(given.row[0])
    else:
        material.note('dispersion is not supported; "eta" is the same for all colours')
        index = float(surface_colour(given, material.main) @ LUMINANCE)
    if not least <= index <= most:
        material.note(f'"eta" is kept between {least} and {most}')
    return min(max(index, least), most)


def _from_alphas(u: Any, v: Any) -> Any:
    """GGX's alpha is the square of kernelbook's roughness."""
    return (np.maximum(u, 0) * np.maximum(v, 0)) ** (1 / 4)


def _from_remapped(u: Any, v: Any) -> Any:
    """It is the square root of pbrt's."""
    return np.sqrt(_from_alphas(u, v))
