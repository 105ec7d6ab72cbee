"""Gives code the cell number and the line numbers that the editor shows."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

Shell = Any
"""IPython's `InteractiveShell`, most of which has no annotations."""


@dataclass(frozen=True)
class CellText:
    """The body of a `%%gpu` cell as Python, padded so that its lines keep their numbers."""

    filename: str
    python: str
    magic_line: int


def _leading_blanks(text: str) -> int:
    return len(list(itertools.takewhile(lambda line: not line.strip(), text.splitlines())))


class Cells:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._offsets: dict[str, int] = {}
        """The blank lines that IPython took off the top of a cell, by file name."""
        history = shell.history_manager.input_hist_raw if shell.history_manager else []
        for count, raw in enumerate(history):
            self._note(raw, count)
            self._note(raw + "\n", count)  # The history drops a final line break.

    def note_finished(self, result: Any) -> None:
        if result is not None and result.execution_count is not None:
            self._note(result.info.raw_cell, result.execution_count)

    def _note(self, raw: str, count: int) -> None:
        if blanks := _leading_blanks(raw):
            python = self._shell.input_transformer_manager.transform_cell(raw)
            name = self._shell.compile.get_code_name(raw, python, count)
            self._offsets.setdefault(name, blanks)

    def name(self, filename: str) -> tuple[str, int] | None:
        """A `CellNamer`."""
        if (label := self._shell.compile.format_code_name(filename)) is None:
            return None
        self.note_finished(self._shell.displayhook.exec_result)  # It may be the running cell.
        return " ".join(label), self._offsets.get(filename, 0)

    def register_body(self, line: str, body: str) -> CellText:
        """Puts a magic's body into `linecache`, where the compiler and tracebacks read it."""
        shell, running = self._shell, self._shell.displayhook.exec_result
        count = shell.execution_count if running is None else running.execution_count
        raw = "" if running is None else running.info.raw_cell
        lines, own = ([each.strip() for each in text.splitlines()] for text in (raw, body))
        above = len(lines) - len(own)
        if above < 1 or lines[above:] != own:  # `run_cell_magic` was called from code.
            raw, above = f"%%gpu {line}\n{body}", 1
        heading = "\n" * (above - 1) + f"# %%gpu {line}".rstrip() + "\n"
        python = heading + "\n" * _leading_blanks(body) + shell.transform_cell(body).lstrip("\n")
        filename = shell.compile.cache(python, count, raw_code=raw)
        self._offsets[filename] = 0
        return CellText(filename, python, above)
