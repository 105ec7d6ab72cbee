"""WGSL's built-in functions of numbers, bits and subgroups."""

import numpy as np
import pytest

from tests.wgsl.expressions import (
    agree,
    agree_as_constants,
    as_constants,
    assert_same,
    at_run_time,
    complaint_about,
    floats,
    integers,
    lines,
    translating,
)
from tests.wgsl.oracle import on_ours

NUMERIC = lines("""
    abs(a); acos(a / 4); acosh(abs(a) + 1); asin(a / 4); asinh(a); atan(a); atanh(a / 4); ceil(a)
    atan2(a, b); clamp(a, V(-1), abs(b)); cos(a); cosh(a); degrees(a); exp(a); exp2(a); floor(a)
    fma(a, b, c); fract(a); inverseSqrt(abs(b)); log(abs(b)); log2(abs(b)); max(a, b); min(a, b)
    mix(a, b, c); mix(a, b, c.x); pow(abs(b), a); pow(abs(b), V(2)); pow(abs(b.x), -3); radians(a)
    pow(abs(b.x), 0.5); pow(abs(b.x), 13); pow(abs(b.x), 0); pow(abs(b.x), 2.2); round(a); sign(a)
    saturate(a); sin(a); sinh(a); smoothstep(b, b + 2, a); smoothstep(0, 1, a.x); sqrt(abs(a))
    step(a, b); step(a, a); tan(a / 2); tanh(a); trunc(a); select(a, b, a < c); dot(a, b)
    select(a, b, c.x < 0); all(a < b + 2); any(a < b - 2); all(a.x < 0); length(a); length(a.x)
    distance(a, b); distance(a.x, b.x); normalize(a); vec4(cross(a.xyz, b.xyz), 0); reflect(a, b)
    faceForward(a, b, c); refract(normalize(a), normalize(b), abs(c.x)); ldexp(a, vec4i(b * 9))
    ldexp(1.5, i32(a.x)); frexp(b * 1e9).fract; frexp(b / 1e9).exp; frexp(a.x).exp; modf(a).fract
    modf(a.y).whole; determinant(mat2x2(a.xy, b.xy)); determinant(mat3x3(a.xyz, b.xyz, c.xyz))
    determinant(mat4x4(a, b, c, a.wxzy)); transpose(mat4x2(a.xy, a.zw, b.xy, c.xy))[1]
""")
OF_BITS = lines("""
    abs(a); min(a, b); max(a, b); clamp(a, min(b, c), max(b, c)); dot(a, b); countOneBits(a)
    countLeadingZeros(b); countTrailingZeros(b); firstLeadingBit(b); firstTrailingBit(b)
    reverseBits(a); extractBits(a, 4, 9); extractBits(a, 0, 32); extractBits(a, 32, 0)
    extractBits(c, u32(a.x) % 40, u32(b.y) % 40); insertBits(a, c, 4, 9); insertBits(a, c, 0, 32)
    insertBits(a, c, u32(c.x) % 40, u32(b.y) % 40); bitcast<vec4u>(a); bitcast<vec4i>(a)
    dot4U8Packed(u32(a.x), u32(c.y)); dot4I8Packed(u32(a.x), u32(c.y)); pack4xI8(vec4i(c))
    pack4xU8(vec4u(c)); pack4xI8Clamp(vec4i(b)); pack4xU8Clamp(vec4u(b)); unpack4xI8(u32(c.x))
    unpack4xU8(u32(c.x))
""")
PACKING = lines("""
    pack4x8snorm(b / 2); pack4x8unorm(b / 2); pack2x16snorm(b.xy / 2); pack2x16unorm(b.zw / 2)
    pack2x16float(a.xy * 1000); bitcast<vec4u>(a)
""")
UNPACKING = lines("""
    unpack4x8snorm(a.x); unpack4x8unorm(c.x); unpack2x16snorm(a.x).xyxy; unpack2x16unorm(c.y).xyxy
    unpack2x16float(c.z & 0xBFFFBFFF).xyxy; bitcast<vec4f>(c & vec4(0xBFFFFFFF)); vec4f(a)
""")
SETS = {
    "numeric": (NUMERIC, floats(), "f32", 4e-4),  # Mesa's asin and acos are this far off.
    "signed": ((*OF_BITS, "sign(a)"), integers("i32"), "i32"),
    "unsigned": (OF_BITS, integers("u32"), "u32"),
    "packing": (PACKING, floats(), "u32"),
    "unpacking": (UNPACKING, integers("u32"), "f32", 1e-6),
}


@translating
@pytest.mark.parametrize("name", SETS)
def test_functions_agree_with_wgpu(backend, name):
    if (backend.backend, name) == ("dx12", "unpacking"):
        pytest.skip("halves keep it from being translated, and naga's HLSL does not clamp an snorm")
    agree(*SETS[name])


@pytest.mark.parametrize("name", SETS)
def test_functions_of_constants_agree_with_wgpu(name):
    agree_as_constants(*SETS[name])


@translating
def test_halves_are_rounded_to_even_and_keep_their_bits(backend):
    rows = floats()
    a, b, _ = rows.swapaxes(0, 1)
    halves = b.astype(np.float16)
    expected = {
        "bitcast<vec4u>(quantizeToF16(b))": halves.astype(np.float32).view(np.uint32),
        "pack2x16float(b.xy)": halves.view(np.uint32)[:, :1],
        "bitcast<vec2u>(vec4<f16>(b)).xyxy": np.tile(halves.view(np.uint32), 2),
        "bitcast<u32>(bitcast<vec2<f16>>(a.x).yx)": a.view(np.uint16)[:, [1, 0]].copy().view("u4"),
    }
    assert_same(at_run_time(tuple(expected), rows, "u32"), expected)
    assert_same(as_constants(tuple(expected), rows, "u32"), expected)


@translating
@pytest.mark.parametrize("scalar", ["f16", "f32", "f64"])
def test_frexp_and_ldexp_reach_the_ends_of_each_float(backend, scalar):
    rows = floats(scalar)[:4]
    limits = np.finfo(rows.dtype)
    rows[0, 0] = 0, limits.max, -limits.smallest_normal, limits.smallest_subnormal * 5
    fraction, exponent = np.frexp(rows[:, 0])
    expected = {
        "frexp(a).fract": fraction,
        "frexp(a).exp": exponent,
        "ldexp(frexp(a).fract, frexp(a).exp)": rows[:, 0],
    }
    assert_same(as_constants(tuple(expected), rows, scalar), expected)
    found = at_run_time(tuple(expected), rows, scalar)
    if backend.backend != "debug" and scalar != "f16":
        # It may flush the subnormal to zero, as WGSL allows.
        for key, values in found.items():
            values[0, 3] = expected[key][0, 3]
    assert_same(found, expected)


@translating
def test_bits_of_wide_integers(backend):
    rows = integers("u64")
    each = np.vectorize(lambda formula, x: formula(f"{x:064b}"), [np.uint64])
    expected = {
        "countOneBits(b)": each(lambda bits: bits.count("1"), rows[:, 1]),
        "countLeadingZeros(b)": each(lambda bits: 64 - len(bits.lstrip("0")), rows[:, 1]),
        "countTrailingZeros(b)": each(lambda bits: 64 - len(bits.rstrip("0")), rows[:, 1]),
        "reverseBits(b)": each(lambda bits: int(bits[::-1], 2), rows[:, 1]),
        "bitcast<u64>(bitcast<vec2u>(c.x).yx)": (rows[:, 2] << 32 | rows[:, 2] >> 32)[:, :1],
    }
    assert_same(at_run_time(tuple(expected), rows, "u64"), expected)


AMONG_ANY_LANES = {
    "subgroupAdd(x)": lambda xs, lane: sum(xs.values()),
    "subgroupAdd(i64(x) << 32) >> 32": lambda xs, lane: sum(xs.values()),
    "subgroupMul(x % 2 * 2 - 1)": lambda xs, lane: np.prod([x % 2 * 2 - 1 for x in xs.values()]),
    "subgroupMul(select(1f, 2f, x > 90))": lambda xs, lane: 2 ** sum(x > 90 for x in xs.values()),
    "subgroupMin(vec2(0, x)).y": lambda xs, lane: min(xs.values()),
    "subgroupMax(f32(x))": lambda xs, lane: max(xs.values()),
    "subgroupAnd(x | 6)": lambda xs, lane: np.bitwise_and.reduce([*xs.values()]) | 6,
    "subgroupAnd(u32(x | 6))": lambda xs, lane: np.bitwise_and.reduce([*xs.values()]) | 6,
    "subgroupOr(x & 41)": lambda xs, lane: np.bitwise_or.reduce([*xs.values()]) & 41,
    "subgroupXor(x)": lambda xs, lane: np.bitwise_xor.reduce([*xs.values()]),
    "subgroupAll(x > 9)": lambda xs, lane: min(xs.values()) > 9,
    "subgroupAny(x > 90)": lambda xs, lane: max(xs.values()) > 90,
    "subgroupInclusiveAdd(x)": lambda xs, lane: sum(xs[n] for n in xs if n <= lane),
    "subgroupExclusiveAdd(x)": lambda xs, lane: sum(xs[n] for n in xs if n < lane),
    "subgroupExclusiveAdd(f32(x))": lambda xs, lane: sum(xs[n] for n in xs if n < lane),
    "subgroupInclusiveMul(1 + x / 80)": lambda xs, lane: (
        2 ** sum(xs[n] >= 80 for n in xs if n <= lane)
    ),
    "subgroupExclusiveMul(1 + x / 80)": lambda xs, lane: (
        2 ** sum(xs[n] >= 80 for n in xs if n < lane)
    ),
    "subgroupBroadcastFirst(x)": lambda xs, lane: xs[min(xs)],
    "subgroupElect()": lambda xs, lane: lane == min(xs),
    "subgroupBallot(x > 50).x >> 1": lambda xs, lane: (
        sum(1 << n for n in xs if xs[n] > 50 and n < 32) >> 1
    ),
    "subgroupBallot(true).y >> 1": lambda xs, lane: sum(1 << n for n in xs) >> 33,
}
AMONG_ALL_LANES = {
    "subgroupBroadcast(x, 2)": lambda xs, lane: xs[2],
    "subgroupShuffle(f64(x), size - 1 - lane)": lambda xs, lane: xs[len(xs) - 1 - lane],
    "subgroupShuffleXor(x, 3)": lambda xs, lane: xs[lane ^ 3],
    "select(0, subgroupShuffleUp(x, 1), lane > 0)": lambda xs, lane: xs.get(lane - 1, 0),
    "select(0, subgroupShuffleDown(x, 2), lane + 2 < size)": lambda xs, lane: xs.get(lane + 2, 0),
    "quadBroadcast(x, 1)": lambda xs, lane: xs[lane // 4 * 4 + 1],
    "quadSwapX(x)": lambda xs, lane: xs[lane ^ 1],
    "quadSwapY(x)": lambda xs, lane: xs[lane ^ 2],
    "quadSwapDiagonal(x)": lambda xs, lane: xs[lane ^ 3],
}


@translating
def test_subgroup_functions_count_the_active_lanes(backend):
    cases = [*AMONG_ALL_LANES.items(), *AMONG_ANY_LANES.items()]
    stores = [f"found[id][{n}] = i32({expression});" for n, (expression, _) in enumerate(cases)]
    text = f"""enable subgroups;
        @group(0) @binding(0) var<storage> given: array<i32>;
        @group(0) @binding(1) var<storage, read_write> found: array<array<i32, {len(cases) + 1}>>;
        @compute @workgroup_size(64)
        fn main(@builtin(local_invocation_index) id: u32, @builtin(subgroup_size) size: u32,
                @builtin(subgroup_invocation_id) lane: u32) {{
            let x = given[id];
            found[id][{len(cases)}] = i32(size);
            {" ".join(stores[: len(AMONG_ALL_LANES)])}
            if x % 3 != 0 {{ {" ".join(stores[len(AMONG_ALL_LANES) :])} }}
        }}"""
    given = np.random.default_rng(3).integers(0, 100, 64, np.int32)
    given[0] = 3
    arrays = {"given": given, "found": np.zeros((64, len(cases) + 1), np.int32)}
    found = on_ours(text, 1, arrays)["found"]
    size = int(found[0, -1])
    for thread in range(64):
        everyone = dict(enumerate(given[thread // size * size :][:size].tolist()))
        active = {lane: x for lane, x in everyone.items() if x % 3}
        for number, (expression, formula) in enumerate(cases):
            lanes = everyone if expression in AMONG_ALL_LANES else active
            expected = formula(lanes, thread % size) if thread % size in lanes else 0
            assert found[thread, number] == expected, (expression, thread)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("sqrt(i)", "`sqrt` does not take (i32)"),
        ("max(vec2(f), 0.0)", "It takes (T, T), where T is a scalar or a vector of numbers"),
        ("min(u, i)", "(u32, i32)"),
        ("clamp(f, 1)", "It takes (T, T, T)"),
        ("sin()", "`sin` does not take ()"),
        ("cross(vec2(f), vec2(f))", "a vec3"),
        ("select(f, f, u)", "(f32, f32, u32)"),
        ("determinant(mat2x3f())", "square"),
        ("pack4x8unorm(vec3(f))", "It takes (vec4<f32>)"),
        ("countOneBits(f)", "integers"),
        ("subgroupAnd(f)", "integers"),
        ("dpdx(f)", "only a fragment shader can call `dpdx`"),
        ("textureLoad(f)", "is a texture"),
        ("textureNumSamples(f)", "multisampled"),
    ],
)
def test_a_call_that_fits_no_overload_is_explained(expression, words):
    assert words in complaint_about(expression)
