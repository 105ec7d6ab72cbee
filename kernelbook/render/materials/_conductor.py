"""Metal: a mirror, or a rough surface of GGX facets that are mirrors.

Fresnel's term is Schlick's, from `color` at normal incidence to white at grazing. Light that would
bounce between facets is lost, as in pbrt and Mitsuba, so a very rough metal is darker than its
colour. `Principled` with `metallic=1` puts that light back.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import dot, f32, saturate, vec2, vec3
from kernelbook.render.materials._fresnel import schlick_fresnel
from kernelbook.render.materials._ggx import (
    GRAZING,
    SMOOTH,
    alpha_of,
    facet_density,
    mirrored,
    reflection,
    unshadowed,
    visible_normal,
)
from kernelbook.render.materials._material import material
from kernelbook.render.materials._metals import metal_color
from kernelbook.render.materials._warps import flipped, side_of


@material()
class Conductor:
    """A metal. `color` is its reflectance at normal incidence; `roughness=0` is a mirror."""

    color: vec3 = vec3(0.9)
    roughness: f32 = 0.0

    @staticmethod
    def metal(name: str, roughness: Any = 0.0) -> Conductor:
        """Aluminium, brass, copper, gold or silver, by name or symbol. Not for use in kernels."""
        return Conductor(metal_color(name), roughness)

    def evaluate(self, wo: vec3, wi: vec3) -> Any:
        side, alpha = side_of(wo), alpha_of(self.roughness)
        if alpha < SMOOTH or wi.z * side < GRAZING:
            return vec3(0), 0.0
        value, pdf, cosine = reflection(flipped(wo, side), flipped(wi, side), alpha)
        return schlick_fresnel(self.albedo(), cosine) * value, pdf

    def sample(self, wo: vec3, u: vec2, choice: f32) -> Any:
        side, alpha = side_of(wo), alpha_of(self.roughness)
        out = flipped(wo, side)
        wi, cosine, share, pdf = vec3(-out.xy, out.z), out.z, 1.0, 0.0
        if alpha >= SMOOTH:
            normal = visible_normal(out, alpha, u)
            wi, cosine = mirrored(out, normal), dot(out, normal)
            share = unshadowed(out, wi, alpha) if wi.z >= GRAZING else 0.0
            pdf = 0.25 * facet_density(out, normal, alpha)
        return flipped(wi, side), schlick_fresnel(self.albedo(), cosine) * share, pdf, 1.0

    def albedo(self) -> Any:
        return saturate(self.color)
