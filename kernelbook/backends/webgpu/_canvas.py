"""The textures that stand in for a target's two buffers, which a device cannot draw into.

Contents move only when the other side needs them, so a frame that is just drawn costs no copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import wgpu

from kernelbook.backends._contract import Shape
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._queue import Queue
from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.backends.webgpu._render_pass import Attachments, Drawing, copying_out

DEPTH_FORMAT = "depth32float"
_ROW_ALIGNMENT, _STATEMENTS_A_PIXEL = 256, 16
_STORE = """
@group(0) @binding(0) var image: {image}<f32>;
@group(0) @binding(1) var<storage, read_write> pixels: array<{pixel}>;
@compute @workgroup_size(16, 4) fn main(@builtin(global_invocation_id) id: vec3u) {{
    let size = textureDimensions(image);
    let at = id.xy;
    if (all(at < size)) {{ pixels[at.y * size.x + at.x] = {value}; }}
}}"""
_MEAN = (
    "((textureLoad(image, at, 0) * 0.25 + textureLoad(image, at, 1) * 0.25)"
    " + (textureLoad(image, at, 2) * 0.25 + textureLoad(image, at, 3) * 0.25))"
)
_LOAD = """
@group(0) @binding(0) var<uniform> width: u32;
@group(0) @binding(1) var<storage> pixels: array<{bits}>;
@group(0) @binding(2) var<storage> stored: array<{bits}>;
@vertex fn vertex_main(@builtin(vertex_index) n: u32) -> @builtin(position) vec4f {{
    return vec4(f32(n & 1u) * 4.0 - 1.0, f32(n & 2u) * 2.0 - 1.0, 0.0, 1.0);
}}
@fragment fn fragment_main(@builtin(position) at: vec4f) -> {output} {pixel} {{
    let n = u32(at.y) * width + u32(at.x);
    {skip}
    return bitcast<{pixel}>(pixels[n]);
}}"""
_SKIP = "if (all(pixels[n] == stored[n])) { discard; }"


class Studio:
    """What the canvases of one device, with one number of samples, share."""

    def __init__(self, device: Any, queue: Queue, samples: int, faults: Faults) -> None:
        self.device, self.queue, self.samples = device, queue, samples
        self.copies_out = not faults.is_gl
        """OpenGL reads pixels back in few formats, and no depths."""
        self.storer, self.loader = cache(self._storer), cache(self._loader)

    @cached_property
    def format(self) -> str:
        """Whether a format can be blended and multisampled is only told by trying it."""
        blend: dict[str, Any] = {"color": {}, "alpha": {}}
        try:
            self._filling("rgba32float", blend, is_depth=False)
        except wgpu.GPUValidationError:
            return "rgba16float"
        return "rgba32float"

    def pipeline(
        self,
        layout: Any,
        module: Any,
        target: dict[str, Any],
        depth: tuple[str, bool],
        cull: str = "none",
    ) -> Any:
        """`depth` is the test, and whether it is written."""
        return self.device.create_render_pipeline(
            layout=self.device.create_pipeline_layout(bind_group_layouts=[layout]),
            vertex={"module": module},
            primitive={"cull_mode": cull},
            depth_stencil={
                "format": DEPTH_FORMAT,
                "depth_compare": depth[0],
                "depth_write_enabled": depth[1],
            },
            multisample={"count": self.samples},
            fragment={"module": module, "targets": [target]},
        )

    def _storer(self, is_depth: bool) -> tuple[Any, Any]:
        """A bind group's layout and a pipeline; likewise `_loader`."""
        is_multisampled, first = self.samples > 1, "textureLoad(image, at, 0)"
        source = _STORE.format(
            image="texture_multisampled_2d" if is_multisampled else "texture_2d",
            pixel="f32" if is_depth else "vec4f",
            value=f"{first}.x" if is_depth else _MEAN if is_multisampled else first,
        )
        image = {"sample_type": "unfilterable-float", "multisampled": is_multisampled}
        kinds: dict[int, Any] = {0: {"texture": image}, 1: {"buffer": {"type": "storage"}}}
        layout = _native.group_layout(self.device, kinds)
        module = _native.shader_module(self.device, source, clamp_indices=False)
        return layout, _native.pipeline(self.device, [layout], {"module": module})

    def _loader(self, is_depth: bool) -> tuple[Any, Any]:
        return self._filling(self.format, None, is_depth=is_depth)

    def _filling(self, format_: str, blend: Any, *, is_depth: bool) -> tuple[Any, Any]:
        source = _LOAD.format(
            bits="u32" if is_depth else "vec4u",
            pixel="f32" if is_depth else "vec4f",
            output="@builtin(frag_depth)" if is_depth else "@location(0)",
            skip=_SKIP if self.samples > 1 else "",
        )
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "read-only-storage"}] * 2
        seen = {"visibility": wgpu.ShaderStage.FRAGMENT}
        layout = _native.group_layout(
            self.device, {n: {"buffer": kind} | seen for n, kind in enumerate(kinds)}
        )
        module = _native.shader_module(self.device, source, clamp_indices=False)
        target = {"format": format_, "blend": blend, "write_mask": 0 if is_depth else 15}
        return layout, self.pipeline(layout, module, target, ("always", is_depth))


class Plane:
    """The colours or the depths. At least one of its buffer and its texture is up to date."""

    def __init__(self, studio: Studio, buffer: Any, shape: Shape, *, is_depth: bool) -> None:
        self._studio, self._buffer, self._is_depth = studio, buffer, is_depth
        self._height, self._width = shape
        self._work = self._height * self._width * _STATEMENTS_A_PIXEL
        self._texture = studio.device.create_texture(
            size=(self._width, self._height, 1),
            format=DEPTH_FORMAT if is_depth else studio.format,
            sample_count=studio.samples,
            usage="RENDER_ATTACHMENT|TEXTURE_BINDING" + "|COPY_SRC" * (studio.samples == 1),
        )
        self.view = self._texture.create_view()
        self._stored = buffer
        """With several samples: the buffer as `store` left it, to tell which pixels changed."""
        if studio.samples > 1:
            self._stored = studio.device.create_buffer(size=buffer.size, usage="STORAGE|COPY_DST")
        self.buffer_is_stale, self.texture_is_stale = False, True

    def store(self) -> None:
        queue, buffer = self._studio.queue, self._buffer
        row_bytes = self._width * (4 if self._is_depth else 16)
        is_plain = self._studio.samples == 1 and "32" in self._texture.format
        if is_plain and row_bytes % _ROW_ALIGNMENT == 0 and self._studio.copies_out:
            queue.flush(copying_out(self._texture, buffer, row_bytes, is_depth=self._is_depth))
        else:
            queue.dispatch(self._storing, b"", self._work)
        if self._stored is not buffer:
            queue.flush(_native.copying(buffer, 0, self._stored, buffer.size))
        self.buffer_is_stale = False

    @cached_property
    def _storing(self) -> _native.Dispatch:
        layout, pipeline = self._studio.storer(self._is_depth)
        group = _native.bind_group(
            self._studio.device, layout, [self.view, {"buffer": self._buffer}]
        )
        return pipeline, ((group, 0),), (-(-self._width // 16), -(-self._height // 4), 1)

    def load(self, target: Attachments) -> None:
        queue = self._studio.queue
        arguments = self._width.to_bytes(queue.slot_bytes(4), "little")
        queue.dispatch(Drawing(target, *self._loading), arguments, self._work)
        self.texture_is_stale = False
        # Until it is stored again, `_stored` says nothing of these pixels.
        self.buffer_is_stale = self._stored is not self._buffer

    @cached_property
    def _loading(self) -> tuple[Any, Any]:
        layout, pipeline = self._studio.loader(self._is_depth)
        ring = {"buffer": self._studio.queue.ring, "offset": 0, "size": 16}
        buffers = [{"buffer": each} for each in (self._buffer, self._stored)]
        return pipeline, _native.bind_group(self._studio.device, layout, [ring, *buffers])


class Canvas:
    def __init__(self, studio: Studio, color: Any, depth: Any, shape: Shape) -> None:
        self._studio = studio
        self.color = Plane(studio, color, shape, is_depth=False)
        self.depth = Plane(studio, depth, shape, is_depth=True)
        self._target = Attachments(self.color.view, self.depth.view)
        self._clear: Sequence[float] | None = None
        """What the next pass starts by clearing to."""

    def clear(self, to: Sequence[float]) -> None:
        self._clear = to
        for plane in (self.color, self.depth):
            plane.buffer_is_stale, plane.texture_is_stale = True, False

    def give_up(self, plane: Plane, writes: bool) -> None:
        """Before other work uses that plane's buffer."""
        if plane.buffer_is_stale:
            if self._clear is not None:
                self._studio.queue.dispatch(Drawing(self._target, clear=self._clear), b"", 0)
                self._clear = None
            plane.store()
        plane.texture_is_stale |= writes

    def draw(
        self,
        dispatch: Callable[[Drawing, bytes, int], None],
        what: tuple[Any, Any, int, int, Any, Any],
        arguments: bytes,
        work: int,
        depth_use: tuple[bool, bool],
    ) -> None:
        """`what` is a `Drawing` from its pipeline to its band. `depth_use`: tested, and written."""
        color, depth = self.color, self.depth
        if color.texture_is_stale:
            color.load(self._target)
        if depth.texture_is_stale and depth_use[0]:
            depth.load(self._target)
        color.buffer_is_stale = True
        depth.buffer_is_stale |= depth_use[1]
        dispatch(Drawing(self._target, *what, self._clear), arguments, work)
        self._clear = None
