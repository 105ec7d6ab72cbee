"""How much light a GGX lobe reflects in all, so that another lobe can be given the rest.

With A(w) for what is left towards w, the lobe A(wo) A(wi) / (π mean(A)) reflects exactly that, and
is reciprocal (Kelemen and Szirmay-Kalos, 2001; Kulla and Conty, 2017). Means are weighted by the
cosine. These are fits, made by `tests/render/fit_albedo.py`, which err towards losing light.
"""

from kernelbook.lang import sqrt

_LOST = (
    (-0.09107, -0.97149, 10.91485, -3.18582),
    (1.88087, 2.73657, -18.08036, 1.35417),
    (-1.7919, -2.39301, 11.156, 1.6757),
)
_SHIFT, _EXTRA = ((0.08059, 1.44365, -1.16101), (0.33092, -0.71327, 0.39541))
_MEAN_LOST = (-0.05093, 0.45961, 2.28085, -2.70169, 0.59815)
_MEAN_SCHLICK = (0.08486, 0.0236, -0.15443, -0.02596, 0.09896)
_MEAN_COAT = (
    (-0.00284, 0.03547, -0.04522, 0.01479),
    (0.47149, -0.14024, -1.27953, 1.01087),
    (-0.20957, 0.973, 1.28963, -1.7926),
    (0.69689, -0.68014, -0.86495, 0.90208),
)
MOST_COAT_IOR = 4.0
"""The fits hold from 1 to here."""


def lost(cosine, alpha):
    """What a lobe of perfect mirrors fails to reflect, because it meets a second facet."""
    s = _grazing(cosine, alpha)
    return max(s * (1 - s) * _polynomial_2d(_LOST, s, alpha), 0)


def mean_lost(alpha):
    return alpha * _polynomial(_MEAN_LOST, sqrt(alpha)) + 1e-4


def transmitted(fresnel, cosine, alpha):
    """What a lobe does not reflect, if a facet reflects `fresnel(its cosine)`. Exact if smooth."""
    roughness = sqrt(alpha)
    blur = _grazing(cosine, alpha) * roughness
    typical = min(cosine + blur * _polynomial(_SHIFT, roughness), 1)
    reflected = (1 - lost(cosine, alpha)) * fresnel(typical) + blur * _polynomial(_EXTRA, roughness)
    return max(1 - reflected, 0)


def mean_transmitted_by_schlick(alpha):
    """For Schlick's term from 4%."""
    return 1 - _polynomial(_MEAN_SCHLICK, sqrt(alpha))


def mean_transmitted_by_coat(alpha, ior):
    return 1 - _polynomial_2d(_MEAN_COAT, (ior - 1) / (ior + 1), sqrt(alpha))


def _grazing(cosine, alpha):
    """From 0 where no facet hides another, to 1 at the horizon."""
    return alpha / (cosine + alpha + 1e-9)


def _polynomial(coefficients, x):
    total = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _polynomial_2d(rows, x, y):
    total = 0.0
    for row in reversed(rows):
        total = total * x + _polynomial(row, y)
    return total
