"""WGSL, which the wgpu backends run as written and the others translate."""

from __future__ import annotations

import numpy as np

import kernelbook as kb
from kernelbook.commands.cases._case import case, expect, random

_BUFFERS = """
struct Settings { scale: f32, offset: vec3f }
@group(0) @binding(0) var<storage, read_write> points: array<vec3f>;
@group(0) @binding(1) var<uniform> settings: Settings;
@group(0) @binding(2) var<storage, read_write> positive: array<atomic<u32>>;
var<workgroup> count: atomic<u32>;

@compute @workgroup_size(64)
fn place(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) own: u32) {
    if (id.x < arrayLength(&points)) {
        points[id.x] = points[id.x] * settings.scale + settings.offset;
        if (points[id.x].x > 0) { atomicAdd(&count, 1u); }
    }
    workgroupBarrier();
    if (own == 0) { atomicAdd(&positive[0], atomicLoad(&count)); }
}"""
_TEXTURES = """
@group(0) @binding(0) var photo: texture_2d<f32>;
@group(0) @binding(1) var negative: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(8, 8)
fn invert(@builtin(global_invocation_id) id: vec3u) {
    if (all(id.xy < textureDimensions(photo))) {
        textureStore(negative, id.xy, 1 - textureLoad(photo, id.xy, 0).bgra);
    }
}"""


@case()
def wgsl() -> None:
    points, positive = random().integers(-9, 9, (150, 3)).astype(np.float32), np.zeros(1, np.uint32)
    wanted = points * 2 + (1, 2, 3)
    kb.wgsl(_BUFFERS).place[150](points, {"scale": 2, "offset": (1, 2, 3)}, positive)
    expect("padded vectors", points, wanted)
    expect("a count through workgroup memory", positive, [np.sum(wanted[:, 0] > 0)])


@case()
def wgsl_textures() -> None:
    photo = random().integers(0, 256, (10, 13, 4), np.uint8)
    negative = np.zeros_like(photo)
    kb.wgsl(_TEXTURES).invert[13, 10](photo, negative)
    expect("an inverted texture", negative, 255 - photo[..., [2, 1, 0, 3]])
