"""A scene's camera and lens, as the path tracer takes them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from kernelbook.display._inputs import Orbit
from kernelbook.lang._camera import Camera

if TYPE_CHECKING:
    from kernelbook.render._scene import Scene

PIXEL_FILTERS = ("box", "tent", "gaussian")
_FARTHEST_EYE = 1e15
"""The squares of lengths have to fit an f32."""
_FRAMING_FOV = 35.0
_FRAMING_FROM = np.array([0.45, 0.35, 1.0]) / np.linalg.norm([0.45, 0.35, 1.0])


def framing(bounds: Any) -> Camera:
    """From the front, a little above and to the right, with the whole box in view."""
    low, high = np.asarray(bounds, np.float64)
    centre, radius = (low + high) / 2, float(np.linalg.norm(high - low)) / 2
    # A camera is held in f32, which has to tell its position from its target.
    radius = max(radius, 1e-5 * float(np.abs(centre).max())) or 1.0
    distance = radius / math.sin(math.radians(_FRAMING_FOV / 2))
    return Camera(centre + distance * _FRAMING_FROM, centre, fov=_FRAMING_FOV)  # type: ignore[call-arg]


def optics(scene: Scene, camera: Camera, size: tuple[int, int]) -> tuple[float, ...]:
    """Six vectors: the eye; from there to the top left corner of the plane in focus; a pixel's
    step to the right and down on that plane; and the lens's two radii."""
    Orbit(camera)  # It explains a camera that shows nothing.
    if scene.pixel_filter not in PIXEL_FILTERS:
        raise ValueError(f"`pixel_filter` is one of {PIXEL_FILTERS}, not {scene.pixel_filter!r}")
    if scene.fov_axis not in ("vertical", "shorter"):
        raise ValueError(f"`fov_axis` is 'vertical' or 'shorter', not {scene.fov_axis!r}")
    eye, target, up = (np.array(v, np.float64) for v in (camera.position, camera.target, camera.up))
    distance = float(np.linalg.norm(target - eye))
    focus = distance if scene.focus_distance is None else scene.focus_distance
    if not (0 <= scene.aperture < math.inf and 0 < focus < math.inf):
        raise ValueError(
            "`aperture` must be 0 or more and `focus_distance` positive, not "
            f"{scene.aperture!r} and {scene.focus_distance!r}"
        )
    focus = focus if scene.aperture else 1.0
    if max(*np.abs(eye), scene.aperture, focus, 1 / focus) > _FARTHEST_EYE:
        raise ValueError(
            f"the camera's position and `aperture` can be at most {_FARTHEST_EYE:g}, and "
            f"`focus_distance` from {1 / _FARTHEST_EYE:g} to that, not {eye.tolist()}, "
            f"{scene.aperture!r} and {scene.focus_distance!r}"
        )
    forward = (target - eye) / distance
    right = np.cross(forward, up)
    right /= np.linalg.norm(right)
    down = np.cross(forward, right)
    right *= -1 if scene.mirrored else 1
    width, height = size
    spanned = min(size) if scene.fov_axis == "shorter" else height
    pixel = 2 * focus * math.tan(math.radians(camera.fov) / 2) / spanned
    corner = focus * forward - pixel * (right * width + down * height) / 2
    lens = scene.aperture * right, scene.aperture * down
    return tuple(np.concatenate([eye, corner, pixel * right, pixel * down, *lens]).tolist())
