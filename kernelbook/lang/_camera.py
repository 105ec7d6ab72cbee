"""A pinhole camera, written in the kernel language. It also works on the host."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelbook.lang._builtins import dot, tan
from kernelbook.lang._shader_math import cross, length, normalize
from kernelbook.lang._struct import struct
from kernelbook.lang._types import f32, mat4, vec3, vec4


@struct
class Camera:
    """It is at `position` and looks at `target`. `fov` is its vertical angle, in degrees.

    `aspect` is the picture's width over its height, which a live view or a draw fills in for a
    parameter called `camera`.
    """

    position: vec3 = (0, 0, 4)
    target: vec3 = (0, 0, 0)
    up: vec3 = (0, 1, 0)
    fov: f32 = 45.0
    aspect: f32 = 1.0

    def ray(self, uv: Any) -> Any:
        """The origin and unit direction for `uv`, from (0, 0) at the top left to (1, 1)."""
        forward = normalize(self.target - self.position)
        right = normalize(cross(forward, self.up))
        down = cross(forward, right)
        height = 2 * tan(self.fov * (math.pi / 360))
        offset = right * ((uv[0] - 0.5) * self.aspect) + down * (uv[1] - 0.5)
        return self.position, normalize(forward + offset * height)

    def project(self, point: Any, near: Any = None, far: Any = None) -> Any:
        """The clip position of a point, for a vertex function. It meets the pixel that `ray` does.

        Depth is 0 at `near`, by default a hundredth of the way to the target, and 1 at `far`, by
        default infinitely far.
        """
        x, y, z, w = self._rows(near, far)
        offset = vec4(point - self.position, 1)
        return vec4(dot(x, offset), dot(y, offset), dot(z, offset), dot(w, offset))

    def matrix(self, near: Any = None, far: Any = None) -> Any:
        """`project` as a mat4, which multiplies `vec4(point, 1)`."""
        x, y, z, w = self._rows(near, far)
        origin = vec4(-self.position, 1)
        return mat4(
            vec4(x.xyz, dot(x, origin)),
            vec4(y.xyz, dot(y, origin)),
            vec4(z.xyz, dot(z, origin)),
            vec4(w.xyz, dot(w, origin)),
        )

    def _rows(self, near: Any, far: Any) -> Any:
        """Of the projection from the camera's own position."""
        forward = normalize(self.target - self.position)
        right = normalize(cross(forward, self.up))
        zoom = 1 / tan(self.fov * (math.pi / 360))
        nearest = 0.01 * length(self.target - self.position) if near is None else near
        stretch = 1.0 if far is None else far / (far - nearest)
        x, y = vec4(right * (zoom / self.aspect), 0), vec4(cross(right, forward) * zoom, 0)
        return x, y, vec4(forward, -nearest) * stretch, vec4(forward, 0)


def check_camera(camera: Camera) -> None:
    """In plain floats, as every draw asks."""
    x, y, z = (np.asarray(camera.target) - np.asarray(camera.position)).tolist()
    a, b, c = np.asarray(camera.up).tolist()
    sideways = math.hypot(y * c - z * b, z * a - x * c, x * b - y * a)
    least = 1e-6 * math.hypot(x, y, z) * math.hypot(a, b, c)
    if not (least < sideways < math.inf and 0 < camera.fov < 180):
        raise ValueError(
            f"{camera!r} shows nothing\nIt needs a `position` apart from its `target`, an `up` "
            "across its line of sight, and a `fov` between 0 and 180 degrees."
        )
