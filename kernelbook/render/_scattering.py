"""Finds a surface's material, and works with it in world space, in the kernel language."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import copysign, dot, f32, i32, mat3, vec2, vec3
from kernelbook.lang._private import is_struct
from kernelbook.lang._struct import struct
from kernelbook.raytrace._layout import floats
from kernelbook.render import _records as at
from kernelbook.render._lookup import texture
from kernelbook.render._surface import Surface
from kernelbook.render.materials._diffuse import Diffuse

__trusted__ = True


@struct
class Scattering:
    """Towards the light that was sampled, and onwards."""

    to_light: vec3
    to_light_pdf: f32
    direction: vec3
    weight: vec3
    pdf: f32
    eta: f32 = 1


def frame_around(normal: vec3) -> Any:
    """Its rows are two tangents and the normal (Duff and others, 2017)."""
    x, y, z = normal
    side = copysign(1.0, z)
    a = -1 / (side + z)
    b = x * y * a
    return mat3(
        vec3(1 + side * x * x * a, side * b, -side * x), vec3(b, side + y * y * a, -y), normal
    )


def _field_values(records: at.Records, row: Any, textured: Any, uv: vec2) -> Any:
    """All kinds share these look-ups. One with fewer fields reads rows that it then ignores."""
    if len(textured) == 0:
        return ()
    value = floats(records.table, row).xyz
    if textured[0] and records.table[row].w:
        value = texture(records, records.table[row].w, uv)
    return value, *_field_values(records, row + 1, textured[1:], uv)


def _as_fields(values: Any, widths: Any) -> Any:
    if len(widths) == 0:
        return ()
    if widths[0] == 1:
        return values[0].x, *_as_fields(values[1:], widths[1:])
    return values[0], *_as_fields(values[1:], widths[1:])


def _material(kind: Any, values: Any, surface: Surface) -> Any:
    if kind.widths is not None:
        return kind.make(*_as_fields((values[0] * surface.color, *values[1:]), kind.widths))
    own = surface
    made = kind.make(own)
    if is_struct(made):
        return made
    return Diffuse(vec3(made))


def with_material(
    records: at.Records, features: at.Features, shape: i32, surface: Surface, use: Any
) -> None:
    """Calls `use` with the surface's material, whose type differs from kind to kind."""
    number, row, _, _ = records.table[shape + at.SHAPE_FACTS]
    values = _field_values(records, row, features.textured_fields, surface.uv)
    for candidate, kind in enumerate(features.kinds):
        if len(features.kinds) == 1 or number == candidate:
            use(_material(kind, values, surface))


def scatter(
    records: at.Records,
    features: at.Features,
    shape: i32,
    surface: Surface,
    flat: vec3,
    light_direction: vec3,
    u: Any,
    choice: f32,
) -> Any:
    local_from_world, result = frame_around(surface.normal), Scattering()
    wo, to_light = local_from_world @ -surface.direction, local_from_world @ light_direction

    def use(material: Any) -> None:
        result.to_light, result.to_light_pdf = material.evaluate(wo, to_light)
        result.direction, result.weight, result.pdf, result.eta = material.sample(wo, u, choice)

    with_material(records, features, shape, surface, use)
    rise, result.direction = result.direction.z, result.direction @ local_from_world
    if features.attributes or features.normal_maps:
        # A shading normal can send light through the triangle. Mirrored back, it is not lost.
        # It keeps its density: at full weight, each such ray that met the sun would be a firefly.
        if to_light.z * dot(light_direction, flat) < 0:
            result.to_light = vec3(0)
        if rise * dot(result.direction, flat) < 0:
            result.direction -= 2 * dot(result.direction, flat) * flat
    return result
