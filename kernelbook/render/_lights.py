"""The lights that are not surfaces, and the sphere, which can be sampled as a whole."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook._errors import Unchangeable
from kernelbook.raytrace._transforms import FARTHEST, checked_transform, triple
from kernelbook.render._texture import linear_from_srgb, texels

Triple = tuple[float, float, float]


def point(given: Any, what: str) -> Triple:
    x, y, z = triple(given, what).tolist()
    return x, y, z


def brightness(given: Any, what: str) -> Triple:
    colour = point(given, what)
    if not 0 <= min(colour) <= max(colour) <= 1e30:
        raise ValueError(f"{what} must be from 0 to 1e30, not {given!r}")
    return colour


@dataclass(frozen=True)
class Sphere:
    """A shape for `Scene.add`. With `emission`, it is a sphere light."""

    center: Any = (0, 0, 0)
    radius: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.radius < np.inf:
            raise ValueError(f"a sphere's radius must be positive, not {self.radius!r}")
        vars(self).update(center=point(self.center, "a sphere's center"))


@dataclass(frozen=True)
class PointLight:
    """`intensity` is the irradiance at distance 1."""

    position: Any
    intensity: Any = 1.0

    def __post_init__(self) -> None:
        position = point(self.position, "a light's position")
        if max(map(abs, position)) > FARTHEST:
            raise ValueError(
                f"a light can be at most {FARTHEST:g} from the origin, not at {position}; for one "
                "that is farther, use a `kb.DistantLight`"
            )
        vars(self).update(position=position, intensity=brightness(self.intensity, "`intensity`"))


@dataclass(frozen=True)
class DistantLight:
    """Parallel light, which travels along `direction`."""

    direction: Any
    irradiance: Any = 1.0

    def __post_init__(self) -> None:
        direction = point(self.direction, "a light's direction")
        if not any(direction):
            raise ValueError("a distant light's direction cannot be zero")
        irradiance = brightness(self.irradiance, "`irradiance`")
        vars(self).update(direction=direction, irradiance=irradiance)


class Environment(Unchangeable):
    """Light from all around: a colour, or a latitude-longitude picture from a file or an array.

    The top row is +y, and the picture's middle is -z, with +x to its right. `transform` turns it.
    """

    __module__ = "kernelbook"

    def __init__(self, radiance: Any = 1.0, *, scale: Any = 1.0, transform: Any = None) -> None:
        if isinstance(radiance, str | os.PathLike) or np.ndim(radiance) >= 2:
            pixels = texels(radiance)[..., :3]
            pixels = linear_from_srgb(pixels / 255) if pixels.dtype == np.uint8 else pixels
        else:
            pixels = np.reshape(brightness(radiance, "an environment's radiance"), (1, 1, 3))
        # Filters that ring leave negative pixels beside the sun in many maps.
        pixels = np.maximum(pixels, 0) * np.array(brightness(scale, "an environment's `scale`"))
        self._pixels: NDArray[np.float32] = pixels.astype(np.float32)
        if not np.isfinite(self._pixels).all():
            raise ValueError("the environment is too bright for f32; lower its `scale`")
        self._mean = float(self._pixels.mean(dtype=np.float64))
        left, _, right = np.linalg.svd(checked_transform(transform)[:3, :3])
        self._world_from_map = left @ right

    def __repr__(self) -> str:
        height, width, _ = self._pixels.shape
        if (height, width) == (1, 1):
            return f"kb.Environment({tuple(self._pixels[0, 0].tolist())})"
        return f"<kb.Environment of {width} × {height} pixels>"


for _public in (Sphere, PointLight, DistantLight):
    _public.__module__ = "kernelbook"
