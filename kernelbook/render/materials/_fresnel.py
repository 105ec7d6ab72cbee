"""How much light a smooth boundary reflects."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import sqrt


def dielectric_fresnel(cosine: Any, eta: Any) -> Any:
    """The reflectance for unpolarised light, and the refracted ray's cosine.

    `eta` is the far side's index over the near side's. Total reflection gives (1, 0).
    """
    # eta times the refracted cosine; zero makes both amplitudes ±1.
    g = sqrt(max(eta * eta - 1 + cosine * cosine, 0))
    near = max(cosine, 1e-7)
    far = eta * eta * near
    across, along = (near - g) / (near + g), (far - g) / (far + g)
    return 0.5 * (across * across + along * along), g / eta


def schlick_fresnel(head_on: Any, cosine: Any) -> Any:
    """Schlick's (1994) rise from the reflectance at normal incidence to 1 at grazing."""
    x = max(1 - cosine, 0)
    xx = x * x
    return head_on + (1 - head_on) * (xx * xx * x)
