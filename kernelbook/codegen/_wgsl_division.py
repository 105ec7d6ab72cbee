"""64-bit division without `/` and `%`, whose guards naga writes in a way that Metal rejects."""

from __future__ import annotations

from kernelbook.ir._types import I64, U64

_UNSIGNED = """fn kb_quot_u64(a: u64, b: u64) -> u64 {
    if (b == 0lu) { return a; }
    if (((a | b) >> 32u) == 0lu) { return u64(u32(a) / u32(b)); }
    var rest = a;
    var quotient = 0lu;
    for (var left = 64u; left > 0u; left -= 1u) {
        let place = left - 1u;
        if ((rest >> place) >= b) { rest -= b << place; quotient |= 1lu << place; }
    }
    return quotient;
}"""
_SIGNED = """fn kb_quot_i64(a: i64, b: i64) -> i64 {
    var sizes = vec2(bitcast<u64>(a), bitcast<u64>(b));
    if (a < 0li) { sizes.x = 0lu - sizes.x; }
    if (b < 0li) { sizes.y = 0lu - sizes.y; }
    var quotient = kb_quot_u64(sizes.x, sizes.y);
    if ((a < 0li) != (b < 0li)) { quotient = 0lu - quotient; }
    return bitcast<i64>(quotient);
}"""
QUOTIENTS = {U64: [_UNSIGNED], I64: [_UNSIGNED, _SIGNED]}
"""The definitions that `kb_quot_<type>` needs."""
