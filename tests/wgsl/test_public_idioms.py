"""What shaders that were written for browsers do, and wgpu or a host's arrays might trip over."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb

OUT = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;"
MAIN = "@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u)"

BESIDE_A_PLAYER = """enable clip_distances,
    primitive_index;
const ROUNDS = 3u;
const SIDES = 4; const_assert SIDES > 2;
@group(1) @binding(0) var film: texture_external;
struct Corner { @builtin(position) place: vec4f, @builtin(clip_distances) cut: array<f32, 1> };
@vertex fn corner() -> Corner { return Corner(); }
fn still(at: vec2u) -> vec4f { for (;;) { return textureLoad(film, at); } }
@fragment
fn paint(@builtin(primitive_index) face: u32) -> @location(0) vec4f { return still(vec2(face)); }
"""


def test_drawing_that_the_device_could_not_do_does_no_harm(backend):
    body = "for (var n = 0u; n < ROUNDS; n++) { sum += n + id.x; } out[id.x] = sum;"
    main = kb.wgsl(f"{BESIDE_A_PLAYER} {OUT} var<workgroup> sum: u32; {MAIN} {{ {body} }}").main
    out = np.zeros(3, np.uint32)
    main[3](out)
    assert out.tolist() == [3, 6, 9]


def test_an_error_beside_such_drawing_keeps_its_line(backend):
    with pytest.raises(kb.CompileError, match=r"(?s)`ROUND`.*line 12\n"):
        kb.wgsl(f"{BESIDE_A_PLAYER} {OUT}\n{MAIN} {{ out[0] = ROUND; }}")


@pytest.mark.parametrize(
    ("before", "body", "expected"),
    [
        (
            "fn raise(p: ptr<storage, array<u32>, read_write>) { p[0] += 5; }",
            "raise(&out);",
            5,
        ),
        ("const ONE = bitcast<f32>(0x3f800000u);", "out[0] = u32(ONE);", 1),
        ("", "let t: f32 = smoothstep(0.25, 0.5, 1.0); out[0] = u32(t);", 1),
        ("enable subgroups;", "out[0] = u32(subgroupElect());", 1),
        ("enable subgroups;", "out[0] = subgroupBroadcast(id.x + 2, 0);", 2),
    ],
    ids=["pointer", "bitcast", "abstract", "elect", "broadcast"],
)
def test_valid_wgsl_runs_or_is_unsupported_and_runs_on_the_cpu(backend, before, body, expected):
    main, out = kb.wgsl(f"{before} {OUT} {MAIN} {{ {body} }}").main, np.zeros(1, np.uint32)
    try:
        main[1](out)
    except kb.Unsupported as error:
        assert backend._driver.generator.language == "wgsl"
        assert "use the cpu backend" in str(error) and "^" in str(error)
        with kb.use("cpu"):
            main[1](out)
    assert out[0] == expected


def test_rows_may_have_wgsls_padding_in_them(backend):
    main = kb.wgsl(f"""
        struct Spin {{ rate: f32, axis: vec2f }}
        struct Dot {{ place: vec3f, age: f32, trail: array<vec3f, 2>, spin: Spin, size: f32 }}
        @group(0) @binding(0) var<storage, read_write> dots: array<Dot>;
        {MAIN} {{
            let dot = &dots[id.x];
            dot.trail[1] = dot.place * dot.age;
            dot.size += dot.spin.rate * dot.spin.axis.y;
        }}""").main
    rows = np.arange(60, dtype=np.float32).reshape(3, 20)
    expected = rows.copy()
    expected[:, 8:11] = rows[:, :3] * rows[:, 3:4]
    expected[:, 16] += rows[:, 12] * rows[:, 15]
    there, doubles = kb.array(rows), rows.astype(np.float64)
    for given in (there, doubles, rows):
        main[given](given)
        assert_array_equal(there.numpy() if given is there else given, expected)
    with pytest.raises(TypeError, match=r"rows of 14 numbers \(20 with padding\)"):
        main[3](np.zeros((3, 16)))


@pytest.mark.parametrize(
    ("type_", "fix"),
    [("texture_external", "pass a frame"), ("texture_depth_2d", "a texture of f32")],
)
def test_a_texture_that_no_array_can_be_says_what_to_declare(backend, type_, fix):
    body = "out[0] = textureDimensions(seen).x;"
    main = kb.wgsl(f"{OUT} @group(0) @binding(1) var seen: {type_}; {MAIN} {{ {body} }}").main
    with pytest.raises(kb.Unsupported, match=rf"(?s)the type {type_}.*{fix}"):
        main[1](np.zeros(1, np.uint32), np.zeros((2, 2)))


def test_bytes_on_the_device_are_told_how_to_become_a_picture():
    body = "out[0] = textureDimensions(seen).x;"
    with kb.use("cpu"), pytest.raises(TypeError, match="from values divided by 255"):
        text = f"{OUT} @group(0) @binding(1) var seen: texture_2d<f32>; {MAIN} {{ {body} }}"
        kb.wgsl(text).main[1](np.zeros(1, np.uint32), kb.zeros((2, 2), np.uint8))
