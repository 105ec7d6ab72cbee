"""What canvases with the same samples share: their format, and the pipelines that move pixels."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import wgpu

from kernelbook._errors import Unsupported
from kernelbook.backends.webgpu import _native
from kernelbook.backends.webgpu._queue import Queue
from kernelbook.backends.webgpu._quirks import Faults
from kernelbook.codegen._wgsl_stages import ECHO

DEPTH_FORMAT, ECHO_FORMAT = "depth32float", "rgba16float"
_STORE = """
@group(0) @binding(0) var image: {image}<f32>;
@group(0) @binding(1) var<storage, read_write> pixels: array<{pixel}>;
fn part(at: vec2u, n: i32) -> vec4f {{ return textureLoad(image, at, n); }}
@compute @workgroup_size(16, 4) fn main(@builtin(global_invocation_id) id: vec3u) {{
    let size = textureDimensions(image);
    let at = id.xy;
    if (all(at < size)) {{ pixels[at.y * size.x + at.x] = {value}; }}
}}"""
_MEAN = "(part(at, 0) * 0.25 + part(at, 1) * 0.25) + (part(at, 2) * 0.25 + part(at, 3) * 0.25)"
_FROM_ECHO = "bitcast<f32>(dot(vec4u(part(at, 0) * 4.0 + 0.5), vec4(1u) << vec4(0u, 8u, 16u, 24u)))"
_FILL = """
@group(0) @binding(0) var<uniform> width: u32;
@group(0) @binding(1) var<storage> pixels: array<{bits}>;
@group(0) @binding(2) var<storage> stored: array<{bits}>;
struct Filled {{ {outputs} }}
@vertex fn vertex_main(@builtin(vertex_index) n: u32) -> @builtin(position) vec4f {{
    return vec4(f32(n & 1u) * 4.0 - 1.0, f32(n & 2u) * 2.0 - 1.0, 0.0, 1.0);
}}
@fragment fn fragment_main(@builtin(position) at: vec4f{more}) -> Filled {{
    let n = u32(at.y) * width + u32(at.x);
    {skip}
    return Filled({values});
}}"""
_SKIP_FIRST = "if (sample == 0u) { discard; }"
_SKIP = "if (all(pixels[n] == stored[n])) { discard; }"


class Style(NamedTuple):
    writes_color: bool = False
    blend: Any = None
    test: str = "always"
    writes_depth: bool = False
    cull: str = "none"
    writes_echo: bool = False
    """Even without the depth."""


class Studio:
    def __init__(self, device: Any, queue: Queue, faults: Faults, samples: int) -> None:
        self.device, self.queue, self.samples = device, queue, samples
        self.copies_out = samples == 1 and not faults.is_gl
        """OpenGL reads pixels back in few formats, and no depths."""
        self.resolves = samples > 1 and faults.is_gl
        """There, wgpu's shaders cannot read samples; only the mean of a colour's can be had. So
        depths have an *echo* in a second colour."""
        self.storer, self.loader = cache(self._storer), cache(self._loader)
        self.resolver = cache(self._resolver)
        for self.format in ("rgba32float", "rgba16float"):
            # wgpu tells whether a format can be blended, with these samples, only by refusing.
            with suppress(wgpu.GPUValidationError):
                self._loader(False, {"color": {}, "alpha": {}})
                return
        fix = "Use `samples=1`, or the cpu backend." if samples > 1 else "Use the cpu backend."
        raise Unsupported(f"this device cannot draw floats with `samples={samples}`\n{fix}")

    def pipeline(self, layout: Any, module: Any, style: Style, arrays: Sequence[Any] = ()) -> Any:
        everything = wgpu.ColorWrite.ALL
        mask = everything * style.writes_color
        targets = [{"format": self.format, "blend": style.blend, "write_mask": mask}]
        if self.resolves:
            mask = everything * (style.writes_depth or style.writes_echo)
            targets.append({"format": ECHO_FORMAT, "write_mask": mask})
        return self.device.create_render_pipeline(
            layout=self.device.create_pipeline_layout(bind_group_layouts=[layout]),
            vertex={"module": module, "buffers": arrays},
            primitive={"cull_mode": style.cull},
            depth_stencil={
                "format": DEPTH_FORMAT,
                "depth_compare": style.test,
                "depth_write_enabled": style.writes_depth,
            },
            multisample={"count": self.samples},
            fragment={"module": module, "targets": targets},
        )

    def _storer(self, is_depth: bool) -> tuple[Any, Any]:
        """A bind group's layout and a pipeline, as the next three give too."""
        has_samples = self.samples > 1 and not self.resolves
        color = _MEAN if has_samples else "part(at, 0)"
        depth = _FROM_ECHO if self.resolves else "part(at, 0).x"
        source = _STORE.format(
            image="texture_multisampled_2d" if has_samples else "texture_2d",
            pixel="f32" if is_depth else "vec4f",
            value=depth if is_depth else color,
        )
        image = {"sample_type": "unfilterable-float", "multisampled": has_samples}
        kinds: dict[int, Any] = {0: {"texture": image}, 1: {"buffer": {"type": "storage"}}}
        layout = _native.group_layout(self.device, kinds)
        module = _native.shader_module(self.device, source, clamp_indices=False)
        return layout, _native.pipeline(self.device, [layout], {"module": module})

    def _loader(self, is_depth: bool, blend: Any = None) -> tuple[Any, Any]:
        """With several samples, it leaves alone the pixels that are as they were stored."""
        skip = _SKIP * (self.samples > 1)
        if not is_depth:
            outputs = {"@location(0) color: vec4f": "bitcast<vec4f>(pixels[n])"}
            return self._filling("vec4u", outputs, skip, Style(writes_color=True, blend=blend))
        outputs = {"@builtin(frag_depth) depth: f32": "bitcast<f32>(pixels[n])"}
        if self.resolves:
            outputs["@location(1) echo: vec4f"] = "kb_echo(bitcast<f32>(pixels[n]))"
        return self._filling("u32", outputs, skip, Style(writes_depth=True))

    def _resolver(self) -> tuple[Any, Any]:
        """It zeroes the echo but for its first sample, which is then four times the mean."""
        outputs = {"@location(1) echo: vec4f": "vec4f()"}
        return self._filling("u32", outputs, _SKIP_FIRST, Style(writes_echo=True))

    def _filling(
        self, bits: str, outputs: dict[str, str], skip: str, style: Style
    ) -> tuple[Any, Any]:
        source = ECHO + _FILL.format(
            bits=bits,
            more=", @builtin(sample_index) sample: u32" * (skip == _SKIP_FIRST),
            outputs=", ".join(outputs),
            skip=skip,
            values=", ".join(outputs.values()),
        )
        ring = {"type": "uniform", "has_dynamic_offset": True}
        kinds = [
            {"buffer": kind, "visibility": wgpu.ShaderStage.FRAGMENT}
            for kind in (ring, *[{"type": "read-only-storage"}] * 2)
        ]
        layout = _native.group_layout(self.device, dict(enumerate(kinds)))
        module = _native.shader_module(self.device, source, clamp_indices=False)
        return layout, self.pipeline(layout, module, style)
