"""Where a piece of a program was written, and how to show that place to the user."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

_WIDEST_EXCERPT = 160


@dataclass(frozen=True, eq=False)
class Source:
    label: str
    """`Cell In[3]` or `File "blur.py"`."""
    lines: Sequence[str]
    line_offset: int = 0
    """Lines that the editor shows above the first of `lines`."""
    whole: Source | None = None
    """The cell or file around a text in another language."""


@dataclass(frozen=True, slots=True)
class Span:
    source: Source
    line: int
    start: int = 0
    """Offsets into the line in UTF-8 bytes, as Python's parser counts them."""
    end: int | None = None

    def __str__(self) -> str:
        return f"{self.source.label}, line {self.line + self.source.line_offset}"

    def excerpt(self) -> str:
        """The place, its line of text, and carets under the span."""
        if not 0 < self.line <= len(self.source.lines):
            return f"  {self}"
        raw = self.source.lines[self.line - 1].rstrip().encode()
        before, marked, after = (
            part.decode(errors="replace").replace("\t", " ")
            for part in (raw[: self.start], raw[self.start : self.end], raw[self.end or len(raw) :])
        )
        before = before.lstrip()
        if len(before) > _WIDEST_EXCERPT // 2:
            before = "…" + before[-_WIDEST_EXCERPT // 2 :]
        text = before + marked + after
        if len(text) > _WIDEST_EXCERPT:
            text = text[:_WIDEST_EXCERPT] + "…"
            marked = marked[: _WIDEST_EXCERPT - len(before)]
        carets = " " * _columns(before) + "^" * max(1, _columns(marked))
        return f"  {self}\n    {text}\n    {carets}"


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
