"""Textures that stand in for buffers of texels during a launch, and the dispatches between them.

Shaders do the copying, as a copy command could neither convert nor take rows of any length.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import wgpu

from kernelbook.backends._contract import Shape
from kernelbook.backends.webgpu import _native
from kernelbook.frontends.wgsl._types import TEXEL_FORMATS, Texture
from kernelbook.ir._types import F32, I32, U32

_KINDS = {F32: "float", I32: "sint", U32: "uint"}
_ACCESS = {"read": "read-only", "write": "write-only", "read_write": "read-write"}
_USAGE = (
    wgpu.TextureUsage.STORAGE_BINDING
    | wgpu.TextureUsage.TEXTURE_BINDING
    | wgpu.TextureUsage.COPY_DST
)
"""Without the last, wgpu clears it in a render pass, which spoils lavapipe's later timestamps."""
_COORDINATES = {"1d": "at.x", "2d": "at.xy", "2d_array": "at.xy, at.z", "3d": "at"}
_SIZES = {"1d": "vec2({}, 1u)", "2d": "{}", "2d_array": "{}", "3d": "{}.xy"}
_STATEMENTS_A_TEXEL = 16
_COPY = """
@group(0) @binding(0) var image: {image};
@group(0) @binding(1) var<storage, {access}> numbers: array<{scalar}>;
@compute @workgroup_size({group[0]}, {group[1]})
fn main(@builtin(global_invocation_id) at: vec3u) {{
    let size = {size};
    if (at.x < size.x && at.y < size.y) {{
        let first = ((at.z * size.y + at.y) * size.x + at.x) * {channels}u;
        {copy}
    }}
}}"""


class Form(NamedTuple):
    """A texture's type in the shader, and the channels of its buffer."""

    type: Texture
    channels: int

    @property
    def format(self) -> str:
        # OpenGL cannot store to two channels.
        channels = "r" if self.channels == 1 else "rgba"
        return self.type.format or f"{channels}32{_KINDS[self.type.scalar]}"

    @property
    def flat_dimension(self) -> Literal["1d", "2d", "2d_array", "3d"]:
        """That of the copying shaders, to which a cube is six layers."""
        match self.type.dimension:
            case "cube" | "cube_array":
                return "2d_array"
            case flat:
                return flat

    @property
    def group(self) -> tuple[int, int]:
        return (64, 1) if self.type.dimension == "1d" else (16, 4)


def texture_layout(type_: Texture, *, filterable: bool = False) -> dict[str, Any]:
    dimension = {"view_dimension": type_.dimension.replace("_", "-")}
    if type_.format is not None:
        return {
            "storage_texture": {"access": _ACCESS[type_.access], "format": type_.format} | dimension
        }
    kind = "unfilterable-float" if type_.scalar is F32 and not filterable else _KINDS[type_.scalar]
    return {"texture": {"sample_type": kind} | dimension}


@dataclass(frozen=True, eq=False)
class StandIn:
    size: Shape
    view: Any
    flat_view: Any


class Textures:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._copiers: dict[tuple[Form, bool], tuple[Any, Any]] = {}
        self._stand_ins: WeakValueDictionary[tuple[Any, ...], StandIn] = WeakValueDictionary()

    def stand_in(self, form: Form, size: Shape, position: int) -> StandIn:
        """It is filled before each use, so launches share it; `position` keeps one's own apart."""
        key = (form.format, form.type.dimension, size, position)
        if (found := self._stand_ins.get(key)) is None:
            texture = self._device.create_texture(
                size=size, dimension=form.flat_dimension[:2], format=form.format, usage=_USAGE
            )
            view, flat_view = (
                texture.create_view(dimension=dimension.replace("_", "-"))
                for dimension in (form.type.dimension, form.flat_dimension)
            )
            found = self._stand_ins[key] = StandIn(size, view, flat_view)
        return found

    def copying(
        self, form: Form, stand_in: StandIn, buffer: Any, *, back: bool
    ) -> tuple[_native.Dispatch, int]:
        """The dispatch that fills the texture, or `back` the buffer, and its statements."""
        layout, pipeline = self.copier(form, back=back)
        entries = [
            {"binding": 0, "resource": stand_in.flat_view},
            {"binding": 1, "resource": {"buffer": buffer}},
        ]
        group = self._device.create_bind_group(layout=layout, entries=entries)
        groups = tuple(-(-n // k) for n, k in zip(stand_in.size, (*form.group, 1), strict=True))
        return (pipeline, ((group, 0),), groups), math.prod(stand_in.size) * _STATEMENTS_A_TEXEL

    def copier(self, form: Form, *, back: bool) -> tuple[Any, Any]:
        """A bind group's layout, and a pipeline."""
        if (form, back) not in self._copiers:
            self._copiers[form, back] = self._compile(form, back)
        return self._copiers[form, back]

    def _compile(self, form: Form, back: bool) -> tuple[Any, Any]:
        device, scalar, dimension = self._device, form.type.scalar, form.flat_dimension
        at = _COORDINATES[dimension]
        if back:
            image = Texture(dimension, scalar)
            channels = range(min(form.channels, TEXEL_FORMATS[form.format].channels))
            copy = f"let texel = textureLoad(image, {at}, 0);"
            copy += "".join(f" numbers[first + {n}u] = texel[{n}];" for n in channels)
        else:
            image = Texture(dimension, scalar, form.format, "write")
            given = [f"numbers[first + {n}u]" for n in range(form.channels)]
            texel = ", ".join([*given, *"0001"[form.channels :]])
            copy = f"textureStore(image, {at}, vec4<{scalar}>({texel}));"
        source = _COPY.format(
            image=image,
            access="read_write" if back else "read",
            scalar=scalar,
            group=form.group,
            size=_SIZES[dimension].format("textureDimensions(image)"),
            channels=form.channels,
            copy=copy,
        )
        buffer = {"buffer": {"type": "storage" if back else "read-only-storage"}}
        layout = _native.group_layout(device, dict(enumerate([texture_layout(image), buffer])))
        module = _native.shader_module(device, source, clamp_indices=False)
        return layout, _native.pipeline(device, [layout], {"module": module})
