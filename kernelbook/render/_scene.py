"""`kb.Scene`: shapes, lights and a camera."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from types import FunctionType, MappingProxyType
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kernelbook.lang._camera import Camera
from kernelbook.raytrace._accel import Accel
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._transforms import checked_transform, scale, translate
from kernelbook.render._appearance import Appearance, appearance
from kernelbook.render._lights import DistantLight, Environment, PointLight, Sphere
from kernelbook.render._optics import framing
from kernelbook.render._own_materials import as_it_is, newest
from kernelbook.runtime._recording import refuse_wait

if TYPE_CHECKING:
    from kernelbook.cluster._cluster import Cluster
    from kernelbook.render._tables import Tables
    from kernelbook.render.ranks._mirror import Mirror
    from kernelbook.runtime._device import Device


@cache
def unit_sphere() -> Mesh:
    return Mesh.sphere()


def checked_lights(lights: list[Any]) -> list[Any]:
    for light in lights:
        if not isinstance(light, PointLight | DistantLight):
            raise TypeError(f"`scene.lights` holds point and distant lights, not {light!r}")
    return lights


def _with_functions(
    looks: Mapping[int, Appearance], version: Callable[[FunctionType], FunctionType]
) -> dict[int, Appearance]:
    return {
        shape: replace(each, material=version(each.material))
        if isinstance(each.material, FunctionType)
        else each
        for shape, each in list(looks.items())
    }


class Scene:
    """What the path tracer draws. Build one with `add`, or `load` a file."""

    __module__ = "kernelbook"

    def __init__(self) -> None:
        self.accel = Accel()
        """The geometry, for kernels of your own. A shape's number is its instance."""
        self._lights: list[PointLight | DistantLight] = []
        self._environment: Environment | None = None
        self.size = 512, 512
        """The picture's `(w, h)`, where `render` and `kb.live` are given none."""
        self.aperture = 0.0
        """The radius of the lens."""
        self.focus_distance: float | None = None
        """Along the line of sight; None focuses on the camera's target."""
        self.pixel_filter = "box"
        """"box", "tent" or "gaussian"."""
        self.fov_axis = "vertical"
        """Or "shorter", for a `fov` that spans whichever side of the picture is."""
        self.mirrored = False
        """Swaps left and right, as a left-handed file's camera does."""
        self._chosen_camera: Camera | None = None
        self._lent_camera: tuple[Camera, str] | None = None
        """The framing one that `camera` gave, and its `repr` then."""
        self._appearances: dict[int, Appearance] = {}
        self._edition = 0
        self._tables: dict[Device, Tables] = {}
        self._mirrors: WeakKeyDictionary[Cluster, Mirror] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has nothing on devices or ranks. It gets the newest of each material's function,
        whatever that name stands for where it arrives."""
        looks = _with_functions(self._appearances, newest)
        return vars(self) | {"_appearances": looks, "_tables": None, "_mirrors": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        looks = _with_functions(state["_appearances"], as_it_is)
        vars(self).update(state, _appearances=looks, _tables={}, _mirrors=WeakKeyDictionary())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Scene:
        """From a pbrt-v4, glTF, GLB, OBJ, PLY or STL file."""
        from kernelbook.render._scene_files import load_scene

        return load_scene(path)

    @staticmethod
    def cornell_box() -> Scene:
        """The same scene as Mitsuba's `cornell_box()`."""
        from kernelbook.render._cornell import cornell_box

        return cornell_box()

    def __repr__(self) -> str:
        lights = len(self.lights) + (self.environment is not None)
        lights += sum(each.emission is not None for each in self._shapes.values())
        return (
            f"<kb.Scene of {len(self.accel):,} shapes, {self.accel.triangles:,} triangles and "
            f"{lights:,} lights>"
        )

    @property
    def camera(self) -> Camera:
        """Until one is set or this one is changed, a camera that has all the shapes in view."""
        if chosen := self._camera:
            return chosen
        framed, lent = framing(self.accel.bounds), self._lent_camera
        if lent is None or lent[1] != repr(framed):
            lent = self._lent_camera = framed, repr(framed)
        return lent[0]

    @camera.setter
    def camera(self, camera: Camera | None) -> None:
        if not isinstance(camera, Camera | None):
            raise TypeError(f"a scene's camera is a `kb.Camera`, not {camera!r}")
        self._chosen_camera, self._lent_camera = camera, None

    @property
    def _camera(self) -> Camera | None:
        """None while it follows the shapes."""
        if (lent := self._lent_camera) and repr(lent[0]) != lent[1]:
            self.camera = lent[0]
        return self._chosen_camera

    @property
    def lights(self) -> list[PointLight | DistantLight]:
        return self._lights

    @lights.setter
    def lights(self, lights: Iterable[PointLight | DistantLight]) -> None:
        if not isinstance(lights, Iterable):
            raise TypeError(f"`scene.lights` is a list of lights, not {lights!r}")
        self._lights = checked_lights(lights if isinstance(lights, list) else list(lights))

    @property
    def environment(self) -> Environment | None:
        return self._environment

    @environment.setter
    def environment(self, environment: Environment | None) -> None:
        if not isinstance(environment, Environment | None):
            raise TypeError(
                "`scene.environment` is None or a `kb.Environment(colour or picture)`, not a "
                f"{type(environment).__name__}"
            )
        self._environment = environment

    @property
    def _shapes(self) -> Mapping[int, Appearance]:
        """What was added straight to the accel gets the default appearance."""
        known, plain = self._appearances, appearance()
        return MappingProxyType({shape: known.get(shape, plain) for shape in self.accel._instances})

    def add(
        self,
        thing: Any,
        material: Any = None,
        transform: Any = None,
        *,
        emission: Any = None,
        two_sided: bool = False,
        alpha: Any = 1.0,
        normal_map: Any = None,
        smooth: bool | None = None,
    ) -> int | None:
        """Adds a `Mesh` or a `Sphere` and returns its number, or adds a light.

        `emission` is the radiance of its front, or with `two_sided` of both sides. It and `alpha`
        may be textures. `smooth` interpolates normals; by default, if the mesh has them.
        """
        if isinstance(thing, PointLight | DistantLight | Environment):
            if not (material is None and transform is None and emission is None):
                raise TypeError(f"{thing!r} is added alone; its own arguments place and colour it")
            if isinstance(thing, Environment):
                self.environment = thing
            else:
                self.lights.append(thing)
            return None
        if not isinstance(thing, Mesh | Sphere):
            raise TypeError(
                "a scene takes a kb.Mesh, Sphere, PointLight, DistantLight or Environment, not "
                f"{thing!r}"
            )
        placing = None
        if isinstance(thing, Sphere):
            placing = translate(thing.center) @ scale(thing.radius)
            thing, transform = unit_sphere(), checked_transform(transform) @ placing
        looks = appearance(material, emission, two_sided, alpha, normal_map, smooth, placing)
        shape = self.accel.add(thing, transform)
        self._appearances[shape] = looks
        self._edition += 1
        return shape

    def remove(self, shape: int) -> None:
        self.accel.remove(shape)
        self._appearances.pop(shape, None)

    def set_transform(self, shape: int, transform: Any) -> None:
        """Replaces the transform that `add` was given."""
        placing = self._appearance(shape).sphere_placing
        self.accel.set_transform(
            shape, transform if placing is None else checked_transform(transform) @ placing
        )

    def set_material(self, shape: int, material: Any) -> None:
        self._appearances[shape] = self._appearance(shape).with_material(material)
        self._edition += 1

    def _appearance(self, shape: int) -> Appearance:
        self.accel._instance(shape)
        return self._appearances.get(shape) or appearance()

    def _contents(self) -> tuple[Any, ...]:
        """Differs once anything but the optics has changed."""
        return self._edition, self.accel._edition, self.environment, *self.lights

    def render(
        self,
        size: tuple[int, int] | None = None,
        spp: int = 64,
        max_depth: int = 8,
        seed: int = 0,
        *,
        output: str = "radiance",
        progress: bool = True,
        cluster: Cluster | None = None,
    ) -> NDArray[np.float32]:
        """A `(h, w, 3)` image of linear radiance, from `spp` paths a pixel.

        `max_depth` counts a path's segments: 1 shows only emitters. `output` may also be "albedo",
        "normal" or "depth", of the first surface; depth has the shape `(h, w)`. With a `cluster`,
        its ranks share the samples.
        """
        from kernelbook.render._film import render

        refuse_wait()
        checked_lights(self.lights)
        return render(self, size, spp, max_depth, seed, output, progress, cluster)

    def _make_frames(self, request: Any, device: Any, earlier: Any) -> Any:
        """Makes this a source for `kb.live`."""
        from kernelbook.render._live import SceneSource

        return SceneSource(self, request, device, earlier)
