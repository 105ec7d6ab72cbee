"""What a file says. It is read whole before it is built, as names may be used before they are
defined."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernelbook.raytrace._transforms import Matrix
from kernelbook.render.pbrt._parameters import Statement
from kernelbook.render.pbrt._places import Place
from kernelbook.render.pbrt._tokens import Numbers


class Name(NamedTuple):
    text: str
    place: Place


class Shape(NamedTuple):
    statement: Statement
    world_from_object: Matrix
    is_reversed: bool
    material: Statement | Name | None
    light: Statement | None


class Light(NamedTuple):
    statement: Statement
    world_from_light: Matrix


class Instance(NamedTuple):
    name: Name
    world_from_instance: Matrix


@dataclass
class Description:
    settings: dict[str, Statement] = field(default_factory=dict)
    """The Camera, the Film and the PixelFilter."""
    world_from_camera: Matrix = field(default_factory=lambda: np.eye(4))
    up: Numbers = field(default_factory=lambda: np.zeros(3))
    """As the camera's LookAt gave it, if there was one."""
    textures: dict[tuple[str, str], Statement] = field(default_factory=dict)
    """By "float" or "spectrum", and name."""
    named_materials: dict[str, Statement] = field(default_factory=dict)
    materials: list[Statement] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    area_lights: list[Statement] = field(default_factory=list)
    attributes: list[Statement] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    objects: dict[str, list[Shape]] = field(default_factory=dict)
    instances: list[Instance] = field(default_factory=list)
