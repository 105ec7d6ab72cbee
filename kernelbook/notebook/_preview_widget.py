"""The widget of `kb.preview`: pythreejs's picture, and perhaps a live view beside it."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import ipywidgets
import numpy as np
import pythreejs as three
from numpy.typing import NDArray

from kernelbook.display._view import View
from kernelbook.lang._camera import Camera
from kernelbook.notebook._cells import Shell
from kernelbook.notebook._output import show_object
from kernelbook.notebook._viewer_inbox import inboxes
from kernelbook.notebook._viewer_screen import screen_of
from kernelbook.render._preview_boxes import TreeLevels
from kernelbook.render._preview_geometry import Geometry, flattened
from kernelbook.render._scene import Scene

_BACKGROUND, _BOX_COLOUR = "#26292e", "#35c3ff"


class Preview(ipywidgets.Box):  # type: ignore[misc]
    """`renderer` is the pythreejs one, and `view` the traced view or None."""

    def __init__(
        self,
        scene: Scene,
        camera: Camera,
        size: tuple[int, int],
        level: int | None,
        view: View | None,
        shell: Shell,
    ) -> None:
        self.view, self._first_camera = view, camera
        self._parts: list[Any] = []
        """Every widget that was made for it, as none closes another."""
        self._screen = None
        geometry = flattened(scene)
        self._levels = None if level is None else TreeLevels(scene.accel)
        self._text = _caption(scene, geometry)
        # three.js has no mirrored camera, so the world is mirrored instead.
        self._mirror = np.array([-1.0 if scene.mirrored else 1.0, 1, 1])
        self._bounds = scene.accel.bounds.astype(np.float64)
        # Its controls turn the eye to the origin as they are made, so the target is put there.
        self._origin = np.array(camera.target, np.float64)
        shift = tuple(-self._mirror * self._origin)
        self._world = self._own(three.Group(scale=tuple(self._mirror), position=shift))
        if len(geometry.faces):
            self._world.add(self._surfaces(geometry))
        self.renderer = self._renderer(camera, _vertical_fov(scene, camera, size), size)

        column = [self.renderer, self._own(ipywidgets.Label(self._text))]
        self._lines: list[Any] = []
        if level is not None and self._levels is not None:
            column.append(self._level_slider(level, self._levels.deepest))
        children = [self._own(ipywidgets.VBox(column))]
        children[0].layout.margin = "0 8px 0 0"
        if view is not None and shell in inboxes:
            self._screen = screen_of(view._player, repr(view), inboxes[shell])
            children.append(self._screen.widgets.root)
        super().__init__(children, layout={"flex_flow": "row wrap", "align_items": "flex-start"})
        self._parts.append(self.layout)

    def __repr__(self) -> str:
        return f"<preview of {self._text}>"

    def _ipython_display_(self) -> None:
        if self.comm is None:
            show_object({"text/plain": f"<closed preview of {self._text}>"}, raw=True)
        elif self._screen is not None and not self._screen.player.is_closed:
            self._screen.display_in(self)
        else:
            show_object(self._repr_mimebundle_(), raw=True)

    @property
    def camera(self) -> Camera:
        """Where the last drag left it."""
        first = self._first_camera
        ends = self._origin + self._mirror * np.array([self._eye.position, self._orbit.target])
        return Camera(*ends, first.up, first.fov)  # type: ignore[call-arg]

    def close(self) -> None:
        """Gives back its widgets, here and in the browser, and closes its traced view."""
        super().close()
        if self.view is not None:
            self.view.close()
        self._levels = None
        while self._parts:
            self._parts.pop().close()

    def _own(self, widget: Any) -> Any:
        helpers = (getattr(widget, name, None) for name in ("layout", "style", "shadowMap"))
        self._parts += [*filter(None, helpers), widget]
        return widget

    def _geometry(self, **arrays: NDArray[Any]) -> Any:
        attributes = {
            name: self._own(three.BufferAttribute(array, normalized=array.dtype == np.uint8))
            for name, array in arrays.items()
        }
        index = attributes.pop("index", None)
        return self._own(three.BufferGeometry(attributes=attributes, index=index))

    def _surfaces(self, geometry: Geometry) -> Any:
        material = three.MeshPhongMaterial(
            vertexColors="VertexColors", side="DoubleSide", flatShading=True, specular="#000000",
            polygonOffset=True, polygonOffsetFactor=1, polygonOffsetUnits=1,
        )  # fmt: skip
        shape = self._geometry(
            index=geometry.faces.ravel(), position=geometry.vertices, color=geometry.colours
        )
        return self._own(three.Mesh(shape, self._own(material)))

    def _renderer(self, camera: Camera, fov: float, size: tuple[int, int]) -> Any:
        eye = self._mirror * (np.array(camera.position) - self._origin)
        up, back = _unit(self._mirror * np.array(camera.up)), _unit(eye)
        right = _unit(np.cross(up, back))
        self._eye = self._own(
            three.PerspectiveCamera(
                position=tuple(eye), up=tuple(up), fov=fov, aspect=size[0] / size[1],
                children=(self._headlamp(math.hypot(*eye)),), **self._depth_range(camera),
            )
        )  # fmt: skip
        self._eye.setRotationFromMatrix([*right, *np.cross(back, right), *back])
        self._orbit = self._own(three.OrbitControls(self._eye))
        self._eye.observe(self._follow_camera, "position")
        self._orbit.observe(self._follow_camera, "target")
        ambient = self._own(three.AmbientLight(intensity=0.35))
        stage = three.Scene(children=(self._world, self._eye, ambient), background=_BACKGROUND)
        options = {"width": size[0], "height": size[1], "antialias": True}
        return self._own(three.Renderer(self._own(stage), self._eye, [self._orbit], **options))

    def _headlamp(self, distance: float) -> Any:
        """Above and beside the eye, so that faces which look at it still differ."""
        # Without a shadow, the page would make one that nobody closes. `power` overrides intensity.
        shadow = self._own(three.LightShadow(camera=self._own(three.PerspectiveCamera())))
        strength = {"intensity": 0.7, "power": 0.7 * 4 * math.pi}
        position = distance / 4, distance / 3, 0
        return self._own(three.PointLight(position=position, shadow=shadow, **strength))

    def _depth_range(self, camera: Camera) -> dict[str, float]:
        eye = np.array(camera.position, np.float64)
        distance = float(np.linalg.norm(eye - camera.target))
        farthest = float(np.linalg.norm(np.abs(self._bounds - eye).max(axis=0)))
        nearest = min(distance, farthest or distance)
        return {"near": nearest / 200, "far": 50 * max(farthest, distance)}

    def _follow_camera(self, _change: Any) -> None:
        """The page reports the eye and its target one after the other, and may have them meet."""
        camera = self.camera
        if self.view is not None and not self.view.closed:
            with suppress(ValueError):
                self.view.camera = camera

    def _level_slider(self, level: int, deepest: int) -> Any:
        self._line_material = self._own(three.LineBasicMaterial(color=_BOX_COLOUR))
        slider = ipywidgets.IntSlider(
            min(level, deepest), 0, deepest, description="BVH level", continuous_update=False
        )
        self._show_boxes(slider.value)
        slider.observe(lambda change: self._show_boxes(change["new"]), "value")
        return self._own(slider)

    def _show_boxes(self, level: int) -> None:
        """With new widgets, since three.js cannot resize a buffer."""
        if self._levels is None or not len(ends := self._levels.lines(level)):
            return
        old, first = self._lines, len(self._parts)
        lines = self._own(three.LineSegments(self._geometry(position=ends), self._line_material))
        self._lines = self._parts[first:]
        self._world.children = (*(each for each in self._world.children if each not in old), lines)
        for widget in reversed(old):
            self._parts.remove(widget)
            widget.close()


def _unit(vector: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(vector / np.linalg.norm(vector))


def _vertical_fov(scene: Scene, camera: Camera, size: tuple[int, int]) -> float:
    stretch = size[1] / min(size) if scene.fov_axis == "shorter" else 1
    return math.degrees(2 * math.atan(math.tan(math.radians(camera.fov) / 2) * stretch))


def _caption(scene: Scene, geometry: Geometry) -> str:
    shapes, triangles = len(scene.accel), scene.accel.triangles
    text = f"{shapes:,} shape{'s' * (shapes != 1)}, {triangles:,} triangle{'s' * (triangles != 1)}"
    if len(geometry.faces) < triangles:
        text += f", simplified to {len(geometry.faces):,}"
    return text + f", without the {geometry.left_out:,} smallest shapes" * bool(geometry.left_out)
