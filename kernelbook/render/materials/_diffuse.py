"""A matte surface, equally bright from every direction: Lambert's f = color / π.

Directions are drawn in proportion to their cosine, so a sample's weight is just the colour.
"""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import f32, saturate, vec2, vec3
from kernelbook.render.materials._material import material
from kernelbook.render.materials._warps import cosine_hemisphere, flipped, side_of


@material()
class Diffuse:
    """A matte material, such as chalk or paper. `color` is the share of light that it reflects."""

    color: vec3 = vec3(0.5)

    def evaluate(self, wo: vec3, wi: vec3) -> Any:
        pdf = max(wi.z * side_of(wo), 0) * (1 / math.pi)
        return self.albedo() * pdf, pdf

    def sample(self, wo: vec3, u: vec2, choice: f32) -> Any:
        wi = cosine_hemisphere(u)
        return flipped(wi, side_of(wo)), self.albedo(), wi.z * (1 / math.pi), 1.0

    def albedo(self) -> Any:
        return saturate(self.color)
