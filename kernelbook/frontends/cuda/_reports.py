"""Words the records that `reports.h` writes."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterator, Sequence

from kernelbook.frontends.cuda._text import Text
from kernelbook.ir import _mailbox as mailbox
from kernelbook.ir._nodes import Number, Site
from kernelbook.ir._source import Span
from kernelbook.ir._types import U32

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?([hlzjtL]*)(.?)", re.DOTALL)
_BITS = {"": 32, "hh": 8, "h": 16, "l": 8 * struct.calcsize("l")}
_WIDEST = 1000
_CUT = " [cut short: one printf holds about 450 bytes]\n"


def sites_of(text: Text) -> list[Site]:
    """`printf`, an assertion in a header, and one on each line of the text."""
    lines = enumerate(text.source.lines, 1)
    spans = [Span(text.source, n, len(line) - len(line.lstrip(" \t"))) for n, line in lines]
    return [
        Site("print", None, printed, (U32,) * mailbox.MOST_VALUE_WORDS),
        Site("fault", None, lambda _: "an assertion failed in a header"),
        *(Site("fault", span, lambda _: "assertion failed") for span in spans),
    ]


def printed(words: Sequence[Number]) -> str:
    count = min(int(words[0]), len(words) // 2 - 1)  # A stray store may have changed it.
    record = struct.pack(f"={len(words) - 1}I", *words[1:])
    values = iter(struct.unpack_from(f"={count}Q", record))
    *whole, rest = record[8 * count :].decode("latin-1").split("\0")
    is_cut = not whole

    def strings() -> Iterator[str]:
        nonlocal is_cut
        yield from whole[1:]
        is_cut = True
        yield rest if whole else ""
        while True:
            yield ""

    texts = strings()
    line = _CONVERSION.sub(lambda each: _converted(each, values, texts), [*whole, rest][0])
    line = line.encode("latin-1").decode(errors="replace")
    return line.rstrip("\n") + _CUT if is_cut else line


def _converted(conversion: re.Match[str], values: Iterator[int], strings: Iterator[str]) -> str:
    """As C does it. What has no value, or no meaning, stays as it was written."""
    flags, *sizes, length, kind = conversion.groups()
    if kind == "%":
        return "%"
    width, precision = (
        _signed(next(values, 0), 32) if size == "*" else -1 if size is None else int(size or 0)
        for size in sizes
    )
    flags += "-" * (width < 0)
    width, precision = min(abs(width), _WIDEST), min(precision, _WIDEST)
    if (value := next(values, None)) is None or not kind or kind not in "diuoxXpcsfFeEgGaA":
        return conversion[0]
    sign, fills = "+" if "+" in flags else " " * (" " in flags), "0" in flags
    if kind in "cs":
        sign, fills, body = "", False, next(strings) if kind == "s" else chr(value & 255)
    elif kind == "p":
        sign, body = "", hex(value) if value else "(nil)"
    elif kind in "diuoxX":
        bits, fills = _BITS.get(length, 64), fills and precision < 0
        value = _signed(value, bits) if kind in "di" else value % (1 << bits)
        sign = "-" if value < 0 else sign * (kind in "di")
        body = format(abs(value), kind if kind in "oxX" else "d") if value or precision else ""
        body = body.zfill(precision)
        if "#" in flags and kind in "xX" and value:
            sign = f"0{kind}"
        elif "#" in flags and kind == "o" and not body.startswith("0"):
            body = f"0{body}"
    else:
        number = struct.unpack("d", struct.pack("Q", value))[0]
        sign, fills = "-" if value >> 63 else sign, fills and math.isfinite(number)
        body = _real(abs(number), "#" * ("#" in flags), precision, kind)
    if "-" in flags:
        return (sign + body).ljust(width)
    return sign + body.rjust(width - len(sign), "0") if fills else (sign + body).rjust(width)


def _real(number: float, flag: str, precision: int, kind: str) -> str:
    if kind not in "aA":
        return format(number, f"{flag}.{6 if precision < 0 else precision}{kind}")
    digits = re.sub(r"\.?0*p", "p", number.hex())
    return digits.upper() if kind == "A" else digits


def _signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
