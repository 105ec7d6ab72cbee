"""Our texture functions against wgpu's, which the vulkan backend hands the same text to."""

import functools

import numpy as np
import pytest

import kernelbook as kb
from tests.wgsl.expressions import assert_same, lines, translating
from tests.wgsl.oracle import plain_device

SHAPES = {
    "1d": (7,), "2d": (5, 7), "2d_array": (3, 5, 7), "3d": (3, 5, 7),
    "cube": (6, 3, 3), "cube_array": (12, 3, 3),
}  # fmt: skip
LOADS = {
    "1d": "textureLoad(t, n % 7, 0); textureDimensions(t); textureNumLevels(t)",
    "2d": "textureLoad(t, vec2(n % 7, n % 5), 0); textureDimensions(t, 0).xyxy",
    "2d_array": "textureLoad(t, vec2i(vec2(n % 7, n % 5)), n % 3, 0u); textureNumLayers(t)",
    "3d": "textureLoad(t, vec3(n % 7, n % 5, n % 3), 0); textureDimensions(t).xyzz",
    "cube": "textureDimensions(t).xyxy",
    "cube_array": "textureNumLayers(t)",
}
SAMPLES = {
    "1d": "textureSampleLevel(t, S, p.x, 0)",
    "2d": """textureSampleLevel(t, S, p.xy, 2); textureSampleLevel(t, S, p.xy, 0, vec2(-8, 3))
        textureSampleGrad(t, S, p.xy, p.yz, p.zx); textureSampleBaseClampToEdge(t, S, p.xy)
        textureGather(1, t, S, p.xy); textureGather(3, t, S, p.xy, vec2(1, -2))""",
    "2d_array": """textureSampleLevel(t, S, p.xy, i32(n % 5) - 1, 0)
        textureGather(0, t, S, p.xy, n % 3)""",
    "3d": "textureSampleLevel(t, S, p, 0, vec3(1, 0, -1))",
    "cube": "textureSampleLevel(t, S, p - 0.5, 0); textureGather(2, t, S, p - 0.5)",
    "cube_array": "textureSampleLevel(t, S, p - 0.5, n % 3, 0)",
}
SAMPLERS = {"s0": "linear", "s1": "linear repeat", "s2": "nearest mirror-repeat"}


def clear_of_texel_centres(points):
    """There a GPU, whose coordinates have 8 bits of fraction, may gather other texels."""
    on_cube = (points - 0.5) / np.abs(points - 0.5).max(1, keepdims=True)
    texels = np.c_[points[:, :2] * (7, 5) - 0.5, on_cube * 1.5 + 1]
    return points[(np.abs(texels - np.rint(texels)) > 0.02).all(1)]


POINTS = clear_of_texel_centres(np.random.default_rng(4).uniform(-1.5, 2.5, (99, 3)))[:64]


def evaluated(kind, expressions, texture, **samplers):
    stores = (f"found[n][{k}] = vec4f({each});" for k, each in enumerate(expressions))
    declared = (f"@group(1) @binding({k}) var {name}: sampler;" for k, name in enumerate(samplers))
    text = f"""{" ".join(declared)}
        alias Row = array<vec4f, {len(expressions)}>;
        @group(0) @binding(0) var t: {kind};
        @group(0) @binding(1) var<storage> points: array<vec3f>;
        @group(0) @binding(2) var<storage, read_write> found: array<Row>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) n: u32) {{
            let p = points[n];
            {" ".join(stores)}
        }}"""
    found = np.zeros((64, len(expressions), 4), np.float32)
    kb.wgsl(text).main.groups[1](t=texture, points=POINTS, found=found, **samplers)
    return dict(zip(expressions, found.swapaxes(0, 1), strict=True))


def sampled(dimension):
    texture = np.random.default_rng(5).random((*SHAPES[dimension], 4), np.float32)
    samples = (
        each.replace(" S,", f" {s},") for s in SAMPLERS for each in lines(SAMPLES[dimension])
    )
    loads = (
        f"vec4f({each})" if "Load" in each else f"vec4u({each})" for each in lines(LOADS[dimension])
    )
    return evaluated(f"texture_{dimension}<f32>", (*loads, *samples), texture, **SAMPLERS)


@functools.cache
def on_vulkan(function, *args):
    plain_device()
    with kb.use("vulkan"):
        return function(*args)


@translating
@pytest.mark.parametrize("dimension", SHAPES)
def test_loads_and_samples_agree_with_wgpu(backend, dimension):
    # A GPU's filter has weights of 8 bits.
    assert_same(sampled(dimension), on_vulkan(sampled, dimension), 5e-3)


@translating
def test_what_a_texture_lacks_reads_as_zero_and_alpha_as_one(backend):
    texture = np.arange(1, 13, dtype=np.int32).reshape(2, 3, 2)
    expected = {
        "textureLoad(t, vec2(2, 1), 0)": [11, 12, 0, 1],
        "textureLoad(t, vec2(n + 3, 0), 0).xyxy": 0,
        "textureLoad(t, vec2(0, -1 - i32(n)), 0).xyxy": 0,
        "textureLoad(t, vec2(0), n + 1).xyxy": 0,
        "textureGather(1, t, s, vec2(0.4, 0.5))": [8, 10, 4, 2],
        "textureGather(0, t, s, vec2(p.x * 0 + 3e38, -3e38))": 5,
    }
    assert_same(evaluated("texture_2d<i32>", tuple(expected), texture, s="nearest"), expected)


VALUES = np.random.default_rng(6).uniform(-1.2, 1.2, (3, 4, 4)).astype(np.float32)
STORED = {
    "rgba8unorm": ("v", np.rint(VALUES.clip(0, 1) * 255) / 255),
    "rgba8snorm": ("v", np.rint(VALUES.clip(-1, 1) * 127) / 127),
    "rgba16float": ("v", VALUES.astype(np.float16).astype(np.float32)),
    "rg32float": ("v", VALUES[..., :2]),
    "rgba8sint": ("vec4i(v * 200)", (VALUES * 200).astype(np.int32).clip(-128, 127)),
    "r32uint": ("vec4u(v * 200)", (VALUES[..., 0] * 200).clip(0).astype(np.uint32)),
}


@translating
def test_stores_round_to_the_format_and_stay_inside(backend):
    if backend.backend == "dx12":
        pytest.skip("its driver may round halves towards zero")
    declared = (
        f"@group(1) @binding({k}) var {name}_: texture_storage_2d<{name}, write>;"
        for k, name in enumerate(STORED)
    )
    stores = (f"textureStore({name}_, at, {value});" for name, (value, _) in STORED.items())
    text = f"""{" ".join(declared)}
        @group(0) @binding(0) var given: texture_2d<f32>;
        @compute @workgroup_size(8, 8) fn main(@builtin(local_invocation_id) id: vec3u) {{
            let at = vec2i(id.xy) - 2;
            let v = textureLoad(given, at, 0);
            {" ".join(stores)}
        }}"""
    found = {f"{name}_": np.ones_like(expected) for name, (_, expected) in STORED.items()}
    kb.wgsl(text).main.groups[1](given=VALUES, **found)
    assert_same(found, {f"{name}_": expected for name, (_, expected) in STORED.items()}, 1e-6)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("textureSample(t, s, p.xy)", "Use `textureSampleLevel`"),
        ("textureLoad(t, vec2(n))", "Give it the level as i32 or u32"),
        ("textureLoad(t, p.xy, 0)", "the coordinates as vec2<i32> or vec2<u32>"),
        ("textureLoad(t, vec2(n), 0, 0)", "it takes 3 arguments"),
        ("textureSampleLevel(t, p.xy, 0)", "and then a sampler"),
        ("textureSampleLevel(t, s, p.xy, 0, vec2(8))", "a constant from -8 to 7"),
        ("textureGather(n, t, s, p.xy)", "a constant from 0 to 3"),
        ("textureStore(t, vec2(n), vec4f())", "storage texture"),
        ("textureNumLayers(t)", "arrayed"),
    ],
)
def test_a_wrong_call_is_explained(expression, words):
    uses_both = "textureGather(0, t, s, p.xy)"
    with pytest.raises(kb.CompileError) as caught, kb.use("debug"):
        evaluated("texture_2d<f32>", (uses_both, expression), VALUES, s="linear")
    assert words in str(caught.value)
