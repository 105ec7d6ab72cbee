"""A profile as CSV: a table of its events, with the whole record spread over the last column.

Spreadsheets round numbers and lose characters, so the profile is loaded from the record. The table
is checked against it, so that an edit is never passed over in silence.
"""

from __future__ import annotations

import csv
import functools
import re
import reprlib
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, TextIO

from kernelbook.profiler import _file_cells as cells
from kernelbook.profiler import _file_record as record
from kernelbook.profiler._data import COLUMNS, KINDS, Event, ProfileData
from kernelbook.profiler._file_record import BadFile

MARK = re.compile(r"kernelbook[-_ ]?v(\d{1,9})[-_ ]?record", re.IGNORECASE)
"""In the heading of each column that holds the record."""
_PART = re.compile(r"p(\d{1,9})of(\d{1,9})_([0-9a-f]*)_([0-9a-f]{4})", re.ASCII)
_PART_BYTES = 15_000
"""Twice as many digits fit into a cell of Excel's."""
_SAVE_AGAIN = "Use the file as it was saved, or read this one as a table with pandas.read_csv"


class _Row(NamedTuple):
    line: int
    part: int
    cells: tuple[str, ...]
    """In the order of `COLUMNS`."""


def write(data: ProfileData, file: TextIO) -> None:
    text = record.to_json(data).encode()
    packed = zlib.compress(text, 3)
    if len(text) > _most_unpacked(packed):
        packed = zlib.compress(text, 0)
    rows = max(len(data.events), 1)
    width = -(-len(packed) // (rows * _PART_BYTES))
    size = -(-len(packed) // (rows * width))
    parts = [
        _part(index + 1, rows * width, packed[index * size : (index + 1) * size])
        for index in range(rows * width)
    ]
    headings = [f"kernelbook_v{record.VERSION}_record_{index + 1}" for index in range(width)]
    if not data.events:
        # A row would be taken for an event.
        headings = [f"{heading}_{part}" for heading, part in zip(headings, parts, strict=True)]
    file.write(",".join([*COLUMNS, "thread", *headings]) + "\n")
    text_cell = functools.cache(lambda text: _quoted(cells.text_cell(text)))
    for index, event in enumerate(data.events):
        row = (*_cells(event, text_cell), text_cell(event.thread), *parts[index::rows])
        file.write(",".join(row) + "\n")


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if re.search('[,;"\t\n]', cell) else cell


def _cells(event: Event, text_cell: Callable[[str], str]) -> tuple[str, ...]:
    return (
        text_cell(event.name),
        text_cell(event.kind),
        text_cell(event.device),
        str(event.stream),
        str(event.rank),
        cells.time_cell(event.start_us),
        cells.time_cell(event.duration_us),
        text_cell(event.clock),
        str(event.bytes),
        "x".join(map(str, event.grid)),
        text_cell(event.cell),
        str(event.line),
    )


def _part(number: int, count: int, content: bytes) -> str:
    cell = f"p{number}of{count}_{content.hex()}"
    return f"{cell}_{_checksum(cell)}"


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()) & 0xFFFF:04x}"


def _most_unpacked(packed: bytes) -> int:
    """So that a small file cannot fill the memory."""
    return 2**24 + 100 * len(packed)


def read(file: TextIO) -> ProfileData:
    table = _table(file)
    line, headings = next(table)
    places, holders = _columns(headings, line)
    parts = _Parts()
    for holder in holders:
        if found := _PART.search(re.sub("[- ]", "_", headings[holder].lower())):
            parts.add(found[0], line)
    rows, pick = [], itemgetter(*places)
    for line, row in table:
        row += [""] * (len(headings) - len(row))
        # Blank rows, totals, remarks and repeated headings are no events.
        if row[places[1]].strip().lower() in KINDS or _PART.match(row[holders[0]]):
            numbers = [parts.add(row[holder], line) for holder in holders]
            rows.append(_Row(line, numbers[0], pick(row)))
    data = record.from_record(record.parse_json(parts.unpacked(line)))
    _check(rows, data.events)
    return data


def _table(file: TextIO) -> Iterator[tuple[int, list[str]]]:
    """The headings and each row below them, with the line on which it starts."""
    line, text, separator = _find_headings(file)
    reader = csv.reader(chain([text], file), delimiter=separator, skipinitialspace=True)
    above = line - 1
    try:
        for row in reader:
            if row and not any(row[1:]) and row[0].count(separator) >= len(COLUMNS):
                # The spreadsheet expected another separator, and kept the row in one cell.
                row = next(csv.reader([row[0]], delimiter=separator))
            yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise BadFile(f"a quote is not closed, or the file is damaged ({error})", line) from None


def _find_headings(file: TextIO) -> tuple[int, str, str]:
    for line, text in enumerate(file, 1):
        separator = max(",;\t|", key=text.count)
        if MARK.search(text) and text.count(separator) >= 3:
            return line, text.lstrip("\ufeff"), separator
    raise BadFile("it has no row of headings with columns between commas, semicolons or tabs", 1)


def _columns(headings: list[str], line: int) -> tuple[list[int], list[int]]:
    """The places of `COLUMNS`, and those of the record."""
    marks = {place: mark for place, text in enumerate(headings) if (mark := MARK.search(text))}
    for mark in marks.values():
        record.check_version(int(mark[1]), line)
    names = [re.sub("[^a-z0-9]", "", text.lower()) for text in headings]
    missing = [column for column in COLUMNS if column.replace("_", "") not in names]
    if missing or not marks:
        raise BadFile(
            f"it lacks the column {(missing or ['of the record'])[0]}. {_SAVE_AGAIN}", line
        )
    return [names.index(column.replace("_", "")) for column in COLUMNS], list(marks)


class _Parts:
    """Gathers the record from rows in any order."""

    def __init__(self) -> None:
        self._count = 0
        self._digits: dict[int, str] = {}

    def add(self, cell: str, line: int) -> int:
        cell = cell.strip().lower()
        found = _PART.fullmatch(cell)
        if not found or found[4] != _checksum(cell[:-5]):
            raise BadFile(
                f"this row is cut off, was added, or has a changed record cell "
                f"({reprlib.repr(cell)}). {_SAVE_AGAIN}",
                line,
            )
        number, count = int(found[1]), int(found[2])
        self._count = self._count or count
        if number in self._digits or count != self._count or not 0 < number <= count:
            raise BadFile(f"this row is a copy, or is from another profile. {_SAVE_AGAIN}", line)
        self._digits[number] = found[3]
        return number

    def unpacked(self, last_line: int) -> bytes:
        if not self._digits or len(self._digits) < self._count:
            share = f"{len(self._digits):,} of {self._count:,} parts" if self._count else "none"
            raise BadFile(
                f"it ends here with {share} of its record, so it is cut off, or rows or columns "
                f"were deleted. {_SAVE_AGAIN}",
                last_line,
            )
        unpacker = zlib.decompressobj()
        try:
            packed = bytes.fromhex("".join(digits for _, digits in sorted(self._digits.items())))
            text = unpacker.decompress(packed, _most_unpacked(packed))
        except (ValueError, zlib.error):
            text = b""
        if not text or not unpacker.eof:
            raise BadFile(f"its record is damaged, or mixes several profiles. {_SAVE_AGAIN}")
        return text


def _check(rows: list[_Row], events: list[Event]) -> None:
    if len(rows) != len(events):
        raise BadFile(f"it has {len(rows):,} rows for {len(events):,} events. {_SAVE_AGAIN}")
    text_cell = functools.cache(cells.text_cell)
    shows = functools.lru_cache(4096)(_shows)
    for row in rows:
        event = events[(row.part - 1) % len(events)]
        written = _cells(event, text_cell)
        if written == row.cells:
            continue
        for column, seen, cell, value in zip(COLUMNS, row.cells, written, event, strict=False):
            if seen != cell and not shows(seen, cell, value):
                raise BadFile(
                    f"{column} is {reprlib.repr(seen)}, but was saved as {reprlib.repr(cell)}. "
                    f"{_SAVE_AGAIN}",
                    row.line,
                )


def _shows(seen: str, written: str, value: object) -> bool:
    if isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, int | float):
        return cells.shows_number(seen, value)
    return cells.shows_text(seen, written)
