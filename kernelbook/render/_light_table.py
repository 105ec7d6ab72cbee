"""Lists a scene's lights on the host, with the chance of each."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._accel import Instance
from kernelbook.render import _records as at
from kernelbook.render._appearance import Appearance
from kernelbook.render._lights import DistantLight, Environment, PointLight
from kernelbook.render._rows import Rows, float_rows, last_words
from kernelbook.render._texture import Texture

_EVEN_SHARE = 0.25
"""By power alone, a sun or a lamp in another room would leave a near lamp no samples."""


class Emitter(NamedTuple):
    instance: Instance
    looks: Appearance
    shape_row: int
    instance_row: int
    first_face: int


class _Group(NamedTuple):
    kind: int
    powers: NDArray[np.float64]
    row: int
    faces: Any = 0
    chance_at: tuple[int, float] | None = None
    """The row whose last float is to be this factor times the chance of a unit of power."""
    colour_at: int | None = None
    """The row of a colour that is to be divided by the chance."""


class Areas:
    """Those of emitters' triangles. A change to a scene leaves most as they were."""

    def __init__(self) -> None:
        self._earlier: dict[Hashable, NDArray[np.float64]] = {}
        self._used: dict[Hashable, NDArray[np.float64]] = {}

    def of(self, instance: Instance) -> NDArray[np.float64]:
        mesh, linear = instance.mesh, instance.world_from_object[:3, :3]
        key = mesh, mesh._edition, linear.tobytes()
        areas = self._used.get(key, self._earlier.get(key))
        if areas is None:
            a, b, c = (mesh.vertices @ linear.T)[mesh.faces.T]
            areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
        self._used[key] = areas
        return areas

    def forget_unused(self) -> None:
        self._earlier, self._used = self._used, {}


def add_lights(
    rows: Rows,
    emitters: Sequence[Emitter],
    areas: Areas,
    lights: Sequence[Any],
    sky: Environment | None,
) -> tuple[NDArray[np.int32], tuple[int, ...]]:
    """Finishes the table, and gives it with the kinds of light that it has."""
    groups = [_emitter(rows, each, areas) for each in emitters]
    groups += [_light(rows, each) for each in lights]
    if sky is not None and sky._pixels.shape[:2] != (1, 1) and sky._mean > 0:
        groups.append(_sky(rows, sky))
    elif sky is not None:
        rows.head[at.SKY] = float_rows(sky._pixels[0, 0])
    groups = [group for group in groups if group.powers.sum() > 0]
    per_power = _chances_per_power(groups)
    counts = [len(group.powers) for group in groups]
    entries = np.zeros((sum(counts), 4), np.int32)
    if groups:
        chances = np.concatenate([g.powers * k for g, k in zip(groups, per_power, strict=True)])
        entries[:, 0] = last_words(chances).view(np.int32)
        entries[:, 1:3] = np.repeat([(group.kind, group.row) for group in groups], counts, axis=0)
        entries[:, 3] = np.concatenate([np.atleast_1d(group.faces) for group in groups])
    rows.head[at.LIGHTS, :2] = rows.add(entries), len(entries)
    table = rows.whole()
    numbers = table.view(np.float32)
    for group, chance in zip(groups, per_power, strict=True):
        if group.chance_at:
            numbers[group.chance_at[0], 3] = group.chance_at[1] * chance
        if group.colour_at:
            numbers[group.colour_at] /= group.powers[0] * chance
    return table, tuple(sorted({group.kind for group in groups}))


def _chances_per_power(groups: Sequence[_Group]) -> NDArray[np.float64]:
    # The power of a light at infinity depends on how much of the scene matters, which nothing
    # tells; so those lights get half of the samples.
    side = np.array([group.kind >= at.DISTANT_LIGHT for group in groups], int)
    powers = np.array([group.powers.sum() for group in groups])
    totals, counts = np.bincount(side, powers, 2), np.bincount(side, minlength=2)
    shares = (1 - _EVEN_SHARE) * powers / totals[side] + _EVEN_SHARE / counts[side]
    chances: NDArray[np.float64] = shares / (powers * np.count_nonzero(counts))
    return chances


def _emitter(rows: Rows, emitter: Emitter, areas: Areas) -> _Group:
    instance, looks, shape, row, first_face = emitter
    emission, density_row = looks.emission, shape + at.SHAPE_EMISSION
    is_plain = not isinstance(emission, Texture) and looks.alpha == 1
    mean = emission._mean if isinstance(emission, Texture) else sum(emission or ()) / 3
    by_area = math.pi * mean * (1 + looks.two_sided)
    if looks.sphere_placing is not None and is_plain:
        matrix = instance.world_from_object
        radius, _, least = np.linalg.svd(matrix[:3, :3], compute_uv=False).tolist()
        if radius - least < 1e-5 * radius:
            rows.head[shape + at.SHAPE_FACTS, 3] |= at.IS_SPHERE_LIGHT
            rows.head_floats[shape + at.SHAPE_SPHERE] = *matrix[:3, 3], radius
            power = by_area * 4 * math.pi * radius**2
            return _Group(at.SPHERE_LIGHT, np.array([power]), row, chance_at=(density_row, power))
    each = areas.of(instance)
    faces = np.flatnonzero(each)
    powers = by_area * each[faces]
    return _Group(at.TRIANGLE_LIGHT, powers, row, first_face + faces, (density_row, by_area))


def _light(rows: Rows, light: Any) -> _Group:
    if isinstance(light, PointLight):
        kind, place, colour = at.POINT_LIGHT, light.position, light.intensity
        power = 4 * math.pi * np.mean(colour)
    elif isinstance(light, DistantLight):
        kind, colour = at.DISTANT_LIGHT, light.irradiance
        place, power = np.divide(light.direction, math.hypot(*light.direction)), np.mean(colour)
    else:
        raise TypeError(f"`scene.lights` holds point and distant lights, not {light!r}")
    row = rows.add(float_rows(place, colour))
    return _Group(kind, np.array([power]), row, colour_at=row + 1)


def _sky(rows: Rows, sky: Environment) -> _Group:
    height, width, _ = sky._pixels.shape
    weights = cache(lambda: _sky_weights(sky._pixels))

    def with_density() -> NDArray[np.float32]:
        return np.dstack([sky._pixels, weights() / weights().mean()]).astype(np.float32)

    first = rows.words((sky, "map"), 4 * height * width, with_density)
    by_row = rows.words((sky, "rows"), height, lambda: last_words(weights().sum(axis=1)))
    by_column = rows.words((sky, "columns"), height * width, lambda: last_words(weights()))
    facts = first, width, height, at.IS_FLOAT | at.REPEAT << at.WRAP_U | at.CLAMP << at.WRAP_V
    rows.head[at.SKY_MAP, :3] = rows.picture(facts, (1, 1, 1), np.eye(2, 3)), by_row, by_column
    rows.head[at.SKY_FROM_WORLD :][:3] = float_rows(*sky._world_from_map.T)
    power = math.pi * sky._mean
    return _Group(at.SKY_LIGHT, np.array([power]), 0, chance_at=(at.SKY, power))


def _sky_weights(pixels: NDArray[np.float32]) -> NDArray[np.float64]:
    """The mean of the interpolated map over each pixel, by its solid angle, and never 0."""
    levels = pixels.mean(axis=2, dtype=np.float64)
    levels = (6 * levels + np.roll(levels, 1, 1) + np.roll(levels, -1, 1)) / 8
    padded = np.pad(levels, ((1, 1), (0, 0)), "edge")
    levels = (6 * levels + padded[:-2] + padded[2:]) / 8
    sines = np.sin((np.arange(len(levels)) + 0.5) * math.pi / len(levels))
    weights: NDArray[np.float64] = (levels + 1e-4 * levels.mean()) * sines[:, None]
    return weights
