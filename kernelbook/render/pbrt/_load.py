"""Builds a scene from a pbrt-v4 file."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from kernelbook.raytrace._accel import MOST_INSTANCES
from kernelbook.raytrace._file_access import existing_file
from kernelbook.raytrace._progress import Progress, progress_bar
from kernelbook.raytrace._transforms import FARTHEST, Matrix
from kernelbook.render._scene import Scene
from kernelbook.render.pbrt._camera import exposure, set_camera, set_film, set_filter
from kernelbook.render.pbrt._description import Description, Shape
from kernelbook.render.pbrt._directives import describe
from kernelbook.render.pbrt._lights import Lights
from kernelbook.render.pbrt._materials import Materials
from kernelbook.render.pbrt._pictures import Picture
from kernelbook.render.pbrt._places import BadScene, MissingPart, Notes, Place, quoted
from kernelbook.render.pbrt._shapes import Shapes
from kernelbook.render.pbrt._textures import Textures
from kernelbook.runtime._warnings import warn


def load_pbrt(path: str | os.PathLike[str]) -> Scene:
    path, notes = existing_file(path), Notes()
    try:
        # Numbers that overflow are refused where they enter the scene.
        with np.errstate(all="ignore"):
            with progress_bar(None, f"reading {path.name}", "B") as progress:
                description = describe(path, notes, progress.advance)
            with progress_bar(_steps(description), f"building {path.name}", "part") as progress:
                scene = _Builder(description, notes, progress).build()
    except MissingPart as error:
        raise FileNotFoundError(str(error)) from None
    for note in notes:
        warn(note)
    return scene


def _steps(found: Description) -> int:
    """It also checks the instances, before any time is spent on them."""
    placed = len(found.shapes)
    if placed > MOST_INSTANCES:
        raise _too_many(found.shapes[MOST_INSTANCES].statement.place)
    for (name, place), _ in found.instances:
        if name not in found.objects:
            raise place.error(f"no ObjectBegin defines {quoted(name)}")
        placed += len(found.objects[name])
        if placed > MOST_INSTANCES:
            raise _too_many(place)
    return len(found.textures) + sum(map(len, found.objects.values())) + placed


def _too_many(place: Place) -> BadScene:
    return place.error(
        f"a scene can have {MOST_INSTANCES:,} shapes, counting those of each instance; merge some"
    )


class _Part(NamedTuple):
    """A shape, ready for `Scene.add`."""

    transform: Matrix
    arguments: dict[str, Any]


class _Builder:
    def __init__(self, found: Description, notes: Notes, progress: Progress) -> None:
        self._found, self._notes, self._progress = found, notes, progress
        self._scene = Scene()
        self._textures = Textures()
        self._materials = Materials(self._textures)
        self._lights = Lights(
            self._textures, exposure(found.settings["Camera"], found.settings["Film"])
        )
        self._shapes = Shapes(self._tick)

    def build(self) -> Scene:
        found, scene = self._found, self._scene
        set_film(scene, found.settings["Film"])
        set_filter(scene, found.settings["PixelFilter"])
        self._textures.define(found.textures, self._progress.advance)
        for name, material in found.named_materials.items():
            self._materials.define(material, name)
        for material in found.materials:
            self._materials.define(material)
        for light in found.area_lights:
            self._lights.define_area(light)
        self._lights.add_all(found.lights, scene, self._tick)
        self._add_shapes()
        set_camera(scene, found.settings["Camera"], found.world_from_camera, found.up)
        for attribute in found.attributes:
            attribute.note_unused()
        return scene

    def _tick(self) -> None:
        """Lets the bar appear during one long step."""
        self._progress.advance(0)

    def _add_shapes(self) -> None:
        for shape in self._found.shapes:
            if part := self._part(shape):
                self._add(part.transform, part, shape.statement.place)
        objects = {
            name: [self._part(shape) for shape in shapes]
            for name, shapes in self._found.objects.items()
        }
        for (name, place), world_from_instance in self._found.instances:
            for part in objects[name]:
                if part:
                    self._add(world_from_instance @ part.transform, part, place)
                self._progress.advance()

    def _part(self, shape: Shape) -> _Part | None:
        statement, finish = shape.statement, self._materials.finish_of(shape.material)
        self._progress.advance()
        if finish.opacity == 0:
            return None
        with statement.place.blamed():
            alpha = self._textures.value(statement, "alpha", "float", 1)
            is_cut_out = isinstance(alpha, Picture)
            needs_uvs = is_cut_out or finish.is_textured or self._lights.is_textured(shape.light)
            geometry = self._shapes.make(statement, shape.is_reversed, needs_uvs)
            statement.note_unused()
            if geometry is None:
                return None
            arguments = self._lights.emission(shape.light, geometry, shape.world_from_object)
            baker = self._textures.baker
            if finish.opacity != 1:
                alpha = baker.combined(statement, np.multiply, alpha, np.array([finish.opacity]))
            arguments["alpha"] = baker.fraction(alpha)
        if arguments["alpha"] == 0 and "emission" in arguments:
            statement.note('a light that "alpha" 0 hides is not supported; it can be seen')
            arguments["alpha"] = 1
        arguments.update(
            thing=geometry.thing, material=finish.material, normal_map=finish.normal_map
        )
        return _Part(geometry.placed(shape.world_from_object), arguments)

    def _add(self, transform: Matrix, part: _Part, place: Place) -> None:
        with place.blamed():
            try:
                self._scene.add(transform=transform, **part.arguments)
            except ValueError:
                # Exporters hide a thing by scaling it to nothing.
                if not (np.abs(transform) <= FARTHEST).all() or np.linalg.det(transform[:3, :3]):
                    raise
                self._notes.add(place, "a shape that its transform flattens is left out")
