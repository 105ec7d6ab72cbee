"""Control flow, scopes and the order of side effects."""

import numpy as np

from tests.wgsl.cases import cases_agree, cases_give
from tests.wgsl.expressions import translating
from tests.wgsl.oracle import agrees_with_wgpu

LOOPS = """
fn case_break_if(x: u32) -> u32 {
    var i = 0u; var sum = 0u;
    loop { let twice = 2 * i; sum += i; continuing { i++; sum += twice; break if i > x; } }
    return sum;
}
fn case_continue_runs_continuing(x: u32) -> u32 {
    var i = 0u; var sum = 0u;
    loop {
        if i >= x { break; }
        var step = 1u;
        if i % 3 == 0 { step = 2; continue; }
        sum += i;
        continuing { i += step; }
    }
    return sum * 100 + i;
}
fn case_break_skips_continuing(x: u32) -> u32 {
    var n = 0u;
    loop { if n == x { break; } continuing { n++; } }
    return n;
}
fn case_loop_in_continuing(x: u32) -> u32 {
    var n = 0u; var sum = 0u;
    loop {
        continuing {
            for (var j = 0u; ; j++) { if j == 1 { continue; } if j > n { break; } sum += j; }
            n++;
            let done = n > x;
            break if done;
        }
    }
    return sum;
}
fn bump(p: ptr<function, u32>) { *p += 2; }
fn case_forms_of_for(x: u32) -> u32 {
    var i = 0u; var sum = 0u;
    for (bump(&i); i < x; bump(&i)) { sum += i; }
    for (i = x; i > 3; i -= 3) { if i == 7 { continue; } sum *= 2; }
    for (; ; ) { sum++; if sum % 4 == 0 { break; } }
    for (let most = x; i < most; _ = i) { i += 5; }
    while i < 9 { i++; if i % 2 == 0 { continue; } sum += i; }
    while false { sum = 0; }
    return sum + i;
}
fn case_return_from_nested_loops(x: u32) -> u32 {
    for (var i = 0u; i < 4; i++) {
        for (var j = 0u; j <= i; j++) { if i * j + i == x { return 10 * i + j; } }
    }
    return 99;
}
"""
BRANCHES = """
const THREE = 3;
fn case_continue_in_switch_in_loop(x: u32) -> u32 {
    var sum = 0u;
    for (var i = 0u; i < x; i++) {
        switch i % 4 {
            case 0: { continue; }
            case 1: { if i > 4 { break; } sum += 100; }
            case 2: { switch i { case 6: { continue; } default: { break; } } sum += 1000; }
            default: { for (;;) { break; } sum += 10; }
        }
        sum++;
    }
    return sum;
}
fn case_forms_of_switch(x: u32) -> u32 {
    var r = 0u;
    switch (i32(x) - 2) {
        case -1, THREE, { r = 1; }
        case 0, default, 7 { r = 2; }
        case THREE * 2: { r = 3; }
        case 1i {}
    }
    switch x { default { r += 10; } }
    switch 2 { case 1 { r += 100; } case 2 { r += 200; } default {} }
    return r;
}
fn case_long_switch(x: u32) -> u32 {
    switch x {
        default { return 1; } case 1 { return 2; } case 2 { break; } case 4 { return 5; }
        case 5 {} case 7 { return 8; } case 9, 10 { return x; }
    }
    return 77;
}
fn case_every_arm_returns(x: u32) -> u32 {
    if x < 1 { return 5; } else if x < 2 { return 6; } else if (x < 4) { return 7; }
    else if x < 6 { return 8; } else if x < 9 { return 9; } else { { return x; } }
}
fn halve_if_even(p: ptr<function, u32>) { if *p % 2 == 1 { return; } *p /= 2; }
fn case_return_ends_only_the_callee(x: u32) -> u32 {
    var n = x;
    for (var i = 0; i < 3; i++) { halve_if_even(&n); n += 4; }
    return n;
}
"""
NAMES = """
fn case_any_order(x: u32) -> u32 { return later(Box(Row(x, LAST))).row[0] + LAST; }
fn later(b: Box) -> Box { return Box(Row(b.row[1] * b.row[0], start)); }
const_assert LAST == 6;
struct Box { row: Row, }
alias Row = array<Word, COUNT>;
var<private> start = LAST + 1u;
const LAST = COUNT * 3;
alias Word = u32;
const COUNT = 2;

fn case_shadowing(x: u32) -> u32 {
    var sum = x;
    { let x = x + 1; { var x = x * 2; x++; sum += x; } sum += x; }
    for (var x = x; x < 4; x++) { let x = x * 10; sum += x; }
    let LAST = LAST + x;
    const COUNT = COUNT + 5;
    const_assert(COUNT == 7);
    return sum + LAST + COUNT;
}
fn step(a: u32) -> u32 { return a + 40; }
fn case_built_in_names_are_free(x: u32) -> u32 {
    let min = min(x, 4); let f32 = 3u; let vec2 = vec2(min, f32); let read = 1u; let position = 2u;
    return step(vec2.x) * vec2.y + read + position;
}
fn case_arguments_are_copies(x: u32) -> u32 {
    var v = vec2(x, 1);
    let before = v;
    return changed(v, &v) * 100 + before.x + v.x;
}
fn changed(copy: vec2u, p: ptr<function, vec2u>) -> u32 { (*p).x = 9; return copy.x; }
"""
EFFECTS = """
var<private> trace: u32;
fn note(n: u32) -> u32 { trace = trace * 7 + n; return n; }
fn is(n: u32, answer: bool) -> bool { note(n); return answer; }
fn three(a: u32, b: u32, c: u32) -> u32 { return a + 2 * b + 3 * c; }
fn case_left_to_right(x: u32) -> u32 {
    trace = x;
    let sum = trace + note(1) * note(2) + trace + three(note(3), trace, note(4));
    return sum + vec3(note(5), trace, note(6)).y + select(note(1), note(2), is(3, x > 4)) + trace;
}
fn case_short_circuits(x: u32) -> u32 {
    trace = 0;
    let a = is(1, x > 3) && is(2, x > 6);
    let b = is(3, x < 2) || (is(4, x % 2 == 0) && !is(5, x == 4));
    let c = is(6, x > 5) | is(1, false);
    let d = (false && is(2, true)) || (true && is(3, x == 1));
    return trace * 16 + u32(a) + 2 * u32(b) + 4 * u32(c) + 8 * u32(d);
}
fn case_conditions_run_once_and_in_turn(x: u32) -> u32 {
    trace = 0;
    if is(1, x == 0) {} else if is(2, x == 1) {} else if is(3, x == 2) {}
    switch note(x % 3) { case 0 {} case 1 {} default {} }
    for (var i = 0u; is(4, i < x % 3); i += note(1)) {}
    _ = note(2);
    return trace;
}
fn case_a_target_is_found_once(x: u32) -> u32 {
    trace = 0;
    var a = array(1u, 2, 3);
    a[note(x % 3)] += 10; a[note(1)]++; a[note(2)] = note(5);
    return trace * 1000 + a[0] + a[1] * 3 + a[2] * 9;
}
fn case_compound_assignments(x: u32) -> u32 {
    var n = x; var v = vec2(x, 3); var m = mat2x2f(1, 2, 3, f32(x)); var b = x > 3;
    n += 9; n *= 37; n -= 2; n /= 3; n %= 101; n <<= 3; n |= 5; n ^= x; n >>= 1; n &= 0xfe; n--;
    v *= 3; v += v.yx; v.y -= 1; v[x % 2]++; v <<= vec2(1, 2);
    m *= m; m *= 2; m[1] += vec2f(1); b &= x < 8; b |= x == 1;
    var row = vec2f(1, 2); row *= m;
    return n + v.x * 3 + v.y * 1000 + u32(row.y) * 7 + u32(b);
}
"""


@translating
def test_control_flow_agrees_with_wgpu(backend):
    cases_agree(LOOPS + BRANCHES)


@translating
def test_names_and_side_effects_agree_with_wgpu(backend):
    cases_agree(NAMES + EFFECTS)


@translating
def test_the_specification_decides_where_wgpu_does_not_follow_it(backend):
    text = """
        fn spoil(p: ptr<function, u32>) -> u32 { *p = 100; return 1; }
        fn case_add(x: u32) -> u32 { var n = x; n += spoil(&n); return n; }
        fn case_endless(x: u32) -> u32 { var n = x; loop { if n % 5 == 0 { return n; } n++; } }
    """
    cases_give(text, add=lambda x: x + 1, endless=lambda x: x + -x % 5)


def test_a_variable_is_zero_again_in_each_round(backend):
    text = """
        fn case_body(x: u32) -> u32 {
            var sum: u32;
            for (var i = 0u; i < x; i++) {
                var n: u32; var few: array<vec2<u32>, // Two rows.
                    1 << 1>;
                n++; few[i % 2].y += 3; sum += n + few[0].y + few[1].y;
            }
            return sum;
        }
        fn case_inner_counter(x: u32) -> u32 {
            var sum = 0u;
            for (var i: u32; i < 3; i++) { for (var j: u32; j < x; j++) { sum++; } }
            return sum;
        }
    """
    cases_give(text, body=lambda x: 4 * x, inner_counter=lambda x: 3 * x)


@translating
def test_other_stages_and_entry_points_do_no_harm(backend):
    text = """
        diagnostic(off, derivative_uniformity);
        struct Varying {
            @builtin(position) @invariant at: vec4f,
            @location(0) @interpolate(perspective, centroid) uv: vec2f,
        }
        struct Ids { @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u }
        @group(0) @binding(0) var<storage, read_write> found: array<array<vec4u, 4>>;
        @group(1) @binding(0) var shadows: texture_depth_2d;
        @group(1) @binding(1) var compare: sampler_comparison;
        @must_use fn flat(at: vec3u, size: vec3u) -> u32 {
            return (at.z * size.y + at.y) * size.x + at.x;
        }
        @vertex fn corner(@builtin(vertex_index) n: u32) -> Varying {
            return Varying(vec4f(f32(flat(vec3(n), vec3(2)))), vec2f());
        }
        @fragment fn paint(given: Varying) -> @location(0) vec4f {
            if dpdx(given.uv.x) > 1 { discard; }
            return vec4(textureSampleCompare(shadows, compare, given.uv, 0.5));
        }
        @compute @workgroup_size(1) fn other() { found[0][0].x = 1; }
        @compute @workgroup_size(3, 2, 2,)
        fn main(
            ids: Ids, @builtin(global_invocation_id) id: vec3u,
            @builtin(local_invocation_id) inner: vec3u, @builtin(local_invocation_index) n: u32,
        ) {
            if n == 5 { return; }
            found[flat(id, ids.groups * vec3(3, 2, 2))] =
                array(vec4(id, n), vec4(inner, 1), vec4(ids.group, 2), vec4(ids.groups, 3));
        }
    """
    found = agrees_with_wgpu(text, (2, 3, 2), found=np.zeros((144, 4, 4), np.uint32))["found"]
    assert np.count_nonzero(found[:, 3, 3]) == 132
