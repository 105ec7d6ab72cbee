"""What shaders that were written for browsers do, and wgpu or a host's arrays might trip over."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernelbook as kb

OUT = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;"
MAIN = "@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u)"

HALVES = "enable f16;"
BUMP = "struct Pair { a: u32, b: u32 } fn bump(p: ptr<function, u32>) { *p += 1; }"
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
        ("", "let t = mix(2.0, 4.0, 0.5); out[0] = u32(t);", 3),
        (BUMP, "var v = Pair(1, 2); bump(&v.b); out[0] = v.b;", 3),
        (BUMP, "var v = array(1u, 2u); let p = &v[id.x]; let q = p; bump(&*q); out[0] = v[0];", 2),
        (HALVES, "out[0] = u32(vec2f(bitcast<vec2h>(0x44003c00u + id.x)).x);", 1),
        (HALVES, "out[0] = bitcast<u32>(vec2h(f16(id.x), 2));", 0x40000000),
    ],
    ids=[
        "pointer",
        "bitcast",
        "abstract",
        "elect",
        "broadcast",
        "mix",
        "member",
        "item",
        "halves",
        "word",
    ],
)
def test_valid_wgsl_that_naga_cannot_take_runs(backend, before, body, expected):
    if any(each in before and each not in backend.features for each in ("subgroups", "f16")):
        pytest.skip("the device lacks it")
    kb.wgsl(f"{before} {OUT} {MAIN} {{ {body} }}").main[1](out := np.zeros(1, np.uint32))
    assert out[0] == expected


def test_an_error_beside_what_naga_cannot_take_is_found_at_once(backend):
    with pytest.raises(kb.CompileError, match="`w` is not declared"):
        kb.wgsl(f"{BUMP} {OUT} {MAIN} {{ var v: Pair; bump(&v.b); out[0] = w; }}")


def test_pointers_to_parts_that_no_call_gets_do_no_harm(backend):
    unused = "fn unused() { var v: Pair; bump(&v.a); } fn twice(n: u32) -> u32 { return 2 * n; }"
    body = """var v = Pair(1, 2); let part = &v.b; var n = twice(*part); let whole = &n;
        let copied = *part; bump(whole); out[0] = n + twice(copied) + arrayLength(&out);"""
    out = np.zeros(1, np.uint32)
    kb.wgsl(f"{BUMP} {unused} {OUT} {MAIN} {{ {body} }}").main[1](out)
    assert out[0] == 5 + 4 + 1


@pytest.mark.parametrize("loop", ["", "for (var n = 0u; n < id.x; n++) {}"])
def test_a_condition_on_the_fourth_uniform(backend, loop):
    uniforms = "".join(f"@group(0) @binding({n}) var<uniform> u{n}: Range;" for n in range(1, 5))
    bulk = "out[out[1] & 1] = out[1] * out[1] + 8;" * 30  # Drivers leave small shaders alone.
    body = f"""{loop} {bulk} out[2] = u32(u1.low + u2.low + u3.high);
        if (u4.high < f32(out[2])) {{ out[3] = 1; }}"""
    main = kb.wgsl(f"struct Range {{ low: f32, high: f32 }} {uniforms} {OUT} {MAIN} {{ {body} }}")
    for high in (10, 6):
        out = np.zeros(4, np.uint32)
        main.main[1](out, (1, 0), (2, 0), kb.array([0.0, 4.0]), (0, high))
        assert out[2:].tolist() == [7, high < 7]


def test_uniform_structs_with_matrices_of_two_rows(backend):
    main = kb.wgsl(f"""
        struct Placing {{ turn: mat3x2f, depth: f32 }}
        @group(0) @binding(0) var<uniform> given: array<Placing, 2>;
        @group(0) @binding(1) var<storage, read_write> kept: array<Placing, 2>;
        {MAIN} {{ kept = given; kept[0].turn = given[1].turn; }}""").main
    given = {"turn": np.arange(12.0).reshape(2, 2, 3), "depth": np.array([7.0, 8.0])}
    kept = {name: np.zeros_like(part) for name, part in given.items()}
    main[1](given, kept)
    assert_array_equal(kept["turn"], given["turn"][[1, 1]])
    assert kept["depth"].tolist() == [7, 8]


@pytest.mark.parametrize("space", ["uniform", "storage"])
def test_moved_members_are_found(backend, space):
    def second(members):
        main = kb.wgsl(f"""struct Two {{ {members} }} {OUT}
            @group(0) @binding(1) var<{space}> two: Two; {MAIN} {{ out[0] = two.b.x; }}""").main
        main[1](out := np.zeros(1, np.uint32), {"a": 1, "b": (2, 3)})
        return out[0]

    assert second("a: u32, @align(8) @size(32) b: vec2u") == 2
    assert second("a: u32, @align(32) b: vec2u") == 2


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
