"""Numbers from lines of text, a block at a time, with the line of any that is wrong."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._file_access import BadFile
from kernelbook.raytrace._progress import progress_bar

Integers = NDArray[np.int64]
NEWLINE, SPACE = b"\n "
BYTE_ORDER_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_BLOCK = 1 << 18
"""Small enough for a block's arrays to stay in the processor's cache."""
_INTEGER = re.compile(rb"[+-]?\d+")
_REAL = re.compile(rb"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_EXACT_DIGITS = 15
_POWERS_OF_TEN = 10.0 ** np.arange(_EXACT_DIGITS + 1)


def plain_text(data: bytes, path: Path, kind: str) -> bytes:
    """Without a byte order mark or tabs, and with each line ending in one newline."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0\x1a")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (binary := data.find(b"\0")) >= 0:
        raise BadFile(path, f"this is binary data, not {kind}", line_at(data, binary))
    data = data.replace(b"\t", b" ")
    return data if data.endswith(b"\n") else data + b"\n"


def line_at(text: bytes, offset: int) -> int:
    return text.count(b"\n", 0, offset) + 1


def decoded(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("cp1252", "replace")


def quoted(text: bytes) -> str:
    text = text.strip()
    return repr(decoded(text[:60]) + "…" * (len(text) > 60))


def blocks(text: bytes, path: Path, ending: bytes = b"\n", together: int = 1) -> Iterator[bytes]:
    """Pieces that stop after `ending`. Between them, progress shows and an interrupt gets in."""
    start = 0
    with progress_bar(len(text), path.name, "B") as bar:
        while start < len(text):
            found = text.find(ending, start + together * _BLOCK)
            end = len(text) if found < 0 else found + len(ending)
            yield text[start:end]
            bar.advance(end - start)
            start = end


def ranges(starts: Integers, counts: Integers) -> Integers:
    """`range(start, start + count)` of each pair, joined."""
    offsets = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    joined: Integers = offsets + np.arange(len(offsets))
    return joined


class Words:
    """Those of whole lines of `text`, which are the lines `lines` of a file."""

    def __init__(self, text: bytes, lines: Integers, path: Path) -> None:
        self.text, self.lines, self._path = b" " + text, lines, path
        self.characters = np.frombuffer(self.text, np.uint8)
        is_ink = self.characters > SPACE
        edges = np.flatnonzero(is_ink[1:] != is_ink[:-1]) + 1
        self.starts, self.ends = edges[::2], edges[1::2]
        self._passed = self._passed_by(np.flatnonzero(self.characters == NEWLINE))
        self.counts: Integers = np.diff(self._passed, prepend=0)
        """Of the words in each line."""

    def __len__(self) -> int:
        return len(self.starts)

    def error(self, word: int, problem: str) -> BadFile:
        text = quoted(self.text[self.starts[word] : self.ends[word]])
        line = self.lines[np.searchsorted(self._passed, word, "right")]
        return BadFile(self._path, f"{text} {problem}", line)

    def first_unlike(self, pattern: re.Pattern[bytes]) -> int:
        spans = enumerate(zip(self.starts.tolist(), self.ends.tolist(), strict=True))
        return next((word for word, span in spans if not pattern.fullmatch(self.text, *span)), 0)

    def integers(self) -> Integers:
        numbers = parsed(self.text, np.int64, len(self))
        if numbers is None:
            raise self.error(self.first_unlike(_INTEGER), "is not a whole number")
        return numbers

    def reals(self) -> NDArray[np.float64]:
        numbers = self._fixed_point()
        if numbers is None:
            numbers = parsed(self.text, np.float64, len(self))
        if numbers is None:
            word = self.first_unlike(_REAL)
            has_comma = b"," in self.text[self.starts[word] : self.ends[word]]
            fix = "; write decimal points, and spaces between numbers" if has_comma else ""
            raise self.error(word, f"is not a number{fix}")
        return numbers

    def _passed_by(self, line_ends: Integers) -> Integers:
        """How many words there are up to each line's end."""
        each = len(self) // max(len(line_ends), 1)
        if each and each * len(line_ends) == len(self):
            firsts, lasts = self.starts[each::each], self.starts[each - 1 :: each]
            if (lasts < line_ends).all() and (firsts > line_ends[:-1]).all():
                return np.arange(each, len(self) + 1, each)
        return np.searchsorted(self.starts, line_ends)

    def _fixed_point(self) -> NDArray[np.float64] | None:
        """NumPy reads integers five times as fast, and the quotient is rounded just the same."""
        points = np.flatnonzero(self.characters == ord("."))
        if len(points) != len(self) or self.characters.max() > ord("9"):
            return None
        is_plain = (self.starts <= points) & (points < self.ends)
        is_plain &= self.characters[points + 1] >= ord("0")
        if not (is_plain & (self.ends - self.starts <= _EXACT_DIGITS + 1)).all():
            return None
        digits = parsed(self.text.replace(b".", b""), np.int64, len(self))
        return None if digits is None else digits / _POWERS_OF_TEN[self.ends - points - 1]


def parsed(text: bytes, dtype: Any, count: int) -> NDArray[Any] | None:
    """None unless the text is exactly `count` numbers."""
    try:
        # Before NumPy 2.3, rubbish only ends the reading; then the final 0 goes missing.
        numbers = np.fromstring(text + b" 0", dtype, sep=" ")
    except (ValueError, DeprecationWarning):
        return None
    return numbers[:-1] if len(numbers) == count + 1 else None
