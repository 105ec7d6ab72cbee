"""Operations as lines of Python.

`evaluate` gives every meaning. The lines here only take the common cases without calling it.
"""

from __future__ import annotations

import math
import struct
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from kernelbook.ir._ops import CONVERSIONS, evaluate, wrap
from kernelbook.ir._types import BOOL, F16, F32, F64, Scalar

_DOUBLE, _DOUBLE_BITS = struct.Struct("<d"), struct.Struct("<Q")
_FRACTION_BITS = {F16: 10, F32: 23, F64: 52}
_CODECS = {scalar: struct.Struct(f"<{scalar.dtype.char}") for scalar in _FRACTION_BITS}

# Their results are always values of the result's type.
_CLOSED = {
    "select": "{1} if {0} else {2}",
    "and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}",
    "eq": "{0} == {1}", "ne": "{0} != {1}", "lt": "{0} < {1}", "le": "{0} <= {1}",
    "in_range": "0 <= {0} < {1}", "isnan": "{0} != {0}",
    "min": "{1} if {1} < {0} or {0} != {0} else {0}",
    "max": "{1} if {1} > {0} or {0} != {0} else {0}",
}  # fmt: skip
# Their results may have to be wrapped or rounded.
_OPEN = {
    "add": "{0} + {1}", "sub": "{0} - {1}", "mul": "{0} * {1}", "neg": "-{0}", "abs": "abs({0})",
}  # fmt: skip
_OF_INTEGERS = {
    **_OPEN,
    **{f"{op}_exact": _OPEN[op] for op in ("add", "sub", "mul")},
    **dict.fromkeys(("cast", "widen_index", "bitcast"), "{0}"),
    **dict.fromkeys(("shl", "shift_left"), "{0} << {1} if 0 <= {1} < {bits} else {exact}"),
    **dict.fromkeys(("shr", "shift_right"), "{0} >> {1} if 0 <= {1} < {bits} else {exact}"),
    "not": "~{0}",
    "floordiv": "{0} // {1} if {1} else {exact}",
    "mod": "{0} % {1} if {1} else {exact}",
}
_OF_FLOATS = {
    **_OPEN,
    "div": "{0} / {1} if {1} else {exact}",
    "sqrt": "sqrt({0}) if {0} >= 0 else {exact}",
}


def helpers() -> dict[str, Any]:
    """The names that `spell` uses. Storing into `single` is the quickest way to round."""
    return {"sqrt": math.sqrt, "single": array("f", [0])}


def spell(
    target: str,
    op: str,
    result: Scalar,
    operand: Scalar,
    args: Sequence[str],
    name: Callable[[object], str],
) -> list[str]:
    """Lines that compute into `target`. `name` makes an object visible to them."""
    if op in _CLOSED:
        return [f"{target} = {_CLOSED[op].format(*args)}"]
    if op == "not" and operand is BOOL:
        return [f"{target} = not {args[0]}"]
    exact = f"{name(_meaning(op, result, operand))}({', '.join(args)})"
    if result.is_integer and operand.is_integer and op in _OF_INTEGERS:
        mask, low = result.max - result.min, result.min
        return [
            f"{target} = {_OF_INTEGERS[op].format(*args, bits=result.bits, exact=exact)}",
            f"if not {low} <= {target} <= {result.max}: "
            f"{target} = ({target} - {low} & {mask}) + {low}",
        ]
    if result in (F32, F64):
        quick = exact
        if op in _OF_FLOATS:
            quick = _OF_FLOATS[op].format(*args, exact=exact)
        elif op == "cast" and (operand.is_float or operand.bits <= 32):
            quick = f"float({args[0]})"
        if result is F32 and quick is not exact:
            return [f"single[0] = {quick}", f"{target} = single[0]"]
        return [f"{target} = {quick}"]
    return [f"{target} = {exact}"]


def _meaning(op: str, result: Scalar, operand: Scalar) -> Callable[..., Any]:
    if op == "bitcast":
        return lambda number: from_bits(result, to_bits(operand, number))
    if op in CONVERSIONS and operand.is_float and result.is_integer:
        low, high = result.min, result.max
        return lambda x: int(x) if low <= x <= high else evaluate(op, result, operand, (x,))
    return lambda *args: evaluate(op, result, operand, args)


def from_bits(scalar: Scalar, bits: int) -> Any:
    """A NaN is widened by hand, as the processor would make a signalling one quiet."""
    if not scalar.is_float:
        return wrap(scalar, bits)
    (number,) = _CODECS[scalar].unpack(bits.to_bytes(scalar.size, "little"))
    if number == number:
        return number
    width = _FRACTION_BITS[scalar]
    sign, payload = bits >> scalar.bits - 1, bits & (1 << width) - 1
    return _DOUBLE.unpack(_DOUBLE_BITS.pack(sign << 63 | 0x7FF << 52 | payload << 52 - width))[0]


def to_bits(scalar: Scalar, number: Any) -> int:
    if not scalar.is_float:
        return int(number) & (1 << scalar.bits) - 1
    if number == number:
        return int.from_bytes(_CODECS[scalar].pack(number), "little")
    bits: int = _DOUBLE_BITS.unpack(_DOUBLE.pack(number))[0]
    width = _FRACTION_BITS[scalar]
    payload = (bits & (1 << 52) - 1) >> 52 - width or 1 << width - 1
    exponent = (1 << scalar.bits - 1) - (1 << width)
    return bits >> 63 << scalar.bits - 1 | exponent | payload
