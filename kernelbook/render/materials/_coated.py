"""Plastic, paint and varnish: a clear coat, smooth or rough, over a diffuse base.

The coat reflects as a dielectric does. What it lets through bounces between the base and the coat's
underside, which deepens the colour, and leaves by a reciprocal lobe (see `_albedo.py`). A white
base gives back all that it gets. This is Mitsuba's `plastic` with `nonlinear`, and is close to
pbrt's `coateddiffuse`.
"""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import clamp, f32, saturate, vec2, vec3
from kernelbook.render.materials._albedo import MOST_COAT_IOR, mean_transmitted_by_coat, transmitted
from kernelbook.render.materials._fresnel import dielectric_fresnel
from kernelbook.render.materials._material import material
from kernelbook.render.materials._two_lobes import chance_of_first, evaluate_lobes, sample_lobes


@material(ior=(1.0, MOST_COAT_IOR))
class Coated:
    """A diffuse base of this `color`, under a clear coat with this `roughness` and `ior`."""

    color: vec3 = vec3(0.5)
    roughness: f32 = 0.0
    ior: f32 = 1.5

    def evaluate(self, wo: vec3, wi: vec3) -> Any:
        return evaluate_lobes(self, wo, wi)

    def sample(self, wo: vec3, u: vec2, choice: f32) -> Any:
        return sample_lobes(self, wo, u, choice)

    def albedo(self) -> Any:
        return saturate(self.color)

    def _fresnel(self, cosine: Any) -> Any:
        reflected, _ = dielectric_fresnel(cosine, clamp(self.ior, 1, MOST_COAT_IOR))
        return reflected

    def _specular_chance(self, out: Any, alpha: Any) -> Any:
        enters = transmitted(self._fresnel, out, alpha)
        return chance_of_first(vec3(1 - enters), self._base(alpha) * enters)

    def _diffuse(self, out: Any, into: Any, alpha: Any) -> Any:
        enters = transmitted(self._fresnel, out, alpha)
        leaves = transmitted(self._fresnel, into, alpha)
        mean = mean_transmitted_by_coat(alpha, clamp(self.ior, 1, MOST_COAT_IOR))
        return self._base(alpha) * (enters * leaves / (math.pi * mean))

    def _base(self, alpha: Any) -> Any:
        """The share of the light under the coat that gets out, after any number of bounces."""
        color, ior = self.albedo(), clamp(self.ior, 1, MOST_COAT_IOR)
        escapes = mean_transmitted_by_coat(alpha, ior) / (ior * ior)
        return color * escapes / (1 - color + color * escapes)
