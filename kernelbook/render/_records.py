"""How a scene lies in device arrays, beside its accel's.

`table` has rows of four 32-bit words: a header, a record for each shape in the order of the accel's
instances, the lights, and then whatever these refer to by its row. `attributes` has two rows for a
vertex: its normal and u, and its colour and v. `texels` has the pictures and their distributions.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from kernelbook.lang import ivec4, u32
from kernelbook.lang._struct import struct
from kernelbook.lang._types import ArrayAnnotation as Array

LIGHTS = 0
"""The first row of the lights, and how many there are."""
SKY = 1
"""The environment's radiance if it is one colour, and the chance that it is the light picked."""
SKY_MAP = 2
"""Its texture, and where the distributions of its rows and of their columns start."""
SKY_FROM_WORLD = 3
FIRST_SHAPE = 8

SHAPE_ROWS = 4
SHAPE_FACTS = 0
"""Its kind of material, that one's row, the row of attributes that vertex 0 would have, and flags.
A material has a row for each field: three floats, and a texture or 0."""
SHAPE_EMISSION = 1
"""Its radiance, and the density by area of its being sampled; for a sphere, the chance."""
SHAPE_TEXTURES = 2
"""Those of its emission, normals and alpha, and its alpha without one."""
SHAPE_SPHERE = 3
HAS_ATTRIBUTES, IS_SMOOTH, HAS_UVS, IS_TWO_SIDED, IS_SPHERE_LIGHT = (1 << n for n in range(5))

TRIANGLE_LIGHT, SPHERE_LIGHT, POINT_LIGHT, DISTANT_LIGHT, SKY_LIGHT = range(5)
"""A light's row has the last u32 that picks it, its kind, and its instance's and face's rows; or,
in place of those, the first of two rows with its position or direction, and its colour."""

TEXTURE_FACTS = 0
"""Its first texel, width, height and flags."""
TEXTURE_SCALE, TEXTURE_FROM_UV = 1, 2
IS_FLOAT, IS_SRGB, IS_NUMBER = 1, 2, 4
WRAP_U, WRAP_V, CHANNEL = 4, 6, 8
"""The places of two bits each."""
REPEAT, CLAMP, MIRROR = range(3)


@struct
class Records:
    table: Array[ivec4]
    attributes: Array[ivec4]
    texels: Array[u32]


class Kind(NamedTuple):
    make: Any
    """A material's class, or a function of the surface."""
    widths: tuple[int, ...] | None
    """Those of a class's fields."""


class Features(NamedTuple):
    """What a scene uses. It is fixed at compile time, so the rest costs nothing."""

    kinds: tuple[Kind, ...]
    textured_fields: tuple[bool, ...]
    lights: tuple[int, ...]
    attributes: bool
    emission_maps: bool
    normal_maps: bool
    alpha: bool
    own_materials: bool
    """Whether there are users' materials, whose results have to be checked."""
