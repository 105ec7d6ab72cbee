"""The path tracer. A thread makes all of one pixel's samples, and begins each as soon as the one
before has ended, so that no lane waits for its neighbours' longer paths."""

from __future__ import annotations

import math

from kernelbook.lang import (
    Const,
    Image,
    bitcast,
    copysign,
    cos,
    dot,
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
from kernelbook.raytrace._arguments import after
from kernelbook.raytrace._layout import largest
from kernelbook.raytrace._traversal import search
from kernelbook.render._lighting import FAR, LightSample, emitter_pdf, sample_light, sky_towards
from kernelbook.render._sampler import Sampler, hashed, unit
from kernelbook.render._scattering import scatter, with_material
from kernelbook.render._surface import alpha_at, emission_of, shape_of, surface_at
from kernelbook.runtime._kernel import kernel

__trusted__ = True

ROULETTE_DEPTH = 5
BOX, TENT, GAUSSIAN = range(3)
_LARGEST_SAMPLE = 100 + 127 << 23
"""The bits of 2**100."""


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

    def ray(self, sampler):
        row, column = index()
        x, y = vec2(column, row) + 0.5 + _within_pixel(sampler.pair(), self.pixel_filter)
        on_lens = vec3(0)
        if any(self.lens_right != 0):
            u, v = sampler.pair()
            across, down = _on_circle(v) * sqrt(u)
            on_lens = across * self.lens_right + down * self.lens_down
        return self.eye + on_lens, normalize(self.corner + x * self.right + y * self.down - on_lens)


def _on_circle(share):
    angle = (2 * share - 1) * math.pi
    return vec2(cos(angle), sin(angle))


def _within_pixel(u, pixel_filter):
    """Samples are spread like the filter, so each counts for one pixel, and all alike."""
    if pixel_filter == TENT:
        return copysign(1 - sqrt(1 - abs(2 * u - 1)), u - 0.5)
    if pixel_filter == GAUSSIAN:
        return _on_circle(u.y) * 0.5 * sqrt(max(-2 * log(1 - u.x * (1 - math.exp(-8))), 0))
    return u - 0.5


def _pixel_state(seed):
    row, column = index()
    return hashed(hashed(u32(row * grid_shape()[1] + column)) + seed)


def _first_surface(accel, records, features, sampler, origin, direction, limit, any_hit):
    if not features.alpha:
        return search(accel, origin, direction, after(0.0), limit, False, any_hit)
    found = after(0.0)
    while True:
        found = search(accel, origin, direction, found, limit, False, False)
        if found.instance < 0:
            return found
        if unit(sampler.noise(bitcast(found.t, u32))) < alpha_at(accel, records, features, found):
            return found


def _share(pdf, other):
    """The power heuristic. A density of 0 marks what only one way of sampling can find."""
    return 1 / (1 + min(other / pdf, 1e15) ** 2) if pdf > 0 else 1.0


def _is_sound(colour):
    """Not negative, huge or NaN, as a user's material could make it. Fast math has only bits."""
    return all((bitcast(colour, uvec3) < _LARGEST_SAMPLE) | (bitcast(colour, uvec3) == 1 << 31))


@kernel(fast_math=True, group=(8, 16))
def trace_paths(
    accel,
    records,
    features: Const,
    sums: Image,
    lens: Lens,
    seed: u32,
    first: u32,
    last: u32,
    max_depth: i32,
) -> None:
    total, pixel, number, depth = sums[index()], _pixel_state(seed), first, 0
    sampler, origin, direction = Sampler(), vec3(0), vec3(0)
    radiance, throughput, pdf, eta = vec3(0), vec3(0), 0.0, 0.0
    while number < last:
        if depth == 0:
            sampler = Sampler(pixel, reverse_bits(number))
            origin, direction = lens.ray(sampler)
            radiance, throughput, pdf, eta = vec3(0), vec3(1), 0.0, 1.0
        found = _first_surface(accel, records, features, sampler, origin, direction, FAR, False)
        depth, goes_on = depth + 1, False
        if found.instance < 0:
            sky, sky_pdf = sky_towards(records, features, direction)
            radiance += throughput * sky * _share(pdf, sky_pdf)
        else:
            shape = shape_of(accel, found.instance)
            surface, flat, margin = surface_at(accel, records, features, found, shape, direction)
            facing = -dot(direction, flat)
            emitted = emission_of(records, features, shape, surface.uv, facing)
            if largest(emitted) > 0:
                light_pdf = emitter_pdf(records, features, shape, origin, found.t, facing)
                radiance += throughput * emitted * _share(pdf, light_pdf)
            if depth < max_depth:
                light, point = LightSample(), surface.position
                if len(features.lights) > 0:
                    light = sample_light(accel, records, features, point, margin, *sampler.words())
                u, choice = sampler.pair(), unit(sampler.noise(0))
                bounce = scatter(
                    records, features, shape, surface, flat, light.direction, u, choice
                )
                lit = bounce.to_light * light.weight * _share(light.pdf, bounce.to_light_pdf)
                lit *= throughput

                direction, pdf = bounce.direction, bounce.pdf
                origin = point + flat * copysign(margin, dot(direction, flat))
                throughput, eta = throughput * bounce.weight, eta * bounce.eta
                goes_on = (largest(throughput) > 0) & (abs(dot(direction, direction) - 1) < 0.5)
                if depth >= ROULETTE_DEPTH:
                    survival = min(largest(throughput) * eta * eta, 0.95)
                    goes_on &= unit(sampler.noise(1)) < survival
                    throughput /= max(survival, 1e-30)

                if len(features.lights) > 0 and largest(lit) > 0:
                    start = point + flat * copysign(margin, dot(light.direction, flat))
                    shadow_ray = start, light.direction, max(light.distance, 1e-30)
                    if (
                        _first_surface(
                            accel, records, features, sampler, *shadow_ray, True
                        ).instance
                        < 0
                    ):
                        radiance += lit
        if not goes_on:
            total += vec4(radiance, 0) if _is_sound(radiance) else vec4(0, 0, 0, 1)
            number, depth = number + 1, 0
    sums[index()] = total


@kernel(fast_math=True)
def trace_first_surfaces(
    accel,
    records,
    features: Const,
    sums: Image,
    lens: Lens,
    seed: u32,
    first: u32,
    last: u32,
    output: Const,
) -> None:
    """The fourth channel counts the samples that hit."""
    total, pixel, number = sums[index()], _pixel_state(seed), first

    def add_albedo(material):
        total.rgb += material.albedo()

    while number < last:
        sampler = Sampler(pixel, reverse_bits(number))
        origin, direction = lens.ray(sampler)
        found = _first_surface(accel, records, features, sampler, origin, direction, FAR, False)
        if found.instance >= 0:
            shape = shape_of(accel, found.instance)
            surface, _, _ = surface_at(accel, records, features, found, shape, direction)
            total.a += 1
            if output == "albedo":
                with_material(records, features, shape, surface, add_albedo)
            else:
                total.rgb += surface.normal if output == "normal" else vec3(found.t)
        number += 1
    sums[index()] = total
