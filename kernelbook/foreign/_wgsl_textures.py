"""Arrays as WGSL's textures, and words as its samplers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelbook._errors import kind_of
from kernelbook.backends._contract import Shape
from kernelbook.foreign._wgsl_buffers import check_whole
from kernelbook.foreign._wgsl_fields import argument_name
from kernelbook.frontends.wgsl._interface import Resource, Sampling
from kernelbook.frontends.wgsl._types import TEXEL_FORMATS, Opaque, Texture
from kernelbook.runtime._binding import ArrayArgument
from kernelbook.runtime._host_data import Host, as_host_array, check_kinds
from kernelbook.runtime._resident import Resident

_AXES = {
    "1d": ("w",), "2d": ("h", "w"), "2d_array": ("layers", "h", "w"), "3d": ("d", "h", "w"),
    "cube": ("6", "w", "w"), "cube_array": ("6n", "w", "w"),
}  # fmt: skip
_SAMPLER_WORDS = {
    "linear": ("filter", "linear"), "nearest": ("filter", "nearest"),
    "clamp": ("address", "clamp-to-edge"), "clamp-to-edge": ("address", "clamp-to-edge"),
    "repeat": ("address", "repeat"),
    "mirror": ("address", "mirror-repeat"), "mirror-repeat": ("address", "mirror-repeat"),
}  # fmt: skip
_STAND_INS = {
    "external": "Declare it `texture_2d<f32>`, give `textureLoad` the level 0, and pass a frame.",
    "multisampled": "Declare it `texture_2d_array`, and pass a layer for each sample.",
    "depth": "Declare it as a texture of f32, such as `texture_2d<f32>`, and take a texel's `.r`.",
    "comparison": "Declare it `sampler`, and compare in the shader.",
    "binding_array": "Use one buffer, or one `texture_2d_array`.",
    "storage": "Use a format with channels of one size, and `read`, `write` or `read_write`.",
}


def instead_of(type_: Opaque) -> str:
    fixes = (fix for word, fix in _STAND_INS.items() if word in type_.name)
    return next(fixes, "Use a buffer, a plain or storage texture, or a plain sampler.")


class Picture(NamedTuple):
    array: ArrayArgument
    channels: int
    afterwards: list[Callable[[], None]]

    @property
    def extents(self) -> Shape:
        """The width, the height, and the depth or layers."""
        return (*self.array.shape[::-1], 1, 1)[:3]


def picture_of(
    resource: Resource, value: Any, kernel: str, *, written: bool, copied: bool
) -> Picture:
    texture, name = resource.type, argument_name(resource.name, kernel)
    assert isinstance(texture, Texture)
    given, afterwards = value, list[Callable[[], None]]()
    data: Host | Resident
    if isinstance(value, Resident):
        check_whole(value, name)
        if value.dtype != texture.scalar.dtype:
            is_levels = _is_normalised(texture, value.dtype)
            scaled = f", from values divided by {np.iinfo(value.dtype).max}" if is_levels else ""
            raise TypeError(
                f"{name} is {texture}, but the device array holds {value.dtype}, and device "
                f"arrays are not converted; create it with `dtype={texture.scalar}`{scaled}"
            )
        data = value.copy() if copied else value
    else:
        data = as_host_array(value, name)
        if _is_normalised(texture, data.dtype) and (
            not written or (data is value and data.flags.writeable)
        ):
            most = np.float32(np.iinfo(data.dtype).max)
            levels = given = data = data / most
            if written:
                afterwards.append(lambda: np.copyto(value, np.rint(levels * most), "unsafe"))
        elif copied:
            data = data.copy()
        check_kinds(data.dtype, texture.scalar.dtype, name)
    rank = len(_AXES[texture.dimension])
    array = ArrayArgument(resource.name, name, given, data, texture.scalar, rank)
    return Picture(array, _channels(texture, data.shape, name), afterwards)


def _is_normalised(texture: Texture, dtype: np.dtype[Any]) -> bool:
    """Whether the largest integer stands for 1, as in a picture's file."""
    kind = TEXEL_FORMATS[texture.format].kind if texture.format else "unorm"
    return texture.scalar.is_float and kind == "unorm" and dtype.kind == "u" and dtype.itemsize <= 2


def _channels(texture: Texture, shape: Shape, name: str) -> int:
    axes = _AXES[texture.dimension]
    allowed = [TEXEL_FORMATS[texture.format].channels] if texture.format else [1, 2, 3, 4]
    channels = shape[-1] if len(shape) > len(axes) else 1
    fits = len(shape) - len(axes) in (0, 1) and channels in allowed
    if fits and texture.dimension.startswith("cube"):
        fits = shape[1] == shape[2] and (shape[0] == 6 if axes[0] == "6" else not shape[0] % 6)
    if not fits:
        last = [] if allowed == [1] else [str(allowed[0]) if texture.format else "1 to 4"]
        raise TypeError(
            f"{name} is {texture}, which takes the shape ({', '.join([*axes, *last])}), not {shape}"
        )
    return channels


def sampling_of(value: Any, name: str) -> Sampling:
    words = (
        value.replace(",", " ").split() if isinstance(value, str) else [""] * (value is not None)
    )
    chosen: dict[str, Any] = dict(_SAMPLER_WORDS[word] for word in words if word in _SAMPLER_WORDS)
    if len(chosen) != len(words):
        given = repr(value) if isinstance(value, str) else kind_of(value)
        raise TypeError(
            f'{name} is a sampler, which takes words such as "nearest repeat", not {given}\n'
            "Its filter is linear or nearest, and its edges clamp, repeat or mirror."
        )
    return Sampling(**chosen)
