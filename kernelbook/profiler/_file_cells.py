"""Cells that are safe to give a spreadsheet, and what it may make of them without any edit."""

from __future__ import annotations

import re
import unicodedata

from kernelbook.profiler._file_record import printable

_LONGEST = 16_000
"""Excel holds 32,767 UTF-16 units, and a character can take two."""
_FORMULA = "=+\\-@＝＋－＠"
_NOT_TAKEN_AS_TEXT = re.compile(
    rf"""[{_FORMULA}'"\#\s] | [.,($€£¥%]*\s*\d
    | (true|false|wahr|falsch|vrai|faux|verdadero|falso|n/?a|<na>|nan|null|none|inf|infinity)\s*$
    | (jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])
      (uary?|ruary?|ch|z|il|e|y|i|ust|t|tember|ober|ember)?[-\s.,/]*\d[-\s\d.,/:]*$""",
    re.IGNORECASE | re.VERBOSE,
)
# A spreadsheet that expects another separator starts a cell at each of these.
_INNER_FORMULA = re.compile(rf'([,;\t\n])(?=[ "]*[{_FORMULA}])')
_UNSTABLE = re.compile(r"""[\s,;.'"]""")
_NUMBER = re.compile(r"[-+]?(?=\.?\d)\d*(?:\.(\d*))?(?:[eE]([-+]?\d{1,3}))?", re.ASCII)


def text_cell(text: str) -> str:
    """With an apostrophe before what would become a formula, a number, a date or a truth value."""
    cell = _INNER_FORMULA.sub(r"\1'", printable(text))
    if len(cell) > _LONGEST:
        cell = cell[:_LONGEST] + "..."
    return "'" + cell if _NOT_TAKEN_AS_TEXT.match(cell) else cell


def time_cell(time: float) -> str:
    """With three decimals or more, since 1.5 is the first of May in some countries."""
    cell = repr(float(time))
    return f"{time:.3f}" if "." in cell[-3:] else cell


def shows_text(seen: str, written: str) -> bool:
    kept, wanted = (_UNSTABLE.sub("", text).lower() for text in (seen, written))
    if kept == wanted:
        return True
    if written.startswith("'") and _NOT_TAKEN_AS_TEXT.match(seen.lstrip("' ")):
        # Some spreadsheets drop the apostrophe on saving, and convert the text the next time.
        return True
    if written.isascii():
        return False
    # In another encoding, anything may stand for the other characters.
    rest = iter(kept)
    return all(character in rest for character in wanted if character.isascii())


def shows_number(seen: str, number: float) -> bool:
    """In any country's notation, rounded to as many digits as it has."""
    # U+FFFD is what became of cp1252's space between thousands.
    seen = re.sub(r"[\s'’_\ufffd]", "", unicodedata.normalize("NFKC", seen)).replace("−", "-")
    for reading in (seen.replace(",", ""), seen.replace(".", "").replace(",", ".")):
        if found := _NUMBER.fullmatch(reading):
            last_digit = min(int(found[2] or 0) - len(found[1] or ""), 300)
            # Spreadsheets keep 15 digits.
            if abs(float(reading) - number) <= 0.5 * 10.0**last_digit + abs(number) * 1e-14:
                return True
    # Where points group thousands, 1234.567 is read as a whole number and saved as 1.234.567.
    if re.fullmatch(r"-?\d{1,3}(\.\d{3}){2,}", seen):
        digits, written = (
            re.sub(r"\D", "", text).lstrip("0") for text in (seen, time_cell(number))
        )
        return digits[:14] == written[:14]
    return False
