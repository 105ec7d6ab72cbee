"""Glass, water and the like: a boundary that reflects some light and refracts the rest.

The front is outside, and `ior` is the index behind it over the index in front. A rough boundary is
made of GGX facets (Walter et al., 2007), and loses the light that would meet a second one. A sample
reflects with the probability that Fresnel's equations give, which so drop out of its weight.

Radiance is squeezed into a narrower cone in a denser medium, hence the factor 1 / eta².
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import clamp, dot, f32, rsqrt, saturate, vec2, vec3
from kernelbook.render.materials._fresnel import dielectric_fresnel
from kernelbook.render.materials._ggx import (
    GRAZING,
    SMOOTH,
    alpha_of,
    facet_density,
    mirrored,
    unshadowed,
    visible_normal,
)
from kernelbook.render.materials._material import material
from kernelbook.render.materials._warps import flipped, side_of

LEAST_IOR, MOST_IOR = 0.1, 10.0


@material(ior=(LEAST_IOR, MOST_IOR))
class Dielectric:
    """Glass or water, clear or frosted. `color` tints the light each time that it crosses."""

    color: vec3 = vec3(1)
    roughness: f32 = 0.0
    ior: f32 = 1.5

    def evaluate(self, wo: vec3, wi: vec3) -> Any:
        side, alpha, eta, is_rough = self._seen_from(wo)
        if not is_rough or abs(wi.z) < GRAZING:
            return vec3(0), 0.0
        out, into = flipped(wo, side), flipped(wi, side)
        crosses = into.z < 0
        half = out + into * (eta if crosses else 1.0)
        normal = half * (rsqrt(dot(half, half)) * side_of(half))
        cosine, far_cosine = dot(out, normal), -dot(into, normal)
        if crosses and min(cosine, far_cosine) <= 0:
            return vec3(0), 0.0
        reflected, _ = dielectric_fresnel(cosine, eta)
        turning = _refracting(cosine, far_cosine, eta, reflected) if crosses else 0.25 * reflected
        pdf = facet_density(out, normal, alpha) * turning
        return self._tint(crosses, eta) * (pdf * unshadowed(out, into, alpha)), pdf

    def sample(self, wo: vec3, u: vec2, choice: f32) -> Any:
        side, alpha, eta, is_rough = self._seen_from(wo)
        out = flipped(wo, side)
        normal = visible_normal(out, alpha, u) if is_rough else vec3(0, 0, 1)
        cosine = dot(out, normal)
        reflected, far_cosine = dielectric_fresnel(cosine, eta)
        crosses = choice >= reflected and min(cosine, far_cosine) > 0
        wi = (cosine / eta - far_cosine) * normal - out / eta if crosses else mirrored(out, normal)
        share, pdf = 1.0, 0.0
        if is_rough:
            turning = (
                _refracting(cosine, far_cosine, eta, reflected) if crosses else 0.25 * reflected
            )
            pdf = facet_density(out, normal, alpha) * turning
            leaves = (-wi.z if crosses else wi.z) >= GRAZING and pdf > 0
            share = unshadowed(out, wi, alpha) if leaves else 0.0
        return flipped(wi, side), self._tint(crosses, eta) * share, pdf, eta if crosses else 1.0

    def albedo(self) -> Any:
        return saturate(self.color)

    def _seen_from(self, wo: vec3) -> Any:
        ior, alpha = clamp(self.ior, LEAST_IOR, MOST_IOR), alpha_of(self.roughness)
        # Between like media no facet bends the light, however it is tilted.
        is_rough = alpha >= SMOOTH and abs(ior - 1) >= 1e-3
        return side_of(wo), alpha, ior if wo.z >= 0 else 1 / ior, is_rough

    def _tint(self, crosses: Any, eta: Any) -> Any:
        return self.albedo() / (eta * eta) if crosses else vec3(1)


def _refracting(cosine: Any, far_cosine: Any, eta: Any, reflected: Any) -> Any:
    """What turns `facet_density` into the pdf of a refracted direction."""
    gap = cosine - eta * far_cosine
    return max(1 - reflected, 0) * cosine * eta * eta * far_cosine / max(gap * gap, 1e-12)
