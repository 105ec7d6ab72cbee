"""Sorts a block of an OBJ file's lines by their keywords, and reads the numbers in them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbook.raytrace._file_access import BadFile
from kernelbook.raytrace._file_text import NEWLINE, SPACE, Integers, Words, parsed
from kernelbook.runtime._recording import outside_the_graph
from kernelbook.runtime._scope import device as find_device
from kernelbook.runtime._scope import entered, own_scope

_KEYWORDS = b"v", b"vt", b"vn", b"f"
"""In the order of the scanner's kinds."""
_CORNER = re.compile(rb"[+-]?\d+(/[+-]?\d+){0,2}")
_COMMENT = re.compile(rb"(?<!\.)#.*")  # Windows prints NaN as 1.#IND.


@dataclass
class Lines:
    """Those of a block that have one keyword."""

    numbers: Integers
    """In the file."""
    counts: Integers
    """Of the words after the keyword."""
    values: NDArray[Any]
    """A real number for each word; for faces, a row of vertex, uv and normal, as far as given."""
    error: Callable[[int, str], BadFile]
    """Of the word with this number."""


class Block:
    """NumPy takes all the lines of a kind at once. It reads any, and explains what is wrong."""

    def __init__(self, text: bytes, first_line: int, path: Path) -> None:
        self._path, self._first_line = path, first_line
        self._index(text)
        if (self._heads[0] == SPACE).any():
            self._index(re.sub(rb"\n +", b"\n", text.lstrip(b" ")))
        self.is_unread = (self._heads[0] != NEWLINE) & (self._heads[0] != ord("#"))

    def _index(self, text: bytes) -> None:
        self._text = text
        self._characters = np.frombuffer(text + b"\n\n", np.uint8).copy()
        self._ends = np.flatnonzero(self._characters[:-2] == NEWLINE) + 1
        self._starts = np.concatenate([[0], self._ends[:-1]])
        self._heads = [self._characters[offset:][self._starts] for offset in range(3)]

    def line(self, row: int) -> bytes:
        return self._text[self._starts[row] : self._ends[row]]

    def take(self, keyword: bytes) -> Lines | None:
        is_taken = self._heads[len(keyword)] <= SPACE
        for head, letter in zip(self._heads, keyword, strict=False):
            is_taken &= head == letter
        rows = np.flatnonzero(is_taken)
        if not len(rows):
            return None
        self.is_unread &= ~is_taken
        for offset in range(len(keyword)):
            self._characters[offset:][self._starts[rows]] = SPACE
        if rows[-1] - rows[0] == len(rows) - 1:
            text = self._characters[self._starts[rows[0]] : self._ends[rows[-1]]].tobytes()
        else:
            text = self._characters[:-2][np.repeat(is_taken, self._ends - self._starts)].tobytes()
        if b"#" in text:
            text = _COMMENT.sub(b"", text)
        if keyword == b"f" and b"/" in text:
            text = text.replace(b"//", b"/0/").replace(b"/ ", b" ").replace(b"/\n", b"\n")
        words = Words(text, rows + self._first_line, self._path)
        values = _corners(words) if keyword == b"f" else words.reals()
        return Lines(words.lines, words.counts, values, words.error)


def _corners(words: Words) -> Integers:
    if b"/" not in words.text:
        return words.integers()[:, None]
    slashes = np.flatnonzero(words.characters == ord("/"))
    fields = np.diff(np.searchsorted(slashes, words.ends), prepend=0) + 1
    numbers = parsed(words.text.replace(b"/", b" "), np.int64, int(fields.sum()))
    width = int(fields.max())
    if numbers is None or width > 3:
        problem = "is not a face's corner, such as 7, 7/2, 7//3 or 7/2/3"
        raise words.error(words.first_unlike(_CORNER), problem)
    table = np.zeros((len(fields), width), np.int64)
    table[np.arange(width) < fields[:, None]] = numbers
    # Such a face is what is left of a file's last line.
    is_odd = np.diff(fields, prepend=0) != 0
    is_odd[(np.cumsum(words.counts) - words.counts)[words.counts > 0]] = False
    if is_odd.any():
        problem = "has not the form of the corner before it; the file is cut off or damaged"
        raise words.error(int(np.argmax(is_odd)), problem)
    return table


class ScannedBlock:
    """A kernel reads it several times as fast. It is of use only if it `is_plain`."""

    def __init__(self, text: bytes, first_line: int, path: Path) -> None:
        from kernelbook.raytrace import _file_obj_scanner as scanner

        self._text, self._first_line, self._path = text, first_line, path
        characters = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(characters == NEWLINE)
        self._starts = np.zeros(len(ends) + 1, np.int32)
        self._starts[1:] = ends + 1
        facts = np.full((3, len(ends)), scanner.UNUSUAL, np.int32)
        self._numbers = np.empty((scanner.MOST_NUMBERS, len(ends)))
        with entered(own_scope(find_device("cpu"))), outside_the_graph():
            scanner.scan_lines[len(ends)](characters, self._starts, facts, self._numbers)
        self._kinds, self._counts, self._fields = facts
        self.is_unread = self._kinds == scanner.STATEMENT
        forms = self._fields[self._kinds == scanner.FACE]
        self.is_plain = self._kinds.max() < scanner.UNUSUAL and (forms == forms[:1]).all()

    def line(self, row: int) -> bytes:
        return self._text[self._starts[row] : self._starts[row + 1]]

    def take(self, keyword: bytes) -> Lines | None:
        rows = np.flatnonzero(self._kinds == _KEYWORDS.index(keyword))
        if not len(rows):
            return None
        chosen = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows
        counts, fields = self._counts[chosen].astype(np.int64), int(self._fields[rows[0]])
        columns = self._numbers[: counts.max() * fields, chosen]
        values: NDArray[Any]
        if counts.min() == counts.max():
            values = np.empty(columns.shape[::-1], np.int64 if keyword == b"f" else np.float64)
            for place, column in enumerate(columns):  # Faster than a transposing copy.
                values[:, place] = column
        else:
            values = columns.T[np.arange(len(columns)) < fields * counts[:, None]]
        if keyword == b"f":
            values = values.astype(np.int64, copy=False).reshape(-1, fields)
        else:
            values = values.ravel()
        return Lines(rows + self._first_line, counts, values, partial(self._error, keyword))

    def _error(self, keyword: bytes, word: int, problem: str) -> BadFile:
        lines = Block(self._text, self._first_line, self._path).take(keyword)
        assert lines is not None
        return lines.error(word, problem)
