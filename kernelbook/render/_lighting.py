"""Samples a scene's lights, in the kernel language. Densities are by solid angle."""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang import (
    acos,
    atan2,
    bitcast,
    clamp,
    cos,
    dot,
    f32,
    i32,
    rsqrt,
    sin,
    sqrt,
    u32,
    vec2,
    vec3,
)
from kernelbook.lang._struct import struct
from kernelbook.raytrace._hit import Found, placed_triangle
from kernelbook.raytrace._layout import affine, floats, largest, turned
from kernelbook.render import _records as at
from kernelbook.render._lookup import pick, texture
from kernelbook.render._sampler import unit
from kernelbook.render._scattering import frame_around
from kernelbook.render._surface import alpha_at, clearance, emission_of, shape_of, uv_at

__trusted__ = True

FAR = 1e30
_SHORT_OF = 1 - 1e-4


@struct
class LightSample:
    """`weight` is the radiance over the density. A `pdf` of 0 marks what no path can hit."""

    direction: vec3 = (0, 0, 1)
    distance: f32
    weight: vec3
    pdf: f32


def sample_light(
    accel: Any,
    records: at.Records,
    features: at.Features,
    position: vec3,
    margin: f32,
    word: Any,
    other_word: Any,
) -> Any:
    """`margin` is how far the shadow ray will start from `position`."""
    table, light = records.table, LightSample()
    first, count = table[at.LIGHTS].xy
    number, u = pick(lambda n: u32(table[first + n].x), count, word)
    _, kind, row, face = table[first + number]
    v = unit(other_word)
    for candidate in features.lights:
        if len(features.lights) == 1 or kind == candidate:
            if candidate == at.TRIANGLE_LIGHT:
                spot = Found(0, row, face, sqrt(u) * v, sqrt(u) * (1 - v))
                light = _triangle(accel, records, features, position, margin, spot)
            elif candidate == at.SPHERE_LIGHT:
                light = _sphere(table, shape_of(accel, row), position, margin, u, v)
            elif candidate == at.POINT_LIGHT:
                way = floats(table, row).xyz - position
                near = rsqrt(max(dot(way, way), 1e-30))
                weight = floats(table, row + 1).xyz * near**2
                light = LightSample(way * near, _SHORT_OF / near - margin, weight)
            elif candidate == at.DISTANT_LIGHT:
                light = LightSample(-floats(table, row).xyz, FAR, floats(table, row + 1).xyz)
            else:
                light = _sky(records, u32(u * 2.0**32), other_word)
    return light


def _triangle(
    accel: Any, records: at.Records, features: at.Features, position: vec3, margin: f32, spot: Found
) -> Any:
    shape = shape_of(accel, spot.instance)
    target, _, _, normal, reach = placed_triangle(accel, spot)
    way, light = target - position, LightSample()
    squared = max(dot(way, way), 1e-30)
    light.direction = way * rsqrt(squared)
    facing = -dot(light.direction, normal)
    if abs(facing) > 1e-6:
        uv = uv_at(accel, records, features, spot, shape) if features.emission_maps else vec2(0)
        light.pdf = floats(records.table, shape + at.SHAPE_EMISSION).w * squared / abs(facing)
        light.weight = emission_of(records, features, shape, uv, facing) / light.pdf
        if features.alpha:
            light.weight *= clamp(alpha_at(accel, records, features, spot), 0, 1)
        room = (margin + clearance(normal, reach)) / abs(facing)
        light.distance = sqrt(squared) * _SHORT_OF - room
    return light


def _cone(table: Any, shape: i32, position: vec3) -> Any:
    """The way to a sphere's centre, and one less the cosine of its outline; 0 from inside."""
    sphere = floats(table, shape + at.SHAPE_SPHERE)
    way = sphere.xyz - position
    sine_squared = sphere.w**2 / max(dot(way, way), 1e-30)
    return way, sine_squared / (1 + sqrt(1 - sine_squared)) if sine_squared < 1 else 0.0


def _sphere(table: Any, shape: i32, position: vec3, margin: f32, u: Any, v: Any) -> Any:
    way, opening = _cone(table, shape, position)
    light = LightSample()
    if opening > 1e-30:
        sphere, emission = (
            floats(table, shape + at.SHAPE_SPHERE),
            floats(table, shape + at.SHAPE_EMISSION),
        )
        drop, angle, centre = u * opening, (2 * v - 1) * math.pi, sqrt(dot(way, way))
        sine = sqrt(drop * (2 - drop))
        around = vec3(sine * cos(angle), sine * sin(angle), 1 - drop)
        light.direction = around @ frame_around(way / centre)
        # The ray starts off to one side, so it has to stop at a sphere that is that much larger.
        radius = sphere.w + margin + 2.0**-16 * (largest(abs(sphere.xyz)) + sphere.w)
        entry = centre * (1 - drop) - sqrt(max(radius**2 - (centre * sine) ** 2, 0))
        light.distance = entry * _SHORT_OF
        light.pdf = emission.w / (2 * math.pi * opening)
        light.weight = emission.xyz / light.pdf
    return light


def emitter_pdf(
    records: at.Records, features: at.Features, shape: i32, origin: vec3, distance: f32, cosine: f32
) -> Any:
    """Of the light sample from `origin` that a path's hit could have been."""
    density = floats(records.table, shape + at.SHAPE_EMISSION).w
    flags = records.table[shape + at.SHAPE_FACTS].w
    if at.SPHERE_LIGHT in features.lights and flags & at.IS_SPHERE_LIGHT:
        _, opening = _cone(records.table, shape, origin)
        return density / (2 * math.pi * opening) if opening > 1e-30 else 0.0
    return density * distance**2 / abs(cosine) if abs(cosine) > 1e-6 else 0.0


def _sky(records: at.Records, word: Any, other_word: Any) -> Any:
    picture, rows, columns, _ = records.table[at.SKY_MAP]
    width, height = records.table[picture + at.TEXTURE_FACTS].yz
    row, down = pick(lambda n: records.texels[rows + n], height, word)
    column, across = pick(lambda n: records.texels[columns + row * width + n], width, other_word)
    uv = vec2(f32(column) + across, f32(row) + down) / vec2(width, height)
    angle, height_angle = (2 * uv.x - 1) * math.pi, uv.y * math.pi
    radius, (x, y, z) = sin(height_angle), affine(records.table, at.SKY_FROM_WORLD)
    direction = radius * (sin(angle) * x.xyz - cos(angle) * z.xyz) + cos(height_angle) * y.xyz
    pdf = _sky_pdf(records, row, column, radius)
    radiance = texture(records, picture, uv)
    return LightSample(direction, FAR, radiance / pdf if pdf > 0 else vec3(0), pdf)


def _sky_pdf(records: at.Records, row: Any, column: Any, radius: Any) -> Any:
    """The map's alpha is the density over its own area."""
    first, width = records.table[records.table[at.SKY_MAP].x + at.TEXTURE_FACTS].xy
    density = bitcast(records.texels[first + 4 * (row * width + column) + 3], f32)
    return floats(records.table, at.SKY).w * density / (2 * math.pi**2 * max(radius, 1e-6))


def sky_towards(records: at.Records, features: at.Features, direction: vec3) -> Any:
    """Its radiance, and the density of a light sample there. One colour is never sampled, as the
    materials' own samples are better."""
    if at.SKY_LIGHT not in features.lights:
        return floats(records.table, at.SKY).xyz, f32(0)
    x, y, z = turned(affine(records.table, at.SKY_FROM_WORLD), direction)
    radius = sqrt(x * x + z * z)
    angle = atan2(x, -z) if radius > 1e-12 else 0.0
    uv = vec2(0.5 + angle / (2 * math.pi), acos(clamp(y, -1, 1)) / math.pi)
    picture = records.table[at.SKY_MAP].x
    width, height = records.table[picture + at.TEXTURE_FACTS].yz
    row, column = clamp(i32(uv.y * height), 0, height - 1), clamp(i32(uv.x * width), 0, width - 1)
    return texture(records, picture, uv), _sky_pdf(records, row, column, radius)
