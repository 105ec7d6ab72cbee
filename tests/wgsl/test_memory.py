"""Variables, pointers and layouts, and the threads of a workgroup working together."""

import numpy as np
import pytest
from numpy.lib.recfunctions import unstructured_to_structured

import kernelbook as kb
from tests.wgsl.cases import cases_agree, cases_give
from tests.wgsl.expressions import translating
from tests.wgsl.oracle import agrees_with_wgpu, on_ours

POINTERS = """
struct Node { weight: u32, at: vec3u, near: array<u32, 5> }
var<private> own: Node;
var<private> start = array(vec2(1u, 2), vec2(3, 4));
fn swap(a: ptr<function, u32>, b: ptr<function, u32>) { let t = *a; *a = *b; *b = t; }
fn grow(p: ptr<private, Node>, n: u32) { (*p).near[n % 5] += n; p.at.y++; }
fn pass_on(p: ptr<private, Node>, n: u32) { grow(p, n); grow(&*p, n + 1); }
fn case_function_pointers(x: u32) -> u32 {
    var a = x; var b = 50u;
    swap(&a, &b);
    let p = &a; let q = p;
    *q += 1; (*p)++;
    return a * 100 + b;
}
fn case_private_pointers(x: u32) -> u32 {
    pass_on(&own, x);
    start[x % 2].y += x;
    return own.near[1] + own.at.y * 100 + own.weight + start[1].y * 1000;
}
fn case_a_pointer_keeps_its_index(x: u32) -> u32 {
    var few: array<u32, 3>; var many: array<Node, 9>; var i = x % 3;
    let p = &few[i]; let q = &many[i].near; let r = &(*q)[i + 1];
    i = 0;
    *p = 7; *r = 8; q[0] = 9;
    return few[1] + many[1].near[2] * 10 + many[2].near[0] * 100;
}
"""
VALUES = """
const PRIMES = array(2u, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61);
const CORNERS = array(vec2(0, 1), vec2(2, 3), vec2(4, 5));
struct Large { cells: array<array<u32, 9>, 9>, on: bool, turn: mat3x2f }
fn filled(x: u32) -> Large {
    var large: Large;
    for (var i = 0u; i < 81; i++) { large.cells[i / 9][i % 9] = i * x; }
    large.on = x % 2 == 0;
    large.turn[x % 3][x % 2] = 5;
    return large;
}
fn corner(large: Large, x: u32) -> u32 { return large.cells[8][x % 9] + u32(large.on); }
fn case_constants_indexed(x: u32) -> u32 {
    return PRIMES[x + 6] + u32(CORNERS[x % 3][x % 2]) * 100 + vec4(5u, 6, 7, 8)[x % 4] * 1000;
}
fn case_values_indexed(x: u32) -> u32 {
    let rows = array(array(x, 2, 3), array(4, x * x, 6));
    let m = mat2x3f(1, 2, 3, 4, f32(x), 6);
    return rows[x % 2][i32(x) % 3] + u32(m[x % 2][x % 3]) * 1000 + (vec2(x, 1) * 2).yx[x % 2];
}
fn case_large_values_are_copied(x: u32) -> u32 {
    var a = filled(x);
    let before = a;
    var b = a;
    a.cells[8] = a.cells[1];
    b.cells[8][x % 9]++;
    return corner(a, x) + corner(before, x) * 3 + corner(b, x) * 5 + u32(b.turn[1].y);
}
fn case_an_array_is_read_before_it_is_assigned(x: u32) -> u32 {
    var a = array(x, 1, 2, 3, 4, 5); var v = vec3(x, 1, 2); var m = mat2x2f(1, 2, 3, f32(x));
    a = array(a[5], a[0], a[1], a[2], a[3], a[4]);
    v = v.zxy;
    m = transpose(m) * m;
    m[x % 2] = m[1].yx;
    return a[x % 6] + v.y * 10 + u32(m[0][0]) * 100;
}
"""
SHARED = """
struct Tally { count: atomic<u32>, low: atomic<i32>, bits: array<atomic<u32>, 3> }
var<workgroup> tile: array<u32, 12>;
var<workgroup> rounds: u32;
var<workgroup> tally: Tally;
fn case_scan(x: u32) -> u32 {
    tile[x] = x * x;
    if x == 7 { rounds = 4; }
    let count = workgroupUniformLoad(&rounds);
    for (var n = 0u; n < count; n++) {
        var sum = tile[x];
        if x >= 1u << n { sum += tile[x - (1u << n)]; }
        workgroupBarrier();
        tile[x] = sum;
        workgroupBarrier();
    }
    return tile[x] + workgroupUniformLoad(&tile)[11 - x] * 1000;
}
fn case_atomics(x: u32) -> u32 {
    if x < 3 { atomicStore(&tally.bits[x], 0xff0); }
    if x == 0 { atomicStore(&tally.count, 100); atomicStore(&tally.low, 0); }
    workgroupBarrier();
    atomicSub(&tally.count, x); atomicMin(&tally.low, 4 - i32(x));
    atomicOr(&tally.bits[0], x); atomicAnd(&tally.bits[1], ~(x << 4));
    atomicXor(&tally.bits[2], x * x);
    workgroupBarrier();
    return atomicLoad(&tally.bits[x % 3]) + atomicLoad(&tally.count) * u32(-atomicLoad(&tally.low));
}
"""


@translating
def test_pointers_values_and_workgroup_memory_agree_with_wgpu(backend):
    cases_agree(POINTERS + VALUES + SHARED)


@translating
def test_pointers_to_any_memory_are_parameters(backend):
    text = """
        struct Bag { count: atomic<u32>, items: array<u32> }
        @group(0) @binding(0) var<storage, read_write> bag: Bag;
        @group(0) @binding(1) var<uniform> scales: array<vec4u, 2>;
        var<workgroup> tile: array<vec2u, 4>;
        fn scale(p: ptr<uniform, vec4u>) -> u32 { return p.y; }
        fn put(p: ptr<workgroup, vec2u>, n: u32) { p.x = n; }
        fn count(p: ptr<storage, atomic<u32>, read_write>) { atomicAdd(p, 2); }
        fn from_end(p: ptr<storage, array<u32>, read_write>, i: u32, n: u32) {
            p[arrayLength(p) - 1 - i] = n;
        }
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            put(&tile[i], scale(&scales[i % 2]) + i);
            workgroupBarrier();
            count(&bag.count);
            from_end(&bag.items, i, tile[(i + 1) % 4].x);
        }
    """
    bag = np.zeros((), [("count", "u4"), ("items", "u4", 5)])
    kb.wgsl(text).main[4](bag, np.arange(8).reshape(2, 4) * 10)
    assert (bag["count"], bag["items"].tolist()) == (8, [0, 10, 53, 12, 51])


def test_variables_start_as_zeros_in_each_workgroup(backend):
    text = """
        struct Mixed { on: bool, m: mat2x3f, hits: atomic<u32>, rest: array<array<vec3i, 7>, 3> }
        @group(0) @binding(0) var<storage, read_write> found: array<u32>;
        var<workgroup> mixed: Mixed;
        var<workgroup> words: array<u32, 23>;
        var<private> own: array<u32, 70>;
        @compute @workgroup_size(5)
        fn main(@builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) id: vec3u) {
            var sum = 1 + u32(mixed.on) + u32(mixed.m[1].z) + atomicLoad(&mixed.hits) + own[i + 60];
            for (var n = 0; n < 23; n++) { sum += words[n] + u32(mixed.rest[n % 3][n % 7].z); }
            found[id.x] = sum;
            workgroupBarrier();
            own[i + 60] = 1;
            if i == 0 {
                mixed.on = true; mixed.m[1].z = 1; atomicStore(&mixed.hits, 1);
                for (var n = 0; n < 23; n++) { words[n] = 1; mixed.rest[n % 3][n % 7].z = 1; }
            }
        }
    """
    found = on_ours(text, 9, {"found": np.zeros(45, np.uint32)})["found"]
    assert found.tolist() == [1] * 45


def test_members_lie_where_wgpu_looks_for_them(backend):
    """Arguments are packed by our layout, which naga's has to match on a wgpu backend."""
    text = """
        struct Inner { a: u32, @align(32) b: vec2f, @size(20) c: i32, d: vec3u, e: u32 }
        struct Outer { x: f32, m: mat3x3f, inner: array<Inner, 2>, n: mat3x2f, v: array<vec3f, 2> }
        struct Whole { head: vec3u, @align(64) items: array<Outer> }
        @group(0) @binding(0) var<storage, read_write> whole: Whole;
        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) i: u32) {
            var item = whole.items[i];
            item.inner[1].c += i32(item.inner[0].e + item.inner[1].d[i]);
            item.v[1] = item.m * item.v[0];
            whole.items[i] = item;
            whole.items[i].n[i][1] = whole.items[i].inner[1].b.y;
            if i == 0 { whole.head.y = arrayLength(&whole.items); }
        }
    """
    inner = [("a", "u4"), ("b", "f4", 2), ("c", "i4"), ("d", "u4", 3), ("e", "u4")]
    outer = [("x", "f4"), ("m", "f4", (3, 3)), ("inner", inner, 2), ("n", "f4", (2, 3))]
    outer.append(("v", "f4", (2, 3)))
    items = unstructured_to_structured(np.arange(3 * 38).reshape(3, 38), np.dtype(outer))
    whole, expected = {"head": np.array([7, 8, 9]), "items": items}, items.copy()
    for i, item in enumerate(expected):
        item["inner"]["c"][1] += item["inner"]["e"][0] + item["inner"]["d"][1, i]
        item["v"][1] = item["m"] @ item["v"][0]
        item["n"][1, i] = item["inner"]["b"][1, 1]
    kb.wgsl(text).main[3](whole)
    np.testing.assert_array_equal(items, expected)
    assert whole["head"].tolist() == [7, 3, 9]


@pytest.mark.parametrize("groups", [1, pytest.param(65_536, marks=pytest.mark.large)])
def test_large_tables(backend, groups):
    """With so many groups, a wgpu backend too runs the translation."""
    words = np.arange(80) ** 2 % 1009
    items = (f"Item({str(n % 3 == 0).lower()}, vec3({n}.5, 0, -{n}), -{n})" for n in range(20))
    text = f"""
        struct Item {{ on: bool, at: vec3f, kind: i32 }}
        const WORDS = array{tuple(words.tolist())};
        var<private> items = array({", ".join(items)});
        var<private> changed: array<i32, 70> = array{tuple(range(70))};
        @group(0) @binding(0) var<storage, read_write> found: array<vec4i, 20>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x > 0 {{ return; }}
            for (var i = 0; i < 20; i++) {{
                let item = items[i];
                changed[i + 1] += changed[i];
                let rest = i32(item.on) + i32(item.at.x * 4 + item.at.z);
                found[i] = vec4(WORDS[i * 4], item.kind, rest, changed[i]);
            }}
        }}"""
    found, i = on_ours(text, groups, {"found": np.zeros((20, 4), "i4")})["found"], np.arange(20)
    np.testing.assert_array_equal(found.T, [words[::4], -i, (i % 3 == 0) + 3 * i + 2, i.cumsum()])


@translating
def test_atomics_on_buffers_agree_with_wgpu(backend):
    text = """
        @group(0) @binding(0) var<storage, read_write> totals: array<atomic<i32>, 8>;
        @group(0) @binding(1) var<storage, read_write> own: array<atomic<u32>>;
        @group(0) @binding(2) var<storage, read_write> tickets: array<u32>;
        @compute @workgroup_size(20) fn main(@builtin(global_invocation_id) id: vec3u) {
            let i = id.x; let n = i32(i * i % 17) - 8;
            tickets[atomicAdd(&totals[0], 1)] = 1;
            atomicSub(&totals[1], n); atomicMax(&totals[2], n); atomicMin(&totals[3], n);
            atomicAnd(&totals[4], ~(1 << (i % 9))); atomicOr(&totals[5], n & 6);
            atomicXor(&totals[6], n);
            loop {
                let old = atomicLoad(&totals[7]);
                if atomicCompareExchangeWeak(&totals[7], old, old + n).exchanged { break; }
            }
            let before = atomicExchange(&own[i], 0x80000000);
            let missed = atomicCompareExchangeWeak(&own[i], 5, 6);
            atomicMax(&own[i], 7);
            atomicAdd(&own[i], before + (missed.old_value >> 20) + u32(missed.exchanged));
        }
    """
    totals, own = np.array([0, 0, -99, 99, -1, 0, 0, 0], "i4"), np.arange(60, dtype="u4")
    found = agrees_with_wgpu(text, 3, totals=totals, own=own, tickets=np.zeros(60, "u4"))
    assert found["tickets"].all()


@translating
def test_out_of_range_a_load_gives_zero_and_a_store_does_nothing(backend):
    text = """
        struct Fenced { before: u32, items: array<u32, 5>, after: u32 }
        var<workgroup> counts: array<atomic<u32>, 2>;
        fn case_vector(x: u32) -> u32 { var v = vec3(1u); v[x] = 5; return v.z + v[x + 1]; }
        fn case_member(x: u32) -> u32 {
            var f = Fenced(7, array(1, 1, 1, 1, 1), 9);
            f.items[i32(x) - 3] = 2;
            return f.before * f.after + f.items[i32(x) - 3];
        }
        fn case_row(x: u32) -> u32 {
            var grid: array<array<u32, 4>, 20>;
            grid[0][x] = 1;
            return grid[1][0] + grid[0][x] + grid[x << 30][0];
        }
        fn case_buffer(x: u32) -> u32 {
            results[arrayLength(&results) + x] = 1; results[-1 - i32(x)] = 1;
            return results[0x40000000 + x] + results[0xffffffff - x];
        }
        fn case_atomic(x: u32) -> u32 { return atomicAdd(&counts[x + 2], 1); }
    """
    cases_give(
        text,
        vector=lambda x: (5 if x == 2 else 1) + (x < 2),
        member=lambda x: 63 + 2 * (3 <= x < 8),
        row=lambda x: (x < 4) + (x == 0),
        buffer=lambda x: 0,
        atomic=lambda x: 0,
    )


SUBGROUPS = {
    "subgroupAdd(v)": lambda v, lane: v.sum(),
    "subgroupMax(v)": lambda v, lane: v.max(),
    "subgroupXor(v)": lambda v, lane: np.bitwise_xor.reduce(v),
    "subgroupInclusiveAdd(v)": lambda v, lane: v.cumsum(),
    "u32(subgroupExclusiveAdd(f32(v)))": lambda v, lane: v.cumsum() - v,
    "subgroupExclusiveMul(v | 1)": lambda v, lane: np.r_[1, (v | 1).cumprod()[:-1]] % 2**32,
    "subgroupBroadcast(v, 2)": lambda v, lane: v[2],
    "subgroupBroadcastFirst(vec2(1, v)).y": lambda v, lane: v[0],
    "subgroupShuffle(v, size - 1 - lane)": lambda v, lane: v[::-1],
    "subgroupShuffleXor(v, 3)": lambda v, lane: v[lane ^ 3],
    "subgroupShuffleUp(v, 1) * u32(lane > 0)": lambda v, lane: np.r_[0, v[:-1]],
    "quadSwapY(v)": lambda v, lane: v[lane ^ 2],
    "subgroupBallot(v > 9).x": lambda v, lane: ((v > 9) << lane)[:32].sum(),
    "u32(subgroupAny(v == 3)) + u32(subgroupAll(v > 0))": lambda v, lane: 0 + (3 in v) + v.all(),
    "u32(subgroupElect())": lambda v, lane: lane == 0,
    "among_odd(lane, v)": lambda v, lane: v[1::2].sum() * (lane % 2),
}


@translating
def test_subgroups_follow_their_definitions(backend):
    """Their size differs between devices, so wgpu's results cannot be compared."""
    stores = (f"found[{n + 1}][i] = {expression};" for n, expression in enumerate(SUBGROUPS))
    text = f"""enable subgroups;
        @group(0) @binding(0) var<storage, read_write> found: array<array<u32, 64>>;
        fn among_odd(lane: u32, v: u32) -> u32 {{
            if lane % 2 == 1 {{ return subgroupAdd(v); }}
            return 0;
        }}
        @compute @workgroup_size(64) fn main(
            @builtin(local_invocation_index) i: u32, @builtin(subgroup_size) size: u32,
            @builtin(subgroup_invocation_id) lane: u32,
        ) {{ let v = i * i % 23; found[0][i] = size; {" ".join(stores)} }}
    """
    sizes, *rows = on_ours(text, 1, {"found": np.zeros((len(SUBGROUPS) + 1, 64), "u4")})["found"]
    values, lane = (np.arange(64) ** 2 % 23).reshape(-1, sizes[0]), np.arange(sizes[0])
    for (expression, formula), row in zip(SUBGROUPS.items(), rows, strict=True):
        expected = [np.broadcast_to(formula(v, lane), v.shape) for v in values]
        assert row.tolist() == np.concatenate(expected).tolist(), expression


def _with_barriers(body):
    return f"""
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        var<workgroup> count: atomic<u32>;
        fn wait() {{ storageBarrier(); }}
        @compute @workgroup_size(8)
        fn main(@builtin(local_invocation_index) i: u32, @builtin(workgroup_id) group: vec3u) {{
            _ = data[0]; {body}
        }}"""


@translating
@pytest.mark.parametrize(
    "body",
    [
        "if i < 4 { workgroupBarrier(); }",
        "if data[i] > 3 { return; } wait();",
        "for (var n = 0u; n < i; n++) { wait(); }",
        "for (var n = 0; n < 3; n++) { if i == 1 { continue; } wait(); }",
        "switch i { case 0 { _ = workgroupUniformLoad(&count); } default {} }",
        "if atomicAdd(&count, 1) < 4 { wait(); }",
        "var own: array<u32, 9>; own[i] = 1; if own[group.x] == 1 { wait(); }",
    ],
)
def test_a_barrier_that_some_threads_miss_is_an_error(backend, body):
    if backend.backend == "dx12":
        pytest.skip("what cannot be translated runs as written there")
    with pytest.raises((kb.CompileError, kb.KernelError), match="a divergent barrier"):
        kb.wgsl(_with_barriers(body)).main[8](np.arange(8, dtype="u4"))


@translating
def test_barriers_may_depend_on_what_a_whole_workgroup_shares(backend):
    body = """
        if group.x == 1 { return; }
        const ROUNDS = array(1u, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9);
        let at = group.x * 8;
        atomicStore(&count, 0); workgroupBarrier(); atomicMax(&count, i / 4);
        let most = workgroupUniformLoad(&count) + ROUNDS[group.x];
        for (var n = 0u; n < most; n++) {
            let next = data[at + (i + 1) % 8];
            wait();
            if i != 3 { data[at + i] += next; }
            wait();
        }
    """
    agrees_with_wgpu(_with_barriers(body), 3, data=np.arange(24, dtype="u4"))
