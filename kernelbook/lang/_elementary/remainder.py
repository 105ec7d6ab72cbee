"""C's fmod, which is exact: long division with digits that even an f32 holds."""

import math
from typing import Any

from kernelbook.lang._builtins import copysign, fma, isinf, isnan, trunc
from kernelbook.lang._types import f32, f64

_BASE = 2.0**22
_INVERSE_BASE = 2.0**-22


def _one_digit(a: Any, b: Any) -> Any:
    """a modulo b, for a quotient up to the base. A GPU's division may err either way."""
    rest = fma(-trunc(a / b), b, a)
    return rest + b if rest < 0.0 else (rest - b if rest >= b else rest)


def _fmod(x: Any, y: Any) -> Any:
    a = abs(x)
    b = abs(y)
    # Bits are tested and nothing overflows, as under fast math the loops might otherwise not end.
    defined = not (isinf(x) | isnan(x) | isnan(y)) and b > 0.0
    if defined and not isinf(y) and a * _INVERSE_BASE > b:
        step = b
        while a * _INVERSE_BASE > step:
            step *= _BASE
        while step > b:
            a = _one_digit(a, step)
            step *= _INVERSE_BASE
    rest = a if isinf(y) | (a < b) else _one_digit(a, b)
    return copysign(rest, x) if defined else math.nan


def fmod_f32(x: f32, y: f32) -> f32:
    return _fmod(x, y)


def fmod_f64(x: f64, y: f64) -> f64:
    return _fmod(x, y)
