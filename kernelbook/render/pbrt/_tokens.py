"""Splits a file into words, strings and lists. A list of numbers is converted in bulk."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._file_access import BadFile, contents
from kernelbook.render.pbrt._places import Place, quoted

Numbers = NDArray[np.float64]
Values = Numbers | list[str]

_LARGEST = float(np.finfo(np.float32).max)
_CHUNK = 1 << 20
_TOKEN = re.compile(r'\s*(#.*|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|[\[\]"]|[^\s"\[\]#]+|\Z)')
_AFTER_NUMBERS = re.compile(r'[\[\]"#]')
_SPACE = re.compile(r"\s")
_WORD = re.compile(r"\S+")
_ESCAPES = dict(zip("bfnrt\\'\"", "\b\f\n\r\t\\'\"", strict=True))
_TRUTHS = ("true", "false")


def read_text(path: Path) -> str:
    if not path.stat().st_size:  # Exporters write parts that hold nothing.
        return ""
    text = contents(path).decode("utf-8-sig", "surrogateescape")
    if "\0" in text[:100]:
        raise BadFile(path, "it is not UTF-8 text; if it is UTF-16, save it as UTF-8", 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _number(word: str) -> float:
    """NaN for what is not one, in f32."""
    try:
        number = float(word)
    except ValueError:
        return math.nan
    return number if abs(number) <= _LARGEST and "_" not in word else math.nan


class Tokens:
    """`next` is the token that will be taken next, as written; it is empty at the end."""

    def __init__(self, text: str, file: str, advance: Callable[[int], None]) -> None:
        self._text, self._file, self._advance = text, file, advance
        self._start = self._end = self._counted = self._reported = 0
        self._line = 1
        self.next = ""
        self.take()

    @property
    def place(self) -> Place:
        """Of the next token, or at the end, of the last."""
        return self._place_of(self._start)

    def take(self) -> str:
        taken, self.next = self.next, "#"
        while self.next.startswith("#"):
            match = _TOKEN.match(self._text, self._end)
            assert match
            self.next, self._end = match[1], match.end()
            if self.next:
                self._start = match.start(1)
        if self.next == '"':
            raise self.place.error("this line's last string has no closing quote")
        if not self.next or self._end - self._reported > _CHUNK // 16:
            self._report(self._end)
        return taken

    def expected(self, what: str) -> ValueError:
        if not self.next:
            return self.place.error(f"the file ends where {what} should come; is it cut off?")
        return self.place.error(f"expected {what}, not {quoted(self.next.strip(chr(34)))}")

    def string(self, what: str) -> str:
        if not self.next.startswith('"'):
            raise self.expected(f"{what} in quotes")
        text = self.next[1:-1]
        if "\\" in text:
            text = re.sub(r"\\(.)", self._unescaped, text)
        self.take()
        return text

    def numbers(self, count: int, directive: str) -> Numbers:
        """A directive's arguments, with or without brackets."""
        if self.next != "[":
            return np.array([self._one_number(f"a number for {directive}") for _ in range(count)])
        place, values = self.place, self.values()
        if isinstance(values, list) or len(values) != count:
            raise place.error(f"{directive} takes {count} numbers")
        return values

    def values(self) -> Values:
        """One value, or a list of them. `true` and `false` come as strings."""
        if self.next != "[":
            return [self._text_value()] if self._at_text() else np.array([self._one_number()])
        opening, start = self.place, self._end
        self.take()
        if not self._at_text():
            return self._number_list(start, opening)
        texts = []
        while self._at_text():
            texts.append(self._text_value())
        if self.next != "]":
            raise self.expected(f"the ] of the list from line {opening.line}")
        self.take()
        return texts

    def all_numbers(self) -> Numbers:
        """Of a file that holds nothing else."""
        numbers = []
        while self.next:
            numbers.append(self._one_number())
        return np.array(numbers)

    def _at_text(self) -> bool:
        return self.next.startswith('"') or self.next in _TRUTHS

    def _text_value(self) -> str:
        return self.take() if self.next in _TRUTHS else self.string("a value")

    def _one_number(self, what: str = "a finite number") -> float:
        if math.isnan(number := _number(self.next)):
            raise self.expected(what)
        self.take()
        return number

    def _number_list(self, start: int, opening: Place) -> Numbers:
        text, parts = self._text, [np.zeros(0)]
        while True:
            if not (after := _AFTER_NUMBERS.search(text, start)):
                raise opening.error(
                    "the file ends inside the list that starts here; is it cut off?"
                )
            while start < after.start():
                gap = _SPACE.search(text, start + _CHUNK, after.start())
                end = gap.end() if gap else after.start()
                parts.append(self._converted(start, end))
                self._report(start := end)
            if after[0] == "]":
                self._end = after.end()
                self.take()
                return np.concatenate(parts)
            if after[0] != "#":
                raise self._place_of(start).error(
                    f"expected a number, or the ] of the list from line {opening.line}"
                )
            start = text.find("\n", start) + 1 or len(text)

    def _converted(self, start: int, end: int) -> Numbers:
        chunk = self._text[start:end]
        words = chunk.split()
        try:
            numbers = np.fromiter(map(float, words), np.float64, len(words))
            if "_" not in chunk and (np.abs(numbers) <= _LARGEST).all():
                return numbers
        except ValueError:
            pass
        bad = next(word for word in _WORD.finditer(chunk) if math.isnan(_number(word[0])))
        raise self._place_of(start + bad.start()).error(
            f"expected a finite number or ], not {quoted(bad[0])}"
        )

    def _unescaped(self, match: re.Match[str]) -> str:
        if match[1] not in _ESCAPES:
            raise self.place.error(f"a backslash cannot precede {quoted(match[1])}; use / in paths")
        return _ESCAPES[match[1]]

    def _place_of(self, offset: int) -> Place:
        """Offsets must not fall from one call to the next."""
        self._line += self._text.count("\n", self._counted, offset)
        self._counted = offset
        return Place(self._file, self._line)

    def _report(self, offset: int) -> None:
        if offset > self._reported:
            self._advance(offset - self._reported)
            self._reported = offset
