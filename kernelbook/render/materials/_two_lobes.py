"""Evaluates and samples a GGX reflection over a broad, diffuse lobe.

The material has a `roughness`, and these methods of cosines, on the front side:

    _fresnel(cosine)               what a facet reflects
    _specular_chance(out, alpha)   how often to sample the reflection
    _diffuse(out, into, alpha)     the broad lobe's f
"""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import f32, vec3
from kernelbook.render.materials._ggx import (
    GRAZING,
    SMOOTH,
    alpha_of,
    mirrored,
    reflection,
    visible_normal,
)
from kernelbook.render.materials._warps import cosine_hemisphere, flipped, side_of


def chance_of_first(first: Any, second: Any) -> Any:
    """In proportion to the albedos of two lobes."""
    a, b = first.r + first.g + first.b, second.r + second.g + second.b
    return min(a / max(a + b, 1e-12), 1)  # A GPU's a / a can be above 1.


def evaluate_lobes(material: Any, wo: vec3, wi: vec3) -> Any:
    side, alpha = side_of(wo), _alpha(material)
    out, into = flipped(wo, side), flipped(wi, side)
    if into.z < GRAZING:
        return vec3(0), 0.0
    return _both(material, out, into, alpha, material._specular_chance(out.z, alpha))


def sample_lobes(material: Any, wo: vec3, u: Any, choice: f32) -> Any:
    side, alpha = side_of(wo), _alpha(material)
    out = flipped(wo, side)
    chance = material._specular_chance(out.z, alpha)
    if choice >= chance:
        into = cosine_hemisphere(u)
    elif alpha > 0:
        into = mirrored(out, visible_normal(out, alpha, u))
    else:
        return vec3(-wo.xy, wo.z), vec3(material._fresnel(out.z)) / chance, 0.0, 1.0
    weight, pdf = vec3(0), 0.0
    if into.z >= GRAZING:
        value, pdf = _both(material, out, into, alpha, chance)
        weight = value / max(pdf, 1e-20)
    return flipped(into, side), weight, pdf, 1.0


def _alpha(material: Any) -> Any:
    alpha = alpha_of(material.roughness)
    return alpha if alpha >= SMOOTH else 0.0


def _both(material: Any, out: Any, into: Any, alpha: Any, chance: Any) -> Any:
    value = material._diffuse(out.z, into.z, alpha) * into.z
    pdf = (1 - chance) * into.z * (1 / math.pi)
    if alpha > 0:
        specular, specular_pdf, cosine = reflection(out, into, alpha)
        value += material._fresnel(cosine) * specular
        pdf += chance * specular_pdf
    return value, pdf
