"""glTF's metallic-roughness material: a blend of a metal, and a plastic that reflects 4% head on.

Both have one GGX reflection with Schlick's term, as glTF specifies. Its sample formula for the
diffuse lobe can create light, and its rough metals go dark. Here the plastic's base gets just what
the reflection leaves, and the metal gets back the light that bounces between facets (`_albedo.py`).
So a white one reflects nearly all that it gets, at any `metallic` and `roughness`.
"""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import f32, mix, saturate, vec2, vec3
from kernelbook.render.materials._albedo import (
    lost,
    mean_lost,
    mean_transmitted_by_schlick,
    transmitted,
)
from kernelbook.render.materials._fresnel import schlick_fresnel
from kernelbook.render.materials._material import material
from kernelbook.render.materials._two_lobes import chance_of_first, evaluate_lobes, sample_lobes

_PLASTIC = 0.04


@material()
class Principled:
    """glTF's material: plastic at `metallic=0`, and metal at 1."""

    color: vec3 = vec3(0.8)
    metallic: f32 = 0.0
    roughness: f32 = 0.5

    def evaluate(self, wo: vec3, wi: vec3) -> Any:
        return evaluate_lobes(self, wo, wi)

    def sample(self, wo: vec3, u: vec2, choice: f32) -> Any:
        return sample_lobes(self, wo, u, choice)

    def albedo(self) -> Any:
        return saturate(self.color)

    def _fresnel(self, cosine: Any) -> Any:
        return schlick_fresnel(mix(_PLASTIC, self.albedo(), saturate(self.metallic)), cosine)

    def _specular_chance(self, out: Any, alpha: Any) -> Any:
        color, metallic = self.albedo(), saturate(self.metallic)
        enters, bounces = transmitted(_plastic_fresnel, out, alpha), lost(out, alpha)
        # A black metal still reflects at grazing angles, about as much as plastic does.
        specular = mix(1 - enters, 1 - bounces, color * metallic)
        return chance_of_first(specular, color * mix(enters, color * bounces, metallic))

    def _diffuse(self, out: Any, into: Any, alpha: Any) -> Any:
        color, missing = self.albedo(), mean_lost(alpha)
        enters = transmitted(_plastic_fresnel, out, alpha)
        leaves = transmitted(_plastic_fresnel, into, alpha)
        plastic = color * (enters * leaves / mean_transmitted_by_schlick(alpha))
        # Each further bounce is tinted by the mean of Schlick's term: a geometric series.
        tint = color + (1 - color) * (1 / 21)
        returned = tint * tint * (1 - missing) / (1 - tint * missing)
        metal = returned * (lost(out, alpha) * lost(into, alpha) / missing)
        return mix(plastic, metal, saturate(self.metallic)) * (1 / math.pi)


def _plastic_fresnel(cosine: Any) -> Any:
    return schlick_fresnel(_PLASTIC, cosine)
