"""The `LightSource` and `AreaLightSource` directives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelbook.raytrace._transforms import Matrix, checked_transform, transformed
from kernelbook.render._lights import DistantLight, PointLight
from kernelbook.render._scene import Scene
from kernelbook.render.pbrt._description import Light
from kernelbook.render.pbrt._parameters import Statement
from kernelbook.render.pbrt._pictures import Layout, Picture, Value, mean
from kernelbook.render.pbrt._shapes import Geometry
from kernelbook.render.pbrt._sky import Sky, environment, illuminance
from kernelbook.render.pbrt._spectra import LUMINANCE, SPECTRAL_TYPES, light_colour
from kernelbook.render.pbrt._textures import Textures
from kernelbook.render.pbrt._tokens import Numbers

_BRIGHTEST = 1e30
_POINT_LIKE = ("spot", "goniometric", "projection")


class Glow(NamedTuple):
    radiance: Value
    two_sided: bool
    power: float | None
    """Of each piece of a shape, for each unit of `radiance`."""


class Lights:
    """`exposure` is the film's, and multiplies every light."""

    def __init__(self, textures: Textures, exposure: float) -> None:
        self._textures, self._exposure = textures, exposure
        self._glows: dict[Statement, Glow] = {}

    def add_all(self, lights: list[Light], scene: Scene, tick: Callable[[], None]) -> None:
        skies = []
        for light, world_from_light in lights:
            with light.place.blamed():
                if light.kind == "infinite":
                    skies.append(self._sky(light, world_from_light))
                elif light.kind == "distant":
                    scene.add(self._distant(light, world_from_light))
                elif light.kind == "point" or light.kind in _POINT_LIKE:
                    scene.add(self._point(light, world_from_light))
                else:
                    light.unsupported("it is left out")
            light.note_unused()
        if skies:
            with next(each for each, _ in lights if each.kind == "infinite").place.blamed():
                scene.add(environment(skies, tick))

    def define_area(self, light: Statement) -> None:
        if light.kind != "diffuse":
            light.unsupported("its shapes give no light")
            return
        with light.place.blamed():
            image = self._image(light)
        radiance: Value
        power = light.number("power", 0)
        if image is None:
            radiance = self._colour(light, "L")
        else:
            radiance = Picture(image, Layout(wrap="clamp")).scaled(self._scale(light))
            if power > 0:
                power /= float((mean(Picture(image)) * LUMINANCE).sum()) or math.inf
        self._glows[light] = Glow(
            radiance, light.flag("twosided", False), power if power > 0 else None
        )
        light.note_unused()

    def is_textured(self, light: Statement | None) -> bool:
        return light in self._glows and isinstance(self._glows[light].radiance, Picture)

    def emission(
        self, light: Statement | None, geometry: Geometry, placing: Matrix
    ) -> dict[str, Any]:
        """Arguments for `Scene.add`."""
        if light is None or light not in self._glows:
            return {}
        radiance, two_sided, power = self._glows[light]
        if power is not None:
            areas = geometry.piece_areas(placing)
            if np.ptp(areas) > 0.01 * areas.max():
                light.note('pbrt gives each triangle the "power"; here their sum is spread evenly')
            factor = power / (math.pi * (1 + two_sided) * areas.mean() or math.inf)
            radiance = (
                radiance.scaled(factor) if isinstance(radiance, Picture) else radiance * factor
            )
        most = _BRIGHTEST if isinstance(radiance, Picture) else math.inf
        return {"emission": self._textures.baker.colour(radiance, most), "two_sided": two_sided}

    def _scale(self, light: Statement) -> float:
        if (scale := light.number("scale", 1)) < 0:
            raise light.place.error(f'the "scale" of {light} cannot be negative')
        return scale * self._exposure

    def _colour(self, light: Statement, name: str) -> Numbers:
        return light_colour(light.find(name, *SPECTRAL_TYPES), light.main) * self._scale(light)

    def _image(self, light: Statement) -> Any:
        name = light.find("filename", "string")
        return self._textures.image(light, name) if name and name.text else None

    def _point(self, light: Statement, world_from_light: Matrix) -> PointLight:
        position = transformed(world_from_light, light.point("from", (0, 0, 0)))
        intensity = self._colour(light, "I")
        if (power := light.number("power", 0)) > 0:
            intensity *= power / (4 * math.pi)
        if light.kind in _POINT_LIKE:
            light.unsupported("it becomes a point light, which shines all around")
        return PointLight(position, intensity)

    def _distant(self, light: Statement, world_from_light: Matrix) -> DistantLight:
        direction = light.point("to", (0, 0, 1)) - light.point("from", (0, 0, 0))
        irradiance = self._colour(light, "L")
        if (wanted := light.number("illuminance", 0)) > 0:
            irradiance *= wanted
        return DistantLight(world_from_light[:3, :3] @ direction, irradiance)

    def _sky(self, light: Statement, world_from_light: Matrix) -> Sky:
        wanted, image = light.number("illuminance", 0), self._image(light)
        if image is None:
            colour = self._colour(light, "L") * (wanted / math.pi if wanted > 0 else 1)
            return Sky(colour.astype(np.float32).reshape(1, 1, 3), np.eye(3))
        height, width, _ = image.shape
        if height != width:
            raise ValueError(
                f"an infinite light's picture is a square, not {width} × {height}; convert a "
                "latitude-longitude one with pbrt's `imgtool makeequiarea`"
            )
        radiance = np.maximum(Picture(image).linear(), np.zeros(3, np.float32))
        if wanted > 0:
            radiance *= wanted / (illuminance(radiance) or math.inf)
        radiance *= self._scale(light)
        left, stretches, right = np.linalg.svd(checked_transform(world_from_light)[:3, :3])
        if stretches[0] > 1.01 * stretches[2]:
            light.note("its transform stretches it, which is not supported; it is only turned")
        return Sky(radiance, left @ right)
