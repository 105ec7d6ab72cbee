"""Keeps what a view's frames print, which would otherwise flood whichever cell ran last."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress

from kernelbook.runtime._session import background

_MOST_LINES, _WIDEST = 12, 200


class _Diversion:
    def __init__(self, write: Callable[[str], int]) -> None:
        self._write = write

    def __call__(self, text: str) -> int:
        if background.write is None:
            return self._write(text)
        background.write(text)
        return len(text)


class Printout:
    def __init__(self) -> None:
        self._text, self._is_old = "", False

    def begin(self) -> None:
        """Before each frame, as IPython puts back the stream's own `write` after each cell."""
        self._is_old = True
        with suppress(AttributeError):
            if not isinstance(sys.stdout.write, _Diversion):
                sys.stdout.write = _Diversion(sys.stdout.write)  # type: ignore[method-assign]

    def write(self, text: str) -> None:
        before, self._is_old = "" if self._is_old else self._text, False
        self._text = (before + text)[: 2 * _MOST_LINES * _WIDEST]

    @property
    def text(self) -> str:
        """The first lines of the latest frame that printed."""
        lines = self._text.splitlines()
        shown = [line[:_WIDEST] for line in lines[:_MOST_LINES]]
        return "\n".join(shown + ["[more lines were dropped]"] * (len(lines) > _MOST_LINES))
