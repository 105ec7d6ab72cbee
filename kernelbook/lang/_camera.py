"""A pinhole camera, written in the kernel language. It also works on the host."""

from __future__ import annotations

import math
from typing import Any

from kernelbook.lang._builtins import tan
from kernelbook.lang._shader_math import cross, normalize
from kernelbook.lang._struct import struct
from kernelbook.lang._types import f32, vec3


@struct
class Camera:
    """It is at `position` and looks at `target`. `fov` is its vertical angle, in degrees.

    `aspect` is the picture's width over its height, which a live view fills in.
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
