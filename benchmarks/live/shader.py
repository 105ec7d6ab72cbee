"""The picture that is streamed: marble, with veins fine enough to make an encoder work."""

import numpy as np
from numpy.typing import NDArray

import kernelbook as kb
from kernelbook import Image, i32, vec3, vec4
from kernelbook.lang import cos, index, sin

_FOLDS = 16


@kb.kernel
def marble(image: Image, frame: i32):
    i, j = index()
    x, y, phase = 4 * j / len(image), 4 * i / len(image), frame % 128 / 20
    for k in range(1, _FOLDS + 1):
        x += 0.4 / k * sin(k * y + phase)
        y += 0.4 / k * cos(k * x - phase)
    veins = 0.8 + 0.2 * sin(30 * (x + y))
    image[i, j] = vec4(veins * (0.5 + 0.5 * cos(vec3(0, 1, 2) + 2 * x - y)), 1)


def reference(height: int, width: int, frame: int, stride: int) -> NDArray[np.float64]:
    """Every `stride`th pixel of every `stride`th row, from 0 to 255."""
    y, x = 4 * np.mgrid[:height:stride, :width:stride, :1][:2] / height
    phase = frame % 128 / 20
    for k in range(1, _FOLDS + 1):
        x += 0.4 / k * np.sin(k * y + phase)
        y += 0.4 / k * np.cos(k * x - phase)
    veins = 0.8 + 0.2 * np.sin(30 * (x + y))
    return 255 * veins * (0.5 + 0.5 * np.cos(np.arange(3) + 2 * x - y))
