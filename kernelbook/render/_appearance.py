"""How one shape of a scene looks, checked as it is added."""

from __future__ import annotations

import copy
import numbers
import os
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import numpy as np

from kernelbook.ir._types import F32, Struct, Vector
from kernelbook.lang._annotations import definition_of, struct_type
from kernelbook.raytrace._transforms import Matrix
from kernelbook.render._lights import Triple, brightness
from kernelbook.render._own_materials import checked_function, is_own
from kernelbook.render._texture import Texture
from kernelbook.render.materials._diffuse import Diffuse

_METHODS = ("evaluate", "sample", "albedo")
_GREY = Diffuse()


@dataclass(frozen=True, eq=False)
class Appearance:
    material: Any
    """A struct with a material's methods, or a function of the surface."""
    emission: Triple | Texture | None
    two_sided: bool
    alpha: float | Texture
    normal_map: Texture | None
    smooth: bool | None
    sphere_placing: Matrix | None
    """For a sphere, what makes it from the one of radius 1."""

    @property
    def uses_uvs(self) -> bool:
        parts = self.emission, self.alpha, self.normal_map, *vars(self.material).values()
        is_function = isinstance(self.material, FunctionType)
        return is_function or any(isinstance(part, Texture) for part in parts)

    def with_material(self, material: Any) -> Appearance:
        return replace(self, material=_material(material))


def appearance(
    material: Any = None,
    emission: Any = None,
    two_sided: bool = False,
    alpha: Any = 1.0,
    normal_map: Any = None,
    smooth: bool | None = None,
    sphere_placing: Matrix | None = None,
) -> Appearance:
    _refuse_picture(emission, "`emission`")
    _refuse_picture(alpha, "`alpha`")
    if not isinstance(emission, Texture | None):
        emission = brightness(emission, "`emission`")
        emission = emission if any(emission) else None
    if not isinstance(alpha, Texture) and not (
        isinstance(alpha, numbers.Real) and 0 <= float(alpha) <= 1
    ):
        raise ValueError(f"`alpha` is a number from 0 to 1 or a kb.Texture, not {alpha!r}")
    if not isinstance(normal_map, Texture | None):
        normal_map = Texture(normal_map)
    opacity = alpha if isinstance(alpha, Texture) else float(alpha)
    parts = emission, bool(two_sided), opacity, normal_map, smooth, sphere_placing
    return Appearance(_material(material), *parts)


def _refuse_picture(given: Any, what: str) -> None:
    is_array = isinstance(given, np.ndarray) and given.ndim >= 2
    if is_array or isinstance(given, str | os.PathLike):
        fault = "an array" if is_array else repr(given)
        raise TypeError(f"{what} takes a picture as `kb.Texture(picture)`, not as {fault}")


def _material(given: Any) -> Any:
    if given is None:
        return _GREY
    if isinstance(given, FunctionType):
        return checked_function(given)
    if isinstance(given, np.ndarray) and given.shape not in ((4, 4), (3, 4)):
        _refuse_picture(given, "a material")
    if isinstance(given, Texture | tuple | list | int | float | np.number) or np.shape(given) == (
        3,
    ):
        return Diffuse(given)  # type: ignore[call-arg]
    kind = type(given)
    if definition_of(kind) is None:
        fix = f"; call it, as in `{given.__name__}()`" if definition_of(given) else ""
        fix = "; a transform goes in `transform=`" if np.ndim(given) == 2 else fix
        raise TypeError(
            "a material is a colour, a function of the surface, or one such as `kb.Diffuse(…)`, "
            f"not {given!r}{fix}"
        )
    if missing := [name for name in _METHODS if not hasattr(kind, name)]:
        raise TypeError(f"to be a material, struct {kind.__name__} needs a method `{missing[0]}`")
    declared = struct_type(kind)
    for name, type_ in declared.fields:
        if not isinstance(declared, Struct) or type_ not in (F32, Vector(F32, 3)):
            raise TypeError(f"a material's fields are f32 or vec3, but `{name}` is {type_}")
    # kernelbook's own cannot change; a user's could, unnoticed.
    return copy.deepcopy(given) if is_own(kind) else given
