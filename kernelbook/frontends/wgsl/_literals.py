"""The numbers that literals spell."""

from __future__ import annotations

import math
import re
from typing import Any

from kernelbook.frontends.wgsl._conversions import literal
from kernelbook.frontends.wgsl._scope import Scope
from kernelbook.frontends.wgsl._terms import Data
from kernelbook.frontends.wgsl._type_names import needs_f16
from kernelbook.frontends.wgsl._types import ABSTRACT_FLOAT, ABSTRACT_INT
from kernelbook.ir._types import BOOL, F16, F32, F64, I32, I64, U32, U64

_INTEGER = re.compile(r"(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)(l?[iu])?")
_HEX = r"0[xX](?:[0-9a-fA-F]+\.?[0-9a-fA-F]*|\.[0-9a-fA-F]+)"
_FLOAT = re.compile(
    rf"({_HEX}(?:[pP][+-]?[0-9]+)|{_HEX}$|(?!0[0-9]+[fhl])[0-9.]+(?:[eE][+-]?[0-9]+)?)(l?f|h)?"
)
_SUFFIXES: dict[Any, Any] = {
    "i": I32,
    "u": U32,
    "li": I64,
    "lu": U64,
    "f": F32,
    "h": F16,
    "lf": F64,
}
_LONGEST_INTEGER = 100


def number_of(ctx: Scope, text: str) -> Data:
    if text in ("true", "false"):
        return Data(BOOL, (text == "true",))
    if whole := _INTEGER.fullmatch(text):
        is_short = text[1:2] in "xX" or len(text) <= _LONGEST_INTEGER
        number = int(whole[1], 0) if is_short else 10**_LONGEST_INTEGER
        return literal(ctx, number, _SUFFIXES.get(whole[2], ABSTRACT_INT))
    real = None if text.isdigit() else _FLOAT.fullmatch(text)
    if real is None:
        fix = "Write it as `10`, `10u`, `0x0a`, `1.5` or `1e3f`, with no zero before other digits."
        ctx.fail(f"`{text[:40]}` is not a number", fix)
    if real[2] == "h":
        needs_f16(ctx)
    try:
        value = float.fromhex(real[1]) if text[1] in "xX" else float(real[1])
    except OverflowError:
        value = math.inf
    return literal(ctx, value, _SUFFIXES.get(real[2], ABSTRACT_FLOAT))
