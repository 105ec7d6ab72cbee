"""Users' WGSL, run as written by the wgpu driver."""

import gc
import logging
from contextlib import contextmanager

import numpy as np
import pytest

import kernelbook as kb
from kernelbook.frontends.wgsl._shader import read_shader
from kernelbook.ir._source import Source

MAIN = "@compute @workgroup_size(1) fn main()"
EACH = "@compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u)"
OUT = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;"


@pytest.fixture(autouse=True)
def device(backend):
    if backend._driver.generator.language != "wgsl":
        pytest.skip("it translates WGSL")
    return backend


@pytest.fixture
def as_written(device):
    if device.backend == "dx12":
        pytest.skip("it translates this shader")


def needs(device, feature):
    if feature not in device._driver._device.features:
        pytest.skip(f"it has no {feature}")


@contextmanager
def or_refused_on_gl():
    try:
        yield
    except kb.Unsupported as error:
        if "on OpenGL" not in str(error):
            raise
        pytest.skip(str(error))


def words(count):
    return np.zeros(count, np.uint32)


def marked(error):
    """The line of an error's excerpt, and what its carets are under."""
    place, text, carets = str(error.value).splitlines()[1:4]
    start = carets.index("^") - sum(ord(letter) > 0x2E80 for letter in text)
    return int(place.rsplit(" ", 1)[1]), text[start:][: carets.count("^")]


def test_groups_with_gaps_and_entry_points_that_share_a_binding():
    module = kb.wgsl("""
        struct Line { slope: f32, @align(16) shift: vec3f }
        @group(3) @binding(7) var<storage, read_write> y: array<f32>;
        @group(0) @binding(5) var<storage> x: array<f32>;
        @group(0) @binding(5) var<uniform> level: f32;
        @group(3) @binding(2) var<uniform> line: Line;
        @group(3) @binding(1) var<uniform> extra: i32;
        @group(2) @binding(0) var<uniform> table: array<vec4f, 100>;
        @compute @workgroup_size(8) fn map(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] += line.slope * x[id.x] + line.shift.z + f32(extra) + table[id.x + 70].w;
        }
        @compute @workgroup_size(8) fn fill(@builtin(global_invocation_id) id: vec3u) {
            y[id.x] = level;
        }
        @vertex fn corner() -> @builtin(position) vec4f { return vec4f(x[0]); }
        @fragment fn colour() -> @location(0) vec4f { return vec4f(dpdx(1.0)); }
    """)
    x, table = np.arange(21, dtype="f4"), np.arange(400, dtype="f4").reshape(100, 4)
    y, on_device = kb.zeros(21, kb.f32), {"x": kb.array(x), "table": kb.array(table)}
    module.fill[21](level=2.0, y=y)
    for n in range(3):  # In one batch, so each has its own place in the ring.
        module.map[21](y=y, line={"slope": n, "shift": (0, 0, 10 * n)}, extra=-n, **on_device)
    np.testing.assert_array_equal(y, 2 + 3 * x + 30 - 3 + 3 * table[70:91, 3])


def test_overrides_by_name_and_by_id():
    main = kb.wgsl(f"""{OUT}
        override size = 2u;
        @id(40) override step: i32;
        override negate = false;
        override unused: f32;
        var<workgroup> tile: array<u32, size * 2>;
        @compute @workgroup_size(size) fn main(@builtin(local_invocation_index) i: u32) {{
            tile[size + i] = i * u32(step);
            workgroupBarrier();
            out[i] = select(tile[2 * size - 1 - i], 99u, negate);
        }}""").main
    for overrides, expected in (
        ({"step": 3}, [3, 0, 0, 0]),
        ({"step": 5, "size": 4}, [15, 10, 5, 0]),
        ({"step": 1, "negate": True}, [99, 99, 0, 0]),
    ):
        main[1](out := words(4), **overrides)
        assert out.tolist() == expected


def test_array_lengths_leave_out_the_padding():
    main = kb.wgsl(f"""{OUT}
        struct Tail {{ head: u32, items: array<vec2f> }}
        @group(0) @binding(1) var<storage> tail: Tail;
        {MAIN} {{ out[0] = 100 * arrayLength(&out) + arrayLength(&tail.items); }}""").main
    for length in (1, 2, 5):
        main[1](out := words(length), {"head": 0, "items": np.zeros((length + 1, 2))})
        assert out[0] == 101 * length + 1


def test_an_odd_count_of_halves_runs_unless_its_length_is_asked_for(device):
    needs(device, "shader-f16")
    text = f"""enable f16;
        @group(0) @binding(0) var<storage, read_write> a: array<f16>;
        @group(0) @binding(1) var<uniform> factor: vec2<f16>;
        {EACH} {{ if (id.x < LENGTH) {{ a[id.x] *= factor.y; }} }}"""
    a = np.arange(5, dtype="f2")
    kb.wgsl(text.replace("LENGTH", "5")).main[5](a, (0, 1.5))
    np.testing.assert_array_equal(a, 1.5 * np.arange(5))
    with pytest.raises(kb.Unsupported, match="`arrayLength` would be 6 and not 5"):
        kb.wgsl(text.replace("LENGTH", "arrayLength(&a)")).main[5](a, (0, 1.5))


def test_a_bom_and_enable_subgroups_are_passed_over(device):
    needs(device, "subgroup")
    needs(device, "shader-f16")
    kb.wgsl(f"""\ufeffenable subgroups, /* é */\r\n f16; enable subgroups;\r\n{OUT}
        {EACH} {{ out[id.x] = subgroupMax(u32(3h)); }}""").main[8](out := words(8))
    assert out.tolist() == [3] * 8


@pytest.mark.parametrize(
    ("dimension", "shape", "at"),
    [
        ("1d", (70,), "id.x"),
        ("2d", (5, 19), "id.xy"),
        ("2d_array", (3, 5, 19), "id.xy, id.z"),
        ("2d_array", (1, 5, 19), "id.xy, id.z"),
        ("2d_array", (6, 4, 4), "id.xy, id.z"),
        ("3d", (3, 5, 19), "id"),
    ],
)
def test_textures_of_each_dimension_keep_what_is_not_written(dimension, shape, at):
    main = kb.wgsl(f"""
        @group(0) @binding(0) var source: texture_{dimension}<i32>;
        @group(0) @binding(1) var to: texture_storage_{dimension}<rgba32sint, write>;
        {EACH} {{
            if (id.x % 2 == 0) {{ textureStore(to, {at}, textureLoad(source, {at}, 0)); }}
        }}""").main
    source = np.random.default_rng(0).integers(-999, 999, (*shape, 2), np.int32)
    to = np.full((*shape, 4), 7, np.int32)
    expected = to.copy()
    expected[..., ::2, :2], expected[..., ::2, 2:] = source[..., ::2, :], (0, 1)
    with or_refused_on_gl():
        main[shape[::-1]](source, to)
    np.testing.assert_array_equal(to, expected)


def test_storage_formats_round_as_their_names_say():
    stored = {
        "rgba8unorm": lambda x: np.rint(x.clip(0, 1) * 255) / 255,
        "rgba8snorm": lambda x: np.rint(x.clip(-1, 1) * 127) / 127,
        "rgba16float": lambda x: x.astype("f2"),
        "r32float": lambda x: x[..., 0],
    }
    variables = [
        f"@group(1) @binding({n}) var t{n}: texture_storage_2d<{name}, write>;"
        for n, name in enumerate(stored)
    ]
    stores = [f"textureStore(t{n}, id.xy, textureLoad(x, id.xy, 0));" for n in range(len(stored))]
    x = (np.arange(-60, 60, dtype="f4").reshape(3, 10, 4) + 0.25) / 32
    results = [np.zeros(rounded(x).shape, "f4") for rounded in stored.values()]
    kb.wgsl(f"""@group(0) @binding(0) var x: texture_2d<f32>; {" ".join(variables)}
        {EACH} {{ {" ".join(stores)} }}""").main[10, 3](x, *results)
    for result, rounded in zip(results, stored.values(), strict=True):
        np.testing.assert_allclose(result, rounded(x), atol=1e-6)


def test_launches_share_a_texture_but_not_its_texels_and_it_goes_with_them(device, as_written):
    main = kb.wgsl(f"""@group(0) @binding(0) var t: texture_storage_2d<r32uint, read_write>;
        {EACH} {{ textureStore(t, id.xy, textureLoad(t, id.xy) * 2); }}""").main
    a, b = (kb.array(np.full((3, 11), n, np.uint32)) for n in (1, 100))
    for array in (a, b, a):
        main[11, 3](array)
    assert (np.asarray(a) == 4).all()
    assert (np.asarray(b) == 200).all()
    stand_ins = device._driver._shaders._workshop.textures._stand_ins
    assert [each.size for each in stand_ins.values()].count((11, 3, 1)) == 1
    del a, b, array
    gc.collect()
    device.trim()
    assert (11, 3, 1) not in [each.size for each in stand_ins.values()]


def test_samplers_filter_and_wrap(device):
    main = kb.wgsl(f"""
        @group(0) @binding(0) var<storage, read_write> out: array<f32>;
        @group(0) @binding(1) var t: texture_2d<f32>;
        @group(0) @binding(2) var s: sampler;
        {EACH} {{ out[id.x] = textureSampleLevel(t, s, vec2(f32(id.x) / 4 + 0.1875, 0.5), 0).r; }}
    """).main
    row, out = np.array([[0, 4, 8, 16]], "f4"), np.zeros(8, "f4")
    main[8](out, row, "nearest mirror")
    assert out.tolist() == [0, 4, 8, 16, 16, 8, 4, 0]
    if "float32-filterable" not in device._driver._device.features:
        with pytest.raises(kb.Unsupported, match="cannot filter"):
            main[8](out, row)
        return
    main[8](out, row, "linear repeat")
    np.testing.assert_allclose(out, [1, 5, 10, 12] * 2, atol=0.1)


@pytest.mark.parametrize(("kind", "cubes", "index"), [("cube", 1, ""), ("cube_array", 2, "1,")])
def test_cubes_have_their_faces_in_order(kind, cubes, index):
    faces = np.arange(6 * cubes, dtype="f4").repeat(4).reshape(-1, 2, 2)
    main = kb.wgsl(f"""{OUT}
        @group(0) @binding(1) var t: texture_{kind}<f32>;
        @group(0) @binding(2) var s: sampler;
        {EACH} {{
            let axis = vec3f(vec3(id.x / 2) == vec3u(0, 1, 2)) * (1 - 2 * f32(id.x % 2));
            if (id.x < 6) {{ out[id.x] = u32(textureSampleLevel(t, s, axis, {index} 0).r); }}
        }}""").main
    with or_refused_on_gl():
        main[6](out := words(6), faces, "nearest")
    np.testing.assert_array_equal(out, faces[-6:, 0, 0])


@pytest.mark.parametrize("ending", ["out[0] = n;", "if (n > 0) { out[0] = n; return; }"])
def test_a_loop_that_the_driver_cuts_is_an_error(device, ending):
    main = kb.wgsl(f"""{OUT} @group(0) @binding(1) var<uniform> kb_canary: u32;
        fn count() -> u32 {{
            var n = 0u;
            for (var i = 0u; i < kb_canary; i++) {{ n += out[1]; }}
            return n;
        }}
        {MAIN} {{ let n = count(); {ending} }} // no newline""").main
    main[1](out := np.array([0, 1], np.uint32), 60_000)
    assert out[0] == 60_000
    if device._driver.generator.target.cuts_loops_after is None:
        main[1](out, 200_000)
        assert out[0] == 200_000
        return
    with pytest.raises(kb.KernelError, match="silently ends a thread's loops") as error:
        main[1](out, 200_000)
    assert marked(error)[0] == 4


@pytest.mark.parametrize(
    ("body", "problem", "under"),
    [
        ("\tlet 变 = 1;\tlet x = 变 + yy;", "no definition in scope for identifier: `yy`", "yy"),
        ("if 1 {}", "the `if` condition is not a boolean scalar", "1"),
        ("let u = 1u; u = 2;", "invalid left-hand side of assignment", "u"),
        ("return 5u;", "the `return` expression", "5u"),
    ],
)
def test_nagas_errors_point_into_the_text(device, caplog, body, problem, under):
    text = f"\ufeff// é\r\nfn f() {{\r\n\r\n{body}\r\n}}\r\n{MAIN} {{}}"
    shader = read_shader(text, Source("Cell In[1]", text.split("\n")))
    with caplog.at_level(logging.WARNING), pytest.raises(kb.CompileError) as error:
        device._driver.check_wgsl(shader)
    assert str(error.value).startswith(problem)
    assert marked(error) == (4, under)
    assert not caplog.records


def test_what_wgpu_lacks_is_unsupported():
    module = kb.wgsl(f"\nrequires unrestricted_pointer_parameters;\n{MAIN} {{}}")
    with pytest.raises(kb.Unsupported, match=r"(?s)unrestricted_pointer_parameters.*cpu") as error:
        module.main[1]()
    assert marked(error)[0] == 2


def test_an_override_that_breaks_a_constant_expression_is_named():
    main = kb.wgsl(f"{OUT} override n = 1u; {MAIN} {{ out[0] = 4 / n; }}").main
    with pytest.raises(kb.CompileError, match=r"(?i)division ?by ?zero"):
        main[1](words(1), n=0)


@pytest.mark.parametrize(
    ("text", "arguments", "problem"),
    [
        ("@compute @workgroup_size(64, 64) fn main() {}", (), "4,096 threads in a workgroup"),
        (f"var<workgroup> w: array<u32, 90000>; {MAIN} {{ w[0] = 1; }}", (), "360,000 bytes"),
        (f"@group(99) @binding(0) var<uniform> u: u32; {MAIN} {{ _ = u; }}", (1,), "@group"),
        (f"@group(0) @binding(2000000000) var<uniform> u: u32; {MAIN} {{}}", (), "@binding"),
        (
            f"@group(0) @binding(0) var t: texture_2d<u32>; {MAIN} {{ _ = textureDimensions(t); }}",
            (np.zeros((1, 70_000), np.uint32),),
            "70,000 columns in `t`",
        ),
        (
            f"{OUT} {MAIN} {{ var a: array<u32, 9000>; a[out[0]] = 1; out[0] = a[out[1]]; }}",
            (words(2),),
            "36,000 bytes of arrays",
        ),
        (f"{OUT} {MAIN} {{ out[0] = 1{' + out[0]' * 20_000}; }}", (words(1),), "1,000 operators"),
    ],
    ids=["threads", "shared", "group", "binding", "texture", "local", "chain"],
)
def test_limits_are_named_with_their_line(text, arguments, problem, as_written):
    with pytest.raises(kb.Unsupported, match=problem) as error:
        kb.wgsl(f"\n{text}").main[1](*arguments)
    assert marked(error)[0] == 2


@pytest.mark.parametrize("joint", [" else ", " "])
def test_branches_that_llvmpipe_would_miscompile_are_refused(device, joint):
    def run(count):
        ending = "return;" * (joint == " ")
        arms = joint.join(f"if (x == {n}) {{ out[0] = {n + 1}; {ending} }}" for n in range(count))
        out = np.array([count - 1], np.uint32)
        kb.wgsl(f"{OUT} {MAIN} {{ let x = out[0]; {arms} }}").main[1](out)
        return out[0]

    most = 60 if device.backend == "dx12" else 72  # Direct3D nests 64 deep.
    assert run(most) == most
    if "llvmpipe" in device.name:
        with pytest.raises(kb.Unsupported, match="over 72 nested branches"):
            run(73)


def test_too_many_uniforms_are_refused(device, as_written):
    limits, kinds = device._driver._device.limits, ("uniform", "storage")
    count = sum(limits[f"max-dynamic-{kind}-buffers-per-pipeline-layout"] for kind in kinds) + 1
    if count > 100:
        pytest.skip("it allows very many")
    lines = [f"@group(0) @binding({n}) var<uniform> v{n}: u32;" for n in range(count)]
    uses = "".join(f"_ = v{n};" for n in range(count))
    with pytest.raises(kb.Unsupported, match=r"(?s)uses \d+ .*buffers.*Join some"):
        kb.wgsl("\n".join([*lines, f"{MAIN} {{ {uses} }}"])).main[1](*range(count))


def test_a_launch_with_textures_is_timed_as_one():
    main = kb.wgsl(f"""@group(0) @binding(0) var t: texture_storage_2d<r32float, write>;
        {EACH} {{ textureStore(t, id.xy, vec4(1.0)); }}""").main
    picture = kb.zeros((8, 8), kb.f32)
    with kb.profile() as profile:
        for _ in range(3):
            main[8, 8](picture)
    events = profile.events
    assert events[events.kind == "launch"].name.tolist() == ["main"] * 3
