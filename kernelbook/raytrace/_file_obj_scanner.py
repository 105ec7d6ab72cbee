"""Reads the plain lines of an OBJ file in the kernel language, a thread for each.

It finds no errors: what it does not expect, it leaves to NumPy's reader. The text ends with a
newline, which no cursor passes.
"""

from __future__ import annotations

from typing import Any

from kernelbook.lang import f64, i32, index, u8, u32
from kernelbook.lang._struct import struct
from kernelbook.lang._types import ArrayAnnotation as Array
from kernelbook.runtime._python_kernel import kernel

__trusted__ = True

VERTEX, UV, NORMAL, FACE, STATEMENT, NOTHING, UNUSUAL = range(7)
KIND, WORDS, FIELDS = range(3)
"""The rows of `facts`. A word such as 7//3 has three fields, of which the second is 0."""
MOST_NUMBERS = 24
_MOST_DIGITS, _MOST_WHOLE_DIGITS, _MOST_EXPONENT = 40, 15, 60
_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _SLASH, _ZERO = b"\n #+-./0"
_E, _F, _N, _T, _V = b"efntv"
_LOWER_CASE = 32


@struct
class _Cursor:
    place: i32
    letter: i32
    is_plain: bool = True

    def advance(self, text: Any) -> None:
        self.place += 1
        self.letter = i32(text[self.place])

    def takes(self, text: Any, letter: Any) -> Any:
        is_there = self.letter == letter
        if is_there:
            self.advance(text)
        return is_there

    def skip_spaces(self, text: Any) -> None:
        while self.letter == _SPACE:
            self.advance(text)

    def is_at_the_end(self) -> Any:
        return (self.letter == _NEWLINE) | (self.letter == _HASH)

    def takes_a_minus(self, text: Any) -> Any:
        is_minus = self.letter == _MINUS
        if is_minus | (self.letter == _PLUS):
            self.advance(text)
        return is_minus

    def digits(self, text: Any, earlier: f64) -> Any:
        """Their value when they follow the `earlier` ones, 10 to their count, and that count."""
        value, power, count = earlier, f64(1), 0
        while (u32(self.letter - _ZERO) < 10) & (count < _MOST_DIGITS):
            value, power, count = value * 10 + f64(self.letter - _ZERO), power * 10, count + 1
            self.advance(text)
        return value, power, count

    def number(self, text: Any, is_whole: Any) -> Any:
        """Rounded as by Python up to 15 digits, and beyond them far more finely than an f32."""
        is_negative = self.takes_a_minus(text)
        value, _, count = self.digits(text, f64(0))
        if is_whole:
            self.is_plain &= count <= _MOST_WHOLE_DIGITS
        else:
            divisor = f64(1)
            if self.takes(text, _POINT):
                value, divisor, more = self.digits(text, value)
                count += more
            if self.letter | _LOWER_CASE == _E:
                self.advance(text)
                is_small = self.takes_a_minus(text)
                exponent, _, length = self.digits(text, f64(0))
                self.is_plain &= (length > 0) & (exponent <= _MOST_EXPONENT)
                for _step in range(i32(min(exponent, _MOST_EXPONENT))):
                    value, divisor = (value, divisor * 10) if is_small else (value * 10, divisor)
            value /= divisor
        self.is_plain &= (count > 0) & (count < _MOST_DIGITS)
        return -value if is_negative else value

    def kind_of_line(self, text: Any) -> Any:
        self.skip_spaces(text)
        kind = NOTHING if self.is_at_the_end() else STATEMENT
        first = self.letter
        if (first == _V) | (first == _F):
            self.advance(text)
            kind = VERTEX if first == _V else FACE
            if (first == _V) & ((self.letter == _T) | (self.letter == _N)):
                kind = UV if self.letter == _T else NORMAL
                self.advance(text)
            kind = kind if self.letter <= _SPACE else STATEMENT
        return kind


@kernel
def scan_lines(
    text: Array[u8], starts: Array[i32], facts: Array[i32, 2], numbers: Array[f64, 2]
) -> None:
    """A line has a column of `facts`, and one of `numbers`."""
    line = index()
    cursor = _Cursor(starts[line], i32(text[starts[line]]))
    kind = cursor.kind_of_line(text)
    count = words = fields = 0
    if kind <= FACE:
        cursor.skip_spaces(text)
        while cursor.is_plain & ~cursor.is_at_the_end():
            numbers[count, line] = cursor.number(text, kind == FACE)
            count += 1
            if kind == FACE and cursor.takes(text, _SLASH):
                if cursor.takes(text, _SLASH):
                    numbers[count, line] = 0
                    count += 1
                cursor.is_plain &= ~cursor.is_at_the_end()
            else:
                words, fields = words + 1, count if words == 0 else fields
                cursor.is_plain &= (cursor.letter == _SPACE) | (cursor.letter == _NEWLINE)
                cursor.is_plain &= (count == words * fields) & (fields <= 3)
                cursor.skip_spaces(text)
            cursor.is_plain &= count <= MOST_NUMBERS - 2
        cursor.is_plain &= words > 0
    facts[KIND, line] = kind if cursor.is_plain else UNUSUAL
    facts[WORDS, line], facts[FIELDS, line] = words, fields
