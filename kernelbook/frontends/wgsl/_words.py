"""The words that no declaration may take, and what to write for those from other languages."""

from __future__ import annotations

_KEYWORDS = """
    alias break case const const_assert continue continuing default diagnostic discard else enable
    false fn for if let loop override requires return struct switch true var while
"""
_RESERVED = """
    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become
    cast catch class co_await co_return co_yield coherent column_major common compile
    compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete
    demote demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough
    filter final finally friend from fxgroup get goto groupshared highp impl implements import
    inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent
    noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
    precise precision premerge priv protected pub public readonly ref regardless register
    reinterpret_cast require resource restrict self set shared sizeof smooth snorm static
    static_assert static_cast std subroutine super target template this thread_local throw trait try
    type typedef typeid typename typeof union unless unorm unsafe unsized use using varying virtual
    volatile wgsl where with writeonly yield
"""
KEYWORDS = frozenset(_KEYWORDS.split())
TAKEN = KEYWORDS | frozenset(_RESERVED.split())

_ATTRIBUTES = {
    (0, 0): "compute fragment vertex invariant must_use",
    (1, 1): "align binding blend_src group id location size subgroup_size",
    (1, 2): "builtin interpolate",
    (2, 2): "diagnostic",
    (1, 3): "workgroup_size",
    (0, 1): "early_depth_test",
}
ATTRIBUTES = {name: counts for counts, names in _ATTRIBUTES.items() for name in names.split()}
"""With the fewest and the most arguments."""
TAKES_WORDS = ("builtin", "interpolate", "diagnostic", "early_depth_test")
"""The attributes whose arguments name no declaration."""

EXTENSIONS = (
    "f16", "subgroups", "clip_distances", "dual_source_blending", "primitive_index",
    "subgroup_size_control",
)  # fmt: skip

INSTEAD = {
    "#": "WGSL has no preprocessor. Use `const`, and paste in what is included.",
    "?": "Write `select(if_false, if_true, condition)`.",
    "[": "An attribute is written as `@group(0)`, and an array as `array(1, 2)`.",
    "++": "`++` is a statement of its own, after its variable: `i++;`.",
    "--": "`--` is a statement of its own, after its variable: `i--;`.",
    "type": "Write `alias Name = …;`.",
    "let": "Outside a function, write `const`.",
    "do": "Write `loop { … continuing { break if done; } }`.",
}
