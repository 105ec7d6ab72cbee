"""Gives code the cell number and the line numbers that the editor shows."""

from __future__ import annotations

import itertools
import linecache
from dataclasses import dataclass
from typing import Any

Shell = Any
"""IPython's `InteractiveShell`, most of which has no annotations."""

_TIMED = "<timed exec>"
"""The file name of every `%%time` cell, whose text IPython does not keep."""


@dataclass(frozen=True)
class CellText:
    """The body of a `%%gpu` cell, padded so that its lines keep their numbers."""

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
        self._timed_offset: int | None = None
        for count, raw in enumerate(self._history):
            self._note(raw, count)
            self._note(raw + "\n", count)  # The history drops a final line break.

    @property
    def _history(self) -> list[str]:
        return getattr(self._shell.history_manager, "input_hist_raw", [])

    def before(self, info: Any) -> None:
        heading, _, body = info.raw_cell.lstrip().partition("\n")
        if heading.split()[:1] == ["%%time"]:
            lines = self._shell.transform_cell(body).splitlines(keepends=True)
            linecache.cache[_TIMED] = len(body), None, lines, _TIMED
            self._timed_offset = _leading_blanks(info.raw_cell) + 1 + _leading_blanks(body)

    def after(self, result: Any) -> None:
        self._note_result(result)
        if self._timed_offset is not None:
            self._timed_offset = None
            linecache.cache.pop(_TIMED, None)

    def _note_result(self, result: Any) -> None:
        if result is not None and result.execution_count is not None:
            self._note(result.info.raw_cell, result.execution_count)

    def _note(self, raw: str, count: int) -> None:
        if blanks := _leading_blanks(raw):
            python = self._shell.input_transformer_manager.transform_cell(raw)
            name = self._shell.compile.get_code_name(raw, python, count)
            self._offsets.setdefault(name, blanks)

    def name(self, filename: str) -> tuple[str, int] | None:
        """A `CellNamer`."""
        if filename == _TIMED and self._timed_offset is not None:
            return f"Cell In[{self._shell.displayhook.prompt_count}]", self._timed_offset
        if (label := self._shell.compile.format_code_name(filename)) is None:
            return None
        self._note_result(self._shell.displayhook.exec_result)  # It may be the running cell.
        return " ".join(label), self._offsets.get(filename, 0)

    def register_body(self, line: str, body: str, *, is_python: bool) -> CellText:
        """Puts a magic's body into `linecache`, where the compiler and tracebacks read it."""
        shell = self._shell
        raw, count, above = self._cell_ending_with(body) or (
            f"%%gpu {line}\n{body}",  # `run_cell_magic` was called from code.
            shell.displayhook.prompt_count,
            1,
        )
        heading = "\n" * (above - 1) + f"# %%gpu {line}".rstrip() + "\n"
        if is_python:
            body = "\n" * _leading_blanks(body) + shell.transform_cell(body).lstrip("\n")
        python = heading + body
        filename = shell.compile.cache(python, count, raw_code=raw)
        self._offsets[filename] = 0
        return CellText(filename, python, above)

    def _cell_ending_with(self, body: str) -> tuple[str, int, int] | None:
        """The running cell's text and number, and how many of its lines are above `body`."""
        hook = self._shell.displayhook
        # The history has all of a cell whose rest another magic, such as `%%capture`, is running.
        cells = [(raw, hook.prompt_count) for raw in self._history[-1:]]
        if (running := hook.exec_result) is not None:
            whole = running.info.raw_cell, running.execution_count
            cells = [whole] if running.info.store_history else [*cells, whole]
        own = [each.strip() for each in body.rstrip().splitlines()]
        for raw, count in cells:
            lines = [each.strip() for each in raw.rstrip().splitlines()]
            if (above := len(lines) - len(own)) > 0 and lines[above:] == own:
                return raw, count, above
        return None
