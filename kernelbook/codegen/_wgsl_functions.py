"""The float functions that WGSL lacks, or leaves undefined where Python defines them.

They test bits, not values: drivers may assume that no NaN or infinity exists.
"""

from __future__ import annotations

from kernelbook.ir._ops import OPS
from kernelbook.ir._types import F32, F64, Scalar

FLOAT_FUNCTIONS: dict[tuple[str, Scalar], list[str]] = {}
"""For an operation and a type, the definitions that `kb_<op>_<type>` needs, ending with its own."""


def _define(
    op: str, body: str, parameters: str = "x", needs: str = "", scalar: Scalar = F32
) -> None:
    head = ", ".join(f"{name}: {scalar}" for name in parameters)
    result = "bool" if OPS[op].compares else scalar
    lines = "".join(f"    {line.strip()}\n" for line in body.strip().splitlines())
    before = [text for other in needs.split() for text in FLOAT_FUNCTIONS[other, scalar]]
    FLOAT_FUNCTIONS[op, scalar] = [
        *before,
        f"fn kb_{op}_{scalar}({head}) -> {result} {{\n{lines}}}",
    ]


for _scalar, _sign, _infinity in (
    (F32, "0x80000000u", "0x7f800000u"),
    (F64, "0x8000000000000000lu", "0x7ff0000000000000lu"),
):
    _x, _y = (f"bitcast<{_scalar.unsigned}>({name})" for name in "xy")
    _define("isnan", f"return ({_x} & ~{_sign}) > {_infinity};", scalar=_scalar)
    _define("isinf", f"return ({_x} & ~{_sign}) == {_infinity};", scalar=_scalar)
    _copied = f"return bitcast<{_scalar}>(({_x} & ~{_sign}) | ({_y} & {_sign}));"
    _define("copysign", _copied, "xy", scalar=_scalar)
    _define("ne", "return !(x == y);", "xy", scalar=_scalar)

# On some processors, Mesa rounds a double's halves towards zero.
_define(
    "rint",
    """let below = floor(x);
    let is_odd = floor(below * 0.5) * 2.0 != below;
    let up = x - below > 0.5 || (x - below == 0.5 && is_odd);
    return kb_copysign_f64(select(below, below + 1.0, up), x);""",
    needs="copysign",
    scalar=F64,
)
_define("log10", "return log2(x) * 0.30102999566;")
_define("tanh", "return select(tanh(clamp(x, -10.0, 10.0)), x, abs(x) < 0.0005);")
_define(
    "atan2",
    """let on_axis = kb_copysign_f32(f32(bitcast<i32>(y) < 0) * 3.14159265, x);
    if (y == 0.0 && x == 0.0) { return on_axis; }
    return atan2(x, y);""",
    "xy",
    "copysign",
)
_define(
    "pow",
    """if (y == 0.0 || x == 1.0) { return 1.0; }
    var size = pow(abs(x), y);
    if (x == 0.0) { size = bitcast<f32>(select(0u, 0x7f800000u, y < 0.0)); }
    if (x < 0.0 && y != floor(y)) { return bitcast<f32>(bitcast<u32>(y) | 0x7fc00000u); }
    return select(size, kb_copysign_f32(size, x), fract(y * 0.5) == 0.5);""",
    "xy",
    "copysign",
)
