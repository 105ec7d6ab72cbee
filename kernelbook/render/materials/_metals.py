"""The colours of metals, on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

Colour = tuple[float, float, float]

# Reflectance at normal incidence in linear sRGB under D65, from the measured spectra that pbrt-v4
# uses. Gold's red is 1.02, just outside the gamut.
_METALS: dict[tuple[str, ...], Colour] = {
    ("aluminium", "aluminum", "Al"): (0.913, 0.922, 0.924),
    ("brass", "CuZn"): (0.910, 0.778, 0.423),
    ("copper", "Cu"): (0.955, 0.638, 0.538),
    ("gold", "Au"): (1.0, 0.782, 0.343),
    ("silver", "Ag"): (0.972, 0.960, 0.915),
}


def metal_color(name: str) -> Colour:
    for names, colour in _METALS.items():
        if str(name).lower() in map(str.lower, names):
            return colour
    known = ", ".join(f"{names[0]} ({names[-1]})" for names in _METALS)
    raise ValueError(
        f"the metals are {known}, not {name!r}; for another, pass its colour to `kb.Conductor`"
    )


def color_from_ior(eta: Any, k: Any) -> Any:
    """The reflectance at normal incidence for the complex index eta + ik, in any shape."""
    eta, k = np.asarray(eta, float), np.asarray(k, float)
    if not (np.isfinite(eta + k).all() and (eta >= 0).all() and (k >= 0).all()):
        raise ValueError(f"a metal's `eta` and `k` are finite and not negative, not {eta} and {k}")
    return ((eta - 1) ** 2 + k**2) / ((eta + 1) ** 2 + k**2)
