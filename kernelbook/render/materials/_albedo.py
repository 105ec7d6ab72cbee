"""How much light a GGX lobe reflects in all, so that another lobe can be given the rest.

With A(w) for what is left towards w, the lobe A(wo) A(wi) / (π mean(A)) reflects exactly that, and
is reciprocal (Kelemen and Szirmay-Kalos, 2001; Kulla and Conty, 2017). Means are weighted by the
cosine. These are fits, made by `tests/render/fit_albedo.py`, which err towards losing light.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import sqrt

_LOST = (
    (-0.09268, -0.95742, 10.88813, -3.17209),
    (1.89298, 2.63375, -17.88113, 1.24734),
    (-1.80654, -2.25885, 10.88797, 1.82295),
)
_SHIFT, _EXTRA = ((0.08125, 1.43998, -1.15743), (0.33046, -0.71225, 0.39485))
_MEAN_LOST = (0.03522, -0.74892, 6.77944, -8.92205, 3.44678)
_MEAN_SCHLICK = (0.08486, 0.02357, -0.1545, -0.02563, 0.09872)
_MEAN_COAT = (
    (0.00027, 0.00029, 0.03664, -0.03947),
    (0.47978, 0.11926, -1.83854, 1.29032),
    (-0.27663, -0.29294, 4.36982, -3.52746),
    (0.82305, 0.27437, -3.55411, 2.51493),
)
MOST_COAT_IOR = 4.0
"""The fits hold from 1 to here."""


def lost(cosine: Any, alpha: Any) -> Any:
    """What a lobe of perfect mirrors fails to reflect, because it meets a second facet."""
    s = _grazing(cosine, alpha)
    return max(s * (1 - s) * _polynomial_2d(_LOST, s, alpha), 0)


def mean_lost(alpha: Any) -> Any:
    """The floor keeps a nearly smooth lobe's weights in bounds."""
    return max(alpha * _polynomial(_MEAN_LOST, sqrt(alpha)), 1e-3)


def transmitted(fresnel: Any, cosine: Any, alpha: Any) -> Any:
    """What a lobe does not reflect, if a facet reflects `fresnel(its cosine)`. Exact if smooth."""
    roughness = sqrt(alpha)
    blur = _grazing(cosine, alpha) * roughness
    typical = min(cosine + blur * _polynomial(_SHIFT, roughness), 1)
    reflected = (1 - lost(cosine, alpha)) * fresnel(typical) + blur * _polynomial(_EXTRA, roughness)
    return max(1 - reflected, 0)


def mean_transmitted_by_schlick(alpha: Any) -> Any:
    """For Schlick's term from 4%."""
    return 1 - _polynomial(_MEAN_SCHLICK, sqrt(alpha))


def mean_transmitted_by_coat(alpha: Any, ior: Any) -> Any:
    return 1 - _polynomial_2d(_MEAN_COAT, (ior - 1) / (ior + 1), sqrt(alpha))


def _grazing(cosine: Any, alpha: Any) -> Any:
    """From 0 where no facet hides another, to 1 at the horizon."""
    return alpha / (cosine + alpha + 1e-9)


def _polynomial(coefficients: Any, x: Any) -> Any:
    total = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _polynomial_2d(rows: Any, x: Any, y: Any) -> Any:
    total = 0.0
    for row in reversed(rows):
        total = total * x + _polynomial(row, y)
    return total
