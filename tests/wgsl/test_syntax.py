"""What a shader's text may be, and what is said about one that is wrong or too large."""

import numpy as np
import pytest

import kernelbook as kb
from tests.wgsl.cases import cases_give
from tests.wgsl.expressions import translating

COMMON = """@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<storage> fixed: array<u32>;
struct Ball { radius: f32 } var<workgroup> count: atomic<u32>;
fn twice(n: u32) -> u32 { return 2 * n; }"""


def shader(body="", top=""):
    """`top` is line 5, and `body` line 7."""
    return f"{COMMON}\n{top}\n@compute @workgroup_size(1) fn main() {{ var x = data[0];\n{body}\n}}"


def refusal(text, kind=kb.CompileError):
    with pytest.raises(kind) as caught, kb.use("cpu"):
        kb.wgsl(text).main.source("ir")
    return str(caught.value)


def marked(message):
    """The line's number, and the text over the carets."""
    _, place, line, carets, *_ = message.splitlines()
    return int(place.split()[-1]), line[carets.index("^") : len(carets)]


def table(text):
    return [tuple(row.strip().split(" ¦ ")) for row in text.strip().splitlines()]


IN_A_BODY = table("""
    x = 1 x = 2; ¦ x ¦ expected `;`
    x = (1 + 2; ¦ ; ¦ expected `)`
    x = x > 1 ? 2 : 3; ¦ ? ¦ select(if_false, if_true, condition)
    if (x > 1) x = 2; ¦ x ¦ needs braces
    float y = 1.0; ¦ y ¦ `var y: T = …;`
    let y; ¦ ; ¦ needs a value
    let target = 1; ¦ target ¦ Call it `target_`
    let x = 1; ¦ x ¦ declared twice in one scope
    x = 010; ¦ 010 ¦ no zero before other digits
    x = 1 \u2212 2; ¦ \u2212 ¦ U+2212
    x = 1; /* /* */ ¦ /* ¦ Comments nest
    x = twise(x); ¦ twise ¦ Did you mean `twice`?
    { let y = 1u; } x = y; ¦ y ¦ lasts from its declaration to its block's end
    x = twice(x, x); ¦ twice(x, x) ¦ takes 1 argument, but got 2
    x = twice(1.5); ¦ twice(1.5) ¦ parameter `n` of `twice` has to be u32
    x = f32(x); ¦ f32(x) ¦ Convert it with `u32(...)`
    let b = Ball(1); x = u32(b.radios); ¦ radios ¦ Did you mean `radius`?
    let y = 1; y = 2; ¦ y ¦ Declare it with `var`
    fixed[0] = 1; ¦ fixed[0] ¦ var<storage, read_write>
    var v = vec3f(); v.xy = vec2f(); ¦ v.xy ¦ one by one
    x = array(1u, 2)[2]; ¦ 2 ¦ run from 0 to 1
    x = count; ¦ count ¦ atomicLoad(&a)
    x = arrayLength(data); ¦ data ¦ cannot be read as a whole
    const y = x; ¦ x ¦ Declare it with `let`
    if x {} ¦ x ¦ has to be bool
    break; ¦ break ¦ outside any loop
    loop { break if x > 1; } ¦ break ¦ has to end a `continuing` block
    loop { continuing { return; } } ¦ return ¦ cannot leave a `continuing` block
    loop { if x > 1 { continue; } let y = x; continuing { break if y > 0; } } ¦ y ¦ skips the decl
    switch x { case 1 {} } ¦ switch ¦ Add `default: {}`
    switch x { case 1, 2 - 1 {} default {} } ¦ 2 - 1 ¦ two cases for 1
    const_assert 1 > 2; ¦ 1 > 2 ¦ is false
    discard; ¦ discard ¦ only a fragment shader
    let y = 1h; ¦ 1h ¦ enable f16;
""")
AT_THE_TOP = table("""
    #define N 4 ¦ # ¦ no preprocessor
    let N = 4; ¦ let ¦ write `const`
    enable f16; ¦ enable ¦ Move it to the top
    @stage(compute) fn f() {} ¦ stage ¦ Write `@compute`
    fn twice() {} ¦ twice ¦ declared twice
    fn f() { f(); } ¦ f ¦ WGSL has no recursion
    fn f() { g(); } fn g() { f(); } ¦ f ¦ calls itself, through `g`
    const A = B; const B = A; ¦ A ¦ is defined by itself
    struct S { s: array<S, 2> } ¦ S ¦ is defined by itself
    const_assert twice(1) == 2; ¦ twice ¦ not constant
    @compute fn f() {} ¦ f ¦ needs a workgroup size
    @compute @workgroup_size(0) fn f() {} ¦ 0 ¦ has to be from 1
    @compute @workgroup_size(1) fn f(n: u32) {} ¦ n ¦ has to be built in
    var<storage> more: array<f32>; ¦ more ¦ needs a group and a binding
    @group(0) @binding(2) var<uniform> on: bool; ¦ bool ¦ cannot hold a bool
    @group(0) @binding(2) var<uniform> y: float; ¦ float ¦ Write `f32`
    struct S { @align(12) a: u32 } @group(1) @binding(0) var<storage> s: S; ¦ 12 ¦ power of two
    fn g() -> u32 {} @compute @workgroup_size(1) fn f() { g(); } ¦ g ¦ can end without returning u32
""")


@pytest.mark.parametrize(
    ("place", "rows", "line"), [("body", IN_A_BODY, 7), ("top", AT_THE_TOP, 5)]
)
def test_an_error_has_its_line_a_caret_and_the_fix(place, rows, line):
    messages = {text: refusal(shader(**{place: text})) for text, _, _ in rows}
    found = [(text, marked(messages[text]), words in messages[text]) for text, _, words in rows]
    assert found == [(text, (line, under), True) for text, under, _ in rows]


def test_an_error_in_a_function_names_the_call():
    message = refusal(shader("x = half(x);", "fn half(n: u32) -> u32 { return n * 0.5; }"))
    assert marked(message) == (5, "n * 0.5")
    assert message.splitlines()[4].startswith("  called from") and "line 7" in message


def test_a_caret_keeps_its_place_in_any_text():
    text = "\ufeff/* ü\n/* 😀 */ */" + shader("\tlet größe = 1u; /* é */ x = größe + nöne;")
    assert marked(refusal(text.replace("\n", "\r\n"))) == (8, "nöne")


def test_a_bom_crlf_nested_comments_and_any_names_are_fine(backend):
    text = """\ufeff/* a /* nested // */ comment */ // with /* no end
        struct Größe { 値: u32 }
        fn case_names(x: u32) -> u32 { let Δx = Größe(x /*/ */ + 1); return Δx.値\u2028* 2; }
    """
    cases_give(text.replace("\n", "\r\n"), names=lambda x: 2 * x + 2)


@translating
def test_angle_brackets_are_told_from_comparisons(backend):
    text = """
        fn both(a: bool, b: bool) -> u32 { return u32(a) + 2 * u32(b); }
        fn case_either(x: u32) -> u32 { let n = 3u; return u32(x<n || x>n + 4); }
        fn case_arguments(x: u32) -> u32 { let n = 3u; return both((x<n), x>n); }
        fn case_shift(x: u32) -> u32 { return u32(x<<1u>=8>>1); }
        fn case_closers(x: u32) -> u32 {
            var a: array<vec2<u32>,1<<1>=array<vec2<u32>,(4>>1)>(vec2<u32>(x),vec2<u32,>(1));
            let b: array<array<u32,select(1,2,(3>2))>,1>=array(array(5,6));
            a[0].x>>=1;
            return a[0].x + b[0][1];
        }
        fn case_minuses(x: u32) -> u32 { var n = i32(x)--2; n--; return u32(n); }
    """
    cases_give(
        text,
        either=lambda x: x < 3 or x > 7,
        arguments=lambda x: (x < 3) + 2 * (x > 3),
        shift=lambda x: x >= 2,
        closers=lambda x: x // 2 + 6,
        minuses=lambda x: x + 1,
    )


BOUND = "@group(1) @binding(0) var"
UNSUPPORTED = [
    ("_ = t;", f"{BOUND} t: texture_depth_2d;", "texture_depth_2d"),
    ("_ = t;", f"{BOUND} t: texture_multisampled_2d<f32>;", "texture_multisampled_2d"),
    ("_ = t;", f"{BOUND} t: binding_array<texture_2d<f32>, 2>;", "binding_array"),
    ("_ = t;", f"{BOUND} t: texture_storage_2d<r32uint, atomic>;", "r32uint, atomic"),
    ("x = bufferLength(&b);", f"{BOUND}<storage> b: buffer;", "buffer"),
    ("_ = u;", f"{BOUND}<uniform> u: binding_array<Ball, 2>;", "binding_array"),
    ("x = p;", "var<immediate> p: u32;", "var<immediate>"),
    ("var q: ray_query;", "", "ray_query"),
    ("subgroupBarrier();", "", "subgroupBarrier"),
]


def test_an_unsupported_construct_is_named():
    for body, top, name in UNSUPPORTED:
        message = refusal(shader(body, top), kb.Unsupported)
        assert name in message.splitlines()[0] and marked(message)[0] in (5, 7)
    fixed = shader().replace("@compute", "@compute @subgroup_size(32)")
    assert marked(refusal(fixed, kb.Unsupported)) == (6, "@subgroup_size(32)")


def test_a_uniform_has_its_own_layout_unless_the_shader_says_otherwise():
    text = shader("data[0] = few[1];", f"{BOUND}<uniform> few: array<u32, 2>;")
    assert "Use an array of vec4" in refusal(text)
    data = np.zeros(1, np.uint32)
    with kb.use("cpu"):
        kb.wgsl("requires uniform_buffer_standard_layout;" + text).main[1](data=data, few=[4, 5])
    assert data[0] == 5


def chain(first, following, count):
    return first + " ".join(
        following.replace("@", f"{n + 1}").replace("#", f"{n}") for n in range(count)
    )


TOO_MUCH = {
    "text": (" " * 2_000_000, "", "2,000,000 is the limit"),
    "brackets": (f"x = {'(' * 5000}x{')' * 5000};", "", "more than 127 deep"),
    "prefixes": (f"x = {'~' * 5000}x;", "", "more than 127 deep"),
    "members": (f"x = x{'.x' * 5000};", "", "more than 127 deep"),
    "braces": ("{" * 5000 + "}" * 5000, "", "more than 127 deep"),
    "templates": (f"var a: {'array<' * 5000}u32{', 1>' * 5000};", "", "more than 127 deep"),
    "branches": ("if x > 0 {" * 65 + "x++;" + "}" * 65, "", "more than 64 branches"),
    "calls": ("f999();", chain("fn f0() {}", "fn f@() { f#(); }", 999), "more than 64 branches"),
    "types": ("var a: T99;", chain("alias T0 = u32;", "alias T@ = array<T#, 1>;", 99), "32 deep"),
    "lengths": ("", f"const_assert {'array<u32, ' * 120}1{'>(1)[0]' * 120} > 0;", "nests more"),
    "pointers": (
        "var a: T999;",
        chain("alias T0 = u32;", "alias T@ = ptr<private, T#>;", 999),
        "cannot point to",
    ),
    "value": ("_ = c40;", chain("const c0 = 1;", "const c@ = array(c#, c#);", 40), "65,536 numb"),
    "variable": ("var a: array<array<u32, 2000000000>, 9>;", "", "72,000,000,000 bytes"),
    "digits": (f"x = {'9' * 10_000};", "", "does not fit"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_limit_is_stated(name):
    body, top, words = TOO_MUCH[name]
    assert words in refusal(shader(body, top), (kb.CompileError, kb.Unsupported))


def test_work_that_doubles_with_each_line_is_cut_short(monkeypatch):
    monkeypatch.setattr("kernelbook.frontends.wgsl._scope.MOST_OPERATIONS", 2000)
    for body, top in (
        ("f50();", chain("fn f0() {}", "fn f@() { f#(); f#(); }", 50)),
        ("var s: S25;", chain("struct S0 { a: u32 }", "struct S@ { a: S#, b: S# }", 25)),
        ("_ = array<u32, 9000>();" * 500, ""),
    ):
        assert "over 2,000 operations" in refusal(shader(body, top), kb.Unsupported)


def test_what_is_just_within_the_limits_runs():
    body = "if x > 0 {" * 60 + "x += c999;" + "}" * 60
    body += f"data[0] = {'abs(' * 110}x{')' * 110}{' + x' * 1500} + SQUARES[x];"
    top = chain("const c0 = 0u;", "const c@ = c# + 1;", 999)
    top += f"const SQUARES = array{tuple(n * n for n in range(3000))};".replace("(0,", "(0u,")
    data = np.ones(1, np.uint32)
    with kb.use("cpu"):
        kb.wgsl(shader(body, top)).main[1](data=data)
    assert data[0] == 1501 * 1000 + 1000**2
