"""The Cornell box, with the dimensions and colours that Mitsuba gives it."""

from __future__ import annotations

from kernelbook.lang._camera import Camera
from kernelbook.raytrace._mesh import Mesh
from kernelbook.raytrace._transforms import rotate, scale, translate
from kernelbook.render._scene import Scene

_WHITE = 0.885809, 0.698859, 0.666422
_GREEN = 0.105421, 0.37798, 0.076425
_RED = 0.570068, 0.0430135, 0.0443706
_LAMP = 18.387, 13.9873, 6.75357
_X = 1, 0, 0


def cornell_box() -> Scene:
    scene, quad, box = Scene(), Mesh.quad(), Mesh.box()
    scene.add(quad, _WHITE, translate(0, -1, 0) @ rotate(-90, _X))
    scene.add(quad, _WHITE, translate(0, 1, 0) @ rotate(90, _X))
    scene.add(quad, _WHITE, translate(0, 0, -1))
    scene.add(quad, _GREEN, translate(1, 0, 0) @ rotate(-90))
    scene.add(quad, _RED, translate(-1, 0, 0) @ rotate(90))
    scene.add(box, _WHITE, translate(0.335, -0.7, 0.38) @ rotate(-17) @ scale(0.3))
    scene.add(box, _WHITE, translate(-0.33, -0.4, -0.28) @ rotate(18.25) @ scale(0.3, 0.61, 0.3))
    lamp = translate(0, 0.99, 0.01) @ rotate(90, _X) @ scale(0.23, 0.19, 0.19)
    scene.add(quad, _WHITE, lamp, emission=_LAMP)
    scene.camera = Camera((0, 0, 3.9), (0, 0, 0), fov=39.3077)  # type: ignore[call-arg]
    scene.fov_axis, scene.pixel_filter = "shorter", "gaussian"
    return scene
