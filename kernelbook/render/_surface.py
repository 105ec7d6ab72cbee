"""The surface that a path has reached, in the kernel language."""

from __future__ import annotations

from typing import Any

from kernelbook.lang import bitcast, copysign, cross, dot, f32, i32, normalize, u32, vec2, vec3
from kernelbook.lang._struct import struct
from kernelbook.raytrace._hit import Found, placed_triangle
from kernelbook.raytrace._layout import (
    HEADER,
    INSTANCE_FACTS,
    INSTANCE_ROWS,
    OBJECT_FROM_WORLD,
    affine,
    floats,
    largest,
)
from kernelbook.render import _records as at
from kernelbook.render._lookup import texture

__trusted__ = True

_LEAST_COSINE = 0.01


@struct
class Surface:
    """What a material's function is given, in world space.

    `normal` is the shading normal on the front side, and `direction` that of the arriving ray.
    `color` is that of the mesh's vertices, or white.
    """

    position: vec3
    normal: vec3
    uv: vec2
    color: vec3
    direction: vec3
    triangle: i32
    instance: i32


def shape_of(accel: Any, instance: Any) -> Any:
    """The row of an instance's shape."""
    slot = i32(u32(instance - accel.nodes[HEADER].z) // INSTANCE_ROWS)
    return at.FIRST_SHAPE + slot * at.SHAPE_ROWS


def clearance(normal: vec3, reach: Any) -> Any:
    """How far from a triangle a ray has to start, so that rounding cannot make it hit that.

    Rounding begins to show at a sixteenth of this; more would leak light over large floors.
    """
    return 2.0**-19 * dot(abs(normal), reach) + 2.0**-24 * largest(reach)


def _corner_attributes(accel: Any, records: at.Records, found: Found, shape: i32) -> Any:
    first = records.table[shape + at.SHAPE_FACTS].z
    a, b, c, _ = first + 2 * accel.geometry[found.face]
    rows = records.attributes
    normals = floats(rows, a), floats(rows, b), floats(rows, c)
    return normals, (floats(rows, a + 1), floats(rows, b + 1), floats(rows, c + 1))


def _between(corners: Any, found: Found) -> Any:
    a, b, c = corners
    return a + found.u * (b - a) + found.v * (c - a)


def uv_at(accel: Any, records: at.Records, features: at.Features, found: Found, shape: i32) -> Any:
    uv = vec2(found.u, found.v)
    if features.attributes and records.table[shape + at.SHAPE_FACTS].w & at.HAS_UVS:
        normals, colours = _corner_attributes(accel, records, found, shape)
        uv = vec2(_between(normals, found).w, _between(colours, found).w)
    return uv


def alpha_at(accel: Any, records: at.Records, features: at.Features, found: Found) -> Any:
    shape = shape_of(accel, found.instance)
    _, _, picture, alpha = records.table[shape + at.SHAPE_TEXTURES]
    if picture:
        return texture(records, picture, uv_at(accel, records, features, found, shape)).x
    return bitcast(alpha, f32)


def emission_of(
    records: at.Records, features: at.Features, shape: i32, uv: vec2, front_cosine: f32
) -> Any:
    """`front_cosine` is that between the front's normal and the way out."""
    radiance = floats(records.table, shape + at.SHAPE_EMISSION).xyz
    if features.emission_maps and records.table[shape + at.SHAPE_TEXTURES].x:
        radiance = max(texture(records, records.table[shape + at.SHAPE_TEXTURES].x, uv), 0)
    is_two_sided = (records.table[shape + at.SHAPE_FACTS].w & at.IS_TWO_SIDED) != 0
    return radiance if is_two_sided | (front_cosine > 0) else vec3(0)


def surface_at(
    accel: Any,
    records: at.Records,
    features: at.Features,
    found: Found,
    shape: i32,
    direction: vec3,
) -> Any:
    """The `Surface`, its geometric normal and its clearance."""
    position, first, second, flat, reach = placed_triangle(accel, found)
    _, first_face, number, _ = accel.nodes[found.instance + INSTANCE_FACTS]
    uv = vec2(found.u, found.v)
    surface = Surface(position, flat, uv, vec3(1), direction, found.face - first_face, number)
    along_first, along_second = vec2(1, 0), vec2(0, 1)
    flags = records.table[shape + at.SHAPE_FACTS].w
    if features.attributes and flags & at.HAS_ATTRIBUTES:
        normals, colours = _corner_attributes(accel, records, found, shape)
        normal, colour = _between(normals, found), _between(colours, found)
        surface.color = colour.rgb
        if flags & at.HAS_UVS:
            surface.uv, start = vec2(normal.w, colour.w), vec2(normals[0].w, colours[0].w)
            along_first = vec2(normals[1].w, colours[1].w) - start
            along_second = vec2(normals[2].w, colours[2].w) - start
        if flags & at.IS_SMOOTH:
            x, y, z = affine(accel.nodes, found.instance + OBJECT_FROM_WORLD)
            smooth = _unit(normal.x * x.xyz + normal.y * y.xyz + normal.z * z.xyz, flat)
            surface.normal = smooth * copysign(1.0, dot(smooth, flat))
    if features.normal_maps and records.table[shape + at.SHAPE_TEXTURES].y:
        tilt = texture(records, records.table[shape + at.SHAPE_TEXTURES].y, surface.uv) * 2 - 1
        surface.normal = _tilted(surface.normal, tilt, first, second, along_first, along_second)
    if features.attributes or features.normal_maps:
        surface.normal = _seen_from(-direction, surface.normal, flat)
    return surface, flat, clearance(flat, reach)


def _unit(vector: Any, otherwise: Any) -> Any:
    size = largest(abs(vector))
    return normalize(vector / size) if size > 1e-30 else otherwise


def _tilted(
    normal: vec3, tilt: vec3, first: Any, second: Any, along_first: Any, along_second: Any
) -> Any:
    """A normal map's x is towards greater u, and its y up the picture, towards lesser v."""
    side = copysign(1.0, along_first.x * along_second.y - along_first.y * along_second.x)
    with_u = (first * along_second.y - second * along_first.y) * side
    with_v = (second * along_first.x - first * along_second.x) * side
    right = _unit(with_u - normal * dot(normal, with_u), vec3(0))
    up = cross(normal, right)
    up *= copysign(1.0, -dot(up, with_v))
    return _unit(tilt.x * right + tilt.y * up + tilt.z * normal, normal)


def _seen_from(viewer: vec3, normal: vec3, flat: vec3) -> Any:
    """Leans a shading normal until the viewer is on the side of it that it is of the triangle."""
    side = copysign(1.0, dot(viewer, flat))
    least = min(_LEAST_COSINE, abs(dot(viewer, flat)))
    return _unit(normal + viewer * side * max(least - side * dot(viewer, normal), 0), flat)
