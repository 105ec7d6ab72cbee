"""Rough surfaces as tiny mirrors, with the GGX distribution of normals (Walter et al., 2007).

Masking and shadowing are Smith's, correlated by height (Heitz, 2014). `wo` is above the surface.
The terms are arranged so that nothing divides by its cosine, which may be zero.
"""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import dot, normalize, saturate, sqrt, vec3
from kernelbook.render.materials._warps import concentric_disk

SMOOTH = 1e-3
"""Below this alpha a lobe is too narrow for f32, and is a perfect mirror instead."""
GRAZING = 1e-6
"""Light that arrives with a smaller cosine counts for nothing."""


def alpha_of(roughness: Any) -> Any:
    limited = saturate(roughness)
    return limited * limited


def stretched_length(w: Any, alpha: Any) -> Any:
    """The length of `w` where the surface is stretched to alpha = 1: |w.z| (1 + 2Λ)."""
    return sqrt(alpha * alpha * (w.x * w.x + w.y * w.y) + w.z * w.z)


def facet_density(wo: vec3, normal: Any, alpha: Any) -> Any:
    """D G1 / wo.z. Times dot(wo, normal), it is the density of `visible_normal`."""
    # From x and y, since 1 - z² has no digits left in a narrow lobe.
    spread = normal.x * normal.x + normal.y * normal.y + alpha * alpha * normal.z * normal.z
    return (2 / math.pi) * alpha * alpha / (spread * spread * (wo.z + stretched_length(wo, alpha)))


def unshadowed(wo: vec3, wi: vec3, alpha: Any) -> Any:
    """G2 / G1: the share of the facets seen from `wo` that `wi` reaches too."""
    out, into = stretched_length(wo, alpha), stretched_length(wi, alpha)
    return abs(wi.z) * (wo.z + out) / (abs(wi.z) * out + wo.z * into)


def visible_normal(wo: vec3, alpha: Any, u: Any) -> Any:
    """A facet's normal, in proportion to its area as seen from `wo`.

    Stretched, the facets form a hemisphere, which mirrors parallel rays evenly over a spherical
    cap (Dupuy and Benyoub, 2023).
    """
    view = vec3(alpha * wo.xy, wo.z) / stretched_length(wo, alpha)
    point, rest = concentric_disk(u)
    cap = 1 + view.z
    around = point * sqrt(cap * (max(1 - view.z, 0) + cap * rest))
    return normalize(vec3(alpha * (around + view.xy), cap * rest))


def mirrored(wo: vec3, normal: Any) -> Any:
    return 2 * dot(wo, normal) * normal - wo


def reflection(wo: vec3, wi: vec3, alpha: Any) -> Any:
    """For `wi` above the surface: f wi.z of perfect mirrors, the pdf, and their cosine."""
    normal = normalize(wo + wi)
    pdf = 0.25 * facet_density(wo, normal, alpha)
    return pdf * unshadowed(wo, wi, alpha), pdf, dot(wo, normal)
