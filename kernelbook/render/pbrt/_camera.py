"""The `Camera`, `Film` and `PixelFilter` directives."""

from __future__ import annotations

import math

import numpy as np

from kernelbook.lang._camera import Camera
from kernelbook.raytrace._accel import Accel
from kernelbook.raytrace._transforms import Matrix, transformed
from kernelbook.render._optics import optics
from kernelbook.render._scene import Scene
from kernelbook.render.pbrt._parameters import Statement
from kernelbook.render.pbrt._tokens import Numbers

_SAMPLES = 256
# For each of pbrt's: ours, pbrt's default radius, and the radii that ours stands for.
_FILTERS = {
    "box": ("box", 0.5, (0.5, 0.5)),
    "triangle": ("tent", 2, (1, 1)),
    "gaussian": ("gaussian", 1.5, (1.5, math.inf)),
}


def exposure(camera: Statement, film: Statement) -> float:
    seconds = camera.number("shutterclose", 1) - camera.number("shutteropen", 0)
    if not seconds > 0:
        raise camera.place.error('"shutterclose" must be later than "shutteropen"')
    if not (iso := film.number("iso", 100)) > 0:
        raise film.place.error(f'"iso" must be positive, not {iso:g}')
    return seconds * iso / 100


def set_film(scene: Scene, film: Statement) -> None:
    scene.size = film.integer("xresolution", 1280), film.integer("yresolution", 720)
    if min(scene.size) < 1:
        raise film.place.error(f"a film has at least one pixel a side, not {scene.size}")
    film.pass_over("filename", "savefp16")
    if film.text("sensor", "cie1931") != "cie1931":
        film.note('the only "sensor" is "cie1931"')
    if film.kind != "rgb":
        film.note('only its "rgb" picture is made')
    film.note_unused()


def set_filter(scene: Scene, given: Statement) -> None:
    if given.kind not in _FILTERS:
        scene.pixel_filter = "gaussian"
        given.unsupported('it becomes "gaussian"')
        return
    scene.pixel_filter, default, (least, most) = _FILTERS[given.kind]
    radii = [given.number(name, default) for name in ("xradius", "yradius")]
    if not all(least <= radius <= most for radius in radii):
        given.note(f"its radius is always {least}")
    if given.kind == "gaussian" and given.number("sigma", 0.5) != 0.5:
        given.note('its "sigma" is always 0.5')
    given.note_unused()


def set_camera(scene: Scene, camera: Statement, world_from_camera: Matrix, hint: Numbers) -> None:
    """After the shapes, which tell what it looks at."""
    if camera.kind != "perspective":
        camera.unsupported("it becomes a perspective one")
    if not 0 < (fov := camera.number("fov", 90)) < 180:
        raise camera.place.error(f'"fov" is between 0 and 180 degrees, not {fov:g}')
    axes, eye = world_from_camera[:3, :3], world_from_camera[:3, 3]
    stretches = np.linalg.svd(axes, compute_uv=False)
    if stretches[0] > 1.01 * stretches[2]:
        camera.note("its transform stretches the picture, which is not supported")
    lengths = np.linalg.norm(axes, axis=0)
    right, up, forward = (axes / lengths).T
    scene.fov_axis = "shorter"
    scene.mirrored = bool(right @ np.cross(forward, up) < 0)
    scene.aperture = camera.number("lensradius", 0) * float(lengths[0])
    focus = camera.number("focaldistance", 1e6) * float(lengths[2])
    scene.focus_distance = focus if scene.aperture else None
    # A camera is held in f32: a target that is too near would turn it.
    distance = max(_subject_distance(scene.accel, eye, forward, fov), np.abs(eye).max() / 100)
    with camera.place.blamed():
        target, vertical = eye + distance * forward, _vertical(right, up, hint)
        scene.camera = Camera(eye, target, vertical, fov)  # type: ignore[call-arg]
        optics(scene, scene.camera, scene.size)
    camera.note_unused()


def _vertical(right: Numbers, up: Numbers, hint: Numbers) -> Numbers:
    """Views orbit around it. The hint or an axis of the world, if that gives the same picture."""
    axes = sorted(np.concatenate([np.eye(3), 0 - np.eye(3)]), key=lambda axis: -axis @ up)
    hint = hint / (np.linalg.norm(hint) or 1)
    # Exporters often give the camera's own up, which says nothing about the world's.
    candidates = [hint, *axes] if hint @ up < 0.9999 else axes
    return next((each for each in candidates if abs(each @ right) < 1e-5 and each @ up > 0.1), up)


def _subject_distance(accel: Accel, eye: Numbers, forward: Numbers, fov: float) -> float:
    """The median depth of a sample of the vertices in view, or failing that, of all."""
    instances = list(accel._instances.values())
    samples = [
        transformed(matrix, mesh.vertices[:: len(mesh.vertices) // _SAMPLES + 1])
        for mesh, matrix in instances[:: len(instances) // _SAMPLES + 1]
    ]
    if not samples:
        return 1.0
    offsets = np.concatenate(samples) - eye
    depths, distances = offsets @ forward, np.linalg.norm(offsets, axis=1)
    in_view = depths > distances * math.cos(math.radians(fov) / 2)
    return float(np.median(depths[in_view] if in_view.any() else distances)) or 1.0
