"""From the unit square to directions. Each map is continuous, so even samples stay even."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import sqrt, vec2, vec3


def side_of(wo: vec3) -> Any:
    """1 on the front of the surface, and -1 behind it."""
    return 1.0 if wo.z >= 0 else -1.0


def flipped(w: Any, side: Any) -> Any:
    """Mirrors what is behind the surface to its front, and back again."""
    return vec3(w.x, w.y, w.z * side)


def concentric_disk(u: Any) -> Any:
    """A uniform point of the unit disk, and 1 minus its squared radius, which is never zero.

    Squares around the middle become circles (Shirley and Chiu, 1997).
    """
    a, b = 2 * u.x - 1, 2 * u.y - 1
    is_wide = abs(a) > abs(b)
    radius, across = (a, b) if is_wide else (b, a)
    # Within an eighth of a turn Taylor's series is enough, and far cheaper on a processor.
    x = 0.7853981634 * across / (radius if radius != 0 else 1.0)
    xx = x * x
    sine = x * (1 + xx * (-1 / 6 + xx * (1 / 120 + xx * (-1 / 5040))))
    cosine = 1 + xx * (-1 / 2 + xx * (1 / 24 + xx * (-1 / 720 + xx * (1 / 40320))))
    point = vec2(cosine, sine) if is_wide else vec2(sine, cosine)
    return point * radius, max(1 - radius * radius, 1e-8)


def cosine_hemisphere(u: Any) -> Any:
    """A direction above the surface, with the density z / π."""
    point, rest = concentric_disk(u)
    return vec3(point, sqrt(rest))
