"""The path tracer. A thread makes all of one pixel's samples.

No lane waits long for another: a path begins as soon as the one before has ended, and a search
that is deep in a tree pauses while the other lanes shade their hits.
"""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import (
    Const,
    Image,
    bitcast,
    copysign,
    cos,
    dot,
    f32,
    grid_shape,
    i32,
    index,
    log,
    normalize,
    sin,
    sqrt,
    u32,
    uvec3,
    vec2,
    vec3,
    vec4,
)
from kernelbook.lang._private import reverse_bits
from kernelbook.lang._struct import struct
from kernelbook.raytrace._hit import Found, after
from kernelbook.raytrace._layout import largest
from kernelbook.raytrace._traversal import Search, begin_search, go_on
from kernelbook.render import _records as at
from kernelbook.render._lighting import FAR, LightSample, emitter_pdf, sample_light, sky_towards
from kernelbook.render._sampler import Sampler, hashed, unit
from kernelbook.render._scattering import Scattering, scatter, with_material
from kernelbook.render._surface import alpha_at, emission_of, shape_of, surface_at
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True

ROULETTE_DEPTH = 5
_BETWEEN_RAYS, _TO_A_SURFACE, _TO_A_LIGHT = range(3)
_ROUNDS_A_TURN = 5
BOX, TENT, GAUSSIAN = range(3)
_LARGEST_SAMPLE = 100 + 127 << 23
"""The bits of 2**100."""
_LONGEST_ERROR = -1 + 127 << 23
"""The bits of 0.5."""


@struct
class Lens:
    """As `_optics.optics` gives it."""

    eye: vec3
    corner: vec3
    right: vec3
    down: vec3
    lens_right: vec3
    lens_down: vec3
    pixel_filter: i32

    def ray(self, pixel: Any, sampler: Sampler) -> Any:
        row, column = pixel
        x, y = vec2(column, row) + 0.5 + _within_pixel(sampler.pair(), self.pixel_filter)
        on_lens = vec3(0)
        if any(self.lens_right != 0):
            u, v = sampler.pair()
            across, down = _on_circle(v) * sqrt(u)
            on_lens = across * self.lens_right + down * self.lens_down
        return self.eye + on_lens, normalize(self.corner + x * self.right + y * self.down - on_lens)


def _on_circle(share: Any) -> Any:
    angle = (2 * share - 1) * math.pi
    return vec2(cos(angle), sin(angle))


def _within_pixel(u: Any, pixel_filter: Any) -> Any:
    """Samples are spread like the filter, so each counts for one pixel, and all alike."""
    if pixel_filter == TENT:
        return copysign(1 - sqrt(1 - abs(2 * u - 1)), u - 0.5)
    if pixel_filter == GAUSSIAN:
        return _on_circle(u.y) * 0.5 * sqrt(max(-2 * log(1 - u.x * (1 - math.exp(-8))), 0))
    return u - 0.5


@struct
class Batch:
    """One launch's samples, from `first` up to `last`, for the rows from `top` on."""

    seed: u32
    first: u32
    last: u32
    top: i32

    @property
    def pixel(self) -> Any:
        return self.top + index()[0], index()[1]

    def sampler(self, number: Any) -> Any:
        row, column = self.pixel
        state = hashed(hashed(u32(row * grid_shape()[1] + column)) + self.seed)
        return Sampler(state, reverse_bits(number))


def _begin(accel: Any, origin: vec3, direction: vec3, limit: f32, any_hit: bool) -> Any:
    return begin_search(accel, origin, direction, after(0.0), limit, False, any_hit)


def _has_ended(
    accel: Any,
    records: at.Records,
    features: at.Features,
    sampler: Sampler,
    search: Search,
    limit: f32,
) -> Any:
    """A search that has found a transparent spot goes on behind it."""
    if features.alpha and search.is_over and search.found.instance >= 0:
        found = search.found
        if unit(sampler.noise(bitcast(found.t, u32))) >= alpha_at(accel, records, features, found):
            ray = search.origin, search.direction, after(found.t), limit
            search.restart(begin_search(accel, *ray, False, False))
            return False
    return search.is_over


def _share(pdf: Any, other: Any) -> Any:
    """The power heuristic. A density of 0 marks what only one way of sampling can find."""
    return 1 / (1 + min(other / pdf, 1e15) ** 2) if pdf > 0 else 1.0


def _is_sound(colour: Any) -> Any:
    """Not negative, huge or NaN, as a user's material could make it. Fast math has only bits."""
    return all((bitcast(colour, uvec3) < _LARGEST_SAMPLE) | (bitcast(colour, uvec3) == 1 << 31))


def _is_direction(vector: Any) -> Any:
    return bitcast(abs(dot(vector, vector) - 1), u32) < _LONGEST_ERROR


def _is_usable(bounce: Scattering) -> Any:
    """A failed sample has no weight, and then the rest of it may be anything."""
    is_whole = _is_direction(bounce.direction) & _is_sound(vec3(bounce.pdf, bounce.eta, 0))
    is_sound = _is_sound(bounce.weight) & _is_sound(bounce.to_light)
    return is_sound & (is_whole | all(bounce.weight == 0))


@struct
class Path:
    sampler: Sampler
    origin: vec3
    direction: vec3
    radiance: vec3
    throughput: vec3 = (1, 1, 1)
    pdf: f32
    """That of the direction, or 0 if no light sample could have found it."""
    eta: f32 = 1
    segments: i32
    goes_on: bool


def _arrive(
    accel: Any, records: at.Records, features: at.Features, path: Path, found: Found, max_depth: i32
) -> Any:
    """Adds what shines at the end of a segment, and turns the path there. It gives the ray to a
    light, and what that adds if nothing is in its way."""
    path.segments += 1
    path.goes_on, start, light, lit = False, path.origin, LightSample(), vec3(0)
    if found.instance < 0:
        sky, sky_pdf = sky_towards(records, features, path.direction)
        path.radiance += path.throughput * sky * _share(path.pdf, sky_pdf)
        return start, light, lit
    shape = shape_of(accel, found.instance)
    surface, flat, margin = surface_at(accel, records, features, found, shape, path.direction)
    facing, point = -dot(path.direction, flat), surface.position
    emitted = emission_of(records, features, shape, surface.uv, facing)
    if largest(emitted) > 0:
        light_pdf = emitter_pdf(records, features, shape, path.origin, found.t, facing)
        path.radiance += path.throughput * emitted * _share(path.pdf, light_pdf)
    if path.segments < max_depth:
        if len(features.lights) > 0:
            light = sample_light(accel, records, features, point, margin, *path.sampler.words())
        u, choice = path.sampler.pair(), path.sampler.single()
        bounce = scatter(records, features, shape, surface, flat, light.direction, u, choice)
        lit = bounce.to_light * light.weight * _share(light.pdf, bounce.to_light_pdf)
        lit *= path.throughput
        start = point + flat * copysign(margin, dot(light.direction, flat))
        path.origin = point + flat * copysign(margin, dot(bounce.direction, flat))
        _turn(path, bounce)
        if features.own_materials and not _is_usable(bounce):
            path.radiance, path.goes_on, lit = vec3(-1), False, vec3(0)
    return start, light, lit


def _turn(path: Path, bounce: Scattering) -> None:
    path.direction, path.pdf = bounce.direction, bounce.pdf
    path.throughput *= bounce.weight
    path.eta *= bounce.eta
    path.goes_on = (largest(path.throughput) > 0) & _is_direction(path.direction)
    if path.segments >= ROULETTE_DEPTH:
        survival = min(largest(path.throughput) * path.eta**2, 0.95)
        path.goes_on &= unit(path.sampler.noise(1)) < survival
        path.throughput /= max(survival, 1e-30)


@kernel(fast_math=True, group=(8, 8))
def trace_paths(
    accel: Any,
    records: Any,
    features: Const,
    sums: Image,
    lens: Lens,
    batch: Batch,
    max_depth: i32,
) -> None:
    total, number = sums[batch.pixel], batch.first
    path, search, stage, limit, lit = Path(), Search(), _BETWEEN_RAYS, 0.0, vec3(0)
    never_pauses = not (accel.has_trees or features.alpha)

    def has_reached(goal: Any) -> Any:
        return never_pauses or (
            stage == goal and _has_ended(accel, records, features, path.sampler, search, limit)
        )

    while number < batch.last:
        if never_pauses or stage == _BETWEEN_RAYS:
            if not path.goes_on:
                path = Path(batch.sampler(number))
                path.origin, path.direction = lens.ray(batch.pixel, path.sampler)
            search = _begin(accel, path.origin, path.direction, FAR, False)
            stage, limit = _TO_A_SURFACE, FAR
        go_on(accel, search, False, _ROUNDS_A_TURN)
        if has_reached(_TO_A_SURFACE):
            start, light, lit = _arrive(accel, records, features, path, search.found, max_depth)
            search.found.instance, stage, limit = -1, _TO_A_LIGHT, max(light.distance, 1e-30)
            if len(features.lights) > 0 and largest(lit) > 0:
                search = _begin(accel, start, light.direction, limit, not features.alpha)
        if has_reached(_TO_A_LIGHT):
            if search.found.instance < 0:
                path.radiance += lit
            if not path.goes_on:
                total += vec4(path.radiance, 0) if _is_sound(path.radiance) else vec4(0, 0, 0, 1)
                number += 1
            stage = _BETWEEN_RAYS
    sums[batch.pixel] = total


@kernel(fast_math=True)
def trace_first_surfaces(
    accel: Any,
    records: Any,
    features: Const,
    sums: Image,
    lens: Lens,
    batch: Batch,
    output: Const,
) -> None:
    """The fourth channel counts the samples that hit."""
    total, number = sums[batch.pixel], batch.first

    def add_albedo(material: Any) -> None:
        total.rgb += material.albedo()

    while number < batch.last:
        sampler = batch.sampler(number)
        origin, direction = lens.ray(batch.pixel, sampler)
        search = _begin(accel, origin, direction, FAR, False)
        while not _has_ended(accel, records, features, sampler, search, FAR):
            go_on(accel, search, False, None)
        found = search.found
        if found.instance >= 0:
            shape = shape_of(accel, found.instance)
            surface, _, _ = surface_at(accel, records, features, found, shape, direction)
            total.a += 1
            if output == "albedo":
                with_material(records, features, shape, surface, add_albedo)
            else:
                total.rgb += surface.normal if output == "normal" else vec3(found.t)
        number += 1
    sums[batch.pixel] = total
